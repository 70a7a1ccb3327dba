//! NVTX's memory annotations. Each call's first argument is a domain, which makes no difference here.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::prelude::*;

// They stand in the order of their slots.
calls! {
    Nothing {
        nvtxMemHeapRegister => register_heap,
        nvtxMemHeapUnregister => unregister_heap,
        nvtxMemHeapReset => reset_heap,
        nvtxMemRegionsRegister => register_regions,
        nvtxMemRegionsResize => resize_regions,
        nvtxMemRegionsUnregister => unregister_regions,
    }
}

const SUB_ALLOCATOR: u32 = 1;
const VIRTUAL_ADDRESS: u32 = 1;
/// What NVTX gives for a heap that no tool follows.
const NO_TOOL: u64 = u64::MAX;

/// The start of `nvtxMemHeapDesc_t`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct HeapDescription {
    header: u64,
    usage: u32,
    kind: u32,
    range_bytes: u64,
    range: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct List {
    count: u64,
    stride: u64,
    first: u64,
}

/// `nvtxMemRegionsRegisterBatch_t`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct NewRegions {
    header: u32,
    kind: u32,
    heap: u64,
    ranges: List,
    handles: u64,
}

/// `nvtxMemRegionsResizeBatch_t` and `nvtxMemRegionsUnregisterBatch_t`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Regions {
    header: u32,
    kind: u32,
    list: List,
}

impl List {
    fn addresses(self) -> impl Iterator<Item = u64> {
        (0..self.count).map(move |index| self.first.saturating_add(index.saturating_mul(self.stride)))
    }
}

fn read_range(call: &Call, description: u64) -> Result<Range<u64>> {
    let [size, start] = call.read::<[u64; 2]>(Pointer::new(description))?;
    Ok(start..start.saturating_add(size))
}

fn register_heap(call: &Call, _: u64, description: Pointer<HeapDescription>) -> Result<u64> {
    let HeapDescription { usage: SUB_ALLOCATOR, kind: VIRTUAL_ADDRESS, range, .. } = call.read(description)? else {
        return Ok(NO_TOOL);
    };
    let range = read_range(call, range)?;
    Ok(call.process.memory.change_heaps(|heaps| heaps.add(range)))
}

fn unregister_heap(call: &Call, _: u64, heap: u64) -> Result {
    call.process.memory.change_heaps(|heaps| heaps.remove(heap));
    Ok(())
}

fn reset_heap(call: &Call, _: u64, heap: u64) -> Result {
    let site = call.site();
    call.process.memory.change_heaps(|heaps| heaps.reset(heap, &site));
    Ok(())
}

/// A region's handle is its address.
fn register_regions(call: &Call, _: u64, batch: Pointer<NewRegions>) -> Result {
    let NewRegions { kind: VIRTUAL_ADDRESS, heap, ranges, handles, .. } = call.read(batch)? else { return Ok(()) };
    let site = call.site();
    for (description, index) in ranges.addresses().zip(0..) {
        let range = read_range(call, description)?;
        if handles != 0 {
            call.write(Pointer::new(handles.saturating_add(8 * index)), range.start)?;
        }
        call.process.memory.change_heaps(|heaps| heaps.allocate(heap, range, &site));
    }
    Ok(())
}

fn resize_regions(call: &Call, _: u64, batch: Pointer<Regions>) -> Result {
    let Regions { kind: VIRTUAL_ADDRESS, list, .. } = call.read(batch)? else { return Ok(()) };
    for description in list.addresses() {
        let range = read_range(call, description)?;
        call.process.memory.change_heaps(|heaps| heaps.resize(range));
    }
    Ok(())
}

fn unregister_regions(call: &Call, _: u64, batch: Pointer<Regions>) -> Result {
    let site = call.site();
    for reference in call.read(batch)?.list.addresses() {
        let address = call.read(Pointer::new(reference))?;
        call.process.memory.change_heaps(|heaps| heaps.free(address, &site));
    }
    Ok(())
}
