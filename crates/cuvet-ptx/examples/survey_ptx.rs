//! Lowers every kernel of the given PTX files, and lists what is unsupported and how long each step took.
//!
//! `cargo run -p cuvet-ptx --example survey_ptx -- FILE.ptx...`

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Instant;

use cuvet_ir::Op;
use cuvet_ir::address_map::DEVICE;
use cuvet_ptx::{Module, Symbols};

/// Nothing runs, so any address will do.
struct Anywhere;

impl Symbols for Anywhere {
    fn variable(&self, _: usize, _: &str) -> Option<u64> {
        Some(DEVICE.start)
    }

    fn function_pointer(&self, _: &str) -> Option<u64> {
        Some(8)
    }
}

fn survey(path: &str) -> Result<(), Box<dyn Error>> {
    let (text, start) = (std::fs::read_to_string(path)?, Instant::now());
    let module = Module::parse(text)?;
    let (indexed, mut instructions, mut unsupported) = (start.elapsed(), 0, BTreeMap::<_, usize>::new());
    for kernel in module.kernels() {
        for function in cuvet_ptx::lower(&[&module], &kernel.name, &Anywhere)?.functions {
            // The last instruction only guards the end of the code.
            for instr in &function.code[..function.code.len() - 1] {
                instructions += 1;
                if let Op::Unsupported(name) = &instr.op {
                    *unsupported.entry(name.clone()).or_default() += 1;
                }
            }
        }
    }
    let (kernels, bytes, lowered) = (module.kernels().len(), module.text().len(), start.elapsed() - indexed);
    println!("{path}: {bytes} bytes indexed in {indexed:.1?}");
    println!("  {kernels} kernels lowered to {instructions} instructions in {lowered:.1?}");
    unsupported.iter().for_each(|(name, count)| println!("  {count} x {name}"));

    for variable in module.variables() {
        module.initial_bytes(&variable.name, 0, &Anywhere)?;
    }
    let printed = module.print()?;
    if Module::parse(&printed)?.print()? == printed { Ok(()) } else { Err("printing it twice changes it".into()) }
}

fn main() -> Result<(), String> {
    std::env::args().skip(1).try_for_each(|path| survey(&path).map_err(|error| format!("{path}: {error}")))
}
