//! Writes kernels, and launches them on one buffer.

use cuvet_device::memory::{Kind, Memory, View};
use cuvet_engine::{Failure, Fault, Kernel, Launch, Observer, Outcome, Schedule, Simd, Unfinished};
use cuvet_ir::pure::{IntOp, LongOp};
use cuvet_ir::{
    Access, Axis, BarrierKind, Builder, Dim3, Function, Guard, Label, Op, Order, Origin, Program, Pure, Reg, Sources,
    Space, Special, Src, Update, ValueKind,
};

pub(crate) const THREAD: Special = Special::ThreadId(Axis::X);
pub(crate) const BLOCK: Special = Special::BlockId(Axis::X);

/// Writes a function in which each instruction has an origin of its own, and so counts as one warp instruction.
pub(crate) struct Asm {
    pub(crate) ir: Builder,
    /// The guard of the instructions that follow.
    pub(crate) guard: Option<Guard>,
}

impl Asm {
    pub(crate) fn new() -> Asm {
        Asm { ir: Builder::new("test"), guard: None }
    }

    pub(crate) fn variable(&mut self) -> Reg {
        self.ir.variable("v", 1, ValueKind::Bits)
    }

    pub(crate) fn emit(&mut self, op: Op, dst: &[Reg], src: impl Sources) {
        self.ir.begin(Origin::default());
        self.ir.set_guard(self.guard);
        self.ir.emit(op, dst, src);
    }

    /// Emits an instruction whose results go to new variables.
    pub(crate) fn results<const N: usize>(&mut self, op: Op, src: impl Sources) -> [Reg; N] {
        let dst = [(); N].map(|()| self.variable());
        self.emit(op, &dst, src);
        dst
    }

    pub(crate) fn value(&mut self, op: impl Into<Pure>, src: impl Sources) -> Reg {
        self.results::<1>(Op::Pure(op.into()), src)[0]
    }

    pub(crate) fn set(&mut self, dst: Reg, op: impl Into<Pure>, src: impl Sources) {
        self.emit(Op::Pure(op.into()), &[dst], src);
    }

    pub(crate) fn special(&mut self, special: Special) -> Reg {
        self.results::<1>(Op::Special(special), ())[0]
    }

    /// Emits `body` under a guard.
    pub(crate) fn when<T>(&mut self, reg: Reg, holds: bool, body: impl FnOnce(&mut Asm) -> T) -> T {
        let outer = self.guard.replace(Guard { reg, negated: !holds });
        let result = body(self);
        self.guard = outer;
        result
    }

    pub(crate) fn here(&mut self) -> Label {
        let label = self.ir.label();
        self.ir.place(label);
        label
    }

    pub(crate) fn jump(&mut self, label: Label) {
        self.emit(Op::Jump(label), &[], ());
    }

    /// Emits a branch round `body`, for the threads in which `reg` is zero.
    pub(crate) fn only_if(&mut self, reg: Reg, body: impl FnOnce(&mut Asm)) {
        let end = self.ir.label();
        self.when(reg, false, |asm| asm.jump(end));
        body(self);
        self.ir.place(end);
    }

    /// Runs `body` `count` times, and at least once. That takes one instruction, and three for each iteration.
    pub(crate) fn repeat(&mut self, count: impl Sources, body: impl FnOnce(&mut Asm)) {
        let (done, top) = (self.value(IntOp::Move, 0), self.here());
        body(self);
        self.set(done, IntOp::Add, (done, 1));
        let goes_on = self.value(IntOp::LessUnsigned, (done, count));
        self.when(goes_on, true, |asm| asm.jump(top));
    }

    pub(crate) fn barrier(&mut self, barrier: u32) {
        self.emit(Op::Barrier(BarrierKind::Sync), &[], (barrier, 0));
    }

    /// The address of the buffer, which is the kernel's only parameter.
    pub(crate) fn buffer(&mut self) -> [Reg; 2] {
        self.results(Op::Load(Access::new(Space::Param, 8, 0)), 0)
    }

    /// The address of one of the buffer's words.
    pub(crate) fn word(&mut self, index: impl Sources) -> [Reg; 2] {
        let buffer = self.buffer();
        self.results(Op::Pure(LongOp::MulAddWideUnsigned.into()), (index, 4, buffer))
    }

    pub(crate) fn store(&mut self, index: impl Sources, value: impl Sources) {
        let address = self.word(index);
        self.emit(Op::Store(Access::new(Space::Global, 4, 0)), &[], (address, value));
    }

    /// Adds one to a word atomically, and gives its old value.
    pub(crate) fn increment(&mut self, index: impl Sources) -> Reg {
        let address = self.word(index);
        self.results::<1>(Op::Atomic(Access::new(Space::Global, 4, 0), Update::everywhere(IntOp::Add)), (address, 1))[0]
    }

    /// Polls a word until it is not zero, with `body` in the loop, and gives the word.
    pub(crate) fn await_flag(&mut self, index: impl Sources, body: impl FnOnce(&mut Asm)) -> Reg {
        let (address, top) = (self.word(index), self.here());
        body(self);
        let [flag] =
            self.results(Op::Load(Access { order: Order::Volatile, ..Access::new(Space::Global, 4, 0) }), address);
        self.when(flag, false, |asm| asm.jump(top));
        flag
    }

    pub(crate) fn finish(mut self) -> Function {
        self.emit(Op::Exit, &[], ());
        self.ir.finish()
    }
}

/// A kernel of `body` and an exit, with 128 bytes of shared memory.
pub(crate) fn program(body: impl FnOnce(&mut Asm)) -> Program {
    let mut asm = Asm::new();
    body(&mut asm);
    Program { functions: vec![asm.finish()], static_shared_end: 128, ..Program::default() }
}

pub(crate) fn kernel(body: impl FnOnce(&mut Asm)) -> Kernel {
    Kernel::new(program(body), Simd::widest())
}

/// Each combination of the choices of order, for literal and for simplified code.
pub(crate) fn schedules() -> impl Iterator<Item = Schedule> {
    (0..16).map(|bits| Schedule {
        is_literal: bits & 1 != 0,
        warp_by_warp: bits & 2 != 0,
        backward: bits & 4 != 0,
        late_branch_first: bits & 8 != 0,
        ..Schedule::default()
    })
}

pub(crate) type Ending = Result<Outcome, Unfinished>;

#[track_caller]
pub(crate) fn fault_of(ending: Ending) -> Fault {
    match ending {
        Ok(Outcome { failure: Some(Failure::Fault(fault)), .. }) => fault,
        other => panic!("expected a fault, got {other:?}"),
    }
}

/// A device with one buffer of zeros, and the shape of the launches on it.
pub(crate) struct Device {
    pub(crate) memory: Memory,
    pub(crate) buffer: u64,
    size: usize,
    parameters: [u8; 8],
    grid: Dim3,
    block: Dim3,
}

impl Device {
    pub(crate) const WORDS: usize = 1024;

    pub(crate) fn new(blocks: u32, threads: u32) -> Device {
        Device::with(Dim3::new(blocks, 1, 1), Dim3::new(threads, 1, 1), 4 * Device::WORDS, Kind::Device)
    }

    pub(crate) fn with(grid: Dim3, block: Dim3, size: usize, kind: Kind) -> Device {
        let memory = Memory::new();
        let buffer = memory.allocate(size as u64, kind).unwrap().address();
        Device { memory, buffer, size, parameters: buffer.to_le_bytes(), grid, block }
    }

    pub(crate) fn launch(&self) -> Launch<'_> {
        Launch::new(self.grid, self.block, &self.parameters)
    }

    pub(crate) fn run(&self, kernel: &Kernel, schedule: Schedule) -> Ending {
        self.observe(kernel, schedule, None)
    }

    pub(crate) fn observe(&self, kernel: &Kernel, schedule: Schedule, observer: Option<&dyn Observer>) -> Ending {
        kernel.run(&self.launch(), View::Real(&self.memory), &schedule, observer)
    }

    /// Runs a kernel that must end well, and gives the buffer's words.
    #[track_caller]
    pub(crate) fn output(&self, kernel: &Kernel, schedule: Schedule) -> Vec<u32> {
        assert_eq!(self.run(kernel, schedule).map(|outcome| outcome.failure), Ok(None), "{schedule:?}");
        self.words(View::Real(&self.memory))
    }

    pub(crate) fn bytes(&self, view: View<'_>) -> Vec<u8> {
        let mut bytes = vec![0; self.size];
        assert!(view.read(self.buffer, &mut bytes));
        bytes
    }

    pub(crate) fn words(&self, view: View<'_>) -> Vec<u32> {
        self.bytes(view).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }
}

/// Flattens to the sources of an instruction.
pub(crate) fn sources(regs: &[Reg]) -> Vec<Src> {
    regs.iter().copied().map(Src::Reg).collect()
}
