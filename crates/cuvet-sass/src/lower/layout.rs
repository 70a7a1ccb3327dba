//! The code that a kernel can reach, and the places in it that a jump through a register can go.

use super::LowerError;
use crate::cubin::CodeSection;
use crate::syntax::{INSTRUCTION_SIZE, Listing};
use crate::{Cubin, Disassembly};

pub(super) struct Section<'a> {
    pub(super) binary: &'a CodeSection,
    pub(super) listing: Listing<'a>,
}

/// Code is named by its address, which fits in a word.
pub(super) struct Layout<'a> {
    /// The kernel's own comes first.
    pub(super) sections: Vec<Section<'a>>,
    /// Where each function starts.
    pub(super) functions: Vec<u32>,
    /// The instruction after each call.
    pub(super) return_sites: Vec<u32>,
    /// The functions that the driver supplies.
    pub(super) externals: &'a [(String, u64)],
}

impl Section<'_> {
    pub(super) fn address(&self, offset: u32) -> u32 {
        (self.binary.address as u32).wrapping_add(offset)
    }
}

impl<'a> Layout<'a> {
    pub(super) fn new(
        cubin: &'a Cubin,
        disassembly: &'a Disassembly,
        binaries: Vec<&'a CodeSection>,
    ) -> Result<Self, LowerError> {
        let (mut sections, mut functions, mut return_sites) = (Vec::new(), Vec::new(), Vec::new());
        for binary in binaries {
            let offsets = (0..binary.code.bytes.len() as u32).step_by(INSTRUCTION_SIZE as usize);
            let listing = disassembly
                .listing(&binary.name, binary.code.bytes.len())
                .filter(|listing| listing.lines.iter().map(|line| line.offset).eq(offsets))
                .ok_or_else(|| LowerError::WrongDisassembly(binary.name.clone()))?;
            let section = Section { binary, listing };
            let callable = binary.functions.iter().filter(|(_, name)| cubin.kernel(name).is_none());
            functions.extend(callable.map(|&(offset, _)| section.address(offset as u32)));
            let calls = section.listing.lines.iter().filter(|line| line.opcode() == "CALL");
            return_sites.extend(calls.map(|line| section.address(line.offset + INSTRUCTION_SIZE)));
            sections.push(section);
        }
        functions.sort_unstable();
        functions.dedup();
        Ok(Self { sections, functions, return_sites, externals: cubin.externals() })
    }
}
