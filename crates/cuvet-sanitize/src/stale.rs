//! Finds `ld.global.nc` of bytes that the launch writes. ptxas may move such a load across the store.

use cuvet_engine::{InstrContext, Observer, Site};
use cuvet_ir::{Function, Instr, Op, Proxy};
use cuvet_report::{Finding, Limit, Rule};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::LaunchContext;
use crate::log::{Log, RawFinding, access_of};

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
    /// Some byte found no room.
    is_full: bool,
}

fn reads_constant(instr: &Instr) -> bool {
    matches!(instr.op, Op::Load(access) if access.proxy == Proxy::NonCoherent)
}

impl<'a> StaleReads<'a> {
    /// `None` if the code has no such load.
    pub fn new(context: &'a LaunchContext<'a>) -> Option<Self> {
        let mut functions = context.kernel.program().functions.iter();
        let has_any = functions.any(|function| function.code.iter().any(reads_constant));
        has_any.then(|| Self { context, log: Log::default(), touches: Mutex::default() })
    }

    /// An error if it found none, and could not follow every byte.
    pub fn finish(self) -> Result<Option<Finding>, Limit> {
        match self.log.findings(self.context).into_iter().next() {
            None if self.touches.into_inner().is_full => Err(Limit::StaleBytes),
            found => Ok(found),
        }
    }
}

impl Observer for StaleReads<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        matches!(instr.op, Op::Store(_) | Op::Atomic(..)) || reads_constant(instr)
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let Some((access, _)) = access_of(&cx.instr().op) else { return };
        let (writes, Touches { bytes, sites, is_full }) =
            (!matches!(cx.instr().op, Op::Load(_)), &mut *self.touches.lock());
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
                    None if (known as u64) < self.context.limits().stale_bytes => _ = bytes.insert(byte, (own, writes)),
                    None => *is_full = true,
                    _ => {}
                }
            }
        }
        sites.extend((bytes.len() > known).then(|| cx.site(cx.lanes().first())));
    }
}
