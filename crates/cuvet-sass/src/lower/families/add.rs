//! Integer addition.

use cuvet_ir::pure::{BitOp, IntOp, LongOp, Sign};
use cuvet_ir::{Pair, Src};
use smallvec::SmallVec;

use crate::lower::algebra::Term;
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Operand, Register};

impl Lowering<'_> {
    /// Signed, unless the instruction has `.U32`.
    pub(super) fn sign(&mut self) -> Sign {
        Sign::signed_if(self.choice(&[("U32", false), ("S32", true)]).unwrap_or(true))
    }

    /// The carry that `.X` takes from the next operand.
    pub(super) fn carry_in(&mut self, extended: bool) -> Outcome<Src> {
        if extended { self.predicate() } else { Ok(Src::ZERO) }
    }

    /// Takes two terms and adds them, as words or as pairs of halves.
    pub(super) fn sum_of_two(&mut self, halves: bool) -> Outcome<Src> {
        let terms = [self.term()?, self.term()?];
        if !halves {
            return Ok(self.sum(&terms));
        }
        let terms = terms.map(|Term { value, negated }| {
            let inverted = self.invert_if(negated, value);
            if negated { self.ir.value(IntOp::AddHalves, (inverted, 0x1_0001)) } else { value }
        });
        Ok(self.ir.value(IntOp::AddHalves, terms))
    }

    /// The low bytes of what `op` makes of each pair of unsigned bytes.
    pub(super) fn each_byte(&mut self, words: [Src; 2], op: impl Fn(&mut Self, [Src; 2]) -> Src) -> Src {
        (0..4).rev().fold(Src::ZERO, |above, byte| {
            let bytes = words.map(|word| self.ir.value(BitOp::Extract(Sign::Unsigned), (word, 8 * byte, 8)));
            let result = op(self, bytes);
            let result = self.ir.extend(Sign::Unsigned, result, 8);
            self.ir.value(IntOp::ShiftAdd, (above, 8, result))
        })
    }

    fn write_sum(&mut self, d: Register, carries_out: &[Register], terms: &[Term], carries_in: &[Src]) -> Outcome {
        if carries_out.iter().all(|carry| carry.number.is_none()) {
            let all: SmallVec<[Term; 5]> = terms.iter().copied().chain(carries_in.iter().map(|&c| c.into())).collect();
            let sum = self.sum(&all);
            return self.write(d, sum);
        }
        let [sum, carries @ ..] = self.sum_with_carries(terms, carries_in);
        self.write(d, sum)?;
        carries_out.iter().zip(carries).try_for_each(|(&predicate, carry)| self.write(predicate, carry))
    }
}

/// `d, [carry, [second carry,]] a, b, c`, and two carries in if `.X`.
pub(in crate::lower) fn iadd3(cx: &mut Lowering) -> Outcome {
    if cx.has("64") {
        return long_sum(cx);
    }
    let (extended, d) = (cx.has("X"), cx.destination()?);
    let carries_out = cx.optional_predicate_destinations()?;
    let terms = [cx.term()?, cx.term()?, cx.term()?];
    let carries_in = [cx.carry_in(extended)?, cx.carry_in(extended)?];
    cx.write_sum(d, &carries_out, &terms, &carries_in)
}

/// `d, a, b, c`, each of 64 bits.
fn long_sum(cx: &mut Lowering) -> Outcome {
    let d = cx.destination()?;
    if cx.next_is_predicate() {
        cx.unused_predicates(2, true)?;
    }
    let terms = [long_term(cx)?, long_term(cx)?, long_term(cx)?];
    let sum = sum_of_pairs(cx, &terms);
    cx.write(d, sum)
}

/// A pair, and whether it is negated.
fn long_term(cx: &mut Lowering) -> Outcome<(Pair, bool)> {
    let operand = cx.take()?;
    let words = cx.integer_of(Operand { negated: false, inverted: false, ..operand }, true)?;
    Ok(([words[0], words[1]].map(|word| cx.invert_if(operand.inverted, word)), operand.negated))
}

fn sum_of_pairs(cx: &mut Lowering, terms: &[(Pair, bool)]) -> Pair {
    let of_sign =
        |negated| terms.iter().filter(move |term| term.1 == negated && term.0 != Src::pair(0)).map(|term| term.0);
    let added = of_sign(false).reduce(|sum, term| cx.ir.pair(LongOp::Add, (sum, term))).unwrap_or(Src::pair(0));
    of_sign(true).fold(added, |sum, term| cx.ir.pair(LongOp::Sub, (sum, term)))
}

/// `d, [carry,] a, b`, and a carry in if `.X`.
pub(in crate::lower) fn iadd(cx: &mut Lowering) -> Outcome {
    let (wide, extended, d, carry_out) =
        (cx.has("64"), cx.has("X"), cx.destination()?, cx.optional_predicate_destination()?);
    if !wide {
        let (terms, carry_in) = ([cx.term()?, cx.term()?], cx.carry_in(extended)?);
        return cx.write_sum(d, &[carry_out], &terms, &[carry_in]);
    }
    let (terms, carry_in) = ([long_term(cx)?, long_term(cx)?], cx.carry_in(extended)?);
    if carry_out.number.is_none() {
        let sum = sum_of_pairs(cx, &[terms[0], terms[1], ([carry_in, Src::ZERO], false)]);
        return cx.write(d, sum);
    }
    let ones = cx.sum(&[carry_in.into(), Src::Imm(u32::from(terms[0].1) + u32::from(terms[1].1)).into()]);
    let [a, b] = terms.map(|(pair, negated)| pair.map(|word| cx.invert_if(negated, word)));
    let [low, high, carry] = cx.ir.values(LongOp::AddCarry, (a, b, ones));
    cx.write(carry_out, carry)?;
    cx.write(d, (low, high))
}

/// `d, [carry,] a, b, [high word of a,] shift`, and a carry in if `.X`: one word of `a << shift`, plus `b`.
/// A `-` or `~` on `a` applies after the shift.
pub(in crate::lower) fn lea(cx: &mut Lowering) -> Outcome {
    let (high, extended) = (cx.has("HI"), cx.has("X"));
    let sign_extended = high && cx.has("SX32");
    let (d, carry_out, operand) = (cx.destination()?, cx.optional_predicate_destination()?, cx.take()?);
    let (a, b) = (cx.word_of(Operand { negated: false, inverted: false, ..operand })?, cx.term()?);
    let a_high = if high && !sign_extended { cx.word()? } else { Src::ZERO };
    let (shift, carry_in) = (u32::from(cx.small_integer(31)?), cx.carry_in(extended)?);

    let plain = !(high || extended || operand.negated || operand.inverted || b.negated);
    if plain && carry_out.number.is_none() {
        let sum = cx.ir.value(IntOp::ShiftAdd, (a, shift, b.value));
        return cx.write(d, sum);
    }
    let shifted = match (high, sign_extended) {
        (false, _) => cx.ir.value(BitOp::ShiftLeft, (a, shift)),
        (true, true) => cx.ir.value(BitOp::ShiftRightSigned, (a, 32 - shift)),
        (true, false) => cx.funnel_left(a, a_high, Src::Imm(shift)),
    };
    let a = Term { value: cx.invert_if(operand.inverted, shifted), negated: operand.negated };
    cx.write_sum(d, &[carry_out], &[a, b], &[carry_in])
}

/// `d, a, b`
pub(in crate::lower) fn viadd(cx: &mut Lowering) -> Outcome {
    let d = cx.destination()?;
    let (halves, bytes, saturates) = (cx.has("16x2"), cx.has("U8x4"), cx.has("S32") && cx.has("ISAT"));
    if !(bytes || saturates) {
        let sum = cx.sum_of_two(halves)?;
        return cx.write(d, sum);
    }
    let (a, b) = match (cx.term()?, cx.term()?) {
        (a, b) if !a.negated => (a.value, b),
        (a, b) if !b.negated => (b.value, a),
        _ => return unknown("two negated terms"),
    };
    let sum = match (bytes, b.negated) {
        (true, _) => {
            cx.each_byte([a, b.value], |cx, bytes| cx.ir.value(if b.negated { IntOp::Sub } else { IntOp::Add }, bytes))
        }
        (false, true) => cx.ir.value(IntOp::SubSaturate, (a, b.value)),
        (false, false) => cx.ir.value(IntOp::AddSaturate, (a, b.value)),
    };
    cx.write(d, sum)
}

/// `d, a`
pub(in crate::lower) fn iabs(cx: &mut Lowering) -> Outcome {
    let (d, a) = (cx.destination()?, cx.word()?);
    let value = cx.ir.value(IntOp::Abs, a);
    cx.write(d, value)
}

/// `d, a, b, c`: `|a - b| + c`.
pub(in crate::lower) fn vabsdiff(cx: &mut Lowering) -> Outcome {
    let (sign, d, sources) = (cx.sign(), cx.destination()?, [cx.word()?, cx.word()?, cx.word()?]);
    let value = cx.ir.value(IntOp::AbsDiffAdd(sign), sources);
    cx.write(d, value)
}

/// `d, a, b, c`: the four bytes' `|a - b|`, or with `.ACC` their sum plus `c`.
pub(in crate::lower) fn vabsdiff4(cx: &mut Lowering) -> Outcome {
    let (signed, d, bytes, c) = (!cx.has("U8"), cx.destination()?, [cx.word()?, cx.word()?], cx.word()?);
    let unsigned = bytes.map(|word| if signed { cx.ir.value(BitOp::Xor, (word, 0x8080_8080)) } else { word });
    let mut value = cx.ir.value(IntOp::AbsDiffBytes, unsigned);
    if cx.has("ACC") {
        value = cx.ir.value(IntOp::Dot4(Sign::Unsigned, Sign::Unsigned), (value, 0x0101_0101, c));
    }
    cx.write(d, value)
}
