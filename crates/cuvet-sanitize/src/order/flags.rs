//! How release and acquire pass order through a word of memory.
//!
//! Any strong access may be a flag's. A release reaches the threads within its scope, and an acquire takes what came
//! from within its own. An atomic update continues a release sequence, and another thread's store ends it. A read takes
//! whatever the word holds then, so a flag whose value is never looked at still orders.
//!
//! An mbarrier offers what its arrivals and copies have released only once their phase has ended.

use cuvet_engine::Mask;
use cuvet_ir::pure::MbarrierOp;
use cuvet_ir::{Access, Agent, Order, Pure, Scope};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::state::{SCOPES, scopes_within};
use super::{Actors, Agents, BlockOrder, Lanes, Operation, Published};

/// A block, a cluster or the device: the index of its scope, and its own.
type Domain = (usize, u64);

#[derive(Clone, Default)]
struct Offer {
    sure: Published,
    shuffled: Published,
}

/// The release sequence of some bytes of the word.
#[derive(Clone)]
struct Sequence {
    bytes: u8,
    /// Who wrote them last.
    writers: SmallVec<[Lanes; 1]>,
    offers: FxHashMap<Domain, Offer>,
}

/// By each word's address.
#[derive(Clone, Default)]
pub(crate) struct Flags {
    sequences: FxHashMap<u64, SmallVec<[Sequence; 1]>>,
    /// Each mbarrier's value, as the instruction of this time leaves it.
    mbarriers: FxHashMap<u64, (u64, [u32; 2])>,
}

/// An mbarrier's present phase gathers its releases this far from its address, where no word starts.
const OPEN_PHASE: u64 = 1;

/// The domains that a strong access by these lanes reaches. `volatile` has the system's scope.
fn domains(who: Actors, access: &Access) -> impl Iterator<Item = Domain> + Clone {
    let ids: [u64; SCOPES] = [who.block, who.cluster, 0];
    ids.into_iter().enumerate().take(scopes_within(access.order.scope().unwrap_or(Scope::System)))
}

impl Flags {
    /// Whether the access can change anything, to spare the many atomics that are no flags.
    pub(crate) fn may_concern(&self, block: &BlockOrder, access: &Access) -> bool {
        !self.sequences.is_empty()
            || access.order.releases()
            || block.all_states().any(|one| !one.fenced[0].sure.is_empty())
    }

    /// For a strong store or, if `is_update`, an atomic.
    pub(crate) fn write(&mut self, block: &BlockOrder, who: Actors, access: &Access, at: (u64, u8), is_update: bool) {
        let operation = (access.agent == Agent::AsyncCopy).then_some(Operation::Copy);
        self.release(block, who, (access, operation), at, is_update);
    }

    pub(crate) fn is_mbarrier(&self, address: u64) -> bool {
        self.mbarriers.contains_key(&address)
    }

    /// For updates of the mbarrier at `address`, which held `value` before the instruction. They come after the lanes'
    /// asynchronous operations of one kind, if that is given. `counts` gives a lane's operands.
    pub(crate) fn update_mbarrier(
        &mut self,
        block: &BlockOrder,
        who: Actors,
        how: (&Access, Option<Operation>),
        (address, value): (u64, [u32; 2]),
        counts: impl Fn(usize) -> [u32; 3],
    ) {
        let mut value = self.mbarriers.get(&address).filter(|known| known.0 == who.time).map_or(value, |known| known.1);
        let mut arrived = Mask::NONE;
        for lane in who.lanes.iter() {
            let ([low, high], [arrivals, leaving, awaited]) = (value, counts(lane));
            Pure::from(MbarrierOp::Update).evaluate(&[low, high, arrivals, leaving, awaited], &mut value);
            arrived |= Mask::only(lane);
            let ends_phase = (high ^ value[1]) >> 31 == 1;
            if ends_phase || lane == who.lanes.last() {
                self.release(block, who.only(std::mem::take(&mut arrived)), how, (address + OPEN_PHASE, 0xf), true);
            }
            if let Some(phase) = self.sequences.get(&(address + OPEN_PHASE)).filter(|_| ends_phase) {
                self.sequences.insert(address, phase.clone());
            }
        }
        self.mbarriers.insert(address, (who.time, value));
    }

    fn release(
        &mut self,
        block: &BlockOrder,
        who: Actors,
        (access, operation): (&Access, Option<Operation>),
        (word, bytes): (u64, u8),
        is_update: bool,
    ) {
        if let Some(sequences) = self.sequences.get_mut(&word).filter(|_| !is_update) {
            sequences.retain(|old| old.bytes & !bytes != 0 || old.writers.iter().copied().eq(who.warps()));
        }
        for (lanes, state) in block.each_state(who) {
            let mut own = access.order.releases().then(|| state.release(who.only(lanes)));
            if let Some((own, operation)) = own.as_mut().zip(operation) {
                who.only(lanes).warps().for_each(|lanes| own.sure.add(Agents::Async(operation, lanes), who.time));
            }
            if own.is_none() && state.fenced[0].sure.is_empty() {
                continue;
            }
            let sequences = self.sequences.entry(word).or_default();
            let index = sequences.iter().position(|old| old.bytes == bytes).unwrap_or_else(|| {
                sequences.push(Sequence { bytes, writers: SmallVec::new(), offers: FxHashMap::default() });
                sequences.len() - 1
            });
            sequences[index].writers = who.warps().collect();
            for domain in domains(who, access) {
                if let Some(own) = own.as_ref().filter(|own| !own.sure.is_empty()) {
                    let offer = sequences[index].offers.entry(domain).or_default();
                    own.sure.release(&mut offer.sure);
                    own.shuffled.release(&mut offer.shuffled);
                }
                // One fence serves every later atomic of its threads.
                let fenced = &state.fenced[domain.0];
                if !fenced.sure.is_empty() {
                    let offer = sequences[index].offers.entry(domain).or_default();
                    fenced.sure.release_again(&mut offer.sure);
                    fenced.shuffled.release_again(&mut offer.shuffled);
                }
            }
        }
    }

    /// For a strong load, or an atomic whose result is used.
    pub(crate) fn read(&self, block: &mut BlockOrder, who: Actors, access: &Access, (word, bytes): (u64, u8)) {
        // A wait at block scope is how libraries take what another block's multicast copy has brought.
        let is_widened = access.order == Order::Acquire(Scope::Block) && self.is_mbarrier(word);
        let access =
            &Access { order: if is_widened { Order::Acquire(Scope::Cluster) } else { access.order }, ..*access };
        let sequences = self.sequences.get(&word).into_iter().flatten().filter(|sequence| sequence.bytes & bytes != 0);
        let offers = sequences.flat_map(|sequence| {
            domains(who, access).filter_map(|domain| Some((domain.0, sequence.offers.get(&domain)?)))
        });
        let (offers, acquires) = (offers.collect::<SmallVec<[_; SCOPES]>>(), access.order.acquires());
        if offers.is_empty() {
            return;
        }
        for (lanes, state) in block.states(who) {
            let is_known = |&(scope, offer): &(usize, &Offer)| {
                state.acquired.has_acquired(&offer.sure) || !acquires && state.observed[scope].has_acquired(&offer.sure)
            };
            if offers.iter().all(is_known) {
                continue;
            }
            block.update(who.only(lanes), |state, _| {
                for &(scope, offer) in &offers {
                    let clock = if acquires { &mut state.acquired } else { &mut state.observed[scope] };
                    clock.acquire(&offer.sure);
                    state.shuffled.acquire(&offer.shuffled);
                    state.has_met_cluster |= scope > 0;
                }
                state.observed_at = who.time;
            });
        }
    }
}

/// The host or another stream may pass order on: one block signals it, and it sets a flag for another. What it does is
/// not seen, so its writes are taken to release all that the launch had released by then.
#[derive(Default)]
pub(crate) struct Relay {
    sent: Flags,
    relayed: Flags,
    /// How many batches of external writes there had been at the last look.
    batches: usize,
}

impl Relay {
    const WORD: (u64, u8) = (0, 0xf);

    pub(crate) fn follow(&mut self, batches: usize) {
        if std::mem::replace(&mut self.batches, batches) != batches {
            self.relayed = self.sent.clone();
        }
    }

    /// For any strong write to global memory.
    pub(crate) fn send(&mut self, block: &BlockOrder, who: Actors, access: &Access) {
        self.sent.write(block, who, access, Self::WORD, true);
    }

    /// For a strong read of what was written from outside the launch.
    pub(crate) fn receive(&self, block: &mut BlockOrder, who: Actors, access: &Access) {
        self.relayed.read(block, who, access, Self::WORD);
    }
}
