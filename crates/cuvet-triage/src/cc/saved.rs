//! Launches on which `cuvet check` found ptxas wrong, kept for `cuvet cc` under the kernel's name.

use std::fs;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Arc;

use cuvet_check::{LaunchHook, SavedLaunch};
use cuvet_debuginfo::portable_name;
use cuvet_toolchain::Home;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::verdicts::miscompilation;

const MAX_FOR_A_KERNEL: usize = 4;
const MAX_BYTES: usize = 32 << 20;

/// The name of a kernel that is private to its file changes from build to build.
fn folder(kernel: &str) -> PathBuf {
    format!("launches/by-kernel/{:016x}", FxBuildHasher.hash_one(portable_name(kernel))).into()
}

/// Saves the first launch that shows each fault.
pub fn keep_failing_launches(home: Home) -> Arc<LaunchHook> {
    let seen = Mutex::new(FxHashSet::default());
    Arc::new(move |report, _, capture| {
        if miscompilation(report)
            .is_some_and(|fault| seen.lock().insert((fault.message.clone(), fault.locations.first().map(|at| at.line))))
        {
            save(&home, &capture());
        }
    })
}

/// A launch that cannot be saved is no reason to lose the verdict.
fn save(home: &Home, launch: &SavedLaunch) {
    let bytes: usize = launch.allocations.iter().flat_map(|memory| &memory.data).map(|piece| piece.bytes.len()).sum();
    let Some(folder) = home.folder(folder(&launch.kernel)).ok().filter(|_| bytes <= MAX_BYTES) else { return };
    _ = launch.write_private(&folder.join(format!("{:016x}.json", FxBuildHasher.hash_one(launch))));
    let mut files = paths(home, &launch.kernel);
    files.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().and_then(|file| file.modified()).ok()));
    files.iter().skip(MAX_FOR_A_KERNEL).for_each(|oldest| _ = fs::remove_file(oldest));
}

/// Each is named by its content.
pub(super) fn paths(home: &Home, kernel: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(home.root().join(folder(kernel))).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    paths
}
