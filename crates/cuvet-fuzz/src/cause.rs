//! What a reduced program says of the fault behind it.
//!
//! A compiler cannot be asked why it went wrong. But every operation of a reduced program is needed for the fault,
//! so programs that need the same ones, whatever their types and constants, most likely share a cause.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::program::template::Role;
use crate::program::{Kind, Purpose, Value};
use crate::{Program, Symptom};

/// Operations, and which of them feed or enclose which.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) operations: BTreeSet<String>,
    links: BTreeSet<(String, String)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub(crate) symptom: Symptom,
    pub(crate) shape: Shape,
}

impl Shape {
    pub(crate) fn of(program: &Program) -> Self {
        let (mut shape, mut makers) = (Self::default(), BTreeMap::<u32, Vec<&str>>::new());
        for statement in program.statements() {
            let mut inputs: Vec<&str> = Vec::new();
            let holes = statement.form.holes.iter().zip(&statement.values);
            for ((_, kind), value) in holes.filter(|(hole, _)| hole.0 != Role::Result) {
                let Value::Variable(variable) = value else {
                    inputs.push("constant");
                    continue;
                };
                let own = makers.get(&variable.number).map_or(&[][..], Vec::as_slice);
                // C++ widens a result with a cast where PTX needs an instruction, and the fault is the same.
                if variable.kind != Kind::Bool && variable.kind.bytes() < kind.bytes() && !own.is_empty() {
                    shape.operations.insert("convert".into());
                    shape.links.extend(own.iter().map(|maker| (maker.to_string(), "convert".into())));
                    inputs.push("convert");
                } else {
                    inputs.extend(own);
                }
            }
            if let Purpose::Operation(name) = statement.purpose {
                shape.operations.insert(name.into());
                shape.links.extend(inputs.iter().map(|input| (input.to_string(), name.into())));
                shape.links.extend(statement.bodies.iter().flatten().filter_map(|inner| match inner.purpose {
                    Purpose::Operation(inner) => Some((name.into(), inner.into())),
                    Purpose::Plumbing(_) => None,
                }));
                inputs = vec![name];
            }
            let written = statement.variables(Role::Result).chain(statement.variables(Role::Assigned));
            makers.extend(written.map(|variable| (variable.number, inputs.clone())));
        }
        shape
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.operations.is_subset(&other.operations) && self.links.is_subset(&other.links)
    }

    /// Whether two reduced programs are taken to show one fault.
    pub(crate) fn is_kin(&self, other: &Self) -> bool {
        // What the larger has besides is then what the reduction could not remove.
        let holds = |small: &Self, large: &Self| small.operations.len() > 1 && small.is_within(large);
        self.operations == other.operations || holds(self, other) || holds(other, self)
    }
}
