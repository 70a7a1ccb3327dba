//! The LU, Cholesky and QR factorizations, stored as LAPACK stores them.

use super::triangular::{solve, subtract_multiple};
use super::{Field, Fill, Matrix, Transpose};

/// Column `j`, and those after it.
fn split<T: Field>(a: &mut Matrix<T>, j: usize) -> (&mut [T], impl Iterator<Item = &mut [T]>) {
    let (column, later) = a.values[j * a.rows..].split_at_mut(a.rows);
    (column, later.chunks_mut(a.rows))
}

/// Takes the largest element by `size` for each pivot, and without that swaps no rows.
///
/// Gives the row that each step has swapped in, and the number of the first step whose pivot is zero, or else 0.
pub(crate) fn lu<T: Field>(a: &mut Matrix<T>, size: Option<fn(T) -> f64>) -> (Vec<usize>, usize) {
    let (mut swaps, mut singular) = (Vec::new(), None);
    for j in 0..a.rows.min(a.columns) {
        let row = size.map_or(j, |size| {
            (j..a.rows).fold(j, |best, i| if size(a[(i, j)]) > size(a[(best, j)]) { i } else { best })
        });
        swaps.push(row);
        a.columns_mut().for_each(|column| column.swap(j, row));
        let (column, later) = split(a, j);
        let pivot = column[j];
        if pivot == T::ZERO {
            singular.get_or_insert(j + 1);
            continue;
        }
        column[j + 1..].iter_mut().for_each(|value| *value = *value / pivot);
        for other in later {
            let factor = other[j];
            subtract_multiple(&mut other[j + 1..], factor, &column[j + 1..]);
        }
    }
    (swaps, singular.unwrap_or(0))
}

/// Solves with what [`lu`] has left of a square matrix.
pub(crate) fn solve_lu<T: Field>(lu: Matrix<T>, swaps: &[usize], transpose: Transpose, b: &mut Matrix<T>) {
    let (lu, is_plain) = (lu.transposed(transpose), transpose == Transpose::No);
    if is_plain {
        b.columns_mut().for_each(|x| swaps.iter().enumerate().for_each(|(j, &row)| x.swap(j, row)));
    }
    solve(&lu, Fill::Lower, is_plain, b);
    solve(&lu, Fill::Upper, !is_plain, b);
    if !is_plain {
        b.columns_mut().for_each(|x| swaps.iter().enumerate().rev().for_each(|(j, &row)| x.swap(j, row)));
    }
}

/// Works on the lower triangle. Gives the order of the first minor that is not positive definite, or else 0.
pub(crate) fn cholesky<T: Field>(a: &mut Matrix<T>) -> usize {
    for j in 0..a.rows {
        let (column, later) = split(a, j);
        let square = column[j].re();
        if square <= 0.0 || square.is_nan() {
            return j + 1;
        }
        let root = square.sqrt();
        column[j] = root.into();
        column[j + 1..].iter_mut().for_each(|value| *value = value.map_parts(|part| part / root));
        for (other, k) in later.zip(j + 1..) {
            subtract_multiple(&mut other[k..], column[k].conjugate(), &column[k..]);
        }
    }
    0
}

/// Solves with what [`cholesky`] has left.
pub(crate) fn solve_cholesky<T: Field>(lower: Matrix<T>, b: &mut Matrix<T>) {
    solve(&lower, Fill::Lower, false, b);
    solve(&lower.transposed(Transpose::Conjugate), Fill::Upper, false, b);
}

/// Multiplies `x` by `I - tau v vᴴ`, where `v` is a one followed by `tail`.
fn reflect<T: Field>(tau: T, tail: &[T], x: &mut [T]) {
    let factor = tau * (x[0] + tail.iter().zip(&x[1..]).map(|(&v, &x)| v.conjugate() * x).sum());
    x[0] -= factor;
    subtract_multiple(&mut x[1..], factor, tail);
}

/// Leaves R and the Householder vectors, and gives their scalar factors.
pub(crate) fn qr<T: Field>(a: &mut Matrix<T>) -> Vec<T> {
    let steps = a.rows.min(a.columns);
    let step = |j: usize| {
        let (column, later) = split(a, j);
        let alpha = column[j];
        if alpha.im() == 0.0 && column[j + 1..].iter().all(|&value| value == T::ZERO) {
            return T::ZERO;
        }
        let beta = T::from(-T::norm_of(&column[j..]).copysign(alpha.re()));
        column[j] = beta;
        column[j + 1..].iter_mut().for_each(|value| *value = *value / (alpha - beta));
        let tau = (beta - alpha) / beta;
        later.for_each(|other| reflect(tau.conjugate(), &column[j + 1..], &mut other[j..]));
        tau
    };
    (0..steps).map(step).collect()
}

/// Multiplies `c` from the left by the Q of [`qr`], or by its conjugate transpose.
pub(crate) fn apply_q<T: Field>(vectors: &Matrix<T>, taus: &[T], is_adjoint: bool, c: &mut Matrix<T>) {
    for x in c.columns_mut() {
        for step in 0..taus.len() {
            let j = if is_adjoint { step } else { taus.len() - 1 - step };
            reflect(taus[j].conjugate_if(is_adjoint), &vectors.column(j)[j + 1..], &mut x[j..]);
        }
    }
}
