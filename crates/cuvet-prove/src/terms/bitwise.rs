//! The normal forms of bitwise logic on words: sums of fields for a constant mask, and otherwise decision diagrams.

use std::rc::Rc;

use ethnum::I256;

use super::atoms::Atom;
use super::bdd::Bdd;
use super::polynomial::{Polynomial, power};
use super::{Node, Operator, Term, Terms};

const ALL: u128 = u32::MAX as u128;
const MAX_FIELDS: usize = 4;
const MAX_LEAVES: usize = 8;

/// Where each run of ones starts and ends.
fn fields(mut mask: u128) -> Vec<(u32, u32)> {
    let mut fields = Vec::new();
    while mask != 0 {
        let (start, beyond) = (mask.trailing_zeros(), mask + (1 << mask.trailing_zeros()));
        fields.push((start, beyond.trailing_zeros()));
        mask &= beyond;
    }
    fields
}

impl Terms {
    pub(crate) fn invert(&mut self, word: Term) -> Term {
        self.with_constant(Operator::Xor, word, ALL)
    }

    pub(super) fn bitwise(&mut self, operator: Operator, a: Term, b: Term) -> Term {
        let (node, of_a, of_b) = (Node::Binary(operator, a, b), self.possible_bits(a), self.possible_bits(b));
        if let Some(distributed) = self.distribute(a, b, |terms, a, b| terms.binary(operator, a, b)) {
            return distributed;
        } else if of_a & of_b == 0 {
            return if operator == Operator::And { self.word(0) } else { self.sum(node, a, 1, b) };
        }
        for (mask, other) in [(a, b), (b, a)].into_iter().filter(|_| operator == Operator::And) {
            if let Some((condition, [yes, no])) = self.two_constants(mask).filter(|_| self.as_constant(other).is_none())
                && [yes, no].iter().all(|&case| matches!(self.as_constant(case), Some(0 | ALL)))
            {
                let [yes, no] = [yes, no].map(|case| self.binary(operator, case, other));
                return self.select(condition, yes, no);
            }
        }
        let greatest = if operator == Operator::And { of_a & of_b } else { of_a | of_b };
        let value = match self.as_constant(b).and_then(|mask| Some((mask, self.masked(a, mask)?))) {
            Some((_, common)) if operator == Operator::And => common,
            Some((mask, common)) => {
                self.facts(a).value.plus(if operator == Operator::Or { -1 } else { -2 }, &common).offset(mask)
            }
            None => self.function_of(operator, a, b, greatest),
        };
        let least = if operator == Operator::Or { self.bounds(a).0.max(self.bounds(b).0) } else { 0 };
        self.normalised(node, 32, &value, Some((least.into(), greatest.into())))
    }

    /// `None` if the mask has many fields.
    fn masked(&mut self, word: Term, mask: u128) -> Option<Polynomial> {
        let (value, interval) = self.number(word, false);
        if self.possible_bits(word) & !mask == 0 {
            return Some((*value).clone());
        }
        let mut fields = fields(mask);
        fields.retain(|&(start, end)| self.possible_bits(word) & ((1 << end) - (1 << start)) != 0);
        (fields.len() <= MAX_FIELDS).then(|| {
            fields.into_iter().fold(Polynomial::default(), |sum, (start, end)| {
                let [from, beyond] = [start, end].map(|bit| self.atoms.floor(&value, power(bit), Some(interval)));
                sum.plus(power(start), &from).plus(-power(end), &beyond)
            })
        })
    }

    fn leaf(&mut self, word: Term) -> Bdd {
        *self.bitwise_leaves.entry(word).or_insert_with(|| self.bitwise.variable(word, 0))
    }

    /// The word as a bitwise function of others.
    fn diagram(&mut self, word: Term) -> Bdd {
        let normal_form = self.facts(word).normal_form.clone();
        let inverse = Rc::new(normal_form.times(-1).offset(-1).reduced(power(32)));
        let function = |form: &Polynomial| match (&form.parts[..], form.constant) {
            (&[(atom, I256::ONE)], I256::ZERO) => match *self.atoms.get(atom) {
                Atom::Bitwise(function) if self.bitwise.support(function).len() <= MAX_LEAVES => Some(function),
                _ => None,
            },
            _ => None,
        };
        // Of a word and its inverse, the older one stands for both.
        let older = self.by_normal_form.get(&(inverse.clone(), 32)).copied().filter(|&other| other < word);
        let opposite = match (function(&normal_form), function(&inverse), older) {
            (Some(function), ..) => return function,
            (_, Some(opposite), _) => opposite,
            (.., Some(older)) => self.leaf(older),
            _ => return self.leaf(word),
        };
        self.bitwise.not(opposite)
    }

    fn function_of(&mut self, operator: Operator, a: Term, b: Term, greatest: u128) -> Polynomial {
        let (a, b) = (self.diagram(a), self.diagram(b));
        let function = match operator {
            Operator::And => self.bitwise.and(a, b),
            Operator::Or => self.bitwise.or(a, b),
            _ => self.bitwise.xor(a, b),
        };
        let is_inverse = self.bitwise.holds_at_zero(function);
        let plain = if is_inverse { self.bitwise.not(function) } else { function };
        let value = match self.bitwise.root(plain) {
            None => Polynomial::default(),
            Some((leaf, Bdd::TRUE, Bdd::FALSE)) => (*self.facts(leaf).value).clone(),
            _ if is_inverse => self.atoms.polynomial(Atom::Bitwise(plain), ((ALL - greatest).into(), ALL.into())),
            _ => self.atoms.polynomial(Atom::Bitwise(plain), (I256::ZERO, greatest.into())),
        };
        if is_inverse { value.times(-1).offset(ALL) } else { value }
    }

    /// Bit `2a + b` of the table.
    fn gate(&mut self, table: u8, a: Term, b: Term) -> Term {
        let (operator, a, b) = match table {
            _ if table & 1 == 1 && table.count_ones() != 3 || table == 0b0111 => {
                let opposite = self.gate(table ^ 15, a, b);
                return self.invert(opposite);
            }
            0b0000 => return self.word(0),
            0b1100 => return a,
            0b1010 => return b,
            0b0110 => (Operator::Xor, a, b),
            0b1000 => (Operator::And, a, b),
            0b0100 => (Operator::And, a, self.invert(b)),
            0b0010 => (Operator::And, self.invert(a), b),
            0b1101 => (Operator::Or, a, self.invert(b)),
            0b1011 => (Operator::Or, self.invert(a), b),
            _ => (Operator::Or, a, b),
        };
        self.binary(operator, a, b)
    }

    /// A truth table of three words, as the two gates that ptxas has most likely merged.
    pub(super) fn lookup(&mut self, table: u8, words: [Term; 3]) -> Term {
        // For each operand: the others, and the tables that are left where its bit is clear and where it is set.
        let mut splits = [[0, 1, 2], [1, 0, 2], [2, 0, 1]].map(|order: [usize; 3]| {
            let left = |outer: u8| {
                let entry = |inner: u8| {
                    outer << (2 - order[0]) | (inner >> 1) << (2 - order[1]) | (inner & 1) << (2 - order[2])
                };
                (0..4).fold(0, |all, inner| all | (table >> entry(inner) & 1) << inner)
            };
            (order.map(|index| words[index]), [left(0), left(1)])
        });
        splits.sort_by_key(|split| self.as_constant(split.0[0]).is_none());
        for ([outer, a, b], tables) in splits {
            let inner = tables.into_iter().find(|&table| table != 0 && table != 15).unwrap_or(0);
            let inner = if inner & 1 == 1 { inner ^ 15 } else { inner };
            let as_function = |table| [0, inner ^ 15, inner, 15].iter().position(|&known| known == table);
            if let [Some(clear), Some(set)] = tables.map(|table| if table == 15 { Some(3) } else { as_function(table) })
            {
                let inner = self.gate(inner, a, b);
                return self.gate((set << 2 | clear) as u8, outer, inner);
            }
        }
        let is_mux = |split: &&([Term; 3], [u8; 2])| split.1.iter().all(|table| [0b1100, 0b1010].contains(table));
        let ([outer, a, b], tables) = *splits.iter().find(is_mux).unwrap_or(&splits[0]);
        let [clear, set] = tables.map(|table| self.gate(table, a, b));
        let (clear, set) = (self.gate(0b0010, outer, clear), self.gate(0b1000, outer, set));
        self.binary(Operator::Or, clear, set)
    }
}
