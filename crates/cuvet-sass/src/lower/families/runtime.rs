//! Calls of the device runtime, whose own code is never read.

use cuvet_ir::{Access, GridCall, Op, RuntimeCall, Space, Src};

use super::control::FIRST_ARGUMENT;
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{File, Register};

/// How many registers pass arguments. One that does not fit them whole goes on the stack, and a later one may still fit.
const ARGUMENT_REGISTERS: usize = 12;
const STACK_POINTER: Register = Register { file: File::General, number: Some(1) };

impl Lowering<'_> {
    pub(super) fn call_grid_function(&mut self, name: &str, call: GridCall) -> Outcome {
        if self.ir.guard().is_some() {
            return unknown(format!("a conditional call of {name}"));
        }
        let result = self.ir.grid_call(call);
        self.take_result(&result)
    }

    pub(super) fn call_runtime(&mut self, call: RuntimeCall) -> Outcome {
        let (mut arguments, mut registers, mut stack) = (Vec::new(), 0usize, 0usize);
        for parameter in call.parameters() {
            let first = registers.next_multiple_of(parameter.align);
            if first + parameter.words <= ARGUMENT_REGISTERS {
                registers = first + parameter.words;
                for position in first..registers {
                    arguments.push(self.register(FIRST_ARGUMENT, position)?);
                }
            } else {
                let (first, pointer) = (stack.next_multiple_of(parameter.align), self.register(STACK_POINTER, 0)?);
                stack = first + parameter.words;
                let load = |word: usize| Op::Load(Access::new(Space::Local, 4, 4 * word as i32));
                arguments.extend((first..stack).map(|word| self.ir.results(load(word), 1, pointer)[0]));
            }
        }
        let result = self.ir.runtime_call(call, &arguments);
        self.take_result(&result)
    }

    fn take_result(&mut self, result: &[Src]) -> Outcome {
        for (position, &word) in result.iter().enumerate() {
            let register = self.register(FIRST_ARGUMENT, position)?.reg();
            register.into_iter().for_each(|register| self.ir.assign(register, word));
        }
        Ok(())
    }
}
