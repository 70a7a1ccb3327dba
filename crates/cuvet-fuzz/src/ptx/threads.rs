//! Special registers, whose ranges the compiler knows.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 25,
    rows: &[
        row("thread-index", "mov.u32 $=u32, %#(tid.x tid.x laneid);").times(2),
        row("thread-index", "mov.u32 $=u32, %#(tid.y ntid.x ntid.z ctaid.x nctaid.x nctaid.y);"),
        row("thread-index", "mov.u32 $=u32, %lanemask_#(eq lt le gt ge);"),
        row("thread-index", "#(shr.u32 and.b32 rem.u32 xor.b32) $=u32, %thread, #(1 3 5 31 32);"),
    ],
};
