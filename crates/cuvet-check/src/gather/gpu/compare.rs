//! Where the GPU's run differs from one of the reference device's, and which of that is legal.

use std::collections::BTreeSet;
use std::ops::Range;

use cuvet_gpu::{GpuLaunch, Observed, read_region};
use cuvet_ir::address_map::{HEAP, SHARED_WINDOW};
use cuvet_ir::{InstrClass, Op, Order, Origin, Special, SystemCall, ThreadId};

use crate::compare::{Difference, RunResult};
use crate::nondeterminism::{Judgement, Nondeterminism};
use crate::replay::{Replayer, VariantRun};
use crate::variants::LoweredKernel;

/// The GPU runs the same SASS, so ptxas's own choices are made.
const ON_A_GPU: [Nondeterminism; 5] = [
    Nondeterminism::Schedule,
    Nondeterminism::Machine,
    Nondeterminism::Uninitialized,
    Nondeterminism::Addresses,
    Nondeterminism::Generation,
];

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
    let calls = &ours.outcome.printed;
    let sorted = |mut bytes: Vec<u8>| {
        bytes.sort_unstable();
        bytes
    };
    let all: Vec<u8> = calls.iter().flat_map(|call| &call.text).copied().collect();
    if all == theirs {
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
pub(super) fn difference(
    gpu_launch: &GpuLaunch,
    ours: RunResult,
    theirs: &Observed,
    compares_text: bool,
) -> Difference {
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
    Difference {
        printed: if compares_text { differing_text(ours, printed) } else { BTreeSet::new() },
        ..Difference::of_bytes(bytes.collect())
    }
}

/// The values among `left` that are pointers to what the driver places: stacks, the heap, constants and code.
fn placed_by_driver(replayer: &Replayer, ours: RunResult, left: &Difference) -> Difference {
    let module = &replayer.job.launch.module;
    let constants =
        module.constant_bank().map_or(0..0, |start| start..start + module.cubin().constant_bank().len() as u64);
    left.pointers(ours, |value| {
        (SHARED_WINDOW..HEAP.end).contains(&value) || constants.contains(&value) || module.cubin().is_code(value)
    })
}

pub(super) fn threads_communicate(ptx: &LoweredKernel) -> bool {
    ptx.kernel.program().uses(|op| match op {
        Op::Load(access) | Op::Store(access) => access.order != Order::Weak,
        _ => op.is_atomic(),
    })
}

/// What the kernel depends on that no variation of the reference device covers.
fn open_question(ptx: &LoweredKernel) -> Option<Nondeterminism> {
    let program = ptx.kernel.program();
    let is_of_machine =
        |special: Special| special.is_unspecified() || matches!(special, Special::GridId | Special::SmCount);
    let is_float_atomic =
        |origin: &Origin| origin.attributes.class == InstrClass::Atomic && origin.attributes.float.is_some();
    if program.uses(|op| *op == Op::System(SystemCall::Malloc)) {
        Some(Nondeterminism::Heap)
    } else if program.uses(|op| matches!(op, Op::Special(special) if is_of_machine(*special))) {
        Some(Nondeterminism::Machine)
    } else {
        program.origins().any(is_float_atomic).then_some(Nondeterminism::Schedule)
    }
}

/// Takes from `found`, a difference between `ours` and the GPU, whatever may vary in `ours` or in `ptx`. `unsteady` is
/// what the order of the threads changed between runs on the GPU.
pub(super) fn mask(
    replayer: &Replayer,
    [ptx, ours]: [&VariantRun; 2],
    found: Difference,
    unsteady: &Difference,
) -> Judgement {
    let found = found.without(&placed_by_driver(replayer, ours.result(), &found));
    let mut judgement = Judgement { unexplained: found, ..Judgement::default() };
    replayer.mask_each(&mut judgement, [ptx, ours], &ON_A_GPU, false);
    judgement.doubt = open_question(&ptx.code).or(judgement.doubt);
    judgement.masked.retain(|(source, _)| *source == Nondeterminism::Schedule);
    judgement.masked.extend((!unsteady.is_empty()).then(|| (Nondeterminism::Schedule, unsteady.clone())));
    // Only a few orders have been tried, and the GPU may have taken any.
    let by_order = judgement.masked.iter().flat_map(|(_, masked)| &masked.bytes);
    let allocations = by_order.filter_map(|range| Some(ours.result().view.find(range.start)?.range()));
    judgement.unexplained = judgement.unexplained.without(&Difference::of_bytes(allocations.collect()));
    judgement.doubt = judgement.doubt.or(judgement.masked.first().map(|masked| masked.0));
    judgement
}
