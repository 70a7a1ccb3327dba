//! Shuffles, votes and reductions, by a whole warp or by the lanes that a ballot names.

use crate::program::dialect::{Feature, Flow, row};

pub(super) const FEATURE: Feature = Feature {
    share: 12,
    rows: &[
        row("shuffle", "shfl.sync.#(down bfly idx).b32 $=b32, $b32, #[0 31], #(31 31 0x101f 0x181f), -1;")
            .flow(Flow::Converged),
        row("shuffle", "shfl.sync.up.b32 $=b32|$=pred, $b32, #[0 31], #(0 0x1000 0x1c00), -1;").flow(Flow::Converged),
        row("shuffle", "and.b32 %au32, $u32, 31;\nshfl.sync.#(down bfly idx).b32 $=b32|$=pred, $b32, %au32, 31, -1;")
            .flow(Flow::Converged),
        row("vote", "vote.sync.#(all any uni).pred $=pred, #(_ !)$pred, -1;").flow(Flow::Converged),
        row("vote", "vote.sync.ballot.b32 $=b32, #(_ !)$pred, -1;").flow(Flow::Converged),
        row("match", "match.any.sync.#T(b32 b64) $=b32, $#T, -1;").flow(Flow::Converged),
        row("match", "match.all.sync.#T(b32 b64) $=b32|$=pred, $#T, -1;").flow(Flow::Converged),
        row("warp-reduce", "redux.sync.#(add min max).#T(s32 u32) $=#T, $#T, -1;").flow(Flow::Converged).since(80),
        row("warp-reduce", "redux.sync.#(and or xor).b32 $=b32, $b32, -1;").flow(Flow::Converged).since(80),
        row(
            "warp-reduce",
            "vote.sync.ballot.b32 %au32, $pred, -1;\n@!$1 bra L$@;\n\
             redux.sync.#(add min max).#T(s32 u32) $+#T, $#T, %au32;\nL$@:",
        )
        .flow(Flow::Converged)
        .since(80),
        row("vote", "vote.sync.ballot.b32 %au32, $pred, -1;\n@$1 vote.sync.ballot.b32 $+b32, $pred, %au32;")
            .flow(Flow::Converged),
        row("barrier", "bar.red.popc.u32 $=u32, 0, #(_ !)$pred;").flow(Flow::Converged),
        row("barrier", "bar.red.#(and or).pred $=pred, 0, #(_ !)$pred;").flow(Flow::Converged),
    ],
};
