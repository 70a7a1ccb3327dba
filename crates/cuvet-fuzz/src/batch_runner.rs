//! Builds many samples as one module, runs each at every level and compares the bytes.
//!
//! nvdisasm takes as long to start as to read some five hundred kernels, so everything that can share a module does.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cuvet_check::{Harness, SavedLaunch, Settings, UncheckedRun, Variant};
use cuvet_toolchain::flags::{self, Flags};
use cuvet_toolchain::{
    Arch, Build, BuildRequest, Error as ToolError, Family, Home, IoContext, Project, PtxBuild, Ptxas, Toolchain,
};
use tempfile::TempDir;

use crate::outcome::{Fault, Outcome, Symptom};
use crate::proofs::{Proofs, attempt};
use crate::{Error, Language, Program, Result, Sample, Target};

const TOGETHER: &str = "the compiler fails on a module, but on none of its kernels";
pub(crate) const TOO_SLOW: &str = "ran out of time or memory";

/// Several times what a compiler needs. It goes by the size, since finding the kernel that hangs it takes many tries.
fn cpu_seconds(language: Language, kernels: usize) -> u32 {
    (if language == Language::Ptx { 2 + kernels / 50 } else { 10 + kernels / 5 }) as u32
}

/// One target's compiler, with a cache that keeps nothing for long. It does one thing at a time.
pub struct BatchRunner {
    toolchain: Toolchain,
    request: BuildRequest,
    ptxas: Ptxas,
    arch: Arch,
    /// For PTX that has no source.
    project: Arc<Project>,
    /// Holds the source file.
    _scratch: TempDir,
}

pub struct Built {
    pub ptx: String,
    pub cubin: Vec<u8>,
    project: Arc<Project>,
}

impl BatchRunner {
    pub fn new(home: &Home, target: &Target) -> Result<Self> {
        let (scratch, home) = (home.scratch()?, home.for_trials(cpu_seconds(Language::Cuda, 1))?);
        let toolchain = Toolchain::resolve_for(&home, Some(&target.with), &target.flags)?;
        let (source, mut flags) = (scratch.path().join("reduced.cu"), target.flags.clone());
        // Without a level, clang has ptxas optimise nothing.
        if toolchain.family() == Family::Clang && !Flags::read(&flags, "".as_ref())?.has(flags::Kind::Level) {
            flags.push("-O2".into());
        }
        fs::write(&source, "").cannot("write", &source)?;
        let request = BuildRequest { sources: vec![source.clone()], flags, arch: target.arch, ..Default::default() };
        let built = Build::new(&toolchain, &request)?.target(&source)?;
        let for_ptx = BuildRequest { flags: built.ptxas.flags().into(), arch: target.arch, ..Default::default() };
        let project = Arc::new(Project::new(home, Some(target.with.clone()), for_ptx));
        let arch = built.cubin_arch.unwrap_or(target.arch);
        Ok(Self { toolchain, request, ptxas: built.ptxas, arch, project, _scratch: scratch })
    }

    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    /// The architecture that the code is for.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The flags of the tool that takes this language.
    pub(crate) fn flags(&self, language: Language) -> &[String] {
        if language == Language::Ptx { self.ptxas.flags() } else { &self.request.flags }
    }

    /// An outcome for each sample. They must be in one language.
    pub fn test(&self, samples: &[&Sample]) -> Result<Vec<Outcome>> {
        Ok(self.test_and_prove(samples, &[])?.0)
    }

    /// `chosen` has the programs of some samples, with their indices. Those that seem right go to the prover.
    pub fn test_and_prove(&self, samples: &[&Sample], chosen: &[(usize, &Program)]) -> Result<(Vec<Outcome>, Proofs)> {
        let tested = self.test_together(samples, chosen);
        self.toolchain.home().forget_trials();
        let (mut outcomes, proofs, built) = tested?;
        if built.is_none() {
            let rest: Vec<usize> =
                (0..samples.len()).filter(|&index| outcomes[index].is_unchecked_as(TOGETHER)).collect();
            for half in rest.chunks(rest.len().div_ceil(2).max(1)).filter(|half| half.len() < samples.len()) {
                let again = self.test(&Vec::from_iter(half.iter().map(|&index| samples[index])))?;
                half.iter().zip(again).for_each(|(&index, outcome)| outcomes[index] = outcome);
            }
        }
        Ok((outcomes, proofs))
    }

    /// Also gives the module of those that could be built, in which [`Sample::launch_as`] launches them.
    pub fn test_and_keep(&self, samples: &[&Sample]) -> Result<(Vec<Outcome>, Option<Built>)> {
        self.test_together(samples, &[]).map(|(outcomes, _, built)| (outcomes, built))
    }

    fn test_together(
        &self,
        samples: &[&Sample],
        chosen: &[(usize, &Program)],
    ) -> Result<(Vec<Outcome>, Proofs, Option<Built>)> {
        let (mut outcomes, mut proofs) = (vec![None; samples.len()], Proofs::new());
        let all: Vec<usize> = (0..samples.len()).collect();
        let mut built = self.build_some(samples, &all, &mut outcomes)?;
        let rest: Vec<usize> = all.into_iter().filter(|&index| outcomes[index].is_none()).collect();
        if built.is_none() {
            built = self.build_some(samples, &rest, &mut outcomes)?;
        }
        if let Some(built) = &built {
            let (has_source, harness) = (built.project.has_sources(), built.load()?);
            for index in rest {
                outcomes[index] = Some(compare(&harness, &samples[index].launch_as(index), has_source)?);
            }
            for &(index, program) in chosen.iter().filter(|one| matches!(outcomes[one.0], Some(Outcome::Right(_)))) {
                proofs.insert(index, attempt(&harness, program, index, has_source)?);
            }
        }
        let together = || Outcome::Unchecked(TOGETHER.into());
        Ok((outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(together)).collect(), proofs, built))
    }

    /// Only builds. If that succeeds the outcome is `Right`, with no memory.
    pub(crate) fn try_building(&self, sample: &Sample) -> Result<Outcome> {
        let built = self.build(sample.language, &sample.file(self.arch), true);
        self.toolchain.home().forget_trials();
        built.map_or_else(|error| outcome_of(error, sample.language), |_| Ok(Outcome::Right(Vec::new())))
    }

    /// If they cannot be built together, finds those that cannot be built at all.
    fn build_some(&self, all: &[&Sample], some: &[usize], outcomes: &mut [Option<Outcome>]) -> Result<Option<Built>> {
        let Some(language) = some.first().map(|&first| all[first].language) else { return Ok(None) };
        let names: Vec<String> = some.iter().map(|&index| Sample::name_as(index)).collect();
        let kernels: Vec<_> = names.iter().zip(some).map(|(name, &index)| (&**name, &*all[index].kernel)).collect();
        let outcome = match self.build(language, &language.dialect().module(&kernels, self.arch), true) {
            Ok(built) => return Ok(Some(built)),
            Err(error) => outcome_of(error, language)?,
        };
        if let [only] = *some {
            outcomes[only] = Some(outcome);
        } else {
            // ptxas starts at once, and a front end does not.
            let parts = if language == Language::Ptx { 16 } else { 3 };
            for part in some.chunks(some.len().div_ceil(parts)) {
                self.build_some(all, part, outcomes)?;
            }
        }
        Ok(None)
    }

    /// Without the source level, CUDA is only compiled once, and counts as its PTX.
    pub fn build(&self, language: Language, file: &str, with_source_level: bool) -> Result<Built, ToolError> {
        let kernels = file.matches(if language == Language::Ptx { ".entry" } else { "__global__" }).count();
        self.toolchain.home().limit_trials(cpu_seconds(language, kernels));
        let (ptx, project) = match language {
            Language::Ptx => (file.to_owned(), self.project.clone()),
            Language::Cuda if !with_source_level => (self.compile(file)?.0, self.project.clone()),
            Language::Cuda => {
                let (ptx, project) = self.compile(file)?;
                project.build()?.ptx(&self.request.sources[0], PtxBuild::Unoptimised)?;
                (ptx, Arc::new(project))
            }
        };
        Ok(Built { cubin: self.ptxas.assemble(&ptx, self.arch, &[])?, ptx, project })
    }

    fn compile(&self, source: &str) -> Result<(String, Project), ToolError> {
        let path = &self.request.sources[0];
        fs::write(path, source).cannot("write", path)?;
        let (home, with) = (self.toolchain.home().clone(), self.toolchain.name().into());
        let project = Project::new(home, Some(with), self.request.clone());
        Ok((project.build()?.ptx(path, PtxBuild::Shipped)?.text, project))
    }

    /// `None` if the front end makes none.
    pub(crate) fn ptx_of(&self, sample: &Sample) -> Option<String> {
        let file = sample.file(self.arch);
        if sample.language == Language::Ptx { Some(file) } else { Some(self.compile(&file).ok()?.0) }
    }

    /// Fails if not even an empty kernel can be checked, which would go for every other.
    pub(crate) fn try_out(&self, language: Language) -> Result<()> {
        match self.test(&[&Program::empty(language).sample()])?.pop() {
            Some(Outcome::Unchecked(why)) => {
                Err(Error::Unsuitable(format!("an empty kernel cannot be checked: {why}")))
            }
            _ => Ok(()),
        }
    }

    /// The kernel's instructions, one on each line.
    pub(crate) fn sass(&self, built: &Built) -> Result<String> {
        let text = self.toolchain.disassemble(&built.cubin, &["-c"])?;
        let line_of = |line: &str| match line.trim().strip_prefix("/*").and_then(|line| line.split_once("*/")) {
            Some((_, instruction)) => Some(format!("  {}\n", instruction.trim())),
            None => line.starts_with(".L").then(|| format!("{line}\n")),
        };
        Ok(text.lines().filter_map(line_of).filter(|line| !line.starts_with("  NOP")).collect())
    }
}

impl Built {
    pub fn load(&self) -> Result<Harness> {
        Ok(Harness::new(self.project.clone(), Settings::default(), self.ptx.clone(), self.cubin.clone())?)
    }

    pub fn compare(&self, launch: &SavedLaunch) -> Result<Outcome> {
        compare(&self.load()?, launch, self.project.has_sources())
    }
}

pub(crate) fn compare(harness: &Harness, launch: &SavedLaunch, has_source: bool) -> Result<Outcome> {
    let later = [
        (Variant::Ptx, false, Symptom::FrontEnd),
        (Variant::Sass, false, Symptom::Ptxas),
        (Variant::Sass, true, Symptom::Ptxas),
    ];
    let run_unchecked = |variant, late_branch_first| {
        let ours = |_| Ok(UncheckedRun::Unknown("cuvet itself failed".into()));
        catch_unwind(AssertUnwindSafe(|| harness.run_unchecked(launch, variant, late_branch_first)))
            .unwrap_or_else(ours)
    };
    let expected = match run_unchecked(if has_source { Variant::SOURCE } else { Variant::Ptx }, false)? {
        UncheckedRun::Ended(memory) => memory,
        UncheckedRun::Failed(what) => return Ok(Outcome::Unchecked(format!("at its first level the program {what}"))),
        UncheckedRun::Unknown(why) => return Ok(Outcome::Unchecked(why)),
    };
    for (variant, late_branch_first, symptom) in later.into_iter().skip((!has_source).into()) {
        let actual = match run_unchecked(variant, late_branch_first)? {
            UncheckedRun::Ended(memory) if memory == expected => continue,
            UncheckedRun::Ended(memory) => memory,
            UncheckedRun::Failed(_) => Vec::new(),
            UncheckedRun::Unknown(why) => return Ok(Outcome::Unchecked(why)),
        };
        return Ok(Outcome::Faulty(Fault { symptom, expected, actual }));
    }
    if harness.missing_wait(&launch.kernel).is_some() {
        return Ok(Outcome::Faulty(Fault { symptom: Symptom::Ptxas, expected, actual: Vec::new() }));
    }
    Ok(Outcome::Right(expected))
}

/// An error that is no matter of the sample stays an error.
fn outcome_of(error: ToolError, language: Language) -> Result<Outcome> {
    let symptom = match error {
        ToolError::Crashed(crash) => Symptom::CompilerCrash(without_names(&crash.to_string())),
        ToolError::InvalidPtx { output, .. } if language == Language::Cuda => {
            Symptom::InvalidPtx(without_names(complaint(&output)))
        }
        ToolError::InvalidPtx { output, .. } | ToolError::Rejected { output, .. } => {
            return Ok(Outcome::Unchecked(format!("the compiler rejects it: {}", complaint(&output))));
        }
        ToolError::Aborted { reason, .. } if !reason.contains("signal 9") && !reason.contains("Killed") => {
            return Err(Error::Unsuitable(format!("the compiler could not finish: {reason}")));
        }
        ToolError::Aborted { tool, .. } => return Ok(Outcome::Unchecked(format!("{tool} {TOO_SLOW}"))),
        error => return Err(error.into()),
    };
    Ok(Outcome::Faulty(Fault { symptom, expected: Vec::new(), actual: Vec::new() }))
}

/// What the first error says, without its place.
fn complaint(output: &str) -> &str {
    let lower = output.to_ascii_lowercase();
    let start = ["error", "fatal"].iter().filter_map(|word| Some(lower.find(word)? + word.len())).min();
    output[start.unwrap_or(0)..].lines().next().unwrap_or_default().trim_matches([' ', ':'])
}

/// A message without the names, numbers and addresses that differ from one program to the next.
fn without_names(message: &str) -> String {
    let varies = |word: &&str| {
        word.contains(['/', '%']) || word.contains(crate::program::KERNEL) || {
            let core = word.trim_matches(|letter: char| !letter.is_alphanumeric());
            core.starts_with("0x") || core.trim_start_matches(['k', 't', 'v']).parse::<u64>().is_ok()
        }
    };
    let words = message.split_whitespace().map(|word| if varies(&word) { "…" } else { word });
    words.take(24).collect::<Vec<_>>().join(" ")
}
