//! Follows what the stand-ins for NVIDIA's math libraries read and write.
//!
//! A call is one operation of its stream, and each finding stands at the caller's line under the call's name.

use std::collections::BTreeMap;
use std::ops::Range;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Denial, Memory};
use cuvet_device::{OperandAccess, OperandFault, Usage};
use cuvet_report::{Finding, Rule};

use super::ProcessShadow;
use super::byte_set::ByteSet;
use super::history::{Access, Role};
use super::values::Values;

/// Each span, with the number of the operand's bytes that come before it.
fn placed(access: &OperandAccess) -> impl Iterator<Item = (Range<u64>, u64)> {
    access.spans.iter().scan(0, |before, span| {
        let offset = std::mem::replace(before, *before + (span.end - span.start));
        Some((span.clone(), offset))
    })
}

fn set_of(spans: impl Iterator<Item = Range<u64>>) -> ByteSet {
    let mut spans: Vec<_> = spans.collect();
    spans.sort_unstable_by_key(|span| span.start);
    spans.into_iter().collect()
}

/// One access for each allocation and role, since a batch has many small operands in the same allocation.
pub(super) fn stream_accesses(memory: &Memory, accesses: &[OperandAccess], max_kept_values: u64) -> Vec<Access> {
    type Group = (Vec<Range<u64>>, Vec<(u64, usize)>, Vec<u8>);
    let keeps_values = accesses.iter().map(|access| access.bytes.len() as u64).sum::<u64>() <= max_kept_values;
    let mut groups: BTreeMap<(u64, Role), Group> = BTreeMap::new();
    for access in accesses {
        let role = if access.usage.writes() { Role::Write } else { Role::Read };
        for (span, offset) in placed(access) {
            for (allocation, piece) in memory.pieces(span.start, span.end - span.start).unwrap_or_default() {
                let (spans, starts, bytes) = groups.entry((allocation.address(), role)).or_default();
                if keeps_values && role == Role::Write {
                    let [from, to] = [piece.start, piece.end].map(|address| (offset + address - span.start) as usize);
                    starts.push((piece.start, bytes.len()));
                    bytes.extend(&access.bytes[from..to]);
                }
                spans.push(piece);
            }
        }
    }
    let access = |((allocation, role), (spans, mut starts, bytes)): (_, Group)| {
        starts.sort_unstable();
        let values = (!bytes.is_empty()).then_some(Values::Spans { starts, bytes });
        Access { values, ..Access::new(allocation, role, set_of(spans.into_iter())) }
    };
    groups.into_iter().map(access).collect()
}

impl ProcessShadow {
    pub(super) fn follow_library(&self, site: &CallSite, call: &str, accesses: &[OperandAccess]) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.overlap(site, call, accesses));
        let mut unwritten: Vec<Vec<Range<u64>>> = Vec::new();
        for access in accesses {
            let holes = if access.usage.writes() { Vec::new() } else { self.holes_in(access) };
            match (access.usage, holes.first()) {
                (Usage::Read | Usage::ReadApart, Some(hole)) if findings.is_empty() => {
                    let message = format!("{call} reads a part of {} that nothing has written", access.operand);
                    let address = addresses_of(access, std::slice::from_ref(hole))[0].start;
                    let finding = self.about_operand(Rule::UninitializedGlobal, message, site, address);
                    findings.push(Rule::UninitializedGlobal.advise(finding));
                }
                (Usage::Write, _) => self.note_written(access, &[]),
                (Usage::CopyOf(source), _) => self.note_written(access, &unwritten[source]),
                _ => {}
            }
            unwritten.push(holes);
        }
        findings
    }

    /// The operand's bytes that nothing has written, counted from its first.
    fn holes_in(&self, access: &OperandAccess) -> Vec<Range<u64>> {
        let mut holes = Vec::new();
        for (span, offset) in placed(access) {
            let mut next = span.start;
            // A span may run on into the next mapping.
            while let Some(shadow) = (next < span.end).then(|| self.shadow_at(next)).flatten() {
                let found = shadow.holes(next..span.end).into_iter();
                holes.extend(found.map(|hole| hole.start - span.start + offset..hole.end - span.start + offset));
                next = shadow.range.end;
            }
        }
        holes
    }

    fn note_written(&self, access: &OperandAccess, holes: &[Range<u64>]) {
        access.spans.iter().for_each(|span| self.copy(span.start, None, span.end - span.start));
        // The call's own description leaves the gaps between its spans, so a copy to the host may well take them.
        if let Some(shadow) = access.spans.get(1).and_then(|span| self.shadow_at(span.start)) {
            shadow.note_store(1, true);
        }
        for hole in addresses_of(access, holes) {
            let shadow = self.shadow_at(hole.start).filter(|shadow| shadow.can_stay_unwritten(hole.start));
            shadow.iter().for_each(|shadow| shadow.set(hole.clone(), false));
        }
    }

    fn overlap(&self, site: &CallSite, call: &str, accesses: &[OperandAccess]) -> Option<Finding> {
        let inputs = || accesses.iter().filter(|access| access.usage == Usage::ReadApart);
        let outputs = || accesses.iter().filter(|access| access.usage.writes());
        inputs().next()?;
        let read = set_of(inputs().flat_map(|access| access.spans.iter().cloned()));
        let address = read.find_common(&set_of(outputs().flat_map(|access| access.spans.iter().cloned())), |_| true)?;
        let holds = |access: &&OperandAccess| access.spans.iter().any(|span| span.contains(&address));
        let (input, output) = (inputs().find(holds)?.operand, outputs().find(holds)?.operand);
        let message = format!("{call} writes {output} over {input}, which it reads at the same time");
        let finding = self.about_operand(Rule::GlobalRace, message, site, address);
        Some(finding.with_note("help: give the result a buffer of its own"))
    }

    fn about_operand(&self, rule: Rule, message: String, site: &CallSite, address: u64) -> Finding {
        let mut finding = rule.error(message).at(self.suppressions.call_location(site));
        finding.notes.extend(self.whereabouts(address));
        finding
    }

    pub(super) fn operand_fault(&self, site: &CallSite, call: &str, operand: &str, fault: &OperandFault) -> Finding {
        let about = |rule: Rule, message: String, address: u64| self.about_operand(rule, message, site, address);
        let advised = |rule: Rule, message: String, address: u64| rule.advise(about(rule, message, address));
        match *fault {
            OperandFault::OutOfBounds { address, write, ref layout } => {
                let uses = format!("{call} {} {operand}", if write { "writes" } else { "reads" });
                match self.diagnose(address) {
                    Rule::UseAfterFree => advised(Rule::UseAfterFree, format!("{uses}, which has been freed"), address),
                    Rule::HostPointerToKernel => {
                        about(Rule::HostPointerToKernel, format!("{uses} in host memory"), address)
                            .with_note("help: pass device memory; for a scalar, check the handle's pointer mode")
                    }
                    _ if address == 0 => about(Rule::OutOfBounds, format!("{uses} through a null pointer"), address),
                    _ => about(Rule::OutOfBounds, format!("{uses} out of bounds"), address)
                        .with_note(format!("{operand} is {layout}"))
                        .with_note("help: check the sizes, leading dimensions and strides against the allocation"),
                }
            }
            OperandFault::Denied { address, denial } => {
                let (rule, place) = match denial {
                    Denial::NoPeerAccess | Denial::NoPoolAccess => (Rule::PeerAccess, "another GPU's memory"),
                    Denial::NoAccess => (Rule::MemoryProtection, "a mapping to which its GPU has no access"),
                    Denial::ReadOnly => (Rule::MemoryProtection, "memory that its GPU may only read"),
                    Denial::FreedByExporter => (Rule::UseAfterFree, "memory that its exporter has freed"),
                };
                advised(rule, format!("{call} cannot use {operand}, which is in {place}"), address)
            }
            OperandFault::Misaligned { address, alignment } => {
                let message = format!("{call} gets {operand} at an address that is not a multiple of {alignment}");
                about(Rule::Misaligned, message, address)
            }
            OperandFault::OnDevice { address } => about(
                Rule::DevicePointerOnHost,
                format!("{call} uses {operand} on the host, and gets device memory"),
                address,
            )
            .with_note("help: pass host memory; for a scalar, check the handle's pointer mode"),
            OperandFault::BadIndex(ref problem) => Rule::OutOfBounds
                .error(format!("{call} follows an index in {operand} out of bounds"))
                .at(self.suppressions.call_location(site))
                .with_note(problem.clone()),
        }
    }
}

/// Where the operand has these of its bytes, which are counted from its first and are in order.
fn addresses_of(access: &OperandAccess, parts: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut found = Vec::new();
    for (span, offset) in placed(access) {
        let end = offset + (span.end - span.start);
        let within =
            parts[parts.partition_point(|part| part.end <= offset)..].iter().take_while(|part| part.start < end);
        found.extend(
            within.map(|part| part.start.max(offset) - offset + span.start..part.end.min(end) - offset + span.start),
        );
    }
    found
}
