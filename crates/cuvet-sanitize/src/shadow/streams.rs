//! Races between the operations of different streams.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::StreamPosition;
use cuvet_engine::Site;
use rustc_hash::FxHashMap;

use crate::Lines;

/// An operation is held against this many earlier ones.
const REMEMBERED: usize = 256;
/// And so many of each stream's waits are kept.
const REMEMBERED_WAITS: usize = 4096;

/// How far each other stream is known to have got.
type Clock = FxHashMap<u64, u64>;

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) range: Range<u64>,
    pub(crate) writes: bool,
    pub(crate) sync_role: SyncRole,
    pub(crate) site: Option<Arc<Site>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyncRole {
    Plain,
    /// An atomic or `volatile` access whose result nothing reads.
    Signal,
    /// One by which a kernel may wait for another.
    Wait,
}

pub(crate) struct Operation {
    pub(crate) at: StreamPosition,
    pub(crate) call: CallSite,
    /// Such as "`scale`" or "a copy".
    pub(crate) name: String,
    pub(crate) lines: Option<Arc<dyn Lines>>,
    pub(crate) spans: Vec<Span>,
}

#[derive(Default)]
pub(super) struct Streams {
    /// For each stream, its clock from each position at which that changed.
    clocks: FxHashMap<u64, VecDeque<(u64, Clock)>>,
    recent: VecDeque<Arc<Operation>>,
    pub(super) has_several: bool,
}

impl Streams {
    fn clock(&self, at: StreamPosition) -> Option<&Clock> {
        let changes = self.clocks.get(&at.stream)?;
        let after = changes.partition_point(|change| change.0 <= at.position);
        // For a point that has been forgotten, a later clock errs towards order.
        changes.get(after.checked_sub(1).or((changes.len() == REMEMBERED_WAITS).then_some(0))?).map(|change| &change.1)
    }

    pub(super) fn order(&mut self, at: StreamPosition, after: &[StreamPosition]) {
        let mut clock = self.clock(at).cloned().unwrap_or_default();
        for &point in after {
            let known = self.clock(point).into_iter().flatten().map(|(&stream, &position)| (stream, position));
            for (stream, position) in known.chain([(point.stream, point.position)]) {
                clock.entry(stream).and_modify(|known| *known = position.max(*known)).or_insert(position);
            }
        }
        // Streams come and go; only those of remembered operations, and those near them in time, matter.
        if clock.len() > 4 * REMEMBERED {
            clock.retain(|stream, _| self.recent.iter().any(|operation| operation.at.stream == *stream));
        }
        let changes = self.clocks.entry(at.stream).or_default();
        changes.insert(changes.partition_point(|change| change.0 <= at.position), (at.position, clock));
        if changes.len() > REMEMBERED_WAITS {
            changes.pop_front();
        }
    }

    fn comes_before(&self, a: StreamPosition, b: StreamPosition) -> bool {
        a.stream == b.stream
            || self.clock(b).and_then(|clock| clock.get(&a.stream)).is_some_and(|&known| known >= a.position)
    }

    /// Gives the earlier operations that nothing orders it with.
    pub(super) fn add(&mut self, operation: Arc<Operation>) -> Vec<Arc<Operation>> {
        self.has_several |= operation.at.stream != 0;
        let is_unordered = |other: &&Arc<Operation>| {
            !self.comes_before(other.at, operation.at) && !self.comes_before(operation.at, other.at)
        };
        let unordered = self.recent.iter().filter(is_unordered).cloned().collect();
        self.recent.push_back(operation);
        if self.recent.len() > REMEMBERED {
            self.recent.pop_front();
        }
        unordered
    }
}

/// The first two spans that conflict, unless the operations also talk through a word and so may order themselves.
pub(super) fn conflict<'a>(a: &'a Operation, b: &'a Operation) -> Option<[&'a Span; 2]> {
    let mut all: Vec<(usize, &Span)> =
        a.spans.iter().map(|span| (0, span)).chain(b.spans.iter().map(|span| (1, span))).collect();
    all.sort_by_key(|(_, span)| span.range.start);
    // For each side and kind of access, the span so far that reaches furthest.
    let mut furthest: [[Option<&Span>; 6]; 2] = Default::default();
    let mut found = None;
    for (side, span) in all {
        for &other in furthest[1 - side].iter().flatten().filter(|other| other.range.end > span.range.start) {
            let sync_roles = [span.sync_role, other.sync_role];
            if !sync_roles.contains(&SyncRole::Plain) {
                if sync_roles.contains(&SyncRole::Wait) {
                    return None;
                }
            } else if span.writes || other.writes {
                found.get_or_insert(if side == 0 { [span, other] } else { [other, span] });
            }
        }
        let kept = &mut furthest[side][usize::from(span.writes) + 2 * span.sync_role as usize];
        *kept = Some(kept.filter(|kept| kept.range.end >= span.range.end).unwrap_or(span));
    }
    found
}
