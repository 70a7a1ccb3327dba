//! Questions about a slot's values in some lanes.

use cuvet_ir::WARP_SIZE;
use smallvec::{SmallVec, smallvec};

use super::{Layout, Mask, Row, Slot, Source};

/// How some lanes' values lie, once `bias` has been added to each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spread {
    pub(crate) bias: u32,
    pub(crate) least: u32,
    pub(crate) greatest: u32,
    /// Its lowest bit is the lowest that is not the same in all.
    pub(crate) varying: u32,
}

impl Spread {
    /// `None` if some values would wrap, and others not.
    #[inline(always)]
    fn with_bias(self, bias: u32) -> Option<Spread> {
        let [least, greatest] = [self.least, self.greatest].map(|end| end.wrapping_sub(self.bias).wrapping_add(bias));
        (least <= greatest).then_some(Spread { bias, least, greatest, ..self })
    }
}

impl Slot {
    /// Those of `lanes` in which it is not zero.
    #[inline(always)]
    pub(crate) fn non_zero(&mut self, lanes: &Mask, layout: &Layout) -> Mask {
        if let Some(holding) = self.predicate() {
            return holding & *lanes;
        }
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

    /// The value, if all of `lanes` hold it.
    #[inline]
    pub(crate) fn common(&mut self, lanes: &Mask, layout: &Layout) -> Option<u32> {
        if let Some(value) = self.uniform() {
            return Some(value);
        }
        self.expand(layout);
        let first = self.source().lane(lanes.first());
        let Source::Row(row) = self.source() else { return Some(first) };
        let others = other_than(first, row, &layout.present, layout);
        // The next question is then answered at once. It is mostly about the high word of an address.
        if others.is_empty() {
            self.set_uniform(first);
        }
        (others & *lanes).is_empty().then_some(first)
    }

    #[inline(always)]
    pub(crate) fn spread(&mut self, bias: u32, lanes: &Mask, layout: &Layout) -> Spread {
        let is_whole = *lanes == layout.present;
        if let Some(known) = self.known_spread().filter(|_| is_whole).and_then(|known| known.with_bias(bias)) {
            return known;
        }
        let found = self.find_spread(bias, lanes, layout);
        if is_whole {
            self.keep_spread(found);
        }
        found
    }

    fn find_spread(&mut self, bias: u32, lanes: &Mask, layout: &Layout) -> Spread {
        self.expand(layout);
        let first = self.source().lane(lanes.first());
        let biased = first.wrapping_add(bias);
        let Source::Row(row) = self.source() else {
            return Spread { bias, least: biased, greatest: biased, varying: 0 };
        };
        let [least, greatest, varying] = layout.simd.run(
            &mut (),
            #[inline(always)]
            move |(), simd| simd.spread(&row.0, lanes, first, bias),
        );
        Spread { bias, least, greatest, varying }
    }

    /// For each of `steps`, the lanes whose value is that of the lane before them plus the step. Lane 0 may be any.
    pub(crate) fn following<const N: usize>(&mut self, steps: [u32; N], layout: &Layout) -> [Mask; N] {
        self.expand(layout);
        let Source::Row(row) = self.source() else {
            return steps.map(|step| if step == 0 { layout.present } else { Mask::NONE });
        };
        layout.simd.run(
            &mut (),
            #[inline(always)]
            move |(), simd| {
                let (words, mut gaps, mut found) = (row.0.as_flattened(), Row::default(), [Mask::NONE; N]);
                let pairs = words.iter().zip(&words[1..]);
                gaps.0.as_flattened_mut()[1..].iter_mut().zip(pairs).for_each(|(to, (a, b))| *to = b.wrapping_sub(*a));
                for (warp, gaps) in gaps.0.iter().enumerate().take(layout.warps) {
                    for index in 0..N {
                        found[index].0[warp] = !simd.other_than(steps[index], gaps);
                    }
                }
                found
            },
        )
    }

    /// Almost surely changes when a value does.
    pub(crate) fn digest(&self, lanes: &Mask, layout: &Layout) -> u64 {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let mix = |digest: u64, word: u32| (digest.rotate_left(23) ^ u64::from(word)).wrapping_mul(MIXER);
        if let Some(value) = self.affine() {
            return value.stride.into_iter().fold(mix(0, value.base), mix);
        }
        if let Some(holding) = self.predicate() {
            return (holding & *lanes).0.into_iter().fold(0, mix);
        }
        let Source::Row(row) = self.source() else { return 0 };
        let columns = layout.simd.run(
            &mut (),
            #[inline(always)]
            move |(), simd| {
                let mut columns = [0u32; WARP_SIZE];
                for warp in lanes.warp_numbers() {
                    let words = simd.blend(lanes.0[warp], &row.0[warp], &[0; WARP_SIZE]);
                    for (column, word) in columns.iter_mut().zip(words) {
                        *column = column.wrapping_mul(MIXER as u32).wrapping_add(word);
                    }
                }
                columns
            },
        );
        let pairs = columns.as_chunks().0.iter().map(|&[low, high]| u64::from(low) | u64::from(high) << 32);
        pairs.fold(0, |digest: u64, pair| (digest.rotate_left(23) ^ pair).wrapping_mul(MIXER))
    }
}

fn other_than(value: u32, row: &Row, lanes: &Mask, layout: &Layout) -> Mask {
    layout.simd.run(
        &mut (),
        #[inline(always)]
        move |(), simd| {
            let mut found = *lanes;
            for (found, words) in found.0.iter_mut().zip(&row.0) {
                *found &= simd.other_than(value, words);
            }
            found
        },
    )
}
