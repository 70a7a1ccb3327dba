//! 16-bit floats, alone and in pairs.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 12,
    rows: &[
        row("half-add", "#(add sub).rn#(_ _ .ftz)#(_ _ .sat).#T(f16 f16x2) $=#T, $#T, $#T;").times(2),
        row("half-multiply", "mul.rn#(_ _ .ftz)#(_ _ .sat).#T(f16 f16x2) $=#T, $#T, $#T;").times(2),
        row("half-fma", "fma.rn#(_ _ .ftz)#(_ _ .sat).#T(f16 f16x2) $=#T, $#T, $#T, $#T;"),
        row("half-fma", "fma.rn#(_ .relu).#T(f16 f16x2 bf16 bf16x2) $=#T, $#T, $#T, $#T;").since(90),
        row("half-add", "#(add sub).rn.#T(bf16 bf16x2) $=#T, $#T, $#T;").since(90),
        row("half-multiply", "mul.rn.#T(bf16 bf16x2) $=#T, $#T, $#T;").since(90),
        row("half-sign", "#(neg abs).#T(f16 f16x2) $=#T, $#T;").times(2),
        row("half-sign", "#(neg abs).#T(bf16 bf16x2) $=#T, $#T;").since(90),
        row("half-minmax", "#(min max)#(_ .NaN).#T(f16 f16x2 bf16 bf16x2) $=#T, $#T, $#T;").since(90).times(2),
        row("half-compare", "setp.#(ORDER UNORDERED)#(_ .ftz).f16 $=pred, $f16, $f16;"),
        row("half-compare", "setp.#(ORDER UNORDERED).f16x2 $=pred|$=pred, $f16x2, $f16x2;"),
        row("half-compare", "set.#(ORDER UNORDERED).#U(u32 f16x2).f16x2 $=#U, $f16x2, $f16x2;"),
        row("select", "selp.b16 $=f16, $f16, $f16, $pred;"),
        row("half-convert", "cvt.#(rn rz rm rp)#(_ _ .sat).f16.#T(f32 f32 f64 s16 u16 s32 u32) $=f16, $#T;").times(2),
        row("half-convert", "cvt#(_ _ .sat).#U(f32 f32 f64).f16 $=#U, $f16;").times(2),
        row("half-convert", "cvt.#(rni rzi rmi rpi).#U(f16 INT).f16 $=#U, $f16;"),
        row("half-convert", "cvt.#(rn rz)#(_ .relu).#U(f16 bf16).f32 $=#U, $f32;").since(90),
        row("half-convert", "cvt.#(rn rz)#(_ .relu).#U(f16x2 bf16x2).f32 $=#U, $f32, $f32;").since(90),
        row("half-convert", "cvt.f32.bf16 $=f32, $bf16;").since(90),
        row("join", "mov.b32 $=f16x2, {$f16, $f16};").times(2),
        row("join", "mov.b32 $=bf16x2, {$bf16, $bf16};").since(90),
        row("split", "mov.b32 {$=f16, $=f16}, $f16x2;").times(2),
        row("split", "mov.b32 {$=bf16, $=bf16}, $bf16x2;").since(90),
        row("float-bits", "mov.b16 $=f16, $b16;"),
        row("float-bits", "mov.b32 $=f16x2, $b32;"),
    ],
};
