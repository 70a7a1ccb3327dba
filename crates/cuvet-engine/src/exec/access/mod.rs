//! Loads, stores and atomics. Each takes the cheapest way that its addresses allow: one access for all lanes, runs
//! of neighbouring lanes, a gather after one bounds check, or lane by lane, which is also where faults are found.
//!
//! An access is checked against its allocation or its block's shared memory, not against the variable that it is in.

mod atomic;
mod bulk;
mod direct;
mod footprint;
mod last_word;
mod local;
mod runs;
mod single;
mod tracked;
mod transfer;

use cuvet_device::memory::Strong;
use cuvet_ir::{Access, Space, WARP_SIZE};

use super::{Done, StepContext};
use crate::lanes::{Mask, Slot};
use crate::state::{Patterns, Regions, Spot, Step};
pub(super) use direct::direct;
use footprint::Footprint;
pub(super) use single::first_word;

/// As many words as one access can move.
type Words = [u32; 8];

impl StepContext<'_, '_> {
    #[inline]
    pub(super) fn load(&mut self, access: &Access, step: &Step) -> Done {
        if !step.polls {
            return self.load_lanes(access, step);
        }
        self.poll(access, step, |cx| cx.load_lanes(access, step))
    }

    /// Runs `read`, and tells the watchdog what it saw where.
    fn poll(&mut self, access: &Access, step: &Step, read: impl FnOnce(&mut Self) -> Done) -> Done {
        let digest = |cx: &Self, slots: &[u32]| {
            let digests = slots.iter().map(|&slot| cx.regs.slot(slot).digest(&cx.regs.executing.lanes, cx.regs.layout));
            digests.fold(0, |all: u64, digest| all.rotate_left(17) ^ digest)
        };
        let spot = self.spot(access, step, self.regs.lanes().first());
        let addresses = digest(self, &step.src[..1]);
        let may_be_barrier = spot.space == Space::Shared && access.bytes == 8 && access.order.scope().is_some();
        for (warp, lanes) in self.regs.lanes().warps() {
            let address = || self.spot(access, step, warp * WARP_SIZE + lanes.trailing_zeros() as usize).address as u32;
            self.threads.watchdog.polled_barriers[warp] = may_be_barrier.then(address);
        }
        read(self)?;
        self.threads.watchdog.polled(addresses.rotate_left(31) ^ digest(self, &step.dst));
        self.threads.watchdog.polled_global |= spot.space == Space::Global;
        if spot.space == Space::Global && self.threads.watchdog.counter != Some(spot.address) {
            let region = self.regions.find(self.env.run.view, spot.address);
            self.threads.watchdog.polled_host |=
                region.is_some_and(|region| region.allocation.kind().is_host_visible());
        }
        Ok(())
    }

    fn load_lanes(&mut self, access: &Access, step: &Step) -> Done {
        if let Some(spot) = self.common_spot(access, step) {
            return self.load_common(access, step, spot);
        }
        for exact in [false, true] {
            match self.footprint(access, step, exact) {
                Some(Footprint { spot, width: 0, .. }) => return self.load_common(access, step, spot),
                Some(footprint) if self.gather(access, step, &footprint) => return Ok(()),
                _ => {}
            }
        }
        for lane in self.regs.lanes().iter() {
            let strong = self.strong(access, step, || Mask::only(lane));
            let words = self.load_one(access, lane, self.spot(access, step, lane), strong)?;
            let rows = self.regs.scratch.results.iter_mut().take(step.dst.len());
            rows.zip(words).for_each(|(row, word)| row.set_lane(lane, word));
        }
        self.regs.commit_all(&step.dst);
        Ok(())
    }

    #[inline]
    fn load_common(&mut self, access: &Access, step: &Step, spot: Spot) -> Done {
        if spot.space == Space::Local {
            return self.load_local(access, step, spot);
        }
        let strong = self.strong(access, step, || self.regs.lanes());
        let words = self.load_one(access, self.regs.lanes().first(), spot, strong)?;
        step.dst.iter().zip(words).for_each(|(&slot, word)| self.regs.put_uniform(slot, word));
        Ok(())
    }

    #[inline(always)]
    fn load_one(&mut self, access: &Access, lane: usize, spot: Spot, strong: Option<Strong>) -> Done<Words> {
        self.read(lane, spot, (access.bytes, access.signed), strong)
            .or_else(|trap| self.access_last_word(trap, (access, lane, spot), strong, None))
    }

    pub(super) fn store(&mut self, access: &Access, step: &Step) -> Done {
        let data = &step.src[access.space.address_words()..];
        let backward = self.env.run.schedule.backward;
        if let Some(spot) = self.common_spot(access, step) {
            return self.store_common(access, step, data, spot);
        }
        for exact in [false, true] {
            match self.footprint(access, step, exact) {
                Some(Footprint { spot, width: 0, .. }) => return self.store_common(access, step, data, spot),
                Some(footprint) if !backward && self.scatter(access, step, data, &footprint) => return Ok(()),
                _ => {}
            }
        }
        self.each_lane(|cx, lane| {
            let strong = cx.strong(access, step, || Mask::only(lane));
            cx.write(lane, cx.spot(access, step, lane), access.bytes, &cx.words(data, lane), strong)
        })
    }

    fn store_common(&mut self, access: &Access, step: &Step, data: &[u32], spot: Spot) -> Done {
        if spot.space == Space::Local {
            return self.store_local(access, data, spot);
        }
        let first = self.regs.lanes().first();
        let winner = if self.env.run.schedule.backward { first } else { self.regs.lanes().last() };
        let strong = self.strong(access, step, || self.regs.lanes());
        self.write(first, spot, access.bytes, &self.words(data, winner), strong)
    }

    /// Calls `act` for each executing lane, in the schedule's order.
    fn each_lane(&mut self, mut act: impl FnMut(&mut Self, usize) -> Done) -> Done {
        if self.env.run.schedule.backward {
            let lanes: Vec<usize> = self.regs.lanes().iter().collect();
            return lanes.into_iter().rev().try_for_each(|lane| act(self, lane));
        }
        self.regs.lanes().iter().try_for_each(|lane| act(self, lane))
    }

    #[inline]
    fn words(&self, slots: &[u32], lane: usize) -> Words {
        let mut words = Words::default();
        let slots = slots.iter().map(|&slot| self.regs.slot(slot));
        words.iter_mut().zip(slots).for_each(|(word, slot)| *word = Slot::lane(slot, lane, self.regs.layout));
        words
    }

    #[inline]
    fn count_write(&mut self, space: Space) {
        self.threads.watchdog.writes += 1;
        self.threads.watchdog.global_stores += u64::from(space == Space::Global);
    }
}

/// Widens the low `bytes` (1 or 2) of a word.
#[inline(always)]
fn extend(word: u32, bytes: u8, signed: bool) -> u32 {
    let spare = 32 - 8 * u32::from(bytes);
    if signed { ((word << spare) as i32 >> spare) as u32 } else { word << spare >> spare }
}
