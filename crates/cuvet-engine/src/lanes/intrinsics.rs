//! What compilers do not make well of a plain loop over a warp. Inside [`Simd::run`] each is a few instructions.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::array::from_fn;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute;

use cuvet_ir::{WARP_SIZE, Warp};

use super::simd::Level;
use super::{Executing, LANE_BITS, Mask, Simd, WARPS};
use crate::bytes::Quad;

// In every block below, the level shows that the processor has the features, and a warp is plain data of the size of
// the vectors that it is taken for.
impl Simd {
    /// The lanes that do not hold `value`.
    #[inline(always)]
    pub(crate) fn other_than(self, value: u32, warp: &Warp) -> u32 {
        match self.0 {
            // SAFETY: see above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe {
                let ([low, high], value) = (transmute::<Warp, [__m512i; 2]>(*warp), _mm512_set1_epi32(value as i32));
                u32::from(_mm512_cmpneq_epi32_mask(low, value)) | u32::from(_mm512_cmpneq_epi32_mask(high, value)) << 16
            },
            // SAFETY: see above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe {
                let (parts, value, mut equal) =
                    (transmute::<Warp, [__m256i; 4]>(*warp), _mm256_set1_epi32(value as i32), 0);
                for (index, part) in parts.into_iter().enumerate() {
                    equal |= signs_of(_mm256_cmpeq_epi32(part, value)) << (8 * index);
                }
                !equal
            },
            Level::Portable => warp.iter().zip(LANE_BITS).map(|(&word, bit)| if word == value { 0 } else { bit }).sum(),
        }
    }

    /// `new` in `lanes`, and `old` in the others.
    #[inline(always)]
    pub(crate) fn blend(self, lanes: u32, new: &Warp, old: &Warp) -> Warp {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Level::Avx512 {
            // SAFETY: see above.
            return unsafe {
                let ([a, b], [c, d]) = (transmute::<Warp, [__m512i; 2]>(*old), transmute::<Warp, [__m512i; 2]>(*new));
                let halves =
                    [_mm512_mask_blend_epi32(lanes as u16, a, c), _mm512_mask_blend_epi32((lanes >> 16) as u16, b, d)];
                transmute::<[__m512i; 2], Warp>(halves)
            };
        }
        let mut blended = *old;
        for lane in 0..WARP_SIZE {
            blended[lane] ^= (old[lane] ^ new[lane]) & if lanes & LANE_BITS[lane] == 0 { 0 } else { u32::MAX };
        }
        blended
    }

    /// Of the values in `lanes` plus `bias`: the least, the greatest, and the bits in which any differs from `first`,
    /// which is one of the values.
    #[inline(always)]
    pub(crate) fn spread(self, warps: &[Warp; WARPS], lanes: &Mask, first: u32, bias: u32) -> [u32; 3] {
        let biased = first.wrapping_add(bias);
        #[cfg(target_arch = "x86_64")]
        if self.0 == Level::Avx512 {
            // SAFETY: see above.
            return unsafe {
                let (start, bias) = (_mm512_set1_epi32(biased as i32), _mm512_set1_epi32(bias as i32));
                let (mut least, mut greatest, mut varying) = (start, start, _mm512_setzero_si512());
                for warp in lanes.warp_numbers() {
                    let [a, b] = transmute::<Warp, [__m512i; 2]>(warps[warp]);
                    let a = _mm512_mask_add_epi32(start, lanes.0[warp] as u16, a, bias);
                    let b = _mm512_mask_add_epi32(start, (lanes.0[warp] >> 16) as u16, b, bias);
                    least = _mm512_min_epu32(least, _mm512_min_epu32(a, b));
                    greatest = _mm512_max_epu32(greatest, _mm512_max_epu32(a, b));
                    let differing = _mm512_or_si512(_mm512_xor_si512(a, start), _mm512_xor_si512(b, start));
                    varying = _mm512_or_si512(varying, differing);
                }
                let varying = _mm512_reduce_or_epi32(varying) as u32;
                [_mm512_reduce_min_epu32(least), _mm512_reduce_max_epu32(greatest), varying]
            };
        }
        // Idle lanes are replaced first, since one plain loop is what compilers vectorise best.
        let (mut blended, span) = (None::<[Warp; WARPS]>, Executing::new(*lanes).span());
        if lanes.0[span.clone()].iter().any(|&lanes| lanes != u32::MAX) {
            let blended = blended.insert(*warps);
            for warp in span.clone() {
                blended[warp] = self.blend(lanes.0[warp], &warps[warp], &[first; WARP_SIZE]);
            }
        }
        let words = std::hint::black_box(blended.as_ref().unwrap_or(warps))[span].as_flattened();
        words
            .iter()
            .map(|word| word.wrapping_add(bias))
            .fold([biased, biased, 0], |[least, greatest, varying], word| {
                [least.min(word), greatest.max(word), varying | word ^ biased]
            })
    }

    /// Each lane's quad, if they can be put together in vectors. A vector's load of several narrow stores would wait
    /// for them all.
    #[inline(always)]
    pub(crate) fn join_quads(self, quad: impl Fn(usize) -> Quad) -> Option<[Quad; WARP_SIZE]> {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Level::Avx512 {
            // SAFETY: see above.
            return unsafe {
                let mut vectors = [_mm512_setzero_si512(); WARP_SIZE / 4];
                for (index, vector) in vectors.iter_mut().enumerate() {
                    let part = |at: usize| transmute::<Quad, __m128i>(quad(4 * index + at));
                    let low = _mm512_inserti32x4::<1>(_mm512_castsi128_si512(part(0)), part(1));
                    *vector = _mm512_inserti32x4::<3>(_mm512_inserti32x4::<2>(low, part(2)), part(3));
                }
                Some(transmute::<[__m512i; WARP_SIZE / 4], [Quad; WARP_SIZE]>(vectors))
            };
        }
        None
    }

    /// The words at even places, and those at odd ones.
    #[inline(always)]
    pub(crate) fn deinterleave(self, words: [Warp; 2]) -> [Warp; 2] {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Level::Avx512 {
            // SAFETY: see above.
            return unsafe {
                let [a, b, c, d] = transmute::<[Warp; 2], [__m512i; 4]>(words);
                let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
                let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
                transmute::<[__m512i; 4], [Warp; 2]>([
                    _mm512_permutex2var_epi32(a, even, b),
                    _mm512_permutex2var_epi32(c, even, d),
                    _mm512_permutex2var_epi32(a, odd, b),
                    _mm512_permutex2var_epi32(c, odd, d),
                ])
            };
        }
        let mut parts = [[0; WARP_SIZE]; 2];
        for (lane, &[even, odd]) in words.as_flattened().as_chunks().0.iter().enumerate() {
            (parts[0][lane], parts[1][lane]) = (even, odd);
        }
        parts
    }

    /// The reverse of [`Simd::deinterleave`].
    #[inline(always)]
    pub(crate) fn interleave(self, parts: [Warp; 2]) -> [Warp; 2] {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Level::Avx512 {
            // SAFETY: see above.
            return unsafe {
                let [a, b, c, d] = transmute::<[Warp; 2], [__m512i; 4]>(parts);
                let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
                let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
                transmute::<[__m512i; 4], [Warp; 2]>([
                    _mm512_permutex2var_epi32(a, low, c),
                    _mm512_permutex2var_epi32(a, high, c),
                    _mm512_permutex2var_epi32(b, low, d),
                    _mm512_permutex2var_epi32(b, high, d),
                ])
            };
        }
        let mut words = [[0; WARP_SIZE]; 2];
        for (lane, pair) in words.as_flattened_mut().as_chunks_mut().0.iter_mut().enumerate() {
            *pair = [parts[0][lane], parts[1][lane]];
        }
        words
    }

    /// Gives each lane the word of the lane that `pattern` names.
    #[inline(always)]
    pub(crate) fn permute(self, from: &Warp, pattern: &Warp) -> Warp {
        match self.0 {
            // SAFETY: see above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe {
                let ([low, high], [a, b]) =
                    (transmute::<Warp, [__m512i; 2]>(*from), transmute::<Warp, [__m512i; 2]>(*pattern));
                transmute::<[__m512i; 2], Warp>([
                    _mm512_permutex2var_epi32(low, a, high),
                    _mm512_permutex2var_epi32(low, b, high),
                ])
            },
            // SAFETY: see above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe {
                let ([a, b, c, d], mut parts) =
                    (transmute::<Warp, [__m256; 4]>(*from), transmute::<Warp, [__m256; 4]>(*pattern));
                for part in &mut parts {
                    let lanes = _mm256_castps_si256(*part);
                    let odd = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(lanes));
                    let low =
                        _mm256_blendv_ps(_mm256_permutevar8x32_ps(a, lanes), _mm256_permutevar8x32_ps(b, lanes), odd);
                    let high =
                        _mm256_blendv_ps(_mm256_permutevar8x32_ps(c, lanes), _mm256_permutevar8x32_ps(d, lanes), odd);
                    *part = _mm256_blendv_ps(low, high, _mm256_castsi256_ps(_mm256_slli_epi32::<27>(lanes)));
                }
                transmute::<[__m256; 4], Warp>(parts)
            },
            Level::Portable => from_fn(|lane| from[pattern[lane] as usize % WARP_SIZE]),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn signs_of(mut words: __m256i) -> u32 {
    // SAFETY: it is empty. It keeps the compiler from narrowing several comparisons to bytes, and widening them again.
    unsafe { std::arch::asm!("/* {} */", inout(ymm_reg) words, options(pure, nomem, nostack, preserves_flags)) };
    _mm256_movemask_ps(_mm256_castsi256_ps(words)) as u32
}

/// A bit for each word that is not zero.
#[inline(always)]
pub(super) fn occupied(words: &[u32; WARPS]) -> u32 {
    // SAFETY: every x86-64 has SSE2, and both types are 32 bytes of plain data.
    #[cfg(target_arch = "x86_64")]
    return unsafe {
        let [low, high] = transmute::<[u32; WARPS], [__m128i; 2]>(*words);
        let are_zero = |half| _mm_movemask_ps(_mm_castsi128_ps(_mm_cmpeq_epi32(half, _mm_setzero_si128()))) as u32;
        (are_zero(low) | are_zero(high) << 4) ^ 0xff
    };
    #[cfg(not(target_arch = "x86_64"))]
    words.iter().enumerate().map(|(index, &word)| u32::from(word != 0) << index).sum()
}

#[cfg(test)]
mod tests {
    use proptest::array::uniform32;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_instruction_set_agrees(a in uniform32(0..3u32), b in uniform32(0..32u32), lanes: u32) {
            let spread = |simd: Simd| simd.spread(&[a, b, a, b, a, b, a, b], &Mask::in_warp(3, lanes | 1), b[0], !9);
            let results =
                |simd: Simd| (simd.other_than(1, &a), simd.blend(lanes, &a, &b), simd.permute(&b, &b), spread(simd));
            let all = Simd::available();
            for &simd in &all {
                prop_assert_eq!(results(simd), results(all[0]));
                prop_assert_eq!(simd.interleave([a, b])[1][..2].to_vec(), [a[16], b[16]]);
                prop_assert_eq!(simd.deinterleave(simd.interleave([a, b])), [a, b]);
            }
        }
    }
}
