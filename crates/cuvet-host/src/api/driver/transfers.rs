//! The driver's copies and memsets.

use cuvet_device::{Extent, Region};

use crate::abi::{CopyEnd, CopyParameters, DriverCopy2d, DriverCopy3d, DriverCopyEnd, PitchedPointer, direction};
use crate::api::array_copies::{Texel, run_between_arrays, run_from_array, run_to_array, transfer};
use crate::api::copies::line;
use crate::api::prelude::*;
use crate::device::Fill;

calls! {
    Context {
        cuMemcpy | cuMemcpyAsync => copy::<{ direction::INFERRED }>,
        cuMemcpyHtoD | cuMemcpyHtoDAsync => copy::<{ direction::HOST_TO_DEVICE }>,
        cuMemcpyDtoH | cuMemcpyDtoHAsync => copy::<{ direction::DEVICE_TO_HOST }>,
        cuMemcpyDtoD | cuMemcpyDtoDAsync => copy::<{ direction::DEVICE_TO_DEVICE }>,
        cuMemcpyPeer | cuMemcpyPeerAsync => |call: &Call, to: u64, _: u64, from: u64, _: u64, size: u64, order: Order| {
            copy::<{ direction::DEVICE_TO_DEVICE }>(call, to, from, size, order)
        },
        cuMemcpy2D | cuMemcpy2DUnaligned | cuMemcpy2DAsync => copy_rows,
        // The form for peers has contexts where the other has reserved fields.
        cuMemcpy3D | cuMemcpy3DAsync | cuMemcpy3DPeer | cuMemcpy3DPeerAsync => |call: &Call, given: Pointer<DriverCopy3d>, order: Order| {
            copy_box(call, call.read(given)?, order)
        },
        cuMemcpyHtoA | cuMemcpyHtoAAsync | cuMemcpyDtoA =>
            |call: &Call, to: u64, offset: u64, from: u64, size: u64, order: Order| {
                run_to_array(call, Texel(to, offset, 0), from, size, direction::INFERRED, order)
            },
        cuMemcpyAtoH | cuMemcpyAtoHAsync | cuMemcpyAtoD =>
            |call: &Call, to: u64, from: u64, offset: u64, size: u64, order: Order| {
                run_from_array(call, to, Texel(from, offset, 0), size, direction::INFERRED, order)
            },
        cuMemcpyAtoA => |call: &Call, to: u64, at: u64, from: u64, offset: u64, size: u64, order: Order| {
            run_between_arrays(call, Texel(to, at, 0), Texel(from, offset, 0), size, direction::INFERRED, order)
        },
        cuMemsetD8 | cuMemsetD8Async => fill::<1>,
        cuMemsetD16 | cuMemsetD16Async => fill::<2>,
        cuMemsetD32 | cuMemsetD32Async => fill::<4>,
        cuMemsetD2D8 | cuMemsetD2D8Async => fill_rows::<1>,
        cuMemsetD2D16 | cuMemsetD2D16Async => fill_rows::<2>,
        cuMemsetD2D32 | cuMemsetD2D32Async => fill_rows::<4>,
    }
}

fn copy<const DIRECTION: u32>(call: &Call, to: u64, from: u64, size: u64, order: Order) -> Result {
    call.copy(line(to, from, size, DIRECTION), None, order)
}

/// The runtime's form of a `CUDA_MEMCPY3D`, which counts texels and not bytes if an array takes part.
pub(in crate::api) fn parameters(call: &Call, given: DriverCopy3d) -> Result<CopyParameters> {
    const ARRAY: u32 = 3;
    let array = [given.to, given.from].into_iter().find(|end| end.kind == ARRAY);
    let unit = array.map(|end| call.array(end.array)).transpose()?.map_or(1, |array| array.texel_bytes());
    let in_texels = |[bytes, y, z]: [u64; 3]| {
        require!(bytes.is_multiple_of(unit), INVALID_VALUE, "{bytes} bytes are not whole texels of {unit} bytes");
        Ok::<_, Failure>([bytes / unit, y, z])
    };
    let end = |end: DriverCopyEnd| {
        let address = match end.kind {
            1 => end.host,
            2 | 4 => end.device,
            ARRAY => return Ok(CopyEnd { array: end.array, position: in_texels(end.position)?, ..CopyEnd::default() }),
            kind => refuse!(INVALID_VALUE, "there is no memory type {kind}"),
        };
        let [x, y, z] = end.position;
        let address = address.wrapping_add(x % unit);
        let pointer = PitchedPointer { address, pitch: end.pitch, width: end.pitch, height: end.height };
        Ok::<_, Failure>(CopyEnd { array: 0, position: [x / unit, y, z], pointer })
    };
    let (from, to) = (end(given.from)?, end(given.to)?);
    Ok(CopyParameters { from, to, extent: in_texels(given.extent)?, kind: direction::INFERRED, padding: 0 })
}

fn copy_box(call: &Call, given: DriverCopy3d, order: Order) -> Result {
    call.copy(transfer(call, &parameters(call, given)?)?, None, order)
}

fn copy_rows(call: &Call, given: Pointer<DriverCopy2d>, order: Order) -> Result {
    let DriverCopy2d { ends, width, height } = call.read(given)?;
    let [from, to] = ends.map(|[x, y, kind, host, device, array, pitch]| DriverCopyEnd {
        position: [x, y, 0],
        kind: kind as u32,
        host,
        device,
        array,
        pitch,
        ..DriverCopyEnd::default()
    });
    copy_box(call, DriverCopy3d { from, to, extent: [width, height, 1] }, order)
}

fn fill<const BYTES: u32>(call: &Call, address: u64, value: u32, count: u64, order: Order) -> Result {
    fill_rows::<BYTES>(call, address, 0, value, count, 1, order)
}

fn fill_rows<const BYTES: u32>(
    call: &Call,
    address: u64,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
    order: Order,
) -> Result {
    require!(
        (address | pitch).is_multiple_of(BYTES.into()),
        INVALID_VALUE,
        "the destination is not aligned to {BYTES} bytes"
    );
    let extent = Extent { width: width.saturating_mul(BYTES.into()), height, depth: 1 };
    let value = value & u32::MAX >> (32 - 8 * BYTES);
    call.fill(Fill { to: Region::new(address, pitch, height), extent, value, element_bytes: BYTES }, order)
}
