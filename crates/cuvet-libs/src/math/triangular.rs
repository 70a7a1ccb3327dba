//! Solving triangular systems by substitution.

use super::{Field, Fill, Matrix};

/// Takes `factor` times `source` from `target`.
pub(super) fn subtract_multiple<T: Field>(target: &mut [T], factor: T, source: &[T]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target -= factor * source);
}

/// Replaces `b` with the solution of `a x = b`. Only one triangle of `a` is used, which may have more rows than columns.
pub(crate) fn solve<T: Field>(a: &Matrix<T>, fill: Fill, is_unit: bool, b: &mut Matrix<T>) {
    let order = a.columns;
    for x in b.columns_mut() {
        for step in 0..order {
            let j = if fill == Fill::Lower { step } else { order - 1 - step };
            let rest = if fill == Fill::Lower { j + 1..order } else { 0..j };
            let known = if is_unit { x[j] } else { x[j] / a[(j, j)] };
            x[j] = known;
            subtract_multiple(&mut x[rest.clone()], known, &a.column(j)[rest]);
        }
    }
}

/// The same for a band or a sparse matrix. The entries come by rows or by columns, from the end of the diagonal at which
/// the substitution starts. A diagonal element that is missing counts as one.
pub(crate) fn substitute<T: Field>(entries: impl Iterator<Item = ((usize, usize), T)>, x: &mut [T]) {
    for ((i, j), value) in entries {
        x[i] = if i == j { x[i] / value } else { x[i] - value * x[j] };
    }
}
