//! Builds the guest libraries, which the crate embeds: one core, and a `libcuda` and each major
//! version's `libcudart` and math libraries that jump to it, stubs to link against, the watcher of compilers, and the library that
//! moves the toolkit.

#[allow(dead_code, reason = "parts are for the host")]
#[path = "guest/exports.rs"]
mod exports;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use exports::Library;

type Result = std::result::Result<(), Box<dyn Error>>;

const CORE: &str = "libcuvet_guest.so";
const ON_CORE: [&str; 2] = [CORE, "-Wl,-rpath,$ORIGIN"];
const WATCHER: &str = "libcuvet_watcher.so";

fn main() -> Result {
    println!("cargo::rerun-if-changed=guest");
    let target = env::var("TARGET")?;
    if target != "x86_64-unknown-linux-gnu" {
        return Err(format!("cuvet runs on x86_64-unknown-linux-gnu, not on {target}").into());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let linker = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    for (source, name, soname) in [
        ("guest/lib.rs", "cuvet_guest", CORE),
        ("guest/watcher/lib.rs", "cuvet_watcher", WATCHER),
        ("guest/paths.rs", "cuvet_paths", "libcuvet_paths.so"),
    ] {
        run(Command::new(env::var("RUSTC")?)
            .args([source, "--crate-name", name, "--crate-type=cdylib", "--edition=2024"])
            .args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cforce-unwind-tables", "-Cstrip=symbols"])
            .arg(format!("-Clinker={linker}"))
            .arg(format!("-Clink-arg=-Wl,-z,nodelete,-z,defs,-soname,{soname}"))
            .arg("-o")
            .arg(out.join(soname)))?;
    }
    for library in exports::MAJORS.map(Library::Runtime).into_iter().chain([Library::Driver]) {
        let (soname, version) = match library {
            Library::Runtime(major) => (format!("libcudart.so.{major}"), format!("libcudart.so.{major}")),
            Library::Driver => ("libcuda.so.1".into(), String::new()),
        };
        fs::write(out.join("library.map"), format!("{version} {{ global: cu*; __cuda*; local: *; }};"))?;
        let own = exports::exports().zip(0..).filter(|(export, _)| export.1 == library);
        let symbols: Vec<_> = own.map(|((name, ..), number)| (name, number)).collect();
        link(&linker, &out, &soname, &soname, &assembly(&symbols, jump), &ON_CORE)?;
        // A linker would follow the real library to the core, whose C library may be newer than the compiler's.
        link(&linker, &out, &format!("stub-{soname}"), &soname, &assembly(&symbols, |_, _| "ud2".into()), &[])?;
    }
    let (mut numbers, mut files) = (exports::FIRST_MATH_CALL.., String::new());
    for library in exports::math_libraries() {
        let (soname, symbols) = (library.soname, library.symbols().zip(&mut numbers).collect::<Vec<_>>());
        let (version, folder) = if soname == exports::NVML { ("", "nvml/") } else { (soname, "") };
        fs::write(out.join("library.map"), format!("{version} {{ global: cu*; nvml*; local: *; }};"))?;
        link(&linker, &out, soname, soname, &assembly(&symbols, jump), &ON_CORE)?;
        files += &format!("(\"{folder}{soname}\", built!({soname:?})),");
    }
    fs::write(out.join("math_libraries.rs"), format!("&[{files}]"))?;
    Ok(())
}

fn jump(name: &str, number: u32) -> String {
    let entry = match name {
        "__cudaPushCallConfiguration" => "cuvet_guest_push_configuration",
        "__cudaPopCallConfiguration" => "cuvet_guest_pop_configuration",
        _ => "cuvet_guest_call",
    };
    format!("mov ${number}, %r11d\njmp *{entry}@GOTPCREL(%rip)")
}

fn assembly(symbols: &[(&str, u32)], body: fn(&str, u32) -> String) -> String {
    let functions = symbols.iter().map(|&(name, number)| {
        format!(".globl {name}\n.type {name}, @function\n{name}:\n{}\n.size {name}, . - {name}\n", body(name, number))
    });
    format!(".section .note.GNU-stack, \"\", @progbits\n.text\n{}", functions.collect::<String>())
}

fn link(linker: &str, out: &Path, file: &str, soname: &str, assembly: &str, extra: &[&str]) -> Result {
    fs::write(out.join("library.s"), assembly)?;
    run(Command::new(linker)
        .current_dir(out)
        .args(["-shared", "-nostdlib", "-s", "library.s", "-o", file])
        .arg(format!("-Wl,-soname,{soname},--version-script,library.map"))
        .args(extra))
}

fn run(command: &mut Command) -> Result {
    let status = command.status().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} failed").into()) }
}
