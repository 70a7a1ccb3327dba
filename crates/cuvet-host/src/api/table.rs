//! Which function answers each exported symbol.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::call::Call;
use super::{GROUPS, driver, nvtx};
use crate::error::Result;
use crate::exports::{FIRST_MATH_CALL, Library, exports, math_libraries};
use crate::protocol::FIRST_NVTX_CALL;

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
    symbol: &'static str,
    /// The first version for which it is what its plain name means.
    since: u32,
    pub(super) is_driver: bool,
    pub(super) needs_current_context: bool,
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
    /// Present if it belongs to a math library.
    pub(super) math: Option<cuvet_libs::Function>,
}

const DRIVER_MAJOR: u32 = 13;

static EXPORTS: LazyLock<Vec<Export>> = LazyLock::new(|| {
    let entries = GROUPS.iter().flat_map(|&(group, entries)| entries.iter().map(move |entry| (group, entry)));
    let named = entries.flat_map(|found| found.1.names.iter().map(move |&name| (name.to_owned(), found)));
    let mut by_name: BTreeMap<_, _> = named.collect();
    for (alias, original) in driver::aliases() {
        by_name.insert(alias, by_name[&original]);
    }
    let export = |(symbol, library, since): (&'static str, Library, u32)| {
        let plain = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let revised = plain.rsplit_once("_v").and_then(|(name, revision)| Some((name, revision.parse().ok()?)));
        let (name, revision) = revised.unwrap_or((plain, 1));
        let (group, entry) = by_name.get(name).copied().unzip();
        Export {
            symbol,
            since,
            is_driver: library == Library::Driver,
            needs_current_context: driver::needs_current_context(name),
            name,
            major: if let Library::Runtime(major) = library { major } else { DRIVER_MAJOR },
            revision,
            per_thread: plain != symbol,
            is_async: name.ends_with("Async"),
            entry,
            group,
            math: None,
        }
    };
    exports().map(export).collect()
});

/// Few programs need these, so they have a table of their own.
static MATH_EXPORTS: LazyLock<Vec<Export>> = LazyLock::new(|| {
    let export = |symbol: &'static str, major: u32| {
        let function = cuvet_libs::Function::named(symbol, major);
        Export { name: function.name(), major, math: Some(function), ..Export::plain(symbol) }
    };
    math_libraries().flat_map(|library| library.symbols().map(move |symbol| export(symbol, library.major))).collect()
});

static NVTX_EXPORTS: LazyLock<Vec<Export>> = LazyLock::new(|| {
    nvtx::CALLS.iter().map(|entry| Export { entry: Some(entry), ..Export::plain(entry.names[0]) }).collect()
});

impl Export {
    fn plain(symbol: &'static str) -> Self {
        Export {
            symbol,
            since: 0,
            is_driver: false,
            needs_current_context: false,
            name: symbol,
            major: DRIVER_MAJOR,
            revision: 1,
            per_thread: false,
            is_async: false,
            entry: None,
            group: None,
            math: None,
        }
    }

    /// Whether it has the signature of `_v{revision}`. The runtime of CUDA 13 gave plain names the newest.
    pub(super) fn is_at_least(&self, revision: u32) -> bool {
        self.revision >= revision || (self.major >= 13 && !self.is_driver)
    }
}

/// The driver's symbol that a plain name means to a program built for `version`.
pub(super) fn driver_symbol(name: &str, version: u32, per_thread: bool) -> Option<&'static str> {
    let forms = EXPORTS.iter().filter(|export| export.is_driver && export.name == name && export.since <= version);
    let fitting = forms.filter(|export| per_thread || !export.per_thread);
    fitting.max_by_key(|export| (export.revision, export.per_thread)).map(|export| export.symbol)
}

pub(super) fn export(number: u32) -> Option<&'static Export> {
    match number {
        FIRST_NVTX_CALL.. => NVTX_EXPORTS.get((number - FIRST_NVTX_CALL) as usize),
        FIRST_MATH_CALL.. => MATH_EXPORTS.get((number - FIRST_MATH_CALL) as usize),
        _ => EXPORTS.get(number as usize),
    }
}

/// A call that the driver, or the runtime of CUDA 12 or 13, exports.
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
        let own = GROUPS.iter().flat_map(|group| group.1).flat_map(|entry| entry.names).map(|&name| name.to_owned());
        let mut handled: Vec<_> = own.chain(driver::aliases().map(|alias| alias.0)).collect();
        handled.sort_unstable();
        let supported: Vec<_> =
            runtime_calls().iter().filter(|call| call.supported.is_some()).map(|call| call.name).collect();
        assert_eq!(handled, supported);
    }

    #[test]
    fn each_served_function_of_a_math_library_is_exported() {
        let is_exported = |symbol: &&str| MATH_EXPORTS.iter().any(|export| export.symbol == *symbol);
        let missing: Vec<_> = cuvet_libs::served().map(|(_, symbol)| symbol).filter(|it| !is_exported(it)).collect();
        assert_eq!(missing, [""; 0]);
    }
}
