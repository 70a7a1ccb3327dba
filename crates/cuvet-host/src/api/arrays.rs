//! Making and describing CUDA arrays.

use cuvet_device::Extent;
use cuvet_ir::texture::{ChannelKind, TexelFormat};

use super::prelude::*;
use crate::abi::ChannelFormat;
use crate::device::{Array, Mipmap, Origin};

calls! {
    Nothing {
        // The structure is returned through a hidden first argument.
        cudaCreateChannelDesc => |call: &Call, to: Pointer<ChannelFormat>, x: u32, y: u32, z: u32, w: u32, kind: u32| {
            call.write(to, ChannelFormat { bits: [x, y, z, w], kind }).map(|()| to.0)
        },
    }
    Context {
        cudaMallocArray =>
            |call: &Call, to: Pointer<u64>, format: Pointer<ChannelFormat>, width: u64, height: u64, flags: u32| {
                allocate(call, to, format, Extent { width, height, depth: 0 }, flags)
            },
        cudaMalloc3DArray => allocate,
        cudaMallocMipmappedArray => allocate_levels,
        cudaFreeArray => free,
        cudaFreeMipmappedArray => free_levels,
        cudaGetMipmappedArrayLevel => level,
        cudaArrayGetInfo => describe,
        cudaGetChannelDesc => |call: &Call, to: Pointer<ChannelFormat>, array: u64| {
            call.write(to, call.array(array)?.format)
        },
        cudaDeviceGetTexture1DLinearMaxWidth =>
            |call: &Call, to: Pointer<u64>, format: Pointer<ChannelFormat>, device: i32| {
                longest_buffer(call, to, call.read(format)?, device)
            },
    }
}

const LAYERED: u32 = 1;
const SURFACE: u32 = 2;
const CUBEMAP: u32 = 4;
const GATHER: u32 = 8;
const COLOUR_ATTACHMENT: u32 = 0x20;
const SPARSE_OR_DEFERRED: u32 = 0xc0;
pub(super) const FACES: u64 = 6;

impl Call<'_> {
    pub(super) fn array(&self, handle: u64) -> Result<Array> {
        Ok(*self.state().arrays.arrays.get(handle)?)
    }
}

pub(super) fn is_cubemap(array: &Array) -> bool {
    array.flags & CUBEMAP != 0
}

/// Whether the format's kind is one whose integers are always read as fractions.
pub(super) fn is_normalized(format: ChannelFormat) -> bool {
    (5..=16).contains(&format.kind)
}

pub(super) fn texel_format(format: ChannelFormat) -> Result<TexelFormat> {
    let kind = match format.kind {
        0 | 11..=16 => ChannelKind::Signed,
        1 | 5..=10 => ChannelKind::Unsigned,
        2 => ChannelKind::Float,
        4 | 17..=64 => return Err(Failure::Unsupported("a planar, packed or block-compressed format".into())),
        kind => refuse!(INVALID_CHANNEL_DESCRIPTOR, "there is no channel kind {kind}"),
    };
    let bits = format.bits[0];
    let channels = format.bits.iter().take_while(|&&channel| channel == bits).count();
    let even = channels != 3 && format.bits[channels..].iter().all(|&channel| channel == 0);
    let sized = matches!(bits, 16 | 32) || (bits == 8 && kind != ChannelKind::Float);
    require!(even && sized, INVALID_CHANNEL_DESCRIPTOR, "a texel cannot have channels of {:?} bits", format.bits);
    Ok(TexelFormat { kind, bits: bits as u8, channels: channels as u8 })
}

/// The device attributes that bound each dimension, for each of the ways in which this shape may fit.
fn bounds(size: [u64; 3], flags: u32) -> Result<&'static [&'static [&'static str]]> {
    let [width, height, depth] = size;
    let is_cube = width == height && depth.is_multiple_of(FACES);
    Ok(match (flags & (LAYERED | CUBEMAP | GATHER), height > 0, depth > 0) {
        (0, false, false) => &[&["1DWidth"]],
        (0, true, false) => &[&["2DWidth", "2DHeight"]],
        (0, true, true) => &[&["3DWidth", "3DHeight", "3DDepth"], &["3DWidthAlt", "3DHeightAlt", "3DDepthAlt"]],
        (GATHER, true, false) => &[&["2DGatherWidth", "2DGatherHeight"]],
        (LAYERED, false, true) => &[&["1DLayeredWidth", "1DLayeredWidth", "1DLayeredLayers"]],
        (LAYERED, true, true) => &[&["2DLayeredWidth", "2DLayeredHeight", "2DLayeredLayers"]],
        (CUBEMAP, ..) if is_cube && depth == FACES => &[&["CubemapWidth"]],
        (both, _, true) if both == LAYERED | CUBEMAP && is_cube => {
            &[&["CubemapLayeredWidth", "CubemapLayeredWidth", "CubemapLayeredLayers"]]
        }
        _ => refuse!(INVALID_VALUE, "an array with flags {flags:#x} cannot be {width} by {height} by {depth}"),
    })
}

pub(super) fn plan(call: &Call, format: ChannelFormat, extent: Extent, flags: u32) -> Result<Array> {
    let size = [extent.width, extent.height, extent.depth];
    texel_format(format)?;
    if flags & SPARSE_OR_DEFERRED != 0 {
        return Err(Failure::Unsupported("a sparse array, or one with deferred mapping".into()));
    }
    require!(
        flags & !(LAYERED | SURFACE | CUBEMAP | GATHER | COLOUR_ATTACHMENT) == 0,
        INVALID_VALUE,
        "the flags {flags:#x} are unknown"
    );
    let limit = |name: &str| call.gpu().attribute_named(&format!("MaxTexture{name}")) as u64;
    let fits =
        bounds(size, flags)?.iter().any(|names| names.iter().zip(size).all(|(name, given)| given <= limit(name)));
    require!(fits && size[0] > 0, INVALID_VALUE, "the array's size of {size:?} is outside the GPU's limits");
    call.forbid_in_capture()?;
    Ok(Array { address: 0, format, size, flags, is_level: false })
}

pub(super) fn make(call: &Call, array: Array) -> Result<u64> {
    let address = call.allocate(array.extent().bytes(), Origin::Array)?;
    Ok(call.state().arrays.arrays.insert(Array { address, ..array }))
}

fn allocate(call: &Call, to: Pointer<u64>, format: Pointer<ChannelFormat>, extent: Extent, flags: u32) -> Result {
    call.write(to, 0)?;
    call.write(to, make(call, plan(call, call.read(format)?, extent, flags)?)?)
}

fn allocate_levels(
    call: &Call,
    to: Pointer<u64>,
    format: Pointer<ChannelFormat>,
    extent: Extent,
    count: u32,
    flags: u32,
) -> Result {
    call.write(to, 0)?;
    call.write(to, make_levels(call, plan(call, call.read(format)?, extent, flags)?, count)?)
}

pub(super) fn make_levels(call: &Call, base: Array, count: u32) -> Result<u64> {
    let shrinking = if base.flags & (LAYERED | CUBEMAP) == 0 { 3 } else { 2 };
    let most = base.size[..shrinking].iter().map(|side| side.checked_ilog2().unwrap_or(0) + 1).max().unwrap_or(1);
    let levels = (0..count.clamp(1, most)).map(|level| {
        let mut size = base.size;
        size[..shrinking].iter_mut().for_each(|side| *side = (*side >> level).max((*side).min(1)));
        make(call, Array { size, is_level: true, ..base })
    });
    let levels = levels.collect::<Result<_>>()?;
    Ok(call.state().arrays.mipmaps.insert(Mipmap(levels)))
}

fn release(call: &Call, handle: u64) -> Result {
    call.free(call.array(handle)?.address, |_| true)?;
    Ok(call.state().arrays.arrays.remove(handle).map(drop)?)
}

fn free(call: &Call, handle: u64) -> Result {
    // A level goes with its mipmapped array.
    if handle == 0 || call.array(handle)?.is_level { Ok(()) } else { release(call, handle) }
}

fn free_levels(call: &Call, handle: u64) -> Result {
    if handle == 0 {
        return Ok(());
    }
    let Mipmap(levels) = call.state().arrays.mipmaps.remove(handle)?;
    levels.into_iter().try_for_each(|level| release(call, level))
}

fn level(call: &Call, to: Pointer<u64>, mipmap: u64, level: u32) -> Result {
    match call.state().arrays.mipmaps.get(mipmap)?.0.get(level as usize) {
        Some(&array) => call.write(to, array),
        None => refuse!(INVALID_VALUE, "the mipmapped array has no level {level}"),
    }
}

fn describe(
    call: &Call,
    format: Pointer<ChannelFormat>,
    size: Pointer<[u64; 3]>,
    flags: Pointer<u32>,
    array: u64,
) -> Result {
    let array = call.array(array)?;
    call.write_unless_null(format, array.format)?;
    call.write_unless_null(size, array.size)?;
    call.write_unless_null(flags, array.flags)
}

pub(super) fn longest_buffer(call: &Call, to: Pointer<u64>, format: ChannelFormat, device: i32) -> Result {
    call.ordinal(device)?;
    texel_format(format)?;
    call.write(to, call.gpu().attribute_named("MaxTexture1DLinearWidth") as u64)
}
