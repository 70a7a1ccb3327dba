//! What calls and returns carry along.

use cuvet_engine::Mask;
use cuvet_ir::Callee;
use cuvet_ir::address_map::STACK_TOP;

use super::Step;

impl Step<'_, '_, '_, '_> {
    pub(super) fn call(&mut self, callee: Callee) {
        let (instr, moment, program) = (self.moment.instr(), &*self.moment, self.tracer.subject.kernel.program());
        let (skipped, targets): (usize, Vec<_>) = match callee {
            Callee::Direct(function) => (0, vec![(Some(function), moment.lanes())]),
            Callee::Indirect => {
                let pointer = |lane| u64::from(moment.source(0, lane)) | u64::from(moment.source(1, lane)) << 32;
                let target =
                    |lane| program.function_pointers.iter().find(|known| known.0 == pointer(lane)).map(|known| known.1);
                (2, moment.lanes().split_by(target).collect())
            }
        };
        self.require(&instr.src[..skipped], "is called here");
        self.moment.split(skipped).for_each(|(stack_pointer, lanes)| self.forget_stack_below(stack_pointer, lanes));
        let depth = self.moment.depth() + 1;
        for (function, lanes) in
            targets.into_iter().filter_map(|(function, lanes)| Some((&program.functions[function?.0 as usize], lanes)))
        {
            let frame = self.group.registers.get_mut(depth as usize).into_iter().flatten();
            frame.take(function.register_count as usize).for_each(|register| register.remove(lanes));
            for (&parameter, &argument) in function.parameters.iter().zip(&instr.src[skipped..]) {
                self.read(argument, lanes)
                    .into_iter()
                    .for_each(|(lanes, meta)| self.registers(depth, parameter).set(lanes, meta));
            }
        }
    }

    pub(super) fn come_back(&mut self) {
        let Some(caller) = self.moment.caller() else { return };
        let (results, depth) = (&self.tracer.subject.kernel.instr(caller).dst, self.moment.depth() - 1);
        for (&result, &src) in results.iter().zip(&self.moment.instr().src) {
            for (lanes, mut meta) in self.read(src, self.moment.lanes()) {
                meta.pointer = self.after_return(meta.pointer);
                self.registers(depth, result).set(lanes, meta);
            }
        }
    }

    /// What earlier calls left below the stack pointer is as good as unwritten.
    pub(super) fn forget_stack_below(&mut self, stack_pointer: u32, lanes: Mask) {
        let first = STACK_TOP.saturating_sub(stack_pointer) as usize / 4;
        if lanes == self.moment.live() {
            return self.group.local.truncate(first);
        }
        self.group.local.iter_mut().skip(first).for_each(|word| word.remove(lanes));
    }
}
