//! The handles of cuBLAS, cuSOLVER and cuSPARSE, and the other functions that the libraries have in common.

use crate::call::Purpose;
use crate::prelude::*;
use crate::status::Library;

/// What a handle keeps for the program. Only the first two change a result.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Pointer,
    Math,
    Atomics,
    SmCount,
    Emulation,
    Determinism,
}

#[derive(Clone, Copy)]
pub(crate) struct Handle {
    library: Library,
    stream: u64,
    modes: [Option<u32>; Mode::Determinism as usize + 1],
}

object!(Handle, "handle", NotInitialized);

impl Handle {
    pub(crate) fn mode(&self, mode: Mode) -> u32 {
        self.modes[mode as usize].unwrap_or(0)
    }
}

impl Call<'_> {
    /// Takes the handle, whose stream and pointer mode hold for the rest of the call.
    pub(crate) fn handle(&mut self) -> Result<Handle> {
        let handle: Handle = self.object()?;
        require!(handle.library == self.function.library, NotInitialized, "the handle is another library's");
        (self.stream, self.has_scalars_on_device) = (handle.stream, handle.mode(Mode::Pointer) == 1);
        Ok(handle)
    }

    fn change_handle(&mut self, change: impl FnOnce(&mut Handle, u64) -> Result) -> Result {
        let [handle, value] = self.words();
        self.objects.update(handle, |handle| change(handle, value))
    }
}

pub(crate) fn create(call: &mut Call) -> Result {
    let to = call.word();
    call.create(to, Handle { library: call.function.library, stream: 0, modes: Default::default() })
}

/// The library frees its device memory, which waits for the device.
pub(crate) fn destroy(call: &mut Call) -> Result {
    call.objects.remove::<Handle>(call.word()).map(|_| call.caller.synchronize())
}

pub(crate) fn set_stream(call: &mut Call) -> Result {
    call.change_handle(|handle, stream| {
        handle.stream = stream;
        Ok(())
    })
}

pub(crate) fn get_stream(call: &mut Call) -> Result {
    call.handle().and_then(|handle| call.answer(handle.stream.to_le_bytes()))
}

pub(crate) fn set_mode(call: &mut Call, mode: Mode, is_valid: fn(u32) -> bool) -> Result {
    call.change_handle(|handle, value| {
        require!(is_valid(value as u32), InvalidValue, "there is no such mode as {}", value as i32);
        handle.modes[mode as usize] = Some(value as u32);
        Ok(())
    })
}

pub(crate) fn get_mode(call: &mut Call, mode: Mode, default: u32) -> Result {
    call.handle().and_then(|handle| call.answer(handle.modes[mode as usize].unwrap_or(default).to_le_bytes()))
}

/// The version as one number.
pub(crate) fn version(call: &Call) -> u32 {
    let (library, [major, minor, patch]) =
        (call.function.library, call.function.library.version(call.function.cuda_major));
    major * if library == Library::Blas { 10_000 } else { 1000 } + minor * 100 + patch
}

pub(crate) fn get_version(call: &mut Call) -> Result {
    call.answer(version(call).to_le_bytes())
}

pub(crate) fn get_version_of_handle(call: &mut Call) -> Result {
    call.word();
    get_version(call)
}

pub(crate) fn get_property(call: &mut Call) -> Result {
    let (parts, property) = (call.function.library.version(call.function.cuda_major), call.code() as usize);
    require!(property < parts.len(), InvalidValue, "there is no property {property}");
    call.answer(parts[property].to_le_bytes())
}

pub(crate) fn runtime_version(call: &mut Call) -> Result<u64> {
    Ok(if call.function.cuda_major < 13 { 12_090 } else { 13_000 })
}

/// Gives the name of a status, or else its description.
pub(crate) fn status_text(call: &mut Call, is_name: bool) -> Result<u64> {
    let library = call.function.library;
    let Some((status, description)) = library.numbered(call.code()) else {
        return call.caller.text(match library {
            Library::Blas => "unrecognized status",
            Library::Nvml => "Unknown Error",
            _ => "unrecognized error code",
        });
    };
    call.purpose = Purpose::Print(status);
    call.caller.text(if is_name { status.name } else { description })
}

/// For a setting that changes nothing in a stand-in, such as a log's or a cache's.
pub(crate) fn ignore(_: &mut Call) -> Result {
    Ok(())
}
