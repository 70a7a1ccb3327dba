//! How an instruction reaches memory.

use crate::Pure;
use crate::pure::{AtomicOp, BitOp, IntOp, LongOp, Sign};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    /// Shared, local, parameter or global memory, by the windows of [`crate::address_map`].
    Generic,
    /// The block's rank in its cluster is in the address's top byte.
    Shared,
    Local,
    /// The kernel's parameters, from offset 0. Reads past their end give zero.
    Param,
    /// Offsets into [`crate::Program::constant_bank`]. Reads past its end give zero.
    Constant,
    /// Offsets into one of [`crate::Program::tables`]. Reads past its end give zero.
    Table(u8),
}

impl Space {
    /// How many source words an address in this space takes.
    #[inline]
    pub fn address_words(self) -> usize {
        if matches!(self, Space::Global | Space::Generic) { 2 } else { 1 }
    }
}

/// The PTX memory model's orderings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Weak,
    Volatile,
    Relaxed(Scope),
    Acquire(Scope),
    Release(Scope),
    AcquireRelease(Scope),
    Sequential(Scope),
}

impl Order {
    /// `None` unless it is an atomic's or a fence's.
    pub fn scope(self) -> Option<Scope> {
        match self {
            Order::Weak | Order::Volatile => None,
            Order::Relaxed(scope) | Order::Acquire(scope) | Order::Release(scope) => Some(scope),
            Order::AcquireRelease(scope) | Order::Sequential(scope) => Some(scope),
        }
    }

    pub fn acquires(self) -> bool {
        matches!(self, Order::Acquire(_) | Order::AcquireRelease(_) | Order::Sequential(_))
    }

    pub fn releases(self) -> bool {
        matches!(self, Order::Release(_) | Order::AcquireRelease(_) | Order::Sequential(_))
    }
}

/// Who makes an access. The engine makes every one at once, which is one of the timings that a GPU may choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Agent {
    Thread,
    /// The thread only issues it, and it is not over until an [`AsyncOp::Wait`](crate::AsyncOp::Wait) covers it. An
    /// atomic of this kind follows all the copies that the thread has issued.
    AsyncCopy,
}

/// The PTX memory model's methods of access. Barriers and fences order only accesses through one proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Proxy {
    Generic,
    /// Takes the memory to be constant for the whole launch, as `__ldg` does.
    NonCoherent,
    /// That of bulk copies and warpgroup operations.
    Async,
    /// That through which a tensor copy reads its map.
    TensorMap,
    /// A second virtual address of the same memory.
    Alias,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Block,
    Cluster,
    Device,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// 1, 2, 4, 8, 16 or 32. The address must be a multiple of it.
    pub bytes: u8,
    /// Whether a load of 1 or 2 bytes extends its sign through the word.
    pub signed: bool,
    /// Added to the address.
    pub offset: i32,
    pub order: Order,
    pub agent: Agent,
    pub proxy: Proxy,
    /// A weak load that is never served from the L1 cache.
    pub bypasses_l1: bool,
}

impl Access {
    /// A thread's own weak, unsigned access.
    pub const fn new(space: Space, bytes: u8, offset: i32) -> Self {
        let (order, agent, proxy) = (Order::Weak, Agent::Thread, Proxy::Generic);
        Access { space, bytes, signed: false, offset, order, agent, proxy, bypasses_l1: false }
    }

    /// How many registers hold the data.
    #[inline]
    pub fn data_words(self) -> usize {
        usize::from(self.bytes).div_ceil(4)
    }
}

/// What an atomic stores: a function of the old value's words followed by the instruction's operands.
/// Float additions differ between the two memories, and a generic address can name either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update {
    pub global: Pure,
    pub shared: Pure,
}

impl Update {
    pub fn everywhere(op: impl Into<Pure>) -> Self {
        let op = op.into();
        Update { global: op, shared: op }
    }

    pub fn is_mbarrier(&self) -> bool {
        matches!(self.shared, Pure::Mbarrier(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicAction {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareSwap,
}

impl AtomicAction {
    /// The update of an integer of so many words, if GPUs have it.
    pub fn on_integer(self, sign: Sign, words: usize) -> Option<Pure> {
        Some(match (self, words, sign) {
            (Self::Add, 1, _) => IntOp::Add.into(),
            (Self::Add, 2, _) => LongOp::Add.into(),
            (Self::Min, 1, Sign::Signed) => IntOp::MinSigned.into(),
            (Self::Min, 1, Sign::Unsigned) => IntOp::MinUnsigned.into(),
            (Self::Min, 2, _) => LongOp::Min(sign).into(),
            (Self::Max, 1, Sign::Signed) => IntOp::MaxSigned.into(),
            (Self::Max, 1, Sign::Unsigned) => IntOp::MaxUnsigned.into(),
            (Self::Max, 2, _) => LongOp::Max(sign).into(),
            (Self::Increment, 1, Sign::Unsigned) => AtomicOp::Increment.into(),
            (Self::Decrement, 1, Sign::Unsigned) => AtomicOp::Decrement.into(),
            (Self::And, 1, _) => BitOp::And.into(),
            (Self::And, 2, _) => AtomicOp::AndLong.into(),
            (Self::Or, 1, _) => BitOp::Or.into(),
            (Self::Or, 2, _) => AtomicOp::OrLong.into(),
            (Self::Xor, 1, _) => BitOp::Xor.into(),
            (Self::Xor, 2, _) => AtomicOp::XorLong.into(),
            (Self::Exchange, 1, _) => AtomicOp::Exchange.into(),
            (Self::Exchange, 2, _) => AtomicOp::ExchangeLong.into(),
            (Self::Exchange, 4, _) => AtomicOp::ExchangeQuad.into(),
            (Self::CompareSwap, 1, _) => AtomicOp::CompareSwap.into(),
            (Self::CompareSwap, 2, _) => AtomicOp::CompareSwapLong.into(),
            (Self::CompareSwap, 4, _) => AtomicOp::CompareSwapQuad.into(),
            _ => return None,
        })
    }
}
