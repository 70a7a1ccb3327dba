//! A sparse array whose copies share the chunks that neither has changed.
//!
//! In a chained scan each block's flag holds a clock of all the blocks before it. Whole copies would take memory and time
//! by the square of their number.

use std::sync::Arc;

use rustc_hash::FxHashMap;

const CHUNK: usize = 32;

#[derive(Clone, Debug, Default)]
pub(super) struct SharedArray<T>(FxHashMap<u64, Arc<[T; CHUNK]>>);

impl<T: Clone + Default> SharedArray<T> {
    /// `None` only where it has the default.
    #[inline]
    pub(super) fn get(&self, index: u64) -> Option<&T> {
        Some(&self.0.get(&(index / CHUNK as u64))?[index as usize % CHUNK])
    }

    pub(super) fn get_mut(&mut self, index: u64) -> &mut T {
        &mut Arc::make_mut(self.0.entry(index / CHUNK as u64).or_default())[index as usize % CHUNK]
    }

    pub(super) fn chunks(&self) -> usize {
        self.0.len()
    }

    /// All its items but those that it shares with `other`.
    pub(super) fn beyond<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let is_shared = |key, chunk| other.0.get(key).is_some_and(|theirs| Arc::ptr_eq(chunk, theirs));
        let own: Vec<_> =
            self.0.iter().filter(|&(key, chunk)| !is_shared(key, chunk)).map(|(_, chunk)| chunk).collect();
        own.into_iter().flat_map(|chunk| chunk.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_only_its_changed_chunk_to_itself() {
        let mut first = SharedArray::default();
        (0..1000).for_each(|index| *first.get_mut(index) = index);
        let mut second = first.clone();
        *second.get_mut(500) = 7;
        assert_eq!((first.get(500), second.get(500), second.get(501)), (Some(&500), Some(&7), Some(&501)));
        assert_eq!(second.beyond(&first).count(), CHUNK);
    }
}
