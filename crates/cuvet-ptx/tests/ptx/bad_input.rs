use cuvet_ptx::{LowerError, Module, lower, supported_instructions};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::device::{Device, HEADER, complaint, kernel, results};
use crate::syntax::SAMPLE;

/// The first error in parsing, initialising and lowering all of it.
fn first_error(text: &str) -> Option<String> {
    let use_all = || -> Result<(), Box<dyn std::error::Error>> {
        let (module, symbols) = (Module::parse(text)?, Device::default());
        for variable in module.variables() {
            module.initial_bytes(&variable.name, 0, &symbols)?;
        }
        module.kernels().iter().try_for_each(|kernel| lower(&[&module], &kernel.name, &symbols).map(drop))?;
        Ok(module.print().map(drop)?)
    };
    use_all().err().map(|error| error.to_string())
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let deep = format!(".entry k() {{ mov.u32 a, {}1; }}", "(".repeat(100_000));
    let cases = [
        (".entry k() {\n add.u32 a, b\n ret; }", "line 6 of the PTX: expected `;`, found `ret`"),
        (".entry k() {\n ret;", "line 4 of the PTX: what starts here never ends"),
        ("/* open", "line 4 of the PTX: this comment never ends"),
        (".global .u33 x;", "line 4 of the PTX: unknown directive or type `.u33`"),
        (".global .align 3 .b8 x;", "line 4 of the PTX: the alignment 3 is not a power of two"),
        (".global .b8 x[2] = {1,\n2,\n3};", "line 6 of the PTX: `x` has too many initial values"),
        (".global .b8 x[1 << 40][1 << 40];", "line 4 of the PTX: `x` is larger than any memory"),
        (".global .b8 x;\n.const .b8 x;", "line 5 of the PTX: `x` is already defined on line 4"),
        (".entry k() { mov.u32 a, 1 / 0; }", "line 4 of the PTX: `/` does not apply to these operands"),
        (".entry k() { mov.u32 é, 1; }", "line 4 of the PTX: unexpected character 'é'"),
        (".entry k() { .local .b8 x[1 << 30]; }", "`k` needs more local memory than a GPU can address"),
        (&deep, "line 4 of the PTX: this operand is nested too deeply"),
    ];
    for (text, message) in cases {
        assert_eq!(first_error(&format!("{HEADER}{text}")).as_deref(), Some(message));
    }
    assert_eq!(
        first_error("int x;").unwrap(),
        "line 1 of the PTX: expected `.version`, with which PTX starts, found `int`"
    );
}

#[test]
fn a_body_is_parsed_only_for_a_kernel_that_reaches_it() {
    assert_eq!(results(".func broken() { 1 2 3 }", "mov.u32 %r0, 5;"), [5]);
    let module = Module::parse(kernel(".func broken() { 1 2 3 }", 1, "call broken;")).unwrap();
    assert!(matches!(lower(&[&module], "k", &Device::default()), Err(LowerError::Syntax { module: 0, .. })));
    assert_eq!(lower(&[&module], "broken", &Device::default()).err(), Some(LowerError::NoSuchKernel("broken".into())));
}

#[test]
fn what_is_unknown_is_named_once_a_thread_reaches_it() {
    let cases = [
        ("tcgen05.fence::before_thread_sync;", "the PTX instruction `tcgen05.fence::before_thread_sync`"),
        ("add.odd.s32 %r0, 1, 2;", "the PTX instruction `add.odd.s32` with the modifier `.odd`"),
        ("add.s32 %r0, 1, 2, 3;", "the PTX instruction `add.s32` with the extra operand `3`"),
        ("add.s64 %d0, %r1, 2;", "the PTX instruction `add.s64` with the operand `%r1`"),
        ("mov.u32 %r16, 0;", "the PTX instruction `mov.u32` with the operand `%r16`"),
        ("mov.u32 %r0, %pm3;", "the PTX instruction `mov.u32` with the operand `%pm3`"),
        ("bra nowhere;", "the PTX instruction `bra` with the undefined label `nowhere`"),
        ("call elsewhere;", "the device function `elsewhere`"),
    ];
    let declaration = ".extern .func elsewhere();";
    for (instruction, name) in cases {
        assert_eq!(complaint(declaration, instruction), format!("cuvet does not support {name}"));
        assert_eq!(results(declaration, &format!("mov.pred %p0, 0; @%p0 {instruction} mov.u32 %r0, 5;")), [5]);
    }
}

const MODIFIERS: &str = "pred b8 b16 b32 b64 b128 s2 s8 s16 s32 s64 u4 u8 u16 u32 u64 f16 bf16 f16x2 bf16x2 f32 f64 f32x2 \
    tf32 e4m3 e4m3x2 s16x2 b64x2 texref v2 v4 v8 rn rna rzi sat ftz approx full lo hi wide cc eq add min cas exch and sync \
    red popc idx any all clamp global shared local param const to pack async arrive init parity test_wait normal";
const OPERANDS: &str = "%p0 !%p0 %h0 %r0 -%r0 %d0 q v v.y _ 0 -1 16 1.5 %r0|%p0 %r0.h1 %r0.b3210 {%r0} {%h0,%h1} {%r0,%r1} \
    {%d0,%d1} {%r0,%r1,%r2,%r3} {} [%d0] [%r0+4] [s] [a+2] [out] [8] s s[1] a %tid %tid.x %clock64 k L";

fn words(text: &'static str, counts: std::ops::Range<usize>) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(select(text.split_whitespace().collect::<Vec<_>>()), counts)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_is_read_or_refused_with_a_line(cut: Index, length in 0..12usize, inserted in "[ -~é\n]{0,3}") {
        let start = cut.index(SAMPLE.len());
        let text = [&SAMPLE[..start], &inserted, SAMPLE.get(start + length..).unwrap_or("")].concat();
        let error = first_error(&text);
        prop_assert!(error.as_ref().is_none_or(|error| error.starts_with("line ") || error.contains('`')), "{error:?}");
    }

    #[test]
    fn any_instruction_lowers_to_something(
        parts in prop::collection::vec((select(supported_instructions()), words(MODIFIERS, 0..5), words(OPERANDS, 0..6)), 40),
    ) {
        let write = |(opcode, modifiers, operands): &(&str, Vec<&str>, Vec<&str>)| {
            format!("@%p1 {} {};\n", [&[*opcode], &modifiers[..]].concat().join("."), operands.join(", "))
        };
        let declarations = ".reg .b128 q; .reg .v2 .b32 v; .shared .b32 s[4]; .param .b8 a[6]; L:\n";
        let body = parts.iter().map(write).fold(declarations.to_owned(), |body, line| body + &line);
        prop_assert_eq!(first_error(&kernel("", 1, &body)), None);
    }
}
