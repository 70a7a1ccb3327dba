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
        "SetMathMode" => |call| handle::set_mode(call, Mode::Math, |mode| mode < 32),
        "GetMathMode" => |call| handle::get_mode(call, Mode::Math, 0),
        "SetAtomicsMode" => |call| handle::set_mode(call, Mode::Atomics, |mode| mode < 2),
        "GetAtomicsMode" => |call| handle::get_mode(call, Mode::Atomics, 0),
        "SetSmCountTarget" => |call| handle::set_mode(call, Mode::SmCount, |count| count as i32 >= 0),
        "GetSmCountTarget" => |call| handle::get_mode(call, Mode::SmCount, 0),
        "SetEmulationStrategy" => |call| handle::set_mode(call, Mode::Emulation, |strategy| strategy < 3),
        "GetEmulationStrategy" => |call| handle::get_mode(call, Mode::Emulation, 0),
        "SetWorkspace_v2" => |call| call.handle().map(drop),
        "LoggerConfigure SetLoggerCallback" => handle::ignore,
    }
}

/// Prints what cuBLAS does about the argument that was taken last. Each family has its own habits.
pub(crate) fn complain(call: &Call) {
    let (name, letters) = (call.function.name().trim_start_matches("cublas"), call.function.letters());
    let in_blas = (call.position() - call.extras) as isize;
    let (routine, number) = match &name[letters.len()..] {
        "GemmEx" | "GemmBatchedEx" | "GemmStridedBatchedEx" => ("GEMM_EX ".into(), call.position() as isize),
        "SgemmEx" | "CgemmEx" => (format!("{}GEMM_EX ", &name[..1]), in_blas),
        "gemmBatched" | "gemmStridedBatched" => (name.into(), in_blas),
        "trsmBatched" => (format!("{letters}BATCHED TRSM "), in_blas),
        "getrfBatched" => (format!("{letters}BATCHED_GETRF "), -in_blas),
        "trmm" => (name.to_uppercase(), in_blas),
        "gemv" | "symv" | "hemv" => return,
        family if family.contains("Batched") => return,
        _ => (format!("{:6}", name.to_uppercase()), in_blas),
    };
    call.caller.print(1, &format!(" ** On entry to {routine} parameter number {number} had an illegal value\n"));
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
            Self::Strided => {
                call.extras += 1;
                Batch { first, stride: Some(call.long()) }
            }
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
