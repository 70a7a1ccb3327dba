//! Reads and writes the operands that are values.

use cuvet_ir::pure::{BitOp, IntOp, Sign};
use cuvet_ir::{Pair, Reg, Sources, Src};
use smallvec::SmallVec;

use super::context::Lowering;
use super::scopes::Meaning;
use super::{Outcome, unknown};
use crate::syntax::{Class, Operand, StateSpace, Type};

pub(super) type Words = SmallVec<[Src; 4]>;

pub(super) const SINK: &Operand = &Operand::Name("_");

pub(super) fn rejected<T>(operand: &Operand) -> Outcome<T> {
    unknown(format!("the operand `{operand}`"))
}

/// The first two words; a missing one is zero.
pub(super) fn pair_of(words: &[Src]) -> Pair {
    [0, 1].map(|word| words.get(word).copied().unwrap_or(Src::ZERO))
}

fn lane_named(selector: &str) -> Option<u32> {
    let lanes = [["x", "r"], ["y", "g"], ["z", "b"], ["w", "a"]];
    lanes.iter().position(|names| names.contains(&selector)).map(|lane| lane as u32)
}

impl<'a> Lowering<'a> {
    pub(super) fn take(&mut self) -> Outcome<&'a Operand<'a>> {
        self.operands.split_off_first().map_or_else(|| unknown("too few operands"), Ok)
    }

    /// Takes `d|p`, or `d` alone with the sink in place of `p`.
    pub(super) fn take_both(&mut self) -> Outcome<[&'a Operand<'a>; 2]> {
        Ok(match self.take()? {
            Operand::Both(both) => both.each_ref(),
            alone => [alone, SINK],
        })
    }

    /// The local and number of the register that `name` stands for.
    pub(super) fn find_register(&self, name: &'a str) -> Option<(usize, u32)> {
        let Meaning::Local(local, number) = self.scopes.find(name, self.statement)? else { return None };
        (self.scopes.locals[local].declaration.space == StateSpace::Register).then_some((local, number))
    }

    /// A scalar register or one lane of a vector register, with its declared type.
    fn try_register(&mut self, operand: &Operand<'a>) -> Option<(Reg, Type)> {
        let (name, lane) = match *operand {
            Operand::Name(name) => (name, None),
            Operand::Selected(name, selector) => (name, Some(lane_named(selector)?)),
            _ => return None,
        };
        let (local, number) = self.find_register(name)?;
        let declaration = self.scopes.locals[local].declaration;
        let fits = lane.map_or(declaration.lanes == 1, |lane| lane < declaration.lanes);
        let skipped = lane.unwrap_or(0) * declaration.ty.words() as u32;
        fits.then(|| (self.first_register(local, number).plus(skipped), declaration.ty))
    }

    pub(super) fn register(&mut self, operand: &Operand<'a>) -> Outcome<(Reg, Type)> {
        self.try_register(operand).map_or_else(|| rejected(operand), Ok)
    }

    /// The elements of `{a, b}` or of a vector register; anything else is its own only element.
    pub(super) fn elements(&self, operand: &Operand<'a>) -> Vec<Operand<'a>> {
        if let Operand::Name(name) = *operand
            && let Some((local, _)) = self.find_register(name)
            && let lanes @ 2..=4 = self.scopes.locals[local].declaration.lanes as usize
        {
            return ["x", "y", "z", "w"][..lanes].iter().map(|lane| Operand::Selected(name, lane)).collect();
        }
        if let Operand::Vector(elements) = operand { elements.clone() } else { vec![operand.clone()] }
    }

    pub(super) fn elements_exactly(&self, operand: &Operand<'a>, count: usize) -> Outcome<Vec<Operand<'a>>> {
        Some(self.elements(operand)).filter(|all| all.len() == count).map_or_else(|| rejected(operand), Ok)
    }

    /// The words of an operand as type `ty`, with zeros above a narrow value. A wider register is cut short.
    pub(super) fn value_of(&mut self, operand: &Operand<'a>, ty: Type) -> Outcome<Words> {
        if let Some(bits) = operand.literal_bits(ty) {
            return Ok(Src::pair(bits).into_iter().chain([Src::ZERO; 2]).take(ty.words()).collect());
        }
        let (mut words, bits) = match (self.try_register(operand), operand) {
            (Some((first, declared)), _) if declared.bits >= ty.bits && (declared.bits == 1) == (ty.bits == 1) => {
                ((0..ty.words() as u32).map(|word| Src::Reg(first.plus(word))).collect(), declared.bits)
            }
            (None, Operand::Not(inner)) if ty == Type::PREDICATE => {
                let predicate = self.value_of(inner, ty)?[0];
                (self.ir.negate(predicate).words(), 1)
            }
            (None, Operand::Vector(only)) if only.len() == 1 => return self.value_of(&only[0], ty),
            (None, Operand::Name("%is_explicit_cluster")) if ty.bits == 1 => {
                (self.symbol_value(operand)?[0].words(), 1)
            }
            (None, _) if (8..=64).contains(&ty.bits) => (self.symbol_value(operand)?[..ty.words()].into(), 64),
            _ => return rejected(operand),
        };
        if bits > ty.bits {
            words[0] = self.ir.extend(Sign::Unsigned, words[0], ty.bits);
        }
        Ok(words)
    }

    /// Takes an operand of type `ty`.
    pub(super) fn read(&mut self, ty: Type) -> Outcome<Words> {
        let operand = self.take()?;
        self.value_of(operand, ty)
    }

    /// As [`Lowering::read`], but a narrow signed value is extended through its word.
    pub(super) fn read_extended(&mut self, ty: Type) -> Outcome<Words> {
        let mut words = self.read(ty)?;
        if ty.class == Class::Signed {
            words[0] = self.ir.extend(Sign::Signed, words[0], ty.bits);
        }
        Ok(words)
    }

    /// Takes an operand of 32 bits.
    pub(super) fn word(&mut self) -> Outcome<Src> {
        Ok(self.read(Type::B32)?[0])
    }

    pub(super) fn predicate(&mut self) -> Outcome<Src> {
        Ok(self.read(Type::PREDICATE)?[0])
    }

    /// Takes an operand of 32 bits, if any is left.
    pub(super) fn word_or(&mut self, default: u32) -> Outcome<Src> {
        if self.operands.is_empty() { Ok(Src::Imm(default)) } else { self.word() }
    }

    pub(super) fn constant(&mut self) -> Outcome<u32> {
        self.word()?.imm().map_or_else(|| unknown("a register where a constant belongs"), Ok)
    }

    /// Writes a value of type `ty`, whatever lies above it in its word.
    pub(super) fn write(&mut self, operand: &Operand<'a>, ty: Type, value: impl Sources) -> Outcome {
        let mut words = value.words();
        if ty.bits > 1 {
            words[0] = self.ir.extend(Sign::Unsigned, words[0], ty.bits);
        }
        self.write_clean(operand, ty, &words[..])
    }

    /// Writes a value of type `ty` that has zeros above it. It is extended by its sign into a wider register.
    pub(super) fn write_clean(&mut self, operand: &Operand<'a>, ty: Type, value: impl Sources) -> Outcome {
        let (first, declared) = match operand {
            Operand::Name("_") => return Ok(()),
            Operand::Vector(only) if only.len() == 1 => self.register(&only[0])?,
            _ => self.register(operand)?,
        };
        let mut words = value.words();
        if declared.bits < ty.bits || (declared.bits == 1) != (ty.bits == 1) || words.len() < ty.words() {
            return rejected(operand);
        }
        words.truncate(ty.words());
        let mut above = Src::ZERO;
        if declared.bits > ty.bits && ty.class == Class::Signed {
            let extended = self.ir.extend(Sign::Signed, words[0], ty.bits);
            words[0] = self.ir.extend(Sign::Unsigned, extended, declared.bits);
            above = self.ir.widen(Sign::Signed, words[words.len() - 1])[1];
        }
        words.resize(declared.words(), above);
        self.writes.extend((0..).map(|word| first.plus(word)).zip(words));
        Ok(())
    }

    /// Puts values of `bits` each side by side, lowest first. Each has zeros above it.
    pub(super) fn pack(&mut self, values: &[Src], bits: u32) -> Words {
        let join = |word: &[Src]| {
            word.iter().rev().copied().reduce(|above, value| self.ir.value(IntOp::ShiftAdd, (above, bits, value)))
        };
        values.chunks((32 / bits).max(1) as usize).filter_map(join).collect()
    }

    /// The `bits` (at most 32) from bit `start` of `word`, with zeros above them.
    pub(super) fn field(&mut self, word: Src, start: u32, bits: u32) -> Src {
        let shifted = if start == 0 { word } else { self.ir.value(BitOp::ShiftRightUnsigned, (word, start)) };
        if start + bits >= 32 { shifted } else { self.ir.extend(Sign::Unsigned, shifted, bits) }
    }

    /// The words of a vector operand, as memory holds them.
    pub(super) fn read_packed(&mut self, operand: &Operand<'a>, ty: Type, count: usize) -> Outcome<Words> {
        let mut values = Words::new();
        for element in self.elements_exactly(operand, count)? {
            values.extend(self.value_of(&element, ty)?);
        }
        Ok(self.pack(&values, ty.bits))
    }

    /// The inverse of [`Lowering::read_packed`]. A lone value has zeros above it.
    pub(super) fn write_packed(&mut self, operand: &Operand<'a>, ty: Type, count: usize, words: &[Src]) -> Outcome {
        for (index, element) in self.elements_exactly(operand, count)?.iter().enumerate() {
            let start = index as u32 * ty.bits;
            let mut value: Words = words[start as usize / 32..][..ty.words()].into();
            if count > 1 {
                value[0] = self.field(value[0], start % 32, ty.bits.min(32));
            }
            self.write_clean(element, ty, &value[..])?;
        }
        Ok(())
    }

    /// `if_true` or `if_false`, a word at a time.
    pub(super) fn select(&mut self, condition: Src, if_true: &[Src], if_false: &[Src]) -> Words {
        if_true.iter().zip(if_false).map(|(&a, &b)| self.ir.value(IntOp::Select, (condition, a, b))).collect()
    }
}
