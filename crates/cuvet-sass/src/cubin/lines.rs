//! The table from SASS instructions to PTX lines that `ptxas -lineinfo` writes.

use gimli::{DebugLine, DebugLineOffset, LittleEndian};

use super::code::Patched;
use super::elf::damaged;
use super::symbols::Target;
use crate::ReadError;
use crate::bytes::put_u64;

/// Which line of ptxas's input each instruction came from.
#[derive(Debug, Clone, Default)]
pub struct PtxLines {
    /// Where each section of code starts, by name.
    sections: rustc_hash::FxHashMap<String, u64>,
    /// (first address, line), sorted. Line 0 ends a run.
    rows: Vec<(u64, u32)>,
}

impl PtxLines {
    pub(super) fn read(table: &Patched, sections: impl Iterator<Item = (String, u64)>) -> Result<Self, ReadError> {
        let mut bytes = table.bytes.clone();
        for patch in &table.patches {
            if let Target::Code(address) = patch.target {
                put_u64(&mut bytes, patch.offset, address.wrapping_add_signed(patch.addend))
                    .ok_or_else(|| damaged("a relocation lies outside the line table"))?;
            }
        }
        let mut rows = read_rows(&bytes).map_err(|error| damaged(format!("its line table is unreadable: {error}")))?;
        rows.sort_by_key(|&(address, line)| (address, line != 0));
        Ok(Self { sections: sections.collect(), rows })
    }

    /// Whether the cubin was built without line information.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The PTX line, counted from 1, of the instruction at `offset` in the code of a kernel or `-rdc` function.
    pub fn line(&self, function: &str, offset: u32) -> Option<u32> {
        let start = *self.sections.get(function)?;
        let after = self.rows.partition_point(|&(address, _)| address <= start + u64::from(offset));
        let &(address, line) = self.rows[..after].last()?;
        (address >= start && line != 0).then_some(line)
    }
}

fn read_rows(bytes: &[u8]) -> gimli::Result<Vec<(u64, u32)>> {
    let section = DebugLine::new(bytes, LittleEndian);
    let mut rows = Vec::new();
    let mut offset = 0;
    while offset < bytes.len() {
        let program = section.program(DebugLineOffset(offset), 8, None, None)?;
        offset += program.header().unit_length() + usize::from(program.header().format().initial_length_size());
        let mut program_rows = program.rows();
        while let Some((_, row)) = program_rows.next_row()? {
            let line = row.line().filter(|_| !row.end_sequence()).map_or(0, |line| line.get() as u32);
            rows.push((row.address(), line));
        }
    }
    Ok(rows)
}
