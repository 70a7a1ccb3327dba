//! The blocks that must run together: a cluster, or one block alone.
//!
//! Its groups take turns round-robin. If all their live threads are parked and no barrier can open, that is a deadlock.

use std::sync::atomic::Ordering;

use cuvet_device::memory::Storage;
use cuvet_ir::{Dim3, WARP_SIZE};

use super::RunState;
use super::barrier::{Barriers, PerGroup};
use crate::outcome::Stop;
use crate::state::{BlockId, Env, Group, ObserverState, Scratch, digest_of};
use crate::{Failure, Waiter};

pub(super) struct Cluster {
    /// Its place in the order in which clusters start.
    pub(super) number: u64,
    blocks: Vec<Block>,
    shared: Storage,
    observer_state: ObserverState,
}

#[derive(Default)]
struct Block {
    id: BlockId,
    groups: Vec<Group>,
    barriers: Barriers,
}

impl Cluster {
    pub(super) fn new(run: &RunState) -> Option<Cluster> {
        let block = |_| Block { groups: run.layouts.iter().map(|_| Group::default()).collect(), ..Block::default() };
        let shared = Storage::zeroed(run.shared_size as usize * run.cluster_size as usize)?;
        Some(Cluster {
            number: 0,
            blocks: (0..run.cluster_size).map(block).collect(),
            shared,
            observer_state: ObserverState((0..run.observers).map(|_| Default::default()).collect()),
        })
    }

    pub(super) fn start(&mut self, run: &RunState, scratch: &mut Scratch, number: u64) {
        self.number = number;
        self.shared.fill(0, self.shared.size(), run.schedule.fill);
        let corner = run.cluster_position(number);
        for (rank, block) in self.blocks.iter_mut().enumerate() {
            let within = run.cluster.position(rank as u64);
            let position = Dim3::from_fn(|axis| corner.along(axis) * run.cluster.along(axis) + within.along(axis));
            block.id = BlockId { index: run.launch.grid.index(position), position, rank: rank as u32 };
            block.barriers.clear();
        }
        self.each_group(run, |group, env| group.start(env, scratch));
    }

    fn each_group(&mut self, run: &RunState, mut visit: impl FnMut(&mut Group, &Env)) {
        for Block { id, groups, .. } in &mut self.blocks {
            for (group, layout) in groups.iter_mut().zip(&run.layouts) {
                visit(
                    group,
                    &Env { run, layout, block: id, shared: &self.shared, observer_state: &self.observer_state },
                );
            }
        }
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &Group> {
        self.blocks.iter().flat_map(|block| &block.groups)
    }

    /// Runs until every thread has exited, which gives true, or until some have had their turn.
    pub(super) fn turn(&mut self, run: &RunState, scratch: &mut Scratch) -> Result<bool, Box<Stop>> {
        scratch.regions.refresh(run.frees.load(Ordering::Relaxed));
        loop {
            let mut has_yielded = false;
            for index in ordered(run, self.blocks.len()) {
                has_yielded |= self.blocks[index].turn(run, scratch, &self.shared, &self.observer_state)?;
            }
            if self.groups().all(|group| group.live().is_empty()) {
                return Ok(true);
            }
            let has_moved = self.end_phase(run);
            if has_yielded {
                return Ok(false);
            }
            if !has_moved && !self.unstick(run) {
                return Err(Box::new(Stop::Failed(Failure::Deadlock(self.waiters(run)))));
            }
        }
    }

    /// Opens the cluster barrier if every live thread has arrived.
    fn end_phase(&mut self, run: &RunState) -> bool {
        let is_complete = self.groups().all(|group| (group.live() - group.cluster_arrived).is_empty());
        if is_complete {
            self.each_group(run, |group, env| group.end_cluster_phase(env));
        }
        is_complete
    }

    pub(super) fn unstick(&mut self, run: &RunState) -> bool {
        let mut any = false;
        self.each_group(run, |group, env| any |= group.unstick(env));
        any
    }

    pub(super) fn waiters(&mut self, run: &RunState) -> Vec<Waiter> {
        let mut waiters = Vec::new();
        self.each_group(run, |group, env| waiters.extend(group.waiters(env)));
        super::queue::merged(waiters)
    }

    /// Combines a digest of each group.
    pub(super) fn digest(&mut self, run: &RunState, of: fn(&Group, &Env) -> u64) -> u64 {
        let mut state = 0u64;
        self.each_group(run, |group, env| state = digest_of((state, of(group, env))));
        state
    }
}

fn ordered(run: &RunState, count: usize) -> impl Iterator<Item = usize> + use<> {
    let backward = run.schedule.backward;
    (0..count).map(move |index| if backward { count - 1 - index } else { index })
}

impl Block {
    /// Runs until all threads have exited or wait, or until some have had their turn, which gives true.
    fn turn(
        &mut self,
        run: &RunState,
        scratch: &mut Scratch,
        shared: &Storage,
        observer_state: &ObserverState,
    ) -> Result<bool, Box<Stop>> {
        let env = |group: usize| Env { run, layout: &run.layouts[group], block: &self.id, shared, observer_state };
        let warps = run.launch.block.count().div_ceil(WARP_SIZE as u64) as u32;
        loop {
            let (mut has_yielded, mut has_opened) = (false, false);
            for index in ordered(run, self.groups.len()) {
                let group = &mut self.groups[index];
                if group.can_go_on() {
                    scratch.arrivals.clear();
                    group.run(&env(index), scratch)?;
                    has_yielded |= group.can_go_on();
                    self.barriers.add(index, scratch.arrivals.drain(..));
                }
            }
            while !self.barriers.is_empty() {
                let live: PerGroup = self.groups.iter().map(Group::live).collect();
                let Some(opening) = self.barriers.open(&live, warps) else { break };
                for (index, &lanes) in opening.released.iter().enumerate() {
                    self.groups[index].release(&env(index), lanes, opening.result);
                }
                has_opened = true;
            }
            if has_yielded || !has_opened {
                return Ok(has_yielded);
            }
        }
    }
}
