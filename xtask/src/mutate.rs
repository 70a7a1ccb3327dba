//! Measures how well faults are blamed, and that the prover is sound: changes one instruction in the PTX or SASS of a
//! correct launch, and checks it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use cuvet_check::{Harness, Level, SavedLaunch, Session, Settings, UncheckedRun, Variant};
use cuvet_inputs::{Budget, Conclusion, attempt_proof};
use cuvet_report::{Report, Stage, Verdict};
use cuvet_toolchain::{Arch, BuildRequest, Home, Project};
use fastrand::Rng;
use object::{Object, ObjectSection};
use rayon::prelude::*;

/// Under `tests`. Their kernels need no streams, textures or host.
const FOLDERS: [&str; 6] = [
    "programs/numbers",
    "programs/warps",
    "programs/memory",
    "programs/control",
    "programs/blocks",
    "findings/varying",
];
const MAX_THREADS: u32 = 2048;
const SASS_INSTRUCTION_BYTES: usize = 16;
const SWAPS: [(&str, &str); 14] = [
    ("mul.f", "add.f"),
    ("neg.", "abs."),
    ("add.", "sub."),
    ("sub.", "add."),
    ("and.", "or."),
    ("or.", "and."),
    ("xor.", "or."),
    ("min.", "max."),
    ("max.", "min."),
    ("shr.u", "shr.s"),
    ("setp.lt", "setp.le"),
    ("setp.gt", "setp.ge"),
    ("setp.eq", "setp.ne"),
    ("setp.ne", "setp.eq"),
];

struct Original {
    project: Arc<Project>,
    ptx: String,
    cubin: Vec<u8>,
    launch: SavedLaunch,
    /// The memory that each level leaves.
    results: [SavedLaunch; 2],
}

struct Mutant {
    ptx: String,
    /// `None` if it is to be assembled from the PTX.
    cubin: Option<Vec<u8>>,
    what: String,
}

fn project(source: &Path) -> Result<Project> {
    let request = BuildRequest { sources: vec![source.into()], ..BuildRequest::default() };
    Ok(Project::new(Home::from_env()?, Some("nvcc@13.0".into()), request))
}

fn check(harness: &Harness, launch: &SavedLaunch) -> Option<Report> {
    let mut report = harness.check(launch).ok()?;
    report.silence(&harness.settings().config);
    Some(report)
}

/// The first small launch of each kernel that checks as clean on its own.
fn originals(source: &Path) -> Result<Vec<Original>> {
    let found = Arc::new(Mutex::new(BTreeMap::new()));
    let kept = found.clone();
    let on_launch = move |_: &Report, ptx: &[&str], capture: &dyn Fn() -> SavedLaunch| {
        let launch = capture();
        if launch.grid.iter().chain(&launch.block).product::<u32>() <= MAX_THREADS {
            kept.lock().expect("no hook panics").entry(launch.kernel.clone()).or_insert((ptx[0].to_owned(), launch));
        }
    };
    let settings = Settings {
        on_launch: Some(Arc::new(on_launch)),
        launches: Some(1),
        program_output_to_stderr: true,
        ..Settings::default()
    };
    Session::new(project(source)?, Default::default(), Vec::new(), settings).check()?;
    let (project, mut originals) = (Arc::new(project(source)?), Vec::new());
    for (ptx, launch) in std::mem::take(&mut *found.lock().expect("no hook panics")).into_values() {
        let cubin = project.toolchain()?.assemble(&ptx, Arch::default(), &[])?;
        let harness = Harness::new(project.clone(), Settings::default(), ptx.clone(), cubin.clone())?;
        // A kernel that calls malloc leaves other addresses each time.
        let first = harness.run(&launch, Level::Ptx)?;
        let results = harness
            .run(&launch, Level::Ptx)?
            .zip(harness.run(&launch, Level::Sass)?)
            .filter(|results| Some(&results.0) == first.as_ref());
        if let Some(results) =
            results.filter(|_| check(&harness, &launch).is_some_and(|report| report.verdict() == Verdict::Clean))
        {
            originals.push(Original { project: project.clone(), ptx, cubin, launch, results: results.into() });
        }
    }
    Ok(originals)
}

impl Original {
    /// With another operation or constant in one of the kernel's lines.
    fn mutant_ptx(&self, rng: &mut Rng) -> Option<(String, String)> {
        let mut lines: Vec<String> = self.ptx.lines().map(String::from).collect();
        let start = lines.iter().position(|line| line.contains(&format!(".entry {}(", self.launch.kernel)))?;
        let length = lines[start..]
            .iter()
            .skip(1)
            .position(|line| line.contains(".entry ") || line.contains(".func "))
            .unwrap_or(lines.len() - start - 1);
        let changed = |line: &str| {
            let (line, mut rng) = (line.trim(), Rng::with_seed(line.len() as u64));
            let swapped = SWAPS.iter().find_map(|(from, to)| Some(format!("{to}{}", line.strip_prefix(from)?)));
            let constant = line
                .strip_suffix(';')
                .and_then(|line| line.rsplit_once(", "))
                .and_then(|(rest, last)| Some(format!("{rest}, {};", last.parse::<i32>().ok()? ^ 1)));
            if rng.bool() { swapped.or(constant) } else { constant.or(swapped) }
        };
        let (index, new) = rng.choice(
            (start..start + length).filter_map(|index| Some((index, changed(&lines[index])?))).collect::<Vec<_>>(),
        )?;
        let what = format!("{} -> {new}", lines[index].trim());
        lines[index] = new;
        Some((lines.join("\n"), what))
    }

    /// With one bit flipped in a source register or constant of one of the kernel's instructions.
    fn mutant_cubin(&self, rng: &mut Rng) -> Option<(Vec<u8>, String)> {
        let (start, size) = object::File::parse(&*self.cubin)
            .ok()?
            .section_by_name(&format!(".text.{}", self.launch.kernel))?
            .file_range()?;
        let (offset, bit) = (
            rng.usize(..size as usize / SASS_INSTRUCTION_BYTES) * SASS_INSTRUCTION_BYTES,
            [24, 25, 32, 33, 64][rng.usize(..5)],
        );
        let mut cubin = self.cubin.clone();
        cubin[start as usize + offset + bit / 8] ^= 1 << (bit % 8);
        Some((cubin, format!("bit {bit} at {offset:#x}")))
    }

    fn mutant(&self, stage: Stage, seed: u64) -> Option<Mutant> {
        let rng = &mut Rng::with_seed(seed);
        let (ptx, cubin, what) = if stage == Stage::Ptxas {
            self.mutant_cubin(rng).map(|(cubin, what)| (self.ptx.clone(), Some(cubin), what))?
        } else {
            self.mutant_ptx(rng).map(|(ptx, what)| (ptx, None, what))?
        };
        Some(Mutant { ptx, cubin, what: format!("{}: {what}", self.launch.kernel) })
    }

    fn load(&self, cubin: Vec<u8>) -> Option<Harness> {
        Harness::new(self.project.clone(), Settings::default(), self.ptx.clone(), cubin).ok()
    }

    fn is_proved(&self, cubin: Vec<u8>) -> bool {
        let proof =
            self.load(cubin).and_then(|harness| attempt_proof(&harness, &self.launch.kernel, Budget::QUICK).ok());
        proof.is_some_and(|proof| proof.conclusion == Conclusion::Proved)
    }

    /// Whether SASS that the engine can run fails on the launch, or leaves other memory.
    fn is_changed_by(&self, cubin: &[u8]) -> bool {
        let run = |cubin: &[u8]| self.load(cubin.into())?.run_unchecked(&self.launch, Variant::Sass, false).ok();
        run(cubin).is_some_and(|ending| !matches!(ending, UncheckedRun::Unknown(_)) && Some(ending) != run(&self.cubin))
    }

    /// The verdict on a mutant, if it runs to its end and leaves other memory.
    fn judge(&self, Mutant { ptx, cubin, what }: Mutant) -> Option<(Verdict, String)> {
        let level = if cubin.is_some() { Level::Sass } else { Level::Ptx };
        let cubin = cubin.or_else(|| self.project.toolchain().ok()?.assemble(&ptx, Arch::default(), &[]).ok())?;
        let harness = Harness::new(self.project.clone(), Settings::default(), ptx, cubin).ok()?;
        harness
            .run(&self.launch, level)
            .ok()?
            .filter(|result| *result != self.results[usize::from(level == Level::Sass)])?;
        let report = check(&harness, &self.launch)?;
        let why: String = report.gaps.iter().map(|gap| format!("\n    {}", gap.why)).collect();
        Some((report.verdict(), what + &why))
    }
}

/// Takes the programs whose path holds `filter`.
fn all_originals(filter: &str) -> Result<Vec<Original>> {
    let folders =
        FOLDERS.iter().filter_map(|topic| std::fs::read_dir(crate::workspace_root().join("tests").join(topic)).ok());
    let mut sources: Vec<PathBuf> = folders.flatten().flatten().map(|entry| entry.path()).collect();
    let is_plain = |path: &PathBuf| {
        path.extension().is_some_and(|end| end == "cu")
            && std::fs::read_to_string(path).is_ok_and(|text| !text.contains("// flags:"))
    };
    sources.retain(|path| is_plain(path) && path.to_string_lossy().contains(filter));
    sources.sort();
    let originals: Vec<Original> =
        sources.par_iter().map(|source| originals(source)).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    ensure!(!originals.is_empty(), "no launch to mutate");
    Ok(originals)
}

/// Fails if the prover passes a mutant of the SASS that the engine can tell from the original.
pub(crate) fn run_prover(count: u64, seed: u64, filter: &str) -> Result<()> {
    let originals: Vec<_> =
        all_originals(filter)?.into_par_iter().filter(|it| it.is_proved(it.cubin.clone())).collect();
    ensure!(!originals.is_empty(), "no kernel is proved");
    let (mut seen, mut told, mut passed) = (BTreeSet::new(), 0, 0);
    for round in 0..count {
        let draw = |(index, original): (usize, _)| {
            Some((original, Original::mutant(original, Stage::Ptxas, seed << 48 | round << 16 | index as u64)?))
        };
        let mutants: Vec<_> =
            originals.iter().enumerate().filter_map(draw).filter(|it| seen.insert(it.1.what.clone())).collect();
        let judge = |(original, mutant): (&Original, Mutant)| {
            let cubin = mutant.cubin.filter(|cubin| original.is_changed_by(cubin))?;
            Some(original.is_proved(cubin).then_some(mutant.what))
        };
        for wrongly_proved in mutants.into_par_iter().filter_map(judge).collect::<Vec<_>>() {
            wrongly_proved.iter().for_each(|what| println!("proved: {what}"));
            (told, passed) = (told + 1, passed + u64::from(wrongly_proved.is_some()));
        }
        eprintln!("{told} of {count}");
        if told >= count {
            break;
        }
    }
    println!("{told} mutants of {} proved kernels change memory or fail; {passed} of them are proved", originals.len());
    ensure!(passed == 0, "the prover is unsound");
    Ok(())
}

pub(crate) fn run(count: u64, seed: u64, filter: &str) -> Result<()> {
    let originals = all_originals(filter)?;
    let (mut counted, mut blamed, mut misblamed) = (0, 0, 0);
    for stage in [Stage::Ptxas, Stage::FrontEnd] {
        let draw =
            |(number, original): (u64, _)| Some((original, Original::mutant(original, stage, seed << 32 | number)?));
        let mut mutants: Vec<_> = (0..count.div_ceil(2)).zip(originals.iter().cycle()).filter_map(draw).collect();
        // A small kernel has few mutants, and one that is drawn again tells nothing new.
        let mut seen = BTreeSet::new();
        mutants.retain(|(_, mutant)| seen.insert(mutant.what.clone()));
        let verdicts: Vec<_> =
            mutants.into_par_iter().filter_map(|(original, mutant)| original.judge(mutant)).collect();
        let missed: Vec<_> = verdicts.iter().filter(|(verdict, _)| *verdict != Verdict::Fault(stage)).collect();
        missed.iter().for_each(|(verdict, what)| println!("{verdict}, not {stage}: {what}"));
        let wrong = missed.iter().filter(|(verdict, _)| matches!(verdict, Verdict::Fault(_))).count();
        let (all, right) = (verdicts.len(), verdicts.len() - missed.len());
        println!(
            "{stage}: {} mutants of {} kernels; {all} distinct ones change memory; {right} get the right stage, {wrong} a wrong one",
            count.div_ceil(2),
            originals.len()
        );
        (counted, blamed, misblamed) = (counted + all, blamed + right, misblamed + wrong);
    }
    ensure!(misblamed == 0 && blamed * 100 >= counted * 99, "under 99% got the right stage, or some got a wrong one");
    Ok(())
}
