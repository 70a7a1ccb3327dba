//! Calls of the device runtime's grid barrier.

use cuvet_ir::GridCall;

use super::control::FIRST_ARGUMENT;
use crate::lower::algebra::Condition;
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};

impl Lowering<'_> {
    /// Gives whether the function at `address` is one of the barrier's.
    pub(super) fn call_grid_function(&mut self, condition: Condition, address: u32) -> Outcome<bool> {
        let section = self.layout.sections.iter().find(|section| section.address(0) == address);
        let mut names = section.into_iter().flat_map(|section| &section.binary.functions).map(|(_, name)| &**name);
        let Some((name, call)) = names.find_map(|name| Some((name, GridCall::named(name)?))) else { return Ok(false) };
        if condition.known() != Some(true) || self.ir.guard().is_some() {
            return unknown(format!("a conditional call of {name}"));
        }
        let result = self.ir.grid_call(call);
        self.write(FIRST_ARGUMENT, &result[..]).map(|()| true)
    }
}
