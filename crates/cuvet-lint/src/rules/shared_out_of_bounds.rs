//! For some thread of a launch, an index lies outside its `__shared__` array.
//!
//! The access lands in the next variable or faults. The rule takes the block's size from the launch, and tries the
//! first and the last round of each loop.
//!
//! ```cuda
//! __shared__ float tile[128];
//! tile[threadIdx.x] = in[i];  // launched with 256 threads
//! ```
//!
//! Derive the array's size and the block's from one constant.

use rustc_hash::FxHashSet;

use super::{Issue, Program};
use crate::flow::{Origin, traits_of};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs() {
        let mut reported = FxHashSet::default();
        for (event, access) in run.accesses() {
            let Some((object, offset)) =
                access.address.as_address().filter(|(object, _)| object.origin() == Origin::Shared)
            else {
                continue;
            };
            let Some(size) =
                object.bytes.as_ref().and_then(|bytes| bytes.as_constant()).filter(|_| !reported.contains(&object.id))
            else {
                continue;
            };
            let traits = offset.traits() | traits_of(&event.guards);
            if !geometry.knows_block()
                && (offset.varies()
                    || offset.uses_block_size()
                    || event.guards.iter().any(|guard| guard.condition.varies()))
            {
                continue;
            }
            let outside = geometry.certain(traits).find_map(|scenario| {
                // An address in shared memory has 32 bits, so an unsigned index that has wrapped is a negative one.
                let is_outside = |thread| {
                    scenario.value(offset, thread).map(|at| at as i32).filter(|at| !(0..size).contains(&(*at).into()))
                };
                let mut threads = (0..scenario.threads()).filter_map(|thread| Some((thread, is_outside(thread)?)));
                let (thread, at) = threads.find(|(thread, _)| scenario.surely_arrives(&event.guards, *thread))?;
                Some((scenario.name(thread), at))
            });
            if let Some((thread, at)) = outside {
                reported.insert(object.id);
                let issue =
                    Issue::at(event, format!("{thread} goes to byte {at} of `{}`, which has {size}", object.name));
                issues.push(issue.about(object).launched(geometry));
            }
        }
    }
}
