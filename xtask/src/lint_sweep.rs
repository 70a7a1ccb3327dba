//! `cuvet lint` on ggml and the CUTLASS examples.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use cuvet_toolchain::{DEFAULT_TOOLCHAIN, Home, Toolchain};
use fastrand::Rng;
use serde_json::Value;

use crate::third_party::{cutlass, ggml, library_headers};

/// ggml's build defines a macro for each pair of these.
const ATTENTION_TYPES: [&str; 8] = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "BF16", "F16", "F8_E4M3"];
/// The target of a CUTLASS example whose path holds the word.
const TARGETS: [(&str, &str); 5] =
    [("geforce", "sm_120a"), ("sm103", "sm_103a"), ("blackwell", "sm_100a"), ("fp4_gemv", "sm_100a"), ("", "sm_90a")];
const DRAWN_FOR_A_RULE: usize = 20;
const SMALLEST_SHARE: f64 = 0.95;

#[derive(Args)]
pub(crate) struct Sweep {
    /// The binary under test
    #[arg(long, default_value = "target/release/cuvet")]
    cuvet: PathBuf,
    /// The folder for each report, and for summary.md
    #[arg(long, default_value = "target/lint-sweep")]
    out: PathBuf,
    /// Lint only N random files of CUTLASS's, and N of the template instances that ggml generates
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// Chooses the files and the findings
    #[arg(long, default_value_t)]
    seed: u64,
    /// Keep the reports that are in the folder already
    #[arg(long)]
    resume: bool,
    #[arg(long, default_value_t = 2)]
    threads: usize,
    /// Only the runs whose name holds one of these, such as ggml or 08_turing
    filters: Vec<String>,
}

/// The files of one program, with flags in nvcc's spelling.
struct Run {
    name: String,
    files: Vec<PathBuf>,
    flags: Vec<OsString>,
}

#[derive(Default)]
struct Tally {
    parsed_whole: u64,
    /// Each file that nvcc compiles and that was parsed only in part, with the reason.
    partial: Vec<String>,
    rejected_by_nvcc: Vec<String>,
    /// By rule and by place.
    findings: BTreeMap<String, BTreeMap<String, String>>,
}

impl Sweep {
    pub(crate) fn run(self) -> Result<()> {
        let home = Home::from_env()?;
        let (toolchain, mut tally) = (Toolchain::resolve(&home, Some(DEFAULT_TOOLCHAIN))?, Tally::default());
        fs::create_dir_all(&self.out)?;
        let is_wanted = |run: &Run| self.filters.is_empty() || self.filters.iter().any(|word| run.name.contains(word));
        for run in self.runs(&home)?.into_iter().filter(is_wanted) {
            let path = self.out.join(format!("{}.json", run.name));
            if !(self.resume && path.exists()) {
                let before = cuvet_fuzz::Usage::so_far().tools;
                fs::write(&path, self.lint(&run, &toolchain)?.to_string())?;
                println!("{}: {:.0} s of CPU time", run.name, cuvet_fuzz::Usage::so_far().tools - before);
            }
            tally.add(&serde_json::from_slice(&fs::read(&path)?)?);
        }
        let compiled = tally.parsed_whole + tally.partial.len() as u64;
        ensure!(compiled > 0, "no run's name holds any of {:?}", self.filters);
        let (summary, path) = (tally.summary(self.seed), self.out.join("summary.md"));
        fs::write(&path, summary.replace(&format!("{}/", home.folder("real-world")?.display()), ""))?;
        println!("{} of {compiled} files were parsed whole; see {}", tally.parsed_whole, path.display());
        ensure!(tally.parsed_whole as f64 >= SMALLEST_SHARE * compiled as f64, "that is under {SMALLEST_SHARE}");
        Ok(())
    }

    fn runs(&self, home: &Home) -> Result<Vec<Run>> {
        let (ggml, cutlass, libraries) = (ggml(home)?, cutlass(home)?, library_headers(home)?);
        let flags = |own: &[&str], root: &Path, folders: &[&str]| -> Vec<OsString> {
            let plain = ["-std=c++17", "-DNDEBUG"].iter().chain(own).map(OsString::from);
            let folders = folders.iter().flat_map(|folder| ["-I".into(), root.join(folder).into()]);
            plain.chain(folders).chain(["-isystem".into(), libraries.clone().into()]).collect()
        };
        let sampled = |mut files: Vec<PathBuf>| {
            Rng::with_seed(self.seed).shuffle(&mut files);
            files.truncate(self.sample.unwrap_or(usize::MAX));
            files
        };
        let is_generated = |file: &PathBuf| file.iter().any(|part| part == "template-instances");
        let (generated, written) = crate::cuda_files(&ggml.join("src/ggml-cuda"))?.into_iter().partition(is_generated);
        let mut own = flags(&["-arch=sm_90", "--extended-lambda"], &ggml, &["include", "src"]);
        for (keys, values) in ATTENTION_TYPES.iter().flat_map(|keys| ATTENTION_TYPES.map(|values| (*keys, values))) {
            own.push(format!("-DGGML_CUDA_FA_{keys}_{values}={}", u8::from(keys == values)).into());
        }
        own.push("-DGGML_CUDA_FA_QUANTS=\"all\"".into());
        // One run, since one file checks the launches of the others.
        let mut runs = vec![Run { name: "ggml".into(), files: [written, sampled(generated)].concat(), flags: own }];
        let examples = cutlass.join("examples");
        for file in sampled(crate::cuda_files(&examples)?) {
            let name = file.strip_prefix(&examples)?.with_extension("").to_string_lossy().replace('/', "-");
            let (_, target) = TARGETS.iter().find(|(word, _)| name.contains(word)).context("no target")?;
            let own = [&format!("-arch={target}"), "--expt-relaxed-constexpr"];
            let mut flags = flags(&own, &cutlass, &["include", "tools/util/include", "examples/common"]);
            flags.extend(file.parent().into_iter().flat_map(|folder| ["-I".into(), folder.into()]));
            runs.push(Run { name: format!("cutlass-{name}"), files: vec![file], flags });
        }
        Ok(runs)
    }

    /// The report, in which each gap says whether nvcc compiles its file.
    fn lint(&self, run: &Run, toolchain: &Toolchain) -> Result<Value> {
        let mut command = Command::new(&self.cuvet);
        command.args(["lint", "--format=json", "--with", toolchain.name(), &format!("--threads={}", self.threads)]);
        command.args(run.flags.iter().map(|flag| format!("--flags='{}'", flag.display()))).args(&run.files);
        let done = command.output().with_context(|| format!("cannot run {}", self.cuvet.display()))?;
        let mut report: Value = serde_json::from_slice(&done.stdout)
            .with_context(|| format!("no report on {}: {}", run.name, String::from_utf8_lossy(&done.stderr)))?;
        for gap in report["unchecked"].as_array_mut().into_iter().flatten() {
            let what = gap["what"].as_str().unwrap_or_default();
            let mut nvcc = Command::new(toolchain.compiler_path());
            nvcc.args(toolchain.base_arguments()).args(&run.flags).args(["-ptx", "-o", "/dev/null"]);
            gap["nvcc_compiles"] = nvcc.arg(what.trim_start_matches("part of ")).output()?.status.success().into();
        }
        Ok(report)
    }
}

impl Tally {
    fn add(&mut self, report: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let place = |at: &Value| format!("{}:{}:{}", text(&at["file"]), at["line"], at["column"]);
        self.parsed_whole += report["files"]["parsed_whole"].as_u64().unwrap_or(0);
        for gap in report["unchecked"].as_array().into_iter().flatten() {
            let list = if gap["nvcc_compiles"] == true { &mut self.partial } else { &mut self.rejected_by_nvcc };
            list.push(format!("{}: {} (at {})", text(&gap["what"]), text(&gap["why"]), place(&gap["location"])));
        }
        for finding in report["findings"].as_array().into_iter().flatten() {
            let places = self.findings.entry(text(&finding["rule"])).or_default();
            places.insert(place(&finding["locations"][0]), text(&finding["message"]));
        }
    }

    fn summary(&self, seed: u64) -> String {
        let mut text = format!("# Files\n\n{} were parsed whole.\n", self.parsed_whole);
        for (title, files) in [("Parsed in part", &self.partial), ("Rejected by nvcc too", &self.rejected_by_nvcc)] {
            _ = write!(text, "\n## {title}: {}\n\n", files.len());
            files.iter().for_each(|file| _ = writeln!(text, "- {file}"));
        }
        _ = writeln!(text, "\n# Findings\n\nUp to {DRAWN_FOR_A_RULE} of each rule, drawn with seed {seed}.");
        for (rule, places) in &self.findings {
            _ = write!(text, "\n## {rule}: {}\n\n", places.len());
            let mut drawn = Rng::with_seed(seed).choose_multiple(places, DRAWN_FOR_A_RULE);
            drawn.sort();
            drawn.iter().for_each(|(place, message)| _ = writeln!(text, "- {place}: {message}"));
        }
        text
    }
}
