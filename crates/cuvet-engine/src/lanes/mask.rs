//! Sets of a group's lanes.

use std::array::from_fn;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};

use cuvet_ir::matrix::WARPGROUP_WARPS;
use cuvet_ir::{WARP_SIZE, lanes_of};

use super::WARPS;

/// One word for each warp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(align(16))]
pub struct Mask(pub(crate) [u32; WARPS]);

impl Mask {
    /// Its lanes in each four warps that have any.
    pub fn warpgroups(self) -> impl Iterator<Item = Mask> {
        let part = move |group| {
            Mask(std::array::from_fn(|warp| if warp / WARPGROUP_WARPS == group { self.0[warp] } else { 0 }))
        };
        (0..WARPS / WARPGROUP_WARPS).map(part).filter(|lanes| !lanes.is_empty())
    }

    pub const NONE: Mask = Mask([0; WARPS]);

    /// The lanes below `count`.
    pub fn below(count: usize) -> Mask {
        Mask(from_fn(|warp| !u32::MAX.unbounded_shl(count.saturating_sub(warp * WARP_SIZE) as u32)))
    }

    #[inline]
    pub fn in_warp(warp: usize, lanes: u32) -> Mask {
        Mask(from_fn(|other| if other == warp { lanes } else { 0 }))
    }

    #[inline]
    pub fn in_every_warp(lanes: u32) -> Mask {
        Mask([lanes; WARPS])
    }

    #[inline]
    pub fn only(lane: usize) -> Mask {
        Mask::in_warp(lane / WARP_SIZE, 1 << (lane % WARP_SIZE))
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.occupied() == 0
    }

    #[inline]
    pub fn contains(&self, lane: usize) -> bool {
        self.0[lane / WARP_SIZE] >> (lane % WARP_SIZE) & 1 == 1
    }

    #[inline]
    pub fn count(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// The lanes of the warp that `lane` is in.
    #[inline]
    pub fn warp_of(&self, lane: usize) -> u32 {
        self.0[lane / WARP_SIZE]
    }

    /// Lowest first.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..WARPS).flat_map(move |warp| lanes_of(self.0[warp]).map(move |lane| warp * WARP_SIZE + lane))
    }

    /// The lowest lane, or 0 if there is none.
    #[inline]
    pub fn first(&self) -> usize {
        let warp = self.occupied().trailing_zeros() as usize;
        self.0.get(warp).map_or(0, |lanes| warp * WARP_SIZE + lanes.trailing_zeros() as usize)
    }

    /// The highest lane, or 0 if there is none.
    pub fn last(&self) -> usize {
        let warp = self.0.iter().rposition(|&word| word != 0);
        warp.map_or(0, |warp| warp * WARP_SIZE + self.0[warp].ilog2() as usize)
    }

    /// A bit for each warp that has lanes here.
    #[inline(always)]
    pub(crate) fn occupied(&self) -> u32 {
        super::intrinsics::occupied(&self.0)
    }

    /// How many warps have lanes here.
    #[inline(always)]
    pub(crate) fn warp_count(&self) -> u64 {
        count_warps(self.occupied())
    }

    #[inline(always)]
    pub(crate) fn warp_numbers(&self) -> impl Iterator<Item = usize> + use<> {
        lanes_of(self.occupied()).map(|warp| warp % WARPS)
    }

    /// Each warp that has lanes here, with those lanes.
    #[inline(always)]
    pub fn warps(self) -> impl Iterator<Item = (usize, u32)> {
        self.0.into_iter().enumerate().filter(|&(_, lanes)| lanes != 0)
    }

    #[inline(always)]
    pub fn whole_warps(self) -> Mask {
        Mask(self.0.map(|word| if word == 0 { 0 } else { u32::MAX }))
    }

    pub fn filter(self, keep: impl Fn(usize) -> bool) -> Mask {
        let kept = |warp: usize| {
            lanes_of(self.0[warp]).filter(|lane| keep(warp * WARP_SIZE + lane)).map(|lane| 1 << lane).sum()
        };
        Mask(from_fn(kept))
    }

    /// Splits the lanes by the value that `key` gives them.
    pub fn split_by<K: PartialEq>(mut self, key: impl Fn(usize) -> K) -> impl Iterator<Item = (K, Mask)> {
        std::iter::from_fn(move || {
            let value = (!self.is_empty()).then(|| key(self.first()))?;
            let same = self.filter(|lane| key(lane) == value);
            self -= same;
            Some((value, same))
        })
    }
}

/// Of a bit for each warp. Not every x86-64 has an instruction for this.
#[inline(always)]
pub(crate) fn count_warps(warps: u32) -> u64 {
    const OF_NIBBLE: u64 = 0x4332_3221_3221_2110;
    (OF_NIBBLE >> (4 * (warps & 15)) & 15) + (OF_NIBBLE >> (4 * (warps >> 4 & 15)) & 15)
}

impl BitAnd for Mask {
    type Output = Mask;

    #[inline(always)]
    fn bitand(self, other: Mask) -> Mask {
        Mask(from_fn(|warp| self.0[warp] & other.0[warp]))
    }
}

impl BitOr for Mask {
    type Output = Mask;

    #[inline(always)]
    fn bitor(self, other: Mask) -> Mask {
        Mask(from_fn(|warp| self.0[warp] | other.0[warp]))
    }
}

impl Sub for Mask {
    type Output = Mask;

    #[inline(always)]
    fn sub(self, other: Mask) -> Mask {
        Mask(from_fn(|warp| self.0[warp] & !other.0[warp]))
    }
}

impl BitOrAssign for Mask {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Mask) {
        *self = *self | other;
    }
}

impl SubAssign for Mask {
    #[inline(always)]
    fn sub_assign(&mut self, other: Mask) {
        *self = *self - other;
    }
}
