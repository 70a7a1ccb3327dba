//! Stands in for the C library's functions that hand memory to the system.
//!
//! A system call on a closed page would fail instead of faulting. So cuvet is told first of any such memory, and afterwards
//! of what the call has touched.

use core::ops::Range;

use self::Buffer::{Bytes, Items, Message, Object, Vector};
use self::Use::{Fills, Reads};
use crate::interpose::{Hull, Next, next_functions, notify};
use crate::protocol::{self, notice};
use crate::{c, faults};

/// What cuvet has allocated, and what the program has registered. They lie far apart.
static CLOSABLE: [Hull; 2] = [Hull::new(), Hull::new()];

pub(crate) fn watch(pages: Range<u64>, is_registered: bool) {
    CLOSABLE[usize::from(is_registered)].add(pages);
}

fn is_closable(start: u64, length: u64) -> bool {
    CLOSABLE.iter().any(|hull| hull.overlaps(start, length))
}

/// How a function's arguments, by index, give a buffer.
#[derive(Clone, Copy)]
enum Buffer {
    /// The address, which the length follows.
    Bytes(usize),
    /// The address comes first. This is the size of an item, which their count follows.
    Items(usize),
    /// A list of `iovec`, which its length follows.
    Vector(usize),
    /// A `msghdr`.
    Message(usize),
    /// A struct or a string. As with an instruction's access, only its first byte is checked.
    Object(usize),
}

#[derive(Clone, Copy)]
enum Use {
    Reads(Buffer),
    Fills(Buffer),
}

/// A stream copies less than this through its own buffer, where a fault is handled as any other.
const STREAM_BUFFER: u64 = 4096;
const IOV_MAX: u64 = 1024;
/// From the first page of registered memory, which is never closed, this much reaches the next.
const OBJECT_REACH: u64 = 4096;

impl Use {
    /// Gives `visit` the address and length of each piece that may be closed, how many of its bytes a call with this
    /// result has touched, and whether it has written them.
    ///
    /// # Safety
    /// The arguments must be valid for the function.
    unsafe fn each_piece(self, arguments: &[u64; 6], result: i64, visit: &mut impl FnMut([u64; 4])) {
        let (Reads(buffer) | Fills(buffer)) = self;
        let fills = matches!(self, Fills(_)).into();
        let mut piece = |[address, length]: [u64; 2], moved: u64| {
            if address != 0 && is_closable(address, length) {
                visit([address, length, moved, fills]);
            }
        };
        let list = |address: u64, count: u64| match address != 0 && count <= IOV_MAX {
            // SAFETY: the caller answers for the list.
            true => unsafe { core::slice::from_raw_parts(address as *const [u64; 2], count as usize) },
            false => &[],
        };
        let mut rest = result.max(0) as u64;
        let vector = match buffer {
            Bytes(at) => return piece([arguments[at], arguments[at + 1]], rest.min(arguments[at + 1])),
            Object(at) => return piece([arguments[at], OBJECT_REACH], (result as i32 != -1).into()),
            Items(at) => {
                let length = arguments[at].saturating_mul(arguments[at + 1]);
                return piece([arguments[0], length], rest.saturating_mul(arguments[at]).min(length));
            }
            Vector(at) => [arguments[at], (arguments[at + 1] as u32).into()],
            Message(at) => {
                piece([arguments[at], OBJECT_REACH], 0);
                let &[[name, _], vector, [control, _]] = list(arguments[at], 3) else { return };
                [name, control].into_iter().for_each(|address| piece([address, OBJECT_REACH], 0));
                vector
            }
        };
        piece([vector[0], OBJECT_REACH], 0);
        for &[address, length] in list(vector[0], vector[1]) {
            piece([address, length], length.min(rest));
            rest = rest.saturating_sub(length);
        }
    }

    fn stays_in_stream(self, arguments: &[u64; 6]) -> bool {
        let (Reads(Items(at)) | Fills(Items(at))) = self else { return false };
        arguments[at].saturating_mul(arguments[at + 1]) < STREAM_BUFFER && !faults::has_closed_pages()
    }
}

/// # Safety
/// The arguments must be valid for the function.
unsafe fn transfer(next: &Next, uses: &[Use], arguments: [u64; 6]) -> i64 {
    // SAFETY: the caller answers for the arguments.
    unsafe {
        let mut is_announced = false;
        for used in uses.iter().filter(|used| is_closable(0, u64::MAX) && !used.stays_in_stream(&arguments)) {
            used.each_piece(&arguments, 0, &mut |piece| {
                is_announced = true;
                notify(notice::IO_START, &piece);
            });
        }
        let result = next.call(arguments);
        for used in uses.iter().filter(|_| is_announced) {
            used.each_piece(&arguments, result, &mut |piece| notify(notice::IO_END, &piece));
        }
        result
    }
}

/// For a call whose buffers are not known. If a closed page may have made it fail, it is made again with all open.
fn retry_with_open_pages(call: impl Fn() -> i64, is_fault: impl Fn(i64) -> bool) -> i64 {
    let result = call();
    if !is_fault(result) || !faults::has_closed_pages() {
        return result;
    }
    notify(notice::IO_START, &[0, u64::MAX]);
    let result = call();
    notify(notice::IO_END, &[0, u64::MAX, 0, 0]);
    result
}

/// An allocator may call this as it starts, when no symbol can be looked up. So it is not passed on.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(number: u64, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> i64 {
    // SAFETY: the caller answers for the call.
    let call = || unsafe { protocol::syscall([number, a, b, c, d, e, f]) };
    match retry_with_open_pages(call, |result| result == -i64::from(c::EFAULT)) {
        error @ -4095..0 => {
            c::set_errno(-error as i32);
            -1
        }
        result => result,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: u64, request: u64, argument: u64) -> i64 {
    // SAFETY: the caller answers for the call.
    let call = || unsafe { next::ioctl.call([descriptor, request, argument, 0, 0, 0]) };
    retry_with_open_pages(call, |result| result as i32 == -1 && c::errno() == c::EFAULT)
}

macro_rules! io_functions {
    ($($uses:expr => $($name:ident)+;)+) => {
        next_functions!(ioctl $($($name)+)+);

        $($(
            #[unsafe(no_mangle)]
            pub(crate) unsafe extern "C" fn $name(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> i64 {
                // SAFETY: the caller answers for the arguments.
                unsafe { transfer(&next::$name, &$uses, [a, b, c, d, e, f]) }
            }
        )+)+
    };
}

// `fgets`, `scanf` and their kin go through the stream's own buffer. C++ streams call `read`, `write`, `writev` and `fwrite`.
io_functions! {
    [Fills(Bytes(1))] => read pread pread64 recv __read_chk __pread_chk __pread64_chk __recv_chk;
    [Fills(Bytes(1)), Fills(Object(4)), Fills(Object(5))] => recvfrom;
    [Fills(Bytes(1)), Fills(Object(5))] => __recvfrom_chk;
    [Reads(Bytes(1))] => write pwrite pwrite64 send;
    [Reads(Bytes(1)), Reads(Object(4))] => sendto;
    [Fills(Bytes(0))] => getrandom;
    [Fills(Items(1))] => fread fread_unlocked;
    [Fills(Items(2))] => __fread_chk __fread_unlocked_chk;
    [Reads(Items(1))] => fwrite fwrite_unlocked;
    [Fills(Vector(1))] => readv preadv preadv64 preadv2 preadv64v2;
    [Reads(Vector(1))] => writev pwritev pwritev64 pwritev2 pwritev64v2;
    [Fills(Message(1))] => recvmsg;
    [Reads(Message(1))] => sendmsg;
    [Reads(Object(0))] => puts fputs fputs_unlocked fopen fopen64 open open64 creat creat64 access unlink remove mkdir
        rmdir chdir opendir truncate truncate64 nanosleep;
    [Reads(Object(1))] => openat openat64 unlinkat;
    [Reads(Object(2))] => clock_nanosleep;
    [Reads(Object(3))] => setsockopt;
    [Reads(Object(0)), Reads(Object(1))] => rename symlink;
    [Fills(Object(0))] => getentropy getcwd pipe pipe2 poll ppoll __poll_chk __ppoll_chk uname sysinfo;
    [Fills(Object(1))] => fstat fstat64 fstatfs fstatfs64 clock_gettime clock_getres getrusage getrlimit getrlimit64
        waitpid epoll_wait epoll_pwait eventfd_read;
    [Fills(Object(2))] => mincore;
    [Fills(Object(3))] => socketpair;
    [Reads(Object(0)), Fills(Object(1))] => stat stat64 lstat lstat64 statfs statfs64;
    [Reads(Object(1)), Fills(Object(2))] => fstatat fstatat64;
    [Reads(Object(1)), Fills(Object(4))] => statx;
    [Fills(Object(1)), Fills(Object(2))] => accept accept4 getsockname getpeername;
    [Fills(Object(3)), Fills(Object(4))] => getsockopt;
    [Fills(Object(1)), Fills(Object(2)), Fills(Object(3)), Fills(Object(4))] => select;
}
