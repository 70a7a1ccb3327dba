//! Branches and short loops, which threads take together or apart. A loop always ends by its own counter.

use crate::program::dialect::{Feature, Flow, row};

pub(super) const FEATURE: Feature = Feature {
    share: 40,
    rows: &[
        row("branch", "if ($pred) {\n${}\n}").flow(Flow::Diverging).times(2),
        row("branch", "if ($pred) {\n${}\n} else {\n${}\n}").flow(Flow::Diverging).times(3),
        row("branch", "if (args.$^s32 #(== != < >) $'s32) {\n${}\n}"),
        row(
            "switch",
            "switch ($u32 #(&~3 %~5 &~7)) {\ncase 0: {\n${}\n} break;\ncase 1: case #[4 6]: {\n${}\n}\ncase 3: {\n${}\n}\n}",
        )
        .flow(Flow::Diverging),
        row(
            "loop",
            "$=#(s32 u32 u8 s16 s64) = 0;\n_Pragma(\"unroll #(1 2 4 9 9)\")\nfor (; $1 < #[1 9]; $1++) {\n${}\n}",
        )
        .times(2),
        row("loop", "$=s32 = #[0 9];\ndo {\n${}\n} while (($1 -= #[1 3]) > #[-4 1]);"),
        row("loop", "$=#(s32 u32) = 0;\nfor (; $1 < (args.$^s32 & 7); $1++) {\n${}\n}"),
        row("loop", "$=#(s32 u32 u8) = $u32 & #(1 3 7);\nwhile ($1--) {\n${}\n}").flow(Flow::Diverging).times(2),
        row("loop", "$=s32 = 0;\nfor (; $1 < #[2 6]; $1++) {\n{\n${}\n}\nif ($pred) #(break continue);\n${}\n}")
            .flow(Flow::Diverging)
            .times(2),
        row("exit", "if ($pred) return;").flow(Flow::Leaving),
    ],
};
