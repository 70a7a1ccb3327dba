//! The runtime's copies, as several rules read them.

use crate::flow::{Argument, Origin};

pub(super) struct Copy<'a, 't> {
    /// `None` for a symbol.
    pub(super) target: Option<&'a Argument<'t>>,
    pub(super) source: Option<&'a Argument<'t>>,
    /// Of a row, if there are several.
    pub(super) bytes: &'a Argument<'t>,
    pub(super) kind: &'a Argument<'t>,
}

pub(super) fn as_copy<'a, 't>(name: &str, arguments: &'a [Argument<'t>]) -> Option<Copy<'a, 't>> {
    let (target, source, bytes, kind) = match (name.trim_end_matches("Async"), arguments) {
        ("cudaMemcpy", [target, source, bytes, kind, ..])
        | ("cudaMemcpy2D", [target, _, source, _, bytes, _, kind, ..]) => (Some(target), Some(source), bytes, kind),
        ("cudaMemcpyToSymbol", [_, source, bytes, _, kind, ..]) => (None, Some(source), bytes, kind),
        ("cudaMemcpyFromSymbol", [target, _, bytes, _, kind, ..]) => (Some(target), None, bytes, kind),
        _ => return None,
    };
    Some(Copy { target, source, bytes, kind })
}

pub(super) fn origin(argument: &Argument<'_>) -> Origin {
    argument.value.pointee().map_or(Origin::Unknown, |object| object.origin())
}
