//! Inline PTX does something that its constraints do not tell the compiler.
//!
//! It works until the optimiser makes use of what it was told. The rule reports an `=` operand that is read before it
//! is written or is written only under a predicate, an input that is written, a store with no `"memory"` clobber in a
//! statement that is not `volatile`, a carry that is taken from another statement that is not `volatile`, and an
//! operand that is wider than its register.
//!
//! ```cuda
//! asm("mad.lo.s32 %0, %1, %2, %0;" : "=r"(sum) : "r"(a), "r"(b));
//! ```
//!
//! Use `+` for an operand whose old value matters, as `--fix` does. Add `: "memory"` to a statement that stores. A
//! load, or a `volatile` store, with no clobber is an error only if C++ uses the same memory with no barrier between.

use super::{Issue, Program};
use crate::flow::{Event, Run, Term, What};
use crate::ptx_text::{Instruction, instructions};
use crate::source::{Sources, Span};
use crate::tree::{Assembly, Stmt};
use crate::walk::Node;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    program.walk(|_, node| {
        let Node::Stmt(Stmt::Assembly(assembly)) = node else { return };
        // The host's assembly has another syntax.
        if assembly.template.contains(';')
            && !["%eax", "%rax"].iter().any(|register| assembly.template.contains(register))
        {
            let instructions = instructions(&assembly.template);
            let found = operands(&program.unit.sources, assembly, &instructions);
            issues.extend(found.or_else(|| hidden_state(assembly, &instructions)).or_else(|| width(assembly)));
        }
    });
    for (run, _) in program.device_runs() {
        issues.extend((0..run.events.len()).filter_map(|index| unordered_access(run, index)));
    }
}

fn operands(sources: &Sources, assembly: &Assembly, instructions: &[Instruction<'_>]) -> Option<Issue> {
    let branches = instructions.iter().any(|instruction| instruction.opcode.starts_with("bra"));
    for (index, (constraint, operand)) in assembly.outputs.iter().enumerate() {
        let is_tied = assembly.inputs.iter().any(|(constraint, _)| constraint.parse() == Ok(index));
        if !constraint.starts_with('=') || is_tied {
            continue;
        }
        let uses: Vec<_> = instructions
            .iter()
            .filter(|instruction| instruction.reads.contains(&index) || instruction.writes.contains(&index))
            .collect();
        let predicates: Vec<_> = uses
            .iter()
            .filter(|instruction| instruction.writes.contains(&index))
            .map(|instruction| instruction.predicate)
            .collect();
        // `setp` gives `p|q` opposite values.
        let are_opposite = |one: &str, other: &str| {
            other.strip_prefix('!') == Some(one)
                || assembly.template.replace([' ', '$'], "").contains(&format!("{one}|{other},"))
        };
        let is_covered = |predicate: &Option<&str>| {
            predicate.is_none_or(|name| predicates.iter().flatten().any(|other| are_opposite(name, other)))
        };
        let fault = match uses.first() {
            Some(first) if first.reads.contains(&index) && !branches && !first.has_optional_accumulator() => {
                "is read before it is written"
            }
            Some(_) if !predicates.is_empty() && !predicates.iter().any(is_covered) => {
                "keeps its old value when the predicate is false"
            }
            _ => continue,
        };
        let issue = Issue::new(
            assembly.span,
            format!("operand %{index} {fault}, but `\"{constraint}\"` says that it is only written"),
        );
        let fix = constraint_span(sources, operand.span, constraint).map(|span| (span, "+".into()));
        return Some(
            issue.related(operand.span, "the operand").note(format!("use `\"+{}\"`", &constraint[1..])).fix(fix),
        );
    }
    let inputs = assembly.inputs.iter().enumerate().map(|(index, input)| (index + assembly.outputs.len(), input));
    let mut plain = inputs.filter(|(_, (constraint, _))| constraint.parse::<usize>().is_err());
    let (index, (_, operand)) =
        plain.find(|(index, _)| instructions.iter().any(|instruction| instruction.writes.contains(index)))?;
    let issue = Issue::new(assembly.span, format!("operand %{index} is written, but is listed as an input"));
    Some(
        issue
            .related(operand.span, "the operand")
            .note("list it among the outputs with `+`, or use a register of the statement's own"),
    )
}

/// The `=` in the constraint that stands just before an operand.
fn constraint_span(sources: &Sources, operand: Span, constraint: &str) -> Option<Span> {
    let before = sources.file(operand).bytes.get(..operand.start as usize)?.trim_ascii_end().strip_suffix(b"(")?;
    let start = before.trim_ascii_end().strip_suffix(format!("{constraint}\"").as_bytes())?.len() as u32;
    Some(Span { start, end: start + 1, ..operand })
}

fn hidden_state(assembly: &Assembly, instructions: &[Instruction<'_>]) -> Option<Issue> {
    let is_volatile = assembly.is_volatile || assembly.outputs.is_empty();
    let carry = instructions.iter().find(|instruction| instruction.takes_carry() || instruction.opcode.contains(".cc"));
    if let Some(taker) = carry.filter(|first| first.takes_carry() && !is_volatile) {
        let issue = Issue::new(assembly.span, format!("`{}` takes its carry from another statement", taker.opcode));
        return Some(issue.note("the compiler may move or drop either one; put the whole chain in one statement"));
    }
    let orders =
        |load: &Instruction<'_>| [".volatile", ".acquire", ".relaxed"].iter().any(|word| load.opcode.contains(word));
    let access =
        instructions.iter().find(|instruction| instruction.stores() || (instruction.loads() && orders(instruction)));
    let access = access.filter(|_| !assembly.clobbers_memory && !assembly.is_volatile)?;
    Some(no_clobber(Issue::new(assembly.span, message(access))))
}

fn message(access: &Instruction<'_>) -> String {
    format!("`{}` touches memory, but the statement has no `\"memory\"` clobber", access.opcode)
}

fn no_clobber(issue: Issue) -> Issue {
    issue.note("the compiler may move the loads and stores of C++ across it")
}

/// A statement with no clobber, and C++ that uses the same memory with no barrier between.
fn unordered_access(run: &Run<'_>, index: usize) -> Option<Issue> {
    let event = &run.events[index];
    let What::Assembly(assembly, inputs) = &event.what else { return None };
    let instructions = instructions(&assembly.template);
    let is_load = |instruction: &&Instruction<'_>| instruction.loads() && !instruction.opcode.contains(".nc");
    let access =
        instructions.iter().find(|instruction| instruction.stores()).or_else(|| instructions.iter().find(is_load))?;
    let is_near = |other: &&Event<'_>| !matches!(other.what, What::Barrier(_));
    let mut near =
        run.events[..index].iter().rev().take_while(is_near).chain(run.events[index..].iter().take_while(is_near));
    let plain = near.find(|other| {
        let What::Access(plain) = &other.what else { return false };
        let is_same =
            |input: &Term| input.pointee().zip(plain.address.pointee()).is_some_and(|(one, other)| one.id == other.id);
        let is_operand = assembly.outputs.iter().chain(&assembly.inputs).any(|(_, operand)| operand.span == other.span);
        !is_operand && (access.stores() || plain.stored.is_some()) && inputs.iter().any(is_same)
    })?;
    Some(no_clobber(Issue::at(event, message(access)).related(plain.span, "C++ uses the same memory here")))
}

fn width(assembly: &Assembly) -> Option<Issue> {
    assembly.outputs.iter().chain(&assembly.inputs).enumerate().find_map(|(index, (constraint, operand))| {
        let register = match constraint.trim_start_matches(['=', '+', '&']) {
            "h" => 2,
            "r" | "f" => 4,
            "l" | "d" => 8,
            _ => return None,
        };
        let size = operand.ty.size.filter(|size| *size > register && !operand.ty.is_array())?;
        Some(Issue::new(
            assembly.span,
            format!("operand %{index} has {size} bytes, but `\"{constraint}\"` is a register of {register}"),
        ))
    })
}
