//! Names the stage at fault. This is a pure function of the evidence, with one arm for each row of the tables in
//! `docs/explanation/verdicts.md`.
//!
//! No build is an oracle, so a front end is blamed only on the word of two others, and undefined behaviour is ruled
//! out first. Where the evidence ties, nobody is blamed and the launch is inconclusive.

#[cfg(test)]
mod tests;

use cuvet_toolchain::{Compiler, Family, PtxBuild, ReferenceBuild};

use crate::evidence::Answer::{self, No, Unknown, Yes};
use crate::evidence::{Agreement, CLANG, Comparison, Evidence, LayoutMismatch, NVCC, Question};
use crate::nondeterminism::Nondeterminism;
use crate::variants::Variant;

/// Who answers for each level's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Blames {
    pub(crate) ptx: Blame,
    pub(crate) sass: Blame,
    /// For the SASS's waits on scoreboards.
    pub(crate) waits: Blame,
    pub(crate) gpu: Blame,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Blame {
    #[default]
    Nobody,
    /// Nobody, though this build has another result, which no other shares.
    LoneDissent(ReferenceBuild),
    Source(Cause),
    FrontEnd(Witnesses),
    Ptxas,
    /// The SASS level differs and a real GPU does not, so cuvet's own model is the likelier culprit.
    PtxasUnconfirmed,
    Gpu,
    Inconclusive(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Sanitizers,
    /// The launch faults or deadlocks.
    Failure,
    /// Only the unoptimised build does.
    HiddenFailure,
    LatentError,
    StrictAliasing,
    RestrictAliasing,
    /// Threads hand each other data through a `__restrict__` pointer.
    RestrictExchange,
    /// With the variant that shows it best.
    StaleRead(Variant),
    Layout,
}

/// What agrees against the shipped PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Witnesses {
    /// The same compiler's unoptimised build, and this one.
    UnoptimisedAnd(ReferenceBuild),
    /// Two builds by other compilers or releases.
    Two(ReferenceBuild, ReferenceBuild),
    /// One such build, and the host's layout of a type.
    HostLayoutAnd(ReferenceBuild),
    /// One such build, and the definition of an exact function.
    DefinitionAnd(ReferenceBuild),
    /// The host's debug information, and this compiler's.
    HostTypesAnd(Compiler),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// One of the two levels could not be run.
    NotRun,
    MayVary(Nondeterminism),
    UnseenErrors,
    /// The user has accepted an error that may explain the difference.
    SilencedError,
    /// A sanitizer has warned, and a compiler may have moved the access.
    UnpromisedOrder,
    ErrorOnlyInPtx,
    /// The build is right without `__restrict__`, and only one optimiser is wrong with it.
    Restrict,
    StaleReadOnlyInPtx,
    StaleReadUnknown,
    OptimisersAgree,
    ClangSidesWithPtx,
    NoTieBreaker,
    Layout,
    /// The optimiser of the link may be at fault, or ptxas.
    LinkTime,
}

/// An error is a question that the evidence has yet to answer.
type Decision<T = Blame> = Result<T, Question>;

pub(crate) fn blame(evidence: &Evidence) -> Decision<Blames> {
    if let Some(mismatch) = evidence.layout {
        return Ok(Blames { ptx: evidence.layout_blame(mismatch)?, ..Blames::default() });
    }
    // PTX cannot speak of scoreboards, so no error of the user's excuses a missing wait.
    let waits = if evidence.lacks_wait { Blame::Ptxas } else { Blame::Nobody };
    let gpu = match agreement(&evidence.sass_vs_gpu) {
        Agreement::Same | Agreement::Unknown(_) => Blame::Nobody,
        &Agreement::MayDiffer(cause) => Blame::Inconclusive(Doubt::MayVary(cause)),
        Agreement::Differs => Blame::Gpu,
    };
    Ok(Blames { ptx: evidence.ptx_blame()?, sass: evidence.sass_blame()?, waits, gpu })
}

fn agreement(comparison: &Option<Comparison>) -> &Agreement {
    comparison.as_ref().map_or(&Agreement::Same, |comparison| &comparison.agreement)
}

impl Evidence {
    fn ask(&self, question: Question) -> Decision<Answer> {
        self.answers.get(&question).copied().ok_or(question)
    }

    fn holds(&self, question: Question) -> Decision<bool> {
        Ok(self.ask(question)? == Yes)
    }

    fn is_clangs(&self) -> bool {
        self.family == Some(Family::Clang)
    }

    fn other_family(&self) -> Compiler {
        if self.is_clangs() { Compiler::PinnedNvcc } else { Compiler::PinnedClang }
    }

    /// The user answers for a type whose members differ, or that the other family lays out otherwise too.
    fn layout_blame(&self, mismatch: LayoutMismatch) -> Decision {
        if !mismatch.has_same_members || self.holds(Question::TestsForCompiler)? {
            return Ok(Blame::Source(Cause::Layout));
        }
        let agrees = |compiler| self.ask(Question::AgreesWithHost(compiler));
        Ok(match agrees(self.other_family())? {
            Yes => Blame::FrontEnd(Witnesses::HostTypesAnd(self.other_family())),
            No => Blame::Source(Cause::Layout),
            Unknown if agrees(Compiler::PinnedNvcc)? == Yes => {
                Blame::FrontEnd(Witnesses::HostTypesAnd(Compiler::PinnedNvcc))
            }
            Unknown => Blame::Inconclusive(Doubt::Layout),
        })
    }

    fn ptx_blame(&self) -> Decision {
        Ok(match agreement(&self.source_vs_ptx) {
            _ if self.has_users_error() => self.blame_beside_errors()?,
            Agreement::Differs => self.optimiser_blame(None)?,
            &Agreement::MayDiffer(cause) => self.optimiser_blame(Some(cause))?,
            _ if self.are_errors_only_in_ptx => Blame::Inconclusive(Doubt::ErrorOnlyInPtx),
            _ if self.ptx_failure.is_some() => Blame::Source(Cause::Failure),
            Agreement::Same if self.source_vs_ptx.is_some() => self.shared_fault()?,
            Agreement::Same | Agreement::Unknown(_) => Blame::Nobody,
        })
    }

    /// Whether the launch's errors cannot be why this level differs from the one before.
    fn is_beside_races(&self, level: Variant) -> Decision<bool> {
        Ok(self.has_only_races() && self.holds(Question::HasSameOrder(level))?)
    }

    /// For a difference that the launch's errors may explain. Silencing them must not make it clean.
    fn errors_blame(&self) -> Blame {
        if self.are_errors_silenced {
            Blame::Inconclusive(Doubt::SilencedError)
        } else {
            Blame::Source(Cause::Sanitizers)
        }
    }

    fn blame_beside_errors(&self) -> Decision {
        let blame = match agreement(&self.source_vs_ptx) {
            _ if !self.may_hide_a_fault() || self.source_vs_ptx.is_none() => {
                return Ok(Blame::Source(Cause::Sanitizers));
            }
            Agreement::Differs if self.is_beside_races(Variant::Ptx)? => self.optimiser_blame(None)?,
            Agreement::Differs | Agreement::MayDiffer(_) => Blame::Nobody,
            Agreement::Same if self.are_errors_silenced && matches!(self.shared_fault()?, Blame::FrontEnd(_)) => {
                Blame::Nobody
            }
            Agreement::Same | Agreement::Unknown(_) => Blame::Source(Cause::Sanitizers),
        };
        Ok(if matches!(blame, Blame::FrontEnd(_) | Blame::Source(_)) { blame } else { self.errors_blame() })
    }

    /// The user's compiler gives one result with optimisation and another without.
    fn optimiser_blame(&self, doubt: Option<Nondeterminism>) -> Decision {
        match (self.source_failure.is_some(), self.is_failure_the_sources, self.ptx_failure.is_some()) {
            (true, _, true) | (_, true, true) => return Ok(Blame::Source(Cause::Failure)),
            (true, _, false) => return Ok(Blame::Source(Cause::HiddenFailure)),
            // The launch itself ended well, and its replay in another order did not.
            (false, true, false) => return Ok(Blame::Inconclusive(Doubt::MayVary(Nondeterminism::Schedule))),
            (false, false, _) => {}
        }
        if let Some(blame) = self.undefined_behaviour()? {
            return Ok(blame);
        }
        // Without clang's checks the source may have undefined behaviour, which a newer optimiser would exploit too.
        let newer =
            if self.lacks_clang.is_none() { NVCC } else { ReferenceBuild(Compiler::PinnedNvcc, PtxBuild::Shipped) };
        Ok(match doubt {
            Some(cause) => Blame::Inconclusive(Doubt::MayVary(cause)),
            None if self.may_have_unseen_errors && !self.holds(Question::SourceIsFaultless)? => {
                Blame::Inconclusive(Doubt::UnseenErrors)
            }
            None if !self.ptx_warnings.is_empty() && !self.holds(Question::SourceIsFaultless)? => {
                Blame::Inconclusive(Doubt::UnpromisedOrder)
            }
            None if self.holds(Question::SidesWithSource(CLANG))? => Blame::FrontEnd(Witnesses::UnoptimisedAnd(CLANG)),
            None if self.holds(Question::SidesWithPtx(CLANG))? => Blame::Inconclusive(Doubt::ClangSidesWithPtx),
            None if self.holds(Question::SidesWithSource(newer))? => Blame::FrontEnd(Witnesses::UnoptimisedAnd(newer)),
            None => Blame::Inconclusive(Doubt::NoTieBreaker),
        })
    }

    /// Undefined behaviour that shows only when optimisation changes a result.
    fn undefined_behaviour(&self) -> Decision<Option<Blame>> {
        let is_right = |compiler, build| self.ask(Question::SidesWithSource(ReferenceBuild(compiler, build)));
        if !self.latent_errors.is_empty() {
            return Ok(Some(Blame::Source(Cause::LatentError)));
        }
        // Casts are everyday CUDA, so they are at fault only if the difference goes when clang is told to allow them.
        let clang = if self.is_clangs() { Compiler::Own } else { Compiler::PinnedClang };
        if (self.is_clangs() || is_right(clang, PtxBuild::Optimised)? == No)
            && is_right(clang, PtxBuild::WithoutStrictAliasing)? == Yes
        {
            return Ok(Some(Blame::Source(Cause::StrictAliasing)));
        }
        if self.holds(Question::ExchangesThroughRestrict)? && is_right(Compiler::Own, PtxBuild::WithoutRestrict)? == Yes
        {
            return Ok(Some(Blame::Source(Cause::RestrictExchange)));
        }
        if self.holds(Question::HasUncheckedRestrict)? && is_right(Compiler::Own, PtxBuild::WithoutRestrict)? == Yes {
            return Ok(Some(match is_right(self.other_family(), PtxBuild::Optimised)? {
                No => Blame::Source(Cause::RestrictAliasing),
                Yes | Unknown => Blame::Inconclusive(Doubt::Restrict),
            }));
        }
        if let Some(blame) = self.stale_read()? {
            return Ok(Some(blame));
        }
        let agrees = self.holds(Question::SidesWithPtx(ReferenceBuild(self.other_family(), PtxBuild::Optimised)))?;
        Ok(agrees.then_some(Blame::Inconclusive(Doubt::OptimisersAgree)))
    }

    /// Either `__ldg` takes written memory to be constant, or the optimiser does, on the strength of `__restrict__` or
    /// by a fault of its own.
    fn stale_read(&self) -> Decision<Option<Blame>> {
        Ok(Some(match self.ask(Question::ReadsStale(Variant::Ptx))? {
            No => return Ok(None),
            Unknown => Blame::Inconclusive(Doubt::StaleReadUnknown),
            // With no sources, the PTX is all that the user gave.
            Yes if !self.holds(Question::CanBuild(ReferenceBuild::SOURCE))? => {
                Blame::Source(Cause::StaleRead(Variant::Ptx))
            }
            Yes if self.holds(Question::ReadsStale(Variant::SOURCE))? => {
                Blame::Source(Cause::StaleRead(Variant::SOURCE))
            }
            Yes => Blame::Inconclusive(Doubt::StaleReadOnlyInPtx),
        }))
    }

    /// A fault that the user's compiler has at every level shows only against two other builds that agree: one from
    /// each family or, where the other family cannot read the file, two from a newer version of the user's. Where the
    /// newest release has the fault too, the host's layouts or an old release may break the tie.
    fn shared_fault(&self) -> Decision {
        let (kin, stranger) = if self.is_clangs() { (CLANG, NVCC) } else { (NVCC, CLANG) };
        let has_stranger =
            if self.is_clangs() { self.holds(Question::CanBuild(NVCC))? } else { self.lacks_clang.is_none() };
        let (first, second) = match has_stranger {
            true => (stranger, kin),
            false if self.holds(Question::IsNewer(kin.0))? => (kin, ReferenceBuild(kin.0, PtxBuild::Shipped)),
            false => return Ok(Blame::Nobody),
        };
        let older = ReferenceBuild(Compiler::OlderRelease, PtxBuild::Unoptimised);
        Ok(match self.holds(Question::Dissents(first))? {
            false => Blame::Nobody,
            true if self.holds(Question::TestsForCompiler)? => Blame::Nobody,
            true if self.may_have_unseen_errors => Blame::Inconclusive(Doubt::UnseenErrors),
            true if self.holds(Question::Seconds(second))? => Blame::FrontEnd(Witnesses::Two(first, second)),
            true if !self.holds(Question::DissenterReadsArguments)? => Blame::Nobody,
            true if self.holds(Question::DissenterKeepsLayout)? => Blame::FrontEnd(Witnesses::HostLayoutAnd(first)),
            true if self.holds(Question::DissenterIsExact)? => Blame::FrontEnd(Witnesses::DefinitionAnd(first)),
            true if self.holds(Question::Seconds(older))? => Blame::FrontEnd(Witnesses::Two(first, older)),
            true => Blame::LoneDissent(first),
        })
    }

    fn sass_blame(&self) -> Decision {
        Ok(match agreement(&self.ptx_vs_sass) {
            Agreement::Same => Blame::Nobody,
            Agreement::Unknown(_) => Blame::Inconclusive(Doubt::NotRun),
            // ptxas may do anything with a race or a wild access.
            Agreement::MayDiffer(_) if !self.ptx_errors.is_empty() => self.errors_blame(),
            Agreement::Differs if !self.ptx_errors.is_empty() && !self.is_beside_races(Variant::Sass)? => {
                self.errors_blame()
            }
            &Agreement::MayDiffer(cause) => Blame::Inconclusive(Doubt::MayVary(cause)),
            Agreement::Differs if self.may_have_unseen_errors => Blame::Inconclusive(Doubt::UnseenErrors),
            Agreement::Differs if !self.ptx_warnings.is_empty() => Blame::Inconclusive(Doubt::UnpromisedOrder),
            Agreement::Differs => match self.stale_read()? {
                Some(blame) => blame,
                None if self.is_sass_of_other_ptx => Blame::Inconclusive(Doubt::LinkTime),
                None if self.gpu_sides_with_ptx => Blame::PtxasUnconfirmed,
                None => Blame::Ptxas,
            },
        })
    }
}
