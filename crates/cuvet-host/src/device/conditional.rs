//! Runs the bodies of conditional graph nodes.
//!
//! A handle is the address of four bytes of device memory, to which `cudaGraphSetConditional` stores. So its value is
//! compared between levels, and watched for races, as any other output of a kernel is.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_debuginfo::CallSite;
use cuvet_device::{Launch, NestedEvent, StreamPosition};

use super::LibraryWork;
use super::nested::{Chain, Nested};
use super::{Operation, Plan, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ConditionalKind {
    If,
    While,
    Switch,
}

/// A conditional node.
#[derive(Clone)]
pub(crate) struct Conditional {
    pub(crate) handle: u64,
    pub(crate) kind: ConditionalKind,
    /// The handles of its graphs.
    pub(crate) bodies: Vec<u64>,
}

/// A conditional handle, as the graph for which it was made knows it.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    pub(crate) handle: u64,
    /// The value that it gets at the start of each launch.
    pub(crate) default: Option<u32>,
    pub(crate) is_used: bool,
}

/// A conditional node in a queue. All the launches of its bodies count as one of the program's.
pub(crate) struct ConditionalWork {
    step: Step,
    pub(super) number: u64,
    pub(super) cancel: Arc<AtomicBool>,
}

impl ConditionalWork {
    pub(crate) fn new(step: Step) -> Box<Self> {
        Box::new(Self { step, number: 0, cancel: Arc::default() })
    }

    pub(super) fn run(&self, nested: &mut Nested, at: StreamPosition) {
        self.run_step(nested, &self.step, at);
    }

    fn must_stop(&self, nested: &Nested, site: &CallSite) -> bool {
        nested.is_stopped(self.cancel.load(Relaxed), site)
    }

    fn run_step(&self, nested: &mut Nested, step: &Step, at: StreamPosition) {
        match &step.operation {
            _ if !step.enabled => {}
            Operation::Kernel(kernel) => {
                let (number, cancel) = (self.number, self.cancel.clone());
                let launch = (*kernel.launch).clone();
                let mut launch =
                    Launch { at, number, cancel, may_start_early: false, has_other_streams: true, ..launch };
                let children = nested.run_grid(&mut launch);
                nested.complete(launch, children);
            }
            Operation::Copy(transfer, _) => nested.copy(at, &step.site, transfer),
            Operation::Fill(fill) => nested.fill(at, &step.site, fill),
            Operation::Library(work) => {
                nested.process.run_library(at, &step.site, &LibraryWork { launches: self.number, ..work.clone() })
            }
            Operation::Conditional(node) => {
                while !self.must_stop(nested, &step.site) {
                    let value = read_condition(nested, node.handle, &step.site, at);
                    let chosen =
                        if node.kind == ConditionalKind::Switch { value as usize } else { (value == 0).into() };
                    let Some(body) = step.bodies.get(chosen) else { break };
                    self.run_plan(nested, body, at);
                    if node.kind != ConditionalKind::While {
                        break;
                    }
                }
            }
            // A body with any other kind of node cannot be instantiated.
            _ => step.child.iter().for_each(|child| self.run_plan(nested, child, at)),
        }
    }

    fn run_plan(&self, nested: &mut Nested, plan: &Plan, within: StreamPosition) {
        let mut chains: Vec<Chain> = Vec::new();
        // Each step's chain, and its place.
        let mut places = vec![(0, within); plan.steps.len()];
        for &index in &plan.order {
            let step = &plan.steps[index];
            if self.must_stop(nested, &step.site) {
                break;
            }
            let earlier = || step.after.iter().map(|&earlier| places[earlier]);
            let open = earlier().find(|&(chain, at)| chains[chain].last == Some(at));
            let chain = open.map_or(chains.len(), |place| place.0);
            chains.resize_with(chains.len().max(chain + 1), Chain::default);
            chains[chain].waits.extend(earlier().filter(|place| place.0 != chain).map(|place| place.1));
            places[index] = nested.run_in(&mut chains[chain], within, None, |nested, at| {
                self.run_step(nested, step, at);
                (chain, at)
            });
        }
        nested.join(within, chains);
    }
}

fn read_condition(nested: &Nested, handle: u64, site: &CallSite, at: StreamPosition) -> u32 {
    let (memory, mut value) = (&nested.process.memory, [0; 4]);
    if let Some(condition) = memory.find(handle).filter(|_| memory.read(handle, &mut value).is_ok()) {
        nested.tell(site, NestedEvent::ConditionRead { at, condition });
    }
    u32::from_le_bytes(value)
}
