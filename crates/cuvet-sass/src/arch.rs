//! What differs between GPU generations, as data.

use cuvet_ir::Axis::{X, Y, Z};
use cuvet_ir::address_map::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, STACK_TOP};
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
}

pub(crate) struct Architecture {
    pub(crate) sm: u32,
    /// By offset in `c[0x0]`.
    pub(crate) slots: &'static [(u32, Slot)],
    pub(crate) special_registers: &'static [(&'static str, Slot)],
}

impl Architecture {
    pub(crate) fn of(sm: u32) -> Option<&'static Self> {
        ARCHITECTURES.iter().find(|architecture| architecture.sm == sm)
    }
}

pub(crate) const ARCHITECTURES: &[Architecture] =
    &[Architecture { sm: 90, slots: SM_90_SLOTS, special_registers: SPECIAL_REGISTERS }];

const fn low(address: u64) -> Slot {
    Slot::Fixed(address as u32)
}

const fn high(address: u64) -> Slot {
    Slot::Fixed((address >> 32) as u32)
}

const SM_90_SLOTS: &[(u32, Slot)] = &[
    (0x0, Slot::Special(Special::BlockDim(X))),
    (0x4, Slot::Special(Special::BlockDim(Y))),
    (0x8, Slot::Special(Special::BlockDim(Z))),
    (0xc, Slot::Special(Special::GridDim(X))),
    (0x10, Slot::Special(Special::GridDim(Y))),
    (0x14, Slot::Special(Special::GridDim(Z))),
    (0x18, low(SHARED_WINDOW)),
    (0x1c, high(SHARED_WINDOW)),
    (0x20, low(LOCAL_WINDOW)),
    (0x24, high(LOCAL_WINDOW)),
    (0x28, Slot::Fixed(STACK_TOP)),
    (0x2c, Slot::Special(Special::DynamicSharedSize)),
    (0x30, Slot::Special(Special::GridId)),
    (0x34, Slot::Fixed(0)),
    // %envreg1 and %envreg2
    (0x44, Slot::Special(Special::GridWorkspaceHigh)),
    (0x48, Slot::Special(Special::GridWorkspaceLow)),
    // %reserved_smem_offset_end and %reserved_smem_offset_1, where cooperative groups keep their scratch space.
    (0x68, Slot::Fixed(0x120)),
    (0x6c, Slot::Fixed(0)),
    (0xd0, Slot::ConstantWindow(0)),
    (0xd4, Slot::ConstantWindow(1)),
    (0x10c, Slot::Special(Special::SmCount)),
    (0x140, Slot::Special(Special::IsExplicitCluster)),
    (0x144, Slot::Special(Special::ClusterDim(X))),
    (0x148, Slot::Special(Special::ClusterDim(Y))),
    (0x14c, Slot::Special(Special::ClusterDim(Z))),
    (0x150, Slot::ClusterDimReciprocal(X)),
    (0x154, Slot::ClusterDimReciprocal(Y)),
    (0x158, Slot::ClusterDimReciprocal(Z)),
    (0x15c, Slot::Special(Special::ClusterCount(X))),
    (0x160, Slot::Special(Special::ClusterCount(Y))),
    (0x164, Slot::Special(Special::ClusterCount(Z))),
    (0x188, Slot::Special(Special::ClusterSize)),
    // Picks the scope of the fence that `fence.proxy.alias` becomes. Either is right here.
    (0x18c, Slot::Fixed(0)),
    (0x198, low(PARAM_WINDOW)),
    (0x19c, high(PARAM_WINDOW)),
    (0x1a0, Slot::ParameterEnd(0)),
    (0x1a4, Slot::ParameterEnd(1)),
    // The memory descriptor, which only steers the caches.
    (0x208, Slot::Fixed(0)),
    (0x20c, Slot::Fixed(0)),
];

const SPECIAL_REGISTERS: &[(&str, Slot)] = &[
    ("SRZ", Slot::Fixed(0)),
    ("SR_TID.X", Slot::Special(Special::ThreadId(X))),
    ("SR_TID.Y", Slot::Special(Special::ThreadId(Y))),
    ("SR_TID.Z", Slot::Special(Special::ThreadId(Z))),
    ("SR_CTAID.X", Slot::Special(Special::BlockId(X))),
    ("SR_CTAID.Y", Slot::Special(Special::BlockId(Y))),
    ("SR_CTAID.Z", Slot::Special(Special::BlockId(Z))),
    ("SR_CgaCtaId", Slot::Special(Special::ClusterRank)),
    ("SR_LANEID", Slot::Special(Special::LaneId)),
    ("SR_EQMASK", Slot::LaneMask { below: false, own: true, above: false }),
    ("SR_LTMASK", Slot::LaneMask { below: true, own: false, above: false }),
    ("SR_LEMASK", Slot::LaneMask { below: true, own: true, above: false }),
    ("SR_GTMASK", Slot::LaneMask { below: false, own: false, above: true }),
    ("SR_GEMASK", Slot::LaneMask { below: false, own: true, above: true }),
    ("SR_VIRTID", Slot::VirtualId),
    // Bits 8 to 15 are %nwarpid.
    ("SR_VIRTCFG", Slot::Fixed(64 << 8)),
    ("SR_VIRTUALSMID", Slot::Special(Special::SmId)),
    ("SR_SWINLO", low(SHARED_WINDOW)),
    ("SR_SWINHI", high(SHARED_WINDOW)),
    // The lowest address that the stack may reach. The engine enforces the limit itself.
    ("SR_LMEMHIOFF", Slot::Fixed(0)),
    ("SR_CLOCKLO", Slot::Special(Special::ClockLow)),
    ("SR_CLOCKHI", Slot::Special(Special::ClockHigh)),
    ("SR_GLOBALTIMERLO", Slot::Special(Special::ClockLow)),
    ("SR_GLOBALTIMERHI", Slot::Special(Special::ClockHigh)),
];
