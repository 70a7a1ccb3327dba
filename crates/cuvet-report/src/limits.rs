//! Every cap on the work and memory of a check, with its reason. `docs/reference/limits.md` is made from this table.
//!
//! Work is counted in warp instructions: one PTX or SASS instruction, as written, executed by one warp. No limit is a
//! time, so a faster engine or machine gives the same report.

use serde::{Serialize, Serializer};

use crate::{Gap, Reason};

/// What it costs to reach a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cost {
    /// A check is dropped, which is a gap. `--thorough` lifts the limit.
    Check,
    /// A run that may never end is stopped, which is a gap if the verdict needs it.
    Run,
    /// Less runs at the source level, as the report's counts show. `--thorough` lifts the limit.
    SourceLevel,
    /// Nothing is missed, but a finding says less or a check is slower.
    Detail,
}

macro_rules! limits {
    ($($(#[doc = $doc:literal])+ $variant:ident $field:ident = $value:expr, $unit:literal, $cost:ident;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Limits {
            $($(#[doc = $doc])+ pub $field: u64,)+
        }

        /// Names one of the [`Limits`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Limit {
            $($variant,)+
        }

        impl Limits {
            pub const DEFAULT: Self = Self { $($field: $value,)+ };

            fn value_mut(&mut self, limit: Limit) -> &mut u64 {
                match limit { $(Limit::$variant => &mut self.$field,)+ }
            }
        }

        impl Limit {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name, its reason, its unit and what it costs.
            fn facts(self) -> (&'static str, &'static str, &'static str, Cost) {
                match self { $(Self::$variant => (stringify!($field), concat!($($doc),+), $unit, Cost::$cost),)+ }
            }
        }
    };
}

limits! {
    /// Before a compiler is blamed, what `__ldg` reads is held against what the launch writes, with a record for each byte.
    StaleBytes stale_bytes = 1 << 24, "bytes", Check;
    /// To replay what the host or another stream writes during a launch, cuvet keeps the last value of each byte that the launch touches.
    RecordedBytes recorded_bytes = 8 << 20, "bytes", Check;
    /// That is slow, so it gives up an allocation after this much use, unless the launch shows signs of waiting.
    RecordedAccesses recorded_accesses = 1 << 16, "accesses", Check;
    /// A launch that equals an earlier one is not run again. This much of what such launches write is kept.
    RepeatedBytes repeated_bytes = 512 << 20, "bytes", Detail;
    /// The race replay keeps a history for each suspect word, so it takes this much at a time.
    RaceBatch race_batch = 2 << 20, "bytes", Detail;
    /// Each batch of suspect memory costs a replay of the whole launch.
    RaceReplays race_replays = 64, "replays", Check;
    /// The first race replay looks at the lowest bytes that each instruction is suspected of, so that a racy launch is quickly done with.
    RaceFirstBytes race_first_bytes = 16 << 10, "bytes", Detail;
    /// The same, for the blocks whose shared memory is suspect.
    RaceFirstBlocks race_first_blocks = 8, "blocks", Detail;
    /// Where the host and unfinished work use different bytes of one page, each access of the host's to it is trapped. The count starts again when more work is issued.
    HostAccesses host_accesses = 1 << 20, "accesses", Check;
    /// The host is slow while its accesses are trapped. After so many, a running kernel that polls host memory is taken to be waiting for it.
    HostAccessesBesidePoll host_accesses_beside_poll = 1 << 14, "accesses", Detail;
    /// Each parallel branch of a graph runs on a thread of its own. Any more run in turn with the first, and so do not race with them.
    GraphBranches graph_branches = 512, "branches", Check;
    /// A kernel that launches children has its accesses to global memory kept, to find its races with them.
    ParentAccesses parent_accesses = 1 << 22, "accesses", Check;
    /// Streams may write the same values to one place. Until a program uses a second stream, only this much of what an operation writes is kept to tell.
    FirstStreamValues first_stream_values = 64 << 10, "bytes", Detail;

    /// Wrong code may loop for ever, so a replay may take only so much longer than the launch itself. Unoptimised code is up to 100 times as long.
    ReplayFactor replay_factor = 600, "times the launch", Run;
    /// A replay of a short launch gets this much on top.
    ReplayFloor replay_floor = 1 << 26, "warp instructions", Run;
    /// Nothing outside a replay can change its memory, so threads that spin this long with no change will do so for ever.
    ReplaySpin replay_spin = 1 << 22, "warp instructions", Run;
    /// A saved launch, such as one that is being reduced, that takes longer is taken not to end.
    SavedLaunch saved_launch = 1 << 25, "warp instructions", Run;
    /// A generated input that takes longer is dropped, so that many can be tried.
    GeneratedLaunch generated_launch = 1_000_000, "warp instructions", Run;
    /// So is one whose threads spin this long with no change.
    GeneratedSpin generated_spin = 1 << 18, "warp instructions", Run;
    /// The frames of unoptimised code are far larger than the shipped code's, so the program's own limit does not fit them.
    ReferenceStack reference_stack = 1 << 20, "bytes for each thread", Run;

    /// The source level is slower than the PTX level. `cuvet check` runs launches whole while they fit in this, which all kernels share and which takes up to a second or two. After its first launch that is over `source_kernel`, a kernel gets more such launches only within half of it.
    SourceProgram source_program = 8_000_000, "warp instructions", SourceLevel;
    /// That grows with the run, by this share of what the PTX level executes.
    SourceShare source_share = 4, "thousandths", SourceLevel;
    /// Beside that, each kernel has a budget of its own. It is all that `cuvet run --sanitize` has.
    SourceKernel source_kernel = 400_000, "warp instructions", SourceLevel;
    /// Of a larger launch a sample of the blocks is run. So it is of launches number 2, 4, 8 and so on, once the budget is spent.
    SourceSample source_sample = 80_000, "warp instructions", SourceLevel;
    /// Past those budgets, `cuvet check` still runs the blocks of a kernel that reach new branches or new ranges of values, up to this much.
    SourceNovel source_novel = 2_000_000, "warp instructions", SourceLevel;
    /// One block, or a cooperative grid, cannot be sampled, and is run whole up to this size.
    SourceUnsplit source_unsplit = 4_000_000, "warp instructions", SourceLevel;
    /// If even one block is too large, the launch is run only so far.
    SourceStart source_start = 1_600_000, "warp instructions of unoptimised code", SourceLevel;
    /// A launch with an error is run whole up to this size, since the source level decides who is blamed.
    SourceSuspect source_suspect = 20_000_000, "warp instructions", SourceLevel;
    /// So many launches of one kernel are treated so.
    SourceSuspects source_suspects = 4, "launches", SourceLevel;
    /// Any launch is charged at least this against the budget, for setting it up.
    SourceLeastCharge source_least_charge = 2_000, "warp instructions", Detail;
    /// The source level first tries a quicker form of a kernel, with all calls inlined, if that has no more code than this.
    InlinedCode inlined_code = 60_000, "instructions", Detail;
    /// A block is charged as if it had at least so many warps, since fewer take no less time.
    LeastWarps least_warps = 8, "warps", Detail;

    /// To give two levels the same fused multiply-adds, cuvet records those of one. Of a larger launch it takes only blocks whose results are far off.
    FusionSteps fusion_steps = 400_000, "warp instructions", Detail;
    /// It stops recording here, and then allows whatever fusing could change.
    FusionRecords fusion_records = 1 << 22, "multiply-adds", Detail;
    /// Where two families of compilers disagree, so many calls to exact functions such as `fmod` may break the tie.
    ExactCalls exact_calls = 4096, "calls", Detail;
    /// To find the first wrong value, a thread's instructions are kept in memory. Past this the finding shows only the wrong result.
    LocalizeSteps localize_steps = 1 << 20, "instructions", Detail;
    /// That search goes on in the thread that stored or shuffled what another got, with three replays each time.
    LocalizeHops localize_hops = 32, "threads", Detail;
    /// And it tries so many of the threads that update the wrong word.
    LocalizeWriters localize_writers = 3, "threads", Detail;
    /// A finding shows the user's innermost lines. More would bury the first.
    ShownCallers shown_callers = 3, "lines", Detail;
    /// A deadlock shows where its first threads wait.
    ShownWaiters shown_waiters = 4, "places", Detail;
    /// Older freed allocations are forgotten, and their use is then reported as `out-of-bounds`.
    FreedAllocations freed_allocations = 1 << 16, "allocations", Detail;
    /// An address further than this from any allocation is not described by the nearest.
    NearAddress near_address = 64 << 20, "bytes", Detail;
    /// The search for shared-memory accesses that cannot race is repeated from each barrier. Without it, all are checked.
    PhaseSearch phase_search = 1 << 24, "barriers times instructions", Detail;
    /// A launch that differs on a real GPU is run again there, to see what varies.
    GpuRepeats gpu_repeats = 3, "runs", Detail;
    /// A real GPU's buffer keeps only so much, so more text is not compared with it. A note says so.
    GpuPrintfs gpu_printfs = 2048, "calls to printf", Detail;
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Limits {
    /// Without the limits that only save time or memory.
    pub fn thorough(mut self) -> Self {
        let lifted = Limit::ALL.iter().filter(|limit| matches!(limit.facts().3, Cost::Check | Cost::SourceLevel));
        lifted.for_each(|&limit| *self.value_mut(limit) = u64::MAX);
        self
    }

    /// What so many warp instructions, in blocks of this many threads, count for against a budget.
    pub fn charge(&self, warp_instructions: u64, block_threads: u64) -> u64 {
        let warps = block_threads.div_ceil(32).clamp(1, self.least_warps);
        warp_instructions.saturating_mul(self.least_warps) / warps
    }

    /// How many warp instructions the replay of a run that took this many may take.
    pub fn for_replay(&self, warp_instructions: u64) -> u64 {
        warp_instructions.saturating_mul(self.replay_factor).saturating_add(self.replay_floor)
    }

    /// For a check that was dropped at `limit`. `what` is such as "the races of `scan`".
    pub fn gap(mut self, limit: Limit, what: impl Into<String>) -> Gap {
        let ((name, _, unit, cost), value) = (limit.facts(), *self.value_mut(limit));
        let remedy = if cost == Cost::Check { ", which `cuvet check --thorough` lifts" } else { "" };
        Gap::new(
            Reason::Limit(limit),
            what,
            format!("that takes more than {value} {unit} (the limit `{name}`{remedy})"),
        )
    }

    /// The page of the manual.
    pub fn to_markdown(mut self) -> String {
        let mut page = include_str!("limits.md").to_owned();
        for (cost, heading) in [
            (Cost::Check, "Limits that drop a check"),
            (Cost::Run, "Limits that stop a run"),
            (Cost::SourceLevel, "The source level's budget"),
            (Cost::Detail, "Limits that cost only detail or time"),
        ] {
            page += &format!("\n## {heading}\n\n| limit | value | why |\n| --- | --- | --- |\n");
            for &limit in Limit::ALL.iter().filter(|limit| limit.facts().3 == cost) {
                let (name, why, unit, _) = limit.facts();
                page += &format!("| `{name}` | {} {unit} |{why} |\n", self.value_mut(limit));
            }
        }
        page
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.facts().0)
    }
}
