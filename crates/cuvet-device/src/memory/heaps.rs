//! The program's own pools and their pieces, as it describes them through NVTX's memory annotations.

use std::collections::BTreeMap;
use std::ops::Range;

use cuvet_debuginfo::CallSite;

#[derive(Clone, Debug, Default)]
pub struct Heaps {
    heaps: Vec<Heap>,
    last_handle: u64,
}

#[derive(Clone, Debug)]
struct Heap {
    handle: u64,
    range: Range<u64>,
    /// By address. A freed piece stays until another takes any of its bytes.
    pieces: BTreeMap<u64, HeapPiece>,
}

/// What NVTX calls a region.
#[derive(Clone, Debug)]
pub struct HeapPiece {
    pub range: Range<u64>,
    pub allocated: CallSite,
    pub freed: Option<CallSite>,
}

/// An access to a pool that leaves its live pieces.
#[derive(Clone, Debug)]
pub struct Stray {
    /// The first byte that is out of bounds, or freed.
    pub address: u64,
    /// The piece that it was meant for, or else the closest.
    pub piece: Option<HeapPiece>,
}

impl Stray {
    pub fn is_use_after_free(&self) -> bool {
        self.piece.as_ref().is_some_and(|piece| piece.freed.is_some() && piece.range.contains(&self.address))
    }
}

impl Heap {
    fn piece_below(&self, address: u64) -> Option<&HeapPiece> {
        self.pieces.range(..=address).next_back().map(|(_, piece)| piece)
    }

    fn piece_at(&self, address: u64) -> Option<&HeapPiece> {
        self.piece_below(address).filter(|piece| piece.range.contains(&address))
    }

    fn insert(&mut self, piece: HeapPiece) {
        let first = self.piece_at(piece.range.start).map_or(piece.range.start, |older| older.range.start);
        self.pieces.extract_if(first..piece.range.end, |_, _| true).for_each(drop);
        self.pieces.insert(piece.range.start, piece);
    }
}

impl Heaps {
    pub fn is_empty(&self) -> bool {
        self.heaps.is_empty()
    }

    /// Gives the pool's handle, which is never 0.
    pub fn add(&mut self, range: Range<u64>) -> u64 {
        self.last_handle += 1;
        self.heaps.push(Heap { handle: self.last_handle, range, pieces: BTreeMap::new() });
        self.last_handle
    }

    pub fn remove(&mut self, handle: u64) {
        self.heaps.retain(|heap| heap.handle != handle);
    }

    /// Frees every piece of the pool.
    pub fn reset(&mut self, handle: u64, site: &CallSite) {
        let pieces =
            self.heaps.iter_mut().filter(|heap| heap.handle == handle).flat_map(|heap| heap.pieces.values_mut());
        pieces.for_each(|piece| _ = piece.freed.get_or_insert_with(|| site.clone()));
    }

    /// With the handle 0, which stands for the whole process, the piece goes to the innermost pool around it.
    pub fn allocate(&mut self, handle: u64, range: Range<u64>, site: &CallSite) {
        let handle = if handle == 0 { self.around(range.start).map_or(0, |heap| heap.handle) } else { handle };
        if let Some(heap) = self.heaps.iter_mut().find(|heap| heap.handle == handle).filter(|_| !range.is_empty()) {
            heap.insert(HeapPiece { range, allocated: site.clone(), freed: None });
        }
    }

    /// Gives the piece that starts where `range` does its new size.
    pub fn resize(&mut self, range: Range<u64>) {
        if let Some(heap) = self.with_live_piece(range.start) {
            heap.insert(HeapPiece { range: range.clone(), ..heap.pieces[&range.start].clone() });
        }
    }

    pub fn free(&mut self, address: u64, site: &CallSite) {
        if let Some(piece) = self.with_live_piece(address).and_then(|heap| heap.pieces.get_mut(&address)) {
            piece.freed = Some(site.clone());
        }
    }

    /// A pool that lies in a piece of another is the younger one.
    fn with_live_piece(&mut self, start: u64) -> Option<&mut Heap> {
        self.heaps.iter_mut().rfind(|heap| heap.pieces.get(&start).is_some_and(|piece| piece.freed.is_none()))
    }

    fn around(&self, address: u64) -> Option<&Heap> {
        self.heaps.iter().rfind(|heap| heap.range.contains(&address))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.around(address).is_some()
    }

    /// What is wrong with a kernel's access to `bytes`. `pointer` is the argument that its address came from, if known.
    pub fn stray(&self, bytes: Range<u64>, pointer: Option<u64>) -> Option<Stray> {
        let heap = self.around(bytes.start)?;
        let holder = heap.piece_at(bytes.start);
        // A pointer to the end of one piece may be the start of the next.
        let is_end = |pointer: &u64| holder.is_some_and(|piece| piece.freed.is_none() && piece.range.end == *pointer);
        let meant = pointer.filter(|pointer| !is_end(pointer)).and_then(|pointer| heap.piece_at(pointer));
        let piece = meant.or(heap.piece_below(bytes.start)).or(heap.pieces.values().next());
        let address = match piece {
            Some(HeapPiece { range, freed: None, .. }) if range.contains(&bytes.start) => {
                Some(range.end).filter(|&end| end < bytes.end)?
            }
            _ => bytes.start,
        };
        Some(Stray { address, piece: piece.cloned() })
    }

    /// The same for a copy or a memset. A pool may itself clear or move any of its bytes but a piece's with its neighbour's.
    pub fn stray_transfer(&self, bytes: Range<u64>) -> Option<Stray> {
        let heap = self.around(bytes.start).filter(|heap| heap.range != bytes)?;
        heap.piece_at(bytes.start).and_then(|_| self.stray(bytes, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_pieces() -> Heaps {
        let mut heaps = Heaps::default();
        let handle = heaps.add(1000..2000);
        heaps.allocate(handle, 1000..1100, &CallSite::default());
        heaps.allocate(0, 1100..1200, &CallSite::default());
        heaps
    }

    fn stray(heaps: &Heaps, bytes: Range<u64>, pointer: Option<u64>) -> Option<(u64, bool)> {
        heaps.stray(bytes, pointer).map(|stray| (stray.address, stray.is_use_after_free()))
    }

    #[test]
    fn a_neighbour_is_out_of_bounds_only_for_a_pointer_into_another_piece() {
        let heaps = two_pieces();
        assert_eq!(stray(&heaps, 1100..1104, None), None);
        assert_eq!(stray(&heaps, 1100..1104, Some(1000)), Some((1100, false)));
        assert_eq!(stray(&heaps, 1096..1100, Some(1100)), None);
        assert_eq!(stray(&heaps, 1196..1204, None), Some((1200, false)));
        assert_eq!(stray(&heaps, 2000..2004, None), None);
    }

    #[test]
    fn a_freed_piece_stays_so_until_its_bytes_are_handed_out_again() {
        let mut heaps = two_pieces();
        heaps.free(1100, &CallSite::default());
        assert_eq!(stray(&heaps, 1150..1154, None), Some((1150, true)));
        heaps.resize(1000..1160);
        assert_eq!(stray(&heaps, 1150..1154, None), None);
        assert_eq!(stray(&heaps, 1170..1174, None), Some((1170, false)));
    }

    #[test]
    fn a_memset_may_cover_the_pool_but_not_two_pieces() {
        let heaps = two_pieces();
        assert!(heaps.stray_transfer(1000..2000).is_none() && heaps.stray_transfer(1500..1600).is_none());
        assert_eq!(heaps.stray_transfer(1000..1200).map(|stray| stray.address), Some(1100));
    }
}
