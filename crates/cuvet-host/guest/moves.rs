//! Carries out a plain `mov` to or from a closed page, through the memory file.
//!
//! That costs one signal, where a single step costs two and changes the page's protection twice. It knows only the moves
//! that compilers emit for scalars. Any other instruction is left to be stepped.

use crate::connection::memory_file;
use crate::faults::{Context, INSTRUCTION_POINTER};
use crate::protocol::syscall;

const SYS_PREAD: u64 = 17;
const SYS_PWRITE: u64 = 18;
/// Where `ucontext_t` has each register, in words, in the order of their encodings.
const REGISTERS: [usize; 16] = [18, 19, 17, 16, 20, 15, 14, 13, 5, 6, 7, 8, 9, 10, 11, 12];
/// Where it points to the `fxsave` area, and where that has `xmm0`.
pub(crate) const FLOAT_STATE: usize = 28;
const XMM0: u64 = 160;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Move {
    Load,
    Store,
    StoreImmediate,
    LoadFloat,
    StoreFloat,
}

struct Code(*const u8);

impl Code {
    fn next(&mut self) -> u8 {
        // SAFETY: the processor has decoded this instruction, and no byte past its end is read.
        unsafe {
            self.0 = self.0.add(1);
            self.0.sub(1).read()
        }
    }

    fn next_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> Option<u8> {
        is_wanted(Code(self.0).next()).then(|| self.next())
    }

    /// Passes the memory operand, and gives the number in the `reg` field.
    fn operands(&mut self) -> usize {
        let byte = self.next();
        let base = if byte & 7 == 4 { self.next() & 7 } else { byte & 7 };
        self.0 = self.0.wrapping_add(match byte >> 6 {
            0 if base != 5 => 0,
            1 => 1,
            _ => 4,
        });
        usize::from(byte >> 3 & 7)
    }
}

/// `None`, with nothing done, unless the instruction is such a move of at most `room` bytes from `address` on.
pub(crate) fn emulate(context: &mut Context, address: u64, room: u64) -> Option<()> {
    let mut code = Code(context[INSTRUCTION_POINTER] as *const u8);
    let prefix = code.next_if(|byte| matches!(byte, 0xf2 | 0xf3));
    let rex = code.next_if(|byte| byte >> 4 == 4).unwrap_or(0);
    let word = if rex & 8 == 0 { 4 } else { 8 };
    let is_escaped = code.next_if(|byte| byte == 0x0f).is_some();
    let (kind, bytes) = match (prefix, is_escaped, code.next()) {
        (None, false, 0x88) => (Move::Store, 1),
        (None, false, 0x89) => (Move::Store, word),
        (None, false, 0x8b) => (Move::Load, word),
        (None, false, 0xc6) => (Move::StoreImmediate, 1),
        (None, false, 0xc7) => (Move::StoreImmediate, word),
        (None, true, 0xb6) => (Move::Load, 1),
        (None, true, 0xb7) => (Move::Load, 2),
        (Some(prefix), true, 0x10) => (Move::LoadFloat, if prefix == 0xf3 { 4 } else { 8 }),
        (Some(prefix), true, 0x11) => (Move::StoreFloat, if prefix == 0xf3 { 4 } else { 8 }),
        _ => return None,
    };
    let register = code.operands() | usize::from(rex & 4) << 1;
    // Without a REX prefix, these name the second byte of another register.
    if bytes > room || (kind == Move::Store && bytes == 1 && rex == 0 && register >= 4) {
        return None;
    }
    let float = (context[FLOAT_STATE] + XMM0 + 16 * register as u64) as *mut [u64; 2];
    let mut value = match kind {
        Move::Store => context[REGISTERS[register]],
        Move::StoreImmediate => {
            let immediate = core::array::from_fn(|index| if (index as u64) < bytes { code.next() } else { 0 });
            i64::from(i32::from_le_bytes(immediate)) as u64
        }
        // SAFETY: the kernel has saved the registers there.
        Move::StoreFloat => unsafe { (*float)[0] },
        Move::Load | Move::LoadFloat => 0,
    };
    let call = if matches!(kind, Move::Load | Move::LoadFloat) { SYS_PREAD } else { SYS_PWRITE };
    // SAFETY: the value has room for the bytes.
    if unsafe { syscall([call, memory_file(), &raw mut value as u64, bytes, address, 0, 0]) } != bytes as i64 {
        return None;
    }
    match kind {
        Move::Load => context[REGISTERS[register]] = value,
        // SAFETY: the kernel restores the registers from there.
        Move::LoadFloat => unsafe { *float = [value, 0] },
        _ => {}
    }
    context[INSTRUCTION_POINTER] = code.0 as u64;
    Some(())
}
