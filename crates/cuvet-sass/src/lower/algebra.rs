//! Sums and logic with their constants folded. SASS pads most instructions with `RZ` and `PT`, which must cost
//! nothing to run.

use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Guard, Pure, Src};
use smallvec::SmallVec;

use super::context::Lowering;

/// The truth tables of the three inputs of a lookup. Any logic on these gives that logic's table.
pub(super) const A: u8 = 0xf0;
pub(super) const B: u8 = 0xcc;
pub(super) const C: u8 = 0xaa;

/// A predicate with its `!` not yet applied, since most uses can absorb it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Condition {
    pub(super) value: Src,
    pub(super) inverted: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Term {
    pub(super) value: Src,
    pub(super) negated: bool,
}

impl Condition {
    pub(super) const TRUE: Self = Self { value: Src::Imm(1), inverted: false };

    pub(super) fn of_guard(guard: Option<Guard>) -> Self {
        guard.map_or(Self::TRUE, |guard| Self { value: guard.reg.into(), inverted: guard.negated })
    }

    pub(super) fn known(self) -> Option<bool> {
        self.value.imm().map(|value| (value != 0) != self.inverted)
    }

    /// `None` for a constant.
    pub(super) fn guard(self) -> Option<Guard> {
        self.value.reg().map(|reg| Guard { reg, negated: self.inverted })
    }
}

impl std::ops::Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self { inverted: !self.inverted, ..self }
    }
}

impl From<Src> for Condition {
    fn from(value: Src) -> Self {
        Self { value, inverted: false }
    }
}

impl From<Src> for Term {
    fn from(value: Src) -> Self {
        Self { value, negated: false }
    }
}

/// The same function of only the distinct inputs that are neither 0 nor `ones`; the rest of the three are zero.
fn reduce(table: u8, inputs: [Condition; 3], ones: u32) -> (u8, [Src; 3]) {
    let (mut distinct, mut count) = ([Src::ZERO; 3], 0);
    let [a, b, c] = inputs.map(|Condition { value, inverted }| {
        let pattern = match value {
            Src::ZERO => 0,
            Src::Imm(bits) if bits == ones => 0xff,
            _ => [A, B, C][distinct[..count].iter().position(|&known| known == value).unwrap_or_else(|| {
                distinct[count] = value;
                count += 1;
                count - 1
            })],
        };
        u32::from(if inverted { !pattern } else { pattern })
    });
    let mut reduced = [0];
    Pure::from(BitOp::Lookup(table)).evaluate(&[a, b, c], &mut reduced);
    (reduced[0] as u8, distinct)
}

impl Lowering<'_> {
    pub(super) fn truth(&mut self, condition: Condition) -> Src {
        if condition.inverted { self.ir.negate(condition.value) } else { condition.value }
    }

    pub(super) fn select(&mut self, condition: Condition, if_true: Src, if_false: Src) -> Src {
        let (if_set, if_clear) = if condition.inverted { (if_false, if_true) } else { (if_true, if_false) };
        match condition.value {
            Src::ZERO => if_clear,
            Src::Imm(_) => if_set,
            value if (if_set, if_clear) == (Src::Imm(1), Src::ZERO) => value,
            value => self.ir.value(IntOp::Select, (value, if_set, if_clear)),
        }
    }

    /// One cheap operation that has this table, where words are either 0 or `ones` in the bits that matter.
    fn simple_logic(&mut self, table: u8, words: [Src; 3], ones: u32) -> Option<Src> {
        let inputs = [(A, words[0]), (B, words[1]), (C, words[2])];
        if table == 0 || table == 0xff {
            return Some(Src::Imm(if table == 0 { 0 } else { ones }));
        }
        for (x, first) in inputs {
            if table == x || table == !x {
                return Some(if table == x { first } else { self.ir.value(BitOp::Xor, (first, ones)) });
            }
            for (y, second) in inputs.into_iter().filter(|&(y, _)| y != x) {
                let (op, second): (Pure, Src) = match (second, ones) {
                    _ if table == x & y => (BitOp::And.into(), second),
                    _ if table == x | y => (BitOp::Or.into(), second),
                    _ if table == x ^ y => (BitOp::Xor.into(), second),
                    (Src::Imm(bits), _) if table == x & !y => (BitOp::And.into(), Src::Imm(bits ^ ones)),
                    (Src::Imm(bits), _) if table == x | !y => (BitOp::Or.into(), Src::Imm(bits ^ ones)),
                    (_, 1) if table == !x & y => (IntOp::LessUnsigned.into(), second),
                    (_, 1) if table == !x | y => (IntOp::AtMostUnsigned.into(), second),
                    (_, 1) if table == !(x ^ y) => (IntOp::Equal.into(), second),
                    _ => continue,
                };
                return Some(self.ir.value(op, (first, second)));
            }
        }
        None
    }

    /// Bitwise logic by truth table.
    pub(super) fn lookup_bits(&mut self, table: u8, inputs: [Src; 3]) -> Src {
        let (table, words) = reduce(table, inputs.map(Condition::from), u32::MAX);
        self.simple_logic(table, words, u32::MAX).unwrap_or_else(|| self.ir.value(BitOp::Lookup(table), words))
    }

    /// Logic on predicates by truth table.
    pub(super) fn lookup_predicates(&mut self, table: u8, inputs: [Condition; 3]) -> Src {
        let (table, words) = reduce(table, inputs, 1);
        self.simple_logic(table, words, 1).unwrap_or_else(|| match (table & 1, words) {
            (0, _) => self.ir.value(BitOp::Lookup(table), words),
            // A table that is true of all zeros would set the upper bits too.
            (_, [a, b, Src::ZERO]) => self.ir.value(BitOp::Lookup(table & C), (a, b, 1)),
            _ => {
                let opposite = self.ir.value(BitOp::Lookup(!table), words);
                self.ir.negate(opposite)
            }
        })
    }

    /// Logic on two predicates, given as a table over [`A`] and [`B`].
    pub(super) fn combine(&mut self, table: u8, a: impl Into<Condition>, b: impl Into<Condition>) -> Src {
        self.lookup_predicates(table, [a.into(), b.into(), Condition::TRUE])
    }

    pub(super) fn sum(&mut self, terms: &[Term]) -> Src {
        let signed =
            |term: &Term| term.value.imm().map(|value| if term.negated { value.wrapping_neg() } else { value });
        let constant = terms.iter().filter_map(signed).fold(0, u32::wrapping_add);
        let registers =
            |negated| terms.iter().filter(move |term| term.negated == negated && term.value.reg().is_some());
        let mut added: SmallVec<[Src; 6]> = registers(false).map(|term| term.value).collect();
        if constant != 0 || added.is_empty() {
            added.push(Src::Imm(constant));
        }
        let mut total = added[0];
        for more in added[1..].chunks(2) {
            total = self.ir.value(if more.len() == 2 { IntOp::Add3 } else { IntOp::Add }, (total, more));
        }
        registers(true).fold(total, |total, term| self.ir.value(IntOp::Sub, (total, term.value)))
    }

    /// The sum of up to three terms and some carries, then whether it reached 2^32, and whether it reached 2^33.
    /// The adder negates by inverting and adding one, so that subtracting zero carries.
    pub(super) fn sum_with_carries(&mut self, terms: &[Term], carries: &[Src]) -> [Src; 3] {
        let mut words: SmallVec<[Src; 3]> = terms.iter().map(|term| self.invert_if(term.negated, term.value)).collect();
        let mut ones: SmallVec<[Src; 5]> = terms.iter().map(|term| Src::Imm(term.negated.into())).collect();
        ones.extend_from_slice(carries);
        words.retain(|word| *word != Src::ZERO);
        ones.retain(|one| *one != Src::ZERO);
        let [a, b, c] = std::array::from_fn(|index| words.get(index).copied().unwrap_or(Src::ZERO));
        let [sum, carry] = match (c, &ones[..]) {
            (Src::ZERO, []) => self.ir.values(IntOp::AddCarryOut, (a, b)),
            (Src::ZERO, &[one]) => self.ir.values(IntOp::AddCarry, (a, b, one)),
            _ => {
                let extra = self.sum(&ones.iter().map(|&one| one.into()).collect::<SmallVec<[Term; 5]>>());
                return self.ir.values(IntOp::Add3Carries, (a, b, c, extra));
            }
        };
        [sum, carry, Src::ZERO]
    }
}
