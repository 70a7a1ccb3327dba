//! Terms are held to the engine's meanings, and the lemmas to what ptxas makes of them.

use cuvet_ir::float::{Clamp, Format, Mode, Rounding, Test};
use cuvet_ir::pure::Sign::{Signed, Unsigned};
use cuvet_ir::pure::{BitOp, ConvertOp, DoubleOp, HalfOp, IntOp, Integer, LongOp, MAX_WORDS, SingleOp};
use fastrand::Rng;

use super::polynomial::quotient;
use super::*;

const SAMPLES: std::ops::Range<usize> = 0..64;

fn unknown_words<const N: usize>(terms: &mut Terms) -> [Term; N] {
    std::array::from_fn(|_| terms.unknown_word())
}

fn bitwise_value(terms: &Terms, function: Bdd, sample: usize) -> u32 {
    let Some((leaf, set, clear)) = terms.bitwise.root(function) else {
        return if function == Bdd::TRUE { !0 } else { 0 };
    };
    let leaf = terms.value_in(leaf, sample) as u32;
    leaf & bitwise_value(terms, set, sample) | !leaf & bitwise_value(terms, clear, sample)
}

/// `None` if it has more than 256 bits on the way, as a product of high degree may.
fn value_of(terms: &Terms, polynomial: &Polynomial, sample: usize) -> Option<I256> {
    let atom = |id| match terms.atoms.get(id) {
        Atom::Opaque(term) => Some(I256::from(terms.value_in(*term, sample))),
        Atom::Truth(condition) => Some(I256::from(terms.logic.samples(*condition) >> sample & 1)),
        Atom::Bitwise(function) => Some(I256::from(bitwise_value(terms, *function, sample))),
        Atom::Floor(dividend, divisor) => Some(quotient(value_of(terms, dividend, sample)?, *divisor)),
        Atom::Product(factors) => factors
            .iter()
            .try_fold(I256::ONE, |all, &it| all.checked_mul(value_of(terms, &Polynomial::atom(it), sample)?)),
    };
    polynomial
        .parts
        .iter()
        .try_fold(polynomial.constant, |sum, &(id, factor)| sum.checked_add(factor.checked_mul(atom(id)?)?))
}

fn integer_operation(rng: &mut Rng) -> Pure {
    let (sign, other) = [(); 2].map(|()| if rng.bool() { Signed } else { Unsigned }).into();
    let integer = |rng: &mut Rng, sign| Integer { sign, bits: 8 << rng.u8(..4) };
    #[rustfmt::skip]
    let operations: &[Pure] = {
        use {BitOp::*, IntOp::*};
        &[
            Select.into(), Select.into(), Add.into(), Add.into(), Add3.into(), Sub.into(), AddCarryOut.into(),
            Add3Carries.into(), AddSaturate.into(), SubSaturate.into(), ShiftAdd.into(), Mul.into(), MulAdd.into(),
            MulHigh(sign).into(), Div(sign).into(), Rem(sign).into(), Abs.into(), AbsDiffAdd(sign).into(),
            AbsDiffBytes.into(), MinSigned.into(), MinUnsigned.into(), MaxSigned.into(), MaxUnsigned.into(),
            Equal.into(), NotEqual.into(), LessSigned.into(), LessUnsigned.into(), AtMostSigned.into(),
            AtMostUnsigned.into(), AddHalves.into(), MinHalves(sign).into(), Dot4(sign, other).into(),
            And.into(), And.into(), Or.into(), Xor.into(), Lookup(rng.u8(..)).into(), Lookup(rng.u8(..)).into(),
            ShiftLeft.into(), ShiftRightUnsigned.into(), ShiftRightSigned.into(), FunnelLeft.into(),
            FunnelRight.into(), SignExtend.into(), ZeroExtend.into(), Mask.into(), Permute.into(), Extract(sign).into(),
            ExtractLong(sign).into(), Insert.into(), InsertLong.into(), CountOnes.into(), LeadingZerosLong.into(),
            FindHighest(sign).into(), FindHighestLong(sign).into(),
            LongOp::Add.into(), LongOp::Sub.into(), LongOp::AddCarry.into(), LongOp::Mul.into(),
            LongOp::MulHigh(sign).into(), LongOp::mul_add_wide(sign).into(), LongOp::Div(sign).into(),
            LongOp::Rem(sign).into(), LongOp::Abs.into(), LongOp::Min(sign).into(), LongOp::ShiftLeft.into(),
            LongOp::ShiftRightSigned.into(), LongOp::ShiftRightUnsigned.into(), LongOp::Equal.into(),
            LongOp::LessSigned.into(), LongOp::AtMostUnsigned.into(),
            ConvertOp::SaturateInteger(integer(rng, sign), integer(rng, other)).into(),
            ConvertOp::IntegerToFloat(integer(rng, sign), Format::F16, Mode::NEAREST).into(),
            ConvertOp::FloatToInteger(Format::F32, integer(rng, sign), Mode::NEAREST).into(),
        ]
    };
    operations[rng.usize(..operations.len())]
}

fn constant(rng: &mut Rng) -> u32 {
    const TYPICAL: [u32; 8] = [0xff, 0xffff, 0xff00, 1 << 31, !0, 0xcccc_cccd, 0x6666_6667, 0x2492_4925];
    [0, rng.u32(..5), rng.u32(..40), 1 << rng.u32(..32), TYPICAL[rng.usize(..8)], rng.u32(..)][rng.usize(..6)]
}

/// The engine's results for a sample of the operands.
fn expected(terms: &Terms, operation: Pure, operands: &[Term], sample: usize) -> [u32; MAX_WORDS] {
    let (inputs, mut outputs) =
        (Vec::from_iter(operands.iter().map(|&it| terms.value_in(it, sample) as u32)), [0; MAX_WORDS]);
    operation.evaluate(&inputs, &mut outputs);
    outputs
}

fn check_facts(terms: &Terms, term: Term, seed: u64) {
    let Facts { node, value: polynomial, least, greatest, possible, .. } = terms.facts(term);
    for sample in SAMPLES {
        let value = terms.value_in(term, sample);
        assert!(value_of(terms, polynomial, sample).is_none_or(|found| found == I256::from(value)), "{seed}: {node:?}");
        assert!((*least..=*greatest).contains(&value) && value & !possible == 0, "{seed}: {node:?}");
    }
}

#[test]
fn random_integer_terms_have_the_values_that_the_engine_gives() {
    for seed in 0..5000 {
        let (rng, terms) = (&mut Rng::with_seed(seed), &mut Terms::default());
        let mut words = unknown_words::<2>(terms).to_vec();
        words.push(terms.unknown(32, (0, 1023), Dependence::LANE));
        for _ in 0..10 {
            let operation = integer_operation(rng);
            let operand = |_| match rng.u8(..3) {
                0 => terms.word(constant(rng)),
                _ => words[rng.usize(..words.len()).max(rng.usize(..words.len()))],
            };
            let operands: Vec<Term> = (0..operation.arity().0).map(operand).collect();
            let (first_new, results) = (terms.facts.len(), terms.operation(operation, &operands));
            (first_new..terms.facts.len()).for_each(|index| check_facts(terms, Term(index as u32), seed));
            for (index, result) in results.into_iter().enumerate() {
                for sample in SAMPLES {
                    let expected = expected(terms, operation, &operands, sample)[index];
                    assert_eq!(terms.value_in(result, sample), u128::from(expected), "{seed}: {operation:?}");
                }
                words.push(result);
            }
        }
    }
}

#[test]
fn float_identities_change_nothing_but_nans() {
    for seed in 0..600 {
        let (rng, terms) = (&mut Rng::with_seed(seed), &mut Terms::default());
        let format = [Format::F32, Format::F64, Format::F16][seed as usize % 3];
        let mut floats: Vec<Words> = [0.0, -0.0, 1.0, -1.0, 2.0]
            .map(|value: f64| match format {
                Format::F64 => Words::from_slice(&[terms.word(0), terms.word((value.to_bits() >> 32) as u32)]),
                _ => Words::from_slice(&[terms.word(format.round(value, Mode::NEAREST))]),
            })
            .into();
        floats.extend([(); 3].map(|()| Words::from_slice(&unknown_words::<2>(terms)[..floats[0].len()])));
        for _ in 0..8 {
            let rounding =
                [Rounding::Nearest, Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up][rng.usize(..5)];
            let mode = Mode {
                flush: rng.bool(),
                ..if format == Format::F16 { Mode::NEAREST } else { Mode::rounding(rounding) }
            };
            let mode = Mode {
                clamp: if format == Format::F32 && rng.u8(..4) == 0 { Clamp::Unit } else { Clamp::None },
                ..mode
            };
            let test = Test::named(["lt", "geu", "eq", "neu", "nan", "le"][rng.usize(..6)]).unwrap();
            let operations: [Pure; 5] = match format {
                Format::F32 => [
                    SingleOp::add_in(mode),
                    SingleOp::Sub,
                    SingleOp::mul_in(mode),
                    SingleOp::fma_in(mode),
                    SingleOp::Compare(test, mode.flush),
                ]
                .map(Pure::from),
                Format::F64 => [
                    DoubleOp::add_in(rounding),
                    DoubleOp::Negate,
                    DoubleOp::mul_in(rounding),
                    DoubleOp::fma_in(rounding),
                    DoubleOp::Compare(test),
                ]
                .map(Pure::from),
                _ => [HalfOp::Add, HalfOp::Add, HalfOp::Mul, HalfOp::Fma]
                    .map(|op| op(format, mode))
                    .into_iter()
                    .chain([HalfOp::Compare(format, test, mode.flush)])
                    .map(Pure::from)
                    .collect::<Vec<_>>()
                    .try_into()
                    .unwrap(),
            };
            let choice = rng.usize(..5);
            let (operation, count) = (operations[choice], operations[choice].arity().0 / floats[0].len());
            let operands: Words = (0..count).flat_map(|_| floats[rng.usize(..floats.len())].clone()).collect();
            let results = terms.operation(operation, &operands);
            for sample in SAMPLES {
                let [found, expected] = [
                    Vec::from_iter(results.iter().map(|&it| terms.value_in(it, sample) as u32)),
                    expected(terms, operation, &operands, sample)[..results.len()].to_vec(),
                ]
                .map(|words| match format {
                    _ if choice == 4 => words.into_iter().map(|word| Some(word.into())).collect(),
                    Format::F64 => vec![
                        Some(u64::from(words[0]) | u64::from(words[1]) << 32)
                            .filter(|&bits| !f64::from_bits(bits).is_nan()),
                    ],
                    _ => Vec::from_iter(
                        (0..32)
                            .step_by(format.bits() as usize)
                            .map(|from| words[0] >> from & !0 >> (32 - format.bits()))
                            .map(|bits| (!format.is_nan(bits)).then_some(u64::from(bits))),
                    ),
                });
                assert_eq!(found, expected, "{seed}: {operation:?}");
            }
            floats.extend((choice < 4).then_some(results));
        }
    }
}

#[test]
fn a_long_product_is_that_of_its_words() {
    let terms = &mut Terms::default();
    let ([a, b, c, d], zero) = (unknown_words(terms), terms.word(0));
    let whole = terms.operation(LongOp::Mul.into(), &[a, b, c, d]);
    let low = terms.operation(LongOp::MulAddWideUnsigned.into(), &[a, c, zero, zero]);
    let partial = terms.value_of(IntOp::MulAdd, &[a, d, low[1]]);
    assert_eq!(whole[..], [low[0], terms.value_of(IntOp::MulAdd, &[b, c, partial])]);
}

#[test]
fn a_scaled_index_is_added_alike_by_a_wide_product_and_by_shifts() {
    let terms = &mut Terms::default();
    let ([index, low, high], [two, four, thirty]) = (unknown_words(terms), [2, 4, 30].map(|value| terms.word(value)));
    let whole = terms.operation(LongOp::MulAddWideSigned.into(), &[index, four, low, high]);
    let [scaled, above] =
        [(BitOp::ShiftLeft, two), (BitOp::ShiftRightSigned, thirty)].map(|(op, by)| terms.value_of(op, &[index, by]));
    let sum = terms.operation(IntOp::AddCarryOut.into(), &[scaled, low]);
    assert_eq!(whole[..], [sum[0], terms.value_of(IntOp::Add3, &[above, high, sum[1]])]);
}

/// `magic`, `shift` and the correction for the sign are those that a compiler uses for `divisor`.
fn divides(sign: Sign, divisor: u32, magic: u32, shift: u32) -> bool {
    let terms = &mut Terms::default();
    let (x, [divisor, magic, shift, last]) =
        (terms.unknown_word(), [divisor, magic, shift, 31].map(|value| terms.word(value)));
    let high = terms.value_of(IntOp::MulHigh(sign), &[x, magic]);
    let mut result = terms
        .value_of(if sign == Signed { BitOp::ShiftRightSigned } else { BitOp::ShiftRightUnsigned }, &[high, shift]);
    if sign == Signed {
        let is_negative = terms.value_of(BitOp::ShiftRightUnsigned, &[x, last]);
        result = terms.add(result, is_negative);
    }
    result == terms.value_of(IntOp::Div(sign), &[x, divisor])
}

#[test]
fn a_product_with_a_reciprocal_is_a_quotient_only_if_it_is_exact() {
    assert!(divides(Unsigned, 10, 0xcccc_cccd, 3));
    assert!(divides(Unsigned, 3, 0xaaaa_aaab, 1));
    assert!(divides(Signed, 10, 0x6666_6667, 2));
    assert!(divides(Signed, 1000, 0x1062_4dd3, 6));
    assert!(!divides(Unsigned, 10, 0xcccc_cccc, 3));
    // This is right for a signed dividend, but not for all unsigned ones.
    assert!(!divides(Unsigned, 10, 0x6666_6667, 2));
}

#[test]
fn comparisons_know_of_each_other() {
    let terms = &mut Terms::default();
    let ([x, y], [three, five]) = (unknown_words(terms), [3, 5].map(|value| terms.word(value)));
    let [below_five, below_three] = [five, three].map(|limit| terms.less(true, x, limit));
    assert!(terms.logic.implies(below_three, below_five) && !terms.logic.implies(below_five, below_three));
    let (less, equal, greater) = (terms.less(true, x, y), terms.equal(y, x), terms.less(true, y, x));
    assert_eq!(terms.logic.or(less, equal), terms.logic.not(greater));
}
