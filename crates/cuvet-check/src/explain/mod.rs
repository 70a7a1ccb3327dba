//! Turns what happened into findings and gaps.

mod build;
mod event;
mod executable;
mod failure;
mod nondeterminism;

use cpp_demangle::{DemangleOptions, Symbol};
use cuvet_report::Gap;

pub(crate) use build::{BuildTrouble, build_trouble};
pub(crate) use event::record_event;
pub(crate) use executable::static_runtime;
pub(crate) use failure::{failure, instruction, signal_name, unfinished, unreplayable, what_happens};
pub(crate) use nondeterminism::{cause_of, doubt, nondeterminism_note, unchecked_behaviour};

/// A function's name without its parameters and, if they are long, its template arguments.
pub fn short_name(mangled: &str) -> String {
    const LONGEST: usize = 60;
    let options = DemangleOptions::new().no_params().no_return_type();
    let name =
        Symbol::new(mangled).ok().and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| mangled.into());
    // numba-cuda names the script's module, and tags each kernel with its compiler's settings.
    let mut parts = name.trim_start_matches("__main__::").split("[abi:");
    let first = parts.next().unwrap_or_default().to_owned();
    let name = parts.fold(first, |name, part| name + part.split_once(']').map_or(part, |(_, rest)| rest));
    match name.split_once('<') {
        Some((template, _)) if name.len() > LONGEST => format!("{template}<…>"),
        _ => name,
    }
}

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn out_of_time() -> Gap {
    Gap::new("the rest", "the time that --timeout allows ran out")
}
