//! Storage for epochs that several host threads update. Each page has a lock, so that of two accesses to one word the
//! later always sees the earlier. Within a page the words are plain, which lets a run of them be updated with SIMD.
#![allow(unsafe_code, reason = "pages that are committed only when touched")]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use cuvet_device::memory::Storage;

pub(super) const PAGE_WORDS: usize = 1024;

/// Words that share an epoch for as long as they are accessed together.
pub(super) const SECTOR_WORDS: usize = 8;

/// The epoch of the last write of each word or sector, and of its last reads.
#[repr(C)]
pub(super) struct Epochs<const N: usize> {
    pub(super) writes: [u32; N],
    pub(super) reads: [u32; N],
}

type Sectors = Epochs<{ PAGE_WORDS / SECTOR_WORDS }>;
type Words = Epochs<PAGE_WORDS>;

/// The lock lies with the epochs, so that the first access to fresh memory is a write. A read would map a shared page of
/// zeros, and replacing that interrupts every core.
#[repr(C, align(64))]
struct Header {
    sectors: Sectors,
    lock: AtomicBool,
}

pub(super) struct Page<'a> {
    pub(super) sectors: &'a mut Sectors,
    /// These count only in a sector that has been split, and take no memory until one is.
    pub(super) words: &'a mut Words,
}

pub(crate) struct ShadowEpochs {
    headers: Storage,
    words: Storage,
    count: usize,
}

/// A way to one page at a time.
pub(super) trait Pages {
    fn page(&mut self, index: usize) -> Page<'_>;
}

impl ShadowEpochs {
    /// For this many bytes. `None` if there is no memory for them.
    pub(crate) fn new(bytes: u64) -> Option<Self> {
        let count = bytes as usize / (4 * PAGE_WORDS) + 1;
        let headers = Storage::zeroed(count.checked_mul(size_of::<Header>())?)?;
        let words = Storage::sparse(count.checked_mul(size_of::<Words>())?)?;
        Some(Self { headers, words, count })
    }

    pub(super) fn locker(&self) -> Locker<'_> {
        Locker { epochs: self, held: None }
    }

    #[inline(always)]
    fn header(&self, index: usize) -> *mut Header {
        assert!(index < self.count, "access outside the epochs");
        self.headers.start().cast::<Header>().wrapping_add(index)
    }

    #[inline(always)]
    fn lock(&self, index: usize) -> &AtomicBool {
        // SAFETY: it is in bounds, starts as false, and is reached only so.
        unsafe { &(*self.header(index)).lock }
    }

    /// # Safety
    /// Nothing else may use the page while the result lives.
    #[inline(always)]
    unsafe fn page_unchecked(&self, index: usize) -> Page<'_> {
        let (header, words) = (self.header(index), self.words.start().cast::<Words>());
        // SAFETY: both are in bounds and aligned, and any bytes make them.
        unsafe { Page { sectors: &mut (*header).sectors, words: &mut *words.add(index) } }
    }
}

impl Pages for ShadowEpochs {
    #[inline(always)]
    fn page(&mut self, index: usize) -> Page<'_> {
        // SAFETY: `self` is borrowed exclusively.
        unsafe { self.page_unchecked(index) }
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
            self.epochs.lock(index).store(false, Release);
        }
    }
}

impl Pages for Locker<'_> {
    #[inline(always)]
    fn page(&mut self, index: usize) -> Page<'_> {
        if self.held != Some(index) {
            self.release();
            let lock = self.epochs.lock(index);
            while lock.swap(true, Acquire) {
                while lock.load(Relaxed) {
                    std::thread::yield_now();
                }
            }
            self.held = Some(index);
        }
        // SAFETY: the page's lock excludes all others, and it is held for as long as `self` is borrowed.
        unsafe { self.epochs.page_unchecked(index) }
    }
}

impl Drop for Locker<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}
