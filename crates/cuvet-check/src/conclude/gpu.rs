//! What the report says of a real GPU.

use cuvet_device::memory::{Overlay, View};
use cuvet_report::{Finding, LevelStatus, Rule, Stage};
use cuvet_toolchain::write_private;

use super::Writer;
use crate::blame::Blame;
use crate::evidence::Agreement;
use crate::gather::GpuRun;
use crate::saved_launch::SavedLaunch;

impl Writer<'_> {
    fn gpu_note(&mut self, message: String) {
        self.report.push(Finding::note(Stage::Gpu, Rule::Coverage, message).at(self.case.job.launch_location()));
    }

    pub(super) fn gpu_level(&mut self, blame: Blame) {
        let (job, name) = (self.case.job, self.case.job.name());
        let run = match &self.case.on_gpu {
            None => return,
            Some(Ok(run)) => run,
            Some(Err(why)) => {
                self.report.levels.gpu = LevelStatus::Incomplete;
                return self.gpu_note(format!("{name} was not run on the GPU: {why}"));
            }
        };
        self.report.coverage.on_gpu = 1;
        if self.case.evidence.sass_vs_gpu.as_ref().is_some_and(|comparison| !comparison.depends_on.is_empty()) {
            self.gpu_note(format!(
                "the buffers of {name} that depend on the order of its threads are not compared with the GPU's"
            ));
        }
        if !run.compares_text {
            self.gpu_note(format!("{name} prints more than a GPU keeps, so its text is not compared with the GPU's"));
        }
        self.report.levels.gpu = match blame {
            Blame::Inconclusive(doubt) => {
                self.report.push_gap(self.gap(doubt, "the SASS level and the GPU"));
                LevelStatus::Incomplete
            }
            Blame::Gpu => {
                let message = format!("the {} disagrees with the SASS level on {name}", run.name);
                let mut finding = Finding::error(Stage::Gpu, Rule::GpuDiffers, message)
                    .at(job.launch_location())
                    .with_note(format!("launch {}: {}", job.launch.number, run.detail))
                    .with_note(
                        "either ptxas's scheduling of the instructions is at fault, or cuvet's model of them is",
                    );
                finding.notes.extend(run.is_unsteady.then(|| "the GPU's result changes from run to run".into()));
                let saved =
                    self.save_case(run).unwrap_or_else(|error| format!("the case could not be written: {error}"));
                self.report.push(finding.with_note(saved));
                LevelStatus::Differs
            }
            _ => LevelStatus::Ok,
        };
    }

    /// What the GPU adds to a finding against ptxas.
    pub(super) fn gpu_testimony(&self) -> Option<String> {
        let GpuRun { name, agrees_with_ptx, .. } = self.case.on_gpu.as_ref()?.as_ref().ok()?;
        let agrees_with_sass = matches!(self.case.evidence.sass_vs_gpu.as_ref()?.agreement, Agreement::Same);
        Some(match (agrees_with_sass, (*agrees_with_ptx)?) {
            (true, false) => format!("confirmed on the {name}, which gives the same wrong result"),
            (false, false) => format!("confirmed on the {name}, which gives another wrong result"),
            (true, true) => format!("it did not show on the {name}, whose threads ran in another order"),
            (false, true) => format!("the {name} gives the right result, so this may be cuvet's own error"),
        })
    }

    /// Stores the launch with its code, and says where.
    fn save_case(&self, run: &GpuRun) -> cuvet_toolchain::Result<String> {
        let (job, before) = (self.case.job, Overlay::new(self.case.replayer.snapshot));
        let saved = SavedLaunch::capture(job.launch, View::Overlay(&before), run.touched.iter().copied());
        let (path, code) = (saved.keep(job.variants.project.home())?, job.launch.module.code());
        write_private(&path.with_extension("cubin"), &code.cubin)?;
        if let [ptx] = &code.ptx[..] {
            write_private(&path.with_extension("ptx"), ptx)?;
        }
        Ok(format!("the case is in {}, with its code beside it; run it again with --replay", path.display()))
    }
}
