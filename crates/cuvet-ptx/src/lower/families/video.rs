//! Scalar video instructions, as the manual defines them, computed in 64 bits.
//!
//! ptxas's code for many forms does something else; `docs/reference/ptx.md` lists them. It is followed only where the manual
//! is silent, which is when a left shift overflows the 34 bits of the intermediate result.

use cuvet_ir::float::Mode;
use cuvet_ir::pure::{BitOp, IntOp, Integer, LongOp, Sign};
use cuvet_ir::{Number, Pair, Src};

use crate::lower::Outcome;
use crate::lower::context::Lowering;
use crate::lower::operands::rejected;
use crate::syntax::{Operand, Type};

/// The first bit and the width of the part that a selector names.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Selector(u32, u32);

const WHOLE: Selector = Selector(0, 32);

fn split<'a>(operand: &Operand<'a>) -> Outcome<(Operand<'a>, Selector)> {
    let Operand::Selected(name, selector) = *operand else { return Ok((operand.clone(), WHOLE)) };
    match selector.as_bytes() {
        [b'b', index @ b'0'..=b'3'] => Ok((Operand::Name(name), Selector(8 * u32::from(index - b'0'), 8))),
        [b'h', index @ b'0'..=b'1'] => Ok((Operand::Name(name), Selector(16 * u32::from(index - b'0'), 16))),
        _ => rejected(operand),
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn sign(&mut self) -> Outcome<Sign> {
        Ok(self.integer_type(&[32])?.sign())
    }

    /// The selected part of an operand, extended to 64 bits.
    fn video_source(&mut self, operand: &Operand<'a>, sign: Sign) -> Outcome<Pair> {
        let (register, Selector(start, bits)) = split(operand)?;
        let word = self.value_of(&register, Type::B32)?[0];
        let part = self.field(word, start, bits);
        let extended = self.ir.extend(sign, part, bits);
        Ok(self.ir.widen(sign, extended))
    }

    fn saturate(&mut self, value: Pair, sign: Sign, bits: u32) -> Pair {
        let (from, to) = (Integer { sign: Sign::Signed, bits: 64 }, Integer { sign, bits: bits as u8 });
        self.ir.convert(Number::Integer(from), Number::Integer(to), Mode::NEAREST, value)
    }
}

fn shift(cx: &mut Lowering, a: Pair, count: Src) -> Outcome<Pair> {
    let wraps = cx.one_of(&[("clamp", false), ("wrap", true)])?;
    let count = if wraps { cx.ir.value(BitOp::And, (count, 31)) } else { cx.ir.value(IntOp::MinUnsigned, (count, 32)) };
    Ok(cx.ir.pair(if cx.opcode == "vshl" { LongOp::ShiftLeft } else { LongOp::ShiftRightSigned }, (a, count)))
}

/// `d[.part], a[.part], b[.part][, c]`
pub(in crate::lower) fn scalar(cx: &mut Lowering) -> Outcome {
    let result_sign = if cx.opcode == "vset" { Sign::Unsigned } else { cx.sign()? };
    let (a_sign, b_sign, (d, part), a, b) = (cx.sign()?, cx.sign()?, split(cx.take()?)?, cx.take()?, cx.take()?);
    let (a, b) = (cx.video_source(a, a_sign)?, cx.video_source(b, b_sign)?);
    let mut value = match cx.opcode {
        "vadd" => cx.ir.pair(LongOp::Add, (a, b)),
        "vsub" => cx.ir.pair(LongOp::Sub, (a, b)),
        "vabsdiff" => {
            let difference = cx.ir.pair(LongOp::Sub, (a, b));
            cx.ir.pair(LongOp::Abs, difference)
        }
        "vmin" => cx.ir.pair(LongOp::Min(Sign::Signed), (a, b)),
        "vmax" => cx.ir.pair(LongOp::Max(Sign::Signed), (a, b)),
        "vset" => {
            let test = cx.test()?;
            [cx.ir.compare_integers(test, Sign::Signed, a, b), Src::ZERO]
        }
        _ => shift(cx, a, b[0])?,
    };
    if cx.has("sat") {
        value[1] = cx.ir.extend(Sign::Signed, value[1], 2);
        value = cx.saturate(value, result_sign, part.1);
    }
    // An unsigned word that is shifted left can reach the top bit.
    let order = Sign::signed_if(cx.opcode != "vshl" || a_sign == Sign::Signed || result_sign == Sign::Signed);
    let secondary = [("add", LongOp::Add), ("min", LongOp::Min(order)), ("max", LongOp::Max(order))];
    if let Some(op) = cx.choice(&secondary) {
        let c = cx.word()?;
        let c = cx.ir.widen(result_sign, c);
        value = cx.ir.pair(op, (value, c));
    } else if part != WHOLE {
        let c = cx.word()?;
        value[0] = cx.ir.value(BitOp::Insert, (value[0], c, part.0, part.1));
    }
    cx.write(&d, Type::B32, value[0])
}

fn without_minus<'o, 'a>(operand: &'o Operand<'a>) -> (&'o Operand<'a>, bool) {
    if let Operand::Negated(inner) = operand { (inner, true) } else { (operand, false) }
}

/// `d, [-]a[.part], [-]b[.part], [-]c`
pub(in crate::lower) fn vmad(cx: &mut Lowering) -> Outcome {
    let (_, a_sign, b_sign, d) = (cx.sign()?, cx.sign()?, cx.sign()?, cx.take()?);
    let [(a, minus_a), (b, minus_b), (c, minus_c)] = [cx.take()?, cx.take()?, cx.take()?].map(without_minus);
    let negated = minus_a != minus_b;
    let sign = Sign::signed_if(a_sign == Sign::Signed || b_sign == Sign::Signed || negated || minus_c);
    let (a, b, c) = (cx.video_source(a, a_sign)?, cx.video_source(b, b_sign)?, cx.video_source(c, sign)?);
    let product = cx.ir.pair(LongOp::Mul, (a, b));
    let mut value = match (negated, minus_c) {
        (true, _) => cx.ir.pair(LongOp::Sub, (c, product)),
        (_, true) => cx.ir.pair(LongOp::Sub, (product, c)),
        _ => cx.ir.pair(LongOp::Add, (product, c)),
    };
    if cx.has("po") {
        value = cx.add_offset(value, 1);
    }
    if let Some(count) = cx.choice(&[("shr7", 7), ("shr15", 15)]) {
        let op = if sign == Sign::Signed { LongOp::ShiftRightSigned } else { LongOp::ShiftRightUnsigned };
        value = cx.ir.pair(op, (value, Src::Imm(count)));
    }
    if cx.has("sat") {
        let [from, to] = [64, 32].map(|bits| Number::Integer(Integer { sign, bits }));
        value = cx.ir.convert(from, to, Mode::NEAREST, value);
    }
    cx.write(d, Type::B32, value[0])
}
