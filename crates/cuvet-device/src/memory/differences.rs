//! Compares what two runs of one launch have left.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::layer::{Mirror, PAGE};
use super::{AllocationView, Kind, View};
use crate::parallel;

/// Fewer chunks are not worth a second thread.
const PARALLEL_FROM: usize = 4;

/// The pages, in order, that one of `mirrors` has written and in which the views may differ.
fn candidates(
    mirrors: &[Arc<Mirror>],
    (ours, theirs): &(AllocationView, AllocationView),
    threads: usize,
) -> Vec<usize> {
    let differs = |page: usize| {
        let length = PAGE.min(ours.allocation.size as usize - page * PAGE);
        let is_tracked = ours.is_tracked() || theirs.is_tracked();
        is_tracked || !ours.holder(page).equals(theirs.holder(page), page * PAGE, length)
    };
    let chunks: BTreeSet<usize> = mirrors.iter().flat_map(|mirror| mirror.chunks()).collect();
    let chunks = Vec::from_iter(chunks);
    let search = |index: usize| -> Vec<usize> {
        let mut pages: Vec<usize> = mirrors.iter().flat_map(|mirror| mirror.written_in(chunks[index])).collect();
        pages.sort();
        pages.dedup();
        pages.into_iter().filter(|&page| differs(page)).collect()
    };
    parallel::map(chunks.len(), if chunks.len() < PARALLEL_FROM { 1 } else { threads }, search).concat()
}

impl View<'_> {
    /// The addresses at which this view and `other`, both of one snapshot, hold different bytes. Where there were
    /// external writes, what counts is each answer that the runs gave, and not what was left in the end.
    pub fn differences(self, other: View<'_>) -> Vec<Range<u64>> {
        let mut by_address: BTreeMap<u64, Vec<Arc<Mirror>>> = BTreeMap::new();
        for mirror in self.mirrors().into_iter().chain(other.mirrors()) {
            if mirror.allocation.kind != Kind::Private {
                by_address.entry(mirror.allocation.address).or_default().push(mirror);
            }
        }
        let mut found: Vec<Range<u64>> = Vec::new();
        let (mut ours, mut theirs) = ([0; PAGE], [0; PAGE]);
        for mirrors in by_address.into_values() {
            let allocation = &mirrors[0].allocation;
            // What the launch freed, nothing can read.
            if self.memory().find(allocation.address).is_none() {
                continue;
            }
            let regions = (self.region(allocation.clone()), other.region(allocation.clone()));
            let has_outputs = regions.0.is_tracked() && regions.1.is_tracked();
            for start in candidates(&mirrors, &regions, self.threads()).into_iter().map(|page| page * PAGE) {
                let length = PAGE.min(allocation.size as usize - start);
                self.read_own(&regions.0, start / PAGE, &mut ours[..length]);
                other.read_own(&regions.1, start / PAGE, &mut theirs[..length]);
                if !has_outputs && ours[..length] == theirs[..length] {
                    continue;
                }
                let outputs = has_outputs
                    .then(|| [self, other].map(|view| view.outputs(allocation.address + start as u64, length)));
                let differs = |&at: &usize| match outputs.as_ref().map(|[a, b]| (a[at], b[at])) {
                    Some((a, b)) if a.is_some() == b.is_some() => a != b,
                    // One build may leave out a store of the value that is there already.
                    _ => ours[at] != theirs[at],
                };
                for at in (0..length).filter(differs) {
                    let address = allocation.address + (start + at) as u64;
                    match found.last_mut() {
                        Some(last) if last.end == address => last.end += 1,
                        _ => found.push(address..address + 1),
                    }
                }
            }
        }
        found
    }

    fn mirrors(self) -> Vec<Arc<Mirror>> {
        match self {
            View::Real(_) => Vec::new(),
            View::Recorded(snapshot) => snapshot.originals.mirrors(),
            View::Overlay(overlay) => overlay.copies.mirrors(),
        }
    }

    fn threads(self) -> usize {
        match self {
            View::Real(_) => 1,
            View::Recorded(snapshot) => snapshot.threads,
            View::Overlay(overlay) => overlay.snapshot.threads,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::layer::CHUNK_PAGES;
    use super::super::{Memory, Overlay, Snapshot};
    use super::*;

    #[test]
    fn every_threads_differences_are_found_in_order() {
        let memory = Memory::new();
        let size = 3 * PARALLEL_FROM * CHUNK_PAGES * PAGE - 5;
        let allocation = memory.allocate(size as u64, Kind::Device).unwrap();
        let snapshot = Snapshot::new(&memory).with_threads(3);
        let (changed, untouched) = (Overlay::new(&snapshot), Overlay::new(&snapshot));
        let (region, offsets) = (View::Overlay(&changed).region(allocation.clone()), [9, size / 2, size - 1]);
        let (storage, _) = region.open(true).unwrap();
        region.touch(0, size - 1, true);
        offsets.into_iter().for_each(|offset| storage.write(offset, &[1]));
        let expected = offsets.map(|offset| allocation.address() + offset as u64).map(|at| at..at + 1);
        assert_eq!(View::Overlay(&changed).differences(View::Overlay(&untouched)), expected);
    }
}
