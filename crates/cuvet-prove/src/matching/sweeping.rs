//! SAT sweeping: a value of the SASS that agrees with one of the PTX in every sample is proved equal to it at once, and
//! replaced. So a difference of form never grows into a question that is too large.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::context::Context;
use crate::solver::Effort;
use crate::terms::{Condition, Operator, Term};

const MAX_TRIES: usize = 2;
/// After so many failures the samples are taken to say too little about this kernel.
const MAX_FAILURES: u32 = 150;

pub(super) struct Sweeper {
    known: FxHashSet<Term>,
    by_signature: FxHashMap<u64, Vec<Term>>,
    replacements: FxHashMap<Term, Term>,
    failures: u32,
}

impl Sweeper {
    pub(super) fn new(cx: &mut Context, values: &[Term]) -> Self {
        let (known, by_signature, replacements) = Default::default();
        let mut sweeper = Self { known, by_signature, replacements, failures: 0 };
        for &value in values {
            let opposite = (cx.terms.bounds(value) == (0, 1)).then(|| cx.terms.with_constant(Operator::Xor, value, 1));
            for value in [value].into_iter().chain(opposite) {
                if let Some(signature) = sweeper.known.insert(value).then(|| cx.terms.signature(value)).flatten() {
                    sweeper.by_signature.entry(signature).or_default().push(value);
                }
            }
        }
        sweeper
    }

    pub(super) fn counterpart(&mut self, cx: &mut Context, value: Term) -> Term {
        if self.known.contains(&value) || self.failures > MAX_FAILURES {
            return value;
        }
        *self.replacements.entry(value).or_insert_with(|| {
            let alike = cx.terms.signature(value).and_then(|signature| self.by_signature.get(&signature));
            // A selection looks like its usual case.
            let operands = cx.terms.operands(cx.terms.node(value));
            let mut candidates =
                alike.into_iter().flatten().copied().filter(|other| !operands.contains(other)).take(MAX_TRIES);
            let found = candidates.find(|&other| {
                let is_equal = cx.are_equal(Condition::TRUE, value, other, Effort::Light);
                self.failures += u32::from(!is_equal);
                is_equal
            });
            found.unwrap_or(value)
        })
    }
}
