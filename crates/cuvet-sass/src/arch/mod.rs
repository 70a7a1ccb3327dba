//! What differs between GPU generations, as data.

mod slots;

use std::ops::Range;

use cuvet_ir::{Axis, Special};

/// A word that the driver puts in `c[0x0]` below the parameters, or that a special register holds.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Slot {
    Fixed(u32),
    Special(Special),
    /// The low (0) or high (1) word of the generic address of `c[0x3]`.
    ConstantWindow(usize),
    /// The low or high word of the generic address at which the parameters end.
    ParameterEnd(usize),
    /// An `f32` just large enough that a block's index times it truncates to its cluster's.
    ClusterDimReciprocal(Axis),
    /// The lanes below this one, this one, and those above it: each included or not.
    LaneMask {
        below: bool,
        own: bool,
        above: bool,
    },
    /// The warp's number in bits 8 to 14, and the lane in bits 0 to 4.
    VirtualId,
    /// The warps that a multiprocessor holds, in bits 8 to 15.
    VirtualConfiguration,
    /// The low or high word of the generic address of `c[0x0]`.
    LaunchBankWindow(usize),
    /// The offset in `c[0x0]` at which the parameters end.
    ParameterEndOffset,
    /// This far into the reserved shared memory, where that follows the kernel's own.
    AfterShared(u32),
}

type Slots = &'static [(u32, Slot)];

/// The shared memory that CUDA keeps for itself, from sm_80 on.
pub const RESERVED_SHARED: u32 = 0x400;

pub(crate) struct Architecture {
    sm: u32,
    pub(crate) warps_per_multiprocessor: u32,
    /// Each by offset in `c[0x0]`.
    slots: &'static [Slots],
    /// The slots that ptxas indexes by `SR_CgaSize`.
    pub(crate) indexed_slots: Range<i32>,
    special_registers: &'static [(&'static str, Slot)],
}

const TURING: Architecture = Architecture {
    sm: 75,
    warps_per_multiprocessor: 32,
    slots: &[slots::BEFORE_SM_100, slots::BEFORE_SM_90, slots::SM_75],
    indexed_slots: 0..0,
    special_registers: &[],
};
const AMPERE: Architecture = Architecture {
    sm: 80,
    warps_per_multiprocessor: 64,
    slots: &[slots::BEFORE_SM_100, slots::BEFORE_SM_90, slots::SM_80],
    special_registers: &[("SR_SMEMSZ", Slot::AfterShared(RESERVED_SHARED))],
    ..TURING
};
const HOPPER: Architecture =
    Architecture { sm: 90, slots: &[slots::BEFORE_SM_100, slots::SM_90], special_registers: &[], ..AMPERE };
const BLACKWELL: Architecture =
    Architecture { sm: 100, slots: &[slots::SM_100], indexed_slots: 0x250..0x2d0, ..HOPPER };

const ARCHITECTURES: &[Architecture] = &[
    TURING,
    AMPERE,
    Architecture { sm: 86, warps_per_multiprocessor: 48, ..AMPERE },
    Architecture { sm: 89, warps_per_multiprocessor: 48, ..AMPERE },
    HOPPER,
    BLACKWELL,
    Architecture { sm: 103, ..BLACKWELL },
    Architecture { sm: 120, warps_per_multiprocessor: 48, ..BLACKWELL },
];

impl Architecture {
    pub(crate) fn of(sm: u32) -> Option<&'static Self> {
        ARCHITECTURES.iter().find(|architecture| architecture.sm == sm)
    }

    pub(crate) fn slot(&self, offset: u32) -> Option<Slot> {
        self.slots.iter().copied().flatten().find(|&&(known, _)| known == offset).map(|&(_, slot)| slot)
    }

    pub(crate) fn special_register(&self, name: &str) -> Option<Slot> {
        let mut all = self.special_registers.iter().chain(slots::SPECIAL_REGISTERS);
        all.find(|&&(known, _)| known == name).map(|&(_, slot)| slot)
    }
}
