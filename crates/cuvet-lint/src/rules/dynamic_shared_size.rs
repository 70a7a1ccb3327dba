//! A launch gives a kernel too little dynamic shared memory, or more than 48 KiB without asking for it first.
//!
//! An `extern __shared__` array has the size in the launch's third argument, in bytes, which is 0 if it is left out.
//! More than 48 KiB is refused unless `cudaFuncSetAttribute` has raised the kernel's limit.
//!
//! ```cuda
//! __global__ void total(float *out) { extern __shared__ float partial[]; partial[threadIdx.x] = 0; }
//! total<<<blocks, 256>>>(out);
//! ```
//!
//! Write `<<<blocks, 256, 256 * sizeof(float)>>>`.

use super::{Issue, Program};
use crate::flow::{Origin, traits_of};

const DEFAULT_LIMIT: i128 = 48 << 10;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    let opts_in = program.unit.functions.iter().any(|function| function.name.ends_with("FuncSetAttribute"));
    for (event, launch) in program.host_runs().flat_map(|run| run.launches()) {
        let Some(given) = launch.shared_bytes.as_constant() else { continue };
        if given > DEFAULT_LIMIT && !opts_in {
            let issue = Issue::at(
                event,
                format!("{given} bytes of dynamic shared memory are over the default limit of {DEFAULT_LIMIT}"),
            );
            issues.push(
                issue.note("raise `cudaFuncAttributeMaxDynamicSharedMemorySize` with `cudaFuncSetAttribute` first"),
            );
        }
        let Some((kernel, geometry)) =
            launch.run.map(|run| &program.runs[run]).and_then(|run| Some((run, run.geometry.as_ref()?)))
        else {
            continue;
        };
        let overrun = kernel.accesses().find(|(inside, access)| {
            let Some((_, offset)) = access
                .address
                .as_address()
                .filter(|(object, _)| object.origin() == Origin::Shared && object.bytes.is_none())
            else {
                return false;
            };
            let is_beyond = |offset: i128| offset >= given;
            // The host may have chosen 0 for the arguments with which the kernel needs none.
            let is_certain = inside.guards.iter().all(|guard| guard.condition.varies());
            (given == 0 && is_certain)
                || (geometry.knows_block()
                    && is_certain
                    && geometry
                        .certain(offset.traits() | traits_of(&inside.guards))
                        .any(|scenario| scenario.values(offset, &inside.guards).into_iter().flatten().any(is_beyond)))
        });
        if let Some((inside, _)) = overrun {
            let issue = Issue::at(
                event,
                format!(
                    "`{}` uses more than the {given} bytes of dynamic shared memory that it is given",
                    kernel.function.name
                ),
            );
            issues.push(
                issue.related(inside.span, "used here").note("the third argument of the launch is the size in bytes"),
            );
        }
    }
}
