//! Keeps the catalogue of confirmed faults.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use cuvet_fuzz::catalogue::{self, Entry};
use cuvet_fuzz::{ARCHITECTURES, Cell, Folder, Target, survey};
use cuvet_toolchain::{Arch, Family, Home};

use crate::workspace_root;

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Take in a campaign's finding; then write its title and description in fault.json
    Add { campaign: PathBuf, finding: String, name: String },
    /// Try each case with the versions, architectures and levels that it has no result for
    Survey,
    /// Store what a GPU printed for the catalogue's part of `cargo xtask gpu-batch`
    Record { results: PathBuf },
    /// Only regenerate docs/reference/faults.md
    Page,
}

pub(crate) fn folder() -> PathBuf {
    workspace_root().join("faults")
}

impl Action {
    pub(crate) fn run(self) -> Result<()> {
        let mut entries = catalogue::read(&folder())?;
        match self {
            Self::Add { campaign, finding, name } => {
                ensure!(entries.iter().all(|entry| entry.name != name), "the catalogue has a `{name}` already");
                let found = Folder::read(&campaign)?.findings.into_iter().find(|own| own.name == finding);
                entries.push(Entry::new(name, found.with_context(|| format!("the campaign has no `{finding}`"))?));
                entries.sort_by(|a, b| a.name.cmp(&b.name));
            }
            Self::Survey => fill_in(&mut entries)?,
            Self::Record { results } => record(&mut entries, &fs::read_to_string(results)?)?,
            Self::Page => {}
        }
        entries.iter().try_for_each(|entry| entry.write(&folder()))?;
        let page = catalogue::page(&fs::read_to_string(folder().join("introduction.md"))?, &entries);
        Ok(fs::write(workspace_root().join("docs/reference/faults.md"), page)?)
    }
}

fn lacking(entry: &Entry) -> Vec<Target> {
    let (found, cells) = (&entry.facts.target, entry.cells());
    let family = if found.with.starts_with("clang") { Family::Clang } else { Family::Nvcc };
    let mut targets: Vec<Target> = found.versions(family).map(|(_, target)| target).collect();
    let others = ARCHITECTURES.into_iter().map(Arch::new).filter(|arch| *arch != found.arch);
    targets.extend(others.map(|arch| Target { arch, ..found.clone() }).chain(found.lower_levels(family)));
    targets.retain(|target| cells.iter().all(|cell| cell.target != *target));
    targets
}

fn fill_in(entries: &mut [Entry]) -> Result<()> {
    let mut wanted: Vec<(Target, Vec<usize>)> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        for target in lacking(entry) {
            match wanted.iter_mut().find(|(known, _)| *known == target) {
                Some((_, indices)) => indices.push(index),
                None => wanted.push((target, vec![index])),
            }
        }
    }
    let samples = |indices: &[usize]| indices.iter().map(|&index| &entries[index].sample).collect();
    let jobs: Vec<_> = wanted.iter().map(|(target, indices)| (target.clone(), samples(indices))).collect();
    let all_marks = survey(&Home::from_env()?, &jobs, rayon::current_num_threads());
    for ((target, indices), marks) in wanted.into_iter().zip(all_marks) {
        for (index, mark) in indices.into_iter().zip(marks) {
            entries[index].add_cell(Cell { target: target.clone(), mark });
        }
    }
    Ok(())
}

fn record(entries: &mut [Entry], results: &str) -> Result<()> {
    let gpu = results.lines().find_map(|line| line.strip_prefix("gpu ")).context("the results name no GPU")?;
    for entry in entries {
        let start = format!("confirmed faults/{} ", entry.name);
        if let Some(memory) = results.lines().find_map(|line| line.strip_prefix(&start)) {
            (entry.facts.gpu, entry.facts.gpu_memory) = (Some(gpu.into()), Some(memory.into()));
        }
    }
    Ok(())
}
