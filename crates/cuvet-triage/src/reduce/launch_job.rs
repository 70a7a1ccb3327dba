//! Cuts one launch out of a program, and shrinks it.

use cuvet_report::Report;
use cuvet_toolchain::flags::{Flags, Kind};
use cuvet_toolchain::{Build, BuildRequest, Error as ToolError, Family};

use super::Reducer;
use super::folder::{LAUNCH, PROGRAM, PTX};
use super::job::{Job, UNTRIED};
use super::launch::{self, Case};
use crate::ptx::tidy;
use crate::verdicts::fails_as;
use crate::{Assembler, Error, Result, Trial};

/// A launch that is in the folder.
pub(super) struct ReducedLaunch {
    pub(super) instructions: usize,
    pub(super) report: Report,
    pub(super) as_ptx: Trial,
    /// Its file is there only if the launch can be written as a program.
    pub(super) as_program: Trial,
}

impl Job<'_> {
    /// Each way in which the program's PTX is assembled.
    fn assemblers(&self) -> Vec<Assembler> {
        let (request, mut all) = (&self.program.request, Vec::new());
        for build in self.units.iter().chain([request]).filter_map(|unit| Build::new(&self.toolchain, unit).ok()) {
            let targets = build.device_sources().filter_map(|source| build.target(source).ok());
            all.extend(
                targets.map(|target| (target.ptxas.flags().to_vec(), target.cubin_arch.unwrap_or(request.arch))),
            );
        }
        if all.is_empty() {
            all.push((request.flags.clone(), request.arch));
        }
        all.dedup();
        all.iter().map(|(flags, arch)| Assembler::new(&self.toolchain, flags, *arch)).collect()
    }

    /// The compiler's flags that make ptxas run as this one does.
    fn flags_for(&self, assembler: &Assembler) -> Vec<String> {
        let own = Flags::parse_for_ptxas(assembler.ptxas.flags()).without(&[Kind::Relocatable]);
        let is_nvcc = self.toolchain.family() == Family::Nvcc;
        let mut flags = Vec::new();
        for flag in own.iter() {
            match flag.kind {
                _ if is_nvcc => flags.extend(flag.words().iter().map(|word| format!("-Xptxas={word}"))),
                // clang gives ptxas a level of its own.
                Kind::Level => flags.push(format!("-O{}", flag.value())),
                _ => flags.extend(flag.words().iter().flat_map(|word| ["-Xcuda-ptxas".into(), word.clone()])),
            }
        }
        if assembler.ptxas.is_relocatable() && is_nvcc {
            flags.push("-rdc=true".into());
        }
        if assembler.arch != self.trial.request.arch {
            flags.push(format!("{}={}", if is_nvcc { "-arch" } else { "--offload-arch" }, assembler.arch));
        }
        flags
    }

    /// `None` if no launch fails once it is cut out of the program.
    pub(super) fn reduce_launch(&self, launches: Vec<Case>) -> Result<Option<ReducedLaunch>> {
        let with_tidied = |case: Case| {
            let tidied = tidy(&case.ptx, &case.launch.kernel).ok().map(|ptx| Case { ptx, launch: case.launch.clone() });
            tidied.into_iter().chain([case])
        };
        let assemblers = self.assemblers();
        let failing =
            |case: Case| assemblers.iter().find(|one| case.miscompilation(one).is_some()).map(|one| (case, one));
        let cases: Vec<Case> = launches.into_iter().flat_map(with_tidied).collect();
        let freed = |case: &Case| {
            assemblers.iter().find_map(|one| Some((case.clone().without_own_errors(one, self.threads)?, one)))
        };
        let found = cases.iter().cloned().find_map(failing).or_else(|| cases.iter().find_map(freed));
        let Some((first, assembler)) = found else { return Ok(None) };
        let as_ptx = self.trial_of(PTX, assembler.ptxas.flags().into());
        let as_program = self.trial_of(PROGRAM, self.flags_for(assembler));
        let keep = |case: &Case, step: &str| {
            self.out.save(PTX, &case.ptx)?;
            case.launch.write(&self.out.path(LAUNCH))?;
            case.program(assembler).map_or(Ok(()), |text| self.out.save(PROGRAM, &text))?;
            let threads: u64 = case.launch.grid.into_iter().chain(case.launch.block).map(u64::from).product();
            (self.progress)(&format!("{step}: PTX instructions: {}, threads: {threads}", case.instructions()));
            Ok::<_, Error>(())
        };
        self.write_report(&as_ptx, &self.original, UNTRIED)?;
        keep(&first, "one launch")?;
        let fails = |case: &Case| case.miscompilation(assembler).is_some();
        let best = Reducer { passes: &launch::passes(), fails: &fails, threads: self.threads }.run(first, keep)?;
        let report = Report { findings: Vec::from_iter(best.miscompilation(assembler)), ..Report::default() };
        Ok(Some(ReducedLaunch { instructions: best.instructions(), report, as_ptx, as_program }))
    }

    /// The result for the launch as a program, if that fails as the original does.
    pub(super) fn confirm(&self, launch: &ReducedLaunch) -> Option<Report> {
        launch.as_program.run().ok().filter(|report| fails_as(report, &self.original))
    }

    /// For a fault that needs no launch, or has none that stands alone. A crash of ptxas is reduced.
    pub(super) fn keep_ptx_file(&self) -> Result<(Trial, Report)> {
        let BuildRequest { sources, flags, arch, .. } = &self.program.request;
        let [file] = &sources[..] else {
            let why = "no launch fails once it is cut out of the program; name its sources, build it under `cuvet build`, \
                       or name its compiler with --with";
            return Err(Error::Unsuitable(why.into()));
        };
        let ptx = cuvet_toolchain::read_ptx(file)?;
        let assembler = Assembler::new(&self.toolchain, flags, *arch);
        let crashes = |case: &Case| matches!(assembler.assemble(&case.ptx, &[]), Err(ToolError::Crashed(_)));
        let keep = |case: &Case, step: &str| {
            self.out
                .save(PTX, &case.ptx)
                .map(|()| (self.progress)(&format!("{step}: PTX instructions: {}", case.instructions())))
        };
        self.out.save(PTX, &ptx)?;
        let module = cuvet_ptx::Module::parse(ptx.as_str())?;
        let mut kernels = module.kernels().iter().filter_map(|kernel| {
            let launch = cuvet_check::SavedLaunch { kernel: kernel.name.clone(), ..Default::default() };
            Some(Case { ptx: tidy(&ptx, &kernel.name).ok()?, launch })
        });
        if let Some(first) = kernels.find(crashes) {
            keep(&first, "one kernel")?;
            Reducer { passes: &launch::passes(), fails: &crashes, threads: self.threads }.run(first, keep)?;
        }
        Ok((self.trial_of(PTX, flags.clone()), self.original.clone()))
    }
}
