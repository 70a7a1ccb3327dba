//! What the sanitizers are given for a launch, and what they count beside their findings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuvet_debuginfo::Owner;
use cuvet_device::Launch;
use cuvet_engine::{Kernel, Site};
use cuvet_ir::ThreadId;
use cuvet_report::{Gap, Limit, Limits, Location, Reason, Report, Rule};
use parking_lot::Mutex;

use crate::{Plans, ProcessShadow};

/// Gives a kernel's instructions their source lines. It may have to compile something first.
pub trait Lines: Send + Sync {
    /// Every line that led to `site`, innermost first.
    fn stack(&self, site: &Site) -> Vec<Location>;

    /// Those of them that a report shows.
    fn shown(&self, site: &Site) -> Vec<Location>;

    fn owner(&self, file: &Path) -> Owner;

    /// Whether any of the kernel's instructions has a line.
    fn has_line_tables(&self) -> bool;

    fn is_users(&self, file: &Path) -> bool {
        self.owner(file) == Owner::User
    }
}

/// One launch, in one variant of PTX or as SASS.
pub struct LaunchContext<'a> {
    pub launch: &'a Launch,
    pub kernel: &'a Kernel,
    /// What the kernel was lowered from. There is nothing for SASS.
    pub modules: &'a [Arc<cuvet_ptx::Module>],
    /// ptxas drops what it knows a warp not to need, such as `__syncwarp()`, so some errors cannot be seen in its code.
    pub is_sass: bool,
    /// As a report gives it.
    pub name: &'a str,
    pub lines: Arc<dyn Lines>,
    pub shadow: &'a ProcessShadow,
    pub plans: &'a Plans,
    pub tally: &'a Tally,
}

impl LaunchContext<'_> {
    pub(crate) fn limits(&self) -> &Limits {
        &self.shadow.limits
    }

    /// The bytes of a block's shared memory, static and dynamic.
    pub(crate) fn shared_size(&self) -> u64 {
        u64::from(self.kernel.program().static_shared_end + self.launch.dynamic_shared_bytes)
    }

    pub(crate) fn who(&self, thread: ThreadId) -> String {
        thread.describe(self.launch.grid, self.launch.block)
    }

    pub(crate) fn launch_location(&self) -> Option<Location> {
        self.shadow.suppressions.call_location(&self.launch.site)
    }

    /// `what` is such as "the races".
    #[cold]
    pub(crate) fn drop_at_limit(&self, what: &str, limit: Limit) {
        self.tally.drop_check(self.limits().gap(limit, format!("{what} of {}", self.name)));
    }

    #[cold]
    pub(crate) fn drop_for_memory(&self, what: &str) {
        let why = "this machine has not enough memory for the shadow state";
        self.tally.drop_check(Gap::new(Reason::OutOfMemory, format!("{what} of {}", self.name), why));
    }
}

/// What one launch's checks left out. Several replays may meet the same thing, which counts once.
#[derive(Default)]
pub struct Tally(Mutex<LeftOut>);

#[derive(Default)]
struct LeftOut {
    gaps: Vec<Gap>,
    limits: BTreeSet<Limit>,
    /// By library, rule and place.
    suppressed: BTreeSet<(String, Rule, PathBuf, u32)>,
}

impl Tally {
    pub fn reach(&self, limit: Limit) {
        self.0.lock().limits.insert(limit);
    }

    pub fn drop_check(&self, gap: Gap) {
        let left_out = &mut *self.0.lock();
        left_out.limits.extend(if let Reason::Limit(limit) = gap.reason { Some(limit) } else { None });
        if !left_out.gaps.contains(&gap) {
            left_out.gaps.push(gap);
        }
    }

    pub fn has_dropped_checks(&self) -> bool {
        !self.0.lock().gaps.is_empty()
    }

    pub(crate) fn suppress(&self, library: &str, rule: Rule, place: &Location) {
        self.0.lock().suppressed.insert((library.into(), rule, place.file.clone(), place.line));
    }

    /// Its gaps and counts, which it then forgets.
    pub fn take(&self) -> Report {
        let LeftOut { gaps, limits, suppressed } = std::mem::take(&mut *self.0.lock());
        let mut report =
            Report { gaps, limits: limits.into_iter().map(|limit| (limit, 1)).collect(), ..Report::default() };
        suppressed.into_iter().for_each(|(library, ..)| *report.suppressed.entry(library).or_default() += 1);
        report
    }
}
