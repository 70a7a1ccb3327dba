//! Logic, shifts and bit fields.

use super::Sign;

#[inline(always)]
fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

#[inline(always)]
fn joined(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn extract_field(sign: Sign, bits: u32, value: u64, position: u32, length: u32) -> u64 {
    let (position, length) = (position & 0xff, length & 0xff);
    let present = length.min(bits.saturating_sub(position));
    let field = value.unbounded_shr(position) & low_bits(present);
    let negative = sign == Sign::Signed && length > 0 && value >> (position + length - 1).min(bits - 1) & 1 == 1;
    if negative { field | !low_bits(present) } else { field }
}

fn insert_field(field: u64, base: u64, position: u32, length: u32) -> u64 {
    let mask = low_bits(length & 0xff).unbounded_shl(position & 0xff);
    base & !mask | field.unbounded_shl(position & 0xff) & mask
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

    And(a: u32, b: u32) -> u32 { a & b }
    Or(a: u32, b: u32) -> u32 { a | b }
    Xor(a: u32, b: u32) -> u32 { a ^ b }
    /// Bit `4a + 2b + c` of the table, for each bit position.
    Lookup[table: u8](a: u32, b: u32, c: u32) -> u32 {
        let entry = |index: u32| 0u32.wrapping_sub(u32::from(table) >> index & 1);
        let choose = |selector: u32, if_set: u32, if_clear: u32| if_clear ^ (selector & (if_set ^ if_clear));
        let by_c = |index: u32| choose(c, entry(index + 1), entry(index));
        choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)))
    }

    ShiftLeft(a: u32, count: u32) -> u32 { a.unbounded_shl(count) }
    ShiftRightUnsigned(a: u32, count: u32) -> u32 { a.unbounded_shr(count) }
    ShiftRightSigned(a: i32, count: u32) -> i32 { a >> count.min(31) }
    /// The high word of the pair shifted left by at most 32.
    FunnelLeft(low: u32, high: u32, count: u32) -> u32 {
        high.unbounded_shl(count) | low.unbounded_shr(32 - count.min(32))
    }
    /// The low word of the pair shifted right by at most 32.
    FunnelRight(low: u32, high: u32, count: u32) -> u32 {
        low.unbounded_shr(count) | high.unbounded_shl(32 - count.min(32))
    }
    /// The low `bits` of `a`, extended through the word; 0 if `bits` is.
    SignExtend(a: i32, bits: u32) -> i32 {
        let unused = 32 - bits.min(32);
        a.unbounded_shl(unused) >> unused.min(31)
    }
    ZeroExtend(a: u32, bits: u32) -> u32 { a & !u32::MAX.unbounded_shl(bits) }
    /// `length` ones from bit `position` up.
    Mask(position: u32, length: u32) -> u32 { (!u32::MAX.unbounded_shl(length)).unbounded_shl(position) }

    /// Each nibble of the selector's low half picks a byte of the pair; its top bit spreads that byte's sign.
    Permute(low: u32, high: u32, selector: u32) -> u32 {
        let byte = |at: u32| {
            let nibble = selector >> (4 * at);
            let picked = (if nibble & 4 == 0 { low } else { high }) >> (8 * (nibble & 3)) & 0xff;
            (if nibble & 8 == 0 { picked } else { (picked >> 7) * 0xff }) << (8 * at)
        };
        byte(0) | byte(1) | byte(2) | byte(3)
    }
    /// Only the low bytes of the position and length count.
    Extract[sign: Sign](a: u32, position: u32, length: u32) -> u32 {
        extract_field(sign, 32, a.into(), position, length) as u32
    }
    ExtractLong[sign: Sign](a: u64, position: u32, length: u32) -> u64 { extract_field(sign, 64, a, position, length) }
    Insert(field: u32, base: u32, position: u32, length: u32) -> u32 {
        insert_field(field.into(), base.into(), position, length) as u32
    }
    InsertLong(field: u64, base: u64, position: u32, length: u32) -> u64 { insert_field(field, base, position, length) }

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
        let bits = if sign == Sign::Signed && (high as i32) < 0 { !joined(low, high) } else { joined(low, high) };
        63u32.wrapping_sub(bits.leading_zeros())
    }
    /// The `offset`th set bit counting from `base`, downward if negative; all ones if there is none.
    FindNth(mask: u32, base: u32, offset: i32) -> u32 { nth_set_bit(mask, base, offset).unwrap_or(u32::MAX) }
}
