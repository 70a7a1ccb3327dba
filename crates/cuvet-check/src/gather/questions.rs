//! Answers the questions that blame asks, each with a build or a replay.

use cuvet_debuginfo::SourceFile;
use cuvet_sanitize::Tally;
use cuvet_toolchain::ReferenceBuild;

use super::{Case, Dispute, Dissent, exact, exchange, layouts, sanitizers, source};
use crate::compare::Difference;
use crate::evidence::{Answer, CLANG, Question, SourceLevel};
use crate::job::Job;
use crate::nondeterminism::Judgement;
use crate::replay::Replayer;
use crate::variants::Variant;

impl Case<'_> {
    pub(super) fn answer(&mut self, question: Question) -> Answer {
        let (job, variants) = (self.job, self.job.variants);
        match question {
            Question::CanBuild(build) => job.code(Variant::Reference(build)).is_ok().into(),
            Question::IsNewer(compiler) => variants.project.is_newer(compiler).into(),
            Question::TestsForCompiler => {
                variants.any_source(&job.launch.kernel, SourceFile::tests_for_compiler).into()
            }
            Question::AgreesWithHost(compiler) => self.agrees_with_host(compiler).into(),
            Question::SidesWithSource(build) => self.sides_with(build, false).into(),
            Question::SidesWithPtx(build) => self.sides_with(build, true).into(),
            Question::HasUncheckedRestrict => {
                variants.any_source(&job.launch.kernel, SourceFile::may_restrict_outside_kernels).into()
            }
            Question::ExchangesThroughRestrict => {
                let (dispute, variant) = (self.source_vs_ptx.as_ref(), Variant::SOURCE);
                self.exchange = dispute.and_then(|dispute| exchange::find(&dispute.replayer, &job.code(variant).ok()?));
                self.exchange.is_some().into()
            }
            Question::HasSameOrder(level) => {
                let dispute = if level == Variant::Sass { &self.ptx_vs_sass } else { &self.source_vs_ptx };
                let is_same =
                    |one: &Dispute| one.replayer.has_same_order([&one.earlier, &one.later], sanitizers::racy_words);
                dispute.as_ref().and_then(is_same).into()
            }
            Question::SourceIsFaultless => {
                let (tally, is_whole) = (Tally::default(), self.evidence.source_level == SourceLevel::Whole);
                let replayer = Replayer { job: Job { tally: &tally, ..job }, ..self.replayer };
                let source = job.code(Variant::SOURCE).ok().filter(|_| is_whole);
                let passes = source.is_some_and(|source| {
                    sanitizers::faultless_run(&replayer, &source).is_some_and(|(_, has_warnings)| !has_warnings)
                });
                (passes && !tally.has_dropped_checks()).into()
            }
            Question::ReadsStale(variant) => self.reads_stale(variant).into(),
            Question::Dissents(build) => self.dissents(build).into(),
            Question::Seconds(build) => self.seconds(build).into(),
            Question::DissenterReadsArguments => self
                .dissent
                .as_ref()
                .map(|dissent| dissent.run.code.repack.is_some() || !job.may_take_closures())
                .into(),
            Question::DissenterIsExact => self.dissenter_is_exact().into(),
            Question::DissenterKeepsLayout => self.dissenter_keeps_layout().into(),
        }
    }

    fn sides_with(&self, build: ReferenceBuild, with_ptx: bool) -> Option<bool> {
        let dispute = self.source_vs_ptx.as_ref()?;
        let side = if with_ptx { dispute.later.result() } else { dispute.earlier.result() };
        let difference = match build {
            CLANG => Difference::between(side, self.clang.as_ref()?.result()),
            _ => dispute.replayer.difference_of(Variant::Reference(build), side)?,
        };
        Some(dispute.unexplained.within(&difference).is_empty())
    }

    fn reads_stale(&mut self, variant: Variant) -> Option<bool> {
        // The whole launch is searched, since the answer also stands for the comparison with the SASS.
        let found = sanitizers::find_stale_read(&self.replayer, &self.job.code(variant).ok()?)?;
        Some(found.map(|finding| self.stale_reads.insert(variant, finding)).is_some())
    }

    fn dissents(&mut self, build: ReferenceBuild) -> Option<bool> {
        let dispute = self.source_vs_ptx.as_ref()?;
        let run = match self.clang.take_if(|_| build == CLANG) {
            Some(known) => known,
            None => dispute.replayer.run_variant(&self.job.code(Variant::Reference(build)).ok()?).ok()?,
        };
        run.failure().is_none().then_some(())?;
        let judgement = dispute.replayer.judge([&run, &dispute.later], &source::between_builds(true, false));
        let Judgement { unexplained, doubt: None, .. } = judgement else { return None };
        Some(
            !self
                .dissent
                .insert(Dissent { run, unexplained, misread_type: None, miscomputed: None })
                .unexplained
                .is_empty(),
        )
    }

    fn seconds(&mut self, build: ReferenceBuild) -> Option<bool> {
        let (replayer, dissent) = (self.source_vs_ptx.as_ref()?.replayer, self.dissent.as_mut()?);
        let between_them = replayer.difference_of(Variant::Reference(build), dissent.run.result())?;
        let agreed = Some(dissent.unexplained.without(&between_them.widened())).filter(|agreed| !agreed.is_empty());
        Some(agreed.map(|agreed| dissent.unexplained = agreed).is_some())
    }

    fn dissenter_is_exact(&mut self) -> Option<bool> {
        let (dispute, dissent) = (self.source_vs_ptx.as_ref()?, self.dissent.as_mut()?);
        dissent.miscomputed = exact::miscomputed(&dispute.replayer, &dissent.run.code, &dispute.earlier.code);
        Some(dissent.miscomputed.is_some())
    }

    fn dissenter_keeps_layout(&mut self) -> Option<bool> {
        let (replayer, dissent) = (self.source_vs_ptx.as_ref()?.replayer, self.dissent.as_mut()?);
        dissent.misread_type = layouts::misread_type(&replayer, self.ptx, &dissent.run.code);
        Some(dissent.misread_type.is_some())
    }
}
