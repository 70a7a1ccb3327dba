//! Walks back from a wrong store to the earliest PTX instruction whose value the other level contradicts.
//!
//! The levels share no registers, only lines: ptxas says which PTX line each SASS instruction is for, and a front end
//! says which source line each PTX instruction is for. A value is confirmed if the other level computes it at that
//! line, and contradicted if it computes only other values there. An instruction that was optimised away is neither.

use std::hash::{BuildHasher, RandomState};

use cuvet_engine::CodePoint;
use cuvet_ir::{InstrClass, Origin, ThreadId, ValueKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Pair;
use super::trace::{self, Operand, Place, Step, Write};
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
        let (thread, point) = (write.site.thread, write.site.stack[0]);
        let steps = trace::follow(&self.pair.replayer, self.ptx, thread);
        let end = steps.iter().position(|step| step.time == write.time)?;
        let data = self.ptx.kernel.instr(point).src[write.operand].reg();
        let stored = steps[end].inputs.iter().find(|input| Some(input.reg) == data).and_then(|input| input.from);
        let roots =
            stored.map_or_else(|| steps[end].inputs.iter().filter_map(|input| input.from).collect(), |root| vec![root]);
        let lead = self.examine(steps, thread, end, roots, stored);
        let suspect = if lead.is_contradicted { Some(lead.culprit) } else { stored };
        let earlier = suspect.filter(|_| hops > 0).and_then(|suspect| {
            let load = &lead.steps[suspect];
            let word = load.outputs.iter().position(|output| Some(output.reg) == data).unwrap_or(0) as u64;
            let place = Place { address: load.loads? + 4 * word, block: thread.block, time: load.time };
            self.by_write(trace::writes(&self.pair.replayer, self.ptx, place).last()?, hops - 1)
        });
        earlier.or(Some(lead))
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
        let standing = |step: &Step| {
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
            match standing(&steps[index]) {
                Some(true) if known_wrong != Some(index) => continue,
                Some(false) => earliest = Some(earliest.map_or(index, |earliest: usize| earliest.min(index))),
                _ => {}
            }
            pending.extend(steps[index].inputs.iter().filter_map(|input| input.from));
        }
        let culprit = earliest.unwrap_or(end);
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

fn is_predicate(code: &LoweredKernel, step: &Step, operand: &Operand) -> bool {
    trace::variable(code, step.site.stack[0], operand.reg).is_some_and(|variable| variable.kind == ValueKind::Predicate)
}
