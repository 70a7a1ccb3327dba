//! The filter before initcheck: an unoptimised kernel with its checks compiled in, and then optimised.
//!
//! Unoptimised code mostly calls small functions and moves values through its stack. So calls are inlined, and variables
//! are promoted to registers. Whatever [`InitCheck`](crate::InitCheck) or [`Subscripts`](crate::Subscripts) might report
//! becomes a trap, as does whatever cannot be followed here. An [`AccessFilter`] watches the accesses that are left.
//!
//! A run with no trap and no suspicion shows that those two would find nothing. Any other run shows nothing at all.

mod body;
mod checks;
mod definedness;
mod filter;
mod inline;
mod optimize;
mod promote;
#[cfg(test)]
mod tests;
mod values;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_engine::Kernel;
use cuvet_ir::{Function, Origin, Program, Reg, ValueKind, Variable, VariableRole};

use crate::LaunchContext;
use filter::AccessBounds;
pub use filter::AccessFilter;
use values::Values;

pub struct Instrumented {
    pub kernel: Kernel,
    /// By origin, for each access whose object is known.
    bounds: Vec<Option<AccessBounds>>,
    is_given_up: AtomicBool,
}

impl Instrumented {
    /// `None` if the kernel is too large, or has been given up.
    pub fn of<'a>(context: &LaunchContext<'a>) -> Option<&'a Self> {
        // The filter knows nothing of other blocks' shared memory.
        let is_alone = context.launch.cluster.is_none_or(|cluster| cluster.count() == 1);
        let instrumented = is_alone.then(|| context.plans.instrumented.get_or_init(|| Self::new(context)))?;
        instrumented.as_ref().filter(|instrumented| !instrumented.is_given_up.load(Relaxed))
    }

    /// For a kernel that has raised a suspicion, as its later launches are likely to do too.
    pub fn give_up(&self) {
        self.is_given_up.store(true, Relaxed);
    }

    fn new(context: &LaunchContext) -> Option<Self> {
        let original = context.kernel.program();
        let mut body = inline::inline(original, context.limits().inlined_code as usize)?;
        let values = Values::find(context, &body)?;
        checks::insert(context, &mut body);
        let bounds = promote::promote(&mut body, &values);
        // initcheck takes every guard for a branch.
        optimize::remove_dead(&mut body, |instr| instr.guard.is_some());
        let may_be_unwritten = definedness::insert_checks(&mut body)?;
        optimize::optimize(&mut body, &values, &may_be_unwritten);

        let words = body.registers.len() as u32;
        let all = Variable { name: "".into(), first: Reg(0), words, kind: ValueKind::Bits, role: VariableRole::Other };
        let function = Function {
            code: body.code,
            register_count: words,
            variables: (words > 0).then_some(all).into_iter().collect(),
            origins: vec![Origin::default(); bounds.len()],
            ..Function::default()
        };
        let program = Program {
            functions: vec![function],
            function_pointers: Vec::new(),
            static_shared_end: original.static_shared_end,
            constant_bank: original.constant_bank.clone(),
            tables: original.tables.clone(),
        };
        Some(Self { kernel: Kernel::new(program, context.kernel.simd()), bounds, is_given_up: false.into() })
    }
}
