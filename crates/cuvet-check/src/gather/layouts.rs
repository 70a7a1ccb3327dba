//! Holds the device's layouts against the host's. A difference is an error once the kernel touches a member that has
//! moved, in memory that the host uses too.

use std::ops::Range;
use std::sync::OnceLock;

use cuvet_debuginfo::{PassedAs, SharedType};
use cuvet_engine::{InstrContext, Observer, Site};
use cuvet_ir::address_map::PARAM_WINDOW;
use cuvet_ir::{Function, Instr, Op, Space};
use cuvet_report::{Finding, Gap, LevelStatus, Reason, Report, Rule, Stage};
use cuvet_toolchain::{Compiler, Family};

use super::copies::Copies;
use super::{Case, Task};
use crate::compare::Difference;
use crate::replay::Replayer;
use crate::variants::LoweredKernel;

/// Finds the first access of some kind to some values.
struct Watch<'a> {
    /// As generic addresses.
    values: Range<u64>,
    /// Takes bytes counted from the first value.
    is_sought: &'a (dyn Fn(&Range<u64>) -> bool + Sync),
    constant_bank: u64,
    first: OnceLock<Site>,
}

impl Observer for Watch<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        matches!(instr.op, Op::Load(_) | Op::Store(_) | Op::Atomic(..))
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = &cx.instr().op else { return };
        let is_sought = |&lane: &usize| {
            let in_bank = || self.constant_bank + u64::from(cx.source(0, lane).wrapping_add_signed(access.offset));
            let address = cx.address(lane).or_else(|| (access.space == Space::Constant).then(in_bank));
            let start = address.filter(|address| self.values.contains(address)).map(|at| at - self.values.start);
            start.is_some_and(|start| (self.is_sought)(&(start..start + u64::from(access.bytes))))
        };
        if let Some(lane) = cx.lanes().iter().take_while(|_| self.first.get().is_none()).find(is_sought) {
            let _ = self.first.set(cx.site(lane));
        }
    }
}

impl Replayer<'_> {
    /// The generic addresses of the first value and of those that may follow it.
    fn values_of(&self, shared_type: &SharedType) -> Option<Range<u64>> {
        let launch = self.job.launch;
        let (start, size) = match &shared_type.passed_as {
            &PassedAs::Argument { offset, size } => (PARAM_WINDOW + u64::from(offset), size.into()),
            &PassedAs::Pointer { offset } => {
                let start = u64::from_le_bytes(*launch.parameters.get(offset as usize..)?.first_chunk()?);
                (start, launch.memory.find(start)?.range().end - start)
            }
            PassedAs::Variable(name) => {
                (launch.module.variable_address(name)?, launch.module.cubin().variable(name)?.size)
            }
        };
        Some(start..start + size)
    }

    fn first_access(
        &self,
        code: &LoweredKernel,
        shared_type: &SharedType,
        is_sought: &(dyn Fn(&Range<u64>) -> bool + Sync),
    ) -> Option<Site> {
        let constant_bank = code.kernel.program().constant_bank.start;
        let watch = Watch { values: self.values_of(shared_type)?, is_sought, constant_bank, first: OnceLock::new() };
        let _ = self.replay_with(code, &self.schedule, Some(&watch));
        watch.first.into_inner()
    }

    /// Those of the bytes that are padding in a type which crosses the launch. One build may copy it and another not.
    pub(crate) fn padding_among(&self, bytes: &Difference) -> Difference {
        let mut padding = Vec::new();
        for shared_type in
            self.job.variants.shared_types(&self.job.launch.kernel).iter().filter(|shared_type| !shared_type.differs())
        {
            let Some(values) = self.values_of(shared_type) else { continue };
            let within = bytes.bytes.iter().flat_map(|range| range.start.max(values.start)..range.end.min(values.end));
            padding.extend(within.filter(|at| shared_type.is_padding(at - values.start)).map(|at| at..at + 1));
        }
        Difference::of_bytes(padding)
    }

    /// A type that `code` takes to be otherwise than the host has it, and that `other` does not. Debug information
    /// may well describe the right layout while the code has a wrong one.
    pub(super) fn misread_type(&self, code: &LoweredKernel, other: &LoweredKernel) -> Option<String> {
        let shared_types = self.job.variants.shared_types(&self.job.launch.kernel);
        let is_misread = |shared_type: &&SharedType| {
            let cuts = |code| self.first_access(code, shared_type, &|bytes| shared_type.cuts_a_member(bytes)).is_some();
            shared_type.is_taken_at_another_size() || cuts(code) && !cuts(other)
        };
        shared_types.iter().filter(|shared_type| !shared_type.differs()).find(is_misread).map(SharedType::what)
    }
}

impl Case<'_> {
    /// Whether a layout is wrong. The launch's other errors then follow from that, and are dropped.
    pub(super) fn check_layouts(&mut self, copies: &Copies) -> bool {
        let (launch, replayer) = (self.job.launch, self.replayer);
        for shared_type in
            self.job.variants.shared_types(&launch.kernel).iter().filter(|shared_type| shared_type.differs())
        {
            let Some(site) = replayer.first_access(self.ptx, shared_type, &|bytes| shared_type.has_moved(bytes)) else {
                continue;
            };
            let report = self.explain_layout(shared_type, &site);
            let memory = replayer.values_of(shared_type).and_then(|values| launch.memory.find(values.start));
            let report = match memory.filter(|memory| !memory.kind().is_host_visible()) {
                Some(memory) => copies.defer(launch.process, memory.range(), report),
                None => Some(report),
            };
            if let Some(report) = report.filter(|report| !report.findings.is_empty() || !report.gaps.is_empty()) {
                self.report.findings.clear();
                self.report.levels.ptx = report.levels.ptx;
                self.report.absorb(report);
                return true;
            }
        }
        false
    }

    /// The user answers for a type whose members differ, or that another compiler lays out otherwise too.
    fn explain_layout(&self, shared_type: &SharedType, site: &Site) -> Report {
        let (job, variants) = (self.job, self.job.variants);
        let (project, kernel) = (&variants.project, &job.launch.kernel);
        let other = if project.family() == Some(Family::Clang) { Compiler::PinnedNvcc } else { Compiler::PinnedClang };
        let agrees_with_host = |compiler| {
            let theirs = variants.shared_types_by(compiler, kernel).ok()?;
            Some(!theirs.iter().find(|theirs| theirs.passed_as == shared_type.passed_as)?.differs())
        };
        let may_be_compilers = shared_type.has_same_fields() && !variants.asks_which_compiler(kernel);
        let run = [other, Compiler::PinnedNvcc].into_iter().filter(|_| may_be_compilers);
        let opinion = run.filter_map(|compiler| Some((compiler, agrees_with_host(compiler)?))).next();
        let (what, mut report) = (shared_type.what(), Report::default());
        let finding = match opinion {
            Some((compiler, true)) => {
                let message = format!("{} lays out {what}, otherwise than the host", project.describe(Compiler::Own));
                let agreed = format!("{} agrees with the host", project.describe(compiler));
                Finding::error(Stage::FrontEnd, Rule::LayoutMismatch, message).with_note(agreed)
            }
            _ if may_be_compilers && opinion.is_none_or(|(compiler, _)| compiler != other) => {
                let why = format!(
                    "the host and the device disagree on {what} ({}), and no other compiler tells why",
                    shared_type.difference()
                );
                report.push_gap(Gap::new(Reason::Undecided, job.name(), why).at(job.launch_location()));
                report.levels.ptx = LevelStatus::Incomplete;
                return report;
            }
            _ => Rule::LayoutMismatch
                .advise(Rule::LayoutMismatch.error(format!("the host and the device disagree on {what}"))),
        };
        report.levels.ptx = if finding.stage == Stage::Source { LevelStatus::Fails } else { LevelStatus::Differs };
        let mut finding = Finding { locations: variants.locations(self.ptx, site), ..finding };
        finding.locations.iter_mut().take(1).for_each(|place| place.label = Some(shared_type.difference()));
        finding.locations.extend(job.launch_location());
        finding.notes.insert(0, job.who(site.thread));
        if self.task == Task::Check || finding.stage == Stage::Source {
            report.push(finding);
        }
        report
    }
}
