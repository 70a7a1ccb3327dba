//! Which addresses an instruction's lanes touch.

use cuvet_ir::Access;

use super::{Spot, StepContext};
use crate::lanes::Affine;
use crate::state::Step;

/// Aligned addresses from `spot` to `width` bytes above it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    pub(super) spot: Spot,
    pub(super) width: u32,
    /// The value of the address's low word that leads to `spot`.
    pub(super) least: u32,
}

impl StepContext<'_, '_> {
    #[inline]
    pub(super) fn spot(&self, access: &Access, step: &Step, lane: usize) -> Spot {
        let high = if access.space.address_words() == 2 { self.regs.lane(step.src[1], lane) } else { 0 };
        Spot::new(access, self.regs.lane(step.src[0], lane), high)
    }

    /// The address, if it is known to be the same in every lane.
    #[inline(always)]
    pub(super) fn common_spot(&self, access: &Access, step: &Step) -> Option<Spot> {
        let low = self.regs.scalar(step.src[0])?;
        let high = if access.space.address_words() == 2 { self.regs.scalar(step.src[1])? } else { 0 };
        Some(Spot::new(access, low, high))
    }

    /// If `exact`, that of the executing lanes. Otherwise that of the whole group, if it is known at no cost.
    #[inline(always)]
    pub(super) fn footprint(&mut self, access: &Access, step: &Step, exact: bool) -> Option<Footprint> {
        let regs = &mut self.regs;
        let is_wide = access.space.address_words() == 2;
        // A short address wraps, so its register may well be negative.
        let bias = if is_wide { 0 } else { access.offset as u32 };
        let (least, greatest, varying_bits, high) = if exact {
            let lanes = &regs.executing.lanes;
            let high = if is_wide { regs.slots[step.src[1] as usize].common(lanes, regs.layout)? } else { 0 };
            let spread = regs.slots[step.src[0] as usize].spread(bias, lanes, regs.layout);
            (spread.least, spread.greatest, spread.varying, high)
        } else {
            let low = regs.slot(step.src[0]).affine()?.plus(Affine::uniform(bias));
            let high = if is_wide { regs.slot(step.src[1]).uniform()? } else { 0 };
            let (least, greatest) = low.bounds(false, regs.layout)?;
            (least as u32, greatest as u32, Affine { base: 0, ..low }.low_bits(), high)
        };
        let (width, least) = (greatest - least, least.wrapping_sub(bias));
        let spot = Spot::new(access, least, high);
        let is_aligned = (spot.address as u32 | varying_bits) & (u32::from(access.bytes) - 1) == 0;
        is_aligned.then_some(Footprint { spot, width, least })
    }
}
