//! Sets of registers of every file.

use crate::syntax::{File, Register};

/// Each file's first bit, how many registers it has, and the prefix of their names.
const FILES: [(File, usize, usize, &str); 5] = [
    (File::General, 0, 255, "R"),
    (File::Uniform, 256, 96, "UR"),
    (File::Predicate, 352, 7, "P"),
    (File::UniformPredicate, 360, 7, "UP"),
    (File::Barrier, 368, 16, "B"),
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Registers([u64; 6]);

impl Registers {
    /// Adds `count` registers from `first` on. `RZ` and its kin add none.
    pub(super) fn add(&mut self, first: Register, count: usize) {
        let (Some(number), Some(&(_, start, size, _))) = (first.number, FILES.iter().find(|row| row.0 == first.file))
        else {
            return;
        };
        for bit in start + usize::from(number)..start + size.min(usize::from(number) + count) {
            self.0[bit / 64] |= 1 << (bit % 64);
        }
    }

    pub(super) fn of(register: Register) -> Self {
        let mut set = Self::default();
        set.add(register, 1);
        set
    }

    pub(super) fn is_empty(self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub(super) fn meets(self, other: Self) -> bool {
        !self.and(other).is_empty()
    }

    pub(super) fn in_file(self, file: File) -> Self {
        let mut all = Self::default();
        all.add(Register { file, number: Some(0) }, u8::MAX.into());
        self.and(all)
    }

    /// The name of the first one.
    pub(super) fn first(self) -> Option<String> {
        FILES.iter().find_map(|&(_, start, size, prefix)| {
            let number = (start..start + size).position(|bit| self.0[bit / 64] >> (bit % 64) & 1 != 0)?;
            Some(format!("{prefix}{number}"))
        })
    }
}
