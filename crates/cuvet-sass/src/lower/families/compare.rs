//! Integer comparison, minimum and maximum, and what all comparisons share.

use cuvet_ir::Src;
use cuvet_ir::float::Test;
use cuvet_ir::pure::{BitOp, IntOp, LongOp, Sign};

use crate::lower::algebra::{A, B, Condition};
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::Register;

impl Lowering<'_> {
    pub(super) fn test(&mut self) -> Outcome<Test> {
        self.modifier(Test::named).map_or_else(|| unknown("this comparison"), Ok)
    }

    /// The table that joins a comparison's result with the instruction's last predicate.
    pub(super) fn logic(&mut self) -> Outcome<u8> {
        self.one_of(&[("AND", A & B), ("OR", A | B), ("XOR", A ^ B)])
    }

    pub(super) fn two_predicate_destinations(&mut self) -> Outcome<[Register; 2]> {
        Ok([self.predicate_destination()?, self.predicate_destination()?])
    }

    /// Joins each result with `other`, as the instruction's modifier says, and writes it.
    pub(super) fn write_joined(&mut self, to: [Register; 2], results: [Condition; 2], other: Condition) -> Outcome {
        let logic = self.logic()?;
        for (predicate, result) in to.into_iter().zip(results).filter(|(predicate, _)| predicate.number.is_some()) {
            let joined = self.combine(logic, result, other);
            self.write(predicate, joined)?;
        }
        Ok(())
    }

    /// Writes a comparison's result to the first predicate and its opposite to the second.
    pub(super) fn write_comparison(&mut self, to: [Register; 2], holds: Src, other: Condition) -> Outcome {
        self.write_joined(to, [holds.into(), !Condition::from(holds)], other)
    }
}

/// And whether the integers have 64 bits.
fn sign_and_width(cx: &mut Lowering) -> (Sign, bool) {
    let wide = cx.choice(&[("S64", Sign::Signed), ("U64", Sign::Unsigned)]);
    (wide.unwrap_or_else(|| cx.sign()), wide.is_some())
}

/// `p, q, a, b, other`. With `.EX`, `a` and `b` are high words, and a last predicate decides if they are equal.
pub(in crate::lower) fn isetp(cx: &mut Lowering) -> Outcome {
    let tests = [
        ("LT", Test::LESS),
        ("EQ", Test::EQUAL),
        ("LE", Test::AT_MOST),
        ("GT", Test::GREATER),
        ("NE", Test::NOT_EQUAL),
        ("GE", Test::AT_LEAST),
        ("F", Test::NEVER),
        ("T", Test::ORDERED),
    ];
    let (test, (sign, wide), to) = (cx.one_of(&tests)?, sign_and_width(cx), cx.two_predicate_destinations()?);
    let (a, b, other) = (cx.integer_words(wide)?, cx.integer_words(wide)?, cx.condition()?);
    let mut holds = cx.ir.compare_integers(test, sign, &a[..], &b[..]);
    if !wide && cx.has("EX") {
        let low_words = cx.predicate()?;
        holds = match test {
            Test::NEVER | Test::ORDERED => holds,
            Test::EQUAL => cx.combine(A & B, holds, low_words),
            Test::NOT_EQUAL => cx.combine(A | B, holds, low_words),
            _ => {
                let tie = cx.ir.value(IntOp::Equal, (a[0], b[0]));
                cx.select(tie.into(), low_words, holds)
            }
        };
    }
    cx.write_comparison(to, holds, other)
}

/// The type and clamp of a minimum or maximum.
#[derive(Clone, Copy)]
struct Lanes {
    sign: Sign,
    halves: bool,
    relu: bool,
}

impl Lanes {
    fn take(cx: &mut Lowering) -> Self {
        let halves = cx.choice(&[("S16x2", Sign::Signed), ("U16x2", Sign::Unsigned)]);
        let sign = halves.unwrap_or_else(|| cx.sign());
        Self { sign, halves: halves.is_some(), relu: sign == Sign::Signed && cx.has("RELU") }
    }

    fn extremum(self, cx: &mut Lowering, is_min: Condition, a: Src, b: Src) -> Src {
        let ops = match (self.halves, self.sign) {
            (true, sign) => [IntOp::MinHalves(sign), IntOp::MaxHalves(sign)],
            (false, Sign::Signed) => [IntOp::MinSigned, IntOp::MaxSigned],
            (false, Sign::Unsigned) => [IntOp::MinUnsigned, IntOp::MaxUnsigned],
        };
        let [min, max] = ops.map(|op| cx.ir.value(op, (a, b)));
        cx.select(is_min, min, max)
    }

    fn clamp(self, cx: &mut Lowering, value: Src) -> Src {
        if self.relu { self.extremum(cx, !Condition::TRUE, value, Src::ZERO) } else { value }
    }

    /// Whether the low (0) or high (1) halves of two words are equal. A whole word is its own halves.
    fn same(self, cx: &mut Lowering, half: u32, words: [Src; 2]) -> Src {
        let parts =
            words.map(|word| if self.halves { cx.ir.value(BitOp::And, (word, 0xffff << (16 * half))) } else { word });
        cx.ir.value(IntOp::Equal, parts)
    }
}

/// `d, [p, q,] a, b, is minimum`. The predicates say whether each half of the clamped result equals `a`'s.
pub(in crate::lower) fn vimnmx(cx: &mut Lowering) -> Outcome {
    if cx.has("U8x4") {
        let (d, words, is_min) = (cx.destination()?, [cx.word()?, cx.word()?], cx.condition()?);
        let lanes = Lanes { sign: Sign::Unsigned, halves: false, relu: false };
        let value = cx.each_byte(words, |cx, [a, b]| lanes.extremum(cx, is_min, a, b));
        return cx.write(d, value);
    }
    let (lanes, d, to) = (Lanes::take(cx), cx.destination()?, cx.optional_predicate_destinations()?);
    let (a, b, is_min) = (cx.word()?, cx.word()?, cx.condition()?);
    let value = lanes.extremum(cx, is_min, a, b);
    let value = lanes.clamp(cx, value);
    for (half, predicate) in (0..).zip(to) {
        let is_a = lanes.same(cx, half, [value, a]);
        cx.write(predicate, is_a)?;
    }
    cx.write(d, value)
}

/// `d, a, b, is minimum`, which from sm_100 on has unused predicates around it.
pub(in crate::lower) fn imnmx(cx: &mut Lowering) -> Outcome {
    let ((sign, wide), is_padded) = (sign_and_width(cx), cx.next_is_predicate());
    cx.unused_predicates(2 * usize::from(is_padded), true)?;
    let (d, a, b, is_min) = (cx.destination()?, cx.integer_words(wide)?, cx.integer_words(wide)?, cx.condition()?);
    cx.unused_predicates(is_padded.into(), false)?;
    if !wide {
        let value = Lanes { sign, halves: false, relu: false }.extremum(cx, is_min, a[0], b[0]);
        return cx.write(d, value);
    }
    let [min, max] = [LongOp::Min(sign), LongOp::Max(sign)].map(|op| cx.ir.pair(op, (&a[..], &b[..])));
    let value = [0, 1].map(|word| cx.select(is_min, min[word], max[word]));
    cx.write(d, value)
}

/// `d, a, b, c, is minimum`
pub(in crate::lower) fn vimnmx3(cx: &mut Lowering) -> Outcome {
    let (lanes, d) = (Lanes::take(cx), cx.destination()?);
    let (a, b, c, is_min) = (cx.word()?, cx.word()?, cx.word()?, cx.condition()?);
    let value = lanes.extremum(cx, is_min, a, b);
    let value = lanes.extremum(cx, is_min, value, c);
    let value = lanes.clamp(cx, value);
    cx.write(d, value)
}

/// `d, a, b, c, is minimum`: of `a + b` and `c`.
pub(in crate::lower) fn viaddmnmx(cx: &mut Lowering) -> Outcome {
    let (lanes, d) = (Lanes::take(cx), cx.destination()?);
    let sum = cx.sum_of_two(lanes.halves)?;
    let (c, is_min) = (cx.word()?, cx.condition()?);
    let value = lanes.extremum(cx, is_min, sum, c);
    let value = lanes.clamp(cx, value);
    cx.write(d, value)
}
