//! What a report can say of lowered code.

use cuvet_ir::{Function, Origin, Space, ValueKind};

use crate::device::{Device, HEADER};

fn lowered(body: &str) -> Function {
    let text = format!("{HEADER}.entry k() {{\n{body}\n}}\n.file 1 \"main.cu\"\n.file 2 \"util.h\"");
    Device::load(&[&text]).lower().functions.remove(0)
}

fn chain(origin: &Origin) -> Vec<String> {
    let lines = std::iter::successors(origin.source.as_deref(), |line| line.inlined_at.as_deref());
    lines.map(|at| format!("{}:{}:{}", at.file, at.line, at.column)).collect()
}

#[test]
fn an_instruction_keeps_its_text_line_and_registers() {
    let function = lowered(".reg .pred %p<2>; .reg .b32 %r<5>;\nsetp.eq.s32 \t%p1,%r4,  %r1; // why");
    let instr = &function.code[0];
    let origin = function.origin_of(instr);
    assert_eq!((origin.position, &*origin.text), (6, "setp.eq.s32 %p1, %r4, %r1;"));
    let names: Vec<&str> = instr.reads().map(|reg| &*function.variable_of(reg).unwrap().name).collect();
    assert_eq!(names, ["%r4", "%r1"]);
    assert_eq!(function.variable_of(instr.dst[0]).unwrap().kind, ValueKind::Predicate);
}

#[test]
fn inlined_code_leads_back_through_every_call() {
    let function = lowered(
        ".loc 1 9 1\n bra Later;
         Earlier: .loc 1 20 3
         .loc 2 5 7, function_name a, inlined_at 1 20 3
         .loc 2 1 2, function_name b, inlined_at 2 5 7
         trap;
         Later: .loc 1 0 3\n bra Earlier;",
    );
    let chains: Vec<_> = function.origins[1..4].iter().map(chain).collect();
    assert_eq!(chains, [vec!["main.cu:9:1"], vec![], vec!["util.h:1:2", "util.h:5:7", "main.cu:20:3"]]);
}

#[test]
fn named_objects_are_recorded_with_their_size() {
    let function = lowered(
        ".local .align 8 .b8 depot[24]; .shared .b32 tile[8]; .reg .b64 a;\nmov.u64 a, depot;\nld.shared.u32 a, [tile+4];",
    );
    let describe = |found: &cuvet_ir::ObjectUse| {
        (function.origins[found.origin as usize].position, found.object.space, found.object.size)
    };
    let uses: Vec<_> = function.object_uses.iter().map(describe).collect();
    assert_eq!(uses, [(6, Space::Local, Some(24)), (7, Space::Shared, Some(32))]);
}
