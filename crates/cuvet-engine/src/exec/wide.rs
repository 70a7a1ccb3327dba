//! Addresses that are a uniform base plus an offset for each lane. Their high words are nearly always the same, which
//! spares both computing them and looking at them.

use cuvet_ir::pure::LongOp;
use cuvet_ir::{WARP_SIZE, Warp};

use crate::lanes::{Registers, Spread};

/// A larger factor is a hash's, whose high words differ.
const LARGEST_SCALE: u32 = 1 << 16;

/// False, with nothing done, unless the operation is such a sum.
#[inline(never)]
pub(super) fn add_to_base(regs: &mut Registers<'_>, op: LongOp, src: &[u32], dst: &[u32]) -> bool {
    let (&[a, b, c, d], &[low, high]) = (src, dst) else { return false };
    let uniform = |slot: u32| regs.slot(slot).uniform();
    let pair = |low: Option<u32>, high: u32| Some(u64::from(low?) | u64::from(uniform(high)?) << 32);
    let parts = match op {
        LongOp::Add => [(a, b, c, d), (c, d, a, b)].into_iter().find_map(|(offset, above, low, high)| {
            Some((offset, 1, pair(Some(0), above)?.wrapping_add(pair(uniform(low), high)?)))
        }),
        _ => uniform(b)
            .filter(|&scale| scale <= LARGEST_SCALE)
            .zip(pair(uniform(c), d))
            .map(|(scale, base)| (a, scale, base)),
    };
    let Some((offset, scale, base)) = parts else { return false };
    let bias = if op == LongOp::MulAddWideSigned { 1 << 31 } else { 0 };
    let Spread { least, greatest, varying, .. } =
        regs.slots[offset as usize].spread(bias, &regs.executing.lanes, regs.layout);
    let address = |biased: u32| base.wrapping_add_signed((i64::from(biased) - i64::from(bias)) * i64::from(scale));
    let high_word = address(least) >> 32;
    if address(greatest) >> 32 != high_word {
        return false;
    }
    regs.layout.simd.run(
        regs,
        #[inline(always)]
        move |regs, _| {
            regs.each_warp(
                &[offset],
                &[low],
                #[inline(always)]
                |_, [offsets]| {
                    let mut words: Warp = [0; WARP_SIZE];
                    for lane in 0..WARP_SIZE {
                        words[lane] = offsets[lane].wrapping_mul(scale).wrapping_add(base as u32);
                    }
                    [words]
                },
            );
        },
    );
    if regs.lanes() == regs.layout.present {
        let [least, greatest] = [least, greatest].map(|end| address(end) as u32);
        regs.slots[low as usize].keep_spread(Spread { bias: 0, least, greatest, varying: varying.wrapping_mul(scale) });
    }
    regs.put_uniform(high, high_word as u32);
    true
}
