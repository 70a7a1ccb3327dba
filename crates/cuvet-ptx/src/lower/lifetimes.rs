//! Finds the variables that are declared in a loop's body, and so have no value at the start of each turn.
//!
//! A loop is taken as it stands in the text: from a label to the last branch back to it. Each loop statement starts with a
//! branch that has the scope around it, so a scope that starts within a loop is one of its body. A `goto` has no such branch
//! before its label, so a scope that starts with a label has to end within the loop too.

use std::collections::BTreeMap;
use std::ops::Range;

use super::blocks::Blocks;
use super::frame::{Frame, Home};
use super::scopes::{Meaning, Scopes};
use crate::syntax::{Statement, StatementKind};
use crate::{Module, ScopedLocal};

/// By the block that heads their innermost loop, the bytes of the frame that such variables have.
pub(super) fn ending_at_headers(
    (module, statements): (&Module, &[Statement]),
    (scopes, frame): (&Scopes, &Frame),
    (blocks, successors): (&Blocks, &[Vec<usize>]),
) -> BTreeMap<usize, Vec<Range<u32>>> {
    let mut last_branches = BTreeMap::new();
    for (block, targets) in successors.iter().enumerate() {
        let headers = targets.iter().filter(|&&target| target <= block);
        last_branches.extend(headers.map(|&header| (header, blocks.all[block].statements.end)));
    }
    let place = |label: &str| match scopes.find(label, 0)? {
        Meaning::Label(statement) => Some(statement),
        _ => None,
    };
    let header_of = |variable: &ScopedLocal| {
        let (start, end) = (place(&variable.labels[0])?, place(&variable.labels[1])?);
        let first = (start..end).find(|&at| matches!(statements[at].kind, StatementKind::Instruction(_)))?;
        let starts_with_label = variable.goto_targets.iter().any(|label| place(label).is_none_or(|at| at < first));
        let inside = if starts_with_label { end } else { start };
        let holds =
            |&(&header, &last): &(&usize, &usize)| blocks.all[header].statements.start <= start && inside < last;
        last_branches.iter().rfind(holds).map(|(&header, _)| header)
    };
    let mut ending: BTreeMap<usize, Vec<Range<u32>>> = BTreeMap::new();
    for (local, &home) in scopes.locals.iter().zip(&frame.homes) {
        let Home::Stack(offset) = home else { continue };
        let is_inside = |variable: &&ScopedLocal| u64::from(variable.bytes.end) <= local.declaration.size();
        for variable in module.scoped_locals(&local.declaration.name).iter().filter(is_inside) {
            let Some(header) = header_of(variable) else { continue };
            let (ranges, Range { start, end }) = (ending.entry(header).or_default(), variable.bytes.clone());
            match ranges.last_mut() {
                Some(last) if last.end == offset + start => last.end = offset + end,
                _ => ranges.push(offset + start..offset + end),
            }
        }
    }
    ending
}
