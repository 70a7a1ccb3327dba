//! Logic, shifts and bit fields.

use cuvet_ir::Src;
use cuvet_ir::pure::{BitOp, IntOp, LongOp, Sign};

use crate::lower::Outcome;
use crate::lower::algebra::{A, B, C, Condition};
use crate::lower::context::Lowering;

impl Lowering<'_> {
    pub(super) fn funnel_left(&mut self, low: Src, high: Src, count: Src) -> Src {
        match (low, high, count) {
            (Src::ZERO, ..) => self.ir.value(BitOp::ShiftLeft, (high, count)),
            (_, Src::ZERO, Src::Imm(count)) => self.ir.value(BitOp::ShiftRightUnsigned, (low, 32 - count.min(32))),
            _ => self.ir.value(BitOp::FunnelLeft, (low, high, count)),
        }
    }

    fn funnel_right(&mut self, low: Src, high: Src, count: Src) -> Src {
        match (low, high, count) {
            (_, Src::ZERO, _) => self.ir.value(BitOp::ShiftRightUnsigned, (low, count)),
            (Src::ZERO, _, Src::Imm(count)) => self.ir.value(BitOp::ShiftLeft, (high, 32 - count.min(32))),
            _ => self.ir.value(BitOp::FunnelRight, (low, high, count)),
        }
    }

    /// A count, taken modulo `bits` if `wraps`.
    fn count(&mut self, wraps: bool, bits: u32) -> Outcome<Src> {
        let count = self.word()?;
        Ok(if wraps { self.ir.value(BitOp::And, (count, bits - 1)) } else { count })
    }
}

/// `[p,] d, a, b, c, table, other`, where `p` is "`d` is not zero", or (`.PAND`: and) `other`.
pub(in crate::lower) fn lop3(cx: &mut Lowering) -> Outcome {
    cx.require("LUT")?;
    let logic = if cx.has("PAND") { A & B } else { A | B };
    let (p, d) = (cx.optional_predicate_destination()?, cx.destination()?);
    let (inputs, table, other) = ([cx.word()?, cx.word()?, cx.word()?], cx.small_integer(u8::MAX)?, cx.condition()?);
    let value = cx.lookup_bits(table, inputs);
    if p.number.is_some() {
        let is_set = cx.ir.value(IntOp::NotEqual, (value, 0));
        let joined = cx.combine(logic, is_set, other);
        cx.write(p, joined)?;
    }
    cx.write(d, value)
}

/// A predicate, or the sign bit of `R0.SIGN`.
fn logic_input(cx: &mut Lowering) -> Outcome<Condition> {
    let operand = cx.take()?;
    if operand.suffix != "SIGN" {
        return cx.condition_of(operand);
    }
    let word = cx.word_of(operand.without_suffix())?;
    Ok(cx.ir.value(BitOp::ShiftRightUnsigned, (word, 31)).into())
}

/// `p, q, a, b, c, p's table, q's table`
pub(in crate::lower) fn plop3(cx: &mut Lowering) -> Outcome {
    cx.require("LUT")?;
    let (to, inputs) = (cx.two_predicate_destinations()?, [logic_input(cx)?, logic_input(cx)?, logic_input(cx)?]);
    for predicate in to {
        let table = cx.small_integer(u8::MAX)?;
        let value = cx.lookup_predicates(table, inputs);
        cx.write(predicate, value)?;
    }
    Ok(())
}

/// `d, low, count, high`: one word of the shifted pair. The type gives the count's limit and the sign.
pub(in crate::lower) fn shf(cx: &mut Lowering) -> Outcome {
    let (left, wraps, want_high) = (cx.one_of(&[("L", true), ("R", false)])?, cx.has("W"), cx.has("HI"));
    let (signed, bits) =
        cx.one_of(&[("U32", (false, 32)), ("S32", (true, 32)), ("U64", (false, 64)), ("S64", (true, 64))])?;
    let (d, low, count, high) = (cx.destination()?, cx.word()?, cx.count(wraps, bits)?, cx.word()?);
    let value = if bits == 32 || count.imm().is_some_and(|count| count <= 32) {
        match (left, want_high, signed) {
            (true, false, _) => cx.ir.value(BitOp::ShiftLeft, (low, count)),
            (true, true, _) => cx.funnel_left(low, high, count),
            (false, false, _) => cx.funnel_right(low, high, count),
            (false, true, false) => cx.ir.value(BitOp::ShiftRightUnsigned, (high, count)),
            (false, true, true) => cx.ir.value(BitOp::ShiftRightSigned, (high, count)),
        }
    } else {
        let op = match (left, signed) {
            (true, _) => LongOp::ShiftLeft,
            (false, false) => LongOp::ShiftRightUnsigned,
            (false, true) => LongOp::ShiftRightSigned,
        };
        cx.ir.pair(op, (low, high, count))[usize::from(want_high)]
    };
    cx.write(d, value)
}

/// For each mode, the selectors that the low two bits of the operand choose among, from the lowest half up.
const PERMUTE_MODES: &[(&str, u64)] = &[
    ("F4E", 0x6543_5432_4321_3210),
    ("B4E", 0x0123_7012_6701_5670),
    ("RC8", 0x3333_2222_1111_0000),
    ("ECL", 0x3333_3222_3211_3210),
    ("ECR", 0x3210_2210_1110_0000),
    ("RC16", 0x3232_1010_3232_1010),
];

/// `d, a, selector, b`
pub(in crate::lower) fn prmt(cx: &mut Lowering) -> Outcome {
    let (d, a, mut selector, b) = (cx.destination()?, cx.word()?, cx.word()?, cx.word()?);
    if let Some(selectors) = cx.choice(PERMUTE_MODES) {
        let index = cx.ir.value(BitOp::And, (selector, 3));
        let shift = cx.ir.value(BitOp::ShiftLeft, (index, 4));
        selector = cx.ir.pair(LongOp::ShiftRightUnsigned, (Src::pair(selectors), shift))[0];
    }
    let value = match (selector.imm(), b) {
        (Some(0x8880), _) => cx.ir.extend(Sign::Signed, a, 8),
        (Some(0x9910), _) => cx.ir.extend(Sign::Signed, a, 16),
        (Some(0x7770), Src::ZERO) => cx.ir.extend(Sign::Unsigned, a, 8),
        (Some(0x7710), Src::ZERO) => cx.ir.extend(Sign::Unsigned, a, 16),
        (Some(0x7732), Src::ZERO) => cx.ir.value(BitOp::ShiftRightUnsigned, (a, 16)),
        (Some(0x7610), _) => cx.lookup_bits(A & C | B & !C, [a, b, Src::Imm(0xffff)]),
        _ => cx.ir.value(BitOp::Permute, (a, b, selector)),
    };
    cx.write(d, value)
}

/// `d, a, bits`
pub(in crate::lower) fn sgxt(cx: &mut Lowering) -> Outcome {
    let (sign, wraps) = (cx.sign(), cx.has("W"));
    let (d, a, bits) = (cx.destination()?, cx.word()?, cx.count(wraps, 32)?);
    let value = cx.ir.value(if sign == Sign::Signed { BitOp::SignExtend } else { BitOp::ZeroExtend }, (a, bits));
    cx.write(d, value)
}

/// `d, position, length`
pub(in crate::lower) fn bmsk(cx: &mut Lowering) -> Outcome {
    let wraps = cx.has("W");
    let (d, position, length) = (cx.destination()?, cx.count(wraps, 32)?, cx.count(wraps, 32)?);
    let value = cx.ir.value(BitOp::Mask, (position, length));
    cx.write(d, value)
}

/// `d, [found,] a`: the position of the leading one, or with `.SH` its distance from the top, or else all ones.
pub(in crate::lower) fn flo(cx: &mut Lowering) -> Outcome {
    let (sign, d, p, a) = (cx.sign(), cx.destination()?, cx.optional_predicate_destination()?, cx.bits()?);
    let mut value = cx.ir.value(BitOp::FindHighest(sign), a);
    let found = cx.ir.value(IntOp::NotEqual, (value, u32::MAX));
    cx.write(p, found)?;
    if cx.has("SH") {
        let distance = cx.ir.value(BitOp::Xor, (value, 31));
        let none = cx.ir.value(BitOp::ShiftRightSigned, (value, 31));
        value = cx.ir.value(BitOp::Or, (distance, none));
    }
    cx.write(d, value)
}

/// `d, a`
pub(in crate::lower) fn popc(cx: &mut Lowering) -> Outcome {
    let (d, a) = (cx.destination()?, cx.bits()?);
    let value = cx.ir.value(BitOp::CountOnes, a);
    cx.write(d, value)
}

/// `d, a`
pub(in crate::lower) fn brev(cx: &mut Lowering) -> Outcome {
    let (d, a) = (cx.destination()?, cx.word()?);
    let value = cx.ir.value(BitOp::Reverse, a);
    cx.write(d, value)
}
