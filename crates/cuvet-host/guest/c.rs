//! The parts of the C library that the guest uses.

use core::ffi::{CStr, c_char, c_int, c_void};

pub(crate) const AF_UNIX: u16 = 1;
pub(crate) const SOCK_SEQPACKET_CLOEXEC: c_int = 5 | 0o2000000;
pub(crate) const MSG_NOSIGNAL: u64 = 0x4000;
pub(crate) const MSG_CMSG_CLOEXEC: u64 = 0x4000_0000;
pub(crate) const F_SETFL: c_int = 4;
pub(crate) const F_LOCK: c_int = 1;
pub(crate) const F_SETOWN: c_int = 8;
pub(crate) const F_SETSIG: c_int = 10;
pub(crate) const O_ASYNC: c_int = 0o20000;
pub(crate) const SIGTRAP: c_int = 5;
pub(crate) const SIGKILL: c_int = 9;
pub(crate) const SIGSEGV: c_int = 11;
pub(crate) const SEGV_ACCERR: c_int = 2;
pub(crate) const SA_SIGINFO: c_int = 4;
pub(crate) const SA_ONSTACK: c_int = 0x0800_0000;
pub(crate) const SA_RESTART: c_int = 0x1000_0000;
pub(crate) const SA_NODEFER: c_int = 0x4000_0000;
pub(crate) const SA_RESETHAND: c_int = c_int::MIN;
pub(crate) const SIG_DFL: usize = 0;
pub(crate) const SIG_IGN: usize = 1;
pub(crate) const SIG_UNBLOCK: c_int = 1;
pub(crate) const PROT_READ_WRITE: c_int = 3;
pub(crate) const MAP_SHARED: c_int = 1;
pub(crate) const RTLD_LAZY: c_int = 1;
pub(crate) const RTLD_NEXT: usize = usize::MAX;
pub(crate) const SYS_MPROTECT: u64 = 10;
pub(crate) const SYS_PREAD: u64 = 17;
pub(crate) const SYS_SENDTO: u64 = 44;
pub(crate) const EINTR: c_int = 4;
pub(crate) const EFAULT: c_int = 14;

#[repr(C)]
pub(crate) struct SocketAddress {
    pub(crate) family: u16,
    pub(crate) path: [u8; 108],
}

#[repr(C)]
pub(crate) struct Message {
    pub(crate) name: [usize; 2],
    pub(crate) buffers: *const (*mut u8, usize),
    pub(crate) buffer_count: usize,
    pub(crate) control: *mut PassedFile,
    pub(crate) control_bytes: usize,
    pub(crate) flags: c_int,
}

/// A control message that carries one descriptor.
#[repr(C)]
pub(crate) struct PassedFile {
    pub(crate) header: [usize; 2],
    pub(crate) descriptor: c_int,
}

/// Linux has signals only for the first word.
pub(crate) type SignalSet = [u64; 16];

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct SignalAction {
    pub(crate) handler: usize,
    pub(crate) mask: SignalSet,
    pub(crate) flags: c_int,
    restorer: usize,
}

impl SignalAction {
    pub(crate) fn new(handler: usize, flags: c_int, mask: u64) -> Self {
        Self { handler, mask: core::array::from_fn(|index| if index == 0 { mask } else { 0 }), flags, restorer: 0 }
    }
}

/// The start of a fault's `siginfo_t`.
#[repr(C)]
pub(crate) struct SignalInfo {
    number_and_errno: [c_int; 2],
    pub(crate) code: c_int,
    pub(crate) address: u64,
}

#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {
    pub(crate) static stdout: *mut c_void;
    pub(crate) static stderr: *mut c_void;
    safe fn __errno_location() -> *mut c_int;
    safe fn _exit(status: c_int) -> !;
    fn dprintf(descriptor: c_int, format: *const c_char, ...) -> c_int;
    pub(crate) fn backtrace(addresses: *mut u8, capacity: c_int) -> c_int;
    pub(crate) safe fn calloc(count: usize, size: usize) -> *mut c_void;
    pub(crate) fn close(descriptor: c_int) -> c_int;
    pub(crate) fn connect(socket: c_int, address: &SocketAddress, length: u32) -> c_int;
    pub(crate) fn dlopen(name: *const c_char, flags: c_int) -> usize;
    pub(crate) fn dlsym(library: usize, name: *const u8) -> u64;
    pub(crate) fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    pub(crate) safe fn lockf(descriptor: c_int, command: c_int, length: i64) -> c_int;
    pub(crate) fn getenv(name: *const c_char) -> *const c_char;
    pub(crate) safe fn getpid() -> c_int;
    pub(crate) fn malloc_usable_size(memory: *mut c_void) -> usize;
    pub(crate) fn mmap(at: usize, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: u64) -> isize;
    pub(crate) safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    pub(crate) safe fn pthread_atfork(prepare: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn());
    pub(crate) safe fn pthread_create(
        thread: &mut usize,
        attributes: usize,
        start: extern "C" fn(usize) -> usize,
        argument: usize,
    ) -> c_int;
    pub(crate) safe fn pthread_getspecific(key: u32) -> *mut c_void;
    pub(crate) fn pthread_key_create(key: *mut u32, destructor: unsafe extern "C" fn(*mut c_void)) -> c_int;
    pub(crate) fn pthread_setspecific(key: u32, value: *mut c_void) -> c_int;
    pub(crate) safe fn raise(signal: c_int) -> c_int;
    pub(crate) safe fn sched_yield() -> c_int;
    pub(crate) safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
}

pub(crate) fn errno() -> c_int {
    // SAFETY: the location is this thread's own.
    unsafe { *__errno_location() }
}

pub(crate) fn set_errno(value: c_int) {
    // SAFETY: the location is this thread's own.
    unsafe { *__errno_location() = value }
}

/// Repeats a call that a signal interrupts.
pub(crate) fn retry(mut call: impl FnMut() -> isize) -> isize {
    loop {
        let result = call();
        if result >= 0 || errno() != EINTR {
            return result;
        }
    }
}

/// Ends the process with the status that means that cuvet could not run it.
pub(crate) fn fail(why: &CStr) -> ! {
    // SAFETY: the format takes one C string.
    unsafe { dprintf(2, c"cuvet: %s\n".as_ptr(), why.as_ptr()) };
    _exit(125)
}
