//! Turns a condition into hints for a launch on which it holds.

use cuvet_ir::{Axis, Space, Special};

use crate::context::Context;
use crate::effect::Point;
use crate::terms::{Condition, Operator, Term};
use crate::trace::Trace;

/// How far an access may lie from its pointer.
const MAX_OFFSET: u128 = 1 << 20;

/// Part of an input on which the levels may differ.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hint {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// What loads of the PTX find: for an instruction and one of its words, the value each time that it runs, if
    /// that matters.
    loads: Vec<(Point, usize, Option<u32>)>,
}

impl Hint {
    /// The word that a load is to find after it has run `turn` times.
    pub fn word(&self, point: Point, word: usize, turn: usize) -> Option<u32> {
        let mut own = self.loads.iter().filter(|load| (load.0, load.1) == (point, word));
        own.nth(turn.checked_rem(own.clone().count())?)?.2
    }
}

/// That the thread exists, in a launch of at most so many threads and blocks along each axis.
fn in_small_launch(cx: &mut Context, threads: [u128; 3], blocks: [u128; 3]) -> Condition {
    let mut all = Condition::TRUE;
    for (axis, (threads, blocks)) in Axis::ALL.into_iter().zip(threads.into_iter().zip(blocks)) {
        for (index, count, most) in [
            (Special::ThreadId(axis), Special::BlockDim(axis), threads),
            (Special::BlockId(axis), Special::GridDim(axis), blocks),
        ] {
            let (index, count) = (cx.special(index), cx.special(count));
            let most = most.max(cx.terms.bounds(count).0);
            for holds in [cx.terms.less(false, index, count), cx.terms.within(count, 1, most)] {
                all = cx.terms.logic.and(all, holds);
            }
        }
    }
    let (lane, x) = (cx.special(Special::LaneId), cx.special(Special::ThreadId(Axis::X)));
    let in_warp = cx.terms.with_constant(Operator::And, x, 31);
    let is_lane = cx.terms.equal(lane, in_warp);
    cx.terms.logic.and(all, is_lane)
}

/// That each access to global memory stays near a pointer that the input chooses.
fn near_pointers(cx: &mut Context, trace: &Trace) -> Condition {
    const MAX_ADDRESSES: usize = 24;
    let is_global = |entry: &&crate::trace::Entry| {
        entry.effect.kind.place().is_some_and(|place| place.access.space == Space::Global)
    };
    let mut bases: Vec<(Term, Condition)> = Vec::new();
    for entry in trace.entries.iter().filter(is_global) {
        let base = entry.address.map(|address| address.0).filter(|base| bases.iter().all(|known| known.0 != *base));
        bases.extend(base.map(|base| (base, entry.effect.condition)));
    }
    bases.into_iter().take(MAX_ADDRESSES).fold(Condition::TRUE, |all, (address, _)| {
        let (low, high) = (cx.terms.addends(address, 1), cx.terms.addends(address, 1 << 32));
        let is_pointer = |pair: &&[crate::trace::Input]| {
            pair[1].word % 2 == 1 && low.contains(&pair[0].value) && high.contains(&pair[1].value)
        };
        let Some(pair) = trace.inputs.windows(2).find(is_pointer) else { return all };
        let (pointer, limit) = (cx.terms.join(pair[0].value, pair[1].value), cx.terms.constant(MAX_OFFSET, 64));
        let offset = cx.terms.sub(address, pointer);
        let is_near = cx.terms.less(false, offset, limit);
        cx.terms.logic.and(all, is_near)
    })
}

/// One for a single thread, and one for a larger launch, as far as the solver finds them.
pub(crate) fn hints(cx: &mut Context, trace: &Trace, condition: Condition) -> Vec<Hint> {
    let near = near_pointers(cx, trace);
    let hint = |(threads, blocks)| {
        let launch = in_small_launch(cx, threads, blocks);
        let [dims, grids] = [Special::BlockDim, Special::GridDim].map(|of| Axis::ALL.map(|axis| cx.special(of(axis))));
        let sources: Vec<Term> = trace.inputs.iter().map(|input| cx.terms.source_of(input.value)).collect();
        let possible = cx.terms.logic.and(condition, launch);
        let (wanted, in_bounds) = ([&dims, &grids, &sources[..]].concat(), cx.terms.logic.and(possible, near));
        let values = cx.example(in_bounds, &wanted).or_else(|| cx.example(possible, &wanted))?;
        let size = |term: Term| values.get(&term).copied().unwrap_or(cx.terms.bounds(term).0) as u32;
        let loads = trace.inputs.iter().zip(sources).map(|(input, source)| {
            let value = values.get(&source).map(|&value| cx.terms.evaluate_from(input.value, source, value) as u32);
            (input.point, input.word, value)
        });
        Some(Hint { grid: grids.map(size), block: dims.map(size), loads: loads.collect() })
    };
    let shapes = [([1; 3], [1; 3]), ([1024, 1, 1], [64, 1, 1]), ([32, 8, 4], [4, 4, 4])];
    shapes.into_iter().filter_map(hint).take(2).collect()
}
