//! The time that `cuvet cc` takes to compile correct programs with cold caches, as a multiple of nvcc's.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cuvet_fuzz::Usage;
use cuvet_toolchain::{DEFAULT_TOOLCHAIN, Home, Package, Toolchain};
use object::{Object, ObjectSection};

const LARGEST_RATIO: f64 = 2.0;

struct Compiled {
    wall: f64,
    cpu: f64,
    device_code: Vec<u8>,
    said: String,
}

pub(crate) fn run(cuvet: &Path, folder: Option<PathBuf>) -> Result<()> {
    let folder = folder.unwrap_or_else(|| crate::workspace_root().join("tests/programs"));
    let (home, cold) = (Home::from_env()?, tempfile::tempdir()?);
    let toolchain = Toolchain::resolve(&home, Some(DEFAULT_TOOLCHAIN))?;
    Package::named("nvdisasm")?.install(&home)?;
    symlink(home.root().join("toolchains"), cold.path().join("toolchains"))?;
    // Paths reach the device code, so both must find the toolkit by the same one.
    let compiler = toolchain.compiler_path();
    let (mut wall, mut cpu, mut changed, mut unchecked) = ([0.0; 2], [0.0; 2], Vec::new(), 0);
    let sources = crate::cuda_files(&folder)?;
    ensure!(!sources.is_empty(), "there is no .cu file in {}", folder.display());
    for source in &sources {
        let (mut nvcc, mut ours) = (Command::new(compiler), Command::new(cuvet));
        ours.arg("cc").arg(compiler).env("CUVET_HOME", cold.path());
        let [nvcc, ours] = [&mut nvcc, &mut ours].map(|command| {
            command.args(toolchain.pinned_host_compiler().iter().flat_map(|(host, _)| [Path::new("-ccbin"), host]));
            compile(command, source, &cold.path().join("unit.o"))
        });
        let (nvcc, ours) = (nvcc?, ours?);
        let name = source.strip_prefix(&folder)?.display().to_string();
        println!("{name:32} nvcc {:5.2} s, cuvet cc {:5.2} s of CPU time", nvcc.cpu, ours.cpu);
        let gaps = ours.said.lines().filter(|line| line.starts_with("cuvet: not checked"));
        unchecked += gaps.inspect(|line| println!("    {line}")).count();
        changed.extend((nvcc.device_code != ours.device_code).then_some(name));
        for (index, compiled) in [nvcc, ours].iter().enumerate() {
            (wall[index], cpu[index]) = (wall[index] + compiled.wall, cpu[index] + compiled.cpu);
        }
    }
    let (wall, cpu) = (wall[1] / wall[0], cpu[1] / cpu[0]);
    println!("{} programs, {} with other device code; {unchecked} kernels not checked", sources.len(), changed.len());
    println!("cuvet cc / nvcc = {cpu:.2} in CPU time, {wall:.2} in wall time");
    ensure!(changed.is_empty(), "the device code differs in {}", changed.join(", "));
    ensure!(cpu <= LARGEST_RATIO, "a ratio of {cpu:.2} is over {LARGEST_RATIO}");
    Ok(())
}

fn compile(command: &mut Command, source: &Path, output: &Path) -> Result<Compiled> {
    let flags = crate::record::setting(source, "flags")?;
    let names_target = flags.iter().any(|flag| flag.starts_with("-gencode") || flag.starts_with("-arch"));
    command.args((!names_target).then_some("-arch=sm_90")).args(flags).arg("-c").arg(source).arg("-o").arg(output);
    let (start, before) = (Instant::now(), Usage::so_far().tools);
    let done = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let (wall, cpu) = (start.elapsed().as_secs_f64(), Usage::so_far().tools - before);
    let said = String::from_utf8_lossy(&done.stderr).into_owned();
    ensure!(done.status.success(), "{command:?} failed: {said}");
    let bytes = fs::read(output)?;
    let file = object::File::parse(&*bytes)?;
    let section = [".nv_fatbin", "__nv_relfatbin"].iter().find_map(|name| file.section_by_name(name));
    let device_code = section.with_context(|| format!("{} has no device code", source.display()))?.data()?.into();
    Ok(Compiled { wall, cpu, device_code, said })
}
