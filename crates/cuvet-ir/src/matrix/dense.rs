//! Dense products of `f16`, `bf16` or `tf32`, which are most of what tensor cores do. A row is summed at once.

use super::dot::{KEPT_FRACTION_BITS, Terms, accumulate, keep_rolled};
use super::moderate::{self, Factors};
use super::multiply::{COLUMNS, TF32_SPARE_BITS};
use super::{LANES_PER_ROW, TILE_ROWS};
use crate::float::Format;
use crate::{WARP_SIZE, Warp};

/// How many elements a lane has of a row of `A`, or of a column of `B`.
const MAX_PLACES: usize = 4;

/// The encodings of both factors, by place: the upper and the lower rows of `A`, and the transpose of `B`.
struct Elements {
    rows: [[Warp; MAX_PLACES]; 2],
    columns: [Warp; MAX_PLACES],
    places: usize,
}

impl Elements {
    #[inline(always)]
    fn new(format: Format, a: &[&Warp], b: &[&Warp]) -> Self {
        let is_wide = format == Format::Tf32;
        let places = (if is_wide { b.len() } else { 2 * b.len() }).min(MAX_PLACES);
        let mut all = Elements { rows: [[[0; WARP_SIZE]; _]; 2], columns: [[0; WARP_SIZE]; _], places };
        for place in 0..places {
            keep_rolled();
            let (word, shift) = if is_wide { (place, TF32_SPARE_BITS) } else { (place / 2, place as u32 % 2 * 16) };
            let (upper, lower, column) = (a[2 * word], a[2 * word + 1], b[word]);
            for index in 0..WARP_SIZE {
                all.rows[0][place][index] = upper[index] >> shift;
                all.rows[1][place][index] = lower[index] >> shift;
            }
            // Transposed, so that the columns of each depth are neighbours.
            for index in 0..WARP_SIZE {
                all.columns[place][index] = column[index % COLUMNS * LANES_PER_ROW + index / COLUMNS] >> shift;
            }
        }
        all
    }

    /// False, with `sums` changed in part, unless all numbers are moderate.
    #[inline(always)]
    fn add_moderate(&self, input: Format, output: Format, sums: &mut [Half; 2]) -> bool {
        let mut factors = [[Factors::<WARP_SIZE>::ZERO; MAX_PLACES]; 3];
        for (factors, encodings) in factors.iter_mut().zip([&self.rows[0], &self.rows[1], &self.columns]) {
            for (factor, encodings) in factors.iter_mut().zip(encodings).take(self.places) {
                keep_rolled();
                let Some(decoded) = Factors::new(input, encodings) else { return false };
                *factor = decoded;
            }
        }
        let [rows @ .., columns] = &factors;
        for (rows, sums) in rows.iter().zip(sums) {
            for (row, sums) in sums.iter_mut().enumerate() {
                let pair = |depth: usize| {
                    let (place, lane) = (depth / LANES_PER_ROW % MAX_PLACES, depth % LANES_PER_ROW);
                    (rows[place].part(row * LANES_PER_ROW + lane), columns[place].part(lane * COLUMNS))
                };
                // With the depth a constant, the loops unroll.
                let result = match (output, self.places) {
                    (Format::F32, MAX_PLACES) => {
                        moderate::accumulate(KEPT_FRACTION_BITS, (MAX_PLACES * LANES_PER_ROW, pair), Format::F32, sums)
                    }
                    (Format::F32, places) => {
                        moderate::accumulate(KEPT_FRACTION_BITS, (places * LANES_PER_ROW, pair), Format::F32, sums)
                    }
                    (_, places) => {
                        moderate::accumulate(KEPT_FRACTION_BITS, (places * LANES_PER_ROW, pair), Format::F16, sums)
                    }
                };
                let Some(result) = result else { return false };
                *sums = result;
            }
        }
        true
    }

    #[inline(always)]
    fn add_any(&self, input: Format, output: Format, sums: &mut [Half; 2]) {
        let (mut rows, mut columns) = ([Terms::ZERO; MAX_PLACES], [Terms::ZERO; MAX_PLACES]);
        for (columns, encodings) in columns.iter_mut().zip(&self.columns).take(self.places) {
            *columns = Terms::new(input, input, encodings);
        }
        let mut products = [Terms::<COLUMNS>::ZERO; MAX_PLACES * LANES_PER_ROW];
        let products = &mut products[..self.places * LANES_PER_ROW];
        for (encodings, sums) in self.rows.iter().zip(sums) {
            for (rows, encodings) in rows.iter_mut().zip(encodings).take(self.places) {
                *rows = Terms::new(input, input, encodings);
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                for (depth, product) in products.iter_mut().enumerate() {
                    keep_rolled();
                    let (place, lane) = (depth / LANES_PER_ROW, depth % LANES_PER_ROW);
                    *product = columns[place].part(lane * COLUMNS).times(rows[place].part(row * LANES_PER_ROW + lane));
                }
                *sums = match output {
                    Format::F32 => accumulate(products, Format::F32, sums),
                    _ => accumulate(products, Format::F16, sums),
                };
            }
        }
    }
}

/// Eight rows of sums, the upper or the lower.
type Half = [[u32; COLUMNS]; TILE_ROWS];

/// The counts are those of the words of `A`, `B` and `C`.
#[inline(always)]
pub(super) fn multiply(input: Format, output: Format, counts: [usize; 3], inputs: &[&Warp], outputs: &mut [Warp]) {
    let (a, rest) = inputs.split_at(counts[0]);
    let (b, c) = rest.split_at(counts[1]);
    let (elements, mut sums) = (Elements::new(input, a, b), [addends(output, c, 0), addends(output, c, 1)]);
    if !elements.add_moderate(input, output, &mut sums) {
        sums = [addends(output, c, 0), addends(output, c, 1)];
        elements.add_any(input, output, &mut sums);
    }
    for (lower, sums) in sums.iter().enumerate() {
        let (mut even, mut odd) = ([0; WARP_SIZE], [0; WARP_SIZE]);
        for (lane, &[first, second]) in sums.as_flattened().as_chunks().0.iter().enumerate() {
            (even[lane], odd[lane]) = (first, second);
        }
        match output {
            Format::F32 => (outputs[2 * lower], outputs[2 * lower + 1]) = (even, odd),
            _ => (0..WARP_SIZE).for_each(|lane| outputs[lower][lane] = even[lane] | odd[lane] << 16),
        }
    }
}

/// The upper or the lower eight rows of `C`. A lane has two neighbours of a row.
#[inline(always)]
fn addends(format: Format, c: &[&Warp], lower: usize) -> Half {
    let (even, odd, shift) =
        if format == Format::F32 { (c[2 * lower], c[2 * lower + 1], 0) } else { (c[lower], c[lower], 16) };
    let mut rows = [[0; COLUMNS]; TILE_ROWS];
    for (lane, pair) in rows.as_flattened_mut().chunks_exact_mut(2).enumerate() {
        (pair[0], pair[1]) = (even[lane], odd[lane] >> shift);
    }
    rows
}
