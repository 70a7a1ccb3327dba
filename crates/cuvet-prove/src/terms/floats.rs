//! Float operations, which are uninterpreted but for a few identities.
//!
//! Sums and products commute, signs move between factors, and adding `-0` or multiplying by 1 changes nothing. All of
//! these are exact, except for the sign and payload of a NaN, which PTX leaves open.

use cuvet_ir::Pure;
use cuvet_ir::float::{Clamp, Format, Mode, Rounding, Test};
use cuvet_ir::pure::{ConvertOp, DoubleOp, HalfOp, SingleOp};
use smallvec::smallvec;

use super::{Condition, Operator, Term, Terms, Words};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Add,
    Mul,
    Fma,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Precision {
    format: Format,
    mode: Mode,
}

/// The word with the sign, and for a double the low word. Any other has zero there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Float {
    high: Term,
    low: Term,
}

/// And whether the second operand is subtracted.
fn classify(operation: Pure) -> Option<(Kind, Precision, bool)> {
    let single = |kind, mode| (kind, Precision { format: Format::F32, mode });
    let double = |kind, rounding| (kind, Precision { format: Format::F64, mode: Mode::rounding(rounding) });
    let (kind, precision) = match operation {
        Pure::Single(SingleOp::Add | SingleOp::Sub) => single(Kind::Add, Mode::NEAREST),
        Pure::Single(SingleOp::Mul) => single(Kind::Mul, Mode::NEAREST),
        Pure::Single(SingleOp::Fma) => single(Kind::Fma, Mode::NEAREST),
        Pure::Single(SingleOp::AddIn(mode)) => single(Kind::Add, mode),
        Pure::Single(SingleOp::MulIn(mode, 0)) => single(Kind::Mul, mode),
        Pure::Single(SingleOp::FmaIn(mode)) => single(Kind::Fma, mode),
        Pure::Double(DoubleOp::Add | DoubleOp::Sub) => double(Kind::Add, Rounding::Nearest),
        Pure::Double(DoubleOp::Mul) => double(Kind::Mul, Rounding::Nearest),
        Pure::Double(DoubleOp::Fma) => double(Kind::Fma, Rounding::Nearest),
        Pure::Double(DoubleOp::AddIn(rounding)) => double(Kind::Add, rounding),
        Pure::Double(DoubleOp::MulIn(rounding)) => double(Kind::Mul, rounding),
        Pure::Double(DoubleOp::FmaIn(rounding)) => double(Kind::Fma, rounding),
        Pure::Half(HalfOp::Add(format, mode)) => (Kind::Add, Precision { format, mode }),
        Pure::Half(HalfOp::Mul(format, mode)) => (Kind::Mul, Precision { format, mode }),
        Pure::Half(HalfOp::Fma(format, mode)) => (Kind::Fma, Precision { format, mode }),
        _ => return None,
    };
    Some((kind, precision, matches!(operation, Pure::Single(SingleOp::Sub) | Pure::Double(DoubleOp::Sub))))
}

impl Precision {
    fn operation(self, kind: Kind) -> Pure {
        let Precision { format, mode } = self;
        match (format, kind) {
            (Format::F32, Kind::Add) => SingleOp::add_in(mode).into(),
            (Format::F32, Kind::Mul) => SingleOp::mul_in(mode).into(),
            (Format::F32, Kind::Fma) => SingleOp::fma_in(mode).into(),
            (Format::F64, Kind::Add) => DoubleOp::add_in(mode.rounding).into(),
            (Format::F64, Kind::Mul) => DoubleOp::mul_in(mode.rounding).into(),
            (Format::F64, Kind::Fma) => DoubleOp::fma_in(mode.rounding).into(),
            (_, Kind::Add) => HalfOp::Add(format, mode).into(),
            (_, Kind::Mul) => HalfOp::Mul(format, mode).into(),
            (_, Kind::Fma) => HalfOp::Fma(format, mode).into(),
        }
    }

    /// Whether it treats both signs alike.
    fn is_symmetric(self) -> bool {
        matches!(self.mode.rounding, Rounding::Nearest | Rounding::Zero) && self.mode.clamp == Clamp::None
    }
}

fn sign_bit(format: Format) -> u128 {
    1 << (format.bits().min(32) - 1)
}

impl Terms {
    /// For a pair of halves, those from bit `from` of each word.
    fn floats(&mut self, format: Format, words: &[Term], from: u32) -> Vec<Float> {
        let zero = self.word(0);
        match format {
            Format::F64 => words.chunks(2).map(|pair| Float { high: pair[1], low: pair[0] }).collect(),
            _ => words
                .iter()
                .map(|&word| Float { high: self.field(word, from, format.bits(), false), low: zero })
                .collect(),
        }
    }

    fn words_of(format: Format, floats: &[Float]) -> Words {
        let skipped = usize::from(format != Format::F64);
        floats.iter().flat_map(|float| [float.low, float.high].into_iter().skip(skipped)).collect()
    }

    fn float_constant(&mut self, format: Format, value: f64) -> Float {
        let bits =
            if format == Format::F64 { value.to_bits() } else { u64::from(format.round(value, Mode::NEAREST)) << 32 };
        Float { high: self.word((bits >> 32) as u32), low: self.word(bits as u32) }
    }

    fn negated_if(&mut self, is_negated: bool, format: Format, float: Float) -> Float {
        Float {
            high: self.with_constant(Operator::Xor, float.high, sign_bit(format) * u128::from(is_negated)),
            ..float
        }
    }

    /// The operation that has made it, with its operands.
    fn as_arithmetic(&mut self, format: Format, float: Float) -> Option<(Kind, Precision, Vec<Float>)> {
        let (operation, operands) = self.as_operation(float.high, (format == Format::F64).into())?;
        let (kind, precision, _) = classify(operation).filter(|found| found.1.format == format)?;
        let is_whole = format != Format::F64 || self.as_operation(float.low, 0) == Some((operation, operands.clone()));
        is_whole.then(|| (kind, precision, self.floats(format, &operands, 0)))
    }

    /// Of an operand and its negation, the one that stands for both, and whether that is the negation.
    fn unsigned(&mut self, precision: Precision, float: Float) -> (Float, bool) {
        let format = precision.format;
        let opposite = self.negated_if(true, format, float);
        let is_negative = |float: Float| self.bounds(float.high).0 >= sign_bit(format);
        let is_negated = is_negative(float) || !is_negative(opposite) && opposite.high < float.high;
        let plain = if is_negated { opposite } else { float };
        // An operand that has only been flushed is flushed again anyway.
        let minus_zero = self.float_constant(format, -0.0);
        if let Some((Kind::Add, made_in, operands)) = self.as_arithmetic(format, plain)
            && precision.mode.flush
            && made_in.is_symmetric()
            && operands.contains(&minus_zero)
        {
            let (inner, is_inner_negated) = self.unsigned(precision, operands[usize::from(operands[0] == minus_zero)]);
            return (inner, is_negated != is_inner_negated);
        }
        (plain, is_negated)
    }

    fn addend(&mut self, precision: Precision, float: Float) -> Float {
        let (plain, is_negated) = self.unsigned(precision, float);
        self.negated_if(is_negated, precision.format, plain)
    }

    fn apply_float(&mut self, format: Format, operation: Pure, operands: &[Float]) -> Float {
        let (words, is_double) = (Self::words_of(format, operands), format == Format::F64);
        let high = self.uninterpreted_word(operation, &words, is_double.into(), format.bits().min(32));
        let low = if is_double { self.uninterpreted(operation, &words, 0, 32) } else { self.word(0) };
        let [high, low] = [high, low].map(|word| self.contractions.get(&word).copied().unwrap_or(word));
        Float { high, low }
    }

    fn arithmetic(&mut self, kind: Kind, precision: Precision, operands: &[Float]) -> Float {
        // ptxas merges a clamp with the operation before it.
        if (precision.format, precision.mode.clamp) == (Format::F32, Clamp::Unit) {
            let plain = Precision { mode: Mode { clamp: Clamp::None, ..precision.mode }, ..precision };
            let (value, clamp) = (self.arithmetic(kind, plain, operands), Mode { clamp: Clamp::Unit, ..Mode::NEAREST });
            return self.apply_float(
                Format::F32,
                ConvertOp::Reformat(Format::F32, Format::F32, clamp).into(),
                &[value],
            );
        }
        let (format, rounds_down) = (precision.format, precision.mode.rounding == Rounding::Down);
        let [minus_zero, one, two] = [-0.0, 1.0, 2.0].map(|value| self.float_constant(format, value));
        let keeps_values = !rounds_down && !precision.mode.flush && precision.mode.clamp == Clamp::None;
        if kind == Kind::Add {
            let [a, b] = [0, 1].map(|index| self.addend(precision, operands[index]));
            return match (a, b) {
                (zero, other) | (other, zero) if zero == minus_zero && keeps_values => other,
                _ if a == b && self.as_constant(a.high).is_none() => self.arithmetic(Kind::Mul, precision, &[a, two]),
                _ => self.apply_float(format, precision.operation(kind), &[a.min(b), a.max(b)]),
            };
        }
        let [(a, a_negated), (b, b_negated)] = [0, 1].map(|index| self.unsigned(precision, operands[index]));
        let (a, b, is_negated) = (a.min(b), a.max(b), a_negated != b_negated);
        let addend =
            operands.get(2).map(|&addend| self.addend(precision, addend)).filter(|&it| it != minus_zero || rounds_down);
        if (a == one || b == one) && !rounds_down {
            let other = self.negated_if(is_negated, format, if a == one { b } else { a });
            return self.arithmetic(Kind::Add, precision, &[other, addend.unwrap_or(minus_zero)]);
        } else if addend.is_none() && precision.is_symmetric() {
            let product = self.apply_float(format, precision.operation(Kind::Mul), &[a, b]);
            return self.negated_if(is_negated, format, product);
        }
        let factors = [self.negated_if(is_negated, format, a), b];
        let operation = precision.operation(if addend.is_some() { Kind::Fma } else { Kind::Mul });
        self.apply_float(format, operation, &factors.into_iter().chain(addend).collect::<Vec<_>>())
    }

    /// The operands of each value that the operation computes: one list, or two for a pair of halves.
    fn float_operands(&mut self, format: Format, words: &[Term], subtracts: bool) -> Vec<Vec<Float>> {
        let starts = (0..32).step_by(format.bits() as usize);
        let mut lists: Vec<_> = starts.map(|from| self.floats(format, words, from)).collect();
        lists.iter_mut().filter(|_| subtracts).for_each(|list| list[1] = self.negated_if(true, format, list[1]));
        lists
    }

    fn packed(&mut self, format: Format, results: &[Float]) -> Words {
        let &[low, high] = results else { return Self::words_of(format, results) };
        let shifted = self.with_constant(Operator::Left, high.high, 16);
        smallvec![self.binary(Operator::Or, low.high, shifted)]
    }

    /// For the results of a multiplication, the word that holds each product's sign.
    pub(crate) fn products_in(&mut self, operation: Pure, words: &[Term]) -> Vec<Term> {
        let Some((Kind::Mul, precision, _)) = classify(operation) else { return Vec::new() };
        let floats = self.float_operands(precision.format, words, false).concat();
        floats.into_iter().map(|float| self.unsigned(precision, float).0.high).collect()
    }

    /// For an addition, each word of each fused form, with the word of the sum that it would stand for. Only the
    /// products that `may_fuse` picks by the word with their sign are fused.
    pub(crate) fn fused_forms(
        &mut self,
        operation: Pure,
        words: &[Term],
        may_fuse: impl Fn(Term) -> bool,
    ) -> Vec<(Term, Term)> {
        let Some((Kind::Add, precision, subtracts)) = classify(operation) else { return Vec::new() };
        let (format, mut forms) = (precision.format, Vec::new());
        for operands in self.float_operands(format, words, subtracts) {
            let sum = self.arithmetic(Kind::Add, precision, &operands);
            for (product, addend) in [(operands[0], operands[1]), (operands[1], operands[0])] {
                let (plain, is_negated) = self.unsigned(precision, product);
                if let Some((Kind::Mul, _, factors)) =
                    self.as_arithmetic(format, plain).filter(|_| may_fuse(plain.high))
                {
                    let first = self.negated_if(is_negated, format, factors[0]);
                    let fused = self.arithmetic(Kind::Fma, precision, &[first, factors[1], addend]);
                    if matches!(self.as_arithmetic(format, fused), Some((Kind::Fma, ..))) {
                        forms.extend(Self::words_of(format, &[fused]).into_iter().zip(Self::words_of(format, &[sum])));
                    }
                }
            }
        }
        forms
    }

    /// Each test of two floats is made of the same three, so that opposite and mirrored tests compare.
    fn compare_floats(&mut self, test: Test, operands: &[Float], format: Format, with: impl Fn(Test) -> Pure) -> Term {
        let (a, b) = (operands[0].min(operands[1]), operands[0].max(operands[1]));
        let rising = if a == operands[0] { [0.0, 1.0] } else { [1.0, 0.0] };
        let mut condition = if test.holds(f64::NAN, 0.0) { Condition::TRUE } else { Condition::FALSE };
        let outcomes = [(Test::EQUAL, [0.0, 0.0]), (Test::GREATER, [rising[1], rising[0]]), (Test::LESS, rising)];
        for (outcome, [x, y]) in outcomes.into_iter().take(if a == b { 1 } else { 3 }) {
            let bit = self.uninterpreted_word(with(outcome), &Self::words_of(format, &[a, b]), 0, 1);
            let (arises, holds) =
                (self.is_nonzero(bit), if test.holds(x, y) { Condition::TRUE } else { Condition::FALSE });
            condition = self.logic.choose(arises, holds, condition);
        }
        self.truth(condition)
    }

    pub(super) fn float_operation(&mut self, operation: Pure, words: &[Term]) -> Option<Words> {
        let (format, kind) = match operation {
            Pure::Single(SingleOp::MinMax(_) | SingleOp::Compare(..)) => (Format::F32, None),
            Pure::Double(DoubleOp::Min | DoubleOp::Max | DoubleOp::Compare(_)) => (Format::F64, None),
            Pure::Half(HalfOp::MinMax(format, _) | HalfOp::Compare(format, ..)) => (format, None),
            Pure::Double(DoubleOp::Negate) => {
                return Some(smallvec![words[0], self.with_constant(Operator::Xor, words[1], 1 << 31)]);
            }
            Pure::Double(DoubleOp::Abs) => {
                return Some(smallvec![words[0], self.with_constant(Operator::And, words[1], (1 << 31) - 1)]);
            }
            Pure::Single(SingleOp::DivisionNeedsCare) => {
                return Some(smallvec![self.uninterpreted_word(operation, words, 0, 1)]);
            }
            _ => classify(operation).map(|found| (found.1.format, Some(found)))?,
        };
        let (mut values, mut truths) = (Vec::new(), Words::new());
        for operands in self.float_operands(format, words, kind.is_some_and(|found| found.2)) {
            match (operation, kind) {
                (_, Some((kind, precision, _))) => values.push(self.arithmetic(kind, precision, &operands)),
                (Pure::Single(SingleOp::Compare(test, flush)), _) => {
                    truths.push(
                        self.compare_floats(test, &operands, format, |test| SingleOp::Compare(test, flush).into()),
                    )
                }
                (Pure::Double(DoubleOp::Compare(test)), _) => {
                    truths.push(self.compare_floats(test, &operands, format, |test| DoubleOp::Compare(test).into()))
                }
                (Pure::Half(HalfOp::Compare(_, test, flush)), _) => truths.push(self.compare_floats(
                    test,
                    &operands,
                    format,
                    |test| HalfOp::Compare(format, test, flush).into(),
                )),
                _ => values.push(self.apply_float(
                    format,
                    operation,
                    &[operands[0].min(operands[1]), operands[0].max(operands[1])],
                )),
            }
        }
        Some(if values.is_empty() { truths } else { self.packed(format, &values) })
    }
}
