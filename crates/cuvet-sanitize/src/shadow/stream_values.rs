//! Feeds the stream model with the values that streams write and wait for.

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Kind, Memory};
use cuvet_device::{StreamPosition, ValueWait, Word};
use cuvet_report::{Finding, Rule};

use super::ProcessShadow;
use super::history::{Access, Actor, Role};
use super::stream_events::operation;
use super::streams::Signal;

impl ProcessShadow {
    /// With the kind of the word's memory, and whether the word has a value. The host's stores are learnt of too late for
    /// that to be known of its memory.
    fn access_to(&self, word: Word, role: Role, memory: &Memory) -> Option<(Access, Kind, bool)> {
        let (allocation, bytes) = (memory.find(word.address)?, word.address..word.address + u64::from(word.bytes));
        let is_written = allocation.kind().is_host_visible() || self.unwritten(bytes.clone()).is_empty();
        let access = self.at_home(Access::new(allocation.address(), role, [bytes].into_iter().collect()));
        Some((access, allocation.kind(), is_written))
    }

    pub(super) fn write_value(
        &self,
        (at, call): (StreamPosition, &CallSite),
        word: Word,
        [old, new]: [u64; 2],
        memory: &Memory,
    ) -> Option<Vec<Finding>> {
        let (access, kind, was_written) = self.access_to(word, Role::Signal, memory)?;
        self.copy(word.address, None, word.bytes.into());
        let mut streams = self.streams();
        let write = operation(&mut streams, at, Actor::Signal, call, "a write of a value")?;
        streams.signal(&access, word.bytes, Signal { time: write.time.clone(), old: was_written.then_some(old), new });
        let races = streams.add(write, vec![access], None);
        if kind.is_host_visible() {
            streams.signal_host(at);
        }
        drop(streams);
        Some(self.findings_of(races))
    }

    pub(super) fn end_wait(
        &self,
        (at, call): (StreamPosition, &CallSite),
        wait: ValueWait,
        memory: &Memory,
    ) -> Option<Vec<Finding>> {
        let (access, _, is_written) = self.access_to(wait.word, Role::Poll, memory)?;
        let mut streams = self.streams();
        let poll = operation(&mut streams, at, Actor::Wait, call, "a wait for a value")?;
        let may_be_first = streams.acquire_signal(&poll.time, &access, wait);
        let races = streams.add(poll, vec![access], None);
        drop(streams);
        let mut findings = self.findings_of(races);
        if may_be_first || !is_written {
            let message = "a stream waits on a word that has no value yet, so the wait may end too soon";
            let mut finding = Rule::UninitializedGlobal.error(message).at(self.suppressions.call_location(call));
            finding.notes.extend(self.whereabouts(wait.word.address));
            findings.push(Rule::UninitializedGlobal.advise(finding));
        }
        Some(findings)
    }
}
