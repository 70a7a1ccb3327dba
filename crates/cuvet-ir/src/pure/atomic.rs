//! Updates that only atomics make. The others are ordinary operations with the old value as first operand.

use crate::float::double;

operations! {
    AtomicOp;

    Exchange(_old: u32, new: u32) -> u32 { new }
    ExchangeLong(_old: u64, new: u64) -> u64 { new }
    ExchangeQuad(_old: (u64, u64), new: (u64, u64)) -> (u64, u64) { new }
    CompareSwap(old: u32, expected: u32, new: u32) -> u32 { if old == expected { new } else { old } }
    CompareSwapLong(old: u64, expected: u64, new: u64) -> u64 { if old == expected { new } else { old } }
    CompareSwapQuad(old: (u64, u64), expected: (u64, u64), new: (u64, u64)) -> (u64, u64) {
        if old == expected { new } else { old }
    }
    Increment(old: u32, limit: u32) -> u32 { if old >= limit { 0 } else { old + 1 } }
    Decrement(old: u32, limit: u32) -> u32 { if old == 0 || old > limit { limit } else { old - 1 } }
    AndLong(old: u64, bits: u64) -> u64 { old & bits }
    OrLong(old: u64, bits: u64) -> u64 { old | bits }
    XorLong(old: u64, bits: u64) -> u64 { old ^ bits }
    /// The addition of global memory, which passes a signalling NaN on as it is.
    AddDouble(old: f64, term: f64) -> f64 {
        if term.is_nan() { term } else if old.is_nan() { old } else { double::settle(old + term, [old, term]) }
    }
}
