//! Walks back from a wrong store to the earliest PTX instruction whose value the other level contradicts.
//!
//! The levels share no registers, only lines: ptxas says which PTX line each SASS instruction is for, and a front end
//! says which source line each PTX instruction is for. A value is confirmed if the other level computes it at that
//! line, and contradicted if it computes only other values there. An instruction that was optimised away is neither.
//! Loads and shuffles are paired one by one, and a wrong value that one brings is followed to the thread that sent it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use cuvet_debuginfo::Owner;
use cuvet_engine::CodePoint;
use cuvet_ir::{InstrClass, Origin, ThreadId, ValueKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Pair;
use super::trace::{self, Operand, Place, Sender, Step, Write};
use crate::variants::LoweredKernel;

/// One thread at both levels.
pub(super) struct Lead {
    pub(super) steps: Vec<Step>,
    pub(super) other_steps: Vec<Step>,
    /// An index into `steps`.
    pub(super) culprit: usize,
    /// The step of the other level that stands for it.
    pub(super) counterpart: Option<usize>,
    /// It is a comparison, and the other level has the opposite answer.
    pub(super) is_inverted: bool,
    is_contradicted: bool,
}

pub(super) struct Search<'a> {
    pair: &'a Pair<'a>,
    /// The shipped PTX, which is one of the pair.
    pub(super) ptx: &'a LoweredKernel,
    pub(super) other: &'a LoweredKernel,
    ptx_lines: Option<Box<dyn Fn(u32) -> Option<u32>>>,
    hasher: RandomState,
}

impl<'a> Search<'a> {
    pub(super) fn new(pair: &'a Pair<'a>) -> Self {
        let (right, wrong) = (&*pair.right.code, &*pair.wrong.code);
        let (ptx, other) = if wrong.variant.is_sass() { (right, wrong) } else { (wrong, right) };
        let lines = other.variant.is_sass().then(|| pair.replayer.job.variants.ptx_lines(&ptx.name)).flatten();
        Search { pair, ptx, other, ptx_lines: lines.map(|lines| Box::new(lines) as _), hasher: RandomState::new() }
    }

    /// The line that both levels know an instruction by.
    fn line(&self, code: &LoweredKernel, point: CodePoint) -> Option<u64> {
        let &Origin { position, attributes, .. } = code.kernel.origin(point);
        match (self.other.variant.is_sass(), code.variant.is_sass()) {
            (true, true) if attributes.class == InstrClass::OperandFetch => None,
            (true, true) => self.ptx_lines.as_ref()?(position).map(u64::from),
            (true, false) => Some(position.into()),
            (false, _) => {
                let line = self.pair.replayer.job.variants.source_line(code, point)?;
                Some(self.hasher.hash_one((line.file.rsplit('/').next(), line.line)))
            }
        }
    }

    /// From the writes to a byte that ends up wrong.
    pub(super) fn by_address(&self, address: u64) -> Option<Lead> {
        let (replayer, place) = (&self.pair.replayer, Place { address, block: 0, time: u64::MAX });
        let limits = replayer.job.limits();
        let (ours, theirs) = (trace::writes(replayer, self.ptx, place), trace::writes(replayer, self.other, place));
        let known: FxHashSet<(ThreadId, u32)> = theirs.iter().map(|write| (write.site.thread, write.value)).collect();
        let unmatched = ours.iter().filter(|write| !known.contains(&(write.site.thread, write.value)));
        let is_atomic =
            |write: &&Write| matches!(self.ptx.kernel.instr(write.site.stack[0]).op, cuvet_ir::Op::Atomic(..));
        let suspects = unmatched.filter(is_atomic).take(limits.localize_writers as usize).chain(ours.last());
        let mut leads = suspects.filter_map(|write| self.by_write(write, limits.localize_hops));
        let first = leads.next()?;
        if first.is_contradicted { Some(first) } else { leads.find(|lead| lead.is_contradicted).or(Some(first)) }
    }

    /// From the first thing that a thread prints, or the last thing that it does.
    pub(super) fn by_thread(&self, thread: ThreadId) -> Option<Lead> {
        let steps = trace::follow(&self.pair.replayer, self.ptx, thread);
        let end = steps.iter().position(|step| step.prints).or(steps.len().checked_sub(1))?;
        // The arguments of printf, and the branches that led to a failure, are among all that came before.
        let is_effect = |step: &&Step| step.outputs.is_empty();
        let roots = steps[..=end]
            .iter()
            .filter(is_effect)
            .flat_map(|step| &step.inputs)
            .filter_map(|input| input.from)
            .collect();
        Some(self.examine(steps, thread, end, roots, None))
    }

    /// From all that a thread asks of the device runtime, and the branches on the way.
    pub(super) fn by_requests(&self, thread: ThreadId) -> Option<Lead> {
        let steps = trace::follow(&self.pair.replayer, self.ptx, thread);
        let end = steps.iter().rposition(|step| step.calls_runtime).or(steps.len().checked_sub(1))?;
        let effects = steps.iter().filter(|step| step.calls_runtime || step.outputs.is_empty());
        let roots = effects.flat_map(|step| &step.inputs).filter_map(|input| input.from).collect();
        Some(self.examine(steps, thread, end, roots, None))
    }

    fn by_write(&self, write: &Write, hops: u64) -> Option<Lead> {
        let steps = trace::follow(&self.pair.replayer, self.ptx, write.site.thread);
        let end = steps.iter().position(|step| step.time == write.time)?;
        Some(self.by_operand(steps, (end, write.site.stack[0]), write.operand, hops))
    }

    /// From a source word of the instruction at `point`, which is in the step at `end`.
    fn by_operand(&self, steps: Vec<Step>, (end, point): (usize, CodePoint), operand: usize, hops: u64) -> Lead {
        let (thread, data) = (steps[end].site.thread, self.ptx.kernel.instr(point).src[operand].reg());
        let sent = steps[end].inputs.iter().find(|input| Some(input.reg) == data).and_then(|input| input.from);
        let roots =
            sent.map_or_else(|| steps[end].inputs.iter().filter_map(|input| input.from).collect(), |root| vec![root]);
        let lead = self.examine(steps, thread, end, roots, sent);
        let suspect = if lead.is_contradicted { Some(lead.culprit) } else { sent };
        let earlier = suspect.filter(|_| hops > 0).and_then(|suspect| {
            let step = &lead.steps[suspect];
            match step.receives? {
                Sender::Memory(start) => {
                    let theirs = receptions(&lead.steps, &lead.other_steps).get(&suspect).copied();
                    let differing = theirs.and_then(|theirs| self.first_difference(step, &lead.other_steps[theirs]));
                    let word = differing.or_else(|| step.outputs.iter().position(|output| Some(output.reg) == data));
                    let place =
                        Place { address: start + 4 * word.unwrap_or(0) as u64, block: thread.block, time: step.time };
                    self.by_write(trace::writes(&self.pair.replayer, self.ptx, place).last()?, hops - 1)
                }
                Sender::Lane(sender) => {
                    let is_it = |other: &Step| other.site.stack == step.site.stack;
                    let turn = lead.steps[..suspect].iter().filter(|other| is_it(other)).count();
                    let steps = trace::follow(&self.pair.replayer, self.ptx, sender);
                    let end = (0..steps.len()).filter(|&index| is_it(&steps[index])).nth(turn)?;
                    let (point, operand) = trace::shuffled_operand_of(self.ptx, &steps[end])?;
                    Some(self.by_operand(steps, (end, point), operand, hops - 1))
                }
            }
        });
        earlier.unwrap_or(lead)
    }

    /// The first word in which two loads or shuffles bring different values.
    fn first_difference(&self, ours: &Step, theirs: &Step) -> Option<usize> {
        let bits = if self.ptx.kernel.origin(ours.site.stack[0]).attributes.is_16_bit { 0xffff } else { u32::MAX };
        let pairs = self.data(self.ptx, ours).into_iter().zip(self.data(self.other, theirs));
        pairs.into_iter().position(|(ours, theirs)| (ours ^ theirs) & bits != 0)
    }

    /// `known_wrong` may look confirmed by chance, as when two values are swapped.
    fn examine(
        &self,
        steps: Vec<Step>,
        thread: ThreadId,
        end: usize,
        mut pending: Vec<usize>,
        known_wrong: Option<usize>,
    ) -> Lead {
        let other_steps = trace::follow(&self.pair.replayer, self.other, thread);
        let mut theirs: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (index, step) in other_steps.iter().enumerate().filter(|(_, step)| !self.data(self.other, step).is_empty())
        {
            theirs.entry(self.line(self.other, step.site.stack[0]).unwrap_or(u64::MAX)).or_default().push(index);
        }
        let values = |indices: &[usize]| {
            indices.iter().flat_map(|&index| self.data(self.other, &other_steps[index])).collect::<FxHashSet<u32>>()
        };
        let by_line: FxHashMap<u64, FxHashSet<u32>> =
            theirs.iter().map(|(&line, indices)| (line, values(indices))).collect();
        let anywhere: FxHashSet<u32> = by_line.values().flatten().copied().collect();
        // `Some(true)` if confirmed, `Some(false)` if contradicted.
        let paired = receptions(&steps, &other_steps);
        let standing = |index: usize| {
            let step = &steps[index];
            if let Some(&theirs) = paired.get(&index) {
                return Some(self.first_difference(step, &other_steps[theirs]).is_none());
            }
            let (ours, there) = (
                self.data(self.ptx, step),
                self.line(self.ptx, step.site.stack[0]).and_then(|line| by_line.get(&line)),
            );
            let is_short = self.ptx.kernel.origin(step.site.stack[0]).attributes.is_16_bit;
            let is_at = |there: &FxHashSet<u32>, value: u32| {
                there.contains(&value) || is_short && there.iter().any(|&word| word & 0xffff == value)
            };
            let is_known = |&value: &u32| {
                there.is_some_and(|there| is_at(there, value))
                    || (256..0xffff_ff00).contains(&value) && anywhere.contains(&value)
            };
            let first = ours.first()?;
            if is_known(first) { Some(true) } else { there.map(|_| false) }
        };
        let (mut seen, mut earliest) = (FxHashSet::default(), None);
        while let Some(index) = pending.pop() {
            if !seen.insert(index) {
                continue;
            }
            match standing(index) {
                Some(true) if known_wrong != Some(index) => continue,
                Some(false) => earliest = Some(earliest.map_or(index, |earliest: usize| earliest.min(index))),
                _ => {}
            }
            pending.extend(steps[index].inputs.iter().filter_map(|input| input.from));
        }
        let culprit = earliest.unwrap_or(end);
        let culprit = self.users_unconfirmed(&steps, culprit, standing).unwrap_or(culprit);
        let line = self.line(self.ptx, steps[culprit].site.stack[0]);
        let at_line = |steps: &[Step], code| -> Vec<usize> {
            (0..steps.len())
                .filter(|&index| line.is_some() && self.line(code, steps[index].site.stack[0]) == line)
                .collect()
        };
        let (our_turns, their_turns) = (at_line(&steps, self.ptx), at_line(&other_steps, self.other));
        // The last of the instructions that stand for this execution of the line.
        let turn = our_turns.iter().position(|&index| index == culprit).unwrap_or(0) + 1;
        let counterpart =
            their_turns.get((turn * their_turns.len()).div_ceil(our_turns.len().max(1)).saturating_sub(1)).copied();
        let lead =
            Lead { steps, other_steps, culprit, counterpart, is_inverted: false, is_contradicted: earliest.is_some() };
        self.back_to_comparison(lead)
    }

    /// A library only carries on what the user's code hands it. So where its instruction is the first to be contradicted,
    /// the user's last one before it is the likelier culprit, if the other level has nothing to hold that against.
    fn users_unconfirmed(
        &self,
        steps: &[Step],
        culprit: usize,
        standing: impl Fn(usize) -> Option<bool>,
    ) -> Option<usize> {
        let variants = self.pair.replayer.job.variants;
        let is_users = |index: &usize| {
            let locations = variants.locations(self.ptx, &steps[*index].site);
            locations.first().is_some_and(|main| variants.owner(self.ptx, &main.file) == Owner::User)
        };
        let mut pending = BTreeSet::from([Some(culprit).filter(|index| steps[*index].receives.is_none())?]);
        while let Some(index) = pending.pop_last() {
            if is_users(&index) {
                return Some(index);
            }
            pending.extend(
                steps[index].inputs.iter().filter_map(|input| input.from).filter(|&from| standing(from).is_none()),
            );
        }
        None
    }

    /// Predicates cannot be matched, as ptxas negates them freely. But a selection that has the right arms and the
    /// wrong result shows that its comparison was wrong.
    fn back_to_comparison(&self, lead: Lead) -> Lead {
        let selection = &lead.steps[lead.culprit];
        let comparison = |code, step: &Step| {
            step.inputs.iter().find(|input| is_predicate(code, step, input)).and_then(|input| input.from)
        };
        let is_selection = self.ptx.kernel.origin(selection.site.stack[0]).attributes.class == InstrClass::Select;
        let Some(culprit) = comparison(self.ptx, selection).filter(|_| is_selection && lead.is_contradicted) else {
            return lead;
        };
        let counterpart =
            lead.counterpart.map(|index| comparison(self.other, &lead.other_steps[index]).unwrap_or(index));
        Lead { culprit, counterpart, is_inverted: true, ..lead }
    }

    /// The results of a step, other than predicates.
    pub(super) fn data(&self, code: &LoweredKernel, step: &Step) -> Vec<u32> {
        step.outputs.iter().filter(|output| !is_predicate(code, step, output)).map(|output| output.value).collect()
    }
}

/// Our steps that receive a value, each with theirs. Only senders from which both levels receive equally often count.
fn receptions(ours: &[Step], theirs: &[Step]) -> FxHashMap<usize, usize> {
    let mut by_sender: FxHashMap<Sender, [Vec<usize>; 2]> = FxHashMap::default();
    for (level, steps) in [ours, theirs].into_iter().enumerate() {
        for (index, step) in steps.iter().enumerate().filter(|(_, step)| !step.outputs.is_empty()) {
            step.receives.into_iter().for_each(|sender| by_sender.entry(sender).or_default()[level].push(index));
        }
    }
    let alike = by_sender.into_values().filter(|[ours, theirs]| ours.len() == theirs.len());
    alike.flat_map(|[ours, theirs]| ours.into_iter().zip(theirs)).collect()
}

fn is_predicate(code: &LoweredKernel, step: &Step, operand: &Operand) -> bool {
    trace::variable(code, step.site.stack[0], operand.reg).is_some_and(|variable| variable.kind == ValueKind::Predicate)
}
