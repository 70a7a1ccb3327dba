//! A module with one statement on each line, so that an edit is a line's new text.

use std::collections::BTreeMap;

use cuvet_ptx::syntax::{Class, Instruction, Operand, StatementKind, Type};
use cuvet_ptx::{Declaration, Module, StateSpace, SyntaxError};

pub struct Listing {
    module: Module,
}

/// One instruction.
pub struct Line<'a> {
    /// From 1.
    pub number: u32,
    pub function: &'a str,
    /// Among the function's instructions.
    pub ordinal: usize,
    pub instruction: Instruction<'a>,
    /// The scalar registers that it writes.
    pub results: Vec<(&'a str, Type)>,
    /// The scalar registers that are whole operands, and that it reads.
    pub inputs: Vec<(&'a str, Type)>,
}

/// Whether the first operand is written.
pub(crate) fn has_result(instruction: &Instruction) -> bool {
    let reads_first = match instruction.opcode {
        "bar" | "barrier" => !instruction.modifiers.contains(&"red"),
        opcode => matches!(opcode, "bra" | "brx" | "call" | "nanosleep" | "stackrestore"),
    };
    !reads_first
        && matches!(instruction.operands.first(), Some(Operand::Name(_) | Operand::Both(_) | Operand::Vector(_)))
}

pub(crate) fn declares(declaration: &Declaration, name: &str) -> bool {
    match declaration.count {
        None => declaration.name == name,
        Some(count) => name.strip_prefix(&declaration.name).is_some_and(|n| n.parse().is_ok_and(|n: u32| n < count)),
    }
}

/// A statement's text, with the names replaced for which there is a new one.
pub(crate) fn rename(text: &str, new: impl Fn(&str) -> Option<String>) -> String {
    let is_apart = |letter: char| !letter.is_alphanumeric() && !"_$%.".contains(letter);
    let pieces = text.split_inclusive(is_apart).map(|piece| {
        let word = piece.trim_end_matches(is_apart);
        new(word).map_or_else(|| piece.into(), |name| name + &piece[word.len()..])
    });
    pieces.collect()
}

impl Line<'_> {
    /// The suffix of a `mov` or `xor` for a register of this type.
    pub(crate) fn suffix(ty: Type) -> Option<&'static str> {
        match (ty.class, ty.bytes()) {
            (Class::Predicate, _) => Some("pred"),
            (Class::Opaque(_), _) => None,
            (_, 2) => Some("b16"),
            (_, 4) => Some("b32"),
            (_, 8) => Some("b64"),
            _ => None,
        }
    }
}

impl Listing {
    pub fn new(ptx: &str) -> Result<Self, SyntaxError> {
        Ok(Self { module: Module::parse(Module::parse(ptx)?.print()?)? })
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Every function's instructions, in order.
    pub fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        for function in self.module.functions() {
            let (signature, first) = (function.signature, lines.len());
            let mut visible: Vec<Declaration> = [&signature.results[..], &signature.parameters].concat();
            let mut scopes = Vec::new();
            // Printing has parsed every body already.
            for statement in function.statements().unwrap_or_default() {
                match statement.kind {
                    StatementKind::OpenScope => scopes.push(visible.len()),
                    StatementKind::CloseScope => visible.truncate(scopes.pop().unwrap_or(0)),
                    StatementKind::Declaration(declaration) => visible.push(*declaration),
                    StatementKind::Instruction(instruction) => {
                        let register = |name| {
                            let found = visible.iter().rfind(|declaration| declares(declaration, name))?;
                            (found.space == StateSpace::Register && found.lanes == 1).then_some((name, found.ty))
                        };
                        let (written, read) = instruction.operands.split_at(has_result(&instruction).into());
                        let mut results = Vec::new();
                        written
                            .iter()
                            .for_each(|first| first.for_each_name(&mut |name| results.extend(register(name))));
                        let inputs = read
                            .iter()
                            .filter_map(
                                |operand| if let Operand::Name(name) = *operand { register(name) } else { None },
                            )
                            .collect();
                        let (number, function, ordinal) = (statement.line, &*signature.name, lines.len() - first);
                        lines.push(Line { number, function, ordinal, instruction, results, inputs });
                    }
                    _ => {}
                }
            }
        }
        lines
    }

    /// The text, with these lines replaced.
    pub fn edited(&self, edits: &BTreeMap<u32, String>) -> String {
        let lines = self.module.text().lines().zip(1..);
        lines.flat_map(|(text, number)| [edits.get(&number).map_or(text, String::as_str), "\n"]).collect()
    }
}
