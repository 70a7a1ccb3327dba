//! The part of NVML that describes the modelled GPUs. They have no sensors, settings or topology.

use crate::prelude::*;

functions! {
    Probe {
        "Init Init_v2 InitWithFlags" => initialize,
        "Shutdown" => shut_down,
        "ErrorString" => |call| crate::handle::status_text(call, false),
        "SystemGetDriverVersion" => |call| require_session(call).and_then(|()| answer_text(call, DRIVER)),
        "SystemGetNVMLVersion" => |call| require_session(call).and_then(|()| answer_text(call, &format!("13.{DRIVER}"))),
        "SystemGetCudaDriverVersion SystemGetCudaDriverVersion_v2" => |call| call.answer(13_000_u32.to_le_bytes()),
        "DeviceGetCount DeviceGetCount_v2" => |call| {
            require_session(call).and_then(|()| call.answer((call.caller.gpu_count() as u32).to_le_bytes()))
        },
        "DeviceGetHandleByIndex DeviceGetHandleByIndex_v2" => |call| {
            let handle = SESSION + 1 + u64::from(call.code());
            index_of(call, handle).and_then(|_| call.answer(handle.to_le_bytes()))
        },
        "DeviceGetIndex" => |call| device(call).and_then(|index| call.answer((index as u32).to_le_bytes())),
        "DeviceGetName" => |call| device(call).and_then(|_| answer_text(call, call.caller.gpu().name)),
        "DeviceGetUUID" => uuid,
        "DeviceGetCudaComputeCapability" => |call| {
            let sm = device(call).map(|_| call.caller.gpu().sm)?;
            call.answer((sm / 10).to_le_bytes()).and_then(|()| call.answer((sm % 10).to_le_bytes()))
        },
        "DeviceGetMemoryInfo" => |call| memory(call, false),
        "DeviceGetMemoryInfo_v2" => |call| memory(call, true),
    }
}

/// The driver that the GPU's answers were recorded with.
const DRIVER: &str = "580.178.04";
/// The key of the [`Session`], which the handles of the GPUs follow. No other object has one so high.
const SESSION: u64 = 1 << 62;

/// How many calls of `nvmlInit` have had no `nvmlShutdown`.
#[derive(Clone)]
struct Session(u64);

object!(Session, "session of NVML", NotInitialized);

fn initialize(call: &mut Call) -> Result {
    call.objects.insert_if_absent(SESSION, Session(0));
    call.objects.update(SESSION, |session: &mut Session| {
        session.0 += 1;
        Ok(())
    })
}

fn shut_down(call: &mut Call) -> Result {
    call.objects.update(SESSION, |session: &mut Session| {
        require!(session.0 > 0, NotInitialized, "nvmlInit has not been called");
        session.0 -= 1;
        Ok(())
    })
}

fn require_session(call: &Call) -> Result {
    require!(call.objects.get::<Session>(SESSION)?.0 > 0, NotInitialized, "nvmlInit has not been called");
    Ok(())
}

fn index_of(call: &Call, handle: u64) -> Result<usize> {
    let index = require_session(call).map(|()| handle.wrapping_sub(SESSION + 1) as usize)?;
    require!(index < call.caller.gpu_count(), InvalidValue, "there is no such GPU");
    Ok(index)
}

fn device(call: &mut Call) -> Result<usize> {
    let handle = call.word();
    index_of(call, handle)
}

fn answer_text(call: &mut Call, text: &str) -> Result {
    let (to, room) = (call.word(), call.code() as usize);
    require!(room > text.len(), InvalidSize, "there is no room for the answer");
    call.write(to, [text.as_bytes(), &[0]].concat())
}

fn uuid(call: &mut Call) -> Result {
    let digits = format!("{:032x}", u128::from_be_bytes(call.caller.gpu().uuid(device(call)?)));
    answer_text(call, &format!("GPU-{}", [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")))
}

/// The revised structure starts with its version, and has the reserved bytes after the total.
fn memory(call: &mut Call, is_revised: bool) -> Result {
    let (free, total, to) = (call.caller.free_bytes(device(call)?), call.caller.gpu().memory_bytes, call.word());
    let fields: &[u64] = if is_revised { &[total, 0, free, total - free] } else { &[total, free, total - free] };
    require!(to != 0, InvalidValue, "the pointer for the result is null");
    call.write(
        to.wrapping_add(8 * u64::from(is_revised)),
        fields.iter().flat_map(|field| field.to_le_bytes()).collect::<Vec<_>>(),
    )
}
