//! Structs, arrays and bit fields: as parameters, in calls and in memory.

use crate::program::dialect::{Feature, row};

pub(super) const FEATURE: Feature = Feature {
    share: 25,
    rows: &[
        row("parameter-load", "$=#T(ANY) = args.$^#T*2.at[$u32 & 1];").times(2),
        row("parameter-load", "$=#T(s8 u8 s16 u16 u32) = args.$^#T*4.at[#[0 3]];\n$=#T = args.$&.at[#[0 3]];"),
        row("parameter-store", "args.$^#T(s8 u16 u32)*4.at[$u32 & 3] = $#T;\n$=#T = args.$&.at[$u32 & 3];"),
        row("global-load", "auto t$@ = row.$&#T(ANY)*2;\n$=#T = t$@.at[0];\n$=#T = t$@.at[1];"),
        row("global-load", "auto t$@ = row.$&#T(s8 u8 s16 u16 u32)*4;\n$=#T = t$@.at[$u32 & 3];"),
        row("global-access", "row.$&#T(s8 u8 s16 u16 u32)*4 = {$#T, $#T, $#T, $#T};").times(2),
        row("global-access", "row.$&#T(ANY)*2.at[$u32 & 1] = $#T;\n$=#T = row.$&.at[$u32 & 1];"),
        row("array", "#T(ANY) t$@[3] = {$#T, $#T, $#T};\n$=#T = t$@[$u32 % 3];").times(2),
        row("array", "#T(ANY) t$@[4] = {$#T, $#T};\nt$@[$u32 & 3] = $#T;\n$=#T = t$@[$u32 & 3];"),
        row("call", "$=#T(ANY pred f32) = through($#T);"),
        row("call", "auto t$@ = through(Vec<#T(ANY), 2>{$#T, $#T});\n$=#T = t$@.at[0];\n$=#T = t$@.at[1];"),
        row(
            "call",
            "auto t$@ = through(Pair<#T(ANY pred), #U(ANY)>{$#T, $#U});\n$=#T = t$@.first;\n$=#U = t$@.second;",
        ),
        row("call", "$=#T(ANY) = through([=] { return $#T #(^ | &) $#(ANY); })();"),
        row(
            "bit-field",
            "struct { #T(s32 u32 s64 u16) a : #[2 9], b : #[2 16]; #(s8 u8 u32) c : #[2 7]; } t$@ = {};\n\
             t$@.a = $#T;\nt$@.#(b c) = $#T;\n$=#T = #(_ through)(t$@).#(a b c);",
        )
        .times(2),
    ],
};

pub(super) const HELPERS: [(&str, &str); 3] = [
    ("Vec<", "template <class T, int N> struct alignas(N * sizeof(T)) Vec { T at[N]; };\n\n"),
    ("Pair<", "template <class A, class B> struct Pair { A first; B second; };\n\n"),
    ("through(", "template <class T> __device__ __noinline__ T through(T value) { return value; }\n\n"),
];
