//! Runs one symbolic thread through all paths of a kernel at once.
//!
//! Blocks run in topological order, each under the condition that the thread reaches it, so a branch is no different
//! from a predicate. A loop is either unrolled, or run for one arbitrary turn.

mod loops;
mod memory;
mod registers;

use cuvet_ir::pure::IntOp;
use cuvet_ir::{Callee, Convergence, Instr, Op, Order, Pure, Scope, Special, Src, SystemCall, WarpOp};
pub(crate) use loops::{LoopKey, LoopRun, Step, Strategy, Variable};
use registers::Registers;
use rustc_hash::FxHashSet;

use crate::context::Context;
use crate::effect::{Effect, Kind, Point};
use crate::graph::{Element, Graph, Target};
use crate::terms::{Condition, Dependence, Term, Words};
use crate::{Assumption, Level, Obstacle};

const MAX_INSTRUCTIONS: u32 = 60_000;

/// What gives meaning to a thread's effects and to the variables of its loops.
pub(crate) trait Listener {
    /// Gives the results.
    fn effects(&mut self, cx: &mut Context, effects: Vec<Effect>) -> Result<Vec<Term>, Obstacle>;

    /// The term that is to stand for an instruction's result.
    fn computed(&mut self, _: &mut Context, _: Point, _: &Instr, _operands: &[Term], results: Words) -> Words {
        results
    }

    /// The same for a value that has been read, in which paths may have met.
    fn merged(&mut self, _: &mut Context, value: Term, _care: Condition) -> Term {
        value
    }

    /// A variable's value at the start of a turn.
    fn header_value(&mut self, cx: &mut Context, run: &LoopRun, variable: &Variable) -> Term;

    /// Whether a thread that gets so far need not be followed. It is worth more work to know that of a loop's turn.
    fn is_excluded(&mut self, _: &mut Context, _: Condition, _is_turn: bool) -> bool {
        false
    }
}

/// What is left when a thread has run.
pub(crate) struct Run {
    pub(crate) loops: Vec<LoopRun>,
    /// Where it goes round a loop more often than that was unrolled, or recurses more deeply than was inlined.
    pub(crate) beyond_bounds: Condition,
    /// Where it leaves its stack frame, jumps astray, or exchanges values in a warp that has diverged.
    pub(crate) faults: Condition,
    /// The headers of the loops that were unrolled only in part.
    pub(crate) unfinished: FxHashSet<usize>,
    pub(crate) recurses: bool,
    /// A loop has the address of a local variable in a variable that is not followed.
    pub(crate) loses_local: bool,
}

pub(crate) struct Thread<'a, 'b> {
    cx: &'a mut Context<'b>,
    listener: &'a mut dyn Listener,
    graph: &'a Graph<'a>,
    level: Level,
    strategy: &'a Strategy,
    registers: Registers,
    /// For each block, the condition on which the thread has come to it and has yet to run it.
    arrivals: Vec<Condition>,
    /// The turn of each unrolled loop that the thread is in.
    turns: Vec<u32>,
    /// What the SASS has last been told of its warp's live lanes.
    live_mask: Option<Term>,
    /// Where it has found its warp diverged, and has not yet waited for the rest.
    diverged: Condition,
    point: Point,
    instructions: u32,
    run: Run,
}

impl<'a, 'b> Thread<'a, 'b> {
    pub(crate) fn run(
        cx: &'a mut Context<'b>,
        listener: &'a mut dyn Listener,
        graph: &'a Graph<'a>,
        level: Level,
        strategy: &'a Strategy,
    ) -> Result<Run, Obstacle> {
        let (never, (loops, unfinished)) = (Condition::FALSE, Default::default());
        let run = Run { loops, beyond_bounds: never, faults: never, unfinished, recurses: false, loses_local: false };
        let (registers, mut arrivals) = (Registers::new(graph.register_count), vec![never; graph.blocks.len()]);
        arrivals.iter_mut().take(1).for_each(|entry| *entry = Condition::TRUE);
        let (turns, live_mask, point, instructions) = Default::default();
        let mut thread = Thread {
            cx,
            listener,
            graph,
            level,
            strategy,
            registers,
            arrivals,
            turns,
            live_mask,
            diverged: never,
            point,
            instructions,
            run,
        };
        thread.elements(&graph.order)?;
        thread.close_loops();
        Ok(thread.run)
    }

    fn elements(&mut self, elements: &[Element]) -> Result<(), Obstacle> {
        elements.iter().try_for_each(|element| match element {
            Element::Block(block) => self.block(*block),
            Element::Loop(cycle) => self.cycle(cycle),
        })
    }

    fn go(&mut self, target: Target, condition: Condition) {
        let any = match target {
            Target::Block(block) => &mut self.arrivals[block],
            Target::TooDeep => &mut self.run.beyond_bounds,
            Target::Nowhere => &mut self.run.faults,
        };
        *any = self.cx.terms.logic.or(*any, condition);
        self.run.recurses |= target == Target::TooDeep && condition != Condition::FALSE;
    }

    fn block(&mut self, id: usize) -> Result<(), Obstacle> {
        let (graph, mut here) = (self.graph, std::mem::replace(&mut self.arrivals[id], Condition::FALSE));
        let block = &graph.blocks[id];
        let frame = graph.frames[block.frame];
        if here == Condition::FALSE {
            return Ok(());
        }
        for (index, instr) in block.code.clone().zip(graph.code_of(id)) {
            (self.point, self.instructions) = ((frame.function, index), self.instructions + 1);
            if self.instructions > MAX_INSTRUCTIONS || self.cx.terms.is_exhausted() {
                return Err(Obstacle::TooLarge);
            }
            let mut executes = here;
            if let Some(guard) = instr.guard {
                let value = self.read(frame.first_register + guard.reg.0, here);
                let value = self.cx.defined_part(value).1;
                let (holds, logic) = (self.cx.terms.is_nonzero(value), &mut self.cx.terms.logic);
                executes = if guard.negated { logic.without(here, holds) } else { logic.and(here, holds) };
                if instr.op.never_falls_through() {
                    executes = self.settled(here, executes);
                }
            }
            if executes != Condition::FALSE {
                self.instruction(id, instr, executes)?;
            }
            if instr.op.never_falls_through() || matches!(instr.op, Op::Call(_)) {
                here = self.cx.terms.logic.without(here, executes);
            }
        }
        self.go(block.next, here);
        Ok(())
    }

    /// Where a branch is taken, leaving out a way that need not be followed.
    fn settled(&mut self, here: Condition, taken: Condition) -> Condition {
        let passed = self.cx.terms.logic.without(here, taken);
        if taken == Condition::FALSE || passed == Condition::FALSE {
            taken
        } else if self.listener.is_excluded(self.cx, taken, false) {
            Condition::FALSE
        } else if self.listener.is_excluded(self.cx, passed, false) {
            here
        } else {
            taken
        }
    }

    fn instruction(&mut self, block: usize, instr: &Instr, condition: Condition) -> Result<(), Obstacle> {
        let first_register = self.graph.frames[self.graph.blocks[block].frame].first_register;
        let mut source = |src: &Src| match *src {
            Src::Imm(value) => self.cx.terms.word(value),
            Src::Reg(reg) => self.read(first_register + reg.0, condition),
        };
        let mut operands: Words = instr.src.iter().map(&mut source).collect();
        // Any value will do where the PTX computes with an unwritten register.
        let computed_with = match instr.op {
            Op::Pure(Pure::Int(IntOp::Move)) | Op::Call(_) | Op::Return | Op::SyncedWarp(WarpOp::Shuffle(_)) => 0,
            Op::Pure(Pure::Int(IntOp::Select)) => 1,
            Op::Store(access) => access.space.address_words(),
            _ => operands.len(),
        };
        operands[..computed_with].iter_mut().for_each(|operand| *operand = self.cx.defined_part(*operand).1);
        match instr.op {
            Op::SyncedWarp(_) | Op::Converge(Convergence::Wait) => {
                self.diverged = self.cx.terms.logic.without(self.diverged, condition)
            }
            // It would exchange values with lanes that are known to be elsewhere.
            Op::Warp(op) if op != WarpOp::First => {
                let apart = self.cx.terms.logic.and(self.diverged, condition);
                self.go(Target::Nowhere, apart);
            }
            _ => {}
        }
        let results = match &instr.op {
            Op::Jump(_) | Op::Switch(_) | Op::Call(_) | Op::Return => {
                self.transfer(block, instr, &operands, condition);
                return Ok(());
            }
            Op::Pure(Pure::Int(IntOp::Move)) => operands.clone(),
            // `BRA.DIV` asks whether these members are together, and the way on which they are has no mask of its own.
            Op::Pure(operation @ Pure::Bit(_)) if self.live_mask.is_some_and(|live| operands.contains(&live)) => {
                if Some(operands[0]) != self.live_mask {
                    self.effect(Kind::WarpSync, condition, &operands[..1], 0)?;
                }
                let (missing, terms) = (self.cx.terms.operation(*operation, &operands), &mut self.cx.terms);
                let is_any_missing = terms.is_nonzero(missing[0]);
                self.diverged = terms.logic.choose(condition, is_any_missing, self.diverged);
                missing
            }
            Op::Pure(operation) => self.cx.terms.operation(*operation, &operands),
            Op::Special(special) => Words::from_slice(&[self.special(*special, condition)?]),
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => self.access(instr, &operands, condition)?,
            Op::Exit | Op::Sleep | Op::Hook(_) => Words::new(),
            Op::GridDependency(_) => {
                self.cx.assume(Assumption::GridDependencies);
                Words::new()
            }
            Op::Converge(_) => instr.dst.iter().map(|_| self.cx.terms.unknown_word()).collect(),
            Op::Unsupported(name) => return Err(Obstacle::Unsupported(name.to_string())),
            Op::Warp(WarpOp::First) => {
                self.cx.assume(Assumption::Convergence);
                operands.clone()
            }
            Op::SyncedWarp(WarpOp::Sync) | Op::Warp(WarpOp::Sync) => {
                self.effect(Kind::WarpSync, condition, &operands, 0)?
            }
            &Op::Warp(op) | &Op::SyncedWarp(op) => {
                let (has_mask, mut operands) = (matches!(instr.op, Op::SyncedWarp(_)), operands.clone());
                operands.rotate_left(has_mask.into());
                self.cx.normalise_exchange(op, &mut operands);
                self.effect(Kind::Exchange { op, has_mask }, condition, &operands, instr.dst.len())?
            }
            Op::ClusterArrive { releases } => {
                if *releases && self.level == Level::Ptx {
                    self.effect(Kind::Fence(Order::Release(Scope::Cluster)), condition, &[], 0)?;
                }
                self.effect(Kind::Other(Op::ClusterArrive { releases: false }), condition, &[], 0)?
            }
            Op::Fence(order) => self.effect(Kind::Fence(*order), condition, &[], 0)?,
            Op::System(SystemCall::Printf) => {
                let operands = self.printf_operands(&operands, condition)?;
                self.effect(Kind::Other(instr.op.clone()), condition, &operands, instr.dst.len())?
            }
            other => self.effect(Kind::Other(other.clone()), condition, &operands, instr.dst.len())?,
        };
        let results = self.listener.computed(self.cx, self.point, instr, &operands, results);
        for (reg, value) in instr.dst.iter().zip(results) {
            self.write(first_register + reg.0, condition, value);
        }
        Ok(())
    }

    fn transfer(&mut self, block: usize, instr: &Instr, operands: &[Term], condition: Condition) {
        let graph = self.graph;
        let (targets, frame) = (&graph.blocks[block].targets, graph.frames[graph.blocks[block].frame]);
        let (terms, mut astray) = (&mut self.cx.terms, condition);
        let (keys, passed): (Vec<Condition>, _) = match &instr.op {
            Op::Switch(cases) => {
                (cases.iter().map(|case| terms.within(operands[0], case.0.into(), 1)).collect(), operands)
            }
            Op::Call(Callee::Indirect) => {
                let pointer = terms.join(operands[0], operands[1]);
                let is_at = |&(address, _): &(u64, _)| {
                    let address = terms.constant(address.into(), 64);
                    terms.equal(pointer, address)
                };
                (graph.program.function_pointers.iter().map(is_at).collect(), &operands[2..])
            }
            _ => (vec![Condition::TRUE], operands),
        };
        for (&target, key) in targets.iter().zip(keys) {
            let taken = self.cx.terms.logic.and(astray, key);
            astray = self.cx.terms.logic.without(astray, key);
            let (frame, receivers) = match (&instr.op, target, frame.caller) {
                (Op::Call(_), Target::Block(entry), _) => {
                    (graph.blocks[entry].frame, &graph.function(graph.blocks[entry].frame).parameters[..])
                }
                (Op::Return, _, Some((outer, call))) => (outer, &graph.function(outer).code[call as usize].dst[..]),
                _ => (0, &[][..]),
            };
            for (reg, &value) in receivers.iter().zip(passed) {
                self.write(graph.frames[frame].first_register + reg.0, taken, value);
            }
            self.go(target, taken);
        }
        // The kernel's own return has no target.
        if !targets.is_empty() || instr.op != Op::Return {
            self.go(Target::Nowhere, astray);
        }
    }

    fn special(&mut self, special: Special, condition: Condition) -> Result<Term, Obstacle> {
        Ok(match special {
            Special::ActiveMask => {
                let always = self.cx.terms.word(1);
                self.effect(Kind::Exchange { op: WarpOp::Ballot, has_mask: false }, condition, &[always], 1)?[0]
            }
            Special::LiveMask if self.level == Level::Sass => *self.live_mask.insert(self.cx.terms.unknown_word()),
            Special::LiveMask | Special::ClockLow | Special::ClockHigh => self.cx.terms.unknown_word(),
            _ => self.cx.special(special),
        })
    }

    fn describe(
        &self,
        kind: Kind,
        condition: Condition,
        operands: &[Term],
        result_count: usize,
    ) -> Result<Effect, Obstacle> {
        if operands.iter().any(|&operand| self.cx.terms.depends_on(operand, Dependence::STACK)) {
            return Err(Obstacle::EscapingLocal);
        }
        let operands = operands.iter().map(|&operand| Some(operand).filter(|&it| it != self.cx.undefined)).collect();
        Ok(Effect { kind, condition, operands, result_count, point: self.point })
    }

    fn effect(
        &mut self,
        kind: Kind,
        condition: Condition,
        operands: &[Term],
        result_count: usize,
    ) -> Result<Words, Obstacle> {
        let effect = self.describe(kind, condition, operands, result_count)?;
        self.listener.effects(self.cx, vec![effect]).map(Words::from)
    }
}
