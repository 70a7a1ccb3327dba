//! A launch asks for more than any GPU allows, or than the kernel's `__launch_bounds__`.
//!
//! The kernel never runs. A block has at most 1024 threads, and at most 64 along z. A grid has at most 2147483647
//! blocks along x and 65535 along y and z. No size may be 0.
//!
//! ```cuda
//! dim3 block(64, 32);  // 2048 threads
//! shade<<<grid, block>>>(image);
//! ```
//!
//! Use smaller blocks and more of them. Put the long side of a grid on x.

use super::{Issue, Program};
use crate::flow::{Launch, Term};
use crate::tree::{ExprKind, Unit};

const MAX_THREADS: i128 = 1024;
const LIMITS: [(&str, [i128; 3]); 2] = [("grid", [(1 << 31) - 1, 65535, 65535]), ("block", [1024, 1024, 64])];

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (event, launch) in program.runs.iter().flat_map(|run| run.launches()) {
        let Some((part, message)) = excess(program.unit, launch) else { continue };
        let mut issue = Issue::at(event, message).note("the launch is refused, and the kernel never runs");
        if let ExprKind::Variable(id) = launch.written[part].without_casts().kind {
            issue = issue.related(program.unit.variables[id].span, format!("the {}", LIMITS[part].0));
        }
        issues.push(issue);
    }
}

/// 0 for the grid or 1 for the block, and what is wrong with it.
fn excess(unit: &Unit, launch: &Launch<'_>) -> Option<(usize, String)> {
    let threads = launch.block.iter().filter_map(Term::as_constant).fold(1, i128::saturating_mul);
    if threads > MAX_THREADS {
        return Some((1, format!("a block of {threads} threads is over the limit of {MAX_THREADS}")));
    }
    for (part, (sizes, (name, limits))) in [&launch.grid, &launch.block].into_iter().zip(LIMITS).enumerate() {
        for ((size, limit), axis) in sizes.iter().zip(limits).zip(["x", "y", "z"]) {
            if let Some(size) = size.as_constant().filter(|size| !(1..=limit).contains(size)) {
                return Some((
                    part,
                    format!("the {name}'s size along {axis} is {size}, and must be from 1 to {limit}"),
                ));
            }
        }
    }
    let kernel = &unit.functions[launch.kernel?];
    let bound = kernel.most_threads.filter(|bound| (1..threads).contains(bound))?;
    Some((
        1,
        format!("a block of {threads} threads is over the {bound} in the `__launch_bounds__` of `{}`", kernel.name),
    ))
}
