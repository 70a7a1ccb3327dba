//! A plain interpreter of the IR, which the engine is held against. It shares only the meanings of operations with it.
//!
//! [`step`] runs one instruction of one thread on plain words and bytes. Blocks run one after another. Of a warp's
//! threads those earliest in the code go first, which matters only for counting warp instructions. It has one buffer,
//! and no clusters, textures, system calls, uniform registers or barriers with a thread count.

use cuvet_engine::{AccessKind, CodePoint, Fault, FaultKind, Site};
use cuvet_ir::address_map::{LOCAL_WINDOW, SHARED_WINDOW, STACK_TOP};
use cuvet_ir::pure::MAX_WORDS;
use cuvet_ir::{
    Access, BarrierKind, Callee, Dim3, FunctionId, Instr, Op, Program, Space, Special, Src, ThreadId, WARP_SIZE, Warp,
    WarpOp,
};

const STACK_BYTES: usize = 1024;

pub(crate) struct State<'a> {
    program: &'a Program,
    grid: Dim3,
    block: Dim3,
    fill: u8,
    buffer: u64,
    pub(crate) global: Vec<u8>,
    pub(crate) warp_instructions: u64,
    /// The block that is running, with its memory and threads.
    block_index: u64,
    shared: Vec<u8>,
    threads: Vec<Thread>,
}

struct Thread {
    /// The kernel's frame comes first. A thread that has exited has none.
    frames: Vec<Frame>,
    local: Vec<u8>,
    /// The sources of the barrier or warp operation that it waits at.
    waits_with: Option<Vec<u32>>,
}

struct Frame {
    function: FunctionId,
    pc: u32,
    registers: Vec<u32>,
}

#[derive(Debug)]
pub(crate) enum StepError {
    Fault(Fault),
    Deadlock,
}

impl<'a> State<'a> {
    /// The kernel's one parameter is `buffer`, the address of `global`.
    pub(crate) fn new(program: &'a Program, [grid, block]: [Dim3; 2], buffer: u64, global: Vec<u8>, fill: u8) -> Self {
        let (shared, threads) = (Vec::new(), Vec::new());
        State { program, grid, block, fill, buffer, global, warp_instructions: 0, block_index: 0, shared, threads }
    }

    pub(crate) fn run(&mut self) -> Result<(), StepError> {
        for block_index in 0..self.grid.count() {
            let thread = |_| Thread {
                frames: vec![self.frame(FunctionId::KERNEL)],
                local: vec![self.fill; STACK_BYTES],
                waits_with: None,
            };
            self.threads = (0..self.block.count()).map(thread).collect();
            (self.block_index, self.shared) = (block_index, vec![self.fill; self.program.static_shared_end as usize]);
            while (0..self.threads.len()).any(|thread| self.is_live(thread)) {
                for first in (0..self.threads.len()).step_by(WARP_SIZE) {
                    self.run_warp(first)?;
                }
                self.open_barrier()?;
            }
        }
        Ok(())
    }

    /// Runs the warp that starts at thread `first` until it has exited or waits for other warps.
    fn run_warp(&mut self, first: usize) -> Result<(), StepError> {
        let warp = first..self.threads.len().min(first + WARP_SIZE);
        loop {
            let ready = || warp.clone().filter(|&id| self.is_live(id) && self.threads[id].waits_with.is_none());
            let position = |id: usize| self.threads[id].frames.iter().map(|frame| (frame.function.0, frame.pc));
            let Some(earliest) = ready().min_by(|&a, &b| position(a).cmp(position(b))) else { return Ok(()) };
            let together: Vec<usize> = ready().filter(|&id| position(id).eq(position(earliest))).collect();
            let Frame { function, pc, .. } = *self.top(earliest);
            let code = &self.program.functions[function.0 as usize].code[..=pc as usize];
            self.warp_instructions += u64::from(!matches!(code, [.., before, this] if before.origin == this.origin));
            together.into_iter().try_for_each(|id| step(self, id))?;
            warp.clone().for_each(|id| self.complete_warp_operation(first, id));
        }
    }

    /// Carries out the warp operation that thread `id` waits at, if all its live members have come.
    fn complete_warp_operation(&mut self, first: usize, id: usize) {
        let waits_at = |id: usize| match (&self.threads[id].waits_with, || &self.instr(id).op) {
            (Some(sources), op) if let Op::SyncedWarp(op) = *op() => Some((op, sources[0])),
            _ => None::<(WarpOp, u32)>,
        };
        let Some((op, mask)) = waits_at(id) else { return };
        let members =
            cuvet_ir::lanes_of(mask).filter(|lane| first + lane < self.threads.len() && self.is_live(first + lane));
        let members: Vec<usize> = members.collect();
        if members.iter().any(|lane| waits_at(first + lane) != Some((op, mask))) {
            return;
        }
        let (mut inputs, mut outputs) = (vec![[0; WARP_SIZE]; self.instr(id).src.len() - 1], [[0; WARP_SIZE]; 2]);
        for &lane in &members {
            let sources = self.threads[first + lane].waits_with.take().unwrap();
            inputs.iter_mut().zip(&sources[1..]).for_each(|(input, &word)| input[lane] = word);
        }
        op.evaluate(members.iter().map(|lane| 1 << lane).sum(), &inputs.iter().collect::<Vec<&Warp>>(), &mut outputs);
        members.into_iter().for_each(|lane| self.retire(first + lane, &outputs.map(|output| output[lane])));
    }

    fn open_barrier(&mut self) -> Result<(), StepError> {
        let live: Vec<usize> = (0..self.threads.len()).filter(|&id| self.is_live(id)).collect();
        let holds = |&&id: &&usize| self.threads[id].waits_with.as_ref().unwrap().get(2).is_some_and(|&vote| vote != 0);
        let votes = live.iter().filter(holds).count();
        for &id in &live {
            let result = match self.instr(id).op {
                Op::Barrier(BarrierKind::All) => (votes == live.len()).into(),
                Op::Barrier(BarrierKind::Any) => (votes > 0).into(),
                Op::Barrier(_) => votes as u32,
                _ => return Err(StepError::Deadlock),
            };
            self.threads[id].waits_with = None;
            self.retire(id, &[result]);
        }
        Ok(())
    }

    fn frame(&self, function: FunctionId) -> Frame {
        let count = self.program.functions[function.0 as usize].register_count as usize;
        Frame { function, pc: 0, registers: vec![u32::from_ne_bytes([self.fill; 4]); count] }
    }

    fn is_live(&self, id: usize) -> bool {
        !self.threads[id].frames.is_empty()
    }

    fn top(&self, id: usize) -> &Frame {
        self.threads[id].frames.last().unwrap()
    }

    fn top_mut(&mut self, id: usize) -> &mut Frame {
        self.threads[id].frames.last_mut().unwrap()
    }

    fn instr(&self, id: usize) -> &'a Instr {
        let frame = self.top(id);
        &self.program.functions[frame.function.0 as usize].code[frame.pc as usize]
    }

    /// Writes the results of the thread's instruction, and goes on to the next.
    fn retire(&mut self, id: usize, results: &[u32]) {
        let (instr, frame) = (self.instr(id), self.top_mut(id));
        instr.dst.iter().zip(results).for_each(|(reg, &value)| frame.registers[reg.0 as usize] = value);
        frame.pc += 1;
    }

    fn special(&self, id: usize, special: Special) -> u32 {
        match special {
            Special::ThreadId(axis) => self.block.position(id as u64).along(axis),
            Special::BlockDim(axis) => self.block.along(axis),
            Special::BlockId(axis) => self.grid.position(self.block_index).along(axis),
            Special::LaneId => (id % WARP_SIZE) as u32,
            Special::WarpId => (id / WARP_SIZE) as u32,
            other => panic!("the scalar interpreter has no {other:?}"),
        }
    }

    /// The bytes that an access touches, if `sources` start with its address.
    fn memory(&mut self, id: usize, access: Access, kind: AccessKind, sources: &[u32]) -> Result<&mut [u8], StepError> {
        let address = match access.space.address_words() {
            1 => u64::from(sources[0].wrapping_add_signed(access.offset)),
            _ => (u64::from(sources[0]) | u64::from(sources[1]) << 32).wrapping_add_signed(access.offset.into()),
        };
        let (space, address) = match (access.space, address >> 32 << 32) {
            (Space::Generic, SHARED_WINDOW) => (Space::Shared, address - SHARED_WINDOW),
            (Space::Generic, LOCAL_WINDOW) => (Space::Local, address - LOCAL_WINDOW),
            (Space::Generic, _) => (Space::Global, address),
            (space, _) => (space, address),
        };
        let (start, size) = match space {
            Space::Global => (self.buffer, self.global.len()),
            Space::Shared => (0, self.shared.len()),
            Space::Local => (u64::from(STACK_TOP) - STACK_BYTES as u64, STACK_BYTES),
            other => panic!("the scalar interpreter has no {other:?} memory"),
        };
        let bytes = access.bytes;
        if address % u64::from(bytes) != 0 {
            return Err(self.fault(id, FaultKind::Misaligned { access: kind, space, address, bytes }));
        }
        if !(start..=start + (size - usize::from(bytes)) as u64).contains(&address) {
            return Err(self.fault(id, FaultKind::OutOfBounds { access: kind, space, address, bytes }));
        }
        let memory = match space {
            Space::Global => &mut self.global,
            Space::Shared => &mut self.shared,
            _ => &mut self.threads[id].local,
        };
        Ok(&mut memory[(address - start) as usize..][..bytes.into()])
    }

    fn fault(&self, id: usize, kind: FaultKind) -> StepError {
        let stack =
            self.threads[id].frames.iter().rev().map(|frame| CodePoint { function: frame.function, index: frame.pc });
        let thread = ThreadId { block: self.block_index, thread: id as u32 };
        StepError::Fault(Fault { kind, site: Site { thread, stack: stack.collect() } })
    }
}

fn read(bytes: &[u8], signed: bool) -> Vec<u32> {
    let above = if signed && bytes[bytes.len() - 1] >= 0x80 { 0xff } else { 0 };
    let word = |part: &[u8]| u32::from_le_bytes(std::array::from_fn(|byte| part.get(byte).copied().unwrap_or(above)));
    bytes.chunks(4).map(word).collect()
}

fn write(bytes: &mut [u8], words: &[u32]) {
    bytes.iter_mut().zip(words.iter().flat_map(|word| word.to_le_bytes())).for_each(|(to, byte)| *to = byte);
}

/// Runs the next instruction of thread `id`, or leaves the thread waiting at it.
pub(crate) fn step(state: &mut State<'_>, id: usize) -> Result<(), StepError> {
    let (instr, registers) = (state.instr(id), &state.top(id).registers);
    if instr.guard.is_some_and(|guard| (registers[guard.reg.0 as usize] != 0) == guard.negated) {
        state.retire(id, &[]);
        return Ok(());
    }
    let value = |src: &Src| match *src {
        Src::Reg(reg) => registers[reg.0 as usize],
        Src::Imm(value) => value,
    };
    let (sources, mut results) = (instr.src.iter().map(value).collect::<Vec<u32>>(), [0; MAX_WORDS]);
    match instr.op {
        Op::Pure(op) => {
            op.evaluate(&sources, &mut results);
            state.retire(id, &results);
        }
        Op::Special(special) => state.retire(id, &[state.special(id, special)]),
        Op::Load(Access { space: Space::Param, .. }) => state.retire(id, &read(&state.buffer.to_le_bytes(), false)),
        Op::Load(access) => {
            let words = read(state.memory(id, access, AccessKind::Load, &sources)?, access.signed);
            state.retire(id, &words);
        }
        Op::Store(access) => {
            write(state.memory(id, access, AccessKind::Store, &sources)?, &sources[access.space.address_words()..]);
            state.retire(id, &[]);
        }
        Op::Atomic(access, update) => {
            assert_eq!(update.global, update.shared);
            let bytes = state.memory(id, access, AccessKind::Atomic, &sources)?;
            let old = read(bytes, false);
            update.global.evaluate(&[&old, &sources[access.space.address_words()..]].concat(), &mut results);
            write(bytes, &results);
            state.retire(id, &old);
        }
        Op::Barrier(_) | Op::SyncedWarp(_) => state.threads[id].waits_with = Some(sources),
        Op::Converge(_) => state.retire(id, &[]),
        Op::Jump(label) => state.top_mut(id).pc = label.0,
        Op::Switch(ref cases) => state.top_mut(id).pc = cases.iter().find(|case| case.0 == sources[0]).unwrap().1.0,
        Op::Call(callee) => {
            let pointers = &state.program.function_pointers;
            let (function, arguments) = match callee {
                Callee::Direct(function) => (function, &sources[..]),
                Callee::Indirect => {
                    (pointers.iter().find(|entry| entry.0 == sources[0].into()).unwrap().1, &sources[2..])
                }
            };
            let (mut frame, parameters) =
                (state.frame(function), &state.program.functions[function.0 as usize].parameters);
            parameters.iter().zip(arguments).for_each(|(reg, &value)| frame.registers[reg.0 as usize] = value);
            state.threads[id].frames.push(frame);
        }
        Op::Return if state.threads[id].frames.len() > 1 => {
            state.threads[id].frames.pop();
            state.retire(id, &sources);
        }
        Op::Return | Op::Exit => state.threads[id].frames.clear(),
        ref other => panic!("the scalar interpreter has no {other:?}"),
    }
    Ok(())
}
