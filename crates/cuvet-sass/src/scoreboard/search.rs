//! Follows one instruction's outstanding access along every path, until a wait covers it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Conflict;
use super::control::SCOREBOARDS;
use super::graph::{Flow, Graph, Node};
use super::opcodes::Unit;
use super::registers::Registers;
use crate::syntax::File;

/// What an instruction has yet to do after it has issued.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Write,
    Read,
    /// Writing the predicate that says which memory a generic address is in. It is known once the address is read.
    Classify,
}

/// An instruction that uses registers too early.
pub(super) struct Found {
    pub(super) consumer: usize,
    pub(super) conflict: Conflict,
    pub(super) registers: Registers,
}

#[derive(Debug, Clone)]
struct Path {
    at: usize,
    /// For each scoreboard, how many instructions it has counted, from the first whose end implies the access's.
    counted: [u8; SCOREBOARDS],
    /// Whether the producer's guard still has the value that let it run.
    knows_guard: bool,
    /// Where the calls that were made since the producer return to.
    returns: SmallVec<[usize; 2]>,
}

impl Path {
    /// Whether any wait that covers the access on this path covers it on `other` too.
    fn subsumes(&self, other: &Self) -> bool {
        (!self.knows_guard || other.knows_guard)
            && self.counted.iter().zip(other.counted).all(|(&own, others)| own <= others)
    }

    fn is_covered_by(&self, node: &Node) -> bool {
        (0..SCOREBOARDS).any(|number| node.control.waits >> number & 1 != 0 && self.counted[number] > 0)
            || node.partial_wait.is_some_and(|(number, most)| self.counted[number] > most)
    }

    fn count(&mut self, scoreboard: Option<u8>, implies_access: bool) {
        if let Some(count) = scoreboard.map(|number| &mut self.counted[usize::from(number)])
            && (implies_access || *count > 0)
        {
            *count = count.saturating_add(1);
        }
    }
}

impl Node<'_> {
    /// The registers that it may still access after later instructions have issued.
    fn outstanding(&self, access: Access, sm: u32) -> Registers {
        let is_variable = self.unit.is_always_variable(sm);
        match access {
            Access::Write if self.unit == Unit::Global => self.accesses.writes.in_file(File::General),
            Access::Classify if self.unit == Unit::Global => self.accesses.writes.in_file(File::Predicate),
            Access::Write if is_variable || self.control.write.is_some() => self.accesses.writes,
            Access::Read if is_variable || self.control.read.is_some() => self.accesses.reads.in_file(self.late_file),
            _ => Registers::default(),
        }
    }
}

/// The first conflict on some path from the node `producer`.
pub(super) fn search(graph: &Graph, producer: usize, access: Access) -> Option<Found> {
    let (own, mut seen) = (&graph.nodes[producer], FxHashMap::<_, Vec<Path>>::default());
    let registers = own.outstanding(access, graph.sm);
    if registers.is_empty() || own.flow != Flow::Next {
        return None;
    }
    let knows_guard = own.guard.is_some_and(|guard| !guard.predicate.meets(own.accesses.writes));
    let mut first = Path { at: producer + 1, counted: [0; SCOREBOARDS], knows_guard, returns: SmallVec::new() };
    first.count(own.control.write, true);
    first.count(own.control.read, access != Access::Write);
    let mut paths = vec![first];
    while let Some(mut path) = paths.pop() {
        loop {
            let node = &graph.nodes[path.at];
            if node.flow == Flow::Unknown || path.is_covered_by(node) {
                break;
            }
            if node.is_target {
                // Only the innermost call tells paths apart, or nested calls would take exponential time.
                let earlier = seen.entry((path.at, path.returns.last().copied())).or_default();
                if earlier.iter().any(|earlier| earlier.subsumes(&path)) {
                    break;
                }
                earlier.push(path.clone());
            }
            // Whether the node runs in the threads that ran the producer, if that is known.
            let runs = match (node.guard, own.guard) {
                (None, _) => Some(true),
                (Some(its), Some(ours)) if path.knows_guard && its.predicate == ours.predicate => {
                    Some(its.value == ours.value)
                }
                _ => None,
            };
            let is_in_order = match access {
                Access::Write => own.unit.writes_before(node.unit),
                Access::Read | Access::Classify => own.unit.reads_before(node.unit),
            };
            // ptxas always waits before a load from global or local memory overwrites a store's operand.
            let writes_later = is_in_order && !(own.is_store && node.unit == Unit::Global);
            if let Some((conflict, used)) =
                conflict(node, registers, access, writes_later).filter(|_| runs != Some(false))
            {
                return Some(Found { consumer: path.at, conflict, registers: used.and(registers) });
            }
            if node.drains_reads && access != Access::Write {
                break;
            }
            path.count(node.control.write, is_in_order);
            path.count(node.control.read, is_in_order && access != Access::Write);
            path.knows_guard &= own.guard.is_some_and(|guard| !guard.predicate.meets(node.accesses.writes));
            if runs != Some(false) {
                branch(graph, node, &path, &mut paths);
            }
            if runs == Some(true) && !matches!(node.flow, Flow::Next | Flow::Jump { may_stay: true, .. }) {
                break;
            }
            path.at += 1;
        }
    }
    None
}

/// `writes_later` if the node surely writes its results only after the access.
fn conflict(node: &Node, registers: Registers, access: Access, writes_later: bool) -> Option<(Conflict, Registers)> {
    let guard = node.guard.map(|guard| guard.predicate);
    let overwrites = !writes_later && node.accesses.writes.meets(registers);
    match access {
        Access::Read if overwrites => Some((Conflict::OverwritesOperand, node.accesses.writes)),
        Access::Read => None,
        _ if node.accesses.reads.meets(registers) => Some((Conflict::ReadsResult, node.accesses.reads)),
        _ if guard.is_some_and(|guard| guard.meets(registers)) => Some((Conflict::ReadsResult, guard?)),
        _ => overwrites.then_some((Conflict::OverwritesResult, node.accesses.writes)),
    }
}

/// Adds the paths that go from `node` to elsewhere than the next one.
fn branch(graph: &Graph, node: &Node, path: &Path, paths: &mut Vec<Path>) {
    let to = |&at: &usize| Path { at, ..path.clone() };
    match &node.flow {
        Flow::Jump { targets, .. } => paths.extend(targets.iter().map(to)),
        Flow::Call(callee) => {
            let mut inner = to(callee);
            inner.returns.push(path.at + 1);
            paths.push(inner);
        }
        Flow::Return(function) => match path.returns.split_last() {
            Some((&at, outer)) => paths.push(Path { at, returns: outer.into(), ..path.clone() }),
            None => paths.extend(graph.return_sites.get(function).into_iter().flatten().map(to)),
        },
        _ => {}
    }
}
