//! What is known of one allocation's bytes.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cuvet_device::memory::{Allocation, Kind};
use parking_lot::Mutex;

use super::bitmap::{Bitmap, words_of};
use crate::fast_pass::ShadowEpochs;

const PAGE: u64 = 4096;

/// Made on first use; `None` if there is no memory for them.
pub(crate) type LazyEpochs = Arc<OnceLock<Option<ShadowEpochs>>>;

pub(crate) struct AllocationShadow {
    pub(crate) range: Range<u64>,
    /// `None` if every byte counts as written, whatever is copied there.
    written: Option<Written>,
    /// For the launches of one stream at a time.
    epochs: Mutex<Option<(u64, LazyEpochs)>>,
}

struct Written {
    /// By operations that are over.
    settled: Bitmap,
    uninitialized_bytes: AtomicU64,
    /// By launches that are under way, whose replays must not see it.
    recent: Bitmap,
    recent_pages: Bitmap,
    page_list: Mutex<Vec<u64>>,
}

impl AllocationShadow {
    pub(super) fn new(allocation: &Allocation) -> Self {
        let size = allocation.size();
        let written = || {
            let (settled, recent, recent_pages) =
                (Bitmap::new(size)?, Bitmap::new(size)?, Bitmap::new(size.div_ceil(PAGE))?);
            Some(Written {
                settled,
                uninitialized_bytes: size.into(),
                recent,
                recent_pages,
                page_list: Mutex::default(),
            })
        };
        // The host's writes to the other kinds are not seen.
        let written = matches!(allocation.kind(), Kind::Device | Kind::Heap).then(written).flatten();
        AllocationShadow { range: allocation.range(), written, epochs: Mutex::default() }
    }

    #[inline]
    fn incomplete(&self) -> Option<&Written> {
        self.written.as_ref().filter(|written| written.uninitialized_bytes.load(Relaxed) > 0)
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

    /// At the end of a launch.
    pub(super) fn settle(&self) {
        let Some(written) = &self.written else { return };
        let size = self.range.end - self.range.start;
        for page in std::mem::take(&mut *written.page_list.lock()) {
            written.recent_pages.clear_word((page / 64) as usize, 1 << (page % 64));
            let words = words_of(page * PAGE..size.min((page + 1) * PAGE)).map(|(word, _)| word);
            let new = words.map(|word| written.settled.set_word(word, written.recent.clear_word(word, u64::MAX)));
            written.uninitialized_bytes.fetch_sub(new.map(u64::from).sum(), Relaxed);
        }
    }

    /// By an operation that is over.
    pub(super) fn set(&self, addresses: Range<u64>, is_written: bool) {
        let Some(Written { settled, uninitialized_bytes, .. }) = &self.written else { return };
        let words = words_of(self.offsets(addresses));
        if !is_written {
            uninitialized_bytes.fetch_add(
                words.map(|(word, bits)| u64::from(settled.clear_word(word, bits).count_ones())).sum(),
                Relaxed,
            );
        } else if !self.is_all_written() {
            uninitialized_bytes
                .fetch_sub(words.map(|(word, bits)| u64::from(settled.set_word(word, bits))).sum(), Relaxed);
        }
    }

    /// The stretches of `addresses` that nothing has written.
    pub(super) fn holes(&self, addresses: Range<u64>) -> Vec<Range<u64>> {
        let Some(written) = self.incomplete() else { return Vec::new() };
        let mut holes: Vec<Range<u64>> = Vec::new();
        for (word, bits) in words_of(self.offsets(addresses)) {
            let mut missing = bits & !written.settled.word(word);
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

    /// Stamps that no other launch is using, and whose numbers are all of this `era` or zero.
    pub(crate) fn epochs(&self, era: u64) -> LazyEpochs {
        let kept = &mut *self.epochs.lock();
        match kept {
            Some((kept_era, epochs)) if *kept_era == era && Arc::strong_count(epochs) == 1 => epochs.clone(),
            _ => kept.insert((era, Arc::default())).1.clone(),
        }
    }
}
