//! What tensor cores make of unwritten elements.
//!
//! The operation itself is run on stand-ins for its inputs, so that an unwritten element reaches just the results that
//! it would on a GPU. The unused rows and columns of a padded tile reach only results that are dropped.

use std::sync::LazyLock;

use cuvet_engine::{Mask, Simd};
use cuvet_ir::matrix::{MatrixOp, Mma, width};
use cuvet_ir::pure::{Integer, Sign};
use cuvet_ir::{Number, WARP_SIZE, Warp, WarpOp, lanes_of};

use super::{CLEAN, Meta, Step};
use crate::partition::Partition;

/// One input word of the lanes that wait at a matrix operation.
#[derive(Default)]
pub(super) struct Input {
    metas: Partition<Meta>,
    /// By lane, if the operation needs them.
    values: Vec<u32>,
}

/// Gives all ones to each element of `bits` bits that is not zero, which makes a float a NaN.
fn fill_elements(words: &[Warp], bits: u32) -> Vec<Warp> {
    let element = u32::MAX >> (32 - bits.min(32));
    let fill = |word: u32| {
        let elements = (0..32).step_by(bits.min(32) as usize).map(|shift| element << shift);
        elements.filter(|element| word & element != 0).fold(0, |filled, element| filled | element)
    };
    let other_half = |index: usize| if bits > 32 { index ^ 1 } else { index };
    (0..words.len())
        .map(|index| std::array::from_fn(|lane| fill(words[index][lane] | words[other_half(index)][lane])))
        .collect()
}

fn either(a: &[Warp], b: &[Warp]) -> Vec<Warp> {
    a.iter().zip(b).map(|(a, b)| std::array::from_fn(|lane| a[lane] | b[lane])).collect()
}

fn evaluate(op: MatrixOp, inputs: &[&[Warp]], results: usize) -> Vec<Warp> {
    static SIMD: LazyLock<Simd> = LazyLock::new(Simd::widest);
    let (inputs, mut outputs) = (inputs.iter().copied().flatten().collect::<Vec<_>>(), vec![[0; WARP_SIZE]; results]);
    match op {
        MatrixOp::Multiply(mma) => SIMD.run(
            &mut outputs,
            #[inline(always)]
            |outputs, _| mma.evaluate(&inputs, outputs),
        ),
        _ => WarpOp::Matrix(op).evaluate(u32::MAX, &inputs, &mut outputs),
    }
    outputs
}

/// A float may be a NaN, which spoils a sum even if its factor is zero. An integer that is multiplied by zero is harmless.
fn of_product(mma: Mma, unwritten: &[Warp], values: &[Warp]) -> Vec<Warp> {
    let [a_words, b_words, c_words] = mma.words();
    let (a, b, c) = (0..a_words, a_words..a_words + b_words, a_words + b_words..a_words + b_words + c_words);
    let metadata = &values[c.end..];
    let (left, right) = (
        fill_elements(&unwritten[a.clone()], width(mma.a) as u32),
        fill_elements(&unwritten[b.clone()], width(mma.b) as u32),
    );
    let sums = fill_elements(&unwritten[c], width(mma.accumulator) as u32);
    let reached = match mma.a {
        Number::Float(_) => evaluate(MatrixOp::Multiply(mma), &[&left, &right, &sums, metadata], c_words),
        Number::Integer(factor) => {
            let unsigned = Number::Integer(Integer { sign: Sign::Unsigned, ..factor });
            let op = MatrixOp::Multiply(Mma { a: unsigned, b: unsigned, xor: false, ..mma });
            let partner = |unwritten: &[Warp], values: &[Warp]| match mma.xor {
                true => vec![[u32::MAX; WARP_SIZE]; values.len()],
                false => either(unwritten, values),
            };
            let zeros = vec![[0; WARP_SIZE]; c_words];
            let by_left = evaluate(op, &[&left, &partner(&right, &values[b]), &zeros, metadata], c_words);
            let by_right = evaluate(op, &[&partner(&left, &values[a]), &right, &zeros, metadata], c_words);
            either(&either(&by_left, &by_right), &sums)
        }
    };
    fill_elements(&reached, width(mma.accumulator) as u32)
}

/// The unwritten bits of the results, from those of the inputs.
fn unwritten_results(op: MatrixOp, unwritten: &[Warp], values: &[Warp], results: usize) -> Vec<Warp> {
    match op {
        MatrixOp::Multiply(mma) => of_product(mma, unwritten, values),
        MatrixOp::MultiplyQuads(mma) => {
            let (factors, sums) = unwritten.split_at(mma.words()[0] + mma.words()[1]);
            let inputs = [fill_elements(factors, 16), fill_elements(sums, mma.addend.bits())];
            fill_elements(&evaluate(op, &[&inputs[0], &inputs[1]], results), mma.result.bits())
        }
        MatrixOp::Transpose | MatrixOp::RowsToTiles(_) | MatrixOp::TilesToRows => evaluate(op, &[unwritten], results),
    }
}

impl Step<'_, '_, '_, '_> {
    /// The operation's inputs start at source word `first`.
    pub(super) fn enter_matrix_operation(&mut self, op: MatrixOp, first: usize) {
        let (sources, lanes) = (&self.cx.instr().src[first..], self.cx.lanes());
        let is_sparse = matches!(op, MatrixOp::Multiply(Mma { sparse: Some(_), .. }));
        let needs_values = is_sparse || matches!(op, MatrixOp::Multiply(Mma { a: Number::Integer(_), .. }));
        let mut inputs = std::mem::take(&mut self.group.waiting.matrix);
        inputs.resize_with(inputs.len().max(sources.len()), Input::default);
        for (word, (&src, input)) in sources.iter().zip(&mut inputs).enumerate() {
            input.metas.remove(lanes);
            for (lanes, meta) in self.read(src, lanes).into_iter().filter(|part| part.1.uninitialized != 0) {
                input.metas.set(lanes, meta);
            }
            if needs_values {
                input.values.resize(input.values.len().max(lanes.last() + 1), 0);
                lanes.iter().for_each(|lane| input.values[lane] = self.cx.source(first + word, lane));
            }
        }
        self.group.waiting.matrix = inputs;
    }

    pub(super) fn leave_matrix_operation(&mut self, op: MatrixOp, first: usize) {
        let instr = self.cx.instr();
        let computes = matches!(op, MatrixOp::Multiply(_) | MatrixOp::MultiplyQuads(_));
        for (warp, lanes) in self.cx.lanes().warps() {
            let inputs = self.group.waiting.matrix.iter().take(instr.src.len() - first);
            let (whole, base) = (Mask::in_warp(warp, u32::MAX), warp * WARP_SIZE);
            let metas =
                || inputs.clone().flat_map(|input| input.metas.iter()).filter(|part| !(part.0 & whole).is_empty());
            let mut origins: Vec<u32> = metas().map(|part| part.1.origin).collect();
            origins.sort_unstable();
            origins.dedup();
            if origins.is_empty() {
                continue;
            }
            let is_computed = computes || metas().any(|part| part.1.is_computed);
            let each = |word: &dyn Fn(&Input, usize) -> Option<u32>| -> Vec<Warp> {
                inputs.clone().map(|input| std::array::from_fn(|lane| word(input, base + lane).unwrap_or(0))).collect()
            };
            let values = each(&|input, lane| input.values.get(lane).copied());
            let mut results = vec![[CLEAN; WARP_SIZE]; instr.dst.len()];
            // Each origin is followed apart, lest a tile's unused rows be blamed for an accumulator that nothing wrote.
            for origin in origins {
                let from_it = |meta: &&Meta| meta.origin == origin;
                let unwritten =
                    each(&|input, lane| input.metas.lane(lane).filter(from_it).map(|meta| meta.uninitialized));
                let reached = unwritten_results(op, &unwritten, &values, instr.dst.len());
                for (meta, &bits) in results.as_flattened_mut().iter_mut().zip(reached.as_flattened()) {
                    if bits != 0 {
                        let origin = if meta.uninitialized == 0 { origin } else { meta.origin };
                        *meta = Meta { uninitialized: meta.uninitialized | bits, origin, is_computed, ..CLEAN };
                    }
                }
            }
            for (&reg, metas) in instr.dst.iter().zip(results) {
                for lane in lanes_of(lanes).filter(|&lane| metas[lane].uninitialized != 0) {
                    self.write(reg, Mask::only(base + lane), metas[lane]);
                }
            }
        }
    }
}
