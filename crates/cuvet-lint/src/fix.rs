//! `--fix`. A fix is written only after the changed text has been parsed and its finding is gone.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use cuvet_report::{Finding, Severity, Silencer};
use cuvet_toolchain::{IoContext, write_whole};

use crate::analysis::Analysis;
use crate::jobs::Job;
use crate::linter::{Linter, merge};
use crate::rules::{Edit, Found};
use crate::{Error, Result};

/// One fix may uncover another, as in a sum of two products.
const MAX_ROUNDS: usize = 16;

type Texts = BTreeMap<PathBuf, Vec<u8>>;
type Fix = (Finding, Edit);

impl Linter {
    /// Brings `analyses` up to date, and returns a note for each fix.
    pub(crate) fn apply_fixes(&self, jobs: &[&Job], analyses: &mut [Analysis]) -> Result<Vec<Finding>> {
        let mut notes = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let made = self.apply_offered_fixes(jobs, analyses)?;
            if made.is_empty() {
                break;
            }
            notes.extend(made);
        }
        Ok(notes)
    }

    fn apply_offered_fixes(&self, jobs: &[&Job], analyses: &mut [Analysis]) -> Result<Vec<Finding>> {
        let mut silencer = Silencer::new(&self.config);
        let is_whole = |edit: &Edit| {
            analyses.iter().all(|analysis| analysis.gap.is_none() || !analysis.files.contains(&edit.file))
        };
        let offered = merge(analyses).into_iter().filter_map(|Found { finding, fix, .. }| Some((finding, fix?)));
        let mut fixes: Vec<Fix> = offered
            .filter(|(finding, edit)| is_whole(edit) && !edit.is_read_only() && !silencer.covers(finding))
            .collect();
        fixes.sort_by_key(|(_, edit)| (edit.file.clone(), edit.range.start));
        fixes.dedup_by(|(_, later), (_, earlier)| later.file == earlier.file && later.range.start < earlier.range.end);

        let mut originals = Texts::new();
        for (_, edit) in &fixes {
            originals.insert(edit.file.clone(), fs::read(&edit.file).cannot("read", &edit.file)?);
        }
        fixes.retain(|(_, edit)| originals[&edit.file].get(edit.range.clone()) == Some(edit.old.as_bytes()));
        let mut outcome = self.try_fixes(jobs, analyses, &originals, &fixes);
        if outcome.is_none() {
            fixes.retain(|fix| self.try_fixes(jobs, analyses, &originals, std::slice::from_ref(fix)).is_some());
            outcome = self.try_fixes(jobs, analyses, &originals, &fixes);
        }
        let Some(updated) = outcome else { return Ok(Vec::new()) };

        for (path, text) in edited(&originals, &fixes) {
            if fs::read(&path).cannot("read", &path)? != originals[&path] {
                return Err(Error::Usage(format!(
                    "{} changed while it was linted, so it is not fixed",
                    path.display()
                )));
            }
            write_whole(&path, &text)?;
        }
        updated.into_iter().for_each(|(index, analysis)| analyses[index] = analysis);
        let note = |(mut finding, edit): Fix| {
            finding.locations.truncate(1);
            let notes = vec![format!("`{}` is now `{}`", edit.old, edit.new)];
            Finding { severity: Severity::Note, message: format!("fixed: {}", finding.message), notes, ..finding }
        };
        Ok(fixes.into_iter().map(note).collect())
    }

    /// The new analysis of each job that reads a changed file, if they all parse and every fix has worked.
    fn try_fixes(
        &self,
        jobs: &[&Job],
        analyses: &[Analysis],
        originals: &Texts,
        fixes: &[Fix],
    ) -> Option<Vec<(usize, Analysis)>> {
        let drafts = Vec::from_iter(edited(originals, fixes));
        let is_affected = |index: &usize| drafts.iter().any(|(path, _)| analyses[*index].files.contains(path));
        let affected: Vec<usize> = (0..jobs.len()).filter(is_affected).collect();
        let updated = self.analyse(&Vec::from_iter(affected.iter().map(|&index| jobs[index])), &drafts);
        // No fix adds a line.
        let line = |finding: &Finding| {
            (finding.rule.to_string(), finding.locations.first().map(|main| (main.file.clone(), main.line)))
        };
        let remains = |(fixed, _): &Fix| {
            updated
                .iter()
                .flat_map(|analysis| &analysis.found)
                .any(|found| line(&found.finding) == line(fixed) && found.finding.message == fixed.message)
        };
        let works = updated.iter().all(|analysis| analysis.gap.is_none()) && !fixes.iter().any(remains);
        works.then(|| affected.into_iter().zip(updated).collect())
    }
}

impl Edit {
    pub(crate) fn is_read_only(&self) -> bool {
        self.file.ancestors().take(2).any(|path| path.metadata().is_ok_and(|found| found.permissions().readonly()))
    }
}

/// `fixes` are in the order of the text.
fn edited(originals: &Texts, fixes: &[Fix]) -> Texts {
    let mut texts = Texts::new();
    for (_, edit) in fixes.iter().rev() {
        let text = texts.entry(edit.file.clone()).or_insert_with(|| originals[&edit.file].clone());
        text.splice(edit.range.clone(), edit.new.bytes());
    }
    texts
}
