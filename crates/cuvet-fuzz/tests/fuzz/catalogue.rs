use std::fs;
use std::path::{Path, PathBuf};

use cuvet_fuzz::catalogue::{self, Entry};
use cuvet_fuzz::{Language, Mark, Outcome, Target};

use crate::{batch_runner, target};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn entries() -> Vec<Entry> {
    catalogue::read(&root().join("faults")).unwrap()
}

/// The entries that `wanted` picks, built as one module for each language, with the outcome and the verdict of each.
fn test<'a>(
    entries: &'a [Entry],
    target: &Target,
    wanted: impl Fn(&Entry) -> bool,
) -> Vec<(&'a Entry, Outcome, String)> {
    let (batch_runner, mut results) = (batch_runner(target), Vec::new());
    for language in [Language::Ptx, Language::Cuda] {
        let own: Vec<_> = entries.iter().filter(|entry| entry.sample.language == language && wanted(entry)).collect();
        let (outcomes, built) =
            batch_runner.test_and_keep(&Vec::from_iter(own.iter().map(|entry| &entry.sample))).unwrap();
        let harness = built.map(|built| built.load().unwrap());
        for (index, (entry, outcome)) in own.into_iter().zip(outcomes).enumerate() {
            let is_checked = outcome.expected().is_some() && entry.facts.target == *target;
            let report = is_checked.then(|| harness.as_ref().unwrap().check(&entry.sample.launch_as(index)).unwrap());
            results.push((entry, outcome, report.map(|report| report.verdict().to_string()).unwrap_or_default()));
        }
    }
    results
}

#[test]
fn each_fault_gets_its_verdict_and_the_memory_that_the_gpu_left() {
    let entries = entries();
    let mut targets: Vec<&Target> = entries.iter().map(|entry| &entry.facts.target).collect();
    targets.sort_by_key(|target| target.to_string());
    targets.dedup();
    for target in targets {
        for (Entry { name, facts, .. }, outcome, verdict) in
            test(&entries, target, |entry| entry.facts.target == *target)
        {
            let fault = outcome.fault().unwrap_or_else(|| panic!("{name}: {outcome:?}"));
            assert_eq!(fault.symptom, facts.symptom, "{name}");
            if facts.symptom.is_wrong_code() {
                assert_eq!(verdict, facts.symptom.verdict(), "{name}");
                assert_eq!(Some(hex::encode(&fault.actual)), facts.gpu_memory, "{name}");
            }
        }
    }
}

#[test]
fn old_and_new_versions_and_the_lowest_level_do_as_the_catalogue_says() {
    let (entries, unoptimised) = (entries(), Target { flags: vec!["-Xptxas=-O0".into()], ..target("nvcc@13.0") });
    for target in [target("nvcc@12.4"), target("nvcc@13.5"), unoptimised] {
        let mark = |entry: &Entry| entry.cells().into_iter().find(|cell| cell.target == target).map(|cell| cell.mark);
        let results = test(&entries, &target, |entry| mark(entry).is_some());
        assert!(results.iter().any(|(entry, ..)| mark(entry) == Some(Mark::Right)), "{target}");
        for (entry, outcome, _) in results {
            assert_eq!(Some(Mark::of(&outcome)), mark(entry), "{} with {target}", entry.name);
        }
    }
}

#[test]
fn the_page_is_current() {
    let (entries, read) = (entries(), |path| fs::read_to_string(root().join(path)).unwrap());
    assert!(entries.iter().all(|entry| !entry.facts.title.is_empty() && !entry.facts.description.is_empty()));
    assert!(
        catalogue::page(&read("faults/introduction.md"), &entries) == read("docs/reference/faults.md"),
        "run `cargo xtask faults page`"
    );
}
