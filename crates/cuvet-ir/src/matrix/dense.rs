//! Dense products of `f16`, `bf16` or `tf32`, which are most of what tensor cores do. A column is summed at once.

use super::dot::{KEPT_FRACTION_BITS, Terms, accumulate, keep_rolled};
use super::moderate::{self, Factors};
use super::multiply::{COLUMNS, TF32_SPARE_BITS};
use super::{LANES_PER_ROW, TILE_ROWS};
use crate::float::Format;
use crate::{WARP_SIZE, Warp};

/// How many elements a lane has of a row of `A`, or of a column of `B`.
const MAX_PLACES: usize = 4;
const ROWS: usize = 2 * TILE_ROWS;

type Column = [u32; ROWS];
/// The columns that the four lanes of each row have in one place.
type Columns = [Column; LANES_PER_ROW];

/// From one word of the upper rows, and one of the lower.
#[inline(always)]
fn columns_of(upper: &Warp, lower: &Warp) -> Columns {
    let (both, mut columns) = ([*upper, *lower], [[0; ROWS]; LANES_PER_ROW]);
    for (row, lanes) in both.as_flattened().as_chunks::<LANES_PER_ROW>().0.iter().enumerate() {
        for lane in 0..LANES_PER_ROW {
            columns[lane][row] = lanes[lane];
        }
    }
    columns
}

#[inline(always)]
fn words_of(columns: &Columns) -> [Warp; 2] {
    let mut both = [[0; WARP_SIZE]; 2];
    for (row, lanes) in both.as_flattened_mut().as_chunks_mut::<LANES_PER_ROW>().0.iter_mut().enumerate() {
        for lane in 0..LANES_PER_ROW {
            lanes[lane] = columns[lane][row];
        }
    }
    both
}

#[inline(always)]
fn shifted<const N: usize>(mut words: [u32; N], count: u32) -> [u32; N] {
    for word in &mut words {
        *word >>= count;
    }
    words
}

/// The encodings of both factors.
struct Elements {
    /// By depth.
    a: [Column; MAX_PLACES * LANES_PER_ROW],
    /// By place.
    b: [Warp; MAX_PLACES],
    places: usize,
}

/// By column.
type Sums = [Column; COLUMNS];

impl Elements {
    #[inline(always)]
    fn new(format: Format, a: &[&Warp], b: &[&Warp]) -> Self {
        let is_wide = format == Format::Tf32;
        let places = (if is_wide { b.len() } else { 2 * b.len() }).min(MAX_PLACES);
        let mut all = Elements { a: [[0; ROWS]; _], b: [[0; WARP_SIZE]; _], places };
        for place in 0..places {
            keep_rolled();
            let (word, shift) = if is_wide { (place, TF32_SPARE_BITS) } else { (place / 2, place as u32 % 2 * 16) };
            for (lane, column) in columns_of(a[2 * word], a[2 * word + 1]).into_iter().enumerate() {
                all.a[place * LANES_PER_ROW + lane] = shifted(column, shift);
            }
            all.b[place] = shifted(*b[word], shift);
        }
        all
    }

    /// False, with `sums` changed in part, unless all numbers are moderate.
    #[inline(always)]
    fn add_moderate(&self, input: Format, output: Format, sums: &mut Sums) -> bool {
        let (mut a, mut b) = ([Factors::ZERO; MAX_PLACES * LANES_PER_ROW], [Factors::ZERO; MAX_PLACES]);
        let depth = self.places * LANES_PER_ROW;
        if !decode(input, &self.a[..depth], &mut a) || !decode(input, &self.b[..self.places], &mut b) {
            return false;
        }
        for (column, sums) in sums.iter_mut().enumerate() {
            let pair = |at: usize| {
                let (place, lane) = (at / LANES_PER_ROW % MAX_PLACES, at % LANES_PER_ROW);
                (b[place].part(column * LANES_PER_ROW + lane), a[place * LANES_PER_ROW + lane])
            };
            // With the depth a constant, the loops unroll.
            let result = match (output, self.places) {
                (Format::F32, MAX_PLACES) => {
                    moderate::accumulate(KEPT_FRACTION_BITS, (MAX_PLACES * LANES_PER_ROW, pair), Format::F32, sums)
                }
                (Format::F32, _) => moderate::accumulate(KEPT_FRACTION_BITS, (depth, pair), Format::F32, sums),
                _ => moderate::accumulate(KEPT_FRACTION_BITS, (depth, pair), Format::F16, sums),
            };
            let Some(result) = result else { return false };
            *sums = result;
        }
        true
    }

    #[inline(always)]
    fn add_any(&self, input: Format, output: Format, sums: &mut Sums) {
        let (mut a, mut b) = ([Terms::ZERO; MAX_PLACES * LANES_PER_ROW], [Terms::ZERO; MAX_PLACES]);
        for (terms, encodings) in a.iter_mut().zip(&self.a).take(self.places * LANES_PER_ROW) {
            *terms = Terms::new(input, input, encodings);
        }
        for (terms, encodings) in b.iter_mut().zip(&self.b).take(self.places) {
            *terms = Terms::new(input, input, encodings);
        }
        let mut products = [Terms::<ROWS>::ZERO; MAX_PLACES * LANES_PER_ROW];
        let products = &mut products[..self.places * LANES_PER_ROW];
        for (column, sums) in sums.iter_mut().enumerate() {
            for (depth, product) in products.iter_mut().enumerate() {
                keep_rolled();
                let (place, lane) = (depth / LANES_PER_ROW, depth % LANES_PER_ROW);
                *product = a[depth].times(b[place].part(column * LANES_PER_ROW + lane));
            }
            *sums = match output {
                Format::F32 => accumulate(products, Format::F32, sums),
                _ => accumulate(products, Format::F16, sums),
            };
        }
    }
}

/// False unless all are moderate.
#[inline(always)]
fn decode<const W: usize>(format: Format, encodings: &[[u32; W]], factors: &mut [Factors<W>]) -> bool {
    for (factors, encodings) in factors.iter_mut().zip(encodings) {
        keep_rolled();
        let Some(decoded) = Factors::new(format, encodings) else { return false };
        *factors = decoded;
    }
    true
}

/// The counts are those of the words of `A`, `B` and `C`.
#[inline(always)]
pub(super) fn multiply(input: Format, output: Format, counts: [usize; 3], inputs: &[&Warp], outputs: &mut [Warp]) {
    let (a, rest) = inputs.split_at(counts[0]);
    let (b, c) = rest.split_at(counts[1]);
    let (elements, mut sums) = (Elements::new(input, a, b), addends(output, c));
    if !elements.add_moderate(input, output, &mut sums) {
        sums = addends(output, c);
        elements.add_any(input, output, &mut sums);
    }
    let (mut even, mut odd) = ([[0; ROWS]; LANES_PER_ROW], [[0; ROWS]; LANES_PER_ROW]);
    for lane in 0..LANES_PER_ROW {
        (even[lane], odd[lane]) = (sums[2 * lane], sums[2 * lane + 1]);
    }
    let (even, odd) = (words_of(&even), words_of(&odd));
    for lower in 0..2 {
        if output == Format::F32 {
            (outputs[2 * lower], outputs[2 * lower + 1]) = (even[lower], odd[lower]);
            continue;
        }
        for (lane, word) in outputs[lower].iter_mut().enumerate() {
            *word = even[lower][lane] | odd[lower][lane] << 16;
        }
    }
}

/// A lane has two neighbours of a row of `C`.
#[inline(always)]
fn addends(format: Format, c: &[&Warp]) -> Sums {
    let (even, odd, shift) = if format == Format::F32 { ([0, 2], [1, 3], 0) } else { ([0, 1], [0, 1], 16) };
    let (even, odd, mut sums) = (columns_of(c[even[0]], c[even[1]]), columns_of(c[odd[0]], c[odd[1]]), [[0; ROWS]; _]);
    for lane in 0..LANES_PER_ROW {
        (sums[2 * lane], sums[2 * lane + 1]) = (even[lane], shifted(odd[lane], shift));
    }
    sums
}
