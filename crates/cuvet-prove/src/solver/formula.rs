//! Terms as SMT-LIB text. Names follow the order of use, so the same question always has the same text.

use std::fmt::Write;

use cuvet_ir::Pure;
use cuvet_ir::pure::BitOp;
use rustc_hash::FxHashMap;

use super::cone::Cone;
use crate::terms::{Condition, Function, Node, Operator, Predicate, Term, Terms, ones};

pub(crate) struct Formula<'a> {
    terms: &'a Terms,
    cone: &'a Cone,
    /// Whether a product of two unknowns is more than an uninterpreted function.
    multiplies: bool,
    pub(crate) text: String,
    /// Whether nothing but the float operations and their kin has been left open.
    pub(crate) is_exact: bool,
    names: FxHashMap<Term, String>,
    conditions: FxHashMap<Condition, String>,
    functions: FxHashMap<(Option<Function>, u32), String>,
}

fn literal(value: u128, width: u32) -> String {
    format!("(_ bv{value} {width})")
}

/// An operation on the word with this name, a bit at a time.
fn by_bits(operation: BitOp, word: &str, width: u32) -> String {
    let bits = (0..32).map(|bit| format!("((_ extract {bit} {bit}) {word})"));
    match operation {
        BitOp::Reverse => format!("(concat {})", String::from_iter(bits)),
        BitOp::CountOnes => {
            format!("(bvadd {})", String::from_iter(bits.map(|bit| format!("((_ zero_extend {}) {bit})", width - 1))))
        }
        _ => bits.zip((0..32).rev()).fold(literal(32, width), |lower, (bit, zeros)| {
            format!("(ite (= {bit} #b1) {} {lower})", literal(zeros, width))
        }),
    }
}

impl<'a> Formula<'a> {
    pub(crate) fn new(terms: &'a Terms, cone: &'a Cone, multiplies: bool) -> Self {
        let (text, names, conditions, functions) = Default::default();
        Self { terms, cone, multiplies, text, is_exact: cone.border.is_empty(), names, conditions, functions }
    }

    pub(crate) fn assert(&mut self, claim: &str) {
        _ = write!(self.text, "(assert {claim})");
    }

    pub(crate) fn name_of(&self, term: Term) -> Option<&String> {
        self.names.get(&term)
    }

    pub(crate) fn condition(&mut self, condition: Condition) -> String {
        let Some((predicate, yes, no)) = self.terms.logic.root(condition) else {
            return (condition == Condition::TRUE).to_string();
        };
        if let Some(name) = self.conditions.get(&condition) {
            return name.clone();
        }
        let test = match predicate {
            Predicate::Below(term, limit) => {
                format!("(bvult {} {})", self.term(term), literal(limit, self.terms.width(term)))
            }
            Predicate::Less { signed, a, b } => {
                format!("({} {} {})", if signed { "bvslt" } else { "bvult" }, self.term(a), self.term(b))
            }
        };
        let (yes, no) = (self.condition(yes), self.condition(no));
        let name = format!("c{}", self.conditions.len());
        _ = write!(self.text, "(define-fun {name} () Bool (ite {test} {yes} {no}))");
        self.conditions.insert(condition, name.clone());
        name
    }

    /// `None` stands for the product.
    fn application(&mut self, function: Option<Function>, width: u32, operands: &[Term]) -> String {
        let fresh = format!("f{}", self.functions.len());
        let name = self.functions.entry((function, width)).or_insert_with(|| {
            let sorts: String = operands.iter().map(|&term| format!("(_ BitVec {})", self.terms.width(term))).collect();
            _ = write!(self.text, "(declare-fun {fresh} ({sorts}) (_ BitVec {width}))");
            fresh
        });
        let name = name.clone();
        format!("({name} {})", operands.iter().map(|&operand| self.term(operand)).collect::<Vec<_>>().join(" "))
    }

    /// `None` for an unknown.
    fn definition(&mut self, term: Term) -> Option<String> {
        let (terms, width) = (self.terms, self.terms.width(term));
        Some(match *terms.node(term) {
            _ if !self.cone.inner.contains(&term) => return None,
            Node::Constant(_) | Node::Unknown(_) => return None,
            Node::Apply(Function::Memory(_), ref address) if terms.as_constant(address[0]).is_some() => return None,
            Node::Apply(function, ref operands) => match terms.as_operation(term, 0) {
                Some((Pure::Bit(counting @ (BitOp::LeadingZeros | BitOp::CountOnes | BitOp::Reverse)), _)) => {
                    by_bits(counting, &self.term(operands[0]), width)
                }
                _ => self.application(Some(function), width, operands),
            },
            Node::Binary(Operator::Mul, a, b) if !self.multiplies && terms.as_constant(b).is_none() => {
                self.is_exact = false;
                let (one, other) = (self.application(None, width, &[a, b]), self.application(None, width, &[b, a]));
                self.assert(&format!("(= {one} {other})"));
                one
            }
            Node::Binary(operator, a, b) => {
                let name = match operator {
                    Operator::Add => "bvadd",
                    Operator::Sub => "bvsub",
                    Operator::Mul => "bvmul",
                    Operator::And => "bvand",
                    Operator::Or => "bvor",
                    Operator::Xor => "bvxor",
                    Operator::Left => "bvshl",
                    Operator::Right { signed: true } => "bvashr",
                    Operator::Right { signed: false } => "bvlshr",
                    Operator::Quotient { signed: true } => "bvsdiv",
                    Operator::Quotient { signed: false } => "bvudiv",
                };
                format!("({name} {} {})", self.term(a), self.term(b))
            }
            Node::Slice(whole, low) => format!("((_ extract {} {low}) {})", low + width - 1, self.term(whole)),
            Node::Extend { signed, term } => {
                let name = if signed { "sign_extend" } else { "zero_extend" };
                format!("((_ {name} {}) {})", width - terms.width(term), self.term(term))
            }
            Node::Join(low, high) => format!("(concat {} {})", self.term(high), self.term(low)),
            Node::Select(test, yes, no) => {
                format!("(ite {} {} {})", self.condition(test), self.term(yes), self.term(no))
            }
        })
    }

    pub(crate) fn term(&mut self, term: Term) -> String {
        let width = self.terms.width(term);
        if let Some(value) = self.terms.as_constant(term) {
            return literal(value, width);
        } else if let Some(name) = self.names.get(&term) {
            return name.clone();
        }
        let definition = self.definition(term);
        let name = format!("t{}", self.names.len());
        match definition {
            Some(value) => _ = write!(self.text, "(define-fun {name} () (_ BitVec {width}) {value})"),
            None => {
                _ = write!(self.text, "(declare-const {name} (_ BitVec {width}))");
                self.bound(term, &name);
            }
        }
        self.names.insert(term, name.clone());
        name
    }

    /// States what is known of an unknown.
    fn bound(&mut self, term: Term, name: &str) {
        let (width, (least, greatest)) = (self.terms.width(term), self.terms.bounds(term));
        let (all, possible) = (ones(width), self.terms.possible_bits(term));
        if possible != all {
            self.assert(&format!("(= (bvand {name} {}) {})", literal(all & !possible, width), literal(0, width)));
        }
        if (least, greatest) != (0, possible) {
            self.assert(&format!(
                "(and (bvuge {name} {}) (bvule {name} {}))",
                literal(least, width),
                literal(greatest, width)
            ));
        }
    }
}
