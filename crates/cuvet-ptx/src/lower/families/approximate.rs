//! Approximate functions. PTX only bounds their error, so each is the sequence that ptxas emits around the
//! multi-function unit, which scales what that unit would flush.

use cuvet_ir::float::{Format, Mode, Rounding, Test};
use cuvet_ir::pure::{BitOp, DoubleOp, IntOp, MufuOp, SingleOp};
use cuvet_ir::{Pair, Sources, Src};

use crate::lower::context::Lowering;
use crate::lower::operands::pair_of;
use crate::lower::{Outcome, unknown};
use crate::syntax::Type;

const ONE: u32 = 1f32.to_bits();
const TWO_TO_24: f32 = 16_777_216.0;
const TWO_TO_126: u32 = 0x7e80_0000;
const TURNS_PER_RADIAN: u32 = 0x3e22_f983;

fn magnitude_is(cx: &mut Lowering, a: Src, test: Test, bound: u32) -> Src {
    let magnitude = cx.ir.value(BitOp::And, (a, 0x7fff_ffff));
    cx.ir.value(SingleOp::Compare(test, false), (magnitude, bound))
}

fn is_tiny(cx: &mut Lowering, a: Src) -> Src {
    magnitude_is(cx, a, Test::LESS, f32::MIN_POSITIVE.to_bits())
}

/// `op(a, b)` where `condition` holds, and otherwise `a`.
fn adjust(cx: &mut Lowering, condition: Src, op: SingleOp, a: Src, b: impl Sources) -> Src {
    let adjusted = cx.ir.value(op, (a, b));
    cx.ir.value(IntOp::Select, (condition, adjusted, a))
}

/// What a divisor is multiplied by so that neither it nor, with `full_range`, its reciprocal is subnormal.
fn divisor_scale(cx: &mut Lowering, divisor: Src, flush: bool, full_range: bool) -> Src {
    let mut scale = Src::Imm(ONE);
    if !flush {
        let tiny = is_tiny(cx, divisor);
        scale = cx.ir.value(IntOp::Select, (tiny, TWO_TO_24.to_bits(), scale));
    }
    if full_range {
        let huge = magnitude_is(cx, divisor, Test::GREATER, TWO_TO_126);
        scale = cx.ir.value(IntOp::Select, (huge, 0.25f32.to_bits(), scale));
    }
    scale
}

fn quotient(cx: &mut Lowering, mut operands: [Src; 2], flush: bool, full_range: bool) -> Src {
    let multiply = SingleOp::mul_in(Mode { flush, ..Mode::NEAREST });
    let scale = divisor_scale(cx, operands[1], flush, full_range);
    if scale != Src::Imm(ONE) {
        operands = operands.map(|operand| cx.ir.value(multiply, (operand, scale)));
    }
    let reciprocal = cx.ir.value(MufuOp::Reciprocal, operands[1]);
    cx.ir.value(multiply, (reciprocal, operands[0]))
}

/// `d, a, b`
pub(super) fn divide(cx: &mut Lowering, full_range: bool) -> Outcome {
    cx.require("f32")?;
    let (flush, d, a, b) = (cx.has("ftz"), cx.take()?, cx.read(Type::F32)?, cx.read(Type::F32)?);
    let value = quotient(cx, [a[0], b[0]], flush, full_range);
    cx.write(d, Type::F32, value)
}

fn single(cx: &mut Lowering, a: Src) -> Src {
    let flush = cx.has("ftz");
    let (op, repair, amount) = match cx.opcode {
        "sin" | "cos" => {
            let turns = cx.ir.value(SingleOp::mul_in(Mode::rounding(Rounding::Zero)), (a, TURNS_PER_RADIAN));
            return cx.ir.value(if cx.opcode == "sin" { MufuOp::Sin } else { MufuOp::Cos }, turns);
        }
        "tanh" => return cx.ir.value(MufuOp::Tanh, a),
        "rcp" if flush => return cx.ir.value(MufuOp::Reciprocal, a),
        "rcp" => return quotient(cx, [Src::Imm(ONE), a], false, true),
        "ex2" if flush => return cx.ir.value(MufuOp::Exp2, a),
        "ex2" => {
            let underflows = cx.ir.value(SingleOp::Compare(Test::LESS, false), (a, (-126f32).to_bits()));
            let halved = adjust(cx, underflows, SingleOp::Mul, a, 0.5f32.to_bits());
            let power = cx.ir.value(MufuOp::Exp2, halved);
            return adjust(cx, underflows, SingleOp::Mul, power, power);
        }
        "lg2" => (MufuOp::Log2, SingleOp::Add, -24f32),
        "sqrt" => (MufuOp::Sqrt, SingleOp::Mul, 1.0 / 4096.0),
        _ => (MufuOp::ReciprocalSqrt, SingleOp::Mul, 4096.0),
    };
    if flush {
        return cx.ir.value(op, a);
    }
    let tiny = is_tiny(cx, a);
    let scaled = adjust(cx, tiny, SingleOp::Mul, a, TWO_TO_24.to_bits());
    let value = cx.ir.value(op, scaled);
    adjust(cx, tiny, repair, value, amount.to_bits())
}

fn double(value: f64) -> Pair {
    Src::pair(value.to_bits())
}

/// One step of third order from the unit's estimate.
fn refined_reciprocal_root(cx: &mut Lowering, a: Pair) -> Pair {
    let estimate = [Src::ZERO, cx.ir.value(MufuOp::ReciprocalSqrtHigh, a[1])];
    let square = cx.ir.pair(DoubleOp::Mul, (estimate, estimate));
    let minus_square = cx.ir.pair(DoubleOp::Negate, square);
    let error = cx.ir.pair(DoubleOp::Fma, (a, minus_square, double(1.0)));
    let weight = cx.ir.pair(DoubleOp::Fma, (error, double(0.375), double(0.5)));
    let step = cx.ir.pair(DoubleOp::Mul, (estimate, error));
    cx.ir.pair(DoubleOp::Fma, (weight, step, estimate))
}

fn double_reciprocal_root(cx: &mut Lowering, a: Pair) -> Pair {
    let is = |cx: &mut Lowering, test, bound| cx.ir.value(DoubleOp::Compare(test), (a, double(bound)));
    let tiny = is(cx, Test::LESS, f64::MIN_POSITIVE);
    let [before, after] = [54, 27].map(|power| cx.select(tiny, &double(2f64.powi(power)), &double(1.0)));
    let scaled = cx.ir.pair(DoubleOp::Mul, (a, &before[..]));
    let refined = refined_reciprocal_root(cx, scaled);
    let ordinary = cx.ir.pair(DoubleOp::Mul, (refined, &after[..]));
    // For zeros, infinities, NaNs and negative numbers the exact function gives the same.
    let root = cx.ir.pair(DoubleOp::Sqrt, a);
    let exact = cx.ir.pair(DoubleOp::Div, (double(1.0), root));
    let bounds = [is(cx, Test::GREATER, 0.0), is(cx, Test::LESS, f64::INFINITY)];
    let is_ordinary = cx.ir.value(BitOp::And, bounds);
    pair_of(&cx.select(is_ordinary, &ordinary, &exact))
}

/// `d, a`, once `.approx` is taken.
pub(super) fn unary(cx: &mut Lowering) -> Outcome {
    let (ty, format) = cx.float_type()?;
    let (d, a) = (cx.take()?, pair_of(&cx.read(ty)?));
    let value = match (cx.opcode, format) {
        (_, Format::F32) => [single(cx, a[0]), Src::ZERO],
        ("rcp", Format::F64) if cx.has("ftz") => [Src::ZERO, cx.ir.value(MufuOp::ReciprocalHigh, a[1])],
        ("rsqrt", Format::F64) if cx.has("ftz") => [Src::ZERO, cx.ir.value(MufuOp::ReciprocalSqrtHigh, a[1])],
        ("rsqrt", Format::F64) => double_reciprocal_root(cx, a),
        ("ex2" | "tanh", Format::F16 | Format::Bf16) => {
            if cx.opcode == "ex2" && format == Format::Bf16 {
                cx.require("ftz")?;
            }
            let op = if cx.opcode == "ex2" { MufuOp::Exp2Half(format) } else { MufuOp::TanhHalf(format) };
            let of_half = |start| {
                let half = cx.field(a[0], start, 16);
                cx.ir.value(op, half)
            };
            let halves: Vec<Src> = (0..ty.bits).step_by(16).map(of_half).collect();
            pair_of(&cx.pack(&halves, 16))
        }
        _ => return unknown("this type"),
    };
    cx.write(d, ty, value)
}

/// `d, a`
pub(in crate::lower) fn function(cx: &mut Lowering) -> Outcome {
    cx.require("approx")?;
    unary(cx)
}
