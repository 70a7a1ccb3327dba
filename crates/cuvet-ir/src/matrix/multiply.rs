//! The product of an `m` by `k` and a `k` by 8 matrix.

use std::array::from_fn;

use smallvec::SmallVec;

use super::dot::{Term, Terms, accumulate};
use super::{LANES_PER_ROW, TILE_ROWS};
use crate::float::{Format, Mode, Rounding, double, odd_sum};
use crate::pure::{Integer, Sign};
use crate::{Number, WARP_SIZE, Warp};

pub(super) const COLUMNS: usize = 8;
/// The low bits of a register, which a `tf32` ignores.
pub(super) const TF32_SPARE_BITS: u32 = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mma {
    /// `m`: 8 or 16.
    pub rows: u8,
    /// `k`
    pub depth: u16,
    pub a: Number,
    pub b: Number,
    pub accumulator: Number,
    /// For `f64`.
    pub rounding: Rounding,
    /// An integer result saturates instead of wrapping.
    pub saturate: bool,
    /// Counts the bits that differ instead of those that both have.
    pub xor: bool,
    /// If `A` holds only half of its elements, which lanes of each four say where they belong.
    pub sparse: Option<u8>,
}

/// The bits that one element takes in a register.
#[inline(always)]
pub fn width(number: Number) -> usize {
    match number {
        Number::Integer(integer) => integer.bits.into(),
        Number::Float(format) => format.bits().next_power_of_two() as usize,
    }
}

/// The elements of `A`, or of the transpose of `B`, row by row.
///
/// Four lanes hold a stretch of one row, with a word each or else one `f64`. The words that follow hold the next
/// eight rows, if there are sixteen, and then the next stretch.
fn unpack<T>(words: &[&Warp], rows: usize, number: Number, decode: impl Fn(u64) -> T) -> Vec<T> {
    let (bits, halves) = (width(number), rows / TILE_ROWS);
    let unit_words = bits.div_ceil(32);
    let per_unit = 32 * unit_words / bits;
    let mut elements = Vec::with_capacity(words.len() / unit_words * WARP_SIZE * per_unit);
    for row in 0..rows {
        for unit in words.chunks(unit_words).skip(row / TILE_ROWS).step_by(halves) {
            for lane in (row % TILE_ROWS * LANES_PER_ROW..).take(LANES_PER_ROW) {
                let whole = unit.iter().rev().fold(0, |whole, word| whole << 32 | u64::from(word[lane]));
                elements.extend((0..per_unit).map(|index| decode(whole >> (index * bits) & u64::MAX >> (64 - bits))));
            }
        }
    }
    elements
}

impl Mma {
    /// A dense product that rounds to nearest and wraps.
    pub fn new(rows: u8, depth: u16, a: Number, b: Number, accumulator: Number) -> Self {
        Mma { rows, depth, a, b, accumulator, rounding: Rounding::Nearest, saturate: false, xor: false, sparse: None }
    }

    /// Whether sm_90 has this combination of shape and types. Only such a one may be run.
    pub fn is_valid(self) -> bool {
        use Format::*;
        let types_fit = match (self.a, self.b, self.accumulator) {
            (Number::Float(a), Number::Float(b), Number::Float(c)) => match (a, b, c) {
                (F64, F64, F64) => self.sparse.is_none(),
                (F16, F16, F16 | F32) | (Bf16, Bf16, F32) | (Tf32, Tf32, F32) => self.rows == 16,
                (E4m3 | E5m2, E4m3 | E5m2, F16 | F32) => self.rows == 16,
                _ => false,
            },
            (Number::Integer(a), Number::Integer(b), Number::Integer(Integer::S32)) => {
                a.bits == b.bits && (matches!(a.bits, 4 | 8) || a.bits == 1 && self.sparse.is_none())
            }
            _ => false,
        };
        let (row_bits, is_double) = (self.stored_depth() * width(self.a), self.a == Number::Float(F64));
        let shape_fits = match self.rows {
            8 => self.sparse.is_none() && row_bits == if is_double { 256 } else { 128 },
            16 if is_double => matches!(row_bits, 256 | 512 | 1024),
            16 => matches!(row_bits, 128 | 256) && self.depth.is_power_of_two(),
            _ => false,
        };
        types_fit
            && shape_fits
            && self.sparse.is_none_or(|selector| usize::from(selector) < LANES_PER_ROW / self.metadata_lanes())
            && (is_double || self.rounding == Rounding::Nearest)
            && (!self.xor || width(self.a) == 1)
    }

    /// How many words each lane has of `A`, of `B`, and of `C` or the result.
    pub fn words(self) -> [usize; 3] {
        let rows = usize::from(self.rows);
        let bits = [
            rows * self.stored_depth() * width(self.a),
            COLUMNS * usize::from(self.depth) * width(self.b),
            rows * COLUMNS * width(self.accumulator),
        ];
        bits.map(|bits| bits / 32 / WARP_SIZE)
    }

    /// The elements that are held of each row of `A`.
    fn stored_depth(self) -> usize {
        usize::from(self.depth) >> u32::from(self.sparse.is_some())
    }

    /// The metadata has two bits for each half of `A`, or for each byte if its elements are narrower.
    fn indexed_bits(self) -> usize {
        width(self.a).clamp(8, 16)
    }

    fn metadata_lanes(self) -> usize {
        self.stored_depth() * width(self.a) / self.indexed_bits() / 8
    }

    /// Where in its whole row the `stored`th element of a sparse `A` belongs.
    #[inline]
    pub(super) fn position(self, metadata: &Warp, selector: u8, row: usize, stored: usize) -> usize {
        let (bits, indexed_bits) = (width(self.a), self.indexed_bits());
        let (piece, lower) = (stored * bits / indexed_bits, row / TILE_ROWS);
        let (lane, field) =
            if indexed_bits == 16 { (piece / 8, lower * 8 + piece % 8) } else { (piece / 16 * 2 + lower, piece % 16) };
        let first_lane = row % TILE_ROWS * LANES_PER_ROW + usize::from(selector) * self.metadata_lanes();
        let index = metadata[first_lane + lane] as usize >> (2 * field) & 3;
        ((piece / 2 * 4 + index) * indexed_bits + stored * bits % indexed_bits) / bits
    }

    /// Inlined, so that a caller can compile the common products for wide vectors.
    #[inline(always)]
    pub fn evaluate(self, inputs: &[&Warp], outputs: &mut [Warp]) {
        match (self.a, self.accumulator, self.sparse) {
            (Number::Float(input @ (Format::F16 | Format::Bf16 | Format::Tf32)), Number::Float(output), None) => {
                super::dense::multiply(input, output, self.words(), inputs, outputs);
            }
            _ => self.evaluate_each(inputs, outputs),
        }
    }

    fn evaluate_each(self, inputs: &[&Warp], outputs: &mut [Warp]) {
        match self.accumulator {
            Number::Float(Format::F64) => self.each_dot(
                inputs,
                outputs,
                |_, bits| f64::from_bits(bits),
                |a, b, c| {
                    a.iter().zip(b).fold(f64::from_bits(c), |sum, (&a, &b)| fused(a, b, sum, self.rounding)).to_bits()
                },
            ),
            Number::Float(format) if width(self.a) == 8 => {
                self.each_dot(inputs, outputs, term, |a, b, c| widened_dot(a, b, format, c).into());
            }
            Number::Float(format) => {
                self.each_dot(inputs, outputs, term, |a, b, c| dot(a.iter().zip(b), format, c as u32).into())
            }
            Number::Integer(_) => self.each_dot(inputs, outputs, integer, |a, b, c| {
                let dot: i32 = a.iter().zip(b).map(|(a, b)| if self.xor { a ^ b } else { a * b }).sum();
                let sum = if self.saturate { dot.saturating_add(c as i32) } else { dot.wrapping_add(c as i32) };
                (sum as u32).into()
            }),
        }
    }

    /// Gives `dot` a row of `A`, the elements of a column of `B` that it meets, and an element of `C`.
    #[inline(always)]
    fn each_dot<T: Copy>(
        self,
        inputs: &[&Warp],
        outputs: &mut [Warp],
        decode: impl Fn(Number, u64) -> T,
        dot: impl Fn(&[T], &[T], u64) -> u64,
    ) {
        let [a_words, b_words, c_words] = self.words();
        let (a, rest) = inputs.split_at(a_words);
        let (b, rest) = rest.split_at(b_words);
        let (c, metadata) = rest.split_at(c_words);
        let a = unpack(a, self.rows.into(), self.a, |bits| decode(self.a, bits));
        let b = unpack(b, COLUMNS, self.b, |bits| decode(self.b, bits));
        let (c_bits, mut picked) = (width(self.accumulator), Vec::new());
        outputs[..c_words].fill([0; WARP_SIZE]);
        for (row, a) in a.chunks(self.stored_depth()).enumerate() {
            for (column, mut b) in b.chunks(self.depth.into()).enumerate() {
                if let Some(selector) = self.sparse {
                    picked.clear();
                    picked.extend((0..a.len()).map(|stored| b[self.position(metadata[0], selector, row, stored)]));
                    b = &picked;
                }
                // A lane has two neighbours of a row, and then the two that are eight rows further down.
                let lane = row % TILE_ROWS * LANES_PER_ROW + column / 2;
                let first_bit = (row / TILE_ROWS * 2 + column % 2) * c_bits;
                let (words, shift) = (first_bit / 32..(first_bit + c_bits).div_ceil(32), first_bit % 32);
                let addend = c[words.clone()].iter().rev().fold(0, |whole, word| whole << 32 | u64::from(word[lane]));
                let sum = dot(a, b, addend >> shift & u64::MAX >> (64 - c_bits)) << shift;
                let parts: [u32; 2] = from_fn(|word| (sum >> (32 * word)) as u32);
                outputs[words].iter_mut().zip(parts).for_each(|(output, part)| output[lane] |= part);
            }
        }
    }
}

fn term(number: Number, bits: u64) -> Term {
    match number {
        Number::Float(Format::Tf32) => Terms::new(Format::Tf32, Format::Tf32, &[bits as u32 >> TF32_SPARE_BITS]),
        Number::Float(format @ (Format::E4m3 | Format::E5m2)) => Terms::new(format, Format::F16, &[bits as u32]),
        Number::Float(format) => Terms::new(format, format, &[bits as u32]),
        Number::Integer(_) => Term::ZERO,
    }
}

fn dot<'a>(pairs: impl Iterator<Item = (&'a Term, &'a Term)>, format: Format, addend: u32) -> u32 {
    let products: SmallVec<[Term; 32]> = pairs.map(|(a, &b)| a.times(b)).collect();
    accumulate(&products, format, &[addend])[0]
}

#[inline(always)]
pub(super) fn integer(number: Number, bits: u64) -> i32 {
    match number {
        Number::Integer(Integer { sign: Sign::Signed, bits: width }) => (bits as i32) << (32 - width) >> (32 - width),
        _ => bits as i32,
    }
}

fn fused(a: f64, b: f64, c: f64, rounding: Rounding) -> f64 {
    let result = if rounding == Rounding::Nearest { a.mul_add(b, c) } else { double::fma(a, b, c, rounding) };
    double::settle(result, [a, c, b])
}

/// sm_90 has no 8-bit floats in `mma`. ptxas multiplies the low and then the high half of each word of `A` as
/// `f16`s, starting from zero, and adds `C` at the end.
fn widened_dot(a: &[Term], b: &[Term], format: Format, c: u64) -> u32 {
    let pass = |sum: u32, half: usize| {
        let pairs = a.iter().zip(b).enumerate().filter(move |(index, _)| index / 2 % 2 == half);
        dot(pairs.map(|(_, pair)| pair), format, sum)
    };
    let sum = (0..2).fold(0, pass);
    format.round(odd_sum(format.value(sum.into()), format.value(c), Rounding::Nearest), Mode::NEAREST)
}
