//! Floats, through the intrinsics that name their rounding and so are never fused. No NaN's bits are seen.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 25,
    rows: &[
        row("float-add", "$=f32 = __f#(add sub)_#(rn rn rz ru rd)($f32, $f32);").times(2),
        row("float-multiply", "$=f32 = __fmul_#(rn rn rz ru rd)($f32, $f32);").times(2),
        row("float-fma", "$=f32 = __fmaf_#(rn rn rz ru rd)($f32, $f32, $f32);"),
        row("float-add", "$=f64 = __dadd_#(rn rn rz ru rd)($f64, $f64);"),
        row("float-multiply", "$=f64 = __dmul_#(rn rn rz ru rd)($f64, $f64);"),
        row("float-fma", "$=f64 = __fma_#(rn rn rz ru rd)($f64, $f64, $f64);"),
        row("float-sign", "$=#T(f32 f64) = #(- fabs)($#T);").times(2),
        // C leaves the order of the two zeros open, and adding zero makes them one.
        row("float-minmax", "$=f32 = __fadd_rn(#(fminf fmaxf)($f32, $f32), 0);").times(2),
        row("float-round", "$=f32 = #(floorf ceilf truncf rintf __saturatef)($f32);"),
        row("float-round", "$=f64 = #(floor ceil trunc rint)($f64);"),
        row("float-compare", "$=pred = #(_ !)($#T(f32 f32 f64) #(== != < <= > >=) $#T);").times(2),
        row("float-class", "$=pred = #(isnan isinf isfinite)($#(f32 f64));"),
        row("select", "$=#T(f32 f64) = $pred ? $#T : $#T;"),
        row("select", "$=#T(f32 f64) = $#T #(< <= > >= ==) $#T ? $#(2 3) : $#(2 3);").times(2),
        row("to-float", "$=#(f32 f32 f64) = $#(ANY);").times(2),
        row("to-float", "$=f32 = __#(int uint ll ull)2float_#(rn rz ru rd)($s64);"),
        row("to-integer", "$=s64 = $f32 == $2 ? __float2#(int uint ll ull)_#(rn rz ru rd)($2) : 0;"),
        row("to-integer", "$=#(s8 s16 s32 s64) = fabs($#(f32 f64)) < 127 ? $2 : 0;"),
        row("float-convert", "$=f64 = $f32;"),
        row("float-convert", "$=f32 = __double2float_#(rn rz ru rd)($f64);"),
        row("float-bits", "$=u32 = $f32 == $2 ? __float_as_uint($2) : 0;"),
    ],
};
