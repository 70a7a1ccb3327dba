//! The instruction set that PTX and SASS lower to.
//!
//! Every register holds one 32-bit word for each thread. A 64-bit value is two registers, low word first; a
//! predicate is a word that is 0 or 1; a narrower value sits in the low bits. Each operation has one meaning, and
//! for [`Pure`] and [`WarpOp`] that meaning is a function in this crate.

mod access;
pub mod address_map;
mod approximate;
mod attributes;
mod builder;
pub mod bulk;
mod device_runtime;
mod dim;
pub mod float;
mod grid_sync;
pub mod matrix;
mod op;
mod operand;
mod program;
pub mod pure;
mod recipes;
mod special;
pub mod texture;
mod tidy;
mod verify;
mod warp;

pub use access::{Access, Agent, AtomicAction, Order, Proxy, Scope, Space, Update};
pub use attributes::{Attributes, InstrClass};
pub use builder::Builder;
pub use device_runtime::{NullStream, ParameterShape, RuntimeCall, is_device_runtime};
pub use dim::{Axis, Dim3, ThreadId};
pub use grid_sync::GridCall;
pub use op::{AsyncOp, BarrierKind, Callee, Convergence, GridDependency, Op, Queue, SystemCall};
pub use operand::{Guard, Pair, Reg, Sources, Src};
pub use program::{
    Function, FunctionId, Instr, Label, Object, ObjectUse, Origin, Program, SourceLine, ValueKind, Variable,
    VariableRole,
};
pub use pure::Pure;
pub use recipes::Number;
pub use special::Special;
pub use verify::{VerifyError, Violation, verify, verify_optimized};
pub use warp::{Reduction, ShuffleMode, WARP_SIZE, Warp, WarpOp, lanes_of};
