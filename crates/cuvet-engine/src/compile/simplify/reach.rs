//! How far what is known of a register holds, when the code is read from top to bottom.
//!
//! It approximates dominance by the intervals of code that jumps pass over, and errs towards forgetting.

use cuvet_ir::Instr;

/// What the jumps to one instruction pass over.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// A definition after this index may not have been run.
    pub(super) earliest_jump: u32,
    /// Whether a definition from here on may have been run.
    pub(super) is_in_loop: bool,
}

/// Gives an entry for each instruction that is jumped to.
pub(super) fn entries(code: &[Instr]) -> Vec<Option<Entry>> {
    let mut entries: Vec<Option<Entry>> = vec![None; code.len()];
    let mut latest_jump = vec![0; code.len()];
    for (from, instr) in code.iter().enumerate() {
        for to in instr.op.targets().map(|label| label.0 as usize) {
            let entry = entries[to].get_or_insert(Entry { earliest_jump: from as u32, is_in_loop: false });
            entry.is_in_loop |= from >= to;
            latest_jump[to] = from;
        }
    }
    // A loop's head is also reached by jumps into its body, or into loops that overlap it. This keeps the stretches
    // of code after the present instruction that no loop spans: the start and end of each, and the earliest jump
    // into it.
    let mut stretches: Vec<(usize, usize, u32)> = Vec::new();
    for (index, entry) in entries.iter_mut().enumerate().rev() {
        let Some(entry) = entry else { continue };
        let mut end = index.max(latest_jump[index]);
        while let Some((_, inner_end, earliest)) = stretches.pop_if(|&mut (start, ..)| start <= end) {
            (end, entry.earliest_jump) = (end.max(inner_end), entry.earliest_jump.min(earliest));
        }
        stretches.push((index, end, entry.earliest_jump));
    }
    entries
}
