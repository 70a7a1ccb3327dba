//! Page-by-page copies of allocations. The cost follows the pages touched, not the allocation's size.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Allocation, Storage};

pub(super) const PAGE: usize = 4096;
/// How many mirrors' storage an allocation keeps for the next launch.
const MOST_SPARES: usize = 2;

const COPIED: u8 = 1;
const WRITTEN: u8 = 2;

#[derive(Debug, Default)]
pub(super) struct Layer(Mutex<BTreeMap<u64, Arc<Mirror>>>);

impl Layer {
    pub(super) fn mirror(&self, allocation: &Arc<Allocation>) -> Arc<Mirror> {
        let new = || Mirror { allocation: allocation.clone(), copy: OnceLock::new(), written: Mutex::default() };
        self.0.lock().entry(allocation.address).or_insert_with(|| Arc::new(new())).clone()
    }

    pub(super) fn mirrors(&self) -> Vec<Arc<Mirror>> {
        self.0.lock().values().cloned().collect()
    }
}

#[derive(Debug)]
pub(super) struct Mirror {
    pub(super) allocation: Arc<Allocation>,
    copy: OnceLock<Option<Pages>>,
    /// The pages marked as written. Its lock also orders the copying.
    written: Mutex<Vec<usize>>,
}

#[derive(Debug)]
struct Pages {
    bytes: Storage,
    /// A byte for each page: 0, `COPIED` or `WRITTEN`.
    states: Storage,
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
        let pages = self.copy.get_or_init(|| {
            let size = self.allocation.size as usize;
            let bytes = self.allocation.spares.lock().pop().or_else(|| Storage::sparse(size))?;
            Some(Pages { bytes, states: Storage::zeroed(size.div_ceil(PAGE))? })
        });
        pages.as_ref().map(|pages| &pages.bytes)
    }

    /// The storage, if it holds a copy of `page`.
    pub(super) fn holding(&self, page: usize) -> Option<&Storage> {
        let pages = self.pages()?;
        (pages.states.atomic_byte(page).load(Ordering::Acquire) != 0).then_some(&pages.bytes)
    }

    /// Makes sure that `page` has been copied from `source`. [`Mirror::storage`] must have succeeded.
    #[inline]
    pub(super) fn touch<'a>(&self, page: usize, write: bool, source: impl FnOnce() -> &'a Storage) {
        let Some(pages) = self.pages() else { return };
        let (state, wanted) = (pages.states.atomic_byte(page), if write { WRITTEN } else { COPIED });
        if state.load(Ordering::Acquire) >= wanted {
            return;
        }
        let mut written = self.written.lock();
        let before = state.load(Ordering::Relaxed);
        if before == 0 {
            let start = page * PAGE;
            pages.bytes.copy_from(start, source(), start, PAGE.min(self.allocation.size as usize - start));
        }
        if before < wanted {
            written.extend(write.then_some(page));
            state.store(wanted, Ordering::Release);
        }
    }

    pub(super) fn written_pages(&self) -> Vec<usize> {
        self.written.lock().clone()
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let mut spares = self.allocation.spares.lock();
        if let Some(Some(pages)) = self.copy.take().filter(|_| spares.len() < MOST_SPARES) {
            spares.push(pages.bytes);
        }
    }
}
