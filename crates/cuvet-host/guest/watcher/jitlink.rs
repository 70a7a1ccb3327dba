//! The PTX behind a link is its inputs or, with link-time optimisation, what a twin link with `-ptx` makes of them.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::slice::from_raw_parts;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::origins::{SEPARATOR, is_device_runtime};
use crate::{Library, keep, kept};

const JITLINK: Library = Library { sonames: [c"libnvJitLink.so.13", c"libnvJitLink.so.12"], failure: 6 };
/// `nvJitLinkInputType`
const CUBIN: u32 = 1;
const PTX: u32 = 2;
const LTO_IR: u32 = 3;

#[derive(Default)]
struct Link {
    options: Vec<Vec<u8>>,
    /// Each with its type.
    inputs: Vec<(u32, Vec<u8>)>,
}

/// By handle.
fn links() -> MutexGuard<'static, BTreeMap<usize, Link>> {
    static LINKS: Mutex<BTreeMap<usize, Link>> = Mutex::new(BTreeMap::new());
    LINKS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn note_input(handle: usize, kind: u32, bytes: Vec<u8>) {
    if is_device_runtime(&bytes) {
        return;
    }
    let input = (kind == CUBIN).then(|| kept(&bytes)).flatten().map_or((kind, bytes), |ptx| (PTX, ptx));
    links().entry(handle).and_modify(|link| link.inputs.push(input));
}

impl Link {
    /// `None` if some input is machine code of unknown origin, or if only some are optimised together.
    fn ptx(self) -> Option<Vec<u8>> {
        let all_are = |wanted| self.inputs.iter().all(|&(kind, _)| kind == wanted);
        if all_are(PTX) {
            return Some(self.inputs.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(&SEPARATOR));
        }
        if !all_are(LTO_IR) {
            return None;
        }
        let options: Vec<_> = self.options.iter().map(|option| option.as_ptr()).chain([c"-ptx".as_ptr().cast()]).collect();
        let mut twin = 0usize;
        // SAFETY: these are the arguments that the real link has accepted.
        unsafe {
            if JITLINK.call(c"nvJitLinkCreate", &[&raw mut twin as usize, options.len(), options.as_ptr() as usize]) != 0 {
                return None;
            }
            let add = |(_, bytes): &(u32, Vec<u8>)| {
                let arguments = [twin, LTO_IR as usize, bytes.as_ptr() as usize, bytes.len(), c"input".as_ptr() as usize];
                JITLINK.call(c"nvJitLinkAddData", &arguments) == 0
            };
            let is_linked = self.inputs.iter().all(add) && JITLINK.call(c"nvJitLinkComplete", &[twin]) == 0;
            let ptx = is_linked.then(|| JITLINK.output(c"nvJitLinkGetLinkedPtxSize", c"nvJitLinkGetLinkedPtx", twin));
            JITLINK.call(c"nvJitLinkDestroy", &[&raw mut twin as usize]);
            ptx?
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvJitLinkCreate(handle: *mut usize, count: u32, options: *const *const c_char) -> u32 {
    // SAFETY: here and below, the arguments are read only once the real function has accepted them.
    unsafe {
        let status = JITLINK.call(c"nvJitLinkCreate", &[handle as usize, count as usize, options as usize]);
        if status == 0 {
            let options = (0..count as usize).map(|index| CStr::from_ptr(*options.add(index)).to_bytes_with_nul().into());
            links().insert(*handle, Link { options: options.collect(), ..Link::default() });
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvJitLinkAddData(handle: usize, kind: u32, data: *const u8, size: usize, name: usize) -> u32 {
    // SAFETY: as above.
    unsafe {
        let status = JITLINK.call(c"nvJitLinkAddData", &[handle, kind as usize, data as usize, size, name]);
        if status == 0 {
            note_input(handle, kind, from_raw_parts(data, size).into());
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvJitLinkAddFile(handle: usize, kind: u32, path: *const c_char) -> u32 {
    // SAFETY: as above.
    unsafe {
        let status = JITLINK.call(c"nvJitLinkAddFile", &[handle, kind as usize, path as usize]);
        if status == 0 {
            match std::fs::read(OsStr::from_bytes(CStr::from_ptr(path).to_bytes())) {
                Ok(bytes) => note_input(handle, kind, bytes),
                Err(_) => _ = links().remove(&handle),
            }
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvJitLinkGetLinkedCubin(handle: usize, cubin: *mut u8) -> u32 {
    // SAFETY: as above.
    unsafe {
        let (status, link) = (JITLINK.call(c"nvJitLinkGetLinkedCubin", &[handle, cubin as usize]), links().remove(&handle));
        if let Some(size) = (status == 0).then(|| JITLINK.size(c"nvJitLinkGetLinkedCubinSize", handle)).flatten() {
            keep(from_raw_parts(cubin, size), || link?.ptx());
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvJitLinkDestroy(handle: *mut usize) -> u32 {
    // SAFETY: the pointer is null, or the real function reads it too.
    unsafe {
        handle.as_ref().map(|handle| links().remove(handle));
        JITLINK.call(c"nvJitLinkDestroy", &[handle as usize])
    }
}
