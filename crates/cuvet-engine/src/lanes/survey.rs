//! Questions about a slot's values in some lanes.

use std::array::from_fn;

use cuvet_ir::{WARP_SIZE, Warp};
use smallvec::{SmallVec, smallvec};

use super::{LANE_BITS, Layout, Mask, Row, Slot, Source};

impl Slot {
    /// Those of `lanes` in which it is not zero.
    #[inline(always)]
    pub(crate) fn non_zero(&mut self, lanes: &Mask, layout: &Layout) -> Mask {
        self.expand(layout);
        match self.source() {
            Source::Uniform(0) => Mask::NONE,
            Source::Uniform(_) => *lanes,
            Source::Row(row) => other_than(0, row, lanes, layout),
        }
    }

    /// Each value, with the lanes that hold it.
    #[inline]
    pub(crate) fn split(&mut self, mut lanes: Mask, layout: &Layout) -> SmallVec<[(u32, Mask); 2]> {
        self.expand(layout);
        let row = match self.source() {
            Source::Uniform(value) => return smallvec![(value, lanes)],
            Source::Row(row) => row,
        };
        let mut parts = SmallVec::new();
        while !lanes.is_empty() {
            let value = row.lane(lanes.first());
            let others = other_than(value, row, &lanes, layout);
            parts.push((value, std::mem::replace(&mut lanes, others) - others));
        }
        parts
    }

    /// Of the values plus `bias`: the least, the greatest, and the bits that are not the same in all.
    pub(crate) fn spread(&mut self, bias: u32, lanes: &Mask, layout: &Layout) -> (u32, u32, u32) {
        self.expand(layout);
        let first = self.source().lane(lanes.first()).wrapping_add(bias);
        let Source::Row(row) = self.source() else { return (first, first, 0) };
        layout.simd.run(
            &mut (),
            &mut (),
            #[inline(always)]
            |(), ()| {
                let (mut least, mut greatest, mut varying) = ([first; WARP_SIZE], [first; WARP_SIZE], [0; WARP_SIZE]);
                for (warp, lanes) in lanes.warps() {
                    for lane in 0..WARP_SIZE {
                        let word = row.0[warp][lane].wrapping_add(bias);
                        let word = if lanes & LANE_BITS[lane] == 0 { first } else { word };
                        least[lane] = least[lane].min(word);
                        greatest[lane] = greatest[lane].max(word);
                        varying[lane] |= word ^ first;
                    }
                }
                let any = varying.into_iter().fold(0, |any, bits| any | bits);
                (least.into_iter().fold(first, u32::min), greatest.into_iter().fold(first, u32::max), any)
            },
        )
    }

    /// Almost surely changes when a value does.
    pub(crate) fn digest(&self, lanes: &Mask) -> u64 {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let mix = |digest: u64, word: u32| (digest.rotate_left(23) ^ u64::from(word)).wrapping_mul(MIXER);
        if let Some(value) = self.affine() {
            return value.stride.into_iter().fold(mix(0, value.base), mix);
        }
        let Source::Row(row) = self.source() else { return 0 };
        let columns = lanes.warps().fold([0; WARP_SIZE], |columns: Warp, (warp, lanes)| {
            let word = |lane: usize| if lanes & LANE_BITS[lane] == 0 { 0 } else { row.0[warp][lane] };
            from_fn(|lane| columns[lane].wrapping_mul(MIXER as u32).wrapping_add(word(lane)))
        });
        columns.into_iter().fold(0, mix)
    }
}

fn other_than(value: u32, row: &Row, lanes: &Mask, layout: &Layout) -> Mask {
    let mut found = Mask::NONE;
    layout.simd.run(
        &mut found,
        &mut (),
        #[inline(always)]
        |found, ()| {
            for (warp, lanes) in lanes.warps() {
                let bits = row.0[warp].iter().zip(&LANE_BITS).map(|(&word, &bit)| if word == value { 0 } else { bit });
                found.0[warp] = lanes & bits.fold(0, |mask, bit| mask | bit);
            }
        },
    );
    found
}
