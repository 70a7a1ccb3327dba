//! Inline assembly that breaks its contract in ways that the PTX shows without being run.

use cuvet_debuginfo::SourceFile;
use cuvet_engine::{CodePoint, Site};
use cuvet_ir::{Function, FunctionId, Op, ThreadId, VariableRole};
use cuvet_report::{Finding, Rule};

use crate::LaunchContext;
use crate::log::access_of;

/// For the shipped PTX, once for each kernel.
pub fn check_assembly(context: &LaunchContext) -> Vec<Finding> {
    let (mut findings, plan) = (Vec::new(), context.plans.of(context));
    for (number, function) in context.kernel.program().functions.iter().enumerate() {
        let statement = |index: usize| function.attributes_of(&function.code[index]).inline_asm;
        let own_line = |index: usize| {
            let stack = vec![CodePoint { function: FunctionId(number as u32), index: index as u32 }];
            context
                .lines
                .stack(&Site { thread: ThreadId { block: 0, thread: 0 }, stack })
                .into_iter()
                .next()
                .filter(|line| context.lines.is_users(&line.file))
        };
        let mut report = |what: &str, first: (usize, &str), second: (usize, &str)| {
            let Some(main) = own_line(first.0) else { return };
            let finding = Rule::AsmConstraint
                .error(format!("{} has inline assembly that {what}", context.name))
                .at(main.with_label(first.1));
            findings
                .push(Rule::AsmConstraint.advise(finding.at(own_line(second.0).map(|line| line.with_label(second.1)))));
        };
        let in_assembly = (0..function.code.len()).filter(|&index| statement(index).is_some());
        for index in in_assembly {
            if let Some(setter) = carry_setter(function, index).filter(|&setter| statement(setter) != statement(index))
            {
                report(
                    "takes the carry flag from another statement",
                    (index, "this reads the carry"),
                    (setter, "which this sets"),
                );
            }
            let source = plan[number][index].source;
            let writes = |index: usize| !matches!(function.code[index].op, Op::Load(_));
            let clashes = |&other: &usize| {
                access_of(&function.code[other].op).is_some()
                    && statement(other).is_none()
                    && plan[number][other].source == source
                    && (writes(index) || writes(other))
                    && !is_fenced_off(function, index, other)
            };
            let Some(other) = source.and_then(|_| (0..function.code.len()).find(clashes)) else { continue };
            if own_line(index)
                .and_then(|line| SourceFile::read(&line.file)?.asm_statement(line.line))
                .is_some_and(|asm| !asm.declares_memory && (writes(index) || !asm.is_volatile))
            {
                report(
                    "touches memory and does not say so",
                    (index, "this has no \"memory\" clobber"),
                    (other, "so it may be reordered with this"),
                );
            }
        }
    }
    findings
}

fn carry_setter(function: &Function, index: usize) -> Option<usize> {
    let carry = function.code[index]
        .reads()
        .find(|&reg| function.variable_of(reg).is_some_and(|variable| variable.role == VariableRole::Carry))?;
    function.code[..index].iter().rposition(|instr| instr.dst.contains(&carry))
}

/// Whether the two are kept apart anyway, or cannot be shown to have one address.
fn is_fenced_off(function: &Function, a: usize, b: usize) -> bool {
    let between = &function.code[a.min(b)..a.max(b)];
    between.iter().any(|instr| matches!(instr.op, Op::Barrier(_) | Op::Fence(_) | Op::SyncedWarp(_) | Op::Call(_)))
        || address_of(function, a) != address_of(function, b)
}

/// An access's address, spelled out so far that a generic pointer and its global form read alike.
fn address_of(function: &Function, index: usize) -> Option<(String, i32)> {
    const DEEPEST: u32 = 6;
    fn spell(function: &Function, src: cuvet_ir::Src, depth: u32) -> String {
        let mut writers =
            function.code.iter().filter(|instr| src.reg().is_some_and(|reg| instr.dst.first() == Some(&reg)));
        match (writers.next(), writers.next()) {
            (Some(only), None) if only.op == Op::Pure(cuvet_ir::pure::IntOp::Move.into()) => {
                spell(function, only.src[0], depth)
            }
            (Some(only), None) if depth < DEEPEST && matches!(only.op, Op::Pure(_)) => {
                // A high word says nothing that the low word does not.
                let is_low = |src: &&cuvet_ir::Src| {
                    src.reg().and_then(|reg| function.variable_of(reg).map(|variable| variable.first == reg))
                        != Some(false)
                };
                format!(
                    "{:?}{:?}",
                    only.op,
                    only.src.iter().filter(is_low).map(|&src| spell(function, src, depth + 1)).collect::<Vec<_>>()
                )
            }
            _ => format!("{src:?}"),
        }
    }
    let instr = &function.code[index];
    Some((spell(function, *instr.src.first()?, 0), access_of(&instr.op)?.0.offset))
}
