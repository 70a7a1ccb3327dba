//! A kernel and its callees as one control-flow graph, with a node for each instruction.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::control::{Control, SCOREBOARDS};
use super::opcodes::{self, Form, Unit};
use super::operands::Accesses;
use super::registers::Registers;
use crate::cubin::CodeSection;
use crate::syntax::{File, INSTRUCTION_SIZE, Instruction, Kind, Line, Listing};

/// A predicate, and the value that lets an instruction run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Guard {
    pub(super) predicate: Registers,
    pub(super) value: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    /// `may_stay` if it has a condition besides its guard.
    Jump {
        targets: SmallVec<[usize; 2]>,
        may_stay: bool,
    },
    Call(usize),
    /// From the function that starts at this node.
    Return(usize),
    /// The thread ends, or goes to code that is not known.
    Leave,
    /// The instruction is not known, so it may wait for anything.
    Unknown,
}

pub(super) struct Node<'a> {
    pub(super) text: &'a str,
    /// As in an origin of the lowered kernel.
    pub(super) position: u32,
    pub(super) control: Control,
    /// What `DEPBAR.LE` waits for: a scoreboard, and how many of its instructions may still be outstanding.
    pub(super) partial_wait: Option<(usize, u8)>,
    /// Whether the warp goes on only when all earlier instructions have read their operands, as after sm_75's barrier.
    pub(super) drains_reads: bool,
    pub(super) unit: Unit,
    pub(super) is_store: bool,
    pub(super) guard: Option<Guard>,
    pub(super) accesses: Accesses,
    /// Operands in any other file are read as the instruction issues.
    pub(super) late_file: File,
    pub(super) flow: Flow,
    /// Whether it can be reached from elsewhere than the node before it.
    pub(super) is_target: bool,
}

pub(super) struct Graph<'a> {
    pub(super) sm: u32,
    /// The kernel starts at the first.
    pub(super) nodes: Vec<Node<'a>>,
    /// By the node at which a function starts, the node after each call of it.
    pub(super) return_sites: FxHashMap<usize, Vec<usize>>,
}

impl<'a> Graph<'a> {
    /// The kernel's own section comes first.
    pub(super) fn new(sm: u32, sections: &[(&CodeSection, Listing<'a>)]) -> Self {
        let index_of = |offset: u64| (offset / u64::from(INSTRUCTION_SIZE)) as usize;
        let (mut labels, mut start) = (FxHashMap::default(), 0);
        for (_, listing) in sections {
            labels.extend(listing.labels.iter().map(|(&label, &offset)| (label, start + index_of(offset.into()))));
            start += listing.lines.len() + 1;
        }
        let mut nodes = Vec::with_capacity(start);
        for (section, listing) in sections {
            let (start, base) = (nodes.len(), if nodes.is_empty() { 0 } else { section.address as u32 });
            let mut function = start;
            for (line, &encoding) in listing.lines.iter().zip(section.code.bytes.as_chunks().0) {
                if section.functions.iter().any(|&(offset, _)| offset == line.offset.into()) {
                    function = nodes.len();
                }
                nodes.push(Node::new(line, base, Control::decode(encoding), function, &labels));
            }
            // No path runs on into the next section.
            nodes.resize_with(start + listing.lines.len() + 1, || Node::unknown("", 0));
        }
        let (mut return_sites, mut targets) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (index, node) in nodes.iter().enumerate() {
            match &node.flow {
                Flow::Jump { targets: own, .. } => targets.extend(own),
                &Flow::Call(callee) => {
                    return_sites.entry(callee).or_default().push(index + 1);
                    targets.extend([callee, index + 1]);
                }
                _ => {}
            }
        }
        targets.into_iter().for_each(|target| nodes[target].is_target = true);
        Self { sm, nodes, return_sites }
    }
}

impl<'a> Node<'a> {
    fn unknown(text: &'a str, position: u32) -> Self {
        let (control, partial_wait, drains_reads, is_store, guard, accesses, is_target) = Default::default();
        Self {
            text,
            position,
            control,
            partial_wait,
            drains_reads,
            unit: Unit::Fixed,
            is_store,
            guard,
            accesses,
            late_file: File::General,
            flow: Flow::Unknown,
            is_target,
        }
    }

    fn new(line: &Line<'a>, base: u32, control: Control, function: usize, labels: &FxHashMap<&str, usize>) -> Self {
        let (instruction, mut node) = (line.parse(), Self::unknown(line.text, base.wrapping_add(line.offset)));
        let Some((form, unit)) = opcodes::look_up(instruction.opcode) else { return node };
        let is_counted = control.write.or(control.read).is_some();
        (node.control, node.unit) = (control, if unit == Unit::Fixed && is_counted { Unit::Irregular } else { unit });
        node.is_store = form == Form::Store;
        if form == Form::Bulk {
            node.late_file = File::Uniform;
        }
        node.drains_reads = instruction.opcode == "BAR" && !instruction.has_any(&["DEFER_BLOCKING", "ARV"]);
        if instruction.opcode == "DEPBAR" {
            let Some((partial, whole)) = dependency_barrier(&instruction) else { return node };
            node.partial_wait = Some(partial);
            node.control.waits |= whole;
        }
        if let Some(guard) = instruction.guard {
            match guard.register() {
                None => return node,
                Some(register) if register.number.is_some() => {
                    node.guard = Some(Guard { predicate: Registers::of(register), value: !guard.inverted });
                }
                // It never runs, though it still goes through its unit.
                Some(_) if guard.inverted => return Self { flow: Flow::Next, ..node },
                Some(_) => {}
            }
        }
        Self { accesses: Accesses::of(&instruction, form), flow: flow(&instruction, function, labels), ..node }
    }
}

/// Reads `DEPBAR.LE SB0, 0x1, {3,2}`, whose list is of scoreboards that must be at zero.
fn dependency_barrier(instruction: &Instruction) -> Option<((usize, u8), u8)> {
    let number = |text: &str| text.trim().parse().ok().filter(|&number: &usize| number < SCOREBOARDS);
    let (["LE"], [scoreboard, most, rest @ ..]) = (&instruction.modifiers[..], &instruction.operands[..]) else {
        return None;
    };
    let Kind::Integer(most) = most.kind else { return None };
    let mut listed = rest.iter().flat_map(|list| list.text.trim_matches(['{', '}']).split(','));
    let whole = listed.try_fold(0, |mask, text| Some(mask | 1 << number(text)?))?;
    Some(((number(scoreboard.text.strip_prefix("SB")?)?, most.try_into().ok()?), whole))
}

fn flow(instruction: &Instruction, function: usize, labels: &FxHashMap<&str, usize>) -> Flow {
    let target = match instruction.operands.last().map(|operand| operand.kind) {
        Some(Kind::Label(label)) => labels.get(label).copied(),
        _ => None,
    };
    let has_one_operand = instruction.operands.len() == 1;
    match (instruction.opcode, target) {
        ("BRA" | "JMP", Some(target)) => {
            let may_stay = !has_one_operand || instruction.modifiers.iter().any(|name| ["DIV", "CONV"].contains(name));
            Flow::Jump { targets: [target].into_iter().collect(), may_stay }
        }
        ("BRX" | "BRXU", _) => {
            let targets = instruction.note.split([' ', ',', '"']).filter_map(|label| labels.get(label).copied());
            Flow::Jump { targets: targets.collect(), may_stay: false }
        }
        ("CALL", Some(target)) if has_one_operand => Flow::Call(target),
        ("RET", _) => Flow::Return(function),
        ("BRA" | "JMP" | "CALL" | "EXIT" | "BPT", _) => Flow::Leave,
        _ => Flow::Next,
    }
}
