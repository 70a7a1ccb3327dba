//! The sections, symbols and relocations of a cubin, with no meaning attached yet.

use object::LittleEndian as Le;
use object::elf::{EM_CUDA, ET_EXEC, FileHeader64, SHT_SYMTAB, STT_FUNC, STT_OBJECT};
use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, Sym};

use crate::ReadError;

const FIRST_ABI_WITH_SM_IN_SECOND_BYTE: u8 = 8;

pub(super) struct ElfSection<'a> {
    pub(super) name: &'a str,
    /// Empty if the section is all zeros.
    pub(super) data: &'a [u8],
    pub(super) size: u64,
    pub(super) align: u64,
    pub(super) relocations: Vec<RawRelocation>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SymbolKind {
    Function,
    Object,
    Other,
}

pub(super) struct Symbol<'a> {
    pub(super) name: &'a str,
    pub(super) kind: SymbolKind,
    pub(super) is_global: bool,
    /// `None` if the symbol is defined elsewhere.
    pub(super) section: Option<usize>,
    pub(super) value: u64,
    pub(super) size: u64,
    pub(super) other: u8,
}

pub(super) struct RawRelocation {
    pub(super) offset: u64,
    pub(super) kind: u32,
    /// A valid index into [`Elf::symbols`].
    pub(super) symbol: usize,
    /// `None` if the addend is in the bytes to be patched.
    pub(super) addend: Option<i64>,
}

pub(super) struct Elf<'a> {
    pub(super) sm: u32,
    pub(super) sections: Vec<ElfSection<'a>>,
    pub(super) symbols: Vec<Symbol<'a>>,
    by_name: rustc_hash::FxHashMap<&'a str, usize>,
}

pub(super) fn damaged(what: impl Into<String>) -> ReadError {
    ReadError::Cubin(what.into())
}

fn utf8(name: &[u8]) -> Result<&str, ReadError> {
    str::from_utf8(name).map_err(|_| damaged("a name is not UTF-8"))
}

impl<'a> Elf<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, ReadError> {
        let header = FileHeader64::<Le>::parse(bytes)?;
        if header.e_machine(Le) != EM_CUDA {
            return Err(damaged("this ELF file is not for a CUDA GPU"));
        }
        if header.e_type(Le) != ET_EXEC {
            return Err(ReadError::Unsupported("a relocatable cubin that nvlink has not linked".into()));
        }
        let flags = header.e_flags(Le).0;
        let sm =
            if header.e_ident().abi_version < FIRST_ABI_WITH_SM_IN_SECOND_BYTE { flags } else { flags >> 8 } & 0xff;

        let table = header.sections(Le, bytes)?;
        let mut sections = Vec::new();
        let mut stored = 0;
        for section in table.iter() {
            let name = utf8(table.section_name(Le, section)?)?;
            let data = section.data(Le, bytes)?;
            // The Mercury copies that newer cubins carry may share their bytes with the originals.
            stored += if name.starts_with(".nv.merc") { 0 } else { data.len() };
            if stored > bytes.len() {
                return Err(damaged("its sections overlap"));
            }
            let (size, align) = (section.sh_size(Le), section.sh_addralign(Le).max(1));
            sections.push(ElfSection { name, data, size, align, relocations: Vec::new() });
        }

        let symbol_table = table.symbols(Le, bytes, SHT_SYMTAB)?;
        let mut symbols = Vec::new();
        for (index, symbol) in symbol_table.enumerate() {
            let section = symbol_table.symbol_section(Le, symbol, index)?.map(|section| section.0);
            if section.is_some_and(|section| section >= sections.len()) {
                return Err(damaged("a symbol is in a section that does not exist"));
            }
            symbols.push(Symbol {
                name: utf8(symbol_table.symbol_name(Le, symbol)?)?,
                kind: match symbol.st_type() {
                    STT_FUNC => SymbolKind::Function,
                    STT_OBJECT => SymbolKind::Object,
                    _ => SymbolKind::Other,
                },
                section,
                is_global: symbol.st_bind() == object::elf::STB_GLOBAL,
                value: symbol.st_value(Le),
                size: symbol.st_size(Le),
                other: symbol.st_other().0,
            });
        }

        for section in table.iter() {
            let mut relocations = Vec::new();
            if let Some((entries, _)) = section.rel(Le, bytes)? {
                relocations.extend(entries.iter().map(|entry| RawRelocation {
                    offset: entry.r_offset(Le),
                    kind: entry.r_type(Le).0,
                    symbol: entry.r_sym(Le) as usize,
                    addend: None,
                }));
            } else if let Some((entries, _)) = section.rela(Le, bytes)? {
                relocations.extend(entries.iter().map(|entry| RawRelocation {
                    offset: entry.r_offset(Le),
                    kind: entry.r_type(Le, false).0,
                    symbol: entry.r_sym(Le, false) as usize,
                    addend: Some(entry.r_addend(Le)),
                }));
            } else {
                continue;
            }
            let valid = relocations.iter().all(|relocation| relocation.symbol < symbols.len());
            let target = sections.get_mut(section.sh_info(Le) as usize).filter(|_| valid);
            target.ok_or_else(|| damaged("a relocation refers to nothing"))?.relocations.extend(relocations);
        }
        let by_name = sections.iter().enumerate().map(|(index, section)| (section.name, index)).collect();
        Ok(Self { sm, sections, symbols, by_name })
    }

    pub(super) fn section_index(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(super) fn section(&self, name: &str) -> Option<&ElfSection<'a>> {
        self.section_index(name).map(|index| &self.sections[index])
    }
}
