//! Sharing memory, events and pools with other processes under the same command.

use std::sync::{Arc, Weak};

use cuvet_device::memory::{Allocation, Kind, Reach};
use cuvet_device::{CudaError, EventKind, FreeOrder};

use super::arguments::{Argument, Arguments};
use super::prelude::*;
use crate::abi::{Location, PhysicalProperties};
use crate::device::{Block, EventState, Export, Exported, Origin, PhysicalMemory, Pool, Recorded, State};
use crate::link::PAGE;

calls! {
    Context {
        cudaIpcGetMemHandle => export_memory,
        cudaIpcOpenMemHandle => open_memory,
        cudaIpcCloseMemHandle => close_memory,
        cudaIpcGetEventHandle => export_event,
        cudaIpcOpenEventHandle => open_event,
        cuMemExportToShareableHandle => export_physical,
        cuMemImportFromShareableHandle => import_physical,
        cudaMemPoolExportToShareableHandle => export_pool,
        cudaMemPoolImportFromShareableHandle => import_pool,
        cudaMemPoolExportPointer => export_pointer,
        cudaMemPoolImportPointer => import_pointer,
    }
}

/// `cudaMemHandleTypePosixFileDescriptor`
pub(super) const FILE_DESCRIPTOR: u32 = 1;

/// The 64 bytes of a `cudaIpcMemHandle_t`, a `cudaIpcEventHandle_t` or a `cudaMemPoolPtrExportData`.
type Bytes = [u64; 8];

/// Such bytes, passed by value.
struct Handle(Bytes);

impl Argument for Handle {
    fn take(from: &mut Arguments) -> Self {
        Self(from.words())
    }
}

impl Handle {
    const MARK: u64 = u64::from_le_bytes(*b"cuvetipc");

    fn of(ticket: u64) -> Bytes {
        [Self::MARK, ticket, 0, 0, 0, 0, 0, 0]
    }

    fn import(&self, call: &Call) -> Option<(u64, Export)> {
        let ticket = Some(self.0[1]).filter(|&ticket| self.0 == Self::of(ticket))?;
        Some((ticket, call.process.import(ticket)?))
    }
}

impl Call<'_> {
    fn export(&self, device: usize, what: Exported) -> u64 {
        self.process.export(self.gpus()[device], what)
    }

    /// The device that holds an export. If the process does not see that GPU, the current one stands for it.
    fn holder_of(&self, export: &Export) -> usize {
        self.gpus().iter().position(|&gpu| gpu == export.gpu).unwrap_or(self.device())
    }

    fn require_foreign(&self, export: &Export) -> Result {
        match export.process == self.process.number {
            true => Err(Failure::misuse(CudaError::INVALID_CONTEXT, "a process cannot open its own handle")),
            false => Ok(()),
        }
    }

    /// The same allocation always gets the same handle.
    fn export_block(&self, state: &mut State, block: Block, pool: Option<u64>) -> Bytes {
        let allocation = self.process.memory.find(block.address).as_ref().map(Arc::downgrade).unwrap_or_default();
        let ticket = state.blocks.tickets.entry(block.address);
        Handle::of(*ticket.or_insert_with(|| self.export(block.device, Exported::Memory(allocation, pool))))
    }

    /// Gives another process's memory an address in this one.
    fn adopt(&self, state: &mut State, theirs: &Weak<Allocation>, block: Block, reach: Reach) -> Result<u64> {
        let Some(theirs) = theirs.upgrade().filter(|theirs| !theirs.physical().is_freed()) else {
            return Err(Failure::misuse(CudaError::NOT_PERMITTED, "the process that exported the memory has freed it"));
        };
        let (memory, size) = (self.process.memory.on(block.device), theirs.size());
        let address = memory.reserve(size + PAGE, Kind::Device).map_err(Failure::exhausted)? + theirs.address() % PAGE;
        let allocation = memory.alias(address, theirs.physical().clone(), reach).map_err(Failure::exhausted)?;
        state.blocks.insert(Block { address, size, ..block });
        self.report(EventKind::Allocated { allocation, at: None });
        Ok(address)
    }

    fn write_descriptor(&self, to: Pointer<i32>, ticket: u64) -> Result {
        let made = self.channel.make_descriptor(ticket);
        self.write(to, made.map_err(|_| CudaError::OPERATING_SYSTEM.because("the program cannot open another file"))?)
    }

    fn read_descriptor(&self, descriptor: i32, kind: u32) -> Result<Option<(u64, Export)>> {
        require!(kind == FILE_DESCRIPTOR, NOT_SUPPORTED, "only file descriptors can be imported");
        Ok(self.channel.ticket_of(descriptor).and_then(|ticket| Some((ticket, self.process.import(ticket)?))))
    }
}

/// A pointer into an allocation stands for all of it.
fn export_memory(call: &Call, to: Pointer<Bytes>, address: u64) -> Result {
    let mut state = call.state();
    match state.blocks.find(address).filter(|block| block.origin == Origin::Device) {
        Some(block) => call.write(to, call.export_block(&mut state, block, None)),
        None => refuse!(INVALID_VALUE, "{address:#x} is not memory that this process has from cudaMalloc"),
    }
}

fn open_memory(call: &Call, to: Pointer<u64>, handle: Handle, flags: u32) -> Result {
    require!(flags == 1, INVALID_VALUE, "the flags must be cudaIpcMemLazyEnablePeerAccess");
    let Some((ticket, ref export @ Export { what: Exported::Memory(ref theirs, None), .. })) = handle.import(call)
    else {
        refuse!(INVALID_VALUE, "the handle is not from cudaIpcGetMemHandle")
    };
    call.require_foreign(export)?;
    let (context, mut state) = (call.current_context().unwrap_or(0), call.state());
    let opened = state.blocks.iter().find_map(|block| match block.origin {
        Origin::Opened { ticket: own, count } if own == ticket && block.context == context => Some((block, count)),
        _ => None,
    });
    if let Some((block, count)) = opened {
        state.blocks.insert(Block { origin: Origin::Opened { ticket, count: count + 1 }, ..block });
        return call.write(to, block.address);
    }
    let (origin, device) = (Origin::Opened { ticket, count: 1 }, call.holder_of(export));
    let block = Block { address: 0, size: 0, origin, device, context };
    call.write(to, call.adopt(&mut state, theirs, block, Reach::Opened { by: call.device() })?)
}

fn close_memory(call: &Call, address: u64) -> Result {
    let mut state = call.state();
    let block = call.freeable(&state, address, |origin| matches!(origin, Origin::Opened { .. }))?;
    if let Origin::Opened { ticket, count: count @ 2.. } = block.origin {
        state.blocks.insert(Block { origin: Origin::Opened { ticket, count: count - 1 }, ..block });
        return Ok(());
    }
    drop(state);
    call.wait_for_users(&[block])?;
    call.release(block, FreeOrder::AfterAll);
    Ok(())
}

fn export_event(call: &Call, to: Pointer<Bytes>, event: u64) -> Result {
    let mut state = call.state();
    let EventState { shared: Some(shared), ticket, .. } = state.events.get_mut(event)? else {
        refuse!(INVALID_RESOURCE_HANDLE, "the event was not made with cudaEventInterprocess")
    };
    call.write(
        to,
        Handle::of(*ticket.get_or_insert_with(|| call.export(call.device(), Exported::Event(shared.clone())))),
    )
}

fn open_event(call: &Call, to: Pointer<u64>, handle: Handle) -> Result {
    let Some((ticket, ref export @ Export { what: Exported::Event(ref shared), .. })) = handle.import(call) else {
        refuse!(MAP_FAILED, "the handle is not from cudaIpcGetEventHandle")
    };
    call.require_foreign(export)?;
    let (context, shared) = (call.current_context().unwrap_or(0), Some(shared.clone()));
    let event = EventState { context, timed: false, recorded: Recorded::Never, shared, ticket: Some(ticket) };
    call.write(to, call.state().events.insert(event))
}

fn require_exportable(kinds: u32, kind: u32, flags: u64) -> Result {
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    require!(kind & kinds != 0, INVALID_VALUE, "it was not made for this type of handle");
    require!(kind == FILE_DESCRIPTOR, NOT_PERMITTED, "the machine has no IMEX channel");
    Ok(())
}

fn export_physical(call: &Call, to: Pointer<i32>, handle: u64, kind: u32, flags: u64) -> Result {
    let state = call.state();
    let PhysicalMemory { bytes, device, properties, .. } = state.mappings.physical.get(handle)?;
    require_exportable(properties.handle_kinds, kind, flags)?;
    call.write_descriptor(to, call.export(*device, Exported::Physical(bytes.clone(), *properties)))
}

fn import_physical(call: &Call, to: Pointer<u64>, descriptor: i32, kind: u32) -> Result {
    let found = call.read_descriptor(descriptor, kind)?;
    let Some((_, ref export @ Export { what: Exported::Physical(ref bytes, properties), .. })) = found else {
        refuse!(UNKNOWN, "descriptor {descriptor} is not from cuMemExportToShareableHandle")
    };
    let (bytes, device) = (bytes.clone(), call.holder_of(export));
    let properties =
        PhysicalProperties { location: Location { id: device as i32, ..properties.location }, ..properties };
    let memory = PhysicalMemory { bytes, device, properties, references: 1, mappings: 0, is_imported: true };
    call.write(to, call.state().mappings.physical.insert(memory))
}

fn ticket_of(call: &Call, pool: &mut Pool) -> u64 {
    *pool.ticket.get_or_insert_with(|| call.export(pool.device, Exported::Pool))
}

fn export_pool(call: &Call, to: Pointer<i32>, pool: u64, kind: u32, flags: u32) -> Result {
    let mut state = call.state();
    let pool = state.pools.get_mut(pool)?;
    require_exportable(pool.handle_kinds, kind, flags.into())?;
    call.write_descriptor(to, ticket_of(call, pool))
}

fn import_pool(call: &Call, to: Pointer<u64>, descriptor: i32, kind: u32, flags: u32) -> Result {
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    let Some((ticket, export @ Export { what: Exported::Pool, .. })) = call.read_descriptor(descriptor, kind)? else {
        refuse!(INVALID_VALUE, "descriptor {descriptor} is not from cudaMemPoolExportToShareableHandle")
    };
    let pool = Pool { device: call.holder_of(&export), ticket: Some(ticket), is_imported: true, ..Pool::default() };
    call.write(to, call.state().pools.insert(pool))
}

fn export_pointer(call: &Call, to: Pointer<Bytes>, address: u64) -> Result {
    let mut state = call.state();
    let Some(block @ Block { origin: Origin::Pool(pool), .. }) = state.blocks.find(address) else {
        refuse!(INVALID_VALUE, "{address:#x} is not from a pool of this process")
    };
    let pool = state.pools.get_mut(pool)?;
    require_exportable(pool.handle_kinds, FILE_DESCRIPTOR, 0)?;
    let ticket = ticket_of(call, pool);
    call.write(to, call.export_block(&mut state, block, Some(ticket)))
}

fn import_pointer(call: &Call, to: Pointer<u64>, pool: u64, data: Pointer<Bytes>) -> Result {
    let (found, mut state) = (Handle(call.read(data)?).import(call), call.state());
    let &Pool { device, ticket, ref grants, .. } = state.pools.get(pool)?;
    let Some((_, Export { what: Exported::Memory(theirs, from @ Some(_)), .. })) = found else {
        refuse!(INVALID_VALUE, "the data is not from cudaMemPoolExportPointer")
    };
    require!(from == ticket, INVALID_VALUE, "the memory is from another pool");
    let (block, reach) = (
        Block { address: 0, size: 0, origin: Origin::Imported(pool), device, context: 0 },
        Reach::Pool(grants.clone()),
    );
    call.write(to, call.adopt(&mut state, &theirs, block, reach)?)
}
