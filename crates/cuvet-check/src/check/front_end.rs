//! Holds the PTX against the source.
//!
//! No build is an oracle. The user's own compiler, unoptimised, is the first witness, because only its layouts are
//! sure to match. Others break ties, and two of them together can show a fault that the first shares.

use cuvet_engine::{Failure, FaultKind, Schedule};
use cuvet_report::{Finding, LevelStatus, Stage};
use cuvet_toolchain::{Family, PtxBuild};

use super::Case;
use super::source::{CLANG, NVCC};
use super::undefined::Dispute;
use crate::code::Form;
use crate::confirm::{Bench, Difference, Freedom, Judgement, Witness};
use crate::explain;
use crate::pinpoint::{self, Pair};
use crate::project::{Compiler, Side};

/// The freedoms between two builds of one compiler or, if `is_loose`, between any two builds.
fn freedoms(is_loose: bool) -> Vec<Freedom> {
    let floats: &[Freedom] =
        if is_loose { &[Freedom::AnyFloat] } else { &[Freedom::FrontEndContraction, Freedom::MathsLibrary] };
    let rest = [Freedom::Schedule, Freedom::Unwritten, Freedom::Machine, Freedom::NanBits, Freedom::Addresses];
    floats.iter().copied().chain(rest).collect()
}

impl Case<'_> {
    pub(super) fn compare_builds(
        &mut self,
        bench: &Bench,
        source: &Witness,
        shipped: &Witness,
        clang: Option<&Witness>,
    ) {
        let (job, project) = (self.job, &self.job.library.project);
        let Judgement { survivors, reasons, doubt } =
            bench.judge_suspect(source, shipped, &freedoms(project.has_fast_math()), self.has_errors_only_in_ptx);
        reasons.iter().for_each(|&reason| self.report.push(explain::freedom_note(job, reason)));
        if survivors.is_empty() {
            self.look_for_schedule_dependence(bench, shipped);
            return self.look_for_shared_fault(bench, shipped, clang);
        }
        if is_users_failure(source) || is_users_failure(shipped) {
            if let (Some(failure), None) = (&source.trial.outcome.failure, &self.real.outcome.failure) {
                self.report.levels.source = LevelStatus::Fails;
                self.report
                    .push(explain::failure(job, source.code, failure).with_note("optimisation happens to hide this"));
            }
            return;
        }
        if self.blame_undefined_behaviour(&Dispute { bench, source, shipped, wrong: &survivors }) {
            return;
        }
        let agrees = |difference: Option<Difference>| {
            difference.is_some_and(|difference| survivors.within(&difference).is_empty())
        };
        let with = |form: Side, witness: &Witness| agrees(bench.difference_of(Form::Side(form), witness.trial.ran()));
        let clang_agrees =
            |witness: &Witness| agrees(clang.map(|clang| Difference::between(witness.trial.ran(), clang.trial.ran())));
        // Without clang's checks the source may have undefined behaviour, which a newer optimiser would exploit too.
        let newer = if clang.is_some() { NVCC } else { Side(Compiler::PinnedNvcc, PtxBuild::Shipped) };
        let outcome = match doubt {
            Some(freedom) => Err(explain::doubt(job, "the source and the PTX", freedom)),
            None if clang_agrees(source) => Ok(CLANG),
            None if clang_agrees(shipped) => Err(self.doubt("clang sides with the optimised one")),
            None if with(newer, source) => Ok(newer),
            None => Err(self.doubt("no other compiler breaks the tie")),
        };
        match outcome {
            Ok(second) => {
                let agreed = format!("the unoptimised build gets it right, and so does {}", project.describe(second.0));
                self.blame_front_end(bench, source, shipped, &survivors, agreed);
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
    fn look_for_shared_fault(&mut self, bench: &Bench, shipped: &Witness, clang: Option<&Witness>) {
        let (job, project) = (self.job, &self.job.library.project);
        let is_clangs = project.family() == Some(Family::Clang);
        let (kin, stranger) = if is_clangs { (CLANG, NVCC) } else { (NVCC, CLANG) };
        let has_stranger = if is_clangs { job.code(Form::Side(NVCC)).is_ok() } else { clang.is_some() };
        let (first, second) = match has_stranger {
            true => (stranger, kin),
            false if project.is_newer(kin.0) => (kin, Side(kin.0, PtxBuild::Shipped)),
            false => return,
        };
        let known = clang.filter(|_| first == CLANG);
        let code = known.is_none().then(|| job.code(Form::Side(first)).ok()).flatten();
        let fresh = code.as_ref().and_then(|code| bench.witness(code).ok());
        let Some(opinion) = known.or(fresh.as_ref()) else { return };
        if opinion.trial.outcome.failure.is_some() {
            return;
        }
        let Judgement { survivors, doubt: None, .. } = bench.judge(opinion, shipped, &freedoms(true)) else { return };
        if survivors.is_empty() || job.library.asks_which_compiler(&job.launch.kernel) {
            return;
        }
        let first = project.describe(first.0);
        let seconded = |second: Side| {
            let dissent = bench.difference_of(Form::Side(second), opinion.trial.ran())?;
            let wrong = Some(survivors.without(&dissent.widened())).filter(|wrong| !wrong.is_empty())?;
            Some(match project.describe(second.0) {
                second if second == first => (wrong, format!("{first} gets it right")),
                second => (wrong, format!("{first} and {second} agree on the right result")),
            })
        };
        let by_layout = || {
            let what = bench.misread_type(shipped.code, opinion.code)?;
            Some((survivors.clone(), format!("{first} gets it right, and keeps to the host's layout of {what}")))
        };
        let by_elder = || seconded(Side(Compiler::Elder, PtxBuild::Unoptimised));
        let is_same_program = opinion.code.repack.is_some() || !job.may_take_closures();
        let tie_breaks = || is_same_program.then(|| by_layout().or_else(by_elder)).flatten();
        if let Some((wrong, others)) = seconded(second).or_else(tie_breaks) {
            let agreed = format!("the unoptimised build is wrong too; {others}");
            self.blame_front_end(bench, opinion, shipped, &wrong, agreed);
        } else if is_same_program {
            let message = format!("{} has another result when {first} compiles it", job.name());
            let note = "no other build agrees with that one; look for code whose order of evaluation is unspecified";
            self.report
                .push(Finding::note(Stage::Source, "unspecified", message).at(job.launch_location()).with_note(note));
        }
    }

    /// Both levels may happen to take atomics in the same order, and a GPU need not.
    fn look_for_schedule_dependence(&mut self, bench: &Bench, shipped: &Witness) {
        let mut code = shipped.code.kernel.program().functions.iter().flat_map(|function| &function.code);
        if !code.any(|instr| matches!(instr.op, cuvet_ir::Op::Atomic(..))) {
            return;
        }
        let backward = bench.trial_with(shipped.code, &Schedule { backward: true, ..bench.schedule }, None);
        if backward.is_ok_and(|trial| !Difference::between(shipped.trial.ran(), trial.ran()).is_empty()) {
            self.report.push(explain::freedom_note(self.job, Freedom::Schedule));
        }
    }

    fn blame_front_end(
        &mut self,
        bench: &Bench,
        right: &Witness,
        shipped: &Witness,
        wrong: &Difference,
        agreed: String,
    ) {
        let message = format!("{} miscompiles {}", self.job.library.project.describe(Compiler::Own), self.job.name());
        let pair = Pair { bench: *bench, right, wrong: shipped, right_name: "the source", wrong_name: "the PTX" };
        let finding = pinpoint::show(Finding::error(Stage::FrontEnd, "wrong-code", message), &pair, wrong);
        self.report.push(finding.with_note(agreed));
        self.report.levels.ptx = LevelStatus::Differs;
    }
}

/// Whether the run fails in a way that the source answers for, whatever the other run does. An unoptimised build has
/// every access that the source makes, and an optimiser widens accesses on the strength of a type's alignment.
fn is_users_failure(witness: &Witness) -> bool {
    match &witness.trial.outcome.failure {
        None => false,
        Some(_) if witness.code.form != Form::Ptx => true,
        Some(Failure::Fault(fault)) => match fault.kind {
            FaultKind::Misaligned { address, bytes, .. } => {
                bytes >= 8 && address % 4 == 0 || witness.code.kernel.origin(fault.site.stack[0]).text.contains(".v")
            }
            _ => fault.kind == FaultKind::StackOverflow,
        },
        Some(Failure::Deadlock(_)) => true,
    }
}
