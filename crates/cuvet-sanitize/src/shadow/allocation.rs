//! What is known of one allocation's bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Allocation, Kind};
use cuvet_report::Location;
use parking_lot::Mutex;

use super::aliases::Home;
use super::bitmap::{Bitmap, words_of};
use super::repeats::Moment;
use crate::fast_pass::ShadowEpochs;

const PAGE: u64 = 4096;

pub(crate) struct AllocationShadow {
    pub(crate) range: Range<u64>,
    /// `None` if every byte counts as written, whatever is copied there.
    written: Option<Arc<Written>>,
    /// That is only so because there was no memory for the bitmaps.
    pub(crate) lacks_memory: bool,
    /// The host's stores are watched only until the bytes are written, so they cannot become unwritten again.
    is_host_visible: bool,
    /// For the launches of one stream at a time.
    epochs: Mutex<Option<(u64, Arc<ShadowEpochs>)>>,
}

/// What is known of physical memory, at whichever address and in whichever process it is used.
pub(super) struct PhysicalShadow {
    /// Where it was first seen.
    pub(super) home: Home,
    pub(super) freed: OnceLock<CallSite>,
    /// It has been given a second address.
    pub(super) has_alias: AtomicBool,
    written: Option<Arc<Written>>,
}

impl PhysicalShadow {
    /// `home` is that of `allocation`, and counts if the memory is new.
    pub(super) fn of(allocation: &Allocation, home: Home) -> Option<Arc<Self>> {
        let new = || {
            Arc::new(Self {
                home,
                freed: OnceLock::new(),
                has_alias: false.into(),
                written: Written::new(allocation.size()),
            }) as _
        };
        allocation.physical().shadow.get_or_init(new).clone().downcast().ok()
    }

    pub(super) fn known(allocation: &Allocation) -> Option<&Self> {
        allocation.physical().shadow.get()?.downcast_ref()
    }
}

struct Written {
    /// By operations that are over.
    settled: Bitmap,
    uninitialized_bytes: AtomicU64,
    /// The [`Moment`] at which `settled` last changed.
    changed_at: AtomicU64,
    /// By launches that are under way, whose replays must not see it.
    recent: Bitmap,
    recent_pages: Bitmap,
    page_list: Mutex<Vec<u64>>,
    /// By offset. An entry counts only for the bytes that are not settled.
    masks: Mutex<BTreeMap<u64, MaskWord>>,
    /// In bytes, of the kernels that may have written here.
    widest_store: AtomicU64,
    /// Data has decided which bytes those wrote.
    is_selective: AtomicBool,
}

impl Written {
    fn new(size: u64) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            settled: Bitmap::new(size)?,
            uninitialized_bytes: size.into(),
            changed_at: AtomicU64::new(0),
            recent: Bitmap::new(size)?,
            recent_pages: Bitmap::new(size.div_ceil(PAGE))?,
            page_list: Mutex::default(),
            masks: Mutex::default(),
            widest_store: AtomicU64::new(1),
            is_selective: AtomicBool::new(false),
        }))
    }

    /// Takes note of so many bytes of `settled` that have changed.
    fn count(&self, bytes: u64, are_written: bool) {
        if bytes > 0 {
            self.uninitialized_bytes.fetch_add(if are_written { bytes.wrapping_neg() } else { bytes }, Relaxed);
            self.changed_at.store(Moment::now().0, Relaxed);
        }
    }
}

/// Which bitwise atomics the kernels that have updated a word have. Only with both can a bit get either value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BitUpdates {
    pub(crate) sets: bool,
    pub(crate) clears: bool,
}

impl BitUpdates {
    pub(crate) fn with(self, other: Self) -> Self {
        Self { sets: self.sets || other.sets, clears: self.clears || other.clears }
    }

    pub(crate) fn are_both(self) -> bool {
        self.sets && self.clears
    }
}

/// A word of which bitwise atomics have defined only some bits.
#[derive(Clone)]
pub(crate) struct MaskWord {
    pub(crate) uninitialized: u32,
    pub(crate) updates: BitUpdates,
    pub(crate) place: Option<Arc<Location>>,
}

impl AllocationShadow {
    /// `is_requested` says that the program asked for it, so that it is no variable.
    pub(super) fn new(allocation: &Allocation, is_requested: bool) -> Self {
        let written = || match PhysicalShadow::known(allocation) {
            Some(physical) => physical.written.clone(),
            None => Written::new(allocation.size()),
        };
        let starts_unwritten = match allocation.kind() {
            Kind::Device | Kind::Heap => true,
            Kind::Managed | Kind::Pinned => is_requested,
            Kind::Variable | Kind::Registered | Kind::Private | Kind::Arguments => false,
        };
        let written = starts_unwritten.then(written);
        AllocationShadow {
            range: allocation.range(),
            lacks_memory: matches!(written, Some(None)),
            written: written.flatten(),
            is_host_visible: allocation.kind().is_host_visible(),
            epochs: Mutex::default(),
        }
    }

    #[inline]
    fn incomplete(&self) -> Option<&Written> {
        self.written.as_deref().filter(|written| written.uninitialized_bytes.load(Relaxed) > 0)
    }

    #[inline]
    pub(crate) fn is_all_written(&self) -> bool {
        self.incomplete().is_none()
    }

    /// The part of `addresses` that is here, as offsets.
    #[inline]
    fn offsets(&self, addresses: Range<u64>) -> Range<u64> {
        let offset = |address: u64| address.clamp(self.range.start, self.range.end) - self.range.start;
        offset(addresses.start)..offset(addresses.end)
    }

    /// Counting what running launches wrote.
    #[inline]
    pub(crate) fn is_written(&self, addresses: Range<u64>) -> bool {
        let Some(Written { settled, recent, .. }) = self.incomplete() else { return true };
        words_of(self.offsets(addresses)).all(|(word, bits)| (settled.word(word) | recent.word(word)) & bits == bits)
    }

    /// Before the launches that are running.
    pub(crate) fn was_written(&self, address: u64) -> bool {
        self.incomplete()
            .is_none_or(|written| !self.range.contains(&address) || written.settled.get(address - self.range.start))
    }

    /// By a launch.
    #[inline]
    pub(crate) fn write(&self, addresses: Range<u64>) {
        let Some(written) = self.incomplete() else { return };
        let offsets = self.offsets(addresses);
        for page in offsets.start / PAGE..offsets.end.div_ceil(PAGE) {
            if written.recent_pages.set_word((page / 64) as usize, 1 << (page % 64)) > 0 {
                written.page_list.lock().push(page);
            }
        }
        words_of(offsets).for_each(|(word, bits)| _ = written.recent.set_word(word, bits));
    }

    /// Whether a byte may count as unwritten once the running launch, which has stored no value to it, is settled.
    pub(super) fn can_stay_unwritten(&self, address: u64) -> bool {
        !self.is_host_visible || !self.was_written(address)
    }

    /// At the end of a launch.
    pub(super) fn settle(&self) {
        let Some(written) = &self.written else { return };
        let size = self.range.end - self.range.start;
        for page in std::mem::take(&mut *written.page_list.lock()) {
            written.recent_pages.clear_word((page / 64) as usize, 1 << (page % 64));
            let words = words_of(page * PAGE..size.min((page + 1) * PAGE)).map(|(word, _)| word);
            let new = words.map(|word| written.settled.set_word(word, written.recent.clear_word(word, u64::MAX)));
            written.count(new.map(u64::from).sum(), true);
        }
    }

    /// By an operation that is over.
    pub(super) fn set(&self, addresses: Range<u64>, is_written: bool) {
        let Some(written @ Written { settled, .. }) = self.written.as_deref() else { return };
        let words = words_of(self.offsets(addresses));
        if !is_written {
            written
                .count(words.map(|(word, bits)| u64::from(settled.clear_word(word, bits).count_ones())).sum(), false);
        } else if !self.is_all_written() {
            written.count(words.map(|(word, bits)| u64::from(settled.set_word(word, bits))).sum(), true);
        }
    }

    /// Whether the same bytes are written as then.
    pub(super) fn is_as_at(&self, moment: Moment) -> bool {
        self.written.as_ref().is_none_or(|written| written.changed_at.load(Relaxed) < moment.0)
    }

    /// As a copy does: gives `length` bytes from `to` on the state of those of `source` from `from` on.
    pub(super) fn copy(&self, to: u64, source: &AllocationShadow, from: u64, length: u64) {
        let (holes, mut next) = (source.holes(from..from + length), to);
        if let Some(theirs) = source.incomplete().filter(|_| !holes.is_empty()) {
            self.note_store(theirs.widest_store.load(Relaxed), theirs.is_selective.load(Relaxed));
            let masks: Vec<_> = theirs
                .masks
                .lock()
                .range(source.offsets(from..from + length))
                .map(|(&at, word)| (at, word.clone()))
                .collect();
            masks.into_iter().for_each(|(at, word)| self.set_mask(source.range.start + at - from + to, word));
        }
        for hole in holes.into_iter().map(|hole| hole.start - from + to..hole.end - from + to) {
            self.set(std::mem::replace(&mut next, hole.end)..hole.start, true);
            if !self.is_host_visible {
                self.set(hole, false);
            }
        }
        self.set(next..to + length, true);
    }

    pub(crate) fn note_store(&self, bytes: u64, is_selective: bool) {
        if let Some(written) = &self.written {
            written.widest_store.fetch_max(bytes, Relaxed);
            written.is_selective.fetch_or(is_selective, Relaxed);
        }
    }

    /// Whether a launch that is not yet settled has written here.
    pub(super) fn is_being_written(&self) -> bool {
        self.written.as_ref().is_some_and(|written| !written.page_list.lock().is_empty())
    }

    /// `None` if data has decided which bytes are written.
    pub(super) fn widest_unselective_store(&self) -> Option<u64> {
        self.written
            .as_ref()
            .filter(|written| !written.is_selective.load(Relaxed))
            .map(|it| it.widest_store.load(Relaxed))
    }

    pub(super) fn set_mask(&self, address: u64, word: MaskWord) {
        self.written
            .iter()
            .for_each(|written| _ = written.masks.lock().insert(address - self.range.start, word.clone()));
    }

    pub(crate) fn mask(&self, address: u64) -> Option<MaskWord> {
        self.incomplete()?.masks.lock().get(&address.checked_sub(self.range.start)?).cloned()
    }

    /// A word among `addresses` whose bits atomics have only set, or only cleared, and whose others are unwritten.
    pub(super) fn uncleared_flags(&self, addresses: Range<u64>) -> Option<(u64, MaskWord)> {
        let masks = self.incomplete()?.masks.lock();
        let mut words = masks.range(self.offsets(addresses)).map(|(&offset, word)| (self.range.start + offset, word));
        let found = words.find(|&(at, word)| !word.updates.are_both() && !self.is_written(at..at + 4));
        found.map(|(at, word)| (at, word.clone()))
    }

    /// The stretches of `addresses` that nothing has written. A running launch counts, since a flag may order a copy
    /// after its stores.
    pub(super) fn holes(&self, addresses: Range<u64>) -> Vec<Range<u64>> {
        let Some(written) = self.incomplete() else { return Vec::new() };
        let mut holes: Vec<Range<u64>> = Vec::new();
        for (word, bits) in words_of(self.offsets(addresses)) {
            let mut missing = bits & !(written.settled.word(word) | written.recent.word(word));
            while missing != 0 {
                let (first, count) = (missing.trailing_zeros(), (missing >> missing.trailing_zeros()).trailing_ones());
                missing &= u64::MAX.unbounded_shl(first + count);
                let start = self.range.start + 64 * word as u64 + u64::from(first);
                match holes.last_mut() {
                    Some(last) if last.end == start => last.end += u64::from(count),
                    _ => holes.push(start..start + u64::from(count)),
                }
            }
        }
        holes
    }

    /// Stamps that no other launch is using, and whose numbers are all of this `era` or zero. `None` if there is no
    /// memory for them.
    pub(crate) fn epochs(&self, era: u64) -> Option<Arc<ShadowEpochs>> {
        let kept = &mut *self.epochs.lock();
        match kept {
            Some((kept_era, epochs)) if *kept_era == era && Arc::strong_count(epochs) == 1 => Some(epochs.clone()),
            _ => Some(kept.insert((era, ShadowEpochs::new(self.range.end - self.range.start + 4)?.into())).1.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use cuvet_device::memory::Memory;

    use super::*;

    fn shadow(kind: Kind) -> (AllocationShadow, u64) {
        let allocation = Memory::new().allocate(10_000, kind).unwrap();
        (AllocationShadow::new(&allocation, true), allocation.address())
    }

    #[test]
    fn a_launchs_writes_are_hidden_from_its_replays_until_it_ends() {
        let (shadow, start) = shadow(Kind::Device);
        shadow.write(start + 4090..start + 4100);
        assert!(shadow.is_written(start + 4090..start + 4100) && !shadow.is_written(start + 4090..start + 4101));
        assert!(!shadow.was_written(start + 4095));
        shadow.settle();
        assert!(shadow.was_written(start + 4099) && !shadow.was_written(start + 4100));
    }

    #[test]
    fn holes_are_the_bytes_that_nothing_wrote() {
        let (shadow, start) = shadow(Kind::Device);
        shadow.set(shadow.range.clone(), true);
        assert!(shadow.is_all_written());
        shadow.set(start + 60..start + 130, false);
        shadow.set(start + 9999..start + 10_000, false);
        assert_eq!(shadow.holes(start + 63..start + 10_000), [start + 63..start + 130, start + 9999..start + 10_000]);
    }

    #[test]
    fn launches_that_overlap_in_time_get_epochs_of_their_own() {
        let (shadow, _) = shadow(Kind::Device);
        let (first, second) = (shadow.epochs(0).unwrap(), shadow.epochs(0).unwrap());
        assert!(!Arc::ptr_eq(&first, &second));
        let kept = Arc::as_ptr(&second);
        drop(second);
        assert_eq!(Arc::as_ptr(&shadow.epochs(0).unwrap()), kept);
    }
}
