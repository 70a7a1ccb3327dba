//! Puts plainer operations in place of a reduced program's own.
//!
//! One fault often shows through many operations: a wrongly extended value spoils whatever reads it. Where the
//! plainest will do as well, all those programs become the same one, and so the same finding.

use std::sync::Arc;

use fastrand::Rng;

use super::edit::Edit;
use crate::Program;
use crate::program::dialect::{Flow, Plumbing};
use crate::program::template::{Form, Role, choose};
use crate::program::{Column, Purpose, Statement, THREADS, Value, Variable};

/// A program with more operations than this is too far from any other to meet it.
const MAX_OPERATIONS: usize = 6;
/// How many forms of each stand-in are tried at each place, and how many are drawn to find them.
const FORMS: usize = 4;
const DRAWS: u64 = 40;

/// The plainest first.
pub(super) fn all(program: &Program) -> Vec<Edit> {
    let statements = program.statements().into_iter().filter(|one| matches!(one.purpose, Purpose::Operation(_)));
    let places: Vec<u32> = statements.map(|statement| statement.number).collect();
    let mut edits = Vec::new();
    for stand_in in
        (0..program.language.dialect().stand_ins().len()).filter(|_| (2..=MAX_OPERATIONS).contains(&places.len()))
    {
        for &statement in places.iter().rev() {
            let fitting = (0..DRAWS).filter(|&seed| swap(&mut program.clone(), statement, stand_in, seed).is_some());
            edits.extend(fitting.take(FORMS).map(|seed| Edit::Swap { statement, stand_in, seed }));
        }
    }
    edits
}

pub(super) fn swap(program: &mut Program, number: u32, stand_in: usize, seed: u64) -> Option<()> {
    let (dialect, mut rng) = (program.language.dialect(), Rng::with_seed(seed));
    let row = &dialect.stand_ins()[stand_in];
    let form = Form::parse(&choose(row.template, &mut rng));
    let statements = program.statements();
    let old = (*statements.iter().find(|old| old.number == number && old.bodies.is_empty())?).clone();
    let is_read = |variable: &Variable| {
        let mut readers = statements.iter().filter(|other| !other.is(Plumbing::Store));
        readers.any(|other| other.reads().any(|read| read == *variable))
    };
    // What other operations read must still be made; what is only stored may change its type.
    let needed: Vec<Variable> = old.variables(Role::Result).filter(is_read).collect();
    let is_loaded =
        |value: &Value| statements.iter().any(|other| other.is(Plumbing::Load) && other.values.first() == Some(value));
    let inputs = old.operands().filter(|(role, _)| *role != Role::Result).map(|(_, value)| value);
    let (mut loaded, mut computed): (Vec<Value>, Vec<Value>) = inputs.partition(is_loaded);
    rng.shuffle(&mut loaded);
    rng.shuffle(&mut computed);
    let (mut new, mut values, mut stored) = (Vec::new(), Vec::new(), None);
    for &(role, kind) in &form.holes {
        let fresh = Variable { number: program.take_number(), kind };
        let take = |pool: &mut Vec<Value>| {
            let fits = |value: &Value| match value {
                Value::Variable(variable) => dialect.reads_as(variable.kind, kind),
                Value::Constant(bits) => dialect.has_literal(kind) && !kind.is_float() && kind.truncate(*bits) == *bits,
            };
            pool.iter().position(fits).map(|index| pool.remove(index))
        };
        values.push(match (role, &needed[..]) {
            (Role::Result, []) => Value::Variable(*stored.insert(fresh)),
            (Role::Result, &[only]) => Value::Variable(Some(only).filter(|only| dialect.is_alike(only.kind, kind))?),
            (Role::Result, _) => return None,
            _ => take(&mut computed).or_else(|| take(&mut loaded)).unwrap_or_else(|| {
                let column = (0..THREADS).map(|_| kind.draw(&mut rng)).collect();
                new.push(program.plumbing(Plumbing::Load, kind, &[Value::Variable(fresh)], column));
                Value::Variable(fresh)
            }),
        });
    }
    // It has to stand where the old one did in the flow of data.
    (new.len() + 1 < form.holes.len() && computed.iter().all(|value| value.variable().is_none())).then_some(())?;
    let (purpose, form, column) = (Purpose::Operation(row.operation), Arc::new(form), Column::default());
    new.push(Statement { number, purpose, flow: Flow::Plain, form, values, column, bodies: Vec::new() });
    new.extend(stored.map(|result| program.store(result)));
    let is_gone = |variable| old.variables(Role::Result).any(|result| result == variable && !needed.contains(&result));
    program.retain(|other| !(other.is(Plumbing::Store) && other.reads().any(is_gone)));
    program.replace(number, new);
    Some(())
}
