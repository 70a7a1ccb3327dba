//! Measures the scoreboard check: it must be silent on what ptxas writes, and find the waits that are taken out.

mod corpus;
mod needed;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cuvet_sass::{Addresses, Control, Cubin, Disassembly, SCOREBOARDS, find_hazards};
use cuvet_toolchain::{BuildRequest, Disassembler, Home};
use fastrand::Rng;
use object::{Object, ObjectSection};
use rayon::prelude::*;

use crate::{cuda_files, real_world, workspace_root};

/// For each cubin, how many kernels are mutated, and for each of them, how many mutants of a kind are drawn.
const KERNELS: usize = 6;
const MUTANTS: usize = 12;
const LIBRARIES: [&str; 7] = [
    "cub_block",
    "cub_device",
    "thrust_ordering",
    "thrust_streaming",
    "libcudacxx",
    "cutlass/products",
    "cutlass/hopper",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mutation {
    NeededWait,
    OtherWait,
    WriteScoreboard,
}

#[derive(Default)]
struct Tally {
    /// By architecture: cubins, kernels and instructions.
    checked: BTreeMap<u32, [usize; 3]>,
    alarms: Vec<String>,
    /// How many mutants were drawn, and how many found.
    mutants: BTreeMap<Mutation, [usize; 2]>,
    /// By the two opcodes: how many needed waits were missed, and an example.
    missed: BTreeMap<String, (usize, String)>,
}

impl Tally {
    fn examine(&mut self, home: &Home, name: &str, bytes: &[u8]) -> Result<()> {
        let (cubin, mut rng) = (Cubin::parse(bytes)?, Rng::with_seed(bytes.len() as u64));
        // The device runtime's own code is never disassembled.
        if cubin.kernels().first().is_none_or(|kernel| cubin.symbols_to_disassemble(&kernel.name).is_some()) {
            return Ok(());
        }
        let disassembly = Disassembly::new(Disassembler::new(home).disassemble(bytes, &["-c"])?);
        let (file, mutated) = (object::File::parse(bytes)?, rng.choose_multiple(cubin.kernels(), KERNELS));
        self.checked.entry(cubin.sm()).or_default()[0] += 1;
        for kernel in cubin.kernels() {
            let section = file.section_by_name(&format!(".text.{}", kernel.name));
            let (start, size) = section.and_then(|section| section.file_range()).context("a kernel has no code")?;
            let counts = self.checked.entry(cubin.sm()).or_default();
            (counts[1], counts[2]) = (counts[1] + 1, counts[2] + size as usize / 16);
            let hazards = find_hazards(&cubin, &disassembly, &kernel.name)?;
            self.alarms.extend(hazards.first().map(|hazard| format!("{name}: {}: {hazard:x?}", kernel.name)));
            if hazards.is_empty() && mutated.contains(&kernel) {
                let code = start as usize..(start + size) as usize;
                self.mutate(name, (bytes, code), (&cubin, &disassembly), &kernel.name, &mut rng)?;
            }
        }
        Ok(())
    }

    fn mutate(
        &mut self,
        name: &str,
        (bytes, code): (&[u8], std::ops::Range<usize>),
        (cubin, disassembly): (&Cubin, &Disassembly),
        kernel: &str,
        rng: &mut Rng,
    ) -> Result<()> {
        let addresses = Addresses { variables: &vec![0; cubin.variables().len()], constant_bank: 0 };
        let lowered = cuvet_sass::lower(cubin, disassembly, kernel, addresses)?;
        let all = needed::instructions(&lowered.functions[0], bytes[code.clone()].as_chunks().0);
        let mut is_found = |mutation, index: usize, control: Control| -> Result<bool> {
            let mut mutant = bytes.to_vec();
            let encoding = &mut mutant[code.clone()].as_chunks_mut().0[index];
            *encoding = control.encode(*encoding);
            // The text does not show the control bits, so it serves for the mutant too.
            let is_found = !find_hazards(&Cubin::parse(&mutant)?, disassembly, kernel)?.is_empty();
            let [drawn, found] = self.mutants.entry(mutation).or_default();
            (*drawn, *found) = (*drawn + 1, *found + usize::from(is_found));
            Ok(is_found)
        };
        let bits = (0..all.len()).flat_map(|index| (0..SCOREBOARDS as u8).map(move |number| (index, number)));
        let waits = bits.filter(|&(index, number)| all[index].control.waits >> number & 1 != 0);
        for (index, number) in rng.choose_multiple(waits, MUTANTS) {
            let (control, conflict) = (all[index].control, needed::conflict(&all, index, number));
            let mutation = if conflict.is_some() { Mutation::NeededWait } else { Mutation::OtherWait };
            let without = Control { waits: control.waits ^ 1 << number, ..control };
            if let (false, Some([first, second])) = (is_found(mutation, index, without)?, conflict) {
                let example = format!("{name}: SB{number} at {:#x}: `{}`, `{}`", index * 16, first.text, second.text);
                self.missed.entry(format!("{}, then {}", first.opcode(), second.opcode())).or_insert((0, example)).0 +=
                    1;
            }
        }
        for index in rng.choose_multiple((0..all.len()).filter(|&index| all[index].control.write.is_some()), MUTANTS) {
            is_found(Mutation::WriteScoreboard, index, Control { write: None, ..all[index].control })?;
        }
        Ok(())
    }
}

fn cubins(home: &Home, paths: &[PathBuf]) -> Result<Vec<corpus::Named>> {
    let of_source = |(turn, source): (usize, &PathBuf)| {
        corpus::of_source(home, &BuildRequest { sources: vec![source.clone()], ..BuildRequest::default() }, Some(turn))
    };
    let of_folder =
        |folder: &Path| cuda_files(folder)?.par_iter().enumerate().map(of_source).collect::<Result<Vec<_>>>();
    let mut all = Vec::new();
    if paths.is_empty() {
        all.extend(of_folder(&workspace_root().canonicalize()?.join("tests/programs"))?);
        for library in LIBRARIES {
            all.push(corpus::of_source(home, &real_world::request(library)?, None)?);
        }
    }
    for path in paths {
        match path {
            _ if path.is_dir() => all.extend(of_folder(path)?),
            _ if path.extension().is_some_and(|extension| extension == "cu") => all.push(of_source((0, path))?),
            _ => all.push(corpus::of_binary(path).with_context(|| format!("cannot read {}", path.display()))?),
        }
    }
    Ok(all.concat())
}

pub(crate) fn run(paths: &[PathBuf]) -> Result<()> {
    let (home, mut tally) = (Home::from_env()?, Tally::default());
    for (name, bytes) in cubins(&home, paths)? {
        tally.examine(&home, &name, &bytes).with_context(|| name.clone())?;
    }
    let mut missed: Vec<_> = tally.missed.iter().collect();
    missed.sort_by_key(|(_, (count, _))| std::cmp::Reverse(count));
    missed.iter().for_each(|(opcodes, (count, example))| println!("missed {count}: {opcodes}, as in {example}"));
    tally.alarms.iter().for_each(|alarm| println!("alarm: {alarm}"));
    for (sm, [cubins, kernels, instructions]) in &tally.checked {
        println!("sm_{sm}: {cubins} cubins, {kernels} kernels, {instructions} instructions");
    }
    for (mutation, [drawn, found]) in &tally.mutants {
        let what = match mutation {
            Mutation::NeededWait => "a needed wait",
            Mutation::OtherWait => "another wait",
            Mutation::WriteScoreboard => "a result's scoreboard",
        };
        println!("without {what}: {found} of {drawn} mutants are found");
    }
    let [drawn, found] = *tally.mutants.get(&Mutation::NeededWait).context("no needed wait to remove")?;
    ensure!(tally.alarms.is_empty(), "{} kernels get an alarm as ptxas wrote them", tally.alarms.len());
    ensure!(found * 100 >= drawn * 95, "under 95% of the needed waits are found");
    Ok(())
}
