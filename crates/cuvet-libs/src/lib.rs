//! Stand-ins for NVIDIA's math libraries: cuBLAS, cuBLASLt, cuFFT, cuRAND, cuSOLVER and cuSPARSE, and for NVML.
//!
//! A [`Function`] checks its arguments as the library does, and gives the [`Caller`] a [`Task`] for the stream. The task
//! reaches device memory only through `device`, which checks the bounds of each operand and records the access for the
//! sanitizers. No kernel is involved, so no compiler can be blamed.
//!
//! Every element type is widened to `f64`, or to a complex number of two, and a result is rounded once when it is stored.
//! Each sum has a fixed order, and no function of the system's C library is used, so results are the same on every
//! processor and for any number of threads.

mod blas;
mod call;
mod caller;
mod device;
mod fft;
mod handle;
mod lt;
mod math;
mod nvml;
mod objects;
mod operand;
mod rand;
mod repeats;
mod solver;
mod sparse;
mod status;
mod table;
#[cfg(test)]
mod tests;
mod types;

pub use call::Purpose;
pub use caller::{Caller, Error, Rows};
pub use device::{Stop, Task};
pub use objects::Objects;
pub use status::Status;
pub use table::{Function, served};

/// What every module of functions uses.
mod prelude {
    pub(crate) use crate::call::{Call, Value};
    pub(crate) use crate::caller::{Error, Result, require};
    pub(crate) use crate::device::{Device, Done};
    pub(crate) use crate::math::{Field, Fill, Matrix, Transpose, in_field};
    pub(crate) use crate::objects::object;
    pub(crate) use crate::operand::{Batch, Operand};
    pub(crate) use crate::status::Status;
    pub(crate) use crate::table::functions;
    pub(crate) use crate::types::Type;
}
