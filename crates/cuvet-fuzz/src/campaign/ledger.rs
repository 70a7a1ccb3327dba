//! What the workers share: which programs come next, and which faults are known.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use cuvet_toolchain::{Family, write_whole};

use super::{Campaign, LARGEST_BATCH};
use crate::cause::Cause;
use crate::{Folder, Language, Result, Run, Sample};

/// At least one in so many programs that look like a known fault is reduced all the same.
const LONGEST_INTERVAL: u32 = 32;
const MAX_REASONS: usize = 50;

/// Programs to test, by their places in the shard.
pub(super) enum Batch {
    Fresh(Language, Range<u64>),
    /// Found faulty before an interruption.
    Suspects(Language, Vec<u64>),
}

/// How far a finding's shapes can be trusted to tell its programs.
#[derive(Clone, Copy)]
struct Trust {
    interval: u32,
    skipped: u32,
}

pub(super) struct Ledger {
    pub(super) folder: Folder,
    run: usize,
    unfinished: Vec<Batch>,
    programs_left: u64,
    programs_before: u64,
    /// Each language's share of the time, and what it has had.
    shares: BTreeMap<Language, (f64, Duration)>,
    trust: BTreeMap<usize, Trust>,
    started: Instant,
    seconds_before: f64,
    duration: Duration,
}

impl Ledger {
    pub(super) fn new(campaign: &Campaign, mut folder: Folder, family: Family, started: Instant) -> Self {
        let new = Run::new(campaign.target.clone(), campaign.seed, campaign.shard);
        let run = folder.runs.iter().position(|old| old.name() == new.name()).unwrap_or(folder.runs.len());
        folder.runs.extend((run == folder.runs.len()).then_some(new));
        // PTX goes ten times as fast, but says nothing of a front end, which is all that clang has of its own.
        let ptx_share = if family == Family::Nvcc { 3.0 } else { 0.25 };
        let shares = [(Language::Ptx, ptx_share), (Language::Cuda, 1.0)].into_iter();
        let shares = shares.filter(|(language, _)| campaign.language.is_none_or(|only| only == *language));
        let shares: BTreeMap<_, _> = shares.map(|(language, share)| (language, (share, Duration::ZERO))).collect();
        let mut unfinished = Vec::new();
        for &language in shares.keys() {
            let (open, suspects) = folder.runs[run].tally(language).unfinished();
            unfinished.extend(open.into_iter().map(|places| Batch::Fresh(language, places)));
            unfinished.extend((!suspects.is_empty()).then_some(Batch::Suspects(language, suspects)));
        }
        let (programs_before, seconds_before) = (folder.runs[run].programs(), folder.runs[run].seconds);
        let (programs_left, duration) = (campaign.programs.unwrap_or(u64::MAX), campaign.duration);
        let trust = BTreeMap::new();
        Self {
            folder,
            run,
            unfinished,
            programs_left,
            programs_before,
            shares,
            trust,
            started,
            seconds_before,
            duration,
        }
    }

    pub(super) fn run(&mut self) -> &mut Run {
        &mut self.folder.runs[self.run]
    }

    pub(super) fn is_over(&self) -> bool {
        self.started.elapsed() >= self.duration
    }

    pub(super) fn stop(&mut self) {
        self.duration = Duration::ZERO;
    }

    /// `None` unless `reserve`, or else two thirds of the whole time, is left.
    pub(super) fn next_batch(&mut self, reserve: Duration) -> Option<Batch> {
        if self.started.elapsed() >= self.duration - reserve.min(self.duration / 3 * 2) {
            return None;
        }
        self.unfinished.pop().or_else(|| {
            let had = |(share, time): &(f64, Duration)| time.as_secs_f64() / share;
            let (&language, _) = self.shares.iter().min_by(|a, b| had(a.1).total_cmp(&had(b.1)))?;
            // A large batch spreads the cost of starting the tools, but a short campaign has to end on time.
            let size = self.duration.as_secs().saturating_mul(20).clamp(80, LARGEST_BATCH);
            let count = self.programs_left.min(if language == Language::Ptx { size } else { size / 8 });
            self.programs_left -= count;
            (count > 0).then(|| Batch::Fresh(language, self.run().tally(language).hand_out(count)))
        })
    }

    pub(super) fn spend(&mut self, language: Language, time: Duration) {
        self.shares.entry(language).and_modify(|(_, had)| *had += time);
    }

    /// The known fault that a program which is only partly reduced has all the parts of.
    pub(super) fn lookalike(&self, cause: &Cause) -> Option<usize> {
        let findings = self.folder.findings.iter().enumerate().filter(|(_, finding)| finding.symptom == cause.symptom);
        let shapes = findings.flat_map(|(index, finding)| finding.guises.iter().map(move |shape| (index, shape)));
        let within = shapes.filter(|(_, shape)| shape.is_within(&cause.shape));
        within.max_by_key(|(_, shape)| shape.operations.len()).map(|(index, _)| index)
    }

    /// Whether this lookalike may be put down to the finding without being reduced.
    pub(super) fn may_skip(&mut self, finding: usize) -> bool {
        let trust = self.trust.entry(finding).or_insert(Trust { interval: 1, skipped: 0 });
        trust.skipped = (trust.skipped + 1) % trust.interval;
        trust.skipped > 0
    }

    /// A lookalike was reduced, and was or was not what it seemed.
    pub(super) fn review(&mut self, finding: usize, was_right: bool) {
        let change = |interval: u32| if was_right { LONGEST_INTERVAL.min(2 * interval) } else { interval.div_ceil(4) };
        self.trust.entry(finding).and_modify(|trust| trust.interval = change(trust.interval));
    }

    /// The first program for each reason is kept, so that the lack can be mended.
    pub(super) fn count_unchecked(&mut self, reason: &str, sample: &Sample) -> Result<()> {
        let (run, reason) = (self.run(), reason.split(" (operand").next().unwrap_or(reason));
        let is_kept = run.unchecked.len() < MAX_REASONS || run.unchecked.contains_key(reason);
        let count = run.unchecked.entry(if is_kept { reason } else { "other reasons" }.into()).or_default();
        *count += 1;
        if *count == 1 {
            let (number, arch) = (run.unchecked.len(), run.target.arch);
            let stem = self.folder.path().join("unchecked").join(format!("{}-{number}", self.run + 1));
            write_whole(
                &stem.with_extension(sample.language.extension()),
                format!("// {reason}\n{}", sample.file(arch)),
            )?;
            sample.launch.write(&stem.with_extension("json"))?;
        }
        Ok(())
    }

    pub(super) fn save(&mut self) -> Result<()> {
        self.run().seconds = self.seconds_before + self.started.elapsed().as_secs_f64();
        self.folder.save_runs()
    }

    pub(super) fn status(&self) -> String {
        let run = &self.folder.runs[self.run];
        let rate = (run.programs() - self.programs_before) as f64 / self.started.elapsed().as_secs_f64();
        let (programs, faulty, faults) = (run.programs(), run.faulty(), self.folder.findings.len());
        let unchecked = run.unchecked_programs();
        format!("programs: {programs} ({rate:.0} a second), faulty: {faulty}, unchecked: {unchecked}, faults: {faults}")
    }

    /// With how many programs were tested since the start.
    pub(super) fn close(mut self) -> Result<(Folder, u64)> {
        self.save()?;
        let programs = self.run().programs() - self.programs_before;
        Ok((self.folder, programs))
    }
}
