//! The storage of mirrors that are done with. Fresh pages cost more than copying into them, so the next launch takes these.

use parking_lot::Mutex;

use super::Storage;
use super::layer::PAGE;

/// A check has about this many mirrors of two allocations at once.
const MOST_SPARES: usize = 12;
/// Of those beside the newest, unless that alone has more.
const MOST_BYTES: usize = 512 << 20;

/// The newest last.
static SPARES: Mutex<Vec<Pages>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(super) struct Pages {
    /// They hold anything until they are copied to.
    pub(super) bytes: Storage,
    /// A byte for each page, which is 0 at first.
    pub(super) states: Storage,
    /// How many pages have been used at most.
    used: usize,
}

impl Pages {
    pub(super) fn take(size: usize) -> Option<Pages> {
        let mut spares = SPARES.lock();
        if let Some(index) = spares.iter().rposition(|spare| spare.bytes.size() == size) {
            return Some(spares.remove(index));
        }
        drop(spares);
        let new =
            || Some(Pages { bytes: Storage::sparse(size)?, states: Storage::sparse(size.div_ceil(PAGE))?, used: 0 });
        new().or_else(|| {
            SPARES.lock().clear();
            new()
        })
    }

    /// `touched` are the pages that have a state.
    pub(super) fn give_back(mut self, touched: &[usize]) {
        touched.iter().for_each(|&page| self.states.fill(page, 1, 0));
        // Other launches may have used other pages.
        self.used = (self.used + touched.len()).min(self.states.size());
        let (mut spares, room) = (SPARES.lock(), MOST_BYTES.max(self.used * PAGE));
        while spares.len() >= MOST_SPARES || spares.iter().map(|spare| spare.used * PAGE).sum::<usize>() > room {
            spares.remove(0);
        }
        spares.push(self);
    }
}
