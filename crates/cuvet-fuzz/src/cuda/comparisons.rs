//! Comparisons, truth values, and the choices that they make.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 70,
    rows: &[
        row("compare", "$=pred = $!#T(ANY) #(== != < <= > >=) $#T;").times(4),
        row("compare", "$=pred = $!#(ANY) #(== != < <= > >=) $#(ANY);"),
        row("truth", "$=pred = #(_ !)$pred #(&& || ^ & ==) $pred;").times(2),
        row("select", "$=#T(ANY) = $pred ? $#T : $#T;").times(5),
        row("select", "$=#T(ANY) = $#T #(== != < <= > >=) $#T ? $#(2 3) : $#T;").times(2),
        row("guard", "if (#(_ !)$pred) $+#T(u8 s16 u32 u32 u64) #(= += -= &= |= ^=) $#T;").times(2),
    ],
};
