//! Dense matrices.

use std::ops::{Index, IndexMut};

use super::Field;
use crate::operand::Operand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transpose {
    No,
    Plain,
    Conjugate,
}

impl Transpose {
    /// A shape or an index after the operation, or before it.
    pub(crate) fn turn(self, (rows, columns): (usize, usize)) -> (usize, usize) {
        if self == Self::No { (rows, columns) } else { (columns, rows) }
    }

    /// An element with its index, after the operation.
    pub(crate) fn entry<T: Field>(self, (at, value): ((usize, usize), T)) -> ((usize, usize), T) {
        (self.turn(at), value.conjugate_if(self == Self::Conjugate))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Lower,
    Upper,
}

impl Fill {
    pub(crate) fn after(self, transpose: Transpose) -> Self {
        if (self == Self::Lower) == (transpose == Transpose::No) { Self::Lower } else { Self::Upper }
    }
}

/// Column-major, with no gaps.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matrix<T> {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) values: Vec<T>,
}

impl<T: Field> Matrix<T> {
    pub(crate) fn zeros(rows: usize, columns: usize) -> Self {
        Self { rows, columns, values: vec![T::ZERO; rows * columns] }
    }

    pub(crate) fn from_fn(rows: usize, columns: usize, mut value: impl FnMut((usize, usize)) -> T) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        (0..if rows == 0 { 0 } else { columns }).for_each(|j| values.extend((0..rows).map(|i| value((i, j)))));
        Self { rows, columns, values }
    }

    pub(crate) fn identity(rows: usize, columns: usize) -> Self {
        Self::from_fn(rows, columns, |(i, j)| if i == j { T::ONE } else { T::ZERO })
    }

    /// From the operand's elements in their own order.
    pub(crate) fn of(operand: &Operand, values: Vec<T>) -> Self {
        let (rows, columns) = operand.shape();
        match (operand.is_full(), operand.is_row_major) {
            (true, false) => Self { rows, columns, values },
            (true, true) => Self { rows: columns, columns: rows, values }.transposed(Transpose::Plain),
            (false, _) => {
                let mut matrix = Self::zeros(rows, columns);
                operand.entries().zip(values).for_each(|(at, value)| matrix[at] = value);
                matrix
            }
        }
    }

    pub(crate) fn map<U>(&self, change: impl Fn(T) -> U) -> Matrix<U> {
        Matrix {
            rows: self.rows,
            columns: self.columns,
            values: self.values.iter().map(|&value| change(value)).collect(),
        }
    }

    pub(crate) fn transposed(self, transpose: Transpose) -> Self {
        /// A band of so many rows is turned at a time, so that both ends stay in the cache.
        const BAND: usize = 16;
        if transpose == Transpose::No {
            return self;
        }
        let mut turned = Self::zeros(self.columns, self.rows);
        for first in (0..if self.columns == 0 { 0 } else { self.rows }).step_by(BAND) {
            for j in 0..self.columns {
                for i in first..self.rows.min(first + BAND) {
                    turned[(j, i)] = self[(i, j)].conjugate_if(transpose == Transpose::Conjugate);
                }
            }
        }
        turned
    }

    /// Completes a square matrix of which one triangle is known, and the other is zero.
    pub(crate) fn mirrored(&self, is_hermitian: bool) -> Self {
        Self::from_fn(self.rows, self.columns, |(i, j)| match i == j {
            true if is_hermitian => self[(i, j)].re().into(),
            true => self[(i, j)],
            false => self[(i, j)] + self[(j, i)].conjugate_if(is_hermitian),
        })
    }

    pub(crate) fn with_unit_diagonal(mut self, is_unit: bool) -> Self {
        (0..self.rows.min(self.columns)).filter(|_| is_unit).for_each(|i| self[(i, i)] = T::ONE);
        self
    }

    pub(crate) fn column(&self, j: usize) -> &[T] {
        &self.values[j * self.rows..][..self.rows]
    }

    pub(crate) fn columns_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        self.values.chunks_mut(self.rows.max(1))
    }

    pub(crate) fn times(&self, other: &Self, threads: usize) -> Self {
        T::product(self, other, threads)
    }
}

impl<T> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    fn index(&self, (i, j): (usize, usize)) -> &T {
        &self.values[j * self.rows + i]
    }
}

impl<T> IndexMut<(usize, usize)> for Matrix<T> {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        &mut self.values[j * self.rows + i]
    }
}
