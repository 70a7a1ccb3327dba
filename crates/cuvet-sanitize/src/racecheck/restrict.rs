//! Finds memory that is written, and reached both through a `__restrict__` parameter and through another.

use std::ops::Range;

use cuvet_engine::{CodePoint, InstrContext, Site};
use cuvet_ir::{Op, ThreadId};
use cuvet_report::Rule;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::LaunchContext;
use crate::log::{Log, RawFinding, access_of};
use crate::shadow::words_of;

/// What one instruction has touched of 64 bytes.
struct Route {
    parameter: u32,
    point: CodePoint,
    caller: Option<CodePoint>,
    thread: ThreadId,
    bytes: u64,
}

#[derive(Default)]
pub(super) struct RestrictCheck {
    /// The offsets of the `__restrict__` parameters that share an allocation with another, and its addresses.
    restricted: Vec<(u32, Range<u64>)>,
    routes: FxHashMap<usize, SmallVec<[Route; 2]>>,
}

impl RestrictCheck {
    /// `is_restrict` takes a parameter's index.
    pub(super) fn new(context: &LaunchContext, is_restrict: impl Fn(usize) -> bool) -> Self {
        let launch = context.launch;
        let pointers = launch.facts().parameters.iter().enumerate().filter_map(|(index, parameter)| {
            let word =
                launch.parameters.get(parameter.offset as usize..)?.first_chunk().filter(|_| parameter.size == 8)?;
            Some((index, parameter.offset, launch.memory.find(u64::from_le_bytes(*word))?.bounds()))
        });
        let pointers: Vec<_> = pointers.collect();
        let aliased = pointers
            .iter()
            .filter(|(index, _, range)| pointers.iter().any(|other| other.0 != *index && other.2 == *range));
        let restricted = aliased.filter(|pointer| is_restrict(pointer.0));
        Self { restricted: restricted.map(|pointer| (pointer.1, pointer.2.clone())).collect(), ..Self::default() }
    }

    pub(super) fn is_needed(&self) -> bool {
        !self.restricted.is_empty()
    }

    /// For an access through the parameter at this offset.
    pub(super) fn access(&mut self, context: &LaunchContext, log: &Log, cx: &InstrContext, parameter: u32) {
        let (point, Some((access, verb))) = (cx.point(), access_of(&cx.instr().op)) else { return };
        let writes = |point: CodePoint| !matches!(context.kernel.instr(point).op, Op::Load(_));
        let is_restricted = |offset: u32| self.restricted.iter().any(|restricted| restricted.0 == offset);
        let unused = u64::from(context.kernel.origin(point).attributes.unused_bytes);
        for (lane, address) in cx.lanes().iter().filter_map(|lane| Some((lane, cx.address(lane)?))) {
            if !self.restricted.iter().any(|(_, range)| range.contains(&address)) {
                continue;
            }
            for (chunk, bytes) in words_of(address..address + u64::from(access.bytes)) {
                let (routes, bytes) = (self.routes.entry(chunk).or_default(), bytes & !(unused << (address % 64)));
                let clashes = |old: &&Route| {
                    old.parameter != parameter
                        && old.bytes & bytes != 0
                        && (writes(old.point) || writes(point))
                        && (is_restricted(parameter) || is_restricted(old.parameter))
                };
                if let Some(old) = routes.iter().find(clashes) {
                    log.add(Rule::RestrictAliasing, cx, lane, 0, || {
                        let what = "reaches the same memory through a __restrict__ parameter and another";
                        let other = access_of(&context.kernel.instr(old.point).op).map_or("", |access| access.1);
                        let stack = [old.point].into_iter().chain(old.caller).collect();
                        RawFinding::new(Rule::RestrictAliasing, what, cx.site(lane), format!("{verb} it through one"))
                            .and(Site { thread: old.thread, stack }, format!("{other} it through the other"))
                            .about(address)
                    });
                }
                match routes.iter_mut().find(|old| old.point == point) {
                    Some(old) => old.bytes |= bytes,
                    None => {
                        routes.push(Route { parameter, point, caller: cx.caller(), thread: cx.thread(lane), bytes })
                    }
                }
            }
        }
    }
}
