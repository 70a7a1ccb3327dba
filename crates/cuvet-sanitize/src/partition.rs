//! A value for each of some lanes, kept as few sets of lanes that share one.

use cuvet_engine::Mask;
use smallvec::SmallVec;

#[derive(Clone, Debug)]
pub(crate) struct Partition<T> {
    /// The first part, which is mostly the only one. It has no lanes only if no part has.
    lanes: Mask,
    value: Option<T>,
    others: Vec<(Mask, T)>,
}

impl<T> Default for Partition<T> {
    fn default() -> Self {
        Self { lanes: Mask::NONE, value: None, others: Vec::new() }
    }
}

impl<T: Clone + PartialEq> Partition<T> {
    /// The value, if all of `lanes` are known to share it.
    #[inline(always)]
    pub(crate) fn common(&self, lanes: Mask) -> Option<&T> {
        if (lanes - self.lanes).is_empty() {
            return self.value.as_ref();
        }
        self.others.iter().find(|(held, _)| (lanes - *held).is_empty()).map(|(_, value)| value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Mask, &T)> {
        let others = self.others.iter().map(|(lanes, value)| (*lanes, value));
        self.value.iter().map(|value| (self.lanes, value)).chain(others)
    }

    /// The value that these lanes have, and no others.
    pub(crate) fn own_mut(&mut self, lanes: Mask) -> Option<&mut T> {
        let others = self.others.iter_mut().map(|(lanes, value)| (*lanes, value));
        let mut all = self.value.iter_mut().map(|value| (self.lanes, value)).chain(others);
        all.find(|(held, _)| *held == lanes).map(|(_, value)| value)
    }

    pub(crate) fn lane(&self, lane: usize) -> Option<&T> {
        self.iter().find(|(held, _)| held.contains(lane)).map(|(_, value)| value)
    }

    /// `lanes` by value, with `None` for those that have none.
    pub(crate) fn parts(&self, lanes: Mask) -> SmallVec<[(Mask, Option<T>); 2]> {
        if let Some(value) = self.common(lanes).filter(|_| !lanes.is_empty()) {
            return smallvec::smallvec![(lanes, Some(value.clone()))];
        }
        let held = self.iter().map(|(held, value)| (held & lanes, Some(value.clone())));
        let absent = self.iter().fold(lanes, |absent, (held, _)| absent - held);
        held.chain([(absent, None)]).filter(|(lanes, _)| !lanes.is_empty()).collect()
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, lanes: Mask, value: T) {
        if self.is_within(lanes) {
            (self.lanes, self.value) = (lanes, Some(value));
        } else {
            self.set_some(lanes, value);
        }
    }

    #[inline(always)]
    fn is_within(&self, lanes: Mask) -> bool {
        self.others.is_empty() && (self.lanes - lanes).is_empty()
    }

    #[inline(never)]
    fn set_some(&mut self, lanes: Mask, value: T) {
        if !self.others.is_empty() || self.value.as_ref() != Some(&value) {
            self.remove(lanes);
        }
        if self.value.as_ref().is_none_or(|first| *first == value) {
            return (self.lanes, self.value) = (self.lanes | lanes, Some(value));
        }
        match self.others.iter_mut().find(|(_, old)| *old == value) {
            Some((held, _)) => *held |= lanes,
            None => self.others.push((lanes, value)),
        }
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        (self.lanes, self.value) = (Mask::NONE, None);
        self.others.clear();
    }

    #[inline]
    pub(crate) fn remove(&mut self, lanes: Mask) {
        if self.is_within(lanes) {
            return self.clear();
        }
        self.lanes -= lanes;
        self.others.retain_mut(|(held, _)| {
            *held -= lanes;
            !held.is_empty()
        });
        if self.lanes.is_empty() {
            let next = (!self.others.is_empty()).then(|| self.others.remove(0));
            (self.lanes, self.value) = next.map_or((Mask::NONE, None), |(lanes, value)| (lanes, Some(value)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn each_lane_has_the_value_that_it_was_last_given(
            changes in proptest::collection::vec((1..16u32, proptest::option::of(0..3u8)), 1..12),
        ) {
            let (mut partition, mut expected) = (Partition::default(), [None; 4]);
            for (lanes, value) in changes {
                let lanes = Mask::in_warp(0, lanes);
                match value {
                    Some(value) => partition.set(lanes, value),
                    None => partition.remove(lanes),
                }
                lanes.iter().for_each(|lane| expected[lane] = value);
                proptest::prop_assert_eq!([0, 1, 2, 3].map(|lane| partition.lane(lane).copied()), expected);
                proptest::prop_assert_eq!(partition.common(lanes).copied(), value);
            }
        }
    }
}
