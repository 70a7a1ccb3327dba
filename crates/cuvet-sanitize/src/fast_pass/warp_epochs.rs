//! A finer filter for a block's shared memory, which also knows `__syncwarp()`, asynchronous copies and single bytes.
//!
//! It is FastTrack again, lane by lane and so slower than [`super::epochs`]. It takes over for kernels that the other
//! keeps suspecting. Only what a whole warp does together counts as synchronization; the rest is left to the replay.

use std::collections::VecDeque;

use cuvet_engine::AddressRun;
use cuvet_ir::AsyncOp;

use super::epochs::{AccessKind, EpochUpdate};

const WARPS: usize = 32;
/// In place of a lane: several of one warp.
const SEVERAL: u8 = 32;
/// In place of a warp.
const ANY: u8 = WARPS as u8;

/// From the lowest bits up: its time, its warp, whether it is a copy's, its lane, and a bit for each byte of the word.
#[derive(Clone, Copy, Default)]
struct Epoch(u64);

impl Epoch {
    #[inline(always)]
    fn new(time: u32, (warp, lane): (u8, u8), bytes: u8, is_copy: bool) -> Self {
        Self(u64::from(time) | u64::from(u32::from_le_bytes([warp, is_copy.into(), lane, bytes])) << 32)
    }

    #[inline(always)]
    fn time(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    fn warp(self) -> u8 {
        (self.0 >> 32) as u8
    }

    #[inline(always)]
    fn is_copy(self) -> bool {
        self.0 >> 40 & 1 == 1
    }

    #[inline(always)]
    fn lane(self) -> u8 {
        (self.0 >> 48) as u8
    }

    #[inline(always)]
    fn bytes(self) -> u8 {
        (self.0 >> 56) as u8
    }

    /// Whether the threads of `warp` made it before `time`.
    #[inline(always)]
    fn is_of_before(self, warp: u8, time: u32) -> bool {
        ((self.0 << 16 >> 16) ^ (u64::from(warp) << 32)) < u64::from(time)
    }
}

/// A word's last write, read and atomic.
type Cell = [Epoch; 3];

/// What was done before these times is over for the thread that did it, for its warp, and for the block.
#[derive(Clone, Copy, Default)]
struct Horizon {
    thread: u32,
    warp: u32,
    block: u32,
}

struct Horizons {
    now: u32,
    /// The earliest horizon for the block.
    settled: u32,
    /// For threads and for their copies, by warp. The last is for accesses by several warps.
    by_warp: [[Horizon; WARPS + 1]; 2],
}

impl Horizons {
    #[inline(always)]
    fn of(&self, epoch: Epoch) -> Horizon {
        self.by_warp[usize::from(epoch.is_copy())][usize::from(epoch.warp().min(ANY))]
    }

    #[inline(always)]
    fn precedes(&self, old: Epoch, new: Epoch) -> bool {
        let horizon = self.of(old);
        let is_own = || old.lane() == new.lane() && (!old.is_copy() || new.is_copy() || old.time() < horizon.thread);
        old.time() < horizon.block || old.warp() == new.warp() && (old.time() < horizon.warp || is_own())
    }

    #[inline(always)]
    fn conflicts(&self, old: Epoch, new: Epoch) -> bool {
        old.time() >= self.settled && old.bytes() & new.bytes() != 0 && !self.precedes(old, new)
    }

    /// The usual case: all that was done to these words is over for the warp that now accesses them whole. Each thread
    /// from `first` on has `1 << shift` of them. False, with nothing done, if that is not plain to see.
    #[inline(always)]
    fn supersede(&self, cells: &mut [Cell], writes: bool, first: usize, shift: u32) -> bool {
        let warp = first / 32 % WARPS;
        let (settled, horizon, mut is_free) = (self.settled, self.by_warp[0][warp].warp, true);
        for old in cells.as_flattened() {
            is_free &= (old.time() < settled) | old.is_of_before(warp as u8, horizon);
        }
        if is_free {
            for (index, cell) in cells.iter_mut().enumerate() {
                let lane = (first + (index >> shift)) % 32;
                cell[usize::from(!writes)] = Epoch::new(self.now, (warp as u8, lane as u8), 0xf, false);
            }
        }
        is_free
    }

    /// Makes `old` stand for both.
    #[inline(always)]
    fn merge(&self, old: &mut Epoch, new: Epoch) {
        if old.time() < self.settled
            || old.bytes() & !new.bytes() == 0 && self.precedes(*old, new)
            || old.time() < self.of(*old).block
        {
            *old = new;
            return;
        }
        let warp = if old.warp() == new.warp() { new.warp() } else { ANY };
        let lane = if (old.warp(), old.lane()) == (new.warp(), new.lane()) { new.lane() } else { SEVERAL };
        *old = Epoch::new(new.time(), (warp, lane), old.bytes() | new.bytes(), old.is_copy() | new.is_copy());
    }
}

pub(super) struct WarpEpochs {
    cells: Vec<Cell>,
    horizons: Horizons,
    warps: usize,
    /// Whether the block has issued a copy.
    has_copied: bool,
    /// For each warp, when it committed the groups of copies that it has not waited for.
    commits: [VecDeque<u32>; WARPS],
}

impl WarpEpochs {
    pub(super) fn new(bytes: u64, threads: u64) -> Self {
        Self {
            cells: vec![Cell::default(); bytes.div_ceil(4) as usize + 8],
            horizons: Horizons { now: 0, settled: 0, by_warp: [[Horizon::default(); WARPS + 1]; 2] },
            warps: threads.div_ceil(32) as usize,
            has_copied: false,
            commits: Default::default(),
        }
    }

    /// Once time has run out it stands still. Later accesses then look unordered, which only raises suspicion.
    fn tick(&mut self) -> u32 {
        self.horizons.now = self.horizons.now.saturating_add(1);
        self.horizons.now
    }

    pub(super) fn start_block(&mut self) {
        if self.horizons.now > u32::MAX / 2 {
            self.cells.fill(Cell::default());
            self.horizons.now = 0;
        }
        let now = self.tick();
        self.horizons.by_warp = [[Horizon { thread: now, warp: now, block: now }; WARPS + 1]; 2];
        (self.horizons.settled, self.has_copied) = (now, false);
        self.commits.iter_mut().for_each(VecDeque::clear);
    }

    pub(super) fn sync_block(&mut self) {
        let now = self.tick();
        let [threads, copies] = &mut self.horizons.by_warp;
        threads.iter_mut().for_each(|horizon| horizon.block = now);
        copies[..self.warps].iter_mut().for_each(|horizon| horizon.block = horizon.thread);
        copies[WARPS].block = copies[..self.warps].iter().map(|horizon| horizon.block).min().unwrap_or(0);
        self.horizons.settled = if self.has_copied { copies[WARPS].block } else { now };
    }

    pub(super) fn sync_warp(&mut self, warp: usize) {
        let now = self.tick();
        let [threads, copies] = &mut self.horizons.by_warp;
        (threads[warp].warp, copies[warp].warp) = (now, copies[warp].thread);
    }

    pub(super) fn follow_copies(&mut self, warp: usize, op: AsyncOp) {
        let (now, commits) = (self.tick(), &mut self.commits[warp]);
        match op {
            AsyncOp::Commit(_) => commits.push_back(now),
            AsyncOp::Wait { pending, .. } => {
                if let Some(time) = commits.drain(..commits.len().saturating_sub(pending as usize)).next_back() {
                    self.horizons.by_warp[1][warp].thread = time;
                }
            }
        }
    }

    /// Whether any of the run's accesses may race. `offset` is that of its address.
    #[inline(always)]
    pub(super) fn run(&mut self, how: &EpochUpdate, mut offset: usize, mut run: AddressRun) -> bool {
        self.has_copied |= how.touch == AccessKind::CopyWrite;
        let is_plain = matches!(how.touch, AccessKind::Read | AccessKind::Write);
        if !is_plain || how.bytes < 4 || run.stride != u64::from(how.bytes) {
            return self.lane_by_lane(how, offset, run);
        }
        let (words, mut may_race) = (how.bytes as usize / 4, false);
        while run.count > 0 {
            let (count, first) = (run.count.min(32 - run.lane % 32), how.first_thread as usize + run.lane);
            let (horizons, writes) = (&self.horizons, how.touch == AccessKind::Write);
            let cells = &mut self.cells[offset / 4..][..count * words];
            let is_done = match count {
                1 => horizons.supersede(cells, writes, first, words.ilog2()),
                _ => how.simd.run(
                    &mut { cells },
                    #[inline(always)]
                    move |cells, _| horizons.supersede(cells, writes, first, words.ilog2()),
                ),
            };
            may_race |= !is_done && self.lane_by_lane(how, offset, AddressRun { count, ..run });
            (run.lane, run.count, offset) = (run.lane + count, run.count - count, offset + 4 * count * words);
        }
        may_race
    }

    fn lane_by_lane(&mut self, how: &EpochUpdate, offset: usize, run: AddressRun) -> bool {
        let (horizons, length, mut may_race) = (&self.horizons, how.bytes, false);
        // Of lanes with one address, the first and the last show all that the others would.
        let step = if run.stride == 0 { run.count.max(2) - 1 } else { 1 };
        for lane in std::iter::successors(Some(0), |lane| Some(lane + step)).take_while(|&lane| lane < run.count) {
            let at = offset + lane * run.stride as usize;
            let bytes = if length < 4 { ((1u8 << length) - 1) << (at % 4) } else { 0xf };
            let thread = how.first_thread as usize + run.lane + lane;
            let who = ((thread / 32) as u8, (thread % 32) as u8);
            let new = Epoch::new(horizons.now, who, bytes, how.touch == AccessKind::CopyWrite);
            for [write, read, atomic] in &mut self.cells[at / 4..][..length.div_ceil(4) as usize] {
                let (own, other) = match how.touch {
                    AccessKind::Write | AccessKind::CopyWrite => {
                        may_race |= horizons.conflicts(*read, new) | horizons.conflicts(*write, new);
                        (write, *atomic)
                    }
                    AccessKind::Atomic => {
                        may_race |= horizons.conflicts(*read, new);
                        (atomic, *write)
                    }
                    _ => {
                        may_race |= horizons.conflicts(*atomic, new);
                        (read, *write)
                    }
                };
                may_race |= horizons.conflicts(other, new);
                horizons.merge(own, new);
            }
        }
        may_race
    }
}
