//! Parses operands, folding constant expressions as it goes.

use super::{Operand, Parsed, Parser, Token};

/// Far more than any compiler writes, and little enough for the stack.
const MAX_DEPTH: u32 = 64;

/// An operand, and whether it is an integer that counts as unsigned in shifts, divisions and comparisons.
type Value<'a> = (Operand<'a>, bool);

fn precedence(mark: &str) -> Option<u8> {
    Some(match mark {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

fn literal(text: &str) -> Option<Value<'static>> {
    let digits = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0f" | "0F", bits)) if bits.len() == 8 => {
            return Some((Operand::Single(u32::from_str_radix(bits, 16).ok()?), false));
        }
        Some(("0d" | "0D", bits)) if bits.len() == 16 => {
            return Some((Operand::Double(u64::from_str_radix(bits, 16).ok()?), false));
        }
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ if text.contains(['.', 'e', 'E']) => {
            return Some((Operand::Double(text.parse::<f64>().ok()?.to_bits()), false));
        }
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let value = u64::from_str_radix(digits, radix).ok()? as i64;
    Some((Operand::Integer(value), value < 0 || text.ends_with('U')))
}

fn fold_integers(mark: &str, (a, a_unsigned): (i64, bool), (b, b_unsigned): (i64, bool)) -> Option<Value<'static>> {
    let widen = |value: i64, unsigned: bool| if unsigned { i128::from(value as u64) } else { i128::from(value) };
    let unsigned = a_unsigned || b_unsigned;
    let (x, y) = (widen(a, unsigned), widen(b, unsigned));
    let (value, unsigned) = match mark {
        "+" => (x + y, unsigned),
        "-" => (x - y, unsigned),
        "*" => (x.wrapping_mul(y), unsigned),
        "/" => (x.checked_div(y)?, unsigned),
        "%" => (widen(a, true).checked_rem(widen(b, true))?, true),
        "<<" => (x.unbounded_shl(b as u32), a_unsigned),
        ">>" => (widen(a, a_unsigned).unbounded_shr(b as u32), a_unsigned),
        "&" => (x & y, true),
        "|" => (x | y, true),
        "^" => (x ^ y, true),
        "<" => ((x < y).into(), false),
        ">" => ((x > y).into(), false),
        "<=" => ((x <= y).into(), false),
        ">=" => ((x >= y).into(), false),
        "==" => ((x == y).into(), false),
        "!=" => ((x != y).into(), false),
        "&&" => ((x != 0 && y != 0).into(), false),
        _ => ((x != 0 || y != 0).into(), false),
    };
    Some((Operand::Integer(value as i64), unsigned))
}

fn fold<'a>(mark: &str, (left, left_unsigned): Value<'a>, (right, right_unsigned): Value<'a>) -> Option<Value<'a>> {
    use Operand::{Both, Double, Integer, Name, Offset, Vector};
    let signed = |amount: i64| if mark == "-" { amount.wrapping_neg() } else { amount };
    let operand = match (left, mark, right) {
        (Integer(a), _, Integer(b)) => return fold_integers(mark, (a, left_unsigned), (b, right_unsigned)),
        (Name(name), "+" | "-", Integer(amount)) | (Integer(amount), "+", Name(name)) => Offset(name, signed(amount)),
        (Offset(name, offset), "+" | "-", Integer(amount)) => Offset(name, offset.wrapping_add(signed(amount))),
        (first @ (Name(_) | Vector(_)), "|", second @ Name(_)) => Both(Box::new([first, second])),
        (Double(a), _, Double(b)) => {
            let (a, b) = (f64::from_bits(a), f64::from_bits(b));
            let results = [("+", a + b), ("-", a - b), ("*", a * b), ("/", a / b)];
            Double(results.into_iter().find(|result| result.0 == mark)?.1.to_bits())
        }
        _ => return None,
    };
    Some((operand, false))
}

impl<'a> Parser<'a> {
    pub(crate) fn operand(&mut self) -> Parsed<Operand<'a>> {
        Ok(self.conditional()?.0)
    }

    /// A literal that fits in `T`.
    pub(super) fn integer<T: TryFrom<i64>>(&mut self) -> Parsed<T> {
        if let Token::Number(text) = self.token
            && let Some((Operand::Integer(value), _)) = literal(text)
            && let Ok(value) = T::try_from(value)
        {
            self.advance()?;
            return Ok(value);
        }
        self.expected("an integer in range")
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<Value<'a>>) -> Parsed<Value<'a>> {
        if self.depth == MAX_DEPTH {
            return self.error("this operand is nested too deeply");
        }
        self.depth += 1;
        let value = parse(self);
        self.depth -= 1;
        value
    }

    fn conditional(&mut self) -> Parsed<Value<'a>> {
        let value = self.binary(0)?;
        if !self.eat("?")? {
            return Ok(value);
        }
        let Operand::Integer(condition) = value.0 else { return self.error("`?` needs a constant condition") };
        let if_true = self.nested(Self::conditional)?;
        self.expect(":")?;
        let if_false = self.nested(Self::conditional)?;
        Ok(if condition != 0 { if_true } else { if_false })
    }

    fn binary(&mut self, above: u8) -> Parsed<Value<'a>> {
        let mut left = self.nested(Self::unary)?;
        while let Token::Mark(mark) = self.token
            && let Some(level) = precedence(mark).filter(|&level| level > above)
        {
            self.advance()?;
            let Some(folded) = fold(mark, left, self.binary(level)?) else {
                return self.error(format!("`{mark}` does not apply to these operands"));
            };
            left = folded;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Value<'a>> {
        let Token::Mark(mark @ ("-" | "+" | "!" | "~")) = self.token else { return self.primary() };
        self.advance()?;
        let (operand, unsigned) = self.nested(Self::unary)?;
        Ok(match (mark, operand) {
            ("+", operand) => (operand, unsigned),
            ("-", Operand::Integer(value)) => (Operand::Integer(value.wrapping_neg()), unsigned),
            ("-", Operand::Single(bits)) => (Operand::Single(bits ^ 1 << 31), false),
            ("-", Operand::Double(bits)) => (Operand::Double(bits ^ 1 << 63), false),
            ("-", register @ (Operand::Name(_) | Operand::Selected(..))) => (Operand::Negated(register.into()), false),
            ("!", Operand::Integer(value)) => (Operand::Integer((value == 0).into()), false),
            ("!", predicate @ Operand::Name(_)) => (Operand::Not(predicate.into()), false),
            ("~", Operand::Integer(value)) => (Operand::Integer(!value), true),
            (_, operand) => return self.error(format!("`{mark}` does not apply to `{operand}`")),
        })
    }

    fn primary(&mut self) -> Parsed<Value<'a>> {
        if !matches!(self.token, Token::Word(_) | Token::Number(_) | Token::Mark("(" | "[" | "{")) {
            return self.expected("an operand");
        }
        let operand = match self.advance()? {
            Token::Word("WARP_SZ") => Operand::Integer(cuvet_ir::WARP_SIZE as i64),
            Token::Word(name) if self.eat("[")? => {
                let index = self.operand()?;
                self.expect("]")?;
                Operand::Element(name, index.into())
            }
            Token::Word(name) => self.dotted()?.map_or(Operand::Name(name), |part| Operand::Selected(name, part)),
            Token::Number(text) => return literal(text).map_or_else(|| self.error(format!("bad number `{text}`")), Ok),
            Token::Mark("[") => Operand::Address(self.list_until("]", Self::operand)?),
            Token::Mark("{") => Operand::Vector(self.list_until("}", Self::operand)?),
            _ => return self.parenthesised(),
        };
        Ok((operand, false))
    }

    fn parenthesised(&mut self) -> Parsed<Value<'a>> {
        if let Token::Dotted(cast @ ("s64" | "u64")) = self.token {
            self.advance()?;
            self.expect(")")?;
            return Ok((self.nested(Self::unary)?.0, cast == "u64"));
        }
        let value = self.conditional()?;
        self.expect(")")?;
        Ok(value)
    }
}
