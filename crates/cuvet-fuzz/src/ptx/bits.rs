//! Logic, shifts and fields.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 70,
    rows: &[
        row("logic", "#(and and or xor).#T(BITS) $=#T, $#T, $#T;").times(6),
        row("not", "not.#T(BITS) $=#T, $#T;").times(2),
        row("cnot", "cnot.#T(BITS) $=#T, $#T;"),
        row("logic", "lop3.b32 $=b32, $b32, $b32, $b32, #[0 255];").times(2),
        row("shift", "shl.#T(BITS) $=#T, $#T, $u32;").times(2),
        row("shift", "shl.b#W(16 32 32 64) $=b#W, $b#W, #(1 2 3 4 7 8 15 16 24 31 32);").times(2),
        row("shift", "shr.#T(INT) $=#T, $#T, $u32;").times(2),
        row("shift", "shr.#T(INT) $=#T, $#T, #(1 2 3 4 7 8 15 16 24 31 32 63);").times(3),
        row("funnel-shift", "shf.#(l r).#(clamp wrap).b32 $=b32, $b32, $b32, $u32;").times(2),
        row("extract", "bfe.#T(WORD) $=#T, $#T, #(0 1 7 8 15 16 24 31 32 40 63), #(0 1 4 8 8 16 16 24 31 32 64);"),
        row("extract", "and.b32 %au32, $u32, 255;\nand.b32 %bu32, $u32, 255;\nbfe.#T(WORD) $=#T, $#T, %au32, %bu32;"),
        row("insert", "bfi.#T(b32 b32 b64) $=#T, $#T, $#T, #(0 1 7 8 16 24 31 32 40), #(0 1 4 8 8 16 16 24 32 64);"),
        row(
            "insert",
            "and.b32 %au32, $u32, 255;\nand.b32 %bu32, $u32, 255;\nbfi.#T(b32 b64) $=#T, $#T, $#T, %au32, %bu32;",
        ),
        row("permute", "prmt.b32 $=b32, $b32, $b32, 0x#S(0 1 2 3 4 7 8 9 b f)#(0 1 2 3 5 6 9 b)#[0 9]#[0 9];").times(2),
        row("permute", "prmt.b32#(_ _ .f4e .b4e .rc8 .ecl .ecr .rc16) $=b32, $b32, $b32, $b32;"),
        row("count-bits", "#(popc clz).#T(b32 b32 b64) $=u32, $#T;"),
        row("find-bit", "bfind#(_ .shiftamt).#T(WORD) $=u32, $#T;"),
        row("reverse", "brev.#T(b32 b32 b64) $=#T, $#T;"),
        row("mask", "bmsk.#(clamp wrap).b32 $=b32, $u32, $u32;"),
        row("extend", "szext.#(clamp wrap).#T(s32 u32) $=#T, $#T, $u32;"),
    ],
};
