//! Loops, which are unrolled or else run for one arbitrary turn.

use cuvet_ir::{Op, ValueKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Thread;
use super::registers::{Content, History, STACK_WORDS};
use crate::Obstacle;
use crate::effect::Kind;
use crate::graph::{Element, Loop, Target};
use crate::terms::{Condition, Dependence, Term};

/// How many turns are unrolled that no thread can avoid.
const MAX_FIXED_TURNS: u32 = 130;

/// A loop's header, and the turn of each unrolled loop around it.
pub(crate) type LoopKey = (usize, Vec<u32>);

#[derive(Clone, Default)]
pub(crate) struct Strategy {
    /// The headers of the loops that run for one arbitrary turn.
    pub(crate) inductive: FxHashSet<usize>,
    /// For some of those, the place in the body at which a turn is taken to start. What is before it runs once more.
    pub(crate) rotations: FxHashMap<usize, usize>,
    /// How many turns of the others are unrolled, among those at which a thread may leave.
    pub(crate) turns: u32,
    /// The induction variables, by their loop and each of their registers.
    pub(crate) steps: FxHashMap<(LoopKey, u32), Step>,
}

/// What each turn adds to a register, or to a pair of them.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub(crate) low: u32,
    pub(crate) high: Option<u32>,
    pub(crate) amount: Term,
}

pub(crate) struct LoopRun {
    pub(crate) number: usize,
    pub(crate) key: LoopKey,
    pub(crate) entered: Condition,
    pub(crate) repeats: Condition,
    /// How many turns have gone before, in 64 bits.
    pub(crate) counter: Term,
    /// Only those that are read.
    pub(crate) variables: Vec<Variable>,
    before: FxHashMap<u32, History>,
    predicates: FxHashSet<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Variable {
    pub(crate) register: u32,
    pub(crate) is_predicate: bool,
    pub(crate) initial: Term,
    /// At the start of this turn, and of the next.
    pub(crate) value: Term,
    pub(crate) next: Term,
    /// For an induction variable, what `next` must be.
    pub(crate) stepped: Option<Term>,
}

impl Thread<'_, '_> {
    pub(super) fn cycle(&mut self, cycle: &Loop) -> Result<(), Obstacle> {
        if cycle.blocks.iter().all(|&block| self.arrivals[block] == Condition::FALSE) {
            Ok(())
        } else if self.strategy.inductive.contains(&cycle.header) {
            self.arbitrary_turn(cycle)
        } else {
            self.unroll(cycle)
        }
    }

    /// Gives the condition on which the thread goes round again.
    fn turn(&mut self, cycle: &Loop) -> Result<Condition, Obstacle> {
        self.block(cycle.header)?;
        self.elements(&cycle.body)?;
        Ok(std::mem::replace(&mut self.arrivals[cycle.header], Condition::FALSE))
    }

    fn unroll(&mut self, cycle: &Loop) -> Result<(), Obstacle> {
        let mut open_turns = 0;
        for turn in 0.. {
            let entered = self.arrivals[cycle.header];
            self.turns.push(turn);
            let again = self.turn(cycle)?;
            self.turns.pop();
            // A thread that an inner loop has dropped has not left this one.
            let staying = self.cx.terms.logic.or(again, self.run.beyond_bounds);
            open_turns += u32::from(!self.cx.terms.logic.implies(entered, staying));
            if again == Condition::FALSE || self.listener.is_excluded(self.cx, again, true) {
                break;
            } else if open_turns >= self.strategy.turns || turn >= MAX_FIXED_TURNS {
                self.run.unfinished.insert(cycle.header);
                self.run.beyond_bounds = self.cx.terms.logic.or(self.run.beyond_bounds, again);
                // What such a thread does next is of no account, and conditions stay simple if it leaves with the rest.
                self.graph.only_exit(cycle).into_iter().for_each(|exit| self.go(Target::Block(exit), again));
                break;
            }
            self.go(Target::Block(cycle.header), again);
        }
        Ok(())
    }

    fn arbitrary_turn(&mut self, cycle: &Loop) -> Result<(), Obstacle> {
        if cycle.blocks[1..].iter().any(|&block| self.arrivals[block] != Condition::FALSE) {
            return Err(Obstacle::Unsupported("a loop with several entries".into()));
        }
        let (early, late) = cycle.body.split_at(self.strategy.rotations.get(&cycle.header).copied().unwrap_or(0));
        let start = match late.first().filter(|_| self.strategy.rotations.contains_key(&cycle.header)) {
            Some(&Element::Block(start)) => {
                self.block(cycle.header).and_then(|()| self.elements(early)).map(|()| start)?
            }
            _ => cycle.header,
        };
        if self.arrivals[start] == Condition::FALSE {
            return Ok(());
        }
        let (graph, number, entered) = (self.graph, self.run.loops.len(), self.arrivals[start]);
        let header = &graph.blocks[start];
        let (point, changes) = ((graph.frames[header.frame].function, header.code.start), graph.changes_of(cycle));
        self.point = point;
        let counter = self.effect(Kind::LoopEntry(number, changes), entered, &[], 1)?[0];
        let (mut before, mut predicates) = (FxHashMap::default(), FxHashSet::default());
        for &block in &cycle.blocks {
            let frame = graph.blocks[block].frame;
            let (function, first_register) = (graph.function(frame), graph.frames[frame].first_register);
            // A callee's registers do not outlive its call, except in SASS, where they are the caller's.
            let code = graph.code_of(block).iter().filter(|instr| !matches!(instr.op, Op::Converge(_)));
            for (reg, variable) in code.flat_map(|instr| &instr.dst).map(|&reg| (reg, function.variable_of(reg))) {
                let register = first_register + reg.0;
                before.insert(register, self.registers.latest[register as usize]);
                predicates.extend(variable.is_some_and(|it| it.kind == ValueKind::Predicate).then_some(register));
            }
        }
        let stack = graph.register_count..graph.register_count + if changes.local { STACK_WORDS } else { 0 };
        before.extend(stack.map(|register| (register, self.registers.latest[register as usize])));
        before.keys().for_each(|&register| self.put(register, entered, Content::Header(number)));
        let (key, repeats) = ((cycle.header, self.turns.clone()), Condition::FALSE);
        self.run.loops.push(LoopRun {
            number,
            key,
            entered,
            repeats,
            counter,
            variables: Vec::new(),
            before,
            predicates,
        });
        self.run.loops[number].repeats = if start == cycle.header {
            self.turn(cycle)?
        } else {
            // The inner loops of the early part run a second time, and need keys of their own.
            self.turns.push(0);
            self.elements(late).and_then(|()| self.block(cycle.header)).and_then(|()| self.elements(early))?;
            self.turns.pop();
            std::mem::replace(&mut self.arrivals[start], Condition::FALSE)
        };
        self.point = point;
        self.effect(Kind::LoopTurn(number), self.run.loops[number].repeats, &[], 0).map(drop)
    }

    fn initial_value(&mut self, number: usize, register: u32) -> Term {
        let run = &self.run.loops[number];
        self.read_from(run.before[&register], register, run.entered)
    }

    pub(super) fn header_value(&mut self, number: usize, register: u32) -> Term {
        let run = &self.run.loops[number];
        if let Some(variable) = run.variables.iter().find(|variable| variable.register == register) {
            return variable.value;
        }
        let (step, is_predicate) =
            (self.strategy.steps.get(&(run.key.clone(), register)), run.predicates.contains(&register));
        let initial = self.initial_value(number, register);
        let mut variable = Variable { register, is_predicate, initial, value: initial, next: initial, stepped: None };
        if let Some(step) = step {
            let [value, stepped] = self.stepped_values(number, step, register);
            (variable.value, variable.stepped) = (value, Some(stepped));
        } else {
            variable.value = self.listener.header_value(self.cx, &self.run.loops[number], &variable);
        }
        self.run.loops[number].variables.push(variable);
        variable.value
    }

    /// In this turn and the next.
    fn stepped_values(&mut self, number: usize, step: &Step, register: u32) -> [Term; 2] {
        let (low, high) =
            (self.initial_value(number, step.low), step.high.map(|high| self.initial_value(number, high)));
        let terms = &mut self.cx.terms;
        let start = high.map_or(low, |high| terms.join(low, high));
        let counter = terms.slice(self.run.loops[number].counter, 0, terms.width(start));
        let added = terms.binary(crate::terms::Operator::Mul, counter, step.amount);
        let now = terms.add(start, added);
        [now, terms.add(now, step.amount)]
            .map(|value| terms.slice(value, if register == step.low { 0 } else { 32 }, 32))
    }

    /// Finds the value that each variable has for the next turn. That may show more variables.
    pub(super) fn close_loops(&mut self) {
        let mut closed = vec![0; self.run.loops.len()];
        while let Some(number) =
            (0..closed.len()).find(|&number| closed[number] < self.run.loops[number].variables.len())
        {
            let (run, index) = (&self.run.loops[number], closed[number]);
            let next = self.read(run.variables[index].register, run.repeats);
            // The address of a local variable would be lost from sight in an unknown.
            let variable = &mut self.run.loops[number].variables[index];
            let is_local =
                [variable.initial, next].iter().any(|&term| self.cx.terms.depends_on(term, Dependence::STACK));
            self.run.loses_local |= is_local && variable.stepped.is_none();
            (variable.next, closed[number]) = (next, index + 1);
        }
    }
}
