//! The objects that pointers lead to, the variables in a frame, and the registers that inline assembly writes.

use std::ops::Range;

use cuvet_engine::Site;
use cuvet_ir::{Function, FunctionId, Op, Reg, Space, VariableRole};
use rustc_hash::FxHashMap;

use super::Step;
use crate::LaunchContext;
use crate::provenance::{Bounds, Pointer, takes_address};

pub(super) struct Pointee {
    pub(super) bounds: Bounds,
    /// As it is declared.
    pub(super) align: u64,
    /// For a whole frame, the offsets at which its variables start.
    starts: Vec<u64>,
    /// For local memory, the function whose frame it is in, and the depth of that call.
    owner: Option<(FunctionId, u32)>,
}

impl Pointee {
    /// Where the variable starts that holds `address`. Code may reach one in a frame without taking its address.
    pub(super) fn start_of(&self, address: u64) -> u64 {
        let mut starts = self.starts.iter().map(|start| self.bounds.range.start + start);
        starts.rfind(|&start| start <= address).unwrap_or(self.bounds.range.start)
    }
}

/// The compiler's registers that `asm` statements write, each with the first instruction that does.
pub(super) fn writers_in_assembly(function: &Function) -> FxHashMap<Reg, usize> {
    let is_compilers = |reg: &Reg| {
        function
            .variable_of(*reg)
            .is_some_and(|one| matches!(one.role, VariableRole::Register { is_local_to_asm: false, .. }))
    };
    let in_assembly =
        function.code.iter().enumerate().filter(|(_, instr)| function.attributes_of(instr).inline_asm.is_some());
    in_assembly
        .rev()
        .flat_map(|(index, instr)| instr.dst.iter().copied().filter(is_compilers).map(move |reg| (reg, index)))
        .collect()
}

/// The assembly that should have written what the instruction at `site` reads.
pub(super) fn assembly_site(context: &LaunchContext, site: &Site) -> Option<Site> {
    let function = &context.kernel.program().functions[site.stack[0].function.0 as usize];
    let writers = writers_in_assembly(function);
    let index = *context.kernel.instr(site.stack[0]).reads().find_map(|reg| writers.get(&reg))?;
    let mut site = site.clone();
    site.stack[0].index = index as u32;
    Some(site)
}

/// The offsets at which the variables of a function's frame start.
pub(crate) fn variables_in_frame(context: &LaunchContext, function: &Function, frame: &str) -> Vec<u64> {
    let mut modules = context.modules.iter();
    let module = modules.find(|module| module.function(&function.name).is_some_and(|found| found.is_defined()));
    module.map(|module| module.variables_in_frame(frame).into()).unwrap_or_default()
}

/// The variable that lies `offset` into a frame, if their `starts` are known. Its end is taken to be the next one's start.
pub(crate) fn variable_at(frame: &Range<u64>, starts: &[u64], offset: u64) -> Option<Range<u64>> {
    let next = starts.partition_point(|&start| start <= offset);
    let start = frame.start + next.checked_sub(1).map_or(0, |own| starts[own]);
    (!starts.is_empty()).then(|| start..starts.get(next).map_or(frame.end, |next| frame.start + next))
}

/// Whether one way out of a branch leads straight to a sanitizer's hook, so that the branch is not the user's.
pub(super) fn is_sanitizers_branch(function: &Function, index: usize) -> bool {
    /// A check passes its operands in a few instructions.
    const FURTHEST: usize = 64;
    let leads_to_hook = |mut at: usize| {
        for _ in 0..FURTHEST {
            match function.code.get(at).filter(|instr| instr.guard.is_none()).map(|instr| &instr.op) {
                Some(Op::Hook(_)) => return true,
                Some(Op::Jump(label)) => at = label.0 as usize,
                Some(op) if !op.ends_basic_block() => at += 1,
                _ => break,
            }
        }
        false
    };
    function.code[index].op.targets().any(|label| leads_to_hook(label.0 as usize) || leads_to_hook(index + 1))
}

impl Step<'_, '_, '_, '_> {
    fn intern(&mut self, bounds: Bounds, align: u64, starts: impl FnOnce() -> Vec<u64>) -> u32 {
        // The frames of two functions may lie at one place, and hold other variables.
        let owner = (bounds.space == Space::Local).then(|| (self.cx.point().function, self.cx.depth()));
        let objects = &mut self.launch.objects;
        *self.launch.object_numbers.entry((bounds, owner)).or_insert_with_key(|(bounds, _)| {
            objects.push(Pointee { bounds: bounds.clone(), align, starts: starts(), owner });
            objects.len() as u32 - 1
        })
    }

    /// What a returned pointer leads to. A frame that ends becomes an object with no bytes.
    pub(super) fn after_return(&mut self, pointer: Pointer<u32>) -> Pointer<u32> {
        let own = Some((self.cx.point().function, self.cx.depth()));
        match pointer {
            Pointer::To(object) if self.launch.objects[object as usize].owner == own => Pointer::To(self.intern(
                Bounds { range: 0..0, space: Space::Local, name: "".into() },
                u64::MAX,
                Vec::new,
            )),
            other => other,
        }
    }

    /// The object whose address this instruction puts in `reg`.
    #[inline]
    pub(super) fn address_taken(&mut self, reg: Reg) -> Option<u32> {
        let (function, instr, initcheck) = (self.function, self.cx.instr(), self.initcheck);
        let used = function.object_uses.binary_search_by_key(&instr.origin, |used| used.origin).ok()?;
        let object = &function.object_uses[used].object;
        function.variable_of(reg).filter(|variable| variable.first == reg && takes_address(function, instr))?;
        let frame = match object.frame {
            Some(frame) => {
                // After an `alloca`, threads may have their frames at different places.
                let mut places = self.cx.split(instr.src.iter().position(|src| src.reg() == Some(frame))?);
                places.next().filter(|_| places.next().is_none())?.0
            }
            None => 0,
        };
        let bounds = Bounds::of_object(initcheck.context, object, frame.into())?;
        Some(self.intern(bounds, object.align, || match object.space {
            Space::Local => variables_in_frame(initcheck.context, function, &object.name),
            _ => Vec::new(),
        }))
    }

    /// Compilers take a variable's address by adding a constant to the frame's, and index only after that.
    pub(super) fn variable_in_frame(&mut self, object: u32) -> u32 {
        let (Pointee { bounds, starts, align, .. }, instr) = (&self.launch.objects[object as usize], self.cx.instr());
        let offset = self.function.attributes_of(instr).frame_offset;
        let Some(range) = offset.and_then(|offset| variable_at(&bounds.range, starts, offset)) else { return object };
        self.intern(Bounds { range, space: Space::Local, name: "a local variable".into() }, *align, Vec::new)
    }
}
