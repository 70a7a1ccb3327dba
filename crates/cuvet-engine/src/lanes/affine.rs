//! Values that are linear in `threadIdx`, or in its lane and warp. Index arithmetic stays in this form, so it costs one scalar operation
//! for a whole group, and an access needs one bounds check. Each rule is only a shortcut to its operation's meaning.

use cuvet_ir::Pure;
use cuvet_ir::pure::{BitOp, IntOp, LongOp};

use super::Layout;

/// `base + stride · Layout::offsets`, wrapping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub(crate) struct Affine {
    pub(crate) base: u32,
    pub(crate) stride: [u32; 3],
}

/// The least and greatest of some values.
type Bounds<T> = (T, T);

impl Affine {
    #[inline(always)]
    pub(crate) const fn uniform(base: u32) -> Affine {
        Affine { base, stride: [0; 3] }
    }

    #[inline(always)]
    pub(crate) fn constant(self) -> Option<u32> {
        (self.stride[0] | self.stride[1] | self.stride[2] == 0).then_some(self.base)
    }

    #[inline(always)]
    pub(crate) fn at(self, lane: usize, layout: &Layout) -> u32 {
        let term = |axis: usize| self.stride[axis].wrapping_mul(layout.offsets[axis].lane(lane));
        self.base.wrapping_add(term(0)).wrapping_add(term(1)).wrapping_add(term(2))
    }

    #[inline(always)]
    pub(crate) fn plus(self, other: Affine) -> Affine {
        let ([x, y, z], [dx, dy, dz]) = (self.stride, other.stride);
        Affine {
            base: self.base.wrapping_add(other.base),
            stride: [x.wrapping_add(dx), y.wrapping_add(dy), z.wrapping_add(dz)],
        }
    }

    #[inline(always)]
    pub(crate) fn minus(self, other: Affine) -> Affine {
        self.plus(other.scaled(u32::MAX))
    }

    #[inline(always)]
    fn scaled(self, factor: u32) -> Affine {
        let [x, y, z] = self.stride;
        Affine {
            base: self.base.wrapping_mul(factor),
            stride: [x.wrapping_mul(factor), y.wrapping_mul(factor), z.wrapping_mul(factor)],
        }
    }

    #[inline(always)]
    fn times(self, other: Affine) -> Option<Affine> {
        other.constant().map(|factor| self.scaled(factor)).or_else(|| Some(other.scaled(self.constant()?)))
    }

    /// Every bit that is set in some lane is at or above the lowest bit set here.
    #[inline(always)]
    pub(crate) fn low_bits(self) -> u32 {
        self.base | self.stride[0] | self.stride[1] | self.stride[2]
    }

    /// Bounds over the whole group, unless the value wraps within it.
    #[inline(always)]
    pub(crate) fn bounds(self, signed: bool, layout: &Layout) -> Option<Bounds<i64>> {
        let (mut below, mut width) = (0, 0);
        let mut add = |axis: usize| {
            let change = i64::from(self.stride[axis] as i32) * i64::from(layout.reach[axis]);
            below += change.min(0);
            width += change.abs();
        };
        add(0);
        if self.stride[1] | self.stride[2] != 0 {
            add(1);
            add(2);
        }
        let least = self.base.wrapping_add(below as u32);
        let (least, limit) =
            if signed { ((least as i32).into(), i32::MAX.into()) } else { (least.into(), u32::MAX.into()) };
        let (least, limit): (i64, i64) = (least, limit);
        (least + width <= limit).then_some((least, least + width))
    }

    /// The value with its lowest `count` bits cleared, if no lane's carry out of those bits differs from another's.
    #[inline(always)]
    pub(crate) fn above(self, count: u32, layout: &Layout) -> Option<Affine> {
        let low = !u32::MAX.unbounded_shl(count);
        let stride = self.stride.map(|stride| if stride & low == 0 { stride } else { 0 });
        let (least, greatest) = self.minus(Affine { base: self.base & !low, stride }).bounds(count < 32, layout)?;
        let base = (self.base & !low).wrapping_add(least as u32 & !low);
        (least >> count == greatest >> count).then_some(Affine { base, stride })
    }

    /// Its bits from the lowest that is set in `mask` to the highest, and those bits.
    #[inline(always)]
    fn field(self, mask: u32, layout: &Layout) -> Option<(Affine, u32)> {
        let (first, end) = (mask.trailing_zeros(), 32 - mask.leading_zeros());
        let below = if end == 32 { self } else { self.minus(self.above(end, layout)?) };
        let field = if first == 0 { below } else { below.above(first, layout)? };
        Some((field, u32::MAX.unbounded_shl(first) & !u32::MAX.unbounded_shl(end)))
    }

    #[inline(always)]
    pub(crate) fn shifted_right(self, signed: bool, count: u32, layout: &Layout) -> Option<Affine> {
        let ((least, greatest), count) = (self.bounds(signed, layout)?, count.min(32));
        if least >> count == greatest >> count {
            return Some(Affine::uniform((least >> count) as u32));
        }
        let high = self.above(count, layout).filter(|_| count < 32)?;
        let base = if signed { (high.base as i32 >> count) as u32 } else { high.base >> count };
        high.bounds(signed, layout).map(|_| Affine { base, stride: high.stride.map(|by| (by as i32 >> count) as u32) })
    }

    /// Whether all its bits lie below all of `other`'s.
    #[inline(always)]
    fn is_below(self, other: Affine, layout: &Layout) -> bool {
        self.bounds(false, layout).is_some_and(|(_, greatest)| greatest >> other.low_bits().trailing_zeros() == 0)
    }
}

/// `Some` if every `a` is below every `b` (or at most, with `or_equal`), or if none is.
#[inline(always)]
fn less<T: Ord>(a: Bounds<T>, b: Bounds<T>, or_equal: bool) -> Option<bool> {
    let holds = |a: &T, b: &T| if or_equal { a <= b } else { a < b };
    if holds(&a.1, &b.0) { Some(true) } else { (!holds(&a.0, &b.1)).then_some(false) }
}

/// The high word of some 64-bit values, if they share it.
#[inline(always)]
fn high_word((least, greatest): Bounds<i64>) -> Option<Affine> {
    (least >> 32 == greatest >> 32).then_some(Affine::uniform((least >> 32) as u32))
}

#[inline(always)]
fn product((least, greatest): Bounds<i64>, factor: i64) -> Option<Bounds<i64>> {
    let ends = (least.checked_mul(factor)?, greatest.checked_mul(factor)?);
    Some(if factor < 0 { (ends.1, ends.0) } else { ends })
}

/// A closure may carry an attribute only as an argument.
#[inline(always)]
fn inlined<A, R>(closure: impl Fn(A) -> R) -> impl Fn(A) -> R {
    closure
}

/// The results of `op`, if they are affine too. Inputs past its arity are ignored, and so are results.
/// A second result is uniform.
#[inline(always)]
pub(crate) fn propagate(op: Pure, inputs: &[Affine; 4], layout: &Layout) -> Option<[Affine; 2]> {
    match op {
        Pure::Int(op) => int(op, inputs, layout),
        Pure::Bit(op) => bit(op, inputs, layout).map(|value| [value; 2]),
        Pure::Long(op) => long(op, inputs, layout),
        _ => None,
    }
}

#[inline(always)]
fn int(op: IntOp, &[a, b, c, _]: &[Affine; 4], layout: &Layout) -> Option<[Affine; 2]> {
    let is_less = inlined(
        #[inline(always)]
        |(signed, or_equal)| less(a.bounds(signed, layout)?, b.bounds(signed, layout)?, or_equal),
    );
    let truth = |holds: bool| Affine::uniform(holds.into());
    let differ = || match a.minus(b) {
        difference if difference.constant() == Some(0) => Some(false),
        difference => (difference.bounds(false, layout)?.0 > 0).then_some(true),
    };
    let with_carry = inlined(
        #[inline(always)]
        |carry: u32| {
            let (x, y) = (a.bounds(false, layout)?, b.bounds(false, layout)?);
            let sum = |x: i64, y: i64| x + y + i64::from(carry);
            Some([a.plus(b).plus(Affine::uniform(carry)), high_word((sum(x.0, y.0), sum(x.1, y.1)))?])
        },
    );
    let value = match op {
        IntOp::Select => [c, b][usize::from(a.constant()? != 0)],
        IntOp::Add => a.plus(b),
        IntOp::Add3 => a.plus(b).plus(c),
        IntOp::Sub => a.minus(b),
        IntOp::Mul => a.times(b)?,
        IntOp::MulAdd => a.times(b)?.plus(c),
        IntOp::ShiftAdd => a.scaled(1u32.wrapping_shl(b.constant()?)).plus(c),
        IntOp::AddCarryOut => return with_carry(0),
        IntOp::AddCarry => return with_carry(c.constant().filter(|&carry| carry < 2)?),
        IntOp::Equal => truth(!differ()?),
        IntOp::NotEqual => truth(differ()?),
        IntOp::LessSigned => truth(is_less((true, false))?),
        IntOp::LessUnsigned => truth(is_less((false, false))?),
        IntOp::AtMostSigned => truth(is_less((true, true))?),
        IntOp::AtMostUnsigned => truth(is_less((false, true))?),
        IntOp::MinSigned | IntOp::MinUnsigned => [b, a][usize::from(is_less((op == IntOp::MinSigned, true))?)],
        IntOp::MaxSigned | IntOp::MaxUnsigned => [a, b][usize::from(is_less((op == IntOp::MaxSigned, true))?)],
        _ => return None,
    };
    Some([value; 2])
}

#[inline(always)]
fn bit(op: BitOp, &[a, b, c, _]: &[Affine; 4], layout: &Layout) -> Option<Affine> {
    match op {
        BitOp::ShiftLeft => Some(a.scaled(1u32.unbounded_shl(b.constant()?))),
        BitOp::ShiftRightSigned => a.shifted_right(true, b.constant()?, layout),
        BitOp::ShiftRightUnsigned => a.shifted_right(false, b.constant()?, layout),
        BitOp::FunnelLeft => {
            let count = c.constant()?.min(32);
            Some(b.scaled(1u32.unbounded_shl(count)).plus(a.shifted_right(false, 32 - count, layout)?))
        }
        BitOp::And | BitOp::Or | BitOp::Xor => match (a.constant(), b.constant()) {
            (_, Some(mask)) => masked(op, a, mask, layout),
            (Some(mask), _) => masked(op, b, mask, layout),
            _ => (op != BitOp::And && (a.is_below(b, layout) || b.is_below(a, layout))).then(|| a.plus(b)),
        },
        _ => None,
    }
}

/// `op` is `And`, `Or` or `Xor`.
#[inline(always)]
fn masked(op: BitOp, value: Affine, mask: u32, layout: &Layout) -> Option<Affine> {
    let (field, all) = value.field(mask, layout)?;
    let new = match (op, field.constant()) {
        (BitOp::And, Some(old)) => return Some(Affine::uniform(old & mask)),
        (BitOp::Or, Some(old)) => Affine::uniform(old | mask),
        (_, Some(old)) => Affine::uniform(old ^ mask),
        _ if mask != all => return None,
        (BitOp::And, None) => return Some(field),
        (BitOp::Or, None) => Affine::uniform(mask),
        (_, None) => Affine::uniform(mask).minus(field),
    };
    Some(value.minus(field).plus(new))
}

#[inline(always)]
fn long(op: LongOp, &[a, b, c, d]: &[Affine; 4], layout: &Layout) -> Option<[Affine; 2]> {
    // As signed values.
    let pair = inlined(
        #[inline(always)]
        |(low, high): (Affine, Affine)| {
            let high = i64::from(high.constant()? as i32) << 32;
            let (least, greatest) = match low.constant() {
                Some(low) => (low.into(), low.into()),
                None => low.bounds(false, layout)?,
            };
            Some((high + least, high + greatest))
        },
    );
    let is_less = inlined(
        #[inline(always)]
        |(signed, or_equal): (bool, bool)| {
            let flip = |(least, greatest): Bounds<i64>| {
                if signed { (least, greatest) } else { (least ^ i64::MIN, greatest ^ i64::MIN) }
            };
            less(flip(pair((a, b))?), flip(pair((c, d))?), or_equal)
        },
    );
    let truth = |holds: bool| Some([Affine::uniform(holds.into()); 2]);
    let sum = |x: Bounds<i64>, y: Bounds<i64>| high_word((x.0.checked_add(y.0)?, x.1.checked_add(y.1)?));
    match op {
        LongOp::Add => Some([a.plus(c), sum(pair((a, b))?, pair((c, d))?)?]),
        LongOp::Sub => Some([a.minus(c), sum(pair((a, b))?, product(pair((c, d))?, -1)?)?]),
        LongOp::Mul => {
            let factor = (u64::from(c.constant()?) | u64::from(d.constant()?) << 32) as i64;
            Some([a.scaled(c.base), high_word(product(pair((a, b))?, factor)?)?])
        }
        LongOp::ShiftLeft => {
            let count = c.constant().filter(|&count| count < 32)?;
            Some([a.scaled(1 << count), high_word(product(pair((a, b))?, 1 << count)?)?])
        }
        LongOp::MulAddWideSigned | LongOp::MulAddWideUnsigned => {
            let signed = op == LongOp::MulAddWideSigned;
            let (varying, factor) = if b.constant().is_some() { (a, b.base) } else { (b, a.constant()?) };
            let wide_factor = if signed { i64::from(factor as i32) } else { i64::from(factor) };
            let high = sum(product(varying.bounds(signed, layout)?, wide_factor)?, pair((c, d))?)?;
            Some([varying.scaled(factor).plus(c), high])
        }
        LongOp::LessSigned => truth(is_less((true, false))?),
        LongOp::LessUnsigned => truth(is_less((false, false))?),
        LongOp::AtMostSigned => truth(is_less((true, true))?),
        LongOp::AtMostUnsigned => truth(is_less((false, true))?),
        _ => None,
    }
}
