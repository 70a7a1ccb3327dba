//! The order that a stream's wait for a value gets from the streams that write values.
//!
//! The wait follows only the first write that it could have ended on. By the time that it looks, later ones may have
//! happened too, and they order nothing.

use std::collections::VecDeque;

use cuvet_device::ValueWait;

use super::super::clocks::Timestamp;
use super::super::history::Access;
use super::Streams;

/// The home of a word's allocation, the word's address there, and its size.
pub(super) type Key = (u64, u64, u8);

/// A stream's write to a word.
pub(in crate::shadow) struct Signal {
    pub(in crate::shadow) time: Timestamp,
    /// `None` if nothing had written the word.
    pub(in crate::shadow) old: Option<u64>,
    pub(in crate::shadow) new: u64,
}

/// In the order in which they happened.
pub(super) type Signals = VecDeque<Signal>;

fn key(access: &Access, bytes: u8) -> Key {
    (access.allocation, access.bytes.first().unwrap_or_default(), bytes)
}

impl Streams {
    pub(in crate::shadow) fn signal(&mut self, access: &Access, bytes: u8, signal: Signal) {
        let signals = self.signals.entry(key(access, bytes)).or_default();
        while signals.pop_front_if(|oldest| self.clocks.is_past(oldest.time.at)).is_some() {}
        signals.push_back(signal);
    }

    /// Puts a wait that is over after the write that it needed. Gives whether it may have come before any write at all.
    pub(in crate::shadow) fn acquire_signal(&mut self, time: &Timestamp, access: &Access, wait: ValueWait) -> bool {
        let Some(signals) = self.signals.get(&key(access, wait.word.bytes)) else { return false };
        let known = signals.iter().rposition(|signal| time.follows(signal.time.at)).map_or(0, |last| last + 1);
        let Some(first) = signals.get(known) else { return false };
        let needed = signals.range(known..).find(|signal| wait.is_met_by(signal.new));
        if let Some(needed) = needed.filter(|_| first.old.is_none_or(|old| !wait.is_met_by(old))) {
            self.clocks.acquire(time.at, &needed.time);
        }
        first.old.is_none()
    }
}
