//! GPU memory at the reference device's own addresses, so that every pointer keeps its value.

use std::ops::Range;

use super::driver::{Driver, Result, call};

/// The driver takes an address as a hint, and follows it only if it is well aligned.
const AREA_ALIGNMENT: u64 = 1 << 30;
/// A `CUmemAllocationProp` for pinned memory on device 0.
const ON_DEVICE: [u32; 8] = [1, 0, 1, 0, 0, 0, 0, 0];
/// A `CUmemAccessDesc` that lets device 0 read and write.
const READ_AND_WRITE: [u32; 3] = [1, 0, 3];

#[derive(Default)]
pub(super) struct Space {
    reserved: Vec<Range<u64>>,
    mapped: Vec<Range<u64>>,
}

/// `ranges`, which are in order, grown to multiples of `grain` and joined where they then overlap.
fn covering(ranges: &[Range<u64>], grain: u64) -> Vec<Range<u64>> {
    let generated = ranges.iter().map(|range| range.start / grain * grain..range.end.next_multiple_of(grain));
    let mut generated: Vec<_> = generated.collect();
    generated.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        last.end = if overlaps { next.end.max(last.end) } else { last.end };
        overlaps
    });
    generated
}

impl Space {
    /// Leaves `regions` mapped, and nothing far from them.
    pub(super) fn cover(&mut self, driver: &Driver, regions: &[Range<u64>]) -> Result {
        let (mut grain, properties, access) = (0u64, ON_DEVICE, READ_AND_WRITE);
        // SAFETY: here and below, the pointers are to locals of the documented layouts.
        unsafe { call!(driver, cuMemGetAllocationGranularity(&raw mut grain, &raw const properties, 0)) }?;
        let pieces = covering(regions, grain.max(1));
        if pieces == self.mapped {
            return Ok(());
        }
        self.release(driver)?;
        for area in covering(&pieces, AREA_ALIGNMENT) {
            let (mut given, size) = (0u64, area.end - area.start);
            // SAFETY: as above.
            unsafe { call!(driver, cuMemAddressReserve(&raw mut given, size, 0, area.start, 0)) }?;
            self.reserved.push(given..given + size);
            if given != area.start {
                return Err(format!("the driver will not put memory at {:#x}", area.start));
            }
        }
        for piece in pieces {
            let (mut memory, size) = (0u64, piece.end - piece.start);
            // SAFETY: as above. The mapping keeps the memory once its handle is released.
            unsafe {
                call!(driver, cuMemCreate(&raw mut memory, size, &raw const properties, 0))?;
                call!(driver, cuMemMap(piece.start, size, 0, memory, 0))?;
                call!(driver, cuMemRelease(memory))?;
                call!(driver, cuMemSetAccess(piece.start, size, &raw const access, 1))?;
            }
            self.mapped.push(piece);
        }
        Ok(())
    }

    fn release(&mut self, driver: &Driver) -> Result {
        for (name, ranges) in [("cuMemUnmap", &mut self.mapped), ("cuMemAddressFree", &mut self.reserved)] {
            for range in ranges.drain(..) {
                // SAFETY: it is a range that the driver gave.
                unsafe { driver.call(name, &[range.start, range.end - range.start]) }?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_that_share_a_grain_are_mapped_as_one() {
        assert_eq!(covering(&[1..3, 9..12, 15..17, 40..41], 10), [0..20, 40..50]);
    }
}
