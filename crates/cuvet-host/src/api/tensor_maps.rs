//! Making the tensor maps that describe tensors to bulk copies (TMA).

use std::array::from_fn;

use bytemuck::Pod;
use cuvet_ir::bulk::{ElementType, GRANULE, TensorMap, Traversal};

use super::arguments::{Argument, Arguments};
use super::prelude::*;
use crate::device::Intent;

calls! {
    Context {
        cuTensorMapEncodeTiled => encode_tiled,
        cuTensorMapEncodeIm2col => encode_im2col,
        cuTensorMapReplaceAddress => replace_address,
    }
}

/// In the order of `CUtensorMapDataType`. Its packed types, which come next, need sm_100.
const TYPES: [ElementType; 13] = {
    use ElementType::*;
    [U8, U16, U32, S32, U64, S64, F16, F32, F64, Bf16, F32Ftz, Tf32, Tf32Ftz]
};

type Words = [u32; TensorMap::WORDS];

/// The arguments that both calls start with.
struct Tensor {
    element: u32,
    rank: u32,
    address: u64,
    sizes: Pointer<u64>,
    strides: Pointer<u64>,
}

/// Those that both end with.
struct Layout {
    steps: Pointer<u32>,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
}

impl Argument for Tensor {
    fn take(from: &mut Arguments) -> Self {
        Tensor {
            element: from.take(),
            rank: from.take(),
            address: from.take(),
            sizes: from.take(),
            strides: from.take(),
        }
    }
}

impl Argument for Layout {
    fn take(from: &mut Arguments) -> Self {
        let (steps, interleave, swizzle) = (from.take(), from.take(), from.take());
        Layout { steps, interleave, swizzle, l2_promotion: from.take(), fill: from.take() }
    }
}

/// The first `count` from the guest, and then `rest`.
fn list<T: Pod, const N: usize>(call: &Call, from: Pointer<T>, count: usize, rest: T) -> Result<[T; N]> {
    require!(count == 0 || !from.is_null(), INVALID_VALUE, "one of the arrays is null");
    let given = call.read_list(from, count as u64)?;
    Ok(from_fn(|index| given.get(index).copied().unwrap_or(rest)))
}

fn require_address(address: u64, alignment: u64) -> Result {
    require!(address.is_multiple_of(alignment), INVALID_VALUE, "the tensor's address is no multiple of {alignment}");
    require!(address >> 57 == 0, INVALID_VALUE, "{address:#x} is no address");
    Ok(())
}

/// A map whose traversal is still to be set.
fn describe(call: &Call, tensor: &Tensor, layout: &Layout, lowest_rank: u32) -> Result<TensorMap> {
    let (&Tensor { rank, address, .. }, &Layout { interleave, swizzle, l2_promotion, fill, .. }) = (tensor, layout);
    let sm = call.gpu().sm;
    call.intent.set(Intent::Describe);
    require!(sm >= 90, NOT_SUPPORTED, "tensor maps need sm_90");
    if sm >= 100 && ((13..16).contains(&tensor.element) || (4..7).contains(&swizzle)) {
        return Err(Failure::Unsupported("a tensor map with a packed type or a swizzle of sm_100".into()));
    }
    let Some(&element) = TYPES.get(tensor.element as usize) else {
        refuse!(INVALID_VALUE, "there is no data type {}", tensor.element)
    };
    let is_known = interleave < 3 && swizzle < 4 && l2_promotion < 4 && fill < 2;
    require!(is_known, INVALID_VALUE, "there is no such interleave, swizzle, L2 promotion or fill");
    let lowest_rank = if interleave == 0 { lowest_rank } else { 3 };
    require!(
        (lowest_rank..=5).contains(&rank),
        INVALID_VALUE,
        "the rank is {rank}, and must be from {lowest_rank} to 5"
    );
    require!(fill == 0 || element.is_float(), INVALID_VALUE, "only a tensor of floats can be filled with NaN");
    let (rank, alignment) = (rank as usize, u64::from(GRANULE * interleave.max(1)));
    require_address(address, alignment)?;
    let (sizes, steps) = (list(call, tensor.sizes, rank, 1)?, list(call, layout.steps, rank, 1)?);
    let strides = list(call, tensor.strides, rank - 1, 0)?;
    require!(sizes.iter().all(|size| (1..=1 << 32).contains(size)), INVALID_VALUE, "each size must be from 1 to 2^32");
    require!(steps.iter().all(|step| (1..=8).contains(step)), INVALID_VALUE, "each element stride must be from 1 to 8");
    if let Some(stride) = strides.into_iter().find(|stride| !stride.is_multiple_of(alignment) || stride >> 40 != 0) {
        refuse!(INVALID_VALUE, "the stride of {stride} bytes must be a multiple of {alignment}, and below 2^40");
    }
    let (traversal, fills_with_nan) = (Traversal::Tiled([1; _]), fill == 1);
    Ok(TensorMap {
        address,
        element,
        rank,
        sizes,
        strides,
        steps,
        traversal,
        interleave,
        swizzle,
        l2_promotion,
        fills_with_nan,
    })
}

/// `row` is the number of elements in each row of a box.
fn finish(call: &Call, to: Pointer<Words>, map: TensorMap, row: u32) -> Result {
    let (bytes, span) = (row * map.element.bytes(), map.swizzle_span());
    require!(
        bytes.is_multiple_of(GRANULE),
        INVALID_VALUE,
        "a row of the box has {bytes} bytes, which is no multiple of 16"
    );
    let fits = map.swizzle == 0 || map.interleave != 0 || bytes <= span;
    require!(fits, INVALID_VALUE, "a row of the box has {bytes} bytes, and the swizzle takes at most {span}");
    let (bytes, room) = (map.box_bytes(), u64::from(call.gpu().shared_per_multiprocessor));
    require!(bytes <= room, INVALID_VALUE, "the box has {bytes} bytes, and shared memory only {room}");
    call.write(to, map.encode())
}

fn encode_tiled(call: &Call, to: Pointer<Words>, tensor: Tensor, sizes: Pointer<u32>, layout: Layout) -> Result {
    let map = describe(call, &tensor, &layout, 1)?;
    let sizes = list(call, sizes, map.rank, 1)?;
    require!(
        sizes.iter().all(|size| (1..=256).contains(size)),
        INVALID_VALUE,
        "each size of the box must be from 1 to 256"
    );
    finish(call, to, TensorMap { traversal: Traversal::Tiled(sizes), ..map }, sizes[0])
}

#[allow(clippy::too_many_arguments, reason = "they are the call's")]
fn encode_im2col(
    call: &Call,
    to: Pointer<Words>,
    tensor: Tensor,
    lower: Pointer<i32>,
    upper: Pointer<i32>,
    channels: u32,
    pixels: u32,
    layout: Layout,
) -> Result {
    let map = describe(call, &tensor, &layout, 3)?;
    let (lower, upper): ([i32; 3], [i32; 3]) =
        (list(call, lower, map.rank - 2, 0)?, list(call, upper, map.rank - 2, 0)?);
    let limit = 1 << (TensorMap::offset_bits(map.rank) - 1);
    let fits = lower.iter().chain(&upper).all(|corner| (-limit..limit).contains(corner));
    require!(fits, INVALID_VALUE, "each corner must be from -{limit} to {}", limit - 1);
    let image = &map.sizes[usize::from(map.interleave == 0)..][..map.rank - 2];
    // The driver adds these as 32-bit numbers.
    let has_area = (0..image.len()).all(|at| (image[at] as i32).wrapping_add(upper[at]) > lower[at]);
    require!(has_area, INVALID_VALUE, "the corners enclose no pixel");
    require!((1..=256).contains(&channels), INVALID_VALUE, "the channels of a pixel must be from 1 to 256");
    require!((1..=1024).contains(&pixels), INVALID_VALUE, "the pixels of a column must be from 1 to 1024");
    finish(call, to, TensorMap { traversal: Traversal::Im2col { lower, upper, channels, pixels }, ..map }, channels)
}

fn replace_address(call: &Call, map: Pointer<u64>, address: u64) -> Result {
    require_address(address, GRANULE.into())?;
    call.write(map, address)
}
