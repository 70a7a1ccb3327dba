//! Compiles one loop for each instruction set, and picks among them at run time.
#![allow(unsafe_code)]

use cuvet_ir::{WARP_SIZE, Warp};

use super::{Mask, Row};

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Simd {
    /// From the narrowest to the widest.
    pub fn available() -> Vec<Simd> {
        let mut levels = vec![Simd(Level::Portable)];
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt),+) => { $(is_x86_feature_detected!($feature))&&+ };
            }
            if has!("avx2", "fma", "bmi1", "bmi2", "lzcnt", "popcnt") {
                levels.push(Simd(Level::Avx2));
                if has!("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd") {
                    levels.push(Simd(Level::Avx512));
                }
            }
        }
        levels
    }

    pub fn widest() -> Simd {
        Self::available().pop().unwrap_or(Simd(Level::Portable))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
        }
    }

    /// Runs `body`, which must be `#[inline(always)]`. What it writes goes through `first` and `second`: as
    /// arguments they are known not to overlap anything else, which lets the loop vectorise.
    #[inline(always)]
    pub fn run<A, B, R>(self, first: &mut A, second: &mut B, body: impl FnOnce(&mut A, &mut B) -> R) -> R {
        match self.0 {
            Level::Portable => portable(first, second, body),
            // SAFETY: only `available` makes this level, once it has detected the features.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2(first, second, body) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512(first, second, body) },
        }
    }
}

impl Simd {
    /// Gives each lane of each warp in `lanes` the word of the lane that `pattern` names.
    pub(crate) fn permute(self, from: &Row, pattern: &Warp, lanes: Mask, to: &mut Row) {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Level::Avx512 {
            // SAFETY: as in `run`.
            return unsafe { permute_avx512(from, pattern, lanes, to) };
        }
        for (warp, _) in lanes.warps() {
            to.0[warp]
                .iter_mut()
                .zip(pattern)
                .for_each(|(word, &lane)| *word = from.0[warp][lane as usize % WARP_SIZE]);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn permute_avx512(from: &Row, pattern: &Warp, lanes: Mask, to: &mut Row) {
    use std::arch::x86_64::{__m512i, _mm512_permutex2var_epi32};
    // SAFETY: a warp and two vectors are both 128 bytes of plain data.
    let halves = |warp: &Warp| unsafe { std::mem::transmute::<Warp, [__m512i; 2]>(*warp) };
    let [first, second] = halves(pattern);
    for (warp, _) in lanes.warps() {
        let [low, high] = halves(&from.0[warp]);
        let permuted = [_mm512_permutex2var_epi32(low, first, high), _mm512_permutex2var_epi32(low, second, high)];
        // SAFETY: as above.
        to.0[warp] = unsafe { std::mem::transmute::<[__m512i; 2], Warp>(permuted) };
    }
}

#[inline(never)]
fn portable<A, B, R>(first: &mut A, second: &mut B, body: impl FnOnce(&mut A, &mut B) -> R) -> R {
    body(first, second)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
fn avx2<A, B, R>(first: &mut A, second: &mut B, body: impl FnOnce(&mut A, &mut B) -> R) -> R {
    body(first, second)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512cd")]
fn avx512<A, B, R>(first: &mut A, second: &mut B, body: impl FnOnce(&mut A, &mut B) -> R) -> R {
    body(first, second)
}
