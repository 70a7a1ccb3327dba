//! The instructions of a warpgroup: its matrix products, their waits, and its share of the registers.

use cuvet_ir::float::Format;
use cuvet_ir::matrix::{Mma, WarpgroupMma, width};
use cuvet_ir::pure::{Integer, Sign};
use cuvet_ir::{AsyncOp, Number, Op, Queue, Src};

use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Operand, Register};

/// The scoreboard on which groups of products count.
const GROUPS: &str = "gsb0";

/// The types of `A`, `B` and the sums.
fn types(cx: &mut Lowering) -> Outcome<[Number; 3]> {
    const SUMS: &[(&str, Format)] = &[("F16", Format::F16), ("F32", Format::F32)];
    const EIGHTHS: &[(&str, Format)] = &[("E4M3", Format::E4m3), ("E5M2", Format::E5m2)];
    let integer = |sign, bits| Integer { sign, bits };
    Ok(match cx.instruction.opcode {
        "HGMMA" => {
            let factors = cx.choice(&[("BF16", Format::Bf16), ("TF32", Format::Tf32)]).unwrap_or(Format::F16);
            [factors, factors, cx.one_of(SUMS)?].map(Number::Float)
        }
        "QGMMA" => [cx.one_of(EIGHTHS)?, cx.one_of(EIGHTHS)?, cx.one_of(SUMS)?].map(Number::Float),
        "IGMMA" => {
            let bytes = [("S8", integer(Sign::Signed, 8)), ("U8", integer(Sign::Unsigned, 8))];
            [cx.one_of(&bytes)?, cx.one_of(&bytes)?, Integer::S32].map(Number::Integer)
        }
        _ => {
            cx.require("AND").and(cx.require("POPC"))?;
            [integer(Sign::Unsigned, 1), integer(Sign::Unsigned, 1), Integer::S32].map(Number::Integer)
        }
    })
}

/// Takes `gdesc[URn]` and its suffixes. It stands for `A`'s descriptor, and `B`'s in the two registers after that.
fn descriptors(cx: &mut Lowering, mma: &mut WarpgroupMma) -> Outcome<Register> {
    let operand = cx.take()?;
    let parts = operand.text.strip_prefix("gdesc[").and_then(|rest| rest.split_once(']'));
    let Some((Some(first), suffixes)) = parts.map(|(name, suffixes)| (Register::parse(name), suffixes)) else {
        return operand.rejected();
    };
    for suffix in suffixes.split('.').skip(1) {
        match suffix {
            "negA" | "negB" => mma.negated ^= true,
            "tnspA" => mma.transposed[0] = true,
            "tnspB" => mma.transposed[1] = true,
            _ => return operand.rejected(),
        }
    }
    Ok(first)
}

/// `d[, a], descriptors, c[, whether to add c][, metadata, selector][, gsb0]`. The last ends a group.
pub(in crate::lower) fn product(cx: &mut Lowering) -> Outcome {
    let read = |name: &str| {
        let (columns, depth) = name.strip_prefix("64x")?.split_once('x')?;
        Some((columns.parse().ok()?, depth.parse().ok()?))
    };
    let Some((columns, depth)) = cx.modifier(read) else { return unknown("this shape") };
    let ([a, b, sums], d) = (types(cx)?, cx.destination()?);
    let part = Mma { sparse: cx.has("SP").then_some(0), saturate: cx.has("SAT"), ..Mma::new(16, depth, a, b, sums) };
    let has_a_in_registers = cx.peek().is_some_and(|operand| operand.register().is_some());
    let mut mma = WarpgroupMma { columns, part, has_a_in_registers, transposed: [false; 2], negated: false };
    let mut inputs = Vec::new();
    if has_a_in_registers {
        let operand = cx.take()?;
        mma.negated = operand.negated;
        inputs.extend(cx.words_of(Operand { negated: false, ..operand }, 4)?);
    }
    let first = descriptors(cx, &mut mma)?;
    for index in if has_a_in_registers { 2..4 } else { 0..4 } {
        inputs.push(cx.register(first, index)?);
    }
    let (c, adds) = (cx.take()?, cx.optional_condition()?);
    inputs.extend([cx.truth(adds), if part.sparse.is_some() { cx.word()? } else { Src::ZERO }]);
    // The metadata of 8-bit elements takes all four lanes, which leaves nothing to select.
    if part.sparse.is_some() && width(a) > 8 {
        mma.part.sparse = Some(cx.small_integer(3)?);
    }
    if !mma.is_valid() {
        return unknown("this shape with these types");
    }
    // ptxas ends a group that has no product of its own with one whose result is dropped.
    if d.number.is_some() {
        inputs.extend(cx.words_of(c, mma.sum_words())?);
        let results = cx.ir.warpgroup_product(mma, &inputs);
        cx.write(d, &results[..])?;
    }
    if cx.peek().is_some() {
        groups(cx)?;
        cx.ir.effect(Op::Async(AsyncOp::Commit(Queue::Products)), ());
    }
    Ok(())
}

fn groups(cx: &mut Lowering) -> Outcome {
    if cx.name()? == GROUPS { Ok(()) } else { unknown("this scoreboard") }
}

/// `.ARRIVE`, or `.DEPBAR.LE gsb0, pending`.
pub(in crate::lower) fn synchronize(cx: &mut Lowering) -> Outcome {
    let op = if cx.has("ARRIVE") {
        Op::WarpgroupSync
    } else {
        cx.require("DEPBAR").and(cx.require("LE")).and(groups(cx))?;
        Op::Async(AsyncOp::wait(Queue::Products, cx.integer()? as u32))
    };
    cx.ir.effect(op, ());
    Ok(())
}

/// `[whether it got them,] count`
pub(in crate::lower) fn usetmaxreg(cx: &mut Lowering) -> Outcome {
    cx.require("CTAPOOL")?;
    cx.one_of(&[("DEALLOC", ()), ("TRY_ALLOC", ())])?;
    let (granted, count) = (cx.optional_predicate_destination()?, cx.integer()? as u32);
    cx.ir.effect(Op::RegisterLimit(count), ());
    cx.write(granted, 1)
}
