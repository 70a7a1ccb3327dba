//! The ways in which a call can fail.

use cuvet_device::{CudaError, Refusal};

/// Why a call did not succeed.
#[derive(Debug, Clone)]
pub(crate) enum Failure {
    Refused(Refusal),
    /// The program has used a thing outside its context or its lifetime. That is an error in any call.
    Misuse(Refusal),
    /// The modelled machine has the memory or the thread for it, and this one has not.
    Exhausted(String),
    /// A GPU could do it and cuvet cannot.
    Unsupported(String),
    /// An error that the backend already knows of, or has no use for.
    Quiet(CudaError),
}

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub(crate) fn misuse(error: CudaError, reason: &str) -> Self {
        Self::Misuse(error.because(reason))
    }

    pub(crate) fn exhausted(cause: impl ToString) -> Self {
        Self::Exhausted(cause.to_string())
    }

    pub(crate) fn error(&self) -> CudaError {
        match self {
            Self::Refused(refusal) | Self::Misuse(refusal) => refusal.error,
            Self::Exhausted(_) => CudaError::MEMORY_ALLOCATION,
            Self::Unsupported(_) => CudaError::NOT_SUPPORTED,
            Self::Quiet(error) => *error,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<crate::link::BadAddress> for Failure {
    fn from(_: crate::link::BadAddress) -> Self {
        CudaError::INVALID_VALUE.because("an argument points to memory that the program cannot use").into()
    }
}

pub(crate) fn panic_message(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    format!("panic: {}", text.unwrap_or("no message"))
}
