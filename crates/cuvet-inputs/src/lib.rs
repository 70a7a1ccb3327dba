//! Generates launches for kernels that have no program around them.
//!
//! This is coverage-guided fuzzing with lazy initialization: memory comes into being when the kernel reads it, and
//! inputs that reach a new branch are mutated further. The prover adds inputs for what chance would not reach.

mod explore;
mod hinted_bytes;
mod lazy_inputs;
mod proofs;
mod usage;
mod values;

use std::path::Path;

use cuvet_check::saved_launch::dim;
use cuvet_check::{Harness, SavedLaunch, SavedLaunchError, Session, StartError};
pub use cuvet_prove::{Budget, Conclusion, Proof};
use cuvet_report::{Gap, Reason, Report, Severity};
use cuvet_toolchain::Home;
pub use explore::{Exploration, Explored, explore};
pub use hinted_bytes::hinted_bytes;
pub use proofs::attempt_proof;

/// How many kernels a message lists.
const MOST_NAMES: usize = 12;

/// Checks the session's program or, if it has no `main`, its kernels on generated launches.
pub fn check(session: &Session, how: &Exploration) -> Result<Report, StartError> {
    match session.check() {
        Err(StartError::NoMain) => check_kernels(session, Task::Explore(how)),
        finished => Ok(finished?.report),
    }
}

/// Checks the launch that is saved at `path`, in place of the program.
pub fn replay(session: &Session, path: &Path) -> Result<Report, StartError> {
    check_kernels(session, Task::Replay(&SavedLaunch::read(path)?))
}

/// Proves each kernel of the session's sources, and runs no `main`.
pub fn prove(session: &Session, how: &Exploration) -> Result<Report, StartError> {
    let mut report = check_kernels(session, Task::Prove(how))?;
    report.proofs.get_or_insert_default();
    Ok(report)
}

#[derive(Clone, Copy)]
enum Task<'a> {
    Explore(&'a Exploration),
    Prove(&'a Exploration),
    Replay(&'a SavedLaunch),
}

fn check_kernels(session: &Session, task: Task) -> Result<Report, StartError> {
    let saved = if let Task::Replay(saved) = task { Some(saved) } else { None };
    let (project, settings, mut report) = (session.project(), session.settings(), Report::default());
    let sources = project.device_sources().into_iter().map(Some);
    let (mut has_matched, mut names) = (false, Vec::new());
    for source in sources.chain(project.ptx_file().map(|_| None)) {
        let harness = match Harness::build(project, settings, source.as_deref())? {
            Ok(harness) => harness,
            Err(failed) => {
                report.absorb(failed);
                return Ok(report);
            }
        };
        let is_wanted = |kernel: &&str| saved.map_or_else(|| settings.selects(kernel), |saved| saved.kernel == *kernel);
        names.extend(harness.kernels().map(|kernel| format!("`{}`", cuvet_debuginfo::short_name(kernel))));
        for kernel in harness.kernels().filter(is_wanted) {
            has_matched = true;
            let part = session.progress().checking(&kernel.into(), || match task {
                Task::Replay(saved) => harness.check(saved),
                Task::Prove(how) => Ok(with_saved_input(project.home(), proofs::prove_kernel(&harness, kernel, how)?)),
                Task::Explore(how) => Ok(with_saved_input(project.home(), explore(&harness, kernel, how)?)),
            })?;
            session.remember(&part);
            report.absorb(part);
        }
    }
    if let Some(saved) = saved.filter(|_| !has_matched) {
        return Err(SavedLaunchError::no_such_kernel(&saved.kernel).into());
    }
    if !has_matched {
        let why = if !names.is_empty() {
            let rest = if names.len() > MOST_NAMES { " and others" } else { "" };
            names.truncate(MOST_NAMES);
            &format!("no kernel has that name; the kernels are {}{rest}", names.join(", "))
        } else if matches!(task, Task::Prove(_)) {
            "there is no kernel; a template has to be instantiated"
        } else {
            "there is no `main`, and no kernel; a template has to be instantiated"
        };
        report.push_gap(Gap::new(Reason::NotRun, "the device code", why));
    }
    report.gaps.extend(settings.is_out_of_time().then(cuvet_check::out_of_time));
    Ok(report)
}

/// Stores the failing input, and says where.
fn with_saved_input(home: &Home, Explored { mut report, failing, .. }: Explored) -> Report {
    let Some(saved) = failing else { return report };
    let (grid, block) = (dim(saved.grid), dim(saved.block));
    let note = match saved.keep(home) {
        Ok(path) => format!(
            "the launch was generated, with grid {grid} and block {block}; run it again with --replay {}",
            path.display()
        ),
        Err(error) => format!("the launch was generated, and could not be saved: {error}"),
    };
    let errors = report.findings.iter_mut().filter(|finding| finding.severity == Severity::Error);
    errors.for_each(|finding| finding.notes.push(note.clone()));
    report
}
