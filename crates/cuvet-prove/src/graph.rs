//! A kernel's control-flow graph with every call inlined, in a weak topological order (Bourdoncle, 1993).

use std::ops::Range;

use cuvet_ir::{Callee, Function, Instr, InstrClass, Op, Program, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Obstacle;

const MAX_BLOCKS: usize = 20_000;
/// How often a function may be on the stack.
pub(crate) const MAX_RECURSION: usize = 2;

/// One activation of a function. In SASS they all share the code and the registers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub(crate) function: u32,
    entry: u32,
    pub(crate) first_register: u32,
    /// The calling frame, and the index of its call.
    pub(crate) caller: Option<(usize, u32)>,
}

/// Where a thread may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Block(usize),
    /// A call with more recursion than is inlined.
    TooDeep,
    /// No correct program gets there.
    Nowhere,
}

pub(crate) struct Block {
    pub(crate) frame: usize,
    pub(crate) code: Range<u32>,
    /// For each target of its last instruction.
    pub(crate) targets: Vec<Target>,
    pub(crate) next: Target,
}

pub(crate) enum Element {
    Block(usize),
    Loop(Loop),
}

impl Element {
    fn blocks(&self) -> &[usize] {
        match self {
            Element::Block(block) => std::slice::from_ref(block),
            Element::Loop(cycle) => &cycle.blocks,
        }
    }
}

pub(crate) struct Loop {
    pub(crate) header: usize,
    /// Without the header.
    pub(crate) body: Vec<Element>,
    /// With the header.
    pub(crate) blocks: Vec<usize>,
}

pub(crate) struct Graph<'a> {
    pub(crate) program: &'a Program,
    pub(crate) frames: Vec<Frame>,
    pub(crate) blocks: Vec<Block>,
    pub(crate) order: Vec<Element>,
    pub(crate) register_count: u32,
    starts: FxHashMap<(usize, u32), usize>,
}

/// Which memory a loop may change, or see changed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Changes {
    pub(crate) global: bool,
    pub(crate) shared: bool,
    pub(crate) local: bool,
}

impl<'a> Graph<'a> {
    pub(crate) fn new(program: &'a Program) -> Result<Self, Obstacle> {
        let kernel = Frame { function: 0, entry: 0, first_register: 0, caller: None };
        let (blocks, order, starts) = Default::default();
        let register_count = program.functions[0].register_count;
        let mut graph = Graph { program, frames: vec![kernel], blocks, order, register_count, starts };
        let labels = |function: &Function| {
            function.code.iter().flat_map(|instr| instr.op.targets()).map(|label| label.0).collect()
        };
        let labels: Vec<FxHashSet<u32>> = program.functions.iter().map(labels).collect();
        graph.block_at(0, 0);
        let mut built = 0;
        while built < graph.blocks.len() {
            if built > MAX_BLOCKS {
                return Err(Obstacle::TooLarge);
            }
            graph.build(built, &labels[graph.frames[graph.blocks[built].frame].function as usize]);
            built += 1;
        }
        graph.order = graph.ordered(&(0..built).collect::<Vec<_>>());
        Ok(graph)
    }

    pub(crate) fn function(&self, frame: usize) -> &'a Function {
        &self.program.functions[self.frames[frame].function as usize]
    }

    pub(crate) fn code_of(&self, block: usize) -> &'a [Instr] {
        let Block { frame, code, .. } = &self.blocks[block];
        &self.function(*frame).code[code.start as usize..code.end as usize]
    }

    fn block_at(&mut self, frame: usize, index: u32) -> Target {
        if index as usize >= self.function(frame).code.len() {
            return Target::Nowhere;
        }
        Target::Block(*self.starts.entry((frame, index)).or_insert_with(|| {
            self.blocks.push(Block { frame, code: index..index, targets: Vec::new(), next: Target::Nowhere });
            self.blocks.len() - 1
        }))
    }

    fn call(&mut self, caller: (usize, u32), function: u32, entry: u32, has_own_registers: bool) -> Target {
        let callers = std::iter::successors(Some(self.frames[caller.0]), |frame| Some(self.frames[frame.caller?.0]));
        if callers.filter(|frame| (frame.function, frame.entry) == (function, entry)).count() >= MAX_RECURSION {
            return Target::TooDeep;
        }
        let first_register = if has_own_registers { self.register_count } else { 0 };
        self.register_count +=
            if has_own_registers { self.program.functions[function as usize].register_count } else { 0 };
        self.frames.push(Frame { function, entry, first_register, caller: Some(caller) });
        self.block_at(self.frames.len() - 1, entry)
    }

    fn build(&mut self, block: usize, labels: &FxHashSet<u32>) {
        let (frame, start) = (self.blocks[block].frame, self.blocks[block].code.start);
        let (function, caller) = (self.function(frame), self.frames[frame].caller);
        let code = &function.code;
        let leaves = |instr: &Instr| instr.op.never_falls_through() || matches!(instr.op, Op::Call(_));
        let ends = |&index: &u32| leaves(&code[index as usize]) || labels.contains(&(index + 1));
        let last = (start..code.len() as u32).find(ends).unwrap_or(code.len() as u32 - 1);
        let instr = &code[last as usize];
        // A call in SASS may be several instructions here, and returns to what follows them all.
        let after = |call: u32| {
            (call..code.len() as u32).find(|&index| code[index as usize].origin != code[call as usize].origin)
        };
        let class = function.attributes_of(instr).class;
        let mut targets = Vec::new();
        for label in instr.op.targets() {
            let is_within = code.get(label.0 as usize).is_some_and(|there| there.origin == instr.origin);
            let is_return_site = |call| after(call) == Some(label.0);
            targets.push(match (class, caller) {
                (InstrClass::Call, _) if !is_within && !is_return_site(last) => {
                    self.call((frame, last), 0, label.0, false)
                }
                (InstrClass::Return, Some((outer, call))) if is_return_site(call) => self.block_at(outer, label.0),
                (InstrClass::Return, _) => Target::Nowhere,
                _ => self.block_at(frame, label.0),
            });
        }
        match (&instr.op, caller) {
            (Op::Call(Callee::Direct(callee)), _) => targets.push(self.call((frame, last), callee.0, 0, true)),
            (Op::Call(Callee::Indirect), _) => {
                for (_, callee) in &self.program.function_pointers {
                    targets.push(self.call((frame, last), callee.0, 0, true));
                }
            }
            (Op::Return, Some((outer, call))) => targets.push(self.block_at(outer, call + 1)),
            _ => {}
        }
        let next =
            if instr.guard.is_some() || !leaves(instr) { self.block_at(frame, last + 1) } else { Target::Nowhere };
        self.blocks[block] = Block { frame, code: start..last + 1, targets, next };
    }

    fn successors(&self, block: usize) -> impl Iterator<Item = usize> {
        let Block { targets, next, .. } = &self.blocks[block];
        targets
            .iter()
            .chain([next])
            .filter_map(|target| if let Target::Block(block) = target { Some(*block) } else { None })
    }

    /// The strongly connected components of these blocks, in topological order. Each has its entry first.
    fn ordered(&self, blocks: &[usize]) -> Vec<Element> {
        let numbers = blocks.iter().map(|&block| (block, 0)).collect();
        let mut search = Components { graph: self, numbers, stack: Vec::new(), found: Vec::new() };
        blocks.iter().for_each(|&block| _ = search.visit(block));
        let element = |blocks: Vec<usize>| match blocks[..] {
            [only] if self.successors(only).all(|next| next != only) => Element::Block(only),
            _ => Element::Loop(Loop { header: blocks[0], body: self.ordered(&blocks[1..]), blocks }),
        };
        search.found.into_iter().rev().map(element).collect()
    }

    /// An outer one comes before those in it.
    pub(crate) fn loops(&self) -> Vec<&Loop> {
        let (mut open, mut loops) = (vec![&self.order], Vec::new());
        while let Some(elements) = open.pop() {
            for element in elements {
                if let Element::Loop(cycle) = element {
                    loops.push(cycle);
                    open.push(&cycle.body);
                }
            }
        }
        loops
    }

    /// The block that follows a loop, if there is just one.
    pub(crate) fn only_exit(&self, cycle: &Loop) -> Option<usize> {
        let mut exits =
            cycle.blocks.iter().flat_map(|&block| self.successors(block)).filter(|next| !cycle.blocks.contains(next));
        exits.next().filter(|&first| exits.all(|other| other == first))
    }

    /// The places in a loop's body at which ptxas may let it start: the blocks that follow an exit and are in every turn.
    pub(crate) fn rotations(&self, cycle: &Loop) -> Vec<usize> {
        let (mut ahead, mut places) = (FxHashSet::default(), Vec::new());
        let mut passed = std::slice::from_ref(&cycle.header);
        let mut has_exit = false;
        for (place, element) in cycle.body.iter().enumerate() {
            for &block in passed {
                ahead.extend(self.successors(block).filter(|next| cycle.blocks.contains(next)));
                has_exit |= self.successors(block).any(|next| !cycle.blocks.contains(&next))
                    || self.code_of(block).iter().any(|instr| instr.op == Op::Exit);
            }
            // An edge back to the header stays, since the rest of the body is then not in every turn.
            ahead.retain(|block| *block == cycle.header || !passed.contains(block));
            passed = element.blocks();
            if has_exit && matches!(element, Element::Block(block) if ahead.len() == 1 && ahead.contains(block)) {
                places.push(place);
                has_exit = false;
            }
        }
        places
    }

    pub(crate) fn changes_of(&self, cycle: &Loop) -> Changes {
        let mut changes = Changes::default();
        for instr in cycle.blocks.iter().flat_map(|&block| self.code_of(block)) {
            let space = match instr.op {
                Op::Store(access) if !access.order.releases() => Some(access.space),
                Op::Load(access) | Op::Atomic(access, _) if access.order.acquires() || access.order.releases() => None,
                Op::Atomic(access, _) => Some(access.space),
                Op::SyncedWarp(op) | Op::Warp(op) if !op.orders_memory() => continue,
                Op::Pure(_) | Op::Special(_) | Op::Load(_) | Op::Converge(_) | Op::Sleep => continue,
                Op::Jump(_) | Op::Switch(_) | Op::Call(_) | Op::Return | Op::Exit | Op::Trap => continue,
                _ => None,
            };
            changes.global |= !matches!(space, Some(Space::Shared | Space::Local));
            changes.shared |= !matches!(space, Some(Space::Global | Space::Local));
            changes.local |= matches!(space, Some(Space::Local | Space::Generic));
        }
        changes
    }
}

/// Tarjan's algorithm.
struct Components<'a, 'b> {
    graph: &'a Graph<'b>,
    /// For the blocks that count: 0 until one is seen, and the largest number once its component is found.
    numbers: FxHashMap<usize, usize>,
    stack: Vec<usize>,
    /// In reverse topological order.
    found: Vec<Vec<usize>>,
}

impl Components<'_, '_> {
    /// Gives the lowest number that can be reached.
    fn visit(&mut self, block: usize) -> usize {
        match self.numbers.get(&block) {
            Some(0) => self.stack.push(block),
            other => return other.copied().unwrap_or(usize::MAX),
        }
        let (number, graph) = (self.stack.len(), self.graph);
        self.numbers.insert(block, number);
        let lowest = graph.successors(block).fold(number, |lowest, next| lowest.min(self.visit(next)));
        if lowest < number {
            return lowest;
        }
        let component = self.stack.split_off(number - 1);
        self.numbers.extend(component.iter().map(|&member| (member, usize::MAX)));
        self.found.push(component);
        usize::MAX
    }
}
