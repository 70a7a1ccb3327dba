//! Which slots a thread still needs at each place where it can be left waiting.

use cuvet_ir::lanes_of;

pub(crate) struct Liveness {
    pub(crate) basic_block_of: Vec<u32>,
    /// The length of each basic block's set.
    pub(crate) words: usize,
    pub(crate) sets: Vec<u64>,
    /// The slots that can be read before they are written.
    pub(crate) at_entry: Vec<u32>,
}

impl Liveness {
    /// `pc` starts a basic block.
    #[inline]
    fn at(&self, pc: u32) -> &[u64] {
        &self.sets[self.basic_block_of[pc as usize] as usize * self.words..][..self.words]
    }

    /// Adds the slots that are live at `pc` to `set`.
    #[inline]
    pub(crate) fn add_to(&self, set: &mut Vec<u64>, pc: u32) {
        set.resize(self.words, 0);
        set.iter_mut().zip(self.at(pc)).for_each(|(word, live)| *word |= live);
    }

    pub(crate) fn slots_at(&self, pc: u32) -> impl Iterator<Item = u32> + '_ {
        let halves = self.at(pc).iter().flat_map(|&word| [word as u32, (word >> 32) as u32]);
        halves.enumerate().flat_map(|(half, bits)| lanes_of(bits).map(move |bit| (half * 32 + bit) as u32))
    }
}
