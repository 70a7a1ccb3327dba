//! Storage for epochs that several host threads update. Each page has a lock, so that of two accesses to one word the
//! later always sees the earlier. Within a page the words are plain, which lets a run of them be updated with SIMD.
#![allow(unsafe_code, reason = "pages that are committed only when touched")]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use cuvet_device::memory::Storage;

pub(super) const PAGE_WORDS: usize = 1024;

/// The epoch of each word's last write, and of its last reads.
#[repr(C)]
pub(super) struct Page {
    pub(super) writes: [u32; PAGE_WORDS],
    pub(super) reads: [u32; PAGE_WORDS],
}

pub(crate) struct ShadowEpochs {
    pages: Storage,
    locks: Box<[AtomicBool]>,
}

/// A way to one page at a time.
pub(super) trait Pages {
    fn page(&mut self, index: usize) -> &mut Page;
}

impl ShadowEpochs {
    /// For this many bytes. `None` if there is no memory for them.
    pub(crate) fn new(bytes: u64) -> Option<Self> {
        let count = bytes as usize / (4 * PAGE_WORDS) + 1;
        let pages = Storage::zeroed(count.checked_mul(size_of::<Page>())?)?;
        Some(Self { pages, locks: bytemuck::try_zeroed_slice_box(count).ok()? })
    }

    pub(super) fn locker(&self) -> Locker<'_> {
        Locker { epochs: self, held: None }
    }

    #[inline(always)]
    fn address_of(&self, index: usize) -> *mut Page {
        assert!(index < self.locks.len(), "access outside the epochs");
        self.pages.start().cast::<Page>().wrapping_add(index)
    }
}

impl Pages for ShadowEpochs {
    #[inline(always)]
    fn page(&mut self, index: usize) -> &mut Page {
        // SAFETY: the page is in bounds and aligned, any bytes make one, and `self` is borrowed exclusively.
        unsafe { &mut *self.address_of(index) }
    }
}

/// Holds the lock of the page that it last gave, since an instruction's lanes mostly share one.
pub(super) struct Locker<'a> {
    epochs: &'a ShadowEpochs,
    held: Option<usize>,
}

impl Locker<'_> {
    #[inline(always)]
    fn release(&mut self) {
        if let Some(index) = self.held.take() {
            self.epochs.locks[index].store(false, Release);
        }
    }
}

impl Pages for Locker<'_> {
    #[inline(always)]
    fn page(&mut self, index: usize) -> &mut Page {
        if self.held != Some(index) {
            self.release();
            let lock = &self.epochs.locks[index];
            while lock.swap(true, Acquire) {
                while lock.load(Relaxed) {
                    std::thread::yield_now();
                }
            }
            self.held = Some(index);
        }
        // SAFETY: as above, but the page's lock excludes all others, and it is held for as long as `self` is borrowed.
        unsafe { &mut *self.epochs.address_of(index) }
    }
}

impl Drop for Locker<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}
