//! The prover, on the kernels of a module. Its hints become launches, and only the engine refutes.

use cuvet_check::{Harness, SavedLaunchError, Variant};
use cuvet_debuginfo::short_name;
use cuvet_prove::{Budget, Conclusion, Proof, Shape, Solver};
use cuvet_report::{Gap, ProofResult, Reason, Report, Stage, Verdict};
use cuvet_toolchain::Package;

use crate::{Exploration, Explored, explore};

/// The most threads that a block may have.
const MAX_THREADS: u32 = 1024;

/// `kernel` is a mangled name.
pub fn attempt_proof(harness: &Harness, kernel: &str, budget: Budget) -> Result<Proof, SavedLaunchError> {
    let unknown = |why: String| Ok(Proof::unknown(why));
    if harness.settings().is_out_of_time() {
        return unknown("the time ran out".into());
    }
    let (ptx, sass) = match (harness.code(kernel, Variant::Ptx)?, harness.code(kernel, Variant::Sass)?) {
        (Ok(ptx), Ok(sass)) => (ptx, sass),
        (Err(why), _) | (_, Err(why)) => return unknown(why.to_string()),
    };
    let facts = harness.module().cubin().kernel(kernel).ok_or_else(|| SavedLaunchError::no_such_kernel(kernel))?;
    let max_threads = facts.max_threads.map_or(MAX_THREADS, |bound| bound.into_iter().fold(1, u32::saturating_mul));
    let shape = Shape { max_threads, block: facts.required_threads, cluster: facts.cluster_dims };
    let home = harness.home().clone();
    let install = move || Package::named("z3").and_then(|package| package.install(&home));
    let solver =
        &mut Solver::new(move || install().map(|folder| folder.join("bin/z3")).map_err(|error| error.to_string()));
    Ok(cuvet_prove::prove(ptx.kernel.program(), sass.kernel.program(), shape, budget, solver))
}

/// The report has the kernel's proof, and a gap unless that is whole or is refuted.
pub(crate) fn prove_kernel(harness: &Harness, kernel: &str, how: &Exploration) -> Result<Explored, SavedLaunchError> {
    let how = Exploration { only_ptxas: true, examinations: 6, steps: 1_500_000, budget: Budget::FULL, ..how.clone() };
    let Explored { mut report, failing, proof } = explore(harness, kernel, &how)?;
    let (name, mut assumptions) = (short_name(kernel).to_string(), proof.assumptions.clone());
    let gap = |why: &str| {
        Some(Gap::new(Reason::Undecided, format!("that the SASS of `{name}` is right for every input"), why))
    };
    let (result, reason, gap) = match &proof.conclusion {
        _ if report.verdict() == Verdict::Fault(Stage::Ptxas) => {
            assumptions.clear();
            (ProofResult::Refuted, None, None)
        }
        Conclusion::Proved => (ProofResult::Proved, None, None),
        Conclusion::Bounded { .. } => {
            (ProofResult::Bounded, None, gap("its proof holds only within the bounds that are listed with it"))
        }
        Conclusion::Unknown(why) => (ProofResult::Unknown, Some(why.clone()), gap(why)),
    };
    // What else generated launches have shown is for `check` to tell.
    if result != ProofResult::Refuted {
        report = Report { gaps: gap.into_iter().collect(), ..Report::default() };
    }
    report.proofs =
        Some(vec![cuvet_report::Proof { kernel: name, symbol: kernel.into(), result, assumptions, reason }]);
    Ok(Explored { report, failing: failing.filter(|_| result == ProofResult::Refuted), proof })
}
