//! Generated kernels, in a form that both languages share and that stays well defined as it is reduced.
//!
//! One block runs. Each thread has a row of memory, in which a statement may have a slot for its input or output.

pub(crate) mod dialect;
mod generate;
mod kind;
mod render;
pub(crate) mod template;

use std::ops::Range;
use std::sync::Arc;

pub use dialect::Language;
use dialect::{Flow, Plumbing};
pub(crate) use kind::Kind;
pub use render::Sample;
pub(crate) use render::{KERNEL, number};
use template::{Form, Role};

pub(crate) const THREADS: usize = 128;
pub(crate) const WARP: usize = 32;

#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) language: Language,
    pub(crate) body: Vec<Statement>,
    /// Whose input the launch has.
    pub(crate) threads: Range<usize>,
    /// Whether the compiler is told the size of the block.
    pub(crate) has_bounds: bool,
    /// Above that of every statement and variable.
    pub(crate) next_number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Variable {
    pub(crate) number: u32,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Variable(Variable),
    Constant(u64),
}

impl Value {
    pub(crate) fn variable(self) -> Option<Variable> {
        if let Self::Variable(variable) = self { Some(variable) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Operation(&'static str),
    Plumbing(Plumbing),
}

/// What a slot holds at the start: so many values for each of [`THREADS`], or none for zeros.
pub(crate) type Column = Arc<[u64]>;

#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub(crate) number: u32,
    pub(crate) purpose: Purpose,
    pub(crate) flow: Flow,
    pub(crate) form: Arc<Form>,
    /// One for each hole.
    pub(crate) values: Vec<Value>,
    pub(crate) column: Column,
    pub(crate) bodies: Vec<Vec<Statement>>,
}

impl Statement {
    pub(crate) fn operands(&self) -> impl Iterator<Item = (Role, Value)> {
        self.form.holes.iter().map(|hole| hole.0).zip(self.values.iter().copied())
    }

    pub(crate) fn variables(&self, wanted: Role) -> impl Iterator<Item = Variable> {
        self.operands().filter(move |(role, _)| *role == wanted).filter_map(|(_, value)| value.variable())
    }

    /// An assignment may keep the old value, so it counts as a read too.
    pub(crate) fn reads(&self) -> impl Iterator<Item = Variable> {
        self.operands().filter(|(role, _)| *role != Role::Result).filter_map(|(_, value)| value.variable())
    }

    pub(crate) fn is(&self, plumbing: Plumbing) -> bool {
        self.purpose == Purpose::Plumbing(plumbing)
    }
}

impl Program {
    pub(crate) fn empty(language: Language) -> Self {
        Self { language, body: Vec::new(), threads: 0..THREADS, has_bounds: false, next_number: 0 }
    }

    pub fn language(&self) -> Language {
        self.language
    }

    /// In the order of the text.
    pub(crate) fn statements(&self) -> Vec<&Statement> {
        fn gather<'a>(body: &'a [Statement], all: &mut Vec<&'a Statement>) {
            for statement in body {
                all.push(statement);
                statement.bodies.iter().for_each(|body| gather(body, all));
            }
        }
        let mut all = Vec::new();
        gather(&self.body, &mut all);
        all
    }

    pub(crate) fn take_number(&mut self) -> u32 {
        self.next_number += 1;
        self.next_number - 1
    }

    /// A statement of `kind`, with `values` in its holes.
    pub(crate) fn plumbing(&mut self, plumbing: Plumbing, kind: Kind, values: &[Value], column: Column) -> Statement {
        Statement {
            number: self.take_number(),
            purpose: Purpose::Plumbing(plumbing),
            flow: Flow::Plain,
            form: Arc::new(Form::parse(&self.language.dialect().plumbing(plumbing, kind))),
            values: values.into(),
            column,
            bodies: Vec::new(),
        }
    }

    pub(crate) fn store(&mut self, variable: Variable) -> Statement {
        self.plumbing(Plumbing::Store, variable.kind, &[Value::Variable(variable)], Column::default())
    }
}
