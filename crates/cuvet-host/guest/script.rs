//! The Python stack of the calling thread.
//!
//! cuvet's `sitecustomize` has Python's `faulthandler` write it to a file on a signal. That needs no lock, where the
//! interpreter's own could deadlock with an allocator's that the caller holds.

use core::ffi::c_int;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::c;
use crate::protocol::{DATA_BYTES, NO_SCRIPT};

const MFD_CLOEXEC_SEALABLE: u32 = 3;
const F_GET_SEALS: c_int = 1034;
const SEEK_SET: c_int = 0;
const SEEK_CUR: c_int = 1;

static FILE: AtomicI32 = AtomicI32::new(-1);
static SIGNAL: AtomicI32 = AtomicI32::new(0);

unsafe extern "C" {
    fn memfd_create(name: *const core::ffi::c_char, flags: u32) -> c_int;
    safe fn lseek(file: c_int, offset: i64, whence: c_int) -> i64;
}

/// Gives the file to which the interpreter is to write on `signal`.
#[unsafe(no_mangle)]
extern "C" fn cuvet_guest_script_file(signal: c_int) -> c_int {
    // SAFETY: the name is a C string.
    let file = unsafe { memfd_create(c"cuvet-stack".as_ptr(), MFD_CLOEXEC_SEALABLE) };
    SIGNAL.store(signal, Relaxed);
    FILE.store(file, Relaxed);
    file
}

/// Gives the length of the text, or [`NO_SCRIPT`]. The host asks one thread at a time.
///
/// # Safety
/// `data` must be a mailbox's.
pub(crate) unsafe fn stack(data: *mut u8) -> u64 {
    let file = FILE.load(Relaxed);
    // A program may have closed the file and opened one of its own, which could not be sealed.
    // SAFETY: this command takes no argument.
    if file < 0 || unsafe { c::fcntl(file, F_GET_SEALS) } != 0 {
        return NO_SCRIPT;
    }
    lseek(file, 0, SEEK_SET);
    c::raise(SIGNAL.load(Relaxed));
    let length = lseek(file, 0, SEEK_CUR).clamp(0, DATA_BYTES as i64) as u64;
    // SAFETY: the data has room for that many bytes.
    unsafe { crate::protocol::syscall([c::SYS_PREAD, file as u64, data as u64, length, 0, 0, 0]) }.max(0) as u64
}
