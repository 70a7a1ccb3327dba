//! What the driver puts in `c[0x0]`, and the special registers. Each slot is where ptxas reads the PTX register of
//! that meaning.

use cuvet_ir::Axis::{X, Y, Z};
use cuvet_ir::Special;
use cuvet_ir::address_map::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, STACK_TOP};

use super::{RESERVED_SHARED, Slot, Slots};

const fn low(address: u64) -> Slot {
    Slot::Fixed(address as u32)
}

const fn high(address: u64) -> Slot {
    Slot::Fixed((address >> 32) as u32)
}

pub(super) const BEFORE_SM_100: Slots = &[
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
    (0x10c, Slot::Special(Special::SmCount)),
];

pub(super) const BEFORE_SM_90: Slots = &[
    (0x40, Slot::LaunchBankWindow(0)),
    (0x44, Slot::LaunchBankWindow(1)),
    (0x50, Slot::ConstantWindow(0)),
    (0x54, Slot::ConstantWindow(1)),
    // %envreg1 and %envreg2
    (0x8c, Slot::Special(Special::GridWorkspaceHigh)),
    (0x90, Slot::Special(Special::GridWorkspaceLow)),
];

pub(super) const SM_75: Slots = &[(0x114, Slot::ParameterEndOffset)];

pub(super) const SM_80: Slots = &[
    (0x114, Slot::Fixed(RESERVED_SHARED)),
    // The memory descriptor, which only steers the caches.
    (0x118, Slot::Fixed(0)),
    (0x11c, Slot::Fixed(0)),
    // %reserved_smem_offset_end and %reserved_smem_offset_1, where cooperative groups keep their scratch space.
    (0x120, Slot::AfterShared(0x120)),
    (0x124, Slot::AfterShared(0)),
    // Picks the scope of the fence that `fence.proxy.alias` becomes. Either is right here.
    (0x128, Slot::Fixed(0)),
    (0x12c, Slot::ParameterEndOffset),
];

pub(super) const SM_90: Slots = &[
    // %envreg1 and %envreg2
    (0x44, Slot::Special(Special::GridWorkspaceHigh)),
    (0x48, Slot::Special(Special::GridWorkspaceLow)),
    // %reserved_smem_offset_end and %reserved_smem_offset_1, where cooperative groups keep their scratch space.
    (0x68, Slot::Fixed(0x120)),
    (0x6c, Slot::Fixed(0)),
    (0xd0, Slot::ConstantWindow(0)),
    (0xd4, Slot::ConstantWindow(1)),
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

pub(super) const SM_100: Slots = &[
    (0x120, Slot::ConstantWindow(0)),
    (0x124, Slot::ConstantWindow(1)),
    (0x140, Slot::Special(Special::GridId)),
    (0x144, Slot::Fixed(0)),
    // %envreg1 and %envreg2
    (0x254, Slot::Special(Special::GridWorkspaceHigh)),
    (0x258, Slot::Special(Special::GridWorkspaceLow)),
    // %reserved_smem_offset_end and %reserved_smem_offset_1, where cooperative groups keep their scratch space.
    (0x278, Slot::Fixed(0x120)),
    (0x27c, Slot::Fixed(0)),
    (0x2a0, Slot::Special(Special::ClusterDim(X))),
    (0x2a4, Slot::Special(Special::ClusterDim(Y))),
    (0x2a8, Slot::Special(Special::ClusterDim(Z))),
    (0x2ac, Slot::Special(Special::DynamicSharedSize)),
    (0x2b0, Slot::ClusterDimReciprocal(X)),
    (0x2b4, Slot::ClusterDimReciprocal(Y)),
    (0x2b8, Slot::ClusterDimReciprocal(Z)),
    (0x2c0, Slot::Special(Special::ClusterCount(X))),
    (0x2c4, Slot::Special(Special::ClusterCount(Y))),
    (0x2c8, Slot::Special(Special::ClusterCount(Z))),
    (0x2cc, Slot::Special(Special::ClusterSize)),
    (0x2d0, Slot::Special(Special::SmCount)),
    // Picks the scope of the fence that `fence.proxy.alias` becomes. Either is right here.
    (0x2d8, Slot::Fixed(0)),
    (0x2f8, low(LOCAL_WINDOW)),
    (0x2fc, high(LOCAL_WINDOW)),
    (0x348, low(PARAM_WINDOW)),
    (0x34c, high(PARAM_WINDOW)),
    (0x350, Slot::ParameterEnd(0)),
    (0x354, Slot::ParameterEnd(1)),
    // The memory descriptor, which only steers the caches.
    (0x358, Slot::Fixed(0)),
    (0x35c, Slot::Fixed(0)),
    (0x360, Slot::Special(Special::BlockDim(X))),
    (0x364, Slot::Special(Special::BlockDim(Y))),
    (0x368, Slot::Special(Special::BlockDim(Z))),
    (0x36c, Slot::Special(Special::IsExplicitCluster)),
    (0x370, Slot::Special(Special::GridDim(X))),
    (0x374, Slot::Special(Special::GridDim(Y))),
    (0x378, Slot::Special(Special::GridDim(Z))),
    (0x37c, Slot::Fixed(STACK_TOP)),
];

pub(super) const SPECIAL_REGISTERS: &[(&str, Slot)] = &[
    ("SRZ", Slot::Fixed(0)),
    ("SR_TID.X", Slot::Special(Special::ThreadId(X))),
    ("SR_TID.Y", Slot::Special(Special::ThreadId(Y))),
    ("SR_TID.Z", Slot::Special(Special::ThreadId(Z))),
    ("SR_CTAID.X", Slot::Special(Special::BlockId(X))),
    ("SR_CTAID.Y", Slot::Special(Special::BlockId(Y))),
    ("SR_CTAID.Z", Slot::Special(Special::BlockId(Z))),
    ("SR_CgaCtaId", Slot::Special(Special::ClusterRank)),
    // Which of a launch's two cluster sizes the block has. Here it is always the first.
    ("SR_CgaSize", Slot::Fixed(0)),
    ("SR_LANEID", Slot::Special(Special::LaneId)),
    ("SR_EQMASK", Slot::LaneMask { below: false, own: true, above: false }),
    ("SR_LTMASK", Slot::LaneMask { below: true, own: false, above: false }),
    ("SR_LEMASK", Slot::LaneMask { below: true, own: true, above: false }),
    ("SR_GTMASK", Slot::LaneMask { below: false, own: false, above: true }),
    ("SR_GEMASK", Slot::LaneMask { below: false, own: true, above: true }),
    ("SR_VIRTID", Slot::VirtualId),
    ("SR_VIRTCFG", Slot::VirtualConfiguration),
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
