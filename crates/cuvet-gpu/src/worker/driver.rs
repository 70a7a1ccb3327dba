//! The system's `libcuda.so.1`, loaded at run time.

use std::ffi::{CStr, c_char};

use libloading::Library;

/// What failed, as a clause.
pub(super) type Result<T = ()> = std::result::Result<T, String>;

/// No call that cuvet makes has more arguments, and none has one that is not an integer or a pointer.
type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64) -> u32;

pub(super) struct Driver(Library);

/// Calls a function of the driver by name. It must be used in an `unsafe` block.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        $driver.call(stringify!($name), &[$($argument as u64),*])
    };
}
pub(super) use call;

impl Driver {
    pub(super) fn load() -> Result<Self> {
        // SAFETY: this process exists only to hold the driver, whatever its initialisers do.
        let library = unsafe { Library::new("libcuda.so.1") };
        library.map(Self).map_err(|_| "NVIDIA's driver (libcuda.so.1) is not installed".into())
    }

    /// The `CUresult`.
    ///
    /// # Safety
    /// The arguments must be those that the driver API documents for `name`.
    pub(super) unsafe fn status(&self, name: &str, arguments: &[u64]) -> Result<u32> {
        let [a, b, c, d, e, f] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: on x86-64 these six go in registers, of which the callee reads only those that it declares.
        unsafe {
            let function = self.0.get::<Function>(name.as_bytes()).map_err(|_| format!("the driver lacks {name}"))?;
            Ok(function(a, b, c, d, e, f))
        }
    }

    /// # Safety
    /// As for [`Self::status`].
    pub(super) unsafe fn call(&self, name: &str, arguments: &[u64]) -> Result {
        // SAFETY: the caller's promise.
        match unsafe { self.status(name, arguments) }? {
            0 => Ok(()),
            error => Err(format!("{name} gives {}", self.error_name(error))),
        }
    }

    pub(super) fn error_name(&self, error: u32) -> String {
        let mut name: *const c_char = std::ptr::null();
        // SAFETY: the driver gives a static string, or leaves the pointer null.
        unsafe {
            match self.status("cuGetErrorName", &[error.into(), &raw mut name as u64]) {
                Ok(0) if !name.is_null() => CStr::from_ptr(name).to_string_lossy().into(),
                _ => format!("error {error}"),
            }
        }
    }
}
