//! The words that streams write and wait for.

use std::fmt;

use crate::memory::Memory;

/// Four or eight aligned bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Word {
    pub address: u64,
    pub bytes: u8,
}

impl Word {
    /// `None` if the memory is gone.
    pub fn read(self, memory: &Memory) -> Option<u64> {
        let mut value = [0; 8];
        memory.read(self.address, &mut value[..self.bytes.into()]).ok().map(|()| u64::from_le_bytes(value))
    }
}

/// A `CUstreamWaitValue_flags`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// The difference is taken as signed, so a counter may wrap around.
    AtLeast,
    Equal,
    And,
    Nor,
}

/// What `cuStreamWaitValue32` or `cuStreamWaitValue64` waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ValueWait {
    pub word: Word,
    pub comparison: Comparison,
    pub value: u64,
}

impl ValueWait {
    pub fn is_met_by(self, found: u64) -> bool {
        let [found, value] = [found, self.value].map(|word| word << (64 - 8 * self.word.bytes));
        match self.comparison {
            Comparison::AtLeast => found.wrapping_sub(value) as i64 >= 0,
            Comparison::Equal => found == value,
            Comparison::And => found & value != 0,
            Comparison::Nor => (found | value).count_ones() < 8 * u32::from(self.word.bytes),
        }
    }
}

/// Completes "a word to …".
impl fmt::Display for ValueWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.comparison {
            Comparison::AtLeast => write!(f, "reach {}", self.value),
            Comparison::Equal => write!(f, "equal {}", self.value),
            Comparison::And => write!(f, "have one of the bits {:#x}", self.value),
            Comparison::Nor => write!(f, "have a clear bit outside {:#x}", self.value),
        }
    }
}
