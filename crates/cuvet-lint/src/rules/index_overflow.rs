//! A product is computed in 32 bits and only then widened to 64.
//!
//! The wide type shows that large values are expected, but the product has wrapped by then. In device code the rule
//! reports products that grow with the grid, unless every launch in the file is too small for one to wrap. Anywhere,
//! it reports products that are known to wrap. An index that is stored in 32 bits is never reported, nor is a hash.
//!
//! Where the grid's size is not known, these are taken to be small: a number of blocks; the first row of a block's
//! tile, if it is then multiplied by a wide stride or all the kernel's sizes have 32 bits; and the thread's index in a
//! kernel that strides over the grid, unless its launch sizes the grid by the data.
//!
//! ```cuda
//! size_t i = blockIdx.x * blockDim.x + threadIdx.x;
//! ```
//!
//! Widen a factor first, as `--fix` does: `static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x`.

use super::{Issue, Program};
use crate::flow::{Event, Geometry, Kind, Term, Traits, What};
use crate::tree::{Builtin, Expr, Function, Operator};

/// Along x, the most blocks that a launch of unknown size is taken to have.
const LARGEST_GRID: [i128; 3] = [1 << 28, 65535, 65535];
const LARGEST_BLOCK: [i128; 3] = [1024, 1024, 64];

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for run in &program.runs {
        let geometry = run.geometry.clone().unwrap_or_default();
        let is_stride = |event: &Event<'_>| matches!(&event.what, What::Widening { value, .. } if is_grid_width(value));
        let has_small_grid = !geometry.grid_covers_data && run.events.iter().any(is_stride);
        for event in &run.events {
            let What::Widening { value, narrow, wide, is_factor, within } = &event.what else { continue };
            let is_signed = narrow.ty.integer().is_some_and(|(_, is_signed)| is_signed);
            let limit = if is_signed { i32::MAX.into() } else { u32::MAX.into() };
            let is_small = counts_blocks(value)
                || starts_tile(value) && (*is_factor || has_narrow_sizes(run.function))
                || has_small_grid && counts_threads(value)
                // A template's constants are not known, so only the plainest form is sure to be large.
                || run.function.is_pattern && !(run.function.is_kernel && counts_threads(value));
            if is_small && geometry.grid[0].is_none() && value.as_constant().is_none()
                || undoes_division(value)
                || !is_signed && is_hash(value)
            {
                continue;
            }
            let most = largest(value, &geometry);
            if !most.map_or(grows_with_grid(value), |most| most > limit) {
                continue;
            }
            let sources = &program.unit.sources;
            let wide_name = if wide.integer().is_some_and(|(_, is_signed)| is_signed) { "long long" } else { "size_t" };
            // In another instance the factor may be a float, which a cast would cut.
            let is_integer = |factor: &&Expr| !within.is_generic && !within.is_lambda() || factor.builtin().is_some();
            let factor = narrow.product().filter(is_integer).map(|factor| factor.span);
            let fix =
                factor.and_then(|span| Some((span, format!("static_cast<{wide_name}>({})", sources.text(span)?))));
            let mut issue = Issue::at(
                event,
                format!(
                    "{} is computed in 32 bits before it is widened to 64",
                    sources.quote(narrow.span, "this product")
                ),
            );
            if let Some(most) = most.filter(|_| run.geometry.as_ref().is_none_or(|geometry| geometry.grid[0].is_some()))
            {
                issue = issue.note(format!("it reaches {most}, and its type ends at {limit}"));
            }
            issue = run.geometry.iter().fold(issue, Issue::launched);
            issues.push(issue.note("cast the first factor to the wide type").fix(fix));
        }
    }
}

/// Made of the grid's sizes and the block's place in it, and of nothing else.
fn counts_blocks(term: &Term) -> bool {
    match term.kind() {
        Kind::Builtin(builtin, _) => matches!(builtin, Builtin::BlockIdx | Builtin::GridDim),
        Kind::Binary(Operator::Add | Operator::Multiply, one, other) => counts_blocks(one) && counts_blocks(other),
        _ => false,
    }
}

/// Made of the launch's sizes, the thread's place in it, and constants.
fn counts_threads(term: &Term) -> bool {
    match term.kind() {
        Kind::Binary(Operator::Add | Operator::Multiply, one, other) => counts_threads(one) && counts_threads(other),
        other => matches!(other, Kind::Builtin(..) | Kind::Constant(_)),
    }
}

fn is_grid_width(term: &Term) -> bool {
    let Kind::Binary(Operator::Multiply, one, other) = term.kind() else { return false };
    [(one, other), (other, one)].into_iter().any(|(grid, block)| {
        matches!(grid.kind(), Kind::Builtin(Builtin::GridDim, _))
            && matches!(block.kind(), Kind::Builtin(Builtin::BlockDim, _) | Kind::Constant(_))
    })
}

fn starts_tile(term: &Term) -> bool {
    let Kind::Binary(Operator::Multiply, one, other) = term.kind() else { return false };
    let is_index = |term: &Term| !matches!(term.kind(), Kind::Binary(Operator::Multiply, ..)) && !term.varies();
    [(one, other), (other, one)].into_iter().any(|(size, index)| size.as_constant().is_some() && is_index(index))
}

/// `a / b * b` is no larger than `a`, which fitted.
fn undoes_division(term: &Term) -> bool {
    let Kind::Binary(Operator::Multiply, one, other) = term.kind() else { return false };
    [(one, other), (other, one)].into_iter().any(
        |(quotient, factor)| matches!(quotient.kind(), Kind::Binary(Operator::Divide, _, divisor) if divisor == factor),
    )
}

/// A large odd factor is there to mix bits, and is meant to wrap.
fn is_hash(term: &Term) -> bool {
    let mixes = |factor: &Term| factor.as_constant().is_some_and(|factor| factor > 1 << 20 && factor % 2 == 1);
    term.contains(
        &mut |part| matches!(part.kind(), Kind::Binary(Operator::Multiply, one, other) if mixes(one) || mixes(other)),
    )
}

fn has_narrow_sizes(kernel: &Function) -> bool {
    kernel.parameter_types.iter().filter_map(|ty| ty.integer()).map(|(bits, _)| bits).max() == Some(32)
}

/// Data that is loaded from an index does not grow with that index.
fn grows_with_grid(term: &Term) -> bool {
    match term.kind() {
        Kind::Builtin(builtin, _) => matches!(builtin, Builtin::BlockIdx | Builtin::GridDim),
        Kind::Binary(_, one, other) | Kind::Select(_, one, other) => grows_with_grid(one) || grows_with_grid(other),
        Kind::Wrapped { value, .. } => grows_with_grid(value),
        _ => term.has(Traits::BLOCK) && !term.has(Traits::MEMORY),
    }
}

/// An upper bound, for terms whose parts are not negative.
fn largest(term: &Term, geometry: &Geometry) -> Option<i128> {
    let bound = |part| largest(part, geometry);
    match term.kind() {
        Kind::Constant(value) => Some(*value),
        Kind::Builtin(builtin, axis) => {
            let (grid, block) = (
                geometry.grid[*axis].unwrap_or(LARGEST_GRID[*axis]),
                geometry.block[*axis].unwrap_or(LARGEST_BLOCK[*axis]),
            );
            Some(match builtin {
                Builtin::ThreadIdx => block - 1,
                Builtin::BlockIdx => grid - 1,
                Builtin::BlockDim => block,
                Builtin::GridDim => grid,
            })
        }
        Kind::Iteration(last) => last.get(),
        Kind::Wrapped { value, .. } => bound(value),
        Kind::Select(_, one, other) => Some(bound(one)?.max(bound(other)?)),
        Kind::Binary(operator, left, right) => match operator {
            Operator::Add | Operator::BitOr | Operator::BitXor => bound(left)?.checked_add(bound(right)?),
            Operator::Multiply => bound(left)?.checked_mul(bound(right)?),
            Operator::Subtract => bound(left),
            Operator::Divide => bound(left)?.checked_div(right.as_constant().unwrap_or(1)),
            Operator::ShiftRight => Some(bound(left)? >> right.as_constant().unwrap_or(0).clamp(0, 63)),
            Operator::ShiftLeft => bound(left)?.checked_mul(1 << bound(right)?.clamp(0, 63)),
            Operator::Remainder | Operator::BitAnd | Operator::Min => [left, right].into_iter().filter_map(bound).min(),
            Operator::Max => Some(bound(left)?.max(bound(right)?)),
            _ => Some(1),
        },
        _ => None,
    }
}
