//! Passes that rewrite single instructions. Each keeps every register defined, and dead code goes afterwards.

use std::collections::BTreeMap;
use std::ops::Range;

use cuvet_ptx::syntax::{Class, Instruction, Operand, Type};
use rustc_hash::FxHashMap;

use super::Pass;
use super::launch::Case;
use crate::ptx::{Line, Listing, rename, tidy};

trait Rewrite: Sync {
    const NAME: &'static str;

    /// What the line may become. Each choice is a place, and of several that are taken together the first counts.
    fn choices(line: &Line) -> Vec<String>;
}

fn all_choices<R: Rewrite>(listing: &Listing) -> Vec<(u32, String)> {
    listing.lines().iter().flat_map(|line| R::choices(line).into_iter().map(|text| (line.number, text))).collect()
}

impl<R: Rewrite> Pass<Case> for R {
    fn name(&self) -> &'static str {
        R::NAME
    }

    fn count(&self, case: &Case) -> usize {
        Listing::new(&case.ptx).map_or(0, |listing| all_choices::<R>(&listing).len())
    }

    fn apply(&self, case: &Case, places: Range<usize>) -> Option<Case> {
        let listing = Listing::new(&case.ptx).ok()?;
        let edits = all_choices::<R>(&listing).get(places)?.iter().rev().cloned().collect();
        Some(Case { ptx: tidy(&listing.edited(&edits), &case.launch.kernel).ok()?, launch: case.launch.clone() })
    }
}

/// A line whose place is taken by a constant or a copy has nothing left to lose.
fn is_plain_move(line: &Line) -> bool {
    let is_plain = |operand: &Operand| match operand {
        Operand::Name(_) => !line.inputs.is_empty(),
        _ => matches!(operand, Operand::Integer(_) | Operand::Single(_) | Operand::Double(_)),
    };
    line.instruction.opcode == "mov"
        && line.results.len() == 1
        && line.instruction.operands.get(1).is_some_and(is_plain)
}

fn copy((name, ty): (&str, Type), value: &str) -> Option<String> {
    Some(format!("mov.{} {name}, {value};", Line::suffix(ty)?))
}

/// Removes a store, a branch, a barrier or a call.
pub(super) struct Delete;

impl Rewrite for Delete {
    const NAME: &'static str = "fewer effects";

    fn choices(line: &Line) -> Vec<String> {
        Vec::from_iter((line.results.is_empty() && line.instruction.opcode != "ret").then(String::new))
    }
}

/// Makes a result zero.
pub(super) struct Settle;

impl Rewrite for Settle {
    const NAME: &'static str = "constant results";

    fn choices(line: &Line) -> Vec<String> {
        let zeros: Option<String> = line.results.iter().map(|&result| copy(result, "0")).collect();
        Vec::from_iter(zeros.filter(|text| !text.is_empty() && !is_plain_move(line)))
    }
}

/// Uses one of an instruction's inputs as its result.
pub(super) struct Forward;

impl Rewrite for Forward {
    const NAME: &'static str = "forwarded inputs";

    fn choices(line: &Line) -> Vec<String> {
        let (&[result], false) = (&line.results[..], is_plain_move(line)) else { return Vec::new() };
        let is_predicate = |ty: Type| ty.class == Class::Predicate;
        let fits = |ty: Type| ty.bytes() == result.1.bytes() && is_predicate(ty) == is_predicate(result.1);
        line.inputs.iter().filter(|input| fits(input.1)).filter_map(|input| copy(result, input.0)).collect()
    }
}

/// Removes a copy, and has its readers read what it copied.
pub(super) struct Propagate;

impl Propagate {
    /// Those whose result nothing else writes.
    fn copies<'a>(lines: &'a [Line]) -> Vec<&'a Line<'a>> {
        let mut writes = FxHashMap::<_, u32>::default();
        for line in lines {
            line.results.iter().for_each(|result| *writes.entry((line.function, result.0)).or_default() += 1);
        }
        lines.iter().filter(|line| is_plain_move(line) && writes[&(line.function, line.results[0].0)] == 1).collect()
    }
}

impl Pass<Case> for Propagate {
    fn name(&self) -> &'static str {
        "fewer copies"
    }

    fn count(&self, case: &Case) -> usize {
        Listing::new(&case.ptx).map_or(0, |listing| Self::copies(&listing.lines()).len())
    }

    fn apply(&self, case: &Case, places: Range<usize>) -> Option<Case> {
        let listing = Listing::new(&case.ptx).ok()?;
        let (lines, mut values, mut edits) = (listing.lines(), FxHashMap::default(), BTreeMap::new());
        for copy in Self::copies(&lines).get(places)? {
            let value = copy.instruction.operands[1].to_string();
            let value = values.get(&(copy.function, value.clone())).cloned().unwrap_or(value);
            values.insert((copy.function, copy.results[0].0.to_owned()), value);
            edits.insert(copy.number, String::new());
        }
        for line in &lines {
            let value = |name: &str| values.get(&(line.function, name.to_owned())).cloned();
            edits.entry(line.number).or_insert_with(|| rename(&line.instruction.to_string(), value));
        }
        Some(Case { ptx: tidy(&listing.edited(&edits), &case.launch.kernel).ok()?, launch: case.launch.clone() })
    }
}

/// Always takes a branch, or executes a guarded instruction.
pub(super) struct Unguard;

impl Rewrite for Unguard {
    const NAME: &'static str = "fewer guards";

    fn choices(line: &Line) -> Vec<String> {
        Vec::from_iter(
            line.instruction.guard.map(|_| Instruction { guard: None, ..line.instruction.clone() }.to_string()),
        )
    }
}
