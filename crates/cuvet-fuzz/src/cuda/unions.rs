//! A union in shared and in local memory, written and read at different widths and as vectors.

use crate::program::dialect::{Feature, Flow, row};

pub(super) const FEATURE: Feature = Feature {
    share: 25,
    rows: &[
        row("shared", "shared.as_#T(ANY)[$u32 % (16 / sizeof(#T))] = $#T;").times(3),
        row("shared", "shared.#(as_uchar4 as_short4)[#[0 1]] = {$u8, $u8, $u8, $u8};"),
        row("shared", "shared.as_ushort2[#[0 3]] = {$u16, $u16};"),
        row("shared", "shared.as_uint4 = {$u32, $u32, $u32, $u32};"),
        row("shared", "shared.as_#T(ANY)[#[0 1]] = shared.as_#T[#[0 1]];"),
        row("shared", "shared = local;"),
        row("shared", "$=#T(ANY) = shared.as_#T[$u32 % (16 / sizeof(#T))];").times(3),
        row("shared", "auto t$@ = shared.#(as_uint4 as_uchar4[1] as_short4[1]);\n$=u32 = t$@.#(x y);\n$=u32 = t$@.#(z w);"),
        row("local", "local.as_#T(ANY)[$u32 % (16 / sizeof(#T))] = $#T;").times(2),
        row("local", "local.as_#T(ANY)[#[0 1]] = $#T;").times(2),
        row("local", "local.as_ushort2[#[0 3]] = {$u16, $u16};"),
        row("local", "local = shared;"),
        row("local", "$=#T(ANY) = local.as_#T[$u32 % (16 / sizeof(#T))];").times(2),
        row("local", "$=#T(ANY) = local.as_#T[#[0 1]];").times(2),
        row("generic-access", "$=#T(ANY) = ($pred ? shared : local).as_#T[#[0 1]];"),
        row(
            "barrier",
            "__syncthreads();\n$=#T(ANY) = (&shared)[s32(threadIdx.x ^ #[1 31]) - s32(threadIdx.x)].as_#T[1];\n__syncthreads();",
        )
        .flow(Flow::Converged),
    ],
};

pub(super) const TYPES: [(&str, &str); 1] = [(
    "Cell",
    "union Cell {\n  uint4 as_uint4;\n  uchar4 as_uchar4[4];\n  ushort2 as_ushort2[4];\n  short4 as_short4[2];\n  \
     s8 as_s8[16];\n  u8 as_u8[16];\n  s16 as_s16[8];\n  u16 as_u16[8];\n  \
     s32 as_s32[4];\n  u32 as_u32[4];\n  s64 as_s64[2];\n  u64 as_u64[2];\n};\n\n",
)];

/// Unions that are the thread's own, each with the code that fills it.
pub(super) const FIXTURES: [(&str, &str); 2] = [
    (
        "shared",
        "  __shared__ Cell tile[128];\n  Cell &shared = tile[threadIdx.x];\n  \
         shared.as_uint4 = {threadIdx.x, 0x81828384, 0, 0xff};\n",
    ),
    ("local", "  Cell local;\n  local.as_uint4 = {0x91929394, threadIdx.x, 0x80, 0};\n"),
];
