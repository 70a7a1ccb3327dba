//! What an observer can see and do at one instruction.

use std::any::Any;
use std::cell::RefMut;
use std::ops::Range;

use cuvet_device::memory::View;
use cuvet_ir::bulk::{Request, Transfer};
use cuvet_ir::matrix::{Tile, WARPGROUP_WARPS};
use cuvet_ir::{FunctionId, Instr, Op, Space, ThreadId, WARP_SIZE};

use crate::bytes::RawAccess;
use crate::lanes::{LANES, Mask, Slot, Source, Spread};
use crate::state::{Env, Frame, Shown, Skip, Spot, Step, Threads, Waiver, extent_of, generic_address, site_in};
use crate::{CodePoint, Simd, Site};

/// One instruction, as some lanes of a group execute it.
pub struct InstrContext<'a, 'launch> {
    slots: &'a mut [Slot],
    frames: &'a [Frame],
    threads: &'a mut Threads,
    env: &'a Env<'a, 'launch>,
    /// The place among the run's observers of the one that is called.
    pub(super) observer: usize,
    frame: usize,
    point: CodePoint,
    instr: &'launch Instr,
    step: &'a Step,
    lanes: Mask,
}

/// Neighbouring lanes whose addresses are evenly spaced.
#[derive(Clone, Copy, Debug)]
pub struct AddressRun {
    /// The generic address of the first.
    pub address: u64,
    pub lane: usize,
    pub count: usize,
    /// The access's size, or 0 if all have one address.
    pub stride: u64,
}

impl<'a, 'launch> InstrContext<'a, 'launch> {
    #[inline(always)]
    pub(super) fn new(Shown { env, at, step, slots, frames, threads }: Shown<'a, 'launch>) -> Self {
        let point = CodePoint { function: frames[at.frame].function, index: at.pc };
        let instr = env.run.code.instr(point);
        InstrContext { slots, frames, threads, env, observer: 0, frame: at.frame, point, instr, step, lanes: at.lanes }
    }

    /// The observer's own state for this cluster, which only one thread uses. A later cluster may inherit it.
    ///
    /// # Panics
    /// If it is asked for as two types, or twice at once.
    pub fn observer_state<T: Any + Send>(&self, new: impl FnOnce() -> T) -> RefMut<'a, T> {
        RefMut::map(self.env.observer_state.0[self.observer].borrow_mut(), |observer_state| {
            observer_state
                .get_or_insert_with(|| Box::new(new()))
                .downcast_mut()
                .expect("an observer keeps one type of state")
        })
    }

    /// The block's rank in its cluster.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.env.block.rank
    }

    /// The group's lanes that have not exited.
    #[inline]
    pub fn live(&self) -> Mask {
        self.threads.live
    }

    /// After a warp operation: whether live lanes of its mask never came.
    pub fn is_stranded(&self) -> bool {
        self.threads.is_stranded
    }

    /// The call that the lanes are in.
    #[inline]
    pub fn caller(&self) -> Option<CodePoint> {
        let (frame, index) = self.frames[self.frame].caller?;
        Some(CodePoint { function: self.frames[frame].function, index })
    }

    #[inline]
    pub fn view(&self) -> View<'launch> {
        self.env.run.view
    }

    #[inline]
    pub fn simd(&self) -> Simd {
        self.env.layout.simd
    }

    /// Each value of a source word, with the lanes that hold it.
    pub fn split(&mut self, word: usize) -> impl Iterator<Item = (u32, Mask)> + use<> {
        let slot = self.step.src[word] as usize;
        self.slots[slot].split(self.lanes, self.env.layout).into_iter()
    }

    /// Those of the lanes for which the instruction's guard holds.
    pub fn guard_holds(&mut self) -> Mask {
        self.step.executing(&mut *self.slots, &self.lanes, self.env.layout)
    }

    /// The lanes in which a source word is not zero.
    pub fn non_zero(&mut self, word: usize) -> Mask {
        let slot = self.step.src[word] as usize;
        self.slots[slot].non_zero(&self.lanes, self.env.layout)
    }

    /// The least and greatest of [`InstrContext::address`], if they share their high word.
    pub fn extent(&mut self) -> Option<(u64, u64)> {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = &self.instr().op else { return None };
        extent_of(access, (&mut *self.slots, &self.step.src), &self.lanes, self.env.layout)
    }

    /// The observer gets no more calls for these lanes before the instruction at `end`, or the end of the basic block.
    #[inline]
    pub fn skip_to(&mut self, end: u32) {
        self.threads.skip = Skip { observer: 1 << self.observer, end };
    }

    /// A source word of a later instruction of the basic block, if it is known to be the same in every lane. Nothing
    /// between may write its register.
    #[inline]
    pub fn uniform_source_at(&self, index: u32, word: usize) -> Option<u32> {
        let step = &self.env.run.function(self.point.function).steps[index as usize];
        self.slots[step.src[word] as usize].uniform()
    }

    /// Lets the engine keep this load from the observer when it reads only among `addresses`, for the rest of the launch
    /// or only of the block.
    pub fn waive(&mut self, addresses: Range<u64>, is_for_launch: bool) {
        if self.point.function != FunctionId::KERNEL {
            return;
        }
        let (waivers, index) = (&mut self.threads.waivers, self.point.index as usize);
        waivers.resize(waivers.len().max(index + 1), Waiver::default());
        let block = (!is_for_launch).then_some(self.env.block.index);
        waivers[index] = Waiver { observer: 1 << self.observer, block, addresses };
    }

    /// Every lane's [`InstrContext::address`], in as few runs as are easily found.
    #[inline(always)]
    pub fn each_run(&mut self, mut visit: impl FnMut(AddressRun)) {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = &self.instr().op else { return };
        let (step, layout, bytes) = (self.step, self.env.layout, u32::from(access.bytes));
        let slots = &mut *self.slots;
        let (low, high) = (step.src[0] as usize, step.src[access.space.address_words() - 1] as usize);
        let common_high =
            if low == high && access.space.address_words() == 1 { Some(0) } else { slots[high].uniform() };
        // A run ends where its address would wrap, or leave its window.
        let is_near_end = |low: u32, address: u64| low.max(address as u32) > u32::MAX - LANES as u32 * bytes;
        let even = slots[low].affine().filter(|low| [0, bytes].contains(&low.stride[0]) && layout.run > 1);
        let Some((even, high)) = even.zip(common_high) else {
            let [adjacent, equal] = slots[low].following([bytes, 0], layout);
            let [alike] = if common_high.is_some() { [layout.present] } else { slots[high].following([0], layout) };
            let (lows, highs): (Source, Source) = (slots[low].source(), slots[high].source());
            for (warp, mut lanes) in self.lanes.warps() {
                let goes_on = [adjacent, equal].map(|kind| kind.0[warp] & alike.0[warp] & lanes);
                while lanes != 0 {
                    let first = lanes.trailing_zeros();
                    let [further, same] = goes_on.map(|kind| (kind >> first >> 1).trailing_ones());
                    let lane = warp * WARP_SIZE + first as usize;
                    let Some(address) = generic_address(access, lows.lane(lane), highs.lane(lane)) else { return };
                    let more = if is_near_end(lows.lane(lane), address) { same } else { further.max(same) };
                    let stride = if same > 0 { 0 } else { bytes.into() };
                    visit(AddressRun { address, lane, count: 1 + more as usize, stride });
                    lanes &= u32::MAX.unbounded_shl(first + 1 + more);
                }
            }
            return;
        };
        if self.lanes == layout.present && even.stride == layout.dense.map(|step| step * bytes) {
            let (count, first) = (layout.threads, even.base.wrapping_add(layout.first_step * bytes));
            if let Some(address) = generic_address(access, first, high)
                && !is_near_end(first, address)
            {
                return visit(AddressRun { address, lane: 0, count, stride: bytes.into() });
            }
        }
        let (stride, mut open) = (u64::from(even.stride[0]), None::<AddressRun>);
        for (warp, mut lanes) in self.lanes.warps() {
            while lanes != 0 {
                let first = lanes.trailing_zeros() as usize;
                let count = ((lanes >> first).trailing_ones() as usize).min(layout.run - (first & (layout.run - 1)));
                lanes &= u32::MAX.unbounded_shl((first + count) as u32);
                let lane = warp * WARP_SIZE + first;
                let Some(address) = generic_address(access, even.at(lane, layout), high) else { return };
                match &mut open {
                    Some(run)
                        if run.lane + run.count == lane
                            && run.address.checked_add(run.count as u64 * stride) == Some(address) =>
                    {
                        run.count += count
                    }
                    _ => open.replace(AddressRun { address, lane, count, stride }).into_iter().for_each(&mut visit),
                }
            }
        }
        open.into_iter().for_each(visit);
    }

    #[inline]
    pub fn point(&self) -> CodePoint {
        self.point
    }

    #[inline]
    pub fn instr(&self) -> &'launch Instr {
        self.instr
    }

    /// The lanes that execute it, after its guard.
    #[inline]
    pub fn lanes(&self) -> Mask {
        self.lanes
    }

    #[inline]
    pub fn thread(&self, lane: usize) -> ThreadId {
        self.env.thread(lane)
    }

    /// How many calls deep the lanes are.
    #[inline]
    pub fn depth(&self) -> u32 {
        self.frames[self.frame].depth
    }

    pub fn site(&self, lane: usize) -> Site {
        site_in(self.frames, self.env, (self.frame, self.point.index), lane)
    }

    #[inline]
    pub fn source(&self, word: usize, lane: usize) -> u32 {
        self.slots[self.step.src[word] as usize].lane(lane, self.env.layout)
    }

    /// A source word, if it is known to be the same in every lane.
    #[inline]
    pub fn uniform_source(&self, word: usize) -> Option<u32> {
        self.slots[self.step.src[word] as usize].uniform()
    }

    #[inline]
    pub fn result(&self, word: usize, lane: usize) -> u32 {
        self.slots[self.step.dst[word] as usize].lane(lane, self.env.layout)
    }

    /// The least and the greatest of a source word, as signed numbers.
    pub fn source_bounds(&mut self, word: usize) -> (i32, i32) {
        self.bounds(self.step.src[word])
    }

    /// The same for a result.
    pub fn result_bounds(&mut self, word: usize) -> (i32, i32) {
        self.bounds(self.step.dst[word])
    }

    fn bounds(&mut self, slot: u32) -> (i32, i32) {
        const SIGN: u32 = 1 << 31;
        let slot = &mut self.slots[slot as usize];
        let Spread { least, greatest, .. } = slot.spread(SIGN, &self.lanes, self.env.layout);
        ((least ^ SIGN) as i32, (greatest ^ SIGN) as i32)
    }

    pub fn set_result(&mut self, word: usize, lane: usize, value: u32) {
        let slot = self.step.dst[word] as usize;
        self.slots[slot].set_lane(lane, value, self.env.layout);
    }

    /// Replaces a result in each of `lanes`.
    #[inline]
    pub fn change_result(&mut self, word: usize, lanes: Mask, change: impl Fn(u32) -> u32) {
        let slot = self.step.dst[word] as usize;
        self.slots[slot].change(&lanes, self.env.layout, change);
    }

    /// The generic address that a load, store or atomic is about to touch, unless it reads a constant bank.
    #[inline]
    pub fn address(&self, lane: usize) -> Option<u64> {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = &self.instr().op else { return None };
        let high = if access.space.address_words() == 2 { self.source(1, lane) } else { 0 };
        generic_address(access, self.source(0, lane), high)
    }

    /// Reads global or shared memory or the parameters at a generic address, with no effect on the run.
    pub fn peek<const WORDS: usize>(&self, address: u64) -> Option<[u32; WORDS]> {
        let (Spot { space, address }, mut words) = (Spot::generic(address), [[0; 4]; WORDS]);
        match space {
            Space::Shared => {
                return Some(self.env.shared.bytes(0).get_run(self.env.shared_offset(address, 4 * WORDS as u64)?));
            }
            Space::Param => {
                let bytes = self.env.run.launch.parameters.get(address as usize..)?.get(..4 * WORDS)?;
                words.as_flattened_mut().copy_from_slice(bytes);
            }
            _ => self.view().read(address, words.as_flattened_mut()).then_some(())?,
        }
        Some(words.map(u32::from_le_bytes))
    }

    /// The operands of a lane's bulk copy.
    pub fn request(&self, lane: usize) -> Request<u32> {
        Request::from_words(|word| self.source(word, lane))
    }

    /// What a lane's bulk copy is about to move, unless the engine is going to refuse it.
    pub fn transfer(&self, lane: usize) -> Option<Transfer> {
        let Op::Bulk(copy) = self.instr().op else { return None };
        let request = self.request(lane);
        let map = if copy.has_tensor_map() { self.peek(request.other_address())? } else { [0; _] };
        copy.transfer(&request, &map).ok()
    }

    /// What the warp of `lane` is about to read from shared memory in a `wgmma`: its rows of `A`, and `B`.
    pub fn tiles(&self, lane: usize) -> Option<(Option<Tile>, Tile)> {
        let Op::WarpgroupMma(mma) = self.instr().op else { return None };
        let descriptor =
            |word: usize| u64::from(self.source(word, lane)) | u64::from(self.source(word + 1, lane)) << 32;
        let warp = self.thread(lane).thread as usize / WARP_SIZE % WARPGROUP_WARPS;
        let a = (!mma.has_a_in_registers).then(|| mma.tile_of_a(descriptor(0), warp));
        Some((a, mma.tile_of_b(descriptor(mma.places().b))))
    }
}
