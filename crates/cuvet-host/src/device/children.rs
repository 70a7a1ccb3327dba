//! Dynamic parallelism: runs what a kernel has given to the device runtime's streams, once its own threads have ended.
//!
//! A grid is complete when its children are. Its tail launches then run in turn, each until it is complete too.

use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::{
    Child, ChildWork, CudaError, DeviceStream, EventKind, Extent, Launch, Region, RuntimeSettings, StreamPosition,
};
use rustc_hash::FxHashMap;

use super::nested::{Chain, Nested};
use super::{Fill, Process, Transfer};
use crate::LaunchOutcome;
use crate::link::Channel;

/// `cudaLimitDevRuntimePendingLaunchCount`
const PENDING_LAUNCHES: u32 = 4;
/// `cudaMemcpyDeviceToDevice`
const ON_DEVICE: u32 = 3;

/// Work in the tail launch stream, with the launch that put it there.
type Tail = (Arc<Launch>, Child);

impl Process {
    /// Runs a launch of the host's, and all its descendants.
    pub(super) fn run_launch(&self, caller: Option<&Channel>, mut launch: Launch) {
        if let Some(children) = self.run_grid(&mut launch).filter(|children| !children.is_empty()) {
            self.nest(caller, launch.at, |nested| nested.complete(launch, children));
        }
    }

    /// Runs a launch's own threads, and gives what they have asked for unless they fail.
    fn run_grid(&self, launch: &mut Launch) -> Option<Vec<Child>> {
        let device = launch.memory.device();
        if launch.nesting.parent.is_none() && launch.module.cubin().calls_device_runtime() {
            let functions = self.registry.lock().settings_in(&launch.module);
            let (settings, default) =
                (&self.state.lock().devices[device].settings, RuntimeSettings::default().pending_launches);
            let pending_launches = settings.other_limits.get(&PENDING_LAUNCHES).copied().unwrap_or(default);
            let cache_preference = settings.cache_preference;
            launch.nesting.settings = Arc::new(RuntimeSettings { pending_launches, cache_preference, functions });
        }
        let mut outcome = self.session.backend.launch(launch);
        let children = outcome.error.is_none().then(|| std::mem::take(&mut outcome.children));
        self.absorb(device, outcome);
        children
    }
}

impl Nested<'_> {
    pub(super) fn run_grid(&mut self, launch: &mut Launch) -> Vec<Child> {
        let children = self.process.run_grid(launch);
        self.has_failed |= children.is_none();
        children.unwrap_or_default()
    }

    /// Completes a grid whose own threads have ended.
    pub(super) fn complete(&mut self, parent: Launch, children: Vec<Child>) {
        let (within, mut chain) = (parent.at, Chain::default());
        // A chain of tail launches may have any length, so it is no recursion.
        let mut tails = self.run_beside(parent, children);
        while let Some((launcher, tail)) = tails.pop().filter(|tail| !self.must_stop(&tail.0)) {
            self.run_in(&mut chain, within, None, |nested, at| {
                if let Some((launch, children)) = nested.start(&launcher, tail, at) {
                    tails.extend(nested.run_beside(launch, children));
                }
            });
        }
        self.join(within, [chain]);
    }

    /// Completes the children that may run beside their parent, and gives the others, with the first one last.
    fn run_beside(&mut self, parent: Launch, children: Vec<Child>) -> Vec<Tail> {
        let (parent, mut tails, mut chains) = (Arc::new(parent), Vec::new(), Vec::<Chain>::new());
        let (mut indices, mut events) = (FxHashMap::default(), FxHashMap::<u64, Vec<StreamPosition>>::default());
        for child in children {
            let index = match child.stream {
                _ if self.must_stop(&parent) => break,
                DeviceStream::Tail => {
                    tails.push((parent.clone(), child));
                    continue;
                }
                DeviceStream::FireAndForget => chains.len(),
                stream => *indices.entry(stream).or_insert(chains.len()),
            };
            chains.resize_with(chains.len().max(index + 1), Chain::default);
            let chain = &mut chains[index];
            match child.work {
                ChildWork::Record(event) => {
                    _ = events.insert(event, chain.waits.iter().copied().chain(chain.last).collect());
                }
                ChildWork::Wait(event) => chain.waits.extend(events.get(&event).into_iter().flatten()),
                _ => self.run_in(chain, parent.at, Some(child.call), |nested, at| {
                    if let Some((launch, children)) = nested.start(&parent, child, at) {
                        nested.complete(launch, children);
                    }
                }),
            }
        }
        self.join(parent.at, chains);
        tails.reverse();
        tails
    }

    /// Does a copy or memset, or runs a grid's own threads and gives it with its children.
    fn start(&mut self, parent: &Launch, child: Child, at: StreamPosition) -> Option<(Launch, Vec<Child>)> {
        let site = child.site;
        match child.work {
            ChildWork::Launch(grid, parameters) => {
                let mut launch = Launch { at, site, ..parent.child(&grid, parameters) };
                launch.nesting.depth += u32::from(child.stream != DeviceStream::Tail);
                let children = self.run_grid(&mut launch);
                return Some((launch, children));
            }
            ChildWork::Copy { to, from, extent } => {
                self.copy(at, &site, &Transfer { to, from, extent, direction: ON_DEVICE });
            }
            // A GPU leaves zeros whatever the value, of which the backend warns.
            ChildWork::Fill { to, extent, .. } => {
                self.fill(at, &site, &Fill { to, extent, value: 0, element_bytes: 1 });
            }
            ChildWork::Record(_) | ChildWork::Wait(_) => {}
        }
        None
    }

    pub(super) fn copy(&self, at: StreamPosition, site: &CallSite, transfer: &Transfer) {
        let call = "cudaMemcpyAsync";
        if [transfer.to, transfer.from].into_iter().all(|end| self.is_in_bounds(call, site, end, transfer.extent)) {
            if let Some(address) = transfer.to.first_shared(transfer.from, transfer.extent) {
                let is_onto_itself = transfer.to == transfer.from;
                self.process.report(site, EventKind::CopyOverlaps { call, address, is_onto_itself });
            }
            // It fails only if another stream has just freed the memory, which is reported as a race.
            _ = self.process.copy(self.caller, at, site, transfer, None);
        }
    }

    pub(super) fn fill(&self, at: StreamPosition, site: &CallSite, fill: &Fill) {
        if self.is_in_bounds("cudaMemsetAsync", site, fill.to, fill.extent) {
            _ = self.process.fill(at, site, fill);
        }
    }

    /// The device does such a copy or memset itself, so one that is out of bounds is a fault.
    fn is_in_bounds(&self, call: &'static str, site: &CallSite, region: Region, extent: Extent) -> bool {
        let (address, size) = (region.address, region.span(extent));
        let fits = self.process.memory.find(address).is_some_and(|found| size <= found.range().end - address);
        if !fits {
            let error = CudaError::ILLEGAL_ADDRESS;
            let refusal = error.because(format!("the {size} bytes at {address:#x} are not inside one allocation"));
            self.process.report(site, EventKind::OutOfBounds { call, address, size, refusal });
            self.process.absorb(self.device, LaunchOutcome { error: Some(error), ..LaunchOutcome::default() });
        }
        fits
    }
}
