//! Compiles one loop for each instruction set, and picks among them at run time.
#![allow(unsafe_code)]

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(pub(super) Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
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
            if has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt") {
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

    /// Runs `body`, which must be `#[inline(always)]`, and gives it this instruction set as a constant. What it writes
    /// goes through `state`: as an argument that is known not to overlap anything else, which lets a loop vectorise.
    #[inline(always)]
    pub fn run<S, R>(self, state: &mut S, body: impl FnOnce(&mut S, Simd) -> R + Copy) -> R {
        self.run_or(state, body, |state| portable(state, body))
    }

    /// As [`Simd::run`], but a processor without AVX2 gets `otherwise`, which spares a third compilation of `body`.
    #[inline(always)]
    pub(crate) fn run_or<S, R>(
        self,
        state: &mut S,
        body: impl FnOnce(&mut S, Simd) -> R,
        otherwise: impl FnOnce(&mut S) -> R,
    ) -> R {
        match self.0 {
            Level::Portable => otherwise(state),
            // SAFETY: only `available` makes this level, once it has detected the features.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2(state, body) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512(state, body) },
        }
    }
}

#[inline(never)]
fn portable<S, R>(state: &mut S, body: impl FnOnce(&mut S, Simd) -> R) -> R {
    body(state, Simd(Level::Portable))
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
fn avx2<S, R>(state: &mut S, body: impl FnOnce(&mut S, Simd) -> R) -> R {
    body(state, Simd(Level::Avx2))
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512cd")]
fn avx512<S, R>(state: &mut S, body: impl FnOnce(&mut S, Simd) -> R) -> R {
    body(state, Simd(Level::Avx512))
}
