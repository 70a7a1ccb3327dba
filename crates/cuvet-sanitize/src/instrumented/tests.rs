//! Holds the instrumented form of kernels against initcheck's replay of them.

use cuvet_engine::Schedule;
use cuvet_report::{Limits, Rule, RuleId};
use proptest::prelude::*;

use super::*;
use crate::InitCheck;
use crate::test_launch::{GLOBAL_BYTES, global_address, run, with_launch};

const FUNCTIONS: &str = "
.extern .func __ubsan_handle_builtin_unreachable(.param .b64 data);
.func (.reg .b32 sum) add(.reg .b32 a, .reg .b32 b) {
    .local .align 8 .b8 frame[16]; .reg .b64 %f; .reg .b32 %x; .reg .pred %p;
    mov.u64 %f, frame; cvta.local.u64 %f, %f; st.u32 [%f], a; setp.eq.u32 %p, b, 0; mov.u32 sum, a; @%p ret;
    ld.u32 %x, [%f]; add.u32 sum, %x, b; ret; }
.func set(.reg .b64 place, .reg .b32 value) { st.u32 [place], value; ret; }
.func (.reg .b32 value) kept(.reg .b32 writes) {
    .local .align 4 .b8 own[4]; .reg .pred %p;
    setp.ne.u32 %p, writes, 0; @%p st.local.u32 [own], 7; ld.local.u32 value, [own]; ret; }
.func (.reg .b32 value) kept_at(.reg .b32 writes, .reg .b64 offset) {
    .local .align 4 .b8 own[8]; .reg .pred %p; .reg .b64 %f; mov.u64 %f, own; add.u64 %f, %f, offset;
    setp.ne.u32 %p, writes, 0; @%p st.local.u32 [%f], 7; ld.local.u32 value, [%f]; ret; }
.func (.reg .b64 place) dangling() {
    .local .align 4 .b8 own[4]; st.local.u32 [own], 1; mov.u64 place, own; cvta.local.u64 place, place; ret; }
.func huge() { .local .align 4 .b8 own[2000000]; st.local.u32 [own], 1; ret; }
.func (.reg .b32 value) count(.reg .b32 n) {
    .reg .pred %p; mov.u32 value, 0; setp.eq.u32 %p, n, 0; @%p ret; sub.u32 value, n, 1; call (value), count, (value); ret; }";

/// `%one` and `%two` point to 16 bytes each on the stack, `%d` is 4 times the thread's index, and `%q` holds if that is odd.
/// Each thread's result is `%r0` plus 1.
fn kernel(body: &str) -> String {
    format!(
        ".local .align 8 .b8 one[16]; .local .align 8 .b8 two[16]; .shared .align 4 .b8 row[32]; .reg .b64 %one, %two, %i, %c;
         cvta.local.u64 %one, one; cvta.local.u64 %two, two; mul.wide.u32 %d, %t, 4;
         and.b32 %r7, %t, 1; setp.ne.u32 %q, %r7, 0; mov.u32 %r0, %t;\n{body}\n
         add.u32 %r0, %r0, 1; add.u64 %g, %g, %d; st.global.u32 [%g], %r0;"
    )
}

/// Whether the filter passes the kernel, and what initcheck finds.
fn verdicts(body: &str) -> (bool, Vec<RuleId>) {
    with_launch((FUNCTIONS, &kernel(body)), (2, 40, None), Limits::DEFAULT, |context| {
        let memory = || {
            let mut bytes = vec![0; GLOBAL_BYTES as usize];
            context.launch.memory.read(global_address(context), &mut bytes).unwrap();
            bytes
        };
        let initcheck = InitCheck::new(context, false);
        let (outcome, as_lowered) = (run(context, context.kernel, &Schedule::default(), &initcheck), memory());
        let rules: Vec<RuleId> = initcheck.finish().findings.into_iter().map(|finding| finding.rule).collect();

        let instrumented = Instrumented::of(context).unwrap();
        let filter = AccessFilter::new(context, instrumented);
        let ends = run(context, &instrumented.kernel, &Schedule::default(), &filter).failure.is_none();
        let passes = ends && !filter.has_suspicion();
        assert!(!passes || rules.is_empty() && outcome.failure.is_none(), "{rules:?} is missed in {body}");
        assert!(!passes || memory() == as_lowered, "the result is another in {body}");
        (passes, rules)
    })
}

#[test]
fn right_code_passes() {
    for body in [
        "call (%r0), add, (%t, %r7); @%q call set, (%one, %t); call (%r0), add, (%r0, 5);",
        "st.u64 [%two], %one; ld.u64 %a, [%two]; call set, (%a, %t); ld.u32 %r0, [%one];",
        "@%q st.u32 [%one], 3; @!%q bra past; ld.u32 %r0, [%one]; past:",
        "st.u8 [%one], 200; st.u8 [%one+1], %t; st.u16 [%one+2], 9; ld.s8 %r1, [%one]; ld.u32 %r0, [%one]; add.u32 %r0, %r0, %r1;",
        "ld.u32 %r1, [%one]; st.u32 [%two], %r1;",
        "and.b64 %i, %d, 12; add.u64 %a, %one, %i; st.u32 [%a], %t; st.u32 [%two], 1; ld.u32 %r0, [%a];",
        "setp.lt.u32 %p, %t, 8; mov.u64 %a, row; add.u64 %a, %a, %d; @%p st.shared.u32 [%a], %t; bar.sync 0; ld.shared.u32 %r0, [row+28];",
        "setp.ge.u32 %p, %t, 16; @%p ret; shfl.sync.bfly.b32 %r0, %t, 1, 31, 0xffff;",
        "st.u64 [%two+8], %one; and.b64 %i, %d, 4; add.u64 %a, %two, %i; st.u32 [%a], %t;
         ld.u64 %c, [%two+8]; st.u32 [%c], 5; ld.u32 %r0, [%one];",
        "@%q div.u32 %r0, 9, %r7;",
        "mov.u32 %r1, 0; mov.u32 %r2, 1; again: mov.u32 %r3, %r1; mov.u32 %r1, %r2; add.u32 %r2, %r2, %r3;
         setp.lt.u32 %p, %r2, %t; @%p bra again; add.u32 %r0, %r3, %r1;",
    ] {
        assert_eq!(verdicts(body), (true, Vec::new()), "{body}");
    }
}

#[test]
fn no_error_passes() {
    use Rule::*;
    let twice = |call: &str| {
        format!("mov.u32 %r1, 2; again: sub.u32 %r1, %r1, 1; {call} setp.ne.u32 %p, %r1, 0; @%p bra again;")
    };
    for (body, rule) in [
        ("@%q mov.u32 %r1, 3; mov.u32 %r0, %r1;", UninitializedLocal),
        ("@%q st.u32 [%one], 3; ld.u32 %r0, [%one];", UninitializedLocal),
        ("st.u16 [%one+2], 3; ld.u32 %r0, [%one];", UninitializedLocal),
        ("@%q mov.u64 %a, %one; st.u32 [%one], 1; ld.u32 %r1, [%a];", UninitializedLocal),
        ("ld.u32 %r1, [%one]; setp.eq.u32 %p, %r1, 0; @%p bra next; next:", UninitializedLocal),
        (&twice("call (%r0), kept, (%r1);"), UninitializedLocal),
        (&twice("and.b64 %a, %d, 4; call (%r0), kept_at, (%r1, %a);"), UninitializedLocal),
        ("st.u32 [%one], 1; and.b64 %i, %d, 4; add.u64 %a, %one, %i; ld.u32 %r0, [%a];", UninitializedLocal),
        ("st.u32 [%one+16], 1;", LocalOutOfBounds),
        ("and.b64 %i, %d, 16; add.u64 %a, %one, %i; call set, (%a, 1);", LocalOutOfBounds),
        ("selp.b64 %a, %one, %two, %q; @%q st.u32 [%a+16], 1;", LocalOutOfBounds),
        (
            "and.b64 %i, %d, 8; add.u64 %a, %two, %i; st.u64 [%a], %one; ld.u64 %c, [%a]; st.u32 [%c+16], 1;",
            LocalOutOfBounds,
        ),
        ("call (%a), dangling, (); ld.u32 %r1, [%a];", UseAfterFree),
        ("cvta.shared.u64 %a, row; add.u64 %a, %a, %d; call set, (%a, 1);", SharedOutOfBounds),
        (
            "setp.eq.u32 %p, %b, 0; @%p st.shared.u32 [row], 1; bar.sync 0; ld.shared.u32 %r0, [row];",
            UninitializedShared,
        ),
        ("st.shared.u8 [row], 1; bar.sync 0; ld.shared.u16 %r0, [row];", UninitializedShared),
        ("setp.ge.u32 %p, %t, 16; @%p ret; shfl.sync.down.b32 %r0, %t, 1, 31, 0xffff;", WarpMask),
        ("@%p mov.u32 %r1, 1;", UninitializedLocal),
        ("st.u64 [%one+4], %g;", Misaligned),
        ("and.b64 %i, %d, 4; add.u64 %a, %one, %i; st.v2.u32 [%a], {%t, %t};", Misaligned),
        ("mov.u64 %a, tile; st.shared.u32 [%a+-4], 1;", SharedOutOfBounds),
        ("div.u32 %r1, 9, %r7;", DivisionByZero),
        ("@%q call __ubsan_handle_builtin_unreachable, (%g);", FalseAssumption),
    ] {
        let (passes, rules) = verdicts(body);
        assert!(!passes && rules.iter().any(|found| found.is_among(&[rule])), "{rules:?} in {body}");
    }
}

#[test]
fn a_loop_ends_the_lifetime_of_exactly_the_bytes_that_are_declared_in_it() {
    for (byte, is_indexed) in (0..13).flat_map(|byte| [(byte, false), (byte, true)]) {
        let place = if is_indexed { "%a" } else { "%one" };
        let turn = format!("@%p st.u64 [%one], %g; @%p st.u64 [%one+8], %g; ld.u8 %r0, [{place}+{byte}];");
        let twice = |before: &str, start: &str, end: &str, after: &str| {
            verdicts(&format!(
                "shr.u64 %i, %d, 20; add.u64 %a, %one, %i; mov.u32 %r1, 0; {before} mov.u32 %r2, 0;
                 again: setp.eq.u32 %p, %r1, 0; {start} {turn} {end} add.u32 %r1, %r1, 1; @%p bra again; {after}"
            ))
        };
        let (passes, rules) = twice("", "open:", "close:", "");
        let is_ended = (2..11).contains(&byte);
        assert_eq!((passes, rules.len()), (!is_ended, usize::from(is_ended)), "byte {byte}");
        assert_eq!(twice("open:", "", "close:", ""), (true, Vec::new()));
        assert_eq!(twice("", "open:", "", "close:"), (true, Vec::new()));
    }
}

#[test]
fn an_index_that_reaches_a_promoted_pointer_is_left_to_initcheck() {
    let body = "st.u64 [%two+8], %one; and.b64 %i, %d, 8; add.u64 %a, %two, %i; st.u64 [%a], %g; ld.u64 %c, [%two+8]; st.u32 [%c], 5;";
    assert_eq!(verdicts(body), (false, Vec::new()));
}

#[test]
fn a_frame_that_is_too_large_for_the_stack_does_not_pass() {
    assert_eq!(verdicts("call huge, ();"), (false, Vec::new()));
}

#[test]
fn a_long_chain_of_assignments_that_runs_backward_is_given_up() {
    let links: String = (0..99).map(|link| format!("mov.u32 %x{link}, %x{};", link + 1)).collect();
    let body = format!(".reg .b32 %x<100>; again: {links} mov.u32 %x99, %t; @%q bra again;");
    assert!(with_launch((FUNCTIONS, &kernel(&body)), (1, 1, None), Limits::DEFAULT, |context| Instrumented::of(
        context
    )
    .is_none()));
}

#[test]
fn recursion_is_left_to_initcheck_once_it_happens() {
    assert_eq!(verdicts("call (%r0), count, (0);"), (true, Vec::new()));
    assert_eq!(verdicts("call (%r0), count, (%t);"), (false, Vec::new()));
}

/// The statement of some kind, at a place in a program that has a label before each.
fn statement(place: usize, (kind, a, b, offset): (u8, u8, u8, u8)) -> String {
    let (variable, width) = (["%one", "%two"][usize::from(a % 2)], [8, 16, 32][usize::from(b % 3)]);
    let (within, word) = (offset & !(width / 8 - 1), offset & 12);
    match kind {
        0 | 1 => format!("st.u{width} [{variable}+{within}], %r{a};"),
        2 | 3 => format!("ld.s{width} %r{b}, [{variable}+{within}];"),
        4 | 5 => format!("mov.u32 %r{a}, %r{b};"),
        6 => format!("mad.lo.u32 %r{a}, %r{b}, 77, %r{a};"),
        7 => format!("@%q mov.u32 %r{a}, {offset};"),
        8 => format!("call (%r{a}), add, (%r{b}, %r7);"),
        9 => format!("{{ .reg .b64 %x; add.u64 %x, {variable}, {word}; call set, (%x, %r{b}); }}"),
        10 => format!("cvt.u64.u32 %i, %r{b}; and.b64 %i, %i, 12; add.u64 %a, %two, %i; ld.u32 %r{a}, [%a];"),
        11 => format!("@%q bra at{};", place + 1 + usize::from(a)),
        12 => format!("and.b32 %r5, %r{a}, 2; setp.eq.u32 %p, %r5, 0; @%p bra at{};", place + 1 + usize::from(b)),
        13 => format!("st.v2.u32 [{variable}+{}], {{%r{a}, %r{b}}};", offset & 8),
        14 => format!("ld.v2.u32 {{%r{a}, %r4}}, [%one+{}];", offset & 8),
        _ => format!("add.u32 %r6, %r6, 1; setp.lt.u32 %p, %r6, 4; @%p bra at{};", place.saturating_sub(offset.into())),
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn a_generated_kernel_passes_only_if_it_is_right_and_has_the_same_result(
        statements in prop::collection::vec((0..16u8, 0..4u8, 0..4u8, 0..16u8), 1..16),
        unwritten in 0..20usize,
    ) {
        let registers = (1..4).map(|number| format!("mul.lo.u32 %r{number}, %t, {};", 999 * number));
        let words = (0..8).map(|word| format!("st.u32 [{}+{}], %t;", ["%one", "%two"][word / 4], word % 4 * 4));
        let mut lines: Vec<String> = registers.chain(words).collect();
        let is_all_written = lines.get_mut(unwritten).map(String::clear).is_none();
        lines.push("mov.u32 %r6, 0;".into());
        for place in 0..20 {
            let code = statements.get(place).map(|&one| statement(place, one));
            lines.push(format!("at{place}: {}", code.unwrap_or_default()));
        }
        lines.push("mad.lo.u32 %r0, %r1, 3, %r0; mad.lo.u32 %r0, %r2, 5, %r0; xor.b32 %r0, %r0, %r3;".into());
        prop_assert!(verdicts(&lines.join("\n")).0 || !is_all_written);
    }
}
