//! What the form of a value says about its size, where no bound is known.

use crate::flow::{Bounds, Kind, Term, Traits};
use crate::tree::{Builtin, Expr, ExprKind, Operator};

/// Up to this bound a value is taken to be harmless as a factor.
const SMALL: i128 = (1 << 20) - 1;

/// How many large factors are multiplied in it. Two can overflow although each is far from doing so.
pub(super) fn degree(term: &Term, bounds: &Bounds<'_>) -> u32 {
    let of = |part| degree(part, bounds);
    match term.kind() {
        _ if bounds.largest(term).is_some_and(|most| most <= SMALL) => 0,
        Kind::Binary(Operator::Multiply, one, other) => of(one) + of(other),
        Kind::Binary(Operator::Divide, one, other) => of(one).saturating_sub(of(other)).max(of(one).min(1)),
        Kind::Binary(Operator::Remainder | Operator::BitAnd | Operator::Min, one, other) => of(one).min(of(other)),
        Kind::Binary(Operator::Subtract, one, _) => of(one),
        Kind::Binary(_, one, other) | Kind::Select(_, one, other) => of(one).max(of(other)),
        Kind::Wrapped { value, .. } => of(value),
        // Such as a template's constant, or a lane's number from a library.
        _ if term.has(Traits::UNFOLLOWED) && !term.has(Traits::BLOCK | Traits::MEMORY | Traits::NARROWED) => 0,
        _ => 1,
    }
}

fn factors(term: &Term) -> Vec<[&Term; 2]> {
    let Kind::Binary(Operator::Multiply, one, other) = term.kind() else { return Vec::new() };
    vec![[one, other], [other, one]]
}

/// Made of the grid's sizes and the block's place in it, and of nothing else.
pub(super) fn counts_blocks(term: &Term) -> bool {
    match term.kind() {
        Kind::Builtin(builtin, _) => matches!(builtin, Builtin::BlockIdx | Builtin::GridDim),
        Kind::Binary(Operator::Add | Operator::Multiply, one, other) => counts_blocks(one) && counts_blocks(other),
        _ => false,
    }
}

/// Made of the launch's sizes, the thread's place in it, and constants.
pub(super) fn counts_threads(term: &Term) -> bool {
    match term.kind() {
        Kind::Binary(Operator::Add | Operator::Multiply, one, other) => counts_threads(one) && counts_threads(other),
        other => matches!(other, Kind::Builtin(..) | Kind::Constant(_)),
    }
}

/// The step of a loop that strides over the grid.
pub(super) fn is_grid_width(term: &Term) -> bool {
    counts_threads(term) && grows_with_grid(term) && !term.has(Traits::BLOCK) && !counts_blocks(term)
}

pub(super) fn starts_tile(term: &Term) -> bool {
    let is_index = |term: &Term| !matches!(term.kind(), Kind::Binary(Operator::Multiply, ..)) && !term.varies();
    factors(term).into_iter().any(|[size, index]| size.as_constant().is_some() && is_index(index))
}

/// `a / b * b` is no larger than `a`, which fitted. So it is with several divisors, as when an index is split into axes.
pub(super) fn undoes_division(term: &Term) -> bool {
    fn flattened(term: &Term) -> Vec<&Term> {
        factors(term).first().map_or(vec![term], |both| both.iter().flat_map(|factor| flattened(factor)).collect())
    }
    fn divides(divisor: &Term, quotient: &Term) -> bool {
        let Kind::Binary(Operator::Divide, dividend, by) = quotient.kind() else { return false };
        flattened(by).contains(&divisor) || divides(divisor, dividend)
    }
    let all = flattened(term);
    let others = |quotient: &Term| Vec::from_iter(all.iter().copied().filter(|factor| *factor != quotient));
    all.iter().any(|quotient| {
        let (undone, rest): (Vec<&Term>, Vec<&Term>) =
            others(quotient).into_iter().partition(|factor| divides(factor, quotient));
        !undone.is_empty() && rest.iter().all(|factor| factor.as_constant().is_some_and(|parts| parts <= 4))
    })
}

/// Whether it numbers the block's or the thread's row, or a page that a table gives for the block.
pub(super) fn is_row(term: &Term) -> bool {
    match term.kind() {
        Kind::Builtin(builtin, _) => *builtin == Builtin::BlockIdx,
        Kind::Binary(Operator::Add | Operator::Multiply, one, other) | Kind::Select(_, one, other) => {
            is_row(one) || is_row(other)
        }
        // A coordinate that is worked out from the thread's index leads back to no more than that index.
        Kind::Binary(Operator::Divide | Operator::Remainder | Operator::ShiftRight, index, size) => {
            is_row(index) && (!index.varies() || size.as_constant().is_some())
        }
        Kind::Wrapped { value, .. } | Kind::Binary(Operator::Subtract, value, _) => is_row(value),
        Kind::Lookup { key, .. } => key.as_address().is_some_and(|(_, offset)| !offset.varies() && is_row(offset)),
        _ => false,
    }
}

/// How many of the factors that are written in it are no constants.
pub(super) fn written_factors(product: &Expr) -> u32 {
    match &product.without_implicit_casts().kind {
        ExprKind::Binary(Operator::Multiply, one, other) => written_factors(one) + written_factors(other),
        ExprKind::Binary(_, one, other) => written_factors(one).max(written_factors(other)),
        ExprKind::Integer(_) | ExprKind::Named(..) | ExprKind::SizeOf(_) => 0,
        _ => 1,
    }
}

/// A large odd factor is there to mix bits, and is meant to wrap.
pub(super) fn is_hash(term: &Term) -> bool {
    let mixes = |factor: &Term| factor.as_constant().is_some_and(|factor| factor > 1 << 20 && factor % 2 == 1);
    term.contains(&mut |part| factors(part).into_iter().any(|[factor, _]| mixes(factor)))
}

/// Data that is loaded from an index does not grow with that index.
pub(super) fn grows_with_grid(term: &Term) -> bool {
    match term.kind() {
        Kind::Builtin(builtin, _) => matches!(builtin, Builtin::BlockIdx | Builtin::GridDim),
        Kind::Binary(_, one, other) | Kind::Select(_, one, other) => grows_with_grid(one) || grows_with_grid(other),
        Kind::Wrapped { value, .. } => grows_with_grid(value),
        _ => term.has(Traits::BLOCK) && !term.has(Traits::MEMORY),
    }
}

/// Whether its constant factors come to a unit such as a MiB.
pub(super) fn is_scaled_by_a_unit(term: &Term) -> bool {
    fn scale(term: &Term) -> i128 {
        match term.kind() {
            Kind::Binary(Operator::Multiply, one, other) => scale(one).saturating_mul(scale(other)),
            _ => term.as_constant().unwrap_or(1),
        }
    }
    scale(term) > SMALL
}

/// The terms that are added up or scaled to give this one, the largest first.
pub(super) fn summands(term: &Term) -> Vec<&Term> {
    let parts = match term.kind() {
        Kind::Binary(Operator::Add | Operator::Multiply, one, other) | Kind::Select(_, one, other) => vec![one, other],
        Kind::Wrapped { value, .. } | Kind::Binary(Operator::Subtract, value, _) => vec![value],
        _ => Vec::new(),
    };
    [term].into_iter().chain(parts.into_iter().flat_map(summands)).collect()
}
