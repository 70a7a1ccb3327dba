//! Page-by-page copies of allocations. The cost follows the pages touched, not the allocation's size.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::spares::Pages;
use super::{Allocation, Storage};

pub(super) const PAGE: usize = 4096;

/// Pages are listed by the chunks that hold them. One is as large as a huge page.
pub(super) const CHUNK_PAGES: usize = 512;

/// The states of a page.
const COPYING: u8 = 1;
const COPIED: u8 = 2;
const WRITTEN: u8 = 3;

/// By physical memory, so that a write at one of its addresses shows at the others.
#[derive(Debug, Default)]
pub(super) struct Layer(Mutex<BTreeMap<usize, Arc<Mirror>>>);

impl Layer {
    pub(super) fn mirror(&self, allocation: &Arc<Allocation>) -> Arc<Mirror> {
        let new = || Mirror {
            allocation: allocation.clone(),
            is_dropped: AtomicBool::new(false),
            is_read: AtomicBool::new(false),
            is_written: AtomicBool::new(false),
            copy: OnceLock::new(),
            chunks: Mutex::default(),
        };
        self.0.lock().entry(Arc::as_ptr(&allocation.physical).addr()).or_insert_with(|| Arc::new(new())).clone()
    }

    pub(super) fn mirrors(&self) -> Vec<Arc<Mirror>> {
        self.0.lock().values().cloned().collect()
    }
}

#[derive(Debug)]
pub(super) struct Mirror {
    pub(super) allocation: Arc<Allocation>,
    /// Whether the launch's recording has given the allocation up.
    pub(super) is_dropped: AtomicBool,
    /// By the run on the real memory, once that has let go of the allocation.
    pub(super) is_read: AtomicBool,
    pub(super) is_written: AtomicBool,
    copy: OnceLock<Option<Pages>>,
    /// Those in which any page has a state.
    chunks: Mutex<Vec<usize>>,
}

impl Mirror {
    #[inline]
    fn pages(&self) -> Option<&Pages> {
        self.copy.get()?.as_ref()
    }

    #[inline]
    pub(super) fn is_unused(&self) -> bool {
        self.copy.get().is_none()
    }

    /// The storage of the copies, made on first use; `None` if there is no memory for it.
    #[inline]
    pub(super) fn storage(&self) -> Option<&Storage> {
        let pages = self.copy.get_or_init(|| Pages::take(self.allocation.size as usize));
        pages.as_ref().map(|pages| &pages.bytes)
    }

    /// The storage, if it holds a copy of `page`.
    pub(super) fn holding(&self, page: usize) -> Option<&Storage> {
        let pages = self.pages()?;
        (pages.states.atomic_byte(page).load(Ordering::Acquire) >= COPIED).then_some(&pages.bytes)
    }

    /// Makes sure that `page` has been copied from `source`. [`Mirror::storage`] must have succeeded.
    #[inline]
    pub(super) fn touch<'a>(&self, page: usize, write: bool, source: impl FnOnce() -> &'a Storage) {
        let Some(pages) = self.pages() else { return };
        let (state, wanted) = (pages.states.atomic_byte(page), if write { WRITTEN } else { COPIED });
        if state.load(Ordering::Acquire) >= wanted {
            return;
        }
        if state.compare_exchange(0, COPYING, Ordering::Acquire, Ordering::Acquire).is_ok() {
            self.copy(pages, page, source());
            return state.store(wanted, Ordering::Release);
        }
        while state.load(Ordering::Acquire) == COPYING {
            std::thread::yield_now();
        }
        state.fetch_max(wanted, Ordering::Release);
    }

    fn copy(&self, pages: &Pages, page: usize, source: &Storage) {
        let (start, chunk) = (page * PAGE, page / CHUNK_PAGES);
        let is_listed = pages.chunks.atomic_byte(chunk);
        if is_listed.load(Ordering::Relaxed) == 0 && is_listed.swap(1, Ordering::Relaxed) == 0 {
            let chunks = &mut *self.chunks.lock();
            // Once a chunk is much used, the rest are likely to be too.
            if chunks.first().is_some_and(|&first| pages.count_used(first) > CHUNK_PAGES / 8) {
                pages.expect_dense_use();
            }
            chunks.push(chunk);
        }
        pages.bytes.copy_from(start, source, start, PAGE.min(self.allocation.size as usize - start));
    }

    pub(super) fn chunks(&self) -> Vec<usize> {
        self.chunks.lock().clone()
    }

    pub(super) fn written_in(&self, chunk: usize) -> impl Iterator<Item = usize> {
        self.pages_in(chunk, WRITTEN)
    }

    pub(super) fn written_pages(&self) -> impl Iterator<Item = usize> {
        self.chunks().into_iter().flat_map(|chunk| self.written_in(chunk))
    }

    pub(super) fn unwritten_pages(&self) -> impl Iterator<Item = usize> {
        self.chunks().into_iter().flat_map(|chunk| self.pages_in(chunk, COPIED))
    }

    fn pages_in(&self, chunk: usize, state: u8) -> impl Iterator<Item = usize> {
        let states = self.pages().map_or([0; _], |pages| pages.states_of(chunk));
        (0..CHUNK_PAGES).filter(move |&page| states[page] == state).map(move |page| chunk * CHUNK_PAGES + page)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        if let Some(Some(pages)) = self.copy.take() {
            pages.give_back(self.chunks.get_mut());
        }
    }
}
