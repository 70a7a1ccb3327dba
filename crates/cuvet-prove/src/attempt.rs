//! One way to prove a kernel: with its loops unrolled, or by induction over their turns.

use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::graph::Graph;
use crate::induction::{Alone, drop_wrong_steps, find_steps};
use crate::matching::{Guesses, Matcher};
use crate::solver::Effort;
use crate::terms::Condition;
use crate::thread::{LoopKey, Run, Strategy, Thread};
use crate::trace::Trace;
use crate::witness::{Hint, hints};
use crate::{Level, Obstacle};

/// How often the guesses about loops are corrected.
const MAX_ROUNDS: usize = 12;
/// How many more turns the SASS is unrolled for, since a loop may have been rotated.
const SPARE_TURNS: u32 = 2;

pub(crate) struct Attempt<'a, 'b> {
    pub(crate) cx: &'a mut Context<'b>,
    pub(crate) ptx: &'a Graph<'a>,
    pub(crate) sass: &'a Graph<'a>,
    pub(crate) hints: Vec<Hint>,
}

type Classes = FxHashMap<(LoopKey, u32), usize>;

/// Parts the variables that were taken to be the same and are not in the next turn. Gives whether there were any.
fn split_classes(run: &Run, classes: &mut Classes) -> bool {
    let mut has_split = false;
    for cycle in &run.loops {
        let open = || cycle.variables.iter().filter(|variable| variable.stepped.is_none());
        for variable in open() {
            has_split |= open().any(|other| other.value == variable.value && other.next != variable.next);
            let first_alike = open().find(|other| (other.value, other.next) == (variable.value, variable.next));
            classes.insert(
                (cycle.key.clone(), variable.register),
                first_alike.map_or(0, |other| other.register as usize + 1),
            );
        }
    }
    has_split
}

impl Attempt<'_, '_> {
    fn start(&mut self) {
        self.cx.terms.contractions.clear();
        self.cx.assumptions.clear();
    }

    /// Gives the PTX's run, which says whether any thread goes beyond the bounds.
    pub(crate) fn unrolled(&mut self, turns: u32, wants_hints: bool) -> Result<Run, Obstacle> {
        self.start();
        let (classes, guesses, strategy) =
            (Classes::default(), Guesses::default(), Strategy { turns, ..Strategy::default() });
        let mut trace = Trace::new(self.ptx, &classes);
        let ptx = Thread::run(self.cx, &mut trace, self.ptx, Level::Ptx, &strategy)?;
        let covered = self.cx.terms.logic.not(ptx.beyond_bounds);
        if self.cx.is_impossible(covered, Effort::Light) {
            return Err(Obstacle::LongLoop);
        }
        trace.allow_contractions(self.cx);
        let mut matcher = Matcher::new(self.cx, &trace, &ptx, &guesses);
        let strategy = Strategy { turns: turns + SPARE_TURNS, ..strategy };
        let ending = Thread::run(self.cx, &mut matcher, self.sass, Level::Sass, &strategy)
            .and_then(|sass| matcher.finish(self.cx, &sass));
        if let Err(obstacle) = &ending
            && wants_hints
        {
            self.cx.terms.contractions.clear();
            self.find_hints(&trace, obstacle.condition());
        }
        ending.map(|()| ptx)
    }

    /// For where the proof has failed, and for the effects that no sample reaches.
    fn find_hints(&mut self, trace: &Trace, failure: Option<Condition>) {
        const MAX_RARE: usize = 4;
        const WORK: u64 = 12_000_000;
        self.cx.allow(WORK);
        let mut rare: Vec<_> = trace.entries.iter().map(|entry| entry.effect.condition).collect();
        rare.retain(|&condition| self.cx.terms.logic.samples(condition) == 0);
        rare.dedup();
        for condition in failure.into_iter().chain(rare.into_iter().take(MAX_RARE)) {
            self.hints.extend(hints(self.cx, trace, condition));
        }
    }

    /// Unrolls the loops that end by themselves, and finds the induction variables of the others.
    pub(crate) fn plan(&mut self, level: Level) -> Result<Strategy, Obstacle> {
        self.start();
        let graph = if level == Level::Ptx { self.ptx } else { self.sass };
        let mut strategy = Strategy { turns: 1, ..Strategy::default() };
        loop {
            let run = match Thread::run(self.cx, &mut Alone, graph, level, &strategy) {
                Err(Obstacle::TooLarge)
                    if !self.cx.terms.is_exhausted() && strategy.inductive.len() < graph.headers().len() =>
                {
                    strategy.inductive = graph.headers();
                    continue;
                }
                run => run?,
            };
            if run.unfinished.is_empty() {
                find_steps(self.cx, &run, &mut strategy);
                return if run.recurses { Err(Obstacle::Recursion) } else { Ok(strategy) };
            }
            strategy.inductive.extend(run.unfinished);
        }
    }

    pub(crate) fn by_induction(&mut self, mut of_ptx: Strategy) -> Result<(), Obstacle> {
        let (mut of_sass, mut classes, mut guesses) = (self.plan(Level::Sass)?, Classes::default(), Guesses::default());
        for _ in 0..MAX_ROUNDS {
            self.start();
            let earlier_classes = classes.clone();
            let mut trace = Trace::new(self.ptx, &earlier_classes);
            let ptx = Thread::run(self.cx, &mut trace, self.ptx, Level::Ptx, &of_ptx)?;
            if drop_wrong_steps(self.cx, &ptx, &mut of_ptx) {
                continue;
            } else if ptx.beyond_bounds != Condition::FALSE {
                return Err(Obstacle::LongLoop);
            }
            let has_split = split_classes(&ptx, &mut classes);
            trace.allow_contractions(self.cx);
            let mut matcher = Matcher::new(self.cx, &trace, &ptx, &guesses);
            let sass = Thread::run(self.cx, &mut matcher, self.sass, Level::Sass, &of_sass)?;
            let (failed, has_dropped) =
                (matcher.failed_guesses(self.cx, &sass), drop_wrong_steps(self.cx, &sass, &mut of_sass));
            if !failed.was_used && !has_split && !has_dropped {
                return if ptx.loses_local || sass.loses_local {
                    Err(Obstacle::EscapingLocal)
                } else {
                    matcher.finish(self.cx, &sass)
                };
            }
            guesses.strike_off(failed);
        }
        Err(Obstacle::LongerLoop)
    }
}
