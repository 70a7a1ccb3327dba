//! A library that makes cuvet's toolkit appear at `/usr/local/cuda`, which many Makefiles name outright. It is preloaded
//! only where there is nothing at that path, and rewrites the paths that the C library's functions are given.

#![no_std]

use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

const USUAL: &[u8] = b"/usr/local/cuda";
const LONGEST_PATH: usize = 4096;
const RTLD_NEXT: usize = usize::MAX;

type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {
    fn dlsym(library: usize, name: *const u8) -> *mut c_void;
    fn dlvsym(library: usize, name: *const u8, version: *const c_char) -> *mut c_void;
    fn getenv(name: *const c_char) -> *const c_char;
    safe fn abort() -> !;
}

/// The definition that this library's hides. `name` ends in a zero.
fn next(name: &str, known: &AtomicUsize) -> usize {
    if known.load(Relaxed) == 0 {
        // SAFETY: both are C strings. Newer C libraries keep `__xstat` and its kin only under their old version.
        let found = unsafe {
            if name.contains("xstat") {
                dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.2.5".as_ptr())
            } else {
                dlsym(RTLD_NEXT, name.as_ptr())
            }
        };
        known.store(found as usize, Relaxed);
    }
    known.load(Relaxed)
}

/// # Safety
/// The arguments must be valid for the function, and that at `index` a C string or null.
unsafe fn forward(function: usize, [a, b, c, d, e, f]: [usize; 6], index: usize) -> usize {
    // SAFETY: the caller's promise. A C string ends before it can differ from the prefix any further.
    unsafe {
        let path = [a, b][index] as *const u8;
        let is_moved = !path.is_null()
            && USUAL.iter().enumerate().all(|(at, byte)| *path.add(at) == *byte)
            && matches!(*path.add(USUAL.len()), 0 | b'/');
        match core::mem::transmute::<usize, Option<Function>>(function) {
            Some(function) if is_moved => forward_moved(function, [a, b, c, d, e, f], index),
            Some(function) => function(a, b, c, d, e, f),
            None => usize::MAX,
        }
    }
}

/// It allocates nothing, since it may run between a fork and an exec.
#[inline(never)]
unsafe fn forward_moved(function: Function, mut arguments: [usize; 6], index: usize) -> usize {
    let mut moved = [0; LONGEST_PATH];
    // SAFETY: as for `forward`.
    unsafe {
        let toolkit = getenv(c"CUVET_TOOLKIT".as_ptr());
        if !toolkit.is_null() {
            let rest = CStr::from_ptr((arguments[index] + USUAL.len()) as *const c_char).to_bytes();
            let bytes = CStr::from_ptr(toolkit).to_bytes().iter().chain(rest);
            if moved.iter_mut().zip(bytes).map(|(to, byte)| *to = *byte).count() < LONGEST_PATH {
                arguments[index] = moved.as_ptr() as usize;
            }
        }
        let [a, b, c, d, e, f] = arguments;
        function(a, b, c, d, e, f)
    }
}

/// Defines each function, whose path is the argument at this index. All take only integers and pointers.
macro_rules! with_path_at {
    ($index:literal: $($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            static NEXT: AtomicUsize = AtomicUsize::new(0);
            extern "C" fn find() -> usize {
                next(concat!(stringify!($name), "\0"), &NEXT)
            }
            // A later look-up could lose the message that `dlerror` holds.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static FIND: extern "C" fn() -> usize = find;
            // SAFETY: the caller answers for the arguments.
            unsafe { forward(find(), [a, b, c, d, e, f], $index) }
        }
    )+};
}

with_path_at!(0: execve execv execvp execvpe open open64 __open_2 __open64_2 fopen fopen64 opendir);
with_path_at!(0: stat stat64 lstat lstat64 access eaccess euidaccess);
with_path_at!(1: posix_spawn posix_spawnp openat openat64 faccessat fstatat fstatat64 statx);
with_path_at!(1: __xstat __xstat64 __lxstat __lxstat64);

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
