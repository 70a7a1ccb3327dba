//! What the guest library and the host agree on. Both are compiled from this file.
//!
//! A process connects to the socket named by [`SOCKET_VARIABLE`], sends its fork ticket, and is sent one sparse
//! memory file. The file holds each byte that the two share at the offset that is its address in the guest,
//! and above those the mailboxes. A thread claims a mailbox and announces its index on the socket. From then on
//! the two sides take turns: the guest posts a call, and the host answers with actions, the last of which is
//! [`action::RETURN`].

use core::arch::asm;
use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// The environment variable that holds the name of the host's abstract socket.
pub(crate) const SOCKET_VARIABLE: &CStr = c"CUVET_SOCKET";
pub(crate) const MAILBOX_OFFSET: u64 = 1 << 47;
pub(crate) const MAILBOX_COUNT: usize = 8192;
pub(crate) const DATA_BYTES: usize = 60 * 1024;
pub(crate) const REGISTER_ARGUMENTS: usize = 6;
/// Enough for `cublasGemmStridedBatchedEx`.
pub(crate) const STACK_ARGUMENTS: usize = 17;
pub(crate) const FLOAT_ARGUMENTS: usize = 2;
/// The call number of the first slot of NVTX's memory extension.
pub(crate) const FIRST_NVTX_CALL: u32 = 1 << 17;

/// The meaning of [`Mailbox::words`] when the guest posts a call. The arguments come first.
pub(crate) mod word {
    /// The low halves of the first vector registers, which follow the integers.
    pub(crate) const FLOATS: usize = super::REGISTER_ARGUMENTS + super::STACK_ARGUMENTS;
    pub(crate) const RETURN_ADDRESS: usize = FLOATS + super::FLOAT_ARGUMENTS;
    /// Where the `<<<>>>` that this call may belong to is, or zero.
    pub(crate) const CONFIGURED_AT: usize = RETURN_ADDRESS + 1;
    pub(crate) const IN_CALLBACK: usize = CONFIGURED_AT + 1;
    /// The guest's descriptor for the memory file.
    pub(crate) const MEMORY_FILE: usize = IN_CALLBACK + 1;
    /// The caller's.
    pub(crate) const STACK_POINTER: usize = MEMORY_FILE + 1;
    pub(crate) const COUNT: usize = STACK_POINTER + 1;
}

/// Call numbers that belong to no export.
pub(crate) mod notice {
    /// The thread ends. The host frees the mailbox and does not answer.
    pub(crate) const THREAD_EXIT: u32 = u32::MAX;
    /// The process forks. The answer is the ticket with which the child inherits the registered kernels. It
    /// counts as [`IO_START`] for all of memory.
    pub(crate) const FORK: u32 = u32::MAX - 1;
    /// The thread exists to run the host's actions, and makes no calls through this mailbox.
    pub(crate) const AGENT: u32 = u32::MAX - 2;
    /// The thread has faulted at the address in word 0, writing if word 1 is set, in the instruction at word 2.
    /// Word 3 is its stack pointer. The answer is one of [`super::fault`].
    pub(crate) const FAULT: u32 = u32::MAX - 3;
    /// The thread is about to hand word 1 bytes at word 0 to the system, which fills them if word 3 is set.
    pub(crate) const IO_START: u32 = u32::MAX - 4;
    /// That call has moved word 2 of them, into the memory if word 3 is set.
    pub(crate) const IO_END: u32 = u32::MAX - 5;
    /// The thread frees word 1 bytes at word 0, which hold an address that [`super::action::WATCH_FREE`] has named.
    pub(crate) const FREED: u32 = u32::MAX - 6;
    /// The process exits with the status in word 0.
    pub(crate) const EXIT: u32 = u32::MAX - 7;
}

/// The answers to [`notice::FAULT`].
pub(crate) mod fault {
    /// The fault is the program's own.
    pub(crate) const DIE: u64 = 0;
    pub(crate) const RETRY: u64 = 1;
    /// Open the page for this one instruction. Until the next call or [`super::action::PROTECT`], do so unasked for the same
    /// kind of access from word 1 up to word 2.
    pub(crate) const STEP: u64 = 2;
}

/// What the host asks of the guest. The operands are in the words, and the result goes to word 0.
pub(crate) mod action {
    /// End the call with the value in word 0.
    pub(crate) const RETURN: u32 = 0;
    /// Make the system call in words 0 to 6.
    pub(crate) const SYSCALL: u32 = 1;
    /// Make the system call in words 0 to 6 and, if it gives word 14, the one in words 7 to 13.
    /// The stack is not touched in between, so the pair can copy and replace the stack's own pages.
    pub(crate) const SYSCALL_PAIR: u32 = 2;
    /// Call the function in word 0 with words 1 to 3, and give what it returns.
    pub(crate) const INVOKE: u32 = 3;
    /// Write word 1 bytes of data to C's `stdout`, or to `stderr` if word 0 is 2.
    pub(crate) const PRINT: u32 = 4;
    /// Copy word 0 bytes of data to memory that is never freed.
    pub(crate) const KEEP: u32 = 5;
    /// Put the stack's return addresses in the data, and give their count.
    pub(crate) const BACKTRACE: u32 = 6;
    /// Start a thread that posts [`super::notice::AGENT`].
    pub(crate) const START_AGENT: u32 = 7;
    /// Protect pages as the word 0 entries of the data say, each an address, a length and `mprotect`'s flags. Word 1 says
    /// whether any page is closed afterwards. If the signals no longer reach this library, close none and give 0.
    pub(crate) const PROTECT: u32 = 8;
    /// Give the address of the driver's symbol whose name is in the data.
    pub(crate) const FIND_DRIVER_CALL: u32 = 9;
    /// Announce I/O on the pages from word 0 up to word 1, which are the program's own if word 2 is set.
    pub(crate) const WATCH_IO: u32 = 10;
    /// Post [`super::notice::FREED`] once, when the address in word 0 is freed.
    pub(crate) const WATCH_FREE: u32 = 11;
    /// Give the address of the value of the environment variable whose name is in the data, or 0.
    pub(crate) const FIND_VARIABLE: u32 = 12;
    /// Put the thread's Python traceback in the data, and give its length or [`super::NO_SCRIPT`].
    pub(crate) const SCRIPT_STACK: u32 = 20;
}

/// The process is no Python interpreter that shows its stack.
pub(crate) const NO_SCRIPT: u64 = 1 << 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Guest = 0,
    Host = 1,
}

/// The other side is gone.
pub(crate) struct Closed;

/// One thread's channel. All zeros is a free mailbox, with the guest to move.
#[repr(C, align(4096))]
pub(crate) struct Mailbox {
    /// The side to move, and the two flags below.
    turn: AtomicU32,
    /// The call number or the action.
    pub(crate) code: AtomicU32,
    pub(crate) words: [AtomicU64; word::COUNT],
    pub(crate) claimed: AtomicU32,
    pub(crate) data: UnsafeCell<[u8; DATA_BYTES]>,
}

const SLEEPING: u32 = 2;
const CLOSED: u32 = 4;

impl Mailbox {
    /// Hands the mailbox to `side`.
    pub(crate) fn pass_to(&self, side: Side) {
        let before = self.turn.fetch_update(SeqCst, Relaxed, |turn| Some(turn & CLOSED | side as u32));
        if before.is_ok_and(|turn| turn & SLEEPING != 0) {
            self.futex(FUTEX_WAKE, i32::MAX as u32);
        }
    }

    /// Waits until it is the turn of `side`.
    pub(crate) fn wait(&self, side: Side, backoff: &mut Backoff) -> Result<(), Closed> {
        let mut spins = backoff.spins();
        let mut slept = false;
        loop {
            let turn = self.turn.load(Acquire);
            if turn & CLOSED != 0 {
                return Err(Closed);
            } else if turn & 1 == side as u32 {
                backoff.learn(slept);
                return Ok(());
            } else if spins > 0 {
                spins -= 1;
                core::hint::spin_loop();
            } else if self.turn.compare_exchange(turn, turn | SLEEPING, SeqCst, Relaxed).is_ok() {
                slept = true;
                self.futex(FUTEX_WAIT, turn | SLEEPING);
            }
        }
    }

    /// Ends every wait, now and later.
    pub(crate) fn close(&self) {
        self.turn.fetch_or(CLOSED, SeqCst);
        self.futex(FUTEX_WAKE, i32::MAX as u32);
    }

    fn futex(&self, operation: u64, value: u32) {
        // SAFETY: these futex operations only read the word, which outlives the call.
        unsafe { syscall([SYS_FUTEX, self.turn.as_ptr() as u64, operation, value.into(), 0, 0, 0]) };
    }
}

const SYS_FUTEX: u64 = 202;
const FUTEX_WAIT: u64 = 0;
const FUTEX_WAKE: u64 = 1;

/// How long to spin before sleeping. Spinning pays only while the other side has a core of its own, so the
/// allowance halves with each wait that sleeps anyway, and is tried in full now and then.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    fn spins(self) -> u32 {
        const LONGEST: u32 = 1024;
        if self.failures.is_multiple_of(64) { LONGEST } else { LONGEST >> self.failures.min(6) }
    }

    fn learn(&mut self, slept: bool) {
        self.failures = if slept { self.failures.wrapping_add(1) } else { 0 };
    }
}

/// Makes a system call, given as its number and arguments. An error is a negated `errno`.
///
/// # Safety
/// The call must be sound with these arguments.
pub(crate) unsafe fn syscall(call: [u64; 7]) -> i64 {
    let result;
    // SAFETY: this is the kernel's calling convention, and the caller answers for the call.
    unsafe {
        asm!("syscall", inlateout("rax") call[0] => result, in("rdi") call[1], in("rsi") call[2], in("rdx") call[3],
            in("r10") call[4], in("r8") call[5], in("r9") call[6], out("rcx") _, out("r11") _, options(nostack));
    }
    result
}
