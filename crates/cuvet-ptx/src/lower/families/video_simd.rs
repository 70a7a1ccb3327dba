//! Video instructions on two halves or four bytes at once.

use cuvet_ir::Src;
use cuvet_ir::float::Test;
use cuvet_ir::pure::{BitOp, IntOp, Sign};

use crate::lower::Outcome;
use crate::lower::context::Lowering;
use crate::lower::operands::rejected;
use crate::syntax::{Operand, Type};

/// An operand without its selector, and the selector's digits from the right, each below `limit`.
fn split<'a>(operand: &Operand<'a>, lanes: u32, limit: u32) -> Outcome<(Operand<'a>, Option<Vec<u32>>)> {
    let Operand::Selected(name, selector) = *operand else { return Ok((operand.clone(), None)) };
    let digits = selector.strip_prefix(if lanes == 2 { 'h' } else { 'b' });
    match digits.and_then(|digits| digits.chars().rev().map(|digit| digit.to_digit(limit)).collect()) {
        Some(digits) => Ok((Operand::Name(name), Some(digits))),
        None => rejected(operand),
    }
}

/// Takes `a[.selector], b[.selector]`. Each lane of either can pick any lane of the two.
fn sources(cx: &mut Lowering, lanes: u32, signs: [Sign; 2]) -> Outcome<[Vec<Src>; 2]> {
    let (mut words, mut picks, bits) = (Vec::new(), Vec::new(), 32 / lanes);
    for own in [0..lanes, lanes..2 * lanes] {
        let operand = cx.take()?;
        let (register, digits) = split(operand, lanes, 2 * lanes)?;
        words.push(cx.value_of(&register, Type::B32)?[0]);
        match digits.unwrap_or_else(|| own.collect()) {
            digits if digits.len() == lanes as usize => picks.push(digits),
            _ => return rejected(operand),
        }
    }
    Ok([0, 1].map(|side| {
        let lane = |&pick: &u32| {
            let part = cx.field(words[(pick / lanes) as usize], pick % lanes * bits, bits);
            if signs[side] == Sign::Signed { cx.ir.extend(Sign::Signed, part, bits) } else { part }
        };
        picks[side].iter().map(lane).collect()
    }))
}

fn combine(cx: &mut Lowering, name: &str, test: Test, a: Src, b: Src) -> Src {
    match name {
        "vadd" => cx.ir.value(IntOp::Add, (a, b)),
        "vsub" => cx.ir.value(IntOp::Sub, (a, b)),
        "vabsdiff" => cx.ir.value(IntOp::AbsDiffAdd(Sign::Signed), (a, b, 0)),
        "vmin" => cx.ir.value(IntOp::MinSigned, (a, b)),
        "vmax" => cx.ir.value(IntOp::MaxSigned, (a, b)),
        // Halves are rounded away from zero.
        "vavrg" => {
            let sum = cx.ir.value(IntOp::Add, (a, b));
            let upward = cx.ir.value(IntOp::AtMostSigned, (0, sum));
            let rounded = cx.ir.value(IntOp::Add, (sum, upward));
            cx.ir.value(BitOp::ShiftRightSigned, (rounded, 1))
        }
        _ => cx.ir.compare_integers(test, Sign::Signed, a, b),
    }
}

/// `d[.lanes], a[.selector], b[.selector], c`. The results replace those lanes of `c`, or with `.add` are added to it.
pub(in crate::lower) fn simd(cx: &mut Lowering) -> Outcome {
    let (name, lanes) = (&cx.opcode[..cx.opcode.len() - 1], if cx.opcode.ends_with('2') { 2 } else { 4 });
    let (result_sign, test) = if name == "vset" { (Sign::Unsigned, cx.test()?) } else { (cx.sign()?, Test::NEVER) };
    let (signs, saturates, adds, bits) = ([cx.sign()?, cx.sign()?], cx.has("sat"), cx.has("add"), 32 / lanes);
    let ((d, written), [a, b], mut value) = (split(cx.take()?, lanes, lanes)?, sources(cx, lanes, signs)?, cx.word()?);
    for lane in written.unwrap_or_else(|| (0..lanes).collect()) {
        let mut result = combine(cx, name, test, a[lane as usize], b[lane as usize]);
        if saturates {
            result = cx.ir.value(IntOp::MaxSigned, (result, result_sign.saturate(i128::MIN, bits) as u32));
            result = cx.ir.value(IntOp::MinSigned, (result, result_sign.saturate(i128::MAX, bits) as u32));
        }
        value = if adds {
            cx.ir.value(IntOp::Add, (value, result))
        } else {
            cx.ir.value(BitOp::Insert, (result, value, lane * bits, bits))
        };
    }
    cx.write(&d, Type::B32, value)
}
