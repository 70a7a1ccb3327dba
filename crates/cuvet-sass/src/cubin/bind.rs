//! A copy of a cubin whose variables lie where the reference device has them, for a real driver to load.

use std::mem::offset_of;

use object::LittleEndian as Le;
use object::elf::{FileHeader64, SHT_REL, SHT_RELA, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::elf::{Elf, damaged};
use super::symbols::{CONSTANT_SECTION, Symbols, TEXT_PREFIX, Target};
use super::{Cubin, VariableSpace, relocation};
use crate::bytes::{put_u64, u32_at, u64_at};
use crate::{Addresses, ReadError};

/// Where an instruction's 32-bit immediate starts.
const IMMEDIATE_BYTE: usize = 4;

impl Cubin {
    /// `bytes` are this cubin's. The relocations of global variables are applied and taken out, and `constants` become
    /// the contents of `c[0x3]`. No instruction changes but for such addresses.
    pub fn bind(&self, bytes: &[u8], addresses: Addresses, constants: &[u8]) -> Result<Vec<u8>, ReadError> {
        let (elf, header) = (Elf::parse(bytes)?, FileHeader64::<Le>::parse(bytes)?);
        let (targets, table) = (Symbols::new(&elf)?.targets, header.sections(Le, bytes)?);
        let headers: Vec<_> = table.iter().collect();
        let (mut bound, outside) = (bytes.to_vec(), || damaged("a relocation lies outside its section"));
        if let Some(bank) =
            elf.section_index(CONSTANT_SECTION).filter(|&bank| elf.sections[bank].data.len() == constants.len())
        {
            bound[headers[bank].sh_offset(Le) as usize..][..constants.len()].copy_from_slice(constants);
        }
        for (index, list) in headers.iter().enumerate() {
            let entry_size = match list.sh_type(Le) {
                SHT_REL => 16,
                SHT_RELA => 24,
                _ => continue,
            };
            let (section, start) =
                (&elf.sections[list.sh_info(Le) as usize], headers[list.sh_info(Le) as usize].sh_offset(Le));
            if !section.name.starts_with(TEXT_PREFIX) && !section.name.starts_with(".nv.constant") {
                continue;
            }
            let mut kept = Vec::new();
            for entry in elf.sections[index].data.chunks_exact(entry_size).filter(|_| section.name != CONSTANT_SECTION)
            {
                let field = |at| u32_at(entry, at).unwrap_or(0);
                let (offset, kind, addend) = (field(0) as usize, field(8), u64_at(entry, 16));
                let address = match targets[field(12) as usize] {
                    Target::Variable(variable)
                        if !matches!(self.variables[variable].space, VariableSpace::Constant { .. }) =>
                    {
                        addresses.variables[variable]
                    }
                    _ => {
                        kept.extend_from_slice(entry);
                        continue;
                    }
                };
                let data = &mut bound[start as usize..][..section.data.len()];
                if relocation::WHOLE_ADDRESS.contains(&kind) {
                    let addend = addend.or(u64_at(data, offset)).ok_or_else(outside)?;
                    put_u64(data, offset as u64, address.wrapping_add(addend)).ok_or_else(outside)?;
                } else if matches!(kind, relocation::LOW_WORD | relocation::HIGH_WORD) {
                    let present = u32_at(data, offset + IMMEDIATE_BYTE).ok_or_else(outside)?;
                    let value = address.wrapping_add(addend.unwrap_or(present.into()));
                    let word = if kind == relocation::LOW_WORD { value } else { value >> 32 } as u32;
                    data[offset + IMMEDIATE_BYTE..][..4].copy_from_slice(&word.to_le_bytes());
                } else {
                    return Err(ReadError::Unsupported(format!("relocation type {kind} against a variable")));
                }
            }
            bound[list.sh_offset(Le) as usize..][..kept.len()].copy_from_slice(&kept);
            let size_at = index * size_of::<SectionHeader64<Le>>() + offset_of!(SectionHeader64<Le>, sh_size);
            put_u64(&mut bound, header.e_shoff(Le) + size_at as u64, kept.len() as u64).ok_or_else(outside)?;
        }
        Ok(bound)
    }

    /// Whether `value` is the address that cuvet gives a function. A real driver gives it another.
    pub fn is_code(&self, value: u64) -> bool {
        let starts_function =
            |code: &super::CodeSection| code.functions.iter().any(|(offset, _)| code.address + offset == value);
        self.code_at(value).is_some_and(starts_function)
    }
}
