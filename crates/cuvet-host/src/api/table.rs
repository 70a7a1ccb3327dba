//! Which function answers each exported symbol.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::GROUPS;
use super::call::Call;
use crate::error::Result;
use crate::exports::exports;

/// What must be in order for a call to be tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Needs {
    Nothing,
    /// The caller is not a callback, nor the child of a process that had used CUDA.
    Driver,
    /// That, and no kernel is known to have faulted.
    Context,
}

pub(super) struct Entry {
    pub(super) names: &'static [&'static str],
    pub(super) needs: Needs,
    pub(super) handler: fn(&Call) -> Result<u64>,
}

/// Defines a module's `CALLS`. A name stands for its `_v2`, `_v3`, `_ptds` and `_ptsz` forms too.
macro_rules! calls {
    ($($needs:ident { $($($name:ident)|+ => $handler:expr,)* })*) => {
        pub(in crate::api) const CALLS: &[$crate::api::table::Entry] = &[$($($crate::api::table::Entry {
            names: &[$(stringify!($name)),+],
            needs: $crate::api::table::Needs::$needs,
            handler: |call| $crate::api::arguments::Handler::handle($handler, call),
        },)*)*];
    };
}

pub(super) use calls;

pub(super) struct Export {
    /// Without its suffixes.
    pub(super) name: &'static str,
    pub(super) major: u32,
    /// 2 for a name with `_v2`.
    pub(super) revision: u32,
    /// Stream 0 is the thread's own.
    pub(super) per_thread: bool,
    pub(super) is_async: bool,
    pub(super) entry: Option<&'static Entry>,
    group: Option<&'static str>,
}

static EXPORTS: LazyLock<Vec<Export>> = LazyLock::new(|| {
    let entries = GROUPS.iter().flat_map(|&(group, entries)| entries.iter().map(move |entry| (group, entry)));
    let by_name: BTreeMap<_, _> =
        entries.flat_map(|found| found.1.names.iter().map(move |&name| (name, found))).collect();
    let export = |(symbol, major): (&'static str, u32)| {
        let plain = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let revised = plain.rsplit_once("_v").and_then(|(name, revision)| Some((name, revision.parse().ok()?)));
        let (name, revision) = revised.unwrap_or((plain, 1));
        let (group, entry) = by_name.get(name).copied().unzip();
        Export { name, major, revision, per_thread: plain != symbol, is_async: name.ends_with("Async"), entry, group }
    };
    exports().map(export).collect()
});

pub(super) fn export(number: u32) -> Option<&'static Export> {
    EXPORTS.get(number as usize)
}

/// A call that the runtime of CUDA 12 or 13 exports.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RuntimeCall {
    pub name: &'static str,
    /// Its heading in the manual if cuvet supports it. Any other call is reported by name.
    pub supported: Option<&'static str>,
}

/// Every call, by name.
pub fn runtime_calls() -> Vec<RuntimeCall> {
    let groups: BTreeMap<_, _> = EXPORTS.iter().map(|export| (export.name, export.group)).collect();
    groups.into_iter().map(|(name, supported)| RuntimeCall { name, supported }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_handler_answers_an_export_that_no_other_does() {
        let mut handled: Vec<_> =
            GROUPS.iter().flat_map(|group| group.1).flat_map(|entry| entry.names).copied().collect();
        handled.sort_unstable();
        let supported: Vec<_> =
            runtime_calls().iter().filter(|call| call.supported.is_some()).map(|call| call.name).collect();
        assert_eq!(handled, supported);
    }
}
