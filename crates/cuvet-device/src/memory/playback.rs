//! Gives a replay the recorded external writes, batch by batch and in their order.
//!
//! A batch is due at the poll that found it, told by counts of strong accesses, which optimisers keep. The engine
//! asks for it sooner if the launch can do nothing but wait. The writer is not run again, so a replay that answers it
//! otherwise still gets the same writes.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::outputs::Outputs;
use super::recording::{Batch, Strong};

#[derive(Debug)]
pub(super) struct Playback {
    batches: Arc<[Batch]>,
    pub(super) delivered: usize,
    /// The addresses at which polls and loads have found the batches after the first.
    pub(super) written: FxHashSet<u64>,
    polls: FxHashMap<u64, u64>,
    pub(super) signals: u64,
    pub(super) outputs: Outputs,
    /// A digest of how often each thread polled between one batch and the next.
    pub(super) timing: u64,
    /// A batch is due only after the recorded number of polls times the first of these, plus the second.
    pub(super) delay: (u64, u64),
}

impl Playback {
    pub(super) fn new(batches: Arc<[Batch]>) -> Self {
        let (written, polls, outputs) = Default::default();
        Playback { batches, delivered: 0, written, polls, signals: 0, outputs, timing: 0, delay: (1, 0) }
    }

    pub(super) fn has_more(&self) -> bool {
        self.delivered < self.batches.len()
    }

    /// Takes the next batch, whose bytes the caller must put in place.
    pub(super) fn take(&mut self) -> &[(u64, u8)] {
        let Some(batch) = self.batches.get(self.delivered) else { return &[] };
        self.written.extend(batch.found_at.iter().filter(|_| self.delivered > 0));
        self.delivered += 1;
        batch.found_at.iter().for_each(|address| _ = self.polls.remove(address));
        &batch.bytes
    }

    /// Whether a poll of `address` is to see the next batch.
    pub(super) fn is_due(&self, address: u64) -> bool {
        let Some(batch) = self.batches.get(self.delivered) else { return false };
        batch.trigger.is_none_or(|trigger| {
            let polls = trigger.polls.saturating_mul(self.delay.0).saturating_add(self.delay.1);
            trigger.address == address
                && self.signals >= trigger.signals
                && self.polls.get(&address).copied().unwrap_or(0) >= polls
        })
    }

    pub(super) fn count_poll(&mut self, address: u64, strong: Strong) {
        *self.polls.entry(address).or_default() += strong.threads;
        let weight = (self.delivered as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) | 1;
        self.timing = self.timing.wrapping_add(strong.thread_hash.wrapping_mul(weight));
    }

    pub(super) fn write(&mut self, address: u64, value: &[u8], strong: Option<Strong>) {
        self.signals += strong.map_or(0, |strong| strong.signals);
        self.outputs.write(address, value, self.delivered);
    }
}
