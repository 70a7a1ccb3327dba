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
use crate::{Conclusion, Level, Obstacle};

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

    pub(crate) fn unrolled(&mut self, turns: u32, wants_hints: bool) -> Result<Conclusion, Obstacle> {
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
            && !self.cx.terms.is_exhausted()
        {
            self.cx.terms.contractions.clear();
            self.find_hints(&trace, obstacle.condition());
        }
        ending.map(|()| match ptx.beyond_bounds {
            Condition::FALSE => Conclusion::Proved,
            _ => Conclusion::Bounded { turns: (!ptx.unfinished.is_empty()).then_some(turns), recurses: ptx.recurses },
        })
    }

    /// For where the proof has failed, and for the effects that no sample reaches.
    fn find_hints(&mut self, trace: &Trace, failure: Option<Condition>) {
        const MAX_RARE: usize = 4;
        const WORK: u64 = 1_000_000;
        let work = self.cx.work_left().max(WORK);
        self.cx.allow(work);
        let mut rare: Vec<_> = trace.entries.iter().map(|entry| entry.effect.condition).collect();
        rare.retain(|&condition| self.cx.terms.logic.samples(condition) == 0);
        rare.dedup();
        for condition in failure.into_iter().chain(rare.into_iter().take(MAX_RARE)) {
            self.hints.extend(hints(self.cx, trace, condition));
        }
    }

    /// Unrolls the loops that end by themselves, and finds the induction variables of the others.
    fn plan(&mut self, level: Level, mut strategy: Strategy) -> Result<Strategy, Obstacle> {
        self.start();
        let graph = if level == Level::Ptx { self.ptx } else { self.sass };
        (strategy.turns, strategy.steps) = (1, FxHashMap::default());
        loop {
            let run = match Thread::run(self.cx, &mut Alone, graph, level, &strategy) {
                Err(Obstacle::TooLarge)
                    if !self.cx.terms.is_exhausted() && strategy.inductive.len() < graph.loops().len() =>
                {
                    strategy.inductive.extend(graph.loops().iter().map(|cycle| cycle.header));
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

    /// Where the levels part ways at a loop, that loop of the PTX is rotated, as ptxas may have done.
    pub(crate) fn by_induction(&mut self) -> Result<(), Obstacle> {
        let mut of_ptx = self.plan(Level::Ptx, Strategy::default())?;
        let of_sass = self.plan(Level::Sass, Strategy::default())?;
        loop {
            let Err((obstacle, header)) = self.in_step(of_ptx.clone(), of_sass.clone()) else { return Ok(()) };
            let Some(cycle) = self.ptx.loops().into_iter().find(|cycle| Some(cycle.header) == header) else {
                return Err(obstacle);
            };
            let tried = of_ptx.rotations.get(&cycle.header).copied();
            let Some(place) = self.ptx.rotations(cycle).into_iter().find(|&place| Some(place) > tried) else {
                return Err(obstacle);
            };
            of_ptx.rotations.insert(cycle.header, place);
            of_ptx = self.plan(Level::Ptx, of_ptx)?;
        }
    }

    /// A failure comes with the header of the PTX's loop that may be to blame.
    fn in_step(&mut self, mut of_ptx: Strategy, mut of_sass: Strategy) -> Result<(), (Obstacle, Option<usize>)> {
        let (mut classes, mut guesses) = (Classes::default(), Guesses::default());
        for _ in 0..MAX_ROUNDS {
            self.start();
            let earlier_classes = classes.clone();
            let mut trace = Trace::new(self.ptx, &earlier_classes);
            let ptx =
                Thread::run(self.cx, &mut trace, self.ptx, Level::Ptx, &of_ptx).map_err(|obstacle| (obstacle, None))?;
            if drop_wrong_steps(self.cx, &ptx, &mut of_ptx) {
                continue;
            } else if ptx.beyond_bounds != Condition::FALSE {
                return Err((Obstacle::LongLoop, None));
            }
            let has_split = split_classes(&ptx, &mut classes);
            trace.allow_contractions(self.cx);
            let mut matcher = Matcher::new(self.cx, &trace, &ptx, &guesses);
            let ending = Thread::run(self.cx, &mut matcher, self.sass, Level::Sass, &of_sass).and_then(|sass| {
                let (failed, has_dropped) =
                    (matcher.failed_guesses(self.cx, &sass), drop_wrong_steps(self.cx, &sass, &mut of_sass));
                match failed.was_used || has_split || has_dropped {
                    true => Ok(Some(failed)),
                    false if ptx.loses_local || sass.loses_local => Err(Obstacle::EscapingLocal),
                    false => matcher.finish(self.cx, &sass).map(|()| None),
                }
            });
            match ending {
                Ok(Some(failed)) => guesses.strike_off(failed),
                Ok(None) => return Ok(()),
                Err(obstacle) => {
                    let header = obstacle.condition().and_then(|astray| matcher.awaited_loop(self.cx, astray));
                    return Err((obstacle, header));
                }
            }
        }
        Err((Obstacle::LongerLoop, None))
    }
}
