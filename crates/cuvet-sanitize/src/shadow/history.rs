//! The accesses that streams and the host have made to one allocation, and which of them conflict.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::StreamPosition;
use cuvet_engine::Site;

use super::byte_set::ByteSet;
use super::clocks::Timestamp;
use super::values::Values;
use crate::Lines;

/// A new access is held against so many of its stream's latest, to see whether it replaces one. That saves memory and
/// changes no result.
const RECENT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Role {
    Write,
    Read,
    /// An atomic that is only atomic on the device, such as a counter's.
    Update,
    /// A `volatile` or atomic write that the host or another stream may be waiting for.
    Signal,
    /// A `volatile` or atomic read by which a kernel may wait.
    Poll,
}

impl Role {
    pub(crate) fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::Poll)
    }

    /// In the PTX memory model's sense.
    pub(crate) fn is_strong(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }
}

/// Where an access lies with respect to programmatic dependent launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Phase {
    /// The launch before this one may still be running.
    pub(crate) is_before_wait: bool,
    /// The launch after this one may have started.
    pub(crate) is_after_trigger: bool,
}

/// How far a launch's atomics and fences reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scopes {
    pub(crate) device: usize,
    /// Some of the accesses are atomic only within that GPU.
    pub(crate) has_narrow_atomic: bool,
    /// The kernel has a fence or a release that other GPUs see.
    pub(crate) releases_to_system: bool,
}

impl Scopes {
    /// Both, if they are those of launches on different GPUs.
    pub(super) fn across(pair: [Option<Self>; 2]) -> Option<[Self; 2]> {
        Some([pair[0]?, pair[1]?]).filter(|[a, b]| a.device != b.device)
    }
}

/// All that one operation does to one allocation in one way.
#[derive(Clone)]
pub(crate) struct Access {
    /// Its first address, or in the stream model its [home](super::aliases::Home).
    pub(crate) allocation: u64,
    /// In the stream model, the address and process at which the operation has the allocation.
    pub(crate) mapping: u64,
    /// How far `bytes` have been moved from the operation's own addresses, which `values` and `sites` keep.
    pub(crate) shift: u64,
    pub(crate) role: Role,
    pub(crate) phase: Phase,
    /// For a launch.
    pub(crate) scopes: Option<Scopes>,
    pub(crate) bytes: ByteSet,
    pub(crate) values: Option<Values>,
    /// A launch's instructions, each with the lowest and highest bytes that it touched.
    pub(crate) sites: Vec<(Range<u64>, Site)>,
}

impl Access {
    pub(crate) fn new(allocation: u64, role: Role, bytes: ByteSet) -> Self {
        Self {
            allocation,
            mapping: allocation,
            shift: 0,
            role,
            phase: Phase::default(),
            scopes: None,
            bytes,
            values: None,
            sites: Vec::new(),
        }
    }

    /// Where instructions interleave, as for the members of a structure, that which starts nearest is the likeliest.
    pub(super) fn site_of(&self, address: u64) -> Option<&Site> {
        let address = address.wrapping_sub(self.shift);
        let around = self.sites.iter().filter(|(range, _)| range.contains(&address));
        around.min_by_key(|(range, _)| address - range.start).map(|(_, site)| site)
    }

    /// Whether both are strong, and yet not atomic with respect to each other.
    pub(super) fn lacks_scope_for(&self, other: &Self) -> bool {
        let roles = [self.role, other.role];
        roles.iter().all(|role| role.is_strong())
            && roles.iter().any(|role| role.writes())
            && Scopes::across([self.scopes, other.scopes])
                .is_some_and(|both| both.iter().any(|one| one.has_narrow_atomic))
    }

    fn agrees_with(&self, other: &Self, address: u64) -> bool {
        let value = |access: &Self| access.values.as_ref()?.at(address.wrapping_sub(access.shift));
        value(self).is_some_and(|ours| Some(ours) == value(other))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Actor {
    /// With a fence or a release, its flags also order its own earlier accesses.
    Launch {
        releases: bool,
    },
    /// A copy or memset. A small one may be setting or reading a flag.
    Transfer {
        is_small: bool,
    },
    /// A stream's write of a value.
    Signal,
    /// A stream's wait for a value.
    Wait,
    Allocation,
    Free,
    /// A free of memory that another process has opened.
    FreeOfExport,
    Host,
}

pub(super) struct Operation {
    pub(super) time: Timestamp,
    pub(super) actor: Actor,
    pub(super) call: CallSite,
    /// Such as "`scale`" or "a copy".
    pub(super) name: String,
    pub(super) lines: Option<Arc<dyn Lines>>,
}

impl Operation {
    /// Whether it may use a kernel's flag, though it has no atomics.
    pub(super) fn may_use_flags(&self) -> bool {
        matches!(self.actor, Actor::Host | Actor::Signal | Actor::Transfer { is_small: true })
    }
}

/// Whether it matters in which order the two touch one byte.
pub(super) fn roles_conflict(roles: [Role; 2], may_use_flags: [bool; 2]) -> bool {
    let is_flag = |side: usize| may_use_flags[side] && matches!(roles[1 - side], Role::Poll | Role::Signal);
    roles.iter().any(|role| role.writes()) && !roles.iter().all(|role| role.is_strong()) && !is_flag(0) && !is_flag(1)
}

pub(super) struct Entry {
    pub(super) operation: Arc<Operation>,
    pub(super) access: Access,
    /// The first of the equal accesses of its stream that it stands for.
    since: StreamPosition,
}

impl Entry {
    pub(super) fn new(operation: Arc<Operation>, access: Access) -> Self {
        Self { since: operation.time.at, operation, access }
    }
}

#[derive(Default)]
pub(super) struct History {
    /// If the memory was allocated in stream order.
    pub(super) allocated: Option<Arc<Operation>>,
    /// Oldest first.
    by_stream: BTreeMap<u64, VecDeque<Entry>>,
}

impl History {
    /// Its entries but for the oldest of each stream, for which `is_known` holds.
    pub(super) fn unknown(&self, is_known: impl Fn(StreamPosition) -> bool) -> impl Iterator<Item = &Entry> {
        self.by_stream.values().flat_map(move |entries| {
            entries.range(entries.partition_point(|entry| is_known(entry.operation.time.at))..)
        })
    }

    /// As [`History::unknown`], but for some that cannot conflict with `access`. Child launches make thousands of short
    /// streams, whose bytes are quicker to rule out than their order.
    pub(super) fn rivals<'a>(
        &'a self,
        access: &'a Access,
        is_known: impl Fn(StreamPosition) -> bool,
    ) -> impl Iterator<Item = &'a Entry> {
        let may_conflict = |old: &Entry| {
            (roles_conflict([old.access.role, access.role], [false; 2]) || old.access.lacks_scope_for(access))
                && old.access.bytes.may_overlap(&access.bytes)
        };
        let streams =
            self.by_stream.values().filter(move |entries| entries.len() > RECENT || entries.iter().any(may_conflict));
        streams.flat_map(move |entries| {
            entries.range(entries.partition_point(|entry| is_known(entry.operation.time.at))..)
        })
    }

    pub(super) fn forget(&mut self, is_past: impl Fn(StreamPosition) -> bool) {
        self.by_stream.retain(|_, entries| {
            entries.drain(..entries.partition_point(|entry| is_past(entry.operation.time.at)));
            !entries.is_empty()
        });
    }

    /// The lowest byte at which the result depends on which of the two comes first.
    pub(super) fn conflict(&self, a: &Entry, b: &Entry) -> Option<u64> {
        if a.access.lacks_scope_for(&b.access) {
            return a.access.bytes.find_common(&b.access.bytes, |_| true);
        }
        // However large a copy or memset is, it may be what a stream waits for.
        let releases = |a: &Entry, b: &Entry| {
            matches!((a.operation.actor, b.operation.actor), (Actor::Transfer { .. }, Actor::Wait))
        };
        if releases(a, b)
            || releases(b, a)
            || !roles_conflict(
                [a, b].map(|entry| entry.access.role),
                [a, b].map(|entry| entry.operation.may_use_flags()),
            )
        {
            return None;
        }
        let first = a.access.bytes.find_common(&b.access.bytes, |_| true)?;
        let twins: Vec<&Entry> = match (a.access.role, b.access.role) {
            (Role::Write, Role::Write) => {
                return a.access.bytes.find_common(&b.access.bytes, |byte| !a.access.agrees_with(&b.access, byte));
            }
            (Role::Read, Role::Write) => self.twins(a, b).collect(),
            (Role::Write, Role::Read) => self.twins(b, a).collect(),
            _ => return Some(first),
        };
        let write = if a.access.role == Role::Write { &a.access } else { &b.access };
        a.access.bytes.find_common(&b.access.bytes, |byte| {
            let latest = twins.iter().filter(|twin| twin.access.bytes.contains(byte));
            !latest
                .max_by_key(|twin| twin.operation.time.number)
                .is_some_and(|twin| twin.access.agrees_with(write, byte))
        })
    }

    /// The writes beside `write` that `read` comes after. If they write the same, it sees the same either way.
    fn twins<'a>(&'a self, read: &'a Entry, write: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        let (reader, writer) = (&read.operation.time, &write.operation.time);
        self.unknown(|at| writer.follows(at))
            .filter(|twin| twin.access.role.writes() && twin.since != reader.at && reader.follows(twin.since))
    }

    /// The latest of a stream's entries that `is_wanted`.
    pub(super) fn recent(&mut self, stream: u64, is_wanted: impl Fn(&Entry) -> bool) -> Option<&mut Entry> {
        self.by_stream.get_mut(&stream)?.iter_mut().rev().take(RECENT).find(|entry| is_wanted(entry))
    }

    pub(super) fn add(&mut self, mut new: Entry) {
        let entries = self.by_stream.entry(new.operation.time.at.stream).or_default();
        // Whatever races with an older access races with its repeat too, unless the repeat writes another value.
        for index in (entries.len().saturating_sub(RECENT)..entries.len()).rev() {
            let (old, access) = (&mut entries[index], &new.access);
            let is_repeat = (old.access.role, old.access.phase) == (access.role, access.phase)
                && old.operation.call == new.operation.call
                && old.access.mapping == access.mapping
                && old.access.bytes == access.bytes;
            if is_repeat && old.access.values == access.values {
                new.since = old.since;
                entries.remove(index);
            } else if is_repeat && old.access.values.take().is_none() {
                entries.remove(index);
            }
        }
        entries.push_back(new);
    }
}
