//! Reads sources and writes destinations. Each reader accepts only the decorations that it gives a meaning.

use cuvet_ir::pure::BitOp;
use cuvet_ir::{Pair, Sources, Src};
use smallvec::SmallVec;

use super::algebra::{Condition, Term};
use super::context::Lowering;
use super::{Outcome, unknown};
use crate::bytes::u32_at;
use crate::syntax::{File, Kind, Operand, Register};

pub(super) type Words = SmallVec<[Src; 4]>;

/// Where an instruction's 32-bit immediate starts.
const IMMEDIATE_BYTE: usize = 4;
/// Its bits 1 to 3 hold the first predicate result, or 7 for none.
const FIRST_PREDICATE_BYTE: usize = 10;
pub(super) const NO_PREDICATE: Register = Register { file: File::Predicate, number: None };

impl<'a> Operand<'a> {
    /// The same operand with no `-`, `~` or `| |`, for a reader that applies those itself.
    pub(super) fn unsigned(self) -> Self {
        Self { negated: false, inverted: false, absolute: false, ..self }
    }

    pub(super) fn without_suffix(self) -> Self {
        Self { suffix: "", ..self }
    }

    fn is_bare(&self) -> bool {
        !(self.negated || self.inverted || self.absolute) && self.suffix.is_empty()
    }

    /// The position, in bits, of the byte or half that a suffix such as `.B2` or `.H1` selects.
    pub(super) fn selected_bit(&self, width: u32) -> Outcome<u32> {
        match (self.suffix, width) {
            ("", _) | ("B0", 8) | ("H0", 16) => Ok(0),
            ("B1", 8) => Ok(8),
            ("B2", 8) | ("H1", 16) => Ok(16),
            ("B3", 8) => Ok(24),
            _ => self.rejected(),
        }
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn next_is_predicate(&self) -> bool {
        self.peek().and_then(|operand| operand.register()).is_some_and(Register::is_predicate)
    }

    fn destination_in(&mut self, files: [File; 2]) -> Outcome<Register> {
        let operand = self.take()?;
        match operand.register() {
            Some(register) if operand.is_bare() && files.contains(&register.file) => {
                if register.file == files[1] {
                    self.set_uniform(true);
                }
                Ok(register)
            }
            _ => operand.rejected(),
        }
    }

    pub(super) fn destination(&mut self) -> Outcome<Register> {
        self.destination_in([File::General, File::Uniform])
    }

    pub(super) fn predicate_destination(&mut self) -> Outcome<Register> {
        self.destination_in([File::Predicate, File::UniformPredicate])
    }

    /// The text leaves out a predicate result that is discarded.
    pub(super) fn optional_predicate_destination(&mut self) -> Outcome<Register> {
        if self.next_is_predicate() { self.predicate_destination() } else { Ok(NO_PREDICATE) }
    }

    /// Two such results. If the text shows one, only the encoding says which.
    pub(super) fn optional_predicate_destinations(&mut self) -> Outcome<[Register; 2]> {
        let shown = [self.optional_predicate_destination()?, self.optional_predicate_destination()?];
        let first =
            self.section.binary.code.bytes.get(self.offset as usize + FIRST_PREDICATE_BYTE).map(|byte| byte >> 1 & 7);
        Ok(if first == Some(7) && shown[1].number.is_none() { [NO_PREDICATE, shown[0]] } else { shown })
    }

    /// Queues `words` for `first` and the registers after it. Of two writes to one register, the earlier stays.
    pub(super) fn write(&mut self, first: Register, words: impl Sources) -> Outcome {
        let uniform = matches!(first.file, File::Uniform | File::UniformPredicate);
        for (index, word) in words.words().into_iter().enumerate() {
            if let Src::Reg(register) = self.register(first, index)?
                && self.writes.iter().all(|write| write.0 != register)
            {
                self.writes.push((register, word, uniform));
            }
        }
        Ok(())
    }

    /// The register `index` after `first`.
    pub(super) fn register(&mut self, first: Register, index: usize) -> Outcome<Src> {
        let Some(number) = first.number else { return Ok(Src::Imm(first.is_predicate().into())) };
        match u8::try_from(usize::from(number) + index) {
            Ok(number) if number < u8::MAX => Ok(self.registers.numbered(&mut self.ir, first.file, number).into()),
            _ => unknown("registers past the last"),
        }
    }

    /// The instruction's 32-bit immediate, from its encoding.
    pub(super) fn encoded_immediate(&self) -> Outcome<u32> {
        u32_at(&self.section.binary.code.bytes, self.offset as usize + IMMEDIATE_BYTE)
            .map_or_else(|| unknown("cut short"), Ok)
    }

    /// `count` consecutive words of an operand that has no decoration.
    pub(super) fn words_of(&mut self, operand: Operand<'a>, count: usize) -> Outcome<Words> {
        match operand.kind {
            _ if !operand.is_bare() => operand.rejected(),
            Kind::Register(first) if matches!(first.file, File::General | File::Uniform) => {
                (0..count).map(|index| self.register(first, index)).collect()
            }
            Kind::Constant { bank, address } => self.constant(bank, address, 4 * count as u8, false),
            Kind::Integer(value) if count == 1 && (-(1 << 31)..1 << 32).contains(&value) => Ok((value as u32).words()),
            Kind::Relocated if count == 1 => Ok(self.relocated_immediate()?.words()),
            _ => operand.rejected(),
        }
    }

    pub(super) fn word_of(&mut self, operand: Operand<'a>) -> Outcome<Src> {
        Ok(self.words_of(operand, 1)?[0])
    }

    pub(super) fn pair_of(&mut self, operand: Operand<'a>) -> Outcome<Pair> {
        self.words_of(operand, 2).map(|words| [words[0], words[1]])
    }

    /// One word, or two if `wide`. The text shows an immediate as it is extended.
    pub(super) fn integer_of(&mut self, operand: Operand<'a>, wide: bool) -> Outcome<Words> {
        match operand.kind {
            Kind::Integer(value) if wide => Ok(Src::pair(value as u64).words()),
            _ => self.words_of(operand, 1 + usize::from(wide)),
        }
    }

    pub(super) fn integer_words(&mut self, wide: bool) -> Outcome<Words> {
        let operand = self.take()?;
        self.integer_of(operand, wide)
    }

    /// Takes `count` predicates that must be this constant, since ptxas has shown no other use of them.
    pub(super) fn unused_predicates(&mut self, count: usize, value: bool) -> Outcome {
        for _ in 0..count {
            let operand = self.take()?;
            if self.condition_of(operand)?.known() != Some(value) {
                return operand.rejected();
            }
        }
        Ok(())
    }

    pub(super) fn words(&mut self, count: usize) -> Outcome<Words> {
        let operand = self.take()?;
        self.words_of(operand, count)
    }

    pub(super) fn word(&mut self) -> Outcome<Src> {
        Ok(self.words(1)?[0])
    }

    pub(super) fn integer(&mut self) -> Outcome<i64> {
        let operand = self.take()?;
        if let Kind::Integer(value) = operand.kind { Ok(value) } else { operand.rejected() }
    }

    /// An immediate from 0 to `limit`.
    pub(super) fn small_integer(&mut self, limit: u8) -> Outcome<u8> {
        let value = self.integer()?;
        u8::try_from(value).ok().filter(|&value| value <= limit).map_or_else(|| unknown(format!("{value:#x}")), Ok)
    }

    pub(super) fn name(&mut self) -> Outcome<&'a str> {
        let operand = self.take()?;
        if let Kind::Name(name) = operand.kind { Ok(name) } else { operand.rejected() }
    }

    /// A word that may have `~`.
    pub(super) fn bits(&mut self) -> Outcome<Src> {
        let operand = self.take()?;
        let word = self.word_of(Operand { inverted: false, ..operand })?;
        Ok(self.invert_if(operand.inverted, word))
    }

    pub(super) fn invert_if(&mut self, inverted: bool, word: Src) -> Src {
        if inverted { self.ir.value(BitOp::Xor, (word, u32::MAX)) } else { word }
    }

    /// A word that may have `-` or `~`.
    pub(super) fn term(&mut self) -> Outcome<Term> {
        let operand = self.take()?;
        let word = self.word_of(Operand { negated: false, inverted: false, ..operand })?;
        Ok(Term { value: self.invert_if(operand.inverted, word), negated: operand.negated })
    }

    pub(super) fn condition_of(&mut self, operand: Operand<'a>) -> Outcome<Condition> {
        match operand.register() {
            Some(register) if register.is_predicate() && (Operand { inverted: false, ..operand }).is_bare() => {
                Ok(Condition { value: self.register(register, 0)?, inverted: operand.inverted })
            }
            _ => operand.rejected(),
        }
    }

    pub(super) fn condition(&mut self) -> Outcome<Condition> {
        let operand = self.take()?;
        self.condition_of(operand)
    }

    /// The text leaves out a condition that is `PT`.
    pub(super) fn optional_condition(&mut self) -> Outcome<Condition> {
        if self.next_is_predicate() { self.condition() } else { Ok(Condition::TRUE) }
    }

    /// A predicate as the number 0 or 1.
    pub(super) fn predicate(&mut self) -> Outcome<Src> {
        let condition = self.condition()?;
        Ok(self.truth(condition))
    }

    /// Applies an operand's `| |` and `-` to the sign bits of one or two floats in a word.
    pub(super) fn apply_signs(&mut self, operand: Operand<'a>, word: Src, sign_bits: u32) -> Outcome<Src> {
        Ok(match (operand.negated, operand.absolute) {
            _ if operand.inverted => return operand.rejected(),
            (false, false) => word,
            (false, true) => self.ir.value(BitOp::And, (word, !sign_bits)),
            (true, false) => self.ir.value(BitOp::Xor, (word, sign_bits)),
            (true, true) => self.ir.value(BitOp::Or, (word, sign_bits)),
        })
    }

    /// The encoded immediate, which `decode` must find to be the number that the text shows.
    pub(super) fn float_immediate(&self, shown: f64, decode: impl Fn(u32) -> f64) -> Outcome<u32> {
        let bits = self.encoded_immediate()?;
        let encoded = decode(bits);
        // The text has about twenty digits, so a long fraction can differ in its last place.
        let agrees = encoded == shown || (encoded / shown - 1.0).abs() < 1e-9 || encoded.is_nan() && shown.is_nan();
        if agrees { Ok(bits) } else { unknown(format!("the encoding of {shown}")) }
    }
}
