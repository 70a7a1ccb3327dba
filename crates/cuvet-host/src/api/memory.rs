//! Allocating and freeing device memory, and asking what a pointer is.

use cuvet_device::memory::{Kind, Reach};
use cuvet_device::{CudaError, EventKind, Extent, FreeOrder, StreamPosition};

use super::prelude::*;
use crate::abi::{PitchedPointer, PointerAttributes};
use crate::device::{Block, Origin, State, pages_of};

calls! {
    Driver {
        cudaPointerGetAttributes => describe,
    }
    Context {
        cudaMalloc => |call: &Call, to: Pointer<u64>, size: u64| call.allocate_into(to, size, Origin::Device),
        cudaMallocPitch => allocate_rows,
        cudaMalloc3D => allocate_slices,
        cudaFree => free,
        cudaMemGetInfo => room,
        cudaGetSymbolAddress => |call: &Call, to: Pointer<u64>, symbol: u64| call.write(to, call.symbol(symbol)?.0),
        cudaGetSymbolSize => |call: &Call, to: Pointer<u64>, symbol: u64| call.write(to, call.symbol(symbol)?.1),
    }
}

const PITCH_ALIGNMENT: u64 = 512;
/// About what the driver takes for itself.
const CONTEXT_BYTES: u64 = 528 << 20;
/// The memory of the modelled host, which is that of a large server.
const HOST_BYTES: u64 = 2 << 40;

/// Pages are committed only when touched, so more than this would be granted, and get cuvet killed later.
fn machine_bytes() -> u64 {
    static BYTES: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| {
        let machine = rustix::system::sysinfo();
        let whole = (machine.totalram + machine.totalswap).saturating_mul(machine.mem_unit.into());
        let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
        container.and_then(|limit| limit.trim().parse().ok()).unwrap_or(whole).min(whole)
    });
    *BYTES
}

fn require_machine_room(size: u64, free: u64) -> Result {
    match size <= free {
        true => Ok(()),
        false => Err(Failure::exhausted(format!("{size} bytes are asked for, and this machine has room for {free}"))),
    }
}

impl Call<'_> {
    /// What the call's device has free, and how much of that this machine can hold.
    pub(super) fn free_bytes(&self, state: &State) -> [u64; 2] {
        let used = |device| state.blocks.device_bytes(device) + state.mappings.device_bytes(device);
        let on_gpu = self.gpu().memory_bytes.saturating_sub(CONTEXT_BYTES + used(self.device()));
        let in_all: u64 = (0..state.devices.len()).map(used).sum();
        [on_gpu, on_gpu.min(machine_bytes().saturating_sub(CONTEXT_BYTES + in_all))]
    }

    pub(super) fn require_room(&self, state: &State, size: u64) -> Result {
        let [free, here] = self.free_bytes(state);
        require!(size <= free, MEMORY_ALLOCATION, "{size} bytes are asked for, and the GPU has {free} free");
        require_machine_room(size, here)
    }

    /// Gives 0 for no bytes.
    pub(super) fn allocate(&self, size: u64, origin: Origin) -> Result<u64> {
        self.allocate_at(size, origin, None)
    }

    /// The memory may be used only by what comes after `at`.
    pub(super) fn allocate_at(&self, size: u64, origin: Origin, at: Option<StreamPosition>) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        let (mut state, device) = (self.state(), self.device());
        let allocation = match origin.kind() {
            Kind::Device => {
                self.require_room(&state, size)?;
                let reach = match origin {
                    Origin::Pool(pool) => Reach::Pool(state.pools.get(pool)?.grants.clone()),
                    _ => Reach::Peers,
                };
                self.process.memory.on(device).allocate_for(size, Kind::Device, reach)
            }
            kind => {
                require!(size <= HOST_BYTES, MEMORY_ALLOCATION, "the host has no {size} bytes");
                require_machine_room(size, machine_bytes())?;
                self.process.allocate_shared(self.channel, device, size, kind)
            }
        };
        let allocation = allocation.map_err(Failure::exhausted)?;
        let address = allocation.address();
        let context = self.current_context().filter(|_| !matches!(origin, Origin::Pool(_))).unwrap_or(0);
        state.blocks.insert(Block { address, size, origin, device, context });
        self.report(EventKind::Allocated { allocation: allocation.clone(), at });
        if allocation.kind().is_host_visible() {
            self.process.watch_stores(self.channel, &allocation);
        }
        Ok(address)
    }

    pub(super) fn allocate_into(&self, to: Pointer<u64>, size: u64, origin: Origin) -> Result {
        require!(!to.is_null(), INVALID_VALUE, "the pointer for the result is null");
        if size > 0 {
            self.forbid_in_capture()?;
        }
        let address = self.allocate(size, origin);
        self.write(to, *address.as_ref().unwrap_or(&0))?;
        address.map(drop)
    }

    /// The live block that starts at `address`, if this call can free it.
    pub(super) fn freeable(&self, state: &State, address: u64, allowed: impl Fn(Origin) -> bool) -> Result<Block> {
        let block = state.blocks.find(address).filter(|block| block.origin != Origin::Graph { live: false });
        let reason = match block {
            Some(block) if block.address != address => {
                format!("it is {} bytes into an allocation of {}", address - block.address, block.size)
            }
            Some(block) if allowed(block.origin) => return Ok(block),
            Some(block) => format!("it is memory for {}", freeing_call(block.origin)),
            None if state.blocks.was_freed(address) => "it has already been freed".into(),
            None if state.blocks.span(&self.process.memory, address).is_some() => "it is a variable".into(),
            None => "the runtime did not allocate it".into(),
        };
        let refusal = CudaError::INVALID_VALUE.because(format!("{address:#x} cannot be freed: {reason}"));
        self.report(EventKind::InvalidFree { call: self.name(), address, refusal });
        Err(Failure::Quiet(CudaError::INVALID_VALUE))
    }

    /// Frees a block once the devices that may use it are idle.
    pub(super) fn free(&self, address: u64, allowed: impl Fn(Origin) -> bool) -> Result {
        self.forbid_in_capture()?;
        if address == 0 {
            return Ok(());
        }
        let block = self.freeable(&self.state(), address, &allowed)?;
        let order = match block.origin {
            Origin::Pool(_) | Origin::Imported(_) => FreeOrder::AtOnce,
            _ => FreeOrder::AfterAll,
        };
        if order == FreeOrder::AtOnce {
            // Any use of the memory is then found as a race.
            self.let_work_finish();
        } else {
            self.wait_for_users(&[block])?;
        }
        // Another thread may have freed it meanwhile.
        let block = self.freeable(&self.state(), address, &allowed)?;
        self.release(block, order);
        Ok(())
    }

    /// Takes a block off the books, and leaves its memory to the caller.
    pub(super) fn forget(&self, state: &mut State, block: Block) {
        state.blocks.remove(block);
        state.advice.retain(|advice| !block.range().contains(&advice.pages.start));
        if let Origin::Pool(pool) = block.origin
            && let Ok(pool) = state.pools.get_mut(pool)
        {
            pool.used = pool.used.saturating_sub(block.size);
        }
    }

    pub(super) fn release(&self, block: Block, order: FreeOrder) {
        let mut state = self.state();
        self.forget(&mut state, block);
        self.release_memory(&state, block.address, order);
    }

    /// For a block or a variable that is off the books.
    pub(super) fn release_memory(&self, state: &State, address: u64, order: FreeOrder) {
        let Some(allocation) = self.process.memory.free(address) else { return };
        self.process.unguard(self.channel, address);
        // The pages of a guest that is gone need no care.
        if allocation.kind() == Kind::Registered {
            let _ = self.channel.unshare(state.blocks.unshared_pages(&allocation.range()));
        } else if allocation.kind().is_host_visible() {
            let _ = self.channel.unmap(&pages_of(&allocation.range()));
            self.process.link.discard(&pages_of(&allocation.range()));
        }
        self.report(EventKind::Freed { allocation, order });
    }
}

fn freeing_call(origin: Origin) -> &'static str {
    match origin {
        Origin::Device | Origin::Pool(_) | Origin::Graph { .. } | Origin::Managed => "cudaFree",
        Origin::Imported(_) => "cudaFree",
        Origin::Mapped(_) => "cuMemUnmap",
        Origin::Opened { .. } => "cudaIpcCloseMemHandle",
        Origin::Array => "cudaFreeArray",
        Origin::Pinned { .. } => "cudaFreeHost",
        Origin::Registered { .. } => "cudaHostUnregister",
    }
}

fn free(call: &Call, address: u64) -> Result {
    call.free(address, |origin| {
        matches!(
            origin,
            Origin::Device | Origin::Pool(_) | Origin::Imported(_) | Origin::Graph { .. } | Origin::Managed
        )
    })
}

fn pitch_for(width: u64) -> u64 {
    width.checked_next_multiple_of(PITCH_ALIGNMENT).unwrap_or(u64::MAX)
}

pub(super) fn allocate_rows(call: &Call, to: Pointer<u64>, pitch: Pointer<u64>, width: u64, height: u64) -> Result {
    call.write(pitch, pitch_for(width))?;
    call.allocate_into(to, pitch_for(width).saturating_mul(height), Origin::Device)
}

fn allocate_slices(call: &Call, to: Pointer<PitchedPointer>, extent: Extent) -> Result {
    let pitch = pitch_for(extent.width);
    call.write(to, PitchedPointer { address: 0, pitch, width: extent.width, height: extent.height })?;
    call.allocate_into(Pointer::new(to.0), Extent { width: pitch, ..extent }.bytes(), Origin::Device)
}

fn room(call: &Call, free: Pointer<u64>, total: Pointer<u64>) -> Result {
    let [on_gpu, here] = call.free_bytes(&call.state());
    if here < on_gpu {
        call.withhold("this machine has less memory than the GPU");
    }
    call.write_unless_null(free, here)?;
    call.write_unless_null(total, call.gpu().memory_bytes)
}

fn describe(call: &Call, to: Pointer<PointerAttributes>, address: u64) -> Result {
    const NO_DEVICE: i32 = -2;
    let found = call.state().blocks.span(&call.process.memory, address);
    let (kind, device, device_pointer, host_pointer) = match found.map(|span| (span.kind, span.device as i32)) {
        None => (0, NO_DEVICE, 0, address),
        Some((Kind::Pinned | Kind::Registered, device)) => (1, device, address, address),
        Some((Kind::Managed, device)) => (3, device, address, address),
        // The current device may have no way to reach it.
        Some((_, device)) => (2, device, if call.is_peer_denied(address) { 0 } else { address }, 0),
    };
    call.write(to, PointerAttributes { kind, device, device_pointer, host_pointer })
}
