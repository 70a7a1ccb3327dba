//! The source level: unoptimised builds, where every access and every piece of arithmetic still exists.

use std::sync::Arc;

use cuvet_engine::Sample;
use cuvet_report::{Finding, Gap, LevelStatus, Reason, Rule, Stage};
use cuvet_toolchain::{Compiler, Family, Project, PtxBuild, ReferenceBuild};

use super::budget::{Budget, Share};
use super::{Case, Task, add_once, sanitizers};
use crate::compare::Difference;
use crate::explain;
use crate::replay::{Replayer, VariantRun};
use crate::variants::{LoweredKernel, Unavailable, Variant};

pub(super) const CLANG: ReferenceBuild = ReferenceBuild(Compiler::PinnedClang, PtxBuild::Checked);
pub(super) const NVCC: ReferenceBuild = ReferenceBuild(Compiler::PinnedNvcc, PtxBuild::Unoptimised);

/// The side builds that nearly every run needs.
pub(super) fn usual_references(project: &Project, task: Task) -> Vec<ReferenceBuild> {
    match project.family().filter(|_| project.makes_program()) {
        None => Vec::new(),
        Some(Family::Clang) if task == Task::Check => vec![ReferenceBuild::SOURCE, CLANG, NVCC],
        Some(_) => vec![ReferenceBuild::SOURCE, CLANG],
    }
}

impl Case<'_> {
    pub(super) fn check_source(&mut self, budget: &Budget) {
        let job = self.job;
        let is_suspect = self.task == Task::Check && (self.has_source_error() || self.real.outcome.failure.is_some());
        let Some(share) = budget.grant(job.launch, self.real.outcome.steps, is_suspect) else { return };
        let mut replayer = self.replayer;
        match share {
            Share::Whole => {}
            Share::Sample(clusters) => {
                replayer.schedule.sample = Some(Sample { clusters, is_spread: !self.ptx.kernel.polls() })
            }
            Share::Start => replayer.schedule.step_limit = Budget::START_STEPS,
        }
        let source = match job.code(Variant::SOURCE) {
            Ok(source) => source,
            Err(why) => {
                // The shipped code still shows some unwritten variables.
                sanitizers::trace(&replayer, self.ptx)
                    .1
                    .findings
                    .into_iter()
                    .for_each(|finding| add_once(self.report, finding));
                return self.lose_source_level(&why);
            }
        };
        // An error that the PTX has and the source has not may be the front end's.
        let is_disowned = self.task == Task::Check
            && share == Share::Whole
            && self.has_source_error()
            && self.is_only_in_ptx(&replayer, &source);
        self.has_errors_only_in_ptx = is_disowned;
        let in_ptx = if is_disowned { std::mem::take(&mut self.report.findings) } else { Vec::new() };
        self.examine_source(replayer, share, &source);
        if let Some(error) = in_ptx.first().filter(|_| self.report.exit_status() != 1 && self.report.gaps.is_empty()) {
            let why = format!("its PTX has an error that its unoptimised build has not ({})", error.message);
            self.report.push_gap(Gap::new(Reason::Undecided, job.name(), why).at(error.locations.first().cloned()));
        }
    }

    fn is_only_in_ptx(&self, replayer: &Replayer, source: &Arc<LoweredKernel>) -> bool {
        sanitizers::faultless_run(replayer, source)
            .is_some_and(|replay| !Difference::between(replay.result(), self.real).is_empty())
    }

    fn examine_source(&mut self, replayer: Replayer, share: Share, source: &Arc<LoweredKernel>) {
        let job = self.job;
        self.report.findings.extend(sanitizers::check_assembly(job, self.ptx));
        let (replay, traced) = sanitizers::trace(&replayer, source);
        let unoptimised = replay.map(|replay| VariantRun { code: source, replay });
        let clang = job.code(Variant::Reference(CLANG));
        let repacked;
        let mut checked = self.run_checked(&replayer, &clang, unoptimised.as_ref().ok());
        if checked.is_err() && (clang.is_err() || job.may_take_closures()) {
            repacked = job.code(Variant::Repacked(CLANG));
            checked = self.run_checked(&replayer, &repacked, None);
        }
        // A missing return shows in the user's own build only as an unwritten value.
        let is_explained = |finding: &Finding| {
            finding.rule == Rule::UninitializedLocal
                && self.report.findings.iter().any(|other| other.rule == Rule::MissingReturn)
        };
        let findings: Vec<Finding> = traced.findings.into_iter().filter(|finding| !is_explained(finding)).collect();
        findings.into_iter().for_each(|finding| add_once(self.report, finding));
        if let Err(why) = &checked {
            self.report.push(explain::unchecked_behaviour(job, why));
        }
        if self.has_source_error() || self.task != Task::Check {
            self.report.levels.source = if self.has_source_error() { LevelStatus::Fails } else { LevelStatus::Ok };
            return self.count_source_level(share);
        }
        let (unoptimised, shipped) = match (unoptimised, replayer.run_variant(self.ptx)) {
            (Ok(unoptimised), Ok(shipped)) => (unoptimised, shipped),
            _ if share != Share::Whole => return self.count_source_level(share),
            (Err(reason), _) | (_, Err(reason)) => return self.lose_source_level(&reason.to_string()),
        };
        self.count_source_level(share);
        self.report.levels.source = LevelStatus::Ok;
        self.compare_builds(&replayer, &unoptimised, &shipped, checked.as_ref().ok());
    }

    fn count_source_level(&mut self, share: Share) {
        let coverage = &mut self.report.coverage;
        *if share == Share::Whole { &mut coverage.at_source_level } else { &mut coverage.partly_at_source_level } = 1;
    }

    /// A failed side build is lost coverage, not a verdict.
    fn lose_source_level(&mut self, why: &str) {
        if self.job.variants.project.has_sources() {
            self.report.levels.source = LevelStatus::Incomplete;
            let message = format!("{} was not run at the source level: {why}", self.job.name());
            self.report.push(Finding::note(Stage::Source, Rule::Coverage, message));
        }
    }

    /// Runs clang's build with its checks. What they find counts only if clang reads the arguments as they were meant.
    fn run_checked<'b>(
        &mut self,
        replayer: &Replayer<'b>,
        code: &'b Result<Arc<LoweredKernel>, Unavailable>,
        own: Option<&VariantRun>,
    ) -> Result<VariantRun<'b>, String> {
        let code = code.as_ref().map_err(Unavailable::to_string)?;
        let (replay, traced) = sanitizers::trace(replayer, code);
        let run = replay.map(|replay| VariantRun { code, replay });
        let agrees = || {
            run.as_ref()
                .ok()
                .zip(own)
                .is_some_and(|(a, b)| Difference::between(a.replay.result(), b.replay.result()).is_empty())
        };
        let is_own_family = self.job.variants.project.family() == Some(Family::Clang);
        if !is_own_family && code.repack.is_none() && self.job.may_take_closures() && !agrees() {
            return Err("clang may lay out its lambdas otherwise".into());
        }
        // Memory errors and the like show in the user's own build too, unless they come from a layout of clang's.
        const CLANGS_OWN: [Rule; 6] = [
            Rule::SignedOverflow,
            Rule::ShiftRange,
            Rule::MissingReturn,
            Rule::DivisionByZero,
            Rule::UninitializedLocal,
            Rule::FalseAssumption,
        ];
        let findings =
            traced.findings.into_iter().filter(|finding| is_own_family || finding.rule.is_among(&CLANGS_OWN));
        findings.for_each(|finding| add_once(self.report, finding));
        self.latent_errors = traced.latent;
        self.latent_errors.retain(|finding| is_own_family || finding.rule != Rule::ConversionRange);
        run.map_err(|reason| reason.to_string())
    }
}
