//! The tensor cores, and the instructions that move their operands.

use cuvet_ir::float::Format;
use cuvet_ir::matrix::{MatrixOp, Mma, QuadMma};
use cuvet_ir::pure::{BitOp, IntOp, Integer, Sign};
use cuvet_ir::{Number, Op, Order, ShuffleMode, Space, Special, WarpOp};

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
    if (rows, depth) == (8, 4) {
        return quad_step(cx, sums);
    }
    let factors = Number::Float(cx.choice(&[("BF16", Format::Bf16), ("TF32", Format::Tf32)]).unwrap_or(Format::F16));
    multiply(cx, Mma::new(rows, depth, factors, factors, Number::Float(sums)))
}

/// `d, a, b, c`: two words of the result of sm_75's `m8n8k4`, from the two of `C` that they need.
fn quad_step(cx: &mut Lowering, result: Format) -> Outcome {
    let addend = cx.one_of(&[("F16", Format::F16), ("F32", Format::F32)])?;
    let (step, d) = (cx.one_of(&[("STEP0", 0), ("STEP1", 1), ("STEP2", 2), ("STEP3", 3)])?, cx.destination()?);
    let mut factor = || {
        let operand = cx.take()?;
        let by_rows = match operand.suffix {
            "ROW" => true,
            "COL" => false,
            _ => return operand.rejected(),
        };
        Ok((cx.words_of(operand.without_suffix(), 2)?, by_rows))
    };
    let ((a, a_by_rows), (b, b_by_rows)) = (factor()?, factor()?);
    let mma = QuadMma { a_by_rows, b_by_columns: !b_by_rows, addend, result };
    let [.., addend_words, result_words] = mma.words();
    if 2 * step >= result_words || addend_words > result_words {
        return unknown("this step with these types");
    }
    let c = cx.words(2)?.repeat(addend_words / 2);
    let results = cx.ir.matrix(MatrixOp::MultiplyQuads(mma), result_words, (&a[..], &b[..], &c[..]));
    cx.write(d, &results[2 * step..][..2])
}

pub(in crate::lower) fn qmma(cx: &mut Lowering) -> Outcome {
    const FACTORS: &[(&str, Format)] = &[("E4M3", Format::E4m3), ("E5M2", Format::E5m2)];
    let ((rows, depth), sums) = (shape(cx)?, cx.one_of(&[("F16", Format::F16), ("F32", Format::F32)])?);
    let [a, b, sums] = [cx.one_of(FACTORS)?, cx.one_of(FACTORS)?, sums].map(Number::Float);
    multiply(cx, Mma::new(rows, depth, a, b, sums))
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
    let xor = cx.one_of(&[("AND", false), ("XOR", true)])?;
    cx.require("POPC")?;
    let ((rows, depth), bit) = (shape(cx)?, Number::Integer(Integer { sign: Sign::Unsigned, bits: 1 }));
    multiply(cx, Mma { xor, ..Mma::new(rows, depth, bit, bit, Number::Integer(Integer::S32)) })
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

/// `d, fragment`: rows of 32 nibbles become two fragments with rows of 16 bytes.
fn widen_nibbles(cx: &mut Lowering) -> Outcome {
    cx.require("M832")?;
    let (d, nibbles, lane) = (cx.destination()?, cx.word()?, cx.ir.special(Special::LaneId));
    let (holder, half) =
        (cx.ir.value(BitOp::Extract(Sign::Unsigned), (lane, 1, 1)), cx.ir.value(BitOp::And, (lane, 1)));
    let shift = cx.ir.value(BitOp::ShiftLeft, (half, 4));
    let words = [0, 2].map(|first| {
        let (source, within_four) = (cx.ir.value(IntOp::Add, (holder, first)), 0x1c1f);
        let shuffle = Op::SyncedWarp(WarpOp::Shuffle(ShuffleMode::Index));
        let word = cx.ir.results(shuffle, 2, (u32::MAX, nibbles, source, within_four))[0];
        let even = cx.ir.value(BitOp::ShiftRightUnsigned, (word, shift));
        let odd = cx.ir.value(BitOp::ShiftRightUnsigned, (even, 4));
        let bytes = cx.ir.value(BitOp::Permute, (even, odd, 0x5140));
        cx.ir.value(BitOp::And, (bytes, 0x0f0f_0f0f))
    });
    cx.write(d, words)
}

/// `d, tile`
pub(in crate::lower) fn movm(cx: &mut Lowering) -> Outcome {
    if cx.has("U4TO8") {
        return widen_nibbles(cx);
    }
    cx.require("16")?;
    cx.require("MT88")?;
    let (d, tile) = (cx.destination()?, cx.word()?);
    let transposed = cx.ir.matrix(MatrixOp::Transpose, 1, tile);
    cx.write(d, transposed[0])
}
