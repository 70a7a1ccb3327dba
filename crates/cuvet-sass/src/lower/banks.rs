//! The constant banks, the special registers, and the addresses that relocations stand for.

use cuvet_ir::address_map::PARAM_WINDOW;
use cuvet_ir::float::{Mode, Rounding};
use cuvet_ir::pure::{BitOp, ConvertOp, IntOp, Sign, SingleOp};
use cuvet_ir::{Access, Op, Sources, Space, Special, Src};

use super::context::Lowering;
use super::operands::Words;
use super::{Addresses, Outcome, unknown};
use crate::arch::{Architecture, RESERVED_SHARED, Slot};
use crate::bytes::{put_u64, slice_at};
use crate::cubin::{Patch, Patched, Target, relocation};
use crate::syntax::Address;
use crate::{Cubin, Kernel, VariableSpace};

const LAUNCH_BANK: u32 = 0;
const CODE_BANK: u32 = 2;
const USER_BANK: u32 = 3;
const ADDRESS_BANK: u32 = 4;
const SHARED_ALIGNMENT: u32 = 16;

/// A bank that never changes, with its relocations applied.
struct Table<'a> {
    source: &'a Patched,
    bytes: Vec<u8>,
    /// The patches that could not be applied.
    holes: Vec<&'a Patch>,
}

pub(super) struct Banks<'a> {
    cubin: &'a Cubin,
    architecture: &'static Architecture,
    kernel: &'a Kernel,
    addresses: Addresses<'a>,
    tables: Vec<Table<'a>>,
    uses_reserved_shared: bool,
}

impl<'a> Banks<'a> {
    pub(super) fn new(
        cubin: &'a Cubin,
        architecture: &'static Architecture,
        kernel: &'a Kernel,
        addresses: Addresses<'a>,
    ) -> Self {
        Self { cubin, architecture, kernel, addresses, tables: Vec::new(), uses_reserved_shared: false }
    }

    /// How much shared memory a block has, without the dynamic part.
    pub(super) fn static_shared_end(&self) -> u32 {
        self.kernel.dynamic_shared_start()
            + if self.uses_reserved_shared { SHARED_ALIGNMENT + RESERVED_SHARED } else { 0 }
    }

    pub(super) fn into_tables(self) -> Vec<Vec<u8>> {
        self.tables.into_iter().map(|table| table.bytes).collect()
    }

    fn value_of(&self, patch: &Patch) -> Outcome<u64> {
        let address = match &patch.target {
            Target::Code(address) => *address,
            Target::Variable(index) => match self.cubin.variables()[*index].space {
                VariableSpace::Constant { bank_offset } if patch.kind != relocation::GENERIC_ADDRESS => {
                    bank_offset.into()
                }
                _ => self.addresses.variables[*index],
            },
            Target::Undefined(name) => return unknown(format!("the symbol `{name}`")),
        };
        Ok(address.wrapping_add_signed(patch.addend))
    }

    fn table(&mut self, source: &'a Patched) -> usize {
        self.tables.iter().position(|table| std::ptr::eq(table.source, source)).unwrap_or_else(|| {
            let mut bytes = source.bytes.clone();
            let mut apply = |patch: &Patch| {
                let is_whole =
                    relocation::WHOLE_ADDRESS.contains(&patch.kind) || patch.kind == relocation::KERNEL_HANDLE;
                let value = self.value_of(patch).ok().filter(|_| is_whole)?;
                put_u64(&mut bytes, patch.offset, value)
            };
            let holes = source.patches.iter().filter(|patch| apply(patch).is_none()).collect();
            self.tables.push(Table { source, bytes, holes });
            self.tables.len() - 1
        })
    }
}

impl<'a> Lowering<'a> {
    /// Reads 1 to 16 bytes of `c[bank][address]`.
    pub(super) fn constant(&mut self, bank: u32, address: Address<'a>, bytes: u8, signed: bool) -> Outcome<Words> {
        let (index, offset) = self.short_address(address)?;
        let (space, offset) = match bank {
            LAUNCH_BANK => {
                let base = self.banks.kernel.parameter_base as i32;
                if index == Src::ZERO && (base == 0 || offset < base) {
                    return self.launch_slots(offset, bytes, signed);
                }
                if bytes == 4
                    && self.banks.architecture.indexed_slots.contains(&offset)
                    && let Some(slot) = self.banks.architecture.slot(offset as u32)
                {
                    return Ok(self.indexed_slot(slot, index, offset - base).words());
                }
                (Space::Param, offset.wrapping_sub(base))
            }
            USER_BANK => (Space::Constant, offset),
            CODE_BANK | ADDRESS_BANK => {
                // A callee with no bank of its own has its tables in the kernel's.
                let (own, kernel) = (self.section.binary, self.layout.sections[0].binary);
                let owner = if own.tables.bytes.is_empty() { kernel } else { own };
                let source = if bank == CODE_BANK { &owner.tables } else { self.banks.cubin.address_table() };
                let number = self.banks.table(source);
                let table = &self.banks.tables[number];
                let may_read = |hole: &&&Patch| index != Src::ZERO || hole.offset.abs_diff(offset as u64) < 8;
                if let Some(hole) = table.holes.iter().find(may_read) {
                    self.banks.value_of(hole)?;
                    return unknown(format!("relocation type {}", hole.kind));
                }
                let known = slice_at(&table.bytes, offset as u64, bytes.into()).filter(|_| index == Src::ZERO);
                if let Some(known) = known.filter(|_| bytes >= 4) {
                    return Ok(known.as_chunks().0.iter().map(|&word| Src::Imm(u32::from_le_bytes(word))).collect());
                }
                (u8::try_from(number).map(Space::Table).or_else(|_| unknown("over 256 constant tables"))?, offset)
            }
            _ => return unknown(format!("constant bank {bank:#x}")),
        };
        let access = Access { signed, ..Access::new(space, bytes, offset) };
        Ok(self.ir.results(Op::Load(access), access.data_words(), index))
    }

    /// Any index but zero is into an array among the parameters.
    fn indexed_slot(&mut self, slot: Slot, index: Src, from_parameters: i32) -> Src {
        let (is_parameter, value) = (self.ir.value(IntOp::NotEqual, (index, 0)).into(), self.slot(slot));
        let load = Op::Load(Access::new(Space::Param, 4, from_parameters));
        let parameter = self.only_if(is_parameter, |cx| cx.ir.results(load, 1, index)[0]);
        self.select(is_parameter, parameter, value)
    }

    fn launch_slots(&mut self, offset: i32, bytes: u8, signed: bool) -> Outcome<Words> {
        let mut words = Words::new();
        for at in (offset as u32 & !3..).step_by(4).take(usize::from(bytes).div_ceil(4)) {
            match self.banks.architecture.slot(at) {
                Some(slot) if offset >= 0 && offset % i32::from(bytes) == 0 => words.push(self.slot(slot)),
                _ => return unknown(format!("c[0x0][{offset:#x}]")),
            }
        }
        if bytes < 4 {
            let field = (words[0], 8 * (offset as u32 & 3), 8 * u32::from(bytes));
            words[0] = self.ir.value(BitOp::Extract(Sign::signed_if(signed)), field);
        }
        Ok(words)
    }

    pub(super) fn special_register(&mut self, name: &str) -> Outcome<Src> {
        match self.banks.architecture.special_register(name) {
            Some(slot) => Ok(self.slot(slot)),
            None => unknown(format!("special register {name}")),
        }
    }

    fn slot(&mut self, slot: Slot) -> Src {
        match slot {
            Slot::Fixed(value) => Src::Imm(value),
            Slot::Special(special) => self.ir.special(special),
            Slot::ConstantWindow(word) => Src::pair(self.banks.addresses.constant_bank)[word],
            Slot::ParameterEnd(word) => Src::pair(PARAM_WINDOW + u64::from(self.banks.kernel.parameter_bytes))[word],
            Slot::LaunchBankWindow(word) => Src::pair(PARAM_WINDOW - u64::from(self.banks.kernel.parameter_base))[word],
            Slot::ParameterEndOffset => Src::Imm(self.banks.kernel.parameter_base + self.banks.kernel.parameter_bytes),
            Slot::VirtualConfiguration => Src::Imm(self.banks.architecture.warps_per_multiprocessor << 8),
            Slot::AfterShared(offset) => {
                self.banks.uses_reserved_shared = true;
                let (dynamic, start) =
                    (self.ir.special(Special::DynamicSharedSize), self.banks.kernel.dynamic_shared_start());
                let beyond = self.ir.value(IntOp::Add, (dynamic, start + SHARED_ALIGNMENT - 1));
                let aligned = self.ir.value(BitOp::And, (beyond, !(SHARED_ALIGNMENT - 1)));
                self.ir.value(IntOp::Add, (aligned, offset))
            }
            Slot::ClusterDimReciprocal(axis) => {
                let blocks = self.ir.special(Special::ClusterDim(axis));
                let blocks = self.ir.value(ConvertOp::UnsignedToSingle, blocks);
                self.ir.value(SingleOp::Div(Mode::rounding(Rounding::Up)), (1f32.to_bits(), blocks))
            }
            Slot::LaneMask { below, own, above } => {
                let lane = self.ir.special(Special::LaneId);
                let from_own = (if above { !1 } else { 0 }) | u32::from(own);
                let shifted = self.ir.value(BitOp::ShiftLeft, (if below { !from_own } else { from_own }, lane));
                self.invert_if(below, shifted)
            }
            Slot::VirtualId => {
                let (warp, lane) = (self.ir.special(Special::WarpId), self.ir.special(Special::LaneId));
                self.ir.value(IntOp::ShiftAdd, (warp, 8, lane))
            }
        }
    }

    /// Takes the instruction's relocation, which must be of one of these kinds, and gives its kind and value.
    pub(super) fn take_patch(&mut self, kinds: &[u32]) -> Outcome<(u32, u64)> {
        match self.patch.take() {
            Some(patch) if kinds.contains(&patch.kind) => Ok((patch.kind, self.banks.value_of(patch)?)),
            Some(patch) => unknown(format!("relocation type {}", patch.kind)),
            None => unknown("a symbol without a relocation"),
        }
    }

    pub(super) fn relocated_immediate(&mut self) -> Outcome<Src> {
        use relocation::{HANDLE_HIGH_WORD, HANDLE_LOW_WORD, HIGH_WORD, LOW_WORD};
        let (kind, value) = self.take_patch(&[LOW_WORD, HIGH_WORD, HANDLE_LOW_WORD, HANDLE_HIGH_WORD])?;
        Ok(Src::pair(value)[usize::from([HIGH_WORD, HANDLE_HIGH_WORD].contains(&kind))])
    }
}
