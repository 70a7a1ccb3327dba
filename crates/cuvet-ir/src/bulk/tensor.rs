//! Which bytes of a tensor a copy moves, and where they lie in shared memory.
//!
//! A box is packed row by row, and then swizzled by the bits of each shared address. In an interleaved tensor the first
//! dimension counts groups of 16 or 32 bytes, and the channels are the last dimension but one.

use std::array::from_fn;

use super::{
    BulkCopy, Direction, ElementType, GRANULE, Piece, Request, Shape, TensorMap, Transfer, Traversal, swizzle,
};
use crate::address_map::SHARED_WINDOW;

/// Both halves are the NaN that `fma.oob` takes for zero.
const NAN_FILL: u32 = 0x7ff7_7ff7;
/// No GPU has as much shared memory.
const LARGEST_BOX: u64 = 1 << 20;

/// What a GPU reports as an illegal instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IllegalCopy {
    NoTensorMap,
    /// The dimensions of the instruction, and those of the map.
    Rank(u8, u8),
    /// One of the instruction and the map is tiled, and the other im2col.
    Mode,
    /// This first coordinate is no multiple of 16 bytes.
    UnalignedRow(i32),
    /// A store starts at this coordinate.
    NegativeStore(i32),
    /// An im2col store's corners lie outside the image.
    PaddedStore,
    /// An im2col copy starts at this coordinate, which is outside the map's corners.
    OutsideCorners(i32),
    Reduction,
}

type Point = [i64; TensorMap::MAX_RANK];

struct Walk<'a> {
    map: &'a TensorMap,
    is_store: bool,
    /// The next shared address, before the swizzle.
    shared: u32,
    transfer: Transfer,
}

pub(super) fn transfer(copy: BulkCopy, request: &Request<u32>, map: &TensorMap) -> Result<Transfer, IllegalCopy> {
    let (is_store, rank) = (copy.direction == Direction::Store, map.rank);
    let start: Point = from_fn(|at| if at < rank { (request.coordinates[at] as i32).into() } else { 0 });
    match copy.shape {
        Shape::Tiled(own) | Shape::Im2col(own) if usize::from(own) != rank => {
            return Err(IllegalCopy::Rank(own, rank as u8));
        }
        _ if start[0] * unit(map) % i64::from(GRANULE) != 0 => return Err(IllegalCopy::UnalignedRow(start[0] as i32)),
        _ if is_store && let Some(&at) = start.iter().find(|&&at| at < 0) => {
            return Err(IllegalCopy::NegativeStore(at as i32));
        }
        _ => {}
    }
    let transfer = Transfer {
        base: Some(map.address),
        fill: if map.fills_with_nan { NAN_FILL } else { 0 },
        rounds_to_tf32: !is_store && matches!(map.element, ElementType::Tf32 | ElementType::Tf32Ftz),
        ..Transfer::default()
    };
    let mut walk = Walk { map, is_store, shared: request.shared, transfer };
    match (copy.shape, map.traversal) {
        (Shape::Tiled(_), Traversal::Tiled(sizes)) => walk.tile(start, sizes)?,
        (Shape::Im2col(_), Traversal::Im2col { lower, upper, channels, pixels }) => {
            walk.pixels(start, request.extent, [lower, upper], channels, pixels)?;
        }
        _ => return Err(IllegalCopy::Mode),
    }
    Ok(walk.transfer)
}

/// The bytes that one step of the first coordinate stands for.
fn unit(map: &TensorMap) -> i64 {
    if map.interleave == 0 { map.element.bytes() } else { GRANULE * map.interleave }.into()
}

impl Walk<'_> {
    fn tile(&mut self, start: Point, sizes: [u32; TensorMap::MAX_RANK]) -> Result<(), IllegalCopy> {
        let map = self.map;
        let mut counts: [u32; TensorMap::MAX_RANK] = from_fn(|at| sizes[at].div_ceil(map.steps[at]));
        // Each turn of the loop below takes a whole row, or one group of channels.
        let (row, turns) = if map.interleave == 0 { (sizes[0], 1) } else { (1, counts[0]) };
        counts[0] = turns;
        if map.interleave != 0 {
            counts[map.rank - 2] = 1;
        }
        let rows: u64 = counts.iter().copied().map(u64::from).product();
        if rows * u64::from(row) > LARGEST_BOX {
            return Err(IllegalCopy::NoTensorMap);
        }
        for mut index in 0..rows as u32 {
            let point = from_fn(|at| {
                let within = index % counts[at];
                index /= counts[at];
                start[at] + i64::from(within * map.steps[at])
            });
            self.row(point, row);
        }
        Ok(())
    }

    fn pixels(
        &mut self,
        mut point: Point,
        offsets: u32,
        [lower, upper]: [[i32; 3]; 2],
        channels: u32,
        pixels: u32,
    ) -> Result<(), IllegalCopy> {
        let (map, bits) = (self.map, TensorMap::offset_bits(self.map.rank));
        let first = usize::from(map.interleave == 0);
        // Each dimension of an image, with the coordinates that a pixel may have in it.
        let bounds = |index: usize| {
            (first + index, i64::from(lower[index])..map.sizes[first + index] as i64 + i64::from(upper[index]))
        };
        let image = || (0..map.rank - 2).map(bounds);
        if self.is_store && (0..map.rank - 2).any(|index| lower[index] < 0 || upper[index] > 0) {
            return Err(IllegalCopy::PaddedStore);
        } else if let Some((at, _)) = image().find(|(at, within)| !within.contains(&point[*at])) {
            return Err(IllegalCopy::OutsideCorners(point[at] as i32));
        }
        for _ in 0..pixels {
            let mut shifted = point;
            for (at, _) in image() {
                shifted[at] += i64::from(offsets >> (bits * (at - first) as u32) & ((1 << bits) - 1));
            }
            self.row(shifted, if map.interleave == 0 { channels } else { 1 });
            let ends_image = image().all(|(at, within)| {
                point[at] += i64::from(map.steps[at]);
                let wraps = point[at] >= within.end;
                if wraps {
                    point[at] = within.start;
                }
                wraps
            });
            if ends_image {
                point[map.rank - 1] += i64::from(map.steps[map.rank - 1]);
            }
        }
        Ok(())
    }

    /// Moves `length` units of the first dimension, from `point` on.
    fn row(&mut self, point: Point, length: u32) {
        let (map, unit) = (self.map, unit(self.map));
        let is_inside = (1..map.rank).all(|at| (0..map.sizes[at] as i64).contains(&point[at]));
        let offsets = (1..map.rank).map(|at| (point[at] as u64).wrapping_mul(map.strides[at - 1]));
        let (row, end) = (offsets.fold(map.address, u64::wrapping_add), map.sizes[0] as i64 * unit);
        let bytes = (length * unit as u32).next_multiple_of(GRANULE);
        for within in (0..bytes).step_by(GRANULE as usize) {
            let at = point[0] * unit + i64::from(within);
            let present = if is_inside && at >= 0 { (end - at).clamp(0, GRANULE.into()) as u8 } else { 0 };
            let shared = swizzle(self.shared.wrapping_add(within), map.swizzle_span(), 0);
            self.granule(row.wrapping_add_signed(at), SHARED_WINDOW + u64::from(shared), present);
        }
        self.transfer.bytes += bytes;
        // A row that is shorter than the swizzle's takes all of that.
        let pitch = if map.interleave == 0 { bytes.max(map.swizzle_span()) } else { bytes };
        self.shared = self.shared.wrapping_add(pitch);
    }

    /// Only the first `present` bytes are within the tensor.
    fn granule(&mut self, global: u64, shared: u64, present: u8) {
        let (from, to) = if self.is_store { (shared, global) } else { (global, shared) };
        if present > 0 {
            self.transfer.pieces.push(Piece { from: Some(from), to, bytes: present });
        }
        let rest = Piece { from: None, to: to.wrapping_add(present.into()), bytes: GRANULE as u8 - present };
        match self.is_store {
            _ if rest.bytes == 0 => {}
            false => self.transfer.pieces.push(rest),
            true if present > 0 => self.transfer.padding.push(Piece { from: Some(from + u64::from(present)), ..rest }),
            true => {}
        }
    }
}
