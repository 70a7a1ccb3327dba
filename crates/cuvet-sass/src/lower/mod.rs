//! Lowers a kernel's SASS to the IR.
//!
//! SASS has no call stack and one set of registers, so a kernel and all that it calls become one IR function, in
//! which calls and returns are jumps.

mod algebra;
mod banks;
mod context;
mod families;
mod layout;
mod operands;
mod registers;
mod table;

use cuvet_ir::Program;

use self::banks::Banks;
use self::context::Lowering;
use self::layout::Layout;
pub use self::table::supported_opcodes;
use crate::arch::Architecture;
use crate::{Cubin, Disassembly};

/// Where a module's data lies in device memory.
#[derive(Debug, Clone, Copy)]
pub struct Addresses<'a> {
    /// The generic address of each of [`Cubin::variables`], in order.
    pub variables: &'a [u64],
    /// The generic address of the copy of [`Cubin::constant_bank`].
    pub constant_bank: u64,
}

/// Why a kernel cannot be lowered at all. An instruction that cuvet lacks is not such a reason: it becomes
/// [`cuvet_ir::Op::Unsupported`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LowerError {
    #[error("cuvet does not support the SASS of sm_{0}")]
    UnsupportedArchitecture(u32),
    #[error("the cubin has no code for a kernel named `{0}`")]
    NoSuchKernel(String),
    #[error("the disassembly of `{0}` is missing or does not match the cubin")]
    WrongDisassembly(String),
    #[error("the cubin has {expected} variables, but {given} addresses were given")]
    WrongAddressCount { expected: usize, given: usize },
}

/// What cuvet does not know about an instruction.
#[derive(Debug)]
struct Unknown(String);

type Outcome<T = ()> = Result<T, Unknown>;

fn unknown<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Unknown(what.into()))
}

/// Each origin's position is the instruction's offset in the kernel. In a separately linked function it is a code
/// address instead; [`Cubin::locate`] reads both.
pub fn lower(
    cubin: &Cubin,
    disassembly: &Disassembly,
    kernel: &str,
    addresses: Addresses,
) -> Result<Program, LowerError> {
    let architecture = Architecture::of(cubin.sm()).ok_or(LowerError::UnsupportedArchitecture(cubin.sm()))?;
    let sections = cubin.reachable_code(kernel);
    let attributes =
        cubin.kernel(kernel).filter(|_| !sections.is_empty()).ok_or_else(|| LowerError::NoSuchKernel(kernel.into()))?;
    let (expected, given) = (cubin.variables().len(), addresses.variables.len());
    if expected != given {
        return Err(LowerError::WrongAddressCount { expected, given });
    }
    let layout = Layout::new(cubin, disassembly, sections)?;
    let banks = Banks::new(cubin, architecture, attributes, addresses);
    let (function, banks) = Lowering::new(kernel, &layout, banks).run();
    Ok(Program {
        functions: vec![function],
        static_shared_end: banks.static_shared_end(),
        constant_bank: addresses.constant_bank
            ..addresses.constant_bank.saturating_add(cubin.constant_bank().len() as u64),
        tables: banks.into_tables(),
        ..Program::default()
    })
}
