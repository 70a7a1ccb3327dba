//! All that a check found, and the verdict that follows.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use crate::{Architecture, Finding, Gap, Limit, Reason, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Clean,
    Inconclusive,
    /// The stage of the first error.
    #[serde(untagged)]
    Fault(Stage),
}

impl Verdict {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Clean => 0,
            Self::Fault(_) => 1,
            Self::Inconclusive => 3,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clean => formatter.write_str("clean"),
            Self::Inconclusive => formatter.write_str("inconclusive"),
            Self::Fault(stage) => stage.fmt(formatter),
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Counts of launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub seen: u64,
    /// At both the PTX and the SASS level, or as `sass_only`.
    pub checked: u64,
    /// Of kernels that an installed package ships with no PTX. The sanitizers have run on their SASS.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub sass_only: u64,
    pub at_source_level: u64,
    /// Too large for the source level, which ran some of their blocks.
    pub partly_at_source_level: u64,
    /// Run again on a real GPU.
    pub on_gpu: u64,
    /// Bytes, not launches: those in which two levels differed in a way that CUDA may allow.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub uncompared_bytes: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Counts of one kernel's launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelCoverage {
    pub seen: u64,
    /// Those of which something could not be checked.
    pub inconclusive: u64,
}

/// Counts of the files that were linted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileCoverage {
    pub seen: u64,
    pub parsed_whole: u64,
}

/// How a level fared. Later variants are worse, so `max` joins the results of two launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LevelStatus {
    #[default]
    NotRun,
    Ok,
    /// Some launch could not be run or compared at this level.
    Incomplete,
    /// Its result is not that of the level before.
    Differs,
    /// It met an error of its own.
    Fails,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    pub source: LevelStatus,
    pub ptx: LevelStatus,
    pub sass: LevelStatus,
    pub gpu: LevelStatus,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// In run order.
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    pub coverage: Coverage,
    /// By symbol, those that a program launched.
    pub kernels: BTreeMap<String, KernelCoverage>,
    pub levels: Levels,
    /// The program has given a math library work, which is checked even if no kernel is launched.
    pub uses_libraries: bool,
    /// Present if the report is about files that were read, and not about a run.
    pub files: Option<FileCoverage>,
    /// How many findings [`Self::silence`] took out.
    pub silenced: u64,
    /// By library, how many findings were taken for its idioms and left out.
    pub suppressed: BTreeMap<String, u64>,
    /// How often each limit was reached.
    pub limits: BTreeMap<Limit, u64>,
    /// The GPUs that were modelled, if it is about a check.
    pub architectures: Vec<Architecture>,
    pub targets: crate::Targets,
    /// Present if the report is about proofs, and not about a run.
    pub proofs: Option<Vec<crate::Proof>>,
}

impl Report {
    /// Adds a finding, or counts it if one with the same message and places is there.
    pub fn push(&mut self, finding: Finding) {
        match self.findings.iter_mut().find(|earlier| earlier.repeats(&finding)) {
            Some(earlier) => earlier.count = earlier.count.saturating_add(finding.count),
            None => self.findings.push(finding),
        }
    }

    /// Adds a gap, or counts it if the same one is there.
    pub fn push_gap(&mut self, gap: Gap) {
        match self.gaps.iter_mut().find(|earlier| (&earlier.what, &earlier.why) == (&gap.what, &gap.why)) {
            Some(earlier) => earlier.count = earlier.count.saturating_add(gap.count),
            None => self.gaps.push(gap),
        }
    }

    /// Adds the report of a later part of the run.
    pub fn absorb(&mut self, part: Report) {
        part.findings.into_iter().for_each(|finding| self.push(finding));
        part.gaps.into_iter().for_each(|gap| self.push_gap(gap));
        for (symbol, theirs) in part.kernels {
            let ours = self.kernels.entry(symbol).or_default();
            ours.seen += theirs.seen;
            ours.inconclusive += theirs.inconclusive;
        }
        part.suppressed.into_iter().for_each(|(library, count)| *self.suppressed.entry(library).or_default() += count);
        self.targets.absorb(part.targets);
        part.proofs.into_iter().for_each(|proofs| self.proofs.get_or_insert_default().extend(proofs));
        self.uses_libraries |= part.uses_libraries;
        part.limits.into_iter().for_each(|(limit, count)| *self.limits.entry(limit).or_default() += count);
        let (ours, theirs) = (&mut self.coverage, part.coverage);
        ours.seen += theirs.seen;
        ours.checked += theirs.checked;
        ours.sass_only += theirs.sass_only;
        ours.at_source_level += theirs.at_source_level;
        ours.partly_at_source_level += theirs.partly_at_source_level;
        ours.on_gpu += theirs.on_gpu;
        ours.uncompared_bytes += theirs.uncompared_bytes;
        let Levels { source, ptx, sass, gpu } = part.levels;
        self.levels = Levels {
            source: source.max(self.levels.source),
            ptx: ptx.max(self.levels.ptx),
            sass: sass.max(self.levels.sass),
            gpu: gpu.max(self.levels.gpu),
        };
    }

    pub fn verdict(&self) -> Verdict {
        match self.first_error() {
            Some(error) => Verdict::Fault(error.stage),
            None if self.all_gaps().is_empty() => Verdict::Clean,
            None => Verdict::Inconclusive,
        }
    }

    pub fn exit_status(&self) -> u8 {
        self.verdict().exit_status()
    }

    /// The recorded gaps; failing those and an error, any shortfall that the counts show.
    pub(crate) fn all_gaps(&self) -> Vec<Gap> {
        let Coverage { seen, checked, .. } = self.coverage;
        if !self.gaps.is_empty() || self.first_error().is_some() || self.files.is_some() || self.proofs.is_some() {
            self.gaps.clone()
        } else if seen == 0 && !self.uses_libraries {
            vec![Gap::new(Reason::NotRun, "the device code", "the program launched no kernel")]
        } else if checked < seen {
            vec![Gap::new(
                Reason::NotRun,
                format!("{} of {}", seen - checked, launches(seen)),
                "the PTX or the SASS level did not run",
            )]
        } else if [self.levels.ptx, self.levels.sass].contains(&LevelStatus::Differs) {
            vec![Gap::new(Reason::Undecided, "the compiler's work", "two levels differ, and no error tells why")]
        } else {
            Vec::new()
        }
    }

    fn first_error(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.is_error())
    }
}

pub(crate) fn launches(count: u64) -> String {
    format!("{count} launch{}", if count == 1 { "" } else { "es" })
}
