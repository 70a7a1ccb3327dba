//! The loop over a group's warps, straight from some registers' rows to others', which may be the same.
#![allow(unsafe_code)]

use cuvet_ir::{WARP_SIZE, Warp, lanes_of};

use super::{Registers, Simd, WARPS};

impl Registers<'_> {
    /// Gives `dst` what `compute` makes of each executing warp's number and sources. It computes for idle lanes too.
    #[inline(always)]
    pub(crate) fn each_warp<const N: usize, const M: usize>(
        &mut self,
        simd: Simd,
        src: &[u32; N],
        dst: &[u32; M],
        mut compute: impl FnMut(usize, &[Warp; N]) -> [Warp; M],
    ) {
        // The first warp, and a mask for a warp's number that is 0 if one warp stands for all.
        let mut inputs: [(*const Warp, usize); N] = [(std::ptr::null(), 0); N];
        for word in 0..N {
            let slot = &mut self.slots[src[word] as usize];
            slot.expand(self.layout);
            inputs[word] = match (slot.uniform(), &slot.row) {
                (None, Some(row)) => ((&raw const row.0).cast(), usize::MAX),
                _ => {
                    self.scratch.broadcasts.0[word] = [slot.value().base; WARP_SIZE];
                    (&raw const self.scratch.broadcasts.0[word], 0)
                }
            };
        }
        // The first warp, and the lanes that may be overwritten beside those that execute.
        let mut outputs: [(*mut Warp, u32); M] = [(std::ptr::null_mut(), 0); M];
        for word in 0..M {
            let keeps = self.keeps(dst[word]);
            let row = self.slots[dst[word] as usize].become_vector(keeps, self.layout);
            outputs[word] = ((&raw mut row.0).cast(), if keeps { 0 } else { u32::MAX });
        }
        for warp in lanes_of(self.executing.warps).map(|warp| warp % WARPS) {
            let lanes = self.executing.lanes.0[warp];
            let mut values = [[0; WARP_SIZE]; N];
            for (value, (first, mask)) in values.iter_mut().zip(inputs) {
                // SAFETY: a row has `WARPS` warps. It stays where it is, and only `outputs` change it meanwhile.
                *value = unsafe { first.add(warp & mask).read() };
            }
            for (result, (first, spare)) in compute(warp, &values).iter().zip(outputs) {
                // SAFETY: as above.
                let to = unsafe { &mut *first.add(warp) };
                *to = if lanes | spare == u32::MAX { *result } else { simd.blend(lanes, result, to) };
            }
        }
    }
}
