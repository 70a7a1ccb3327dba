//! Draws a program from a language's tables.
//!
//! Compilers go wrong where they combine neighbouring operations, so a statement usually reads the last result, and
//! often shares operands and constants with those before it.

use std::sync::Arc;

use cuvet_toolchain::Arch;
use fastrand::Rng;

use super::dialect::{Dialect, Flow, Plumbing, Row};
use super::template::{Form, Role, Slot, choose};
use super::{Column, Kind, Language, Program, Purpose, Statement, THREADS, Value, Variable};

const DEEPEST: usize = 3;
/// How many rows are drawn in search of one that can read the last result.
const TRIES: usize = 8;

/// In percent. Each program has its own.
struct Habits {
    constant: u8,
    uniform: u8,
    repeat: u8,
    extra_store: u8,
}

struct Visible {
    variable: Variable,
    is_read: bool,
    /// A loop's counter is not.
    is_assignable: bool,
}

#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    is_diverged: bool,
    /// In a nest that all threads run together, and may run again.
    stays_converged: bool,
}

struct Generator {
    rng: Rng,
    dialect: &'static dyn Dialect,
    program: Program,
    rows: Vec<&'static Row>,
    habits: Habits,
    visible: Vec<Visible>,
    /// Operands and results, the latest last.
    mentions: Vec<(Kind, Value)>,
    forms: Vec<(&'static Row, Arc<Form>)>,
    has_left: bool,
    budget: usize,
}

impl Program {
    /// The same arguments always give the same program.
    pub fn generate(language: Language, arch: Arch, seed: u64) -> Self {
        let (mut rng, dialect) = (Rng::with_seed(seed), language.dialect());
        let mut rows = Vec::new();
        while rows.is_empty() {
            // Few operations make rare neighbours common.
            let kept = [15, 30, 60, 100][rng.usize(..4)];
            for feature in dialect.features() {
                if rng.u8(..100) < feature.share {
                    let usable = feature.rows.iter().filter(|row| row.sm <= arch.number() && rng.u8(..100) < kept);
                    rows.extend(usable.flat_map(|row| std::iter::repeat_n(row, row.weight)));
                }
            }
        }
        let mut one_of = |shares: [u8; 4]| shares[rng.usize(..4)];
        let habits = Habits {
            constant: one_of([15, 35, 50, 70]),
            uniform: one_of([0, 15, 40, 90]),
            repeat: one_of([0, 10, 20, 40]),
            extra_store: one_of([0, 5, 10, 25]),
        };
        let (has_bounds, budget) =
            (rng.u8(..4) == 0, if rng.u8(..8) == 0 { rng.usize(18..40) } else { rng.usize(6..18) });
        let program = Program { has_bounds, ..Program::empty(language) };
        let (visible, mentions, forms) = Default::default();
        let mut generator =
            Generator { rng, dialect, program, rows, habits, visible, mentions, forms, has_left: false, budget };
        let body = generator.body(Place::default(), budget);
        Program { body, ..generator.program }
    }
}

impl Generator {
    fn happens(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// An index below `count`, most likely one of the last.
    fn recent(&mut self, count: usize) -> Option<usize> {
        let back = self.rng.u32(..).leading_zeros() as usize * 2 + self.rng.usize(..2);
        Some(count.checked_sub(1)? - back % count)
    }

    fn body(&mut self, place: Place, length: usize) -> Vec<Statement> {
        let (mut body, outer) = (Vec::new(), self.visible.len());
        for _ in 0..length {
            let Some(left) = self.budget.checked_sub(1) else { break };
            self.budget = left;
            let (row, form) = self.pick_form(place);
            self.add(row, form, place, &mut body);
        }
        let own: Vec<Visible> = self.visible.drain(outer..).collect();
        self.mentions.retain(|(_, value)| own.iter().all(|own| Value::Variable(own.variable) != *value));
        for Visible { variable, is_read, .. } in own {
            if is_read && !self.happens(self.habits.extra_store) {
                continue;
            }
            let target = (place.depth > 0 && self.happens(70)).then(|| self.assignable(variable.kind)).flatten();
            body.push(match target {
                Some(target) => {
                    let values = [target, variable].map(Value::Variable);
                    self.note(variable.kind, values[0], false);
                    self.program.plumbing(Plumbing::Assign, variable.kind, &values, Column::default())
                }
                None => self.program.store(variable),
            });
        }
        body
    }

    fn focus(&self) -> Option<Variable> {
        self.visible.iter().rfind(|visible| !visible.is_read).map(|visible| visible.variable)
    }

    fn holes_for(&self, form: &Form, variable: Variable) -> Vec<usize> {
        let takes = |&(role, kind): &(Role, Kind)| {
            matches!(role, Role::Input | Role::Variable) && self.dialect.reads_as(variable.kind, kind)
        };
        (0..form.holes.len()).filter(|&index| takes(&form.holes[index])).collect()
    }

    fn pick_form(&mut self, place: Place) -> (&'static Row, Arc<Form>) {
        let focus = self.focus().filter(|_| self.happens(85));
        let mut fallback = None;
        for _ in 0..TRIES {
            let earlier = self.happens(self.habits.repeat).then(|| self.recent(self.forms.len())).flatten();
            let (row, form) = match earlier {
                Some(index) => self.forms[index].clone(),
                None => {
                    let row = self.rows[self.rng.usize(..self.rows.len())];
                    (row, self.form_of(row))
                }
            };
            let is_allowed = match row.flow {
                Flow::Converged => !place.is_diverged && !self.has_left,
                Flow::Leaving => !place.stays_converged,
                Flow::Plain | Flow::Diverging => true,
            };
            if !is_allowed || form.bodies > 0 && place.depth == DEEPEST {
                continue;
            }
            if focus.is_none_or(|focus| !self.holes_for(&form, focus).is_empty()) || form.bodies > 0 && self.rng.bool()
            {
                return (row, form);
            }
            fallback = Some((row, form));
        }
        fallback.unwrap_or_else(|| (self.dialect.comparison(), self.form_of(self.dialect.comparison())))
    }

    fn form_of(&mut self, row: &Row) -> Arc<Form> {
        Arc::new(Form::parse(&choose(row.template, &mut self.rng)))
    }

    fn add(&mut self, row: &'static Row, form: Arc<Form>, place: Place, body: &mut Vec<Statement>) {
        let focus = self.focus().and_then(|focus| {
            let holes = self.holes_for(&form, focus);
            Some((self.rng.choice(holes)?, focus))
        });
        let mut values = Vec::new();
        for (index, &(role, kind)) in form.holes.iter().enumerate() {
            values.push(match (role, focus) {
                (_, Some((hole, focus))) if hole == index => Value::Variable(focus),
                (Role::Result, _) => Value::Variable(Variable { number: self.program.take_number(), kind }),
                (Role::Constant, _) => Value::Constant(self.constant(kind)),
                (Role::Input, _) if self.dialect.has_literal(kind) && self.happens(self.habits.constant) => {
                    Value::Constant(self.constant(kind))
                }
                (Role::Assigned, _) => Value::Variable(self.assignable(kind).unwrap_or_else(|| self.input(kind, body))),
                (Role::Input | Role::Variable, _) => {
                    let taken = values.iter().copied().chain(focus.map(|(_, focus)| Value::Variable(focus)));
                    let shunned = if self.happens(90) { taken.collect() } else { Vec::new() };
                    Value::Variable(self.variable(kind, &shunned, place, body))
                }
            });
        }
        let operands = || form.holes.iter().zip(&values);
        for (&(role, kind), &value) in operands().filter(|(hole, _)| hole.0 != Role::Result) {
            self.note(kind, value, role != Role::Assigned);
        }
        for variable in operands().filter(|(hole, _)| hole.0 == Role::Result).filter_map(|(_, new)| new.variable()) {
            self.visible.push(Visible { variable, is_read: false, is_assignable: form.bodies == 0 });
            self.mentions.push((variable.kind, Value::Variable(variable)));
        }
        self.has_left |= row.flow == Flow::Leaving;
        self.forms.push((row, form.clone()));
        let is_diverged = place.is_diverged || row.flow == Flow::Diverging;
        let stays_converged = place.stays_converged || !is_diverged;
        let inner = Place { depth: place.depth + 1, is_diverged, stays_converged };
        let lengths: Vec<usize> = (0..form.bodies).map(|_| self.rng.usize(1..5)).collect();
        body.push(Statement {
            bodies: lengths.into_iter().map(|length| self.body(inner, length)).collect(),
            column: form.slot.map(|slot| self.column(slot)).unwrap_or_default(),
            number: self.program.take_number(),
            purpose: Purpose::Operation(row.operation),
            flow: row.flow,
            form,
            values,
        });
    }

    fn note(&mut self, kind: Kind, value: Value, is_read: bool) {
        self.mentions.push((value.variable().map_or(kind, |variable| variable.kind), value));
        let found = self.visible.iter_mut().find(|visible| Value::Variable(visible.variable) == value);
        found.into_iter().for_each(|visible| visible.is_read = is_read);
    }

    fn mentioned(&mut self, suits: impl Fn(&Self, Kind, Value) -> bool) -> Option<Value> {
        let fitting: Vec<Value> =
            self.mentions.iter().filter(|&&(kind, value)| suits(self, kind, value)).map(|mention| mention.1).collect();
        Some(fitting[self.recent(fitting.len())?])
    }

    fn assignable(&mut self, wanted: Kind) -> Option<Variable> {
        let suits = |this: &Self, kind, value| {
            let is_it = |visible: &Visible| visible.is_assignable && Value::Variable(visible.variable) == value;
            this.dialect.is_alike(kind, wanted) && this.visible.iter().any(is_it)
        };
        self.mentioned(suits)?.variable()
    }

    fn variable(&mut self, wanted: Kind, shunned: &[Value], place: Place, body: &mut Vec<Statement>) -> Variable {
        let suits = |this: &Self, kind, value: Value| {
            value.variable().is_some() && !shunned.contains(&value) && this.dialect.reads_as(kind, wanted)
        };
        let percent = if wanted == Kind::Bool { 45 } else { 70 };
        if let Some(old) = self.happens(percent).then(|| self.mentioned(suits)?.variable()).flatten() {
            return old;
        }
        if wanted == Kind::Bool && self.happens(90) {
            let form = self.form_of(self.dialect.comparison());
            self.add(self.dialect.comparison(), form, place, body);
            return self.visible[self.visible.len() - 1].variable;
        }
        self.input(wanted, body)
    }

    fn input(&mut self, kind: Kind, body: &mut Vec<Statement>) -> Variable {
        let variable = Variable { number: self.program.take_number(), kind };
        let mut values = vec![Value::Variable(variable)];
        let plumbing = if self.happens(self.habits.constant / 3) {
            values.push(Value::Constant(self.constant(kind)));
            Plumbing::Constant
        } else if self.happens(self.habits.uniform) {
            if self.happens(80) { Plumbing::Parameter } else { Plumbing::UniformLoad }
        } else {
            Plumbing::Load
        };
        let mut statement = self.program.plumbing(plumbing, kind, &values, Column::default());
        statement.column = statement.form.slot.map(|slot| self.column(slot)).unwrap_or_default();
        body.push(statement);
        self.visible.push(Visible { variable, is_read: true, is_assignable: true });
        variable
    }

    /// Often one that the program has already, or its neighbour.
    fn constant(&mut self, wanted: Kind) -> u64 {
        let suits = |_: &Self, kind: Kind, value: Value| {
            value.variable().is_none() && (kind == wanted || !kind.is_float() && !wanted.is_float())
        };
        match self.happens(30).then(|| self.mentioned(suits)).flatten() {
            Some(Value::Constant(old)) if wanted.is_float() || self.happens(60) => wanted.truncate(old),
            Some(Value::Constant(old)) => wanted
                .truncate([old.wrapping_add(1), old.wrapping_sub(1), old.wrapping_neg(), !old][self.rng.usize(..4)]),
            _ => wanted.draw(&mut self.rng),
        }
    }

    fn column(&mut self, slot: Slot) -> Column {
        let near: [u64; 4] = std::array::from_fn(|_| self.constant(slot.kind));
        let draw = |_| match self.rng.usize(..16) {
            index @ 0..4 => near[index],
            4..7 if !slot.kind.is_float() => slot.kind.truncate(self.rng.u64(..)),
            _ => slot.kind.draw(&mut self.rng),
        };
        (0..slot.count * if slot.is_uniform { 1 } else { THREADS }).map(draw).collect()
    }
}
