//! Redirects NVIDIA's static runtime to cuvet's, as each file of the program is loaded.
//!
//! A file that links the static runtime keeps its public functions in its symbol table, unless it is stripped. The
//! start of each is overwritten, in memory only, with a jump to the function of that name in cuvet's `libcudart`.
//! Only names and addresses are read.

use core::arch::naked_asm;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::slice;

use crate::c;

const PAGE: usize = 4096;
const PT_LOAD: u32 = 1;
const SHT_SYMTAB: u32 = 2;
const STT_FUNC: u8 = 2;
const O_CLOEXEC: c_int = 0o2000000;
const SEEK_END: c_int = 2;
const PROT_READ: c_int = 1;
const PROT_READ_EXECUTE: c_int = 5;
const MAP_PRIVATE: c_int = 2;
/// `mov r11, target; jmp r11`.
const JUMP_BYTES: usize = 13;

/// Each `libcudart` of cuvet's, with a function that only that major release has.
const RELEASES: [(&CStr, &CStr); 2] =
    [(c"libcudart.so.12", c"cudaGetDeviceProperties_v2"), (c"libcudart.so.13", c"__cudaGetProcAddress")];

unsafe extern "C" {
    fn dl_iterate_phdr(visit: extern "C" fn(&Loaded, usize, usize) -> c_int, argument: usize) -> c_int;
    fn dlvsym(library: usize, name: *const c_char, version: *const c_char) -> u64;
    safe fn dlerror() -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    safe fn lseek(file: c_int, offset: i64, whence: c_int) -> i64;
    fn munmap(at: usize, bytes: usize) -> c_int;
    fn mprotect(at: usize, bytes: usize, access: c_int) -> c_int;
    fn memmem(text: *const u8, length: usize, sought: *const u8, sought_length: usize) -> *const c_void;
}

/// The start of `dl_phdr_info`.
#[repr(C)]
struct Loaded {
    base: usize,
    name: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: usize,
    physical_address: u64,
    file_size: u64,
    size: usize,
    alignment: u64,
}

#[repr(C)]
struct Section {
    name: u32,
    kind: u32,
    flags_and_address: [u64; 2],
    offset: usize,
    size: usize,
    link: u32,
    rest: [u32; 5],
}

#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    address: usize,
    size: usize,
}

/// The start-up code of every library calls this hook of the profiler's, if anyone defines it, ahead of the library's
/// constructors. Those register its kernels, so it is the last moment, and it comes under `dlopen` too.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn __gmon_start__() {
    naked_asm!("mov rdi, [rsp]", "jmp {}", sym redirect_library)
}

extern "C" fn redirect_library(caller: usize) {
    extern "C" fn visit(file: &Loaded, _: usize, caller: usize) -> c_int {
        let holds = |segment: &Segment| caller.wrapping_sub(file.base + segment.address) < segment.size;
        let is_it = file.segments().iter().any(|segment| segment.kind == PT_LOAD && holds(segment));
        // SAFETY: the loader's names are C strings.
        let name = unsafe { CStr::from_ptr(file.name) };
        if is_it && !name.is_empty() {
            file.redirect(name);
        }
        is_it.into()
    }
    // SAFETY: the visitor has the signature that this asks for.
    unsafe { dl_iterate_phdr(visit, caller) };
}

/// The executable comes first in the loader's list. It may define the hook for itself.
extern "C" fn redirect_executable() {
    extern "C" fn visit(file: &Loaded, _: usize, _: usize) -> c_int {
        file.redirect(c"/proc/self/exe");
        1
    }
    // SAFETY: as above.
    unsafe { dl_iterate_phdr(visit, 0) };
}

#[used]
#[unsafe(link_section = ".init_array")]
static REDIRECT_EXECUTABLE: extern "C" fn() = redirect_executable;

/// `count` values at `offset`, if they lie in the file. Any bytes must be a valid `T`.
fn table<T>(file: &[u8], offset: usize, count: usize) -> Option<&[T]> {
    let start = file.get(offset..)?.get(..count.checked_mul(size_of::<T>())?)?.as_ptr().cast::<T>();
    // SAFETY: the range and the alignment are checked.
    start.is_aligned().then(|| unsafe { slice::from_raw_parts(start, count) })
}

impl Loaded {
    fn segments(&self) -> &[Segment] {
        // SAFETY: the loader keeps them while the file is loaded.
        unsafe { slice::from_raw_parts(self.segments, self.segment_count.into()) }
    }

    fn redirect(&self, path: &CStr) {
        let errno = c::errno();
        // SAFETY: the mapping is private, and is read only until it is removed.
        unsafe {
            let file = open(path.as_ptr(), O_CLOEXEC);
            if file >= 0 {
                let size = lseek(file, 0, SEEK_END) as usize;
                let start = c::mmap(0, size, PROT_READ, MAP_PRIVATE, file, 0);
                c::close(file);
                if start != -1 {
                    self.redirect_by(slice::from_raw_parts(start as *const u8, size));
                    munmap(start as usize, size);
                }
            }
        }
        c::set_errno(errno);
    }

    fn redirect_by(&self, file: &[u8]) -> Option<()> {
        let (offsets, counts) = (table::<usize>(file, 32, 2)?, table::<u16>(file, 56, 3)?);
        let sections = table::<Section>(file, offsets[1], counts[2].into())?;
        let symbols = sections.iter().find(|section| section.kind == SHT_SYMTAB)?;
        let names = sections.get(symbols.link as usize).and_then(|names| table::<u8>(file, names.offset, names.size))?;
        const SIGN: &[u8] = b"__cudaRegisterFatBinary";
        // SAFETY: both are slices.
        let may_have_runtime = unsafe { !memmem(names.as_ptr(), names.len(), SIGN.as_ptr(), SIGN.len()).is_null() };
        // The file may have been replaced since it was loaded.
        if !may_have_runtime || table::<Segment>(file, offsets[0], counts[0].into())? != self.segments() {
            return None;
        }
        let symbols = table::<Symbol>(file, symbols.offset, symbols.size / size_of::<Symbol>())?;
        let functions = || symbols.iter().filter(|symbol| symbol.info & 15 == STT_FUNC && symbol.section != 0);
        let public = || {
            functions().filter_map(|symbol| {
                let name = names.get(symbol.name as usize..)?;
                let is_public = name.starts_with(b"cuda") || name.starts_with(b"__cuda") && !name.starts_with(b"__cudart");
                Some((symbol, CStr::from_bytes_until_nul(is_public.then_some(name)?).ok()?))
            })
        };
        let (library, _) = RELEASES.iter().find(|(_, sign)| public().any(|(_, name)| name == *sign))?;
        for (symbol, name) in public() {
            // The padding behind a short function is room too.
            let is_close = |next: &Symbol| (1..JUMP_BYTES).contains(&next.address.wrapping_sub(symbol.address));
            // SAFETY: both are C strings.
            match unsafe { dlvsym(0, name.as_ptr(), library.as_ptr()) } {
                0 => _ = dlerror(),
                _ if symbol.size < JUMP_BYTES && functions().any(is_close) => {}
                // SAFETY: no code of the file has run yet, but for its first few instructions.
                target => unsafe { write_jump(self.base + symbol.address, target) },
            }
        }
        Some(())
    }
}

/// # Safety
/// A function must start at `address`, with room for the jump, and no thread may be running in its pages.
unsafe fn write_jump(address: usize, target: u64) {
    let mut jump = [0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3];
    jump[2..10].copy_from_slice(&target.to_le_bytes());
    let (page, length) = (address / PAGE * PAGE, address % PAGE + JUMP_BYTES);
    // SAFETY: the caller's promise.
    unsafe {
        if mprotect(page, length, c::PROT_READ_WRITE) == 0 {
            (address as *mut [u8; JUMP_BYTES]).write(jump);
            if mprotect(page, length, PROT_READ_EXECUTE) != 0 {
                c::fail(c"this system forbids redirecting the static CUDA runtime; link with -cudart shared");
            }
        }
    }
}
