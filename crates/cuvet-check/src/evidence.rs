//! All that is known of one launch. It is plain data: gathering fills it, and blame reads nothing else.

use cuvet_report::{Finding, Gap, Rule};
use cuvet_toolchain::{Compiler, Family, PtxBuild, ReferenceBuild};
use rustc_hash::FxHashMap;

use crate::nondeterminism::Nondeterminism;
use crate::variants::Variant;

/// Unoptimised, with its checks for undefined behaviour.
pub(crate) const CLANG: ReferenceBuild = ReferenceBuild(Compiler::PinnedClang, PtxBuild::Checked);
pub(crate) const NVCC: ReferenceBuild = ReferenceBuild(Compiler::PinnedNvcc, PtxBuild::Unoptimised);

#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    /// That of the user's compiler, if cuvet has had to look for it.
    pub(crate) family: Option<Family>,
    /// The kernel touches a member that host and device have at different places. Nothing else counts then.
    pub(crate) layout: Option<LayoutMismatch>,
    /// What the sanitizers found in the shipped PTX.
    pub(crate) ptx_errors: Vec<Finding>,
    /// Order that CUDA does not promise, and that GPUs usually give.
    pub(crate) ptx_warnings: Vec<Finding>,
    /// The unoptimised build has none of those errors, and another result.
    pub(crate) are_errors_only_in_ptx: bool,
    /// How the shipped PTX faulted or deadlocked.
    pub(crate) ptx_failure: Option<Finding>,
    /// Some sanitizer's check was dropped, so the launch may have an error that nobody saw.
    pub(crate) may_have_unseen_errors: bool,
    pub(crate) source_level: SourceLevel,
    /// What the sanitizers found in the unoptimised builds.
    pub(crate) source_errors: Vec<Finding>,
    /// An index that leaves its row, or wraps around.
    pub(crate) source_warnings: Vec<Finding>,
    /// The user has accepted all of `ptx_errors` and `source_errors`.
    pub(crate) are_errors_silenced: bool,
    /// Undefined behaviour that programs often get away with. It counts only if optimisation changes the result.
    pub(crate) latent_errors: Vec<Finding>,
    /// Why clang's checks for undefined behaviour did not run.
    pub(crate) lacks_clang: Option<Loss>,
    /// How the unoptimised build faulted or deadlocked.
    pub(crate) source_failure: Option<Finding>,
    /// The PTX's replay fails in a way that the source answers for, such as a vector load through a misaligned pointer.
    pub(crate) is_failure_the_sources: bool,
    /// Whether the unoptimised build's run has ended in a fault or a deadlock.
    pub(crate) does_source_fail: bool,
    pub(crate) source_vs_ptx: Option<Comparison>,
    pub(crate) ptx_vs_sass: Option<Comparison>,
    /// They differ, and the PTX that link-time optimisation gave to ptxas could not be had.
    pub(crate) is_sass_of_other_ptx: bool,
    /// The kernel's SASS uses a register without waiting on its scoreboard, which no run would show.
    pub(crate) lacks_wait: bool,
    pub(crate) sass_vs_gpu: Option<Comparison>,
    /// A real GPU gave the PTX's result, and not that of the SASS level.
    pub(crate) gpu_sides_with_ptx: bool,
    /// Each of these costs a build or a replay, so blame asks only those that it needs.
    pub(crate) answers: FxHashMap<Question, Answer>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayoutMismatch {
    /// Both sides have the same members, at other offsets.
    pub(crate) has_same_members: bool,
}

/// How much of the launch ran unoptimised.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum SourceLevel {
    /// The budget is spent, or there are no sources.
    #[default]
    Skipped,
    Lost(Loss),
    Part,
    Whole,
}

/// Why a side build was not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loss {
    pub(crate) why: String,
    /// The sources are there, so it should have been.
    pub(crate) is_gap: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    pub(crate) agreement: Agreement,
    /// What the result was seen to depend on.
    pub(crate) depends_on: Vec<Nondeterminism>,
    /// How many bytes differ in a way that one of those may explain.
    pub(crate) uncompared_bytes: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Agreement {
    /// In every byte that CUDA fixes.
    Same,
    Differs,
    /// The launch did not survive this variation, which may therefore explain the difference.
    MayDiffer(Nondeterminism),
    /// One of the two could not be run.
    Unknown(Box<Gap>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Question {
    CanBuild(ReferenceBuild),
    /// Whether this pinned compiler is a later release than the user's.
    IsNewer(Compiler),
    /// Whether the user's files test for a compiler or its version.
    TestsForCompiler,
    /// Whether this compiler lays out the mismatched type as the host does.
    AgreesWithHost(Compiler),

    /// Where the unoptimised build and the PTX differ, whether this build has the former's result.
    SidesWithSource(ReferenceBuild),
    /// Or the latter's.
    SidesWithPtx(ReferenceBuild),
    /// Whether `__restrict__` may stand where the sanitizers do not check it.
    HasUncheckedRestrict,
    /// Whether threads hand each other data through such a pointer.
    ExchangesThroughRestrict,
    /// Whether every race went the same way in this level, the PTX or the SASS, as in the one before it.
    HasSameOrder(Variant),
    /// Whether the whole source level passes every sanitizer, with no warning and no check dropped.
    SourceIsFaultless,
    /// Whether this variant reads as constant what the launch writes.
    ReadsStale(Variant),

    /// Where those two agree, whether this build has another result for no legal reason.
    Dissents(ReferenceBuild),
    /// Whether this build has the result of the one that dissents.
    Seconds(ReferenceBuild),
    /// Whether the one that dissents surely reads the arguments as they were meant.
    DissenterReadsArguments,
    /// Whether it keeps to the host's layout of a type, and the PTX does not.
    DissenterKeepsLayout,
    /// Whether it has the right result of an exact function, and the user's compiler has another.
    DissenterIsExact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Yes,
    No,
    /// What would tell cannot be built or run.
    Unknown,
}

impl From<Option<bool>> for Answer {
    fn from(known: Option<bool>) -> Self {
        known.map_or(Self::Unknown, Self::from)
    }
}

impl From<bool> for Answer {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl From<Agreement> for Comparison {
    fn from(agreement: Agreement) -> Self {
        Self { agreement, depends_on: Vec::new(), uncompared_bytes: 0 }
    }
}

impl Evidence {
    /// Whether the sanitizers have found an error that the source surely has.
    pub(crate) fn has_users_error(&self) -> bool {
        !self.source_errors.is_empty() || !self.ptx_errors.is_empty() && !self.are_errors_only_in_ptx
    }

    /// Whether those errors are all races, which leave other memory alone.
    pub(crate) fn has_only_races(&self) -> bool {
        let is_race = |error: &Finding| error.rule.is_among(&[Rule::SharedRace, Rule::GlobalRace]);
        self.has_users_error() && self.ptx_errors.iter().chain(&self.source_errors).all(is_race)
    }

    /// Whether the levels are worth comparing in spite of those errors.
    pub(crate) fn may_hide_a_fault(&self) -> bool {
        self.ptx_failure.is_none() && (self.are_errors_silenced || self.has_only_races())
    }
}
