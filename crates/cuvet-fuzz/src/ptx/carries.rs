//! Chains through the carry flag. Sums and differences are never mixed, since the manual and the GPU differ there.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 15,
    rows: &[
        row("carry", "#O(add sub).cc.#T(WORD) $=#T, $#T, $#T;\n#Oc.#T $=#T, $#T, $#T;").times(3),
        row("carry", "#O(add sub).cc.#T(WORD) %a#T, $#T, $#T;\n#Oc.#U(WORD) $=#U, $#U, $#U;").times(2),
        row("carry", "#O(add sub).cc.#T(WORD) $=#T, $#T, $#T;\n#Oc.cc.#T $=#T, $#T, $#T;\n#Oc.#T $=#T, $#T, $#T;"),
        row("carry", "#O(add sub).cc.#T(WORD) $=#T, $#T, $#T;\n@#(_ !)$pred #Oc.#T $+#T, $#T, $#T;"),
        row("multiply-carry", "mad.#(lo hi).cc.#T(WORD) $=#T, $#T, $#T, $#T;\naddc.#T $=#T, $#T, $#T;"),
        row("multiply-carry", "add.cc.#T(WORD) $=#T, $#T, $#T;\nmadc.#(lo hi).#T $=#T, $#T, $#T, $#T;"),
        row(
            "multiply-carry",
            "mad.lo.cc.#T(WORD) $=#T, $#T, $#T, $#T;\nmadc.hi.cc.#T $=#T, $2, $3, $#T;\naddc.#T $=#T, $#T, 0;",
        ),
    ],
};
