//! Copies of vectors and matrices between the host and the device.

use crate::Rows;
use crate::prelude::*;

functions! {
    Work {
        "SetVector GetVector" => |call| vector(call, false),
        "SetVectorAsync GetVectorAsync" => |call| vector(call, true),
        "SetMatrix GetMatrix" => |call| matrix(call, false),
        "SetMatrixAsync GetMatrixAsync" => |call| matrix(call, true),
    }
}

fn vector(call: &mut Call, is_async: bool) -> Result {
    let length = call.index();
    copy(call, 1, length, is_async)
}

fn matrix(call: &mut Call, is_async: bool) -> Result {
    let (rows, columns) = (call.index(), call.index());
    copy(call, rows, columns, is_async)
}

fn copy(call: &mut Call, rows: i64, columns: i64, is_async: bool) -> Result {
    let (size, from, from_step, to, to_step) = (call.index(), call.word(), call.index(), call.word(), call.index());
    require!(rows >= 0 && columns >= 0, InvalidSize, "a size is negative");
    require!(size > 0, InvalidValue, "an element is said to have {size} bytes");
    let least = from_step.min(to_step);
    require!(least > 0, InvalidValue, "a leading dimension or increment is {least}");
    require!(columns <= 1 || least >= rows, InvalidSize, "a leading dimension is {least}, for {rows} rows");
    let [width, from_pitch, to_pitch] = [rows, from_step, to_step].map(|count| count.saturating_mul(size) as u64);
    let stream = is_async.then(|| call.word());
    call.caller.copy(Rows { to, to_pitch, from, from_pitch, width, height: columns as u64 }, stream)
}
