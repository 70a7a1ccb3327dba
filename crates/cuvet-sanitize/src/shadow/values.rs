//! What an operation wrote, so that streams which write the same value are not taken to race.

use cuvet_device::{Extent, Region};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Values {
    /// Repeated from each multiple of four.
    Fill([u8; 4]),
    /// The rows of a copy, end to end.
    Rows {
        to: Region,
        extent: Extent,
        bytes: Vec<u8>,
    },
    /// The first address of each span in ascending order, with the place of its bytes.
    Spans {
        starts: Vec<(u64, usize)>,
        bytes: Vec<u8>,
    },
    Stores(Stores),
}

impl Values {
    /// For an address that the operation wrote.
    pub(crate) fn at(&self, address: u64) -> Option<u8> {
        match self {
            Self::Fill(pattern) => Some(pattern[address as usize % 4]),
            Self::Rows { to, extent, bytes } => {
                let split = |offset: u64, count: u64, pitch: u64| match offset.checked_div(pitch) {
                    Some(index) if count > 1 => (index, offset % pitch),
                    _ => (0, offset),
                };
                let (z, rest) = split(address - to.address, extent.depth, to.slice_pitch);
                let (y, x) = split(rest, extent.height, to.row_pitch);
                bytes.get(((z * extent.height + y) * extent.width + x) as usize).copied()
            }
            Self::Spans { starts, bytes } => {
                let &(start, place) = starts[..starts.partition_point(|span| span.0 <= address)].last()?;
                bytes.get(place + (address - start) as usize).copied()
            }
            Self::Stores(stores) => {
                let (line, offset) = (stores.lines.get(&(address / LINE))?, address % LINE);
                Some(line.bytes[offset as usize]).filter(|_| line.rewritten >> offset & 1 == 0)
            }
        }
    }
}

const LINE: u64 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Line {
    bytes: [u8; LINE as usize],
    written: u64,
    /// These have had two values.
    rewritten: u64,
}

/// The values of a launch's stores. Memory cannot tell, since another stream may be writing there too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stores {
    lines: FxHashMap<u64, Line>,
}

impl Stores {
    fn line(&mut self, index: u64) -> &mut Line {
        self.lines.entry(index).or_insert(Line { bytes: [0; _], written: 0, rewritten: 0 })
    }

    /// Takes up to four bytes, which are aligned to their size.
    #[inline]
    pub(crate) fn add(&mut self, address: u64, bytes: &[u8]) {
        let line = self.line(address / LINE);
        (address % LINE..LINE).zip(bytes).for_each(|(offset, &byte)| line.set(offset, byte));
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (index, theirs) in other.lines {
            let line = self.line(index);
            line.rewritten |= theirs.rewritten;
            let written = (0..LINE).filter(|offset| theirs.written >> offset & 1 == 1);
            written.for_each(|offset| line.set(offset, theirs.bytes[offset as usize]));
        }
    }
}

impl Line {
    #[inline]
    fn set(&mut self, offset: u64, byte: u8) {
        let differs = std::mem::replace(&mut self.bytes[offset as usize], byte) != byte;
        self.rewritten |= self.written & u64::from(differs) << offset;
        self.written |= 1 << offset;
    }
}
