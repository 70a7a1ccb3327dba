//! The tensor cores, and the instructions that move their operands.

use cuvet_ir::float::Format;
use cuvet_ir::matrix::{MatrixOp, Mma};
use cuvet_ir::pure::{Integer, Sign};
use cuvet_ir::{Number, Order, Space};

use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};

/// A modifier such as `.16816` or `.16x8x4`, as `m` and `k`. `n` is always 8.
fn shape(cx: &mut Lowering) -> Outcome<(u8, u16)> {
    let read = |name: &str| {
        let mut prefixes = [("16x8x", 16), ("8x8x", 8), ("168", 16), ("88", 8)].into_iter();
        prefixes.find_map(|(prefix, rows)| Some((rows, name.strip_prefix(prefix)?.parse().ok()?)))
    };
    cx.modifier(read).map_or_else(|| unknown("this shape"), Ok)
}

/// `A` is always held by rows and `B` by columns, which the text of some opcodes repeats.
fn fragment(cx: &mut Lowering, words: usize, layout: &str) -> Outcome<Words> {
    let operand = cx.take()?;
    cx.words_of(if operand.suffix == layout { operand.without_suffix() } else { operand }, words)
}

/// `d, a, b, c`, and with `.SP` the metadata and its selector.
fn multiply(cx: &mut Lowering, mut mma: Mma) -> Outcome {
    mma.sparse = cx.has("SP").then_some(0);
    if !mma.is_valid() {
        return unknown("this shape with these types");
    }
    let ([a, b, c], d) = (mma.words(), cx.destination()?);
    let mut inputs = [fragment(cx, a, "ROW")?, fragment(cx, b, "COL")?, cx.words(c)?].concat();
    if mma.sparse.is_some() {
        inputs.push(cx.word()?);
        mma.sparse = Some(cx.small_integer(3)?);
        if !mma.is_valid() {
            return unknown("this sparsity selector");
        }
    }
    let results = cx.ir.matrix(MatrixOp::Multiply(mma), c, &inputs[..]);
    cx.write(d, &results[..])
}

pub(in crate::lower) fn hmma(cx: &mut Lowering) -> Outcome {
    let ((rows, depth), sums) = (shape(cx)?, cx.one_of(&[("F16", Format::F16), ("F32", Format::F32)])?);
    let factors = Number::Float(cx.choice(&[("BF16", Format::Bf16), ("TF32", Format::Tf32)]).unwrap_or(Format::F16));
    multiply(cx, Mma::new(rows, depth, factors, factors, Number::Float(sums)))
}

pub(in crate::lower) fn dmma(cx: &mut Lowering) -> Outcome {
    let ((rows, depth), rounding, double) = (shape(cx)?, cx.rounding(), Number::Float(Format::F64));
    multiply(cx, Mma { rounding, ..Mma::new(rows, depth, double, double, double) })
}

pub(in crate::lower) fn imma(cx: &mut Lowering) -> Outcome {
    let ((rows, depth), saturate) = (shape(cx)?, cx.has("SAT"));
    let (Some(a), Some(b)) = (cx.integer_type(), cx.integer_type()) else { return unknown("these types") };
    let [a, b, sums] = [a, b, Integer::S32].map(Number::Integer);
    multiply(cx, Mma { saturate, ..Mma::new(rows, depth, a, b, sums) })
}

pub(in crate::lower) fn bmma(cx: &mut Lowering) -> Outcome {
    cx.require("AND")?;
    cx.require("POPC")?;
    let ((rows, depth), bit) = (shape(cx)?, Number::Integer(Integer { sign: Sign::Unsigned, bits: 1 }));
    multiply(cx, Mma::new(rows, depth, bit, bit, Number::Integer(Integer::S32)))
}

/// How many 8 by 8 tiles of halves, and whether they are transposed.
fn tiles(cx: &mut Lowering) -> Outcome<(u8, bool)> {
    cx.require("16")?;
    Ok((cx.choice(&[("2", 2), ("4", 4)]).unwrap_or(1), cx.one_of(&[("M88", false), ("MT88", true)])?))
}

/// `d, [row address]`
pub(in crate::lower) fn ldsm(cx: &mut Lowering) -> Outcome {
    let ((count, transposed), d, place) = (tiles(cx)?, cx.destination()?, cx.place(Space::Shared)?);
    let tiles = cx.ir.load_tiles(place.access(16, Order::Weak), &place.base, count, transposed);
    cx.write(d, &tiles[..])
}

/// `[row address], tiles`
pub(in crate::lower) fn stsm(cx: &mut Lowering) -> Outcome {
    let ((count, transposed), place) = (tiles(cx)?, cx.place(Space::Shared)?);
    let tiles = cx.words(count.into())?;
    cx.ir.store_tiles(place.access(16, Order::Weak), &place.base, &tiles, transposed);
    Ok(())
}

/// `d, tile`
pub(in crate::lower) fn movm(cx: &mut Lowering) -> Outcome {
    cx.require("16")?;
    cx.require("MT88")?;
    let (d, tile) = (cx.destination()?, cx.word()?);
    let transposed = cx.ir.matrix(MatrixOp::Transpose, 1, tile);
    cx.write(d, transposed[0])
}
