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
