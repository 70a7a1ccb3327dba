//! An integer is divided by zero, or its remainder by zero is taken.
//!
//! A GPU does not trap: the result is unspecified, and the compiler may drop the code that depends on it. The divisor
//! is followed through variables, helpers, template arguments and the arguments of a launch, and is worked out for
//! each thread.
//!
//! ```cuda
//! int period = TILE / 64;  // TILE is 32
//! out[i] = i % period;
//! ```
//!
//! Give the divisor its value first, or test it before the division.

use super::{Issue, Program};
use crate::flow::{Event, Geometry, Term, What, traits_of};
use crate::tree::Operator;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for run in &program.runs {
        for event in &run.events {
            let What::Division { divisor, written } = &event.what else { continue };
            let is_zero = Term::binary(Operator::Equal, divisor.clone(), Term::constant(0));
            let is_certain =
                is_zero.as_constant() == Some(1) || event.guards.iter().any(|guard| guard.condition == is_zero);
            let whom = match &run.geometry {
                _ if is_certain && !run.geometry.as_ref().is_some_and(|geometry| is_unreachable(event, geometry)) => {
                    String::new()
                }
                Some(geometry) if let Some(thread) = thread_with_zero(event, divisor, geometry) => {
                    format!(" in {thread}")
                }
                _ => continue,
            };
            let name = program.unit.sources.quote(written.span, "the divisor");
            let mut issue = Issue::at(event, format!("division by zero: {name} is 0{whom}"));
            if let Some(geometry) = &run.geometry {
                issue = issue.launched(geometry);
            }
            issues.push(issue);
        }
    }
}

/// A launch with a size of zero, for example, reaches nothing behind its bounds test.
fn is_unreachable(event: &Event<'_>, geometry: &Geometry) -> bool {
    let mut scenarios = geometry.certain(traits_of(&event.guards));
    geometry.knows_block()
        && scenarios.all(|scenario| scenario.arrivals(&event.guards).iter().all(|arrival| arrival.is_kept_out()))
}

fn thread_with_zero(event: &Event<'_>, divisor: &Term, geometry: &Geometry) -> Option<String> {
    if divisor.as_constant().is_some() {
        return None;
    }
    geometry.certain(divisor.traits()).find_map(|scenario| {
        let thread = (0..scenario.threads())
            .find(|&thread| scenario.value(divisor, thread) == Some(0) && scenario.may_arrive(&event.guards, thread))?;
        // A block of a guessed size proves nothing about a quotient of that size.
        (geometry.knows_block() || (thread == 0 && !divisor.uses_block_size())).then(|| scenario.name(thread))
    })
}
