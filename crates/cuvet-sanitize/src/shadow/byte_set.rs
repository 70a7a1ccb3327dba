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

#[derive(Clone)]
struct PartialPage {
    bits: PageBits,
    missing: u32,
}

type PartialPages = [Option<Box<PartialPage>>; 64];

/// Each with its number.
fn partial_pages(all: Vec<Option<Box<PartialPages>>>, first: u64) -> impl Iterator<Item = (u64, Box<PartialPage>)> {
    let words = all.into_iter().zip((first..).step_by(64)).filter_map(|(pages, base)| Some((base..).zip(*pages?)));
    words.flatten().filter_map(|(page, partial)| Some((page, partial?)))
}

/// Gathers the bytes that a launch touches in one allocation. A page that is complete costs one bit from then on.
pub(crate) struct ByteSetBuilder {
    allocation: Range<u64>,
    /// One bit for each page, from the allocation's first.
    complete: Vec<u64>,
    /// For each word of `complete`, its pages of which some bytes are touched.
    partial: Vec<Option<Box<PartialPages>>>,
}

impl ByteSetBuilder {
    pub(crate) fn new(allocation: Range<u64>) -> Self {
        let pages = allocation.end.div_ceil(PAGE) - allocation.start / PAGE;
        let words = pages.div_ceil(64) as usize;
        Self { complete: vec![0; words], partial: vec![None; words], allocation }
    }

    /// Whether all the pages of `range` are complete, so that no access within it adds anything.
    #[inline]
    pub(crate) fn is_complete(&self, range: &Range<u64>) -> bool {
        let first = self.allocation.start / PAGE;
        let pages = range.start / PAGE - first..range.end.div_ceil(PAGE) - first;
        words_of(pages).all(|(word, bits)| self.complete[word] & bits == bits)
    }

    /// The allocation's part of a page.
    fn part_of(&self, page: u64) -> Range<u64> {
        self.allocation.start.max(page * PAGE)..self.allocation.end.min((page + 1) * PAGE)
    }

    #[inline(always)]
    fn add_words(&mut self, page: u64, words: impl Iterator<Item = (usize, u64)>) {
        let index = page - self.allocation.start / PAGE;
        let (word, bit) = ((index / 64) as usize, 1 << (index % 64));
        if self.complete[word] & bit != 0 {
            return;
        }
        let part = self.part_of(page);
        let new = || Box::new(PartialPage { bits: [0; _], missing: (part.end - part.start) as u32 });
        let place = &mut self.partial[word].get_or_insert_with(|| Box::new([const { None }; 64]))[index as usize % 64];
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
            self.complete[word] |= bit;
        }
    }

    /// `range` must lie in the allocation.
    #[inline(always)]
    pub(crate) fn add(&mut self, range: Range<u64>) {
        for page in (range.start / PAGE..range.end.div_ceil(PAGE)).filter(|_| !range.is_empty()) {
            self.add_words(page, words_of(range.start.max(page * PAGE)..range.end.min((page + 1) * PAGE)));
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.complete.iter_mut().zip(other.complete).for_each(|(ours, theirs)| *ours |= theirs);
        for (page, partial) in partial_pages(other.partial, self.allocation.start / PAGE) {
            self.add_words(page, partial.bits.into_iter().enumerate());
        }
    }

    pub(crate) fn finish(mut self) -> ByteSet {
        let first = self.allocation.start / PAGE;
        let words = self.complete.iter().zip((first..).step_by(64)).filter(|(word, _)| **word != 0);
        let complete =
            words.flat_map(|(word, base)| (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| base + bit));
        let mut set: ByteSet = complete.map(|page| self.part_of(page)).collect();
        for (page, partial) in partial_pages(std::mem::take(&mut self.partial), first) {
            if !self.is_complete(&self.part_of(page)) {
                set.0.push(Piece { range: page * PAGE..(page + 1) * PAGE, bits: Some(Box::new(partial.bits)) });
            }
        }
        set.0.sort_unstable_by_key(|piece| piece.range.start);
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
    fn scattered_bytes_that_fill_the_allocation_become_one_interval() {
        assert_eq!(built(ALLOCATION.rev().map(|byte| byte..byte + 1)), [ALLOCATION].into_iter().collect());
    }
}
