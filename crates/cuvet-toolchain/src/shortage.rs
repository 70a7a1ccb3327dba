//! What this machine is short of. A process that fails then may be at no fault.

use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// A tool may need this many bytes for its temporary files, which it deletes when it fails.
const LEAST_ROOM: u64 = 64 << 20;

/// Each limit with the option of `ulimit` that sets it, and the bytes below which a compiler or a program may meet it.
const LIMITS: [(Resource, &str, u64); 4] = [
    (Resource::Fsize, "-f", 1 << 30),
    (Resource::As, "-v", 1 << 36),
    (Resource::Data, "-d", 1 << 36),
    (Resource::Stack, "-s", 4 << 20),
];

/// As a clause for a report. `folder` is where the process wrote.
pub fn shortage(folder: &Path) -> Option<String> {
    let tight = |&(resource, option, least): &(Resource, &str, u64)| {
        let bytes = getrlimit(resource).current.filter(|&bytes| bytes < least)?;
        Some(format!("`ulimit {option}` allows only {} KiB", bytes >> 10))
    };
    full_disk(folder).or_else(|| LIMITS.iter().find_map(tight))
}

pub(crate) fn full_disk(folder: &Path) -> Option<String> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    (free < LEAST_ROOM).then(|| format!("only {} MB are free in {}", free / 1_000_000, folder.display()))
}
