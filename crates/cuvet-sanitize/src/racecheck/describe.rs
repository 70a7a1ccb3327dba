//! The words for a race: both accesses, and what would order them.

use cuvet_engine::Site;
use cuvet_ir::{Op, Proxy, ThreadId};
use cuvet_report::Rule;

use super::history::{Conflict, Fault, Kind, Touch};
use crate::LaunchContext;
use crate::log::RawFinding;
use crate::order::{Distance, Operation, Ordered};
use crate::suppress::Reach;

/// A conflict that is to be reported.
pub(super) struct Race<'a> {
    pub(super) old: &'a Conflict,
    pub(super) new: &'a Touch,
    pub(super) thread: ThreadId,
    pub(super) is_shared: bool,
    pub(super) is_in_one_cluster: bool,
    /// The reader's block may hold the word's sector in its L1 cache, from before the flag was read.
    pub(super) may_be_stale: bool,
}

impl Race<'_> {
    pub(super) fn rule(&self) -> Rule {
        match self.old.fault {
            Fault::NotConstant => Rule::RestrictAliasing,
            _ if self.is_shared => Rule::SharedRace,
            _ => Rule::GlobalRace,
        }
    }

    pub(super) fn distance(&self) -> Distance {
        Distance::between(self.old.thread, self.thread)
    }

    /// The others are wrong by CUDA's documents, and GPUs usually give the intended result.
    pub(super) fn is_error(&self) -> bool {
        match self.old.fault {
            Fault::Race(Ordered::WithoutAcquire) => self.may_be_stale,
            Fault::Race(Ordered::ByShuffle) | Fault::CheckThenAct => false,
            _ => true,
        }
    }

    /// `site` is that of the new access.
    pub(super) fn describe(&self, context: &LaunchContext, site: Site) -> RawFinding {
        let (old, other) = (self.old, self.old.thread);
        let label = |touch: &Touch, thread: ThreadId| label(context, touch, thread);
        let memory = if self.is_shared { "shared" } else { "global" };
        let what = match old.fault {
            Fault::NotConstant => "writes memory that it also reads as constant, as with __ldg".into(),
            Fault::CheckThenAct => format!("tests {memory} memory and then updates it, in two steps"),
            Fault::Race(Ordered::WithoutAcquire) => {
                format!("reads {memory} memory after a flag, with no fence between")
            }
            Fault::Race(Ordered::ByShuffle) => format!("relies on a shuffle or a vote to order {memory} memory"),
            Fault::Race(_) => format!("has a race in {memory} memory"),
        };
        let mut raw = RawFinding::new(self.rule(), what, site, label(self.new, self.thread))
            .and(old.touch.site(other), label(&old.touch, other));
        raw.is_warning = !self.is_error();
        if other != self.thread && old.fault != Fault::NotConstant {
            let between = match self.distance() {
                Distance::Blocks => "between blocks",
                Distance::Warps => "between warps",
                Distance::Lanes => "within a warp",
            };
            raw = raw.note(format!("the race is {between}; the other is {}", context.who(other)));
        }
        if self.may_be_stale {
            raw =
                raw.note("this block touched the same 32 bytes before the flag, so an L1 cache may hold the old value");
        }
        raw.advice = Some(self.remedy(context));
        let is_write_after_read = matches!(old.touch.kind, Kind::Read { .. }) && other.block < self.thread.block;
        raw.is_librarys_habit = match self.distance() {
            Distance::Lanes => self.is_shared,
            Distance::Warps => false,
            Distance::Blocks => is_write_after_read && context.kernel.polls(),
        };
        match old.fault {
            Fault::NotConstant => raw,
            Fault::Race(Ordered::No | Ordered::ByRelaxedArrival) => raw.suppressible(Reach::OneCall),
            _ => raw.suppressible(Reach::AllSites),
        }
    }

    fn remedy(&self, context: &LaunchContext) -> String {
        let (old, new) = (self.old.thread, self.thread);
        let barrier = match self.distance() {
            Distance::Lanes => "__syncwarp()",
            Distance::Warps => "__syncthreads()",
            Distance::Blocks if self.is_in_one_cluster => "cluster.sync()",
            Distance::Blocks => "",
        };
        let fence = if old.block == new.block { "__threadfence_block()" } else { "__threadfence()" };
        let are_scoped = self.old.touch.order.scope().is_some() && self.new.order.scope().is_some();
        match self.old.fault {
            Fault::NotConstant => {
                "read it with a plain load, through a pointer that is not `const __restrict__`".into()
            }
            Fault::CheckThenAct => {
                "make it one atomic, such as atomicMin, or test the value that the atomic returns".into()
            }
            _ if matches!(self.old.touch.operation, Some(Operation::Transfer(_))) => {
                "wait on the copy's mbarrier before \
                this access, for the phase in which the copy ends; that phase must expect all the bytes that it is sent"
                    .into()
            }
            _ if self.old.touch.operation == Some(Operation::Product) => {
                "call wgmma.commit_group and wgmma.wait_group \
                first, and only then release the stage or meet at the barrier that lets it be written again"
                    .into()
            }
            _ if let Some(operation) = self.old.touch.operation => {
                let wait = match operation {
                    Operation::Copy => "__pipeline_wait_prior, cp.async.wait_group",
                    Operation::StoreRead => "cp.async.bulk.wait_group.read",
                    _ => "cp.async.bulk.wait_group, without .read",
                };
                let wait = format!("commit the copy and wait for its group ({wait})");
                match barrier {
                    _ if old == new => format!("{wait} before this access"),
                    "" => format!("{wait} before its thread signals the other block"),
                    _ => format!("{wait} in the thread that starts it, and only then call {barrier}"),
                }
            }
            Fault::Race(Ordered::WithoutAcquire) => {
                format!("call {fence} after reading the flag, or read the flag with memory_order_acquire")
            }
            Fault::Race(Ordered::ByShuffle) => {
                "put __syncwarp() between the two; shuffles and votes order no memory".into()
            }
            Fault::Race(Ordered::ByRelaxedArrival) => {
                "arrive at the cluster's barrier with release order, or put a fence of cluster scope before it".into()
            }
            _ if are_scoped => "give both atomics a scope that includes the other thread".into(),
            _ if barrier.is_empty() => "use atomics; or set a flag after a __threadfence(), and call another after \
                reading it, all with device scope; or split the work at grid.sync() or into two launches"
                .into(),
            _ if has_mbarrier(context) => format!(
                "make the earlier access before its thread arrives at the barrier or releases the pipeline's stage, and \
                 the later one after the wait; or put {barrier} between the two"
            ),
            _ => format!("put {barrier} between the two, or use atomics"),
        }
    }
}

pub(super) fn label(context: &LaunchContext, touch: &Touch, thread: ThreadId) -> String {
    let verb = match touch.kind {
        Kind::Read { .. } if touch.proxy == Proxy::TensorMap => "has a copy read this tensor map",
        Kind::Read { .. } => "reads",
        Kind::Write(_) => "writes",
        Kind::Atomic { .. } => "updates atomically",
    };
    let agent = match touch.operation {
        None => "",
        Some(Operation::Copy) => "an asynchronous copy of ",
        Some(Operation::Product) => "the wgmma of the warpgroup of ",
        Some(_) => "a bulk copy of ",
    };
    format!("{agent}thread {} {verb}", context.launch.block.position(thread.thread.into()))
}

fn has_mbarrier(context: &LaunchContext) -> bool {
    context.kernel.program().uses(|op| matches!(op, Op::Atomic(_, update) if update.is_mbarrier()))
}
