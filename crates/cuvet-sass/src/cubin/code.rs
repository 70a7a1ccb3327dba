//! Machine code, and the constant banks that ptxas makes for its own use.

use rustc_hash::FxHashMap;

use super::elf::{Elf, ElfSection, SymbolKind};
use super::symbols::{Symbols, TEXT_PREFIX, Target};
use super::variable::addend_in_data;
use crate::bytes::{u32_at, u64_at};

/// A relocation that is applied when a kernel is lowered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Patch {
    pub(crate) offset: u64,
    pub(crate) kind: u32,
    pub(crate) target: Target,
    pub(crate) addend: i64,
}

/// Bytes that are complete once their patches are applied.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Patched {
    pub(crate) bytes: Vec<u8>,
    pub(crate) patches: Vec<Patch>,
}

/// A kernel with its callees or, after an `-rdc` link, one function.
#[derive(Debug, Clone, Default)]
pub(crate) struct CodeSection {
    pub(crate) name: String,
    pub(crate) address: u64,
    pub(crate) code: Patched,
    /// `c[0x2]`: jump tables, the function table and literals.
    pub(crate) tables: Patched,
    /// The functions that begin here, by offset.
    pub(crate) functions: Vec<(u64, String)>,
    /// The index in the symbol table of one of them.
    pub(super) symbol: Option<usize>,
}

fn patched(
    section: &ElfSection,
    symbols: &Symbols,
    addend: impl Fn(&super::elf::RawRelocation) -> Option<i64>,
) -> Patched {
    let patches = section.relocations.iter().map(|raw| Patch {
        offset: raw.offset,
        kind: raw.kind,
        target: symbols.targets[raw.symbol].clone(),
        addend: addend(raw).unwrap_or(0),
    });
    let mut patches: Vec<Patch> = patches.collect();
    patches.sort_by_key(|patch| patch.offset);
    Patched { bytes: section.data.to_vec(), patches }
}

pub(super) fn read_bank(elf: &Elf, symbols: &Symbols, name: &str) -> Patched {
    elf.section(name).map(|bank| patched(bank, symbols, |raw| addend_in_data(bank, raw))).unwrap_or_default()
}

/// In order of address.
pub(super) fn read_code(elf: &Elf, symbols: &Symbols) -> Vec<CodeSection> {
    let mut functions: FxHashMap<usize, Vec<(u64, String)>> = FxHashMap::default();
    let mut indices = FxHashMap::default();
    for (index, symbol) in elf.symbols.iter().enumerate().filter(|(_, symbol)| symbol.kind == SymbolKind::Function) {
        indices.entry(symbol.section.unwrap_or(0)).or_insert(index);
        functions.entry(symbol.section.unwrap_or(0)).or_default().push((symbol.value, symbol.name.to_owned()));
    }
    let sections = elf.sections.iter().enumerate().filter_map(|(index, section)| {
        let name = section.name.strip_prefix(TEXT_PREFIX)?;
        let immediate = |offset: u64| u32_at(section.data, usize::try_from(offset).ok()?.checked_add(4)?);
        Some(CodeSection {
            name: name.to_owned(),
            address: *symbols.code_addresses.get(&index)?,
            code: patched(section, symbols, |raw| raw.addend.or_else(|| immediate(raw.offset).map(i64::from))),
            tables: read_bank(elf, symbols, &format!(".nv.constant2.{name}")),
            functions: functions.remove(&index).unwrap_or_default(),
            symbol: indices.get(&index).copied(),
        })
    });
    sections.collect()
}

impl CodeSection {
    /// Each function's source name with the value of a pointer to it, if it has one.
    ///
    /// Without `-rdc`, ptxas copies a callee into each kernel as `$kernel$callee`, and a pointer is the offset in
    /// `c[0x2]` of the 64-bit entry that says where the copy is, or the copy's own offset if the module has no other
    /// kernel. With `-rdc`, a pointer is a code address.
    pub(super) fn function_pointers(&self, is_only_kernel: bool) -> impl Iterator<Item = (&str, u64)> {
        self.functions.iter().filter_map(move |(offset, name)| {
            let copy_of = name.strip_prefix('$').and_then(|name| name.strip_prefix(&self.name)?.strip_prefix('$'));
            let Some(callee) = copy_of else { return Some((name.as_str(), self.address.wrapping_add(*offset))) };
            if is_only_kernel {
                return Some((callee, *offset));
            }
            let table = &self.tables.bytes;
            let entry = (8..table.len()).step_by(8).find(|&entry| u64_at(table, entry) == Some(*offset))?;
            Some((callee, entry as u64))
        })
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        address.checked_sub(self.address).is_some_and(|offset| offset < self.code.bytes.len() as u64)
    }
}
