//! One bit for each byte, which many threads may set at once. It is committed as it is touched, in huge pages as
//! device memory is.
#![allow(unsafe_code, reason = "storage with huge pages")]

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cuvet_device::memory::Storage;

pub(crate) struct Bitmap(Storage);

/// Each word that holds some of `bits`, with those bits.
#[inline(always)]
pub(crate) fn words_of(bits: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    (bits.start / 64..bits.end.div_ceil(64)).map(move |word| {
        let (first, end) = (bits.start.saturating_sub(word * 64), (bits.end - word * 64).min(64));
        (word as usize, u64::MAX << first & !u64::MAX.unbounded_shl(end as u32))
    })
}

impl Bitmap {
    /// `None` if there is no memory for it.
    pub(crate) fn new(bits: u64) -> Option<Self> {
        Storage::zeroed(8 * bits.div_ceil(64) as usize).map(Self)
    }

    #[inline(always)]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the storage is aligned, starts as zeros, and is reached only so.
        unsafe { std::slice::from_raw_parts(self.0.start().cast(), self.0.size() / 8) }
    }

    #[inline(always)]
    pub(crate) fn word(&self, index: usize) -> u64 {
        self.words()[index].load(Relaxed)
    }

    /// Gives how many of the bits were clear.
    #[inline(always)]
    pub(crate) fn set_word(&self, index: usize, bits: u64) -> u32 {
        match self.word(index) {
            old if old & bits == bits => 0,
            old if bits == u64::MAX => {
                self.words()[index].store(bits, Relaxed);
                // Not every x86-64 has an instruction that counts bits.
                if old == 0 { 64 } else { old.count_zeros() }
            }
            _ => (bits & !self.words()[index].fetch_or(bits, Relaxed)).count_ones(),
        }
    }

    /// Gives those of the bits that were set.
    pub(crate) fn clear_word(&self, index: usize, bits: u64) -> u64 {
        match self.word(index) & bits {
            0 => 0,
            old if bits == u64::MAX => {
                self.words()[index].store(0, Relaxed);
                old
            }
            _ => self.words()[index].fetch_and(!bits, Relaxed) & bits,
        }
    }

    pub(crate) fn get(&self, bit: u64) -> bool {
        self.word((bit / 64) as usize) >> (bit % 64) & 1 == 1
    }
}
