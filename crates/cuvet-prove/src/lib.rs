//! Proves that a kernel's SASS does what its PTX says, for every input: translation validation.
//!
//! One symbolic thread of the PTX leaves a trace of effects. One of the SASS must then carry out the same effects, on
//! the same conditions and with the same operands, in an order that differs only where that cannot be seen. Whatever
//! an effect returns is the same unknown in both. Loops are proved by induction where the levels go round in step, and
//! are otherwise unrolled. The prover never refutes: it gives hints, and the engine must show the difference.

mod attempt;
mod context;
mod effect;
mod graph;
mod induction;
mod matching;
mod outcome;
mod solver;
mod terms;
mod thread;
mod trace;
mod witness;

use attempt::Attempt;
use context::Context;
use cuvet_ir::Program;
pub use effect::Point;
use graph::Graph;
use outcome::{Assumption, Level, Mismatch, Obstacle};
pub use outcome::{Conclusion, Proof};
pub use solver::Solver;
pub use witness::Hint;

/// Terms are walked by recursion, and a long kernel makes deep ones.
const STACK_BYTES: usize = 1 << 30;
/// How many turns are unrolled: enough to go round, to enter a loop that has been unrolled four times, or just one.
const USUAL_TURNS: u32 = 2;
const MANY_TURNS: u32 = 4;
const FEW_TURNS: u32 = 1;

/// What a kernel's attributes say of its launches.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub max_threads: u32,
    pub block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
}

/// What each way of proving a kernel may take. Nothing in it depends on the machine.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// In z3's own units, of which a million take about half a second.
    work: u64,
    /// Steps on decision diagrams.
    steps: usize,
    /// Whether a bounded proof is worth more tries.
    wants_bounds: bool,
}

impl Budget {
    /// For a build or a check, which must stay quick.
    pub const QUICK: Budget = Budget { work: 600_000, steps: 150_000, wants_bounds: false };
    pub const FULL: Budget = Budget { work: 8_000_000, steps: 3_000_000, wants_bounds: true };
}

pub fn prove(ptx: &Program, sass: &Program, shape: Shape, budget: Budget, solver: &mut Solver) -> Proof {
    std::thread::scope(|scope| {
        let work = || {
            conclude(ptx, sass, shape, budget, solver)
                .unwrap_or_else(|obstacle| Proof::unknown(obstacle.describe(ptx, sass)))
        };
        match std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => Proof::unknown(format!("the prover could not start: {error}")),
        }
    })
}

struct Prover<'a> {
    graphs: [Graph<'a>; 2],
    shape: Shape,
    budget: Budget,
    solver: &'a mut Solver,
    hints: Vec<Hint>,
}

impl Prover<'_> {
    /// By induction if no number of turns is given.
    fn attempt(&mut self, turns: Option<u32>, work: u64) -> Result<Proof, Obstacle> {
        let [ptx, sass] = &self.graphs;
        let cx = &mut Context::new(self.solver, self.shape, sass.program.constant_bank.clone());
        cx.allow(work);
        cx.terms.logic.max_steps = self.budget.steps;
        let mut attempt = Attempt { cx, ptx, sass, hints: Vec::new() };
        let ending = match turns {
            None => attempt.by_induction().map(|()| Conclusion::Proved),
            Some(turns) => attempt.unrolled(turns, self.hints.is_empty()),
        };
        self.hints.append(&mut attempt.hints);
        let conclusion = if cx.terms.is_exhausted() { Err(Obstacle::TooLarge) } else { ending }?;
        let assumptions = conclusion.bounds().into_iter().chain(cx.assumptions.iter().map(Assumption::to_string));
        let is_complete = conclusion == Conclusion::Proved && !cx.assumptions.iter().any(Assumption::is_testable);
        Ok(Proof { assumptions: assumptions.collect(), conclusion, is_complete, hints: Vec::new() })
    }

    fn strongest(&mut self) -> Result<Proof, Obstacle> {
        let Budget { work, wants_bounds, .. } = self.budget;
        if self.graphs[0].loops().is_empty() {
            return self.attempt(Some(USUAL_TURNS), work);
        }
        let failure = match self.attempt(None, work) {
            Err(obstacle) => obstacle,
            proof => return proof,
        };
        match self.attempt(Some(USUAL_TURNS), work) {
            ending if !wants_bounds => ending,
            Ok(proof) if proof.conclusion == Conclusion::Proved => Ok(proof),
            Ok(proof) => Ok(self.attempt(Some(MANY_TURNS), work / 4).unwrap_or(proof)),
            Err(Obstacle::LongLoop) => Err(failure),
            // The loops are then not what is in the way.
            Err(obstacle) if obstacle.point().is_some_and(|point| Some(point) == failure.point()) => Err(obstacle),
            Err(obstacle) => self.attempt(Some(FEW_TURNS), work).map_err(|_| obstacle),
        }
    }
}

fn conclude(
    ptx: &Program,
    sass: &Program,
    shape: Shape,
    budget: Budget,
    solver: &mut Solver,
) -> Result<Proof, Obstacle> {
    let mut prover = Prover { graphs: [Graph::new(ptx)?, Graph::new(sass)?], shape, budget, solver, hints: Vec::new() };
    let proof = prover.strongest().unwrap_or_else(|obstacle| {
        Proof::unknown(match &prover.solver.failure {
            Some(failure) => format!("the solver, z3, does not answer: {failure}"),
            None => obstacle.describe(ptx, sass),
        })
    });
    Ok(Proof { hints: prover.hints, ..proof })
}
