//! Copies to the host of results that nothing wrote.
//!
//! The host's use of them is not seen, so this leaves alone what a correct program may copy and ignore: padding, and the
//! rest of a buffer whose stores [depend on data](crate::selective).

use std::cmp::Reverse;
use std::ops::Range;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Kind, Memory};
use cuvet_device::{Extent, Region};
use cuvet_report::{Finding, Rule, Severity};

use super::ProcessShadow;
use crate::log::bytes;

/// No type, row or part of a buffer is aligned to more than `cudaMalloc` gives.
const WIDEST_ALIGNMENT: u64 = 512;
const WIDEST_SCALAR: u64 = 8;

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// The longest of the `holes` in `row` that is no padding. Padding comes again in each record or row, or else is shorter
/// than the alignment of what follows it. At the end, that is a record's, for which the `widest_store` stands.
fn unexplained<'h>(holes: &'h [Range<u64>], row: &Range<u64>, widest_store: u64) -> Option<&'h Range<u64>> {
    let is_inner = |hole: &&Range<u64>| row.start < hole.start && hole.end < row.end;
    let inner = holes.iter().filter(is_inner).max_by_key(|hole| length(hole));
    let stands_out = |hole: &&Range<u64>| {
        let alignment = (1 << hole.end.trailing_zeros()).min(WIDEST_ALIGNMENT);
        length(hole) >= alignment && holes.iter().all(|other| other == *hole || 2 * length(other) < length(hole))
    };
    let outer = [holes.first(), holes.last()].into_iter().flatten().filter(|hole| !is_inner(hole)).filter(|hole| {
        let is_tail_padding = row.start < hole.start && length(hole) < widest_store.min(WIDEST_SCALAR);
        !is_tail_padding && inner.is_none_or(|inner| length(inner) < length(hole))
    });
    outer.chain(inner.filter(stands_out)).min_by_key(|hole| Reverse(length(hole)))
}

impl ProcessShadow {
    pub(super) fn check_read_back(
        &self,
        memory: &Memory,
        call: &CallSite,
        [to, from]: [Region; 2],
        extent: Extent,
    ) -> Option<Finding> {
        let is_hosts = |region: Region| {
            memory.find(region.address).is_none_or(|found| matches!(found.kind(), Kind::Pinned | Kind::Registered))
        };
        let source = self.shadow_at(from.address).filter(|source| !source.is_all_written())?;
        (is_hosts(to) && !is_hosts(from) && !source.is_being_written()).then_some(())?;
        let extent = if from.span(extent) == extent.bytes() { Extent::line(extent.bytes()) } else { extent };
        let rows = || from.rows(extent).map(|row| row..row + extent.width);
        let (rule, here) = (Rule::UninitializedGlobal, || self.suppressions.call_location(call));
        let (mut finding, address) = match rows().find_map(|row| source.uncleared_flags(row)) {
            Some((address, word)) => {
                let finding = rule
                    .error("a copy to the host takes flags that nothing has cleared")
                    .at(word.place.map(|place| (*place).clone().with_label("this leaves the other bits as they were")))
                    .at(here().map(|here| here.with_label("they are copied here")));
                (finding, address)
            }
            None => {
                let widest_store = source.widest_unselective_store()?;
                let hole =
                    rows().find_map(|row| unexplained(&source.holes(row.clone()), &row, widest_store).cloned())?;
                let finding =
                    rule.error(format!("a copy to the host takes {} that nothing has written", bytes(length(&hole))));
                (Finding { severity: Severity::Warning, ..finding.at(here()) }, hole.start)
            }
        };
        finding.notes.extend(self.whereabouts(address));
        Some(match finding.is_error() {
            true => rule.advise(finding),
            false => finding
                .with_note("help: check the size of the grid and the kernel's bounds, or copy only what it writes"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(size: u64, widest_store: u64, is_hole: impl Fn(u64) -> bool) -> Option<Range<u64>> {
        const START: u64 = 1 << 20;
        let offsets: Vec<u64> = (0..size).filter(|&at| is_hole(at)).collect();
        let runs = offsets.chunk_by(|a, b| a + 1 == *b);
        let holes: Vec<_> = runs.map(|run| START + run[0]..START + run[0] + run.len() as u64).collect();
        unexplained(&holes, &(START..START + size), widest_store).map(|hole| hole.start - START..hole.end - START)
    }

    #[test]
    fn padding_and_deliberate_shapes_are_left_alone() {
        assert_eq!(found(16, 8, |at| at >= 12), None);
        assert_eq!(found(16, 8, |at| (1..8).contains(&at)), None);
        assert_eq!(found(2048, 4, |at| at % 512 >= 100), None);
        assert_eq!(found(1024, 4, |at| at % 64 / 4 > at / 64), None);
    }

    #[test]
    fn missing_elements_stand_out_from_padding() {
        assert_eq!(found(32, 4, |at| at >= 28), Some(28..32));
        assert_eq!(found(32, 4, |at| at < 4), Some(0..4));
        assert_eq!(found(2, 8, |_| true), Some(0..2));
        assert_eq!(found(160, 8, |at| at % 16 >= 12 || at >= 144), Some(140..160));
        assert_eq!(found(4096, 4, |at| at / 1024 == 1), Some(1024..2048));
    }
}
