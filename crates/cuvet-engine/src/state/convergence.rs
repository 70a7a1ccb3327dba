//! The members of a group's open convergence barriers.

use crate::lanes::Mask;

#[derive(Default)]
pub(crate) struct Convergences {
    /// Each handle that has members, oldest first.
    open: Vec<(u32, Mask)>,
    last_handle: u32,
}

impl Convergences {
    pub(crate) fn clear(&mut self) {
        self.open.clear();
        self.last_handle = 0;
    }

    pub(crate) fn begin(&mut self, members: Mask, live: Mask) -> u32 {
        self.open.retain(|&(_, members)| !(members & live).is_empty());
        self.last_handle = self.last_handle.wrapping_add(1).max(1);
        self.open.push((self.last_handle, members));
        self.last_handle
    }

    pub(crate) fn members(&self, handle: u32) -> Mask {
        self.open.iter().rfind(|open| open.0 == handle).map_or(Mask::NONE, |open| open.1)
    }

    pub(crate) fn remove(&mut self, handle: u32, lanes: Mask) {
        if let Some(open) = self.open.iter_mut().rfind(|open| open.0 == handle) {
            open.1 -= lanes;
        }
    }
}
