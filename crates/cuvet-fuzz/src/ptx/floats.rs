//! Single and double precision. Rounding is always named, so nothing may be fused, and no NaN's bits are seen.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 25,
    rows: &[
        row("float-add", "#(add sub).#(rn rn rz rm rp)#(_ _ .ftz)#(_ _ _ .sat).f32 $=f32, $f32, $f32;").times(2),
        row("float-multiply", "mul.#(rn rn rz rm rp)#(_ _ .ftz)#(_ _ _ .sat).f32 $=f32, $f32, $f32;").times(2),
        row("float-fma", "fma.#(rn rn rz rm rp)#(_ _ .ftz)#(_ _ _ .sat).f32 $=f32, $f32, $f32, $f32;"),
        row("float-add", "#(add sub).#(rn rn rz rm rp).f64 $=f64, $f64, $f64;"),
        row("float-multiply", "mul.#(rn rn rz rm rp).f64 $=f64, $f64, $f64;"),
        row("float-fma", "fma.#(rn rn rz rm rp).f64 $=f64, $f64, $f64, $f64;"),
        row("float-divide", "div.#(rn rn rz)#(_ .ftz).f32 $=f32, $f32, $'f32;"),
        row("float-sign", "#(neg abs).#T(f32 f32 f64) $=#T, $#T;").times(2),
        row("float-sign", "#(neg abs).ftz.f32 $=f32, $f32;"),
        row("float-sign", "mov.b#W(32 64) %ab#W, $b#W;\ncopysign.f#W $=f#W, %ab#W, $f#W;"),
        row("float-minmax", "#(min max).#T(f32 f32 f64) $=#T, $#T, $#T;").times(2),
        row("float-minmax", "#(min max)#(_ .ftz)#(_ .NaN).f32 $=f32, $f32, $f32;").since(80),
        row("float-compare", "setp.#(ORDER UNORDERED).#T(f32 f32 f64) $=pred, $#T, $#T;").times(2),
        row("float-compare", "setp.#(ORDER UNORDERED).#(and or xor)#(_ .ftz).f32 $=pred, $f32, $f32, #(_ !)$pred;"),
        row("float-compare", "set.#(ORDER UNORDERED).#U(u32 f32).#T(f32 f32 f64) $=#U, $#T, $#T;"),
        row("float-class", "testp.#(finite infinite number notanumber subnormal).#T(f32 f64) $=pred, $#T;"),
        row("select", "selp.#T(f32 f32 f64) $=#T, $#T, $#T, $pred;").times(2),
        row("select", "setp.#(ORDER UNORDERED).#T(f32 f64) %p, $#T, $#T;\nselp.#T $=#T, $#(1 2), $#(1 2 2), %p;"),
        row("select-sign", "slct#(_ .ftz).#T(f32 u32).f32 $=#T, $#T, $#T, $f32;"),
        row("to-float", "cvt.#(rn rn rz rm rp).#U(f32 f32 f64).#T(INT) $=#U, $#T;").times(2),
        row("to-float", "cvt.rn#(_ .sat).#U(f32 f64).#(s8 u8 s16 u16) $=#U, $!b32;"),
        row("to-integer", "cvt.#(rni rzi rzi rmi rpi).#U(INT).#T(f32 f32 f64) $=#U, $#T;").times(2),
        row("to-integer", "cvt.#(rni rzi rmi rpi)#(_ .ftz).#(s8 u8 s16 u16 s32).f32 $=b32, $f32;"),
        row("float-round", "cvt.#(rni rzi rmi rpi)#(_ _ .sat).#T(f32 f32 f64).#T $=#T, $#T;"),
        row("float-round", "cvt#(.sat .ftz .ftz.sat).f32.f32 $=f32, $f32;"),
        row("float-convert", "cvt#(_ _ .ftz)#(_ _ .sat).f64.f32 $=f64, $f32;"),
        row("float-convert", "cvt.#(rn rz rm rp)#(_ _ .ftz)#(_ _ .sat).f32.f64 $=f32, $f64;"),
        row("float-bits", "mov.b32 $=f32, $b32;"),
        row("float-bits", "setp.nan.f#W(32 64) %p, $!f#W, $1;\nselp.b#W $=b#W, 0, $1, %p;"),
    ],
};
