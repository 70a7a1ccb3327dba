//! Holds one build against another's calls to exact functions, such as `fmod`.
//!
//! IEEE 754 fixes their results, so they can break a tie between two families of compilers. One build calls the maths
//! library. If a thread of the other has the same arguments and never gets that result, it computes the function wrongly.

use cuvet_debuginfo::short_name;
use cuvet_engine::{InstrContext, Observer};
use cuvet_ir::{Callee, Function, FunctionId, Instr, Op, ThreadId};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::nondeterminism::is_exact_function;
use crate::replay::Replayer;
use crate::variants::LoweredKernel;

struct Call {
    function: FunctionId,
    /// The words that the other build has yet to show.
    arguments: Vec<u32>,
    result: Vec<u32>,
}

type Calls = FxHashMap<ThreadId, Vec<Call>>;

struct Recorder {
    /// By function.
    is_exact: Vec<bool>,
    /// With how many more may be kept.
    calls: Mutex<(Calls, u64)>,
}

impl Observer for Recorder {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        matches!(instr.op, Op::Call(Callee::Direct(_)) | Op::Return)
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (is_exact, (calls, room)) = (|id: FunctionId| self.is_exact[id.0 as usize], &mut *self.calls.lock());
        let words =
            |first: usize, lane: usize| (first..cx.instr().src.len()).map(|word| cx.source(word, lane)).collect();
        for lane in cx.lanes().iter() {
            match cx.instr().op {
                Op::Call(Callee::Direct(function))
                    if is_exact(function) && !is_exact(cx.point().function) && *room > 0 =>
                {
                    *room -= 1;
                    // The stack pointer comes first.
                    let call = Call { function, arguments: words(1, lane), result: Vec::new() };
                    calls.entry(cx.thread(lane)).or_default().push(call);
                }
                Op::Return => {
                    let last = calls.get_mut(&cx.thread(lane)).and_then(|calls| calls.last_mut());
                    if let Some(call) =
                        last.filter(|call| call.function == cx.point().function && call.result.is_empty())
                    {
                        call.result = words(0, lane);
                    }
                }
                _ => {}
            }
        }
    }
}

struct Matcher(Mutex<Calls>);

impl Observer for Matcher {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        !instr.dst.is_empty()
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let calls = &mut *self.0.lock();
        for lane in cx.lanes().iter() {
            let results = (0..cx.instr().dst.len()).map(|word| cx.result(word, lane));
            let constants = cx.instr().src.iter().filter_map(|src| src.imm());
            let values: Vec<u32> = results.chain(constants).collect();
            for call in calls.get_mut(&cx.thread(lane)).into_iter().flatten() {
                call.arguments.retain(|word| !values.contains(word));
                call.result.retain(|word| !values.contains(word));
            }
        }
    }
}

/// The name of an exact function that `library` calls, and whose result `own` does not get. Both are unoptimised.
pub(super) fn miscomputed(replayer: &Replayer, library: &LoweredKernel, own: &LoweredKernel) -> Option<String> {
    let functions = &library.kernel.program().functions;
    let is_exact =
        Some(functions.iter().map(is_exact_function).collect::<Vec<_>>()).filter(|all| all.contains(&true))?;
    let recorder = Recorder { is_exact, calls: Mutex::new((Calls::default(), replayer.job.limits().exact_calls)) };
    replayer.replay_with(library, &replayer.schedule, Some(&recorder)).ok()?;
    let matcher = Matcher(Mutex::new(recorder.calls.into_inner().0));
    replayer.replay_with(own, &replayer.schedule, Some(&matcher)).ok()?;
    let calls = matcher.0.into_inner().into_values().flatten();
    let wrong = calls.filter(|call| call.arguments.is_empty() && !call.result.is_empty());
    wrong.map(|call| short_name(&functions[call.function.0 as usize].name).to_string()).min()
}
