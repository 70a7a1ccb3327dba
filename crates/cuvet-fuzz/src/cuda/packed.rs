//! Several small integers in a word.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 20,
    rows: &[
        row(
            "packed-add",
            "$=u32 = __v#(add sub addss addus subss subus avgs avgu haddu absdiffs absdiffu)#(2 4)($u32, $u32);",
        )
        .times(3),
        row("packed-minmax", "$=u32 = __v#(min max)#(s u)#(2 4)($u32, $u32);").times(2),
        row("packed-compare", "$=u32 = __v#(cmp set)#(eq ne lts ltu les leu gts gtu ges geu)#(2 4)($u32, $u32);")
            .times(2),
        row("packed-sign", "$=u32 = __v#(abs absss neg negss)#(2 4)($u32);"),
        row("sad", "$=u32 = __vsad#(s u)#(2 4)($u32, $u32);"),
        row("dot-product", "$=#T(s32 u32) = __dp#(4a 2a_lo 2a_hi)($#T, $#T, $#T);"),
        row("average", "$=u32 = __#(rhadd uhadd urhadd)($u32, $u32);"),
    ],
};
