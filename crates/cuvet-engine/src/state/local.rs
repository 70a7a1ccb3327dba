//! Local memory. Its words are slots like the registers, so a spilled value stays uniform or affine.

use cuvet_ir::address_map::STACK_TOP;

use crate::lanes::{Layout, Mask, Slot};

#[derive(Default)]
pub(crate) struct Local {
    /// From the top of the stack down.
    pub(crate) words: Vec<Slot>,
    pub(crate) fill: u32,
}

impl Local {
    pub(crate) fn reset(&mut self, fill: u32) {
        self.fill = fill;
        self.words.iter_mut().for_each(|word| word.set_uniform(fill));
    }

    pub(crate) fn forget_below(&mut self, address: u32, lanes: Mask, live: Mask, layout: &Layout) {
        let uninitialized = Slot::new(self.fill);
        for word in self.words.iter_mut().skip(STACK_TOP.saturating_sub(address) as usize / 4) {
            word.copy(&uninitialized, &lanes, lanes != live, layout);
        }
    }

    pub(crate) fn words(&self) -> &[Slot] {
        &self.words
    }
}
