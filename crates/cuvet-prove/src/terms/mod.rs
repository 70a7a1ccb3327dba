//! Shared terms over bit vectors.
//!
//! Each term has a normal form, a polynomial over the integers, and two terms with the same one are the same term. So
//! most of what ptxas does to arithmetic needs no solver. Each also has its value in 64 samples of the unknowns, which
//! show cheaply that two terms differ.

mod arithmetic;
mod atoms;
mod bdd;
mod bitwise;
mod conditions;
mod division;
mod domain;
mod floats;
mod operations;
mod polynomial;
mod rewrite;
mod routines;
mod samples;
mod select;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;

use atoms::{Atom, Atoms, Interval, fixed_quotient};
pub(crate) use bdd::Bdd as Condition;
use bdd::{Bdd, Diagrams};
pub(crate) use conditions::Predicate;
use cuvet_ir::address_map::LOCAL_WINDOW;
use cuvet_ir::pure::Sign;
use cuvet_ir::{Pure, Space};
use ethnum::I256;
use polynomial::{AtomId, Polynomial, power};
pub(crate) use rewrite::Rewriter;
pub(crate) use routines::TRIALS;
use rustc_hash::FxHashMap;
use samples::Samples;
use smallvec::SmallVec;

const MAX_TERMS: usize = 400_000;
/// A larger normal form becomes an atom for the terms that use it.
const MAX_PARTS: usize = 120;

/// A term is newer than its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Term(u32);

pub(crate) type Words = SmallVec<[Term; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Constant(u128),
    /// With a number of its own.
    Unknown(u32),
    /// Both operands are as wide as the result.
    Binary(Operator, Term, Term),
    /// From this bit up.
    Slice(Term, u32),
    Extend {
        signed: bool,
        term: Term,
    },
    /// The low part, then the high part.
    Join(Term, Term),
    Select(Condition, Term, Term),
    Apply(Function, Words),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    Left,
    Right {
        signed: bool,
    },
    /// By a positive constant, rounding toward zero.
    Quotient {
        signed: bool,
    },
}

/// An uninterpreted function of words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    /// The low bits of one result of the operation with this index.
    Operation { index: u16, result: u8 },
    /// The word at an address of memory that a launch cannot change.
    Memory(Space),
}

/// What a term may depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dependence(u8);

impl Dependence {
    /// Something that differs between the lanes of a warp.
    pub(crate) const LANE: Self = Self(1);
    /// Something that is only known as the thread runs.
    pub(crate) const STATE: Self = Self(2);
    /// Either of those.
    pub(crate) const THREAD: Self = Self::LANE.with(Self::STATE);
    /// The generic address of local memory.
    pub(crate) const STACK: Self = Self(4);
    /// A register that the PTX has not written.
    pub(crate) const UNDEFINED: Self = Self(8);

    pub(crate) const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

struct Facts {
    node: Node,
    width: u32,
    /// Its unsigned value.
    value: Rc<Polynomial>,
    /// The same modulo two to the power of its width.
    normal_form: Rc<Polynomial>,
    /// Its signed value, if that is known not to have wrapped and may have either sign.
    signed: Option<(Rc<Polynomial>, Interval)>,
    least: u128,
    greatest: u128,
    /// The bits that may be set.
    possible: u128,
    dependence: Dependence,
    samples: Samples,
    /// For a selection, the values that it has with their conditions, which exclude each other.
    cases: Option<select::Cases>,
}

#[derive(Default)]
pub(crate) struct Terms {
    facts: Vec<Facts>,
    by_node: FxHashMap<(Node, u32), Term>,
    by_normal_form: FxHashMap<(Rc<Polynomial>, u32), Term>,
    by_cases: FxHashMap<select::Cases, Term>,
    atoms: Atoms,
    pub(crate) logic: Diagrams<Predicate>,
    /// For each term, whether it is below each of some numbers.
    thresholds: FxHashMap<Term, BTreeMap<u128, Condition>>,
    orders: FxHashMap<Predicate, Condition>,
    bitwise: Diagrams<Term>,
    bitwise_leaves: FxHashMap<Term, Bdd>,
    operations: Vec<Pure>,
    /// Whether each form of a routine has passed its trials.
    routines: FxHashMap<String, bool>,
    /// Each fused product and sum that may stand for a separate one.
    pub(crate) contractions: FxHashMap<Term, Term>,
}

pub(crate) fn ones(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

/// All bits up to the highest one.
fn smeared(value: u128) -> u128 {
    u128::MAX.unbounded_shr(value.leading_zeros())
}

fn fits_signed(interval: Option<Interval>, width: u32) -> bool {
    interval.is_some_and(|(low, high)| low >= -power(width - 1) && high < power(width - 1))
}

fn is_signed(sign: Sign) -> bool {
    sign == Sign::Signed
}

impl Terms {
    /// From then on nothing may be concluded.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.facts.len() > MAX_TERMS || self.logic.is_exhausted() || self.bitwise.is_exhausted()
    }

    fn facts(&self, term: Term) -> &Facts {
        &self.facts[term.0 as usize]
    }

    pub(crate) fn node(&self, term: Term) -> &Node {
        &self.facts(term).node
    }

    pub(crate) fn width(&self, term: Term) -> u32 {
        self.facts(term).width
    }

    /// The least and the greatest unsigned value.
    pub(crate) fn bounds(&self, term: Term) -> (u128, u128) {
        (self.facts(term).least, self.facts(term).greatest)
    }

    pub(crate) fn possible_bits(&self, term: Term) -> u128 {
        self.facts(term).possible
    }

    pub(crate) fn depends_on(&self, term: Term, what: Dependence) -> bool {
        self.facts(term).dependence.0 & what.0 != 0
    }

    /// The same of its normal form, from which some of its operands may have cancelled.
    pub(crate) fn normal_form_depends_on(&self, term: Term, what: Dependence) -> bool {
        self.facts(term).normal_form.parts.iter().any(|part| self.atom_depends_on(part.0, what))
    }

    fn atom_depends_on(&self, atom: AtomId, what: Dependence) -> bool {
        match self.atoms.get(atom) {
            Atom::Opaque(term) => self.depends_on(*term, what),
            Atom::Truth(condition) => self.compared_in(*condition).iter().any(|&term| self.depends_on(term, what)),
            Atom::Bitwise(function) => self.bitwise.support(*function).iter().any(|&term| self.depends_on(term, what)),
            Atom::Floor(dividend, _) => dividend.parts.iter().any(|part| self.atom_depends_on(part.0, what)),
            Atom::Product(factors) => factors.iter().any(|&factor| self.atom_depends_on(factor, what)),
        }
    }

    pub(crate) fn as_constant(&self, term: Term) -> Option<u128> {
        if let Node::Constant(value) = *self.node(term) { Some(value) } else { None }
    }

    /// The terms that its node is made of, with those that its condition compares.
    pub(crate) fn operands(&self, node: &Node) -> Words {
        match *node {
            Node::Constant(_) | Node::Unknown(_) => Words::new(),
            Node::Slice(term, _) | Node::Extend { term, .. } => Words::from_slice(&[term]),
            Node::Binary(_, a, b) | Node::Join(a, b) => Words::from_slice(&[a, b]),
            Node::Select(condition, a, b) => [a, b].into_iter().chain(self.compared_in(condition)).collect(),
            Node::Apply(_, ref words) => words.clone(),
        }
    }

    pub(crate) fn constant(&mut self, value: u128, width: u32) -> Term {
        let value = value & ones(width);
        self.by_node.get(&(Node::Constant(value), width)).copied().unwrap_or_else(|| {
            let term = self.insert(Node::Constant(value), width, Polynomial::of(value), (value, value));
            self.facts[term.0 as usize].possible = value;
            term
        })
    }

    pub(crate) fn word(&mut self, value: u32) -> Term {
        self.constant(value.into(), 32)
    }

    /// A new unknown within these bounds.
    pub(crate) fn unknown(&mut self, width: u32, bounds: (u128, u128), dependence: Dependence) -> Term {
        let term = self.opaque(Node::Unknown(self.facts.len() as u32), width, bounds);
        if bounds.0 != bounds.1 {
            self.facts[term.0 as usize].dependence = dependence;
        }
        term
    }

    /// A word that a thread comes by as it runs.
    pub(crate) fn unknown_word(&mut self) -> Term {
        self.unknown(32, (0, ones(32)), Dependence::THREAD)
    }

    /// A term that is an atom of its own.
    fn opaque(&mut self, node: Node, width: u32, (least, greatest): (u128, u128)) -> Term {
        if least == greatest {
            return self.constant(least, width);
        }
        self.by_node.get(&(node.clone(), width)).copied().unwrap_or_else(|| {
            let atom = Atom::Opaque(Term(self.facts.len() as u32));
            let value = self.atoms.polynomial(atom, (least.into(), greatest.into()));
            self.insert(node, width, value, (least, greatest))
        })
    }

    /// The term whose value is `value` modulo its width. That is `known` to lie in an interval.
    fn normalised(&mut self, node: Node, width: u32, value: &Polynomial, known: Option<Interval>) -> Term {
        let modulus = power(width);
        let normal_form = Rc::new(value.reduced(modulus));
        if let Some(constant) = normal_form.as_constant() {
            return self.constant(constant.as_u128(), width);
        } else if let Some(&term) = self.by_normal_form.get(&(normal_form.clone(), width)) {
            return term;
        } else if let [(atom, step)] = normal_form.parts[..]
            && let Atom::Truth(condition) = *self.atoms.get(atom)
            && !matches!(node, Node::Select(..))
        {
            let [a, b] = [step, I256::ZERO].map(|step| self.constant((normal_form.constant + step).as_u128(), width));
            return self.select(condition, a, b);
        }
        let (value, interval) = match fixed_quotient(known, modulus).is_some() || fits_signed(known, width) {
            true => (value.clone(), known),
            false => ((*normal_form).clone(), self.atoms.interval(&normal_form)),
        };
        let (wraps, bounds) = match fixed_quotient(interval, modulus).zip(interval) {
            Some((wraps, (low, high))) => {
                (Polynomial::of(wraps), (low.as_u128() & ones(width), high.as_u128() & ones(width)))
            }
            None => (self.atoms.floor(&value, modulus, interval), (0, ones(width))),
        };
        if bounds.0 == bounds.1 {
            return self.constant(bounds.0, width);
        }
        let term = match normal_form.parts.len() > MAX_PARTS || value.size() > width + 40 {
            true => self.opaque(node, width, bounds),
            false => {
                let term = self.insert(node, width, value.plus(-modulus, &wraps), bounds);
                let is_small = wraps.as_constant().is_none() && fits_signed(interval, width);
                self.facts[term.0 as usize].signed = interval.filter(|_| is_small).map(|it| (Rc::new(value), it));
                term
            }
        };
        self.by_normal_form.insert((normal_form, width), term);
        term
    }

    fn insert(&mut self, node: Node, width: u32, value: Polynomial, (least, greatest): (u128, u128)) -> Term {
        let (term, normal_form) = (Term(self.facts.len() as u32), Rc::new(value.reduced(power(width))));
        let zeros = normal_form.parts.iter().map(|part| part.1.trailing_zeros()).min().unwrap_or(0);
        let low_bits = u128::MAX.unbounded_shl(zeros) | normal_form.constant.as_u128();
        let possible = self.possible_bits_of(&node) & smeared(greatest) & low_bits;
        let (dependence, samples) = (self.dependence_of(&node, width), self.sample(&node, width, (least, greatest)));
        self.by_node.insert((node.clone(), width), term);
        self.by_normal_form.entry((normal_form.clone(), width)).or_insert(term);
        let (value, greatest) = (Rc::new(value), greatest.min(possible).max(least));
        self.facts.push(Facts {
            node,
            width,
            value,
            normal_form,
            signed: None,
            least,
            greatest,
            possible,
            dependence,
            samples,
            cases: None,
        });
        term
    }

    fn dependence_of(&self, node: &Node, width: u32) -> Dependence {
        let of = |terms: &[Term]| terms.iter().fold(0, |all, &term| all | self.facts(term).dependence.0);
        Dependence(match *node {
            Node::Constant(value) if value >> width.saturating_sub(32) == u128::from(LOCAL_WINDOW >> 32) => {
                Dependence::STACK.0
            }
            // A test of an address does not pass it on.
            Node::Select(_, a, b) => of(&[a, b]) | of(&self.operands(node)) & !Dependence::STACK.0,
            _ => of(&self.operands(node)),
        })
    }

    fn possible_bits_of(&self, node: &Node) -> u128 {
        let of = |term: Term| self.possible_bits(term);
        let count = |term: Term| self.as_constant(term).map(|count| count.min(128) as u32);
        match *node {
            Node::Binary(Operator::And, a, b) => of(a) & of(b),
            Node::Binary(Operator::Or | Operator::Xor, a, b) | Node::Select(_, a, b) => of(a) | of(b),
            Node::Binary(Operator::Add, a, b) if of(a) & of(b) == 0 => of(a) | of(b),
            Node::Binary(Operator::Left, a, b) => count(b).map_or(u128::MAX, |count| of(a).unbounded_shl(count)),
            Node::Binary(Operator::Right { signed: false }, a, b) => {
                count(b).map_or(u128::MAX, |count| of(a).unbounded_shr(count))
            }
            Node::Slice(term, low) => of(term) >> low,
            Node::Extend { signed: false, term } => of(term),
            Node::Join(low, high) => of(low) | of(high) << self.width(low),
            _ => u128::MAX,
        }
    }

    /// The constant part of its normal form, modulo its width.
    pub(crate) fn offset_of(&self, term: Term) -> u128 {
        self.facts(term).normal_form.constant.as_u128() & ones(self.width(term))
    }

    /// The opaque terms that its normal form adds with this weight.
    pub(crate) fn addends(&self, term: Term, weight: u64) -> Words {
        let parts = self.facts(term).normal_form.parts.iter().filter(|part| part.1 == I256::from(weight));
        parts
            .filter_map(|part| if let Atom::Opaque(term) = self.atoms.get(part.0) { Some(*term) } else { None })
            .collect()
    }
}
