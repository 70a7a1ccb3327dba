//! What nvcc runs in place of ptxas.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use cuvet_check::count;
use cuvet_ptx::Module;
use cuvet_report::{Finding, Report};
use cuvet_toolchain::flags::{Flag, Flags, Kind};
use cuvet_toolchain::{Arch, Error as ToolError, Home, IoContext, Toolchain, has_extension};

use super::repair::{Checked, check_and_repair};
use super::{Invocation, embedding, saved, source_line};
use crate::{Assembler, Result};

/// A run of ptxas that makes a cubin.
struct Assembly {
    input: PathBuf,
    output: PathBuf,
    arch: Arch,
    flags: Vec<String>,
}

impl Assembly {
    fn read(arguments: &[OsString]) -> Option<Self> {
        let all = Flags::parse_for_ptxas(&Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy())));
        // A file's name need not be UTF-8.
        let path = |text: &str| {
            arguments.iter().find(|word| word.to_string_lossy() == text).map_or(text.into(), PathBuf::from)
        };
        let is_ptx = |flag: &Flag| flag.kind == Kind::Input && has_extension(Path::new(flag.value()), "ptx");
        let input = path(all.iter().rfind(|flag| is_ptx(flag))?.value());
        Some(Self {
            input,
            output: path(all.last(Kind::Output)?),
            arch: all.last(Kind::Architecture).filter(|name| name.starts_with("sm_"))?.parse().ok()?,
            flags: all.without(&[Kind::Architecture, Kind::Output]).filter(|flag| !is_ptx(flag)).words().collect(),
        })
    }
}

/// Runs the real ptxas with these arguments, then checks and repairs its work. Gives the exit status.
pub(super) fn stand_in_for_ptxas(invocation: &Invocation, arguments: &[OsString]) -> Result<u8> {
    let toolchain = Toolchain::resolve(&Home::from_env()?, Some(&invocation.toolchain))?;
    let done = toolchain.home().output(Command::new(toolchain.ptxas().path()).args(arguments))?;
    let Some(assembly) = Assembly::read(arguments) else { return Ok(pass_on(&done)) };
    let assembler = Assembler::new(&toolchain, &assembly.flags, assembly.arch);
    let ptx = String::from_utf8_lossy(&fs::read(&assembly.input).cannot("read", &assembly.input)?).into_owned();
    let cubin = if done.status.success() {
        pass_on(&done);
        Ok(fs::read(&assembly.output).cannot("read", &assembly.output)?)
    } else {
        match assembler.assemble(&ptx, &[]) {
            Err(crash @ ToolError::Crashed(_)) => Err(crash.into()),
            _ => return Ok(pass_on(&done)),
        }
    };
    let (module, checked) = match cached_check(&assembler, &ptx, cubin) {
        Ok((module, Ok(checked))) => (module, checked),
        Ok((_, Err(finding))) => {
            show(vec![finding]);
            return Ok(1);
        }
        Err(why) => {
            eprintln!("cuvet: not checked for {}: {}: {why}", assembly.arch, assembly.input.display());
            return Ok(if done.status.success() { 0 } else { pass_on(&done) });
        }
    };
    let (proved, all) = (checked.passed.proved.len(), module.kernels().len());
    if all > 0 {
        let when = if checked.repaired.is_some() { ", after repair" } else { "" };
        eprintln!("cuvet: proved {proved} of {} for {}{when}", count(all as u64, "kernel"), assembly.arch);
    }
    checked.passed.unchecked.iter().for_each(|kernel| eprintln!("cuvet: not checked for {}: {kernel}", assembly.arch));
    let Some((barriers, cubin)) = checked.repaired else { return Ok(0) };
    fs::write(&assembly.output, cubin).cannot("write", &assembly.output)?;
    embedding::pass_on(&invocation.scratch, &ptx, &barriers)?;
    let locate = |place| source_line::find(&toolchain, &invocation.arguments, assembly.arch, &module, place);
    let warnings = checked.repairs.iter().map(|repair| {
        let mut locations: Vec<_> = repair.places.iter().filter_map(locate).collect();
        locations.dedup();
        Finding { locations, ..repair.finding() }
    });
    show(warnings.collect());
    Ok(0)
}

fn cached_check(
    assembler: &Assembler,
    ptx: &str,
    cubin: Result<Vec<u8>>,
) -> Result<(Module, Result<Checked, Finding>)> {
    let module = Module::parse(ptx)?;
    let launches: Vec<_> = module.kernels().iter().map(|kernel| saved::paths(assembler.home(), &kernel.name)).collect();
    let mut failure = None;
    let checked = assembler.ptxas.remember(&[ptx, &format!("{} {launches:?}", assembler.arch)], || {
        match check_and_repair(assembler, ptx, cubin) {
            Ok(Ok(checked)) => return Ok(checked),
            other => failure = Some(other),
        }
        // Failures are not cached.
        Err(ToolError::Usage(String::new()))
    });
    Ok((module, failure.unwrap_or_else(|| Ok(Ok(checked?)))?))
}

fn show(findings: Vec<Finding>) {
    _ = Report { findings, ..Report::default() }.write_findings(io::stderr());
}

fn pass_on(done: &Output) -> u8 {
    _ = io::stdout().write_all(&done.stdout).and_then(|()| io::stderr().write_all(&done.stderr));
    done.status.code().or(done.status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
