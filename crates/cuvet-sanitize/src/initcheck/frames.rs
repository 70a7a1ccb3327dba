//! What the PTX's text tells beyond its instructions: where each variable lies in a frame, and what is assembly.

use std::sync::{Arc, OnceLock};

use cuvet_engine::Site;
use cuvet_ir::{Function, FunctionId, Op, Reg, Space};
use cuvet_ptx::syntax::StatementKind;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Step;
use crate::LaunchContext;
use crate::provenance::{Bounds, Pointer, takes_address};

/// The DWARF operation that adds a constant to an address.
const PLUS_CONSTANT: u64 = 35;

pub(super) struct Pointee {
    pub(super) bounds: Bounds,
    /// For a whole frame, the offsets at which its variables start.
    starts: Vec<u64>,
    /// For local memory, the function whose frame it is in, and the depth of that call.
    owner: Option<(FunctionId, u32)>,
}

#[derive(Default)]
pub(crate) struct Layouts {
    /// For each module.
    starts: OnceLock<Vec<FxHashMap<String, Vec<u64>>>>,
    /// By function, the PTX lines that are inline assembly.
    assembly: Mutex<FxHashMap<String, FxHashSet<u32>>>,
}

impl Layouts {
    fn starts_in(&self, context: &LaunchContext, function: &Function, frame: &str) -> Vec<u64> {
        let by_module =
            self.starts.get_or_init(|| context.modules.iter().map(|module| variable_starts(module.text())).collect());
        let defines =
            |module: &Arc<cuvet_ptx::Module>| module.function(&function.name).is_some_and(|found| found.is_defined());
        context
            .modules
            .iter()
            .position(defines)
            .and_then(|module| by_module[module].get(frame))
            .cloned()
            .unwrap_or_default()
    }

    fn writer_in_assembly(&self, context: &LaunchContext, function: &Function, reg: Reg) -> Option<usize> {
        let read = || {
            let found = context
                .modules
                .iter()
                .find_map(|module| module.function(&function.name).filter(|found| found.is_defined()))?;
            let statements = found.statements().ok()?.into_iter();
            Some(
                statements
                    .filter(|one| one.inline_asm.is_some() && matches!(one.kind, StatementKind::Instruction(_)))
                    .map(|one| one.line)
                    .collect(),
            )
        };
        let assembly = &mut *self.assembly.lock();
        let lines = assembly.entry(function.name.clone()).or_insert_with(|| read().unwrap_or_default());
        let is_compilers = function.variable_of(reg).is_some_and(|variable| variable.name.starts_with('%'));
        function.code.iter().position(|instr| {
            is_compilers
                && !lines.is_empty()
                && instr.dst.contains(&reg)
                && lines.contains(&function.origin_of(instr).position)
        })
    }

    pub(super) fn is_written_in_assembly(&self, context: &LaunchContext, function: &Function, reg: Reg) -> bool {
        self.writer_in_assembly(context, function, reg).is_some()
    }

    /// The assembly that should have written what the instruction at `site` reads.
    pub(super) fn assembly_site(&self, context: &LaunchContext, site: &Site) -> Option<Site> {
        let function = &context.kernel.program().functions[site.stack[0].function.0 as usize];
        let index = context
            .kernel
            .instr(site.stack[0])
            .reads()
            .find_map(|reg| self.writer_in_assembly(context, function, reg))?;
        let mut site = site.clone();
        site.stack[0].index = index as u32;
        Some(site)
    }
}

/// By the name of a frame, the offsets at which variables start. A debug build gives each variable's place as the
/// frame's name, an operation, and an offset in seven-bit digits.
fn variable_starts(ptx: &str) -> FxHashMap<String, Vec<u64>> {
    let mut starts: FxHashMap<String, Vec<u64>> = FxHashMap::default();
    for (at, _) in ptx.match_indices(".b64 __local_depot") {
        let mut words =
            ptx[at..].split([' ', '\t', '\n', ',']).filter(|word| !word.is_empty() && *word != ".b8").skip(1);
        let (frame, mut bytes) = (words.next().unwrap_or_default(), words.map_while(|word| word.parse::<u64>().ok()));
        if bytes.next() != Some(PLUS_CONSTANT) {
            continue;
        }
        let mut offset = 0;
        for (byte, shift) in bytes.zip((0..32).step_by(7)) {
            offset |= (byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                break;
            }
        }
        starts.entry(frame.into()).or_default().push(offset);
    }
    starts.values_mut().for_each(|offsets| offsets.sort_unstable());
    starts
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
    fn intern(&mut self, bounds: Bounds, starts: impl FnOnce() -> Vec<u64>) -> u32 {
        // The frames of two functions may lie at one place, and hold other variables.
        let owner = (bounds.space == Space::Local).then(|| (self.cx.point().function, self.cx.depth()));
        let objects = &mut self.launch.objects;
        *self.launch.object_numbers.entry((bounds, owner)).or_insert_with_key(|(bounds, _)| {
            objects.push(Pointee { bounds: bounds.clone(), starts: starts(), owner });
            objects.len() as u32 - 1
        })
    }

    /// What a returned pointer leads to. A frame that ends becomes an object with no bytes.
    pub(super) fn after_return(&mut self, pointer: Pointer<u32>) -> Pointer<u32> {
        let own = Some((self.cx.point().function, self.cx.depth()));
        match pointer {
            Pointer::To(object) if self.launch.objects[object as usize].owner == own => {
                Pointer::To(self.intern(Bounds { range: 0..0, space: Space::Local, name: "".into() }, Vec::new))
            }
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
        Some(self.intern(bounds, || match object.space {
            Space::Local => initcheck.layouts.starts_in(initcheck.context, function, &object.name),
            _ => Vec::new(),
        }))
    }

    /// Compilers take a variable's address by adding a constant to the frame's, and index only after that. Its end is
    /// taken to be the next one's start.
    pub(super) fn variable_in_frame(&mut self, object: u32) -> u32 {
        let (Pointee { bounds, starts, .. }, instr) = (&self.launch.objects[object as usize], self.cx.instr());
        let text = &self.function.origin_of(instr).text;
        let is_from_frame = !starts.is_empty() && text.starts_with("add.") && text.contains("%SP");
        let offset = text
            .trim_end_matches(';')
            .rsplit(' ')
            .next()
            .filter(|_| is_from_frame)
            .and_then(|last| last.parse::<u64>().ok());
        let Some(next) = offset.map(|offset| starts.partition_point(|&start| start <= offset)) else { return object };
        let start = bounds.range.start + next.checked_sub(1).map_or(0, |own| starts[own]);
        let end = starts.get(next).map_or(bounds.range.end, |next| bounds.range.start + next);
        self.intern(Bounds { range: start..end, space: Space::Local, name: "a local variable".into() }, Vec::new)
    }
}
