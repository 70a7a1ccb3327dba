//! Compares what two runs of one launch have left.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use super::layer::{Mirror, PAGE};
use super::{AllocationView, Kind, View};

/// Fewer pages are not worth a thread.
const PAGES_FOR_A_THREAD: usize = 2048;

/// Those of `pages` in which the views differ.
fn unequal(pages: &[usize], (ours, theirs): &(AllocationView, AllocationView), threads: usize) -> Vec<usize> {
    let search = |pages: &[usize]| -> Vec<usize> {
        let differs = |&page: &usize| {
            let length = PAGE.min(ours.allocation.size as usize - page * PAGE);
            !ours.holder(page).equals(theirs.holder(page), page * PAGE, length)
        };
        pages.iter().copied().filter(differs).collect()
    };
    let mut shares = pages.chunks(pages.len().div_ceil(threads.max(1)).max(PAGES_FOR_A_THREAD));
    let first = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let spawn = |share| (share, thread::Builder::new().spawn_scoped(scope, move || search(share)));
        let (helpers, mut found): (Vec<_>, _) = (shares.map(spawn).collect(), search(first));
        for (share, helper) in helpers {
            found.extend(helper.ok().and_then(|helper| helper.join().ok()).unwrap_or_else(|| search(share)));
        }
        found
    })
}

impl View<'_> {
    /// The addresses at which this view and `other`, both of one snapshot, hold different bytes. Where there were
    /// external writes, what counts is each answer that the runs gave, and not what was left in the end.
    pub fn differences(self, other: View<'_>) -> Vec<Range<u64>> {
        let mut pages = BTreeMap::new();
        for mirror in self.mirrors().into_iter().chain(other.mirrors()) {
            if mirror.allocation.kind != Kind::Private {
                let entry = pages.entry(mirror.allocation.address).or_insert((mirror.allocation.clone(), Vec::new()));
                entry.1.extend(mirror.written_pages());
            }
        }
        let mut found: Vec<Range<u64>> = Vec::new();
        let (mut ours, mut theirs) = ([0; PAGE], [0; PAGE]);
        for (allocation, mut pages) in pages.into_values() {
            // What the launch freed, nothing can read.
            if self.memory().find(allocation.address).is_none() {
                continue;
            }
            pages.sort_unstable();
            pages.dedup();
            let regions = (self.region(allocation.clone()), other.region(allocation.clone()));
            let has_outputs = regions.0.is_tracked() && regions.1.is_tracked();
            if !regions.0.is_tracked() && !regions.1.is_tracked() {
                pages = unequal(&pages, &regions, self.threads());
            }
            for start in pages.into_iter().map(|page| page * PAGE) {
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
    use super::super::{Memory, Overlay, Snapshot};
    use super::*;

    #[test]
    fn every_threads_differences_are_found_in_order() {
        let memory = Memory::new();
        let size = 3 * PAGES_FOR_A_THREAD * PAGE - 5;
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
