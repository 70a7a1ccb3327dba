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
//! `volatile` store with no clobber is an error only if the same function also uses that pointer in C++.

use super::{Issue, Program};
use crate::ptx_text::{Instruction, instructions};
use crate::source::{Sources, Span};
use crate::tree::{Assembly, Expr, ExprKind, Function, Stmt, VariableId};
use crate::walk::Node;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    program.walk(|function, node| {
        let Node::Stmt(Stmt::Assembly(assembly)) = node else { return };
        // The host's assembly has another syntax.
        if assembly.template.contains(';')
            && !["%eax", "%rax"].iter().any(|register| assembly.template.contains(register))
        {
            let instructions = instructions(&assembly.template);
            let found = operands(&program.unit.sources, assembly, &instructions);
            issues
                .extend(found.or_else(|| hidden_state(function, assembly, &instructions)).or_else(|| width(assembly)));
        }
    });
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
        let is_covered = |predicate: &Option<&str>| {
            predicate.is_none_or(|name| predicates.iter().flatten().any(|other| other.strip_prefix('!') == Some(name)))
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

fn hidden_state(function: &Function, assembly: &Assembly, instructions: &[Instruction<'_>]) -> Option<Issue> {
    let is_volatile = assembly.is_volatile || assembly.outputs.is_empty();
    let carry = instructions.iter().find(|instruction| instruction.takes_carry() || instruction.opcode.contains(".cc"));
    if let Some(taker) = carry.filter(|first| first.takes_carry() && !is_volatile) {
        let issue = Issue::new(assembly.span, format!("`{}` takes its carry from another statement", taker.opcode));
        return Some(issue.note("the compiler may move or drop either one; put the whole chain in one statement"));
    }
    let access = instructions
        .iter()
        .find(|instruction| instruction.stores())
        .or_else(|| instructions.iter().find(|instruction| instruction.loads()));
    let access = access.filter(|_| !assembly.clobbers_memory)?;
    let is_hidden = match access.stores() {
        true => !assembly.is_volatile || is_used_plainly(function, assembly, false),
        false => !access.opcode.contains(".nc") && is_used_plainly(function, assembly, true),
    };
    let issue = Issue::new(
        assembly.span,
        format!("`{}` touches memory, but the statement has no `\"memory\"` clobber", access.opcode),
    );
    is_hidden.then(|| issue.note("the compiler may move the loads and stores of C++ across it"))
}

/// The variable that an address is computed from.
fn base(pointer: &Expr) -> Option<VariableId> {
    match &pointer.without_casts().kind {
        ExprKind::Variable(id) => pointer.without_casts().ty.target().map(|_| *id),
        ExprKind::AddressOf(inner)
        | ExprKind::Dereference(inner)
        | ExprKind::Binary(_, inner, _)
        | ExprKind::Member(inner, _) => base(inner),
        _ => None,
    }
}

/// Whether C++ in the same function goes through a pointer that the statement is given.
fn is_used_plainly(function: &Function, assembly: &Assembly, only_stores: bool) -> bool {
    let given =
        assembly.inputs.iter().map(|(_, input)| input).filter(|input| input.without_casts().ty.target().is_some());
    let pointers: Vec<_> = given.filter_map(base).collect();
    let is_access = |place: &Expr| {
        matches!(place.kind, ExprKind::Dereference(_)) && base(place).is_some_and(|id| pointers.contains(&id))
    };
    let mut accesses = 0;
    function.body.iter().for_each(|body| {
        body.walk(&mut |node| match node {
            Node::Expr(Expr { kind: ExprKind::Assign { target, .. }, .. }) if only_stores => {
                accesses += i32::from(is_access(target))
            }
            Node::Expr(Expr { kind: ExprKind::AddressOf(place), .. }) if !only_stores => {
                accesses -= i32::from(is_access(place))
            }
            Node::Expr(place) if !only_stores => accesses += i32::from(is_access(place)),
            _ => {}
        });
    });
    accesses > 0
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
