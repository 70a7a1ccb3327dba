//! Memsets.

use cuvet_device::memory::Kind;
use cuvet_device::{Extent, Region};

use super::prelude::*;
use crate::abi::PitchedPointer;
use crate::device::{Fill, Operation, Work};

calls! {
    Context {
        cudaMemset | cudaMemsetAsync => |call: &Call, address: u64, value: u32, size: u64, order: Order| {
            fill_rows(call, address, size, value, size, 1, order)
        },
        cudaMemset2D | cudaMemset2DAsync => fill_rows,
        cudaMemset3D | cudaMemset3DAsync => fill_slices,
    }
}

fn require_pitch(fill: &Fill) -> Result {
    let (Extent { width, height, .. }, pitch) = (fill.extent, fill.to.row_pitch);
    require!(
        height <= 1 || width <= pitch,
        INVALID_VALUE,
        "rows of {width} bytes are wider than their pitch of {pitch}"
    );
    Ok(())
}

pub(super) fn check(call: &Call, fill: &Fill) -> Result<Kind> {
    require_pitch(fill)?;
    match call.locate("destination", fill.to, fill.extent)? {
        Some(kind) => Ok(kind),
        None => refuse!(INVALID_VALUE, "the destination is host memory that the device cannot reach"),
    }
}

fn fill_rows(call: &Call, address: u64, pitch: u64, value: u32, width: u64, height: u64, order: Order) -> Result {
    fill_slices(
        call,
        PitchedPointer { address, pitch, width, height },
        value,
        Extent { width, height, depth: 1 },
        order,
    )
}

fn fill_slices(call: &Call, to: PitchedPointer, value: u32, extent: Extent, order: Order) -> Result {
    let rows = to.height;
    let fits = extent.depth == 1 || extent.height <= rows || extent.bytes() == 0;
    require!(fits, INVALID_VALUE, "the slices have only {rows} rows");
    call.fill(
        Fill { to: Region::new(to.address, to.pitch, rows), extent, value: value & 0xff, element_bytes: 1 },
        order,
    )
}

impl Call<'_> {
    pub(super) fn fill(&self, fill: Fill, order: Order) -> Result {
        if fill.extent.bytes() == 0 {
            return Ok(());
        }
        require_pitch(&fill)?;
        let queue = match order.is_async {
            // The bounds of what is captured are checked when it runs.
            true => self.capture_or_queue(order.stream, || Operation::Fill(fill))?,
            false => Some(self.queue(order.stream)?),
        };
        let Some(queue) = queue else { return Ok(()) };
        let kind = check(self, &fill)?;
        let crossing = self.start_crossing(queue, &[fill.to.address], order);
        let at = self.enqueue(queue, Work::Fill(fill));
        self.end_crossing(crossing, at);
        if !order.is_async && kind.is_host_visible() {
            return self.wait_for(vec![at]);
        }
        self.process.pace(self.channel, at);
        Ok(())
    }
}
