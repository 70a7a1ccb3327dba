//! Follows the program's calls to the runtime.

use cuvet_device::memory::{Denial, Kind};
use cuvet_device::{Event, EventKind};
use cuvet_ir::address_map;
use cuvet_report::{Finding, Report, Rule, Severity};

use super::allocation::PhysicalShadow;
use super::{ProcessShadow, Record};
use crate::log::bytes;

impl ProcessShadow {
    /// What is wrong with the event, if anything.
    pub fn follow(&self, event: &Event) -> Report {
        self.know_heap(event);
        let findings = self.follow_memory(event);
        let mut report = self.follow_streams(event);
        report.findings.extend(findings);
        report
    }

    fn follow_memory(&self, event: &Event) -> Vec<Finding> {
        let here = || self.suppressions.call_location(&event.site);
        let about = |rule: Rule, message: String, address: u64| {
            let mut finding = rule.error(message).at(here());
            finding.notes.extend(self.whereabouts(address));
            vec![rule.advise(finding)]
        };
        let verb = |write: bool| if write { "writes" } else { "reads" };
        match &event.kind {
            EventKind::Allocated { allocation, .. } => {
                let home = (allocation.kind() == Kind::Device).then(|| self.place(allocation)).flatten();
                let record = Record { home, ..Record::new(allocation, Some(event.site.clone())) };
                let records = &mut *self.records.lock();
                // A mapping may cover the addresses of several earlier ones.
                records.extract_if(allocation.range(), |_, _| true).for_each(drop);
                records.insert(allocation.address(), record);
            }
            EventKind::Freed { allocation, .. } => {
                // A module's variables are not announced.
                self.know(allocation);
                self.free(allocation.address(), event);
                if let Some(physical) = PhysicalShadow::known(allocation).filter(|_| !allocation.is_alias()) {
                    physical.freed.get_or_init(|| event.site.clone());
                }
            }
            EventKind::HostWrote { bytes } => {
                let shadow = bytes.first().and_then(|first| self.shadow_at(first.start));
                shadow.iter().for_each(|shadow| bytes.iter().for_each(|bytes| shadow.set(bytes.clone(), true)));
            }
            &EventKind::Copied { to, from, extent, ref memory, .. } => {
                to.rows(extent).zip(from.rows(extent)).for_each(|(to, from)| self.copy(to, Some(from), extent.width));
                return self.check_read_back(memory, &event.site, [to, from], extent).into_iter().collect();
            }
            &EventKind::Filled { to, extent, .. } => to.rows(extent).for_each(|to| self.copy(to, None, extent.width)),
            EventKind::LibraryRan { call, accesses, .. } => return self.follow_library(&event.site, call, accesses),
            EventKind::LibraryFaulted { call, operand, fault } => {
                return vec![self.operand_fault(&event.site, call, operand, fault)];
            }
            EventKind::LeftPiece { is_copy, write, stray } => {
                return vec![self.stray_transfer(&event.site, *is_copy, *write, stray)];
            }
            EventKind::Denied { call, address, denial, refusal } => {
                let rule = if *denial == Denial::FreedByExporter { Rule::UseAfterFree } else { Rule::MemoryProtection };
                return about(rule, format!("{call} fails: {}", refusal.reason), *address);
            }
            EventKind::InvalidFree { call, address, refusal } => {
                return about(Rule::InvalidFree, format!("{call} fails: {}", refusal.reason), *address);
            }
            EventKind::OutOfBounds { call, address, refusal, .. } => {
                let rule = match self.diagnose(*address) {
                    Rule::UseAfterFree => Rule::UseAfterFree,
                    _ => Rule::OutOfBounds,
                };
                return about(rule, format!("{call} fails: {}", refusal.reason), *address);
            }
            &EventKind::CopyOverlaps { call, address, is_onto_itself: false } => {
                return about(Rule::OverlappingCopy, format!("the source and destination of {call} overlap"), address);
            }
            EventKind::CopyOverlaps { call, .. } => {
                let finding = Rule::OverlappingCopy.error(format!("{call} copies memory onto itself")).at(here());
                return vec![Finding { severity: Severity::Note, ..finding }];
            }
            EventKind::ArgumentsMissing { given, needed } => {
                let message = format!("a launch gives {} of arguments for parameters of {needed}", bytes(*given));
                return vec![Rule::ApiError.error(message).at(here()).with_note("the rest have no defined value")];
            }
            &EventKind::HostFault { address, write } => {
                let (rule, memory) = match self.diagnose(address) {
                    Rule::UseAfterFree if address_map::HOST_VISIBLE.contains(&address) => {
                        (Rule::UseAfterFree, "memory that was freed")
                    }
                    _ if address_map::HOST_VISIBLE.contains(&address) => {
                        (Rule::OutOfBounds, "managed or pinned memory out of bounds")
                    }
                    _ => (Rule::DevicePointerOnHost, "device memory"),
                };
                return about(rule, format!("host code {} {memory}", verb(write)), address);
            }
            EventKind::Completed => return self.leaks(),
            _ => {}
        }
        Vec::new()
    }

    fn free(&self, address: u64, event: &Event) {
        let (mut records, mut freed) = (self.records.lock(), self.freed.lock());
        // The host's own memory may be registered again at the same address.
        match records.get_mut(&address).filter(|record| record.kind != Kind::Registered) {
            Some(record) => (record.freed, record.shadow) = (Some(event.site.clone()), None),
            None => return drop(records.remove(&address)),
        }
        freed.push_back(address);
        if freed.len() as u64 > self.limits.freed_allocations {
            // Its address may have been mapped again.
            let oldest = freed.pop_front().filter(|oldest| records.get(oldest).is_some_and(|old| old.freed.is_some()));
            oldest.and_then(|oldest| records.remove(&oldest));
        }
    }

    /// A copy carries along which bytes are unwritten.
    pub(super) fn copy(&self, to: u64, from: Option<u64>, length: u64) {
        let mut done = 0;
        // Either end may run on into the next mapping.
        while let Some(target) = (done < length).then(|| self.shadow_at(to + done)).flatten() {
            let (to, mut part) = (to + done, (length - done).min(target.range.end - (to + done)));
            match from.and_then(|from| Some((self.shadow_at(from + done)?, from + done))) {
                Some((source, from)) => {
                    part = part.min(source.range.end - from);
                    target.copy(to, &source, from, part);
                }
                None => target.set(to..to + part, true),
            }
            done += part;
        }
    }

    fn leaks(&self) -> Vec<Finding> {
        let records = std::mem::take(&mut *self.records.lock());
        // Python frees nothing that is still in use at its end.
        let is_freed_by_hand = |record: &Record| record.allocated.as_ref().is_some_and(|site| !site.is_in_python());
        let leaked: Vec<&Record> =
            records.values().filter(|record| is_freed_by_hand(record) && record.freed.is_none()).collect();
        let Some(first) = leaked.first() else { return Vec::new() };
        let total = bytes(leaked.iter().map(|record| record.range.end - record.range.start).sum());
        let message = match leaked.len() {
            1 => format!("an allocation of {total} is never freed"),
            count => format!("{count} allocations, of {total} in all, are never freed"),
        };
        let location = first.allocated.as_ref().and_then(|site| self.suppressions.call_location(site));
        vec![Finding { severity: Severity::Note, ..Rule::Leak.error(message).at(location) }]
    }
}
