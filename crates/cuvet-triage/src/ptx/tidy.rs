//! Removes what cannot matter to one kernel.

use cuvet_ptx::syntax::{Item, Statement, StatementKind};
use cuvet_ptx::{Module, SyntaxError};
use rustc_hash::FxHashSet;

use super::listing::{declares, has_result};

pub(crate) type Tree<'a> = Vec<Item<Vec<Statement<'a>>, &'a str>>;

/// These do more than write their result.
const EFFECTS: [&str; 11] =
    ["atom", "bar", "barrier", "mbarrier", "shfl", "vote", "match", "redux", "elect", "wgmma", "alloca"];

pub(crate) fn print(tree: &Tree) -> String {
    tree.iter().map(|item| format!("{item}\n")).collect()
}

/// `kernel` alone, without line tables, dead code, or unused labels, declarations and functions.
pub fn tidy(ptx: &str, kernel: &str) -> Result<String, SyntaxError> {
    let module = Module::parse(ptx)?;
    let mut tree = module.tree()?;
    for item in &mut tree {
        if let Item::Function(signature, Some(body)) = item {
            let results: Vec<&str> = signature.results.iter().map(|result| &*result.name).collect();
            while prune(body, &results) {}
        }
    }
    keep_reachable(&mut tree, kernel);
    Ok(print(&tree))
}

/// Drops debugging data, and the functions and variables that `kernel` cannot reach.
pub(crate) fn keep_reachable(tree: &mut Tree, kernel: &str) {
    let mut reached = FxHashSet::from_iter([kernel.to_owned()]);
    let mut pending = vec![kernel.to_owned()];
    while let Some(name) = pending.pop() {
        let mut reach = |name: &str| pending.extend(reached.insert(name.into()).then(|| name.into()));
        for item in tree.iter() {
            match item {
                Item::Function(signature, Some(body)) if signature.name == name => {
                    let names = body.iter().flat_map(|statement| mentions(statement, true));
                    names.filter(|name| !name.starts_with('%')).for_each(&mut reach);
                }
                Item::Variable(variable) if variable.name == name => {
                    let is_apart = |letter: char| !letter.is_alphanumeric() && !"_$".contains(letter);
                    let words = variable.initialiser.iter().flat_map(|text| text.split(is_apart));
                    words.filter(|word| !word.starts_with(|first: char| first.is_ascii_digit())).for_each(&mut reach);
                }
                Item::Alias(alias, function) if *alias == name => reach(function),
                _ => {}
            }
        }
    }
    tree.retain_mut(|item| match item {
        Item::Function(signature, body) => {
            body.iter_mut().for_each(|body| body.retain(|line| !matches!(line.kind, StatementKind::Location(_))));
            reached.contains(&signature.name)
        }
        Item::Variable(variable) => reached.contains(&variable.name),
        Item::Alias(alias, _) => reached.contains(alias),
        Item::Target(names) => {
            names.retain(|name| name != "debug");
            true
        }
        Item::File(..) | Item::Section(..) => false,
        _ => true,
    });
}

fn mentions<'a>(statement: &Statement<'a>, with_results: bool) -> Vec<&'a str> {
    match &statement.kind {
        StatementKind::Instruction(instruction) => {
            let mut names: Vec<&str> = instruction.guard.iter().map(|guard| guard.0).collect();
            let operands = instruction.operands.iter().skip((!with_results && has_result(instruction)).into());
            operands.for_each(|operand| operand.for_each_name(&mut |name| names.push(name)));
            names
        }
        StatementKind::BranchTargets(_, names) | StatementKind::CallTargets(_, names) => names.clone(),
        _ => Vec::new(),
    }
}

/// One round; says whether anything went. Names are not told apart by scope, which only keeps more.
fn prune(body: &mut Vec<Statement>, results: &[&str]) -> bool {
    let names = |with_results| -> FxHashSet<&str> {
        body.iter().flat_map(|statement| mentions(statement, with_results)).collect()
    };
    let (read, named) = (names(false), names(true));
    let reads_carry = body.iter().any(|statement| {
        matches!(&statement.kind, StatementKind::Instruction(code) if matches!(code.opcode, "addc" | "subc" | "madc"))
    });
    let (before, mut is_reachable) = (body.len(), true);
    body.retain_mut(|statement| {
        statement.inline_asm = None;
        match &statement.kind {
            StatementKind::Label(label) => {
                is_reachable |= read.contains(label);
                read.contains(label)
            }
            StatementKind::Declaration(declaration) => named.iter().any(|name| declares(declaration, name)),
            StatementKind::Instruction(_) if !is_reachable => false,
            StatementKind::Instruction(code) => {
                is_reachable = code.guard.is_some() || !matches!(code.opcode, "bra" | "ret" | "exit" | "trap");
                let mut is_needed = !has_result(code)
                    || EFFECTS.contains(&code.opcode)
                    || reads_carry && code.modifiers.contains(&"cc");
                if let Some(first) = code.operands.first() {
                    first.for_each_name(&mut |name| is_needed |= read.contains(name) || results.contains(&name));
                }
                is_needed
            }
            _ => true,
        }
    });
    let is_empty_scope =
        |pair: &[Statement]| (&pair[0].kind, &pair[1].kind) == (&StatementKind::OpenScope, &StatementKind::CloseScope);
    while let Some(index) = body.windows(2).position(is_empty_scope) {
        body.drain(index..index + 2);
    }
    body.len() < before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_kernel_needs_is_kept() {
        let ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 used;\n.global .u32 unused;\n\
                   .entry other() { ret; }\n\
                   .entry k() { .reg .b32 %r<4>; .reg .b64 %dead; mov.u32 %r1, 1; add.cc.u32 %r2, %r1, 2;\n\
                   addc.u32 %r3, 0, 0; cvt.u64.u32 %dead, %r1; st.global.u32 [used], %r3; ret; spare: trap; }";
        let tidied = tidy(ptx, "k").unwrap();
        ["other", "unused", "dead", "spare", "trap"]
            .iter()
            .for_each(|gone| assert!(!tidied.contains(gone), "{tidied}"));
        ["mov.u32", "add.cc", "addc", " used;", "ret"]
            .iter()
            .for_each(|kept| assert!(tidied.contains(kept), "{tidied}"));
    }
}
