//! Several small integers in a word.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 15,
    rows: &[
        row("packed-add", "add.#(s u)16x2 $=b32, $!b32, $!b32;").since(90).times(2),
        row("packed-minmax", "#(min max)#(.s .u .relu.s)16x2 $=b32, $!b32, $!b32;").since(90).times(3),
        row("dot-product", "dp4a.#(s32 u32).#(s32 u32) $=b32, $b32, $b32, $b32;"),
        row("dot-product", "dp2a.#(lo hi).#(s32 u32).#(s32 u32) $=b32, $b32, $b32, $b32;"),
        row("pack", "cvt.pack.sat.#(s16 u16).s32 $=b32, $s32, $s32;"),
        row("pack", "cvt.pack.sat.#(s8 u8).s32.b32 $=b32, $s32, $s32, $b32;"),
    ],
};
