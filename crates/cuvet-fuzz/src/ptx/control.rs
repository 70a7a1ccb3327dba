//! Branches and short loops, which threads take together or apart. A loop always ends by its own counter.

use crate::program::dialect::{Feature, Flow, row};

pub(super) const FEATURE: Feature = Feature {
    share: 35,
    rows: &[
        row("branch", "@#(_ !)$pred bra L$@;\n${}\nL$@:").flow(Flow::Diverging).times(3),
        row("branch", "@#(_ !)$pred bra E$@;\n${}\nbra L$@;\nE$@:\n${}\nL$@:").flow(Flow::Diverging).times(3),
        row("branch", "@$pred bra E$@;\n${}\n@$pred bra L$@;\nE$@:\n${}\nL$@:").flow(Flow::Diverging),
        row("branch", "ld.param.s32 %as32, [args+$^s32];\nsetp.#(ORDER).s32 %p, %as32, $'s32;\n@%p bra#(_ .uni) L$@;\n${}\nL$@:"),
        row(
            "switch",
            "#(and.b32 min.u32) %au32, $!u32, 3;\nT$@: .branchtargets A$@, B$@, C$@, L$@;\nbrx.idx %au32, T$@;\n\
             A$@:\n${}\nbra L$@;\nB$@:\n${}\nC$@:\n${}\nL$@:",
        )
        .flow(Flow::Diverging),
        row(
            "loop",
            "mov.#T(u32 s32 u32 u16 u64) $=#T, 0;\nL$@:\n#(_ _ .pragma~\"nounroll\";)\n${}\nadd.#T $1, $1, 1;\n\
             setp.#(lt ne).#T %p, $1, #[1 9];\n@%p bra L$@;",
        )
        .times(2),
        row(
            "loop",
            "mov.s32 $=s32, #[-4 9];\nL$@:\n${}\nadd.s32 $1, $1, -#[1 3];\nsetp.#(gt ge).s32 %p, $1, #[-6 1];\n@%p bra L$@;",
        ),
        row(
            "loop",
            "ld.param.u32 $=u32, [args+$^u32];\nand.b32 $1, $1, 7;\nL$@:\nsetp.eq.u32 %p, $1, 0;\n@%p bra E$@;\n${}\n\
             sub.u32 $1, $1, 1;\nbra L$@;\nE$@:",
        ),
        row(
            "loop",
            "and.b32 $=u32, $u32, #(1 3 7);\nL$@:\nsetp.eq.u32 %p, $1, 0;\n@%p bra E$@;\n${}\nsub.u32 $1, $1, 1;\nbra L$@;\nE$@:",
        )
        .flow(Flow::Diverging),
        row(
            "loop",
            "mov.u32 $=u32, 0;\nand.b32 $=u32, $u32, #(1 3 7);\nL$@:\n${}\nadd.u32 $1, $1, 1;\n\
             setp.#(lt le).#(u32 s32) %p, $1, $2;\n@%p bra L$@;",
        )
        .flow(Flow::Diverging),
        row(
            "loop",
            "mov.u32 $=u32, #[1 6];\nL$@:\n${}\n@#(_ !)$pred bra #(E N)$@;\n${}\nN$@:\nsub.u32 $1, $1, 1;\n\
             setp.ne.u32 %p, $1, 0;\n@%p bra L$@;\nE$@:",
        )
        .flow(Flow::Diverging)
        .times(2),
        row("exit", "@#(_ !)$pred #(ret exit);").flow(Flow::Leaving),
    ],
};
