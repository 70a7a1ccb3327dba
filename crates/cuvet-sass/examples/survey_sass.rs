//! Lists the instructions that cuvet lacks in the cubins and executables on the command line, without running them.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;

use cuvet_ir::Op;
use cuvet_sass::{Addresses, Cubin, Disassembly, Fatbin, ImageKind};
use cuvet_toolchain::{Disassembler, Home};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// By architecture and reason: how often it occurs, and an example.
type Lacks = BTreeMap<(u32, String), (usize, String)>;

fn cubins_in(file: Vec<u8>) -> Result<Vec<Vec<u8>>> {
    if Cubin::parse(&file).is_ok() {
        return Ok(vec![file]);
    }
    let fatbins = if Fatbin::has_magic(&file) { vec![Fatbin::parse(&file)?] } else { Fatbin::find_linked(&file)? };
    let images = fatbins.iter().flat_map(|fatbin| &fatbin.images).filter(|image| image.kind == ImageKind::Cubin);
    images.map(|image| Ok(image.data()?.into_owned())).collect()
}

fn survey(bytes: &[u8], disassembler: &Disassembler, lacks: &mut Lacks) -> Result<()> {
    let cubin = Cubin::parse(bytes)?;
    if cubin.kernels().is_empty() {
        return Ok(());
    }
    let disassembly = Disassembly::new(disassembler.disassemble(bytes, &["-c"])?);
    let addresses = Addresses { variables: &vec![0; cubin.variables().len()], constant_bank: 0 };
    for kernel in cubin.kernels() {
        for function in cuvet_sass::lower(&cubin, &disassembly, &kernel.name, addresses)?.functions {
            for instr in &function.code {
                let text = &function.origins[instr.origin as usize].text;
                if let (Op::Unsupported(what), false) = (&instr.op, text.is_empty()) {
                    lacks.entry((cubin.sm(), what.to_string())).or_insert_with(|| (0, text.to_string())).0 += 1;
                }
            }
        }
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    let (disassembler, mut lacks) = (Disassembler::new(&Home::from_env()?), Lacks::new());
    for path in std::env::args().skip(1) {
        let mut survey_file = || -> Result<()> {
            cubins_in(std::fs::read(&path)?)?.iter().try_for_each(|cubin| survey(cubin, &disassembler, &mut lacks))
        };
        survey_file().map_err(|error| format!("{path}: {error}"))?;
    }
    for ((sm, what), (count, example)) in &lacks {
        println!("sm_{sm} {count:5} {what}: {example}");
    }
    Ok(ExitCode::from(u8::from(!lacks.is_empty())))
}
