//! Lowers a kernel's PTX, with every function that it can reach, to the IR.
//!
//! A device function takes the stack pointer as a hidden first argument, followed by the words of its parameters.
//! A register narrower than a word keeps zeros above its value. A `.const` address is the variable's generic one.

mod attributes;
mod blocks;
mod context;
mod families;
mod frame;
mod function;
mod lifetimes;
mod link;
mod operands;
mod order;
mod place;
mod scopes;
mod shared;
mod special;
mod table;

use cuvet_ir::{FunctionId, Program};

use self::link::Link;
pub use self::special::supported_special_registers;
pub use self::table::supported_instructions;
use crate::{Module, SyntaxError};

/// Where things lie. A thread that needs an address that is `None` stops as unsupported.
pub trait Symbols {
    /// The generic address of a global, managed or constant variable. `module` is the index of the module that
    /// defines it: internal names such as `$str` repeat between modules.
    fn variable(&self, module: usize, name: &str) -> Option<u64>;

    /// The value of a pointer to a device function.
    fn function_pointer(&self, name: &str) -> Option<u64>;

    /// The shared address of a static shared variable. The others are laid out after these, in ptxas's order.
    fn shared_offset(&self, _name: &str) -> Option<u32> {
        None
    }

    /// The shared address of `extern __shared__` arrays. They move up if the static variables need the room.
    fn dynamic_shared_start(&self) -> Option<u32> {
        None
    }

    /// The bytes at the start of shared memory that hold no variable; by default as on sm_90.
    fn reserved_shared(&self) -> u32 {
        0x400
    }

    /// The value of `%nwarpid`; by default as on sm_90.
    fn warps_per_multiprocessor(&self) -> u32 {
        64
    }

    /// Where the kernel's parameters start in the constant bank; by default as on sm_90.
    fn parameter_base(&self) -> u32 {
        crate::kernel::PARAMETER_BASE
    }

    /// The local address at which the kernel's frame ends; a multiple of 16.
    fn stack_top(&self) -> u32 {
        cuvet_ir::address_map::STACK_TOP
    }
}

/// Why a kernel cannot be lowered at all. An instruction that cuvet lacks is not such a reason: it becomes
/// [`cuvet_ir::Op::Unsupported`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LowerError {
    #[error("the PTX has no kernel named `{0}`")]
    NoSuchKernel(String),
    #[error("{error}")]
    Syntax { module: usize, error: SyntaxError },
    #[error("`{function}` needs more {memory} memory than a GPU can address")]
    TooLarge { function: String, memory: &'static str },
}

/// What cuvet does not know about an instruction.
#[derive(Debug)]
struct Unknown(String);

type Outcome<T = ()> = Result<T, Unknown>;

fn unknown<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Unknown(what.into()))
}

/// `modules` are linked as `-rdc` links them. Each origin's position is a line of the module that defines its
/// function.
pub fn lower(modules: &[&Module], kernel: &str, symbols: &dyn Symbols) -> Result<Program, LowerError> {
    let link = Link::new(modules, kernel, symbols)?;
    let functions = link.units.iter().map(|unit| function::lower(&link, unit)).collect::<Result<_, _>>()?;
    let pointer = |&id: &FunctionId| Some((symbols.function_pointer(&link.units[id.0 as usize].signature.name)?, id));
    Ok(Program {
        functions,
        function_pointers: link.indirect_targets.iter().filter_map(pointer).collect(),
        static_shared_end: link.shared.dynamic_start,
        ..Program::default()
    })
}
