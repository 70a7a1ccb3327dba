//! Sets of addresses, exact to the byte: intervals where they are dense, and a bitmap for each page where they are not.

use std::ops::Range;

use super::bitmap::words_of;

pub(crate) const PAGE: u64 = 4096;
type PageBits = [u64; PAGE as usize / 64];

#[derive(Clone, Debug, PartialEq, Eq)]
struct Piece {
    range: Range<u64>,
    /// If present, `range` is one page and only these of its bytes belong.
    bits: Option<Box<PageBits>>,
}

impl Piece {
    fn word(&self, index: usize) -> u64 {
        self.bits.as_ref().map_or(u64::MAX, |bits| bits[index % bits.len()])
    }

    fn has(&self, address: u64) -> bool {
        self.word((address / 64) as usize) >> (address % 64) & 1 == 1
    }

    /// The first common byte that `is_wanted`.
    fn find_common(&self, other: &Piece, is_wanted: &mut impl FnMut(u64) -> bool) -> Option<u64> {
        let both = self.range.start.max(other.range.start)..self.range.end.min(other.range.end);
        words_of(both).find_map(|(index, within)| {
            let common = within & self.word(index) & other.word(index);
            let rest = std::iter::successors(Some(common), |bits| Some(bits & bits.wrapping_sub(1)));
            let addresses =
                rest.take_while(|&bits| bits != 0).map(|bits| 64 * index as u64 + u64::from(bits.trailing_zeros()));
            addresses.into_iter().find(|&address| is_wanted(address))
        })
    }
}

/// Its pieces are in order and apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ByteSet(Vec<Piece>);

impl FromIterator<Range<u64>> for ByteSet {
    /// The ranges must start in ascending order.
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = ByteSet::default();
        ranges.into_iter().filter(|range| !range.is_empty()).for_each(|range| set.push(range));
        set
    }
}

impl ByteSet {
    fn push(&mut self, range: Range<u64>) {
        match self.0.last_mut() {
            Some(last) if last.bits.is_none() && last.range.end >= range.start => {
                last.range.end = last.range.end.max(range.end)
            }
            _ => self.0.push(Piece { range, bits: None }),
        }
    }

    /// The index of the first piece that ends after `address`.
    fn piece_from(&self, address: u64) -> usize {
        self.0.partition_point(|piece| piece.range.end <= address)
    }

    /// Moves all its bytes by a whole number of pages, which may wrap around to move them down.
    pub(crate) fn shift(&mut self, by: u64) {
        for Piece { range, .. } in &mut self.0 {
            *range = range.start.wrapping_add(by)..range.end.wrapping_add(by);
        }
    }

    pub(crate) fn first(&self) -> Option<u64> {
        self.0.first().and_then(|piece| piece.find_common(piece, &mut |_| true))
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        self.0.get(self.piece_from(address)).is_some_and(|piece| piece.range.start <= address && piece.has(address))
    }

    /// The lowest byte of both that `is_wanted`.
    pub(crate) fn find_common(&self, other: &Self, mut is_wanted: impl FnMut(u64) -> bool) -> Option<u64> {
        let (mut ours, mut theirs) =
            (self.piece_from(other.0.first()?.range.start), other.piece_from(self.0.first()?.range.start));
        loop {
            let (a, b) = (self.0.get(ours)?, other.0.get(theirs)?);
            let overlap = a.range.start < b.range.end && b.range.start < a.range.end;
            if let Some(found) = overlap.then(|| a.find_common(b, &mut is_wanted)).flatten() {
                return Some(found);
            }
            *if a.range.end <= b.range.end { &mut ours } else { &mut theirs } += 1;
        }
    }

    /// Whether its first and last pieces leave room for a byte of both.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        let starts_before_end = |a: &Self, b: &Self| {
            a.0.first().zip(b.0.last()).is_some_and(|(first, last)| first.range.start < last.range.end)
        };
        starts_before_end(self, other) && starts_before_end(other, self)
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.find_common(other, |_| true).is_some()
    }

    /// A stretch around `address` with none of its bytes. It is empty if `address` is one of them.
    pub(crate) fn gap_around(&self, address: u64) -> Range<u64> {
        let index = self.piece_from(address);
        match self.0.get(index) {
            Some(piece) if piece.range.start <= address && piece.has(address) => address..address,
            Some(piece) if piece.range.start <= address => {
                let before = (piece.range.start..address).rfind(|&byte| piece.has(byte));
                let after = (address..piece.range.end).find(|&byte| piece.has(byte));
                before.map_or(piece.range.start, |byte| byte + 1)..after.unwrap_or(piece.range.end)
            }
            next => {
                let start = index.checked_sub(1).map_or(0, |previous| self.0[previous].range.end);
                start..next.map_or(u64::MAX, |piece| piece.range.start)
            }
        }
    }

    /// Adds bytes in any order, to a set that was made in no other way.
    pub(crate) fn insert(&mut self, range: Range<u64>) {
        for (word, bits) in words_of(range) {
            let page = word as u64 * 64 / PAGE * PAGE;
            let index = self.piece_from(page);
            if self.0.get(index).is_none_or(|piece| piece.range.start > page) {
                self.0.insert(index, Piece { range: page..page + PAGE, bits: Some(Box::new([0; _])) });
            }
            self.0[index].bits.iter_mut().for_each(|page| page[word % page.len()] |= bits);
        }
    }
}

struct PartialPage {
    bits: PageBits,
    missing: u32,
}

/// 64 pages.
struct Stretch {
    /// A bit for each.
    complete: u64,
    partial: [Option<Box<PartialPage>>; 64],
}

/// 64 stretches.
type Region = [Option<Box<Stretch>>; 64];

/// Gathers the bytes that a launch touches in one allocation. A page that is complete costs one bit from then on.
pub(crate) struct ByteSetBuilder {
    allocation: Range<u64>,
    /// A page table, from the allocation's first page. Its cost follows what is touched.
    regions: Vec<Option<Box<Region>>>,
}

/// Those that are present, with their indices.
fn present<T>(all: impl IntoIterator<Item = Option<Box<T>>>) -> impl Iterator<Item = (u64, Box<T>)> {
    (0..).zip(all).filter_map(|(index, one)| Some((index, one?)))
}

impl ByteSetBuilder {
    pub(crate) fn new(allocation: Range<u64>) -> Self {
        Self { regions: Vec::new(), allocation }
    }

    /// Whether all the pages of `range` are complete, so that no access within it adds anything.
    #[inline]
    pub(crate) fn is_complete(&self, range: &Range<u64>) -> bool {
        let first = self.allocation.start / PAGE;
        let stretch = |index: usize| self.regions.get(index / 64)?.as_ref()?[index % 64].as_ref();
        words_of(range.start / PAGE - first..range.end.div_ceil(PAGE) - first)
            .all(|(index, bits)| stretch(index).is_some_and(|stretch| stretch.complete & bits == bits))
    }

    #[inline(always)]
    fn stretch(&mut self, index: u64) -> &mut Stretch {
        let region = index as usize / 64;
        if self.regions.len() <= region {
            self.regions.resize_with(region + 1, || None);
        }
        let region = self.regions[region].get_or_insert_with(|| Box::new([const { None }; _]));
        region[index as usize % 64]
            .get_or_insert_with(|| Box::new(Stretch { complete: 0, partial: [const { None }; _] }))
    }

    /// In order, with their indices.
    fn take_stretches(&mut self) -> impl Iterator<Item = (u64, Box<Stretch>)> + use<> {
        present(std::mem::take(&mut self.regions))
            .flat_map(|(high, region)| present(*region).map(move |(low, stretch)| (64 * high + low, stretch)))
    }

    /// The allocation's part of a page.
    fn part_of(&self, page: u64) -> Range<u64> {
        self.allocation.start.max(page * PAGE)..self.allocation.end.min((page + 1) * PAGE)
    }

    #[inline(always)]
    fn add_words(&mut self, page: u64, words: impl Iterator<Item = (usize, u64)>) {
        let (index, part) = (page - self.allocation.start / PAGE, self.part_of(page));
        let (stretch, bit) = (self.stretch(index / 64), 1 << (index % 64));
        if stretch.complete & bit != 0 {
            return;
        }
        let place = &mut stretch.partial[index as usize % 64];
        let new = || Box::new(PartialPage { bits: [0; _], missing: (part.end - part.start) as u32 });
        let partial = place.get_or_insert_with(new);
        for (word, bits) in words {
            let known = &mut partial.bits[word % (PAGE as usize / 64)];
            // Not every x86-64 has an instruction that counts bits, and most words are new as a whole.
            let new = bits & !*known;
            partial.missing -= if new == u64::MAX { 64 } else { new.count_ones() };
            *known |= bits;
        }
        if partial.missing == 0 {
            *place = None;
            stretch.complete |= bit;
        }
    }

    /// `range` must lie in the allocation.
    #[inline(always)]
    pub(crate) fn add(&mut self, range: Range<u64>) {
        for page in (range.start / PAGE..range.end.div_ceil(PAGE)).filter(|_| !range.is_empty()) {
            self.add_words(page, words_of(range.start.max(page * PAGE)..range.end.min((page + 1) * PAGE)));
        }
    }

    pub(crate) fn merge(&mut self, mut other: Self) {
        for (index, theirs) in other.take_stretches() {
            self.stretch(index).complete |= theirs.complete;
            for (page, partial) in present(theirs.partial) {
                self.add_words(self.allocation.start / PAGE + 64 * index + page, partial.bits.into_iter().enumerate());
            }
        }
    }

    pub(crate) fn finish(mut self) -> ByteSet {
        let mut set = ByteSet::default();
        for (index, stretch) in self.take_stretches() {
            for (low, partial) in (0..).zip(stretch.partial) {
                let page = self.allocation.start / PAGE + 64 * index + low;
                if stretch.complete >> low & 1 == 1 {
                    set.push(self.part_of(page));
                } else if let Some(partial) = partial {
                    set.0.push(Piece { range: page * PAGE..(page + 1) * PAGE, bits: Some(Box::new(partial.bits)) });
                }
            }
        }
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALLOCATION: Range<u64> = 3 * PAGE + 256..7 * PAGE + 100;

    fn built(ranges: impl Iterator<Item = Range<u64>>) -> ByteSet {
        // Two builders stand for two threads.
        let mut halves = [(); 2].map(|()| ByteSetBuilder::new(ALLOCATION));
        ranges.enumerate().for_each(|(index, range)| halves[index % 2].add(range));
        let [mut all, other] = halves;
        all.merge(other);
        all.finish()
    }

    fn column(offset: u64) -> ByteSet {
        built((ALLOCATION.start + offset..ALLOCATION.end - 3).step_by(12).map(|start| start..start + 4))
    }

    #[test]
    fn columns_do_not_overlap_until_they_share_a_byte() {
        assert!(!column(0).overlaps(&column(4)));
        assert_eq!(column(0).find_common(&column(3), |_| true), Some(ALLOCATION.start + 3));
        assert_eq!(column(0).gap_around(ALLOCATION.start + 5), ALLOCATION.start + 4..ALLOCATION.start + 12);
    }

    #[test]
    fn pages_that_lie_far_apart_keep_their_places() {
        let (mut builder, starts) = (ByteSetBuilder::new(PAGE..1 << 32), [1 << 31, 65 * PAGE, 4097 * PAGE]);
        starts.into_iter().for_each(|start| builder.add(start..start + PAGE + 1));
        assert!(builder.is_complete(&(4097 * PAGE..4098 * PAGE)) && !builder.is_complete(&(PAGE..2 * PAGE)));
        let set = builder.finish();
        for start in starts {
            let held = [start - 1, start, start + PAGE, start + PAGE + 1].map(|address| set.contains(address));
            assert_eq!(held, [false, true, true, false]);
        }
    }

    #[test]
    fn scattered_bytes_that_fill_the_allocation_become_one_interval() {
        assert_eq!(built(ALLOCATION.rev().map(|byte| byte..byte + 1)), [ALLOCATION].into_iter().collect());
    }
}
