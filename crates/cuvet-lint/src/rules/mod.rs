//! The rules, one in each file. A file's first comment is its page in the manual.

mod allocator_mismatch;
mod api;
mod asm_constraint;
mod default_stream;
mod device_pointer_on_host;
mod divergent_barrier;
mod division_by_zero;
mod double_in_float_kernel;
mod dynamic_shared_size;
mod host_pointer_to_kernel;
mod implicit_warp_sync;
mod index_overflow;
mod issue;
mod kernel_argument_type;
mod launch_limits;
mod magnitude;
mod memcpy_direction;
mod missing_barrier;
mod read_before_sync;
mod shared_out_of_bounds;
mod sharing;
mod size_in_elements;
mod statuses;
mod strided_access;
mod symbol_misuse;
mod truncated_grid;
mod unchecked_call;
mod unchecked_launch;
mod uniform_address_race;
mod warp_mask;

use std::path::Path;

use cuvet_report::Severity;

pub(crate) use self::issue::{Edit, Found, Issue, MAX_LOCATIONS};
use crate::flow::{Geometry, Run};
use crate::tree::{Function, Unit};
use crate::walk::Node;

/// What a rule reads.
pub(crate) struct Program<'t> {
    /// The file that is linted.
    pub(crate) file: &'t Path,
    pub(crate) unit: &'t Unit,
    pub(crate) runs: Vec<Run<'t>>,
}

#[derive(Debug)]
pub struct Rule {
    module: &'static str,
    source: &'static str,
    level: Level,
    pub(crate) check: fn(&Program<'_>, &mut Vec<Issue>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Error,
    Warning,
    OptIn,
}

macro_rules! rules {
    ($($module:ident: $level:ident,)*) => {
        impl Rule {
            pub const ALL: &[Rule] = &[$(Rule {
                module: stringify!($module),
                source: include_str!(concat!(stringify!($module), ".rs")),
                level: Level::$level,
                check: $module::check,
            }),*];
        }
    };
}

rules! {
    division_by_zero: Error,
    divergent_barrier: Error,
    host_pointer_to_kernel: Error,
    device_pointer_on_host: Error,
    memcpy_direction: Error,
    size_in_elements: Error,
    index_overflow: Error,
    launch_limits: Error,
    warp_mask: Error,
    asm_constraint: Error,
    unchecked_launch: Warning,
    unchecked_call: Warning,
    missing_barrier: Warning,
    default_stream: Warning,
    dynamic_shared_size: Warning,
    shared_out_of_bounds: Warning,
    uniform_address_race: Warning,
    read_before_sync: Warning,
    allocator_mismatch: Warning,
    kernel_argument_type: Warning,
    truncated_grid: Warning,
    implicit_warp_sync: Warning,
    symbol_misuse: Warning,
    double_in_float_kernel: OptIn,
    strided_access: OptIn,
}

impl Rule {
    pub fn name(&self) -> String {
        self.module.replace('_', "-")
    }

    pub fn severity(&self) -> Severity {
        if self.level == Level::Error { Severity::Error } else { Severity::Warning }
    }

    /// Whether it runs without being selected.
    pub fn is_default(&self) -> bool {
        self.level != Level::OptIn
    }

    /// Markdown.
    pub fn documentation(&self) -> String {
        let lines = self.source.lines().map_while(|line| line.strip_prefix("//!"));
        lines.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n")
    }
}

impl<'t> Program<'t> {
    fn host_runs(&self) -> impl Iterator<Item = &Run<'t>> {
        self.runs.iter().filter(|run| run.geometry.is_none())
    }

    fn device_runs(&self) -> impl Iterator<Item = (&Run<'t>, &Geometry)> {
        self.runs.iter().filter_map(|run| Some((run, run.geometry.as_ref()?)))
    }

    /// Every node of the user's functions, whether or not it can be reached.
    fn walk(&self, mut visit: impl FnMut(&'t Function, Node<'t>)) {
        for function in self.unit.functions.iter().filter(|function| self.unit.sources.file(function.span).is_users) {
            function.body.iter().for_each(|body| body.walk(&mut |node| visit(function, node)));
        }
    }
}
