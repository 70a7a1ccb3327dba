use cuvet_fuzz::{Language, Outcome, Program, ProofOutcome, Symptom};

use crate::{batch_runner, target};

#[test]
fn the_prover_finds_the_input_that_chance_has_missed() {
    let runner = batch_runner(&target("nvcc@13.0"));
    let programs = [1, 499].map(|seed| Program::generate(Language::Ptx, runner.arch(), seed));
    let samples = programs.each_ref().map(Program::sample);
    let chosen = Vec::from_iter(programs.iter().enumerate());
    let (outcomes, proofs) = runner.test_and_prove(&samples.each_ref(), &chosen).unwrap();
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Outcome::Right(_))));
    assert!(matches!(proofs[&0], ProofOutcome::Proved));
    let ProofOutcome::Refuted(hinted, fault) = &proofs[&1] else { panic!("it is not refuted") };
    let hinted = hinted.sample();
    assert_eq!((&hinted.kernel, &fault.symptom), (&samples[1].kernel, &Symptom::Ptxas));
    let (_, built) = runner.test_and_keep(&[&hinted]).unwrap();
    assert_eq!(built.unwrap().load().unwrap().check(&hinted.launch_as(0)).unwrap().verdict().to_string(), "ptxas");
}
