//! The value of each term in 64 samples of the unknowns.

use std::hash::{BuildHasher, Hash};

use cuvet_ir::pure::MAX_WORDS;
use fastrand::Rng;
use rustc_hash::FxBuildHasher;

use super::{Condition, Function, Node, Operator, Predicate, Term, Terms, ones};

const COUNT: usize = 64;

/// Most terms fit in a word, which takes a quarter of the memory.
pub(super) enum Samples {
    Constant(u128),
    Narrow(Box<[u32; COUNT]>),
    Wide(Box<[u128; COUNT]>),
}

fn as_signed(value: u128, width: u32) -> i128 {
    (value << (128 - width)) as i128 >> (128 - width)
}

/// Many samples hold only small numbers, so that equalities and bounds checks go both ways.
fn draw(identity: impl Hash, sample: usize) -> u128 {
    let rng = &mut Rng::with_seed(FxBuildHasher.hash_one((identity, sample)));
    match if sample < 32 { sample / 8 } else { rng.usize(..7).max(sample / 56 * 6) } {
        0 => u128::from(rng.usize(..8) < sample),
        1 => rng.u128(..4),
        2 => rng.u128(..40),
        3 => rng.u128(..20_000) >> rng.u32(..14),
        4 => rng.u128(..3).wrapping_sub(2),
        5 => (1u128 << [7, 8, 15, 16, 31, 31][rng.usize(..6)]) - rng.u128(..2),
        _ => rng.u128(..),
    }
}

impl Terms {
    pub(crate) fn value_in(&self, term: Term, sample: usize) -> u128 {
        match &self.facts(term).samples {
            Samples::Constant(value) => *value,
            Samples::Narrow(values) => values[sample].into(),
            Samples::Wide(values) => values[sample],
        }
    }

    fn samples_where(holds: impl Fn(usize) -> bool) -> u64 {
        (0..COUNT).fold(0, |all, sample| all | u64::from(holds(sample)) << sample)
    }

    /// A bit for each sample in which they have the same value.
    pub(crate) fn agreement(&self, a: Term, b: Term) -> u64 {
        if a == b {
            u64::MAX
        } else {
            Self::samples_where(|sample| self.value_in(a, sample) == self.value_in(b, sample))
        }
    }

    /// The same for terms that agree in each of these samples. `None` if it has one value in all of them.
    pub(crate) fn signature(&self, term: Term, samples: u64) -> Option<u64> {
        let values: Vec<u128> =
            (0..COUNT).filter(|sample| samples >> sample & 1 == 1).map(|it| self.value_in(term, it)).collect();
        values.iter().any(|&value| value != values[0]).then(|| FxBuildHasher.hash_one(values))
    }

    /// The term of which this one is only a field.
    pub(crate) fn source_of(&self, term: Term) -> Term {
        match *self.node(term) {
            Node::Slice(inner, _) | Node::Extend { term: inner, .. } => self.source_of(inner),
            Node::Binary(Operator::Right { .. }, inner, count) if self.as_constant(count).is_some() => {
                self.source_of(inner)
            }
            _ => term,
        }
    }

    /// The low bits of a field, for a value of its [source](Self::source_of).
    pub(crate) fn evaluate_from(&self, term: Term, source: Term, value: u128) -> u128 {
        match *self.node(term) {
            _ if term == source => value,
            Node::Slice(inner, low) => self.evaluate_from(inner, source, value) >> low,
            Node::Binary(_, inner, count) => {
                self.evaluate_from(inner, source, value).unbounded_shr(self.bounds(count).0 as u32)
            }
            Node::Extend { term: inner, .. } => self.evaluate_from(inner, source, value),
            _ => value,
        }
    }

    pub(super) fn decide(&self, predicate: Predicate, of: impl Fn(Term) -> u128) -> bool {
        match predicate {
            Predicate::Below(term, limit) => of(term) < limit,
            Predicate::Less { signed, a, b } => {
                let flip = u128::from(signed) << (self.width(a) - 1);
                of(a) ^ flip < of(b) ^ flip
            }
        }
    }

    pub(super) fn sample_predicate(&self, predicate: Predicate) -> u64 {
        Self::samples_where(|sample| self.decide(predicate, |term| self.value_in(term, sample)))
    }

    pub(super) fn sample(&self, node: &Node, width: u32, (least, greatest): (u128, u128)) -> Samples {
        let value = |sample| match node {
            Node::Unknown(number) => least + draw(number, sample) % (greatest - least + 1),
            _ => self.evaluate(node, width, sample),
        };
        match node {
            Node::Constant(value) => Samples::Constant(*value),
            _ if width <= 32 => Samples::Narrow(Box::new(std::array::from_fn(|sample| value(sample) as u32))),
            _ => Samples::Wide(Box::new(std::array::from_fn(value))),
        }
    }

    /// From the values of its operands.
    pub(super) fn evaluate(&self, node: &Node, width: u32, sample: usize) -> u128 {
        let of = |term: Term| self.value_in(term, sample);
        match *node {
            Node::Apply(Function::Memory(space), ref address) => draw((space, of(address[0])), sample) & ones(width),
            _ => self.compute(node, width, of, |condition| self.logic.samples(condition) >> sample & 1 == 1),
        }
    }

    /// Zero for an unknown or a word of memory.
    pub(super) fn compute(
        &self,
        node: &Node,
        width: u32,
        of: impl Fn(Term) -> u128,
        holds: impl Fn(Condition) -> bool,
    ) -> u128 {
        let value = match *node {
            Node::Constant(value) => value,
            Node::Unknown(_) | Node::Apply(Function::Memory(_), _) => 0,
            Node::Binary(operator, a, b) => {
                let (a, b, count) = (of(a), of(b), of(b).min(128) as u32);
                match operator {
                    Operator::Add => a.wrapping_add(b),
                    Operator::Sub => a.wrapping_sub(b),
                    Operator::Mul => a.wrapping_mul(b),
                    Operator::And => a & b,
                    Operator::Or => a | b,
                    Operator::Xor => a ^ b,
                    Operator::Left => a.unbounded_shl(count),
                    Operator::Right { signed: false } => a.unbounded_shr(count),
                    Operator::Right { signed: true } => as_signed(a, width).unbounded_shr(count) as u128,
                    Operator::Quotient { signed: false } => a / b,
                    Operator::Quotient { signed: true } => (as_signed(a, width) / b as i128) as u128,
                }
            }
            Node::Slice(term, low) => of(term) >> low,
            Node::Extend { signed: false, term } => of(term),
            Node::Extend { signed: true, term } => as_signed(of(term), self.width(term)) as u128,
            Node::Join(low, high) => of(low) | of(high) << self.width(low),
            Node::Select(condition, a, b) => of(if holds(condition) { a } else { b }),
            Node::Apply(Function::Operation { index, result }, ref words) => {
                let (mut inputs, mut outputs) = ([0; MAX_WORDS], [0; MAX_WORDS]);
                inputs.iter_mut().zip(words).for_each(|(input, &word)| *input = of(word) as u32);
                self.operations[usize::from(index)].evaluate(&inputs, &mut outputs);
                outputs[usize::from(result)].into()
            }
        };
        value & ones(width)
    }
}
