//! Bulk and tensor copies, which sm_90's tensor memory accelerator (TMA) makes.
//!
//! A copy's meaning is a [`Transfer`]: a list of pieces of at most 16 bytes. The engine moves those, and the sanitizers
//! check the same list.

mod tensor;
mod tensor_map;

use std::ops::Range;

use smallvec::SmallVec;

pub use self::tensor::IllegalCopy;
pub use self::tensor_map::{ElementType, Field, TensorMap, Traversal};
use crate::address_map::{CLUSTER_RANK_SHIFT, SHARED_WINDOW};
use crate::{AtomicAction, Builder, Op, Pure, Src, lanes_of};

/// Sizes and addresses are multiples of it.
pub const GRANULE: u32 = 16;
/// The hardware drops the other bits of a size.
const SIZE_BITS: u32 = 0xf_fff0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BulkCopy {
    pub direction: Direction,
    pub shape: Shape,
    /// Combines the data with what is there, atomically for each element.
    pub reduction: Option<AtomicAction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From global to shared memory. It tells an mbarrier of its bytes.
    Load,
    /// The same, to each block of a mask.
    Multicast,
    /// From shared to global memory. It belongs to the thread's next [`Queue::BulkCopies`](crate::Queue) group.
    Store,
    /// From this block's shared memory to another's. It tells an mbarrier of its bytes.
    BetweenBlocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Consecutive bytes. Only a reduction minds their type.
    Linear(ElementType),
    /// A box of a tensor with this many dimensions.
    Tiled(u8),
    /// A run of pixels of such a tensor.
    Im2col(u8),
}

/// The operands of a copy. It ignores those that do not apply to it.
#[derive(Clone, Copy, Debug)]
pub struct Request<T> {
    /// The shared address of a store's source, or of any other copy's destination.
    pub shared: T,
    /// The address of the other end, or the generic address of a tensor map.
    pub other: [T; 2],
    pub barrier: T,
    /// A bit for each rank.
    pub blocks: T,
    /// A linear copy's size. For im2col, the offsets of a pixel, which share the low 16 bits equally.
    pub extent: T,
    pub coordinates: [T; TensorMap::MAX_RANK],
}

impl<T: Copy> Request<T> {
    pub const WORDS: usize = 11;

    pub fn from_words(word: impl Fn(usize) -> T) -> Self {
        let [shared, low, high, barrier, blocks, extent, coordinates @ ..] = std::array::from_fn::<_, 11, _>(word);
        Request { shared, other: [low, high], barrier, blocks, extent, coordinates }
    }
}

impl Request<u32> {
    pub fn other_address(&self) -> u64 {
        u64::from(self.other[0]) | u64::from(self.other[1]) << 32
    }
}

impl Builder {
    pub fn bulk_copy(&mut self, copy: BulkCopy, request: Request<Src>) {
        let Request { shared, other, barrier, blocks, extent, coordinates } = request;
        self.effect(Op::Bulk(copy), (shared, other, [barrier, blocks, extent], coordinates));
    }
}

/// Addresses are generic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// `None` for what lies outside the tensor, and is filled.
    pub from: Option<u64>,
    pub to: u64,
    pub bytes: u8,
}

#[derive(Clone, Debug, Default)]
pub struct Transfer {
    pub pieces: Vec<Piece>,
    /// What a store writes from the end of a tensor's row to the next multiple of 16 bytes. A GPU does so, though no
    /// document says it.
    pub padding: Vec<Piece>,
    /// The generic addresses of the mbarriers that it tells, and of how many bytes each.
    pub barriers: SmallVec<[u64; 1]>,
    pub bytes: u32,
    /// Where the tensor or the bytes start in global memory.
    pub base: Option<u64>,
    /// Each word of a piece that is filled.
    pub fill: u32,
    pub rounds_to_tf32: bool,
    /// A reduction's operation on one word, or on two.
    pub update: Option<Pure>,
}

/// Why a GPU stops at a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The address is generic.
    Misaligned {
        address: u64,
        alignment: u8,
        is_destination: bool,
    },
    Illegal(IllegalCopy),
}

fn require_aligned(address: u64, alignment: u8, is_destination: bool) -> Result<(), Refusal> {
    match address.is_multiple_of(alignment.into()) {
        true => Ok(()),
        false => Err(Refusal::Misaligned { address, alignment, is_destination }),
    }
}

impl BulkCopy {
    pub fn has_tensor_map(self) -> bool {
        !matches!(self.shape, Shape::Linear(_))
    }

    /// `map` is what the request's tensor map holds, if it has one.
    pub fn transfer(self, request: &Request<u32>, map: &[u32; TensorMap::USED_WORDS]) -> Result<Transfer, Refusal> {
        let (shared, is_store) = (SHARED_WINDOW + u64::from(request.shared), self.direction == Direction::Store);
        let (mut transfer, element) = match self.shape {
            Shape::Linear(element) => (self.linear(request, shared)?, element),
            Shape::Tiled(_) | Shape::Im2col(_) => {
                require_aligned(shared, 128, !is_store)?;
                let map = TensorMap::decode(map).ok_or(Refusal::Illegal(IllegalCopy::NoTensorMap))?;
                (tensor::transfer(self, request, &map).map_err(Refusal::Illegal)?, map.element)
            }
        };
        if let Some(action) = self.reduction {
            transfer.update = Some(element.update(action).ok_or(Refusal::Illegal(IllegalCopy::Reduction))?);
        }
        let barrier = SHARED_WINDOW + u64::from(request.barrier);
        if self.direction == Direction::Multicast {
            let in_block = |rank: usize, address: u64| {
                address & !(0xff << CLUSTER_RANK_SHIFT) | (rank as u64) << CLUSTER_RANK_SHIFT
            };
            let (ranks, pieces) = (|| lanes_of(request.blocks & 0xffff), std::mem::take(&mut transfer.pieces));
            for rank in ranks() {
                transfer.pieces.extend(pieces.iter().map(|&piece| Piece { to: in_block(rank, piece.to), ..piece }));
            }
            transfer.barriers = ranks().map(|rank| in_block(rank, barrier)).collect();
        } else if !is_store {
            transfer.barriers.push(barrier);
        }
        Ok(transfer)
    }

    fn linear(self, request: &Request<u32>, shared: u64) -> Result<Transfer, Refusal> {
        let global = Some(request.other_address()).filter(|_| self.direction != Direction::BetweenBlocks);
        let other = global.unwrap_or(SHARED_WINDOW + u64::from(request.other[0]));
        let (from, to) = if self.direction == Direction::Store { (shared, other) } else { (other, shared) };
        require_aligned(from, GRANULE as u8, false)?;
        require_aligned(to, GRANULE as u8, true)?;
        let bytes = request.extent & SIZE_BITS;
        let piece = |at| Piece { from: Some(from.wrapping_add(at)), to: to.wrapping_add(at), bytes: GRANULE as u8 };
        let pieces = (0..u64::from(bytes)).step_by(GRANULE as usize).map(piece).collect();
        Ok(Transfer { pieces, bytes, base: global, ..Transfer::default() })
    }
}

impl Transfer {
    /// The bytes that it reads, in order.
    pub fn sources(&self) -> Vec<Range<u64>> {
        merged(self.pieces.iter().filter_map(|piece| Some((piece.from?, piece.bytes))))
    }

    /// The bytes that it writes or updates, in order.
    pub fn destinations(&self) -> Vec<Range<u64>> {
        merged(self.pieces.iter().map(|piece| (piece.to, piece.bytes)))
    }
}

/// The fewest ranges that hold these addresses, each with its length.
pub(crate) fn merged(parts: impl Iterator<Item = (u64, u8)>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = parts.map(|(start, bytes)| start..start.saturating_add(bytes.into())).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

/// What a load makes of a `float` in a tensor of `tf32`: it rounds to nearest even.
pub fn round_to_tf32(bits: u32) -> u32 {
    const SPARE: u32 = (1 << 13) - 1;
    if f32::from_bits(bits).is_nan() {
        i32::MAX as u32 & !SPARE
    } else {
        (bits + SPARE / 2 + (bits >> 13 & 1)) & !SPARE
    }
}

/// Swaps the 16-byte granules of a row of `span` bytes, by the row's number among eight rows of 128.
pub(crate) fn swizzle(address: u32, span: u32, first_row: u32) -> u32 {
    address ^ ((address >> 7).wrapping_sub(first_row) << 4) & (span - GRANULE)
}
