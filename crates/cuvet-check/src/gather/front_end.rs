//! Holds the PTX against the source.
//!
//! No build is an oracle. The user's own compiler, unoptimised, is the first witness, because only its layouts are
//! sure to match. Others break ties, and two of them together can show a fault that the first shares.

use cuvet_engine::{Failure, FaultKind, Schedule};
use cuvet_report::{Finding, LevelStatus, Rule, Stage};
use cuvet_toolchain::{Compiler, Family, PtxBuild, ReferenceBuild};

use super::Case;
use super::source::{CLANG, NVCC};
use super::undefined::Dispute;
use crate::compare::Difference;
use crate::explain;
use crate::localize::{self, Pair};
use crate::nondeterminism::{Judgement, Nondeterminism};
use crate::replay::{Replayer, VariantRun};
use crate::variants::Variant;

/// The freedoms between two builds of one compiler or, if `is_loose`, between any two builds.
fn freedoms(is_loose: bool) -> Vec<Nondeterminism> {
    let floats: &[Nondeterminism] = if is_loose {
        &[Nondeterminism::AnyFloat]
    } else {
        &[Nondeterminism::FrontEndContraction, Nondeterminism::MathsLibrary]
    };
    let rest = [
        Nondeterminism::Schedule,
        Nondeterminism::Uninitialized,
        Nondeterminism::Machine,
        Nondeterminism::NanBits,
        Nondeterminism::Addresses,
    ];
    floats.iter().copied().chain(rest).collect()
}

impl Case<'_> {
    pub(super) fn compare_builds(
        &mut self,
        replayer: &Replayer,
        source: &VariantRun,
        shipped: &VariantRun,
        clang: Option<&VariantRun>,
    ) {
        let (job, project) = (self.job, &self.job.variants.project);
        let Judgement { unexplained, reasons, doubt } =
            replayer.judge_suspect(source, shipped, &freedoms(project.has_fast_math()), self.has_errors_only_in_ptx);
        reasons.iter().for_each(|&reason| self.report.push(explain::nondeterminism_note(job, reason)));
        if unexplained.is_empty() {
            self.look_for_schedule_dependence(replayer, shipped);
            return self.look_for_shared_fault(replayer, shipped, clang);
        }
        if is_users_failure(source) || is_users_failure(shipped) {
            if let (Some(failure), None) = (&source.replay.outcome.failure, &self.real.outcome.failure) {
                self.report.levels.source = LevelStatus::Fails;
                self.report
                    .push(explain::failure(job, source.code, failure).with_note("optimisation happens to hide this"));
            }
            return;
        }
        if self.blame_undefined_behaviour(&Dispute { replayer, source, shipped, wrong: &unexplained }) {
            return;
        }
        let agrees = |difference: Option<Difference>| {
            difference.is_some_and(|difference| unexplained.within(&difference).is_empty())
        };
        let with = |variant: ReferenceBuild, run: &VariantRun| {
            agrees(replayer.difference_of(Variant::Reference(variant), run.replay.result()))
        };
        let clang_agrees = |run: &VariantRun| {
            agrees(clang.map(|clang| Difference::between(run.replay.result(), clang.replay.result())))
        };
        // Without clang's checks the source may have undefined behaviour, which a newer optimiser would exploit too.
        let newer = if clang.is_some() { NVCC } else { ReferenceBuild(Compiler::PinnedNvcc, PtxBuild::Shipped) };
        let outcome = match doubt {
            Some(nondeterminism) => Err(explain::doubt(job, "the source and the PTX", nondeterminism)),
            None if clang_agrees(source) => Ok(CLANG),
            None if clang_agrees(shipped) => Err(self.doubt("clang sides with the optimised one")),
            None if with(newer, source) => Ok(newer),
            None => Err(self.doubt("no other compiler breaks the tie")),
        };
        match outcome {
            Ok(second) => {
                let agreed = format!("the unoptimised build gets it right, and so does {}", project.describe(second.0));
                self.blame_front_end(replayer, source, shipped, &unexplained, agreed);
            }
            Err(gap) => {
                self.report.levels.ptx = LevelStatus::Incomplete;
                self.report.push_gap(gap);
            }
        }
    }

    /// A fault that the user's compiler has at every level shows only against two other builds that agree: one from
    /// each family or, where the other family cannot read the file, two from a newer version of the user's. Where
    /// the newest release has the fault too, the host's layouts or an old release may break the tie.
    fn look_for_shared_fault(&mut self, replayer: &Replayer, shipped: &VariantRun, clang: Option<&VariantRun>) {
        let (job, project) = (self.job, &self.job.variants.project);
        let is_clangs = project.family() == Some(Family::Clang);
        let (kin, stranger) = if is_clangs { (CLANG, NVCC) } else { (NVCC, CLANG) };
        let has_stranger = if is_clangs { job.code(Variant::Reference(NVCC)).is_ok() } else { clang.is_some() };
        let (first, second) = match has_stranger {
            true => (stranger, kin),
            false if project.is_newer(kin.0) => (kin, ReferenceBuild(kin.0, PtxBuild::Shipped)),
            false => return,
        };
        let known = clang.filter(|_| first == CLANG);
        let code = known.is_none().then(|| job.code(Variant::Reference(first)).ok()).flatten();
        let fresh = code.as_ref().and_then(|code| replayer.run_variant(code).ok());
        let Some(opinion) = known.or(fresh.as_ref()) else { return };
        if opinion.replay.outcome.failure.is_some() {
            return;
        }
        let Judgement { unexplained, doubt: None, .. } = replayer.judge(opinion, shipped, &freedoms(true)) else {
            return;
        };
        if unexplained.is_empty() || job.variants.asks_which_compiler(&job.launch.kernel) {
            return;
        }
        let first = project.describe(first.0);
        let seconded = |second: ReferenceBuild| {
            let dissent = replayer.difference_of(Variant::Reference(second), opinion.replay.result())?;
            let wrong = Some(unexplained.without(&dissent.widened())).filter(|wrong| !wrong.is_empty())?;
            Some(match project.describe(second.0) {
                second if second == first => (wrong, format!("{first} gets it right")),
                second => (wrong, format!("{first} and {second} agree on the right result")),
            })
        };
        let by_layout = || {
            let what = replayer.misread_type(shipped.code, opinion.code)?;
            Some((unexplained.clone(), format!("{first} gets it right, and keeps to the host's layout of {what}")))
        };
        let by_elder = || seconded(ReferenceBuild(Compiler::OlderRelease, PtxBuild::Unoptimised));
        let is_same_program = opinion.code.repack.is_some() || !job.may_take_closures();
        let tie_breaks = || is_same_program.then(|| by_layout().or_else(by_elder)).flatten();
        if let Some((wrong, others)) = seconded(second).or_else(tie_breaks) {
            let agreed = format!("the unoptimised build is wrong too; {others}");
            self.blame_front_end(replayer, opinion, shipped, &wrong, agreed);
        } else if is_same_program {
            let message = format!("{} has another result when {first} compiles it", job.name());
            let note = "no other build agrees with that one; look for code whose order of evaluation is unspecified";
            self.report.push(
                Finding::note(Stage::Source, Rule::Unspecified, message).at(job.launch_location()).with_note(note),
            );
        }
    }

    /// Both levels may happen to take atomics in the same order, and a GPU need not.
    fn look_for_schedule_dependence(&mut self, replayer: &Replayer, shipped: &VariantRun) {
        let mut code = shipped.code.kernel.program().functions.iter().flat_map(|function| &function.code);
        if !code.any(|instr| matches!(instr.op, cuvet_ir::Op::Atomic(..))) {
            return;
        }
        let backward = replayer.replay_with(shipped.code, &Schedule { backward: true, ..replayer.schedule }, None);
        if backward.is_ok_and(|replay| !Difference::between(shipped.replay.result(), replay.result()).is_empty()) {
            self.report.push(explain::nondeterminism_note(self.job, Nondeterminism::Schedule));
        }
    }

    fn blame_front_end(
        &mut self,
        replayer: &Replayer,
        right: &VariantRun,
        shipped: &VariantRun,
        wrong: &Difference,
        agreed: String,
    ) {
        let message = format!("{} miscompiles {}", self.job.variants.project.describe(Compiler::Own), self.job.name());
        let pair = Pair { replayer: *replayer, right, wrong: shipped, right_name: "the source", wrong_name: "the PTX" };
        let finding = localize::show(Finding::error(Stage::FrontEnd, Rule::WrongCode, message), &pair, wrong);
        self.report.push(finding.with_note(agreed));
        self.report.levels.ptx = LevelStatus::Differs;
    }
}

/// Whether the run fails in a way that the source answers for, whatever the other run does. An unoptimised build has
/// every access that the source makes, and an optimiser widens accesses on the strength of a type's alignment.
fn is_users_failure(run: &VariantRun) -> bool {
    match &run.replay.outcome.failure {
        None => false,
        Some(_) if run.code.variant != Variant::Ptx => true,
        Some(Failure::Fault(fault)) => match fault.kind {
            FaultKind::Misaligned { address, bytes, .. } => {
                bytes >= 8 && address % 4 == 0 || run.code.kernel.origin(fault.site.stack[0]).text.contains(".v")
            }
            _ => fault.kind == FaultKind::StackOverflow,
        },
        Some(Failure::Deadlock(_)) => true,
    }
}
