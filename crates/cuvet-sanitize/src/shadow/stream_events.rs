//! Feeds the stream model with the program's calls and launches.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Allocation, Memory};
use cuvet_device::{Event, EventKind, Extent, FreeOrder, Region, StreamPosition};
use cuvet_report::{Finding, Limit, Report, Rule};

use super::aliases::Home;
use super::allocation::PhysicalShadow;
use super::clocks::Timestamp;
use super::history::{Access, Actor, Operation, Role};
use super::streams::{Cause, FlagUse, Race, Streams};
use super::values::Values;
use super::{ProcessShadow, libraries};
use crate::LaunchContext;
use crate::fast_pass::Accesses;

/// The widest atomic access. A copy that is larger is of data, not of a flag.
const WIDEST_FLAG: u64 = 16;

/// `None` for a launch that is in no program's stream.
pub(super) fn operation(
    streams: &mut Streams,
    at: StreamPosition,
    actor: Actor,
    call: &CallSite,
    name: &str,
) -> Option<Operation> {
    Some(Operation { time: streams.clocks.timestamp(at)?, actor, call: call.clone(), name: name.into(), lines: None })
}

/// One access for each allocation that the rows lie in. There is none for pageable memory, which a stream has done with by
/// the time that its call returns.
fn rows(memory: &Memory, region: Region, extent: Extent, role: Role) -> impl Iterator<Item = Access> + use<> {
    let pieces = memory.pieces(region.address, region.span(extent)).unwrap_or_default();
    pieces.into_iter().map(move |(allocation, piece)| {
        let bytes = region.rows(extent).map(|row| row.max(piece.start)..(row + extent.width).min(piece.end));
        Access::new(allocation.address(), role, bytes.collect())
    })
}

/// The rows, end to end.
fn read_rows(memory: &Memory, region: Region, extent: Extent) -> Option<Vec<u8>> {
    memory.find(region.address)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(extent.bytes() as usize).ok()?;
    bytes.resize(extent.bytes() as usize, 0);
    let mut rows = region.rows(extent).zip(bytes.chunks_mut(extent.width.max(1) as usize));
    rows.try_for_each(|(row, into)| memory.read(row, into)).ok()?;
    Some(bytes)
}

fn role_of_host(write: bool) -> Role {
    if write { Role::Write } else { Role::Read }
}

impl ProcessShadow {
    pub(super) fn follow_streams(&self, event: &Event) -> Report {
        let (mut report, call) = (Report::default(), &event.site);
        let mut races = Vec::new();
        match &event.kind {
            EventKind::Issued { at, after, may_start_early } => {
                self.streams().issue(*at, after.clone(), *may_start_early)
            }
            EventKind::Nested(nested) => report.findings = self.follow_nested(nested, call),
            EventKind::Awaiting { points } => self.streams().awaiting.clone_from(points),
            EventKind::HostFunctionStarts { at } => self.streams().start_host_function(*at),
            EventKind::Finished { at } => self.streams().finish(*at),
            EventKind::Awaited { points } => self.streams().wait(points),
            EventKind::Shares => self.share_streams(),
            // The history of the memory goes on.
            EventKind::Allocated { allocation, .. } if allocation.is_alias() => {}
            EventKind::Allocated { allocation, at } => {
                let streams = &mut *self.streams();
                let operation = at.map(|at| Operation {
                    time: Timestamp { at, ..Timestamp::default() },
                    actor: Actor::Allocation,
                    call: call.clone(),
                    name: "cudaMallocAsync".into(),
                    lines: None,
                });
                streams.allocate(self.own_home(allocation.address()).0, operation);
            }
            EventKind::Freed { allocation, order } => races = self.add_free(allocation, *order, call),
            &EventKind::Copied { at, to, from, extent, ref memory } => {
                let write = rows(memory, to, extent, Role::Write).map(|write| {
                    // Another stream may already have overwritten the destination.
                    let read = || read_rows(memory, from, extent).or_else(|| read_rows(memory, to, extent));
                    let bytes = (extent.bytes() <= self.max_kept_values()).then(read).flatten();
                    Access { values: bytes.map(|bytes| Values::Rows { to, extent, bytes }), ..write }
                });
                let accesses = write.chain(rows(memory, from, extent, Role::Read)).collect();
                races = self.add_transfer(at, call, "a copy", extent, accesses);
            }
            &EventKind::Filled { at, to, extent, pattern, ref memory } => {
                let write = rows(memory, to, extent, Role::Write);
                let write = write.map(|write| Access { values: Some(Values::Fill(pattern)), ..write });
                races = self.add_transfer(at, call, "a memset", extent, write.collect());
            }
            EventKind::LibraryRan { at, call: name, accesses, memory } => {
                let accesses = libraries::stream_accesses(memory, accesses, self.max_kept_values());
                // Unlike a small copy, it is never taken to set or read a flag.
                races = self.add_transfer(*at, call, name, Extent::line(u64::MAX), accesses);
            }
            &EventKind::WritesValue { at, word, old, new, ref memory } => {
                report.findings = self.write_value((at, call), word, [old, new], memory).unwrap_or_default();
            }
            &EventKind::WaitsForHost { at } => self.streams().clocks.may_wait_for_host(at),
            &EventKind::ValueArrived { at, wait, ref memory } => {
                report.findings = self.end_wait((at, call), wait, memory).unwrap_or_default();
            }
            EventKind::HostAccessed { allocation, bytes, write } => {
                let (mut streams, Home(allocation)) = (self.streams(), self.own_home(*allocation));
                races = streams.host_access(allocation, bytes.clone(), role_of_host(*write), call);
                if streams.accesses_beside_pending > self.limits.host_accesses_beside_poll {
                    streams.let_polls_wait_for_host();
                }
                if streams.accesses_beside_finished > self.limits.host_accesses && streams.stop_watching(allocation) {
                    let gap = self.limits.gap(Limit::HostAccesses, "the host's races with the device");
                    report.push_gap(gap.at(self.suppressions.call_location(call)));
                    report.limits.insert(Limit::HostAccesses, 1);
                }
            }
            EventKind::BranchesMerged => {
                let gap = self.limits.gap(Limit::GraphBranches, "the races between a graph's branches");
                report.push_gap(gap.at(self.suppressions.call_location(call)));
                report.limits.insert(Limit::GraphBranches, 1);
            }
            EventKind::HostBufferDied { at, copy, death } if !self.streams().clocks.host_knows(*at) => {
                report.findings.push(self.dead_buffer(copy, death.as_ref()));
            }
            _ => {}
        }
        report.findings.extend(self.findings_of(races));
        report
    }

    fn dead_buffer(&self, copy: &CallSite, death: Option<&CallSite>) -> Finding {
        let at = |site: &CallSite, label: &str| self.suppressions.call_location(site).map(|at| at.with_label(label));
        let fate = if death.is_some() { "freed" } else { "out of scope" };
        Rule::UseAfterFree
            .error(format!("a copy uses a host buffer that may be {fate} by the time that it runs"))
            .at(at(copy, "the copy"))
            .at(death.and_then(|death| at(death, "freed here")))
            .with_note("a graph or a batch keeps the buffer's address, not its contents")
            .with_note("help: keep the buffer alive until a wait has shown the copy to be over")
    }

    fn add_transfer(
        &self,
        at: StreamPosition,
        call: &CallSite,
        name: &str,
        extent: Extent,
        accesses: Vec<Access>,
    ) -> Vec<Race> {
        let accesses = accesses.into_iter().map(|access| self.at_home(access)).collect();
        let (streams, actor) = (&mut *self.streams(), Actor::Transfer { is_small: extent.bytes() <= WIDEST_FLAG });
        operation(streams, at, actor, call, name)
            .map_or_else(Vec::new, |operation| streams.add(operation, accesses, None))
    }

    fn add_free(&self, allocation: &Allocation, order: FreeOrder, call: &CallSite) -> Vec<Race> {
        let whole = Access::new(allocation.address(), Role::Write, [allocation.range()].into_iter().collect());
        let whole = self.at_home(whole);
        let streams = &mut *self.streams();
        let mut by_host = |name: &str| {
            let time = streams.clocks.host_timestamp();
            Operation { time, actor: Actor::Free, call: call.clone(), name: name.into(), lines: None }
        };
        let free = match order {
            FreeOrder::Unmapped => {
                let unmap = by_host("cuMemUnmap");
                return streams.unmap(unmap, whole);
            }
            // The memory is another process's, which may go on using it.
            _ if allocation.is_alias() => return Vec::new(),
            FreeOrder::AfterAll
                if PhysicalShadow::known(allocation).is_some_and(|known| known.has_alias.load(Relaxed)) =>
            {
                Some(Operation { actor: Actor::FreeOfExport, ..by_host("cudaFree") })
            }
            FreeOrder::AfterAll => None,
            FreeOrder::AtOnce => Some(by_host("cudaFree")),
            FreeOrder::InStream(at) => operation(streams, at, Actor::Free, call, "cudaFreeAsync"),
        };
        let Some(free) = free else {
            streams.release(whole.allocation);
            return Vec::new();
        };
        streams.add(free, vec![whole], None)
    }

    pub(super) fn add_launch(&self, context: &LaunchContext, accesses: Accesses) -> Vec<Finding> {
        let (launch, actor) = (context.launch, Actor::Launch { releases: accesses.releases });
        let all: Vec<Access> = accesses.all.into_iter().map(|access| self.at_home(access)).collect();
        let aliased = self.check_aliases(context, &all);
        let mut streams = self.streams();
        let Some(operation) = operation(&mut streams, launch.at, actor, &launch.site, context.name) else {
            return Vec::new();
        };
        let operation = Operation { lines: Some(context.lines.clone()), ..operation };
        let mut races = streams.add(operation, all, Some(accesses.overlap));
        // Finding a line may take a build, which must not hold up the program's calls.
        drop(streams);
        // CUB's kernels read early what the one before has written, where that one lets them start only as it ends.
        races.retain(|race| race.cause != Cause::EarlyStart || !context.suppress_in_kernel(Rule::StreamRace));
        aliased.into_iter().chain(self.findings_of(races)).collect()
    }

    pub(crate) fn runs_alone(&self, at: StreamPosition) -> bool {
        // Only a footprint shows a launch that uses two addresses of the same memory.
        !self.has_aliases.load(Relaxed) && self.streams().runs_alone(at)
    }

    pub(crate) fn use_flag(&self, at: StreamPosition, used: FlagUse) {
        let Home(allocation) = self.home(used.allocation);
        self.streams().use_flag(at, FlagUse { allocation, ..used });
    }

    /// How many of the bytes that an operation writes have their values kept.
    pub(crate) fn max_kept_values(&self) -> u64 {
        if self.streams().has_several { u64::MAX } else { self.limits.first_stream_values }
    }

    /// The addresses around `address` at which such an access of the host's needs no look, until more work is issued.
    pub fn unclaimed(&self, allocation: u64, address: u64, write: bool) -> Range<u64> {
        self.streams().unclaimed(self.own_home(allocation).0, address, role_of_host(write))
    }

    /// Whether the host knows that all the work that it has issued is over.
    pub fn is_all_awaited(&self) -> bool {
        self.streams().clocks.is_all_awaited(Some(self.process))
    }
}
