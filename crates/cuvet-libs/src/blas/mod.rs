//! cuBLAS. The functions of the legacy header `cublas.h`, and cuBLASXt, are not served.

mod factor;
pub(crate) mod gemm;
mod level1;
mod level2;
mod level3;
mod rotations;
mod transfers;

use crate::handle::{self, Mode};
use crate::prelude::*;
use crate::table::Entry;

pub(crate) const MODULES: &[&[Entry]] = &[
    FUNCTIONS,
    transfers::FUNCTIONS,
    level1::FUNCTIONS,
    rotations::FUNCTIONS,
    level2::FUNCTIONS,
    gemm::FUNCTIONS,
    level3::FUNCTIONS,
    factor::FUNCTIONS,
];

functions! {
    Setup {
        "Create_v2" => handle::create,
    }
    Plain {
        "Destroy_v2" => handle::destroy,
        "GetVersion_v2" => handle::get_version_of_handle,
        "GetProperty" => handle::get_property,
        "GetCudartVersion" => handle::runtime_version,
        "GetStatusName" => |call| handle::status_text(call, true),
        "GetStatusString" => |call| handle::status_text(call, false),
        "SetStream_v2" => handle::set_stream,
        "GetStream_v2" => handle::get_stream,
        "SetPointerMode_v2" => |call| handle::set_mode(call, Mode::Pointer, |mode| mode < 2),
        "GetPointerMode_v2" => |call| handle::get_mode(call, Mode::Pointer, 0),
        "SetMathMode" => |call| handle::set_mode(call, Mode::Math, |mode| matches!(mode & !16, 0..=4 | 8 | 12)),
        "GetMathMode" => |call| handle::get_mode(call, Mode::Math, 0),
        "SetAtomicsMode" => |call| handle::set_mode(call, Mode::Atomics, |mode| mode < 2),
        "GetAtomicsMode" => |call| handle::get_mode(call, Mode::Atomics, 0),
        "SetSmCountTarget" => |call| handle::set_mode(call, Mode::SmCount, |count| count as i32 >= 0),
        "GetSmCountTarget" => |call| handle::get_mode(call, Mode::SmCount, 0),
        "SetEmulationStrategy" => |call| handle::set_mode(call, Mode::Emulation, |strategy| strategy < 3),
        "GetEmulationStrategy" => |call| handle::get_mode(call, Mode::Emulation, 0),
        "SetWorkspace_v2" => set_workspace,
        "LoggerConfigure SetLoggerCallback" => handle::ignore,
    }
}

fn set_workspace(call: &mut Call) -> Result {
    call.handle()?;
    require!(call.word().is_multiple_of(256), InvalidValue, "the workspace is not aligned to 256 bytes");
    Ok(())
}

/// Prints what cuBLAS does about the argument at this position after the handle.
pub(crate) fn complain(call: &Call, position: usize) {
    let name = call.function.name().trim_start_matches("cublas").to_uppercase();
    call.caller.print(1, &format!(" ** On entry to {name:6} parameter number {position} had an illegal value\n"));
}

/// How a function takes its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Batching {
    Single,
    Strided,
    Pointers,
}

impl Batching {
    /// Takes the stride that follows the operand, if there is one.
    fn of(self, call: &mut Call, first: Operand) -> Batch {
        match self {
            Self::Single => first.into(),
            Self::Strided => Batch { first, stride: Some(call.long()) },
            Self::Pointers => Batch { first, stride: None },
        }
    }

    fn matrix(self, call: &mut Call, name: &'static str, shape: (usize, usize)) -> Result<Batch> {
        call.matrix(name, shape).map(|first| self.of(call, first))
    }

    fn count(self, call: &mut Call) -> Result<usize> {
        if self == Self::Single { Ok(1) } else { call.size("the batch count") }
    }
}
