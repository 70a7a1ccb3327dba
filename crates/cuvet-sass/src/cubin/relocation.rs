//! The kinds of relocation that linked cubins have, by their ELF numbers.

/// A 64-bit address within the target's own state space.
pub(crate) const ADDRESS: u32 = 2;
pub(crate) const GENERIC_ADDRESS: u32 = 4;
pub(crate) const FUNCTION_POINTER: u32 = 0x66;
/// What a launch from the device names a kernel by. The device runtime has tables of them.
pub(crate) const KERNEL_HANDLE: u32 = 0x23;
/// Those that fill eight bytes of data.
pub(crate) const WHOLE_ADDRESS: [u32; 3] = [ADDRESS, GENERIC_ADDRESS, FUNCTION_POINTER];

/// An instruction's immediate: `32@lo(symbol)`.
pub(crate) const LOW_WORD: u32 = 0x38;
pub(crate) const HIGH_WORD: u32 = 0x39;
/// The same two for a kernel's handle: `32@lo(fun@fdesc(kernel))`.
pub(crate) const HANDLE_LOW_WORD: u32 = 0x3e;
pub(crate) const HANDLE_HIGH_WORD: u32 = 0x3f;
/// The target of `CALL.ABS`, before sm_90 and from it on.
pub(crate) const CALL_TARGETS: [u32; 2] = [0x3a, 0x4b];
