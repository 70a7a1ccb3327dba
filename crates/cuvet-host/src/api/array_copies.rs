//! Copies in three dimensions, to and from arrays, and in batches.

use cuvet_device::{Extent, Region};

use super::arguments::{Argument, Arguments};
use super::copies::{line, require_direction, rows};
use super::prelude::*;
use crate::abi::{BatchCopy, BatchEnd, CopyEnd, CopyParameters, PeerCopyParameters, PitchedPointer, direction};
use crate::device::{Array, Transfer};

calls! {
    Context {
        cudaMemcpy3D | cudaMemcpy3DAsync => |call: &Call, given: Pointer<CopyParameters>, order: Order| {
            copy_box(call, call.read(given)?, order)
        },
        cudaMemcpy3DPeer | cudaMemcpy3DPeerAsync => copy_box_between_devices,
        cudaMemcpy2DToArray | cudaMemcpy2DToArrayAsync => rows_to_array,
        cudaMemcpy2DFromArray | cudaMemcpy2DFromArrayAsync => rows_from_array,
        cudaMemcpy2DArrayToArray => rows_between_arrays,
        cudaMemcpyToArray | cudaMemcpyToArrayAsync => run_to_array,
        cudaMemcpyFromArray | cudaMemcpyFromArrayAsync => run_from_array,
        cudaMemcpyArrayToArray => run_between_arrays,
        cudaMemcpyBatchAsync => copy_lines,
        cudaMemcpy3DBatchAsync => copy_boxes,
    }
}

/// An array, and a byte and a row in it.
pub(super) struct Texel(pub(super) u64, pub(super) u64, pub(super) u64);
/// A width in bytes and a height.
struct Rows(Extent);
/// Where CUDA 12 says which of a batch's copies failed.
struct FailedIndex(Pointer<usize>);

impl Argument for Texel {
    fn take(from: &mut Arguments) -> Self {
        Self(from.take(), from.take(), from.take())
    }
}

impl Argument for Rows {
    fn take(from: &mut Arguments) -> Self {
        Self(Extent { width: from.take(), height: from.take(), depth: 1 })
    }
}

impl Argument for FailedIndex {
    fn take(from: &mut Arguments) -> Self {
        Self(if from.is_revised() { Pointer::new(0) } else { from.take() })
    }
}

impl Texel {
    fn rows(&self, call: &Call, extent: Extent) -> Result<Region> {
        inside(&call.array(self.0)?, [self.1, self.2, 0], extent)
    }

    /// The address of `size` bytes that may run on from row to row.
    fn run(&self, call: &Call, size: u64) -> Result<u64> {
        let array = call.array(self.0)?;
        let start = inside(&array, [self.1, self.2, 0], Extent::line(0))?.address;
        let room = array.region().slice_pitch - (start - array.address);
        require!(size <= room, INVALID_VALUE, "the copy has {size} bytes, and the array only {room} from there on");
        Ok(start)
    }
}

/// The part of an array that starts at a byte, row and slice.
fn inside(array: &Array, [x, y, z]: [u64; 3], extent: Extent) -> Result<Region> {
    let whole = array.extent();
    let axes = [
        ("bytes", x, extent.width, whole.width),
        ("rows", y, extent.height, whole.height),
        ("slices", z, extent.depth, whole.depth),
    ];
    for (unit, start, length, room) in axes {
        require!(
            start.saturating_add(length) <= room,
            INVALID_VALUE,
            "the copy has {length} {unit} from {start} on, and the array {room} in all"
        );
    }
    Ok(Region { address: array.region().at(x, y, z), ..array.region() })
}

fn copy(call: &Call, transfer: Transfer, (to_array, from_array): (bool, bool), order: Order) -> Result {
    require_direction(transfer.direction, to_array, from_array)?;
    call.copy(transfer, None, order)
}

fn rows_to_array(
    call: &Call,
    to: Texel,
    from: u64,
    pitch: u64,
    Rows(extent): Rows,
    direction: u32,
    order: Order,
) -> Result {
    let (from, to) = (rows(from, pitch, extent)?, to.rows(call, extent)?);
    copy(call, Transfer { to, from, extent, direction }, (true, false), order)
}

fn rows_from_array(
    call: &Call,
    to: u64,
    pitch: u64,
    from: Texel,
    Rows(extent): Rows,
    direction: u32,
    order: Order,
) -> Result {
    let (to, from) = (rows(to, pitch, extent)?, from.rows(call, extent)?);
    copy(call, Transfer { to, from, extent, direction }, (false, true), order)
}

fn rows_between_arrays(
    call: &Call,
    to: Texel,
    from: Texel,
    Rows(extent): Rows,
    direction: u32,
    order: Order,
) -> Result {
    let (to, from) = (to.rows(call, extent)?, from.rows(call, extent)?);
    copy(call, Transfer { to, from, extent, direction }, (true, true), order)
}

pub(super) fn run_to_array(call: &Call, to: Texel, from: u64, size: u64, direction: u32, order: Order) -> Result {
    copy(call, line(to.run(call, size)?, from, size, direction), (true, false), order)
}

pub(super) fn run_from_array(call: &Call, to: u64, from: Texel, size: u64, direction: u32, order: Order) -> Result {
    copy(call, line(to, from.run(call, size)?, size, direction), (false, true), order)
}

pub(super) fn run_between_arrays(
    call: &Call,
    to: Texel,
    from: Texel,
    size: u64,
    direction: u32,
    order: Order,
) -> Result {
    copy(call, line(to.run(call, size)?, from.run(call, size)?, size, direction), (true, true), order)
}

fn pitched(pointer: PitchedPointer, [x, y, z]: [u64; 3], extent: Extent) -> Result<Region> {
    let PitchedPointer { address, pitch, height, .. } = pointer;
    let Extent { width, height: rows, depth } = extent;
    require!(
        width <= pitch || (rows, depth) == (1, 1),
        INVALID_PITCH_VALUE,
        "rows of {width} bytes are wider than their pitch of {pitch}"
    );
    require!(rows <= height || depth == 1, INVALID_PITCH_VALUE, "the copy has {rows} rows, and a slice only {height}");
    // A pitch or height that does not matter may be left out.
    let (pitch, height) =
        (if pitch == 0 { width } else { pitch }, if height == 0 { rows.saturating_add(y) } else { height });
    require!(
        x.saturating_add(width) <= pitch,
        INVALID_VALUE,
        "{width} bytes from byte {x} on run past the pitch of {pitch}"
    );
    require!(
        y.saturating_add(rows) <= height,
        INVALID_VALUE,
        "{rows} rows from row {y} on run past a slice of {height}"
    );
    let whole = Region::new(address, pitch, height);
    Ok(Region { address: whole.at(x, y, z), ..whole })
}

pub(super) fn transfer(call: &Call, given: &CopyParameters) -> Result<Transfer> {
    let array = |end: &CopyEnd| {
        require!(
            (end.array == 0) != (end.pointer.address == 0),
            INVALID_VALUE,
            "each end needs an array or a pointer, and not both"
        );
        (end.array != 0).then(|| call.array(end.array)).transpose()
    };
    let (to, from) = (array(&given.to)?, array(&given.from)?);
    // If an array takes part, the width counts its texels, and so do the positions at both ends.
    let unit = to.or(from).map_or(1, |array| array.texel_bytes());
    require!(from.is_none_or(|from| from.texel_bytes() == unit), INVALID_VALUE, "the arrays' texels differ in size");
    let extent = Extent { width: given.extent[0].saturating_mul(unit), ..given.extent.into() };
    let region = |end: &CopyEnd, array: Option<Array>| match (array, end.position) {
        _ if extent.bytes() == 0 => Ok(Region::new(0, 0, 0)),
        (Some(array), [x, y, z]) => inside(&array, [x.saturating_mul(unit), y, z], extent),
        (None, [x, y, z]) => pitched(end.pointer, [x.saturating_mul(unit), y, z], extent),
    };
    Ok(Transfer { from: region(&given.from, from)?, to: region(&given.to, to)?, extent, direction: given.kind })
}

fn copy_box(call: &Call, given: CopyParameters, order: Order) -> Result {
    call.copy(transfer(call, &given)?, Some(given), order)
}

fn copy_box_between_devices(call: &Call, given: Pointer<PeerCopyParameters>, order: Order) -> Result {
    let PeerCopyParameters { from, from_device, to, to_device, extent } = call.read(given)?;
    call.ordinal(from_device[0]).and(call.ordinal(to_device[0]))?;
    copy_box(call, CopyParameters { from, to, extent, kind: direction::DEVICE_TO_DEVICE, padding: 0 }, order)
}

/// `cudaMemcpySrcAccessOrderStream` and `cudaMemcpySrcAccessOrderAny` let the source be read after the call has returned.
fn borrow_source(call: &Call, source: u64, access_order: u32, order: Order) -> Result {
    if matches!(access_order, 1 | 3) && !call.is_capturing(order.stream)? {
        call.process.borrow(call.channel, source, call.frame(), call.site());
        let queue = call.queue(order.stream)?;
        let copy = call.process.ends(Some(queue)).into_iter().find(|end| end.stream == queue);
        copy.into_iter().for_each(|at| call.process.use_borrowed(source, at));
    }
    Ok(())
}

/// A batch's hints about access order all allow doing its copies one by one.
fn each(call: &Call, count: u64, failed: FailedIndex, mut copy: impl FnMut(usize) -> Result) -> Result {
    call.write_unless_null(failed.0, usize::MAX)?;
    (0..count as usize).try_for_each(|index| copy(index).inspect_err(|_| drop(call.write_unless_null(failed.0, index))))
}

#[expect(clippy::too_many_arguments, reason = "CUDA's signature")]
fn copy_lines(
    call: &Call,
    to: Pointer<u64>,
    from: Pointer<u64>,
    sizes: Pointer<u64>,
    count: u64,
    attributes: Pointer<[u32; 6]>,
    firsts: Pointer<u64>,
    attribute_count: u64,
    failed: FailedIndex,
    order: Order,
) -> Result {
    let (to, from, sizes) = (call.read_list(to, count)?, call.read_list(from, count)?, call.read_list(sizes, count)?);
    let (attributes, firsts) = (call.read_list(attributes, attribute_count)?, call.read_list(firsts, attribute_count)?);
    each(call, count, failed, |index| {
        call.copy(line(to[index], from[index], sizes[index], direction::INFERRED), None, order)?;
        match firsts.iter().rposition(|&first| first <= index as u64).filter(|_| sizes[index] > 0) {
            Some(found) => borrow_source(call, from[index], attributes[found][0], order),
            None => Ok(()),
        }
    })
}

fn copy_boxes(
    call: &Call,
    count: u64,
    copies: Pointer<BatchCopy>,
    failed: FailedIndex,
    _: u64,
    order: Order,
) -> Result {
    const ARRAY: u32 = 2;
    let copies = call.read_list(copies, count)?;
    each(call, count, failed, |index| {
        let BatchCopy { from, to, extent, access_order, .. } = copies[index];
        let array =
            [from, to].into_iter().find(|end| end.kind == ARRAY).map(|end| call.array(end.target)).transpose()?;
        let end = |end: BatchEnd| {
            if end.kind == ARRAY {
                return CopyEnd { array: end.target, position: end.layout, ..CopyEnd::default() };
            }
            let [width, height] =
                [0, 1].map(|axis| if end.layout[axis] == 0 { extent[axis] } else { end.layout[axis] });
            let pitch = width.saturating_mul(array.map_or(1, |array| array.texel_bytes()));
            CopyEnd { pointer: PitchedPointer { address: end.target, pitch, width, height }, ..CopyEnd::default() }
        };
        copy_box(
            call,
            CopyParameters { from: end(from), to: end(to), extent, kind: direction::INFERRED, padding: 0 },
            order,
        )?;
        if from.kind == ARRAY || extent.contains(&0) {
            Ok(())
        } else {
            borrow_source(call, from.target, access_order, order)
        }
    })
}
