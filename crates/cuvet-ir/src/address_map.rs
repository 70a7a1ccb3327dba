//! Where things lie in the device's address space. Every level and the guest process agree on these numbers.

use std::ops::Range;

/// Everything below. The guest maps nothing of its own here, so a device pointer faults on the host.
pub const RESERVED: Range<u64> = 0x2000_0000_0000..0x3500_0000_0000;
/// `cudaMalloc` and module variables.
pub const DEVICE: Range<u64> = 0x2000_0000_0000..0x3000_0000_0000;
/// Pinned and managed memory, which the guest maps at the same address.
pub const HOST_VISIBLE: Range<u64> = 0x3000_0000_0000..0x3200_0000_0000;
/// The generic address of shared address 0. Each window is 4 GiB long.
pub const SHARED_WINDOW: u64 = 0x3200_0000_0000;
/// The generic address of local address 0.
pub const LOCAL_WINDOW: u64 = 0x3201_0000_0000;
/// The generic address of the first kernel parameter.
pub const PARAM_WINDOW: u64 = 0x3202_0000_0000;
/// `malloc` in device code.
pub const HEAP: Range<u64> = 0x3300_0000_0000..0x3400_0000_0000;
/// Storage that the program never sees, such as the variables that only a side build has.
pub const PRIVATE: Range<u64> = 0x3400_0000_0000..0x3500_0000_0000;

/// The local address just above a thread's stack, which grows down.
pub const STACK_TOP: u32 = 0x00ff_fdc0;
/// A shared address holds the owning block's rank in its cluster from this bit up.
pub const CLUSTER_RANK_SHIFT: u32 = 24;

/// The start of the 4 GiB that hold `address`, which may be one of the windows.
#[inline]
pub const fn window_of(address: u64) -> u64 {
    address >> 32 << 32
}

/// Whether a generic address is in the shared window.
#[inline]
pub fn is_shared(address: u64) -> bool {
    address >> 32 == SHARED_WINDOW >> 32
}
