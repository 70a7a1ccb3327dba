use super::super::Once;
use super::super::{ConvertOp, HalfOp};
use super::*;
use crate::float::Format::{Bf16, F16, F64};
use crate::float::{Clamp, Rounding};

fn forms() -> Vec<Pure> {
    let (signs, formats) = ([Sign::Signed, Sign::Unsigned], [F16, Bf16, F32, F64]);
    let integers = signs.into_iter().flat_map(|sign| [8, 16, 32, 64].map(|bits| Integer { sign, bits }));
    let mut forms: Vec<Pure> = vec![ConvertOp::TruncateSingleToSigned.into()];
    forms.extend(signs.into_iter().flat_map(|sign| [IntOp::Div(sign), IntOp::Rem(sign)].map(Pure::from)));
    let tests = [Test::LESS, Test::AT_MOST, Test::GREATER, Test::AT_LEAST].into_iter();
    forms.extend(tests.flat_map(|test| [test, test.inverse()]).map(|test| Pure::from(SingleOp::Compare(test, false))));
    let roundings = [Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up, Rounding::NearestAway];
    let others = [(false, Clamp::None), (true, Clamp::None), (true, Clamp::Unit)];
    for mode in roundings.into_iter().flat_map(|rounding| others.map(|(flush, clamp)| Mode { rounding, flush, clamp }))
    {
        use SingleOp::{AddIn, Div, FmaIn, MulIn, Sqrt};
        forms.extend([AddIn(mode), MulIn(mode, 0), FmaIn(mode), Div(mode), Sqrt(mode)].map(Pure::from));
        for half in [F16, Bf16] {
            forms.extend([HalfOp::Add, HalfOp::Mul, HalfOp::Fma].map(|op| Pure::from(op(half, mode))));
            forms.extend([(F32, half), (half, F32)].map(|(from, to)| Pure::from(ConvertOp::Reformat(from, to, mode))));
        }
        for format in formats {
            forms.push(ConvertOp::ToIntegral(format, mode).into());
            forms.extend(formats.map(|to| Pure::from(ConvertOp::FloatToFloat(format, to, mode))));
            for integer in integers.clone() {
                forms.push(ConvertOp::FloatToInteger(format, integer, mode).into());
                forms.push(ConvertOp::IntegerToFloat(integer, format, mode).into());
            }
        }
    }
    forms
}

/// Mostly at the edge of a range, as an integer, an `f32` or the high word of an `f64`.
fn word(rng: &mut fastrand::Rng) -> u32 {
    const SINGLE: [u32; 22] =
        [0, 1, 2, 51, 52, 63, 64, 102, 103, 112, 113, 126, 127, 128, 134, 135, 142, 158, 159, 190, 254, 255];
    const DOUBLE: [u32; 14] = [0, 873, 896, 897, 1022, 1023, 1024, 1030, 1054, 1055, 1086, 1087, 1150, 2047];
    let any = rng.u32(..);
    let fraction = [0, 1, 2, u32::MAX, u32::MAX - 1, 1 << 22, 1 << 19, any << 12, any << 15, any][rng.usize(..10)];
    let half = |bits: u32| {
        [0, 1, 0x7f, 0x80, 0x3ff, 0x400, 0x3c00, 0x3f80, 0x7bff, 0x7c00, 0x7f7f, 0x7f80][bits as usize % 12]
            ^ bits >> 8 & 0x8001
    };
    match rng.u8(..7) {
        5 => half(any) | half(rng.u32(..)) << 16,
        6 => any,
        0 | 1 => any & 1 << 31 | SINGLE[rng.usize(..SINGLE.len())] << 23 | fraction & 0x7f_ffff,
        2 => any & 1 << 31 | DOUBLE[rng.usize(..DOUBLE.len())] << 20 | fraction & 0xf_ffff,
        3 => fraction,
        _ => any >> rng.u32(..32),
    }
}

#[test]
fn each_form_gives_what_its_meaning_does() {
    let rng = &mut fastrand::Rng::with_seed(0);
    for op in forms() {
        for _ in 0..if matches!(op, Pure::Convert(_)) { 4_000 } else { 40_000 } {
            let (inputs, mut quick, mut meant) = ([(); 3].map(|()| word(rng)), [0; 2], [0; 2]);
            op.accept_specialized(Once(&inputs, &mut quick));
            op.evaluate(&inputs, &mut meant);
            assert_eq!(quick, meant, "{op:?} of {inputs:x?}");
        }
    }
}

#[test]
fn a_product_that_only_a_subnormal_would_round_up_is_flushed() {
    let (least, below_one) = (f32::MIN_POSITIVE, 1f32.next_down());
    assert_eq!((least * below_one, flushing_fma([least.to_bits(), below_one.to_bits(), 0])), (least, 0));
}
