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
use terms::Condition;
pub use witness::Hint;

/// Terms are walked by recursion, and a long kernel makes deep ones.
const STACK_BYTES: usize = 1 << 30;
/// How many turns are unrolled: enough to enter a loop that has been unrolled four times, or else just to go round.
const TURNS: [u32; 2] = [4, 2];

/// What a kernel's attributes say of its launches.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub max_threads: u32,
    pub block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
}

/// How much the solver may do for each way of proving a kernel, in its own units. A million take about 0.2 s.
#[derive(Clone, Copy, Debug)]
pub struct Budget(pub u64);

impl Budget {
    /// For a build or a check, which must stay quick.
    pub const QUICK: Budget = Budget(4_000_000);
    pub const FULL: Budget = Budget(100_000_000);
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

fn conclude(
    ptx: &Program,
    sass: &Program,
    shape: Shape,
    budget: Budget,
    solver: &mut Solver,
) -> Result<Proof, Obstacle> {
    let (graphs, mut hints) = ([Graph::new(ptx)?, Graph::new(sass)?], Vec::new());
    let mut reason = String::new();
    let has_loops = !graphs[0].headers().is_empty();
    for turns in has_loops.then_some(None).into_iter().chain(TURNS.map(Some)) {
        let cx = &mut Context::new(solver, shape);
        cx.allow(budget.0);
        let mut attempt = Attempt { cx, ptx: &graphs[0], sass: &graphs[1], hints: Vec::new() };
        let ending = match turns {
            None => match attempt.plan(Level::Ptx) {
                Ok(strategy) if strategy.inductive.is_empty() => continue,
                strategy => strategy.and_then(|strategy| attempt.by_induction(strategy)).map(|()| Conclusion::Proved),
            },
            Some(turns) => attempt.unrolled(turns, hints.is_empty()).map(|run| match run.beyond_bounds {
                Condition::FALSE => Conclusion::Proved,
                _ => {
                    Conclusion::Bounded { turns: (!run.unfinished.is_empty()).then_some(turns), recurses: run.recurses }
                }
            }),
        };
        hints.append(&mut attempt.hints);
        if std::env::var_os("CUVET_DEBUG").is_some() {
            eprintln!(
                "  {turns:?}: {:?} work {}",
                ending.as_ref().map_err(|it| it.describe(ptx, sass)),
                cx.solver_work()
            );
        }
        match if cx.terms.is_exhausted() { Err(Obstacle::TooLarge) } else { ending } {
            Ok(conclusion) => {
                let assumptions =
                    conclusion.bounds().into_iter().chain(cx.assumptions.iter().map(Assumption::to_string)).collect();
                return Ok(Proof { conclusion, assumptions, hints });
            }
            Err(Obstacle::LongLoop) if !reason.is_empty() => {}
            Err(obstacle) => reason = obstacle.describe(ptx, sass),
        }
        if let Some(failure) = cx.solver_failure() {
            reason = format!("the solver, z3, does not answer: {failure}");
            break;
        } else if !has_loops {
            break;
        }
    }
    Ok(Proof { conclusion: Conclusion::Unknown(reason), assumptions: Vec::new(), hints })
}
