//! Where a file's device code is, so that clang-tidy's advice for plain C++ can be dropped there.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use cuvet_report::Location;

use crate::source::Span;
use crate::tree::{Storage, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Construct {
    KernelParameter,
    /// A `__shared__`, `__device__`, `__constant__` or `__managed__` one.
    Variable,
    Function,
}

/// The checks whose advice, at such a construct, gives code that nvcc refuses or that faults on a GPU.
const BREAKING: [(Construct, &[&str]); 3] = [
    // A reference would point into the host's stack.
    (Construct::KernelParameter, &["performance-unnecessary-value-param", "modernize-pass-by-value"]),
    // These cannot be local, and shared memory cannot be constant or have an initializer.
    (
        Construct::Variable,
        &[
            "avoid-c-arrays",
            "bugprone-dynamic-static-initializers",
            "cppcoreguidelines-avoid-non-const-global-variables",
            "cppcoreguidelines-init-variables",
            "member-init",
            "misc-const-correctness",
            "readability-redundant-declaration",
        ],
    ),
    // The standard library and the GSL are host code, and only clang makes `threadIdx.x` a static member.
    (
        Construct::Function,
        &[
            "avoid-c-arrays",
            "cppcoreguidelines-owning-memory",
            "cppcoreguidelines-pro-bounds-constant-array-index",
            "modernize-min-max-use-initializer-list",
            "modernize-use-std-print",
            "no-malloc",
            "readability-static-accessed-through-instance",
            "readability-use-anyofallof",
            "readability-use-std-min-max",
            "vararg",
        ],
    ),
];

#[derive(Clone, Debug)]
pub(crate) struct Region {
    construct: Construct,
    file: PathBuf,
    /// In bytes.
    range: RangeInclusive<u32>,
}

pub(crate) fn regions(unit: &Unit) -> Vec<Region> {
    let on_device = || unit.functions.iter().filter(|function| function.is_device_only || function.is_for_device);
    let parameters = on_device().filter(|function| function.is_kernel).flat_map(|kernel| &kernel.parameters);
    let variables =
        unit.variables.iter().filter(|variable| !matches!(variable.storage, Storage::Local | Storage::Static));
    let spans = (on_device().map(|function| (Construct::Function, function.extent)))
        .chain(parameters.map(|&id| (Construct::KernelParameter, unit.variables[id].extent)))
        .chain(variables.map(|variable| (Construct::Variable, variable.extent)));
    let region = |(construct, span): (Construct, Span)| {
        let file = Some(unit.sources.file(span)).filter(|file| file.is_users)?;
        Some(Region { construct, file: file.path.clone(), range: span.start..=span.end })
    };
    spans.filter_map(region).collect()
}

/// Whether to follow a check's advice at this place would break the CUDA code there.
pub(crate) fn breaks_cuda(check: &str, at: &Location, regions: &[Region]) -> bool {
    // A check has aliases in other groups, which end alike.
    let breaks = |region: &&Region| {
        let mut lists = BREAKING.iter().filter(|(construct, _)| *construct == region.construct);
        lists.any(|(_, checks)| checks.iter().any(|end| check.ends_with(end))) && region.file == at.file
    };
    let mut regions = regions.iter().filter(breaks).peekable();
    let Some(text) = regions.peek().and_then(|_| std::fs::read(&at.file).ok()) else { return false };
    let lines = text.split_inclusive(|byte| *byte == b'\n').take(at.line.saturating_sub(1) as usize);
    let offset = lines.map(|line| line.len() as u32).sum::<u32>() + at.column.unwrap_or(1).saturating_sub(1);
    regions.any(|region| region.range.contains(&offset))
}
