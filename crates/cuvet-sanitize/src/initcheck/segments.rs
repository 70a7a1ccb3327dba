//! Finds the stretches of code in which the flow of unwritten bits and pointers does not depend on any data.
//!
//! Unoptimised code is mostly arithmetic, and loads and stores at fixed places of its frame. See [`super::summaries`].

use cuvet_ir::{Function, Instr, Op, Reg, Space};

use crate::provenance::{Facts, Source};

/// Part of a basic block.
pub(crate) struct Segment {
    /// Its place among those of the whole program.
    pub(super) number: usize,
    /// Its last instruction other than a jump, and the index after all of it.
    pub(super) last: u32,
    pub(super) end: u32,
    /// The registers that it reads before it writes them, and those that it writes for later code.
    pub(super) inputs: Vec<Reg>,
    pub(super) outputs: Vec<Reg>,
    /// Of the inputs that follow from the stack pointer: an instruction that reads each, and which source it is.
    pub(super) frame: Vec<(u32, usize)>,
}

/// For each instruction of a function, the segment that starts there.
pub(crate) type Segments = Vec<Option<Box<Segment>>>;

/// What a register's value follows from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Basis {
    Constants,
    StackPointer,
    Data,
}

fn bases(function: &Function, is_kernel: bool) -> Vec<Basis> {
    let mut writes = vec![0u32; function.register_count as usize];
    let written = function.code.iter().flat_map(|instr| &instr.dst).chain(&function.parameters);
    written.for_each(|reg| writes[reg.0 as usize] += 1);
    let mut bases = vec![Basis::Data; writes.len()];
    if let Some(first) = function.parameters.first().filter(|first| !is_kernel && writes[first.0 as usize] == 1) {
        bases[first.0 as usize] = Basis::StackPointer;
    }
    for instr in function.code.iter().filter(|instr| matches!(instr.op, Op::Pure(_)) && instr.guard.is_none()) {
        let basis = instr.reads().map(|reg| bases[reg.0 as usize]).max().unwrap_or(Basis::Constants);
        instr.dst.iter().filter(|reg| writes[reg.0 as usize] == 1).for_each(|reg| bases[reg.0 as usize] = basis);
    }
    bases
}

/// The indices of the loads and stores whose addresses follow from the stack pointer and constants alone.
pub(crate) fn accesses_at_fixed_places(function: &Function, is_kernel: bool) -> impl Iterator<Item = usize> {
    let bases = bases(function, is_kernel);
    (0..function.code.len()).filter(move |&index| has_fixed_address(&function.code[index], &bases))
}

fn has_fixed_address(instr: &Instr, bases: &[Basis]) -> bool {
    let (Op::Load(access) | Op::Store(access)) = &instr.op else { return false };
    let mut registers = instr.src[..access.space.address_words()].iter().filter_map(|src| src.reg());
    registers.all(|reg| bases[reg.0 as usize] != Basis::Data)
}

fn is_independent_of_data(function: &Function, instr: &Instr, facts: &Facts, bases: &[Basis]) -> bool {
    let is_fixed = |reg: Reg| bases[reg.0 as usize] != Basis::Data;
    let is_plain = instr.guard.is_none() && !instr.per_warp;
    is_plain
        && match &instr.op {
            Op::Pure(op) => {
                let used = function.object_uses.binary_search_by_key(&instr.origin, |used| used.origin);
                op.divisor_words() == 0
                    && used.ok().and_then(|at| function.object_uses[at].object.frame).is_none_or(is_fixed)
            }
            Op::Special(_) => true,
            Op::Load(access) if access.space == Space::Param => instr.src[0].reg().is_none(),
            Op::Load(_) | Op::Store(_) => {
                let is_local = |index: usize| function.object_uses[index].object.space == Space::Local;
                matches!(facts.source, Some(Source::Object(index)) if is_local(index))
                    && has_fixed_address(instr, bases)
            }
            _ => false,
        }
}

/// `count` is that of the segments found so far.
pub(crate) fn find(function: &Function, facts: &[Facts], is_kernel: bool, count: &mut usize) -> Segments {
    let (code, bases) = (&function.code, bases(function, is_kernel));
    let (mut reads, mut is_target) = (vec![0u32; bases.len()], vec![false; code.len() + 1]);
    code.iter().flat_map(Instr::reads).for_each(|reg| reads[reg.0 as usize] += 1);
    code.iter().flat_map(|instr| instr.op.targets()).for_each(|label| is_target[label.0 as usize] = true);
    let mut segments: Segments = code.iter().map(|_| None).collect();
    let mut start = 0;
    while start < code.len() {
        let belongs = |&at: &usize| {
            (at == start || !is_target[at])
                && !(code[at].src.is_empty() && code[at].dst.is_empty())
                && is_independent_of_data(function, &code[at], &facts[at], &bases)
        };
        let length = (start..code.len()).take(LONGEST).take_while(belongs).count();
        let after = start + length;
        let has_jump = code.get(after).is_some_and(|next| matches!(next.op, Op::Jump(_)) && !is_target[after]);
        let end = after + usize::from(has_jump);
        if length > 0 && end - start > 1 {
            segments[start] = Some(Box::new(describe(code, *count, (start, after - 1, end), &reads, &bases)));
            *count += 1;
        }
        start = end.max(start + 1);
    }
    segments
}

/// One input that differs from the last time costs a whole segment its summary.
const LONGEST: usize = 96;

/// `reads` counts those of each register in the whole function.
fn describe(
    code: &[Instr],
    number: usize,
    (start, last, end): (usize, usize, usize),
    reads: &[u32],
    bases: &[Basis],
) -> Segment {
    let (mut inputs, mut frame) = (Vec::new(), Vec::new());
    // Each with the reads that follow its first write.
    let mut written: Vec<(Reg, u32)> = Vec::new();
    for (instr, index) in code[start..end].iter().zip(start as u32..) {
        for reg in instr.reads() {
            if let Some((_, count)) = written.iter_mut().find(|(other, _)| *other == reg) {
                *count += 1;
            } else if !inputs.contains(&reg) {
                inputs.push(reg);
                let word = instr.src.iter().position(|src| src.reg() == Some(reg));
                frame.extend(word.filter(|_| bases[reg.0 as usize] == Basis::StackPointer).map(|word| (index, word)));
            }
        }
        for &reg in &instr.dst {
            if written.iter().all(|&(other, _)| other != reg) {
                written.push((reg, 0));
            }
        }
    }
    let outputs = written.into_iter().filter(|&(reg, count)| count < reads[reg.0 as usize]).map(|(reg, _)| reg);
    Segment { number, last: last as u32, end: end as u32, inputs, outputs: outputs.collect(), frame }
}
