//! Logic, shifts and fields.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 70,
    rows: &[
        row("logic", "$=#T(ANY) = $#T #(& & | ^) $#T;").times(6),
        row("not", "$=#T(ANY) = ~$#T;").times(2),
        row("shift", "$=u#W(32 32 64) = $u#W << ($u32 & (#W - 1));").times(2),
        row("shift", "$=#T(u32 u32 u64) = $#T << #(1 2 3 4 7 8 15 16 24 31);").times(2),
        row("shift", "$=u32 = $u32 < 32 ? $u32 #(<< >>) $2 : 0;"),
        row("shift", "$=#T(ANY) = $#T >> ($u32 & 31);").times(2),
        row("shift", "$=#T(ANY) = $#T >> #(1 2 3 4 7 8 15 16 24 31);").times(3),
        row("shift", "$=#T(s64 u64) = $#T >> #(32 33 48 63);"),
        row("funnel-shift", "$=u32 = __funnelshift_#(l r lc rc)($u32, $u32, $u32);"),
        row("funnel-shift", "$=u#W(8 16 32 64) = $u#W << ($u32 & (#W - 1)) | $2 >> (-$3 & (#W - 1));"),
        row("extract", "$=#S(s u)#W(32 64) = #S#W($u#W << #[0 31]) >> #[0 31];").times(2),
        row("permute", "$=u32 = __byte_perm($u32, $u32, $u32 & 0x7777);").times(2),
        row("count-bits", "$=s32 = __#(popc clz)($u32);"),
        row("count-bits", "$=s32 = __#(popcll clzll)($u64);"),
        row("find-bit", "$=s32 = __#(ffs ffsll)($s64);"),
        row("reverse", "$=u64 = __#(brev brevll)($u64);"),
        row("join", "$=u64 = u64($u32) << 32 | $u32;"),
        row("join", "$=u32 = u32($#T(u8 u16)) << #(8 16) | $#T;"),
    ],
};
