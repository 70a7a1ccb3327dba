//! Sums, signs, limits and quotients.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 85,
    rows: &[
        row("convert", "$=#T(ANY) = $#(ANY);").times(2),
        row("add", "$=#T(s8 u8 s16 u16 u32 u32 u64) = $#T + $#T;").times(4),
        row("add", "$=#T(s8 u8 s16 u16 u32 u32 u64) = $#T - $#T;").times(3),
        row("add", "$=s32 = $#(s8 u8 s16 u16) #(+ -) $#(s8 u8 s16 u16);"),
        row("add", "$=s64 = s64($#(s32 u32)) #(+ -) $#(s32 u32);"),
        row("add", "$=#T(s32 s64) = ($#T >> #[1 4]) #(+ -) $#T / #(4 5 16);"),
        row("carry", "$=#T(u32 u64) = $#T + $#T;\n$=#T = $#T + $#T + ($1 < $2);"),
        row("carry", "$=u64 = (((unsigned __int128)$u64 << 64 | $u64) #(+ -) $u64) >> #(1 32 64 64);"),
        row("negate", "$=#T(s8 s16 u32 u32 u64) = -$#T;").times(2),
        row("abs", "$=#(s16 s32 s32) = abs(s32($#(s8 s16)));"),
        row("abs", "$=u#W(32 64) = $s#W < 0 ? -u#W($2) : $2;"),
        row("minmax", "$=#T(WORD) = #(min max)($#T, $#T);").times(5),
        row("minmax", "$=#T(ANY) = $#T #(< > <= >=) $#T ? $2 : $3;").times(2),
        row("saturate", "$=#(s8 s16 s32) = max(min($s32, #N(127 32767)), -#N - 1);"),
        row("saturate", "$=#T(u8 u16 u32 u64) = $#T > $#T ? $2 - $3 : 0;"),
        row("sad", "$=u32 = __#(sad usad)($u32, $u32, $u32);"),
        row("divide", "$=#T(ANY) = $#T #(/ %) #(2 3 4 7 8 10 255 256 1000 -3 -8);"),
        row("divide", "$=#T(s8 u8 s16 u16 s32 u32) = $#T > 0 ? $#T #(/ %) $2 : 0;"),
    ],
};
