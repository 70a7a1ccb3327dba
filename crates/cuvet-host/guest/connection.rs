//! The process's link to cuvet and each thread's mailbox. The link is never torn down, so it outlives static
//! destructors.

use core::cell::Cell;
use core::ffi::{CStr, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64};

use crate::protocol::{
    Backoff, MAILBOX_COUNT, MAILBOX_OFFSET, Mailbox, SOCKET_VARIABLE, Side, action, notice, syscall, word,
};
use crate::{Configuration, actions, c, faults, interpose, io, signals};

static CONNECTING: AtomicBool = AtomicBool::new(false);
static MAILBOXES: AtomicPtr<Mailbox> = AtomicPtr::new(null_mut());
static SOCKET: AtomicI32 = AtomicI32::new(-1);
static MEMORY_FILE: AtomicI32 = AtomicI32::new(-1);
static THREAD_KEY: AtomicU32 = AtomicU32::new(NO_KEY);
static FORK_TICKET: AtomicU64 = AtomicU64::new(0);
const NO_KEY: u32 = u32::MAX;
const LOST: &CStr = c"the program lost its link to cuvet";

/// A thread's state. Apart from the mailbox, it starts as zeros.
pub(crate) struct Thread {
    pub(crate) mailbox: &'static Mailbox,
    backoff: Cell<Backoff>,
    is_calling: Cell<bool>,
    pub(crate) is_agent: Cell<bool>,
    pub(crate) configurations: [Cell<Configuration>; 64],
    pub(crate) depth: Cell<usize>,
    pub(crate) configured_at: Cell<u64>,
    pub(crate) stepping: faults::Stepping,
}

impl Thread {
    pub(crate) fn current() -> &'static Thread {
        if MAILBOXES.load(Acquire).is_null() {
            connect_once();
        }
        let key = THREAD_KEY.load(Relaxed);
        // SAFETY: the key holds null or what `new` made, until the thread ends.
        unsafe {
            c::pthread_getspecific(key).cast::<Thread>().as_ref().unwrap_or_else(|| {
                let thread = Thread::new();
                c::pthread_setspecific(key, core::ptr::from_ref(thread).cast_mut().cast());
                thread
            })
        }
    }

    /// The current thread, if the process is linked and the thread is not in the middle of a call.
    pub(crate) fn idle() -> Option<&'static Thread> {
        (!MAILBOXES.load(Acquire).is_null()).then(Thread::current).filter(|thread| !thread.is_calling.get())
    }

    pub(crate) fn notify(&self, notice: u32, operands: &[u64]) -> u64 {
        self.mailbox.words.iter().zip(operands).for_each(|(word, &operand)| word.store(operand, Relaxed));
        self.call(notice)
    }

    /// Claims a mailbox and has cuvet serve it.
    pub(crate) fn new() -> &'static Thread {
        // SAFETY: the mailboxes stay mapped for ever.
        let mailboxes = unsafe { core::slice::from_raw_parts(MAILBOXES.load(Acquire), MAILBOX_COUNT) };
        let Some(index) = mailboxes.iter().position(|mailbox| mailbox.claimed.swap(1, Acquire) == 0) else {
            c::fail(c"too many threads use CUDA at once")
        };
        let thread = c::calloc(1, size_of::<Thread>()).cast::<Thread>();
        if thread.is_null() {
            c::fail(c"the program is out of memory");
        }
        send(index as u64);
        // SAFETY: the memory is fresh, and zeros are valid for every other field.
        unsafe {
            (&raw mut (*thread).mailbox).write(&mailboxes[index]);
            &*thread
        }
    }

    /// Posts a call whose words are in place, and obeys the host until it gives the result.
    pub(crate) fn call(&self, number: u32) -> u64 {
        let mailbox = self.mailbox;
        mailbox.words[word::MEMORY_FILE].store(memory_file(), Relaxed);
        mailbox.code.store(number, Relaxed);
        self.is_calling.set(true);
        loop {
            mailbox.pass_to(Side::Host);
            let mut backoff = self.backoff.get();
            if mailbox.wait(Side::Guest, &mut backoff).is_err() {
                c::fail(LOST);
            }
            self.backoff.set(backoff);
            match mailbox.code.load(Relaxed) {
                action::RETURN => {
                    self.is_calling.set(false);
                    return mailbox.words[0].load(Relaxed);
                }
                // SAFETY: the host is trusted.
                action => mailbox.words[0].store(unsafe { actions::perform(action, mailbox) }, Relaxed),
            }
        }
    }
}

pub(crate) fn memory_file() -> u64 {
    MEMORY_FILE.load(Relaxed) as u64
}

fn connect_once() {
    // The first backtrace loads a library. Later, that could wait for a thread that is itself waiting for cuvet.
    // SAFETY: there is room for the one address.
    unsafe { c::backtrace([0_u64].as_mut_ptr().cast(), 1) };
    while CONNECTING.swap(true, Acquire) {
        c::sched_yield();
    }
    if THREAD_KEY.load(Relaxed) == NO_KEY {
        // SAFETY: the key is written under the lock, before anything reads it.
        if unsafe { c::pthread_key_create(THREAD_KEY.as_ptr(), end_thread) } != 0 {
            c::fail(c"the program has no thread-local key left");
        }
        c::pthread_atfork(before_fork, in_parent, in_child);
        c::on_exit(at_exit, 0);
        faults::watch();
    }
    if MAILBOXES.load(Relaxed).is_null() {
        MAILBOXES.store(connect(), Release);
    }
    CONNECTING.store(false, Release);
}

fn connect() -> *mut Mailbox {
    // SAFETY: these are plain C calls, on buffers that outlive them.
    unsafe {
        let name = c::getenv(SOCKET_VARIABLE.as_ptr());
        if name.is_null() {
            c::fail(c"this program has loaded cuvet's CUDA runtime, but CUVET_SOCKET is not set; use `cuvet run`");
        }
        let name = CStr::from_ptr(name).to_bytes();
        let mut address = c::SocketAddress { family: c::AF_UNIX, path: [0; 108] };
        address.path[1..].iter_mut().zip(name).for_each(|(to, from)| *to = *from);
        let socket = c::socket(c::AF_UNIX.into(), c::SOCK_SEQPACKET_CLOEXEC, 0);
        if c::retry(|| c::connect(socket, &address, 3 + name.len() as u32) as isize) != 0 {
            c::fail(c"the program cannot reach cuvet");
        }
        SOCKET.store(socket, Relaxed);
        send(FORK_TICKET.load(Relaxed));

        let mut byte = 0;
        let mut file = c::PassedFile { header: [0; 2], descriptor: -1 };
        let buffer = (&raw mut byte, 1);
        let mut message = c::Message {
            name: [0; 2],
            buffers: &buffer,
            buffer_count: 1,
            control: &mut file,
            control_bytes: size_of::<c::PassedFile>(),
            flags: 0,
        };
        let message = &raw mut message as u64;
        if c::retry(|| io::recvmsg(socket as u64, message, c::MSG_CMSG_CLOEXEC, 0, 0, 0) as isize) != 1 {
            c::fail(LOST);
        }
        MEMORY_FILE.store(file.descriptor, Relaxed);

        // A message can be received before the kernel has signalled it, so wait until cuvet is out of the send.
        c::retry(|| c::lockf(file.descriptor, c::F_LOCK, 0) as isize);
        // cuvet sends nothing more, so the only event left is its end, and that kills this process.
        c::fcntl(socket, c::F_SETOWN, c::getpid());
        c::fcntl(socket, c::F_SETSIG, c::SIGKILL);
        c::fcntl(socket, c::F_SETFL, c::O_ASYNC);

        let bytes = MAILBOX_COUNT * size_of::<Mailbox>();
        match c::mmap(0, bytes, c::PROT_READ_WRITE, c::MAP_SHARED, file.descriptor, MAILBOX_OFFSET) {
            -1 => c::fail(c"the program cannot map the memory that it shares with cuvet"),
            mailboxes => mailboxes as *mut Mailbox,
        }
    }
}

fn send(value: u64) {
    let (socket, bytes) = (SOCKET.load(Relaxed) as u64, value.to_le_bytes());
    let call = [c::SYS_SENDTO, socket, bytes.as_ptr() as u64, bytes.len() as u64, c::MSG_NOSIGNAL, 0, 0];
    // The C library's function could ask cuvet about the buffer, for which this thread has no mailbox yet.
    // SAFETY: the buffer is as long as is said.
    let mut results = core::iter::repeat_with(|| unsafe { syscall(call) });
    if results.find(|&result| result != -i64::from(c::EINTR)).is_some_and(|result| result < 0) {
        c::fail(LOST);
    }
}

unsafe extern "C" fn end_thread(thread: *mut c_void) {
    // SAFETY: this is the key's value, which nothing uses any more.
    unsafe {
        let mailbox = (*thread.cast::<Thread>()).mailbox;
        mailbox.code.store(notice::THREAD_EXIT, Relaxed);
        mailbox.pass_to(Side::Host);
        interpose::free(thread);
    }
}

extern "C" fn at_exit(status: c_int, _: usize) {
    interpose::notify(notice::EXIT, &[status as u64]);
}

extern "C" fn before_fork() {
    if !MAILBOXES.load(Acquire).is_null() {
        FORK_TICKET.store(Thread::current().call(notice::FORK), Relaxed);
    }
}

extern "C" fn in_parent() {
    interpose::notify(notice::IO_END, &[0, u64::MAX, 0, 0]);
}

/// Drops the parent's link. The child makes its own if it ever calls CUDA.
extern "C" fn in_child() {
    signals::claim_for_this_process();
    CONNECTING.store(false, Relaxed);
    if !MAILBOXES.swap(null_mut(), Relaxed).is_null() {
        // SAFETY: the descriptors and the key are this library's.
        unsafe {
            c::close(SOCKET.load(Relaxed));
            c::close(MEMORY_FILE.load(Relaxed));
            c::pthread_setspecific(THREAD_KEY.load(Relaxed), null_mut());
        }
    }
}
