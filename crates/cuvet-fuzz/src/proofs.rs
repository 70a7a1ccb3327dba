//! The prover, on programs that are right for their random input: it may know an input for which they are not.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cuvet_check::Harness;
use cuvet_inputs::{Budget, Conclusion, attempt_proof, hinted_bytes};

use crate::batch_runner::compare;
use crate::{Fault, Language, Outcome, Program, Result};

pub enum ProofOutcome {
    Proved,
    /// The program with an input for which the levels differ.
    Refuted(Box<Program>, Fault),
    Undecided,
}

/// By the index of the sample.
pub(crate) type Proofs = BTreeMap<usize, ProofOutcome>;

/// Whether the program at this place of a campaign goes to the prover. A proof costs some 16 tests of PTX or 3 of
/// CUDA, and gets a fifth of the time.
pub(crate) fn is_chosen(language: Language, place: u64) -> bool {
    place.is_multiple_of(if language == Language::Ptx { 64 } else { 12 })
}

/// The harness has the program's kernel at `index`.
pub(crate) fn attempt(harness: &Harness, program: &Program, index: usize, has_source: bool) -> Result<ProofOutcome> {
    let sample = program.sample();
    let launch = sample.launch_as(index);
    // A failure of the prover's must not end a campaign.
    let Ok(proof) = catch_unwind(AssertUnwindSafe(|| attempt_proof(harness, &launch.kernel, Budget::QUICK))) else {
        return Ok(ProofOutcome::Undecided);
    };
    let proof = proof?;
    for hint in &proof.hints {
        let mut rows = sample.rows().to_vec();
        let bytes = hinted_bytes(harness, &launch, hint, &|address| sample.place_in_rows(address).is_some())?;
        for (place, byte) in bytes.into_iter().filter_map(|(at, byte)| Some((sample.place_in_rows(at)?, byte))) {
            rows[place] = byte;
        }
        let hinted = program.with_rows(&rows);
        if let Outcome::Faulty(fault) = compare(harness, &hinted.sample().launch_as(index), has_source)? {
            return Ok(ProofOutcome::Refuted(hinted.into(), fault));
        }
    }
    Ok(if proof.conclusion == Conclusion::Proved { ProofOutcome::Proved } else { ProofOutcome::Undecided })
}
