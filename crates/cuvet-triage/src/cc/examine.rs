//! Looks for a fault of ptxas in each kernel of a module.

use cuvet_check::{Harness, SavedLaunch};
use cuvet_debuginfo::short_name;
use cuvet_inputs::{Conclusion, Exploration};
use cuvet_ptx::Module;
use cuvet_report::{Finding, LevelStatus, Report, Rule, Stage};
use cuvet_sass::Cubin;
use serde::{Deserialize, Serialize};

use super::saved;
use crate::ptx::{keep_reachable, print};
use crate::verdicts::{errors, miscompilation};
use crate::{Assembler, Result};

/// In warp instructions. A short kernel gets all its inputs within this, and a long one the first few.
const STEPS_FOR_A_KERNEL: u64 = 800_000;

pub(super) struct Fault {
    pub(super) kernel: String,
    pub(super) finding: Finding,
    /// `None` for a crash, and for a missing wait that was found with no launch.
    pub(super) launch: Option<SavedLaunch>,
}

/// What is known of a module in which no fault was found.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Passed {
    /// Each names a kernel, and says why.
    pub(super) unchecked: Vec<String>,
    /// Symbols.
    pub(super) proved: Vec<String>,
    /// The symbols of those that are only known to be right for some inputs.
    pub(super) tested: Vec<String>,
}

/// Kernels that have passed before, each with whether it was proved, and the module that they were in.
pub(super) type Earlier = Vec<(Vec<(String, bool)>, Cubin)>;

/// The first fault, if there is one.
pub(super) fn examine(
    assembler: &Assembler,
    ptx: &str,
    cubin: Result<Vec<u8>>,
    right: &mut Earlier,
) -> Result<Result<Passed, Box<Fault>>> {
    let kernels: Vec<String> = Module::parse(ptx)?.kernels().iter().map(|kernel| kernel.name.clone()).collect();
    let cubin = match cubin {
        Err(crate::Error::Toolchain(cuvet_toolchain::Error::Crashed(crash))) => {
            let fatal = kernels.iter().find(|kernel| !assembles_alone(assembler, ptx, kernel)).or(kernels.first());
            let kernel = fatal.cloned().unwrap_or_default();
            let victim = fatal.map_or("a device function".into(), |kernel| format!("`{}`", short_name(kernel)));
            let message = format!("{} crashes on {victim}", assembler.ptxas.describe()?);
            let finding =
                Finding::error(Stage::CompilerCrash, Rule::CompilerCrash, message).with_note(crash.to_string());
            return Ok(Err(Box::new(Fault { kernel, finding, launch: None })));
        }
        cubin => cubin?,
    };
    let not_checked = |kernel: &str, why: &dyn ToString| format!("`{}`: {}", short_name(kernel), why.to_string());
    let code = Cubin::parse(&cubin).ok();
    let harness = match assembler.load(ptx, cubin.clone()) {
        Ok(harness) => harness,
        Err(why) => {
            let unchecked = kernels.iter().map(|kernel| not_checked(kernel, &why)).collect();
            return Ok(Ok(Passed { unchecked, ..Passed::default() }));
        }
    };
    let (mut unchecked, mut passed) = (Vec::new(), Vec::new());
    for kernel in kernels {
        let is_same = |earlier: &Cubin| code.as_ref().is_some_and(|code| code.has_same_code(earlier, &kernel));
        let mut unchanged = right.iter().filter(|(_, earlier)| is_same(earlier)).flat_map(|(names, _)| names);
        if let Some(known) = unchanged.find(|known| known.0 == kernel) {
            passed.push(known.clone());
            continue;
        }
        match try_kernel(assembler, (ptx, &cubin), &harness, &kernel) {
            Err(why) => unchecked.push(not_checked(&kernel, &why)),
            Ok((report, launch, is_proved)) => {
                if let Some(finding) = miscompilation(&report).cloned() {
                    right.extend(code.map(|code| (passed, code)));
                    return Ok(Err(Box::new(Fault { kernel, finding, launch })));
                }
                let own_error = errors(&report).next().map(|error| &error.message);
                match own_error.or(report.gaps.first().map(|gap| &gap.why)) {
                    Some(why) if !is_proved => unchecked.push(not_checked(&kernel, why)),
                    _ => passed.push((kernel, is_proved)),
                }
            }
        }
    }
    let those = |is_proved| passed.iter().filter(|known| known.1 == is_proved).map(|known| known.0.clone()).collect();
    Ok(Ok(Passed { unchecked, proved: those(true), tested: those(false) }))
}

/// The report, the launch that shows its error, and whether the kernel is proved.
fn try_kernel(
    assembler: &Assembler,
    (ptx, cubin): (&str, &[u8]),
    harness: &Harness,
    kernel: &str,
) -> Result<(Report, Option<SavedLaunch>, bool)> {
    let mut is_in_doubt = false;
    // One that no longer fits the kernel is from another version of the code.
    for launch in saved::paths(assembler.home(), kernel).iter().filter_map(|path| SavedLaunch::read(path).ok()) {
        let launch = SavedLaunch { kernel: kernel.into(), ..launch };
        // On a device of its own, since generated launches may have taken the addresses of its heap.
        let harness = &assembler.load(ptx, cubin.into())?;
        let Ok(report) = harness.check(&launch) else { continue };
        if miscompilation(&report).is_some() {
            return Ok((report, Some(launch), false));
        }
        // A library's race, which `cuvet check` excused by its line, is an error here and stops the blame.
        if report.levels.sass == LevelStatus::Differs
            && is_right_on(assembler, &alone(ptx, kernel)?, &["-O0"], [&launch])
        {
            return Ok((still_wrong(assembler, kernel)?, Some(launch), false));
        }
        is_in_doubt |= report.levels.sass != LevelStatus::Ok;
    }
    let how = Exploration { only_ptxas: true, examinations: 4, steps: STEPS_FOR_A_KERNEL, ..Exploration::default() };
    let outcome = cuvet_inputs::explore(harness, kernel, &how)?;
    if is_in_doubt && miscompilation(&outcome.report).is_none() {
        let why = "`cuvet check` has seen ptxas get it wrong, but that launch cannot be run again on its own, as with \
                   textures; `cuvet check --workaround` looks for flags that are right";
        return Err(crate::Error::Unsuitable(why.into()));
    }
    Ok((outcome.report, outcome.failing, outcome.proof.conclusion == Conclusion::Proved))
}

fn still_wrong(assembler: &Assembler, kernel: &str) -> Result<Report> {
    let message = format!(
        "the SASS that {} makes of `{}` still differs from the PTX on a launch for which `cuvet check` blamed ptxas",
        assembler.ptxas.describe()?,
        short_name(kernel)
    );
    let finding = Finding::error(Stage::Ptxas, Rule::WrongCode, message).with_note("ptxas -O0 gets it right");
    Ok(Report { findings: vec![finding], ..Report::default() })
}

/// Whether the PTX assembles with these flags, and the SASS agrees with it on each launch.
pub(super) fn is_right_on<'a>(
    assembler: &Assembler,
    ptx: &str,
    flags: &[&str],
    launches: impl IntoIterator<Item = &'a SavedLaunch>,
) -> bool {
    let Ok(cubin) = assembler.assemble(ptx, flags) else { return false };
    launches.into_iter().all(|launch| {
        let report = assembler.load(ptx, cubin.clone()).ok().and_then(|harness| harness.check(launch).ok());
        report.is_some_and(|report| report.levels.sass == LevelStatus::Ok)
    })
}

/// Whether the PTX assembles with these flags to SASS in which the kernel lacks no wait.
pub(super) fn has_its_waits(assembler: &Assembler, ptx: &str, flags: &[&str], kernel: &str) -> bool {
    let harness = assembler.assemble(ptx, flags).ok().and_then(|cubin| assembler.load(ptx, cubin).ok());
    harness.is_some_and(|harness| harness.missing_wait(kernel).is_none())
}

/// The kernel and what it needs.
pub(super) fn alone(ptx: &str, kernel: &str) -> Result<String> {
    let module = Module::parse(ptx)?;
    let mut tree = module.tree()?;
    keep_reachable(&mut tree, kernel);
    Ok(print(&tree))
}

fn assembles_alone(assembler: &Assembler, ptx: &str, kernel: &str) -> bool {
    alone(ptx, kernel).is_ok_and(|ptx| is_right_on(assembler, &ptx, &[], []))
}
