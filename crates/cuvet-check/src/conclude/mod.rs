//! Writes a launch's report, once its evidence is in and the blame is settled. It decides nothing.

mod gpu;
mod waits;

use cuvet_report::{Finding, Gap, LevelStatus, Reason, Report, Rule, Severity, Stage};
use cuvet_toolchain::Compiler;

pub(crate) use self::waits::add_missing_wait;
use crate::blame::{Blame, Blames, Cause, Doubt, Witnesses};
use crate::evidence::{Agreement, Comparison, Loss, SourceLevel};
use crate::explain;
use crate::gather::{Case, Dispute, Mismatch};
use crate::localize::{self, Pair};
use crate::variants::Variant;

struct Writer<'a> {
    case: &'a Case<'a>,
    report: Report,
}

pub(crate) fn conclude(case: &Case, blames: &Blames) -> Report {
    let mut writer = Writer { case, report: Report::default() };
    match &case.mismatch {
        Some(mismatch) => writer.layout(mismatch, blames.ptx),
        None => {
            writer.ptx_level(blames.ptx);
            writer.sass_level(blames.sass);
            if blames.waits == Blame::Ptxas {
                add_missing_wait(case.job, &mut writer.report);
            }
            writer.ask_for_lines(blames);
            // The first error gives the verdict, and mending the race would not mend this.
            if case.evidence.has_only_races() {
                let is_compilers = |finding: &Finding| finding.rule.is_among(&[Rule::WrongCode, Rule::MissingWait]);
                writer.report.findings.sort_by_key(|finding| !(finding.is_error() && is_compilers(finding)));
            }
        }
    }
    writer.gpu_level(blames.gpu);
    writer.report
}

/// Adds a finding unless it is there already. Each level finds the same error, in its own words.
pub(crate) fn add_once(report: &mut Report, finding: Finding) {
    let is_at_main_line = |other: &Finding| {
        let main = finding.locations.first().map(|main| (main.file.file_name(), main.line));
        other.locations.iter().any(|place| Some((place.file.file_name(), place.line)) == main)
    };
    if !report.findings.iter().any(|other| other.rule == finding.rule && is_at_main_line(other)) {
        report.push(finding);
    }
}

fn pair<'a>(dispute: &'a Dispute<'a>, right_name: &'a str, wrong_name: &'a str) -> Pair<'a> {
    Pair { replayer: dispute.replayer, right: &dispute.earlier, wrong: &dispute.later, right_name, wrong_name }
}

impl Writer<'_> {
    fn describe(&self, compiler: Compiler) -> String {
        self.case.job.variants.project.describe(compiler)
    }

    fn coverage_note(&mut self, message: String) {
        self.report.push(Finding::note(Stage::Source, Rule::Coverage, message));
    }

    fn masked_notes(&mut self, comparison: &Option<Comparison>) {
        let Some(Comparison { depends_on, uncompared_bytes, .. }) = comparison else { return };
        depends_on.iter().for_each(|&source| self.report.push(explain::nondeterminism_note(self.case.job, source)));
        self.report.coverage.uncompared_bytes += uncompared_bytes;
    }

    /// The launch's other errors follow from a wrong layout, and are left out.
    fn layout(&mut self, mismatch: &Mismatch, blame: Blame) {
        let (job, Mismatch { what, difference, site, .. }) = (self.case.job, mismatch);
        let rule = Rule::LayoutMismatch;
        let (status, mut finding) = match blame {
            Blame::FrontEnd(Witnesses::HostTypesAnd(other)) => {
                let message = format!("{} lays out {what}, otherwise than the host", self.describe(Compiler::Own));
                let agreed = format!("{} agrees with the host", self.describe(other));
                (LevelStatus::Differs, Finding::error(Stage::FrontEnd, rule, message).with_note(agreed))
            }
            Blame::Source(_) => {
                (LevelStatus::Fails, rule.advise(rule.error(format!("the host and the device disagree on {what}"))))
            }
            _ => {
                let why = format!(
                    "the host and the device disagree on {what} ({difference}), and no other compiler tells why"
                );
                self.report.levels.ptx = LevelStatus::Incomplete;
                return self.report.push_gap(Gap::new(Reason::Undecided, job.name(), why).at(job.launch_location()));
            }
        };
        finding.locations = job.variants.locations(self.case.ptx, site);
        finding.locations.iter_mut().take(1).for_each(|place| place.label = Some(difference.clone()));
        finding.notes.insert(0, job.who(site.thread));
        self.report.levels.ptx = status;
        self.report.push(finding.at(job.launch_location()));
    }

    fn ptx_level(&mut self, blame: Blame) {
        let (job, evidence) = (self.case.job, &self.case.evidence);
        let ptx_errors = evidence.ptx_errors.iter().filter(|_| !evidence.are_errors_only_in_ptx);
        ptx_errors.chain(&evidence.ptx_warnings).for_each(|error| self.report.push(error.clone()));
        evidence.source_errors.iter().for_each(|error| add_once(&mut self.report, error.clone()));
        // An index that leaves its row is an error instead, once it has changed a result.
        let warnings = evidence.source_warnings.iter().filter(|_| blame != Blame::Source(Cause::LatentError));
        warnings.for_each(|warning| self.report.push(warning.clone()));
        let fails = evidence.has_users_error() || matches!(blame, Blame::Source(cause) if cause != Cause::Failure);
        self.source_coverage(fails);
        self.masked_notes(&evidence.source_vs_ptx);
        let has_error = !evidence.ptx_errors.is_empty() || evidence.ptx_failure.is_some();
        self.report.levels.ptx = if has_error { LevelStatus::Fails } else { LevelStatus::Ok };
        match blame {
            Blame::Source(cause) => {
                self.report.findings.extend(self.undefined_behaviour(cause));
                evidence.ptx_failure.iter().for_each(|failure| add_once(&mut self.report, failure.clone()));
            }
            Blame::FrontEnd(witnesses) => {
                self.report.levels.ptx = LevelStatus::Differs;
                self.report.findings.extend(self.wrong_ptx(witnesses));
            }
            Blame::Inconclusive(doubt) => {
                self.report.levels.ptx = LevelStatus::Incomplete;
                self.report.push_gap(self.gap(doubt, "the source and the PTX"));
                let failure = evidence.ptx_failure.clone();
                self.report.findings.extend(failure.map(|failure| Finding { severity: Severity::Warning, ..failure }));
            }
            Blame::LoneDissent(build) => {
                let message = format!("{} has another result when {} compiles it", job.name(), self.describe(build.0));
                let note =
                    "no other build agrees with that one; look for code whose order of evaluation is unspecified";
                let finding = Finding::note(Stage::Source, Rule::Unspecified, message);
                self.report.push(finding.at(job.launch_location()).with_note(note));
            }
            _ => {}
        }
    }

    /// `what` is the subject of a gap, and `note` the start of a note.
    fn lose(&mut self, Loss { why, is_gap }: &Loss, what: String, note: String) {
        if !is_gap {
            return self.coverage_note(format!("{note}: {why}"));
        }
        let why = format!("{why}; to accept this, silence the rule `coverage`");
        self.report.push_gap(Gap::new(Reason::SideBuild, what, why).at(self.case.job.launch_location()));
    }

    fn source_coverage(&mut self, fails: bool) {
        let (name, evidence) = (self.case.job.name(), &self.case.evidence);
        if let Some(loss) = &evidence.lacks_clang {
            let note = format!("{name} was not checked for signed overflow or bad shifts");
            self.lose(loss, format!("the signed overflows and shifts of {name}"), note);
        }
        match &evidence.source_level {
            SourceLevel::Skipped => return,
            SourceLevel::Lost(loss) => {
                self.report.levels.source = LevelStatus::Incomplete;
                return self.lose(
                    loss,
                    format!("the source level of {name}"),
                    format!("{name} was not run at the source level"),
                );
            }
            SourceLevel::Part => self.report.coverage.partly_at_source_level = 1,
            SourceLevel::Whole => self.report.coverage.at_source_level = 1,
        }
        let fails = fails || evidence.does_source_fail && evidence.ptx_failure.is_some();
        self.report.levels.source = if fails { LevelStatus::Fails } else { LevelStatus::Ok };
    }

    /// `None` where the sanitizers' own findings, or the launch's failure, say it all.
    fn undefined_behaviour(&self, cause: Cause) -> Option<Finding> {
        let (case, evidence) = (self.case, &self.case.evidence);
        let localized = |rule: Rule, what: &str| {
            let (dispute, finding) = (case.source_vs_ptx.as_ref()?, rule.error(format!("{} {what}", case.job.name())));
            Some(rule.advise(localize::show(finding, &pair(dispute, "the source", "the PTX"), &dispute.unexplained)))
        };
        match cause {
            Cause::Sanitizers | Cause::Failure | Cause::Layout => None,
            Cause::HiddenFailure => {
                Some(evidence.source_failure.clone()?.with_note("optimisation happens to hide this"))
            }
            Cause::LatentError => evidence.latent_errors.first().cloned(),
            Cause::StaleRead(variant) => case.stale_reads.get(&variant).cloned(),
            Cause::RestrictExchange => case.exchange.clone(),
            Cause::StrictAliasing => localized(
                Rule::StrictAliasing,
                "accesses memory as two unrelated types, and optimisation changes its result",
            ),
            Cause::RestrictAliasing => localized(
                Rule::RestrictAliasing,
                "is right only without __restrict__, under two compilers, so pointers that have it overlap",
            ),
        }
    }

    fn wrong_ptx(&self, witnesses: Witnesses) -> Option<Finding> {
        let (dispute, dissent) = (self.case.source_vs_ptx.as_ref()?, self.case.dissent.as_ref());
        let wrong_too = |others: String| format!("the unoptimised build is wrong too; {others}");
        let agreed = match witnesses {
            Witnesses::UnoptimisedAnd(other) => {
                format!("the unoptimised build gets it right, and so does {}", self.describe(other.0))
            }
            Witnesses::Two(first, second) => wrong_too(match [first, second].map(|build| self.describe(build.0)) {
                [first, second] if first == second => format!("{first} gets it right"),
                [first, second] => format!("{first} and {second} agree on the right result"),
            }),
            Witnesses::HostLayoutAnd(first) => {
                let (first, what) = (self.describe(first.0), dissent?.misread_type.as_ref()?);
                wrong_too(format!("{first} gets it right, and keeps to the host's layout of {what}"))
            }
            Witnesses::DefinitionAnd(first) => {
                let (first, function) = (self.describe(first.0), dissent?.miscomputed.as_ref()?);
                wrong_too(format!("{first} has the one right result of `{}`", function.trim_start_matches("__nv_")))
            }
            Witnesses::HostTypesAnd(_) => return None,
        };
        let (right, wrong) =
            dissent.map_or((&dispute.earlier, &dispute.unexplained), |one| (&one.run, &one.unexplained));
        let message = format!("{} miscompiles {}", self.describe(Compiler::Own), self.case.job.name());
        let pair = Pair { right, ..pair(dispute, "the source", "the PTX") };
        Some(localize::show(Finding::error(Stage::FrontEnd, Rule::WrongCode, message), &pair, wrong).with_note(agreed))
    }

    fn sass_level(&mut self, blame: Blame) {
        let Some(comparison) = &self.case.evidence.ptx_vs_sass else { return };
        self.masked_notes(&self.case.evidence.ptx_vs_sass);
        self.report.levels.sass = match (blame, &comparison.agreement) {
            (_, Agreement::Unknown(gap)) => {
                self.report.push_gap((**gap).clone());
                LevelStatus::Incomplete
            }
            (Blame::Inconclusive(doubt), _) => {
                self.report.push_gap(self.gap(doubt, "the PTX and the SASS"));
                LevelStatus::Incomplete
            }
            (Blame::Source(cause), _) => {
                self.undefined_behaviour(cause).into_iter().for_each(|finding| add_once(&mut self.report, finding));
                self.report.levels.ptx = LevelStatus::Fails;
                LevelStatus::Differs
            }
            (Blame::Ptxas | Blame::PtxasUnconfirmed, _) => {
                let severity = if blame == Blame::Ptxas { Severity::Error } else { Severity::Warning };
                self.report.findings.extend(self.wrong_sass(severity));
                LevelStatus::Differs
            }
            _ => LevelStatus::Ok,
        };
        self.report.coverage.checked = (self.report.levels.sass != LevelStatus::Incomplete).into();
    }

    fn wrong_sass(&self, severity: Severity) -> Option<Finding> {
        let (job, dispute) = (self.case.job, self.case.ptx_vs_sass.as_ref()?);
        let (ptxas, sm) = (job.variants.describe_ptxas(), job.variants.module.cubin().sm());
        let message = format!("{ptxas} miscompiles {} for sm_{sm}", job.name());
        let source = self.case.evidence.source_vs_ptx.as_ref();
        let source_agrees = source.is_some_and(|source| matches!(source.agreement, Agreement::Same));
        let pair = pair(dispute, if source_agrees { "the source and the PTX" } else { "the PTX" }, "the SASS");
        let finding = Finding::new(severity, Stage::Ptxas, Rule::WrongCode, message);
        let mut finding = localize::show(finding, &pair, &dispute.unexplained);
        if dispute.replayer.schedule.late_branch_first {
            finding.notes.push("it shows when diverged threads that are later in the code run first".into());
        }
        if let Some(at_o0) = dispute.replayer.difference_of(Variant::Reassembled("-O0"), dispute.earlier.result()) {
            let is_right = dispute.unexplained.within(&at_o0).is_empty();
            finding.notes.push(format!("ptxas -O0 gets it {}", if is_right { "right" } else { "wrong too" }));
        }
        finding.notes.extend(self.gpu_testimony());
        Some(finding)
    }

    /// `levels` is such as "the PTX and the SASS".
    fn gap(&self, doubt: Doubt, levels: &str) -> Gap {
        let (job, evidence) = (self.case.job, &self.case.evidence);
        let builds_differ = |why: &str| format!("the unoptimised and optimised builds differ, and {why}");
        let at = |finding: Option<&Finding>| finding.and_then(|finding| finding.locations.first().cloned());
        let (why, location) = match doubt {
            Doubt::MayVary(cause) => return explain::doubt(job, levels, cause),
            Doubt::UnpromisedOrder => (
                "they differ, and the kernel relies on an order that CUDA does not promise; mend the warning first"
                    .into(),
                at(evidence.ptx_warnings.first()),
            ),
            Doubt::SilencedError => (
                format!("{levels} differ, and an error that is silenced may or may not be why"),
                at(evidence.ptx_errors.iter().chain(&evidence.source_errors).next()),
            ),
            Doubt::ErrorOnlyInPtx => {
                let message = evidence.ptx_errors.first().map_or("", |error| &error.message);
                (
                    format!("its PTX has an error that its unoptimised build has not ({message})"),
                    at(evidence.ptx_errors.first()),
                )
            }
            Doubt::StaleReadOnlyInPtx => (
                "its optimised PTX reads as constant what it writes; the compiler is wrong only if no __restrict__ \
                 pointers overlap"
                    .into(),
                at(self.case.stale_reads.get(&Variant::Ptx)),
            ),
            Doubt::StaleReadUnknown => {
                (format!("{levels} differ, and cuvet could not tell whether it reads as constant what it writes"), None)
            }
            Doubt::UnseenErrors | Doubt::NotRun | Doubt::Layout => {
                (format!("{levels} differ, and a check that was dropped may have shown why"), None)
            }
            Doubt::Restrict => (
                builds_differ(
                    "not without __restrict__; the compiler is wrong only if no pointers that have it overlap",
                ),
                None,
            ),
            Doubt::OptimisersAgree => {
                (builds_differ("another optimiser gets the same result, as happens when behaviour is undefined"), None)
            }
            Doubt::ClangSidesWithPtx => (builds_differ("clang sides with the optimised one"), None),
            Doubt::LinkTime => (
                format!(
                    "{levels} differ, and cuvet could not repeat the link-time optimisation that lies between them; build the program under `cuvet build`"
                ),
                None,
            ),
            Doubt::NoTieBreaker => (builds_differ("no other compiler breaks the tie"), None),
        };
        Gap::new(Reason::Undecided, job.name(), why).at(location.or_else(|| job.launch_location()))
    }

    fn ask_for_lines(&mut self, blames: &Blames) {
        let (variants, project) = (self.case.job.variants, &self.case.job.variants.project);
        let is_fault = |blame| matches!(blame, Blame::Source(_) | Blame::FrontEnd(_) | Blame::Ptxas);
        if [blames.ptx, blames.sass, blames.waits].into_iter().any(is_fault)
            && !project.has_sources()
            && project.ptx_file().is_none()
            && !variants.has_line_tables(self.case.ptx)
        {
            let remedy = match variants.module.code().fingerprints[..] {
                [] => "give `-lineinfo` to whatever compiles it, such as NVRTC",
                _ => "build it again under `cuvet build`, or with `-lineinfo`",
            };
            self.coverage_note(format!("the device code has no line tables; {remedy}"));
        }
    }
}
