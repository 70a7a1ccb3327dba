//! Finds the C library's functions that this library hides, and stands in for `free`.
//!
//! cuvet is told when a buffer is freed whose address a graph or a batch holds.

use core::ffi::{CStr, c_void};
use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use crate::c;
use crate::connection::Thread;
use crate::protocol::notice;

/// From the lowest to the highest of some addresses.
pub(crate) struct Hull(AtomicU64, AtomicU64);

impl Hull {
    pub(crate) const fn new() -> Self {
        Self(AtomicU64::new(u64::MAX), AtomicU64::new(0))
    }

    pub(crate) fn add(&self, range: Range<u64>) {
        self.0.fetch_min(range.start, Relaxed);
        self.1.fetch_max(range.end, Relaxed);
    }

    pub(crate) fn overlaps(&self, start: u64, length: u64) -> bool {
        start < self.1.load(Relaxed) && self.0.load(Relaxed) < start.saturating_add(length)
    }
}

pub(crate) fn notify(notice: u32, operands: &[u64]) {
    let errno = c::errno();
    if let Some(thread) = Thread::idle() {
        thread.notify(notice, operands);
    }
    c::set_errno(errno);
}

/// The definition that this library's hides.
pub(crate) struct Next(&'static CStr, AtomicUsize);

impl Next {
    pub(crate) const fn new(name: &'static str) -> Self {
        match CStr::from_bytes_with_nul(name.as_bytes()) {
            Ok(name) => Self(name, AtomicUsize::new(0)),
            Err(_) => unreachable!(),
        }
    }

    /// # Safety
    /// The function must take up to six integers or pointers, which go in registers, and these must be valid for it.
    pub(crate) unsafe fn call(&self, [a, b, c, d, e, f]: [u64; 6]) -> i64 {
        type Function = extern "C" fn(u64, u64, u64, u64, u64, u64) -> i64;
        // SAFETY: the caller answers for the call.
        unsafe { core::mem::transmute::<usize, Function>(self.get())(a, b, c, d, e, f) }
    }

    pub(crate) fn get(&self) -> usize {
        if self.1.load(Relaxed) == 0 {
            // SAFETY: the name is a C string.
            self.1.store(unsafe { c::dlsym(c::RTLD_NEXT, self.0.as_ptr().cast()) } as usize, Relaxed);
        }
        self.1.load(Relaxed)
    }
}

/// Defines a module `next` with a [`Next`] of each name.
macro_rules! next_functions {
    ($($name:ident)+) => {
        #[allow(non_upper_case_globals, reason = "each has its function's name")]
        mod next {
            use $crate::interpose::Next;
            $(pub(super) static $name: Next = Next::new(concat!(stringify!($name), "\0"));)+

            /// A later look-up could be in a signal handler, or lose the message that `dlerror` holds.
            extern "C" fn look_up_all() {
                $crate::interpose::next_free();
                $($name.get();)+
            }

            #[used]
            #[unsafe(link_section = ".init_array")]
            static LOOK_UP_ALL: extern "C" fn() = look_up_all;
        }
    };
}

pub(crate) use next_functions;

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
pub(crate) fn next_free() -> usize {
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
