//! A campaign's folder: its runs, and its faults by cause.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use cuvet_toolchain::{IoContext, write_whole};
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::finding::{Exhibit, Finding};
use crate::survey::Cell;
use crate::{Error, Result, Run, Sample, Target, page, store};

const RUNS: &str = "campaign.json";
/// How many more reduced programs a finding keeps.
const MAX_OTHERS: usize = 12;

pub struct Folder {
    path: PathBuf,
    pub runs: Vec<Run>,
    /// In no order that means anything, but an index stays valid.
    pub findings: Vec<Finding>,
    _lock: Option<File>,
}

#[derive(Serialize, Deserialize)]
struct Runs<T> {
    runs: T,
}

impl Folder {
    /// One that exists, to look at.
    pub fn read(path: &Path) -> Result<Self> {
        if !path.join(RUNS).exists() {
            return Err(Error::Unsuitable(format!("{} holds no campaign: it has no {RUNS}", path.display())));
        }
        let (Runs { runs }, all) = (store::read_json(&path.join(RUNS))?, path.join("findings"));
        let entries = all.exists().then(|| fs::read_dir(&all)).transpose().cannot("read", &all)?;
        let mut folders: Vec<PathBuf> = entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        folders.sort();
        let findings = folders.iter().filter_map(|folder| Finding::read(folder).transpose()).collect::<Result<_>>()?;
        Ok(Self { path: path.into(), runs, findings, _lock: None })
    }

    /// To work in. It is made if it is missing.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let is_new = !path.join(RUNS).exists();
        if let Some(taken) = ["index.html", "findings"].into_iter().find(|name| is_new && path.join(name).exists()) {
            let why =
                format!("{} exists already, and is no campaign's; name another folder", path.join(taken).display());
            return Err(Error::Unsuitable(why));
        }
        let lock = store::lock(path)?;
        if !path.join(RUNS).exists() {
            store::write_json(&path.join(RUNS), Runs { runs: [(); 0] })?;
        }
        Ok(Self { _lock: Some(lock), ..Self::read(path)? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn save_runs(&self) -> Result<()> {
        store::write_json(&self.path.join(RUNS), Runs { runs: &self.runs })
    }

    pub(crate) fn save_finding(&self, index: usize) -> Result<()> {
        self.findings[index].write(&self.path.join("findings"))
    }

    pub(crate) fn save_page(&self) -> Result<()> {
        Ok(write_whole(&self.path.join("index.html"), page::write(&self.runs, &self.findings))?)
    }

    /// The finding that a reduced program belongs to.
    pub(crate) fn finding_for(&self, cause: &Cause) -> Option<usize> {
        let alike = || self.findings.iter().enumerate().filter(|(_, finding)| finding.symptom == cause.symptom);
        let exact = alike().find(|(_, finding)| finding.shape.operations == cause.shape.operations);
        let kin = || alike().find(|(_, finding)| finding.shape.is_kin(&cause.shape));
        exact.or_else(kin).map(|(index, _)| index)
    }

    /// Whether a program of this cause would be a new finding, or a plainer exhibit for an old one.
    pub(crate) fn wants(&self, cause: &Cause) -> bool {
        self.finding_for(cause)
            .is_none_or(|index| cause.shape.operations.len() < self.findings[index].operations().len())
    }

    /// Gives the finding's index.
    pub(crate) fn add_exhibit(&mut self, cause: Cause, exhibit: Exhibit) -> Result<usize> {
        let cell = Cell { target: exhibit.target.clone(), mark: cause.symptom.mark() };
        let index = match self.finding_for(&cause) {
            Some(index) if !self.wants(&cause) => {
                self.add_other(index, exhibit.target, exhibit.sample);
                return Ok(index);
            }
            Some(index) => {
                let finding = &mut self.findings[index];
                let old = std::mem::replace(&mut finding.exhibit, exhibit);
                finding.others.push((old.target, old.sample));
                finding.shape = cause.shape;
                index
            }
            None => {
                self.findings.push(Finding::new(self.name_for(&cause), cause, exhibit));
                self.findings.len() - 1
            }
        };
        self.findings[index].cells = vec![cell];
        self.save_finding(index).map(|()| index)
    }

    pub(crate) fn add_other(&mut self, index: usize, target: Target, sample: Sample) {
        let finding = &mut self.findings[index];
        finding.mark(Cell { target: target.clone(), mark: finding.symptom.mark() });
        let is_same = |other: &Sample| other.kernel == sample.kernel;
        let is_new = !is_same(&finding.exhibit.sample) && !finding.others.iter().any(|(_, other)| is_same(other));
        if finding.others.len() < MAX_OTHERS && is_new {
            finding.others.push((target, sample));
        }
    }

    pub(crate) fn count_hit(&mut self, index: usize, run: String) -> Result<()> {
        *self.findings[index].hits.entry(run).or_default() += 1;
        self.findings[index].write_record(&self.path.join("findings"))
    }

    fn name_for(&self, cause: &Cause) -> String {
        let operations = cause.shape.operations.iter().take(4).map(|word| &**word);
        let only_copies = cause.shape.operations.is_empty().then_some("copy");
        let words = [cause.symptom.verdict()].into_iter().chain(operations).chain(only_copies);
        // A merge reads the words from files.
        let safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '-' };
        let base: String = words.collect::<Vec<_>>().join("-").chars().take(100).map(safe).collect();
        let mut names = [base.clone()].into_iter().chain((2..).map(|number| format!("{base}-{number}")));
        names.find(|name| self.findings.iter().all(|finding| finding.name != *name)).unwrap_or_default()
    }

    /// Takes in the runs and findings of the folders at `paths`. Taking one in again changes nothing.
    pub fn merge(out: &Path, paths: &[PathBuf]) -> Result<Self> {
        let others = paths.iter().map(|path| Self::read(path)).collect::<Result<Vec<_>>>()?;
        let mut whole = Self::open(out)?;
        for other in others {
            for run in other.runs {
                match whole.runs.iter_mut().find(|own| own.name() == run.name()) {
                    Some(own) if own.programs() > run.programs() => {}
                    Some(own) => *own = run,
                    None => whole.runs.push(run),
                }
            }
            other.findings.into_iter().try_for_each(|finding| whole.absorb(finding))?;
        }
        whole.save_runs()?;
        whole.save_page().map(|()| whole)
    }

    fn absorb(&mut self, other: Finding) -> Result<()> {
        let Finding { symptom, exhibit, hits, cells, others, shape, guises, .. } = other;
        let sample = exhibit.sample.clone();
        let index = self.add_exhibit(Cause { symptom, shape }, exhibit)?;
        for (target, sample) in others {
            self.add_other(index, target, sample);
        }
        let own = &mut self.findings[index];
        own.guises.extend(guises);
        for (run, count) in hits {
            own.hits.entry(run).and_modify(|own| *own = count.max(*own)).or_insert(count);
        }
        // That one program is right somewhere says nothing of another.
        let is_exhibit = own.exhibit.sample == sample;
        cells.into_iter().filter(|cell| is_exhibit || cell.mark.is_faulty()).for_each(|cell| own.mark(cell));
        self.save_finding(index)
    }
}
