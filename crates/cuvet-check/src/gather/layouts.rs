//! Holds the device's layouts against the host's. A difference counts once the kernel touches a member that has moved.

use std::ops::Range;
use std::sync::OnceLock;

use cuvet_debuginfo::{PassedAs, SharedType};
use cuvet_engine::{InstrContext, Observer, Site, Unfinished};
use cuvet_ir::{Function, Instr, Op, Space};
use cuvet_report::{Gap, Reason};
use cuvet_toolchain::Compiler;

use super::Case;
use crate::evidence::{LayoutMismatch, Question};
use crate::explain;
use crate::replay::Replayer;
use crate::variants::{LoweredKernel, Unavailable};

/// A type that host and device lay out differently, of which the kernel touches a member that has moved.
pub(crate) struct Mismatch {
    passed_as: PassedAs,
    has_same_members: bool,
    /// Such as "`View`, the type that `views` points to".
    pub(crate) what: String,
    pub(crate) difference: String,
    pub(crate) site: Site,
    /// The allocation that holds it, if the host can see that only through a copy.
    pub(crate) device_memory: Option<Range<u64>>,
}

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

/// An error if there is none as far as the replay got, and that was not to its end.
fn first_access(
    replayer: &Replayer,
    code: &LoweredKernel,
    shared_type: &SharedType,
    is_sought: &(dyn Fn(&Range<u64>) -> bool + Sync),
) -> Result<Option<Site>, Unfinished> {
    let Some(values) = replayer.job.values_of(shared_type) else { return Ok(None) };
    let constant_bank = code.kernel.program().constant_bank.start;
    let watch = Watch { values, is_sought, constant_bank, first: OnceLock::new() };
    let replay = replayer.replay_with(code, &replayer.schedule, Some(&watch));
    watch.first.into_inner().map_or_else(|| replay.map(|_| None), |site| Ok(Some(site)))
}

/// A type that `code` takes to be otherwise than the host has it, and that `other` does not. Debug information may well
/// describe the right layout while the code has a wrong one.
pub(super) fn misread_type(replayer: &Replayer, code: &LoweredKernel, other: &LoweredKernel) -> Option<String> {
    let shared_types = replayer.job.variants.shared_types(&code.name).ok()?;
    let is_misread = |shared_type: &&SharedType| {
        let cut = |code| first_access(replayer, code, shared_type, &|bytes| shared_type.cuts_a_member(bytes));
        shared_type.is_taken_at_another_size() || matches!(cut(code), Ok(Some(_))) && cut(other) == Ok(None)
    };
    shared_types.iter().filter(|shared_type| !shared_type.differs()).find(is_misread).map(SharedType::what)
}

impl Case<'_> {
    pub(crate) fn mismatches(&self) -> Vec<Mismatch> {
        let (job, ptx) = (self.job, self.ptx);
        let shared_types = match job.variants.shared_types(&job.launch.kernel) {
            Ok(shared_types) => shared_types,
            // With no source level there is nothing to compare, and the report says so.
            Err(
                Unavailable::NoSources | Unavailable::NotInSources | Unavailable::NoSuchKernel | Unavailable::Build(_),
            ) => return Vec::new(),
            Err(why) => {
                let what = format!("the layouts of the types that {} takes", job.name());
                job.tally.drop_check(Gap::new(Reason::Unavailable, what, why.to_string()).at(job.launch_location()));
                return Vec::new();
            }
        };
        let mismatch = |shared_type: &SharedType| {
            let site = first_access(&self.replayer, ptx, shared_type, &|bytes| shared_type.has_moved(bytes));
            let site = site.map_err(|why| job.tally.drop_check(explain::unreplayable(job, ptx, "the layouts", &why)));
            let memory = job.values_of(shared_type).and_then(|values| job.launch.memory.find(values.start));
            Some(Mismatch {
                site: site.ok()??,
                passed_as: shared_type.passed_as.clone(),
                has_same_members: shared_type.has_same_fields(),
                what: shared_type.what(),
                difference: shared_type.difference(),
                device_memory: memory.filter(|memory| !memory.kind().is_host_visible()).map(|memory| memory.range()),
            })
        };
        shared_types.iter().filter(|shared_type| shared_type.differs()).filter_map(mismatch).collect()
    }

    /// Makes this the mismatch that the evidence is about.
    pub(crate) fn consider(&mut self, mismatch: Option<Mismatch>) {
        self.evidence.family = self.job.variants.project.family();
        self.evidence.layout = mismatch.as_ref().map(|one| LayoutMismatch { has_same_members: one.has_same_members });
        self.evidence.answers.retain(|question, _| !matches!(question, Question::AgreesWithHost(_)));
        self.mismatch = mismatch;
    }

    pub(super) fn agrees_with_host(&self, compiler: Compiler) -> Option<bool> {
        let theirs = self.job.variants.shared_types_by(compiler, &self.job.launch.kernel).ok()?;
        let passed_as = &self.mismatch.as_ref()?.passed_as;
        Some(!theirs.iter().find(|theirs| theirs.passed_as == *passed_as)?.differs())
    }
}
