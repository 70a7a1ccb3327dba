//! Integer division.

use cuvet_ir::pure::Sign;
use smallvec::smallvec;

use super::{Operator, Term, Terms, Words, is_signed, ones};

impl Terms {
    /// The dividend's words, then the divisor's.
    pub(super) fn division(&mut self, sign: Sign, wants_remainder: bool, operands: &[Term]) -> Option<Words> {
        let (dividend, divisor) = match *operands {
            [a, b, c, d] => (self.join(a, b), self.join(c, d)),
            _ => (operands[0], operands[1]),
        };
        let (signed, width) = (is_signed(sign), self.width(dividend));
        let constant = self.as_constant(divisor).filter(|&value| value != 0)?;
        let is_negative = signed && constant > ones(width) >> 1;
        let magnitude = if is_negative { constant.wrapping_neg() & ones(width) } else { constant };
        if signed && magnitude > ones(width) >> 1 {
            return None;
        }
        let (zero, quotient) =
            (self.constant(0, width), self.with_constant(Operator::Quotient { signed }, dividend, magnitude));
        let mut result = if is_negative { self.sub(zero, quotient) } else { quotient };
        if wants_remainder {
            let taken = self.binary(Operator::Mul, result, divisor);
            result = self.sub(dividend, taken);
        }
        Some(if width == 64 { self.split(result)[..].into() } else { smallvec![result] })
    }
}
