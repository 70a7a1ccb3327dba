//! Numbers the symbols that the guest libraries export. The build script and the host share this file.

/// The major versions of CUDA that have a runtime library.
pub(crate) const MAJORS: [u32; 2] = [12, 13];

/// Every export as its name and CUDA major version. Its index here is its call number.
pub(crate) fn exports() -> impl Iterator<Item = (&'static str, u32)> {
    include_str!("exports.txt").lines().filter(|line| !line.starts_with('#')).flat_map(|line| {
        let (name, only) = line.split_once(' ').map_or((line, None), |(name, major)| (name, major.parse().ok()));
        MAJORS
            .into_iter()
            .filter(move |&major| only.is_none_or(|only: u32| only == major))
            .map(move |major| (name, major))
    })
}
