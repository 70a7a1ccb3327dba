//! cuBLASLt. It has one algorithm, which serves every problem that NVIDIA's library has one for.

mod algorithms;
mod descriptors;
mod epilogue;
mod matmul;
mod transform;

use crate::handle;
use crate::prelude::*;
use crate::table::Entry;

pub(crate) const MODULES: &[&[Entry]] = &[FUNCTIONS, descriptors::FUNCTIONS, algorithms::FUNCTIONS];

functions! {
    Setup {
        "Create" => handle::create,
    }
    Plain {
        "Destroy" => handle::destroy,
        "GetVersion" => |call| Ok(u64::from(handle::version(call))),
        "GetProperty" => handle::get_property,
        "GetCudartVersion" => handle::runtime_version,
        "GetStatusName" => |call| handle::status_text(call, true),
        "GetStatusString" => |call| handle::status_text(call, false),
        "HeuristicsCacheGetCapacity" => |call| call.answer(0_u64.to_le_bytes()),
        "HeuristicsCacheSetCapacity DisableCpuInstructionsSetMask LoggerForceDisable LoggerOpenFile LoggerSetCallback
         LoggerSetFile LoggerSetLevel LoggerSetMask" => handle::ignore,
    }
    Work {
        "Matmul" => matmul::matmul,
        "MatrixTransform" => transform::transform,
    }
}
