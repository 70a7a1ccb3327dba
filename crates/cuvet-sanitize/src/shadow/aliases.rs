//! Physical memory that has several addresses, in one process or in many.
//!
//! The stream model knows all memory by its [`Home`], so accesses to the same bytes meet whichever address they use.
//! Processes that share anything also share one stream model, in which all their host threads are one agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cuvet_device::memory::Allocation;
use cuvet_ir::{Op, Proxy};
use cuvet_report::{Finding, Gap, Reason, Rule};
use parking_lot::{Mutex, MutexGuard};

use super::allocation::PhysicalShadow;
use super::byte_set::PAGE;
use super::history::Access;
use super::streams::Streams;
use super::{ProcessShadow, stream_races};
use crate::LaunchContext;

/// No process has memory of its own from here on. Homes may overlap, since each has a history of its own.
const MAPPED_HOMES: u64 = 1 << 47;
static NEXT_HOME: AtomicU64 = AtomicU64::new(0);

/// An allocation's first address, with its process above that. The first process is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Home(pub(super) u64);

impl Home {
    const PROCESS_SHIFT: u32 = 48;

    pub(super) fn process(self) -> u16 {
        (self.0 >> Self::PROCESS_SHIFT) as u16
    }

    fn address(self) -> u64 {
        self.0 % (1 << Self::PROCESS_SHIFT)
    }
}

/// The stream model of all the processes under one command that share memory or events.
#[derive(Default)]
pub struct SharedStreams(Mutex<Streams>);

impl ProcessShadow {
    /// For the process with this number, which counts from 1.
    pub fn of_process(self, number: u32, shared: Arc<SharedStreams>) -> Self {
        Self { process: number.saturating_sub(1) as u16, shared, ..self }
    }

    pub(super) fn streams(&self) -> MutexGuard<'_, Streams> {
        let own = self.own_streams.lock();
        if self.shares.load(Relaxed) { self.shared.0.lock() } else { own }
    }

    pub(super) fn share_streams(&self) {
        let mut own = self.own_streams.lock();
        if !self.shares.swap(true, Relaxed) {
            self.shared.0.lock().absorb(std::mem::take(&mut own));
        }
    }

    pub(super) fn own_home(&self, allocation: u64) -> Home {
        Home(u64::from(self.process) << Home::PROCESS_SHIFT | allocation)
    }

    /// For the allocation that starts at this address.
    pub(super) fn home(&self, allocation: u64) -> Home {
        self.records.lock().get(&allocation).and_then(|record| record.home).unwrap_or(self.own_home(allocation))
    }

    /// Gives the home of an allocation of device memory that the program has just made.
    pub(super) fn place(&self, allocation: &Allocation) -> Option<Home> {
        if let Some(known) = PhysicalShadow::known(allocation) {
            known.has_alias.store(true, Relaxed);
            self.has_aliases.store(true, Relaxed);
        }
        // An address of a mapping may later get other memory, so it cannot be a home.
        let home = match allocation.is_alias() {
            true => Home(MAPPED_HOMES + NEXT_HOME.fetch_add(1, Relaxed) * PAGE),
            false => self.own_home(allocation.address()),
        };
        Some(PhysicalShadow::of(allocation, home)?.home)
    }

    /// Moves an access, which names its allocation by its first address, to that allocation's home.
    pub(super) fn at_home(&self, mut access: Access) -> Access {
        let home = self.home(access.allocation);
        access.shift = home.address().wrapping_sub(access.allocation);
        access.bytes.shift(access.shift);
        (access.mapping, access.allocation) = (self.own_home(access.allocation).0, home.0);
        access
    }

    /// What a launch writes at one address of some memory need not show at another until the launch has ended.
    pub(super) fn check_aliases(&self, context: &LaunchContext, accesses: &[Access]) -> Option<Finding> {
        self.has_aliases.load(Relaxed).then_some(())?;
        let writes = accesses.iter().filter(|access| access.role.writes());
        let (pair, address) =
            writes.flat_map(|write| accesses.iter().map(move |other| [write, other])).find_map(|pair| {
                (pair[0].allocation == pair[1].allocation && pair[0].mapping != pair[1].mapping).then_some(())?;
                Some((pair, pair[0].bytes.find_common(&pair[1].bytes, |_| true)?))
            })?;
        let mut code = context.kernel.program().functions.iter().flat_map(|function| &function.code);
        if code.any(|instr| matches!(instr.op, Op::ProxyFence(Proxy::Alias, _))) {
            let why = "it reaches the same memory at two addresses, and cuvet does not follow `fence.proxy.alias`";
            context.tally.drop_check(Gap::new(Reason::Unsupported, format!("the races of {}", context.name), why));
            return None;
        }
        let mut finding =
            Rule::GlobalRace.error(format!("{} writes memory that it also uses through another mapping", context.name));
        for (access, label) in pair.into_iter().zip(["it is written here", "it is used at another address here"]) {
            let line = access.site_of(address).and_then(|site| stream_races::users_line(&*context.lines, site));
            finding.locations.extend(line.map(|line| line.with_label(label)));
        }
        let finding = finding.at(context.launch_location().map(|location| location.with_label("launched here")));
        Some(finding.with_note("help: within one launch, use only one address for each byte that is written"))
    }
}
