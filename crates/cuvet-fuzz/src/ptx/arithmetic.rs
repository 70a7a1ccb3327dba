//! Sums, signs, limits and quotients.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 75,
    rows: &[
        row("add", "add.#T(INT) $=#T, $#T, $#T;").times(4),
        row("add", "sub.#T(INT) $=#T, $#T, $#T;").times(3),
        row("saturate", "#(add sub).sat.s32 $=s32, $s32, $s32;"),
        row("negate", "neg.#T(SIGNED) $=#T, $#T;").times(3),
        row("abs", "abs.#T(SIGNED) $=#T, $#T;").times(2),
        row("minmax", "#(min max).#T(INT) $=#T, $#T, $#T;").times(5),
        row("minmax", "#(min max).relu.s32 $=s32, $s32, $s32;").since(90),
        row("sad", "sad.#T(INT) $=#T, $#T, $#T, $#T;"),
        row("divide", "#(div rem).#T(INT) $=#T, $#T, #(1 2 3 4 5 7 8 10 16 255 256 1000 32767);"),
        row("divide", "#(div rem).#T(SIGNED) $=#T, $#T, -#(2 3 4 7 8 256 32768);"),
        row("divide", "max.#T(u16 u32 u32 s16 s32) %a#T, $#T, 1;\n#(div rem).#T $=#T, $#T, %a#T;"),
    ],
};
