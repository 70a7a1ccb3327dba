//! Generates, checks, reduces and files, until the time is up.

mod ledger;
mod progress;
mod usage;
mod worker;

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use cuvet_toolchain::{Family, Home};
use parking_lot::Mutex;

use self::ledger::Ledger;
use self::progress::Progress;
pub use self::usage::Usage;
use self::worker::Worker;
use crate::survey::{Cell, survey};
use crate::{BatchRunner, Folder, Language, Result, Shard, Target};

/// How many new PTX kernels share a module.
pub const LARGEST_BATCH: u64 = 800;

#[derive(Clone, Debug)]
pub struct Campaign {
    pub out: PathBuf,
    pub target: Target,
    pub seed: u64,
    pub shard: Shard,
    /// Both, if it is `None`.
    pub language: Option<Language>,
    pub duration: Duration,
    /// How many new programs to test at most.
    pub programs: Option<u64>,
    pub threads: usize,
    /// Whether the faults are then tried with other versions, architectures and levels.
    pub surveys: bool,
}

/// A folder, and what one campaign in it did.
pub struct Summary {
    pub folder: Folder,
    pub programs: u64,
    pub usage: Usage,
}

impl Campaign {
    /// Goes on from where an earlier one with the same target, seed and shard stopped.
    pub fn run(&self, home: &Home) -> Result<Summary> {
        let batch_runner = BatchRunner::new(home, &self.target)?;
        batch_runner.try_out(self.language.unwrap_or(Language::Ptx))?;
        let (family, before, progress) =
            (batch_runner.toolchain().family(), Usage::so_far(), Progress::new(self.duration));
        let ledger = Mutex::new(Ledger::new(self, Folder::open(&self.out)?, family, Instant::now()));
        let work = || {
            let done = BatchRunner::new(home, &self.target)
                .and_then(|batch_runner| Worker::new(self, batch_runner, &ledger, &progress).run());
            done.inspect_err(|_| ledger.lock().stop())
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..self.threads).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|why| std::panic::resume_unwind(why)))
        })?;
        let (mut folder, programs) = ledger.into_inner().close()?;
        if self.surveys {
            progress.say("trying the faults with other versions, architectures and optimisation levels");
            self.survey(home, family, &mut folder)?;
        }
        progress.clear();
        folder.save_page()?;
        Ok(Summary { folder, programs, usage: Usage::so_far().since(before) })
    }

    fn survey(&self, home: &Home, family: Family, folder: &mut Folder) -> Result<()> {
        let mut targets = self.target.neighbours(home, family);
        targets.push(self.target.clone());
        let lacking = |target: &Target| -> Vec<usize> {
            let is_level = target.level_beyond(&self.target).is_some();
            let lacks = |&index: &usize| {
                let finding = &folder.findings[index];
                // A level is only of use as a workaround for the exhibit's own target.
                finding.cells.iter().all(|cell| cell.target != *target)
                    && (!is_level || finding.exhibit.target == self.target)
            };
            (0..folder.findings.len()).filter(lacks).collect()
        };
        let wanted: Vec<Vec<usize>> = targets.iter().map(lacking).collect();
        let samples =
            |indices: &Vec<usize>| indices.iter().map(|&index| &folder.findings[index].exhibit.sample).collect();
        let jobs: Vec<_> = targets.iter().cloned().zip(wanted.iter().map(samples)).collect();
        for ((target, indices), marks) in targets.iter().zip(&wanted).zip(survey(home, &jobs, self.threads)) {
            for (&index, mark) in indices.iter().zip(marks).filter(|(_, mark)| *mark != crate::Mark::Unchecked) {
                folder.findings[index].mark(Cell { target: target.clone(), mark });
            }
        }
        (0..folder.findings.len()).try_for_each(|index| folder.save_finding(index))
    }
}
