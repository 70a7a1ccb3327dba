//! Logic, shifts and bit fields.

use cuvet_ir::float::Test;
use cuvet_ir::pure::{BitOp, IntOp, LongOp, Sign};
use cuvet_ir::{Sources, Src};

use crate::lower::context::Lowering;
use crate::lower::operands::{SINK, Words};
use crate::lower::{Outcome, unknown};
use crate::syntax::Type;

pub(super) const CONNECTIVES: &[(&str, BitOp)] = &[("and", BitOp::And), ("or", BitOp::Or), ("xor", BitOp::Xor)];

impl Lowering<'_> {
    /// Takes `.clamp` or `.wrap`, and gives a mask for [`Lowering::bit_count`].
    fn count_mask(&mut self) -> Outcome<Option<u32>> {
        self.one_of(&[("clamp", None), ("wrap", Some(31))])
    }

    fn bit_count(&mut self, mask: Option<u32>) -> Outcome<Src> {
        let count = self.word()?;
        Ok(mask.map_or(count, |mask| self.ir.value(BitOp::And, (count, mask))))
    }
}

/// `d, a[, b]`
pub(in crate::lower) fn logic(cx: &mut Lowering) -> Outcome {
    let ty = if cx.has("pred") { Type::PREDICATE } else { cx.integer_type(&[16, 32, 64])? };
    let (d, a) = (cx.take()?, cx.read(ty)?);
    if cx.opcode == "cnot" {
        let is_zero = cx.ir.compare_integers(Test::EQUAL, Sign::Unsigned, &a[..], &Src::pair(0)[..a.len()]);
        return cx.write_clean(d, ty, (is_zero, 0));
    }
    let (op, b) = match CONNECTIVES.iter().find(|connective| connective.0 == cx.opcode) {
        Some(&(_, op)) => (op, cx.read(ty)?),
        None => (BitOp::Xor, Src::pair(u64::MAX >> (64 - ty.bits)).words()),
    };
    let value: Words = a.iter().zip(b).map(|(&a, b)| cx.ir.value(op, (a, b))).collect();
    cx.write_clean(d, ty, &value[..])
}

/// `d[|p], a, b, c, table[, q]`
pub(in crate::lower) fn lop3(cx: &mut Lowering) -> Outcome {
    cx.require("b32")?;
    let ([d, p], a, b, c, table) = (cx.take_both()?, cx.word()?, cx.word()?, cx.word()?, cx.constant()?);
    let value = cx.ir.value(BitOp::Lookup(table as u8), (a, b, c));
    if let Some(connective) = cx.choice(CONNECTIVES) {
        let (any, q) = (cx.ir.value(IntOp::NotEqual, (value, 0)), cx.predicate()?);
        let combined = cx.ir.value(connective, (any, q));
        cx.write(p, Type::PREDICATE, combined)?;
    } else if p != SINK {
        return unknown("a predicate result");
    }
    cx.write(d, Type::B32, value)
}

/// `d, a, count`
pub(in crate::lower) fn shift(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[16, 32, 64])?;
    let (d, a, count) = (cx.take()?, cx.read_extended(ty)?, cx.word()?);
    let (word, long) = match (cx.opcode, ty.sign()) {
        ("shl", _) => (BitOp::ShiftLeft, LongOp::ShiftLeft),
        (_, Sign::Signed) => (BitOp::ShiftRightSigned, LongOp::ShiftRightSigned),
        (_, Sign::Unsigned) => (BitOp::ShiftRightUnsigned, LongOp::ShiftRightUnsigned),
    };
    let value = cx.by_width(ty, word, long, (&a[..], count));
    cx.write(d, ty, &value[..])
}

/// `d, low, high, count`
pub(in crate::lower) fn shf(cx: &mut Lowering) -> Outcome {
    cx.require("b32")?;
    let (op, mask) = (cx.one_of(&[("l", BitOp::FunnelLeft), ("r", BitOp::FunnelRight)])?, cx.count_mask()?);
    let (d, low, high, count) = (cx.take()?, cx.word()?, cx.word()?, cx.bit_count(mask)?);
    let value = cx.ir.value(op, (low, high, count));
    cx.write(d, Type::B32, value)
}

/// `d, a`
pub(in crate::lower) fn count(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[32, 64])?;
    let (d, a) = (cx.take()?, cx.read(ty)?);
    let value = match (cx.opcode, &a[..]) {
        ("popc", &[low, high]) => {
            let counts = [low, high].map(|word| cx.ir.value(BitOp::CountOnes, word));
            cx.ir.value(IntOp::Add, counts)
        }
        ("popc", a) => cx.ir.value(BitOp::CountOnes, a),
        (_, a) => cx.ir.value(if ty.bits == 64 { BitOp::LeadingZerosLong } else { BitOp::LeadingZeros }, a),
    };
    cx.write(d, Type::U32, value)
}

/// `d, a`
pub(in crate::lower) fn brev(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[32, 64])?;
    let (d, a) = (cx.take()?, cx.read(ty)?);
    let value: Words = a.iter().rev().map(|&word| cx.ir.value(BitOp::Reverse, word)).collect();
    cx.write(d, ty, &value[..])
}

/// `d, a`
pub(in crate::lower) fn bfind(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[32, 64])?;
    let (d, a) = (cx.take()?, cx.read(ty)?);
    let op = if ty.bits == 64 { BitOp::FindHighestLong(ty.sign()) } else { BitOp::FindHighest(ty.sign()) };
    let mut position = cx.ir.value(op, &a[..]);
    if cx.has("shiftamt") {
        let none = cx.ir.value(IntOp::Equal, (position, u32::MAX));
        let distance = cx.ir.value(IntOp::Sub, (ty.bits - 1, position));
        position = cx.ir.value(IntOp::Select, (none, u32::MAX, distance));
    }
    cx.write(d, Type::U32, position)
}

/// `d, mask, base, offset`
pub(in crate::lower) fn fns(cx: &mut Lowering) -> Outcome {
    cx.require("b32")?;
    let (d, operands) = (cx.take()?, [cx.word()?, cx.word()?, cx.word()?]);
    let value = cx.ir.value(BitOp::FindNth, operands);
    cx.write(d, Type::B32, value)
}

/// `d, a, position, length`
pub(in crate::lower) fn bfe(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[32, 64])?;
    let (d, a, field) = (cx.take()?, cx.read(ty)?, [cx.word()?, cx.word()?]);
    let value = match (ty, field) {
        (Type::U32, [Src::Imm(start @ ..32), Src::Imm(bits @ ..32)]) => cx.field(a[0], start, bits).words(),
        _ => cx.by_width(ty, BitOp::Extract(ty.sign()), BitOp::ExtractLong(ty.sign()), (&a[..], field)),
    };
    cx.write(d, ty, &value[..])
}

/// `d, field, base, position, length`
pub(in crate::lower) fn bfi(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(&[32, 64])?;
    let (d, field, base, position, length) = (cx.take()?, cx.read(ty)?, cx.read(ty)?, cx.word()?, cx.word()?);
    let value = cx.by_width(ty, BitOp::Insert, BitOp::InsertLong, (&field[..], &base[..], position, length));
    cx.write(d, ty, &value[..])
}

/// `d, position, length`
pub(in crate::lower) fn bmsk(cx: &mut Lowering) -> Outcome {
    cx.require("b32")?;
    let mask = cx.count_mask()?;
    let (d, position, length) = (cx.take()?, cx.bit_count(mask)?, cx.bit_count(mask)?);
    let value = cx.ir.value(BitOp::Mask, (position, length));
    cx.write(d, Type::B32, value)
}

/// `d, a, bits`
pub(in crate::lower) fn szext(cx: &mut Lowering) -> Outcome {
    let (mask, ty) = (cx.count_mask()?, cx.integer_type(&[32])?);
    let (d, a, bits) = (cx.take()?, cx.word()?, cx.bit_count(mask)?);
    let value = cx.ir.value(if ty.sign() == Sign::Signed { BitOp::SignExtend } else { BitOp::ZeroExtend }, (a, bits));
    cx.write(d, ty, value)
}

/// `d, low, high, selector`
pub(in crate::lower) fn prmt(cx: &mut Lowering) -> Outcome {
    // In a mode, the selector's two low bits pick one of four plain selectors, here written last to first.
    const MODES: &[(&str, u64)] = &[
        ("f4e", 0x6543_5432_4321_3210),
        ("b4e", 0x0123_7012_6701_5670),
        ("rc8", 0x3333_2222_1111_0000),
        ("ecl", 0x3333_3222_3211_3210),
        ("ecr", 0x3210_2210_1110_0000),
        ("rc16", 0x3232_1010_3232_1010),
    ];
    cx.require("b32")?;
    let (d, low, high, mut selector) = (cx.take()?, cx.word()?, cx.word()?, cx.word()?);
    if let Some(selectors) = cx.choice(MODES) {
        let index = cx.ir.value(BitOp::And, (selector, 3));
        let start = cx.ir.value(BitOp::ShiftLeft, (index, 4));
        selector = cx.ir.pair(LongOp::ShiftRightUnsigned, (Src::pair(selectors), start))[0];
    }
    let value = cx.ir.value(BitOp::Permute, (low, high, selector));
    cx.write(d, Type::B32, value)
}
