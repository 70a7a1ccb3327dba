//! Finds `ld.global.nc` of bytes that the launch writes. ptxas may move such a load across the store.

use cuvet_engine::{InstrContext, Observer, Site};
use cuvet_ir::{Function, Instr, Op};
use cuvet_report::{Finding, Rule};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::LaunchContext;
use crate::log::{Log, RawFinding, access_of};

/// No more bytes than this are remembered.
const MAX_BYTES: usize = 1 << 24;

/// For a replay on one host thread.
pub struct StaleReads<'a> {
    context: &'a LaunchContext<'a>,
    log: Log,
    touches: Mutex<Touches>,
}

#[derive(Default)]
struct Touches {
    /// The first access to each: an index into the sites, and whether it writes.
    bytes: FxHashMap<u64, (u32, bool)>,
    sites: Vec<Site>,
}

fn reads_constant(function: &Function, instr: &Instr) -> bool {
    matches!(instr.op, Op::Load(_)) && function.origin_of(instr).opcode().contains(".nc")
}

impl<'a> StaleReads<'a> {
    /// `None` if the code has no such load.
    pub fn new(context: &'a LaunchContext<'a>) -> Option<Self> {
        let mut functions = context.kernel.program().functions.iter();
        let has_any = functions.any(|function| function.code.iter().any(|instr| reads_constant(function, instr)));
        has_any.then(|| Self { context, log: Log::default(), touches: Mutex::default() })
    }

    pub fn finish(self) -> Option<Finding> {
        self.log.findings(self.context).into_iter().next()
    }
}

impl Observer for StaleReads<'_> {
    fn watches(&self, function: &Function, instr: &Instr) -> bool {
        matches!(instr.op, Op::Store(_) | Op::Atomic(..)) || reads_constant(function, instr)
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let Some((access, _)) = access_of(&cx.instr().op) else { return };
        let (writes, Touches { bytes, sites }) = (!matches!(cx.instr().op, Op::Load(_)), &mut *self.touches.lock());
        let label = |writes| if writes { "it is written here" } else { "it is read as constant here" };
        let (own, known) = (sites.len() as u32, bytes.len());
        for (lane, address) in cx.lanes().iter().filter_map(|lane| Some((lane, cx.address(lane)?))) {
            for byte in
                (address..address.saturating_add(access.bytes.into())).filter(|&at| cx.view().find(at).is_some())
            {
                match bytes.get(&byte) {
                    Some(&(other, wrote)) if wrote != writes => {
                        self.log.add(Rule::RestrictAliasing, cx, lane, 0, || {
                            let what = "writes memory that it also reads as constant, as with __ldg";
                            RawFinding::new(Rule::RestrictAliasing, what, cx.site(lane), label(writes))
                                .and(sites[other as usize].clone(), label(wrote))
                                .about(byte)
                        })
                    }
                    None if known < MAX_BYTES => _ = bytes.insert(byte, (own, writes)),
                    _ => {}
                }
            }
        }
        sites.extend((bytes.len() > known).then(|| cx.site(cx.lanes().first())));
    }
}
