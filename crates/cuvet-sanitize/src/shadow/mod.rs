//! What the sanitizers know of one process from launch to launch.
//!
//! That is shadow memory for each allocation, with a bit for each written byte, and the happens-before of streams and the
//! host. Whatever the host stores counts as written.

mod aliases;
mod allocation;
mod bitmap;
mod byte_set;
mod clocks;
mod events;
mod history;
mod libraries;
mod nested_events;
mod parents;
mod read_back;
mod repeats;
mod stream_events;
mod stream_races;
mod stream_values;
mod streams;
mod values;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::{Allocation, Kind};
use cuvet_ir::address_map;
use cuvet_report::{Finding, Limits, Location, Rule};
use parking_lot::Mutex;

use crate::log::bytes;
use crate::pools::place_in;
use crate::{LaunchContext, Suppressions, Suspicions};
use aliases::Home;
pub use aliases::SharedStreams;
pub(crate) use allocation::{AllocationShadow, BitUpdates, MaskWord};
pub(crate) use bitmap::words_of;
pub(crate) use byte_set::ByteSetBuilder;
pub(crate) use history::{Access, Phase, Role, Scopes};
pub(crate) use parents::{ParentLog, Span, SpanUse};
pub use repeats::{Moment, Repeatable};
use streams::Streams;
pub(crate) use streams::{FlagUse, Overlap};
pub(crate) use values::{Stores, Values};

pub struct ProcessShadow {
    pub limits: Limits,
    pub suppressions: Arc<Suppressions>,
    /// By address.
    records: Mutex<BTreeMap<u64, Record>>,
    freed: Mutex<std::collections::VecDeque<u64>>,
    /// Counts from 0.
    process: u16,
    own_streams: Mutex<Streams>,
    /// It takes the place of the process's own model once that `shares` anything.
    shared: Arc<SharedStreams>,
    shares: AtomicBool,
    /// Some physical memory has had a second address.
    has_aliases: AtomicBool,
    /// How many stamp numbers have been handed out.
    pub(crate) numbers: AtomicU64,
}

/// The global memory that a launch has stored to and left without a value.
#[derive(Default)]
pub struct Unwritten {
    pub(crate) bytes: Vec<u64>,
    pub(crate) masks: Vec<(u64, MaskWord)>,
}

struct Record {
    range: Range<u64>,
    kind: Kind,
    /// `None` for variables, and for what device code allocated.
    allocated: Option<CallSite>,
    freed: Option<CallSite>,
    /// For device memory that the program asked for.
    home: Option<Home>,
    is_alias: bool,
    /// `None` once it is freed.
    shadow: Option<Arc<AllocationShadow>>,
}

impl Record {
    fn new(allocation: &Allocation, allocated: Option<CallSite>) -> Self {
        let shadow = Some(Arc::new(AllocationShadow::new(allocation, allocated.is_some())));
        Record {
            range: allocation.range(),
            kind: allocation.kind(),
            allocated,
            freed: None,
            home: None,
            is_alias: allocation.is_alias(),
            shadow,
        }
    }
}

impl ProcessShadow {
    pub fn new(limits: Limits, suppressions: Arc<Suppressions>) -> Self {
        let (records, freed, own_streams, shared, shares, has_aliases, numbers) = Default::default();
        Self { limits, suppressions, records, freed, process: 0, own_streams, shared, shares, has_aliases, numbers }
    }

    pub(crate) fn of(&self, allocation: &Allocation) -> Arc<AllocationShadow> {
        if allocation.kind() == Kind::Arguments {
            // It goes with its launch, and nothing is announced.
            return Arc::new(AllocationShadow::new(allocation, false));
        }
        let mut records = self.records.lock();
        let record = records.entry(allocation.address()).or_insert_with(|| Record::new(allocation, None));
        record.shadow.clone().unwrap_or_else(|| Arc::new(AllocationShadow::new(allocation, false)))
    }

    /// Makes sure that [`ProcessShadow::whereabouts`] can speak of it.
    pub fn know(&self, allocation: &Allocation) {
        self.of(allocation);
    }

    /// For after a launch that was not watched to its end: any byte may have been written.
    pub fn lose_track(&self) {
        let shadows: Vec<Arc<AllocationShadow>> =
            self.records.lock().values().filter_map(|record| record.shadow.clone()).collect();
        shadows.iter().for_each(|shadow| shadow.set(shadow.range.clone(), true));
    }

    /// The stretches of `bytes`, which lie in one allocation, that nothing has written.
    pub fn unwritten(&self, bytes: Range<u64>) -> Vec<Range<u64>> {
        self.shadow_at(bytes.start).map(|shadow| shadow.holes(bytes)).unwrap_or_default()
    }

    pub(crate) fn shadow_at(&self, address: u64) -> Option<Arc<AllocationShadow>> {
        let records = self.records.lock();
        records.range(..=address).next_back().filter(|(_, record)| record.range.contains(&address))?.1.shadow.clone()
    }

    /// A note on the allocation that holds `address`, or is closest to it.
    pub fn whereabouts(&self, address: u64) -> Option<String> {
        let records = self.records.lock();
        let distance =
            |record: &&Record| record.range.start.saturating_sub(address).max(address.saturating_sub(record.range.end));
        let neighbours = [records.range(..=address).next_back(), records.range(address..).next()];
        let record = neighbours
            .into_iter()
            .flatten()
            .map(|(_, record)| record)
            .min_by_key(distance)
            .filter(|near| distance(near) < self.limits.near_address)?;
        let (range, kind, allocated, freed) =
            (record.range.clone(), record.kind, record.allocated.clone(), record.freed.clone());
        let [noun, made, ended] = match record.is_alias {
            true => ["a mapping", "mapped", "unmapped"],
            false => [if kind == Kind::Variable { "a variable" } else { "an allocation" }, "allocated", "freed"],
        };
        drop(records);
        let place = place_in(&range, address);
        let history = self.done_at(made, allocated.as_ref()) + &self.done_at(ended, freed.as_ref());
        Some(format!("the address is {place} {noun} of {}{history}", bytes(range.end - range.start)))
    }

    /// Where the program asked for the allocation, if it did.
    pub fn allocated_at(&self, allocation: &Allocation) -> Option<Location> {
        let site = self.records.lock().get(&allocation.address())?.allocated.clone()?;
        self.suppressions.call_location(&site)
    }

    /// Where the process that exported the memory has freed it.
    pub fn freed_by_exporter_at(&self, allocation: &Allocation) -> Option<Location> {
        self.suppressions.call_location(allocation::PhysicalShadow::known(allocation)?.freed.get()?)
    }

    /// What is wrong with using an address that no live allocation holds.
    pub fn diagnose(&self, address: u64) -> Rule {
        /// Below this, an address is a null pointer with an offset, or a number.
        const LOWEST_HOST_ADDRESS: u64 = 1 << 32;
        let records = self.records.lock();
        match records
            .range(..=address)
            .next_back()
            .map(|(_, record)| record)
            .filter(|record| record.range.contains(&address))
        {
            Some(record) if record.freed.is_some() || record.kind == Kind::Heap => Rule::UseAfterFree,
            None if (LOWEST_HOST_ADDRESS..1 << 47).contains(&address) && !address_map::RESERVED.contains(&address) => {
                Rule::HostPointerToKernel
            }
            _ => Rule::OutOfBounds,
        }
    }

    /// Ends a launch, after all its replays.
    pub fn settle(&self, context: &LaunchContext, suspicions: Suspicions, unwritten: &Unwritten) -> Vec<Finding> {
        let kept = |&byte: &u64| Some((self.shadow_at(byte).filter(|shadow| shadow.can_stay_unwritten(byte))?, byte));
        let bytes: Vec<_> = unwritten.bytes.iter().filter_map(kept).collect();
        suspicions.written.iter().for_each(|shadow| shadow.settle());
        for (shadow, byte) in bytes {
            shadow.set(byte..byte + 1, false);
            // The kernel has not overlooked these bytes.
            shadow.note_store(1, true);
        }
        for (address, word) in &unwritten.masks {
            self.shadow_at(*address).iter().for_each(|shadow| shadow.set_mask(*address, word.clone()));
        }
        self.add_launch(context, suspicions.accesses)
    }

    /// Takes `count` stamp numbers.
    pub(crate) fn take_numbers(&self, count: u64) -> u64 {
        self.numbers.fetch_add(count, Relaxed)
    }
}
