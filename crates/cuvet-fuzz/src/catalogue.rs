//! A folder of confirmed faults, one reduced case each, and its manual page.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use cuvet_check::SavedLaunch;
use cuvet_toolchain::{Arch, IoContext, write_whole};
use serde::{Deserialize, Serialize};

use crate::survey::workaround;
use crate::{Cell, Finding, Language, Mark, Result, Sample, Symptom, Target, store};

pub struct Entry {
    /// That of its folder.
    pub name: String,
    pub sample: Sample,
    pub facts: Facts,
}

/// `fault.json`.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub title: String,
    /// What the compiler makes of the case, and what comes of that.
    pub description: String,
    pub symptom: Symptom,
    /// With which the fault was confirmed.
    pub target: Target,
    /// The GPU that ran the case, for wrong code.
    pub gpu: Option<String>,
    /// The memory as that GPU left it, in hexadecimal.
    pub gpu_memory: Option<String>,
    pub right: Vec<Target>,
    pub wrong: Vec<Target>,
    pub crashes: Vec<Target>,
}

/// By name.
pub fn read(folder: &Path) -> Result<Vec<Entry>> {
    let paths = fs::read_dir(folder).cannot("read", folder)?.flatten().map(|entry| entry.path());
    let mut paths: Vec<PathBuf> = paths.filter(|path| path.is_dir()).collect();
    paths.sort();
    paths.iter().map(|path| Entry::read(path)).collect()
}

impl Entry {
    /// It has yet to be described, surveyed and run on a GPU.
    pub fn new(name: String, finding: Finding) -> Self {
        let (title, description, gpu, gpu_memory, right, wrong, crashes) = Default::default();
        let (symptom, target) = (finding.symptom, finding.exhibit.target);
        let facts = Facts { title, description, symptom, target, gpu, gpu_memory, right, wrong, crashes };
        Self { name, sample: finding.exhibit.sample, facts }
    }

    fn read(folder: &Path) -> Result<Self> {
        let language = if folder.join("case.cu").exists() { Language::Cuda } else { Language::Ptx };
        let path = folder.join("case").with_extension(language.extension());
        let text = fs::read_to_string(&path).cannot("read", &path)?;
        let kernel =
            if language == Language::Ptx { text.split_once("\n\n").map_or("", |parts| parts.1) } else { &text };
        Ok(Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into(),
            sample: Sample { language, kernel: kernel.into(), launch: SavedLaunch::read(&folder.join("launch.json"))? },
            facts: store::read_json(&folder.join("fault.json"))?,
        })
    }

    pub fn write(&self, catalogue: &Path) -> Result<()> {
        let folder = catalogue.join(&self.name);
        write_whole(&folder.join(self.file_name()), self.sample.file(self.facts.target.arch))?;
        self.sample.launch.write(&folder.join("launch.json"))?;
        store::write_json(&folder.join("fault.json"), &self.facts)
    }

    fn file_name(&self) -> String {
        format!("case.{}", self.sample.language.extension())
    }

    pub fn cells(&self) -> Vec<Cell> {
        let Facts { right, wrong, crashes, .. } = &self.facts;
        let marked = [(right, Mark::Right), (wrong, Mark::Wrong), (crashes, Mark::Crash)].into_iter();
        marked.flat_map(|(targets, mark)| targets.iter().map(move |own| Cell { target: own.clone(), mark })).collect()
    }

    pub fn add_cell(&mut self, Cell { target, mark }: Cell) {
        match mark {
            Mark::Right => self.facts.right.push(target),
            Mark::Wrong => self.facts.wrong.push(target),
            Mark::Crash => self.facts.crashes.push(target),
            Mark::Unchecked => {}
        }
    }

    /// The versions that fail for the confirmed architecture, as runs such as "12.6 to 13.2".
    fn versions(&self) -> String {
        let (found, mut cells) = (&self.facts.target, self.cells());
        cells.retain(|cell| (cell.target.arch, &cell.target.flags) == (found.arch, &found.flags));
        cells.sort_by_key(|cell| cell.target.release());
        let version = |cell: &Cell| cell.target.with.rsplit('@').next().unwrap_or_default().to_owned();
        let runs = cells.split(|cell| !cell.mark.is_faulty()).filter_map(|run| match run {
            [] => None,
            [only] => Some(version(only)),
            [first, .., last] => Some(format!("{} to {}", version(first), version(last))),
        });
        format!("{} {}", found.release().0, runs.collect::<Vec<_>>().join(", "))
    }

    /// Those that fail, or else those that are right, with the confirmed version.
    fn architectures(&self, are_faulty: bool) -> String {
        let (found, mut cells) = (&self.facts.target, self.cells());
        cells.retain(|cell| (&cell.target.with, &cell.target.flags) == (&found.with, &found.flags));
        let mut all: Vec<Arch> =
            cells.iter().filter(|cell| cell.mark.is_faulty() == are_faulty).map(|cell| cell.target.arch).collect();
        all.sort();
        all.iter().map(Arch::to_string).collect::<Vec<_>>().join(", ")
    }

    fn section(&self) -> String {
        let Facts { title, description, symptom, target, gpu, .. } = &self.facts;
        let (name, file, right) = (&self.name, self.file_name(), self.architectures(false));
        let right = if right.is_empty() { right } else { format!("; not {right}") };
        let witness = gpu.as_ref().map_or("the compiler alone".into(), |gpu| format!("an {gpu}"));
        let way = workaround(target, &self.cells()).unwrap_or("none is known but to avoid the construct".into());
        format!(
            "\n## {name}\n\n**{title}.** {description}\n\n\
             - Case: `faults/{name}/{file}`, with the verdict `{}`\n- Versions: {}\n- Architectures: {}{right}\n\
             - Confirmed: with {target}, by {witness}\n- Workaround: {way}\n",
            symptom.verdict(),
            self.versions(),
            self.architectures(true),
        )
    }
}

/// `introduction`, a table, and a section for each entry.
pub fn page(introduction: &str, entries: &[Entry]) -> String {
    let mut text = format!("{introduction}\n| fault | what goes wrong | versions |\n| --- | --- | --- |\n");
    for entry in entries {
        _ = writeln!(text, "| [{0}](#{0}) | {1} | {2} |", entry.name, entry.facts.title, entry.versions());
    }
    text + &entries.iter().map(Entry::section).collect::<String>()
}
