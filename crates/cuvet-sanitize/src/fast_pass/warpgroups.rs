//! What a warpgroup may do with its registers: use a `wgmma`'s result, and take more with `setmaxnreg`.

use std::collections::VecDeque;
use std::sync::Arc;

use cuvet_engine::{CodePoint, InstrContext, Site};
use cuvet_ir::address_map::{LOCAL_WINDOW, window_of};
use cuvet_ir::{AsyncOp, Instr, Op, Queue, WARP_SIZE};
use cuvet_report::Rule;
use rustc_hash::FxHashMap;

use crate::LaunchContext;
use crate::accumulators::early_uses;
use crate::log::{Log, RawFinding};

/// A warp is given registers in multiples of this for each thread.
const REGISTER_UNIT: u32 = 8;

pub(super) struct Warpgroups {
    /// By the instruction's address: the indices of the products that it may meet in flight.
    early_uses: FxHashMap<usize, Vec<u32>>,
    /// What each thread starts with, if `setmaxnreg` takes effect.
    registers: Option<u32>,
    warps: usize,
    pub(super) log: Arc<Log>,
}

/// One block's warps.
#[derive(Default)]
pub(super) struct Warps {
    each: Vec<Warp>,
    /// As in [`Warpgroups`].
    pool: Option<(u32, Arc<Log>)>,
}

#[derive(Clone, Default)]
struct Warp {
    /// The products that it has not committed, and its groups that it has not waited for.
    open: Vec<CodePoint>,
    groups: VecDeque<Vec<CodePoint>>,
    /// The counts that it has asked for, in order.
    requests: VecDeque<(u32, Site)>,
}

fn address_of(instr: &Instr) -> usize {
    std::ptr::from_ref(instr).addr()
}

impl Warpgroups {
    pub(super) fn new(context: &LaunchContext) -> Self {
        let (functions, facts) = (&context.kernel.program().functions, context.launch.facts());
        let early_uses = functions.iter().flat_map(|function| {
            early_uses(function)
                .into_iter()
                .map(|(index, products)| (address_of(&function.code[index as usize]), products))
        });
        Warpgroups {
            early_uses: early_uses.collect(),
            registers: facts.moves_registers.then(|| facts.registers.next_multiple_of(REGISTER_UNIT)),
            warps: (context.launch.block.count() as usize).div_ceil(WARP_SIZE),
            log: Arc::default(),
        }
    }

    #[inline]
    pub(super) fn watches(&self, instr: &Instr) -> bool {
        match instr.op {
            Op::RegisterLimit(_) => self.registers.is_some(),
            _ if self.early_uses.is_empty() => false,
            Op::Async(op) => op.queue() == Queue::Products,
            _ => matches!(instr.op, Op::WarpgroupMma(_)) || self.early_uses.contains_key(&address_of(instr)),
        }
    }

    #[cold]
    pub(super) fn before(&self, block: &mut Warps, cx: &InstrContext) {
        block.each.resize_with(self.warps, Warp::default);
        for (warp, lanes) in cx.lanes().warps() {
            let lane = warp * WARP_SIZE + lanes.trailing_zeros() as usize;
            let warp = &mut block.each[cx.thread(lane).thread as usize / WARP_SIZE];
            self.check_use(warp, cx, lane);
            match cx.instr().op {
                Op::WarpgroupMma(_) if !warp.open.contains(&cx.point()) => warp.open.push(cx.point()),
                Op::Async(AsyncOp::Commit(_)) => warp.groups.push_back(std::mem::take(&mut warp.open)),
                Op::Async(AsyncOp::Wait { pending, .. }) => {
                    warp.groups.drain(..warp.groups.len().saturating_sub(pending as usize));
                }
                Op::RegisterLimit(count) => {
                    warp.requests.push_back((count, cx.site(lane)));
                    block.pool = self.registers.map(|registers| (registers, self.log.clone()));
                }
                _ => {}
            }
        }
    }

    fn check_use(&self, warp: &Warp, cx: &InstrContext, lane: usize) {
        let Some(products) = self.early_uses.get(&address_of(cx.instr())) else { return };
        let is_used =
            |product: &&CodePoint| product.function == cx.point().function && products.contains(&product.index);
        let is_spill = cx.address(lane).is_some_and(|address| window_of(address) == LOCAL_WINDOW);
        let in_flight = warp.open.iter().rev().chain(warp.groups.iter().flatten().rev()).find(is_used);
        let Some(&product) = in_flight.filter(|_| !is_spill) else { return };
        self.log.add(Rule::WgmmaWait, cx, lane, 0, || {
            let (what, mut start) = ("uses the result of a wgmma that it has not waited for", cx.site(lane));
            start.stack[0] = product;
            let label = match warp.open.contains(&product) {
                true => "no wgmma.commit_group has followed this, so no wait covers it",
                false => "this may still be running",
            };
            RawFinding::new(Rule::WgmmaWait, what, cx.site(lane), "the accumulator is used here").and(start, label)
        });
    }
}

/// A warp gets more registers only once others have given them back. The block's end shows whether all do.
impl Drop for Warps {
    fn drop(&mut self) {
        let Some((registers, log)) = self.pool.take() else { return };
        let (mut held, mut free) = (vec![registers; self.each.len()], 0);
        let grant = |(warp, held): (&mut Warp, &mut u32), free: &mut u32| {
            let granted = warp.requests.pop_front_if(|request| request.0 <= *held + *free);
            granted.map(|(count, _)| *free = *free + std::mem::replace(held, count) - count).is_some()
        };
        while self.each.iter_mut().zip(&mut held).any(|warp| grant(warp, &mut free)) {}
        let Some((count, site)) = self.each.iter_mut().find_map(|warp| warp.requests.front().cloned()) else { return };
        let wanted = self.each.iter().zip(held).map(|(warp, held)| warp.requests.front().map_or(held, |first| first.0));
        let (threads, wanted) = ((self.each.len() * WARP_SIZE) as u32, wanted.sum::<u32>() * WARP_SIZE as u32);
        let what = "waits for ever in setmaxnreg, for more registers than its block has";
        let note = format!(
            "the block has {} registers, {registers} for each of {threads} threads, and its warps ask for {wanted}",
            registers * threads
        );
        log.add_at(RawFinding::new(Rule::RegisterPool, what, site, format!("asks for {count} a thread")).note(note), 0);
    }
}
