//! Reduces a program in a few rounds of many candidates each, since a round costs more than a candidate does.

mod edit;
mod swap;

use std::collections::VecDeque;

use self::edit::{Edit, Observed};
use crate::Program;
use crate::outcome::{Fault, Outcome};
use crate::program::dialect::{Flow, Plumbing};
use crate::program::template::Role;
use crate::program::{THREADS, WARP, number};

/// How many edits a round tries. A crash is looked for in each candidate apart, so there a round gains nothing.
const WIDTH: usize = 40;
const SLICES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Slice,
    Statements,
    Swaps,
    Threads,
    Done,
}

pub struct Reduction {
    best: Program,
    fault: Fault,
    observed: Observed,
    phase: Phase,
    untried: VecDeque<Edit>,
    /// Those that each kept the fault in the last round, and may do so together.
    promising: Vec<Edit>,
    has_improved: bool,
    /// The round that is out, each with its edit unless it has several.
    candidates: Vec<(Option<Edit>, Program)>,
    probe: Option<Program>,
    guise: Option<Program>,
}

impl Reduction {
    pub fn new(best: Program, fault: Fault) -> Self {
        let (observed, untried, promising, candidates, probe, guise) = Default::default();
        let phase = Phase::Slice;
        let mut new =
            Self { best, fault, observed, phase, untried, promising, has_improved: true, candidates, probe, guise };
        let layout = new.best.layout();
        let mut owners: Vec<u32> = new.fault.wrong_bytes().filter_map(|byte| layout.owner(byte)).collect();
        owners.sort_unstable();
        owners.dedup();
        for statement in owners.into_iter().take(SLICES) {
            new.untried.extend([true, false].map(|alone| Edit::KeepOutput { statement, alone }));
        }
        new
    }

    pub fn best(&self) -> &Program {
        &self.best
    }

    /// The smallest form that it had with only its own operations.
    pub(crate) fn guise(&self) -> &Program {
        self.guise.as_ref().unwrap_or(&self.best)
    }

    pub fn fault(&self) -> &Fault {
        &self.fault
    }

    /// The programs to test next, whose outcomes go to [`Self::learn`]. There are none once it is done.
    pub fn round(&mut self) -> Vec<&Program> {
        let is_wrong_code = self.fault.symptom.is_wrong_code();
        let first_wrong = self.fault.wrong_bytes().next().unwrap_or(0);
        self.observed.thread = self.best.threads.start + first_wrong / self.best.layout().row_bytes;
        let mut together = self.best.clone();
        for (index, edit) in std::mem::take(&mut self.promising).iter().enumerate() {
            let Some(edited) = edit.apply(&together, &self.observed) else { continue };
            together = edited;
            self.candidates.extend((index > 0).then(|| (None, together.clone())));
        }
        let width = if is_wrong_code { self.candidates.len() + WIDTH } else { 1 };
        while self.candidates.len() < width {
            match self.untried.pop_front() {
                Some(edit) => {
                    let is_new = |new: &Program| {
                        self.candidates.iter().all(|(_, old)| old.size() != new.size() || old.sample() != new.sample())
                    };
                    let candidate = edit.apply(&self.best, &self.observed).filter(is_new);
                    self.candidates.extend(candidate.map(|new| (Some(edit), new)));
                }
                // The first round is there for the probe, if for nothing else.
                None if self.candidates.is_empty()
                    && !(self.phase == Phase::Slice && is_wrong_code)
                    && self.refill() => {}
                None => break,
            }
        }
        let wants_probe = is_wrong_code && matches!(self.phase, Phase::Slice | Phase::Statements);
        self.probe = wants_probe.then(|| probed(&self.best));
        self.candidates.iter().map(|(_, program)| program).chain(&self.probe).collect()
    }

    /// False if nothing is left to try.
    fn refill(&mut self) -> bool {
        let has_improved = std::mem::take(&mut self.has_improved);
        (self.phase, self.untried) = match self.phase {
            Phase::Slice | Phase::Statements | Phase::Swaps if has_improved => {
                (Phase::Statements, Edit::all(&self.best).into())
            }
            Phase::Slice | Phase::Statements => {
                self.guise.get_or_insert_with(|| self.best.clone());
                (Phase::Swaps, swap::all(&self.best).into())
            }
            Phase::Swaps => {
                let thread = self.observed.thread;
                let works_together = self.best.statements().iter().any(|statement| statement.flow == Flow::Converged);
                let sizes = [1, 2, 4, WARP].into_iter().filter(|&size| size == WARP || !works_together);
                let ranges = sizes.map(|size| thread / size * size..thread / size * size + size);
                (Phase::Threads, ranges.map(Edit::Threads).collect())
            }
            Phase::Threads | Phase::Done => (Phase::Done, VecDeque::new()),
        };
        self.phase != Phase::Done
    }

    pub fn learn(&mut self, outcomes: &[Outcome]) {
        if let Some((probe, memory)) = self.probe.take().zip(outcomes.last().and_then(Outcome::expected)) {
            self.observe(&probe, memory);
        }
        // A new operation may bring a fault of its own, but that would hardly strike the same threads.
        let struck = if self.phase == Phase::Swaps { wrong_threads(&self.best, &self.fault) } else { 0 };
        let mut kept: Vec<_> = (self.candidates.drain(..).zip(outcomes))
            .filter_map(|((edit, program), outcome)| Some((edit, program, outcome.fault()?)))
            .filter(|(_, program, fault)| {
                fault.symptom == self.fault.symptom && struck & !wrong_threads(program, fault) == 0
            })
            .collect();
        kept.sort_by_cached_key(|(_, program, _)| program.size());
        if let Some((_, program, fault)) = kept.first() {
            (self.best, self.fault, self.has_improved) = (program.clone(), (*fault).clone(), true);
        }
        match self.phase {
            Phase::Slice => self.phase = Phase::Statements,
            Phase::Statements => {
                self.promising = kept.into_iter().skip(1).filter_map(|(edit, _, _)| edit).collect();
                self.promising.iter().rev().for_each(|edit| self.untried.push_front(edit.clone()));
            }
            Phase::Swaps if self.has_improved => self.untried.clear(),
            Phase::Swaps | Phase::Threads | Phase::Done => {}
        }
    }

    fn observe(&mut self, probe: &Program, memory: &[u8]) {
        let layout = probe.layout();
        for store in probe.statements().into_iter().filter(|statement| statement.is(Plumbing::Store)) {
            let Some((variable, offset)) = store.reads().next().zip(layout.offset(store.number)) else { continue };
            let value = |thread: usize| number(&memory[thread * layout.row_bytes + offset..][..variable.kind.bytes()]);
            self.observed.columns.insert(variable.number, (0..THREADS).map(value).collect());
        }
    }
}

/// A bit for each.
fn wrong_threads(program: &Program, fault: &Fault) -> u128 {
    let row_bytes = program.layout().row_bytes;
    fault.wrong_bytes().fold(0, |threads, byte| threads | 1 << (byte / row_bytes))
}

/// The program with every result stored as soon as it is made, and nothing else.
fn probed(program: &Program) -> Program {
    let mut probe = program.clone();
    probe.each_body(&mut |body| body.retain(|statement| !statement.is(Plumbing::Store)));
    // From the end, so that a nest is copied with the stores that are already in it.
    for number in program.statements().iter().rev().map(|statement| statement.number) {
        let Some(old) = probe.statements().into_iter().find(|old| old.number == number).cloned() else { continue };
        let stores: Vec<_> = old.variables(Role::Result).map(|result| probe.store(result)).collect();
        probe.replace(number, [old].into_iter().chain(stores).collect());
    }
    probe
}
