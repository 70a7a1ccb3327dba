use cuvet_fuzz::{Language, Outcome, Program, Sample, Target};
use cuvet_report::{Severity, Stage};
use cuvet_toolchain::Arch;

use crate::{batch_runner, target};

fn samples(language: Language, count: u64) -> Vec<Sample> {
    (0..count).map(|seed| Program::generate(language, Arch::SM_90, seed).sample()).collect()
}

/// The sanitizers find nothing, and whatever the quick comparison finds, the whole check finds too.
fn are_well_defined(language: Language, count: u64) {
    let (samples, batch_runner) = (samples(language, count), batch_runner(&target("nvcc@13.0")));
    let (outcomes, built) = batch_runner.test_and_keep(&Vec::from_iter(&samples)).unwrap();
    let harness = built.unwrap().load().unwrap();
    for (index, (sample, outcome)) in samples.iter().zip(outcomes).enumerate() {
        assert!(!matches!(outcome, Outcome::Unchecked(_)), "{outcome:?}\n{}", sample.kernel);
        let report = harness.check(&sample.launch_as(index)).unwrap();
        let ours =
            |finding: &&cuvet_report::Finding| finding.stage == Stage::Source && finding.severity != Severity::Note;
        assert_eq!(report.findings.iter().find(ours), None, "{}", sample.kernel);
        let verdict = outcome.fault().map_or("clean", |fault| fault.symptom.verdict());
        assert_eq!(report.verdict().to_string(), verdict, "{}", sample.kernel);
        assert_eq!(report.coverage.at_source_level, u64::from(language == Language::Cuda));
    }
}

#[test]
fn ptx_is_well_defined() {
    are_well_defined(Language::Ptx, 300);
}

#[test]
fn cuda_is_well_defined() {
    are_well_defined(Language::Cuda, 100);
}

/// Its instructions take operands from the constant banks, which those of sm_90 do not.
#[test]
fn ptx_for_an_old_architecture_can_be_checked() {
    let arch = Arch::new(75);
    let samples = Vec::from_iter((0..200).map(|seed| Program::generate(Language::Ptx, arch, seed).sample()));
    let outcomes = batch_runner(&Target { arch, ..target("nvcc@13.0") }).test(&Vec::from_iter(&samples)).unwrap();
    assert_eq!(outcomes.iter().find(|outcome| matches!(outcome, Outcome::Unchecked(_))), None);
}

#[test]
fn a_seed_gives_one_program_and_another_seed_another() {
    for language in [Language::Ptx, Language::Cuda] {
        let mut all = samples(language, 2000);
        assert_eq!(all[..50], samples(language, 50));
        all.sort_by(|a, b| a.kernel.cmp(&b.kernel));
        assert!(all.windows(2).all(|pair| pair[0].kernel != pair[1].kernel));
    }
}

#[test]
fn a_kernel_that_cannot_be_built_spoils_no_other() {
    let mut samples = samples(Language::Ptx, 9);
    samples[4].kernel = samples[4].kernel.replace("ret;", "nonsense;");
    let outcomes = batch_runner(&target("nvcc@13.0")).test(&Vec::from_iter(&samples)).unwrap();
    let unchecked: Vec<_> = (0..9).filter(|&index| outcomes[index].expected().is_none()).collect();
    assert_eq!(unchecked, [4]);
    assert!(matches!(&outcomes[4], Outcome::Unchecked(why) if why.contains("nonsense")), "{:?}", outcomes[4]);
}
