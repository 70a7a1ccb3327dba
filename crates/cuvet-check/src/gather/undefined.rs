//! Undefined behaviour that only shows when optimisation changes a result. It is ruled out before a compiler is blamed.

use std::sync::Arc;

use cuvet_report::{Finding, Gap, LevelStatus, Reason, Rule};
use cuvet_toolchain::{Compiler, Family, PtxBuild, ReferenceBuild};

use super::{Case, sanitizers};
use crate::compare::Difference;
use crate::localize::{self, Pair};
use crate::replay::{Replayer, VariantRun};
use crate::variants::{LoweredKernel, Variant};

/// An unoptimised and an optimised run, and what differs between them for no legal reason.
pub(super) struct Dispute<'a> {
    pub(super) replayer: &'a Replayer<'a>,
    pub(super) source: &'a VariantRun<'a>,
    pub(super) shipped: &'a VariantRun<'a>,
    pub(super) wrong: &'a Difference,
}

impl Dispute<'_> {
    /// Whether that build has `witness`'s result in all that is disputed; `None` if it cannot be run.
    fn sides_with(&self, reference: ReferenceBuild, run: &VariantRun) -> Option<bool> {
        let difference = self.replayer.difference_of(Variant::Reference(reference), run.replay.result())?;
        Some(self.wrong.within(&difference).is_empty())
    }

    fn is_right(&self, reference: ReferenceBuild) -> Option<bool> {
        self.sides_with(reference, self.source)
    }

    fn finding(&self, rule: Rule, message: String) -> Finding {
        let (replayer, right, wrong) = (*self.replayer, self.source, self.shipped);
        let pair = Pair { replayer, right, wrong, right_name: "the source", wrong_name: "the PTX" };
        rule.advise(localize::show(rule.error(message), &pair, self.wrong))
    }
}

impl Case<'_> {
    /// Gives whether the source is at fault, or may be, and has then reported that.
    pub(super) fn blame_undefined_behaviour(&mut self, dispute: &Dispute) -> bool {
        let is_clangs = self.job.variants.project.family() == Some(Family::Clang);
        let stranger =
            ReferenceBuild(if is_clangs { Compiler::PinnedNvcc } else { Compiler::PinnedClang }, PtxBuild::Optimised);
        let explained = (self.latent_errors.first().cloned().map(Ok))
            .or_else(|| self.mixed_types(dispute, is_clangs).map(Ok))
            .or_else(|| self.broken_restrict(dispute, stranger))
            .or_else(|| self.stale_read(dispute.replayer))
            .or_else(|| {
                let why = "another optimiser gets the same result, as happens when behaviour is undefined";
                (dispute.sides_with(stranger, dispute.shipped) == Some(true)).then(|| Err(self.doubt(why)))
            });
        match explained {
            None => return false,
            Some(Ok(finding)) => {
                self.report.push(finding);
                self.report.levels.source = LevelStatus::Fails;
            }
            Some(Err(gap)) => {
                self.report.push_gap(gap);
                self.report.levels.ptx = LevelStatus::Incomplete;
            }
        }
        true
    }

    pub(super) fn doubt(&self, why: &str) -> Gap {
        let why = format!("the unoptimised and optimised builds differ, and {why}");
        Gap::new(Reason::Undecided, self.job.name(), why).at(self.job.launch_location())
    }

    /// Casts are everyday CUDA, so they are at fault only if the difference goes when clang is told to allow them.
    fn mixed_types(&self, dispute: &Dispute, is_clangs: bool) -> Option<Finding> {
        let clang = |build| ReferenceBuild(if is_clangs { Compiler::Own } else { Compiler::PinnedClang }, build);
        let is_wrong_when_strict = is_clangs || dispute.is_right(clang(PtxBuild::Optimised)) == Some(false);
        (is_wrong_when_strict && dispute.is_right(clang(PtxBuild::WithoutStrictAliasing)) == Some(true)).then(|| {
            let what = "accesses memory as two unrelated types, and optimisation changes its result";
            dispute.finding(Rule::StrictAliasing, format!("{} {what}", self.job.name()))
        })
    }

    /// The sanitizers check `__restrict__` only on a kernel's parameters. Elsewhere it takes a second optimiser.
    fn broken_restrict(&self, dispute: &Dispute, stranger: ReferenceBuild) -> Option<Result<Finding, Gap>> {
        let is_unchecked = self.job.variants.any_source(&self.job.launch.kernel, restricts_outside_kernels);
        if !is_unchecked || dispute.is_right(ReferenceBuild(Compiler::Own, PtxBuild::WithoutRestrict)) != Some(true) {
            return None;
        }
        Some(if dispute.is_right(stranger) == Some(false) {
            let what = "is right only without __restrict__, under two compilers, so pointers that have it overlap";
            Ok(dispute.finding(Rule::RestrictAliasing, format!("{} {what}", self.job.name())))
        } else {
            Err(self.doubt("not without __restrict__; the compiler is wrong only if no pointers that have it overlap"))
        })
    }

    /// A load that takes memory to be constant, of bytes that the launch writes.
    pub(super) fn stale_read(&self, replayer: &Replayer) -> Option<Result<Finding, Gap>> {
        let find = |code: &Arc<LoweredKernel>| sanitizers::find_stale_read(replayer, code);
        let in_ptx = find(self.ptx)?;
        // Either `__ldg` says so, or the optimiser does on the strength of `__restrict__` or by a fault of its own.
        Some(match self.job.code(Variant::SOURCE) {
            Ok(source) => find(&source).ok_or_else(|| {
                let why = "its optimised PTX reads as constant what it writes; the compiler is wrong only if no \
                           __restrict__ pointers overlap";
                Gap::new(Reason::Undecided, self.job.name(), why).at(in_ptx.locations.first().cloned())
            }),
            Err(_) => Ok(in_ptx),
        })
    }
}

fn restricts_outside_kernels(text: &str) -> bool {
    let is_restricted = |piece: &str| piece.contains("__restrict") || piece.contains("RESTRICT");
    text.split([';', '{', '}']).any(|piece| is_restricted(piece) && !piece.contains("__global__"))
}
