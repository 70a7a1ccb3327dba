//! A finer filter for a block's shared memory, which also knows `__syncwarp()`, asynchronous copies and single bytes.
//!
//! It is FastTrack again, lane by lane and so slower than [`super::epochs`]. It takes over for kernels that the other
//! keeps suspecting. Only what a whole warp does together counts as synchronization; the rest is left to the replay.

use std::collections::VecDeque;

use cuvet_engine::AddressRun;
use cuvet_ir::AsyncOp;

use super::epochs::AccessKind;

const WARPS: usize = 32;
/// In place of a lane: several of one warp.
const SEVERAL: u8 = 32;
/// In place of a warp.
const ANY: u8 = WARPS as u8;

#[derive(Clone, Copy, Default)]
#[repr(align(8))]
struct Epoch {
    time: u32,
    warp: u8,
    lane: u8,
    /// A bit for each byte of the word.
    bytes: u8,
    is_copy: bool,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Epoch,
    read: Epoch,
    atomic: Epoch,
}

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
        self.by_warp[usize::from(epoch.is_copy)][usize::from(epoch.warp.min(ANY))]
    }

    #[inline(always)]
    fn precedes(&self, old: Epoch, new: Epoch) -> bool {
        let horizon = self.of(old);
        let is_own = || old.lane == new.lane && (!old.is_copy || new.is_copy || old.time < horizon.thread);
        old.time < horizon.block || old.warp == new.warp && (old.time < horizon.warp || is_own())
    }

    #[inline(always)]
    fn conflicts(&self, old: Epoch, new: Epoch) -> bool {
        old.time >= self.settled && old.bytes & new.bytes != 0 && !self.precedes(old, new)
    }

    /// The usual case: all that was done to these whole words is over for the warps that now access them. Each thread
    /// from `first` on has `1 << shift` of them. False, with nothing done, if that is not plain to see.
    #[inline(always)]
    fn supersede(&self, cells: &mut [Cell], writes: bool, first: usize, shift: u32) -> bool {
        let thread = |index: usize| first + (index >> shift);
        let is_free = cells.iter().enumerate().fold(true, |all, (index, cell)| {
            let warp = thread(index) / 32 % WARPS;
            let horizon = self.by_warp[0][warp].warp;
            let is_over = |old: Epoch| {
                (old.time < self.settled) | (old.time < horizon) & (usize::from(old.warp) == warp) & !old.is_copy
            };
            all & is_over(cell.write) & is_over(cell.read) & is_over(cell.atomic)
        });
        for (index, cell) in cells.iter_mut().enumerate().filter(|_| is_free) {
            let (warp, lane) = ((thread(index) / 32) as u8, (thread(index) % 32) as u8);
            let own = if writes { &mut cell.write } else { &mut cell.read };
            *own = Epoch { time: self.now, warp, lane, bytes: 0xf, is_copy: false };
        }
        is_free
    }

    /// Makes `old` stand for both.
    #[inline(always)]
    fn merge(&self, old: &mut Epoch, new: Epoch) {
        if old.time < self.settled
            || old.bytes & !new.bytes == 0 && self.precedes(*old, new)
            || old.time < self.of(*old).block
        {
            *old = new;
            return;
        }
        let warp = if old.warp == new.warp { new.warp } else { ANY };
        let lane = if (old.warp, old.lane) == (new.warp, new.lane) { new.lane } else { SEVERAL };
        *old = Epoch { time: new.time, warp, lane, bytes: old.bytes | new.bytes, is_copy: old.is_copy | new.is_copy };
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
    pub(super) fn run(
        &mut self,
        kind: AccessKind,
        length: u32,
        first_thread: u32,
        offset: usize,
        run: AddressRun,
    ) -> bool {
        self.has_copied |= kind == AccessKind::CopyWrite;
        let (horizons, mut may_race) = (&self.horizons, false);
        if length >= 4 && matches!(kind, AccessKind::Read | AccessKind::Write) && run.stride == u64::from(length) {
            let (first, words) = (first_thread as usize + run.lane, length as usize / 4);
            let cells = &mut self.cells[offset / 4..][..run.count * words];
            if horizons.supersede(cells, kind == AccessKind::Write, first, words.ilog2()) {
                return false;
            }
        }
        // Of lanes with one address, the first and the last show all that the others would.
        let step = if run.stride == 0 { run.count.max(2) - 1 } else { 1 };
        for lane in std::iter::successors(Some(0), |lane| Some(lane + step)).take_while(|&lane| lane < run.count) {
            let at = offset + lane * run.stride as usize;
            let bytes = if length < 4 { ((1u8 << length) - 1) << (at % 4) } else { 0xf };
            let thread = first_thread as usize + run.lane + lane;
            let (warp, lane) = ((thread / 32) as u8, (thread % 32) as u8);
            let new = Epoch { time: horizons.now, warp, lane, bytes, is_copy: kind == AccessKind::CopyWrite };
            for cell in &mut self.cells[at / 4..][..length.div_ceil(4) as usize] {
                let (own, other) = match kind {
                    AccessKind::Write | AccessKind::CopyWrite => {
                        may_race |= horizons.conflicts(cell.read, new) | horizons.conflicts(cell.write, new);
                        (&mut cell.write, cell.atomic)
                    }
                    AccessKind::Atomic => {
                        may_race |= horizons.conflicts(cell.read, new);
                        (&mut cell.atomic, cell.write)
                    }
                    _ => {
                        may_race |= horizons.conflicts(cell.atomic, new);
                        (&mut cell.read, cell.write)
                    }
                };
                may_race |= horizons.conflicts(other, new);
                horizons.merge(own, new);
            }
        }
        may_race
    }
}
