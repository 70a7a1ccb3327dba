//! `wgmma`: the product of a 64 by `k` and a `k` by `n` matrix, among four warps.
//!
//! Each warp has 16 rows of `A` and of the sums, laid out as `mma` has them, and reads all of `B` from shared memory.
//! A row of `A` always holds 32 bytes. Many columns are summed at once, so that the loops vectorise.

use std::array::from_fn;

use super::dot::{Terms, accumulate_keeping, keep_rolled};
use super::moderate::{self, Factors};
use super::multiply::{COLUMNS, TF32_SPARE_BITS, integer, width};
use super::tile::Tile;
use super::{LANES_PER_ROW, Mma, TILE_ROWS};
use crate::float::Format;
use crate::pure::Integer;
use crate::{Builder, Number, Op, Src, WARP_SIZE, Warp};

pub const WARPGROUP_WARPS: usize = 4;
const ROWS: usize = 16;
const ROW_BYTES: usize = 32;
/// How many columns are summed at once, if there are as many.
const WIDE: usize = 32;

/// One warp's rows of `A`.
pub type Rows = [u8; ROWS * ROW_BYTES];

/// `A (4 words, or a descriptor of 2), B's descriptor (2), whether to add C, sparsity metadata, C -> A * B + C`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarpgroupMma {
    /// `n`
    pub columns: u16,
    /// The types and the sparsity, as those of one warp's first eight columns.
    pub part: Mma,
    pub has_a_in_registers: bool,
    /// For `A` and `B`: whether neighbours in shared memory differ in `m` or `n`, and not in `k`.
    pub transposed: [bool; 2],
    /// The product is subtracted.
    pub negated: bool,
}

/// Where the operands start among the sources. `A` comes first.
#[derive(Clone, Copy, Debug)]
pub struct OperandPlaces {
    pub b: usize,
    pub adds: usize,
    pub metadata: usize,
    pub sums: usize,
}

/// What one warp brings to a product.
pub struct WarpOperands {
    pub a: Rows,
    pub metadata: Warp,
    /// `C`, which becomes the result.
    pub sums: Vec<Warp>,
}

impl Builder {
    /// The results of a product. A wait by any of its warps covers all four, so none may be left behind.
    pub fn warpgroup_product(&mut self, mma: WarpgroupMma, inputs: &[Src]) -> Vec<Src> {
        self.effect(Op::WarpgroupSync, ());
        let results = self.results(Op::WarpgroupMma(mma), mma.sum_words(), inputs);
        self.effect(Op::WarpgroupSync, ());
        results.into_vec()
    }
}

impl WarpgroupMma {
    /// Whether sm_90 has this combination of shape and types. Only such a one may be run.
    pub fn is_valid(self) -> bool {
        let Mma { a, rows, depth, sparse, xor, .. } = self.part;
        self.part.is_valid()
            && (usize::from(rows), xor) == (ROWS, false)
            && matches!(width(a), 1 | 8 | 16 | 32)
            && usize::from(depth) * width(a) == (8 * ROW_BYTES) << u32::from(sparse.is_some())
            && (8..=256).contains(&self.columns)
            && self.columns.is_multiple_of(8)
            && (width(a) == 16 || self.transposed == [false; 2])
            && (matches!(a, Number::Float(_)) || !self.negated)
    }

    pub fn places(self) -> OperandPlaces {
        let b = if self.has_a_in_registers { 4 } else { 2 };
        OperandPlaces { b, adds: b + 2, metadata: b + 3, sums: b + 4 }
    }

    /// How many words each lane has of `C` or the result.
    pub fn sum_words(self) -> usize {
        ROWS * usize::from(self.columns) * width(self.part.accumulator) / 32 / WARP_SIZE
    }

    /// The rows of `A` that this warp of the four reads.
    pub fn tile_of_a(self, descriptor: u64, warp: usize) -> Tile {
        Tile { descriptor, first_row: ROWS * warp, rows: ROWS, row_bytes: ROW_BYTES, is_transposed: self.transposed[0] }
    }

    /// Its rows are the columns of `B`.
    pub fn tile_of_b(self, descriptor: u64) -> Tile {
        let (rows, row_bytes) = (self.columns.into(), self.column_bytes());
        Tile { descriptor, first_row: 0, rows, row_bytes, is_transposed: self.transposed[1] }
    }

    fn column_bytes(self) -> usize {
        ROW_BYTES << u32::from(self.part.sparse.is_some())
    }

    /// From the four words that each lane has of `A`.
    pub fn rows_of(word: impl Fn(usize, usize) -> u32) -> Rows {
        let mut rows = [0; ROWS * ROW_BYTES];
        for (index, bytes) in rows.as_chunks_mut().0.iter_mut().enumerate() {
            let (row, column) = (index / (2 * LANES_PER_ROW), index % (2 * LANES_PER_ROW));
            let lane = row % TILE_ROWS * LANES_PER_ROW + column % LANES_PER_ROW;
            *bytes = word(row / TILE_ROWS + column / LANES_PER_ROW * 2, lane).to_le_bytes();
        }
        rows
    }

    /// Where one of a warp's sums lies: the word, the lane and the first bit.
    #[inline(always)]
    pub fn place_of_sum(self, row: usize, column: usize) -> (usize, usize, u32) {
        let index = column / COLUMNS * 4 + row / TILE_ROWS * 2 + column % 2;
        let lane = row % TILE_ROWS * LANES_PER_ROW + column % COLUMNS / 2;
        if width(self.part.accumulator) == 16 { (index / 2, lane, index as u32 % 2 * 16) } else { (index, lane, 0) }
    }

    /// `b` holds the bytes of [`Self::tile_of_b`]. It is inlined, so that a caller can compile it for wide vectors.
    #[inline(always)]
    pub fn evaluate(self, b: &[u8], warps: &mut [WarpOperands]) {
        let wide = usize::from(self.columns) / WIDE * WIDE;
        for first in (0..wide).step_by(WIDE) {
            self.sum_columns::<WIDE>(first, b, warps);
        }
        for first in (wide..self.columns.into()).step_by(COLUMNS) {
            self.sum_columns::<COLUMNS>(first, b, warps);
        }
    }

    /// The bytes of one element. Single bits are taken a word at a time.
    #[inline(always)]
    fn element_bytes(self) -> usize {
        if width(self.part.a) == 1 { 4 } else { width(self.part.a) / 8 }
    }

    /// The element at `depth` of each of the first `W` rows of `pitch` bytes.
    #[inline(always)]
    fn elements<const W: usize>(self, rows: &[u8], pitch: usize, depth: usize) -> [u32; W] {
        let (bytes, mut elements) = (self.element_bytes(), [0; W]);
        let spare = if self.part.a == Number::Float(Format::Tf32) { TF32_SPARE_BITS } else { 0 };
        let (word, shift, kept) = (depth * bytes / 4, depth * bytes % 4 * 8, u32::MAX >> (32 - 8 * bytes));
        for (element, row) in elements.iter_mut().zip(rows.chunks_exact(pitch)) {
            *element = (u32::from_le_bytes(row.as_chunks().0[word]) >> shift & kept) >> spare;
        }
        elements
    }

    #[inline(always)]
    fn sum_columns<const W: usize>(self, first: usize, b: &[u8], warps: &mut [WarpOperands]) {
        let (pitch, stored) = (self.column_bytes(), ROW_BYTES / self.element_bytes());
        let (b, depths) = (&b[first * pitch..], 0..pitch / self.element_bytes());
        let Mma { a: Number::Float(left), b: Number::Float(right), accumulator: Number::Float(output), .. } = self.part
        else {
            return self.sum_integers::<W>(first, b, warps);
        };
        // Products of 8-bit floats are summed with far fewer bits than `mma` keeps.
        let kept_bits = if width(self.part.a) == 8 { 13 } else { 25 };
        let done = self.sum_moderate::<W>(first, (b, warps), [left, right, output], kept_bits);
        if done == warps.len() * ROWS {
            return;
        }
        let (mut columns, mut rows, mut products) = (Vec::new(), Vec::new(), vec![Terms::<W>::ZERO; stored]);
        for depth in depths {
            let terms = Terms::new(right, right, &self.elements::<W>(b, pitch, depth));
            columns.push(if self.negated { terms.negated() } else { terms });
        }
        for (index, warp) in warps.iter_mut().enumerate().skip(done / ROWS) {
            rows.clear();
            for depth in 0..stored {
                rows.push(Terms::new(left, left, &self.elements::<ROWS>(&warp.a, ROW_BYTES, depth)));
            }
            for row in done.saturating_sub(index * ROWS)..ROWS {
                for (depth, product) in products.iter_mut().enumerate() {
                    keep_rolled();
                    *product = columns[self.depth_of(warp, row, depth)].times(rows[depth].part(row));
                }
                let addends = self.sums(warp, row, first);
                let sums = match output {
                    Format::F32 => accumulate_keeping(kept_bits, &products, Format::F32, &addends),
                    _ => accumulate_keeping(kept_bits, &products, Format::F16, &addends),
                };
                self.set_sums(warp, row, first, sums);
            }
        }
    }

    /// Stops at the first row with a number that is not moderate. Gives how many rows it has done, over all warps.
    #[inline(always)]
    fn sum_moderate<const W: usize>(
        self,
        first: usize,
        (b, warps): (&[u8], &mut [WarpOperands]),
        [left, right, output]: [Format; 3],
        kept_bits: i32,
    ) -> usize {
        let (pitch, stored) = (self.column_bytes(), ROW_BYTES / self.element_bytes());
        let (mut columns, mut rows) = (Vec::with_capacity(2 * stored), [Factors::ZERO; ROW_BYTES]);
        for depth in 0..pitch / self.element_bytes() {
            let Some(factors) = Factors::new(right, &self.elements::<W>(b, pitch, depth)) else { return 0 };
            columns.push(if self.negated { factors.negated() } else { factors });
        }
        let mut depths: [usize; ROW_BYTES] = from_fn(|depth| depth);
        for (index, warp) in warps.iter_mut().enumerate() {
            for (depth, rows) in rows.iter_mut().enumerate().take(stored) {
                let factors = Factors::new(left, &self.elements::<ROWS>(&warp.a, ROW_BYTES, depth));
                let Some(factors) = factors else { return index * ROWS };
                *rows = factors;
            }
            for row in 0..ROWS {
                if self.part.sparse.is_some() {
                    (0..stored).for_each(|depth| depths[depth] = self.depth_of(warp, row, depth));
                }
                let pairs = (stored, |at: usize| (rows[at % ROW_BYTES].part(row), columns[depths[at % ROW_BYTES]]));
                let addends = self.sums(warp, row, first);
                let sums = match output {
                    Format::F32 => moderate::accumulate(kept_bits, pairs, Format::F32, &addends),
                    _ => moderate::accumulate(kept_bits, pairs, Format::F16, &addends),
                };
                let Some(sums) = sums else { return index * ROWS + row };
                self.set_sums(warp, row, first, sums);
            }
        }
        warps.len() * ROWS
    }

    #[inline(always)]
    fn sum_integers<const W: usize>(self, first: usize, b: &[u8], warps: &mut [WarpOperands]) {
        let (pitch, bytes) = (self.column_bytes(), self.element_bytes());
        let is_bits = matches!(self.part.a, Number::Integer(Integer { bits: 1, .. }));
        let decoded = |depth| self.elements::<W>(b, pitch, depth).map(|bits| integer(self.part.b, bits.into()));
        let columns: Vec<[i32; W]> = (0..pitch / bytes).map(decoded).collect();
        for warp in warps {
            for row in 0..ROWS {
                let mut dots = [0i32; W];
                for depth in 0..ROW_BYTES / bytes {
                    keep_rolled();
                    let [bits] = self.elements(&warp.a[row * ROW_BYTES..], ROW_BYTES, depth);
                    let (a, column) = (integer(self.part.a, bits.into()), &columns[self.depth_of(warp, row, depth)]);
                    for (dot, &b) in dots.iter_mut().zip(column) {
                        *dot = dot.wrapping_add(if is_bits { (a & b).count_ones() as i32 } else { a.wrapping_mul(b) });
                    }
                }
                let mut sums: [u32; W] = self.sums(warp, row, first);
                for (sum, dot) in sums.iter_mut().zip(dots) {
                    *sum = if self.part.saturate {
                        dot.saturating_add(*sum as i32)
                    } else {
                        dot.wrapping_add(*sum as i32)
                    } as u32;
                }
                self.set_sums(warp, row, first, sums);
            }
        }
    }

    /// Which element of a column of `B` the `stored`th of a row of `A` meets.
    #[inline(always)]
    fn depth_of(self, warp: &WarpOperands, row: usize, stored: usize) -> usize {
        match self.part.sparse {
            Some(selector) => self.part.position(&warp.metadata, selector, row, stored),
            None => stored,
        }
    }

    #[inline(always)]
    fn sums<const W: usize>(self, warp: &WarpOperands, row: usize, first: usize) -> [u32; W] {
        let mut sums = [0; W];
        for (block, sums) in sums.as_chunks_mut::<COLUMNS>().0.iter_mut().enumerate() {
            let (even, lane, _) = self.place_of_sum(row, first + COLUMNS * block);
            let (odd, _, shift) = self.place_of_sum(row, first + COLUMNS * block + 1);
            let (even, odd) = (&warp.sums[even][lane..][..LANES_PER_ROW], &warp.sums[odd][lane..][..LANES_PER_ROW]);
            for lane in 0..LANES_PER_ROW {
                (sums[2 * lane], sums[2 * lane + 1]) = (even[lane], odd[lane] >> shift);
            }
        }
        sums
    }

    #[inline(always)]
    fn set_sums<const W: usize>(self, warp: &mut WarpOperands, row: usize, first: usize, sums: [u32; W]) {
        for (block, sums) in sums.as_chunks::<COLUMNS>().0.iter().enumerate() {
            let (word, lane, _) = self.place_of_sum(row, first + COLUMNS * block);
            let [even, odd]: [[u32; LANES_PER_ROW]; 2] = from_fn(|half| from_fn(|lane| sums[2 * lane + half]));
            let mut set = |word: usize, sums: [u32; 4]| warp.sums[word][lane..][..LANES_PER_ROW].copy_from_slice(&sums);
            if width(self.part.accumulator) == 16 {
                set(word, from_fn(|lane| even[lane] | odd[lane] << 16));
            } else {
                set(word, even);
                set(word + 1, odd);
            }
        }
    }
}
