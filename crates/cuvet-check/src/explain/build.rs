//! A build that fails may be a verdict in itself.

use cuvet_report::{Finding, Gap, Reason, Rule, Stage};
use cuvet_toolchain::{Crash, Error, Project, PtxBuild, Tool};

pub(crate) enum BuildTrouble {
    Fault(Finding),
    Gap(Gap),
    /// The user's to mend.
    Other(Error),
}

pub(crate) fn build_trouble(project: &Project, error: Error) -> BuildTrouble {
    let compiler = project.toolchain().map_or_else(|_| "the compiler".into(), |toolchain| toolchain.describe());
    match error {
        Error::Crashed(crash) => BuildTrouble::Fault(crashed(project, &compiler, &crash)),
        Error::InvalidPtx { output, lines, file } => {
            let of = file.as_ref().map_or_else(String::new, |file| format!(" for {}", file.display()));
            let mut finding = Finding::error(
                Stage::FrontEnd,
                Rule::InvalidPtx,
                format!("{compiler} writes PTX{of} that ptxas rejects"),
            );
            finding.notes.extend(output.lines().filter(|line| line.contains("error")).take(3).map(String::from));
            let ptx = file.and_then(|file| project.build_of(&file).ok()?.ptx(&file, PtxBuild::Shipped).ok());
            if let Some(line) = ptx.zip(lines.first()).and_then(|(ptx, &line)| nth_line(&ptx.text, line)) {
                finding.notes.push(format!("PTX   {line}"));
            }
            BuildTrouble::Fault(finding)
        }
        Error::Link { undefined, .. } if !undefined.is_empty() && undefined.iter().all(|name| is_cuda_symbol(name)) => {
            let unlinked = |name| Some((name, library_of(name).filter(|library| !project.links_with(library))?));
            match undefined.iter().map(String::as_str).find_map(unlinked) {
                Some((name, library)) => BuildTrouble::Other(Error::Usage(format!(
                    "the program calls {name}, and is not linked with its library; add --flags=-l{library}"
                ))),
                None => BuildTrouble::Gap(Gap::new(
                    Reason::Unsupported,
                    "the program",
                    format!("cuvet does not support {}", undefined.join(", ")),
                )),
            }
        }
        error => BuildTrouble::Other(error),
    }
}

fn nth_line(text: &str, line: u32) -> Option<String> {
    Some(text.lines().nth(line.checked_sub(1)? as usize)?.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The runtime, the driver, and the libraries that are built on them.
fn is_cuda_symbol(name: &str) -> bool {
    const PREFIXES: [&str; 11] =
        ["cuda", "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl", "npp", "nvrtc", "cu"];
    let name = name.trim_start_matches('_');
    PREFIXES.iter().any(|prefix| has_prefix(name, prefix))
}

/// Of those that cuvet can link a program with, and nvcc does not by itself.
fn library_of(symbol: &str) -> Option<&'static str> {
    let prefixes = ["cublasLt", "cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc", "cu"];
    let prefix = prefixes.into_iter().find(|prefix| has_prefix(symbol, prefix))?;
    Some(if prefix == "cu" { "cuda" } else { prefix })
}

fn has_prefix(symbol: &str, prefix: &str) -> bool {
    symbol.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_uppercase()))
}

fn crashed(project: &Project, compiler: &str, crash: &Crash) -> Finding {
    let of = crash.file.as_ref().map_or_else(String::new, |file| format!(" on {}", file.display()));
    let mut finding =
        Finding::error(Stage::CompilerCrash, Rule::CompilerCrash, format!("{compiler} crashes{of}: {crash}"));
    let Some((file, Ok(build))) = crash.file.as_ref().map(|file| (file, project.build_of(file))) else {
        return finding;
    };
    if crash.tool != Tool::Ptxas {
        let gets_through = build.ptx(file, PtxBuild::Unoptimised).is_ok();
        let word = if gets_through { "gets through" } else { "crashes too" };
        return finding.with_note(format!("an unoptimised build {word}"));
    }
    let (Ok(ptx), Ok(target)) = (build.ptx(file, PtxBuild::Shipped), build.target(file)) else { return finding };
    let assembles =
        |flags: &[&str]| target.ptxas.assemble(&ptx.text, target.cubin_arch.unwrap_or(ptx.arch), flags).is_ok();
    if let Ok(module) = cuvet_ptx::Module::parse(ptx.text.as_str()) {
        let fatal = module.kernels().iter().find(|kernel| !assembles(&["--entry", &kernel.name]));
        finding.notes.extend(
            fatal.map(|kernel| format!("it fails on the kernel `{}`", cuvet_debuginfo::short_name(&kernel.name))),
        );
    }
    finding.with_note(match ["-O2", "-O1", "-O0"].into_iter().find(|level| assembles(&[level])) {
        Some(level) => format!("ptxas {level} gets through"),
        None => "no lower optimisation level gets through".into(),
    })
}
