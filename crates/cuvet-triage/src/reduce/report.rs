//! `REPORT.md`.

use cuvet_report::Report;
use cuvet_toolchain::flags::join_flags;
use cuvet_toolchain::{Family, Toolchain};

use crate::verdicts::errors;
use crate::{Result, Trial};

/// `trial` is that of the reduced file, and `report` its result.
pub fn write(toolchain: &Toolchain, trial: &Trial, report: &Report, workaround: &str) -> Result<String> {
    let Some(error) = errors(report).next() else { return Ok(String::new()) };
    let request = &trial.request;
    let (compiler, target, libraries) = match (trial.is_ptx(), trial.family) {
        (true, _) => ("ptxas", "-arch=", ""),
        (false, Family::Nvcc) => ("nvcc", "-arch=", " && ./reduced"),
        (false, Family::Clang) => ("clang++", "--offload-arch=", " -lcudart && ./reduced"),
    };
    let defines = request.defines.iter().map(|define| format!("-D{define}"));
    let own = join_flags(&request.flags.iter().cloned().chain(defines).collect::<Vec<_>>())?;
    let target = (!trial.flags().names_target()).then(|| format!("{target}{}", request.arch));
    let flags: Vec<String> = target.into_iter().chain((!own.is_empty()).then_some(own)).collect();
    let (flags, file) = (flags.join(" "), if trial.is_ptx() { "reduced.ptx" } else { "reduced.cu" });
    let notes = error.notes.iter().filter(|note| !note.contains("--replay"));
    let notes: String = notes.map(|note| format!("{note}\n")).collect();
    let mut text = format!(
        "# {}\n\n| | |\n| --- | --- |\n| compiler | {} |\n| assembler | {} |\n| GPU | {} |\n| stage at fault | {} |\n\n\
         ## To reproduce\n\n```sh\n{compiler} {flags} {file} -o reduced{libraries}\n```\n\n\
         ## What goes wrong\n\n```\n{notes}```\n\n## Workaround\n\n{workaround}\n\n\
         Found and reduced by cuvet {}, on its model of the GPU.\n",
        error.message,
        toolchain.describe(),
        toolchain.describe_ptxas(),
        request.arch,
        error.stage,
        env!("CARGO_PKG_VERSION"),
    );
    // The reader has the file, but not the folder that it was checked in.
    for source in &request.sources {
        text = text.replace(&*source.to_string_lossy(), file);
    }
    Ok(text)
}
