//! The things that only the guest can do for the host.

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

use crate::connection::Thread;
use crate::protocol::{Mailbox, action, notice, syscall};
use crate::{c, faults, interpose, io, script};

const BACKTRACE_FRAMES: i32 = 96;

/// # Safety
/// The operands must be what the action documents.
pub(crate) unsafe fn perform(action: u32, mailbox: &Mailbox) -> u64 {
    let word = |index: usize| mailbox.words[index].load(Relaxed);
    let data = mailbox.data.get().cast::<u8>();
    // SAFETY: the caller answers for the operands.
    unsafe {
        match action {
            action::SYSCALL => syscall(core::array::from_fn(word)) as u64,
            action::SYSCALL_PAIR => syscall_pair(mailbox.words.as_ptr().cast()),
            action::INVOKE => {
                core::mem::transmute::<u64, extern "C" fn(u64, u64, u64) -> u64>(word(0))(word(1), word(2), word(3))
            }
            action::PRINT => {
                let stream = if word(0) == 2 { c::stderr } else { c::stdout };
                io::fwrite(data as u64, 1, word(1), stream as u64, 0, 0) as u64
            }
            action::KEEP => {
                let copy = c::calloc(1, word(0) as usize).cast::<u8>();
                if !copy.is_null() {
                    copy.copy_from_nonoverlapping(data, word(0) as usize);
                }
                copy as u64
            }
            action::BACKTRACE => c::backtrace(data, BACKTRACE_FRAMES) as u64,
            action::SCRIPT_STACK => script::stack(data),
            action::START_AGENT => c::pthread_create(&mut 0, 0, agent, 0) as u64,
            action::PROTECT => {
                let changes = (0..word(0) as usize).map(|index| data.cast::<[u64; 3]>().add(index).read_unaligned());
                faults::protect(changes, word(1) != 0).into()
            }
            action::WATCH_IO => {
                io::watch(word(0)..word(1), word(2) != 0);
                0
            }
            action::WATCH_FREE => {
                interpose::watch_free(word(0));
                0
            }
            action::FIND_VARIABLE => c::getenv(data.cast()) as u64,
            action::FIND_DRIVER_CALL => match c::dlopen(c"libcuda.so.1".as_ptr(), c::RTLD_LAZY) {
                0 => 0,
                driver => c::dlsym(driver, data),
            },
            _ => c::fail(c"the program has overwritten the memory that it shares with cuvet"),
        }
    }
}

extern "C" fn agent(_: usize) -> usize {
    // Calls that callbacks make go through the thread's ordinary mailbox.
    Thread::current().is_agent.set(true);
    Thread::new().call(notice::AGENT) as usize
}

/// Gives the second call's result, or -1 if it was not made.
unsafe fn syscall_pair(words: *const u64) -> u64 {
    let result;
    // SAFETY: the caller answers for both calls, and the mailbox has all fifteen words.
    unsafe {
        asm!(
            ".irp base, 0, 56",
            "mov rax, [{words} + \\base]",
            "mov rdi, [{words} + \\base + 8]",
            "mov rsi, [{words} + \\base + 16]",
            "mov rdx, [{words} + \\base + 24]",
            "mov r10, [{words} + \\base + 32]",
            "mov r8, [{words} + \\base + 40]",
            "mov r9, [{words} + \\base + 48]",
            "syscall",
            ".if \\base == 0",
            "cmp rax, [{words} + 112]",
            "mov rax, -1",
            "jne 2f",
            ".endif",
            ".endr",
            "2:",
            words = in(reg) words,
            out("rax") result, out("rdi") _, out("rsi") _, out("rdx") _, out("r10") _, out("r8") _, out("r9") _,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    result
}
