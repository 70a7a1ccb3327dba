use cuvet_ptx::syntax::{Item, StatementKind};
use cuvet_ptx::{DataError, Module};

use crate::device::{Device, HEADER, results};

/// Something of every kind, in the spellings of nvcc, clang and Triton.
pub(crate) const SAMPLE: &str = r#"// Generated
.version 8.8
.target sm_90a, debug
.address_size 64
.file 1 "/src/caf\303\251 {.cu", 1700000000, 99
.extern .func (.param .b32 func_retval0) vprintf(.param .b64 a, .param .b64 b);
.extern .shared .align 16 .b8 dynamic[];
.visible .global .attribute(.managed) .align 4 .u32 count = 3, other;
.const .align 8 .v2 .f32 points[] = {{1.5, -2e+1}, {0f3F800000, 0}};
.weak .func helper(.reg .b32 x) .noreturn { /* } */ trap; }
.alias again, helper;
.visible .entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b, .param .align 16 .b8 c[20])
.maxntid 128, 2 .reqnctapercluster 2 .explicitcluster .pragma "nounroll";
{
    .reg .pred %p<2>; .reg.b32 %r<4>;
    .loc 1 7 3, function_name $L__info_string0+4, inlined_at 1 2 3
    // begin inline asm
    { .reg .b32 t; ld.global.L1::evict_last .v2.b32 { t, _ }, [ %r1 + -4 ]; } // }
    // end inline asm
    // begin inline asm
    @!%p1 shfl.sync.up.b32 %r2|%p0, %r1, 1, 0, 0xffffffff;
    // end inline asm
$L1: .branchtargets $L2, $L2;
$L2:
    prototype: .callprototype (.param .b32 _) _ (.param .b64 _);
    call.uni (%r1),
        helper, (%r2);
    tex.2d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%r0, {%r1, %r2}];
    vmad.s32.s32.s32 %r0, -%r1.h0, %r2, 0d3FF0000000000000;
}
.section .debug_str { $L__info_string0: .b8 95, 0 }
"#;

fn body_of(module: &Module) -> Vec<String> {
    module.function("k").unwrap().statements().unwrap().iter().map(|statement| statement.kind.to_string()).collect()
}

#[test]
fn the_index_describes_kernels_and_variables() {
    let module = Module::parse(SAMPLE).unwrap();
    assert_eq!((module.version(), module.target()), ((8, 8), Some("sm_90a")));
    assert_eq!(&**module.file(1).unwrap(), "/src/café {.cu");
    let [kernel] = module.kernels() else { panic!("there is one kernel") };
    let layout: Vec<_> = kernel.parameters.iter().map(|parameter| (parameter.offset, parameter.size)).collect();
    assert_eq!((layout, kernel.parameter_bytes), (vec![(0, 1), (8, 8), (16, 20)], 36));
    assert_eq!((kernel.max_threads, kernel.cluster_dims), (Some([128, 2, 1]), Some([2, 1, 1])));
    assert!(kernel.explicit_cluster);
    let variables: Vec<_> = module.variables().map(|one| (one.name.as_str(), one.size(), one.managed)).collect();
    assert_eq!(variables, [("count", 4, true), ("other", 4, true), ("points", 16, false)]);
    assert_eq!(module.function("again").unwrap().signature.name, "helper");
}

#[test]
fn a_parameter_is_aligned_in_the_constant_bank() {
    let module = Module::parse(format!("{HEADER}.entry k(.param .u8 a, .param .align 32 .b8 b[32]) {{}}")).unwrap();
    assert_eq!(module.kernels()[0].parameters[1].offset, 16);
}

#[test]
fn statements_print_in_one_spelling() {
    let expected = [
        ".reg .pred %p<2>;",
        ".reg .b32 %r<4>;",
        ".loc 1 7 3, function_name $L__info_string0+4, inlined_at 1 2 3",
        "{",
        ".reg .b32 t;",
        "ld.global.L1::evict_last.v2.b32 {t, _}, [%r1+-4];",
        "}",
        "@!%p1 shfl.sync.up.b32 %r2|%p0, %r1, 1, 0, 4294967295;",
        "$L1: .branchtargets $L2, $L2;",
        "$L2:",
        "prototype: .callprototype (.param .b32 _) _ (.param .b64 _);",
        "call.uni (%r1), helper, (%r2);",
        "tex.2d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%r0, {%r1, %r2}];",
        "vmad.s32.s32.s32 %r0, -%r1.h0, %r2, 0d3FF0000000000000;",
    ];
    assert_eq!(body_of(&Module::parse(SAMPLE).unwrap()), expected);
}

#[test]
fn statements_know_their_line_and_their_inline_assembly() {
    let module = Module::parse(SAMPLE).unwrap();
    let statements = module.function("k").unwrap().statements().unwrap();
    let instructions = statements.iter().filter(|statement| matches!(statement.kind, StatementKind::Instruction(_)));
    let places: Vec<_> = instructions.map(|statement| (statement.line, statement.inline_asm)).collect();
    assert_eq!(places, [(18, Some(17)), (21, Some(20)), (26, None), (28, None), (29, None)]);
}

#[test]
fn printing_keeps_the_tree() {
    fn without_lines(module: &Module) -> Vec<Item<Vec<cuvet_ptx::syntax::Statement<'_>>, &str>> {
        let mut tree = module.tree().unwrap();
        for item in &mut tree {
            let Item::Function(_, Some(body)) = item else { continue };
            body.iter_mut().for_each(|one| (one.line, one.inline_asm) = (0, one.inline_asm.and(Some(0))));
        }
        tree
    }
    let module = Module::parse(SAMPLE).unwrap();
    let again = Module::parse(module.print().unwrap()).unwrap();
    assert_eq!(without_lines(&module), without_lines(&again));
    assert_eq!(again.text().matches("begin inline asm").count(), 2);
}

#[test]
fn constant_expressions_fold_as_in_c() {
    let body = "mov.u32 %r0, 1 + 2 * (3 << 1); mov.u32 %r1, 010 | 0b11; mov.u32 %r2, -8 / 2 < 0 ? WARP_SZ : 0;
                mov.u32 %r3, (.u64)-1 >> 60; mov.f32 %r4, -1.5e0; mov.u32 %r5, -1 >> 60;";
    assert_eq!(results("", body), [13, 11, 32, 15, (-1.5f32).to_bits(), u32::MAX]);
}

#[test]
fn initialisers_fill_rows_and_take_addresses() {
    let text = format!(
        "{HEADER} .func f() {{ ret; }}
        .global .s16 grid[][3] = {{{{1, -1}}, {{2}}}};
        .global .u64 pointers[3] = {{generic(grid)+2, f}};
        .global .u8 packed[3] = {{7, 0xFF00(generic(grid)+256), 0xFF(f)}};
        .global .f64 half = 0.5;"
    );
    let (device, module) = (Device::load(&[&text]), Module::parse(text.as_str()).unwrap());
    let bytes = |name| module.initial_bytes(name, 0, &device).unwrap();
    let grid = cuvet_ptx::Symbols::variable(&device, 0, "grid").unwrap();
    assert_eq!(bytes("grid"), [1, 0, 0xff, 0xff, 0, 0, 2, 0]);
    assert_eq!(module.variable("grid").unwrap().0.size(), 12);
    assert_eq!(bytes("pointers"), [(grid + 2).to_le_bytes(), 8u64.to_le_bytes()].concat());
    assert_eq!(bytes("packed"), [7, ((grid + 256) >> 8) as u8, 8]);
    assert_eq!(bytes("half"), 0.5f64.to_le_bytes());
    let unbound = module.initial_bytes("pointers", 0, &Device::default());
    assert_eq!(unbound, Err(DataError::NoAddress { variable: "pointers".into(), symbol: "grid".into() }));
}
