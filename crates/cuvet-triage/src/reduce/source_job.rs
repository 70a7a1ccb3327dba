//! Shrinks the source, for a crash or a fault of the front end.

use std::fs;
use std::hash::BuildHasher;
use std::mem::{Discriminant, discriminant};
use std::path::PathBuf;
use std::time::Instant;

use cuvet_report::Report;
use cuvet_toolchain::{Build, BuildRequest, CrashCause, Error as ToolError, PtxBuild, Tool};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tempfile::TempDir;

use super::folder::{PROGRAM, PTX};
use super::job::{Job, UNTRIED};
use super::source::{self, ELSEWHERE, ON_DEVICE, OUTERMOST};
use super::symptom::Symptom;
use super::{Pass, Reducer};
use crate::verdicts::{fails_as, is_failure};
use crate::{Error, Result, Trial, Versions, Workaround};

/// How the device code fails to build.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Breakage {
    Crash(Tool, Discriminant<CrashCause>),
    InvalidPtx,
}

struct Shrinker<'a> {
    job: &'a Job<'a>,
    /// For one file, which each candidate replaces.
    wrong: Trial,
    right: Option<Workaround>,
    has_main: bool,
    scratch: TempDir,
    symptoms: Mutex<FxHashMap<String, Vec<Symptom>>>,
}

impl Job<'_> {
    /// Gives the trial of the file in the folder, its result, and the workaround that each step has kept.
    pub(super) fn reduce_source(&self, saves_ptx: bool) -> Result<(Trial, Report, Option<Workaround>)> {
        (self.progress)("reducing the source");
        let (mut shrinker, first) = self.as_one_file()?;
        let trial = Trial {
            arguments: shrinker.wrong.arguments.clone(),
            ..self.trial_of(PROGRAM, shrinker.wrong.request.flags.clone())
        };
        self.out.save(PROGRAM, &first)?;
        self.write_report(&trial, &self.original, UNTRIED)?;
        shrinker.right = Workaround::find(&self.toolchain, &trial, Versions::All);
        let best = match shrinker.with_file(&first, |trial| shrinker.breakage(trial)) {
            Some(breakage) => shrinker.keep_breakage(first, breakage)?,
            None => shrinker.keep_wrong_code(first)?,
        };
        let (path, report) = (self.out.path(PROGRAM), trial.run()?);
        let report = if fails_as(&report, &self.original) {
            report
        } else {
            self.out.save(PROGRAM, &best).and_then(|()| trial.run())?
        };
        // A front end that crashes writes none.
        let ptx = || Build::new(&self.toolchain, &trial.request)?.ptx(&path, PtxBuild::Shipped);
        if saves_ptx && let Ok(ptx) = ptx() {
            self.out.save(PTX, &ptx.text)?;
        }
        let right = shrinker.right.filter(|right| right.holds_for(&trial));
        Ok((trial, report, right))
    }

    /// All the sources or else the first file that fails alone.
    fn as_one_file(&self) -> Result<(Shrinker<'_>, String)> {
        let is_built = self.program.request.sources.is_empty();
        let whole = &self.program.request;
        let alone = |source: &PathBuf| BuildRequest { sources: vec![source.clone()], ..whole.clone() };
        let parts: Vec<_> = whole.sources.iter().filter(|_| whole.sources.len() > 1).map(alone).collect();
        for request in [whole].into_iter().filter(|_| !is_built).chain(&parts).chain(&self.units) {
            let ((request, text), started) = (source::flatten(request, self.toolchain.family())?, Instant::now());
            let arguments = self.trial.arguments.iter().skip(is_built.into()).cloned().collect();
            let (wrong, has_main) = (Trial { request, arguments, ..self.trial.clone() }, text.contains("main("));
            let (scratch, symptoms) = (self.toolchain.home().scratch()?, Mutex::default());
            let mut shrinker = Shrinker { job: self, wrong, right: None, has_main, scratch, symptoms };
            if shrinker.has_verdict(&text) {
                // An edit may make a loop endless.
                shrinker.wrong.timeout_seconds = Some(20 + 4 * started.elapsed().as_secs());
                return Ok((shrinker, text));
            }
        }
        Err(Error::Unsuitable(match is_built {
            true => "no file of the build fails alone; name the sources of one program".into(),
            false => "no source fails alone, and joined into one file they do not build or do not fail".into(),
        }))
    }
}

impl Shrinker<'_> {
    /// Runs `act` on the trial of `text`. Its path follows from its content, so that no build is made twice.
    fn with_file<T>(&self, text: &str, act: impl FnOnce(&Trial) -> Option<T>) -> Option<T> {
        if self.has_main && !text.contains("main(") {
            return None;
        }
        let path = self.scratch.path().join(format!("{:016x}.cu", FxBuildHasher.hash_one(text)));
        if !path.exists() {
            fs::write(&path, text).ok()?;
        }
        act(&Trial {
            request: BuildRequest { sources: vec![path], ..self.wrong.request.clone() },
            ..self.wrong.clone()
        })
    }

    fn has_verdict(&self, text: &str) -> bool {
        self.with_file(text, |trial| trial.run().ok()).is_some_and(|report| fails_as(&report, &self.job.original))
    }

    fn breakage(&self, trial: &Trial) -> Option<Breakage> {
        let (build, file) = (Build::new(&self.job.toolchain, &trial.request).ok()?, &trial.request.sources[0]);
        let assemble = || {
            let (ptx, target) = (build.ptx(file, PtxBuild::Shipped)?, build.target(file)?);
            target.ptxas.assemble(&ptx.text, target.cubin_arch.unwrap_or(ptx.arch), &[])
        };
        match assemble().err()? {
            ToolError::Crashed(crash) => Some(Breakage::Crash(crash.tool, discriminant(&crash.cause))),
            ToolError::InvalidPtx { .. } => Some(Breakage::InvalidPtx),
            _ => None,
        }
    }

    fn symptoms(&self, text: &str) -> Vec<Symptom> {
        if let Some(known) = self.symptoms.lock().get(text) {
            return known.clone();
        }
        let found = self.with_file(text, |trial| {
            let (actual, right) = (trial.printed().filter(|text| !text.is_empty())?, self.right?.apply(trial));
            let expected = right.printed().filter(|expected| *expected != actual)?;
            Some(Symptom::all([&expected, &right.printed()?], &actual))
        });
        self.symptoms.lock().entry(text.into()).or_insert(found.unwrap_or_default()).clone()
    }

    fn shrink(
        &self,
        first: String,
        passes: &[&dyn Pass<String>],
        fails: &(dyn Fn(&String) -> bool + Sync),
    ) -> Result<String> {
        let keep = |text: &String, step: &str| {
            self.save(text).map(|()| (self.job.progress)(&format!("{step}: {} lines", text.lines().count())))
        };
        Reducer { passes, fails, threads: self.job.threads }.run(first, keep)
    }

    fn save(&self, text: &str) -> Result<()> {
        let harness = self.symptoms.lock().get(text).and_then(|known| known.first().map(Symptom::harness));
        self.job.out.save(PROGRAM, &(text.to_owned() + &harness.unwrap_or_default()))
    }

    /// A compiler may crash on code that is wrong too, so a right build has to find no error.
    fn keep_breakage(&self, first: String, breakage: Breakage) -> Result<String> {
        let is_sound = |trial: &Trial| match self.right {
            Some(right) => right.apply(trial).run().is_ok_and(|report| !is_failure(&report)),
            None => trial.run().is_ok_and(|report| fails_as(&report, &self.job.original)),
        };
        let holds = |trial: &Trial| (self.breakage(trial) == Some(breakage) && is_sound(trial)).then_some(());
        self.shrink(first, &source::passes(), &|text| self.with_file(text, holds).is_some())
    }

    /// The program must go on printing something wrong, or a GPU would show nothing. Nothing checks host code for
    /// values that were never set, so only an edit to device code may change what the wrong line holds.
    fn keep_wrong_code(&self, mut best: String) -> Result<String> {
        let phases: [(&[&dyn Pass<String>], bool); 3] =
            [(&[&OUTERMOST], false), (&[&ON_DEVICE], true), (&[&ELSEWHERE, &OUTERMOST], false)];
        if self.symptoms(&best).is_empty() {
            return self.shrink(best, &source::passes(), &|text| self.has_verdict(text));
        }
        self.save(&best)?;
        for (passes, may_change) in phases {
            let before = self.symptoms(&best);
            let shows = |new: &Symptom| may_change || before.iter().any(|old| old.has_values_of(new));
            // This spares the right build for most candidates.
            let may_show = |text: &str| {
                let printed = || self.with_file(text, Trial::printed);
                may_change || printed().is_some_and(|printed| before.iter().any(|old| old.is_in(&printed)))
            };
            let fails =
                |text: &String| may_show(text) && self.symptoms(text).iter().any(shows) && self.has_verdict(text);
            best = self.shrink(best, passes, &fails)?;
        }
        Ok(best)
    }
}
