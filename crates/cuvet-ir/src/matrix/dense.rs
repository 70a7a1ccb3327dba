//! Dense products of `f16`, `bf16` or `tf32`, which are most of what tensor cores do. A row is summed at once.

use super::dot::{Terms, accumulate, keep_rolled};
use super::multiply::{COLUMNS, TF32_SPARE_BITS};
use super::{LANES_PER_ROW, TILE_ROWS};
use crate::float::Format;
use crate::{WARP_SIZE, Warp};

/// How many elements a lane has of a row of `A`, or of a column of `B`.
const MAX_PLACES: usize = 4;

/// Each lane's element at `place`: a half of `word`, or for `tf32` all of it.
#[inline(always)]
fn elements(format: Format, word: &Warp, place: usize) -> Terms<WARP_SIZE> {
    let shift = if format == Format::Tf32 { TF32_SPARE_BITS } else { place as u32 % 2 * 16 };
    let mut encodings = *word;
    encodings.iter_mut().for_each(|encoding| *encoding >>= shift);
    Terms::new(format, format, &encodings)
}

/// The counts are those of the words of `A`, `B` and `C`.
#[inline(always)]
pub(super) fn multiply(input: Format, output: Format, counts: [usize; 3], inputs: &[&Warp], outputs: &mut [Warp]) {
    let (a, rest) = inputs.split_at(counts[0]);
    let (b, c) = rest.split_at(counts[1]);
    let word_of = |place: usize| if input == Format::Tf32 { place } else { place / 2 };
    let places = (if input == Format::Tf32 { b.len() } else { 2 * b.len() }).min(MAX_PLACES);
    let (mut rows, mut columns) = ([Terms::ZERO; MAX_PLACES], [Terms::ZERO; MAX_PLACES]);
    for (place, columns) in columns.iter_mut().enumerate().take(places) {
        // Transposed, so that the columns of each depth are neighbours.
        let (word, mut transposed) = (b[word_of(place)], [0; WARP_SIZE]);
        (0..WARP_SIZE).for_each(|index| transposed[index] = word[index % COLUMNS * LANES_PER_ROW + index / COLUMNS]);
        *columns = elements(input, &transposed, place);
    }
    let mut products = [Terms::<COLUMNS>::ZERO; MAX_PLACES * LANES_PER_ROW];
    for lower in 0..2 {
        for (place, rows) in rows.iter_mut().enumerate().take(places) {
            *rows = elements(input, a[2 * word_of(place) + lower], place);
        }
        let mut sums = addends(output, c, lower);
        for (row, sums) in sums.iter_mut().enumerate() {
            for (depth, product) in products.iter_mut().enumerate().take(places * LANES_PER_ROW) {
                keep_rolled();
                let (place, lane) = (depth / LANES_PER_ROW, depth % LANES_PER_ROW);
                *product = columns[place].part(lane * COLUMNS).times(rows[place].part(row * LANES_PER_ROW + lane));
            }
            let products = &products[..places * LANES_PER_ROW];
            *sums = match output {
                Format::F32 => accumulate(products, Format::F32, sums),
                _ => accumulate(products, Format::F16, sums),
            };
        }
        for (lane, pair) in sums.as_flattened().chunks_exact(2).enumerate() {
            match output {
                Format::F32 => (outputs[2 * lower][lane], outputs[2 * lower + 1][lane]) = (pair[0], pair[1]),
                _ => outputs[lower][lane] = pair[0] | pair[1] << 16,
            }
        }
    }
}

/// The upper or the lower eight rows of `C`. A lane has two neighbours of a row.
#[inline(always)]
fn addends(format: Format, c: &[&Warp], lower: usize) -> [[u32; COLUMNS]; TILE_ROWS] {
    let (even, odd, shift) =
        if format == Format::F32 { (c[2 * lower], c[2 * lower + 1], 0) } else { (c[lower], c[lower], 16) };
    let mut rows = [[0; COLUMNS]; TILE_ROWS];
    for (lane, pair) in rows.as_flattened_mut().chunks_exact_mut(2).enumerate() {
        (pair[0], pair[1]) = (even[lane], odd[lane] >> shift);
    }
    rows
}
