//! Changes of width and signedness.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 60,
    rows: &[
        row("convert", "cvt.#U(INT).#T(INT) $=#U, $#T;").times(6),
        row("convert", "cvt.#U(INT).#(s8 u8) $=#U, $!#(b16 b32 b32 b64);").times(2),
        row("convert", "cvt.#U(WORD).#(s16 u16) $=#U, $!#(b32 b64);"),
        row("convert", "cvt.#(s8 u8).#T(INT) $=#(b16 b32), $#T;"),
        row("narrow", "cvt.sat.#U(s16 u16).#T(WORD) $=#U, $#T;"),
        row("narrow", "cvt.sat.#(s8 u8).#T(INT) $=b16, $#T;"),
        row("narrow", "cvt.sat.#U(s32 u32).#T(s64 u64) $=#U, $#T;"),
        row("narrow", "cvt.sat.u#V(16 32 64).s#W(16 32 64) $=u#V, $s#W;"),
        row("narrow", "cvt.sat.s#W(16 32 64).u#W $=s#W, $u#W;"),
        row("join", "mov.b64 $=b64, {$b32, $!b32};").times(2),
        row("join", "mov.b32 $=b32, {$!b16, $b16};"),
        row("join", "mov.b64 $=b64, {$!b16, $b16, $b16, $b16};"),
        row("split", "mov.b64 {$=b32, $=b32}, $!b64;").times(2),
        row("split", "mov.b32 {$=b16, $=b16}, $!b32;"),
        row("split", "mov.b32 {%c0, %c1, %c2, %c3}, $!b32;\ncvt.#U(INT).#(s8 u8) $=#U, %c#[0 3];"),
    ],
};
