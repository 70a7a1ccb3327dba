//! Atomics on a thread's own word, and ones on a common word whose order cannot matter.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 10,
    rows: &[
        row("atomic", "$=#T(s32 u32 u64) = atomic#(Add Min Max And Or Xor Exch)(&row.$&#T, $#T);").times(2),
        row("atomic", "$=#T(s32 u32 u64 u16) = atomicCAS(&row.$&#T, $#T, $#T);"),
        row("atomic", "$=u32 = atomic#(Inc Dec Sub)(&row.$&u32, $u32);"),
        row("common-atomic", "atomic#(Add Add Min Max And Or Xor)(&rows->$^#T(s32 u32 u64), $#T);").times(4),
    ],
};
