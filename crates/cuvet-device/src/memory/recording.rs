//! Records what the host, copies and other kernels write while a launch runs, so that replays can be given the same.
//!
//! This is value logging, as in BugNet (Narayanasamy, Pokam and Calder, 2005): a byte that is read with another value
//! than the launch last saw or left there was written from outside. Such writes are put in batches. A poll that finds
//! a new value opens a batch, and data joins the first batch after its old value was last used, so it is in place
//! before the flag that announces it. A write that the launch never reads is not seen.

use rustc_hash::{FxHashMap, FxHashSet};

use super::outputs::{ByteMap, Outputs};

/// Which memory a launch's recording covers, and how much work it may take.
#[derive(Clone, Copy, Debug)]
pub struct RecordingScope {
    /// Whether another stream may write device memory. The host may always write what it can see.
    pub covers_device_memory: bool,
    /// An allocation is dropped after so many accesses, unless the launch shows signs of waiting.
    pub accesses: u64,
    /// Any allocation that takes the recording past this size is dropped.
    pub bytes: u64,
}

/// An access that is volatile or atomic, of which every build of a kernel makes about as many.
#[derive(Clone, Copy, Debug)]
pub struct Strong {
    /// Tells the instruction from others.
    pub instruction: usize,
    pub is_atomic: bool,
    /// How many threads make it, and the sum of a hash of each.
    pub threads: u64,
    pub thread_hash: u64,
    /// How many writes it counts for, if it writes.
    pub signals: u64,
}

/// External writes that a replay gets at once.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// `None` if a plain load was the first to find them.
    pub(super) trigger: Option<Trigger>,
    pub(super) bytes: Vec<(u64, u8)>,
    /// The addresses of the reads that found them.
    pub(super) found_at: Vec<u64>,
}

/// The poll that found a batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trigger {
    pub(super) address: u64,
    /// How often the address had been polled since its last external write.
    pub(super) polls: u64,
    /// How many strong writes the launch had made. The writer may have been waiting for any of them.
    pub(super) signals: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Known {
    value: u8,
    /// How many batches there were at its last access, or 0 if there was none.
    batches: u32,
}

#[derive(Debug, Default)]
struct Usage {
    accesses: u64,
    signals: u64,
    is_polled: bool,
}

#[derive(Debug)]
pub(super) struct Recording {
    scope: RecordingScope,
    /// The first is in place from the start.
    pub(super) batches: Vec<Batch>,
    pub(super) outputs: Outputs,
    known: ByteMap<Known>,
    polls: FxHashMap<u64, u64>,
    signals: u64,
    /// Whether the launch has written since the last batch was opened.
    has_written: bool,
    /// The addresses and instructions that have opened a batch, and so are flags and not data.
    flag_addresses: FxHashSet<u64>,
    flag_instructions: FxHashSet<usize>,
    polls_host: bool,
    /// The size of `known` after the last access.
    charged_size: u64,
    /// By allocation.
    usage: FxHashMap<u64, Usage>,
}

impl Recording {
    pub(super) fn new(scope: RecordingScope) -> Self {
        let (outputs, known, polls, flag_addresses, flag_instructions, usage) = Default::default();
        Recording {
            scope,
            batches: vec![Batch::default()],
            outputs,
            known,
            polls,
            signals: 0,
            has_written: false,
            flag_addresses,
            flag_instructions,
            polls_host: false,
            charged_size: 0,
            usage,
        }
    }

    pub(super) fn has_external_writes(&self) -> bool {
        self.batches.len() > 1 || !self.batches[0].bytes.is_empty()
    }

    /// Notes that `value` was read at `address`, which held `original` when the launch first came to its page.
    pub(super) fn read(&mut self, address: u64, value: &[u8], original: &[u8], strong: Option<Strong>) {
        let (mut changed, mut earliest) = (Vec::new(), usize::from(strong.is_some()));
        for (index, known) in self.known.at(address, value.len()).iter().enumerate() {
            if value[index] != if known.batches == 0 { original[index] } else { known.value } {
                changed.push((address + index as u64, value[index]));
                earliest = earliest.max(known.batches as usize);
            }
        }
        if !changed.is_empty() {
            let batch = self.batch_for(address, earliest, strong);
            self.batches[batch].bytes.extend(changed);
            self.batches[batch].found_at.push(address);
            self.polls.remove(&address);
        }
        if let Some(strong) = strong {
            *self.polls.entry(address).or_default() += strong.threads;
        }
        self.know(address, value);
    }

    fn batch_for(&mut self, address: u64, earliest: usize, strong: Option<Strong>) -> usize {
        let is_flag = strong.is_some_and(|strong| {
            self.flag_addresses.contains(&address) || self.flag_instructions.contains(&strong.instruction)
        });
        // A flag may be the answer to anything that the launch has written, so it must come no sooner than that.
        match earliest < self.batches.len() {
            true if !is_flag => return earliest,
            true if !self.has_written => return self.batches.len() - 1,
            _ => {}
        }
        let trigger = strong.map(|strong| {
            self.flag_addresses.insert(address);
            self.flag_instructions.insert(strong.instruction);
            Trigger { address, polls: self.polls.get(&address).copied().unwrap_or(0), signals: self.signals }
        });
        self.batches.push(Batch { trigger, ..Batch::default() });
        self.has_written = false;
        self.batches.len() - 1
    }

    pub(super) fn write(&mut self, allocation: u64, address: u64, value: &[u8], strong: Option<Strong>) {
        let signals = strong.map_or(0, |strong| strong.signals);
        self.signals += signals;
        self.usage.entry(allocation).or_default().signals += signals;
        self.has_written = true;
        self.outputs.write(address, value, self.batches.len());
        self.know(address, value);
    }

    fn know(&mut self, address: u64, value: &[u8]) {
        let batches = self.batches.len() as u32;
        let known = self.known.at(address, value.len());
        known.iter_mut().zip(value).for_each(|(known, &value)| *known = Known { value, batches });
    }

    /// Notes a strong load, which is the mark of a wait.
    pub(super) fn note_poll(&mut self, allocation: u64, is_host_visible: bool) {
        self.usage.entry(allocation).or_default().is_polled = true;
        self.polls_host |= is_host_visible;
    }

    pub(super) fn has_room(&self) -> bool {
        self.known.size() <= self.scope.bytes
    }

    /// Counts an access against the limits. False if the allocation is to be dropped.
    pub(super) fn charge(&mut self, allocation: u64, is_mere_poll: bool) -> bool {
        let has_grown = std::mem::replace(&mut self.charged_size, self.known.size()) != self.known.size();
        if is_mere_poll && !has_grown {
            return true;
        }
        let has_room = self.has_room() || !has_grown;
        let usage = self.usage.entry(allocation).or_default();
        usage.accesses += 1;
        let may_wait = usage.is_polled || self.polls_host || self.batches.len() > 1;
        let is_kept = match usage.accesses <= self.scope.accesses {
            true => has_room || usage.is_polled,
            false => has_room && may_wait,
        };
        if !is_kept {
            // A replay does not count them either.
            self.signals -= std::mem::take(&mut usage.signals);
        }
        is_kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAG: u64 = 0;
    const DATA: u64 = 8;

    fn recording() -> Recording {
        Recording::new(RecordingScope { covers_device_memory: false, accesses: 2, bytes: u64::MAX })
    }

    fn poll(recording: &mut Recording, address: u64, value: u8) {
        let strong = Strong { instruction: address as usize, is_atomic: false, threads: 1, thread_hash: 0, signals: 1 };
        recording.read(address, &[value], &[0], Some(strong));
    }

    fn batches(recording: &Recording) -> Vec<&[(u64, u8)]> {
        recording.batches.iter().map(|batch| &batch.bytes[..]).collect()
    }

    #[test]
    fn data_comes_with_its_flag_and_the_launchs_own_writes_are_left_out() {
        let mut recording = recording();
        for job in [5, 6] {
            poll(&mut recording, FLAG, 0);
            poll(&mut recording, FLAG, 1);
            recording.write(0, FLAG, &[0], None);
            poll(&mut recording, DATA, job);
        }
        assert_eq!(batches(&recording), [&[][..], &[(FLAG, 1), (DATA, 5)], &[(FLAG, 1), (DATA, 6)]]);
    }

    #[test]
    fn a_flag_does_not_join_the_batch_of_another_that_came_before_its_reply() {
        let (mut recording, other, reply) = (recording(), 16, 24);
        poll(&mut recording, FLAG, 1);
        poll(&mut recording, other, 0);
        poll(&mut recording, other, 1);
        recording.read(DATA, &[5], &[5], None);
        recording.write(0, reply, &[1], None);
        poll(&mut recording, FLAG, 2);
        recording.read(DATA, &[6], &[5], None);
        assert_eq!(batches(&recording)[2..], [&[(other, 1)][..], &[(FLAG, 2), (DATA, 6)]]);
    }

    #[test]
    fn a_full_recording_drops_only_what_would_enlarge_it() {
        let mut recording = Recording::new(RecordingScope { bytes: 32, ..recording().scope });
        let kept = [(1, 0), (2, 64), (1, 0)].map(|(allocation, address)| {
            recording.write(allocation, address, &[1], None);
            recording.charge(allocation, false)
        });
        assert_eq!(kept, [true, false, true]);
    }

    #[test]
    fn a_busy_allocation_is_dropped_unless_the_launch_polls_the_host() {
        let mut recording = recording();
        assert_eq!([(); 3].map(|()| recording.charge(1, false)), [true, true, false]);
        recording.note_poll(2, true);
        assert_eq!([(); 3].map(|()| recording.charge(3, false)), [true; 3]);
    }
}
