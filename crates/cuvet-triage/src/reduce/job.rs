//! From a failing program to a folder that is ready to file.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use cuvet_check::{Project, Session, Settings};
use cuvet_toolchain::{Build, BuildRequest, PtxBuild, Toolchain};
use parking_lot::Mutex;

use super::launch::{self, Case};
use super::{Reducer, report, reproducer, source};
use crate::assembler::miscompilation;
use crate::error::IoContext;
use crate::ptx::tidy;
use crate::{Assembler, Error, Judged, Result, Trial};

pub struct Reduced {
    pub verdict: String,
    /// Those that were written.
    pub files: Vec<PathBuf>,
    /// In the PTX of a reduced launch.
    pub instructions: Option<usize>,
}

struct Job<'a> {
    toolchain: &'a Toolchain,
    trial: &'a Trial,
    out: &'a Path,
    threads: usize,
    progress: &'a (dyn Fn(&str) + Sync),
    original: Judged,
}

/// Each improvement is written at once, so that an interruption leaves the best so far in `out`.
pub fn reduce(
    toolchain: &Toolchain,
    trial: &Trial,
    out: &Path,
    threads: usize,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Reduced> {
    const NAMES: [&str; 4] = ["reduced.cu", "reduced.ptx", "launch.json", "REPORT.md"];
    if let Some(taken) = NAMES.iter().map(|name| out.join(name)).find(|path| path.exists()) {
        return Err(Error::Unsuitable(format!("{} exists already; name another folder", taken.display())));
    }
    let original = trial.run()?;
    if !original.blames_compiler() {
        let why = format!("the verdict is `{}`, and only a compiler's fault can be reduced", original.verdict);
        return Err(Error::Unsuitable(why));
    }
    fs::create_dir_all(out).cannot("create", out)?;
    let job = Job { toolchain, trial, out, threads, progress, original };
    let launch = if job.original.verdict == "ptxas" { job.reduce_launch()? } else { None };
    let program = launch.as_ref().and_then(|(case, assembler)| reproducer(case, &case.expected(assembler)?));
    let text = match program.filter(|text| job.judge(text, None).is_some()) {
        None if !trial.is_ptx() => Some(job.reduce_source(launch.is_none())?),
        text => text,
    };
    let instructions = launch.map(|(case, _)| case.instructions());
    job.write_report(text.as_deref())?;
    let files = NAMES.iter().map(|name| out.join(name)).filter(|path| path.exists()).collect();
    Ok(Reduced { verdict: job.original.verdict, files, instructions })
}

impl Job<'_> {
    /// The file is either whole or as it was.
    fn save(&self, name: &str, text: &str) -> Result<()> {
        let (draft, path) = (self.out.join(format!(".{name}.new")), self.out.join(name));
        let written = fs::File::create(&draft).and_then(|mut file| file.write_all(text.as_bytes()));
        written.and_then(|()| fs::rename(&draft, &path)).cannot("write", &path)
    }

    fn trial_of(&self, source: PathBuf) -> Trial {
        let mut request =
            BuildRequest { sources: vec![source], include_dirs: Vec::new(), ..self.trial.request.clone() };
        if self.trial.is_ptx() {
            request.flags.iter_mut().for_each(|flag| *flag = format!("-Xptxas={flag}"));
        }
        Trial { request, ..self.trial.clone() }
    }

    /// The result for this program, if it fails as the original does and has gained no error of its own.
    fn judge(&self, text: &str, timeout_seconds: Option<u64>) -> Option<Judged> {
        let scratch = self.toolchain.home().scratch().ok()?;
        let path = scratch.path().join("reduced.cu");
        fs::write(&path, text).ok()?;
        let judged = Trial { timeout_seconds, ..self.trial_of(path) }.run().ok()?;
        let is_old = |stage: &str, rule: &str| self.original.errors().any(|old| old.stage == stage && old.rule == rule);
        let is_same =
            judged.verdict == self.original.verdict && judged.errors().all(|new| is_old(&new.stage, &new.rule));
        is_same.then_some(judged)
    }

    /// The first launch that ptxas gets wrong, with each module that its kernel may be in.
    fn capture(&self) -> Result<Vec<Case>> {
        let cases = Arc::new(Mutex::new(Vec::new()));
        let found = cases.clone();
        let settings = Settings {
            threads: self.threads,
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
        let mut request = self.trial.request.clone();
        let ptx_file = self.trial.is_ptx().then(|| request.sources.pop()).flatten();
        let project = Project::new(self.toolchain.home().clone(), Some(self.trial.with.clone()), request);
        let project = ptx_file.into_iter().fold(project, Project::with_ptx_file);
        Session::new(project, self.trial.arguments.clone(), settings).check()?;
        Ok(std::mem::take(&mut *cases.lock()))
    }

    fn assembler(&self) -> Result<Assembler> {
        let request = &self.trial.request;
        if self.trial.is_ptx() {
            return Ok(Assembler::new(self.toolchain, &request.flags, request.arch));
        }
        let build = Build::new(self.toolchain, request)?;
        let source = build.device_sources().next().ok_or_else(|| Error::Unsuitable("no source is CUDA".into()))?;
        let target = build.target(source)?;
        Ok(Assembler::new(self.toolchain, target.ptxas.flags(), target.cubin_arch.unwrap_or(request.arch)))
    }

    /// `None` if no launch fails once it is cut out of the program.
    fn reduce_launch(&self) -> Result<Option<(Case, Assembler)>> {
        let assembler = self.assembler()?;
        let fails = |case: &Case| case.miscompilation(&assembler).is_some();
        let with_tidied = |case: Case| {
            let tidied = tidy(&case.ptx, &case.launch.kernel).ok().map(|ptx| Case { ptx, launch: case.launch.clone() });
            tidied.into_iter().chain([case])
        };
        let Some(first) = self.capture()?.into_iter().flat_map(with_tidied).find(fails) else { return Ok(None) };
        let keep = |case: &Case, step: &str| {
            let threads: u64 = case.launch.grid.into_iter().chain(case.launch.block).map(u64::from).product();
            (self.progress)(&format!("{step}: {} PTX instructions, {threads} threads", case.instructions()));
            let path = self.out.join("launch.json");
            case.launch.write(&path).cannot("write", &path)?;
            let program = case.expected(&assembler).and_then(|expected| reproducer(case, &expected));
            program.map_or(Ok(()), |text| self.save("reduced.cu", &text))?;
            self.save("reduced.ptx", &case.ptx)
        };
        keep(&first, "one launch")?;
        let best = Reducer { passes: &launch::passes(), fails: &fails, threads: self.threads }.run(first, keep)?;
        Ok(Some((best, assembler)))
    }

    fn reduce_source(&self, saves_ptx: bool) -> Result<String> {
        let request = &self.trial.request;
        (self.progress)("reducing the source");
        let first = source::flatten(&request.sources, &request.include_dirs)?;
        let started = Instant::now();
        if self.judge(&first, None).is_none() {
            return Err(Error::Unsuitable("the sources no longer fail once they are joined into one file".into()));
        }
        // An edit may make a loop endless.
        let timeout = Some(10 + 4 * started.elapsed().as_secs());
        // Wrong code that prints nothing shows nothing on a GPU.
        let prints = |text: &str| text.matches("printf").chain(text.matches("cout")).count().min(1);
        let is_wrong_code = self.original.errors().any(|error| error.rule == "wrong-code");
        let needed = if is_wrong_code { prints(&first) } else { 0 };
        let fails = |text: &String| prints(text) >= needed && self.judge(text, timeout).is_some();
        let keep = |text: &String, step: &str| {
            (self.progress)(&format!("{step}: {} lines", text.lines().count()));
            self.save("reduced.cu", text)
        };
        keep(&first, "one file")?;
        let best = Reducer { passes: &source::passes(), fails: &fails, threads: self.threads }.run(first, keep)?;
        // A front end that crashes writes none.
        let path = self.out.join("reduced.cu");
        let ptx = || Build::new(self.toolchain, &self.trial_of(path.clone()).request)?.ptx(&path, PtxBuild::Shipped);
        if saves_ptx && let Ok(ptx) = ptx() {
            self.save("reduced.ptx", &ptx.text)?;
        }
        Ok(best)
    }

    fn write_report(&self, program: Option<&str>) -> Result<()> {
        let (trial, judged) = match program {
            Some(text) => {
                self.save("reduced.cu", text)?;
                let trial = self.trial_of(self.out.join("reduced.cu"));
                let judged = trial.run()?;
                (trial, judged)
            }
            None => {
                _ = fs::remove_file(self.out.join("reduced.cu"));
                if !self.out.join("reduced.ptx").exists() {
                    let (from, to) = (&self.trial.request.sources[0], self.out.join("reduced.ptx"));
                    fs::copy(from, &to).cannot("write", &to)?;
                }
                (self.trial.clone(), self.original.clone())
            }
        };
        let write =
            |workaround: &str| self.save("REPORT.md", &report::write(self.toolchain, &trial, &judged, workaround));
        write("None has been tried.")?;
        (self.progress)("looking for a workaround");
        write(
            &self
                .trial
                .workaround()
                .map_or("None was found.".into(), |way| format!("The original is right if you {way}.")),
        )
    }
}
