//! The real clang-tidy, and a database with which it and clangd read CUDA unaided.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuvet_report::{Finding, Gap, Location, Reason, RuleId, Severity, Stage};
use cuvet_toolchain::{IoContext, Package, write_whole};
use rayon::prelude::*;
use serde_json::json;

use crate::analysis::Analysis;
use crate::device_code::breaks_cuda;
use crate::jobs::Job;
use crate::linter::{Linter, place};
use crate::{Error, Result};

const DATABASE: &str = "compile_commands.json";

impl Linter {
    pub(crate) fn run_tidy(
        &self,
        jobs: &[&Job],
        analyses: &[Analysis],
        findings: &mut Vec<Finding>,
        gaps: &mut Vec<Gap>,
    ) -> Result<()> {
        let program = Package::named("clang-tidy")?.install(&self.home)?.join("bin/clang-tidy");
        let run = |(job, analysis): (&&Job, &Analysis)| {
            let scratch = self.home.scratch()?;
            let mut command = Command::new(&program);
            command.arg("--quiet").arg("--use-color=false").arg(&job.file);
            if !job.file.ancestors().any(|folder| folder.join(".clang-tidy").is_file()) {
                command.arg("--checks=clang-analyzer-*");
            }
            if !analysis.respelled.is_empty() {
                command.arg("--vfsoverlay").arg(write_overlay(scratch.path(), analysis)?);
            }
            command.arg("--").args(&self.reader.command_for_tools(&job.flags)?[1..]);
            self.home.output(&mut command)
        };
        let outputs: Vec<_> = self.pool.install(|| jobs.par_iter().zip(analyses).with_max_len(1).map(run).collect());
        let mut all = Vec::new();
        for ((job, analysis), output) in jobs.iter().zip(analyses).zip(outputs) {
            let gap = |reason, why: String| Gap::new(reason, format!("{} with clang-tidy", job.file.display()), why);
            let output = match output {
                Err(hung @ cuvet_toolchain::Error::Hung { .. }) => {
                    gaps.push(gap(Reason::Timeout, hung.to_string()));
                    continue;
                }
                output => output?,
            };
            let (said, complaint) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            let (errors, found): (Vec<_>, Vec<_>) =
                said.lines().filter_map(finding).partition(|found| found.rule.name() == "clang-diagnostic-error");
            let failed = (!output.status.success() && found.is_empty()) || complaint.contains("Error parsing");
            let why = errors
                .first()
                .map(|error| error.message.clone())
                .or_else(|| failed.then(|| format!("{}: {}", output.status, complaint.trim())));
            gaps.extend(why.map(|why| gap(Reason::Unavailable, why)));
            let is_sound =
                |advice: &Finding| !breaks_cuda(advice.rule.name(), &advice.locations[0], &analysis.device_code);
            all.extend(found.into_iter().filter(is_sound));
        }
        all.sort_by_cached_key(place);
        all.dedup();
        findings.extend(all);
        Ok(())
    }

    /// Writes compile_commands.json in `folder`, and returns its path.
    pub fn export_database(&self, folder: &Path) -> Result<PathBuf> {
        fs::create_dir_all(folder).cannot("create", folder)?;
        let path = fs::canonicalize(folder).cannot("read", folder)?.join(DATABASE);
        let source = self
            .plan
            .database
            .iter()
            .map(|source| if source.is_dir() { source.join(DATABASE) } else { source.clone() });
        let is_source = source.filter_map(|source| fs::canonicalize(source).ok()).any(|source| source == path);
        let is_ours = || fs::read_to_string(&path).is_ok_and(|text| text.contains("/lint/shim-"));
        if (is_source || (path.exists() && !path.is_symlink())) && !is_ours() {
            return Err(Error::Usage(format!(
                "{} is a build's own database: export to another folder",
                path.display()
            )));
        }
        let entry = |directory: &Path, file: &Path, arguments: Vec<String>| json!({"directory": directory.to_string_lossy(), "file": file.to_string_lossy(), "arguments": arguments});
        let cuda = self.plan.jobs.iter().map(|job| {
            let mut words = self.reader.command_for_tools(&job.flags)?;
            words.extend(["-c".into(), job.file.clone().into()]);
            let words = words.iter().map(|word| word.display().to_string()).collect();
            Ok(entry(&job.file.with_file_name(""), &job.file, words))
        });
        let cuda = cuda.collect::<Result<Vec<_>>>()?.into_iter();
        let host = self.plan.host_commands.iter().map(|command| {
            let arguments = [vec![command.compiler.display().to_string()], command.arguments.clone()].concat();
            entry(&command.environment.directory, &command.file, arguments)
        });
        write_whole(&path, format!("{:#}\n", cuda.chain(host).collect::<serde_json::Value>()).as_bytes())?;
        Ok(path)
    }
}

/// The file with which clang-tidy reads the respelled texts under the names of the user's files.
fn write_overlay(folder: &Path, analysis: &Analysis) -> cuvet_toolchain::Result<PathBuf> {
    let mut roots = Vec::new();
    for (index, (path, text)) in analysis.respelled.iter().enumerate() {
        let copy = folder.join(index.to_string());
        write_whole(&copy, text)?;
        roots
            .push(json!({"type": "file", "name": path.to_string_lossy(), "external-contents": copy.to_string_lossy()}));
    }
    let overlay = folder.join("overlay.json");
    write_whole(&overlay, json!({"version": 0, "use-external-names": false, "roots": roots}).to_string().as_bytes())?;
    Ok(overlay)
}

/// Reads `file:line:column: warning: message [check]`.
fn finding(line: &str) -> Option<Finding> {
    let levels = [(": warning: ", Severity::Warning), (": error: ", Severity::Error)];
    let ((at, rest), severity) =
        levels.into_iter().find_map(|(word, severity)| Some((line.split_once(word)?, severity)))?;
    let (message, checks) = rest.strip_suffix(']')?.rsplit_once(" [")?;
    let mut parts = at.rsplitn(3, ':');
    let (column, line, file) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?);
    let location = Location::new(fs::canonicalize(file).unwrap_or(file.into()), line).with_column(column);
    Some(
        Finding::new(severity, Stage::Source, RuleId::named(checks.split(',').next()?), message)
            .at(location)
            .with_note("from clang-tidy"),
    )
}
