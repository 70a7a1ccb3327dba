//! The aligned word that holds the last one to three bytes of an allocation, or of a block's shared memory.
//!
//! An 8- or 16-bit atomic is made of a load and an atomic of the word that encloses it, and on a GPU that word always
//! exists. Here its missing bytes read as zero, and an atomic that would change them is a fault. Whether the source
//! had a right to the access is for the sanitizers to say.

use cuvet_device::memory::Strong;
use cuvet_ir::pure::MAX_WORDS;
use cuvet_ir::{Access, Pure, Space};
use parking_lot::Mutex;

use super::{Done, Spot, StepContext, Words};
use crate::exec::Trap;

/// Such a word is accessed a byte at a time, so host threads take turns.
static TURN: Mutex<()> = Mutex::new(());

impl StepContext<'_, '_> {
    /// Gives the old word, or `trap` if this is no such access. An atomic comes with its update and operands.
    #[cold]
    pub(super) fn access_last_word(
        &mut self,
        trap: Box<Trap>,
        (access, lane, spot): (&Access, usize, Spot),
        mut strong: Option<Strong>,
        update: Option<(Pure, &Words)>,
    ) -> Done<Words> {
        let is_word = matches!(spot.space, Space::Global | Space::Shared) && spot.address.is_multiple_of(4);
        if !is_word || !self.env.run.code.program().may_be_narrow_atomic(access) {
            return Err(trap);
        }
        let (_turn, byte_at) = (TURN.lock(), |byte: usize| Spot { address: spot.address + byte as u64, ..spot });
        let (mut old, mut length) = ([0; 4], 0);
        while length < 4
            && let Ok(words) = self.read(lane, byte_at(length), (1, false), strong.filter(|_| length == 0))
        {
            old[length] = words[0] as u8;
            length += 1;
        }
        let (mut result, mut new) = (Words::default(), [u32::from_le_bytes(old); 2]);
        result[0] = new[0];
        if let Some((op, operands)) = update {
            let mut inputs = [0; MAX_WORDS];
            inputs[..3].copy_from_slice(&[result[0], operands[0], operands[1]]);
            op.evaluate(&inputs, &mut new);
        }
        let new = new[0].to_le_bytes();
        if !(1..4).contains(&length) || new[length..] != old[length..] {
            return Err(trap);
        }
        for byte in (0..length).filter(|&byte| new[byte] != old[byte]) {
            self.write(lane, byte_at(byte), 1, &[new[byte].into(); _], strong.take())?;
        }
        Ok(result)
    }
}
