//! A whole run: every file in parallel, and one report.

use std::collections::BTreeSet;
use std::path::PathBuf;

use cuvet_report::{Config, FileCoverage, Finding, Report, RuleId, Severity, Silencer};
use cuvet_toolchain::Home;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::analysis::{Analysis, analyse};
use crate::fold::fold;
use crate::jobs::{Job, Plan, Request};
use crate::reader::{Drafts, Reader};
use crate::rules::{Found, Rule};
use crate::{Error, Result};

/// The passes recurse over the code. Only the part that is used takes memory.
const STACK_BYTES: usize = 512 << 20;

/// The rules in `select`, or the default ones if it is empty, less those in `ignore`.
pub fn select_rules(select: &[String], ignore: &[String]) -> Result<Vec<&'static Rule>> {
    let covers = |name: &String, rule: &Rule| match name.as_str() {
        "all" => true,
        "default" => rule.is_default(),
        _ => *name == rule.name(),
    };
    if let Some(unknown) = select.iter().chain(ignore).find(|name| !Rule::ALL.iter().any(|rule| covers(name, rule))) {
        return Err(Error::Usage(match RuleId::named(unknown) {
            RuleId::Known(rule) => {
                let command = if rule == cuvet_report::Rule::Repaired { "cc" } else { "check" };
                format!(
                    "`{unknown}` is a rule of `cuvet {command}`, and lint does not have it; run `cuvet {command}`, or \
                     choose one of the lint rules that `cuvet explain` lists"
                )
            }
            RuleId::Lint(_) => format!("lint has no rule `{unknown}`: `cuvet explain` lists the rules"),
        }));
    }
    let is_selected =
        |rule: &&Rule| if select.is_empty() { rule.is_default() } else { select.iter().any(|name| covers(name, rule)) };
    Ok(Rule::ALL.iter().filter(is_selected).filter(|rule| !ignore.iter().any(|name| covers(name, rule))).collect())
}

pub struct Linter {
    pub(crate) home: Home,
    pub(crate) reader: Reader,
    pub(crate) plan: Plan,
    pub(crate) pool: ThreadPool,
    pub rules: Vec<&'static Rule>,
    pub config: Config,
    /// Apply the safe fixes.
    pub fix: bool,
    /// Also run clang-tidy.
    pub tidy: bool,
}

impl Linter {
    /// Finds the files, and installs what reading them needs.
    pub fn new(home: &Home, request: &Request, threads: usize) -> Result<Self> {
        let plan = request.plan()?;
        let is_set = std::env::var_os("CUVET_WITH").is_some_and(|name| !name.is_empty());
        let reader = Reader::new(home, request.with.as_deref().or(plan.compiler.as_deref().filter(|_| !is_set)))?;
        let pool =
            ThreadPoolBuilder::new().num_threads(threads.clamp(1, plan.jobs.len())).stack_size(STACK_BYTES).build();
        let pool = pool.map_err(|why| Error::Usage(format!("cannot start threads: {why}")))?;
        Ok(Self {
            home: home.clone(),
            reader,
            plan,
            pool,
            rules: select_rules(&[], &[])?,
            config: Config::default(),
            fix: false,
            tidy: false,
        })
    }

    pub fn run(&self) -> Result<Report> {
        let (headers, mut jobs): (Vec<&Job>, Vec<&Job>) = self.plan.jobs.iter().partition(|job| job.is_loose_header);
        let mut analyses = self.analyse(&jobs, &[]);
        let included: BTreeSet<&PathBuf> = analyses.iter().flat_map(|analysis| &analysis.files).collect();
        let headers: Vec<&Job> = headers.into_iter().filter(|header| !included.contains(&header.file)).collect();
        analyses.extend(self.analyse(&headers, &[]));
        jobs.extend(headers);

        let mut findings = if self.fix { self.apply_fixes(&jobs, &mut analyses)? } else { Vec::new() };
        let mut found = merge(&analyses);
        for Found { finding, fix, .. } in &mut found {
            finding.notes.extend(match fix {
                Some(edit) if !self.fix => Some(format!("`--fix` changes `{}` to `{}`", edit.old, edit.new)),
                Some(edit) if edit.is_read_only() => Some("not fixed: the file or its folder is read-only".into()),
                _ => None,
            });
        }
        findings.extend(fold(found, &mut Silencer::new(&self.config)));
        let count = |is_counted: fn(&Analysis) -> bool| {
            let files = jobs.iter().zip(&analyses).filter(|(_, analysis)| is_counted(analysis));
            BTreeSet::from_iter(files.map(|(job, _)| &job.file)).len() as u64
        };
        let seen = count(|_| true);
        let files = FileCoverage { seen, parsed_whole: seen - count(|analysis| analysis.gap.is_some()) };
        let mut gaps: Vec<_> = analyses.iter().filter_map(|analysis| analysis.gap.clone()).collect();
        if self.tidy {
            self.run_tidy(&jobs, &analyses, &mut findings, &mut gaps)?;
        }
        findings.sort_by_cached_key(place);
        let mut report = Report { findings, gaps, files: Some(files), ..Report::default() };
        report.silence(&self.config);
        Ok(report)
    }

    pub(crate) fn analyse(&self, jobs: &[&Job], drafts: &Drafts) -> Vec<Analysis> {
        self.pool.install(|| {
            jobs.par_iter().with_max_len(1).map(|job| analyse(&self.reader, job, &self.rules, drafts)).collect()
        })
    }
}

/// What tells one finding from another.
pub(crate) fn place(finding: &Finding) -> (Option<(PathBuf, u32, Option<u32>)>, String) {
    (finding.locations.first().map(|main| (main.file.clone(), main.line, main.column)), finding.rule.to_string())
}

/// One finding for each place, however many files, instantiations and calls led to it.
pub(crate) fn merge(analyses: &[Analysis]) -> Vec<Found> {
    let all = analyses.iter().flat_map(|analysis| &analysis.found);
    let is_open =
        |found: &&Found| !found.unless_checked.as_ref().is_some_and(|name| is_checked_by_callers(analyses, name, 8));
    let mut merged: Vec<Found> = all.filter(is_open).cloned().collect();
    merged.sort_by_cached_key(|found| (place(&found.finding), found.finding.severity != Severity::Error));
    merged.dedup_by_key(|found| place(&found.finding));
    merged
}

fn is_checked_by_callers(analyses: &[Analysis], function: &str, depth: u32) -> bool {
    let callers: Vec<_> = analyses.iter().filter_map(|analysis| analysis.unchecked_callers.get(function)).collect();
    let is_checked = |caller: &Option<String>| {
        caller.as_ref().is_some_and(|name| depth > 0 && is_checked_by_callers(analyses, name, depth - 1))
    };
    !callers.is_empty() && callers.into_iter().flatten().all(is_checked)
}
