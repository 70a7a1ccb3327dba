//! Checks one kernel on generated launches.
//!
//! Each input is first run at the PTX and SASS levels alone. One that reaches a new branch, or shows a difference,
//! gets the whole examination, and is discarded if the source misbehaves on it.

use cuvet_check::{Harness, LoweredKernel, SavedLaunch, SavedLaunchError, Variant, count};
use cuvet_engine::{CodePoint, Failure, Outcome, Schedule};
use cuvet_prove::{Budget, Hint, Proof};
use cuvet_report::{Finding, Gap, Reason, Report, Rule, Severity, Stage, Verdict};
use fastrand::Rng;
use rustc_hash::FxHashSet;

use crate::lazy_inputs::{GeneratedInput, InputSeed, LazyInputs, MAX_REGIONS, REGION_BYTES, region_address};
use crate::proofs::attempt_proof;
use crate::usage::InputUsage;
use crate::values;

/// Rules that a right kernel breaks when it is given a block that it was not written for.
const SHAPE_RULES: [Rule; 7] = [
    Rule::UninitializedShared,
    Rule::WarpMask,
    Rule::DivergentBarrier,
    Rule::Deadlock,
    Rule::SharedRace,
    Rule::GlobalRace,
    Rule::Misaligned,
];

/// How generated launches are chosen, and how many.
#[derive(Clone, Debug)]
pub struct Exploration {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub seed: u64,
    /// For each kernel: how many inputs are tried, and how many of them get the whole examination.
    pub inputs: u32,
    pub examinations: u32,
    /// For each kernel, in warp instructions.
    pub steps: u64,
    /// Looks for faults of ptxas alone, which is much quicker: only a difference gets the whole examination.
    pub only_ptxas: bool,
    /// For the prover, whose hints are tried first.
    pub budget: Budget,
}

impl Default for Exploration {
    fn default() -> Self {
        Self {
            grid: None,
            block: None,
            seed: 0,
            inputs: 300,
            examinations: 40,
            steps: 20_000_000,
            only_ptxas: false,
            budget: Budget::QUICK,
        }
    }
}

pub struct Explored {
    pub report: Report,
    /// The launch that shows the report's error.
    pub failing: Option<SavedLaunch>,
    pub proof: Proof,
}

/// The report, and the launch that shows its error.
type Findings = (Report, Option<SavedLaunch>);

struct Explorer<'a> {
    harness: &'a Harness,
    how: &'a Exploration,
    ptx: &'a LoweredKernel,
    hints: &'a [Hint],
    usage: InputUsage,
    rng: Rng,
    /// The inputs that reached something new, with the loads that made their values.
    parents: Vec<(InputSeed, Vec<CodePoint>)>,
    reached: FxHashSet<(CodePoint, bool)>,
    /// What the examined inputs that were not discarded have shown.
    report: Report,
    /// The errors that every examined input has had.
    constant_errors: Option<(Vec<Finding>, SavedLaunch)>,
    /// Why an input could not be made or checked.
    obstacle: Option<Gap>,
    /// Whether an input that was checked got as far as a write.
    has_written: bool,
    /// The pointers' regions in which the levels have differed.
    differing_regions: FxHashSet<u64>,
    tried: u32,
    examined: u32,
    /// How many of those had a misaligned access.
    misaligned: u32,
    steps: u64,
}

/// `kernel` is a mangled name.
pub fn explore(harness: &Harness, kernel: &str, how: &Exploration) -> Result<Explored, SavedLaunchError> {
    /// They hold the prover to the engine.
    const INPUTS_AFTER_PROOF: u32 = 16;
    let proof = attempt_proof(harness, kernel, how.budget)?;
    let inputs = if how.only_ptxas && proof.is_complete { how.inputs.min(INPUTS_AFTER_PROOF) } else { how.inputs };
    let (report, failing) = try_inputs(harness, kernel, &Exploration { inputs, ..how.clone() }, &proof.hints)?;
    let mut explored = Explored { report, failing, proof };
    // A missing wait changes no run, and is a fault even if no input can be examined.
    if explored.report.findings.iter().all(|finding| finding.rule != Rule::MissingWait)
        && let Some(finding) = harness.missing_wait(kernel)
    {
        explored.report.levels.sass = cuvet_report::LevelStatus::Fails;
        explored.report.push(finding);
    }
    Ok(explored)
}

fn try_inputs(
    harness: &Harness,
    kernel: &str,
    how: &Exploration,
    hints: &[Hint],
) -> Result<Findings, SavedLaunchError> {
    let ptx = match harness.code(kernel, Variant::Ptx)? {
        Ok(ptx) => ptx,
        Err(why) => {
            let gap = Gap::new(
                Reason::Unavailable,
                format!("the PTX of `{}`", cuvet_debuginfo::short_name(kernel)),
                why.to_string(),
            );
            return Ok((Report { gaps: vec![gap], ..Report::default() }, None));
        }
    };
    let usage = InputUsage::of(ptx.kernel.program());
    let (parents, reached, report) = Default::default();
    let (constant_errors, obstacle, rng) = (None, None, Rng::with_seed(how.seed));
    Explorer {
        harness,
        how,
        ptx: &ptx,
        hints,
        usage,
        rng,
        parents,
        reached,
        report,
        constant_errors,
        obstacle,
        has_written: false,
        differing_regions: FxHashSet::default(),
        tried: 0,
        examined: 0,
        misaligned: 0,
        steps: 0,
    }
    .run()
}

impl Explorer<'_> {
    /// The report and the launch, if ptxas gets an input wrong that a hint leads to.
    fn try_hints(&mut self) -> Result<Option<(Report, SavedLaunch)>, SavedLaunchError> {
        for (hint, is_tame) in self.hints.iter().flat_map(|hint| [(hint, true), (hint, false)]) {
            if self.steps >= self.how.steps {
                break;
            }
            let (grid, block) = (self.how.grid.unwrap_or(hint.grid), self.how.block.unwrap_or(hint.block));
            let seed = InputSeed {
                grid,
                block,
                seed: self.how.seed,
                is_tame,
                hint: Some(hint.clone()),
                ..InputSeed::default()
            };
            let Some((launch, _)) = self.grow(&seed)?.filter(|grown| !grown.1.fails) else { continue };
            if self.harness.differing_bytes(&launch, self.schedule(), false)?.is_some() {
                let report = self.harness.check(&launch)?;
                if report.verdict() == Verdict::Fault(Stage::Ptxas) {
                    return Ok(Some((report, launch)));
                }
            }
        }
        // What is wrong with a hint's shape says nothing of the kernel.
        (self.obstacle, self.steps) = (None, 0);
        Ok(None)
    }

    fn run(mut self) -> Result<Findings, SavedLaunchError> {
        if let Some((report, launch)) = self.try_hints()? {
            return Ok(self.finish(report, Some(launch)));
        }
        while self.tried < self.how.inputs && self.steps < self.allowance() && !self.harness.settings().is_out_of_time()
        {
            let input_seed = self.next_seed();
            self.tried += 1;
            let Some((saved_launch, generated)) = self.grow(&input_seed)? else { continue };
            let is_new = !generated.branches.is_subset(&self.reached);
            if self.how.only_ptxas {
                match self.fast_pass(&saved_launch, &generated)? {
                    Some(report) => return Ok(self.finish(report, Some(saved_launch))),
                    None if is_new && !generated.fails => {
                        self.reached.extend(&generated.branches);
                        self.parents.push((input_seed, generated.sources));
                    }
                    None => {}
                }
                continue;
            }
            let is_first_to_write = generated.has_written && !self.has_written;
            let is_wanted =
                is_new || is_first_to_write || self.report.coverage.checked < 4 || self.tried.is_multiple_of(32);
            let may_examine = self.examined < self.how.examinations;
            // Differences are worth more examinations than coverage is.
            if !(is_wanted && may_examine
                || self.examined < 3 * self.how.examinations && self.differing_regions_of(&saved_launch)?.is_some())
            {
                continue;
            }
            self.examined += 1;
            let report = self.harness.check(&saved_launch)?;
            let errors = |stage: Stage| {
                report
                    .findings
                    .iter()
                    .filter(move |finding| (finding.severity, finding.stage) == (Severity::Error, stage))
            };
            let own: Vec<Finding> = errors(Stage::Source).chain(errors(Stage::Launch)).cloned().collect();
            self.misaligned += u32::from(own.iter().any(|error| error.rule == Rule::Misaligned));
            let (constant, _) = self.constant_errors.get_or_insert_with(|| (own.clone(), saved_launch.clone()));
            let line = |finding: &Finding| finding.locations.first().map(|location| location.line);
            constant
                .retain(|earlier| own.iter().any(|error| error.rule == earlier.rule && line(error) == line(earlier)));
            if !own.is_empty() {
                continue;
            }
            if report.exit_status() == 1 {
                return Ok(self.finish(report, Some(saved_launch)));
            }
            if let Some(gap) = report.gaps.first() {
                self.obstacle = Some(gap.clone());
                continue;
            }
            self.has_written |= generated.has_written;
            self.reached.extend(&generated.branches);
            self.parents.extend(is_new.then_some((input_seed, generated.sources)));
            self.report.absorb(report);
        }
        Ok(self.conclude())
    }

    /// A long kernel may overdraw a small budget, so that it gets more than everyday data.
    fn allowance(&self) -> u64 {
        if self.how.only_ptxas && self.tried < 20 { 5 * self.how.steps } else { self.how.steps }
    }

    /// The report, if ptxas gets this input wrong.
    fn fast_pass(
        &mut self,
        saved_launch: &SavedLaunch,
        generated: &GeneratedInput,
    ) -> Result<Option<Report>, SavedLaunchError> {
        /// In runs of the launch.
        const COST_OF_EXAMINING: u64 = 8;
        if generated.fails {
            return Ok(None);
        }
        let Some(regions) = self.differing_regions_of(saved_launch)? else {
            self.count_as_checked(generated);
            return Ok(None);
        };
        // Legal differences in one buffer must not use up the examinations that another needs.
        let is_elsewhere = !regions.is_subset(&self.differing_regions);
        if self.examined >= self.how.examinations * if is_elsewhere { 3 } else { 1 } {
            return Ok(None);
        }
        self.differing_regions.extend(regions);
        self.examined += 1;
        self.steps += COST_OF_EXAMINING * generated.cost;
        let report = self.harness.check(saved_launch)?;
        let mut errors = report.findings.iter().filter(|finding| finding.severity == Severity::Error).peekable();
        match (errors.peek().is_some(), report.gaps.first()) {
            (true, _) if errors.all(|error| error.stage == Stage::Ptxas) => return Ok(Some(report)),
            (true, _) => {}
            (false, Some(gap)) => self.obstacle = Some(gap.clone()),
            (false, None) => self.count_as_checked(generated),
        }
        Ok(None)
    }

    fn count_as_checked(&mut self, generated: &GeneratedInput) {
        self.report.coverage.checked += 1;
        self.has_written |= generated.has_written;
    }

    fn is_often_misaligned(&self) -> bool {
        3 * self.misaligned > self.examined.min(6)
    }

    fn next_seed(&mut self) -> InputSeed {
        let facts = self.harness.module().cubin().kernel(&self.ptx.name);
        let (grid, mut block) = values::shape(self.usage.axes, self.tried, &mut self.rng);
        let bound = facts
            .and_then(|facts| facts.max_threads)
            .filter(|bound| self.tried == 0 || block.iter().product::<u32>() > bound.iter().product());
        block = bound.filter(|_| self.usage.axes == 1).unwrap_or(block);
        let cluster = facts.and_then(|facts| facts.cluster_dims).unwrap_or([1; 3]);
        let grid = self.how.grid.unwrap_or(std::array::from_fn(|axis| grid[axis] * cluster[axis]));
        let block = self.how.block.or(facts.and_then(|facts| facts.required_threads)).unwrap_or(block);
        let fresh = InputSeed {
            grid,
            block,
            seed: self.rng.u64(..),
            is_tame: self.tried < 12 && self.tried != 5,
            has_round_sizes: self.is_often_misaligned() && !self.tried.is_multiple_of(8),
            ..InputSeed::default()
        };
        let Some((parent, sources)) =
            self.rng.choice(&self.parents).filter(|_| !fresh.is_tame && self.tried.is_multiple_of(2))
        else {
            return fresh;
        };
        let mut child = InputSeed { is_tame: false, ..parent.clone() };
        for _ in 0..self.rng.u8(1..3) {
            child.reseeded.extend(self.rng.choice(sources).map(|&source| (source, self.rng.u64(..))));
        }
        child
    }

    fn schedule(&self) -> Schedule {
        let limits = &self.harness.settings().limits;
        Schedule { step_limit: limits.generated_launch, spin_limit: Some(limits.generated_spin), ..Schedule::default() }
    }

    /// `None` if the kernel does not get to its end.
    fn grow(&mut self, input_seed: &InputSeed) -> Result<Option<(SavedLaunch, GeneratedInput)>, SavedLaunchError> {
        let module = self.harness.module();
        let Some(facts) = module.cubin().kernel(&self.ptx.name) else { return Ok(None) };
        let shared_room = self.harness.gpu().max_shared_bytes().saturating_sub(facts.static_shared);
        let shape = SavedLaunch {
            kernel: self.ptx.name.to_string(),
            grid: input_seed.grid,
            block: input_seed.block,
            cooperative: self.usage.is_cooperative,
            dynamic_shared_bytes: if self.usage.has_dynamic_shared { shared_room } else { 0 },
            parameters: vec![0; facts.parameter_bytes as usize],
            ..SavedLaunch::default()
        };
        let mut staged = self.harness.stage(&shape)?;
        if let Err(refusal) = self.harness.admit(&staged.launch) {
            self.obstacle.get_or_insert_with(|| Gap::new(Reason::NotRun, &self.ptx.shown_name, refusal.reason));
            return Ok(None);
        }
        (0..MAX_REGIONS).try_for_each(|index| staged.allocate(region_address(index), REGION_BYTES))?;
        let lazy_inputs = LazyInputs::new(&self.usage, input_seed, module);
        let (limits, schedule) = (&self.harness.settings().limits, self.schedule());
        let ending = self.harness.observe(&staged, self.ptx, &schedule, &lazy_inputs);
        if let Err(gap) = &ending
            && gap.reason == Reason::Unsupported
        {
            self.obstacle = Some((**gap).clone());
        }
        let mut generated = lazy_inputs.finish();
        generated.point_unread_parameters(facts);
        // Watching each access costs as much as many instructions.
        // Threads that spin have cost their wait.
        let ended = ending.as_ref().ok().filter(|outcome| !matches!(outcome.failure, Some(Failure::Deadlock(_))));
        let charge = |outcome: &Outcome| limits.charge(outcome.steps, staged.launch.block.count());
        generated.cost = ended.map_or(limits.generated_launch / 2, charge) + generated.size();
        generated.fails = ended.is_none_or(|outcome| outcome.failure.is_some());
        self.steps += generated.cost;
        Ok(ending.ok().map(|_| (generated.saved_launch(shape, module), generated)))
    }

    /// `None` if the levels agree.
    fn differing_regions_of(&self, saved_launch: &SavedLaunch) -> Result<Option<FxHashSet<u64>>, SavedLaunchError> {
        let schedule = self.schedule();
        // Unoptimised code is much longer.
        let schedule = Schedule { step_limit: 40 * schedule.step_limit, ..schedule };
        let tries_source = !self.how.only_ptxas && self.tried.is_multiple_of(2);
        let bytes = self.harness.differing_bytes(saved_launch, schedule, tries_source)?;
        Ok(bytes.map(|bytes| bytes.iter().map(|bytes| bytes.start >> 32).collect()))
    }

    /// When no input has shown a compiler's fault.
    fn conclude(mut self) -> Findings {
        let name = &self.ptx.shown_name;
        if self.report.coverage.checked > 0 {
            let lacks = self.obstacle.take().filter(|gap| gap.reason == Reason::Unsupported);
            let why = "no generated launch got as far as a write without an error of its own";
            let idle = (self.usage.writes && !self.has_written).then(|| Gap::new(Reason::NotRun, name, why));
            return self.finish(Report { gaps: lacks.or(idle).into_iter().collect(), ..Report::default() }, None);
        }
        let (errors, saved_launch) = self.constant_errors.take().unwrap_or_default();
        let is_certain = |error: &Finding| self.how.block.is_some() || !error.rule.is_among(&SHAPE_RULES);
        let findings: Vec<Finding> = errors
            .iter()
            .filter(|error| is_certain(error))
            .map(|error| error.clone().with_note("it does so on every input that was tried"))
            .collect();
        if !findings.is_empty() {
            let mut report = Report { findings, ..Report::default() };
            (report.coverage.seen, report.levels.source) = (1, cuvet_report::LevelStatus::Fails);
            return self.finish(report, Some(saved_launch));
        }
        let why = match errors.first() {
            Some(error) => format!(
                "every generated launch has an error ({}); if it needs a certain block, give that with --block",
                error.message
            ),
            None => "no generated launch ran without an error of its own".into(),
        };
        let gap = self.obstacle.take().unwrap_or_else(|| Gap::new(Reason::NotRun, name, why));
        self.finish(Report { gaps: vec![gap], ..Report::default() }, None)
    }

    fn finish(mut self, last: Report, failing: Option<SavedLaunch>) -> Findings {
        // Notes on generated values would only be noise.
        self.report.findings.retain(|finding| finding.rule == Rule::Coverage);
        self.report.absorb(last);
        if failing.is_none() {
            let reached = match self.usage.branches {
                0 => "it has no branch".into(),
                all => format!("they took {} of its {all} branch directions", self.reached.len()),
            };
            let message = format!(
                "{} ran on {}, {} with the sanitizers; {reached}",
                self.ptx.shown_name,
                count(self.tried.into(), "generated input"),
                self.examined
            );
            self.report.push(Finding::note(Stage::Source, Rule::Coverage, message));
        }
        (self.report, failing)
    }
}
