//! Products: low, high, wide and partial.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 45,
    rows: &[
        row("multiply", "$=#T(u8 s8 s16 u32 u32 u64) = $#T * $#T;").times(3),
        row("multiply", "$=s32 = $#(s8 u8 s16) * $#(s8 u8 s16 u16);").times(2),
        row("multiply-wide", "$=#S(s u)64 = #S64($#S32) * $#S32;").times(2),
        row("multiply-high", "$=#S(s u)32 = #S64($#S32) * $#S32 >> #(32 32 31 16);"),
        row("multiply-high", "$=u32 = __#(mulhi umulhi)($u32, $u32);"),
        row("multiply-high", "$=u64 = __#(mul64hi umul64hi)($u64, $u64);"),
        row("multiply-24", "$=u32 = __#(mul24 umul24)($u32, $u32);"),
    ],
};
