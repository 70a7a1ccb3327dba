//! From a failing program to a folder that is ready to file.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuvet_check::Settings;
use cuvet_report::{Report, Stage, Verdict};
use cuvet_toolchain::{BuildRequest, Project, Toolchain};
use parking_lot::Mutex;

use super::bug_report;
use super::folder::{Folder, PROGRAM, REPORT};
use super::launch::Case;
use crate::verdicts::{blames_compiler, fails_as, miscompilation};
use crate::{Error, Program, Result, Trial, Versions, Workaround};

pub(super) const UNTRIED: &str = "None has been tried.";

pub struct Reduced {
    pub verdict: Verdict,
    /// Those that were written.
    pub files: Vec<PathBuf>,
    /// In the PTX of a reduced launch.
    pub instructions: Option<usize>,
}

pub(super) struct Job<'a> {
    pub(super) program: &'a Program,
    /// The files at fault, if the user built the program.
    pub(super) units: Vec<BuildRequest>,
    pub(super) toolchain: Toolchain,
    pub(super) trial: Trial,
    pub(super) original: Report,
    pub(super) out: Folder,
    pub(super) threads: usize,
    pub(super) progress: &'a (dyn Fn(&str) + Sync),
}

/// Each improvement is written at once, so that an interruption leaves the best so far in `out`.
/// `cuvet` is the executable.
pub fn reduce(
    program: &Program,
    cuvet: PathBuf,
    out: &Path,
    threads: usize,
    devices: Option<u8>,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Reduced> {
    let out = Folder::new(out)?;
    progress("checking the program");
    let (original, launches, built) = check(program, threads, devices)?;
    if !blames_compiler(&original) {
        let why = format!("the verdict is `{}`, and only a compiler's fault can be reduced", original.verdict());
        return Err(Error::Unsuitable(why));
    }
    let (mut program, mut units) = (program.clone(), Vec::new());
    if let Some(built) = built {
        program.with = Some(built.toolchain()?.name().into());
        for source in built.device_sources() {
            units.push(built.build_of(&source)?.standalone_request());
        }
    }
    let (program, (toolchain, trial)) = (&program, program.trial(cuvet)?);
    let trial = Trial { devices, ..trial };
    let job = Job { program, units, toolchain, trial, original, out, threads, progress };
    let launch =
        if job.original.verdict() == Verdict::Fault(Stage::Ptxas) { job.reduce_launch(launches)? } else { None };
    let has_sources = !job.units.is_empty() || !program.request.sources.is_empty() && !job.trial.is_ptx();
    let (trial, report, known) = match &launch {
        Some(launch) if let Some(report) = job.confirm(launch) => (launch.as_program.clone(), report, None),
        _ if has_sources => job.reduce_source(launch.is_none())?,
        Some(launch) => {
            _ = fs::remove_file(job.out.path(PROGRAM));
            (launch.as_ptx.clone(), launch.report.clone(), None)
        }
        None => job.keep_ptx_file().map(|(trial, report)| (trial, report, None))?,
    };
    job.write_report(&trial, &report, UNTRIED)?;
    progress("looking for a workaround");
    // A launch that is only in `launch.json` may not be among those that a trial generates.
    let is_shown = !trial.is_ptx() || trial.run().is_ok_and(|report| fails_as(&report, &job.original));
    if is_shown {
        let found = known.or_else(|| Workaround::find(&job.toolchain, &trial, Versions::All));
        job.write_report(
            &trial,
            &report,
            &found.map_or("None was found.".into(), |way| format!("It is right if you {way}.")),
        )?;
    }
    let instructions = launch.map(|launch| launch.instructions);
    Ok(Reduced { verdict: job.original.verdict(), files: job.out.files(), instructions })
}

/// With the first launch that ptxas gets wrong, once for each module that its kernel may be in, and the files of the
/// user's own build that a compiler gets wrong.
fn check(program: &Program, threads: usize, devices: Option<u8>) -> Result<(Report, Vec<Case>, Option<Arc<Project>>)> {
    let cases = Arc::new(Mutex::new(Vec::new()));
    let found = cases.clone();
    let settings = Settings {
        threads,
        devices: devices.map(usize::from),
        program_output_to_stderr: true,
        on_launch: Some(Arc::new(move |report, texts, capture| {
            let mut found = found.lock();
            if found.is_empty() && miscompilation(report).is_some() {
                let launch = capture();
                found.extend(texts.iter().map(|&ptx| Case { ptx: ptx.into(), launch: launch.clone() }));
            }
        })),
        ..Settings::default()
    };
    let session = program.clone().session(settings);
    let report = cuvet_inputs::check(&session, &Default::default())?;
    Ok((report, std::mem::take(&mut *cases.lock()), session.miscompiled().cloned()))
}

impl Job<'_> {
    /// For a file in the folder, which has no arguments.
    pub(super) fn trial_of(&self, name: &str, flags: Vec<String>) -> Trial {
        let request = BuildRequest {
            sources: vec![self.out.path(name)],
            flags,
            arch: self.trial.request.arch,
            ..Default::default()
        };
        Trial { request, arguments: Vec::new(), ..self.trial.clone() }
    }

    pub(super) fn write_report(&self, trial: &Trial, report: &Report, workaround: &str) -> Result<()> {
        self.out.save(REPORT, &bug_report(&self.toolchain, trial, report, workaround)?)
    }
}
