//! Atomics on a thread's own word, and ones on a common word whose order cannot matter.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 10,
    rows: &[
        row("atomic", "atom.global.#(add min max).#T(s32 u32 u64) $=#T, [%row+$&#T], $#T;"),
        row("atomic", "atom.global.#(and or xor exch).#T(b32 b64) $=#T, [%row+$&#T], $#T;"),
        row("atomic", "atom.global.cas.#T(b32 b64) $=#T, [%row+$&#T], $#T, $#T;"),
        row(
            "atomic",
            "atom.shared.#(add.u32 min.s32 max.u32 inc.u32 dec.u32 xor.b32 exch.b32) $=b32, [%shared+#(0 4)], $b32;",
        ),
        row("common-atomic", "red.global.#(add add min max).#T(s32 u32 u64) [%rows+$^#T], $#T;").times(3),
        row("common-atomic", "@$pred red.global.#(add min max).#T(s32 u32 u64) [%rows+$^#T], $#T;"),
        row("common-atomic", "red.global.#(and or xor).#T(b32 b64) [%rows+$^#T], $#T;").times(2),
        row("common-atomic", "atom.global.#(add min max).#T(s32 u32 u64) %a#T, [%rows+$^#T], $#T;"),
        row("common-atomic", "red.global.#(inc dec).u32 [%rows+$^u32], $'u32;"),
    ],
};
