//! Logic, shifts and bit fields.

use super::Sign::{self, Signed, Unsigned};
use super::domain::Machine;
use super::{Bits, Domain};

/// Of a value that has so many bits.
#[inline(always)]
fn extract_field<D: Domain, T: Bits<D>>(sign: Sign, bits: u64, value: T, position: D::Word, length: D::Word) -> T {
    let word = D::Word::of;
    let (position, length) = (position & word(0xff), length & word(0xff));
    let present = T::ones(length.least(Unsigned, word(bits).minus(position.at_most(bits))));
    let field = value.right(Unsigned, position) & present;
    if sign == Unsigned {
        return field;
    }
    let top = value.right(Unsigned, position.plus(length).minus(word(1)).at_most(bits - 1)) & T::of(1);
    T::select(length.is_zero(), field, field | T::of(0).minus(top) & !present)
}

#[inline(always)]
fn insert_field<D: Domain, T: Bits<D>>(field: T, base: T, position: D::Word, length: D::Word) -> T {
    let (position, length) = (position & D::Word::of(0xff), length & D::Word::of(0xff));
    let mask = T::ones(length).left(position);
    base & !mask | field.left(position) & mask
}

/// How many bits of a word are left beside `count` of them.
#[inline(always)]
fn rest<D: Domain>(count: D::Word) -> D::Word {
    D::Word::of(32).minus(count.at_most(32))
}

fn nth_set_bit(mask: u32, base: u32, offset: i32) -> Option<u32> {
    let is_set = |&bit: &u32| mask.unbounded_shr(bit) & 1 == 1;
    let skipped = (offset.unsigned_abs() as usize).saturating_sub(1);
    match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    }
}

operations! {
    /// Shift counts are clamped: a count of 32 or more shifts everything out.
    BitOp;

    CountOnes(a: u32) -> u32 { a.count_ones() }
    LeadingZeros(a: u32) -> u32 { a.leading_zeros() }
    LeadingZerosLong(a: u64) -> u32 { a.leading_zeros() }
    Reverse(a: u32) -> u32 { a.reverse_bits() }
    /// The position of the highest bit that is set (or, if signed, that differs from the sign); all ones if none is.
    FindHighest[sign: Sign](a: u32) -> u32 {
        let bits = if sign == Sign::Signed && (a as i32) < 0 { !a } else { a };
        31u32.wrapping_sub(bits.leading_zeros())
    }
    FindHighestLong[sign: Sign](low: u32, high: u32) -> u32 {
        let joined = Machine::join(low, high);
        let bits = if sign == Sign::Signed && (high as i32) < 0 { !joined } else { joined };
        63u32.wrapping_sub(bits.leading_zeros())
    }
    /// The `offset`th set bit counting from `base`, downward if negative; all ones if there is none.
    FindNth(mask: u32, base: u32, offset: i32) -> u32 { nth_set_bit(mask, base, offset).unwrap_or(u32::MAX) };

    over D

    And(a: Word, b: Word) -> (bits: Word) { a & b }
    Or(a: Word, b: Word) -> (bits: Word) { a | b }
    Xor(a: Word, b: Word) -> (bits: Word) { a ^ b }
    /// Bit `4a + 2b + c` of the table, for each bit position.
    Lookup[table: u8](a: Word, b: Word, c: Word) -> (bits: Word) { D::lookup(table, a, b, c) }

    ShiftLeft(a: Word, count: Word) -> (shifted: Word) { a.left(count) }
    ShiftRightUnsigned(a: Word, count: Word) -> (shifted: Word) { a.right(Unsigned, count) }
    ShiftRightSigned(a: Word, count: Word) -> (shifted: Word) { a.right(Signed, count) }
    /// The high word of the pair shifted left by at most 32.
    FunnelLeft(low: Word, high: Word, count: Word) -> (shifted: Word) {
        high.left(count) | low.right(Unsigned, rest::<D>(count))
    }
    /// The low word of the pair shifted right by at most 32.
    FunnelRight(low: Word, high: Word, count: Word) -> (shifted: Word) {
        low.right(Unsigned, count) | high.left(rest::<D>(count))
    }
    /// The low `bits` of `a`, extended through the word; 0 if `bits` is.
    SignExtend(a: Word, bits: Word) -> (extended: Word) { a.left(rest::<D>(bits)).right(Signed, rest::<D>(bits)) }
    ZeroExtend(a: Word, bits: Word) -> (extended: Word) { a & D::Word::ones(bits) }
    /// `length` ones from bit `position` up.
    Mask(position: Word, length: Word) -> (mask: Word) { D::Word::ones(length).left(position) }

    /// Each nibble of the selector's low half picks a byte of the pair; its top bit spreads that byte's sign.
    Permute(low: Word, high: Word, selector: Word) -> (bytes: Word) {
        let word = D::Word::of;
        let byte = |at: u64| {
            let nibble = selector.right(Unsigned, word(4 * at));
            let source = D::Word::select((nibble & word(4)).is_zero(), low, high);
            let picked = source.right(Unsigned, (nibble & word(3)).left(word(3))) & word(0xff);
            let spread = picked.right(Unsigned, word(7)).times(word(0xff));
            D::Word::select((nibble & word(8)).is_zero(), picked, spread).left(word(8 * at))
        };
        byte(0) | byte(1) | byte(2) | byte(3)
    }
    /// Only the low bytes of the position and length count.
    Extract[sign: Sign](a: Word, position: Word, length: Word) -> (field: Word) {
        extract_field::<D, _>(sign, 32, a, position, length)
    }
    ExtractLong[sign: Sign](a: Long, position: Word, length: Word) -> (field: Long) {
        extract_field::<D, _>(sign, 64, a, position, length)
    }
    Insert(field: Word, base: Word, position: Word, length: Word) -> (merged: Word) {
        insert_field::<D, _>(field, base, position, length)
    }
    InsertLong(field: Long, base: Long, position: Word, length: Word) -> (merged: Long) {
        insert_field::<D, _>(field, base, position, length)
    }
}
