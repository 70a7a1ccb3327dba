//! cuSPARSE's generic API on CSR, CSC and COO matrices, and the conversions that go with it.

mod conversions;
mod descriptors;
mod formats;
mod products;
mod vectors;

use crate::handle::{self, Mode};
use crate::prelude::*;
use crate::table::Entry;

pub(crate) const MODULES: &[&[Entry]] =
    &[FUNCTIONS, descriptors::FUNCTIONS, vectors::FUNCTIONS, products::FUNCTIONS, conversions::FUNCTIONS];

functions! {
    Setup {
        "Create" => handle::create,
    }
    Plain {
        "Destroy" => handle::destroy,
        "GetVersion" => handle::get_version_of_handle,
        "GetProperty" => handle::get_property,
        "GetErrorName" => |call| handle::status_text(call, true),
        "GetErrorString" => |call| handle::status_text(call, false),
        "SetStream" => handle::set_stream,
        "GetStream" => handle::get_stream,
        "SetPointerMode" => |call| handle::set_mode(call, Mode::Pointer, |mode| mode < 2),
        "GetPointerMode" => |call| handle::get_mode(call, Mode::Pointer, 0),
        "LoggerForceDisable LoggerOpenFile LoggerSetCallback LoggerSetFile LoggerSetLevel LoggerSetMask" => handle::ignore,
    }
}

/// What a function does once its arguments are checked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It gives the size of the buffer.
    Size,
    /// It analyses the matrix, which the stand-ins have no use for.
    Prepare,
    Run,
}

impl Stage {
    /// `later` arguments lie ahead of the buffer, or of the pointer to its size.
    fn finish(
        self,
        call: &mut Call,
        later: usize,
        body: impl Fn(&mut Device) -> Done + Send + Sync + 'static,
    ) -> Result {
        (0..later).for_each(|_| _ = call.word());
        match self {
            Self::Size => answer_size(call),
            Self::Prepare => Ok(()),
            Self::Run => call.submit(body),
        }
    }
}

/// The stand-ins use no buffer, and ask for a token one.
fn answer_size(call: &mut Call) -> Result {
    call.answer(16_u64.to_le_bytes())
}

/// For a function that only gives a size, through its argument with this index.
fn answer_size_at(call: &mut Call, index: usize) -> Result {
    call.handle()?;
    call.skip_to(index);
    answer_size(call)
}

/// A size of the generic API.
fn extent(call: &mut Call, name: &str) -> Result<usize> {
    let value = call.long();
    require!(value >= 0, InvalidValue, "{name} is {value}");
    Ok(value as usize)
}
