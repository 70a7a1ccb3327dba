//! One fault, and its folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use cuvet_check::saved_launch::Piece;
use cuvet_report::{Report, Rule, Severity, Stage};
use cuvet_toolchain::{BuildRequest, write_whole};
use cuvet_triage::Trial;
use cuvet_triage::reduce::launch::Case;
use cuvet_triage::reduce::{bug_report, host_part, reproducer};
use serde::{Deserialize, Serialize};

use crate::cause::{Cause, Shape};
use crate::survey::{Cell, workaround};
use crate::{BatchRunner, Error, Fault, Language, Result, Sample, Symptom, Target, store};

const UNTRIED: &str = "None has been tried.";
const RECORD: &str = "finding.json";

/// A reduced program that `cuvet check` has confirmed, with all that is written about it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exhibit {
    pub target: Target,
    pub sample: Sample,
    /// What `cuvet check` says of it.
    pub notes: Vec<String>,
    pub ptx: Option<String>,
    pub sass: Option<String>,
    /// The whole program, with its `main`.
    program: Option<String>,
    report: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// That of its folder.
    #[serde(skip)]
    pub name: String,
    pub symptom: Symptom,
    pub exhibit: Exhibit,
    /// How many programs are put down to it, by the name of the run.
    pub hits: BTreeMap<String, u64>,
    /// Where the fault has been seen, and what other targets make of the exhibit.
    pub cells: Vec<Cell>,
    /// Other reduced programs, with the target that gets each wrong.
    pub others: Vec<(Target, Sample)>,
    /// The exhibit's.
    pub(crate) shape: Shape,
    /// Those of its reduced programs before plainer operations were put in, by which new ones are recognised.
    pub(crate) guises: BTreeSet<Shape>,
}

impl Exhibit {
    /// The inner error says what `cuvet check` finds in place of the fault.
    pub(crate) fn confirm(
        batch_runner: &BatchRunner,
        target: &Target,
        sample: Sample,
        fault: &Fault,
    ) -> Result<Result<Self, String>> {
        let (file, language) = (sample.file(batch_runner.arch()), sample.language);
        let (report, ptx, sass) = match batch_runner.build(language, &file, true) {
            Ok(built) => {
                (built.load()?.check(&sample.launch)?, Some(built.ptx.clone()), Some(batch_runner.sass(&built)?))
            }
            Err(error) => (report_of(&error, &fault.symptom), batch_runner.ptx_of(&sample), None),
        };
        let errors: Vec<_> = report.findings.iter().filter(|finding| finding.severity == Severity::Error).collect();
        let is_expected = |error: &cuvet_report::Finding| error.stage.to_string() == fault.symptom.verdict();
        let Some(error) = errors.first().filter(|error| is_expected(error)) else {
            let said = report
                .findings
                .iter()
                .map(|finding| finding.rule.name())
                .chain(report.gaps.iter().map(|gap| &*gap.why));
            return Ok(Err(format!("a difference is not confirmed ({})", said.collect::<Vec<_>>().join(", "))));
        };
        let program = program_of(batch_runner, &sample, fault);
        let report = write_report(batch_runner, target, &report, language, program.is_some())?;
        Ok(Ok(Self { target: target.clone(), sample, notes: error.notes.clone(), ptx, sass, program, report }))
    }
}

fn report_of(error: &cuvet_toolchain::Error, symptom: &Symptom) -> Report {
    let (stage, rule, output) = match error {
        cuvet_toolchain::Error::Crashed(crash) => (Stage::CompilerCrash, Rule::CompilerCrash, &crash.output),
        cuvet_toolchain::Error::InvalidPtx { output, .. } => (Stage::FrontEnd, Rule::InvalidPtx, output),
        _ => return Report::default(),
    };
    let mut finding = cuvet_report::Finding::error(stage, rule, symptom.to_string());
    finding.notes.extend(output.lines().filter(|line| !line.trim().is_empty()).take(6).map(String::from));
    Report { findings: vec![finding], ..Report::default() }
}

/// `None` if the PTX no longer shows the fault once it is inline assembly.
fn program_of(batch_runner: &BatchRunner, sample: &Sample, fault: &Fault) -> Option<String> {
    let (file, mut expected) = (sample.file(batch_runner.arch()), sample.launch.clone());
    if fault.symptom.is_wrong_code() {
        expected.allocations.first_mut()?.data = vec![Piece { offset: 0, bytes: fault.expected.clone() }];
    }
    match sample.language {
        Language::Cuda if !fault.symptom.is_wrong_code() => Some(file),
        Language::Cuda => Some(file + "\n" + &host_part(&sample.launch, &expected, sample.parameter_offsets())?),
        Language::Ptx => {
            let text =
                reproducer(&Case { ptx: file, launch: sample.launch.clone() }, &expected, sample.parameter_offsets())?;
            let is_same = match batch_runner.build(Language::Cuda, &text, false) {
                Ok(built) => {
                    built.compare(&sample.launch).ok()?.fault().is_some_and(|new| new.expected == fault.expected)
                }
                Err(error) => matches!(error, cuvet_toolchain::Error::Crashed(_)) && !fault.symptom.is_wrong_code(),
            };
            is_same.then_some(text)
        }
    }
}

fn write_report(
    batch_runner: &BatchRunner,
    target: &Target,
    report: &Report,
    language: Language,
    has_program: bool,
) -> Result<String> {
    let language = if has_program { Language::Cuda } else { language };
    let (sources, flags) =
        (vec![format!("reduced.{}", language.extension()).into()], batch_runner.flags(language).into());
    let trial = Trial {
        cuvet: PathBuf::new(),
        with: target.with.clone(),
        family: batch_runner.toolchain().family(),
        request: BuildRequest { sources, flags, arch: target.arch, ..BuildRequest::default() },
        arguments: Vec::new(),
        timeout_seconds: None,
        devices: None,
    };
    bug_report(batch_runner.toolchain(), &trial, report, UNTRIED).map_err(|error| Error::Unsuitable(error.to_string()))
}

impl Finding {
    pub(crate) fn new(name: String, cause: Cause, exhibit: Exhibit) -> Self {
        let (hits, cells, others, guises) = Default::default();
        Self { name, symptom: cause.symptom, exhibit, hits, cells, others, shape: cause.shape, guises }
    }

    /// Those that the exhibit needs.
    pub fn operations(&self) -> Vec<&str> {
        self.shape.operations.iter().map(String::as_str).collect()
    }

    pub fn total_hits(&self) -> u64 {
        self.hits.values().copied().fold(0, u64::saturating_add)
    }

    pub fn workaround(&self) -> Option<String> {
        workaround(&self.exhibit.target, &self.cells)
    }

    /// A target that has been seen to fail stays marked so.
    pub(crate) fn mark(&mut self, cell: Cell) {
        match self.cells.iter_mut().find(|own| own.target == cell.target) {
            Some(own) if own.mark.is_faulty() => {}
            Some(own) => *own = cell,
            None => self.cells.push(cell),
        }
    }

    /// `None` if an interruption came before the folder was whole.
    pub(crate) fn read(folder: &Path) -> Result<Option<Self>> {
        let (path, name) = (folder.join(RECORD), folder.file_name().unwrap_or_default().to_string_lossy().into());
        path.exists().then(|| Ok(Self { name, ..store::read_json(&path)? })).transpose()
    }

    pub(crate) fn write(&self, findings: &Path) -> Result<()> {
        let (folder, exhibit) = (findings.join(&self.name), &self.exhibit);
        let advice = match self.workaround() {
            Some(way) => format!("It is right if you {way}."),
            None if self.cells.len() > 1 => "None was found.".into(),
            None => UNTRIED.into(),
        };
        write_whole(&folder.join("REPORT.md"), exhibit.report.replace(UNTRIED, &advice))?;
        for (name, text) in [("reduced.cu", &exhibit.program), ("reduced.ptx", &exhibit.ptx)] {
            match text {
                Some(text) => write_whole(&folder.join(name), text)?,
                // An earlier exhibit may have had one.
                None => _ = fs::remove_file(folder.join(name)),
            }
        }
        let path = folder.join("launch.json");
        exhibit.sample.launch.write(&path)?;
        self.write_record(findings)
    }

    pub(crate) fn write_record(&self, findings: &Path) -> Result<()> {
        store::write_json(&findings.join(&self.name).join(RECORD), self)
    }
}
