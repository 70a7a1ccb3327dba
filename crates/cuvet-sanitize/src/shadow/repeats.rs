//! Launches that equal an earlier one. Of those, only the order among streams and the host is checked again.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use cuvet_device::Launch;
use cuvet_report::Finding;

use super::{AllocationShadow, FlagUse, ProcessShadow, Scopes};
use crate::fast_pass::Accesses;
use crate::{LaunchContext, Suspicions};

/// A point in the history of the shadow memory.
#[derive(Clone, Copy)]
pub struct Moment(pub(super) u64);

impl Moment {
    pub fn now() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// What the sanitizers keep of a launch that may come again.
pub struct Repeatable {
    start: Moment,
    touched: Vec<Weak<AllocationShadow>>,
    accesses: Accesses,
}

impl Repeatable {
    /// Whether the sanitizers would find the same in an equal launch, if its memory holds the same bytes.
    pub fn is_current(&self) -> bool {
        self.touched.iter().all(|shadow| shadow.upgrade().is_some_and(|shadow| shadow.is_as_at(self.start)))
    }
}

impl Suspicions {
    /// `start` is from before the launch.
    pub fn repeatable(&self, start: Moment) -> Repeatable {
        Repeatable {
            start,
            touched: self.written.iter().map(Arc::downgrade).collect(),
            accesses: self.accesses.clone(),
        }
    }
}

impl ProcessShadow {
    /// Whether the launch's races with others can be told from what was kept of the earlier one.
    pub fn has_footprint_for(&self, earlier: &Repeatable, launch: &Launch) -> bool {
        earlier.accesses.are_gathered || self.runs_alone(launch.at)
    }

    /// Gives the launch's races with other streams and the host.
    pub fn repeat(&self, context: &LaunchContext, earlier: &Repeatable) -> Vec<Finding> {
        let (launch, releases) = (context.launch, earlier.accesses.releases);
        for access in earlier.accesses.all.iter().filter(|access| access.role.is_strong()) {
            let (allocation, role, Some(scopes)) = (access.allocation, access.role, access.scopes) else { continue };
            let is_host_visible = launch.memory.find(allocation).is_some_and(|found| found.kind().is_host_visible());
            let scopes = Scopes { has_narrow_atomic: false, ..scopes };
            self.use_flag(launch.at, FlagUse { allocation, role, is_host_visible, releases, scopes });
        }
        self.add_launch(context, earlier.accesses.clone())
    }
}
