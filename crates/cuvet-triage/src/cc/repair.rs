//! Searches for the smallest change that makes ptxas get a module right.

use cuvet_ptx::Module;
use cuvet_report::{Finding, Rule, Severity, Stage};
use cuvet_sass::Cubin;
use cuvet_toolchain::Disassembler;
use serde::{Deserialize, Serialize};

use super::barrier::{self, Site};
use super::examine::{Fault, Passed, alone, examine, has_its_waits, is_right_on};
use super::lowering::{self, LEVELS, Lowered};
use crate::ptx::{Line, Listing};
use crate::{Assembler, Error, Result};

/// How often a kernel may show a new fault before barriers are given up.
const BARRIER_ROUNDS: usize = 4;
/// How many barriers are tried singly, where the search among all of them does not end at one.
const SINGLE_TRIES: usize = 48;

/// What is cached for a module.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checked {
    pub(super) passed: Passed,
    pub(super) repairs: Vec<Repair>,
    /// The barriers and the cubin, if that changed.
    pub(super) repaired: Option<(Vec<Site>, Vec<u8>)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Repair {
    pub(super) message: String,
    pub(super) notes: Vec<String>,
    /// Of each barrier: the function, and the instruction's ordinal in it.
    pub(super) places: Vec<(String, usize)>,
}

#[derive(Clone, Default)]
struct Plan {
    barriers: Vec<Site>,
    lowered: Vec<Lowered>,
}

struct Mender<'a> {
    assembler: &'a Assembler,
    listing: &'a Listing,
    lines: Vec<Line<'a>>,
    faults: Vec<Fault>,
}

/// `cubin` is ptxas's own result. The inner error is a fault that nothing repairs.
pub(super) fn check_and_repair(
    assembler: &Assembler,
    ptx: &str,
    cubin: Result<Vec<u8>>,
) -> Result<Result<Checked, Finding>> {
    let (original, mut right) = (cubin.as_ref().ok().cloned(), Vec::new());
    let mut fault = match examine(assembler, ptx, cubin, &mut right)? {
        Ok(passed) => return Ok(Ok(Checked { passed, ..Checked::default() })),
        Err(fault) => fault,
    };
    let Ok(listing) = Listing::new(ptx) else { return Ok(Err(fault.finding)) };
    let mut mender = Mender { assembler, listing: &listing, lines: listing.lines(), faults: Vec::new() };
    let mut plan = Plan::default();
    loop {
        let (kernel, finding) = (fault.kernel.clone(), fault.finding.clone());
        mender.faults.push(*fault);
        let with_barriers = mender.with_barriers(&plan, &kernel).filter(|plan| mender.is_accepted(plan));
        let Some(better) = with_barriers.or_else(|| mender.with_level(&plan, &kernel)) else {
            return Ok(Err(finding.with_note("neither barriers nor a lower optimisation level repair it")));
        };
        plan = better;
        let text = mender.text(&plan);
        let built = || lowering::assemble(assembler, &text, &plan.lowered);
        match examine(assembler, &text, built(), &mut right) {
            Ok(Err(next)) => fault = next,
            Ok(Ok(passed)) => {
                let cubin = built()?;
                let repairs = mender.describe(&plan, &passed, original.as_deref(), &cubin);
                return Ok(Ok(Checked { passed, repairs, repaired: Some((plan.barriers.clone(), cubin)) }));
            }
            Err(error) => return Ok(Err(finding.with_note(format!("its repair could not be checked: {error}")))),
        }
    }
}

impl Mender<'_> {
    fn text(&self, plan: &Plan) -> String {
        barrier::insert(self.listing, &self.lines, &plan.barriers)
    }

    /// Whether the kernel assembles, and is right on every launch that has gone wrong. It is tried without the rest
    /// of the module, which is quicker; the whole is examined afterwards.
    fn works(&self, plan: &Plan, kernel: &str) -> bool {
        let level = plan.lowered.iter().find(|one| one.kernel == kernel).map(|one| one.level);
        let faults = || self.faults.iter().filter(|fault| fault.kernel == kernel);
        let has_lacked_wait = faults().any(|fault| fault.finding.rule == Rule::MissingWait);
        alone(&self.text(plan), kernel).is_ok_and(|ptx| {
            is_right_on(self.assembler, &ptx, level.as_slice(), faults().flat_map(|fault| &fault.launch))
                && (!has_lacked_wait || has_its_waits(self.assembler, &ptx, level.as_slice(), kernel))
        })
    }

    /// The whole module may have no room for the barriers' constant.
    fn is_accepted(&self, plan: &Plan) -> bool {
        let built = lowering::assemble(self.assembler, &self.text(plan), &plan.lowered);
        matches!(built, Ok(_) | Err(Error::Toolchain(cuvet_toolchain::Error::Crashed(_))))
    }

    /// The kernel and what it calls.
    fn functions_of(&self, kernel: &str) -> Vec<String> {
        let module = alone(self.listing.module().text(), kernel).ok().and_then(|ptx| Module::parse(ptx).ok());
        module.iter().flat_map(Module::functions).map(|function| function.signature.name.clone()).collect()
    }

    fn with_barriers(&self, plan: &Plan, kernel: &str) -> Option<Plan> {
        let rounds = self.faults.iter().filter(|fault| fault.kernel == kernel).count();
        if rounds > BARRIER_ROUNDS || plan.lowered.iter().any(|one| one.kernel == kernel) {
            return None;
        }
        let functions = self.functions_of(kernel);
        let mut sites = barrier::sites(&self.lines, |line| functions.iter().any(|name| name == line.function));
        sites.retain(|site| !plan.barriers.contains(site));
        // A fold is mostly stopped where it ends, and late barriers leave more of the code before them as it was.
        sites.reverse();
        let with = |more: &[Site]| Plan { barriers: [&plan.barriers, more].concat(), ..plan.clone() };
        let mut works = |more: &[Site]| self.works(&with(more), kernel);
        let several = (!sites.is_empty() && works(&sites)).then(|| barrier::fewest(&sites, &mut works));
        // No one of several can be dropped, but another may do the work of all.
        let tries = if several.as_ref().is_some_and(|found| found.len() == 1) { 0 } else { SINGLE_TRIES };
        sites.chunks(1).take(tries).find(|one| works(one)).or(several.as_deref()).map(with)
    }

    fn with_level(&self, plan: &Plan, kernel: &str) -> Option<Plan> {
        let mut base = plan.clone();
        let present = base.lowered.iter().position(|one| one.kernel == kernel).map(|at| base.lowered.remove(at).level);
        // Its barriers have not been enough, and stay only where another kernel may need them.
        let others = self.faults.iter().filter(|fault| fault.kernel != kernel);
        let needed: Vec<String> = others.flat_map(|fault| self.functions_of(&fault.kernel)).collect();
        base.barriers.retain(|site| needed.iter().any(|name| name == self.lines[site.line].function));
        let lower = LEVELS.into_iter().filter(|&level| present.is_none_or(|present| level < present));
        let plans = lower.map(|level| {
            let mut plan = base.clone();
            plan.lowered.push(Lowered { kernel: kernel.into(), level });
            plan
        });
        plans.into_iter().find(|plan| self.works(plan, kernel))
    }

    fn describe(&self, plan: &Plan, passed: &Passed, before: Option<&[u8]>, after: &[u8]) -> Vec<Repair> {
        let module = self.listing.module();
        let is_apart = plan.lowered.iter().all(|one| lowering::is_separable(self.assembler, module, &one.kernel));
        let mut repairs = Vec::new();
        for (index, Fault { kernel, finding, .. }) in self.faults.iter().enumerate() {
            if self.faults[..index].iter().any(|earlier| earlier.kernel == *kernel) {
                continue;
            }
            let functions = self.functions_of(kernel);
            let mut lines: Vec<&Line> = plan.barriers.iter().map(|site| &self.lines[site.line]).collect();
            lines.retain(|line| functions.iter().any(|name| name == line.function));
            let mut notes = finding.notes.clone();
            notes.extend(lines.iter().map(|line| format!("repaired with a barrier at  {}", line.instruction)));
            notes.extend(plan.lowered.iter().filter(|one| one.kernel == *kernel).map(|one| {
                let scope = if is_apart { "this kernel" } else { "the whole file, from which it cannot be parted" };
                format!("repaired with ptxas {} for {scope}", one.level)
            }));
            notes.extend(match (before.and_then(|cubin| self.size(cubin, kernel)), self.size(after, kernel)) {
                (Some(old), Some(new)) => {
                    Some(format!("cost: {:+} instructions and {:+} registers", new.0 - old.0, new.1 - old.1))
                }
                (None, Some(new)) => Some(format!("it has {} instructions and {} registers", new.0, new.1)),
                _ => None,
            });
            let assurance = match (passed.proved.contains(kernel), passed.tested.contains(kernel)) {
                (true, _) => "is proved right for every input",
                (_, true) => "is not proved, but is right for the inputs that were tried",
                _ => "no longer shows the fault, but could not be checked on generated inputs",
            };
            notes.push(format!("the repaired kernel {assurance}"));
            let places = lines.iter().map(|line| (line.function.into(), line.ordinal)).collect();
            repairs.push(Repair { message: finding.message.clone(), notes, places });
        }
        repairs
    }

    /// Instructions, without padding, and registers.
    fn size(&self, cubin: &[u8], kernel: &str) -> Option<(i64, i64)> {
        let parsed = Cubin::parse(cubin).ok()?;
        let registers = parsed.kernel(kernel)?.registers;
        let text = Disassembler::new(self.assembler.home()).disassemble(cubin, parsed.disassembler_flags()).ok()?;
        let section = text.split_once(&format!("\n.text.{kernel}:"))?.1.lines().map(str::trim);
        let code = section.take_while(|line| !line.starts_with(".section")).filter(|line| line.starts_with("/*"));
        Some((code.filter(|line| !line.contains(" NOP")).count() as i64, registers.into()))
    }
}

impl Repair {
    pub(super) fn finding(&self) -> Finding {
        Finding {
            notes: self.notes.clone(),
            ..Finding::new(Severity::Warning, Stage::Ptxas, Rule::Repaired, &self.message)
        }
    }
}
