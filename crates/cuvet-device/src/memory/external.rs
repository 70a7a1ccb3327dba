//! Accesses to memory that something outside the launch may write. They feed its recording, or play that back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::layer::PAGE;
use super::outputs::CHUNK;
use super::playback::Playback;
use super::recording::{Recording, RecordingScope, Strong};
use super::{Allocation, AllocationView, Memory, Overlay, Snapshot, View};

/// What one access read and wrote. An atomic does both.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfer {
    pub read: Option<[u8; CHUNK]>,
    pub written: Option<[u8; CHUNK]>,
}

impl<'a> Snapshot<'a> {
    /// For a launch that may talk to the host or to other streams while it runs.
    pub fn with_recording(memory: &'a Memory, scope: RecordingScope) -> Self {
        Snapshot { recording: Some((scope, Mutex::new(Recording::new(scope)))), ..Snapshot::new(memory) }
    }

    pub(super) fn covers(&self, allocation: &Allocation) -> bool {
        self.recording.as_ref().is_some_and(|(scope, _)| {
            allocation.kind.is_host_visible() || scope.covers_device_memory && !allocation.kind.is_internal()
        })
    }

    /// Ends the recording. If it has external writes, every overlay from now on plays them back.
    pub fn finish_recording(&self) {
        let Some(mut recording) = self.recording.as_ref().map(|(_, recording)| recording.lock()) else { return };
        if recording.has_external_writes() {
            *self.batches.lock() = Some(Arc::from(std::mem::replace(&mut recording.batches, vec![Default::default()])));
        }
    }

    pub fn has_external_writes(&self) -> bool {
        self.batches.lock().is_some()
    }

    /// Whether the recording has grown past [`RecordingScope::bytes`].
    pub fn is_recording_full(&self) -> bool {
        self.recording.as_ref().is_some_and(|(_, recording)| !recording.lock().has_room())
    }

    /// Later overlays play nothing back.
    pub fn discard_external_writes(&self) {
        *self.batches.lock() = None;
    }

    /// Whether a page that the launch only read has changed, in an allocation that the recording had to drop.
    pub fn has_missed_writes(&self) -> bool {
        let (mut saved, mut present) = ([0; PAGE], [0; PAGE]);
        self.originals.mirrors().iter().filter(|mirror| mirror.is_dropped.load(Relaxed)).any(|mirror| {
            mirror.unwritten_pages().any(|page| {
                let length = PAGE.min(mirror.allocation.size as usize - page * PAGE);
                mirror.holding(page).inspect(|storage| storage.read(page * PAGE, &mut saved[..length]));
                mirror.allocation.physical.storage.read(page * PAGE, &mut present[..length]);
                saved[..length] != present[..length]
            })
        })
    }
}

impl Overlay<'_> {
    /// Two replays have the same if each thread saw each external write at the same one of its polls.
    pub fn timing(&self) -> u64 {
        self.playback.as_ref().map_or(0, |playback| playback.lock().timing)
    }

    /// False if there is no memory for the copy of a page.
    pub(super) fn deliver(&self, playback: &mut Playback) -> bool {
        let (view, mut region) = (View::Overlay(self), None::<AllocationView>);
        for &(address, byte) in playback.take() {
            if !region.as_ref().is_some_and(|region| region.range.contains(&address)) {
                region = view.find(address).map(|allocation| view.region(allocation));
            }
            // The program may have freed it since.
            let Some(region) = &region else { continue };
            let Some((storage, _)) = region.open(true) else { return false };
            let offset = (address - region.range.start) as usize;
            region.touch(offset, offset, true);
            storage.write(offset, &[byte]);
        }
        true
    }
}

impl<'a> View<'a> {
    fn playback(self) -> Option<(&'a Overlay<'a>, &'a Mutex<Playback>)> {
        let View::Overlay(overlay) = self else { return None };
        Some((overlay, overlay.playback.as_ref()?))
    }

    /// Whether it plays external writes back.
    pub fn has_playback(self) -> bool {
        self.playback().is_some()
    }

    /// Whether any of its regions may be [tracked](AllocationView::is_tracked).
    pub fn tracks(self) -> bool {
        self.has_playback() || matches!(self, View::Recorded(Snapshot { recording: Some(_), .. }))
    }

    /// How many batches of external writes the replay has had. The writer of a batch may have seen every strong write
    /// that came before it, so a thread that reads from it may be ordered after those.
    pub fn external_batches(self) -> usize {
        self.playback().map_or(0, |(_, playback)| playback.lock().delivered)
    }

    /// Whether the value at this address has been written from outside since the replay's start.
    pub fn is_written_externally(self, address: u64) -> bool {
        self.playback().is_some_and(|(_, playback)| playback.lock().written.contains(&address))
    }

    /// If some external writes are still to come, how many strong writes the launch has made.
    pub fn awaits_external_writes(self) -> Option<u64> {
        let playback = self.playback()?.1.lock();
        playback.has_more().then_some(playback.signals)
    }

    /// Makes the next batch of external writes, after so many warp instructions. False if there is no memory for it.
    pub fn deliver_external_writes(self, steps: u64) -> bool {
        let Some((overlay, playback)) = self.playback() else { return true };
        let playback = &mut *playback.lock();
        // No poll fixed the moment, so the polls alone no longer tell the run's timing.
        playback.timing = playback.timing.wrapping_add(steps);
        overlay.deliver(playback)
    }

    /// Makes each external write wait for `factor` times the recorded number of polls, and `more`.
    pub fn delay_external_writes(self, factor: u64, more: u64) {
        self.playback().inspect(|(_, playback)| playback.lock().delay = (factor, more));
    }

    /// Carries out an aligned `access` to a region that [is tracked](AllocationView::is_tracked), whose page has been
    /// touched. `polls` says whether it reads. `None` if there is no memory for an external write.
    pub fn track(
        self,
        region: &AllocationView,
        (offset, length): (usize, usize),
        (strong, polls): (Option<Strong>, bool),
        access: impl FnOnce() -> Transfer,
    ) -> Option<Transfer> {
        let (allocation, address) = (region.range.start, region.range.start + offset as u64);
        // An atomic that leaves the value as it was is only a poll.
        let written = |transfer: &Transfer| transfer.written.filter(|_| transfer.written != transfer.read);
        if let Some((overlay, playback)) = self.playback() {
            let playback = &mut *playback.lock();
            if let Some(strong) = strong.filter(|_| polls) {
                if playback.is_due(address) {
                    overlay.deliver(playback).then_some(())?;
                }
                playback.count_poll(address, strong);
            }
            let transfer = access();
            written(&transfer).inspect(|value| playback.write(address, &value[..length], strong));
            return Some(transfer);
        }
        let (View::Recorded(Snapshot { recording: Some((_, recording)), .. }), Some(mirror)) = (self, &region.original)
        else {
            return Some(access());
        };
        // The lock keeps another host thread's store from being taken for an external one.
        let recording = &mut *recording.lock();
        let transfer = access();
        if mirror.is_dropped.load(Relaxed) {
            return Some(transfer);
        }
        if let Some(value) = &transfer.read {
            let mut original = [0; CHUNK];
            // A registered allocation may start anywhere, so an access may span two of its pages.
            for (at, byte) in (offset..).zip(&mut original[..length]) {
                mirror.holding(at / PAGE).inspect(|storage| storage.read(at, std::slice::from_mut(byte)));
            }
            recording.read(address, &value[..length], &original, strong.filter(|_| polls));
        }
        if strong.is_some_and(|strong| polls && !strong.is_atomic) {
            recording.note_poll(allocation, region.allocation.kind.is_host_visible());
        }
        written(&transfer).inspect(|value| recording.write(allocation, address, &value[..length], strong));
        if !recording.charge(allocation, polls && strong.is_some() && written(&transfer).is_none()) {
            mirror.is_dropped.store(true, Relaxed);
        }
        Some(transfer)
    }

    /// Fills `into` from the start of a page on. A recorded run gives what it left there itself, whatever others have
    /// written since.
    pub(super) fn read_own(self, region: &AllocationView, page: usize, into: &mut [u8]) {
        let original = region.original.as_ref().filter(|_| region.is_tracked()).and_then(|mirror| mirror.holding(page));
        let (View::Recorded(Snapshot { recording: Some((_, recording)), .. }), Some(original)) = (self, original)
        else {
            return region.read(page * PAGE, into);
        };
        original.read(page * PAGE, into);
        let outputs = &recording.lock().outputs;
        for (address, byte) in (region.range.start + (page * PAGE) as u64..).zip(into) {
            *byte = outputs.last(address).unwrap_or(*byte);
        }
    }

    /// A digest of what the run itself wrote to each byte from `address` on, where it wrote anything.
    pub(super) fn outputs(self, address: u64, length: usize) -> Vec<Option<u32>> {
        let addresses = address..address + length as u64;
        match (self, self.playback()) {
            (_, Some((_, playback))) => {
                let outputs = &playback.lock().outputs;
                addresses.map(|address| outputs.digest(address)).collect()
            }
            (View::Recorded(Snapshot { recording: Some((_, recording)), .. }), _) => {
                let outputs = &recording.lock().outputs;
                addresses.map(|address| outputs.digest(address)).collect()
            }
            _ => vec![None; length],
        }
    }
}
