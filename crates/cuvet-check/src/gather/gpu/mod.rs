//! The fourth level: each launch is run again on a real GPU, from the same memory, and held against the SASS level.

mod compare;

use std::sync::Arc;

use cuvet_device::memory::{Overlay, View};
use cuvet_gpu::{GpuLaunch, Hardware, Observed};
use cuvet_ir::Op;
use cuvet_report::Limit;

use self::compare::{difference, differing_bytes, mask, threads_communicate};
use super::Case;
use crate::blame::{Blame, Blames};
use crate::compare::{Difference, RunResult};
use crate::evidence::Agreement;
use crate::explain;
use crate::replay::{Replayer, VariantRun};
use crate::variants::{LoweredKernel, Variant};

/// What a report may have to say of a launch on a real GPU.
#[derive(Default)]
pub(crate) struct GpuRun {
    /// Such as "NVIDIA H100 80GB HBM3".
    pub(crate) name: String,
    /// An address in each allocation that the launch uses.
    pub(crate) touched: Vec<u64>,
    pub(crate) compares_text: bool,
    /// Asked only where ptxas is blamed.
    pub(crate) agrees_with_ptx: Option<bool>,
    pub(crate) is_unsteady: bool,
    /// The first thing that differs, as a clause.
    pub(crate) detail: String,
}

impl<'a> Case<'a> {
    /// `blames` are those of the other levels, and `touched` has an address in each allocation that the PTX used.
    pub(crate) fn run_on_gpu(&mut self, hardware: &Hardware, blames: &Blames, touched: &[u64]) {
        let has_error = !self.evidence.ptx_errors.is_empty() || self.evidence.ptx_failure.is_some();
        self.on_gpu = Some(match (blames.ptx, blames.sass) {
            (Blame::Source(_), _) | (_, Blame::Source(_)) => {
                Err("a launch with an error of its own is never sent".into())
            }
            _ if has_error => Err("a launch whose PTX has an error is never sent".into()),
            _ if blames.waits == Blame::Ptxas => Err("SASS that lacks a wait might never end, and is not sent".into()),
            _ if self.replayer.snapshot.has_external_writes() => {
                Err("it needs what the host or another stream wrote as it ran".into())
            }
            (_, sass) => self.compare_gpu(hardware, sass == Blame::Ptxas, touched),
        });
    }

    fn gpu_launch(&self, touched: &[u64]) -> Result<GpuLaunch, String> {
        let before = Overlay::new(self.replayer.snapshot);
        GpuLaunch::new(self.job.launch, self.ptx.kernel.program(), View::Overlay(&before), touched)
    }

    /// The SASS level's run with each order of diverged threads, all of which must end well.
    fn rehearse(&self, sass: &Arc<LoweredKernel>) -> Result<Vec<(Replayer<'a>, VariantRun<'a>)>, String> {
        let diverges = sass.kernel.program().uses(|op| matches!(op, Op::Converge(_)));
        let rehearsal = |late_branch_first| {
            let mut replayer = self.replayer;
            replayer.schedule.late_branch_first = late_branch_first;
            let run = replayer.run_variant(sass).ok().filter(|run| run.failure().is_none());
            Ok((replayer, run.ok_or("on its own it does not end well at the SASS level")?))
        };
        [false, true].into_iter().filter(|&late| !late || diverges).map(rehearsal).collect()
    }

    /// An error says why the launch was not sent.
    fn compare_gpu(&mut self, hardware: &Hardware, is_ptxas_blamed: bool, touched: &[u64]) -> Result<GpuRun, String> {
        let job = self.job;
        let sass = job.code(Variant::Sass).map_err(|why| why.to_string())?;
        let (launch, rehearsals) = (self.gpu_launch(touched)?, self.rehearse(&sass)?);
        // Otherwise the rehearsal says nothing of what is sent, which might never end.
        if !self.gpu_launch(touched).is_ok_and(|again| again.contents == launch.contents) {
            return Err("the host or another kernel is changing its memory".into());
        }
        let observed = hardware.run(&launch)?;
        let compares_text = self.real.outcome.printed.len() as u64 <= job.limits().gpu_printfs;
        if !compares_text {
            job.tally.reach(Limit::GpuPrintfs);
        }
        let mut run =
            GpuRun { name: hardware.name().into(), touched: touched.into(), compares_text, ..GpuRun::default() };
        let from_gpu = |ours: &VariantRun| difference(&launch, ours.result(), &observed, compares_text);
        let found: Vec<_> = rehearsals.iter().map(|(_, ours)| from_gpu(ours)).collect();
        if !is_ptxas_blamed && found.iter().any(Difference::is_empty) {
            self.evidence.sass_vs_gpu = Some(Agreement::Same.into());
            return Ok(run);
        }

        let ptx = self.replayer.run_variant(self.ptx).map_err(|reason| reason.to_string())?;
        let repeats = if found[0].is_empty() { 0 } else { job.limits().gpu_repeats };
        let unsteady = unsteady_bytes(hardware, &launch, &observed, repeats);
        let by_order = if threads_communicate(self.ptx) { &unsteady } else { &Difference::default() };
        let judgements =
            rehearsals.iter().zip(found).map(|((replayer, ours), found)| mask(replayer, [&ptx, ours], found, by_order));
        let closest = judgements.min_by_key(|one| (!one.unexplained.is_empty(), one.unexplained.byte_count()));
        let closest = closest.expect("there is always a rehearsal");
        run.agrees_with_ptx = is_ptxas_blamed
            .then(|| mask(&self.replayer, [&ptx, &ptx], from_gpu(&ptx), by_order).unexplained.is_empty());
        run.is_unsteady = !unsteady.is_empty();
        run.detail = first_difference(&launch, rehearsals[0].1.result(), &observed, &closest.unexplained);
        self.evidence.gpu_sides_with_ptx = run.agrees_with_ptx == Some(true) && !closest.unexplained.is_empty();
        self.evidence.sass_vs_gpu = Some((&closest).into());
        Ok(run)
    }
}

/// The bytes in which further runs on the GPU do not repeat `first`.
fn unsteady_bytes(hardware: &Hardware, launch: &GpuLaunch, first: &Observed, repeats: u64) -> Difference {
    let Observed::Finished { contents: first, .. } = first else { return Difference::default() };
    let mut bytes = Vec::new();
    for _ in 0..repeats {
        if let Ok(Observed::Finished { contents, .. }) = hardware.run(launch) {
            let regions = launch.regions().iter().zip(first.iter().zip(&contents));
            bytes.extend(regions.flat_map(|(region, (a, b))| differing_bytes(region.start, a, b)));
        }
    }
    Difference::of_bytes(bytes)
}

fn first_difference(launch: &GpuLaunch, ours: RunResult, observed: &Observed, wrong: &Difference) -> String {
    match (observed, wrong.bytes.first()) {
        (Observed::Failed(how), _) => format!("on the GPU it {how}"),
        (Observed::Finished { contents, .. }, Some(first)) => {
            let (regions, address) = (launch.regions(), first.start & !3);
            let index = regions.partition_point(|region| region.end <= first.start);
            let byte = |at: u64| contents[index].get(at.wrapping_sub(regions[index].start) as usize).copied();
            let theirs = u32::from_le_bytes(std::array::from_fn(|offset| byte(address + offset as u64).unwrap_or(0)));
            format!(
                "the word at {address:#x} ends as {theirs:#x} on the GPU and {:#x} at the SASS level; {} in all",
                ours.word(address),
                explain::count(wrong.byte_count(), "differing byte")
            )
        }
        _ => "it prints other text".into(),
    }
}
