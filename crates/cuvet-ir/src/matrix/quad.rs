//! `mma.m8n8k4` on `f16`: four separate products, each by lanes `4n..4n + 4` and the four 16 above them.
//!
//! sm_90 has no such instruction. The order of additions, which PTX leaves open, is that of ptxas's routines.

use std::array::from_fn;

use crate::float::{Format, Mode};
use crate::{WARP_SIZE, Warp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuadMma {
    pub a_by_rows: bool,
    pub b_by_columns: bool,
    /// `f16` or `f32`, and no wider than the result.
    pub addend: Format,
    pub result: Format,
}

/// The `index`th element that a lane holds in `words`.
fn element(words: &[&Warp], format: Format, lane: usize, index: usize) -> f32 {
    match format {
        Format::F16 => format.value((words[index / 2][lane] >> (index % 2 * 16) & 0xffff).into()) as f32,
        _ => f32::from_bits(words[index][lane]),
    }
}

impl QuadMma {
    /// How many words each lane has of `A`, `B`, `C` and the result.
    pub fn words(self) -> [usize; 4] {
        [2, 2, self.addend.bits() as usize / 4, self.result.bits() as usize / 4]
    }

    pub(super) fn evaluate(self, inputs: &[&Warp], outputs: &mut [Warp]) {
        for lane in 0..WARP_SIZE {
            let results: [u32; 8] =
                from_fn(|index| self.result.round(self.sum(inputs, lane, index).into(), Mode::NEAREST));
            for (word, output) in outputs.iter_mut().enumerate().take(self.words()[3]) {
                let halves = || results[2 * word] | results[2 * word + 1] << 16;
                output[lane] = if self.result == Format::F16 { halves() } else { results[word] };
            }
        }
    }

    fn sum(self, inputs: &[&Warp], lane: usize, index: usize) -> f32 {
        let (row, column) = match self.result {
            Format::F16 => (lane % 4 + lane / 16 * 4, index),
            _ => ((lane & 1) + (index & 2) + lane / 16 * 4, (index & 5) + (lane & 2)),
        };
        let holder = |line: usize, within: usize| (lane & 12) + line / 4 * 16 + within;
        let factor = |words: &[&Warp], along_depth: bool, line: usize, k: usize| {
            let (within, index) = if along_depth { (line % 4, k) } else { (k, line % 4) };
            element(words, Format::F16, holder(line, within), index)
        };
        // A product of two `f16`s is exact as an `f32`.
        let [p0, p1, p2, p3] =
            from_fn(|k| factor(inputs, self.a_by_rows, row, k) * factor(&inputs[2..], self.b_by_columns, column, k));
        let (c_lane, c_index) = if self.addend == Format::F16 { (holder(row, row % 4), column) } else { (lane, index) };
        let c = element(&inputs[4..], self.addend, c_lane, c_index);
        if self.result == Format::F16 { c + (p0 + p1) + (p2 + p3) } else { 0.0 + p0 + p1 + p2 + p3 + c }
    }
}
