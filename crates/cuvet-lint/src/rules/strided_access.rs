//! Neighbouring threads use addresses that lie far apart.
//!
//! In global memory each thread then needs a 32-byte sector of its own, of which it uses little. In shared memory,
//! words that are a multiple of 32 apart are in one bank, and are served one after the other.
//!
//! ```cuda
//! __shared__ float tile[32][32];
//! out[i] = tile[threadIdx.x][threadIdx.y];
//! ```
//!
//! Let `threadIdx.x` choose the last index, or pad each row of a shared array by one element.

use rustc_hash::FxHashSet;

use super::{Issue, Program};
use crate::flow::{Origin, Traits, WARP};

const SECTOR: i128 = 32;
const BANKS: i128 = 32;
/// How many times the least possible work is worth a warning.
const WASTE: usize = 8;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (run, geometry) in program.device_runs() {
        for (event, access) in
            run.accesses().filter(|(_, access)| access.address.varies() && !access.address.has(Traits::MEMORY))
        {
            let (Some((object, offset)), Some(width)) = (access.address.as_address(), access.ty.size) else { continue };
            let scenario = geometry.first();
            let lanes = (0..WARP.min(scenario.threads())).filter(|&lane| scenario.may_arrive(&event.guards, lane));
            let offsets: FxHashSet<i128> = lanes.filter_map(|lane| scenario.value(offset, lane)).collect();
            let bytes = offsets.len() * width as usize;
            if object.origin() == Origin::Shared {
                let words: FxHashSet<i128> = offsets.iter().map(|offset| offset / 4).collect();
                let ways =
                    (0..BANKS).map(|bank| words.iter().filter(|word| *word % BANKS == bank).count()).max().unwrap_or(0);
                if ways >= WASTE * bytes.div_ceil(128).max(1) {
                    issues.push(
                        Issue::at(event, format!("{ways} lanes of a warp use the same bank of `{}`", object.name))
                            .about(object),
                    );
                }
            } else {
                let sectors = offsets.iter().map(|offset| offset / SECTOR).collect::<FxHashSet<_>>().len();
                if sectors >= WASTE * bytes.div_ceil(SECTOR as usize).max(1) {
                    issues.push(Issue::at(
                        event,
                        format!("a warp touches {sectors} sectors of {SECTOR} bytes to move {bytes} bytes"),
                    ));
                }
            }
        }
    }
}
