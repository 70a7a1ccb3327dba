//! Runs the programs under `tests/` in the repository's root. `docs/contributing/testing.md` gives their format.

mod findings;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use libtest_mimic::{Arguments, Failed, Trial};

/// The toolchain that the recordings were made with.
const USUAL_TOOLCHAIN: &str = "nvcc@13.0";

#[derive(Clone)]
struct Program {
    path: PathBuf,
    text: String,
}

impl Program {
    /// The value of a `// key: value` line at the top of the file.
    fn setting(&self, key: &str) -> Option<&str> {
        let header = self.text.lines().map_while(|line| line.strip_prefix("// "));
        header.filter_map(|line| line.strip_prefix(key)?.strip_prefix(": ")).next()
    }

    fn name(&self) -> String {
        let parts: Vec<_> =
            self.path.with_extension("").iter().map(|part| part.to_string_lossy().into_owned()).collect();
        parts[parts.len() - 3..].join("::")
    }

    fn cuvet(&self, command: &[&str], toolchain: Option<&str>, arguments: &[&str]) -> Output {
        let mut cuvet = Command::new(env!("CARGO_BIN_EXE_cuvet"));
        cuvet.args(command).args(["--with", toolchain.or(self.setting("with")).unwrap_or(USUAL_TOOLCHAIN)]);
        cuvet.args(self.setting("flags").map(|flags| format!("--flags={flags}")));
        cuvet.args(self.setting("devices").map(|count| format!("--devices={count}")));
        cuvet.arg(&self.path).arg("--").args(arguments).output().unwrap()
    }
}

fn programs_in(folder: &str) -> Vec<Program> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(folder).canonicalize().unwrap();
    let mut paths: Vec<PathBuf> = entries(&root).flat_map(|topic| entries(&topic)).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cu"));
    paths.sort();
    paths.into_iter().map(|path| Program { text: fs::read_to_string(&path).unwrap(), path }).collect()
}

fn prints_what_a_gpu_did(program: &Program, level: &str, arch: &str) -> Result<(), Failed> {
    let recorded = fs::read_to_string(program.path.with_extension("expected"))?;
    let done = program.cuvet(&["run", "--level", level, "--arch", arch], None, &[]);
    let printed = String::from_utf8_lossy(&done.stdout);
    if printed == recorded && done.status.success() {
        return Ok(());
    }
    let first = printed.lines().zip(recorded.lines()).find(|(ours, theirs)| ours != theirs);
    Err(format!("{}; ours and the GPU's: {first:?}\n{}", done.status, String::from_utf8_lossy(&done.stderr)).into())
}

fn main() {
    let mut trials = Vec::new();
    for program in programs_in("programs") {
        for level in ["ptx", "sass"]
            .into_iter()
            .filter(|level| program.setting("levels").is_none_or(|only| only.contains(level)))
        {
            let program = program.clone();
            trials.push(Trial::test(format!("{}::{level}", program.name()), move || {
                prints_what_a_gpu_did(&program, level, "sm_90")
            }));
        }
        for arch in program.setting("also on").unwrap_or_default().split_whitespace().map(str::to_owned) {
            let program = program.clone();
            trials.push(Trial::test(format!("{}::{arch}", program.name()), move || {
                prints_what_a_gpu_did(&program, "sass", &arch)
            }));
        }
    }
    for program in programs_in("findings") {
        trials.push(Trial::test(program.name(), move || findings::are_as_marked(&program)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
