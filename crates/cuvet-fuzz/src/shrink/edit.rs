//! The steps by which a program gets smaller. Each leaves it well defined.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::dialect::Plumbing;
use crate::program::template::Role;
use crate::program::{Column, Kind, Program, Purpose, Statement, THREADS, Value, Variable};

/// What the variables held, so that a statement can give way to its own results.
#[derive(Default)]
pub(super) struct Observed {
    pub(super) columns: FxHashMap<u32, Column>,
    /// One whose output is wrong.
    pub(super) thread: usize,
}

/// Statements go by their numbers, so an edit still applies after others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Edit {
    /// Drops the other stores and, if `alone`, the other effects too.
    KeepOutput {
        statement: u32,
        alone: bool,
    },
    /// Stores this statement's results in place of the other stores, or of all effects.
    EndAt {
        statement: u32,
        alone: bool,
    },
    /// Loads its results instead.
    Remove(u32),
    /// Makes its results constants.
    Settle(u32),
    /// Its result's readers read one of its inputs.
    Forward {
        statement: u32,
        hole: usize,
    },
    /// Puts one of its bodies in its place.
    Unwrap {
        statement: u32,
        body: usize,
    },
    /// Gives an input a load of its own.
    Detach {
        statement: u32,
        hole: usize,
    },
    /// Makes an input a constant.
    Inline {
        statement: u32,
        hole: usize,
    },
    /// Puts a plainer operation in its place, with the choices that the seed makes.
    Swap {
        statement: u32,
        stand_in: usize,
        seed: u64,
    },
    Unbound,
    Threads(Range<usize>),
}

impl Edit {
    /// The boldest first.
    pub(super) fn all(program: &Program) -> Vec<Self> {
        let mut edits = vec![Self::Unbound];
        for one in program.statements() {
            let (statement, holes) = (one.number, 0..one.values.len());
            edits.extend([Self::Remove(statement), Self::Settle(statement)]);
            edits.extend([true, false].map(|alone| Self::EndAt { statement, alone }));
            edits.extend((0..one.bodies.len()).map(|body| Self::Unwrap { statement, body }));
            edits.extend(holes.flat_map(|hole| {
                [Self::Forward { statement, hole }, Self::Detach { statement, hole }, Self::Inline { statement, hole }]
            }));
        }
        edits.sort_by_key(|edit| match edit {
            Self::Remove(_) | Self::EndAt { .. } | Self::Unwrap { .. } => 0,
            Self::Forward { .. } | Self::Settle(_) => 1,
            _ => 2,
        });
        edits
    }

    /// `None` unless the result is smaller.
    pub(super) fn apply(&self, program: &Program, observed: &Observed) -> Option<Program> {
        let mut editor = Editor { program: program.clone(), observed };
        editor.apply(self)?;
        let mut edited = editor.program;
        edited.drop_dead_code();
        (edited.size() < program.size()).then_some(edited)
    }
}

struct Editor<'a> {
    program: Program,
    observed: &'a Observed,
}

impl Editor<'_> {
    fn apply(&mut self, edit: &Edit) -> Option<()> {
        match *edit {
            Edit::KeepOutput { statement, alone } => self.program.retain(|other| {
                other.number == statement || !(other.is(Plumbing::Store) || alone && other.is_effect())
            }),
            Edit::EndAt { statement: number, alone } => {
                let old = self.find(number).filter(|old| matches!(old.purpose, Purpose::Operation(_)))?;
                self.program.retain(|other| !(other.is(Plumbing::Store) || alone && other.is_effect()));
                let stores: Vec<_> = old.variables(Role::Result).map(|result| self.program.store(result)).collect();
                self.program.replace(number, [self.find(number)?].into_iter().chain(stores).collect());
            }
            Edit::Remove(number) | Edit::Unwrap { statement: number, .. } => {
                let old = self.find(number)?;
                let mut new: Vec<_> = old.variables(Role::Result).map(|result| self.load(result, None)).collect();
                if let Edit::Unwrap { body, .. } = *edit {
                    new.extend(old.bodies[body].iter().cloned());
                }
                self.program.replace(number, new);
            }
            Edit::Settle(number) => {
                let old = self.find(number)?;
                let settle = |result: Variable| {
                    let values = [Value::Variable(result), Value::Constant(self.value(result))];
                    self.program.plumbing(Plumbing::Constant, result.kind, &values, Column::default())
                };
                let new: Vec<_> = old.variables(Role::Result).map(settle).collect();
                (!new.is_empty()).then(|| self.program.replace(number, new))?;
            }
            Edit::Forward { statement, hole } => self.forward(&self.find(statement)?, hole)?,
            Edit::Detach { statement, hole } => {
                let mut old = self.find(statement).filter(|old| matches!(old.purpose, Purpose::Operation(_)))?;
                let (Role::Input | Role::Variable, kind) = old.form.holes[hole] else { return None };
                let kind = old.values[hole].variable().map_or(kind, |variable| variable.kind);
                let own = Variable { number: self.program.take_number(), kind };
                let load = self.load(own, Some(std::mem::replace(&mut old.values[hole], Value::Variable(own))));
                self.program.replace(statement, vec![load, old]);
            }
            Edit::Inline { statement, hole } => {
                let mut old = self.find(statement)?;
                let ((role, kind), variable) = (old.form.holes[hole], old.values[hole].variable()?);
                (role == Role::Input && self.program.language.dialect().has_literal(kind)).then_some(())?;
                let (bits, is_signed) =
                    (self.value(variable), matches!(variable.kind, Kind::Integer { is_signed: true, .. }));
                let widened = if is_signed { variable.kind.sign_extend(bits) as u64 } else { bits };
                old.values[hole] = Value::Constant(kind.truncate(widened));
                self.program.replace(statement, vec![old]);
            }
            Edit::Swap { statement, stand_in, seed } => {
                super::swap::swap(&mut self.program, statement, stand_in, seed)?
            }
            Edit::Unbound => self.program.has_bounds = false,
            Edit::Threads(ref threads) => self.program.threads = threads.clone(),
        }
        Some(())
    }

    fn find(&self, number: u32) -> Option<Statement> {
        self.program.statements().into_iter().find(|statement| statement.number == number).cloned()
    }

    fn value(&self, variable: Variable) -> u64 {
        self.observed.columns.get(&variable.number).map_or(1, |column| column[self.observed.thread])
    }

    /// Gives `variable` what `like`, or else it itself, was seen to hold.
    fn load(&mut self, variable: Variable, like: Option<Value>) -> Statement {
        let column = match like.unwrap_or(Value::Variable(variable)) {
            Value::Constant(bits) => vec![bits; THREADS].into(),
            Value::Variable(old) => self.observed.columns.get(&old.number).cloned().unwrap_or_default(),
        };
        self.program.plumbing(Plumbing::Load, variable.kind, &[Value::Variable(variable)], column)
    }

    fn forward(&mut self, old: &Statement, hole: usize) -> Option<()> {
        let input = old.values[hole].variable().filter(|_| old.form.holes[hole].0 != Role::Result)?;
        let dialect = self.program.language.dialect();
        let fits = |result: &Variable| dialect.reads_as(input.kind, result.kind);
        let result = old.variables(Role::Result).find(fits)?;
        // The input may be a loop's counter, which nothing else may assign to.
        let assigns = |other: &&Statement| other.variables(Role::Assigned).any(|assigned| assigned == result);
        (!self.program.statements().iter().any(assigns)).then_some(())?;
        self.program.each_body(&mut |body| {
            let readers = body.iter_mut().filter(|other| other.number != old.number);
            let reads = readers.flat_map(|other| &mut other.values).filter(|value| value.variable() == Some(result));
            reads.for_each(|value| *value = Value::Variable(input));
        });
        Some(())
    }
}

impl Statement {
    /// Whether it is there only for what it does to memory or to its thread.
    fn is_effect(&self) -> bool {
        self.bodies.is_empty() && self.operands().all(|(role, _)| !matches!(role, Role::Result | Role::Assigned))
    }
}

impl Program {
    /// The innermost first.
    pub(crate) fn each_body(&mut self, visit: &mut impl FnMut(&mut Vec<Statement>)) {
        fn walk(body: &mut Vec<Statement>, visit: &mut impl FnMut(&mut Vec<Statement>)) {
            body.iter_mut().flat_map(|statement| &mut statement.bodies).for_each(|inner| walk(inner, visit));
            visit(body);
        }
        walk(&mut self.body, visit);
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(&Statement) -> bool) {
        self.each_body(&mut |body| body.retain(&keeps));
    }

    pub(super) fn replace(&mut self, number: u32, mut new: Vec<Statement>) {
        self.each_body(&mut |body| {
            if let Some(index) = body.iter().position(|statement| statement.number == number) {
                body.splice(index..=index, new.drain(..));
            }
        });
    }

    fn drop_dead_code(&mut self) {
        let (statements, mut live) = (self.statements(), FxHashSet::default());
        loop {
            let before = live.len();
            for statement in statements.iter().rev() {
                let written = [Role::Result, Role::Assigned].into_iter().flat_map(|role| statement.variables(role));
                let inner = statement.bodies.iter().flatten().map(|inner| inner.number);
                if statement.is_effect() || written.map(|own| own.number).chain(inner).any(|own| live.contains(&own)) {
                    live.extend(statement.reads().map(|read| read.number).chain([statement.number]));
                }
            }
            if live.len() == before {
                break;
            }
        }
        self.retain(|statement| live.contains(&statement.number));
    }

    /// What reduction lowers. A load is the plainest input, so that what is left of the others is needed.
    pub(crate) fn size(&self) -> usize {
        let statements = self.statements();
        let loads = statements.iter().filter(|statement| statement.is(Plumbing::Load));
        let loaded: Vec<Variable> = loads.flat_map(|load| load.variables(Role::Result)).collect();
        let input = |(role, value): (Role, Value)| match (role, value) {
            (Role::Result, _) => 0,
            (_, Value::Constant(_)) => 5,
            (_, Value::Variable(variable)) => 4 * usize::from(!loaded.contains(&variable)),
        };
        let stand_ins = self.language.dialect().stand_ins();
        let rank = |name| stand_ins.iter().position(|row| row.operation == name).unwrap_or(stand_ins.len());
        let of = |statement: &&Statement| match statement.purpose {
            Purpose::Operation(name) => 400 + 30 * rank(name) + statement.operands().map(input).sum::<usize>(),
            Purpose::Plumbing(Plumbing::Load) => 3,
            Purpose::Plumbing(Plumbing::Store | Plumbing::Assign) => 20,
            Purpose::Plumbing(_) => 8,
        };
        (statements.iter().map(of).sum::<usize>() + usize::from(self.has_bounds)) * 2 * THREADS + self.threads.len()
    }
}
