//! Where the GPU's run differs from one of the reference device's, and which of that is legal.

use std::collections::BTreeSet;
use std::ops::Range;

use cuvet_gpu::{GpuLaunch, Observed, read_region};
use cuvet_ir::address_map::{HEAP, SHARED_WINDOW};
use cuvet_ir::{Op, Order, Special, SystemCall, ThreadId};

use crate::compare::{Difference, RunResult};
use crate::explain::cause_of;
use crate::nondeterminism::Nondeterminism;
use crate::replay::{Replayer, VariantRun};
use crate::variants::LoweredKernel;

/// The GPU runs the same SASS, so ptxas's own freedoms are spent.
const FREEDOMS: [Nondeterminism; 5] = [
    Nondeterminism::Schedule,
    Nondeterminism::Machine,
    Nondeterminism::Uninitialized,
    Nondeterminism::Addresses,
    Nondeterminism::Generation,
];

pub(super) struct Comparison {
    pub(super) unexplained: Difference,
    /// What may yet explain them, as in "the order in which its threads run".
    pub(super) doubt: Option<&'static str>,
    /// Some allocation was left out, because the order of the threads decides its contents.
    pub(super) is_partial: bool,
}

pub(super) fn differing_bytes(start: u64, a: &[u8], b: &[u8]) -> Vec<Range<u64>> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    let pairs = if a == b { &[][..] } else { a }.iter().zip(b);
    for (_, address) in pairs.zip(start..).filter(|((a, b), _)| a != b) {
        match ranges.last_mut() {
            Some(last) if last.end == address => last.end += 1,
            _ => ranges.push(address..address + 1),
        }
    }
    ranges
}

/// The threads whose text the GPU did not print. Their calls may be interleaved in any order.
fn differing_text(ours: RunResult, theirs: &[u8]) -> BTreeSet<ThreadId> {
    /// A GPU's buffer keeps only so much.
    const MAX_CALLS: usize = 2048;
    let calls = &ours.outcome.printed;
    let sorted = |mut bytes: Vec<u8>| {
        bytes.sort_unstable();
        bytes
    };
    let all: Vec<u8> = calls.iter().flat_map(|call| &call.text).copied().collect();
    if calls.len() > MAX_CALLS || all == theirs {
        return BTreeSet::new();
    }
    let is_missing = |text: &[u8]| !text.is_empty() && !theirs.windows(text.len()).any(|window| window == text);
    let missing: BTreeSet<_> = calls.iter().filter(|call| is_missing(&call.text)).map(|call| call.thread).collect();
    if !missing.is_empty() || sorted(all) == sorted(theirs.into()) {
        return missing;
    }
    calls.iter().map(|call| call.thread).chain([ThreadId { block: 0, thread: 0 }]).collect()
}

/// With no regard to what is legal.
pub(super) fn difference(gpu_launch: &GpuLaunch, ours: RunResult, theirs: &Observed) -> Difference {
    let Observed::Finished { contents, printed } = theirs else {
        return Difference { ending: true, ..Difference::default() };
    };
    // What the launch takes from the heap lies elsewhere on the GPU.
    let is_fresh = |region: &Range<u64>, input: &[u8]| {
        gpu_launch.uses_heap() && HEAP.contains(&region.start) && input.iter().all(|&byte| byte == 0)
    };
    let regions = gpu_launch.regions().iter().zip(&gpu_launch.contents).zip(contents);
    let regions = regions.filter(|((region, input), _)| !is_fresh(region, input));
    let bytes = regions
        .flat_map(|((region, _), theirs)| differing_bytes(region.start, &read_region(ours.view, region), theirs));
    Difference { printed: differing_text(ours, printed), ..Difference::of_bytes(bytes.collect()) }
}

/// The values among `left` that are pointers to what the driver places: stacks, the heap, constants and code.
fn placed_by_driver(replayer: &Replayer, ours: RunResult, left: &Difference) -> Difference {
    let module = &replayer.job.launch.module;
    let constants =
        module.constant_bank().map_or(0..0, |start| start..start + module.cubin().constant_bank().len() as u64);
    let is_placed = |&at: &u64| {
        let value = u64::from(ours.word(at + 4)) << 32 | u64::from(ours.word(at));
        (SHARED_WINDOW..HEAP.end).contains(&value) || constants.contains(&value) || module.cubin().is_code(value)
    };
    let values = left.clone().widened().bytes.into_iter().flat_map(|range| range.step_by(8));
    Difference::of_bytes(values.filter(is_placed).map(|at| at..at + 8).collect())
}

pub(super) fn threads_communicate(ptx: &LoweredKernel) -> bool {
    ptx.kernel.program().uses(|op| match op {
        Op::Load(access) | Op::Store(access) => access.order != Order::Weak,
        _ => matches!(op, Op::Atomic(..)),
    })
}

/// What the kernel depends on that no variation of the reference device covers.
fn open_question(ptx: &LoweredKernel) -> Option<&'static str> {
    let mut texts =
        ptx.kernel.program().functions.iter().flat_map(|function| &function.origins).map(|origin| &origin.text);
    let is_of_machine =
        |special: Special| special.is_unspecified() || matches!(special, Special::GridId | Special::SmCount);
    if ptx.kernel.program().uses(|op| *op == Op::System(SystemCall::Malloc)) {
        Some("how the driver's heap hands out memory")
    } else if ptx.kernel.program().uses(|op| matches!(op, Op::Special(special) if is_of_machine(*special))) {
        Some("a clock, or where and with which lanes a thread runs")
    } else {
        let is_float_atomic = |text: &str| {
            (text.contains("atom.") || text.contains("red.")) && (text.contains(".f") || text.contains(".bf"))
        };
        texts.any(|text| is_float_atomic(text)).then_some("the order of its atomic additions")
    }
}

/// Takes from `found`, a difference between `ours` and the GPU, whatever a freedom changes in `ours` or in `ptx`.
/// `unsteady` is what the order of the threads changed between runs on the GPU.
pub(super) fn judge(
    replayer: &Replayer,
    ptx: &VariantRun,
    ours: &VariantRun,
    found: Difference,
    unsteady: &Difference,
) -> Comparison {
    let mut unexplained = found.without(&placed_by_driver(replayer, ours.replay.result(), &found));
    let (mut doubt, mut is_partial) = (open_question(ptx.code), false);
    for nondeterminism in FREEDOMS {
        let before = unexplained.clone();
        let is_known = [ptx, ours].map(|run| replayer.mask(run, nondeterminism, &mut unexplained)) == [true; 2];
        if !is_known {
            doubt.get_or_insert(cause_of(nondeterminism));
        }
        // Only a few orders have been tried, and the GPU may have taken any.
        let by_order = Difference::of_bytes([&before.without(&unexplained).bytes[..], &unsteady.bytes].concat());
        if nondeterminism == Nondeterminism::Schedule && !by_order.is_empty() {
            let allocations = by_order.bytes.iter().filter_map(|range| ours.replay.result().view.find(range.start));
            unexplained = unexplained.without(&Difference::of_bytes(allocations.map(|found| found.range()).collect()));
            doubt.get_or_insert(cause_of(nondeterminism));
            is_partial = true;
        }
    }
    Comparison { unexplained, doubt, is_partial }
}
