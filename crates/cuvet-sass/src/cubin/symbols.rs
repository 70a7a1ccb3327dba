//! What each symbol stands for once the cubin is loaded, and the addresses that its code is given.

use cuvet_ir::is_device_runtime;
use rustc_hash::FxHashMap;

use super::elf::{Elf, SymbolKind, damaged};
use crate::ReadError;

/// Code addresses fit in 32 bits, and none is small enough to be taken for an offset into a function table.
const EXTERNAL_BASE: u64 = 0x0800_0000;
const CODE_BASE: u64 = 0x1000_0000;
const CODE_ALIGN: u64 = 128;
const EXTERNAL_STRIDE: u64 = 16;

pub(super) const TEXT_PREFIX: &str = ".text.";
pub(super) const CONSTANT_SECTION: &str = ".nv.constant3";

/// What a relocation points to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Target {
    /// An index into the cubin's variables.
    Variable(usize),
    /// The address of a function, in the cubin or outside it.
    Code(u64),
    /// A symbol that only a driver or linker could define.
    Undefined(String),
}

pub(super) struct Symbols {
    /// By section index.
    pub(super) code_addresses: FxHashMap<usize, u64>,
    /// The functions of the driver and the device runtime, such as `vprintf`, with their addresses.
    pub(super) externals: Vec<(String, u64)>,
    /// The symbol index of each variable.
    pub(super) variables: Vec<usize>,
    /// By symbol index.
    pub(super) targets: Vec<Target>,
}

impl Symbols {
    pub(super) fn new(elf: &Elf) -> Result<Self, ReadError> {
        let mut code_addresses = FxHashMap::default();
        let mut next = CODE_BASE;
        for (index, section) in elf.sections.iter().enumerate() {
            if section.name.starts_with(TEXT_PREFIX) {
                code_addresses.insert(index, next);
                next += (section.data.len() as u64 + 1).next_multiple_of(CODE_ALIGN);
            }
        }
        if next > u32::MAX.into() {
            return Err(damaged("it has more code than any GPU could load"));
        }

        let (mut externals, mut variables, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for (index, symbol) in elf.symbols.iter().enumerate() {
            let section_name = symbol.section.map_or("", |section| elf.sections[section].name);
            // The headers' stand-ins for code that is not relocatable have these names too, and are not global.
            let is_served = symbol.kind == SymbolKind::Function && symbol.is_global && is_device_runtime(symbol.name);
            let code = symbol.section.and_then(|section| code_addresses.get(&section)).filter(|_| !is_served);
            targets.push(match (symbol.kind, code) {
                (_, Some(address)) => Target::Code(address.wrapping_add(symbol.value)),
                (SymbolKind::Function, None) => {
                    let address = EXTERNAL_BASE + EXTERNAL_STRIDE * externals.len() as u64;
                    externals.push((symbol.name.to_owned(), address));
                    Target::Code(address)
                }
                (SymbolKind::Object, None)
                    if matches!(section_name, ".nv.global" | ".nv.global.init" | CONSTANT_SECTION) =>
                {
                    variables.push(index);
                    Target::Variable(variables.len() - 1)
                }
                _ => Target::Undefined(symbol.name.to_owned()),
            });
        }
        Ok(Self { code_addresses, externals, variables, targets })
    }
}
