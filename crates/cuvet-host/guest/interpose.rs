//! Stands in for the C library's I/O functions, `sigaction`, `signal` and `free`, and passes each call on.
//!
//! A system call on a closed page would fail instead of faulting, so cuvet is told first of I/O on memory that it may
//! close. It is also told before the program takes over the faults of closed pages, and when a buffer is freed whose address
//! a graph or a batch holds.

use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use crate::connection::Thread;
use crate::protocol::notice;
use crate::{c, faults};

/// From the lowest to the highest of some addresses.
struct Hull(AtomicU64, AtomicU64);

impl Hull {
    const fn new() -> Self {
        Self(AtomicU64::new(u64::MAX), AtomicU64::new(0))
    }

    fn add(&self, range: Range<u64>) {
        self.0.fetch_min(range.start, Relaxed);
        self.1.fetch_max(range.end, Relaxed);
    }

    fn overlaps(&self, start: u64, length: u64) -> bool {
        start < self.1.load(Relaxed) && self.0.load(Relaxed) < start.saturating_add(length)
    }
}

/// What cuvet has allocated, and what the program has registered. They lie far apart.
static CLOSABLE: [Hull; 2] = [Hull::new(), Hull::new()];

pub(crate) fn watch_io(pages: Range<u64>, is_registered: bool) {
    CLOSABLE[usize::from(is_registered)].add(pages);
}

fn is_closable(start: u64, length: u64) -> bool {
    CLOSABLE.iter().any(|hull| hull.overlaps(start, length))
}

fn notify(notice: u32, operands: &[u64]) {
    let errno = c::errno();
    if let Some(thread) = Thread::idle() {
        thread.notify(notice, operands);
    }
    c::set_errno(errno);
}

/// The definition that this library's hides.
struct Next(&'static CStr, AtomicUsize);

impl Next {
    fn get(&self) -> usize {
        if self.1.load(Relaxed) == 0 {
            // SAFETY: the name is a C string.
            self.1.store(unsafe { c::dlsym(c::RTLD_NEXT, self.0.as_ptr().cast()) } as usize, Relaxed);
        }
        self.1.load(Relaxed)
    }
}

/// How a function's arguments, by index, give its buffers.
#[derive(Clone, Copy)]
enum Buffers {
    /// The address, which the length follows.
    Bytes(usize),
    /// The address comes first. This is the size of an item, which their count follows.
    Items(usize),
    /// `descriptor, iovec list, count`
    Vector,
    /// `descriptor, msghdr`
    Message,
}

/// A stream copies less than this through its own buffer, where a fault is handled as any other.
const STREAM_BUFFER: u64 = 4096;
const IOV_MAX: u64 = 1024;

/// # Safety
/// The arguments must be valid for the function.
unsafe fn transfer(next: &Next, buffers: Buffers, fills: bool, arguments: [u64; 6]) -> i64 {
    // SAFETY: all of these functions take up to six integers or pointers, which go in registers.
    let call = || unsafe {
        let [a, b, c, d, e, f] = arguments;
        core::mem::transmute::<usize, extern "C" fn(u64, u64, u64, u64, u64, u64) -> i64>(next.get())(a, b, c, d, e, f)
    };
    let (single, mut unit) = (&mut [[0; 2]], 1);
    let list = |address: u64, count: u64| match address != 0 && count <= IOV_MAX {
        // SAFETY: the caller answers for the list.
        true => unsafe { core::slice::from_raw_parts(address as *const [u64; 2], count as usize) },
        false => &[],
    };
    let pieces: &[[u64; 2]] = match buffers {
        _ if !is_closable(0, u64::MAX) => &[],
        Buffers::Bytes(at) => {
            single[0] = [arguments[at], arguments[at + 1]];
            single
        }
        Buffers::Items(at) => {
            unit = arguments[at];
            single[0] = [arguments[0], unit.saturating_mul(arguments[at + 1])];
            if single[0][1] < STREAM_BUFFER && !faults::has_closed_pages() { &[] } else { single }
        }
        Buffers::Vector => list(arguments[1], (arguments[2] as u32).into()),
        Buffers::Message => list(arguments[1], 2).get(1).map_or(&[], |&[address, count]| list(address, count)),
    };
    let closable = || pieces.iter().filter(|piece| is_closable(piece[0], piece[1]));
    if closable().next().is_none() {
        return call();
    }
    closable().for_each(|piece| notify(notice::IO_START, &[piece[0], piece[1], 0, fills.into()]));
    let result = call();
    let mut rest = (result.max(0) as u64).saturating_mul(unit);
    for &[address, length] in pieces {
        let moved = length.min(rest);
        rest -= moved;
        if is_closable(address, length) {
            notify(notice::IO_END, &[address, length, moved, fills.into()]);
        }
    }
    result
}

macro_rules! io_functions {
    ($($buffers:expr, $fills:literal: $($name:ident)+;)+) => {
        #[allow(non_upper_case_globals, reason = "each has its function's name")]
        mod next {
            use super::{AtomicUsize, CStr, Next};
            $($(pub(super) static $name: Next = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => Next(name, AtomicUsize::new(0)),
                Err(_) => unreachable!(),
            };)+)+
        }

        $($(
            #[unsafe(no_mangle)]
            pub(crate) unsafe extern "C" fn $name(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> i64 {
                // SAFETY: the caller answers for the arguments.
                unsafe { transfer(&next::$name, $buffers, $fills, [a, b, c, d, e, f]) }
            }
        )+)+

        /// A later look-up could be in a signal handler, or lose the message that `dlerror` holds.
        extern "C" fn look_up_all() {
            next_free();
            SIGACTION.get();
            SIGNAL.get();
            $($(next::$name.get();)+)+
        }
    };
}

io_functions! {
    Buffers::Bytes(1), true: read pread pread64 recv recvfrom __read_chk __pread_chk __pread64_chk __recv_chk __recvfrom_chk;
    Buffers::Bytes(1), false: write pwrite pwrite64 send sendto;
    Buffers::Bytes(0), true: getrandom;
    Buffers::Items(1), true: fread fread_unlocked;
    Buffers::Items(2), true: __fread_chk __fread_unlocked_chk;
    Buffers::Items(1), false: fwrite fwrite_unlocked;
    Buffers::Vector, true: readv preadv preadv64 preadv2 preadv64v2;
    Buffers::Vector, false: writev pwritev pwritev64 pwritev2 pwritev64v2;
    Buffers::Message, true: recvmsg;
    Buffers::Message, false: sendmsg;
}

#[used]
#[unsafe(link_section = ".init_array")]
static LOOK_UP_ALL: extern "C" fn() = look_up_all;

static SIGACTION: Next = Next(c"sigaction", AtomicUsize::new(0));
static SIGNAL: Next = Next(c"signal", AtomicUsize::new(0));

type SetAction = unsafe extern "C" fn(c_int, Option<&c::SignalAction>, Option<&mut c::SignalAction>) -> c_int;

/// The `sigaction` that this library's hides.
pub(crate) fn next_sigaction() -> SetAction {
    // SAFETY: this is the function's signature.
    unsafe { core::mem::transmute::<usize, SetAction>(SIGACTION.get()) }
}

fn before_handling(signal: c_int) {
    if signal == c::SIGSEGV && faults::has_closed_pages() {
        notify(notice::OWN_HANDLER, &[]);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: Option<&c::SignalAction>, old: Option<&mut c::SignalAction>) -> c_int {
    if new.is_some() {
        before_handling(signal);
    }
    // SAFETY: the caller answers for the arguments.
    unsafe { next_sigaction()(signal, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    before_handling(signal);
    // SAFETY: this is the function's signature, and the caller answers for the handler.
    unsafe { core::mem::transmute::<usize, extern "C" fn(c_int, usize) -> usize>(SIGNAL.get())(signal, handler) }
}

/// An entry of a list that only grows. Its address is zero while it is spare.
struct Watched {
    address: AtomicU64,
    next: AtomicPtr<Watched>,
}

static WATCHED: AtomicPtr<Watched> = AtomicPtr::new(null_mut());
static WATCHED_HULL: Hull = Hull::new();

fn watched() -> impl Iterator<Item = &'static Watched> {
    // SAFETY: the entries are never freed.
    let follow = |link: &AtomicPtr<Watched>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&WATCHED), move |entry| follow(&entry.next))
}

pub(crate) fn watch_free(address: u64) {
    WATCHED_HULL.add(address..address.saturating_add(1));
    if watched().any(|entry| entry.address.compare_exchange(0, address, Relaxed, Relaxed).is_ok()) {
        return;
    }
    let new = c::calloc(1, size_of::<Watched>()).cast::<Watched>();
    // SAFETY: zeros are a valid entry.
    let Some(entry) = (unsafe { new.as_ref() }) else { c::fail(c"the program is out of memory") };
    entry.address.store(address, Relaxed);
    let _ = WATCHED.fetch_update(AcqRel, Acquire, |first| {
        entry.next.store(first, Relaxed);
        Some(new)
    });
}

/// Zero while it is being looked up, which may itself free something.
fn next_free() -> usize {
    static NEXT: Next = Next(c"free", AtomicUsize::new(0));
    static IS_ASKED: AtomicBool = AtomicBool::new(false);
    match NEXT.1.load(Relaxed) {
        0 if !IS_ASKED.swap(true, Relaxed) => NEXT.get(),
        known => known,
    }
}

#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn free(memory: *mut c_void) {
    let start = memory as u64;
    if start != 0 && WATCHED_HULL.overlaps(start, u64::MAX) {
        // SAFETY: the caller answers for the pointer.
        let length = unsafe { c::malloc_usable_size(memory) } as u64;
        let is_inside = |entry: &&Watched| entry.address.load(Relaxed).wrapping_sub(start) < length;
        let release = |entry: &Watched| entry.address.store(0, Relaxed);
        if WATCHED_HULL.overlaps(start, length) && watched().filter(is_inside).map(release).count() > 0 {
            notify(notice::FREED, &[start, length]);
        }
    }
    // SAFETY: this is the function's signature, and the caller answers for the pointer.
    unsafe {
        if let Some(free) = core::mem::transmute::<usize, Option<extern "C" fn(*mut c_void)>>(next_free()) {
            free(memory);
        }
    }
}
