//! What instructions read and write.

use smallvec::SmallVec;

/// One word for each thread, numbered within its function. It reads as zero until it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(pub u32);

impl Reg {
    /// The register `words` after this one.
    pub fn plus(self, words: u32) -> Reg {
        Reg(self.0 + words)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Src {
    Reg(Reg),
    Imm(u32),
}

/// A 64-bit value, low word first.
pub type Pair = [Src; 2];

impl Src {
    pub const ZERO: Src = Src::Imm(0);

    pub fn pair(value: u64) -> Pair {
        [Src::Imm(value as u32), Src::Imm((value >> 32) as u32)]
    }

    pub fn reg(self) -> Option<Reg> {
        match self {
            Src::Reg(reg) => Some(reg),
            Src::Imm(_) => None,
        }
    }

    pub fn imm(self) -> Option<u32> {
        match self {
            Src::Imm(value) => Some(value),
            Src::Reg(_) => None,
        }
    }
}

impl From<Reg> for Src {
    fn from(reg: Reg) -> Src {
        Src::Reg(reg)
    }
}

/// Limits an instruction to the threads in which `reg` is non-zero, or zero if `negated`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub reg: Reg,
    pub negated: bool,
}

/// Anything that flattens to source words: `(a, pair, 4)` is four of them.
pub trait Sources {
    fn append_to(self, words: &mut SmallVec<[Src; 4]>);

    fn words(self) -> SmallVec<[Src; 4]>
    where
        Self: Sized,
    {
        let mut words = SmallVec::new();
        self.append_to(&mut words);
        words
    }
}

impl Sources for Src {
    fn append_to(self, words: &mut SmallVec<[Src; 4]>) {
        words.push(self);
    }
}

impl Sources for Reg {
    fn append_to(self, words: &mut SmallVec<[Src; 4]>) {
        words.push(Src::Reg(self));
    }
}

impl Sources for u32 {
    fn append_to(self, words: &mut SmallVec<[Src; 4]>) {
        words.push(Src::Imm(self));
    }
}

impl<T: Sources, const N: usize> Sources for [T; N] {
    fn append_to(self, words: &mut SmallVec<[Src; 4]>) {
        self.into_iter().for_each(|item| item.append_to(words));
    }
}

impl<T: Sources + Copy> Sources for &[T] {
    fn append_to(self, words: &mut SmallVec<[Src; 4]>) {
        self.iter().for_each(|item| item.append_to(words));
    }
}

macro_rules! tuple_sources {
    ($(($($name:ident $index:tt),*))*) => {$(
        impl<$($name: Sources),*> Sources for ($($name,)*) {
            fn append_to(self, _words: &mut SmallVec<[Src; 4]>) {
                $(self.$index.append_to(_words);)*
            }
        }
    )*};
}

tuple_sources!(() (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
