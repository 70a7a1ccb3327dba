//! The fourth level: each launch is run again on a real GPU, from the same memory, and held against the SASS level.

mod compare;

use std::sync::Arc;

use cuvet_device::memory::{Overlay, View};
use cuvet_gpu::{GpuLaunch, Hardware, Observed};
use cuvet_ir::Op;
use cuvet_report::{Finding, Gap, LevelStatus, Reason, Report, Rule, Severity, Stage};

use self::compare::{Comparison, difference, judge, threads_communicate};
use crate::SavedLaunch;
use crate::compare::{Difference, RunResult};
use crate::replay::{Replayer, VariantRun};
use crate::variants::{LoweredKernel, Variant};

/// How often a launch that differs is run again, to see what varies.
const REPEATS: usize = 3;

/// One launch that the other levels are done with.
pub(crate) struct GpuLevel<'a> {
    pub(crate) hardware: &'a Hardware,
    pub(crate) replayer: Replayer<'a>,
    pub(crate) ptx: &'a Arc<LoweredKernel>,
    /// An address in each allocation that the PTX level used.
    pub(crate) touched: &'a [u64],
}

impl GpuLevel<'_> {
    /// `report` is the launch's own.
    pub(crate) fn examine(&self, report: &mut Report) {
        let job = self.replayer.job;
        report.levels.gpu = self.compare(report).unwrap_or_else(|why| {
            let message = format!("{} was not run on the GPU: {why}", job.name());
            report.push(Finding::note(Stage::Gpu, Rule::Coverage, message).at(job.launch_location()));
            LevelStatus::Incomplete
        });
    }

    fn gpu_launch(&self) -> Result<GpuLaunch, String> {
        GpuLaunch::new(
            self.replayer.job.launch,
            self.ptx.kernel.program(),
            View::Overlay(&Overlay::new(self.replayer.snapshot)),
            self.touched,
        )
    }

    /// The SASS level's run with each order of diverged threads, all of which must end well.
    fn rehearse<'b>(&'b self, sass: &'b LoweredKernel) -> Result<Vec<(Replayer<'b>, VariantRun<'b>)>, String> {
        let diverges = sass.kernel.program().uses(|op| matches!(op, Op::Converge(_)));
        let rehearsal = |late_branch_first| {
            let mut replayer = self.replayer;
            replayer.schedule.late_branch_first = late_branch_first;
            let run = replayer.run_variant(sass).ok().filter(|run| run.replay.outcome.failure.is_none());
            Ok((replayer, run.ok_or("on its own it does not end well at the SASS level")?))
        };
        [false, true].into_iter().filter(|&late| !late || diverges).map(rehearsal).collect()
    }

    /// An error says why the launch was not sent.
    fn compare(&self, report: &mut Report) -> Result<LevelStatus, String> {
        let job = self.replayer.job;
        let is_users_error = |finding: &Finding| (finding.stage, finding.severity) == (Stage::Source, Severity::Error);
        if report.levels.ptx == LevelStatus::Fails || report.findings.iter().any(is_users_error) {
            return Err("a launch with an error of its own is never sent".into());
        }
        let sass = job.code(Variant::Sass).map_err(|why| why.to_string())?;
        let (gpu_launch, rehearsals) = (self.gpu_launch()?, self.rehearse(&sass)?);
        // Otherwise the rehearsal says nothing of what is sent, which might never end.
        if !self.gpu_launch().is_ok_and(|again| again.contents == gpu_launch.contents) {
            return Err("the host or another kernel is changing its memory".into());
        }
        let observed = self.hardware.run(&gpu_launch)?;
        report.coverage.on_gpu = 1;
        let found: Vec<_> =
            rehearsals.iter().map(|(_, ours)| difference(&gpu_launch, ours.replay.result(), &observed)).collect();
        let blamed = report.findings.iter().position(|finding| finding.stage == Stage::Ptxas);
        if blamed.is_none() && found.iter().any(Difference::is_empty) {
            return Ok(LevelStatus::Ok);
        }

        let ptx = self.replayer.run_variant(self.ptx).map_err(|reason| reason.to_string())?;
        let unsteady = self.unsteady(&gpu_launch, &observed, &found[0]);
        let by_order = if threads_communicate(self.ptx) { &unsteady } else { &Difference::default() };
        let comparisons =
            rehearsals.iter().zip(found).map(|((replayer, ours), found)| judge(replayer, &ptx, ours, found, by_order));
        let closest = comparisons
            .min_by_key(|comparison| (!comparison.unexplained.is_empty(), comparison.unexplained.byte_count()));
        let Comparison { unexplained, doubt, is_partial } = closest.expect("there is always a rehearsal");
        if is_partial {
            let message = format!(
                "the buffers of {} that depend on the order of its threads are not compared with the GPU's",
                job.name()
            );
            report.push(Finding::note(Stage::Gpu, Rule::Coverage, message).at(job.launch_location()));
        }
        if let Some(blamed) = blamed {
            let from_ptx =
                judge(&self.replayer, &ptx, &ptx, difference(&gpu_launch, ptx.replay.result(), &observed), by_order)
                    .unexplained;
            self.testify(&mut report.findings[blamed], unexplained.is_empty(), from_ptx.is_empty());
        }
        if unexplained.is_empty() {
            return Ok(LevelStatus::Ok);
        }
        if let Some(cause) = doubt {
            let why = format!("the SASS level and the GPU differ, and that may only be down to {cause}");
            report.push_gap(Gap::new(Reason::Undecided, job.name(), why).at(job.launch_location()));
            return Ok(LevelStatus::Incomplete);
        }
        let mut finding = self.blame(&gpu_launch, rehearsals[0].1.replay.result(), &observed, &unexplained);
        finding.notes.extend((!unsteady.is_empty()).then(|| "the GPU's result changes from run to run".into()));
        finding.notes.push(self.save_case().unwrap_or_else(|error| format!("the case could not be written: {error}")));
        report.push(finding);
        Ok(LevelStatus::Differs)
    }

    /// The bytes in which further runs on the GPU do not repeat `first`, if anything was `found`.
    fn unsteady(&self, gpu_launch: &GpuLaunch, first: &Observed, found: &Difference) -> Difference {
        let Observed::Finished { contents: first, .. } = first else { return Difference::default() };
        let mut bytes = Vec::new();
        for _ in (0..REPEATS).filter(|_| !found.is_empty()) {
            if let Ok(Observed::Finished { contents, .. }) = self.hardware.run(gpu_launch) {
                let regions = gpu_launch.regions().iter().zip(first.iter().zip(&contents));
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

    fn blame(&self, gpu_launch: &GpuLaunch, ours: RunResult, observed: &Observed, wrong: &Difference) -> Finding {
        let job = self.replayer.job;
        let message = format!("the {} disagrees with the SASS level on {}", self.hardware.name(), job.name());
        let detail = match (observed, wrong.bytes.first()) {
            (Observed::Failed(how), _) => format!("on the GPU it {how}"),
            (Observed::Finished { contents, .. }, Some(first)) => {
                let (regions, address) = (gpu_launch.regions(), first.start & !3);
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
        Finding::error(Stage::Gpu, Rule::GpuDiffers, message)
            .at(job.launch_location())
            .with_note(format!("launch {}: {detail}", job.launch.number))
            .with_note("either ptxas's scheduling of the instructions is at fault, or cuvet's model of them is")
    }

    /// Stores the launch with its code, and says where.
    fn save_case(&self) -> Result<String, crate::StartError> {
        let (job, before) = (self.replayer.job, Overlay::new(self.replayer.snapshot));
        let saved_launch = SavedLaunch::capture(job.launch, View::Overlay(&before), self.touched.iter().copied());
        let (path, code) = (saved_launch.keep(job.variants.project.home())?, job.launch.module.code());
        std::fs::write(path.with_extension("cubin"), &code.cubin)?;
        if let [ptx] = &code.ptx[..] {
            std::fs::write(path.with_extension("ptx"), ptx)?;
        }
        Ok(format!("the case is in {}, with its code beside it; run it again with --replay", path.display()))
    }
}
