//! What a Python program under the command is told, and what the report says of that.
//!
//! `sitecustomize.py` does the part that needs the interpreter, and lists in a file what it has changed.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_device::Launch;
use cuvet_report::{Finding, Location, Report, Rule, Severity, Stage};
use cuvet_toolchain::{Home, add_to_list, write_whole};
use tempfile::TempDir;

use super::StartError;

const HOOK: &str = include_str!("sitecustomize.py");
const EVENTS: &str = "events";

/// Kernels that were cached outside cuvet have no PTX, and what an autotuner measures here must not be used on a GPU.
const CACHES: [(&str, &str); 4] = [
    ("TRITON_CACHE_DIR", "triton"),
    ("TORCHINDUCTOR_CACHE_DIR", "torchinductor"),
    ("PYTORCH_KERNEL_CACHE_PATH", "torch"),
    ("CUPY_CACHE_DIR", "cupy"),
];

/// What the hook may list, each with its note.
const NOTES: [(&str, &str); 5] = [
    ("cudnn", "cuDNN is switched off, so PyTorch's own kernels do its convolutions, attention and recurrent layers"),
    ("torch", "PyTorch's allocator is set to cudaMallocAsync, so that each tensor has its own bounds and lifetime"),
    ("cupy", "CuPy's memory pool is switched off, so that each array has its own bounds and lifetime"),
    (
        "torch-pool",
        "the program keeps PyTorch's caching allocator, whose blocks may hide an overrun or a use of a freed tensor",
    ),
    (
        "cupy-pool",
        "the program gives CuPy an allocator of its own, whose pool may hide an overrun or a use of a freed array",
    ),
];

/// The rules' own advice speaks of CUDA's calls.
const ADVICE: [(Rule, &str); 3] = [
    (Rule::UninitializedGlobal, "in PyTorch and CuPy, `empty` leaves memory unwritten, and `zeros` clears it"),
    (Rule::StreamRace, "in PyTorch, call `wait_stream`, and `record_stream` on a tensor that another stream made"),
    (Rule::OutOfBounds, "in Triton, give the load or store a `mask`"),
];

#[derive(Default)]
pub(super) struct Python {
    has_launched: AtomicBool,
}

/// It lasts as long as the command runs.
pub(super) struct Hook(TempDir);

impl Hook {
    /// Pools are switched off only if the sanitizers are to run.
    pub(super) fn install(home: &Home, command: &mut Command, is_checked: bool) -> Result<Self, StartError> {
        let (folder, caches) = (home.scratch()?, home.folder("python")?);
        write_whole(&folder.path().join("sitecustomize.py"), HOOK)?;
        add_to_list(command, "PYTHONPATH", folder.path(), true);
        for (variable, name) in CACHES {
            fs::create_dir_all(caches.join(name))?;
            command.env(variable, caches.join(name));
        }
        command.env("CUVET_PYTHON_EVENTS", folder.path().join(EVENTS));
        command.env("CUVET_PYTHON_CHECKED", if is_checked { "1" } else { "" });
        Ok(Self(folder))
    }
}

impl Python {
    /// Adds to each of a launch's errors the Python line that it came from.
    pub(super) fn follow(&self, launch: &Launch, report: &mut Report) {
        if launch.site.is_in_python() {
            self.has_launched.store(true, Relaxed);
        }
        let Some(line) = launch.site.script_line() else { return };
        for finding in report.findings.iter_mut().filter(|finding| finding.severity != Severity::Note) {
            if !finding.locations.iter().any(|place| (&place.file, place.line) == (&line.file, line.line)) {
                finding.locations.push(Location::new(&line.file, line.line).with_label("launched here"));
            }
            let advice = ADVICE.into_iter().filter(|(rule, _)| finding.rule == *rule);
            finding.notes.extend(advice.map(|(_, help)| format!("help: {help}")).collect::<Vec<_>>());
        }
    }

    pub(super) fn notes(&self, hook: &Hook) -> Vec<Finding> {
        let text = fs::read_to_string(hook.0.path().join(EVENTS)).unwrap_or_default();
        let events: BTreeSet<&str> = text.lines().collect();
        let listed = NOTES.into_iter().filter(|(event, _)| events.contains(event)).map(|(_, note)| note);
        let isolated = "Python ignores PYTHONPATH here, as with -I, so findings lack Python lines, and the pools of PyTorch \
                        and CuPy may hide an overrun";
        let notes = listed.chain((!events.contains("started")).then_some(isolated));
        notes
            .filter(|_| self.has_launched.load(Relaxed))
            .map(|note| Finding::note(Stage::Source, Rule::Coverage, note))
            .collect()
    }
}
