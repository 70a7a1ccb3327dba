//! The effects of the PTX, in order, and which of them must keep that order.

use cuvet_ir::pure::Pure;
use cuvet_ir::{BarrierKind, Instr, Op, Order, Space, WarpOp};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::context::Context;
use crate::effect::{Effect, Kind, Place, Point};
use crate::graph::Graph;
use crate::terms::{Condition, Dependence, Operator, Term, Words, ones};
use crate::thread::{Listener, LoopKey, LoopRun, Variable};
use crate::{Assumption, Obstacle};

pub(crate) struct Entry {
    pub(crate) effect: Effect,
    pub(crate) results: Vec<Term>,
    /// An access's address, as a term and a constant that is added to it.
    pub(crate) address: Option<(Term, u128)>,
    /// For a load, whether its result is what memory holds there even where its condition fails.
    pub(crate) is_unconditional: bool,
    /// How many `__syncwarp` have gone before.
    warp_syncs: u32,
    /// How many fences that only acquire, for which the SASS has no effect either.
    acquires: u32,
    /// The same for the words of one access.
    instruction: u32,
}

/// A word that the PTX loads, which an input may choose.
pub(crate) struct Input {
    pub(crate) point: Point,
    pub(crate) word: usize,
    pub(crate) value: Term,
}

pub(crate) struct Trace<'a> {
    graph: &'a Graph<'a>,
    /// Variables of one loop that start out the same and have the same number here are taken to stay the same.
    classes: &'a FxHashMap<(LoopKey, u32), usize>,
    pub(crate) entries: Vec<Entry>,
    /// All that its instructions have computed.
    pub(crate) values: Vec<Term>,
    pub(crate) inputs: Vec<Input>,
    headers: FxHashMap<(usize, usize, Term, bool), Term>,
    /// The float additions and products that have no rounding of their own.
    sums: Vec<(Pure, Words)>,
    products: FxHashSet<Term>,
    /// The results of float operations that have one.
    rounded: FxHashSet<Term>,
    warp_syncs: u32,
    acquires: u32,
    instructions: u32,
}

/// Unknown results for an effect.
pub(crate) fn unknown_results(cx: &mut Context, effect: &Effect) -> Vec<Term> {
    let is_uniform = |operand: &Option<Term>| operand.is_some_and(|it| !cx.terms.depends_on(it, Dependence::LANE));
    let dependence = match &effect.kind {
        Kind::Load(_) if effect.operands.iter().all(is_uniform) => Dependence::STATE,
        _ => Dependence::THREAD,
    };
    let bits = |index: usize| match &effect.kind {
        Kind::Load(place) => 8 * u32::from(place.bytes),
        Kind::Exchange { op: WarpOp::All | WarpOp::Any | WarpOp::Same, .. } => 1,
        Kind::Exchange { op: WarpOp::Shuffle(_) | WarpOp::MatchAll | WarpOp::Elect, .. } if index == 1 => 1,
        Kind::Other(Op::Barrier(BarrierKind::All | BarrierKind::Any)) => 1,
        Kind::LoopEntry(..) => 64,
        _ => 32,
    };
    let result = |index| match bits(index) {
        1 => unknown_predicate(cx),
        bits => cx.terms.unknown(bits.max(32), (0, (1 << bits) - 1), dependence),
    };
    (0..effect.result_count).map(result).collect()
}

pub(crate) fn unknown_predicate(cx: &mut Context) -> Term {
    let bit = cx.terms.unknown(32, (0, 1), Dependence::THREAD);
    let holds = cx.terms.is_nonzero(bit);
    cx.terms.truth(holds)
}

pub(crate) fn unknown_variable(cx: &mut Context, variable: &Variable) -> Term {
    if variable.is_predicate { unknown_predicate(cx) } else { cx.terms.unknown_word() }
}

impl Entry {
    fn may_overlap(&self, cx: &Context, other: &Entry) -> bool {
        let (Some(here), Some(there)) = (self.effect.kind.place(), other.effect.kind.place()) else { return true };
        let (Some((base, offset)), Some((other_base, other_offset))) = (self.address, other.address) else {
            return true;
        };
        let all = ones(cx.terms.width(base));
        let reaches = |from: u128, to: u128, place: &Place| to.wrapping_sub(from) & all < u128::from(place.bytes);
        base != other_base || reaches(offset, other_offset, here) || reaches(other_offset, offset, there)
    }

    /// Whether they must keep their order.
    pub(crate) fn conflicts_with(&self, cx: &Context, other: &Entry) -> bool {
        let orders_all = |place: &Place| place.access.order.acquires() || place.access.order.releases();
        match (&self.effect.kind, &other.effect.kind) {
            (Kind::Exchange { .. } | Kind::WarpSync, _) | (_, Kind::Exchange { .. } | Kind::WarpSync) => false,
            (Kind::Load(place), _) | (_, Kind::Load(place)) if place.is_read_only() => false,
            (Kind::Load(place), Kind::LoopEntry(_, changes)) | (Kind::LoopEntry(_, changes), Kind::Load(place))
                if place.is_weak() =>
            {
                changes.global && place.may_be_in(Space::Global) || changes.shared && place.may_be_in(Space::Shared)
            }
            (one, another) => match (one.place(), another.place()) {
                _ if self.instruction == other.instruction => false,
                (Some(here), Some(there))
                    if !orders_all(here) && !orders_all(there) && self.acquires == other.acquires =>
                {
                    let are_volatile = here.access.order == Order::Volatile && there.access.order == Order::Volatile;
                    let are_loads =
                        matches!((one, another), (Kind::Load(_), Kind::Load(_))) && (here.is_weak() || there.is_weak());
                    let may_meet = self.warp_syncs != other.warp_syncs || self.may_overlap(cx, other);
                    are_volatile || !are_loads && here.may_be_in(there.access.space) && may_meet
                }
                _ => true,
            },
        }
    }

    /// Whether they conflict only if their bytes overlap.
    pub(crate) fn conflicts_by_address(&self, other: &Entry) -> bool {
        let is_plain = |entry: &Entry| entry.effect.kind.place().is_some_and(Place::is_weak);
        (self.warp_syncs, self.acquires) == (other.warp_syncs, other.acquires) && is_plain(self) && is_plain(other)
    }
}

impl<'a> Trace<'a> {
    pub(crate) fn new(graph: &'a Graph<'a>, classes: &'a FxHashMap<(LoopKey, u32), usize>) -> Self {
        let (entries, values, inputs, headers, sums, products, rounded, warp_syncs, acquires, instructions) =
            Default::default();
        Self {
            graph,
            classes,
            entries,
            values,
            inputs,
            headers,
            sums,
            products,
            rounded,
            warp_syncs,
            acquires,
            instructions,
        }
    }

    /// What a weak load finds: what the thread has stored or loaded there, as long as nothing can have changed it.
    fn load(&self, cx: &mut Context, load: &mut Entry) {
        let (condition, place) = (load.effect.condition, load.effect.kind.place().copied());
        let (mut open, mut cases) = (condition, Vec::new());
        let is_here = |earlier: &Entry| {
            let shape = |place: Option<&Place>| place.map(|place| (place.access.space, place.bytes, place.is_weak()));
            earlier.address == load.address && shape(earlier.effect.kind.place()) == shape(place.as_ref())
        };
        for earlier in self.entries.iter().rev() {
            let Effect { kind, condition: then, operands, .. } = &earlier.effect;
            let is_sync = *kind == Kind::WarpSync && place.is_some_and(|place| !place.is_read_only());
            if kind.is_weak_load()
                && is_here(earlier)
                && (earlier.is_unconditional || cx.terms.logic.implies(open, *then))
            {
                cases.push((earlier.results[0], open));
                open = Condition::FALSE;
            } else if (is_sync || earlier.conflicts_with(cx, load)) && cx.terms.logic.overlap(open, *then) {
                let (Kind::Store(_), &[_, Some(value)], true) = (kind, &operands[..], is_here(earlier)) else { break };
                cases.push((value, cx.terms.logic.and(open, *then)));
                open = cx.terms.logic.without(open, *then);
            }
            if open == Condition::FALSE {
                break;
            }
        }
        load.is_unconditional = cases.is_empty();
        cases.extend((open != Condition::FALSE).then(|| (unknown_results(cx, &load.effect)[0], open)));
        load.results = vec![cx.terms.first_of(&cases, condition)];
    }

    /// Lets the SASS fuse the products and sums that PTX allows it to.
    pub(crate) fn allow_contractions(&self, cx: &mut Context) {
        let may_fuse = |product| self.products.contains(&product) && !self.rounded.contains(&product);
        let forms: Vec<_> =
            self.sums.iter().flat_map(|(op, operands)| cx.terms.fused_forms(*op, operands, may_fuse)).collect();
        let is_open = |(fused, sum): &(Term, Term)| !self.rounded.contains(fused) && !self.rounded.contains(sum);
        cx.terms.contractions = forms.into_iter().filter(is_open).collect();
        if !cx.terms.contractions.is_empty() {
            cx.assume(Assumption::Contraction);
        }
    }
}

impl Listener for Trace<'_> {
    fn effects(&mut self, cx: &mut Context, effects: Vec<Effect>) -> Result<Vec<Term>, Obstacle> {
        const MAX_EFFECTS: usize = 6000;
        self.instructions += 1;
        let mut results = Vec::new();
        for effect in effects {
            self.warp_syncs += u32::from(matches!(effect.kind, Kind::WarpSync));
            self.acquires += u32::from(matches!(effect.kind, Kind::Fence(Order::Acquire(_))));
            let address = effect.kind.place().and(effect.operands.first()).copied().flatten().map(|address| {
                let offset = cx.terms.offset_of(address);
                (cx.terms.with_constant(Operator::Sub, address, offset), offset)
            });
            let (warp_syncs, acquires, instruction) = (self.warp_syncs, self.acquires, self.instructions);
            let mut entry = Entry {
                effect,
                results: Vec::new(),
                address,
                is_unconditional: false,
                warp_syncs,
                acquires,
                instruction,
            };
            if entry.effect.kind.is_weak_load() && address.is_some() {
                self.load(cx, &mut entry);
            } else {
                entry.results = unknown_results(cx, &entry.effect);
            }
            if let (Kind::Exchange { op: WarpOp::Shuffle(_), .. }, Some(&Some(value))) =
                (&entry.effect.kind, entry.effect.operands.first())
                && !cx.terms.depends_on(value, Dependence::THREAD)
            {
                // Every lane has the same.
                entry.results[0] = value;
            }
            results.extend(&entry.results);
            self.entries.push(entry);
        }
        if self.entries.len() > MAX_EFFECTS { Err(Obstacle::TooLarge) } else { Ok(results) }
    }

    fn computed(&mut self, cx: &mut Context, point: Point, instr: &Instr, operands: &[Term], results: Words) -> Words {
        let attributes = self.graph.program.functions[point.0 as usize].attributes_of(instr);
        match instr.op {
            Op::Pure(op @ (Pure::Single(_) | Pure::Double(_) | Pure::Half(_))) => {
                cx.assume(Assumption::NanPayloads);
                let products = cx.terms.products_in(op, &results);
                if attributes.has_rounding || attributes.is_approximate {
                    self.rounded.extend(products.iter().chain(&results));
                } else {
                    self.products.extend(products);
                    self.sums.push((op, operands.into()));
                }
            }
            Op::Load(_) => {
                self.inputs.extend(results.iter().enumerate().map(|(word, &value)| Input { point, word, value }))
            }
            _ => {}
        }
        self.values.extend(&results);
        results
    }

    fn merged(&mut self, _: &mut Context, value: Term, _: Condition) -> Term {
        self.values.push(value);
        value
    }

    fn header_value(&mut self, cx: &mut Context, run: &LoopRun, variable: &Variable) -> Term {
        let class = self.classes.get(&(run.key.clone(), variable.register)).copied().unwrap_or(0);
        let key = (run.number, class, variable.initial, variable.is_predicate);
        *self.headers.entry(key).or_insert_with(|| unknown_variable(cx, variable))
    }
}
