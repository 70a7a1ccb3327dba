//! Which GPU may reach which memory. All of a process's GPUs share one address space, so that is only a permission.
//!
//! A launch keeps a permission that is taken away after it was issued. Its replays so see what its real run saw.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use super::Allocation;

/// The most GPUs that cuvet models at once.
pub const MAX_DEVICES: usize = 16;

/// Counts the permissions that have been taken away, in all processes.
static TIME: AtomicU64 = AtomicU64::new(0);

/// A time that is later than that of every launch so far, and no later than that of any to come.
pub(super) fn next_time() -> u64 {
    TIME.fetch_add(1, SeqCst) + 1
}

/// A `CUmemAccess_flags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    None = 0,
    Read = 1,
    ReadWrite = 3,
}

/// What each GPU may do with a pool or a mapping. It holds the times until which each may read and write.
#[derive(Debug, Default)]
pub struct Grants(Mutex<[[u64; 2]; MAX_DEVICES]>);

impl Grants {
    pub fn set(&self, device: usize, protection: Protection) {
        for (until, needed) in self.0.lock()[device].iter_mut().zip([Protection::Read, Protection::ReadWrite]) {
            *until = if protection >= needed { u64::MAX } else { next_time().min(*until) };
        }
    }

    pub fn get(&self, device: usize) -> Protection {
        self.since(device, TIME.load(SeqCst))
    }

    fn since(&self, device: usize, time: u64) -> Protection {
        match self.0.lock()[device].map(|until| time < until) {
            [_, true] => Protection::ReadWrite,
            [true, _] => Protection::Read,
            _ => Protection::None,
        }
    }
}

/// Which GPUs reach an allocation of device memory.
#[derive(Clone, Debug)]
pub enum Reach {
    /// Its own, and those that have enabled peer access to that.
    Peers,
    /// The same and the GPU that has opened it, for the memory of another process.
    Opened { by: usize },
    /// Its own, and those that its pool or its graph node names.
    Pool(Arc<Grants>),
    /// Those that `cuMemSetAccess` has named. A pointer to it may move on to the other mappings in `window`.
    Mapping { grants: Arc<Grants>, window: Range<u64> },
}

/// Why a GPU may not make an access to memory that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    NoPeerAccess,
    NoPoolAccess,
    NoAccess,
    ReadOnly,
    /// The process that exported it has freed it.
    FreedByExporter,
}

/// One GPU, at the time at which work is issued to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Viewer {
    device: usize,
    /// A bit for each GPU to which it has enabled peer access.
    peers: u32,
    time: u64,
}

impl Viewer {
    pub(super) fn now(device: usize, peers: u32) -> Self {
        Self { device, peers, time: TIME.load(SeqCst) }
    }

    pub(super) fn denial(self, allocation: &Allocation, write: bool) -> Option<Denial> {
        if allocation.kind.is_host_visible() || allocation.kind.is_internal() {
            return None;
        } else if allocation.is_alias && allocation.physical.freed_at.get().is_some_and(|&freed| freed <= self.time) {
            return Some(Denial::FreedByExporter);
        }
        let granted = |grants: &Grants, denial: Denial| match grants.since(self.device, self.time) {
            Protection::None => Some(denial),
            Protection::Read if write => Some(Denial::ReadOnly),
            _ => None,
        };
        match &allocation.reach {
            Reach::Mapping { grants, .. } => granted(grants, Denial::NoAccess),
            _ if allocation.device == self.device => None,
            Reach::Pool(grants) => granted(grants, Denial::NoPoolAccess),
            &Reach::Opened { by } if by == self.device => None,
            _ => (self.peers >> allocation.device & 1 == 0).then_some(Denial::NoPeerAccess),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Memory, Physical};
    use super::*;
    use crate::memory::Kind;

    #[test]
    fn peer_access_goes_one_way() {
        let memory = Memory::new();
        let [first, second] = [0, 1].map(|device| memory.on(device).allocate(8, Kind::Device).unwrap().address());
        assert!(memory.seen_by(0, 0b10).find(second).is_some());
        assert!(memory.seen_by(1, 0).find(first).is_none());
        assert_eq!(memory.seen_by(1, 0).denial(first, false).unwrap().0, Denial::NoPeerAccess);
    }

    #[test]
    fn a_launch_keeps_a_permission_that_is_taken_away_after_its_issue() {
        let (memory, grants) = (Memory::new(), Arc::<Grants>::default());
        let address = memory.reserve(64, Kind::Device).unwrap();
        let reach = Reach::Mapping { grants: grants.clone(), window: address..address + 64 };
        memory.alias(address, Physical::new(64).unwrap(), reach).unwrap();
        let denial = |seen: &Memory| seen.denial(address, true).map(|found| found.0);
        assert_eq!(denial(&memory.seen_by(0, 0)), Some(Denial::NoAccess));
        grants.set(0, Protection::ReadWrite);
        let earlier = memory.seen_by(0, 0);
        grants.set(0, Protection::Read);
        assert_eq!((denial(&earlier), denial(&memory.seen_by(0, 0))), (None, Some(Denial::ReadOnly)));
    }
}
