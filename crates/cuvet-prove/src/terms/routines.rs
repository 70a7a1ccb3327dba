//! The routines that ptxas puts in place of a division or a square root.
//!
//! They refine an approximate reciprocal, and no solver proves them. So a value of the SASS is taken for the PTX's
//! result if it is a function of the same operands alone, and is right for each of many operands that are hard to get
//! right. The proof names this among its assumptions.

use std::collections::BTreeSet;

use cuvet_ir::Pure;
use cuvet_ir::pure::{DoubleOp, IntOp, LongOp, SingleOp};
use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::polynomial::power;
use super::{Condition, Function, Node, Operator, Predicate, Term, Terms, Words, ones};

pub(crate) const TRIALS: usize = 20_000;
const MAX_TERMS: usize = 1500;
const SIGN: u128 = 1 << 31;

/// How a term follows from the operand with this index.
#[derive(Clone, Copy, Debug)]
enum Leaf {
    /// Times 1 or -1, plus a constant.
    Linear { operand: usize, is_negated: bool, offset: u128 },
    /// With the other sign bit.
    Flipped(usize),
}

/// How many bits an operand has, and how many of them are a float's fraction.
fn operand_type(operation: Pure) -> Option<(u32, Option<u32>)> {
    match operation {
        Pure::Int(IntOp::Div(_) | IntOp::Rem(_)) => Some((32, None)),
        Pure::Long(LongOp::Div(_) | LongOp::Rem(_)) => Some((64, None)),
        Pure::Single(SingleOp::Div(_) | SingleOp::Sqrt(_)) => Some((32, Some(23))),
        Pure::Double(DoubleOp::Div | DoubleOp::DivIn(_) | DoubleOp::Sqrt | DoubleOp::SqrtIn(_)) => Some((64, Some(52))),
        _ => None,
    }
}

/// So many bits: few, many, or a run of them, and often at an edge.
fn pattern(rng: &mut Rng, bits: u32) -> u64 {
    let (all, shift) = (u64::MAX >> (64 - bits), rng.u32(..bits));
    let plain =
        [0, 1 << shift, all >> shift, rng.u64(..) >> (64 - bits) >> shift, rng.u64(..), rng.u64(..)][rng.usize(..6)];
    let near = plain.wrapping_add_signed([0, 0, 1, -1][rng.usize(..4)]);
    all & if rng.u8(..4) == 0 { near.wrapping_neg() } else { near }
}

fn operands(rng: &mut Rng, bits: u32, fraction: Option<u32>) -> [u64; 2] {
    let Some(fraction) = fraction else {
        let [a, b] = [(); 2].map(|()| pattern(rng, bits));
        // The last corrections of a quotient matter at the multiples of the divisor.
        return [if rng.bool() { a } else { (a - a % b.max(1)).wrapping_sub(rng.u64(..2)) }, b];
    };
    [(); 2].map(|()| {
        let top = (1 << (bits - fraction - 1)) - 1;
        let exponent =
            [0, rng.u64(..30), top - rng.u64(..4), top / 2 - 30 + rng.u64(..60), rng.u64(..=top), rng.u64(..=top)];
        rng.u64(..2) << (bits - 1) | exponent[rng.usize(..6)] << fraction | pattern(rng, fraction)
    })
}

impl Terms {
    /// Whether ptxas computes it with a routine.
    pub(crate) fn is_routine(&self, term: Term) -> bool {
        matches!(*self.node(term), Node::Apply(Function::Operation { index, .. }, _) if operand_type(self.operations[usize::from(index)]).is_some())
    }

    fn as_leaf(&self, term: Term, words: &[Term], flipped: &[Term]) -> Option<Leaf> {
        let own = &self.facts(term).normal_form;
        let linear = |(operand, &word): (usize, &Term)| {
            let is_open = self.width(term) == 32 && self.as_constant(word).is_none();
            [false, true].into_iter().filter(|_| is_open).find_map(|is_negated| {
                let rest = own.plus(if is_negated { 1 } else { -1 }, &self.facts(word).normal_form).reduced(power(32));
                Some(Leaf::Linear { operand, is_negated, offset: rest.as_constant()?.as_u128() })
            })
        };
        let is_flipped = |&other: &Term| other == term && self.as_constant(term).is_none();
        words.iter().enumerate().find_map(linear).or_else(|| flipped.iter().position(is_flipped).map(Leaf::Flipped))
    }

    /// What `value` is made of, oldest first, if that is nothing but these words.
    fn steps_to(&self, value: Term, words: &[Term], flipped: &[Term]) -> Option<Vec<(Term, Option<Leaf>)>> {
        let (mut open, mut steps) = (BTreeSet::from([value]), Vec::new());
        while let Some(term) = open.pop_last() {
            let (node, leaf) = (self.node(term), self.as_leaf(term, words, flipped));
            if leaf.is_none() {
                let is_input = matches!(node, Node::Unknown(_) | Node::Apply(Function::Memory(_), _));
                (!is_input && steps.len() < MAX_TERMS).then_some(())?;
                open.extend(self.operands(node));
            }
            steps.push((term, leaf));
        }
        steps.reverse();
        Some(steps)
    }

    fn holds(&self, mut condition: Condition, of: impl Fn(Term) -> u128 + Copy) -> bool {
        while let Some((predicate, yes, no)) = self.logic.root(condition) {
            condition = if self.decide(predicate, of) { yes } else { no };
        }
        condition == Condition::TRUE
    }

    /// Whether `value` is the `result` of a routine in every trial.
    pub(crate) fn passes_trials(&mut self, value: Term, result: Term) -> bool {
        let node = self.node(result).clone();
        let Node::Apply(function @ Function::Operation { index, .. }, words) = &node else { return false };
        let operation = self.operations[usize::from(*index)];
        let flipped: Words = words.iter().map(|&word| self.with_constant(Operator::Xor, word, SIGN)).collect();
        let (Some((bits, fraction)), Some(steps)) = (operand_type(operation), self.steps_to(value, words, &flipped))
        else {
            return false;
        };
        let places: FxHashMap<Term, usize> = steps.iter().enumerate().map(|(place, step)| (step.0, place)).collect();
        // One operand may follow from another.
        let twins: Vec<_> = (0..words.len()).map(|at| self.as_leaf(words[at], &words[..at], &flipped[..at])).collect();
        let (rng, mut values) = (&mut Rng::with_seed(0), vec![0; steps.len()]);
        let facts: Vec<_> = words.iter().map(|&word| (self.bounds(word), self.possible_bits(word))).collect();
        let form = format!("{function:?} {facts:?} {twins:?} {}", self.form_of(&steps, &places));
        if let Some(&passes) = self.routines.get(&form) {
            return passes;
        }
        let passes = (0..TRIALS).all(|_| {
            let drawn = operands(rng, bits, fraction)
                .into_iter()
                .flat_map(|it| [it, it >> 32].into_iter().take(bits as usize / 32));
            let mut inputs: Vec<u128> = words.iter().zip(drawn).map(|(&word, bits)| self.fitted(word, bits)).collect();
            for (operand, twin) in twins.iter().enumerate() {
                inputs[operand] = twin.map_or(inputs[operand], |leaf| leaf.value(&inputs));
            }
            for (place, &(term, leaf)) in steps.iter().enumerate() {
                let of = |term: Term| values[places[&term]];
                values[place] = leaf.map_or_else(
                    || self.compute(self.node(term), self.width(term), of, |it| self.holds(it, of)),
                    |leaf| leaf.value(&inputs),
                );
            }
            let is_undefined =
                operation.divisor_words() > 0 && inputs[inputs.len() / 2..].iter().all(|&word| word == 0);
            let operand = |term| words.iter().zip(&inputs).find(|pair| *pair.0 == term).map_or(0, |pair| *pair.1);
            is_undefined || values.last() == Some(&self.compute(&node, 32, operand, |_| false))
        });
        self.routines.insert(form, passes);
        passes
    }

    /// The same for each copy of a routine, whatever its operands are.
    fn form_of(&self, steps: &[(Term, Option<Leaf>)], places: &FxHashMap<Term, usize>) -> String {
        let (mut text, mut conditions) = (String::new(), FxHashMap::default());
        let at = |term: &Term| Term(places[term] as u32);
        for (term, leaf) in steps {
            let node = match self.node(*term) {
                _ if leaf.is_some() => Node::Unknown(0),
                Node::Binary(operator, a, b) => Node::Binary(*operator, at(a), at(b)),
                Node::Slice(whole, low) => Node::Slice(at(whole), *low),
                Node::Extend { signed, term } => Node::Extend { signed: *signed, term: at(term) },
                Node::Join(low, high) => Node::Join(at(low), at(high)),
                Node::Apply(function, words) => Node::Apply(*function, words.iter().map(at).collect()),
                Node::Select(test, yes, no) => {
                    let number = self.describe(*test, &at, &mut conditions, &mut text);
                    text += &number.to_string();
                    Node::Select(Condition::TRUE, at(yes), at(no))
                }
                plain => plain.clone(),
            };
            text += &format!("{node:?}{leaf:?}{};", self.width(*term));
        }
        text
    }

    /// Adds each part of a condition to the text once, and gives its number there.
    fn describe(
        &self,
        condition: Condition,
        at: &impl Fn(&Term) -> Term,
        numbers: &mut FxHashMap<Condition, usize>,
        text: &mut String,
    ) -> usize {
        let Some((predicate, yes, no)) = self.logic.root(condition) else {
            return (condition == Condition::TRUE).into();
        };
        if let Some(&number) = numbers.get(&condition) {
            return number;
        }
        let (yes, no) = (self.describe(yes, at, numbers, text), self.describe(no, at, numbers, text));
        let predicate = match predicate {
            Predicate::Below(term, limit) => Predicate::Below(at(&term), limit),
            Predicate::Less { signed, a, b } => Predicate::Less { signed, a: at(&a), b: at(&b) },
        };
        *text += &format!("{predicate:?} {yes} {no};");
        numbers.insert(condition, numbers.len() + 2);
        numbers.len() + 1
    }

    /// A value that the word may have, made from these bits.
    fn fitted(&self, word: Term, bits: u64) -> u128 {
        let ((least, greatest), bits) = (self.bounds(word), u128::from(bits) & self.possible_bits(word));
        if (least..=greatest).contains(&bits) {
            bits
        } else {
            (least + bits % (greatest - least + 1)) & self.possible_bits(word)
        }
    }
}

impl Leaf {
    fn value(self, inputs: &[u128]) -> u128 {
        ones(32)
            & match self {
                Leaf::Linear { operand, is_negated: false, offset } => offset.wrapping_add(inputs[operand]),
                Leaf::Linear { operand, is_negated: true, offset } => offset.wrapping_sub(inputs[operand]),
                Leaf::Flipped(operand) => inputs[operand] ^ SIGN,
            }
    }
}
