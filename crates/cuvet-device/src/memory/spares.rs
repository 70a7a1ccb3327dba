//! The storage of mirrors that are done with. Fresh pages cost more than copying into them, so the next launch takes these.

use std::sync::Once;

use parking_lot::Mutex;

use super::Storage;
use super::layer::{CHUNK_PAGES, PAGE};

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
    /// The same for each chunk.
    pub(super) chunks: Storage,
    is_dense: Once,
    /// How many pages have been used at most.
    used: usize,
}

impl Pages {
    pub(super) fn take(size: usize) -> Option<Pages> {
        let mut spares = SPARES.lock();
        let fitting = spares.iter().enumerate().filter(|(_, spare)| spare.bytes.size() == size);
        if let Some((index, _)) = fitting.max_by_key(|(_, spare)| spare.used) {
            return Some(spares.remove(index));
        }
        drop(spares);
        let count = size.div_ceil(CHUNK_PAGES * PAGE);
        let new = || {
            let [bytes, states, chunks] = [size, count * CHUNK_PAGES, count].map(Storage::sparse);
            Some(Pages { bytes: bytes?, states: states?, chunks: chunks?, is_dense: Once::new(), used: 0 })
        };
        new().or_else(|| {
            SPARES.lock().clear();
            new()
        })
    }

    pub(super) fn states_of(&self, chunk: usize) -> [u8; CHUNK_PAGES] {
        let mut states = [0; CHUNK_PAGES];
        self.states.read(chunk * CHUNK_PAGES, &mut states);
        states
    }

    pub(super) fn count_used(&self, chunk: usize) -> usize {
        self.states_of(chunk).into_iter().filter(|&state| state != 0).count()
    }

    pub(super) fn expect_dense_use(&self) {
        self.is_dense.call_once(|| self.bytes.expect_dense_use());
    }

    /// `touched` are the chunks in which any page has a state.
    pub(super) fn give_back(mut self, touched: &[usize]) {
        for &chunk in touched {
            // Other launches may have used other pages.
            self.used = (self.used + self.count_used(chunk)).min(self.states.size());
            self.states.fill(chunk * CHUNK_PAGES, CHUNK_PAGES, 0);
            self.chunks.fill(chunk, 1, 0);
        }
        let (mut spares, room) = (SPARES.lock(), MOST_BYTES.max(self.used * PAGE));
        while spares.len() >= MOST_SPARES || spares.iter().map(|spare| spare.used * PAGE).sum::<usize>() > room {
            spares.remove(0);
        }
        spares.push(self);
    }
}
