//! Tells cuvet when the program touches a page that cuvet has closed to it.

use core::ffi::c_int;

use crate::c;
use crate::connection::Thread;
use crate::protocol::notice;

/// Where `ucontext_t` has these registers, in words.
const INSTRUCTION_POINTER: usize = 21;
const ERROR_CODE: usize = 24;
const WAS_WRITE: u64 = 2;

fn handler() -> usize {
    let mut current = c::SignalAction::new(c::SIG_DFL, 0);
    // SAFETY: this only reads the disposition.
    unsafe { c::sigaction(c::SIGSEGV, None, Some(&mut current)) };
    current.handler
}

/// A handler of the program's own is left in place.
pub(crate) fn watch() {
    if handler() == c::SIG_DFL {
        let action = c::SignalAction::new(on_fault as *const () as usize, c::SA_SIGINFO);
        // SAFETY: the handler has the signature that the flag asks for.
        unsafe { c::sigaction(c::SIGSEGV, Some(&action), None) };
    }
}

pub(crate) fn are_watched() -> bool {
    handler() == on_fault as *const () as usize
}

extern "C" fn on_fault(_: c_int, signal: &c::SignalInfo, context: &[u64; ERROR_CODE + 1]) {
    let errno = c::errno();
    // Any other crash may have come from inside the C library, which could then not be used.
    let thread = if signal.code == c::SEGV_ACCERR { Thread::idle() } else { None };
    let facts = [signal.address, u64::from(context[ERROR_CODE] & WAS_WRITE != 0), context[INSTRUCTION_POINTER]];
    if thread.is_none_or(|thread| thread.notify(notice::FAULT, &facts) == 0) {
        // SAFETY: the default needs no handler. The signal is blocked until this function returns, and then kills.
        unsafe { c::sigaction(c::SIGSEGV, Some(&c::SignalAction::new(c::SIG_DFL, 0)), None) };
        c::raise(c::SIGSEGV);
    }
    c::set_errno(errno);
}
