//! Numbers the symbols that the guest libraries export. The build script and the host share this file.

/// The major versions of CUDA that have a runtime library.
pub(crate) const MAJORS: [u32; 2] = [12, 13];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Library {
    /// The `libcudart` of this major version.
    Runtime(u32),
    Driver,
}

/// A list's names, each with the number that may follow it.
fn rows(list: &'static str) -> impl Iterator<Item = (&'static str, Option<u32>)> {
    let row =
        |line: &'static str| line.split_once(' ').map_or((line, None), |(name, number)| (name, number.parse().ok()));
    list.lines().filter(|line| !line.starts_with('#')).map(row)
}

/// Every export with its library, and the version from which it stands for its plain name. Its index here is its
/// call number.
pub(crate) fn exports() -> impl Iterator<Item = (&'static str, Library, u32)> {
    let runtime = rows(include_str!("exports.txt")).flat_map(|(name, only)| {
        let majors = MAJORS.into_iter().filter(move |&major| only.is_none_or(|only| only == major));
        majors.map(move |major| (name, Library::Runtime(major), 0))
    });
    let driver = rows(include_str!("driver_exports.txt"));
    runtime.chain(driver.map(|(name, since)| (name, Library::Driver, since.unwrap_or(0))))
}

/// The call number of the first export of the math libraries.
pub(crate) const FIRST_MATH_CALL: u32 = 1 << 16;

/// It comes with the driver, and its symbols have no version.
pub(crate) const NVML: &str = "libnvidia-ml.so.1";

/// One file that stands in for a math library, or for NVML.
#[derive(Clone, Copy)]
pub(crate) struct MathLibrary {
    /// For a math library, it is the version of its symbols too.
    pub(crate) soname: &'static str,
    /// The newest major version of CUDA that has this soname.
    pub(crate) major: u32,
    list: &'static str,
}

impl MathLibrary {
    pub(crate) fn symbols(self) -> impl Iterator<Item = &'static str> {
        rows(self.list).map(|row| row.0)
    }
}

/// Their symbols are numbered in this order.
pub(crate) fn math_libraries() -> impl Iterator<Item = MathLibrary> {
    const LIBRARIES: [(&str, &[&str]); 7] = [
        (include_str!("math_exports/cublas.txt"), &["libcublas.so.13", "libcublas.so.12"]),
        (include_str!("math_exports/cublasLt.txt"), &["libcublasLt.so.13", "libcublasLt.so.12"]),
        (include_str!("math_exports/cufft.txt"), &["libcufft.so.12", "libcufft.so.11"]),
        (include_str!("math_exports/curand.txt"), &["libcurand.so.10"]),
        (include_str!("math_exports/cusolver.txt"), &["libcusolver.so.12", "libcusolver.so.11"]),
        (include_str!("math_exports/cusparse.txt"), &["libcusparse.so.12"]),
        (include_str!("math_exports/nvml.txt"), &[NVML]),
    ];
    LIBRARIES.into_iter().flat_map(|(list, sonames)| {
        sonames.iter().zip(MAJORS.into_iter().rev()).map(move |(soname, major)| MathLibrary { soname, major, list })
    })
}
