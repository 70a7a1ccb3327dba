//! Builds terms again, with some of them replaced or with a condition taken for granted.

use rustc_hash::FxHashMap;

use super::{Condition, Function, Node, Predicate, Term, Terms, Words};

pub(crate) struct Rewriter {
    /// Each result is right wherever this holds.
    care: Condition,
    terms: FxHashMap<Term, Term>,
    conditions: FxHashMap<Condition, Condition>,
}

impl Rewriter {
    pub(crate) fn new(care: Condition, replacements: impl IntoIterator<Item = (Term, Term)>) -> Self {
        Self { care, terms: replacements.into_iter().collect(), conditions: FxHashMap::default() }
    }

    pub(crate) fn term(&mut self, terms: &mut Terms, term: Term) -> Term {
        if let Some(&known) = self.terms.get(&term) {
            return known;
        }
        let (old, width) = (terms.node(term).clone(), terms.width(term));
        let new = match old {
            Node::Constant(_) | Node::Unknown(_) => term,
            Node::Binary(operator, a, b) => {
                let (a, b) = (self.term(terms, a), self.term(terms, b));
                terms.binary(operator, a, b)
            }
            Node::Slice(whole, low) => {
                let whole = self.term(terms, whole);
                terms.slice(whole, low, width)
            }
            Node::Extend { signed, term } => {
                let term = self.term(terms, term);
                terms.extend(term, signed, width)
            }
            Node::Join(low, high) => {
                let (low, high) = (self.term(terms, low), self.term(terms, high));
                terms.join(low, high)
            }
            Node::Select(condition, yes, no) => match self.condition(terms, condition) {
                Condition::TRUE => self.term(terms, yes),
                Condition::FALSE => self.term(terms, no),
                condition => {
                    let (yes, no) = (self.term(terms, yes), self.term(terms, no));
                    let selected = terms.select(condition, yes, no);
                    terms.narrow(selected, self.care)
                }
            },
            Node::Apply(function, old) => {
                let words: Words = old.iter().map(|&word| self.term(terms, word)).collect();
                match function {
                    _ if words == old => term,
                    Function::Memory(space) => terms.constant_memory(space, words[0]),
                    Function::Operation { index, result } => {
                        let results = terms.operation(terms.operations[usize::from(index)], &words);
                        terms.slice(results[usize::from(result)], 0, width)
                    }
                }
            }
        };
        self.terms.insert(term, new);
        new
    }

    pub(crate) fn condition(&mut self, terms: &mut Terms, condition: Condition) -> Condition {
        let restricted = terms.logic.restrict(condition, self.care);
        let rebuilt = self.compose(terms, restricted);
        terms.logic.restrict(rebuilt, self.care)
    }

    fn compose(&mut self, terms: &mut Terms, condition: Condition) -> Condition {
        let Some((predicate, yes, no)) = terms.logic.root(condition) else { return condition };
        if let Some(&known) = self.conditions.get(&condition) {
            return known;
        }
        let test = match predicate {
            Predicate::Below(word, limit) => {
                let word = self.term(terms, word);
                terms.within(word, 0, limit)
            }
            Predicate::Less { signed, a, b } => {
                let (a, b) = (self.term(terms, a), self.term(terms, b));
                terms.less(signed, a, b)
            }
        };
        let (yes, no) = (self.compose(terms, yes), self.compose(terms, no));
        let new = terms.logic.choose(test, yes, no);
        self.conditions.insert(condition, new);
        new
    }
}
