//! The library that CUDA programs run against. It forwards each call to cuvet and does what cuvet asks in return.
//!
//! Each `libcudart`, `libcuda` and math library is a list of jumps to [`cuvet_guest_call`], so that they all share one connection.

#![no_std]

mod actions;
mod c;
mod connection;
#[allow(dead_code, reason = "parts are for the host")]
mod exports;
mod faults;
mod interpose;
mod io;
mod loading;
mod moves;
mod nvtx;
#[allow(dead_code, reason = "parts are for the host")]
mod protocol;
mod script;
mod signals;
mod static_runtime;

use core::arch::naked_asm;
use core::sync::atomic::Ordering::Relaxed;

use connection::Thread;
use protocol::{FLOAT_ARGUMENTS, REGISTER_ARGUMENTS, STACK_ARGUMENTS, word};

/// The stack as the entry points leave it.
#[repr(C)]
struct Frame {
    registers: [u64; REGISTER_ARGUMENTS],
    floats: [u64; FLOAT_ARGUMENTS],
    padding: u64,
    return_address: u64,
    stack: [u64; STACK_ARGUMENTS],
}

/// Defines an entry point that passes its frame, and the call number in `r11`, to `$target`.
macro_rules! entry_point {
    ($name:ident => $target:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "sub rsp, 72",
                ".cfi_adjust_cfa_offset 72",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                "movq [rsp + 48], xmm0",
                "movq [rsp + 56], xmm1",
                "mov rdi, rsp",
                "mov esi, r11d",
                "call {}",
                "add rsp, 72",
                ".cfi_adjust_cfa_offset -72",
                "ret",
                ".cfi_endproc",
                sym $target,
            )
        }
    };
}

entry_point!(cuvet_guest_call => forward);
entry_point!(cuvet_guest_push_configuration => push_configuration);
entry_point!(cuvet_guest_pop_configuration => pop_configuration);

extern "C" fn forward(frame: &Frame, number: u32) -> u64 {
    let errno = c::errno();
    let thread = Thread::current();
    let words = &thread.mailbox.words;
    for (word, &argument) in words.iter().zip(frame.registers.iter().chain(&frame.stack).chain(&frame.floats)) {
        word.store(argument, Relaxed);
    }
    words[word::RETURN_ADDRESS].store(frame.return_address, Relaxed);
    words[word::CONFIGURED_AT].store(thread.configured_at.take(), Relaxed);
    words[word::IN_CALLBACK].store(thread.is_agent.get().into(), Relaxed);
    words[word::STACK_POINTER].store(frame.stack.as_ptr() as u64, Relaxed);
    let result = thread.call(number);
    faults::forget_answers();
    c::set_errno(errno);
    result
}

/// What stands between `<<<` and `>>>`. The compiler's code parks it in the runtime while it evaluates the
/// kernel's arguments. It stays in the guest, which saves two of a launch's three round trips.
#[derive(Clone, Copy)]
struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u64,
    stream: u64,
    site: u64,
}

const MISSING_CONFIGURATION: u64 = 52;

extern "C" fn push_configuration(frame: &Frame) -> u64 {
    let thread = Thread::current();
    let [grid_xy, grid_z, block_xy, block_z, shared_bytes, stream] = frame.registers;
    let dim3 = |xy: u64, z: u64| [xy as u32, (xy >> 32) as u32, z as u32];
    let Some(slot) = thread.configurations.get(thread.depth.get()) else {
        c::fail(c"kernel launches are nested too deeply in one another's arguments")
    };
    let (grid, block) = (dim3(grid_xy, grid_z), dim3(block_xy, block_z));
    slot.set(Configuration { grid, block, shared_bytes, stream, site: frame.return_address });
    thread.depth.set(thread.depth.get() + 1);
    0
}

extern "C" fn pop_configuration(frame: &Frame) -> u64 {
    let thread = Thread::current();
    let Some(slot) = thread.configurations.get(thread.depth.get().wrapping_sub(1)) else {
        return MISSING_CONFIGURATION;
    };
    thread.depth.set(thread.depth.get() - 1);
    let configuration = slot.get();
    thread.configured_at.set(configuration.site);
    let [grid, block, shared_bytes, stream, ..] = frame.registers;
    // SAFETY: only the compiler's launch stub makes this call, with the addresses of four of its locals.
    unsafe {
        (grid as *mut [u32; 3]).write(configuration.grid);
        (block as *mut [u32; 3]).write(configuration.block);
        (shared_bytes as *mut u64).write(configuration.shared_bytes);
        (stream as *mut u64).write(configuration.stream);
    }
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    c::fail(c"internal error in the guest library")
}
