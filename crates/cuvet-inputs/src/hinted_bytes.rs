//! Finds the bytes of a given launch that one of the prover's hints is about.

use std::collections::BTreeMap;

use cuvet_check::{Harness, SavedLaunch, SavedLaunchError, Variant};
use cuvet_engine::{CodePoint, InstrContext, Observer, Schedule};
use cuvet_ir::{Function, Instr, Op};
use cuvet_prove::Hint;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::lazy_inputs::replace_loaded;

struct Follower<'a> {
    hint: &'a Hint,
    is_input: &'a (dyn Fn(u64) -> bool + Sync),
    state: Mutex<Followed>,
}

#[derive(Default)]
struct Followed {
    /// `None` where the first load had no hint.
    bytes: BTreeMap<u64, Option<u8>>,
    /// Each lane's, from just before its access.
    addresses: Vec<(usize, u64)>,
    /// How often each load has run in each lane.
    turns: FxHashMap<(CodePoint, usize), usize>,
}

/// By generic address. The PTX is run on them as they are found, since they decide which loads come next.
pub fn hinted_bytes(
    harness: &Harness,
    launch: &SavedLaunch,
    hint: &Hint,
    is_input: &(dyn Fn(u64) -> bool + Sync),
) -> Result<BTreeMap<u64, u8>, SavedLaunchError> {
    let Ok(ptx) = harness.code(&launch.kernel, Variant::Ptx)? else { return Ok(BTreeMap::new()) };
    let follower = Follower { hint, is_input, state: Mutex::default() };
    let schedule = Schedule { step_limit: harness.settings().limits.generated_launch, ..Schedule::default() };
    // A run that does not end has still found some.
    _ = harness.observe(&harness.stage(launch)?, &ptx, &schedule, &follower);
    Ok(follower.state.into_inner().bytes.into_iter().filter_map(|(at, byte)| Some((at, byte?))).collect())
}

impl Observer for Follower<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        matches!(instr.op, Op::Load(_))
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let addresses = cx.lanes().iter().filter_map(|lane| Some((lane, cx.address(lane)?)));
        self.state.lock().addresses = addresses.filter(|&(_, address)| (self.is_input)(address)).collect();
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let (point, state) = (cx.point(), &mut *self.state.lock());
        let Op::Load(access) = cx.instr().op else { return };
        for (lane, address) in std::mem::take(&mut state.addresses) {
            let turn = *state.turns.entry((point, lane)).and_modify(|turn| *turn += 1).or_default();
            for offset in 0..usize::from(access.bytes) {
                let word = self.hint.word((point.function.0, point.index), offset / 4, turn);
                state.bytes.entry(address + offset as u64).or_insert(word.map(|word| word.to_le_bytes()[offset % 4]));
            }
            replace_loaded(cx, lane, address, |at| state.bytes[&at]);
        }
    }
}
