//! Watches the accesses and shuffles of an instrumented kernel. It suspects each read of a byte that is unwritten, whatever
//! becomes of the value, and each access outside its object.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_engine::{InstrContext, Mask, Observer};
use cuvet_ir::address_map::{DEVICE, LOCAL_WINDOW, SHARED_WINDOW, STACK_TOP, window_of};
use cuvet_ir::{Function, Instr, Op, Space, WARP_SIZE, WarpOp};

use super::Instrumented;
use crate::LaunchContext;
use crate::bit_set::BitSet;
use crate::initcheck::written_shared_bytes;
use crate::log::access_of;

/// The generic addresses that an access may touch.
#[derive(Clone)]
pub(super) struct AccessBounds {
    pub(super) range: Range<u64>,
    /// The words among them that have been promoted, in order.
    pub(super) holes: Vec<u64>,
}

impl AccessBounds {
    fn holds(&self, bytes: &Range<u64>) -> bool {
        let next_hole = self.holes.get(self.holes.partition_point(|&hole| hole + 4 <= bytes.start));
        self.range.start <= bytes.start && bytes.end <= next_hole.map_or(self.range.end, |&hole| hole)
    }
}

pub struct AccessFilter<'a> {
    code: &'a Instrumented,
    /// The bytes of a block's shared memory, and those of them that count as written from the start.
    shared_size: u64,
    reserved: Range<u64>,
    is_suspect: AtomicBool,
}

#[derive(Default)]
struct BlockNotes {
    block: Option<u64>,
    /// The bytes that are written.
    shared: BitSet,
    /// By each group's first thread. From the top of the stack down, the lanes that have written each byte.
    stacks: Vec<(u32, Vec<Mask>)>,
}

impl BlockNotes {
    fn stack(&mut self, cx: &InstrContext) -> &mut Vec<Mask> {
        let first = cx.thread(0).thread;
        let index = self.stacks.iter().position(|stack| stack.0 == first).unwrap_or_else(|| {
            self.stacks.push((first, Vec::new()));
            self.stacks.len() - 1
        });
        &mut self.stacks[index].1
    }
}

impl<'a> AccessFilter<'a> {
    pub fn new(context: &LaunchContext, code: &'a Instrumented) -> Self {
        let shared_size = context.shared_size();
        Self {
            code,
            shared_size,
            reserved: 0..written_shared_bytes(context).min(shared_size),
            is_suspect: false.into(),
        }
    }

    pub fn has_suspicion(&self) -> bool {
        self.is_suspect.load(Relaxed)
    }

    fn is_harmless(&self, cx: &mut InstrContext) -> bool {
        match &cx.instr().op {
            // The marker at which a call starts, with its stack pointer.
            Op::Hook(_) => {
                let Some(top) = cx.uniform_source(0) else { return false };
                let notes = &mut *cx.observer_state(BlockNotes::default);
                let below = notes.stack(cx).iter_mut().skip(STACK_TOP.saturating_sub(top) as usize);
                below.for_each(|written| *written -= cx.lanes());
                true
            }
            &Op::EndLifetime { offset, bytes } => {
                let Some(frame) = cx.uniform_source(0) else { return false };
                let (notes, end) = (&mut *cx.observer_state(BlockNotes::default), frame + offset + bytes);
                let own = notes.stack(cx).iter_mut().skip(STACK_TOP.saturating_sub(end) as usize).take(bytes as usize);
                own.for_each(|written| *written -= cx.lanes());
                true
            }
            Op::Warp(_) => cx.lanes() == cx.lanes().whole_warps(),
            &Op::SyncedWarp(op) => cx.split(0).all(|(members, lanes)| reads_only_members(cx, op, members, lanes)),
            op => access_of(op).is_some_and(|(access, _)| self.access(cx, access.bytes.into())),
        }
    }

    fn access(&self, cx: &mut InstrContext, length: u64) -> bool {
        let (bounds, is_store) = (&self.code.bounds[cx.instr().origin as usize], matches!(cx.instr().op, Op::Store(_)));
        let Some((first, last)) = cx.extent() else {
            let is_global = |address| ![SHARED_WINDOW, LOCAL_WINDOW].contains(&window_of(address));
            return bounds.is_none() && cx.lanes().iter().all(|lane| cx.address(lane).is_some_and(is_global));
        };
        let extent = first..last.saturating_add(length);
        if bounds.as_ref().is_some_and(|bounds| !bounds.holds(&extent)) {
            return false;
        }
        match window_of(first) {
            SHARED_WINDOW => self.in_shared(cx, extent, length, is_store),
            LOCAL_WINDOW => bounds.is_some() && on_stack(cx, extent, length, is_store),
            _ => {
                cx.waive(bounds.as_ref().map_or(DEVICE, |bounds| bounds.range.clone()), true);
                true
            }
        }
    }

    fn in_shared(&self, cx: &mut InstrContext, extent: Range<u64>, length: u64, is_store: bool) -> bool {
        let BlockNotes { block, shared, .. } = &mut *cx.observer_state(BlockNotes::default);
        if block.replace(cx.thread(0).block) != Some(cx.thread(0).block) {
            shared.reset(self.shared_size);
            shared.add_all(self.reserved.clone());
        }
        let offsets = |bytes: &Range<u64>| bytes.start - SHARED_WINDOW..bytes.end - SHARED_WINDOW;
        let end = SHARED_WINDOW + self.shared_size;
        if extent.end > end {
            return false;
        }
        if shared.has_all(offsets(&extent)) {
            let bounds = self.code.bounds[cx.instr().origin as usize].as_ref();
            let variable = bounds.map(|bounds| bounds.range.start..bounds.range.end.min(end));
            cx.waive(variable.filter(|all| shared.has_all(offsets(all))).unwrap_or(extent), false);
            return true;
        }
        let mut is_harmless = true;
        cx.each_run(|run| {
            let bytes = run.address..run.address + (run.count as u64 - 1) * run.stride + length;
            match is_store {
                true => shared.add_all(offsets(&bytes)),
                false => is_harmless &= shared.has_all(offsets(&bytes)),
            }
        });
        is_harmless
    }
}

fn on_stack(cx: &mut InstrContext, extent: Range<u64>, length: u64, is_store: bool) -> bool {
    let (top, notes) = (LOCAL_WINDOW + u64::from(STACK_TOP), &mut *cx.observer_state(BlockNotes::default));
    let (stack, depth) = (notes.stack(cx), |address: u64| top.saturating_sub(address) as usize);
    stack.resize(stack.len().max(depth(extent.start)), Mask::NONE);
    let mut visit = |address: u64, lanes: Mask| {
        address.is_multiple_of(length)
            && stack[depth(address + length)..depth(address)].iter_mut().all(|written| {
                *written |= if is_store { lanes } else { Mask::NONE };
                (lanes - *written).is_empty()
            })
    };
    if extent.end - extent.start == length {
        return visit(extent.start, cx.lanes());
    }
    cx.lanes().iter().all(|lane| cx.address(lane).is_some_and(|address| visit(address, Mask::only(lane))))
}

/// Whether each of `lanes`, which have one mask, shuffles from a lane that is among them and in the mask.
fn reads_only_members(cx: &InstrContext, op: WarpOp, members: u32, lanes: Mask) -> bool {
    let WarpOp::Shuffle(mode) = op else { return true };
    members == u32::MAX && lanes == lanes.whole_warps()
        || lanes.iter().all(|lane| {
            let own = (lane % WARP_SIZE) as u32;
            let source = mode.source(own, cx.source(2, lane), cx.source(3, lane)).unwrap_or(own);
            (members & lanes.warp_of(lane)) >> (source % WARP_SIZE as u32) & 1 == 1
        })
}

impl Observer for AccessFilter<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        match &instr.op {
            Op::Hook(_)
            | Op::EndLifetime { .. }
            | Op::Warp(WarpOp::Shuffle(_))
            | Op::SyncedWarp(WarpOp::Shuffle(_)) => true,
            op => access_of(op).is_some_and(|(access, _)| {
                matches!(access.space, Space::Generic | Space::Shared | Space::Local)
                    || self.code.bounds[instr.origin as usize].is_some()
            }),
        }
    }

    fn watches_results(&self, _: &Instr) -> bool {
        false
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        if !self.is_harmless(cx) {
            self.is_suspect.store(true, Relaxed);
        }
    }
}
