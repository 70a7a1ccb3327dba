//! The video instructions.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 3,
    rows: &[
        row(
            "video-lanes",
            "#(vadd vsub vavrg vabsdiff vmin vmax)#(2 4).#(s32 u32).#(s32 u32).#(s32 u32)#(_ .sat .add) \
             $=b32, $!b32, $!b32, $!b32;",
        )
        .times(3),
        row("video-lanes", "vset#(2 4).#(s32 u32).#(s32 u32).#(ORDER)#(_ .add) $=b32, $!b32, $!b32, $!b32;"),
        row(
            "video",
            "#(vadd vsub vabsdiff vmin vmax).#(s32 u32).#(s32 u32).#(s32 u32)#(_ .sat) \
             $=b32, $!b32#(_ .b0 .b3 .h1), $!b32#(_ .b1 .h0);",
        ),
    ],
};
