//! Zeroed bytes that kernels, copies and the guest may all touch at once.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU8;

use memmap2::{Advice, MmapOptions, MmapRaw};

/// From this size up, pages are committed only when touched.
const MAPPED_FROM: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;
const HUGE_PAGES_FROM: usize = 2 * HUGE_PAGE;
/// A cache line, so that an aligned run of lanes does not straddle two.
const ALIGNMENT: usize = 64;

/// No reference to the bytes is ever made: a racing program may get any values, but cannot reach other memory.
#[derive(Debug)]
pub struct Storage {
    start: NonNull<u8>,
    size: usize,
    /// `None` if the bytes are on the heap.
    mapping: Option<MmapRaw>,
}

// SAFETY: the bytes are owned, and are reached only through raw copies and atomics.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    pub fn zeroed(size: usize) -> Option<Storage> {
        Self::sparse(size).inspect(Storage::expect_dense_use)
    }

    /// Asks for huge pages, which are far quicker to get.
    pub(crate) fn expect_dense_use(&self) {
        if let Some(mapping) = self.mapping.as_ref().filter(|_| self.size >= HUGE_PAGES_FROM) {
            // Only a hint.
            let _ = mapping.advise(Advice::HugePage);
        }
    }

    /// As [`Storage::zeroed`], for bytes of which only a few here and there may be touched.
    pub fn sparse(size: usize) -> Option<Storage> {
        if size < MAPPED_FROM {
            // SAFETY: the layout's size is not zero.
            let start = NonNull::new(unsafe { alloc_zeroed(Self::layout(size)) })?;
            return Some(Storage { start, size, mapping: None });
        }
        // Linux aligns a mapping of whole huge pages. Threads that fault in the small pages at its ends would share one lock.
        let length = if size < HUGE_PAGES_FROM { size } else { size.checked_next_multiple_of(HUGE_PAGE)? };
        let mapping = MmapRaw::from(MmapOptions::new().len(length).no_reserve_swap().map_anon().ok()?);
        Self::within(mapping, 0, size)
    }

    pub(crate) fn within(mapping: MmapRaw, offset: usize, size: usize) -> Option<Storage> {
        let start = NonNull::new(mapping.as_mut_ptr().wrapping_add(offset))?;
        (offset.checked_add(size)? <= mapping.len()).then_some(Storage { start, size, mapping: Some(mapping) })
    }

    fn layout(size: usize) -> Layout {
        Layout::from_size_align(size.max(1), ALIGNMENT).expect("heap storage is small")
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline]
    fn span(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset <= self.size && length <= self.size - offset, "access outside storage");
        self.start().wrapping_add(offset)
    }

    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) {
        // SAFETY: `span` checks the bounds, and `into` cannot refer to these bytes.
        unsafe { self.span(offset, into.len()).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) }
    }

    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: as in `read`.
        unsafe { self.span(offset, bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Whether both hold the same there.
    pub(crate) fn equals(&self, other: &Storage, offset: usize, length: usize) -> bool {
        // SAFETY: `span` checks both bounds.
        unsafe { libc::memcmp(self.span(offset, length).cast(), other.span(offset, length).cast(), length) == 0 }
    }

    pub fn fill(&self, offset: usize, length: usize, byte: u8) {
        // SAFETY: `span` checks the bounds.
        unsafe { self.span(offset, length).write_bytes(byte, length) }
    }

    pub(crate) fn copy_from(&self, offset: usize, source: &Storage, source_offset: usize, length: usize) {
        // SAFETY: `span` checks both bounds, and `copy_from` allows overlap.
        unsafe { self.span(offset, length).copy_from(source.span(source_offset, length), length) }
    }

    #[inline]
    pub(crate) fn atomic_byte(&self, offset: usize) -> &AtomicU8 {
        // SAFETY: `span` checks the bounds, and the byte lives as long as `self`.
        unsafe { AtomicU8::from_ptr(self.span(offset, 1)) }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if self.mapping.is_none() {
            // SAFETY: `zeroed` allocated it with this layout.
            unsafe { dealloc(self.start(), Self::layout(self.size)) }
        }
    }
}
