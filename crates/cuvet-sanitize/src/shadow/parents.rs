//! Finds races between a grid and its descendants.
//!
//! To the stream model a child comes after its whole parent. That is so only for a tail launch: any other child may run
//! beside whatever its parent's threads have not ordered before the call.

use std::sync::Arc;

use cuvet_device::{CallId, StreamPosition};
use cuvet_engine::Site;
use cuvet_ir::ThreadId;
use rustc_hash::FxHashMap;

use super::history::{Access, Entry, Operation, Role, roles_conflict};
use super::streams::{Cause, Race, Side};
use crate::order::{Agents, Ordered, State};

/// The global memory that neighbouring threads touch in one instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub(crate) address: u64,
    pub(crate) first: ThreadId,
    pub(crate) threads: u16,
    /// `bytes`, or 0 if all have one address.
    pub(crate) stride: u8,
    pub(crate) bytes: u8,
    pub(crate) role: Role,
}

#[derive(Clone, Copy)]
pub(crate) struct SpanUse {
    pub(crate) time: u64,
    /// What every thread stores, if that is one word.
    pub(crate) value: Option<u32>,
    /// An index into [`ParentLog::sites`].
    pub(crate) site: u32,
}

#[derive(Default)]
pub(crate) struct ParentLog {
    /// The latest use of each.
    pub(crate) spans: FxHashMap<Span, SpanUse>,
    pub(crate) sites: Vec<Site>,
    /// When each was made, and what its thread knew of the others.
    pub(crate) calls: FxHashMap<CallId, (u64, Arc<State>)>,
}

struct Parent {
    operation: Arc<Operation>,
    /// By address.
    spans: Vec<(Span, SpanUse)>,
    longest: u64,
    sites: Vec<Site>,
    calls: FxHashMap<CallId, (u64, Arc<State>)>,
}

/// A grid that may still be running beside an operation, and its call from which the operation stems.
struct Ancestor {
    parent: Arc<Parent>,
    call: CallId,
    next: Option<Arc<Ancestor>>,
}

/// Both are of the operations that are not over.
#[derive(Default)]
pub(super) struct Parents {
    grids: FxHashMap<StreamPosition, Arc<Parent>>,
    ancestors: FxHashMap<StreamPosition, Arc<Ancestor>>,
}

impl Span {
    fn length(&self) -> u64 {
        u64::from(self.threads - 1) * u64::from(self.stride) + u64::from(self.bytes)
    }
}

impl Parents {
    pub(super) fn add(&mut self, operation: Operation, ParentLog { spans, sites, calls }: ParentLog) {
        let mut spans: Vec<_> = spans.into_iter().collect();
        spans.sort_unstable_by_key(|span| span.0);
        let (at, longest) = (operation.time.at, spans.iter().map(|span| span.0.length()).max().unwrap_or(0));
        self.grids.insert(at, Arc::new(Parent { operation: Arc::new(operation), spans, longest, sites, calls }));
    }

    pub(super) fn issue(&mut self, at: StreamPosition, within: StreamPosition, call: Option<CallId>) {
        let next = self.ancestors.get(&within).cloned();
        let nearest = match self.grids.get(&within).cloned().zip(call) {
            Some((parent, call)) => Some(Arc::new(Ancestor { parent, call, next })),
            None => next,
        };
        self.ancestors.extend(nearest.map(|nearest| (at, nearest)));
    }

    pub(super) fn finish(&mut self, at: StreamPosition) {
        self.grids.remove(&at);
        self.ancestors.remove(&at);
    }

    /// The first race with each ancestor.
    pub(super) fn races_of(&self, Entry { operation, access, .. }: &Entry) -> Vec<Race> {
        let race = |ancestor: &Arc<Ancestor>| {
            let (role, site, address) = ancestor.conflict(access)?;
            let child =
                Side { operation: operation.clone(), role: access.role, site: access.site_of(address).cloned() };
            let parent = Side { operation: ancestor.parent.operation.clone(), role, site: Some(site) };
            Some(Race { cause: Cause::Parent, sides: [parent, child], address })
        };
        let nearest = self.ancestors.get(&operation.time.at);
        std::iter::successors(nearest, |ancestor| ancestor.next.as_ref()).filter_map(race).collect()
    }
}

impl Ancestor {
    /// The first of its accesses that conflicts with `access` and is not ordered before the call, with the address.
    fn conflict(&self, access: &Access) -> Option<(Role, Site, u64)> {
        let Parent { spans, longest, sites, calls, .. } = &*self.parent;
        let (called, state) = calls.get(&self.call)?;
        let is_before = |thread: ThreadId, time: u64| {
            thread == self.call.0 && time < *called
                || state.order_of(Agents::Lanes(thread.into()), time).0 != Ordered::No
        };
        let first_reaching =
            |address: u64| spans.partition_point(|span| span.0.address.saturating_add(*longest) <= address);
        let mut index = first_reaching(access.bytes.first()?);
        while let Some((span, used)) = spans.get(index) {
            let next = access.bytes.gap_around(span.address).end;
            index = first_reaching(next).max(index + 1);
            if next - span.address >= span.length() || !roles_conflict([span.role, access.role], [false, false]) {
                continue;
            }
            for step in 0..span.threads {
                let thread = ThreadId { thread: span.first.thread + u32::from(step), ..span.first };
                let start = span.address + u64::from(step) * u64::from(span.stride);
                let differs = |&address: &u64| {
                    let ours = used.value.map(|value| value.to_le_bytes()[(address - start) as usize]);
                    ours.is_none()
                        || access.role != Role::Write
                        || ours != access.values.as_ref().and_then(|all| all.at(address))
                };
                let common = (start..start + u64::from(span.bytes)).filter(|&address| access.bytes.contains(address));
                if let Some(address) = common.into_iter().find(differs).filter(|_| !is_before(thread, used.time)) {
                    return Some((span.role, Site { thread, ..sites[used.site as usize].clone() }, address));
                }
            }
        }
        None
    }
}
