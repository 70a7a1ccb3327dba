//! Which addresses an instruction's lanes touch.

use cuvet_ir::address_map::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use cuvet_ir::{Access, Space};

use super::Context;
use crate::lanes::Affine;
use crate::prepare::Step;

/// An address in a space other than the generic one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spot {
    pub(super) space: Space,
    pub(super) address: u64,
}

impl Spot {
    #[inline(always)]
    pub(super) fn new(access: &Access, low: u32, high: u32) -> Spot {
        if access.space.address_words() == 1 {
            return Spot { space: access.space, address: low.wrapping_add_signed(access.offset).into() };
        }
        let address = (u64::from(low) | u64::from(high) << 32).wrapping_add_signed(access.offset.into());
        if access.space == Space::Generic { Spot::generic(address) } else { Spot { space: Space::Global, address } }
    }

    #[inline(always)]
    pub(super) fn generic(address: u64) -> Spot {
        let within = address & u64::from(u32::MAX);
        match address - within {
            SHARED_WINDOW => Spot { space: Space::Shared, address: within },
            LOCAL_WINDOW => Spot { space: Space::Local, address: within },
            PARAM_WINDOW => Spot { space: Space::Param, address: within },
            _ => Spot { space: Space::Global, address },
        }
    }
}

/// `None` for the constant banks, which have no window.
#[inline(always)]
pub(crate) fn generic_address(access: &Access, low: u32, high: u32) -> Option<u64> {
    let Spot { space, address } = Spot::new(access, low, high);
    match space {
        Space::Global | Space::Generic => Some(address),
        Space::Shared => Some(SHARED_WINDOW + address),
        Space::Local => Some(LOCAL_WINDOW + address),
        Space::Param => Some(PARAM_WINDOW + address),
        Space::Constant | Space::Table(_) => None,
    }
}

/// Aligned addresses from `spot` to `width` bytes above it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    pub(super) spot: Spot,
    pub(super) width: u32,
    /// The value of the address's low word that leads to `spot`.
    pub(super) least: u32,
}

impl Context<'_, '_> {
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
            let (least, greatest, varying_bits) = regs.slots[step.src[0] as usize].spread(bias, lanes, regs.layout);
            (least, greatest, varying_bits, high)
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
