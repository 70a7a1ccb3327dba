//! The program's own pools: bounds and lifetimes for the pieces that it describes, and a note where it seems to have others.

use std::ops::Range;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Heaps, Kind, Stray};
use cuvet_engine::InstrContext;
use cuvet_report::{Finding, Rule, Stage};

use crate::log::{Log, RawFinding, access_of, bytes};
use crate::{LaunchContext, ProcessShadow};

/// Pools align their pieces as `cudaMalloc` does.
const PIECE_ALIGNMENT: u64 = 256;

/// The rule, and the words that follow "reads" or "writes".
fn fault_of(stray: &Stray) -> (Rule, &'static str) {
    match stray.is_use_after_free() {
        true => (Rule::UseAfterFree, "a piece of a pool after it was freed"),
        false => (Rule::OutOfBounds, "outside its piece of a pool"),
    }
}

/// Where `address` lies relative to `range`, such as "4 bytes before".
pub(crate) fn place_in(range: &Range<u64>, address: u64) -> String {
    match address {
        _ if address < range.start => format!("{} before", bytes(range.start - address)),
        _ if address >= range.end => format!("{} past the end of", bytes(address - range.end)),
        _ => format!("{} into", bytes(address - range.start)),
    }
}

impl ProcessShadow {
    /// Such as ", allocated at main.cu:12", if the site has a line.
    pub(crate) fn done_at(&self, what: &str, site: Option<&CallSite>) -> String {
        let line = site.and_then(|site| self.suppressions.call_location(site));
        line.map(|at| format!(", {what} at {}:{}", at.file.display(), at.line)).unwrap_or_default()
    }

    fn describe_stray(&self, stray: &Stray) -> String {
        let Some(piece) = &stray.piece else { return "the pool has no pieces".into() };
        let history = self.done_at("allocated", Some(&piece.allocated)) + &self.done_at("freed", piece.freed.as_ref());
        let (place, size) = (place_in(&piece.range, stray.address), bytes(piece.range.end - piece.range.start));
        format!("the address is {place} a piece of {size}{history}")
    }

    pub(crate) fn stray_transfer(&self, site: &CallSite, is_copy: bool, write: bool, stray: &Stray) -> Finding {
        let (rule, what) = fault_of(stray);
        let (call, verb) = (if is_copy { "copy" } else { "memset" }, if write { "writes" } else { "reads" });
        let finding = rule.error(format!("a {call} {verb} {what}")).at(self.suppressions.call_location(site));
        rule.advise(finding.with_note(self.describe_stray(stray)))
    }
}

impl LaunchContext<'_> {
    /// `pointer` is the argument from which the instruction's addresses come, and `extent` covers all of them.
    pub(crate) fn check_pieces(
        &self,
        log: &Log,
        cx: &InstrContext,
        heaps: &Heaps,
        pointer: Option<u64>,
        extent: Option<Range<u64>>,
    ) {
        let Some((access, verb)) = access_of(&cx.instr().op) else { return };
        if extent.is_some_and(|all| heaps.holds(all.start) && heaps.stray(all, pointer).is_none()) {
            return;
        }
        let stray = |lane| {
            let address = cx.address(lane)?;
            Some((lane, heaps.stray(address..address.saturating_add(access.bytes.into()), pointer)?))
        };
        let Some((lane, stray)) = cx.lanes().iter().find_map(stray) else { return };
        let (rule, what) = fault_of(&stray);
        log.add(rule, cx, lane, 0, || {
            let label = format!("{verb} {}", bytes(access.bytes.into()));
            RawFinding::new(rule, format!("{verb} {what}"), cx.site(lane), label)
                .note(self.shadow.describe_stray(&stray))
        });
    }

    /// The argument at this offset, if it has eight bytes.
    pub(crate) fn argument(&self, offset: u32) -> Option<u64> {
        Some(u64::from_le_bytes(*self.launch.parameters.get(offset as usize..)?.first_chunk()?))
    }

    /// A note, if the user's kernel is given what look like several pieces of a pool that is not described.
    pub fn undescribed_pool(&self) -> Option<Finding> {
        if self.launch.site.is_in_python() || self.kernels_library().is_some() {
            return None;
        }
        let (memory, heaps) = (&self.launch.memory, self.launch.memory.heaps());
        let parameters = self.launch.facts().parameters.iter().filter(|parameter| parameter.size == 8);
        let mut pointers: Vec<u64> = parameters.filter_map(|parameter| self.argument(parameter.offset)).collect();
        pointers.retain(|&at| at.is_multiple_of(PIECE_ALIGNMENT) && heaps.as_ref().is_none_or(|all| !all.holds(at)));
        pointers.sort_unstable();
        pointers.dedup();
        let shared = |pair: &[u64]| memory.find(pair[0]).filter(|both| both.range().contains(&pair[1]));
        let allocation = pointers.windows(2).filter_map(shared).find(|both| both.kind() != Kind::Variable)?;
        let message =
            "kernels get several pointers into one allocation, so an overrun from one part into the next is not seen";
        let place = self.shadow.allocated_at(&allocation).map(|place| place.with_label("allocated here"));
        let help = "help: if it is a pool, describe its pieces with NVTX's memory annotations";
        Some(Finding::note(Stage::Source, Rule::Coverage, message).at(place).with_note(help))
    }
}
