//! How large a value can get, given the launch and the conditions on the way to it.

use super::{Geometry, Guard, Kind, Term, Traits};
use crate::tree::{Builtin, Operator};

/// Along x, the most blocks that a launch of unknown size is taken to have.
const LARGEST_GRID: [i128; 3] = [1 << 28, 65535, 65535];
const LARGEST_BLOCK: [i128; 3] = [1024, 1024, 64];
const MOST_MULTIPROCESSORS: i128 = 1024;
/// How many comparisons lead from a value to a constant, as in `row < rows` and `rows <= 1024`.
const LONGEST_CHAIN: u32 = 3;

/// `smaller` is at most `larger` less `margin`.
struct Fact {
    smaller: Term,
    larger: Term,
    margin: i128,
}

pub(crate) struct Bounds<'g> {
    geometry: &'g Geometry,
    facts: Vec<Fact>,
    /// Whether a grid of unknown size counts as a very large one, or as unbounded.
    limits_grid: bool,
}

impl<'g> Bounds<'g> {
    pub(crate) fn new(geometry: &'g Geometry, guards: &[Guard]) -> Self {
        let mut bounds = Self { geometry, facts: Vec::new(), limits_grid: false };
        guards.iter().chain(&geometry.host_guards).for_each(|guard| bounds.assume(&guard.condition, true));
        bounds
    }

    pub(crate) fn with_usual_limits(self) -> Self {
        Self { limits_grid: true, ..self }
    }

    fn assume(&mut self, condition: &Term, holds: bool) {
        let Kind::Binary(operator, left, right) = condition.kind() else { return };
        let (smaller, larger, margin) = match (operator, holds) {
            (Operator::And, true) | (Operator::Or, false) => {
                return [left, right].into_iter().for_each(|part| self.assume(part, holds));
            }
            (Operator::Equal | Operator::NotEqual, _) if right.as_constant() == Some(0) => {
                return self.assume(left, holds == (*operator == Operator::NotEqual));
            }
            (Operator::Less, true) | (Operator::GreaterOrEqual, false) => (left, right, 1),
            (Operator::Greater, true) | (Operator::LessOrEqual, false) => (right, left, 1),
            (Operator::LessOrEqual | Operator::Equal, true) | (Operator::Greater | Operator::NotEqual, false) => {
                (left, right, 0)
            }
            (Operator::GreaterOrEqual, true) | (Operator::Less, false) => (right, left, 0),
            _ => return,
        };
        self.facts.push(Fact { smaller: smaller.clone(), larger: larger.clone(), margin });
    }

    /// The pairs of values of which the first was tested to be the smaller.
    pub(crate) fn comparisons(&self) -> impl Iterator<Item = (&Term, &Term)> {
        self.facts.iter().map(|fact| (&fact.smaller, &fact.larger))
    }

    /// The values that this one was tested to be below.
    pub(crate) fn limits(&self, term: &Term) -> impl Iterator<Item = &Term> {
        self.comparisons().filter(move |(smaller, _)| *smaller == term).map(|(_, larger)| larger)
    }

    /// An upper bound, for terms whose parts are not negative.
    pub(crate) fn largest(&self, term: &Term) -> Option<i128> {
        self.bound(term, LONGEST_CHAIN)
    }

    fn bound(&self, term: &Term, chain: u32) -> Option<i128> {
        let facts = self.facts.iter().filter(|fact| chain > 0 && fact.smaller == *term);
        let tested = facts.filter_map(|fact| self.bound(&fact.larger, chain - 1)?.checked_sub(fact.margin));
        term.as_constant().or_else(|| tested.chain(self.by_form(term, chain)).min())
    }

    fn size(&self, builtin: Builtin, axis: usize, chain: u32) -> Option<i128> {
        let Geometry { grid, block, sizes, .. } = self.geometry;
        let (known, part, limit) = match builtin {
            Builtin::ThreadIdx | Builtin::BlockDim => (block[axis], 1, Some(LARGEST_BLOCK[axis])),
            _ => (grid[axis], 0, self.limits_grid.then_some(LARGEST_GRID[axis])),
        };
        let given = || self.bound(&sizes.as_ref()?[part][axis], chain.checked_sub(1)?);
        known.or_else(|| given().into_iter().chain(limit).min())
    }

    fn by_form(&self, term: &Term, chain: u32) -> Option<i128> {
        let bound = |part| self.bound(part, chain);
        match term.kind() {
            Kind::Builtin(index @ (Builtin::ThreadIdx | Builtin::BlockIdx), axis) => {
                self.size(*index, *axis, chain)?.checked_sub(1)
            }
            Kind::Builtin(size, axis) => self.size(*size, *axis, chain),
            Kind::Iteration(last) => last.get(),
            Kind::Wrapped { bits, is_signed, value } => {
                let end = (*bits < 32).then(|| (1 << (bits - u32::from(*is_signed))) - 1);
                bound(value).into_iter().chain(end).min()
            }
            Kind::Select(condition, one, other) => {
                let side = |value, holds| {
                    let mut inside = Self { facts: Vec::new(), ..*self };
                    inside.assume(condition, holds);
                    bound(value).into_iter().chain(inside.limits(value).filter_map(Term::as_constant)).min()
                };
                Some(side(one, true)?.max(side(other, false)?))
            }
            Kind::Binary(operator, left, right) => match operator {
                Operator::Add | Operator::BitOr | Operator::BitXor => bound(left)?.checked_add(bound(right)?),
                Operator::Multiply => bound(left)?.checked_mul(bound(right)?),
                Operator::Subtract => bound(left)?.checked_sub(right.as_constant().unwrap_or(0)),
                Operator::Divide => bound(left)?.checked_div(right.as_constant().unwrap_or(1)),
                Operator::ShiftRight => Some(bound(left)? >> right.as_constant().unwrap_or(0).clamp(0, 63)),
                Operator::ShiftLeft => bound(left)?.checked_mul(1 << bound(right)?.clamp(0, 63)),
                Operator::Remainder => {
                    [bound(left), bound(right).map(|most| most.saturating_sub(1))].into_iter().flatten().min()
                }
                Operator::BitAnd | Operator::Min => {
                    [left, right].into_iter().filter_map(bound).filter(|most| *most >= 0).min()
                }
                Operator::Max => Some(bound(left)?.max(bound(right)?)),
                _ => Some(1),
            },
            Kind::Unknown if term.has(Traits::DEVICE_PROPERTY) && !term.has(Traits::UNFOLLOWED) => {
                Some(MOST_MULTIPROCESSORS)
            }
            _ => None,
        }
    }
}
