//! CUDA's error codes, and the refusals that carry them.

use std::fmt;

use crate::LibraryStatus;

const RUNTIME_ERRORS: &str = include_str!("errors.tsv");
const DRIVER_ERRORS: &str = include_str!("driver_errors.tsv");
const UNRECOGNIZED: &str = "unrecognized error code";

/// A `cudaError_t`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct CudaError(pub u32);

impl CudaError {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const MEMORY_ALLOCATION: Self = Self(2);
    pub const INITIALIZATION_ERROR: Self = Self(3);
    pub const INVALID_CONFIGURATION: Self = Self(9);
    pub const INVALID_PITCH_VALUE: Self = Self(12);
    pub const INVALID_SYMBOL: Self = Self(13);
    pub const INVALID_CHANNEL_DESCRIPTOR: Self = Self(20);
    pub const INVALID_MEMCPY_DIRECTION: Self = Self(21);
    pub const INVALID_FILTER_SETTING: Self = Self(26);
    pub const INVALID_NORM_SETTING: Self = Self(27);
    pub const DEVICES_UNAVAILABLE: Self = Self(46);
    pub const LAUNCH_PENDING_COUNT_EXCEEDED: Self = Self(69);
    pub const INVALID_DEVICE_FUNCTION: Self = Self(98);
    pub const NO_DEVICE: Self = Self(100);
    pub const INVALID_DEVICE: Self = Self(101);
    pub const INVALID_IMAGE: Self = Self(200);
    pub const INVALID_CONTEXT: Self = Self(201);
    pub const MAP_FAILED: Self = Self(205);
    pub const NO_KERNEL_IMAGE_FOR_DEVICE: Self = Self(209);
    pub const UNSUPPORTED_LIMIT: Self = Self(215);
    pub const PEER_ACCESS_UNSUPPORTED: Self = Self(217);
    pub const INVALID_PTX: Self = Self(218);
    pub const JIT_COMPILATION_DISABLED: Self = Self(223);
    pub const FILE_NOT_FOUND: Self = Self(301);
    pub const OPERATING_SYSTEM: Self = Self(304);
    pub const INVALID_RESOURCE_HANDLE: Self = Self(400);
    pub const ILLEGAL_STATE: Self = Self(401);
    pub const SYMBOL_NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);
    pub const ILLEGAL_ADDRESS: Self = Self(700);
    pub const LAUNCH_OUT_OF_RESOURCES: Self = Self(701);
    pub const LAUNCH_TIMEOUT: Self = Self(702);
    pub const PEER_ACCESS_ALREADY_ENABLED: Self = Self(704);
    pub const PEER_ACCESS_NOT_ENABLED: Self = Self(705);
    pub const ASSERT: Self = Self(710);
    pub const HOST_MEMORY_ALREADY_REGISTERED: Self = Self(712);
    pub const HOST_MEMORY_NOT_REGISTERED: Self = Self(713);
    pub const ILLEGAL_INSTRUCTION: Self = Self(715);
    pub const MISALIGNED_ADDRESS: Self = Self(716);
    pub const INVALID_ADDRESS_SPACE: Self = Self(717);
    pub const INVALID_PC: Self = Self(718);
    pub const LAUNCH_FAILURE: Self = Self(719);
    pub const COOPERATIVE_LAUNCH_TOO_LARGE: Self = Self(720);
    pub const NOT_PERMITTED: Self = Self(800);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const STREAM_CAPTURE_UNSUPPORTED: Self = Self(900);
    pub const STREAM_CAPTURE_INVALIDATED: Self = Self(901);
    pub const STREAM_CAPTURE_MERGE: Self = Self(902);
    pub const STREAM_CAPTURE_UNMATCHED: Self = Self(903);
    pub const STREAM_CAPTURE_UNJOINED: Self = Self(904);
    pub const STREAM_CAPTURE_ISOLATION: Self = Self(905);
    pub const STREAM_CAPTURE_IMPLICIT: Self = Self(906);
    pub const CAPTURED_EVENT: Self = Self(907);
    pub const STREAM_CAPTURE_WRONG_THREAD: Self = Self(908);
    pub const GRAPH_EXEC_UPDATE_FAILURE: Self = Self(910);
    pub const INVALID_CLUSTER_SIZE: Self = Self(912);
    pub const UNKNOWN: Self = Self(999);

    pub fn is_about_capture(self) -> bool {
        (Self::STREAM_CAPTURE_UNSUPPORTED.0..=Self::STREAM_CAPTURE_WRONG_THREAD.0).contains(&self.0)
    }

    /// As `cudaGetErrorName` gives it.
    pub fn name(self) -> &'static str {
        self.column(RUNTIME_ERRORS, 0).unwrap_or(UNRECOGNIZED)
    }

    /// As `cudaGetErrorString` gives it.
    pub fn description(self) -> &'static str {
        self.column(RUNTIME_ERRORS, 1).unwrap_or(UNRECOGNIZED)
    }

    pub fn driver_name(self) -> Option<&'static str> {
        self.column(DRIVER_ERRORS, 0)
    }

    pub fn driver_description(self) -> Option<&'static str> {
        self.column(DRIVER_ERRORS, 1)
    }

    fn column(self, table: &'static str, index: usize) -> Option<&'static str> {
        let mut rows = table.lines().filter_map(|line| line.split_once('\t'));
        let row = rows.find(|(code, _)| code.parse() == Ok(self.0));
        row.and_then(|(_, columns)| columns.split('\t').nth(index))
    }

    pub fn because(self, reason: impl Into<String>) -> Refusal {
        Refusal { error: self, reason: reason.into(), status: None }
    }
}

impl fmt::Display for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.0)
    }
}

/// The error that a GPU gives, and why.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {error}")]
pub struct Refusal {
    pub error: CudaError,
    /// A clause in lower case with no full stop.
    pub reason: String,
    /// What the program gets in place of the error, if it has called a math library.
    pub status: Option<LibraryStatus>,
}

/// Returns with one of [`CudaError`]'s constants and a formatted reason.
#[macro_export]
macro_rules! refuse {
    ($error:ident, $($reason:tt)+) => {
        return Err($crate::CudaError::$error.because(format!($($reason)+)).into())
    };
}

/// Refuses unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($refusal:tt)+) => {
        match $condition {
            true => {}
            false => $crate::refuse!($($refusal)+),
        }
    };
}
