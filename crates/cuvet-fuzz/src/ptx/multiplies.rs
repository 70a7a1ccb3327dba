//! Products: low, high, wide and partial.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 45,
    rows: &[
        row("multiply", "mul.lo.#T(INT) $=#T, $#T, $#T;").times(3),
        row("multiply", "mad.lo.#T(INT) $=#T, $#T, $#T, $#T;").times(2),
        row("multiply-high", "mul.hi.#T(INT) $=#T, $#T, $#T;").times(2),
        row("multiply-high", "mad.hi.#T(INT) $=#T, $#T, $#T, $#T;"),
        row("multiply-high", "mad.hi.sat.s32 $=s32, $s32, $s32, $s32;"),
        row("multiply-wide", "mul.wide.#S(s u)32 $=#S64, $#S32, $#S32;").times(2),
        row("multiply-wide", "mul.wide.#S(s u)16 $=#S32, $#S16, $#S16;"),
        row("multiply-wide", "mad.wide.#S(s u)32 $=#S64, $#S32, $#S32, $#S64;"),
        row("multiply-wide", "mad.wide.#S(s u)16 $=#S32, $#S16, $#S16, $#S32;"),
        row("multiply-24", "mul24.#(lo hi).#T(s32 u32) $=#T, $#T, $#T;"),
        row("multiply-24", "mad24.#(lo hi).#T(s32 u32) $=#T, $#T, $#T, $#T;"),
    ],
};
