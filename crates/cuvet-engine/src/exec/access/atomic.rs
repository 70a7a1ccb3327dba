//! Atomics, lane after lane.

use cuvet_device::memory::Strong;
use cuvet_ir::float::Mode;
use cuvet_ir::pure::{AtomicOp, IntOp, MAX_WORDS, SingleOp, flushing_sum, sum};
use cuvet_ir::{Access, Pure, Space, Update, WARP_SIZE, lanes_of};

use super::single::{check_alignment, reach};
use super::transfer::{each_of, open};
use super::{Done, Spot, StepContext, Words};
use crate::AccessKind;
use crate::bytes::{Bytes, RawAccess};
use crate::lanes::{LANES, Mask, Row, Source};
use crate::state::Step;
use smallvec::SmallVec;

impl StepContext<'_, '_> {
    pub(in crate::exec) fn atomic(&mut self, access: &Access, update: &Update, step: &Step) -> Done {
        self.threads.watchdog.writes += 1;
        if self.env.run.may_wait_for_room {
            self.note_counter(access, update, step);
        }
        if step.polls {
            return self.poll(access, step, |cx| cx.update_lanes(access, update, step));
        }
        self.update_lanes(access, update, step)
    }

    fn note_counter(&mut self, access: &Access, update: &Update, step: &Step) {
        let (lane, term) = (self.regs.lanes().first(), step.src[access.space.address_words()]);
        let counts = matches!(update.global, Pure::Int(IntOp::Add) | Pure::Atomic(AtomicOp::Increment));
        if counts && self.regs.lane(term, lane) != 0 {
            let spot = self.spot(access, step, lane);
            if spot.space == Space::Global {
                self.threads.watchdog.counter = Some(spot.address);
            }
        }
    }

    fn update_lanes(&mut self, access: &Access, update: &Update, step: &Step) -> Done {
        let operands = &step.src[access.space.address_words()..];
        let is_plain_add =
            matches!((access.bytes, update.global, update.shared), (4, Pure::Int(IntOp::Add), Pure::Int(IntOp::Add)));
        // The order of additions shows only in their results.
        let is_forward = !self.env.run.schedule.backward;
        let is_done = is_plain_add && (is_forward || !step.polls) && self.add_all(access, step, operands[0])
            || self.update_all(access, update, step, operands);
        if !is_done {
            self.each_lane(|cx, lane| {
                let old = cx.update_one(access, update, step, lane, &cx.words(operands, lane))?;
                let rows = cx.regs.scratch.results.iter_mut().take(step.dst.len());
                rows.zip(old).for_each(|(row, word)| row.set_lane(lane, word));
                Ok(())
            })?;
        }
        // An atomic polls if anything reads its result.
        if step.polls {
            self.regs.commit_all(&step.dst);
        }
        Ok(())
    }

    fn update_one(
        &mut self,
        access: &Access,
        update: &Update,
        step: &Step,
        lane: usize,
        operands: &Words,
    ) -> Done<Words> {
        let spot = self.spot(access, step, lane);
        check_alignment(lane, spot, access.bytes, AccessKind::Atomic)?;
        let strong = self.strong(access, step, || Mask::only(lane));
        let op = if spot.space == Space::Shared { update.shared } else { update.global };
        self.update_at((lane, spot, access.bytes), op, operands, strong)
            .or_else(|trap| self.access_last_word(trap, (access, lane, spot), strong, Some((op, operands))))
    }

    /// Gives the old value.
    #[inline]
    pub(super) fn update_at(
        &mut self,
        (lane, spot, bytes): (usize, Spot, u8),
        op: Pure,
        operands: &Words,
        strong: Option<Strong>,
    ) -> Done<Words> {
        let target = reach(self.regions, self.env, lane, spot, bytes, AccessKind::Atomic)?;
        let count = usize::from(bytes).div_ceil(4);
        let updated = |old: &Words| {
            let (mut inputs, mut new) = ([0; MAX_WORDS], Words::default());
            inputs[..count].copy_from_slice(&old[..count]);
            inputs[count..].iter_mut().zip(operands).for_each(|(input, &operand)| *input = operand);
            op.evaluate(&inputs, &mut new);
            new
        };
        // A block's shared memory is only ever used by one host thread.
        if spot.space == Space::Shared {
            let old = target.read(bytes);
            target.write(bytes, &updated(&old));
            return Ok(old);
        }
        let split = |value: u128| std::array::from_fn(|word| value.unbounded_shr(32 * word as u32) as u32);
        let join = |words: Words| words[..4].iter().rev().fold(0, |value, &word| value << 32 | u128::from(word));
        let swap = || -> Words { split(target.storage.update(target.offset, bytes, |old| join(updated(&split(old))))) };
        let Some(region) = target.tracked() else { return Ok(swap()) };
        target.track((self.env, region), bytes, (strong, true), || {
            let old = swap();
            [Some(old), Some(updated(&old))]
        })
    }

    /// For up to eight bytes, with one bounds check. False, with nothing done, if that fails.
    fn update_all(&mut self, access: &Access, update: &Update, step: &Step, operands: &[u32]) -> bool {
        let count = access.data_words();
        let (Some(footprint), regs) = (self.footprint(access, step, true).filter(|_| count <= 2), &mut self.regs)
        else {
            return false;
        };
        let Some(target) = open(self.regions, self.env, regs, (step.src[0], &footprint, access.bytes), true) else {
            return false;
        };
        let is_shared = footprint.spot.space == Space::Shared;
        let (op, bytes) = (if is_shared { update.shared } else { update.global }, target.storage.bytes(target.offset));
        operands.iter().chain(&step.src[..1]).for_each(|&slot| regs.expand(slot));
        let sources: SmallVec<[Source; 4]> = operands.iter().map(|&slot| regs.slots[slot as usize].source()).collect();
        let (low_words, olds) = (regs.slots[step.src[0] as usize].source(), &mut regs.scratch.results);
        let is_forward = !self.env.run.schedule.backward;
        let sums = Sums { bytes, is_shared, low_words, least: footprint.least, lanes: regs.executing.lanes };
        if (op == SingleOp::AddIn(Mode::FLUSHING).into() || op == SingleOp::Add.into())
            && footprint.width > 0
            && is_forward
        {
            let flushes = op != SingleOp::Add.into();
            let add = |old, term| if flushes { flushing_sum(old, term) } else { sum(old, term) };
            let in_global = |offset, term| bytes.update(offset, 4, |old| add(old as u32, term).into()) as u32;
            sums.add_each(sources[0], &mut olds[0], add, in_global);
            return true;
        }
        let mut lanes: SmallVec<[u8; LANES]> = SmallVec::new();
        regs.executing.lanes.iter().for_each(|lane| lanes.push(lane as u8));
        if !is_forward {
            lanes.reverse();
        }
        let kept = u64::MAX >> (64 - 8 * u32::from(access.bytes));
        // Neighbours with one address take turns on a copy, which is then swapped in once.
        for team in lanes.chunk_by(|&a, &b| low_words.lane(a.into()) == low_words.lane(b.into())) {
            let offset = low_words.lane(team[0].into()).wrapping_sub(footprint.least) as usize;
            let mut take_turns = |start: u64| {
                team.iter().map(|&lane| usize::from(lane)).fold(start, |old, lane| {
                    (0..count).for_each(|word| olds[word].set_lane(lane, (old >> (32 * word)) as u32));
                    kept & updated(op, (old, count), &sources, lane)
                })
            };
            // A block's shared memory is only ever used by one host thread.
            if is_shared && access.bytes == 4 {
                bytes.set(offset, take_turns(bytes.get::<u32>(offset).into()) as u32);
            } else {
                bytes.update(offset, access.bytes, |start| take_turns(start as u64).into());
            }
        }
        true
    }

    /// The commonest atomic, with one bounds check. False, with nothing done, if that fails.
    fn add_all(&mut self, access: &Access, step: &Step, term: u32) -> bool {
        let Some(footprint) = self.footprint(access, step, true) else { return false };
        let regs = &mut self.regs;
        let Some(target) = open(self.regions, self.env, regs, (step.src[0], &footprint, 4), true) else { return false };
        regs.expand(term);
        let (low_words, terms) = (regs.slots[step.src[0] as usize].source(), regs.slots[term as usize].source());
        let (bytes, olds) = (target.storage.bytes(target.offset), &mut regs.scratch.results[0]);
        let is_shared = footprint.spot.space == Space::Shared;
        if let (Source::Row(low_words), Source::Uniform(term), true) = (low_words, terms, is_shared && !step.polls) {
            let lanes = regs.executing.lanes;
            regs.layout.simd.run(
                &mut (),
                #[inline(always)]
                move |(), _| count(bytes, low_words, footprint.least, term, lanes),
            );
            return true;
        }
        if !is_shared && footprint.width < 4 * LANES as u32 {
            // Other cores have these lines, and each atomic would wait for its own before the next is asked for.
            bytes.prefetch_for_writing(footprint.width as usize + 4);
        }
        if is_shared || footprint.width > 0 {
            let sums = Sums { bytes, is_shared, low_words, least: footprint.least, lanes: regs.executing.lanes };
            sums.add_each(terms, olds, u32::wrapping_add, |offset, term| bytes.add(offset, term));
            return true;
        }
        for (warp, lanes) in regs.executing.lanes.warps() {
            let (terms, olds, mut sum) = (terms.warp(warp), &mut olds.0[warp], 0u32);
            each_of(lanes, |lane| (olds[lane], sum) = (sum, sum.wrapping_add(terms[lane])));
            let before = bytes.add(0, sum);
            olds.iter_mut().for_each(|old| *old = old.wrapping_add(before));
        }
        true
    }
}

/// The words to which some lanes add.
struct Sums<'a> {
    bytes: Bytes<'a>,
    is_shared: bool,
    low_words: Source<'a>,
    /// The low word that stands for the start of `bytes`.
    least: u32,
    lanes: Mask,
}

impl Sums<'_> {
    /// `in_global` adds a term at an offset atomically, and gives the old value.
    #[inline(always)]
    fn add_each(
        &self,
        terms: Source,
        olds: &mut Row,
        add: impl Fn(u32, u32) -> u32,
        in_global: impl Fn(usize, u32) -> u32,
    ) {
        for (warp, lanes) in self.lanes.warps() {
            let (low_words, terms, olds) = (self.low_words.warp(warp), terms.warp(warp), &mut olds.0[warp]);
            let is_adjacent =
                || (0..WARP_SIZE).all(|lane| low_words[lane] == low_words[0].wrapping_add(4 * lane as u32));
            if !self.is_shared && lanes == u32::MAX && is_adjacent() {
                let offset = low_words[0].wrapping_sub(self.least) as usize;
                if let Some(found) = self.bytes.update_warp(offset, |lane, old| add(old, terms[lane])) {
                    *olds = found;
                    continue;
                }
            }
            for lane in lanes_of(lanes) {
                let offset = low_words[lane].wrapping_sub(self.least) as usize;
                if self.is_shared {
                    olds[lane] = self.bytes.get(offset);
                    self.bytes.set(offset, add(olds[lane], terms[lane]));
                } else {
                    olds[lane] = in_global(offset, terms[lane]);
                }
            }
        }
    }
}

/// What one lane makes of a value of `count` words.
#[inline(always)]
fn updated(op: Pure, (old, count): (u64, usize), operands: &[Source], lane: usize) -> u64 {
    let value = |first: usize| (0..count).map(|word| u64::from(operands[first + word].lane(lane)) << (32 * word)).sum();
    match op {
        Pure::Single(SingleOp::Add) => sum(old as u32, operands[0].lane(lane)).into(),
        Pure::Single(SingleOp::AddIn(Mode::FLUSHING)) => flushing_sum(old as u32, operands[0].lane(lane)).into(),
        Pure::Atomic(AtomicOp::CompareSwap | AtomicOp::CompareSwapLong) if old == value(0) => value(count),
        Pure::Atomic(AtomicOp::CompareSwap | AtomicOp::CompareSwapLong) => old,
        _ => {
            let (mut inputs, mut new) = ([0; MAX_WORDS], [0; 2]);
            (inputs[0], inputs[1]) = (old as u32, (old >> 32) as u32);
            inputs[count..].iter_mut().zip(operands).for_each(|(input, source)| *input = source.lane(lane));
            op.evaluate(&inputs, &mut new);
            u64::from(new[0]) | u64::from(new[1]) << 32
        }
    }
}

/// Adds one term at each lane's place in shared memory, as a histogram does.
#[inline(always)]
fn count(bytes: Bytes, low_words: &Row, least: u32, term: u32, lanes: Mask) {
    for (warp, lanes) in lanes.warps() {
        if lanes == u32::MAX {
            bytes.add_at_each(&low_words.0[warp], least, term);
            continue;
        }
        each_of(lanes, |lane| {
            let offset = low_words.0[warp][lane].wrapping_sub(least) as usize;
            bytes.set(offset, bytes.get::<u32>(offset).wrapping_add(term));
        });
    }
}
