//! A kernel is launched, and on some path nothing calls `cudaGetLastError` or `cudaPeekAtLastError` afterwards.
//!
//! A launch returns no status. If it is refused, for too many threads or for a GPU that the binary has no code for,
//! the kernel never runs, and `cudaDeviceSynchronize` and later copies still succeed.
//!
//! ```cuda
//! scale<<<blocks, threads>>>(data, n);
//! CHECK(cudaDeviceSynchronize());
//! ```
//!
//! Add `CHECK(cudaGetLastError());` after the launch. A check in a helper, a macro, a local object's destructor or
//! every caller counts. In a function that other files may call, the finding is a warning, and goes if a linted file
//! calls it and checks.

use super::{Issue, Program};
use crate::flow::What;
use crate::tree::Function;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    let has_main = program.host_runs().any(|run| run.function.name == "main");
    for run in program.host_runs() {
        let root = run.function;
        // Its callers are in this file, and were not followed into it.
        let is_unused = || root.is_pattern && !is_instantiated_for_other_files(program, root);
        if root.is_called || (root.linkage_name.is_none() && !has_main) || run.unchecked.is_empty() || is_unused() {
            continue;
        }
        for event in run.unchecked.iter().filter_map(|&index| run.events.get(index)) {
            let What::Launch(launch) = &event.what else { continue };
            let kernel = launch.kernel.map_or("a kernel".into(), |id| format!("`{}`", program.unit.functions[id].name));
            let issue = Issue::at(event, format!("the launch of {kernel} is not checked"))
                .note(format!("`{}` can return before anything reads the result of `cudaGetLastError()`", root.name));
            issues.push(issue.doubtful(!has_main || root.is_pattern).unless_checked(root.linkage_name.clone()));
        }
    }
}

/// libclang does not show an explicit instantiation, so the text has to.
fn is_instantiated_for_other_files(program: &Program<'_>, template: &Function) -> bool {
    let text = String::from_utf8_lossy(&program.unit.sources.file(template.span).bytes);
    let pieces = text.split(['\n', ';', '}', ')']);
    let mut instances = pieces.filter_map(|piece| piece.trim_start().strip_prefix("template ")).map(str::trim_start);
    !template.is_lambda()
        && instances.any(|instance| {
            let mut words = instance.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            let is_class = instance.starts_with("class ") || instance.starts_with("struct ");
            !instance.starts_with('<') && (is_class || words.any(|word| word == template.name))
        })
}
