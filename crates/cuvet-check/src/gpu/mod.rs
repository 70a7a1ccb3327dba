//! The fourth level: each launch is run again on a real GPU, from the same memory, and held against the SASS level.

mod compare;
mod hardware;
mod parcel;
mod protocol;
mod worker;

use std::sync::Arc;

use cuvet_engine::{Overlay, View};
use cuvet_ir::Op;
use cuvet_report::{Finding, Gap, LevelStatus, Report, Severity, Stage};

use self::compare::{Comparison, difference, judge, threads_communicate};
use self::hardware::Observed;
pub use self::hardware::{Hardware, NoGpu};
use self::parcel::Parcel;
pub use self::worker::serve_gpu;
use crate::Specimen;
use crate::code::{Form, Runnable};
use crate::confirm::{Bench, Difference, Ran, Witness};

/// How often a launch that differs is run again, to see what varies.
const REPEATS: usize = 3;

fn uses(code: &Runnable, is_wanted: impl Fn(&Op) -> bool) -> bool {
    code.kernel.program().functions.iter().flat_map(|function| &function.code).any(|instr| is_wanted(&instr.op))
}

/// One launch that the other levels are done with.
pub(crate) struct Replay<'a> {
    pub(crate) hardware: &'a Hardware,
    pub(crate) bench: Bench<'a>,
    pub(crate) ptx: &'a Arc<Runnable>,
    /// An address in each allocation that the PTX level used.
    pub(crate) touched: &'a [u64],
}

impl Replay<'_> {
    /// `report` is the launch's own.
    pub(crate) fn examine(&self, report: &mut Report) {
        let job = self.bench.job;
        report.levels.gpu = self.compare(report).unwrap_or_else(|why| {
            let message = format!("{} was not run on the GPU: {why}", job.name());
            report.push(Finding::note(Stage::Gpu, "coverage", message).at(job.launch_location()));
            LevelStatus::Incomplete
        });
    }

    fn parcel(&self) -> Result<Parcel, String> {
        Parcel::new(self.bench.job.launch, self.ptx, View::Overlay(&Overlay::new(self.bench.snapshot)), self.touched)
    }

    /// The SASS level's run with each order of diverged threads, all of which must end well.
    fn rehearse<'b>(&'b self, sass: &'b Runnable) -> Result<Vec<(Bench<'b>, Witness<'b>)>, String> {
        let diverges = uses(sass, |op| matches!(op, Op::Converge(_)));
        let rehearsal = |late_branch_first| {
            let mut bench = self.bench;
            bench.schedule.late_branch_first = late_branch_first;
            let witness = bench.witness(sass).ok().filter(|witness| witness.trial.outcome.failure.is_none());
            Ok((bench, witness.ok_or("on its own it does not end well at the SASS level")?))
        };
        [false, true].into_iter().filter(|&late| !late || diverges).map(rehearsal).collect()
    }

    /// An error says why the launch was not sent.
    fn compare(&self, report: &mut Report) -> Result<LevelStatus, String> {
        let job = self.bench.job;
        let is_users_error = |finding: &Finding| (finding.stage, finding.severity) == (Stage::Source, Severity::Error);
        if report.levels.ptx == LevelStatus::Fails || report.findings.iter().any(is_users_error) {
            return Err("a launch with an error of its own is never sent".into());
        }
        let sass = job.code(Form::Sass).map_err(|why| why.to_string())?;
        let (parcel, rehearsals) = (self.parcel()?, self.rehearse(&sass)?);
        // Otherwise the rehearsal says nothing of what is sent, which might never end.
        if !self.parcel().is_ok_and(|again| again.contents == parcel.contents) {
            return Err("the host or another kernel is changing its memory".into());
        }
        let observed = self.hardware.run(&parcel)?;
        report.coverage.on_gpu = 1;
        let found: Vec<_> =
            rehearsals.iter().map(|(_, ours)| difference(&parcel, ours.trial.ran(), &observed)).collect();
        let blamed = report.findings.iter().position(|finding| finding.stage == Stage::Ptxas);
        if blamed.is_none() && found.iter().any(Difference::is_empty) {
            return Ok(LevelStatus::Ok);
        }

        let ptx = self.bench.witness(self.ptx).map_err(|reason| reason.to_string())?;
        let unsteady = self.unsteady(&parcel, &observed, &found[0]);
        let by_order = if threads_communicate(self.ptx) { &unsteady } else { &Difference::default() };
        let comparisons =
            rehearsals.iter().zip(found).map(|((bench, ours), found)| judge(bench, &ptx, ours, found, by_order));
        let closest =
            comparisons.min_by_key(|comparison| (!comparison.survivors.is_empty(), comparison.survivors.byte_count()));
        let Comparison { survivors, doubt, is_partial } = closest.expect("there is always a rehearsal");
        if is_partial {
            let message = format!(
                "the buffers of {} that depend on the order of its threads are not compared with the GPU's",
                job.name()
            );
            report.push(Finding::note(Stage::Gpu, "coverage", message).at(job.launch_location()));
        }
        if let Some(blamed) = blamed {
            let from_ptx =
                judge(&self.bench, &ptx, &ptx, difference(&parcel, ptx.trial.ran(), &observed), by_order).survivors;
            self.testify(&mut report.findings[blamed], survivors.is_empty(), from_ptx.is_empty());
        }
        if survivors.is_empty() {
            return Ok(LevelStatus::Ok);
        }
        if let Some(cause) = doubt {
            let why = format!("the SASS level and the GPU differ, and that may only be down to {cause}");
            report.push_gap(Gap::new(job.name(), why).at(job.launch_location()));
            return Ok(LevelStatus::Incomplete);
        }
        let mut finding = self.blame(&parcel, rehearsals[0].1.trial.ran(), &observed, &survivors);
        finding.notes.extend((!unsteady.is_empty()).then(|| "the GPU's result changes from run to run".into()));
        finding.notes.push(self.save_case().unwrap_or_else(|error| format!("the case could not be written: {error}")));
        report.push(finding);
        Ok(LevelStatus::Differs)
    }

    /// The bytes in which further runs on the GPU do not repeat `first`, if anything was `found`.
    fn unsteady(&self, parcel: &Parcel, first: &Observed, found: &Difference) -> Difference {
        let Observed::Finished { contents: first, .. } = first else { return Difference::default() };
        let mut bytes = Vec::new();
        for _ in (0..REPEATS).filter(|_| !found.is_empty()) {
            if let Ok(Observed::Finished { contents, .. }) = self.hardware.run(parcel) {
                let regions = parcel.request.regions.iter().zip(first.iter().zip(&contents));
                bytes.extend(regions.flat_map(|(region, (a, b))| compare::differing_bytes(region.start, a, b)));
            }
        }
        Difference::of_bytes(bytes)
    }

    /// Adds what the GPU shows to a finding against ptxas.
    fn testify(&self, finding: &mut Finding, agrees_with_sass: bool, agrees_with_ptx: bool) {
        let name = self.hardware.name();
        finding.notes.push(match (agrees_with_sass, agrees_with_ptx) {
            (true, false) => format!("confirmed on the {name}, which gives the same wrong result"),
            (false, false) => format!("confirmed on the {name}, which gives another wrong result"),
            (true, true) => format!("it did not show on the {name}, whose threads ran in another order"),
            (false, true) => {
                finding.severity = Severity::Warning;
                format!("the {name} gives the right result, so this may be cuvet's own error")
            }
        });
    }

    fn blame(&self, parcel: &Parcel, ours: Ran, observed: &Observed, wrong: &Difference) -> Finding {
        let job = self.bench.job;
        let message = format!("the {} disagrees with the SASS level on {}", self.hardware.name(), job.name());
        let detail = match (observed, wrong.bytes.first()) {
            (Observed::Failed(how), _) => format!("on the GPU it {how}"),
            (Observed::Finished { contents, .. }, Some(first)) => {
                let (regions, address) = (&parcel.request.regions, first.start & !3);
                let index = regions.partition_point(|region| region.end <= first.start);
                let byte = |at: u64| contents[index].get(at.wrapping_sub(regions[index].start) as usize).copied();
                let theirs =
                    u32::from_le_bytes(std::array::from_fn(|offset| byte(address + offset as u64).unwrap_or(0)));
                format!(
                    "the word at {address:#x} ends as {theirs:#x} on the GPU and {:#x} at the SASS level; {} in all",
                    ours.word(address),
                    crate::explain::count(wrong.byte_count(), "differing byte")
                )
            }
            _ => "it prints other text".into(),
        };
        Finding::error(Stage::Gpu, "gpu-differs", message)
            .at(job.launch_location())
            .with_note(format!("launch {}: {detail}", job.launch.number))
            .with_note("either ptxas's scheduling of the instructions is at fault, or cuvet's model of them is")
    }

    /// Stores the launch with its code, and says where.
    fn save_case(&self) -> Result<String, crate::StartError> {
        let (job, before) = (self.bench.job, Overlay::new(self.bench.snapshot));
        let specimen = Specimen::capture(job.launch, View::Overlay(&before), self.touched.iter().copied());
        let (path, code) = (specimen.keep(job.library.project.home())?, job.launch.module.code());
        std::fs::write(path.with_extension("cubin"), &code.cubin)?;
        if let [ptx] = &code.ptx[..] {
            std::fs::write(path.with_extension("ptx"), ptx)?;
        }
        Ok(format!("the case is in {}, with its code beside it; run it again with --replay", path.display()))
    }
}
