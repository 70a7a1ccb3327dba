//! Tells cuvet when the program touches a page that cuvet has closed to it.
//!
//! An access to a page that must stay closed is single-stepped: the page is opened, the processor's trap flag stops the
//! thread after one instruction, and the page is closed again.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::connection::Thread;
use crate::interpose::next_sigaction;
use crate::protocol::{fault, notice, syscall};
use crate::{c, moves};

/// Where `ucontext_t` has these registers, in words.
const STACK_POINTER: usize = 20;
pub(crate) const INSTRUCTION_POINTER: usize = 21;
const FLAGS: usize = 22;
const ERROR_CODE: usize = 24;
const WAS_WRITE: u64 = 2;
const TRAP_FLAG: u64 = 0x100;
const PAGE: u64 = 4096;

pub(crate) type Context = [u64; moves::FLOAT_STATE + 1];

/// Changes whenever what cuvet has said of an address may no longer hold.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// How often cuvet has changed which pages are closed.
static PROTECTIONS: AtomicU64 = AtomicU64::new(0);
static HAS_CLOSED_PAGES: AtomicBool = AtomicBool::new(false);

/// Bytes of a closed page that the thread may read, or write, without asking again.
#[derive(Clone, Copy)]
struct Unclaimed {
    start: u64,
    end: u64,
    write: bool,
    generation: u64,
}

/// A thread's part. It starts as zeros.
pub(crate) struct Stepping {
    unclaimed: [Cell<Unclaimed>; 8],
    answers: Cell<usize>,
    /// Those that the current instruction has needed. A gather has at most 16 elements, of up to two pages each.
    open_pages: [Cell<u64>; 32],
    open_count: Cell<usize>,
    protections: Cell<u64>,
}

fn handler(signal: c_int) -> usize {
    let mut current = c::SignalAction::new(c::SIG_DFL, 0);
    // SAFETY: this only reads the disposition.
    unsafe { next_sigaction()(signal, None, Some(&mut current)) };
    current.handler
}

/// Gives whether the signal now goes to `ours`. A handler of the program's own is left in place.
fn handle(signal: c_int, ours: extern "C" fn(c_int, &c::SignalInfo, &mut Context)) -> bool {
    let (current, ours) = (handler(signal), ours as *const () as usize);
    if current == c::SIG_DFL {
        // SAFETY: the handler has the signature that the flag asks for.
        unsafe { next_sigaction()(signal, Some(&c::SignalAction::new(ours, c::SA_SIGINFO)), None) };
    }
    current == c::SIG_DFL || current == ours
}

pub(crate) fn watch() -> bool {
    handle(c::SIGSEGV, on_fault)
}

pub(crate) fn forget_answers() {
    GENERATION.fetch_add(1, SeqCst);
}

pub(crate) fn has_closed_pages() -> bool {
    HAS_CLOSED_PAGES.load(SeqCst)
}

fn set_access(start: u64, length: u64, access: u64) {
    // SAFETY: only pages that cuvet has mapped get here. If the call fails, the next fault tells.
    unsafe { syscall([c::SYS_MPROTECT, start, length, access, 0, 0, 0]) };
}

/// Carries out [`crate::protocol::action::PROTECT`], and gives whether it did as asked.
pub(crate) fn protect(changes: impl Iterator<Item = [u64; 3]>, leaves_closed_pages: bool) -> bool {
    forget_answers();
    PROTECTIONS.fetch_add(1, SeqCst);
    let can_close = leaves_closed_pages && watch() && handle(c::SIGTRAP, on_step);
    HAS_CLOSED_PAGES.fetch_or(leaves_closed_pages, SeqCst);
    for [start, length, access] in changes {
        set_access(start, length, if can_close { access } else { c::PROT_READ_WRITE as u64 });
    }
    HAS_CLOSED_PAGES.store(leaves_closed_pages, SeqCst);
    can_close == leaves_closed_pages
}

fn die_of(signal: c_int) {
    // SAFETY: the default needs no handler. The signal is blocked until its handler returns, and then kills.
    unsafe { next_sigaction()(signal, Some(&c::SignalAction::new(c::SIG_DFL, 0)), None) };
    c::raise(signal);
}

/// Gives one of [`fault`]'s answers.
fn ask(thread: &Thread, address: u64, context: &mut Context) -> u64 {
    let (stepping, write) = (&thread.stepping, context[ERROR_CODE] & WAS_WRITE != 0);
    let generation = GENERATION.load(SeqCst);
    let covers = |known: &Unclaimed| {
        known.generation == generation && known.write == write && (known.start..known.end).contains(&address)
    };
    if let Some(known) = stepping.unclaimed.iter().map(Cell::get).find(covers) {
        // At the start of a page, the access may have begun in the one before.
        let is_whole = address % PAGE != 0 && stepping.open_count.get() == 0;
        let is_done = is_whole && moves::emulate(context, address, known.end - address).is_some();
        return if is_done { fault::RETRY } else { fault::STEP };
    }
    let facts = [address, write.into(), context[INSTRUCTION_POINTER], context[STACK_POINTER]];
    let answer = thread.notify(notice::FAULT, &facts);
    let [start, end] = [1, 2].map(|index| thread.mailbox.words[index].load(Relaxed));
    if answer == fault::STEP && start < end {
        let slot = stepping.answers.replace(stepping.answers.get().wrapping_add(1)) % stepping.unclaimed.len();
        stepping.unclaimed[slot].set(Unclaimed { start, end, write, generation });
    }
    answer
}

extern "C" fn on_fault(_: c_int, signal: &c::SignalInfo, context: &mut Context) {
    let errno = c::errno();
    // Any other crash may have come from inside the C library, which could then not be used.
    let thread = if signal.code == c::SEGV_ACCERR { Thread::idle() } else { None };
    match thread.map(|thread| (&thread.stepping, ask(thread, signal.address, context))) {
        Some((_, fault::RETRY)) => {}
        Some((stepping, fault::STEP)) => {
            let (page, count) = (signal.address / PAGE * PAGE, stepping.open_count.get());
            if let Some(slot) = stepping.open_pages.get(count) {
                slot.set(page);
                stepping.open_count.set(count + 1);
            }
            stepping.protections.set(PROTECTIONS.load(SeqCst));
            set_access(page, PAGE, c::PROT_READ_WRITE as u64);
            context[FLAGS] |= TRAP_FLAG;
        }
        _ => die_of(c::SIGSEGV),
    }
    c::set_errno(errno);
}

extern "C" fn on_step(_: c_int, _: &c::SignalInfo, context: &mut Context) {
    let stepping = Thread::idle().map(|thread| &thread.stepping).filter(|stepping| stepping.open_count.get() > 0);
    let Some(stepping) = stepping else { return die_of(c::SIGTRAP) };
    context[FLAGS] &= !TRAP_FLAG;
    let pages = stepping.open_pages.iter().take(stepping.open_count.take());
    // Another thread's call may have opened them for good.
    if stepping.protections.get() == PROTECTIONS.load(SeqCst) {
        pages.for_each(|page| set_access(page.get(), PAGE, 0));
    }
}
