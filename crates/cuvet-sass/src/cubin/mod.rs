//! A cubin: the ELF file that holds a module's machine code, variables and launch attributes.

mod bind;
mod code;
mod elf;
mod kernel;
mod lines;
pub(crate) mod relocation;
mod source;
mod symbols;
mod variable;

use rustc_hash::FxHashMap;

pub(crate) use self::code::{CodeSection, Patch, Patched};
use self::elf::Elf;
pub use self::kernel::{Kernel, Parameter, SharedVariable};
pub use self::lines::PtxLines;
use self::symbols::Symbols;
pub(crate) use self::symbols::Target;
pub use self::variable::{Relocation, Variable, VariableSpace};
use crate::bytes::put_u64;
use crate::{Control, ReadError};

/// nvdisasm takes as long to start as to read a few dozen kernels, and a library's cubin has hundreds that never run.
const MAX_WHOLE_SECTIONS: usize = 40;

#[derive(Debug, Clone)]
pub struct Cubin {
    sm: u32,
    kernels: Vec<Kernel>,
    kernel_by_name: FxHashMap<String, usize>,
    variables: Vec<Variable>,
    constant_bank: Vec<u8>,
    function_pointers: FxHashMap<String, u64>,
    /// The code addresses that initial values hold.
    stored_code_addresses: Vec<u64>,
    /// In order of address.
    code: Vec<CodeSection>,
    /// The functions that the driver supplies, with the addresses that stand for them.
    externals: Vec<(String, u64)>,
    /// `c[0x4]`: the addresses of the variables and functions that the code names.
    address_table: Patched,
    line_table: Patched,
    has_indirect_branches: bool,
}

impl Cubin {
    /// Reads a linked cubin, from ptxas or nvlink.
    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        let elf = Elf::parse(bytes)?;
        let symbols = Symbols::new(&elf)?;
        let kernels = kernel::read_kernels(&elf)?;
        let data = variable::read_data(&elf, &symbols)?;
        let code = code::read_code(&elf, &symbols);

        let pointers = code.iter().flat_map(|section| section.function_pointers(kernels.len() == 1));
        let function_pointers =
            pointers.map(|(name, value)| (name.to_owned(), value)).chain(symbols.externals.iter().cloned()).collect();
        Ok(Self {
            sm: elf.sm,
            has_indirect_branches: kernel::has_indirect_branches(&elf),
            kernel_by_name: kernels.iter().enumerate().map(|(index, kernel)| (kernel.name.clone(), index)).collect(),
            kernels,
            variables: data.variables,
            constant_bank: data.constant_bank,
            function_pointers,
            stored_code_addresses: data.function_pointers,
            code,
            line_table: code::read_bank(&elf, &symbols, ".nv_debug_line_sass"),
            address_table: code::read_bank(&elf, &symbols, ".nv.constant4"),
            externals: symbols.externals,
        })
    }

    /// 90 for `sm_90` and `sm_90a`.
    pub fn sm(&self) -> u32 {
        self.sm
    }

    /// The value of `%nwarpid`, if cuvet knows the architecture.
    pub fn warps_per_multiprocessor(&self) -> Option<u32> {
        crate::arch::Architecture::of(self.sm).map(|architecture| architecture.warps_per_multiprocessor)
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernel_by_name.get(name).map(|&index| &self.kernels[index])
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    /// The whole of `c[0x3]` as it starts, but for the relocations of the variables in it.
    pub fn constant_bank(&self) -> &[u8] {
        &self.constant_bank
    }

    /// [`Variable::initial`] with its relocations applied, given each variable's generic address by index.
    pub fn initial_value(&self, variable: &Variable, address_of: impl Fn(usize) -> u64) -> Vec<u8> {
        let mut bytes = variable.initial.clone();
        for relocation in &variable.relocations {
            let address = match self.variables.get(relocation.target).map(|target| target.space) {
                Some(VariableSpace::Constant { bank_offset }) if !relocation.generic => bank_offset.into(),
                _ => address_of(relocation.target),
            };
            put_u64(&mut bytes, relocation.offset, address.wrapping_add_signed(relocation.addend));
        }
        bytes
    }

    /// The value that a pointer to this function has in the cubin's code and data, which every level must use.
    /// `None` if no kernel can call it through a pointer.
    pub fn function_pointer(&self, name: &str) -> Option<u64> {
        self.function_pointers.get(name).copied()
    }

    /// Every name for which [`Cubin::function_pointer`] has a value, in no order.
    pub fn function_pointers(&self) -> impl Iterator<Item = (&str, u64)> {
        self.function_pointers.iter().map(|(name, &value)| (name.as_str(), value))
    }

    /// Empty unless the cubin was built with `-lineinfo`.
    pub fn ptx_lines(&self) -> Result<PtxLines, ReadError> {
        PtxLines::read(&self.line_table, self.code.iter().map(|section| (section.name.clone(), section.address)))
    }

    /// Whether `kernel` and all that it may call have the same machine code here and in `other`.
    pub fn has_same_code(&self, other: &Self, kernel: &str) -> bool {
        self.has_code_like(other, kernel, |ours, theirs| ours == theirs)
    }

    /// The same but for the scoreboards, which is enough for one's line table to serve for both.
    pub fn has_same_instructions(&self, other: &Self, kernel: &str) -> bool {
        fn bare(code: &[u8]) -> impl Iterator<Item = [u8; 16]> {
            code.as_chunks().0.iter().map(|&encoding| Control::default().encode(encoding))
        }
        self.has_code_like(other, kernel, |ours, theirs| bare(ours).eq(bare(theirs)))
    }

    fn has_code_like(&self, other: &Self, kernel: &str, is_like: impl Fn(&[u8], &[u8]) -> bool) -> bool {
        let (ours, theirs) = (self.reachable_code(kernel), other.reachable_code(kernel));
        !ours.is_empty()
            && ours.len() == theirs.len()
            && ours.iter().all(|a| theirs.iter().any(|b| a.name == b.name && is_like(&a.code.bytes, &b.code.bytes)))
    }

    /// The function, and the offset in it, that the position of an origin in `kernel`'s program stands for.
    pub fn locate<'a>(&'a self, kernel: &'a str, position: u32) -> (&'a str, u32) {
        self.code_at(position.into()).map_or((kernel, position), |code| (&code.name, position - code.address as u32))
    }

    /// The kernel that a launch from device code names by this pointer.
    pub fn kernel_at(&self, pointer: u64) -> Option<&Kernel> {
        self.kernel(&self.code_at(pointer).filter(|section| section.address == pointer)?.name)
    }

    /// Whether any of its code calls the device runtime.
    pub fn calls_device_runtime(&self) -> bool {
        self.externals.iter().any(|(name, _)| cuvet_ir::is_device_runtime(name))
    }

    /// Those for nvdisasm. Its dataflow analysis takes a third of its time, and only the targets of `BRX` need it.
    pub fn disassembler_flags(&self) -> &'static [&'static str] {
        if self.has_indirect_branches { &["-c"] } else { &["-c", "--no-dataflow"] }
    }

    /// If the device runtime's own code is linked in, the indices in the symbol table of the other functions that
    /// `kernel` can reach. Nothing else may then be disassembled.
    pub fn symbols_to_disassemble(&self, kernel: &str) -> Option<Vec<usize>> {
        let is_runtimes = |section: &CodeSection| self.externals.iter().any(|(name, _)| *name == section.name);
        let reachable = || self.reachable_code(kernel).into_iter().filter_map(|section| section.symbol).collect();
        (self.code.iter().any(is_runtimes) || self.code.len() > MAX_WHOLE_SECTIONS).then(reachable)
    }

    pub(crate) fn externals(&self) -> &[(String, u64)] {
        &self.externals
    }

    pub(crate) fn address_table(&self) -> &Patched {
        &self.address_table
    }

    fn code_at(&self, address: u64) -> Option<&CodeSection> {
        let after = self.code.partition_point(|section| section.address <= address);
        self.code[..after].last().filter(|section| section.contains(address))
    }

    /// The kernel's own section, then each function that it names or whose address the module takes.
    pub(crate) fn reachable_code(&self, kernel: &str) -> Vec<&CodeSection> {
        let mut found: Vec<&CodeSection> = self.code.iter().filter(|section| section.name == kernel).take(1).collect();
        let mut pending = self.stored_code_addresses.clone();
        let mut scanned = 0;
        while scanned < found.len() {
            let patches = found[scanned].code.patches.iter();
            pending
                .extend(patches.filter_map(|patch| if let Target::Code(to) = patch.target { Some(to) } else { None }));
            for section in pending.drain(..).filter_map(|address| self.code_at(address)) {
                if self.kernel(&section.name).is_none() && found.iter().all(|known| known.address != section.address) {
                    found.push(section);
                }
            }
            scanned += 1;
        }
        found
    }
}
