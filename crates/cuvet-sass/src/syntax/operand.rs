//! The operands of an instruction.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum File {
    General,
    Uniform,
    Predicate,
    UniformPredicate,
    Barrier,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Register {
    pub(crate) file: File,
    /// `None` for `RZ`, `URZ`, `PT` and `UPT`, which are constants.
    pub(crate) number: Option<u8>,
}

/// The sum between the brackets of `[R2.64+UR4+0x10]`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Address<'a> {
    /// The register with its suffix, such as `64`, `U32` or `X4`.
    pub(crate) general: Option<(Register, &'a str)>,
    pub(crate) uniform: Option<(Register, &'a str)>,
    pub(crate) offset: i64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind<'a> {
    Register(Register),
    Integer(i64),
    /// A floating-point immediate. The text does not give a NaN's bits, so they are all read from the encoding.
    Float(f64),
    /// `c[bank][address]`
    Constant {
        bank: u32,
        address: Address<'a>,
    },
    /// `[address]` or `desc[UR4][address]`. A descriptor only steers the caches.
    Memory(Address<'a>),
    /// `` `(label) ``
    Label(&'a str),
    /// `32@lo(symbol)`: an immediate that the cubin's relocations define.
    Relocated,
    /// Anything else: a special register, `PR`, `SB0`, or text that cuvet cannot read.
    Name(&'a str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Operand<'a> {
    pub(crate) text: &'a str,
    pub(crate) kind: Kind<'a>,
    /// `-R0`
    pub(crate) negated: bool,
    /// `~R0` or `!P0`
    pub(crate) inverted: bool,
    /// `|R0|`
    pub(crate) absolute: bool,
    /// `H0_H0` in `R0.H0_H0`; empty if there is none.
    pub(crate) suffix: &'a str,
}

impl Register {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let files = [
            ("R", File::General, "Z", 255),
            ("UR", File::Uniform, "Z", 255),
            ("P", File::Predicate, "T", 7),
            ("UP", File::UniformPredicate, "T", 7),
            ("B", File::Barrier, "?", 16),
        ];
        files.into_iter().find_map(|(prefix, file, constant, count)| {
            let number = match text.strip_prefix(prefix)? {
                rest if rest == constant => None,
                digits => Some(digits.parse::<u8>().ok().filter(|&number| number < count)?),
            };
            Some(Self { file, number })
        })
    }

    pub(crate) fn is_predicate(self) -> bool {
        matches!(self.file, File::Predicate | File::UniformPredicate)
    }
}

fn integer(text: &str) -> Option<i64> {
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let magnitude = u64::from_str_radix(digits.strip_prefix("0x")?, 16).ok()? as i64;
    Some(if negative { magnitude.wrapping_neg() } else { magnitude })
}

fn float(text: &str) -> Option<f64> {
    match text.strip_prefix(['+', '-']).unwrap_or(text) {
        "QNAN" | "SNAN" => Some(f64::NAN),
        digits if digits == "INF" || digits.starts_with(|c: char| c.is_ascii_digit()) => text.parse().ok(),
        _ => None,
    }
}

impl<'a> Address<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut address = Self::default();
        for term in text.split('+').map(str::trim) {
            if let Some(offset) = integer(term) {
                address.offset = address.offset.wrapping_add(offset);
                continue;
            }
            let (name, suffix) = term.split_once('.').unwrap_or((term, ""));
            let register = Register::parse(name)?;
            let slot = match register.file {
                File::General => &mut address.general,
                File::Uniform => &mut address.uniform,
                _ => return None,
            };
            if slot.replace((register, suffix)).is_some() {
                return None;
            }
        }
        Some(address)
    }
}

impl<'a> Kind<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let Some(brackets) = text.strip_suffix(']') else { return Register::parse(text).map(Self::Register) };
        if let Some(inner) = brackets.strip_prefix("c[") {
            let (bank, address) = inner.split_once(']')?;
            let address = Address::parse(address.trim_start().strip_prefix('[')?)?;
            return Some(Self::Constant { bank: u32::try_from(integer(bank)?).ok()?, address });
        }
        let inner = match brackets.strip_prefix("desc[") {
            Some(inner) => inner.split_once("][")?.1,
            None => brackets.strip_prefix('[')?,
        };
        Address::parse(inner).map(Self::Memory)
    }
}

impl<'a> Operand<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let plain = |kind| Self { text, kind, negated: false, inverted: false, absolute: false, suffix: "" };
        if let Some(value) = integer(text) {
            plain(Kind::Integer(value))
        } else if let Some(value) = float(text) {
            plain(Kind::Float(value))
        } else if let Some(label) = text.strip_prefix("`(").and_then(|label| label.strip_suffix(')')) {
            plain(Kind::Label(label))
        } else if text.starts_with("32@") {
            plain(Kind::Relocated)
        } else {
            Self::parse_decorated(text).unwrap_or(plain(Kind::Name(text)))
        }
    }

    fn parse_decorated(text: &'a str) -> Option<Self> {
        let strip = |text: &'a str, marks: &[char]| text.strip_prefix(marks).map_or((false, text), |rest| (true, rest));
        let (negated, rest) = strip(text, &['-']);
        let (inverted, rest) = strip(rest, &['~', '!']);
        let (absolute, rest) = strip(rest, &['|']);
        let end = rest.rfind(']').map(|at| at + 1).or_else(|| rest.find(['.', '|'])).unwrap_or(rest.len());
        let (core, tail) = rest.split_at(end);
        // `.reuse` is a hint to the operand cache.
        let mut suffixes = tail.split(['.', '|']).filter(|suffix| !matches!(*suffix, "" | "reuse"));
        let mut suffix = suffixes.next().unwrap_or_default();
        // A pair of floats has its order after it.
        if suffix == "F32x2" {
            suffix = suffixes.next()?;
        }
        let kind = Kind::parse(core).filter(|_| suffixes.next().is_none())?;
        Some(Self { text, kind, negated, inverted, absolute, suffix })
    }

    pub(crate) fn register(&self) -> Option<Register> {
        match self.kind {
            Kind::Register(register) => Some(register),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn general(number: u8) -> Register {
        Register { file: File::General, number: Some(number) }
    }

    #[test]
    fn reads_decorations() {
        let operand = Operand::parse("-|R4|.reuse.H0_H0");
        assert_eq!(operand.kind, Kind::Register(general(4)));
        assert_eq!((operand.negated, operand.absolute, operand.inverted, operand.suffix), (true, true, false, "H0_H0"));
    }

    #[test]
    fn reads_addresses() {
        let address = Address { general: Some((general(2), "64")), uniform: None, offset: -4 };
        assert_eq!(Operand::parse("desc[UR4][R2.64+-0x4]").kind, Kind::Memory(address));
        let address = Address { general: Some((general(6), "")), uniform: None, offset: 0x10 };
        assert_eq!(Operand::parse("c[0x3][R6+0x10]").kind, Kind::Constant { bank: 3, address });
    }

    #[test]
    fn reads_immediates() {
        assert_eq!(Operand::parse("-0x80000000").kind, Kind::Integer(-0x8000_0000));
        assert_eq!(Operand::parse("-INF").kind, Kind::Float(f64::NEG_INFINITY));
        assert_eq!(Operand::parse("1.5e-3").kind, Kind::Float(1.5e-3));
    }

    #[test]
    fn leaves_what_it_cannot_read_as_a_name() {
        for text in ["R255", "P7", "[R1+R2]", "R1.H0.H1", "c[0x0]", "SR_TID.X", "gdesc[UR4]"] {
            assert_eq!(Operand::parse(text).kind, Kind::Name(text));
        }
    }
}
