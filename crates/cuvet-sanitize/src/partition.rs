//! A value for each of some lanes, kept as few sets of lanes that share one.

use cuvet_engine::Mask;
use smallvec::SmallVec;

#[derive(Clone, Debug)]
pub(crate) struct Partition<T>(SmallVec<[(Mask, T); 1]>);

impl<T> Default for Partition<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T: Clone + PartialEq> Partition<T> {
    /// The value, if all of `lanes` are known to share it.
    #[inline]
    pub(crate) fn common(&self, lanes: Mask) -> Option<&T> {
        self.0.iter().find(|(held, _)| (lanes - *held).is_empty()).map(|(_, value)| value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Mask, &T)> {
        self.0.iter().map(|(lanes, value)| (*lanes, value))
    }

    pub(crate) fn lane(&self, lane: usize) -> Option<&T> {
        self.0.iter().find(|(held, _)| held.contains(lane)).map(|(_, value)| value)
    }

    /// `lanes` by value, with `None` for those that have none.
    pub(crate) fn parts(&self, lanes: Mask) -> SmallVec<[(Mask, Option<T>); 2]> {
        if let Some(value) = self.common(lanes).filter(|_| !lanes.is_empty()) {
            return smallvec::smallvec![(lanes, Some(value.clone()))];
        }
        let held = self.0.iter().map(|(held, value)| (*held & lanes, Some(value.clone())));
        let absent = self.0.iter().fold(lanes, |absent, (held, _)| absent - *held);
        held.chain([(absent, None)]).filter(|(lanes, _)| !lanes.is_empty()).collect()
    }

    #[inline]
    pub(crate) fn set(&mut self, lanes: Mask, value: T) {
        if self.0.is_empty() {
            return self.0.push((lanes, value));
        }
        if let [(held, old)] = &mut self.0[..] {
            if *old == value {
                return *held |= lanes;
            }
            if (*held - lanes).is_empty() {
                return (*held, *old) = (lanes, value);
            }
        }
        self.remove(lanes);
        match self.0.iter_mut().find(|(_, old)| *old == value) {
            Some((held, _)) => *held |= lanes,
            None => self.0.push((lanes, value)),
        }
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub(crate) fn remove(&mut self, lanes: Mask) {
        if self.0.iter().all(|(held, _)| (*held - lanes).is_empty()) {
            return self.clear();
        }
        self.0.retain(|(held, _)| {
            *held -= lanes;
            !held.is_empty()
        });
    }
}
