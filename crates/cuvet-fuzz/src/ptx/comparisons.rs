//! Comparisons, truth values, and the choices that they make.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 70,
    rows: &[
        row("compare", "setp.#(ORDER).#T(INT) $=pred, $!#T, $#T;").times(4),
        row("compare", "setp.#(ORDER).#(and or xor).#T(INT) $=pred, $#T, $#T, #(_ !)$pred;"),
        row("compare", "setp.#(ORDER).#T(INT) $=pred|$=pred, $#T, $#T;"),
        row("compare", "setp.#(ORDER).#(and or xor).#T(INT) $=pred|$=pred, $#T, $#T, #(_ !)$pred;"),
        row("compare", "set.#(ORDER).#U(u32 s32).#T(INT) $=#U, $#T, $#T;"),
        row("compare", "set.#(ORDER).#(and or xor).u32.#T(INT) $=u32, $#T, $#T, #(_ !)$pred;"),
        row("truth", "#(and or xor).pred $=pred, $pred, $pred;").times(2),
        row("truth", "not.pred $=pred, $pred;"),
        row("select", "selp.#T(INT) $=#T, $#T, $#T, $pred;").times(5),
        row("select", "selp.#T(INT) $=#T, #(0 1 -1), #(0 1 -1), $pred;"),
        row("select", "setp.#(ORDER).#T(INT) %p, $#T, $#T;\nselp.#T $=#T, $#(1 2), $#(1 2 2), %p;"),
        row("select-sign", "slct.#T(INT).s32 $=#T, $#T, $#T, $s32;"),
        row("guard", "@#(_ !)$pred #(add sub min max mul.lo).#T(INT) $+#T, $#T, $#T;").times(2),
        row("guard", "@#(_ !)$pred #(and or xor).#T(BITS) $+#T, $2, $#T;"),
        row("guard", "@#(_ !)$pred mov.#T(BITS) $+#T, $#T;"),
        row("guard", "@#(_ !)$pred setp.#(ORDER).#T(INT) $+pred, $#T, $#T;"),
    ],
};
