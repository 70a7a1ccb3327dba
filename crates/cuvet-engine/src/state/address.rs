//! Resolves an instruction's address words to a state space, by the windows of the address map.

use cuvet_ir::address_map::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use cuvet_ir::{Access, Space};

use crate::lanes::{Affine, Layout, Mask, Slot};

/// An address in a space other than the generic one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    pub(crate) space: Space,
    pub(crate) address: u64,
}

impl Spot {
    #[inline(always)]
    pub(crate) fn new(access: &Access, low: u32, high: u32) -> Spot {
        if access.space.address_words() == 1 {
            return Spot { space: access.space, address: low.wrapping_add_signed(access.offset).into() };
        }
        let address = (u64::from(low) | u64::from(high) << 32).wrapping_add_signed(access.offset.into());
        if access.space == Space::Generic { Spot::generic(address) } else { Spot { space: Space::Global, address } }
    }

    #[inline(always)]
    pub(crate) fn generic(address: u64) -> Spot {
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

/// The least and the greatest generic address of `lanes`, if they share their high word. `words` are the address's slots.
#[inline(always)]
pub(crate) fn extent_of(
    access: &Access,
    (slots, words): (&mut [Slot], &[u32]),
    lanes: &Mask,
    layout: &Layout,
) -> Option<(u64, u64)> {
    let is_wide = access.space.address_words() == 2;
    let high = if is_wide { slots[words[1] as usize].common(lanes, layout)? } else { 0 };
    let (low, bias) = (&mut slots[words[0] as usize], if is_wide { 0 } else { access.offset as u32 });
    let whole = low.affine().filter(|low| low.constant().is_some() || *lanes == layout.present);
    let (least, greatest) = match whole.and_then(|low| low.plus(Affine::uniform(bias)).bounds(false, layout)) {
        Some((least, greatest)) => (least as u32, greatest as u32),
        None => Some(low.spread(bias, lanes, layout)).map(|spread| (spread.least, spread.greatest))?,
    };
    let first = generic_address(access, least.wrapping_sub(bias), high)?;
    Some((first, first.checked_add((greatest - least).into())?))
}
