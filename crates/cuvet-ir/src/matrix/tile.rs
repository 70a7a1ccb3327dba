//! A matrix in shared memory, as a `wgmma` descriptor lays it out.
//!
//! From its low end a descriptor holds the start address, the leading offset and the stride offset, each in 16 bits
//! and in units of 16 bytes. Bits 49 to 51 say in which row the swizzle's pattern starts, and the top two choose it.

use std::ops::Range;

use super::TILE_ROWS;
use crate::address_map::{CLUSTER_RANK_SHIFT, SHARED_WINDOW};
use crate::bulk::{GRANULE, merged, swizzle};

const CHUNK: usize = GRANULE as usize;
const ADDRESS_BITS: u32 = (1 << 18) - 1;

/// Some rows of `A`, or the columns of `B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub(super) descriptor: u64,
    pub(super) first_row: usize,
    pub(super) rows: usize,
    /// A power of two.
    pub(super) row_bytes: usize,
    /// Only 16-bit elements can be.
    pub(super) is_transposed: bool,
}

impl Tile {
    /// Each 16 bytes that it reads in the block of this rank: their generic address, and the row and the byte of it that
    /// they start at.
    #[inline(always)]
    fn chunks(self, rank: u32) -> impl Iterator<Item = (u64, usize, usize)> {
        let [start, leading, stride] = [0, 16, 32].map(|bit| (self.descriptor >> bit & 0x3fff) as usize * CHUNK);
        let span_bits = [4, 7, 6, 5][(self.descriptor >> 62) as usize];
        let span = 1_usize << span_bits;
        // This runs for every chunk, where a division would be slow.
        let in_spans = move |bytes: usize, step: usize| (bytes & (span - 1)) + (bytes >> span_bits) * step;
        let offset = move |row: usize, byte: usize| match (self.is_transposed, span) {
            // A row that is longer than the swizzle's goes on at the leading offset.
            (false, ..=32) => row % TILE_ROWS * span + row / TILE_ROWS * stride + in_spans(byte, leading),
            (false, _) => row % TILE_ROWS * span + row / TILE_ROWS * stride + byte,
            (true, _) => {
                let (across, down) = if span == CHUNK { (stride, leading) } else { (leading, stride) };
                let (along, depth) = (2 * row, byte / 2);
                in_spans(along, across) + depth % TILE_ROWS * span + depth / TILE_ROWS * down
            }
        };
        let (row_step, byte_step) = if self.is_transposed { (CHUNK / 2, 2) } else { (1, CHUNK) };
        let window = SHARED_WINDOW + (u64::from(rank) << CLUSTER_RANK_SHIFT);
        let row_bits = (self.row_bytes / byte_step).ilog2();
        (0..(self.rows / row_step) << row_bits).map(
            #[inline(always)]
            move |index| {
                let (row, byte) = ((index >> row_bits) * row_step, index % (1 << row_bits) * byte_step);
                let plain = (start + offset(self.first_row + row, byte)) as u32 & ADDRESS_BITS;
                (window + u64::from(swizzle(plain, span as u32, (self.descriptor >> 49) as u32 & 7)), row, byte)
            },
        )
    }

    /// The generic addresses that it reads, in order.
    pub fn ranges(self, rank: u32) -> Vec<Range<u64>> {
        merged(self.chunks(rank).map(|chunk| (chunk.0, CHUNK as u8)))
    }

    /// Its bytes, row after row.
    pub fn gather<E>(self, rank: u32, mut read: impl FnMut(u64) -> Result<[u8; CHUNK], E>) -> Result<Vec<u8>, E> {
        let mut bytes = vec![0; self.rows * self.row_bytes];
        for (address, row, byte) in self.chunks(rank) {
            let (chunk, at) = (read(address)?, row * self.row_bytes + byte);
            if !self.is_transposed {
                bytes[at..][..CHUNK].copy_from_slice(&chunk);
                continue;
            }
            for (row, element) in chunk.chunks_exact(2).enumerate() {
                bytes[at + row * self.row_bytes..][..2].copy_from_slice(element);
            }
        }
        Ok(bytes)
    }
}
