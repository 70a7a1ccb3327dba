//! What a launch wrote between one batch of external writes and the next.
//!
//! A kernel that serves the host reuses its mailbox, so the memory that it leaves shows only its last answer. A digest
//! for each byte stands for the earlier ones. Of several values between two batches only the last counts.

use rustc_hash::FxHashMap;

/// No access is wider, and all are aligned.
pub(super) const CHUNK: usize = 32;

/// A sparse array with an entry for each address.
#[derive(Debug, Default)]
pub(super) struct ByteMap<T>(FxHashMap<u64, Box<[T; CHUNK]>>);

impl<T: Copy + Default> ByteMap<T> {
    /// The entries of one access.
    pub(super) fn at(&mut self, address: u64, length: usize) -> &mut [T] {
        let chunk = self.0.entry(address / CHUNK as u64).or_insert_with(|| Box::new([T::default(); CHUNK]));
        &mut chunk[address as usize % CHUNK..][..length]
    }

    fn get(&self, address: u64) -> T {
        self.0.get(&(address / CHUNK as u64)).map_or_else(T::default, |chunk| chunk[address as usize % CHUNK])
    }

    /// How many addresses it has room for.
    pub(super) fn size(&self) -> u64 {
        (self.0.len() * CHUNK) as u64
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Output {
    /// How many batches there were at the last write, or 0 if there was none.
    batches: u32,
    /// A digest of the values that it had at earlier batches, without repeats, and the latest of them.
    earlier: u32,
    previous: Option<u8>,
    last: u8,
}

impl Output {
    fn digest(self) -> u32 {
        const FNV_PRIME: u32 = 0x0100_0193;
        match self.previous == Some(self.last) {
            true => self.earlier,
            false => (self.earlier ^ (u32::from(self.last) + 1)).wrapping_mul(FNV_PRIME),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Outputs(ByteMap<Output>);

impl Outputs {
    pub(super) fn write(&mut self, address: u64, value: &[u8], batches: usize) {
        for (output, &byte) in self.0.at(address, value.len()).iter_mut().zip(value) {
            if ![0, batches as u32].contains(&output.batches) {
                (output.earlier, output.previous) = (output.digest(), Some(output.last));
            }
            (output.batches, output.last) = (batches as u32, byte);
        }
    }

    pub(super) fn last(&self, address: u64) -> Option<u8> {
        Some(self.0.get(address)).filter(|output| output.batches != 0).map(|output| output.last)
    }

    /// `None` if the launch never wrote the byte.
    pub(super) fn digest(&self, address: u64) -> Option<u32> {
        Some(self.0.get(address)).filter(|output| output.batches != 0).map(Output::digest)
    }
}
