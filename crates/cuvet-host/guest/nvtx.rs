//! The tool's side of NVTX's memory extension, through which a pool describes its pieces.

use core::arch::naked_asm;

use crate::protocol::FIRST_NVTX_CALL;

const MEMORY_MODULE: u16 = 1;

#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut usize,
}

/// The start of `nvtxExtModuleInfo_t`.
#[repr(C)]
struct Module {
    version: u16,
    size: u16,
    id: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

#[unsafe(naked)]
extern "C" fn call<const SLOT: u32>() {
    naked_asm!("mov r11d, {}", "jmp qword ptr [rip + {}@GOTPCREL]", const FIRST_NVTX_CALL + SLOT, sym crate::cuvet_guest_call)
}

/// NVTX looks for this in the library that `NVTX_INJECTION64_PATH` names, and does nothing for a slot that is left empty.
///
/// # Safety
/// `module` must be as NVTX's headers make it.
#[unsafe(export_name = "InitializeInjectionNvtxExtension")]
unsafe extern "C" fn initialize(module: &Module) -> i32 {
    let calls: [extern "C" fn(); _] = [call::<0>, call::<1>, call::<2>, call::<3>, call::<4>, call::<5>];
    if module.id == MEMORY_MODULE && module.segment_count > 0 {
        // SAFETY: the module has that segment, and the segment that many slots.
        let slots = unsafe { core::slice::from_raw_parts_mut((*module.segments).slots, (*module.segments).slot_count) };
        slots.iter_mut().zip(calls).for_each(|(slot, call)| *slot = call as usize);
    }
    1
}
