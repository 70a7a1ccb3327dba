//! Managed memory. It never has to move, so advice and prefetches are only checked and remembered.

use std::ops::Range;

use cuvet_device::memory::Kind;

use super::arguments::{Argument, Arguments};
use super::prelude::*;
use crate::abi::Location;
use crate::device::{Advice, LEGACY_STREAM, Operation, Origin, pages_of};

calls! {
    Context {
        cudaMallocManaged => allocate,
        cudaMemAdvise => advise,
        cudaMemPrefetchAsync => prefetch,
        cudaMemRangeGetAttribute => attribute,
        cudaMemRangeGetAttributes => attributes,
        cudaStreamAttachMemAsync => attach,
    }
}

const HOST: i32 = -1;
const NOWHERE: i32 = -2;

const READ_MOSTLY: u32 = 1;
const PREFERRED_LOCATION: u32 = 2;
const ACCESSED_BY: u32 = 3;
const LAST_PREFETCH: u32 = 4;

/// A device number in CUDA 12's first form of a call, and otherwise a `cudaMemLocation`.
struct Processor(Location);

impl Argument for Processor {
    fn take(from: &mut Arguments) -> Self {
        if from.is_revised() {
            return Self(from.take());
        }
        let id = from.take();
        Self(Location { kind: if id == HOST { Location::HOST } else { Location::DEVICE }, id })
    }
}

impl Processor {
    fn number(self, call: &Call) -> Result<i32> {
        match self.0.kind {
            Location::DEVICE => call.ordinal(self.0.id).map(|_| self.0.id),
            Location::HOST..=Location::LAST_KIND => Ok(HOST),
            kind => refuse!(INVALID_VALUE, "there is no location type {kind}"),
        }
    }
}

fn allocate(call: &Call, to: Pointer<u64>, size: u64, flags: u32) -> Result {
    require!(matches!(flags, 1 | 2), INVALID_VALUE, "the flags must be cudaMemAttachGlobal or cudaMemAttachHost");
    call.allocate_into(to, size, Origin::Managed)
}

fn managed_pages(call: &Call, address: u64, size: u64) -> Result<Range<u64>> {
    let span = call.state().blocks.span(&call.process.memory, address);
    let inside = span.is_some_and(|span| span.kind == Kind::Managed && size <= pages_of(&span.range).end - address);
    require!(inside && size > 0, INVALID_VALUE, "the {size} bytes at {address:#x} are not managed memory");
    Ok(pages_of(&(address..address + size)))
}

fn remember(call: &Call, new: Advice) {
    let advice = &mut call.state().advice;
    advice.retain(|old| {
        let covered = new.pages.start <= old.pages.start && old.pages.end <= new.pages.end;
        !covered || (old.attribute, old.about) != (new.attribute, new.about)
    });
    advice.push(new);
}

fn advise(call: &Call, address: u64, size: u64, advice: u32, processor: Processor) -> Result {
    call.forbid_in_capture()?;
    let pages = managed_pages(call, address, size)?;
    let (attribute, about, value) = match advice {
        1 | 2 => (READ_MOSTLY, 0, i32::from(advice == 1)),
        3 => (PREFERRED_LOCATION, 0, processor.number(call)?),
        4 => (PREFERRED_LOCATION, 0, NOWHERE),
        5 | 6 => (ACCESSED_BY, processor.number(call)?, i32::from(advice == 5)),
        _ => refuse!(INVALID_VALUE, "there is no advice {advice}"),
    };
    remember(call, Advice { pages, attribute, about, value });
    Ok(())
}

fn prefetch(call: &Call, address: u64, size: u64, to: Processor, flags: Option<u32>, stream: Stream) -> Result {
    require!(flags.unwrap_or(0) == 0, INVALID_VALUE, "the flags must be 0");
    let (value, pages) = (to.number(call)?, managed_pages(call, address, size)?);
    call.queue(stream)?;
    remember(call, Advice { pages, attribute: LAST_PREFETCH, about: 0, value });
    call.submit(stream, Operation::Empty).map(drop)
}

fn attach(call: &Call, stream: Stream, address: u64, size: u64, flags: u32) -> Result {
    require!(matches!(flags, 1 | 2 | 4), INVALID_VALUE, "the flags {flags:#x} are not valid");
    const SINGLE: u32 = 4;
    managed_pages(call, address, size.max(1))?;
    call.queue(stream)?;
    call.forbid_in_capture()?;
    require!(flags != SINGLE || stream.0 != LEGACY_STREAM, INVALID_VALUE, "memory cannot be the legacy stream's alone");
    let span = call.state().blocks.span(&call.process.memory, address);
    let is_whole =
        span.is_some_and(|span| span.range.start == address && [0, span.range.end - address].contains(&size));
    require!(is_whole, INVALID_VALUE, "only a whole allocation can be attached");
    Ok(())
}

/// The value that all of the pages have, or else `unset`.
fn common_value(call: &Call, pages: &Range<u64>, attribute: u32, about: i32, unset: i32) -> i32 {
    let all = &call.state().advice;
    let given = || all.iter().filter(|advice| (advice.attribute, advice.about) == (attribute, about));
    let value_at =
        |page: u64| given().rfind(|advice| advice.pages.contains(&page)).map_or(unset, |advice| advice.value);
    let mut borders =
        given().flat_map(|advice| [advice.pages.start, advice.pages.end]).filter(|page| pages.contains(page));
    let first = value_at(pages.start);
    if borders.all(|page| value_at(page) == first) { first } else { unset }
}

fn attribute(call: &Call, to: Pointer<i32>, room: u64, attribute: u32, address: u64, size: u64) -> Result {
    let pages = managed_pages(call, address, size)?;
    let fits = room == 4 || (attribute == ACCESSED_BY && room.is_multiple_of(4) && (4..1 << 16).contains(&room));
    require!(fits, INVALID_VALUE, "the answer does not take {room} bytes");
    let location = |attribute| common_value(call, &pages, attribute, 0, NOWHERE);
    let kind = |processor| match processor {
        NOWHERE => 0,
        HOST => Location::HOST as i32,
        _ => Location::DEVICE as i32,
    };
    let mut values = match attribute {
        READ_MOSTLY => vec![common_value(call, &pages, attribute, 0, 0)],
        ACCESSED_BY => (0..call.gpus().len() as i32)
            .chain([HOST])
            .filter(|&by| common_value(call, &pages, attribute, by, 0) == 1)
            .collect(),
        PREFERRED_LOCATION | 6 => vec![location(PREFERRED_LOCATION)],
        LAST_PREFETCH | 8 => vec![location(LAST_PREFETCH)],
        5 => vec![kind(location(PREFERRED_LOCATION))],
        7 => vec![kind(location(LAST_PREFETCH))],
        _ => refuse!(INVALID_VALUE, "there is no attribute {attribute}"),
    };
    values.resize(room as usize / 4, NOWHERE);
    call.write_list(to, &values)
}

fn attributes(
    call: &Call,
    to: Pointer<u64>,
    rooms: Pointer<u64>,
    which: Pointer<u32>,
    count: u64,
    address: u64,
    size: u64,
) -> Result {
    let places = call.read_list(to, count)?.into_iter().zip(call.read_list(rooms, count)?);
    let mut requests = places.zip(call.read_list(which, count)?);
    requests.try_for_each(|((to, room), which)| attribute(call, Pointer::new(to), room, which, address, size))
}
