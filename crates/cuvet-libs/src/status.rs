//! The libraries, and the statuses that each returns.

use cuvet_device::LibraryStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Library {
    Blas,
    Fft,
    Rand,
    Solver,
    Sparse,
    Nvml,
}

/// What has gone wrong, apart from any library's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    NotInitialized,
    AllocationFailed,
    InvalidValue,
    NotSupported,
    ExecutionFailed,
    InvalidType,
    InvalidSize,
}

/// Each status with its number, its name and its description.
type Names = &'static [(u32, &'static str, &'static str)];

const BLAS: Names = &[
    (0, "CUBLAS_STATUS_SUCCESS", "success"),
    (1, "CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"),
    (3, "CUBLAS_STATUS_ALLOC_FAILED", "the resource allocation failed"),
    (7, "CUBLAS_STATUS_INVALID_VALUE", "an unsupported value or parameter was passed to the function"),
    (8, "CUBLAS_STATUS_ARCH_MISMATCH", "the function requires an architectural feature absent from the device"),
    (11, "CUBLAS_STATUS_MAPPING_ERROR", "an access to GPU memory space failed"),
    (13, "CUBLAS_STATUS_EXECUTION_FAILED", "the function failed to launch on the GPU"),
    (14, "CUBLAS_STATUS_INTERNAL_ERROR", "an internal operation failed"),
    (15, "CUBLAS_STATUS_NOT_SUPPORTED", "the requested functionality is not supported"),
    (16, "CUBLAS_STATUS_LICENSE_ERROR", "the license check failed"),
];

const SPARSE: Names = &[
    (0, "CUSPARSE_STATUS_SUCCESS", "success"),
    (1, "CUSPARSE_STATUS_NOT_INITIALIZED", "initialization error"),
    (2, "CUSPARSE_STATUS_ALLOC_FAILED", "out of memory"),
    (3, "CUSPARSE_STATUS_INVALID_VALUE", "invalid value"),
    (4, "CUSPARSE_STATUS_ARCH_MISMATCH", "architecture mismatch"),
    (5, "CUSPARSE_STATUS_MAPPING_ERROR", "texture memory mapping error"),
    (6, "CUSPARSE_STATUS_EXECUTION_FAILED", "kernel launch failure"),
    (7, "CUSPARSE_STATUS_INTERNAL_ERROR", "internal error"),
    (8, "CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED", "matrix type not supported"),
    (9, "CUSPARSE_STATUS_ZERO_PIVOT", "zero pivot"),
    (10, "CUSPARSE_STATUS_NOT_SUPPORTED", "operation not supported"),
    (11, "CUSPARSE_STATUS_INSUFFICIENT_RESOURCES", "insufficient resources"),
];

const FFT: Names = &[
    (1, "CUFFT_INVALID_PLAN", ""),
    (2, "CUFFT_ALLOC_FAILED", ""),
    (3, "CUFFT_INVALID_TYPE", ""),
    (4, "CUFFT_INVALID_VALUE", ""),
    (6, "CUFFT_EXEC_FAILED", ""),
    (8, "CUFFT_INVALID_SIZE", ""),
    (16, "CUFFT_NOT_SUPPORTED", ""),
];

const RAND: Names = &[
    (101, "CURAND_STATUS_NOT_INITIALIZED", ""),
    (102, "CURAND_STATUS_ALLOCATION_FAILED", ""),
    (103, "CURAND_STATUS_TYPE_ERROR", ""),
    (104, "CURAND_STATUS_OUT_OF_RANGE", ""),
    (105, "CURAND_STATUS_LENGTH_NOT_MULTIPLE", ""),
    (201, "CURAND_STATUS_LAUNCH_FAILURE", ""),
];

const SOLVER: Names = &[
    (1, "CUSOLVER_STATUS_NOT_INITIALIZED", ""),
    (2, "CUSOLVER_STATUS_ALLOC_FAILED", ""),
    (3, "CUSOLVER_STATUS_INVALID_VALUE", ""),
    (6, "CUSOLVER_STATUS_EXECUTION_FAILED", ""),
    (9, "CUSOLVER_STATUS_NOT_SUPPORTED", ""),
];

const NVML: Names = &[
    (0, "NVML_SUCCESS", "Success"),
    (1, "NVML_ERROR_UNINITIALIZED", "Uninitialized"),
    (2, "NVML_ERROR_INVALID_ARGUMENT", "Invalid Argument"),
    (3, "NVML_ERROR_NOT_SUPPORTED", "Not Supported"),
    (7, "NVML_ERROR_INSUFFICIENT_SIZE", "Insufficient Size"),
    (20, "NVML_ERROR_MEMORY", "Insufficient Memory"),
    (999, "NVML_ERROR_UNKNOWN", "Unknown Error"),
];

impl Library {
    pub(crate) fn of(symbol: &str) -> Self {
        let prefixes = [
            ("cufft", Self::Fft),
            ("curand", Self::Rand),
            ("cusolver", Self::Solver),
            ("cusparse", Self::Sparse),
            ("nvml", Self::Nvml),
        ];
        prefixes.into_iter().find(|(prefix, _)| symbol.starts_with(prefix)).map_or(Self::Blas, |found| found.1)
    }

    /// Its statuses, and the number of each [`Status`] in the order of their declaration.
    fn statuses(self) -> (Names, [u32; 7]) {
        match self {
            Self::Blas => (BLAS, [1, 3, 7, 15, 13, 7, 11]),
            Self::Fft => (FFT, [1, 2, 4, 16, 6, 3, 8]),
            Self::Rand => (RAND, [101, 102, 104, 103, 201, 103, 105]),
            Self::Nvml => (NVML, [1, 20, 2, 3, 999, 2, 7]),
            Self::Solver => (SOLVER, [1, 2, 3, 9, 6, 3, 3]),
            Self::Sparse => (SPARSE, [3, 2, 3, 10, 6, 3, 3]),
        }
    }

    /// The status with this number, and its description.
    pub(crate) fn numbered(self, code: u32) -> Option<(LibraryStatus, &'static str)> {
        let &(_, name, description) = self.statuses().0.iter().find(|row| row.0 == code)?;
        Some((LibraryStatus { name, code }, description))
    }

    pub(crate) fn status(self, status: Status) -> LibraryStatus {
        self.numbered(self.statuses().1[status as usize]).expect("each library names all its statuses").0
    }

    /// The major, minor and patch numbers of the release that came with CUDA 12.9, or with 13.0.
    pub(crate) fn version(self, cuda_major: u32) -> [u32; 3] {
        let [old, new] = match self {
            Self::Blas => [[12, 9, 2], [13, 1, 0]],
            Self::Fft => [[11, 4, 1], [12, 0, 0]],
            Self::Rand => [[10, 3, 10], [10, 4, 0]],
            Self::Nvml => [[13, 0, 0]; 2],
            Self::Solver => [[11, 7, 5], [12, 0, 4]],
            Self::Sparse => [[12, 5, 10], [12, 6, 3]],
        };
        if cuda_major < 13 { old } else { new }
    }
}
