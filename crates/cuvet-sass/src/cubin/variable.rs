//! `__device__`, `__managed__` and `__constant__` variables, with their initial values.

use super::elf::{Elf, ElfSection, RawRelocation, damaged};
use super::relocation;
use super::symbols::{CONSTANT_SECTION, Symbols, Target};
use crate::ReadError;
use crate::bytes::{put_u64, slice_at, u64_at};

const SYMBOL_IS_MANAGED: u8 = 0x04;
const MAX_BANK_SIZE: u64 = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VariableSpace {
    Global,
    Managed,
    /// In the module's constant bank, `c[0x3]`.
    Constant {
        bank_offset: u32,
    },
}

/// Eight bytes of an initial value that must hold a variable's address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Relocation {
    /// From the start of the variable that holds the address.
    pub offset: u64,
    /// The variable pointed to, as an index into [`Cubin::variables`](crate::Cubin::variables).
    pub target: usize,
    pub addend: i64,
    /// If false, the address of a constant variable is its offset in the bank.
    pub generic: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Variable {
    /// As in the PTX. After an `-rdc` link, names such as `$str` can repeat.
    pub name: String,
    pub space: VariableSpace,
    /// Whether other modules could name it.
    pub is_global: bool,
    pub size: u64,
    /// At least the declared alignment, which a cubin does not record.
    pub align: u64,
    /// `size` bytes, or none for a variable that starts as zeros. Function pointers are already filled in.
    pub initial: Vec<u8>,
    /// Each lies within `initial`.
    pub relocations: Vec<Relocation>,
}

pub(super) fn addend_in_data(section: &ElfSection, relocation: &RawRelocation) -> Option<i64> {
    relocation.addend.or_else(|| Some(u64_at(section.data, usize::try_from(relocation.offset).ok()?)? as i64))
}

pub(super) struct Data {
    pub(super) variables: Vec<Variable>,
    pub(super) constant_bank: Vec<u8>,
    /// The code addresses that initial values hold.
    pub(super) function_pointers: Vec<u64>,
}

pub(super) fn read_data(elf: &Elf, symbols: &Symbols) -> Result<Data, ReadError> {
    let bank = elf.section(CONSTANT_SECTION);
    if bank.is_some_and(|bank| bank.size > MAX_BANK_SIZE) {
        return Err(damaged("its constant bank is larger than 64 KiB"));
    }
    let mut data = Data {
        variables: Vec::new(),
        constant_bank: bank.map_or_else(Vec::new, |bank| bank.data.to_vec()),
        function_pointers: Vec::new(),
    };
    // Aliases may share bytes, but not so often that copying them could exhaust memory.
    let mut copy_budget = 4 * elf.sections.iter().map(|section| section.data.len()).sum::<usize>();
    for &index in &symbols.variables {
        let symbol = &elf.symbols[index];
        let Some(section) = symbol.section.map(|section| &elf.sections[section]) else { continue };
        let outside = || damaged(format!("`{}` lies outside its section", symbol.name));
        let end = symbol.value.checked_add(symbol.size).filter(|&end| end <= section.size).ok_or_else(outside)?;
        let initial = match section.data {
            [] => &[],
            bytes => slice_at(bytes, symbol.value, symbol.size).ok_or_else(outside)?,
        };
        copy_budget = copy_budget.checked_sub(initial.len()).ok_or_else(|| damaged("its variables overlap"))?;
        let mut variable = Variable {
            name: symbol.name.to_owned(),
            space: match section.name {
                CONSTANT_SECTION => VariableSpace::Constant { bank_offset: symbol.value as u32 },
                _ if symbol.other & SYMBOL_IS_MANAGED != 0 => VariableSpace::Managed,
                _ => VariableSpace::Global,
            },
            is_global: symbol.is_global,
            size: symbol.size,
            align: 1 << (symbol.value | section.align).trailing_zeros(),
            initial: initial.to_vec(),
            relocations: Vec::new(),
        };
        for raw in section.relocations.iter().filter(|raw| (symbol.value..end).contains(&raw.offset)) {
            let offset = raw.offset - symbol.value;
            let addend = slice_at(initial, offset, 8).and(addend_in_data(section, raw)).ok_or_else(outside)?;
            match (&symbols.targets[raw.symbol], raw.kind) {
                (&Target::Variable(target), relocation::ADDRESS | relocation::GENERIC_ADDRESS) => {
                    let generic = raw.kind == relocation::GENERIC_ADDRESS;
                    variable.relocations.push(Relocation { offset, target, addend, generic });
                }
                (
                    Target::Code(address),
                    relocation::ADDRESS | relocation::FUNCTION_POINTER | relocation::KERNEL_HANDLE,
                ) => {
                    let pointer = address.wrapping_add_signed(addend);
                    put_u64(&mut variable.initial, offset, pointer).ok_or_else(outside)?;
                    if section.name == CONSTANT_SECTION {
                        put_u64(&mut data.constant_bank, raw.offset, pointer).ok_or_else(outside)?;
                    }
                    data.function_pointers.push(pointer);
                }
                _ => {
                    return Err(ReadError::Unsupported(format!(
                        "the initial value of `{}`: relocation type {} against `{}`",
                        symbol.name, raw.kind, elf.symbols[raw.symbol].name
                    )));
                }
            }
        }
        data.variables.push(variable);
    }
    Ok(data)
}
