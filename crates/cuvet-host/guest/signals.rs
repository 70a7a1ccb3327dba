//! Shares `SIGSEGV` and `SIGTRAP` with the program.
//!
//! The handlers of [`crate::faults`] stay installed. What the program asks for is kept here, and is done with each signal
//! that is not cuvet's own.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

use crate::c::{self, SignalAction, SignalInfo, SignalSet};
use crate::faults::Context;
use crate::interpose::{Next, next_functions};

next_functions!(sigaction signal sysv_signal pthread_sigmask sigprocmask);

type Handler = extern "C" fn(c_int, &SignalInfo, &mut Context);

pub(crate) struct Shared {
    number: c_int,
    /// Zero until it is installed.
    ours: AtomicUsize,
    /// These three are the program's action.
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

pub(crate) static FAULT: Shared = Shared::new(c::SIGSEGV);
pub(crate) static TRAP: Shared = Shared::new(c::SIGTRAP);

fn shared() -> impl Iterator<Item = &'static Shared> {
    [&FAULT, &TRAP].into_iter().filter(|shared| shared.ours.load(SeqCst) != 0)
}

/// The process that the actions here are of. The child of a `vfork` has the same memory, and actions of its own.
static OWNER: AtomicI32 = AtomicI32::new(0);

pub(crate) fn claim_for_this_process() {
    OWNER.store(c::getpid(), SeqCst);
}

fn find(number: c_int) -> Option<&'static Shared> {
    shared().find(|shared| shared.number == number && OWNER.load(SeqCst) == c::getpid())
}

impl Shared {
    const fn new(number: c_int) -> Self {
        let (ours, handler) = (AtomicUsize::new(0), AtomicUsize::new(c::SIG_DFL));
        Self { number, ours, handler, flags: AtomicI32::new(0), mask: AtomicU64::new(0) }
    }

    /// Gives the action that the system had, and sets the new one if there is one.
    fn exchange(&self, new: Option<&SignalAction>) -> SignalAction {
        let mut old = SignalAction::new(c::SIG_DFL, 0, 0);
        let new = new.map_or(core::ptr::null(), core::ptr::from_ref);
        // SAFETY: both actions outlive the call, and each handler has the signature that its flags ask for.
        unsafe { next::sigaction.call([self.number as u64, new as u64, &raw mut old as u64, 0, 0, 0]) };
        old
    }

    fn programs_action(&self) -> SignalAction {
        SignalAction::new(self.handler.load(SeqCst), self.flags.load(SeqCst), self.mask.load(SeqCst))
    }

    /// Ours is installed with the program's stack and mask, so that it can call the program's handler directly.
    fn adopt(&self, action: &SignalAction) {
        self.flags.store(action.flags, SeqCst);
        self.mask.store(action.mask[0], SeqCst);
        self.handler.store(action.handler, SeqCst);
        let flags = action.flags & (c::SA_ONSTACK | c::SA_RESTART | c::SA_NODEFER) | c::SA_SIGINFO;
        self.exchange(Some(&SignalAction::new(self.ours.load(SeqCst), flags, action.mask[0])));
    }

    pub(crate) fn install(&self, ours: Handler) {
        self.ours.store(ours as usize, SeqCst);
        self.adopt(&self.exchange(None));
    }

    /// False if the program has replaced our handler by a way that is not seen here, such as a raw system call.
    pub(crate) fn is_ours(&self) -> bool {
        self.exchange(None).handler == self.ours.load(SeqCst)
    }

    /// Does what the program has asked for.
    pub(crate) fn pass_on(&self, signal: &SignalInfo, context: &mut Context) {
        let action = self.programs_action();
        match action.handler {
            // Only a signal that was sent can be ignored.
            c::SIG_IGN if signal.code <= 0 => {}
            c::SIG_DFL | c::SIG_IGN => {
                self.exchange(Some(&SignalAction::new(c::SIG_DFL, 0, 0)));
                // It is blocked at most until its handler returns, and then kills.
                c::raise(self.number);
            }
            handler => {
                if action.flags & c::SA_RESETHAND != 0 {
                    self.handler.store(c::SIG_DFL, SeqCst);
                }
                // SAFETY: the program gave it as a handler. One that takes only the number ignores the rest.
                unsafe { core::mem::transmute::<usize, Handler>(handler)(self.number, signal, context) }
            }
        }
    }
}

/// A fault on a closed page kills a thread that has blocked its signal.
fn unblocked(mask: u64) -> u64 {
    shared().fold(mask, |mask, shared| mask & !(1 << (shared.number - 1)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(number: c_int, new: *const SignalAction, old: *mut SignalAction) -> c_int {
    // SAFETY: the caller answers for the pointers, which may be the same.
    unsafe {
        let mut new = new.as_ref().copied();
        let Some(shared) = find(number) else {
            new.iter_mut().for_each(|new| new.mask[0] = unblocked(new.mask[0]));
            let new = new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
            return next::sigaction.call([number as u64, new as u64, old as u64, 0, 0, 0]) as c_int;
        };
        old.as_mut().into_iter().for_each(|old| *old = shared.programs_action());
        new.iter().for_each(|new| shared.adopt(new));
        0
    }
}

fn set_handler(next: &Next, number: c_int, handler: usize, flags: c_int) -> usize {
    let Some(shared) = find(number) else {
        // SAFETY: the program answers for its handler.
        return unsafe { next.call([number as u64, handler as u64, 0, 0, 0, 0]) } as usize;
    };
    let old = shared.handler.load(SeqCst);
    shared.adopt(&SignalAction::new(handler, flags, 0));
    old
}

#[unsafe(no_mangle)]
extern "C" fn signal(number: c_int, handler: usize) -> usize {
    set_handler(&next::signal, number, handler, c::SA_RESTART)
}

/// What `signal` means to a program that is built as strict ISO C.
#[unsafe(no_mangle)]
extern "C" fn __sysv_signal(number: c_int, handler: usize) -> usize {
    set_handler(&next::sysv_signal, number, handler, c::SA_RESETHAND | c::SA_NODEFER)
}

/// # Safety
/// The pointers must be null or valid.
unsafe fn change_mask(next: &Next, how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int {
    // SAFETY: the caller answers for the pointers.
    unsafe {
        let mut new = new.as_ref().copied();
        new.iter_mut().filter(|_| how != c::SIG_UNBLOCK).for_each(|new| new[0] = unblocked(new[0]));
        let new = new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
        next.call([how as u64, new as u64, old as u64, 0, 0, 0]) as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int {
    // SAFETY: the caller answers for the pointers.
    unsafe { change_mask(&next::pthread_sigmask, how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int {
    // SAFETY: the caller answers for the pointers.
    unsafe { change_mask(&next::sigprocmask, how, new, old) }
}
