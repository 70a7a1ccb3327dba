//! Questions about a slot's values in some lanes.

use cuvet_ir::WARP_SIZE;
use smallvec::{SmallVec, smallvec};

use super::{Executing, Layout, Mask, Row, Slot, Source};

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

    /// Of the values plus `bias`: the least, the greatest, and the bits that are not the same in all.
    pub(crate) fn spread(&mut self, bias: u32, lanes: &Mask, layout: &Layout) -> (u32, u32, u32) {
        self.expand(layout);
        let first = self.source().lane(lanes.first());
        let biased = first.wrapping_add(bias);
        let Source::Row(row) = self.source() else { return (biased, biased, 0) };
        layout.simd.run(
            &mut (),
            #[inline(always)]
            move |(), simd| {
                // Idle lanes are replaced first, since one plain loop is what compilers vectorise best.
                let (mut blended, span) = (None::<Row>, Executing::new(*lanes).span());
                if lanes.0[span.clone()].iter().any(|&lanes| lanes != u32::MAX) {
                    let blended = blended.insert(row.clone());
                    for warp in span.clone() {
                        blended.0[warp] = simd.blend(lanes.0[warp], &row.0[warp], &[first; WARP_SIZE]);
                    }
                }
                let words = std::hint::black_box(blended.as_ref().unwrap_or(row)).0[span].as_flattened();
                words
                    .iter()
                    .map(|word| word.wrapping_add(bias))
                    .fold((biased, biased, 0), |(least, greatest, varying), word| {
                        (least.min(word), greatest.max(word), varying | word ^ biased)
                    })
            },
        )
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
