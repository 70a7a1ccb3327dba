//! One file, from its text to what the rules find in it.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use cuvet_report::{Gap, Location, Reason, Severity};

use crate::clang::Diagnostic;
use crate::device_code::{Region, regions};
use crate::flow::{What, follow};
use crate::jobs::Job;
use crate::lower::lower;
use crate::reader::{Drafts, Reader, Side};
use crate::rules::{Found, Program, Rule};
use crate::sides::{hides_any_call, hides_runtime_call};
use crate::tree::Unit;

#[derive(Clone, Default)]
pub(crate) struct Analysis {
    pub(crate) found: Vec<Found>,
    /// Why a part of the file was not read.
    pub(crate) gap: Option<Gap>,
    /// The user's files that it read.
    pub(crate) files: BTreeSet<PathBuf>,
    /// The text that clang read in place of a file's own.
    pub(crate) respelled: BTreeMap<PathBuf, Vec<u8>>,
    pub(crate) device_code: Vec<Region>,
    /// For each function of another file that it calls, the callers that do not then fetch the last error.
    /// `None` stands for one that no other file can call.
    pub(crate) unchecked_callers: BTreeMap<String, Vec<Option<String>>>,
}

pub(crate) fn analyse(reader: &Reader, job: &Job, rules: &[&Rule], drafts: &Drafts) -> Analysis {
    let mut analysis = Analysis { files: [job.file.clone()].into(), ..Analysis::default() };
    for side in [Side::Device, Side::Host] {
        let outcome = catch_unwind(AssertUnwindSafe(|| analysis.read_side(reader, job, side, rules, drafts)));
        match outcome.unwrap_or_else(|_| Err("cuvet failed on it, which is a bug in cuvet".into())) {
            Ok(true) => continue,
            Ok(false) => {}
            Err(why) => analysis.gap = Some(Gap::new(Reason::Unavailable, job.file.display().to_string(), why)),
        }
        break;
    }
    analysis
}

impl Analysis {
    /// Returns whether the other side may hold code that this one does not.
    fn read_side(
        &mut self,
        reader: &Reader,
        job: &Job,
        side: Side,
        rules: &[&Rule],
        drafts: &Drafts,
    ) -> Result<bool, String> {
        if !job.file.is_file() {
            return Err("the database lists it, but there is no such file".into());
        }
        let parsed = reader.parse(job, side, drafts)?;
        let errors: Vec<Diagnostic> =
            parsed.unit.errors().into_iter().filter(|error| !error.leaves_tree_whole()).collect();
        let unit = lower(&parsed, &reader.toolchain_folders, drafts);
        drop(parsed.unit);
        self.respelled.extend(parsed.respelled.into_iter().map(|(path, respelled)| (path, respelled.text)));
        let part = |why: String, location: Option<Location>| {
            Gap::new(Reason::Unavailable, format!("part of {}", job.file.display()), why).at(location)
        };
        if let Some(first) = errors.first() {
            let more = if errors.len() > 1 { format!(" (and {} more)", errors.len() - 1) } else { String::new() };
            self.gap = Some(part(format!("{}{more}", first.message), first.location.clone()));
        } else if let Some(span) = unit.cut_short {
            self.gap = Some(part("the code is nested too deeply".into(), unit.sources.location(span)));
        } else if let Some(why) = &unit.unreadable {
            self.gap = Some(part(why.clone(), None));
        }

        let program = Program { file: &job.file, unit: &unit, runs: follow(&unit) };
        for rule in rules {
            let mut issues = Vec::new();
            (rule.check)(&program, &mut issues);
            self.found.extend(issues.into_iter().filter_map(|issue| issue.into_found(rule, &unit)));
        }
        doubt_damaged_functions(&unit, &errors, &mut self.found);
        for run in &program.runs {
            for (index, event) in run.events.iter().enumerate() {
                let What::Call(call) = &event.what else { continue };
                let Some(name) = &call.callee.linkage_name else { continue };
                let caller = run.unchecked.contains(&index).then(|| run.function.linkage_name.clone());
                self.unchecked_callers.entry(name.clone()).or_default().extend(caller);
            }
        }
        self.device_code.extend(regions(&unit));
        let own = || unit.sources.0.iter().filter(|file| file.is_users);
        self.files.extend(own().map(|file| file.path.clone()));
        Ok(self.gap.is_none()
            && own().any(|file| {
                let text = String::from_utf8_lossy(&file.bytes);
                hides_runtime_call(&text) || file.path == job.file && hides_any_call(&text)
            }))
    }
}

/// The parser drops a statement that it cannot read, which may be the one that makes its function right.
fn doubt_damaged_functions(unit: &Unit, errors: &[Diagnostic], found: &mut [Found]) {
    if errors.is_empty() {
        return;
    }
    let functions = unit.functions.iter().filter(|function| function.body.is_some() && !function.is_lambda());
    let starts = functions.filter_map(|function| unit.sources.location(function.span));
    let starts: BTreeSet<_> = starts.map(|start| (start.file, start.line)).collect();
    let function_at = |at: &Location| {
        let file = at.file.canonicalize().ok()?;
        starts.range((file.clone(), 0)..=(file, at.line)).next_back()
    };
    let damaged: BTreeSet<_> = errors.iter().filter_map(|error| function_at(error.location.as_ref()?)).collect();
    for Found { finding, .. } in found {
        if finding.locations.iter().filter_map(function_at).any(|function| damaged.contains(function)) {
            finding.severity = Severity::Warning;
            finding.notes.push("a part of this function was not read, so this may be wrong".into());
        }
    }
}

impl Diagnostic {
    /// clang checks some rules that nvcc does not have only after it has built the code.
    fn leaves_tree_whole(&self) -> bool {
        const HARMLESS: &[&str] = &[
            "dynamic initialization is not supported for",
            "initialization is not supported for __shared__",
            "CUDA device code does not support variadic functions",
            "in device code is not allowed",
            "in __host__ __device__ function",
            "loop to follow '#pragma unroll'",
        ];
        HARMLESS.iter().any(|text| self.message.contains(text))
    }
}
