//! The instructions of a warpgroup: `wgmma` and `setmaxnreg`.

use cuvet_ir::matrix::{Mma, WarpgroupMma, width};
use cuvet_ir::{AsyncOp, Number, Op, Queue, Src};

use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::Type;

pub(in crate::lower) fn wgmma(cx: &mut Lowering) -> Outcome {
    cx.allow(&["sync", "aligned"]);
    let op = if cx.has("fence") {
        Op::WarpgroupSync
    } else if cx.has("commit_group") {
        Op::Async(AsyncOp::Commit(Queue::Products))
    } else if cx.has("wait_group") {
        Op::Async(AsyncOp::wait(Queue::Products, cx.constant()?))
    } else {
        return product(cx);
    };
    cx.ir.effect(op, ());
    Ok(())
}

/// `d, a, b[, metadata, selector], whether to add d[, signs of a and b][, whether a is transposed][, whether b is]`
fn product(cx: &mut Lowering) -> Outcome {
    cx.require("mma_async")?;
    let ([64, columns @ 8..=256, depth], [result, a, b]) =
        (cx.matrix_shape()?, [cx.element()?, cx.element()?, cx.element()?])
    else {
        return unknown("this shape");
    };
    let sparse = cx.has("sp").then_some(0);
    let part = cx.summation(Mma { sparse, ..Mma::new(16, depth, a, b, result) })?;
    let has_a_in_registers = cx.operands.get(1).is_some_and(|operand| cx.elements(operand).len() > 1);
    let mut mma = WarpgroupMma { columns, part, has_a_in_registers, transposed: [false; 2], negated: false };
    let d = cx.take()?;
    let mut inputs = if has_a_in_registers { cx.fragment(a, 4)? } else { cx.read(Type::B64)? }.into_vec();
    inputs.extend(cx.read(Type::B64)?);
    let mut metadata = Src::ZERO;
    if sparse.is_some() {
        metadata = cx.word()?;
        mma.part.sparse = Some(u8::try_from(cx.constant()?).unwrap_or(u8::MAX));
    }
    let adds = cx.predicate()?;
    inputs.extend([adds, metadata]);
    if matches!(a, Number::Float(_)) {
        mma.negated = cx.constant()? != cx.constant()?;
    }
    if width(a) == 16 {
        mma.transposed = [!has_a_in_registers && cx.constant()? != 0, cx.constant()? != 0];
    }
    if !mma.is_valid() {
        return unknown("this shape with these types");
    }
    let sums = cx.fragment_of(d, result, mma.sum_words())?;
    inputs.extend(sums.into_iter().map(|sum| if adds == Src::ZERO { Src::ZERO } else { sum }));
    let results = cx.ir.warpgroup_product(mma, &inputs);
    cx.write_fragment(d, result, &results)
}

/// `count`
pub(in crate::lower) fn setmaxnreg(cx: &mut Lowering) -> Outcome {
    cx.allow(&["inc", "dec", "sync", "aligned", "u32"]);
    let count = cx.constant()?;
    cx.ir.effect(Op::RegisterLimit(count), ());
    Ok(())
}
