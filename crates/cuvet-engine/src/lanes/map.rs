//! The loop over a group's warps, straight from some registers' rows to others', which may be the same.
#![allow(unsafe_code)]

use cuvet_ir::{WARP_SIZE, Warp};

use super::{Registers, Row, WARPS};

/// Keeps the compiler from vectorising the loop that calls it across warps, with gathers.
#[inline(always)]
pub(super) fn keep_rolled() {
    // SAFETY: it is empty.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
}

impl Registers<'_> {
    /// Gives `dst` what `compute` makes of each warp's number and sources, from the first executing warp to the last.
    /// It computes for idle lanes too.
    #[inline(always)]
    pub(crate) fn each_warp<const N: usize, const M: usize>(
        &mut self,
        src: &[u32; N],
        dst: &[u32; M],
        mut compute: impl FnMut(usize, &[Warp; N]) -> [Warp; M],
    ) {
        // The first warp, and the step to the next, which is 0 if one warp stands for all.
        let mut inputs: [(*const Warp, usize); N] = [(std::ptr::null(), 0); N];
        for word in 0..N {
            let slot = &mut self.slots[src[word] as usize];
            slot.expand(self.layout);
            inputs[word] = match (slot.uniform(), &slot.row) {
                (None, Some(row)) => ((&raw const row.0).cast(), 1),
                _ => {
                    self.scratch.broadcasts.0[word] = [slot.value().base; WARP_SIZE];
                    (&raw const self.scratch.broadcasts.0[word], 0)
                }
            };
        }
        let (mut outputs, mut to_merge) = ([std::ptr::null_mut::<Warp>(); M], 0u32);
        for word in 0..M {
            let row = match self.keeps(dst[word]) {
                false => self.slots[dst[word] as usize].become_vector(false, self.layout),
                true => self.row_beside_kept(dst[word], word, &mut to_merge),
            };
            outputs[word] = (&raw mut row.0).cast();
        }
        for warp in self.executing.span() {
            keep_rolled();
            let mut values = [[0; WARP_SIZE]; N];
            for (value, (first, step)) in values.iter_mut().zip(inputs) {
                // SAFETY: a row has `WARPS` warps. It stays where it is, and only `outputs` change it meanwhile.
                *value = unsafe { first.add(warp * step).read() };
            }
            for (result, first) in compute(warp, &values).into_iter().zip(outputs) {
                // SAFETY: as above.
                unsafe { first.add(warp).write(result) };
            }
        }
        if to_merge != 0 {
            self.merge_results(dst, to_merge);
        }
    }

    /// Where a result goes whose register must stay as it is in idle lanes: there only if none lies in the way.
    #[inline(never)]
    fn row_beside_kept(&mut self, index: u32, result: usize, to_merge: &mut u32) -> &mut Box<Row> {
        let warps = self.executing.warps >> (self.executing.warps.trailing_zeros() as usize % WARPS);
        if (warps + 1).is_power_of_two() && self.lanes() == self.lanes().whole_warps() {
            return self.slots[index as usize].become_vector(true, self.layout);
        }
        *to_merge |= 1 << result;
        &mut self.scratch.results[result]
    }

    #[inline(never)]
    fn merge_results(&mut self, dst: &[u32], to_merge: u32) {
        cuvet_ir::lanes_of(to_merge).for_each(|result| self.commit(dst[result], result));
    }
}
