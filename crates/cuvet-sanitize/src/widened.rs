//! Loads that a compiler has widened over bytes that the source does not read.

use cuvet_ir::Op;

use crate::LaunchContext;
use crate::provenance::Plan;

/// The compiler says which bytes it wants in a pragma before the load.
pub(crate) fn mark_idle_bytes(context: &LaunchContext, plan: &mut Plan) {
    for (function, facts) in context.kernel.program().functions.iter().zip(plan) {
        let defines =
            |module: &&_| cuvet_ptx::Module::function(module, &function.name).is_some_and(|own| own.is_defined());
        let Some(module) = context.modules.iter().map(|module| &**module).find(defines) else { continue };
        for (instr, facts) in function.code.iter().zip(facts).filter(|(instr, _)| matches!(instr.op, Op::Load(_))) {
            let mut before = (1..function.origin_of(instr).position).rev().map_while(|line| module.line(line));
            let pragma = before.find(|line| !line.starts_with(".loc"));
            facts.idle_bytes = pragma.and_then(used_bytes).map_or(0, |used| !used);
        }
    }
}

fn used_bytes(line: &str) -> Option<u32> {
    let text = line.strip_prefix(".pragma")?.split('"').nth(1)?;
    let mask = text.strip_prefix("used_bytes_mask")?.trim();
    mask.strip_prefix("0x").map_or_else(|| mask.parse(), |digits| u32::from_str_radix(digits, 16)).ok()
}
