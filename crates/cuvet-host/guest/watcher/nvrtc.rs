//! NVRTC still has a program's PTX when it has made a cubin of it.

use crate::{Library, keep};

const NVRTC: Library = Library { sonames: [c"libnvrtc.so.13", c"libnvrtc.so.12"], failure: 11 };

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetCUBIN(program: usize, cubin: *mut u8) -> u32 {
    // SAFETY: the call has succeeded, so the program is live and the buffer holds the cubin.
    unsafe {
        let status = NVRTC.call(c"nvrtcGetCUBIN", &[program, cubin as usize]);
        if let Some(size) = (status == 0).then(|| NVRTC.size(c"nvrtcGetCUBINSize", program)).flatten() {
            keep(std::slice::from_raw_parts(cubin, size), || NVRTC.output(c"nvrtcGetPTXSize", c"nvrtcGetPTX", program));
        }
        status
    }
}
