//! The normal forms of sums, products, shifts and changes of width.

use std::rc::Rc;

use ethnum::I256;

use super::atoms::{Atom, Interval, product_of};
use super::polynomial::{Polynomial, power, quotient};
use super::{Node, Operator, Term, Terms, ones};

impl Terms {
    /// The number that it stands for.
    pub(super) fn number(&mut self, term: Term, signed: bool) -> (Rc<Polynomial>, Interval) {
        let facts = self.facts(term);
        let (value, low, high) = (facts.value.clone(), I256::from(facts.least), I256::from(facts.greatest));
        let (modulus, half) = (power(facts.width), power(facts.width - 1));
        if !signed || high < half {
            return (value, (low, high));
        } else if let Some(known) = &facts.signed {
            return known.clone();
        }
        let interval = if low >= half { (low - modulus, high - modulus) } else { (-half, half - 1) };
        (Rc::new(value.plus(-modulus, &self.atoms.floor(&value, half, Some((low, high))))), interval)
    }

    /// Of the two numbers that it may stand for, the one that is known to be the smaller.
    fn small_number(&mut self, term: Term) -> (Rc<Polynomial>, Interval) {
        let facts = self.facts(term);
        self.number(term, facts.signed.is_some() || facts.least > ones(facts.width) >> 1)
    }

    /// Folds constants, and remembers each node's term.
    pub(super) fn make(&mut self, node: Node, width: u32, normalise: impl FnOnce(&mut Self, Node) -> Term) -> Term {
        let key = (node, width);
        if let Some(&term) = self.by_node.get(&key) {
            return term;
        }
        let term = match self.operands(&key.0).iter().all(|&operand| self.as_constant(operand).is_some()) {
            true => self.constant(self.evaluate(&key.0, width, 0), width),
            false => normalise(self, key.0.clone()),
        };
        self.by_node.insert(key, term);
        term
    }

    pub(crate) fn binary(&mut self, operator: Operator, a: Term, b: Term) -> Term {
        let commutes = matches!(operator, Operator::Add | Operator::Mul | Operator::And | Operator::Or | Operator::Xor);
        let rank = |term: Term| (self.as_constant(term).is_some(), term);
        let ((a, b), width) = (if commutes && rank(a) > rank(b) { (b, a) } else { (a, b) }, self.width(a));
        self.make(Node::Binary(operator, a, b), width, |terms, node| match operator {
            Operator::Add => terms.sum(node, a, 1, b),
            Operator::Sub => terms.sum(node, a, -1, b),
            Operator::Mul => terms.product(node, a, b),
            Operator::And | Operator::Or | Operator::Xor => terms.bitwise(operator, a, b),
            Operator::Left | Operator::Right { .. } => terms.shift(operator, a, b),
            Operator::Quotient { signed } => terms.truncated_quotient(node, signed, a, b),
        })
    }

    pub(crate) fn add(&mut self, a: Term, b: Term) -> Term {
        self.binary(Operator::Add, a, b)
    }

    pub(crate) fn sub(&mut self, a: Term, b: Term) -> Term {
        self.binary(Operator::Sub, a, b)
    }

    pub(crate) fn with_constant(&mut self, operator: Operator, a: Term, constant: u128) -> Term {
        let b = self.constant(constant, self.width(a));
        self.binary(operator, a, b)
    }

    pub(super) fn sum(&mut self, node: Node, a: Term, sign: i32, b: Term) -> Term {
        let ((first, (a_low, a_high)), (second, (b_low, b_high))) = (self.small_number(a), self.small_number(b));
        let known = if sign > 0 { (a_low + b_low, a_high + b_high) } else { (a_low - b_high, a_high - b_low) };
        self.normalised(node, self.width(a), &first.plus(sign, &second), Some(known))
    }

    fn product(&mut self, node: Node, a: Term, b: Term) -> Term {
        let ((first, of_a), (second, of_b), width) = (self.small_number(a), self.small_number(b), self.width(a));
        let known = product_of(of_a, of_b).filter(|&(low, high)| high - low < power(width));
        let normal_forms = [a, b].map(|term| self.facts(term).normal_form.clone());
        let [first, second] = if known.is_some() { [first, second] } else { normal_forms };
        if let Some(value) = self.atoms.product(&first, &second) {
            return self.normalised(node, width, &value, known);
        }
        let [first, second] = [a, b].map(|term| match self.bounds(term) {
            (least, greatest) if least == greatest => Polynomial::of(least),
            (least, greatest) => self.atoms.polynomial(Atom::Opaque(term), (least.into(), greatest.into())),
        });
        match self.atoms.product(&first, &second) {
            Some(value) => self.normalised(node, width, &value, None),
            None => self.opaque(node, width, (0, ones(width))),
        }
    }

    fn shift(&mut self, operator: Operator, a: Term, count: Term) -> Term {
        let (node, width) = (Node::Binary(operator, a, count), self.width(a));
        if let Some(distributed) = self.distribute(a, count, |terms, a, count| terms.binary(operator, a, count)) {
            return distributed;
        }
        let is_never_negative = self.bounds(a).1 <= ones(width) >> 1;
        match (operator, self.as_constant(count).map(|count| count.min(width.into()) as u32)) {
            (Operator::Right { signed: true }, _) if is_never_negative => {
                self.binary(Operator::Right { signed: false }, a, count)
            }
            (Operator::Right { signed }, Some(count)) => self.divided(node, width, a, signed, power(count)),
            (Operator::Right { signed: false }, None) => self.opaque(node, width, (0, self.bounds(a).1)),
            (_, Some(count)) => {
                let (value, (low, high)) = self.small_number(a);
                self.normalised(node, width, &value.times(power(count)), Some((low << count, high << count)))
            }
            _ => self.opaque(node, width, (0, if self.bounds(a).1 == 0 { 0 } else { ones(width) })),
        }
    }

    /// Rounds down.
    fn divided(&mut self, node: Node, width: u32, term: Term, signed: bool, divisor: I256) -> Term {
        let (value, (low, high)) = self.number(term, signed);
        let result = self.atoms.floor(&value, divisor, Some((low, high)));
        self.normalised(node, width, &result, Some((quotient(low, divisor), quotient(high, divisor))))
    }

    fn truncated_quotient(&mut self, node: Node, signed: bool, a: Term, divisor: Term) -> Term {
        let (width, divisor) = (self.width(a), I256::from(self.bounds(divisor).0));
        let (value, (low, high)) = self.number(a, signed);
        // It is -1 for a negative dividend, which is rounded up.
        let sign = self.atoms.floor(&value, power(width), Some((low, high)));
        let greatest = if low < 0 { high.max(divisor) } else { high };
        let result = self.atoms.floor(&value.plus(1 - divisor, &sign), divisor, Some((low, greatest)));
        self.normalised(node, width, &result, Some((low / divisor, high / divisor)))
    }

    pub(crate) fn slice(&mut self, term: Term, low: u32, width: u32) -> Term {
        match *self.node(term) {
            _ if (low, width) == (0, self.width(term)) => term,
            Node::Join(part, _) | Node::Extend { term: part, .. } if low + width <= self.width(part) => {
                self.slice(part, low, width)
            }
            Node::Join(below, part) if low >= self.width(below) => self.slice(part, low - self.width(below), width),
            _ => self.make(Node::Slice(term, low), width, |terms, node| {
                terms.divided(node, width, term, terms.facts(term).signed.is_some(), power(low))
            }),
        }
    }

    pub(crate) fn extend(&mut self, term: Term, signed: bool, width: u32) -> Term {
        if width == self.width(term) {
            return term;
        }
        self.make(Node::Extend { signed, term }, width, |terms, node| {
            let (value, known) = terms.number(term, signed);
            terms.normalised(node, width, &value, Some(known))
        })
    }

    pub(crate) fn join(&mut self, low: Term, high: Term) -> Term {
        let (shift, width) = (self.width(low), self.width(low) + self.width(high));
        if let (&Node::Slice(whole, 0), &Node::Slice(same, from)) = (self.node(low), self.node(high))
            && (same, from, self.width(whole)) == (whole, shift, width)
        {
            return whole;
        }
        self.make(Node::Join(low, high), width, |terms, node| {
            let ((first, below), (second, above)) = (terms.number(low, false), terms.small_number(high));
            let known = (below.0 + (above.0 << shift), below.1 + (above.1 << shift));
            terms.normalised(node, width, &first.plus(power(shift), &second), Some(known))
        })
    }

    pub(crate) fn split(&mut self, long: Term) -> [Term; 2] {
        [0, 32].map(|low| self.slice(long, low, 32))
    }

    /// So many bits from `low` up, extended through a word.
    pub(crate) fn field(&mut self, term: Term, low: u32, bits: u32, signed: bool) -> Term {
        let field = self.slice(term, low, bits);
        self.extend(field, signed, 32)
    }
}
