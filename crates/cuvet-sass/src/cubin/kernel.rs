//! What a launch needs to know of a kernel, from the attribute records of `.nv.info`.

use rustc_hash::FxHashMap;

use super::elf::{Elf, Symbol, SymbolKind, damaged};
use crate::ReadError;
use crate::bytes::{u16_at, u32_at};

const SYMBOL_IS_ENTRY: u8 = 0x10;
/// The record has a payload after it; every other format holds its value in the record itself.
const FORMAT_SIZED: u8 = 4;
/// More than any GPU's constant bank holds.
const MAX_PARAMETER_BYTES: u32 = 1 << 16;

/// Attribute numbers, under the names that nvdisasm prints.
mod attribute {
    pub(super) const MAX_THREADS: u8 = 0x05;
    pub(super) const PARAM_CBANK: u8 = 0x0a;
    pub(super) const REQNTID: u8 = 0x10;
    pub(super) const FRAME_SIZE: u8 = 0x11;
    pub(super) const MIN_STACK_SIZE: u8 = 0x12;
    pub(super) const KPARAM_INFO: u8 = 0x17;
    pub(super) const REGCOUNT: u8 = 0x2f;
    pub(super) const INDIRECT_BRANCH_TARGETS: u8 = 0x34;
    pub(super) const CTA_PER_CLUSTER: u8 = 0x3d;
    pub(super) const EXPLICIT_CLUSTER: u8 = 0x3e;
    pub(super) const MAX_CLUSTER_RANK: u8 = 0x3f;
    pub(super) const KPARAM_INFO_V2: u8 = 0x45;
    pub(super) const REG_RECONFIG: u8 = 0x54;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parameter {
    /// From the start of the first parameter.
    pub offset: u32,
    pub size: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SharedVariable {
    pub name: String,
    /// Its address in shared memory, which counts the reserved bytes.
    pub offset: u32,
    pub size: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Kernel {
    /// Mangled.
    pub name: String,
    /// In the order of declaration. Each lies within `parameter_bytes`.
    pub parameters: Vec<Parameter>,
    pub parameter_bytes: u32,
    /// Where the parameters start in `c[0x0]`.
    pub parameter_base: u32,
    pub registers: u32,
    /// Whether its `setmaxnreg` instructions take effect. ptxas drops them unless the kernel's bounds fix its registers.
    pub moves_registers: bool,
    /// The kernel's own stack frame, in bytes.
    pub frame_size: u32,
    /// The stack that the kernel and its callees need; `None` if recursion leaves that open.
    pub stack_size: Option<u32>,
    /// The bytes at the start of shared memory that hold no variable: 0x400 from sm_90 on.
    pub reserved_shared: u32,
    /// Static shared memory, as `cudaFuncGetAttributes` reports it: without the reserved bytes.
    pub static_shared: u32,
    /// Only a debug build names them; otherwise this is empty.
    pub shared_variables: Vec<SharedVariable>,
    /// `__launch_bounds__` or `.maxntid`. The limit is on the product.
    pub max_threads: Option<[u32; 3]>,
    /// `.reqntid`
    pub required_threads: Option<[u32; 3]>,
    /// `__cluster_dims__` or `.reqnctapercluster`
    pub cluster_dims: Option<[u32; 3]>,
    /// The kernel must be launched with cluster dimensions, its own or the launch's.
    pub explicit_cluster: bool,
    pub max_cluster_size: Option<u32>,
}

impl Kernel {
    /// The shared address at which `extern __shared__` arrays start.
    pub fn dynamic_shared_start(&self) -> u32 {
        self.reserved_shared + self.static_shared
    }
}

/// The (attribute, payload) records of an info section.
fn records(mut rest: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut records = Vec::new();
    while !rest.is_empty() {
        let (head, after) = rest.split_first_chunk::<4>()?;
        let (payload, after) = match head[0] {
            FORMAT_SIZED => after.split_at_checked(u16_at(head, 2)?.into())?,
            _ => (&head[2..], after),
        };
        records.push((head[1], payload));
        rest = after;
    }
    Some(records)
}

fn dims(payload: &[u8]) -> Option<[u32; 3]> {
    Some([u32_at(payload, 0)?, u32_at(payload, 4)?, u32_at(payload, 8)?])
}

fn read_own_attributes(kernel: &mut Kernel, info: &[u8]) -> Option<()> {
    let mut parameters = Vec::new();
    for (attribute, payload) in records(info)? {
        match attribute {
            attribute::MAX_THREADS => kernel.max_threads = Some(dims(payload)?),
            attribute::REQNTID => kernel.required_threads = Some(dims(payload)?),
            attribute::CTA_PER_CLUSTER => kernel.cluster_dims = Some(dims(payload)?),
            attribute::REG_RECONFIG => kernel.moves_registers = true,
            attribute::EXPLICIT_CLUSTER => kernel.explicit_cluster = true,
            attribute::MAX_CLUSTER_RANK => kernel.max_cluster_size = Some(u32_at(payload, 0)?),
            attribute::PARAM_CBANK => {
                kernel.parameter_base = u16_at(payload, 4)?.into();
                kernel.parameter_bytes = u16_at(payload, 6)?.into();
            }
            attribute::KPARAM_INFO | attribute::KPARAM_INFO_V2 => {
                let size = match attribute {
                    attribute::KPARAM_INFO => u32_at(payload, 8)? >> 18,
                    _ => u16_at(payload, 8)?.into(),
                };
                parameters.push((u16_at(payload, 4)?, Parameter { offset: u16_at(payload, 6)?.into(), size }));
            }
            _ => {}
        }
    }
    parameters.sort_by_key(|&(ordinal, _)| ordinal);
    kernel.parameters = parameters.into_iter().map(|(_, parameter)| parameter).collect();
    let limit = kernel.parameter_bytes.min(MAX_PARAMETER_BYTES);
    kernel.parameters.iter().all(|parameter| parameter.offset + parameter.size <= limit).then_some(())
}

/// Whether any function jumps through a table.
pub(super) fn has_indirect_branches(elf: &Elf) -> bool {
    let lists_targets = |all: Vec<(u8, &[u8])>| all.iter().any(|record| record.0 == attribute::INDIRECT_BRANCH_TARGETS);
    let mut infos = elf.sections.iter().filter(|section| section.name.starts_with(".nv.info"));
    infos.any(|info| records(info.data).is_none_or(lists_targets))
}

pub(super) fn is_kernel(symbol: &Symbol) -> bool {
    symbol.kind == SymbolKind::Function && symbol.other & SYMBOL_IS_ENTRY != 0 && symbol.section.is_some()
}

pub(super) fn read_kernels(elf: &Elf) -> Result<Vec<Kernel>, ReadError> {
    let module_info = elf.section(".nv.info").map_or(&[][..], |section| section.data);
    let by_symbol: FxHashMap<(u8, usize), u32> = records(module_info)
        .ok_or_else(|| damaged(".nv.info is cut short"))?
        .into_iter()
        .filter_map(|(attribute, payload)| Some(((attribute, u32_at(payload, 0)? as usize), u32_at(payload, 4)?)))
        .collect();
    let mut objects: FxHashMap<usize, Vec<&Symbol>> = FxHashMap::default();
    for symbol in elf.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Object) {
        objects.entry(symbol.section.unwrap_or(0)).or_default().push(symbol);
    }

    let mut kernels = Vec::new();
    for (index, symbol) in elf.symbols.iter().enumerate().filter(|(_, symbol)| is_kernel(symbol)) {
        let name = symbol.name;
        let number = |attribute| by_symbol.get(&(attribute, index)).copied();
        let mut kernel = Kernel {
            name: name.to_owned(),
            registers: number(attribute::REGCOUNT).unwrap_or(0),
            frame_size: number(attribute::FRAME_SIZE).unwrap_or(0),
            stack_size: number(attribute::MIN_STACK_SIZE).filter(|&size| size != u32::MAX),
            reserved_shared: if elf.sm >= 90 { crate::arch::RESERVED_SHARED } else { 0 },
            ..Kernel::default()
        };
        elf.section(&format!(".nv.info.{name}"))
            .and_then(|info| read_own_attributes(&mut kernel, info.data))
            .ok_or_else(|| damaged(format!("the attributes of `{name}` are missing or inconsistent")))?;
        if let Some(shared) = elf.section_index(&format!(".nv.shared.{name}")) {
            let size = u32::try_from(elf.sections[shared].size)
                .map_err(|_| damaged(format!("`{name}` has an impossible amount of shared memory")))?;
            kernel.static_shared = size.saturating_sub(kernel.reserved_shared);
            kernel.shared_variables = objects
                .remove(&shared)
                .unwrap_or_default()
                .into_iter()
                .map(|symbol| SharedVariable {
                    name: symbol.name.to_owned(),
                    offset: symbol.value as u32,
                    size: symbol.size as u32,
                })
                .collect();
        }
        kernels.push(kernel);
    }
    Ok(kernels)
}
