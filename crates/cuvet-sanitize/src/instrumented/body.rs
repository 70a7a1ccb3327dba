//! A kernel with its calls inlined, as the passes hand it to each other.

use cuvet_engine::CodePoint;
use cuvet_ir::pure::IntOp;
use cuvet_ir::{FunctionId, Guard, Instr, Label, Op, Pure, Reg, Sources, Src};
use smallvec::SmallVec;

pub(super) const MOVE: Op = Op::Pure(Pure::Int(IntOp::Move));
/// Leaves the promoted variable that is its result with no value. [`super::definedness`] removes these.
pub(super) const UNWRITE: Op = Op::EndLifetime { offset: 0, bytes: 0 };

#[derive(Default)]
pub(super) struct Body {
    /// Each instruction's origin is an index into `places`.
    pub(super) code: Vec<Instr>,
    pub(super) places: Vec<Place>,
    /// The kernel comes first, and each call before those that it makes.
    pub(super) calls: Vec<Call>,
    pub(super) registers: Vec<Register>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) call: usize,
    /// The instruction of the call's function, unless it only passes arguments or results.
    pub(super) point: Option<CodePoint>,
}

pub(super) struct Call {
    pub(super) function: FunctionId,
    pub(super) caller: Option<usize>,
    /// The calls between this one and `end` are made within it.
    pub(super) end: usize,
    /// The origin of the marker at which it starts.
    pub(super) entry: u32,
    /// What the function's register 0 has become.
    pub(super) first_register: Reg,
    /// The stack pointer that it is given, and the one that it gives its callees.
    pub(super) top: Src,
    pub(super) bottom: Option<Src>,
}

#[derive(Clone, Copy)]
pub(super) struct Register {
    pub(super) call: usize,
    /// Only a variable can be read before it is written.
    pub(super) is_variable: bool,
}

/// An instruction that does nothing but read its sources.
pub(super) fn marker() -> Op {
    Op::Hook("".into())
}

/// Takes the instructions that stand for one.
pub(super) struct Emitter<'a> {
    pub(super) code: Vec<Instr>,
    registers: &'a mut Vec<Register>,
    origin: u32,
    pub(super) place: Place,
}

impl Emitter<'_> {
    pub(super) fn register(&mut self, register: Register) -> Reg {
        self.registers.push(register);
        Reg(self.registers.len() as u32 - 1)
    }

    pub(super) fn push(&mut self, op: Op, guard: Option<Guard>, dst: &[Reg], src: impl Sources) {
        self.code.push(Instr { op, guard, per_warp: false, dst: dst.into(), src: src.words(), origin: self.origin });
    }

    pub(super) fn value(&mut self, op: impl Into<Pure>, src: impl Sources) -> Reg {
        let result = self.register(Register { call: self.place.call, is_variable: false });
        self.push(Op::Pure(op.into()), None, &[result], src);
        result
    }

    pub(super) fn trap(&mut self, guard: Option<Guard>) {
        self.push(Op::Trap, guard, &[], ());
    }
}

impl Body {
    /// Replaces each instruction, which comes with its index, by what `each` emits for it.
    pub(super) fn rewrite(&mut self, mut each: impl FnMut(&mut Emitter, usize, Instr)) {
        let old = std::mem::take(&mut self.code);
        let (code, mut starts) = (Vec::with_capacity(old.len()), Vec::with_capacity(old.len()));
        let mut emitter = Emitter { code, registers: &mut self.registers, origin: 0, place: self.places[0] };
        for (index, instr) in old.into_iter().enumerate() {
            starts.push(Label(emitter.code.len() as u32));
            (emitter.origin, emitter.place) = (instr.origin, self.places[instr.origin as usize]);
            each(&mut emitter, index, instr);
        }
        self.code = emitter.code;
        self.code.iter_mut().for_each(|instr| instr.op.retarget(|label| starts[label.0 as usize]));
    }

    /// For each instruction, whether any jumps to it.
    pub(super) fn targets(&self) -> Vec<bool> {
        let mut is_target = vec![false; self.code.len()];
        self.code.iter().flat_map(|instr| instr.op.targets()).for_each(|label| is_target[label.0 as usize] = true);
        is_target
    }

    /// For each register, the indices of the instructions that give it among `of`.
    pub(super) fn mentions<'a, R: Iterator<Item = Reg>>(
        &'a self,
        of: impl Fn(&'a Instr) -> R,
    ) -> Vec<SmallVec<[u32; 4]>> {
        let mut mentions = vec![SmallVec::new(); self.registers.len()];
        for (instr, index) in self.code.iter().zip(0..) {
            of(instr).for_each(|reg| mentions[reg.0 as usize].push(index));
        }
        mentions
    }
}
