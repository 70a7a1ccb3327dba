//! Stands in for `dlopen`, so that a math library which is opened by its path is cuvet's too.
//!
//! PyTorch opens the copies in its wheels in that way. Their own dependencies would be the stand-ins, and so they would
//! fail to load.

use core::arch::naked_asm;
use core::ffi::{CStr, c_char};

use crate::exports::{NVML, math_libraries};
use crate::interpose::next_functions;

next_functions!(dlopen);

/// It is returned in two registers.
#[repr(C)]
struct Target {
    name: *const c_char,
    function: usize,
}

/// The loader finds a preloaded library by its bare soname.
extern "C" fn choose(path: *const c_char) -> Target {
    // SAFETY: `dlopen` takes a C string or null.
    let text = if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
    let file = text.rsplit(|&byte| byte == b'/').next().unwrap_or(text);
    let is_preloaded = math_libraries().any(|library| library.soname != NVML && library.soname.as_bytes() == file);
    Target { name: if is_preloaded { file.as_ptr().cast() } else { path }, function: next::dlopen.get() }
}

/// It ends in a jump, since the loader takes the run path and `$ORIGIN` from the file that the return address lies in.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn dlopen() {
    naked_asm!(
        ".cfi_startproc",
        "push rsi",
        ".cfi_adjust_cfa_offset 8",
        "call {}",
        "pop rsi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax",
        "jmp rdx",
        ".cfi_endproc",
        sym choose,
    )
}
