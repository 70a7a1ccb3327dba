//! A set of small numbers that one thread owns, for ranges of a block's shared memory.

use std::ops::Range;

#[derive(Default)]
pub(crate) struct BitSet(Vec<u64>);

/// The words from that of the first bit to that of the last, with the bits wanted in those two. `bits` is not empty.
#[inline(always)]
fn ends(bits: Range<u64>) -> (Range<usize>, u64, u64) {
    let (first, last) = (bits.start, bits.end - 1);
    ((first / 64) as usize..(last / 64) as usize + 1, u64::MAX << (first % 64), u64::MAX >> (63 - last % 64))
}

impl BitSet {
    /// Empties it, with room for the numbers below `count`.
    pub(crate) fn reset(&mut self, count: u64) {
        self.0.clear();
        self.0.resize(count.div_ceil(64) as usize, 0);
    }

    #[inline(always)]
    pub(crate) fn has_all(&self, bits: Range<u64>) -> bool {
        let Some((words, head, tail)) = (!bits.is_empty()).then(|| ends(bits)) else { return true };
        match &self.0[words] {
            [first, middle @ .., last] => {
                middle.iter().fold((first | !head) & (last | !tail), |all, word| all & word) == u64::MAX
            }
            only => only[0] & head & tail == head & tail,
        }
    }

    pub(crate) fn remove(&mut self, bit: u64) {
        self.0[(bit / 64) as usize] &= !(1 << (bit % 64));
    }

    #[inline(always)]
    pub(crate) fn add_all(&mut self, bits: Range<u64>) {
        let Some((words, head, tail)) = (!bits.is_empty()).then(|| ends(bits)) else { return };
        match &mut self.0[words] {
            [first, middle @ .., last] => {
                (*first, *last) = (*first | head, *last | tail);
                middle.fill(u64::MAX);
            }
            only => only[0] |= head & tail,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn it_has_what_was_added(ranges in proptest::collection::vec((0..200u64, 0..200u64), 1..6)) {
            let (mut set, mut expected) = (BitSet::default(), [false; 400]);
            set.reset(400);
            for (start, length) in ranges {
                let bits = &mut expected[start as usize..][..length as usize];
                proptest::prop_assert_eq!(set.has_all(start..start + length), bits.iter().all(|&bit| bit));
                bits.fill(true);
                set.add_all(start..start + length);
                proptest::prop_assert!((0..400).all(|bit| set.has_all(bit..bit + 1) == expected[bit as usize]));
            }
        }
    }
}
