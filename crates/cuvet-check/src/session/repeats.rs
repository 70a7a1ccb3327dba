//! Launches that equal an earlier one in their code, their arguments and the bytes of the allocations that they touch.
//!
//! Benchmark loops are made of these. Such a launch has the same writes and the same findings, so it is not run.
//!
//! One that reads nothing which it writes needs no record but the versions of its allocations. Any other is recorded when its
//! code and arguments come again, and ever more rarely while its bytes keep changing. A record of a large allocation is
//! costly, so a few of its bytes are looked at first, to see whether it is worth making.

use std::sync::Arc;

use cuvet_device::memory::{Effects, Overlay, Snapshot, View};
use cuvet_engine::{Outcome, Schedule};
use cuvet_ir::Dim3;
use cuvet_report::{Report, Severity, Stage};
use cuvet_sanitize::{LaunchContext, Moment, Repeatable, Unwritten};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::job::Job;
use crate::variants::{LoweredKernel, Variant};
use crate::{explain, gather};

/// Hashing this many bytes costs about what a warp instruction does.
const BYTES_FOR_A_STEP: u64 = 64;
/// Below this, a record costs more than a run.
const FEWEST_STEPS: u64 = 256;
/// The table starts again when it has so many launches.
const MOST_KEYS: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    process: u32,
    device: usize,
    module: u64,
    kernel: Arc<str>,
    variant: Variant,
    shape: (Dim3, Dim3, Option<Dim3>),
    /// Dynamic shared memory, and the stack.
    bytes: [u32; 2],
    flags: [bool; 4],
    parameters: Vec<u8>,
}

pub(super) struct Record {
    pub(super) effects: Effects,
    is_alone: bool,
    /// If the launch was checked.
    checked: Option<(Report, Mutex<Repeatable>)>,
}

#[derive(Default)]
struct Entry {
    /// How often it has had to run.
    runs: u64,
    /// [`cuvet_device::memory::Memory::probe`] before its last run.
    probe: u64,
    record: Option<Arc<Record>>,
}

#[derive(Default)]
pub(super) struct Repeats(Mutex<FxHashMap<Key, Entry>>);

pub(super) enum Turn {
    Run,
    /// Run it through a snapshot, for [`Repeats::keep`].
    Record(Candidate),
    /// Only the record's effects are to be applied.
    Repeated(Arc<Record>),
}

impl Record {
    /// The report of a checked launch that equals this one, with its own races against other streams and the host.
    pub(super) fn check_order(&self, job: Job, ptx: &Arc<LoweredKernel>, threads: usize) -> Report {
        let (report, earlier) = self.checked.as_ref().expect("a checked launch has a key of its own");
        let (mut report, earlier) = (report.clone(), &mut *earlier.lock());
        if job.shadow.has_footprint_for(earlier, job.launch) {
            report.findings.extend(gather::with_context(job, ptx, |context| job.shadow.repeat(context, earlier)));
            return report;
        }
        // Which launches need a footprint is a matter of timing, so getting one must change nothing else in the report.
        let (snapshot, start) = (Snapshot::new(&job.launch.memory), Moment::now());
        let (aside, schedule) = (Overlay::new(&snapshot), Schedule { threads, ..Schedule::default() });
        let (ending, _, suspicions) = gather::run_with_fast_pass(job, ptx, View::Overlay(&aside), &schedule, None);
        match ending {
            Ok(_) => *earlier = suspicions.repeatable(start),
            Err(reason) => report.push_gap(explain::unfinished(job, ptx, "the PTX", &reason)),
        }
        let settle = |context: &LaunchContext| job.shadow.settle(context, suspicions, &Unwritten::default());
        report.findings.extend(gather::with_context(job, ptx, settle));
        job.tally.take().gaps.into_iter().for_each(|gap| report.push_gap(gap));
        report
    }
}

/// A launch that may come again.
pub(super) struct Candidate {
    key: Key,
    /// Whether it is worth the snapshot's pages, and a digest of its bytes.
    pub(super) is_due: bool,
    may_be_fixed_point: bool,
    fixed_point: Option<Effects>,
}

impl Candidate {
    /// To be called before anything else reads through the snapshot.
    pub(super) fn after_run(self, snapshot: &Snapshot) -> Self {
        Self { fixed_point: self.may_be_fixed_point.then(|| snapshot.fixed_point()).flatten(), ..self }
    }

    pub(super) fn is_worth_keeping(&self) -> bool {
        self.is_due || self.fixed_point.is_some()
    }
}

impl Repeats {
    pub(super) fn turn(&self, job: Job, code: &LoweredKernel, is_checked: bool) -> Turn {
        let launch = job.launch;
        if !code.is_self_contained || launch.memory.heaps().is_some() {
            return Turn::Run;
        }
        let key = Key {
            process: launch.process,
            device: launch.memory.device(),
            module: launch.module.id(),
            kernel: launch.kernel.clone(),
            variant: code.variant,
            shape: (launch.grid, launch.block, launch.cluster),
            bytes: [launch.dynamic_shared_bytes, launch.limits.stack_bytes],
            flags: [launch.cooperative, launch.may_start_early, launch.has_other_streams, is_checked],
            parameters: launch.parameters.clone(),
        };
        let record = self.0.lock().get(&key).and_then(|entry| entry.record.clone());
        let holds = |record: &Arc<Record>| {
            record.checked.as_ref().is_none_or(|(_, earlier)| earlier.lock().is_current())
                && record.effects.applies(&launch.memory, record.is_alone)
        };
        if let Some(record) = record.filter(holds) {
            return Turn::Repeated(record);
        }
        let mut entries = self.0.lock();
        if entries.len() >= MOST_KEYS {
            entries.clear();
        }
        let entry = entries.entry(key.clone()).or_default();
        (entry.runs, entry.record) = (entry.runs + 1, None);
        let is_turn = |runs: u64| runs == 3 || runs > 1 && runs.is_power_of_two();
        let mut is_due = is_turn(entry.runs);
        if is_due || is_turn(entry.runs + 1) {
            let probe =
                launch.memory.probe(launch.parameters.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
            is_due &= std::mem::replace(&mut entry.probe, probe) == probe;
        }
        let may_be_fixed_point = !code.updates_memory && !launch.has_other_streams;
        match is_due || may_be_fixed_point {
            true => Turn::Record(Candidate { key, is_due, may_be_fixed_point, fixed_point: None }),
            false => Turn::Run,
        }
    }

    /// Records a launch that has run through `snapshot`, if it has done nothing but read and write memory.
    pub(super) fn keep(
        &self,
        Candidate { key, is_due, fixed_point, .. }: Candidate,
        (job, code): (Job, &LoweredKernel),
        (snapshot, outcome): (&Snapshot, &Outcome),
        checked: Option<(Report, Repeatable)>,
    ) {
        let is_plain = outcome.failure.is_none() && outcome.printed.is_empty() && outcome.steps >= FEWEST_STEPS;
        let is_settled = |(report, earlier): &(Report, Repeatable)| {
            report.findings.iter().all(|finding| finding.severity == Severity::Note || finding.stage == Stage::Source)
                && report.gaps.is_empty()
                && earlier.is_current()
        };
        if !is_plain || !checked.as_ref().is_none_or(is_settled) {
            return;
        }
        let room = job.limits().repeated_bytes;
        let recorded = is_due.then(|| snapshot.effects(outcome.steps.saturating_mul(BYTES_FOR_A_STEP), room)).flatten();
        let Some(effects) = recorded.or(fixed_point) else { return };
        // Beside other streams or the host, a changed page may hold their writes too, and a kernel may wait for them.
        let is_alone = !job.launch.has_other_streams && !effects.has_host_memory();
        if !is_alone && (effects.changed_bytes() > 0 || code.kernel.communicates()) {
            return;
        }
        let mut entries = self.0.lock();
        let kept = entries.values().filter_map(|entry| Some(entry.record.as_ref()?.effects.changed_bytes()));
        if effects.changed_bytes() > 0 && kept.sum::<u64>() + effects.changed_bytes() > room {
            entries.values_mut().for_each(|entry| entry.record = None);
        }
        let checked = checked.map(|(report, repeatable)| (report, Mutex::new(repeatable)));
        entries.entry(key).or_default().record = Some(Arc::new(Record { effects, is_alone, checked }));
    }
}
