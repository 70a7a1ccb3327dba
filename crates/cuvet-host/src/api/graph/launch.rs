//! Launching a graph. Each chain of nodes gets a queue, so that branches run side by side as they may on a GPU.

use std::collections::{BTreeMap, BTreeSet};

use cuvet_device::{EventKind, StreamPosition};

use crate::api::launches::wait_if_blocking;
use crate::api::prelude::*;
use crate::api::submit::equip;
use crate::device::{Block, ConditionalWork, Operation, Origin, Plan, State, Step, Work};

calls! {
    Context {
        cudaGraphLaunch => launch,
        cudaGraphUpload => |call: &Call, executable: u64, stream: Stream| {
            call.state().graphs.executables.get(executable)?;
            call.queue(stream).map(drop)
        },
        cudaDeviceGetGraphMemAttribute => get_memory_attribute,
        cudaDeviceSetGraphMemAttribute => set_memory_attribute,
        cudaDeviceGraphMemTrim => trim_memory,
    }
}

const AUTO_FREE: u64 = 1;

struct Spread<'a> {
    call: &'a Call<'a>,
    state: &'a mut State,
    /// The executable's own queues.
    queues: Vec<u64>,
    branches: u64,
    /// The last position of this launch in each queue that it uses.
    ends: BTreeMap<u64, u64>,
}

impl Spread<'_> {
    fn is_last(&self, point: StreamPosition) -> bool {
        self.ends.get(&point.stream) == Some(&point.position)
    }

    fn queue_for(&mut self, after: &[StreamPosition], tails: &[StreamPosition]) -> u64 {
        if let Some(chain) = after.iter().chain(tails).find(|&&point| self.is_last(point)) {
            return chain.stream;
        }
        let index = (self.branches % self.call.process.session.options.graph_branches.max(1)) as usize;
        self.branches += 1;
        if index == self.queues.len() {
            self.queues.push(self.call.process.open_queue(self.call.device(), false));
        }
        self.queues[index]
    }

    /// Issues the plan after `entry`, and gives what must be over for it to be.
    fn issue(&mut self, plan: &Plan, entry: Vec<StreamPosition>) -> Result<Vec<StreamPosition>> {
        let mut places: Vec<Vec<StreamPosition>> = vec![Vec::new(); plan.steps.len()];
        let mut tails = places.clone();
        for &index in &plan.order {
            let step = &plan.steps[index];
            let after = step.after.iter().flat_map(|&earlier| &places[earlier]).copied();
            let after = if step.after.is_empty() { entry.clone() } else { after.collect() };
            // A step can go on in the queue of any earlier one that it follows, and gains no order by that.
            let inherited = step.after.iter().flat_map(|&earlier| &tails[earlier]);
            let known = after.iter().chain(inherited).filter(|&&point| self.is_last(point));
            let known: BTreeMap<_, _> = known.map(|&point| (point.stream, point)).collect();
            tails[index] = known.into_values().collect();
            places[index] = match &step.child {
                Some(child) => self.issue(child, after)?,
                None => {
                    let (queue, site) = (self.queue_for(&after, &tails[index]), step.site.clone());
                    let mut operation = if step.enabled { step.operation.clone() } else { Operation::Empty };
                    if let Operation::Kernel(kernel) = &mut operation {
                        // It may overlap the launch before it in its queue, so that must be the node that it depends on.
                        let is_chained = matches!(after[..], [only] if only.stream == queue && self.is_last(only));
                        kernel.launch.may_start_early =
                            is_chained && (kernel.launch.may_start_early || step.has_programmatic_edge);
                    }
                    let at = match operation {
                        Operation::Conditional(_) => {
                            let mut step = step.clone();
                            equip_all(self.state, &mut step);
                            let work = Work::Conditional(ConditionalWork::new(step));
                            self.call.process.enqueue(self.call.channel, queue, after, site, work)
                        }
                        operation => self.call.issue(self.state, queue, after, site, operation)?,
                    };
                    self.ends.insert(at.stream, at.position);
                    vec![at]
                }
            };
        }
        let mut last = BTreeMap::new();
        for point in places.into_iter().flatten().chain(entry) {
            last.entry(point.stream)
                .and_modify(|end: &mut StreamPosition| end.position = end.position.max(point.position))
                .or_insert(point);
        }
        Ok(last.into_values().collect())
    }
}

fn equip_all(state: &State, step: &mut Step) {
    if let Operation::Kernel(kernel) = &mut step.operation {
        equip(state, &mut kernel.launch);
    }
    step.inner_steps().for_each(|inner| equip_all(state, inner));
}

/// Brings the books up to date with what the launch allocates and frees, and gives what it must free first.
fn settle_memory(call: &Call, state: &mut State, plan: &Plan, auto_free: bool) -> Result<Vec<u64>> {
    let mut stale = Vec::new();
    let mut changed: BTreeMap<u64, Block> = BTreeMap::new();
    for step in plan.order.iter().map(|&index| &plan.steps[index]) {
        let (address, live) = match &step.operation {
            Operation::Allocate(node, _) => (node.address, true),
            &Operation::Free(address) => (address, false),
            _ => continue,
        };
        let Some(block) = changed.get(&address).copied().or_else(|| state.blocks.find(address)) else {
            refuse!(INVALID_VALUE, "the graph's memory at {address:#x} is gone")
        };
        if block.origin == (Origin::Graph { live }) {
            require!(live, INVALID_VALUE, "the graph frees {address:#x}, which is not allocated");
            require!(auto_free, INVALID_VALUE, "what the graph allocated at {address:#x} last time has not been freed");
            stale.push(address);
        }
        changed.insert(address, Block { origin: Origin::Graph { live }, ..block });
    }
    for device in changed.values().map(|block| block.device).collect::<BTreeSet<_>>() {
        let is_fresh = |block: &&Block| {
            block.device == device && state.blocks.find(block.address).is_some_and(|old| !is_live(old))
        };
        let (used, fresh) =
            (graph_bytes(state, device), changed.values().filter(is_fresh).map(|block| block.size).sum());
        state.devices[device].settings.graph_pool.used = used;
        state.devices[device].settings.graph_pool.grow(fresh);
    }
    for block in changed.into_values() {
        if is_live(block) { state.blocks.insert(block) } else { call.forget(state, block) }
    }
    Ok(stale)
}

fn launch(call: &Call, handle: u64, stream: Stream) -> Result {
    let plan = call.state().graphs.executables.get(handle)?.plan.clone();
    plan.try_each_kernel(&mut |kernel| call.process.registry.lock().require_loaded(kernel.stub))?;
    let (queue, site) = (call.queue(stream)?, call.site());
    call.act_on(StreamPosition::parts_of(queue).1);
    let mut state = call.state();
    let executable = state.graphs.executables.get(handle)?;
    let (plan, queues, previous) = (executable.plan.clone(), executable.queues.clone(), executable.last);
    let auto_free = executable.flags & AUTO_FREE != 0;
    let stale = settle_memory(call, &mut state, &plan, auto_free)?;
    let mut start = call.issue(&mut state, queue, previous.into_iter().collect(), site.clone(), Operation::Empty)?;
    for operation in stale.into_iter().map(Operation::Free).chain(super::conditional::defaults(&plan)) {
        start = call.issue(&mut state, queue, Vec::new(), site.clone(), operation)?;
    }
    let ends = BTreeMap::from([(queue, start.position)]);
    let mut spread = Spread { call, state: &mut state, queues, branches: 0, ends };
    let exits = spread.issue(&plan, vec![start]);
    let queues = spread.queues;
    if spread.branches > queues.len() as u64 {
        call.report(EventKind::BranchesMerged);
    }
    state.graphs.executables.get_mut(handle)?.queues = queues;
    let end = call.issue(&mut state, queue, exits?, site, Operation::Empty)?;
    state.graphs.executables.get_mut(handle)?.last = Some(end);
    drop(state);
    call.process.pace_after(call.channel, start);
    wait_if_blocking(call, end)
}

fn is_live(block: Block) -> bool {
    block.origin == Origin::Graph { live: true }
}

fn graph_bytes(state: &State, device: usize) -> u64 {
    state.blocks.iter().filter(|&block| is_live(block) && block.device == device).map(|block| block.size).sum()
}

fn get_memory_attribute(call: &Call, device: i32, attribute: u32, to: Pointer<u64>) -> Result {
    let device = call.ordinal(device)?;
    let state = call.state();
    let bytes = match attribute {
        0 | 2 => state.devices[device].settings.graph_pool.reserved,
        1 | 3 => state.devices[device].settings.graph_pool.reserved_high,
        _ => refuse!(INVALID_VALUE, "there is no attribute {attribute}"),
    };
    call.write(to, bytes)
}

fn set_memory_attribute(call: &Call, device: i32, attribute: u32, value: Pointer<u64>) -> Result {
    let device = call.ordinal(device)?;
    require!(
        matches!(attribute, 1 | 3) && call.read(value)? == 0,
        INVALID_VALUE,
        "only a high-water mark can be set, and to 0"
    );
    let pool = &mut call.state().devices[device].settings.graph_pool;
    pool.reserved_high = pool.reserved;
    Ok(())
}

fn trim_memory(call: &Call, device: i32) -> Result {
    let device = call.ordinal(device)?;
    let state = &mut *call.state();
    state.devices[device].settings.graph_pool.used = graph_bytes(state, device);
    state.devices[device].settings.graph_pool.trim(0);
    Ok(())
}
