//! What calls and returns carry along.

use cuvet_engine::Mask;
use cuvet_ir::Callee;
use cuvet_ir::address_map::STACK_TOP;
use smallvec::{SmallVec, smallvec};

use super::{Meta, Step, grown_to};

impl Step<'_, '_, '_, '_> {
    pub(super) fn call(&mut self, callee: Callee) {
        let (instr, cx, program) = (self.cx.instr(), &*self.cx, self.initcheck.context.kernel.program());
        let (skipped, targets): (usize, SmallVec<[_; 1]>) = match callee {
            Callee::Direct(function) => (0, smallvec![(Some(function), cx.lanes())]),
            Callee::Indirect => {
                let pointer = |lane| u64::from(cx.source(0, lane)) | u64::from(cx.source(1, lane)) << 32;
                let target =
                    |lane| program.function_pointers.iter().find(|known| known.0 == pointer(lane)).map(|known| known.1);
                (2, cx.lanes().split_by(target).collect())
            }
        };
        self.require(&instr.src[..skipped], "is called here");
        match self.cx.uniform_source(skipped) {
            Some(top) => self.forget_stack_below(top, self.cx.lanes()),
            None => self.cx.split(skipped).for_each(|(top, lanes)| self.forget_stack_below(top, lanes)),
        }
        let depth = self.cx.depth() + 1;
        for (function, lanes) in
            targets.into_iter().filter_map(|(function, lanes)| Some((&program.functions[function?.0 as usize], lanes)))
        {
            let frame = grown_to(&mut self.group.registers, depth as usize);
            frame.reserve_exact((function.register_count as usize).saturating_sub(frame.len()));
            let is_everyone = lanes == self.cx.live();
            for register in frame.iter_mut().take(function.register_count as usize) {
                if is_everyone { register.clear() } else { register.remove(lanes) }
            }
            for (&parameter, &argument) in function.parameters.iter().zip(&instr.src[skipped..]) {
                if let Some(meta) = self.common(argument) {
                    self.group.register(depth, parameter).set(lanes, meta);
                    continue;
                }
                self.read(argument, lanes)
                    .into_iter()
                    .for_each(|(lanes, meta)| self.group.register(depth, parameter).set(lanes, meta));
            }
        }
    }

    pub(super) fn come_back(&mut self) {
        let Some(caller) = self.cx.caller() else { return };
        let (results, depth) = (&self.initcheck.context.kernel.instr(caller).dst, self.cx.depth() - 1);
        for (&result, &src) in results.iter().zip(&self.cx.instr().src) {
            let give = |step: &mut Self, lanes, meta: Meta| {
                let pointer = step.after_return(meta.pointer);
                step.group.register(depth, result).set(lanes, Meta { pointer, ..meta });
            };
            match self.common(src) {
                Some(meta) => give(self, self.cx.lanes(), meta),
                None => self.read(src, self.cx.lanes()).into_iter().for_each(|(lanes, meta)| give(self, lanes, meta)),
            }
        }
    }

    /// What earlier calls left below the stack pointer is as good as unwritten.
    pub(super) fn forget_stack_below(&mut self, stack_pointer: u32, lanes: Mask) {
        let first = STACK_TOP.saturating_sub(stack_pointer) as usize / 4;
        if lanes == self.cx.live() {
            return self.group.local.truncate(first);
        }
        self.group.local.iter_mut().skip(first).for_each(|word| word.remove(lanes));
    }
}
