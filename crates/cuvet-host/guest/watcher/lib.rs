//! A library that is loaded into every process under the command. It watches NVRTC, nvJitLink and ptxas through their
//! documented interfaces, and keeps the PTX behind each cubin that they make. It changes none of their results.
//! It also tells cuvet of each compiler that a build runs.

mod compilers;
mod jitlink;
mod nvrtc;
#[path = "../origins.rs"]
mod origins;
mod ptxas;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::{env, fs, process};

const RTLD_LAZY_IF_LOADED: c_int = 1 | 4;
const RTLD_NEXT: *mut c_void = usize::MAX as _;

#[link(name = "dl")]
unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// One of NVIDIA's libraries, which the program loads.
struct Library {
    sonames: [&'static CStr; 2],
    /// Its status for an internal error.
    failure: u32,
}

impl Library {
    /// Calls the real function. All of them take at most five integers or pointers, which go in registers.
    ///
    /// # Safety
    /// The arguments must be those that `name` documents.
    unsafe fn call(&self, name: &CStr, arguments: &[usize]) -> u32 {
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> u32;
        let [a, b, c, d, e] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: the caller's promise.
        unsafe {
            let loaded = self.sonames.iter().map(|soname| dlopen(soname.as_ptr(), RTLD_LAZY_IF_LOADED));
            let libraries = [RTLD_NEXT].into_iter().chain(loaded.filter(|library| !library.is_null()));
            let found = libraries.map(|library| dlsym(library, name.as_ptr())).find(|function| !function.is_null());
            found.map_or(self.failure, |function| std::mem::transmute::<_, Function>(function)(a, b, c, d, e))
        }
    }

    /// The size that `name` gives for one of a handle's outputs.
    ///
    /// # Safety
    /// `handle` must be live, and `name` must take it and a pointer to a size.
    unsafe fn size(&self, name: &CStr, handle: usize) -> Option<usize> {
        let mut size = 0usize;
        // SAFETY: the caller's promise.
        (unsafe { self.call(name, &[handle, &raw mut size as usize]) } == 0 && size > 0).then_some(size)
    }

    /// # Safety
    /// As for [`Self::size`], and `get` must fill a buffer of that size.
    unsafe fn output(&self, size: &CStr, get: &CStr, handle: usize) -> Option<Vec<u8>> {
        // SAFETY: the caller's promise.
        unsafe {
            let mut bytes = vec![0; self.size(size, handle)?];
            (self.call(get, &[handle, bytes.as_mut_ptr() as usize]) == 0).then_some(bytes)
        }
    }
}

fn place_of(cubin: &[u8]) -> Option<PathBuf> {
    Some(PathBuf::from(env::var_os(origins::FOLDER_VARIABLE)?).join(origins::file_name(cubin)?))
}

fn kept(cubin: &[u8]) -> Option<Vec<u8>> {
    fs::read(place_of(cubin)?).ok()
}

/// Keeps what `ptx` gives, unless this cubin's is there already. A failure only leaves the cubin without PTX.
fn keep(cubin: &[u8], ptx: impl FnOnce() -> Option<Vec<u8>>) -> Option<()> {
    let path = place_of(cubin)?;
    if !path.exists() {
        let draft = path.with_extension(format!("{}-{:x}", process::id(), cubin.as_ptr() as usize));
        fs::write(&draft, ptx()?).and_then(|()| fs::rename(&draft, &path)).ok()?;
    }
    Some(())
}
