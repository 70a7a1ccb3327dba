//! Integer arithmetic. A 16-bit operation is done on extended words.

use cuvet_ir::float::Test;
use cuvet_ir::pure::{BitOp, IntOp, LongOp, Sign};
use cuvet_ir::{Pure, Sources, Src};

use super::carry;
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Class, Type};

const WIDTHS: &[u32] = &[16, 32, 64];

/// Which part of a product is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Low,
    High,
    Wide,
}

pub(super) const HALVES: &[(&str, Part)] = &[("lo", Part::Low), ("hi", Part::High)];

impl Lowering<'_> {
    /// Runs `word` or `long`, whichever suits `ty`.
    pub(super) fn by_width(
        &mut self,
        ty: Type,
        word: impl Into<Pure>,
        long: impl Into<Pure>,
        src: impl Sources,
    ) -> Words {
        if ty.bits == 64 { self.ir.pair(long, src).words() } else { self.ir.value(word, src).words() }
    }

    /// Takes an integer type, or one of two 16-bit integers.
    fn integer_or_halves(&mut self) -> Outcome<Type> {
        match self.peek_type() {
            Some(Type { class: Class::Signed | Class::Unsigned, bits: 32, packed: true }) => self.ty(),
            _ => self.integer_type(WIDTHS),
        }
    }
}

/// `d, a, b`
pub(in crate::lower) fn add(cx: &mut Lowering) -> Outcome {
    if cx.has("cc") {
        return carry::add(cx, false, true);
    }
    let (ty, subtracts) = (cx.integer_or_halves()?, cx.opcode == "sub");
    let (d, a, b) = (cx.take()?, cx.read(ty)?, cx.read(ty)?);
    let (word, long) = match (subtracts, ty == Type::S32 && cx.has("sat"), ty.packed) {
        (false, false, false) => (IntOp::Add, LongOp::Add),
        (true, false, false) => (IntOp::Sub, LongOp::Sub),
        (false, true, _) => (IntOp::AddSaturate, LongOp::Add),
        (true, true, _) => (IntOp::SubSaturate, LongOp::Sub),
        (false, _, true) => (IntOp::AddHalves, LongOp::Add),
        (true, _, true) => return unknown("this type"),
    };
    let sum = cx.by_width(ty, word, long, (&a[..], &b[..]));
    cx.write(d, ty, &sum[..])
}

/// The low or high half of a product.
pub(super) fn product(cx: &mut Lowering, ty: Type, part: Part, a: &[Src], b: &[Src]) -> Words {
    match (part, ty.bits) {
        (Part::High, 16) => {
            let whole = cx.ir.value(IntOp::Mul, (a, b));
            cx.field(whole, 16, 16).words()
        }
        (Part::High, _) => cx.by_width(ty, IntOp::MulHigh(ty.sign()), LongOp::MulHigh(ty.sign()), (a, b)),
        _ => cx.by_width(ty, IntOp::Mul, LongOp::Mul, (a, b)),
    }
}

/// `d, a, b`, and `c` for `mad`.
pub(in crate::lower) fn multiply(cx: &mut Lowering) -> Outcome {
    if cx.opcode == "mad" && cx.has("cc") {
        return carry::multiply(cx, false, true);
    }
    let part = if cx.has("wide") { Part::Wide } else { cx.one_of(HALVES)? };
    let ty = cx.integer_type(if part == Part::Wide { &[16, 32] } else { WIDTHS })?;
    let result = if part == Part::Wide { Type::new(ty.class, 2 * ty.bits) } else { ty };
    let (d, a, b) = (cx.take()?, cx.read_extended(ty)?, cx.read_extended(ty)?);
    let c = if cx.opcode == "mad" { Some(cx.read(result)?) } else { None };
    let value = match (part, ty.bits, c) {
        (Part::Wide, 32, c) => {
            let c = c.unwrap_or(Src::pair(0).words());
            cx.ir.pair(LongOp::mul_add_wide(ty.sign()), (a[0], b[0], &c[..])).words()
        }
        (Part::Low | Part::Wide, ..=32, Some(c)) => cx.ir.value(IntOp::MulAdd, (a[0], b[0], c[0])).words(),
        (_, _, None) => product(cx, ty, part, &a, &b),
        (_, _, Some(c)) => {
            let add = if ty == Type::S32 && cx.has("sat") { IntOp::AddSaturate } else { IntOp::Add };
            let product = product(cx, ty, part, &a, &b);
            cx.by_width(ty, add, LongOp::Add, (&product[..], &c[..]))
        }
    };
    cx.write(d, result, &value[..])
}

/// `d, a, b`, and `c` for `mad24`. The product has 48 bits.
pub(in crate::lower) fn multiply_24(cx: &mut Lowering) -> Outcome {
    let (part, ty, d) = (cx.one_of(HALVES)?, cx.integer_type(&[32])?, cx.take()?);
    let [a, b] = [cx.word()?, cx.word()?].map(|factor| cx.ir.extend(ty.sign(), factor, 24));
    let mut value = if part == Part::High {
        let whole = cx.ir.pair(LongOp::mul_add_wide(ty.sign()), (a, b, 0, 0));
        cx.ir.value(BitOp::FunnelRight, (whole, 16))
    } else {
        cx.ir.value(IntOp::Mul, (a, b))
    };
    if cx.opcode == "mad24" {
        let saturates = ty == Type::S32 && part == Part::High && cx.has("sat");
        let c = cx.word()?;
        value = cx.ir.value(if saturates { IntOp::AddSaturate } else { IntOp::Add }, (value, c));
    }
    cx.write(d, ty, value)
}

/// `d, a, b`
pub(in crate::lower) fn divide(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(WIDTHS)?;
    let (d, a, b, sign) = (cx.take()?, cx.read_extended(ty)?, cx.read_extended(ty)?, ty.sign());
    let (word, long) =
        if cx.opcode == "div" { (IntOp::Div(sign), LongOp::Div(sign)) } else { (IntOp::Rem(sign), LongOp::Rem(sign)) };
    let value = cx.by_width(ty, word, long, (&a[..], &b[..]));
    cx.write(d, ty, &value[..])
}

/// `d, a`
pub(in crate::lower) fn change_sign(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(WIDTHS)?;
    let (d, a) = (cx.take()?, cx.read_extended(ty)?);
    let value = if cx.opcode == "abs" {
        cx.by_width(ty, IntOp::Abs, LongOp::Abs, &a[..])
    } else {
        cx.by_width(ty, IntOp::Sub, LongOp::Sub, (&Src::pair(0)[..ty.words()], &a[..]))
    };
    cx.write(d, ty, &value[..])
}

fn extremum_op(max: bool, ty: Type) -> Pure {
    match (max, ty.sign()) {
        (false, sign) if ty.packed => IntOp::MinHalves(sign).into(),
        (true, sign) if ty.packed => IntOp::MaxHalves(sign).into(),
        (false, sign) if ty.bits == 64 => LongOp::Min(sign).into(),
        (true, sign) if ty.bits == 64 => LongOp::Max(sign).into(),
        (false, Sign::Signed) => IntOp::MinSigned.into(),
        (false, Sign::Unsigned) => IntOp::MinUnsigned.into(),
        (true, Sign::Signed) => IntOp::MaxSigned.into(),
        (true, Sign::Unsigned) => IntOp::MaxUnsigned.into(),
    }
}

/// `d, a, b`
pub(in crate::lower) fn extremum(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_or_halves()?;
    let (d, a, b, op) = (cx.take()?, cx.read_extended(ty)?, cx.read_extended(ty)?, extremum_op(cx.opcode == "max", ty));
    let mut value = cx.by_width(ty, op, op, (&a[..], &b[..]));
    if ty.class == Class::Signed && ty.bits == 32 && cx.has("relu") {
        value[0] = cx.ir.value(extremum_op(true, ty), (value[0], 0));
    }
    cx.write(d, ty, &value[..])
}

/// `d, a, b, c`: `|a - b| + c`
pub(in crate::lower) fn sad(cx: &mut Lowering) -> Outcome {
    let ty = cx.integer_type(WIDTHS)?;
    let (d, a, b, c) = (cx.take()?, cx.read_extended(ty)?, cx.read_extended(ty)?, cx.read(ty)?);
    if ty.bits < 64 {
        let value = cx.ir.value(IntOp::AbsDiffAdd(ty.sign()), (a[0], b[0], c[0]));
        return cx.write(d, ty, value);
    }
    let less = cx.ir.compare_integers(Test::LESS, ty.sign(), &a[..], &b[..]);
    let (larger, smaller) = (cx.select(less, &b, &a), cx.select(less, &a, &b));
    let distance = cx.ir.pair(LongOp::Sub, (&larger[..], &smaller[..]));
    let value = cx.ir.pair(LongOp::Add, (distance, &c[..]));
    cx.write(d, ty, value)
}

/// `d, a, b, c`
pub(in crate::lower) fn dot(cx: &mut Lowering) -> Outcome {
    let (a_sign, b_sign) = (cx.integer_type(&[32])?.sign(), cx.integer_type(&[32])?.sign());
    let (d, a, b, c) = (cx.take()?, cx.word()?, cx.word()?, cx.word()?);
    let value = if cx.opcode == "dp4a" {
        cx.ir.value(IntOp::Dot4(a_sign, b_sign), (a, b, c))
    } else {
        let b = if cx.one_of(HALVES)? == Part::High { cx.field(b, 16, 16) } else { b };
        cx.ir.value(IntOp::Dot2(a_sign, b_sign), (a, b, c))
    };
    cx.write(d, Type::B32, value)
}
