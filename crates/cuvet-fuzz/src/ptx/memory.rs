//! Accesses of mixed widths that overlap, in every space.

use crate::program::dialect::{Feature, Flow, row};

pub(super) const FEATURE: Feature = Feature {
    share: 20,
    rows: &[
        row("shared", "st#(_ _ .volatile).shared.#T(BITS) [%shared+#(0 8 16 24)], $#T;").times(2),
        row("shared", "st.shared.b8 [%shared+#[0 15]], $!#(b16 b32);"),
        row("shared", "st.shared.b16 [%shared+#(2 4 6 10)], $!#(b16 b32);"),
        row("shared", "st.shared.v2.#T(BITS) [%shared+#(0 16)], {$!#T, $#T};"),
        row("shared", "st.shared.v4.#T(b16 b32) [%shared+#(0 16)], {$!#T, $#T, $#T, $#T};"),
        row("shared", "and.b32 %au32, $u32, 24;\nadd.u32 %au32, %au32, %shared;\nst.shared.#T(BITS) [%au32], $#T;"),
        row("shared", "ld#(_ _ .volatile).shared.#T(INT) $=#T, [%shared+#(0 8 16 24)];").times(2),
        row("shared", "ld.shared.#(s8 u8) $=#(BITS), [%shared+#[0 15]];"),
        row("shared", "ld.shared.#(s16 u16) $=#(BITS), [%shared+#(0 2 4 6 10)];"),
        row("shared", "ld.shared.v2.#T(BITS) {$=#T, $=#T}, [%shared+#(0 16)];"),
        row("shared", "ld.shared.v4.#(s8 u8 s16 u16) {$=b16, $=b16, $=b16, $=b16}, [%shared+#(0 8 16)];"),
        row("shared", "and.b32 %au32, $u32, 24;\nadd.u32 %au32, %au32, %shared;\nld.shared.#T(INT) $=#T, [%au32];"),
        row(
            "barrier",
            "bar.sync 0;\nxor.b32 %au32, %thread, #[1 31];\nsub.u32 %au32, %au32, %thread;\n\
             mad.lo.u32 %au32, %au32, 32, %shared;\n\
             ld.shared.#T(INT) $=#T, [%au32+#(0 8 16)];\nbar.sync 0;",
        )
        .flow(Flow::Converged),
        row("local", "st.local.#T(BITS) [%local+#(0 8 16 24)], $#T;"),
        row("local", "st.local.b8 [%local+#[0 15]], $!#(b16 b32);"),
        row("local", "st.local.v2.#T(BITS) [%local+#(0 16)], {$!#T, $#T};"),
        row("local", "and.b64 %au64, $u64, 24;\nadd.u64 %au64, %au64, %local;\nst.local.#T(BITS) [%au64], $#T;"),
        row("local", "ld.local.#T(INT) $=#T, [%local+#(0 8 16 24)];"),
        row("local", "ld.local.#(s8 u8 s16 u16) $=#(BITS), [%local+#(0 2 4 6 10)];"),
        row("local", "and.b64 %au64, $u64, 24;\nadd.u64 %au64, %au64, %local;\nld.local.#T(INT) $=#T, [%au64];"),
        row(
            "generic-access",
            "cvt.u64.u32 %au64, %shared;\ncvta.shared.u64 %au64, %au64;\ncvta.local.u64 %bu64, %local;\n\
             selp.b64 %au64, %au64, %bu64, $pred;\nld.#T(INT) $=#T, [%au64+#(0 8)];\nst.#U(BITS) [%au64+#(0 8)], $#U;",
        ),
        row("global-access", "st.global.#T(BITS) [%row+$&b64], $#T;\nld.global.#(ANY) $=b64, [%row+$&];"),
        row("global-access", "ld.global.#T(INT) $=#T, [%row+$&b64];\n@$pred st.global.#U(BITS) [%row+$&], $#U;"),
        row("global-access", "st.global.v4.#T(b16 b32) [%row+$&b32*4], {$!#T, $#T, $#T, $#T};"),
        row("global-load", "ld.global#(_ .nc).#(s8 u8 s16 u16) $=#(BITS), [%row+$&b16];"),
        row("global-load", "ld.global#(_ .nc).v2.#(s8 u8 s16 u16) {$=#T(b16 b32), $=#T}, [%row+$&b16*2];"),
        row("parameter-load", "ld.param.#(s8 u8 s16 u16) $=#(BITS), [args+$^b16];"),
        row("parameter-load", "ld.param.v4.#(s8 u8 s16 u16) {$=#T(b16 b32), $=#T, $=#T, $=#T}, [args+$^b16*4];"),
        row(
            "parameter-load",
            "and.b64 %au64, $u64, 12;\nmov.u64 %bu64, args;\nadd.u64 %au64, %au64, %bu64;\n\
             ld.param.#(s8 u8 s16 u16 u32) $=b32, [%au64+$^b32*4];",
        ),
    ],
};

/// The addresses of 32 bytes that are the thread's own, each with the code that fills them.
pub(super) const FIXTURES: [(&str, &str); 2] = [
    (
        "%shared",
        "  .shared .align 16 .b8 tile[4096];\n  .reg .b32 %shared;\n  mov.u32 %shared, tile;\n  \
         mad.lo.u32 %shared, %thread, 32, %shared;\n  st.shared.v4.b32 [%shared], {%thread, -2, 0x8182, 7};\n  \
         st.shared.v4.b32 [%shared+16], {0x80, 0, %thread, -1};\n",
    ),
    (
        "%local",
        "  .local .align 16 .b8 frame[32];\n  .reg .b64 %local;\n  mov.u64 %local, frame;\n  \
         st.local.v4.b32 [%local], {-3, %thread, 0x9192, 5};\n  st.local.v4.b32 [%local+16], {%thread, 0xff, 0, -1};\n",
    ),
];
