//! Copies between linear memory, and when each kind of them makes the host wait.

use std::sync::Arc;

use cuvet_device::memory::{Allocation, Denial, Kind, Protection, Reach};
use cuvet_device::{CudaError, EventKind, Extent, Region, StreamPosition};
use cuvet_ir::address_map::RESERVED;

use super::prelude::*;
use crate::abi::{CopyParameters, direction};
use crate::device::{Intent, Operation, Transfer, Work};

calls! {
    Context {
        cudaMemcpy | cudaMemcpyAsync => |call: &Call, to: u64, from: u64, size: u64, direction: u32, order: Order| {
            call.copy(line(to, from, size, direction), None, order)
        },
        cudaMemcpy2D | cudaMemcpy2DAsync => copy_rows,
        cudaMemcpyPeer | cudaMemcpyPeerAsync => copy_between_devices,
        cudaMemcpyToSymbol | cudaMemcpyToSymbolAsync => copy_to_symbol,
        cudaMemcpyFromSymbol | cudaMemcpyFromSymbolAsync => copy_from_symbol,
    }
}

impl Call<'_> {
    /// What kind of memory holds the rows, or `None` if it is pageable. Refuses rows that leave their allocation.
    pub(super) fn locate(&self, role: &str, region: Region, extent: Extent) -> Result<Option<Kind>> {
        let (address, size) = (region.address, region.span(extent));
        require!(address != 0, INVALID_VALUE, "the {role} is null");
        let pieces = self.process.memory.pieces(address, size).unwrap_or_default();
        if pieces.first().is_some_and(|piece| piece.0.is_alias()) {
            return pieces
                .iter()
                .try_for_each(|piece| self.require_access(role, &piece.0))
                .map(|()| Some(Kind::Device));
        }
        let state = self.state();
        let reason = match state.blocks.span(&self.process.memory, address) {
            Some(span) if size <= span.range.end - address => return Ok(Some(span.kind)),
            None if !RESERVED.contains(&address) => return Ok(None),
            Some(span) => format!(
                "the {role} is {size} bytes at offset {} of an allocation of {}",
                address - span.range.start,
                span.range.end - span.range.start
            ),
            None if state.blocks.was_freed(address) => format!("the {role} at {address:#x} has been freed"),
            None => format!("the {role} at {address:#x} is in no allocation"),
        };
        let refusal = CudaError::INVALID_VALUE.because(reason);
        self.report(EventKind::OutOfBounds { call: self.name(), address, size, refusal });
        Err(Failure::Quiet(CudaError::INVALID_VALUE))
    }

    /// For memory that a copy or memset reaches through a mapping. Any device with access can do the work.
    fn require_access(&self, role: &str, allocation: &Allocation) -> Result {
        let most = match allocation.reach() {
            Reach::Mapping { grants, .. } => (0..self.gpus().len()).map(|device| grants.get(device)).max(),
            _ => None,
        };
        let (denial, why) = match most {
            Some(Protection::None) => (Denial::NoAccess, "a mapping to which no GPU has been given access"),
            Some(Protection::Read) if role == "destination" => (Denial::ReadOnly, "a read-only mapping"),
            None if allocation.physical().is_freed() => (Denial::FreedByExporter, "memory that its exporter has freed"),
            _ => return Ok(()),
        };
        let refusal = CudaError::INVALID_VALUE.because(format!("the {role} is in {why}"));
        self.report(EventKind::Denied { call: self.name(), address: allocation.address(), denial, refusal });
        Err(Failure::Quiet(CudaError::INVALID_VALUE))
    }

    /// Gives the kinds of the destination and the source.
    pub(super) fn check_copy(&self, transfer: &Transfer) -> Result<(Option<Kind>, Option<Kind>)> {
        let (to_device, from_device) = ends_on_device(transfer.direction)?;
        let to = self.locate("destination", transfer.to, transfer.extent)?;
        let from = self.locate("source", transfer.from, transfer.extent)?;
        for (role, on_device, kind) in [("destination", to_device, to), ("source", from_device, from)] {
            require!(
                !on_device || kind.is_some(),
                INVALID_VALUE,
                "the {role} is said to be on the device, and is host memory"
            );
        }
        if let Some(address) = transfer.to.first_shared(transfer.from, transfer.extent) {
            let is_onto_itself = transfer.to.rows(transfer.extent).eq(transfer.from.rows(transfer.extent));
            self.report(EventKind::CopyOverlaps { call: self.name(), address, is_onto_itself });
        }
        Ok((to, from))
    }

    /// For a graph's copy, which keeps the addresses of pageable buffers and not their contents.
    pub(super) fn borrow_ends(&self, transfer: &Transfer) {
        for end in [transfer.to, transfer.from] {
            self.process.borrow(self.channel, end.address, self.frame(), self.site());
        }
    }

    pub(super) fn copy(&self, transfer: Transfer, described: Option<CopyParameters>, order: Order) -> Result {
        let source = self.process.memory.find(transfer.from.address).map(|found| found.address());
        self.intent.set(Intent::Copy { to: transfer.to.address, from: transfer.from.address, source });
        ends_on_device(transfer.direction)?;
        if transfer.extent.bytes() == 0 {
            return Ok(());
        }
        let (to, from) = self.check_copy(&transfer)?;
        let queue = match order.is_async {
            true => self.capture_or_queue(order.stream, || Operation::Copy(transfer, described.map(Arc::new)))?,
            false => Some(self.queue(order.stream)?),
        };
        let Some(queue) = queue else {
            self.borrow_ends(&transfer);
            return Ok(());
        };
        let on_device = |kind: Option<Kind>| kind.is_some_and(|kind| !kind.is_host_visible());
        let on_host = |kind: Option<Kind>| !on_device(kind) && kind != Some(Kind::Managed);
        let blocks = match order.is_async {
            true => to.is_none() || (on_host(to) && on_host(from)),
            false => !on_device(to) || !on_device(from),
        };
        let crossing = self.start_crossing(queue, &[transfer.to.address, transfer.from.address], order);
        if blocks {
            let (process, site) = (self.process, self.site());
            process.check_pieces(&Work::Copy { transfer, staged: None }, &site);
            process.announce_wait(&process.ends(Some(queue)));
            // An upload from pageable memory returns once it is staged. It has waited only for what precedes it.
            let start = (from.is_none() && on_device(to)).then(|| self.enqueue(queue, Work::Nothing));
            let (at, copied) = process.in_order(self.channel, queue, &site, |at| {
                match process.fault(StreamPosition::parts_of(queue).1) {
                    Some(_) => Ok(()),
                    None => process.copy_now(self.channel, at, &site, &transfer),
                }
            });
            if start.is_some() {
                self.end_crossing(crossing, at);
            }
            self.wait_for(vec![start.unwrap_or(at)])?;
            return Ok(copied?);
        }
        let staged = from.is_none().then(|| self.process.stage(self.channel, &transfer)).transpose()?;
        let at = self.enqueue(queue, Work::Copy { transfer, staged });
        self.end_crossing(crossing, at);
        self.process.pace(self.channel, at);
        Ok(())
    }
}

/// Whether the direction says that the destination, and the source, are on the device.
pub(super) fn ends_on_device(direction: u32) -> Result<(bool, bool)> {
    Ok(match direction {
        direction::HOST_TO_HOST | direction::INFERRED => (false, false),
        direction::HOST_TO_DEVICE => (true, false),
        direction::DEVICE_TO_HOST => (false, true),
        direction::DEVICE_TO_DEVICE => (true, true),
        _ => refuse!(INVALID_MEMCPY_DIRECTION, "there is no direction {direction}"),
    })
}

/// Refuses a direction that has on the host what can only be on the device.
pub(super) fn require_direction(direction: u32, to_device: bool, from_device: bool) -> Result {
    let said = ends_on_device(direction)?;
    let agrees = direction == direction::INFERRED || ((said.0 || !to_device) && (said.1 || !from_device));
    require!(agrees, INVALID_MEMCPY_DIRECTION, "the direction has on the host what is on the device");
    Ok(())
}

pub(super) fn line(to: u64, from: u64, size: u64, direction: u32) -> Transfer {
    Transfer { to: Region::new(to, size, 1), from: Region::new(from, size, 1), extent: Extent::line(size), direction }
}

pub(super) fn rows(address: u64, pitch: u64, extent: Extent) -> Result<Region> {
    // A single row may leave its pitch out.
    if extent.width > pitch && extent.height > u64::from(pitch == 0) {
        let error = if extent.height > 1 { CudaError::INVALID_PITCH_VALUE } else { CudaError::INVALID_VALUE };
        return Err(error
            .because(format!("rows of {} bytes are wider than their pitch of {pitch}", extent.width))
            .into());
    }
    Ok(Region::new(address, pitch, extent.height))
}

#[expect(clippy::too_many_arguments, reason = "CUDA's signature")]
fn copy_rows(
    call: &Call,
    to: u64,
    to_pitch: u64,
    from: u64,
    from_pitch: u64,
    width: u64,
    height: u64,
    direction: u32,
    order: Order,
) -> Result {
    let extent = Extent { width, height, depth: 1 };
    let (to, from) = (rows(to, to_pitch, extent)?, rows(from, from_pitch, extent)?);
    call.copy(Transfer { to, from, extent, direction }, None, order)
}

fn copy_between_devices(
    call: &Call,
    to: u64,
    to_device: i32,
    from: u64,
    from_device: i32,
    size: u64,
    order: Order,
) -> Result {
    call.ordinal(to_device).and(call.ordinal(from_device))?;
    call.copy(line(to, from, size, direction::DEVICE_TO_DEVICE), None, order)
}

fn inside_symbol(call: &Call, symbol: u64, size: u64, offset: u64) -> Result<u64> {
    let (start, room) = call.symbol(symbol)?;
    let address = start.saturating_add(offset);
    if size > room.saturating_sub(offset) {
        let reason = format!("the copy is of {size} bytes at offset {offset} of a variable of {room}");
        let refusal = CudaError::INVALID_VALUE.because(reason);
        call.report(EventKind::OutOfBounds { call: call.name(), address, size, refusal });
        return Err(Failure::Quiet(CudaError::INVALID_VALUE));
    }
    Ok(address)
}

pub(super) fn to_symbol(
    call: &Call,
    symbol: u64,
    from: u64,
    size: u64,
    offset: u64,
    direction: u32,
) -> Result<Transfer> {
    let to = inside_symbol(call, symbol, size, offset)?;
    require_direction(direction, true, false).map(|()| line(to, from, size, direction))
}

pub(super) fn from_symbol(
    call: &Call,
    to: u64,
    symbol: u64,
    size: u64,
    offset: u64,
    direction: u32,
) -> Result<Transfer> {
    let from = inside_symbol(call, symbol, size, offset)?;
    require_direction(direction, false, true).map(|()| line(to, from, size, direction))
}

fn copy_to_symbol(call: &Call, symbol: u64, from: u64, size: u64, offset: u64, direction: u32, order: Order) -> Result {
    call.copy(to_symbol(call, symbol, from, size, offset, direction)?, None, order)
}

fn copy_from_symbol(call: &Call, to: u64, symbol: u64, size: u64, offset: u64, direction: u32, order: Order) -> Result {
    call.copy(from_symbol(call, to, symbol, size, offset, direction)?, None, order)
}
