//! Threads' own numbers, and shuffles, votes and reductions by whole warps.

use crate::program::dialect::{Feature, Flow, row};

pub(super) const FEATURE: Feature = Feature {
    share: 15,
    rows: &[
        row(
            "thread-index",
            "$=#(u32 s32) = #(threadIdx.x threadIdx.x threadIdx.y blockIdx.x blockDim.x gridDim.x warpSize);",
        )
        .times(3),
        row("shuffle", "$=#T(WORD) = __shfl#(_up _down _xor _)_sync(-1, $#T, $u32 & 31, #(32 32 16 4));")
            .flow(Flow::Converged)
            .times(3),
        row("vote", "$=u32 = __#(ballot all any uni)_sync(-1, $pred);").flow(Flow::Converged).times(2),
        row("match", "$=u32 = __match_any_sync(-1, $#(u32 u64));").flow(Flow::Converged),
        row("warp-reduce", "$=#T(s32 u32) = __reduce_#(add min max)_sync(-1, $#T);").flow(Flow::Converged).since(80),
        row("barrier", "$=s32 = __syncthreads_#(count and or)($pred);").flow(Flow::Converged),
    ],
};
