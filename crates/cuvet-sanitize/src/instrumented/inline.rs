//! Inlines every call. Each gets registers of its own, and keeps its place in the order of the code.
//!
//! A recursive call, or one through a pointer, becomes a trap.

use cuvet_engine::CodePoint;
use cuvet_ir::address_map::STACK_TOP;
use cuvet_ir::{Callee, FunctionId, Guard, Instr, Label, Op, Program, Reg, Sources, Src};

use super::body::{Body, Call, MOVE, Place, Register, marker};

/// Inlining recurses on the host's stack.
const DEEPEST: usize = 128;

struct Inliner<'a> {
    program: &'a Program,
    body: Body,
    most_instructions: usize,
}

/// `None` if that takes more than `most_instructions`.
pub(super) fn inline(program: &Program, most_instructions: usize) -> Option<Body> {
    let mut inliner = Inliner { program, body: Body::default(), most_instructions };
    let kernel = inliner.begin_call(FunctionId::KERNEL, None, Src::Imm(STACK_TOP));
    inliner.copy_code(kernel, &[])?;
    Some(inliner.body)
}

impl Inliner<'_> {
    fn here(&self) -> Label {
        Label(self.body.code.len() as u32)
    }

    /// Gives its index.
    fn push(&mut self, place: Place, op: Op, guard: Option<Guard>, dst: &[Reg], src: impl Sources) -> usize {
        let origin = self.here().0;
        self.body.places.push(place);
        self.body.code.push(Instr { op, guard, per_warp: false, dst: dst.into(), src: src.words(), origin });
        origin as usize
    }

    fn begin_call(&mut self, id: FunctionId, caller: Option<usize>, top: Src) -> usize {
        let (call, first_register) = (self.body.calls.len(), Reg(self.body.registers.len() as u32));
        let temporaries = self.program.functions[id.0 as usize].temporaries();
        self.body.registers.extend(temporaries.into_iter().map(|is| Register { call, is_variable: !is }));
        self.body.calls.push(Call { function: id, caller, end: 0, entry: 0, first_register, top, bottom: None });
        call
    }

    fn may_inline(&self, id: FunctionId, call: usize) -> bool {
        let callers = || std::iter::successors(Some(call), |&call| self.body.calls[call].caller);
        callers().count() < DEEPEST && callers().all(|call| self.body.calls[call].function != id)
    }

    /// `results` are the caller's registers.
    fn copy_code(&mut self, call: usize, results: &[Reg]) -> Option<()> {
        let Call { function: id, caller, first_register, top, .. } = self.body.calls[call];
        let (function, glue) = (&self.program.functions[id.0 as usize], Place { call, point: None });
        if self.body.code.len() + function.code.len() > self.most_instructions {
            return None;
        }
        self.body.calls[call].entry = self.push(glue, marker(), None, &[], top) as u32;
        let (mut starts, mut jumps, mut returns) = (Vec::new(), Vec::new(), Vec::new());
        for (instr, index) in function.code.iter().zip(0..) {
            starts.push(self.here());
            let Instr { op, guard, dst, src, .. } = renamed(instr, first_register);
            let is_glue = match op {
                Op::Call(Callee::Direct(callee)) => self.may_inline(callee, call),
                Op::Return => caller.is_some(),
                _ => false,
            };
            if !is_glue {
                let place = Place { call, point: Some(CodePoint { function: id, index }) };
                jumps.push(self.push(place, op, guard, &dst, &src[..]));
                continue;
            }
            let unless = guard.map(|guard| Guard { negated: !guard.negated, ..guard });
            let skip = unless.map(|_| self.push(glue, Op::Jump(Label(0)), unless, &[], ()));
            if let Op::Call(Callee::Direct(callee)) = op {
                self.body.calls[call].bottom = Some(src[0]);
                let inner = self.begin_call(callee, Some(call), src[0]);
                let first = self.body.calls[inner].first_register;
                for (parameter, &argument) in self.program.functions[callee.0 as usize].parameters.iter().zip(&src) {
                    self.push(glue, MOVE, None, &[first.plus(parameter.0)], argument);
                }
                self.copy_code(inner, &dst)?;
            } else {
                results
                    .iter()
                    .zip(&src)
                    .for_each(|(&result, &value)| _ = self.push(glue, MOVE, None, &[result], value));
                returns.push(self.push(glue, Op::Jump(Label(0)), None, &[], ()));
            }
            skip.into_iter().for_each(|jump| self.body.code[jump].op = Op::Jump(self.here()));
        }
        jumps.into_iter().for_each(|jump| self.body.code[jump].op.retarget(|label| starts[label.0 as usize]));
        returns.into_iter().for_each(|jump| self.body.code[jump].op = Op::Jump(self.here()));
        self.body.calls[call].end = self.body.calls.len();
        Some(())
    }
}

fn renamed(instr: &Instr, first_register: Reg) -> Instr {
    let (mut instr, rename) = (instr.clone(), |reg: Reg| first_register.plus(reg.0));
    instr.dst.iter_mut().for_each(|reg| *reg = rename(*reg));
    instr.src.iter_mut().for_each(|src| *src = src.reg().map_or(*src, |reg| rename(reg).into()));
    instr.guard.iter_mut().for_each(|guard| guard.reg = rename(guard.reg));
    instr
}
