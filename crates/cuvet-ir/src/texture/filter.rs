//! The arithmetic of linear filtering. Texels come in squares of four, of which there are two between slices or
//! levels, and all their weights add up to 256.

use super::axis::{WEIGHT_BITS, WHOLE};
use crate::float::{Format, Mode, Rounding};

/// Weights and values, with `x` varying fastest. A texel whose weight was zero before rounding is left out.
pub(super) type Square = [Option<(u32, u32)>; 4];

/// The bits below a float's last that survive its alignment.
const GUARD_BITS: i32 = 4;
/// The further bits that survive the alignment of two squares.
const SQUARE_GUARD_BITS: i32 = 3;

/// Shares out a square's `total` weight. Each product is rounded, and its neighbour takes the remainder.
pub(super) fn weights(total: u32, x: u32, y: u32) -> [Option<u32>; 4] {
    let part = |whole: u32, weight: u32| (whole * weight + WHOLE / 2) >> WEIGHT_BITS;
    let right = part(total, x);
    let (first, last) = (part(total - right, WHOLE - y), part(right, y));
    [
        Some(first),
        (x != 0).then_some(right - last),
        (y != 0).then_some(total - right - first),
        (x * y != 0).then_some(last),
    ]
}

/// The values are `f32`s that hold numbers of `format`, and so is the result.
pub(super) fn floats(squares: &[Square], format: Format) -> u32 {
    let terms = |square: Square| {
        square
            .into_iter()
            .flatten()
            .map(|(weight, bits)| (weight, Format::F32.value(Format::F32.flush_if(true, bits).into())))
    };
    let all = || squares.iter().flat_map(|&square| terms(square)).map(|(_, value)| value);
    let mode = Mode { flush: format == Format::F32, ..Mode::rounding(Rounding::NearestAway) };
    if all().all(|value| value == 0.0) || !all().all(f64::is_finite) {
        return widen(format, format.round(all().sum(), mode));
    }

    let exponent = |value: f64| ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(1 - format.bias());
    let terms = |square: Square| terms(square).filter(|&(weight, _)| weight != 0);
    let top_of = |square: Square| terms(square).map(|(_, value)| exponent(value)).max().unwrap_or(1 - format.bias());
    let point = format.fraction_bits() as i32 + GUARD_BITS;
    // Squares are aligned to an exponent that is a multiple of four.
    let top = (squares.iter().map(|&square| top_of(square)).max().unwrap_or(0) + 3) & !3;
    let aligned_sum = |&square: &Square| {
        let own_top = top_of(square);
        let scale = 2f64.powi(point - own_top);
        let sum: f64 = terms(square).map(|(weight, value)| f64::from(weight) * (value * scale).trunc()).sum();
        (sum * 2f64.powi(own_top - top + SQUARE_GUARD_BITS)).floor()
    };
    let sum = squares.iter().map(aligned_sum).sum::<f64>() + 0.0;
    widen(format, format.round(sum * 2f64.powi(top - SQUARE_GUARD_BITS - point - WEIGHT_BITS as i32), mode))
}

/// To an `f32`, keeping a NaN's payload.
pub(super) fn widen(format: Format, bits: u32) -> u32 {
    match format {
        Format::F16 if format.is_nan(bits) => {
            (bits & 0x8000) << 16 | Format::F32.infinity() as u32 | (bits & 0x3ff) << 13
        }
        Format::F16 => (format.value(bits.into()) as f32).to_bits(),
        _ => bits,
    }
}

/// The values are normalised integers of 8 or 16 `bits`. The result is an `f32` that is one of 16 bits.
pub(super) fn normalized(squares: &[Square], bits: u8, signed: bool) -> u32 {
    let sum: i32 = squares.as_flattened().iter().flatten().map(|&(weight, value)| weight as i32 * value as i32).sum();
    let rounded = |sum: i32| (sum + WHOLE as i32 / 2) >> WEIGHT_BITS;
    let widened = match (bits, signed) {
        (8, false) => rounded(sum * 0x101),
        // Nearly `sum * 32767 / (127 * 256)`.
        (8, true) => sum + (((sum >> 4) * 0x101 + 0x400) >> 11),
        _ => rounded(sum),
    };
    fraction(widened, 16, signed)
}

/// The `f32` that a normalised integer stands for.
pub(super) fn fraction(value: i32, bits: u8, signed: bool) -> u32 {
    (value as f32 / largest(bits, signed)).max(-1.0).to_bits()
}

pub(super) fn largest(bits: u8, signed: bool) -> f32 {
    (u32::MAX >> (32 - bits + u8::from(signed))) as f32
}
