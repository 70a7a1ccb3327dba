//! Lowers one function: its entry, and then its blocks in the order in which they should run.

use std::sync::Arc;

use cuvet_ir::{Builder, Function, Label, Op, Origin, SourceLine, Src, ValueKind};
use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::context::Lowering;
use super::families::call;
use super::frame::{Frame, Home, words_of};
use super::link::{Link, Unit};
use super::order::{self, Step};
use super::scopes::Scopes;
use super::{LowerError, Outcome, attributes, lifetimes, unknown};
use crate::Module;
use crate::syntax::{Operand, Position, Statement, StatementKind};

/// Longer chains are cut, since dropping one takes stack.
const MAX_INLINING_DEPTH: u32 = 1000;

/// Where jumps go.
pub(super) struct Flow {
    blocks: Blocks,
    labels: Vec<Label>,
    /// For a loop's header once it has been placed: where the loop's own jumps to it go instead.
    latches: FxHashMap<usize, Label>,
    /// The label that will be placed after the current block.
    next: Option<Label>,
}

/// The source line of each statement.
fn source_lines(module: &Module, statements: &[Statement]) -> Vec<Option<Arc<SourceLine>>> {
    // `inlined_at` names a position, and the latest `.loc` of that position tells where that was inlined in turn.
    let mut latest: FxHashMap<Position, (Arc<SourceLine>, u32)> = FxHashMap::default();
    let line_at = |at: Position, inlined_at, function| {
        Some(Arc::new(SourceLine {
            file: module.file(at.file)?.clone(),
            line: at.line,
            column: at.column,
            inlined_at,
            function,
        }))
    };
    let mut current = None;
    let follow = |statement: &Statement| {
        if let StatementKind::Location(location) = &statement.kind {
            let caller = location.inlined.as_ref().and_then(|&(_, call)| {
                let known = latest.get(&call).filter(|(_, depth)| *depth < MAX_INLINING_DEPTH).cloned();
                known.or_else(|| Some((line_at(call, None, None)?, 0)))
            });
            let (caller, depth) = caller.unzip();
            let function = location.inlined.as_ref().and_then(|(label, _)| match label {
                Operand::Name(label) => module.debug_string(label),
                _ => None,
            });
            current = if location.position.line == 0 { caller } else { line_at(location.position, caller, function) };
            latest.extend(current.clone().map(|line| (location.position, (line, depth.map_or(0, |depth| depth + 1)))));
        }
        current.clone()
    };
    statements.iter().map(follow).collect()
}

pub(super) fn lower<'a>(link: &'a Link<'a>, unit: &'a Unit<'a>) -> Result<Function, LowerError> {
    let (signature, mut ir) = (unit.signature, Builder::new(&unit.signature.name));
    let Some(statements) = &unit.statements else { return Ok(call::stand_in(ir, signature)) };
    let (scopes, blocks) = (Scopes::new(signature, statements), Blocks::new(statements));
    let frame = Frame::new(&scopes, signature, statements, link.symbols.parameter_base())
        .ok_or_else(|| LowerError::TooLarge { function: signature.name.clone(), memory: "local" })?;
    let successors = blocks.successors(&scopes, statements);
    let ending = lifetimes::ending_at_headers(
        (link.modules[unit.module], statements),
        (&scopes, &frame),
        (&blocks, &successors),
    );
    let steps = order::arrange(&successors);
    let labels: Vec<Label> = blocks.all.iter().map(|_| ir.label()).collect();
    let latch_of = |step: &Step| if let Step::Latch(header) = *step { Some((header, ir.label())) } else { None };
    let latches: FxHashMap<usize, Label> = steps.iter().filter_map(latch_of).collect();
    let label_of = |step: &Step| match step {
        Step::Block(block) => labels[*block],
        Step::Latch(header) => latches[header],
    };

    let flow = Flow { blocks, labels: labels.clone(), latches: FxHashMap::default(), next: None };
    let mut cx = Lowering::new(ir, link, unit, scopes, frame, flow);
    let lines = source_lines(link.modules[unit.module], statements);
    cx.enter();
    for (index, step) in steps.iter().enumerate() {
        cx.ir.place(label_of(step));
        cx.flow.next = steps.get(index + 1).map(label_of);
        match *step {
            Step::Latch(header) => cx.ir.effect(Op::Jump(labels[header]), ()),
            Step::Block(block) => {
                cx.flow.latches.extend(latches.get(&block).map(|&latch| (block, latch)));
                for bytes in ending.get(&block).into_iter().flatten() {
                    cx.ir.effect(Op::EndLifetime { offset: bytes.start, bytes: bytes.len() as u32 }, cx.frame.base);
                }
                cx.block(block, statements, &lines);
            }
        }
    }
    Ok(cx.ir.finish())
}

impl<'a> Lowering<'a> {
    fn enter(&mut self) {
        let signature = self.unit.signature;
        if signature.is_kernel {
            return self.frame.enter(&mut self.ir, Src::Imm(self.link.symbols.stack_top()));
        }
        let incoming = self.ir.variable("caller's stack pointer", 1, ValueKind::Bits);
        self.ir.parameter(incoming);
        self.frame.enter(&mut self.ir, incoming.into());
        for local in 0..signature.parameters.len() {
            let registers = self.registers_of(local, 0);
            registers.iter().for_each(|&reg| self.ir.parameter(reg));
            if let Home::Stack(_) = self.frame.homes[local] {
                self.write_local(local, 0, &registers.into_iter().map(Src::Reg).collect::<Vec<_>>());
            }
        }
        (0..signature.results.len()).for_each(|result| self.create_local(signature.parameters.len() + result));
    }

    pub(super) fn leave(&mut self) {
        let signature = self.unit.signature;
        let mut results = Vec::with_capacity(signature.results.iter().map(words_of).sum());
        for result in 0..signature.results.len() {
            results.extend(self.read_local(signature.parameters.len() + result, 0));
        }
        self.ir.effect(Op::Return, &results[..]);
    }

    fn block(&mut self, block: usize, statements: &'a [Statement<'a>], lines: &[Option<Arc<SourceLine>>]) {
        for index in self.flow.blocks.all[block].statements.clone() {
            let Statement { line, kind, .. } = &statements[index];
            let origin = || Origin {
                position: *line,
                text: kind.to_string().into(),
                attributes: attributes::of_last(&statements[..=index]),
                source: lines[index].clone(),
            };
            match kind {
                StatementKind::Instruction(instruction) => self.instruction(origin(), index, instruction),
                StatementKind::Declaration(_) if self.frame.homes[self.scopes.declared_by(index)] == Home::Pieces => {
                    self.ir.begin(origin());
                    self.create_local(self.scopes.declared_by(index));
                }
                _ => {}
            }
        }
        self.ir.set_guard(None);
        if self.flow.blocks.all[block].falls_through {
            self.jump(self.entrance(block + 1));
        } else if block + 1 == self.flow.blocks.all.len() {
            self.ir.begin(Origin::default());
            self.leave();
        }
    }

    fn entrance(&self, block: usize) -> Label {
        self.flow.latches.get(&block).copied().unwrap_or(self.flow.labels[block])
    }

    /// Where a branch from here to the PTX label `name` goes.
    pub(super) fn target(&self, name: &'a str) -> Outcome<Label> {
        match self.flow.blocks.labelled(&self.scopes, name, self.statement) {
            Some(block) => Ok(self.entrance(block)),
            None => unknown(format!("the undefined label `{name}`")),
        }
    }

    pub(super) fn jump(&mut self, label: Label) {
        if self.ir.guard().is_some() || self.flow.next != Some(label) {
            self.ir.effect(Op::Jump(label), ());
        }
    }
}
