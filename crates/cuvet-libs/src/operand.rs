//! Where the elements of a vector or matrix lie in device memory.

use std::fmt;
use std::ops::Range;

use crate::math::Fill;
use crate::types::Type;

/// Columns of adjacent elements. A vector with gaps is one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Operand {
    pub(crate) name: &'static str,
    pub(crate) ty: Type,
    /// As the program gave it. Its allocation must hold all the elements.
    pub(crate) pointer: u64,
    /// No output of the call may overlap it.
    pub(crate) is_apart: bool,
    /// What is stored is the transpose of the matrix that is meant.
    pub(crate) is_row_major: bool,
    rows: usize,
    columns: usize,
    /// In elements, from the pointer to the first row of the first column, and from each column to the next.
    start: i128,
    step: i64,
    /// How many diagonals below and above the main one are used. -1 leaves out the main one too.
    below: i64,
    above: i64,
    layout: Layout,
    /// Its index in a strided batch, and that stride.
    place: Option<(usize, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Vector { increment: i64 },
    Matrix { ld: i64 },
    Packed(Fill),
}

impl Operand {
    pub(crate) fn matrix(name: &'static str, ty: Type, pointer: u64, rows: usize, columns: usize, ld: i64) -> Self {
        Self {
            name,
            ty,
            pointer,
            is_apart: false,
            is_row_major: false,
            rows,
            columns,
            start: 0,
            step: ld,
            below: i64::MAX,
            above: i64::MAX,
            layout: Layout::Matrix { ld },
            place: None,
        }
    }

    pub(crate) fn row_major(name: &'static str, ty: Type, pointer: u64, rows: usize, columns: usize, ld: i64) -> Self {
        Self { is_row_major: true, ..Self::matrix(name, ty, pointer, columns, rows, ld) }
    }

    /// With a negative increment, the first element is the last in memory.
    pub(crate) fn strided(name: &'static str, ty: Type, pointer: u64, length: usize, increment: i64) -> Self {
        let (rows, columns) = if increment == 1 { (length, 1) } else { (1, length) };
        let start = -i128::from(increment.min(0)) * (length as i128 - 1);
        Self {
            start,
            layout: Layout::Vector { increment },
            ..Self::matrix(name, ty, pointer, rows, columns, increment)
        }
    }

    pub(crate) fn array(name: &'static str, ty: Type, pointer: u64, length: usize) -> Self {
        Self::strided(name, ty, pointer, length, 1)
    }

    /// The columns of a triangle, with no gaps.
    pub(crate) fn packed(name: &'static str, ty: Type, pointer: u64, order: usize, fill: Fill) -> Self {
        Self { layout: Layout::Packed(fill), ..Self::matrix(name, ty, pointer, order, order, 0) }.triangle(fill)
    }

    /// In BLAS's band storage, where each diagonal is a row.
    pub(crate) fn band(self, below: usize, above: usize) -> Self {
        Self { start: above as i128, step: self.step - 1, below: below as i64, above: above as i64, ..self }
    }

    pub(crate) fn triangle(self, fill: Fill) -> Self {
        match fill {
            Fill::Lower => Self { above: 0, ..self },
            Fill::Upper => Self { below: 0, ..self },
        }
    }

    /// Leaves out the diagonal too if `is_unit`.
    pub(crate) fn triangle_of(self, fill: Fill, is_unit: bool) -> Self {
        match fill {
            Fill::Lower => Self { above: -i64::from(is_unit), ..self },
            Fill::Upper => Self { below: -i64::from(is_unit), ..self },
        }
    }

    pub(crate) fn first_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    pub(crate) fn first_columns(self, columns: usize) -> Self {
        Self { columns, ..self }
    }

    pub(crate) fn at(self, pointer: u64) -> Self {
        Self { pointer, ..self }
    }

    pub(crate) fn apart(self) -> Self {
        Self { is_apart: true, ..self }
    }

    /// Moved by so many elements.
    pub(crate) fn shifted(self, offset: i128) -> Self {
        Self { start: self.start.saturating_add(offset), ..self }
    }

    /// The operand with this index in a strided batch.
    pub(crate) fn nth(self, index: usize, stride: i64) -> Self {
        let start = self.start.saturating_add(index as i128 * i128::from(stride));
        Self { start, place: Some((index, stride)).filter(|_| index > 0).or(self.place), ..self }
    }

    /// The rows and columns of the matrix that is meant.
    pub(crate) fn shape(&self) -> (usize, usize) {
        if self.is_row_major { (self.columns, self.rows) } else { (self.rows, self.columns) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows == 0 || self.columns == 0
    }

    pub(crate) fn has_step_of(&self, other: &Self) -> bool {
        self.step == other.step
    }

    /// Whether the pointer, and each column, starts at a multiple of so many bytes.
    pub(crate) fn is_aligned(&self, bytes: u64) -> bool {
        (self.pointer | (self.step as u64).wrapping_mul(self.ty.bytes() as u64)).is_multiple_of(bytes)
    }

    /// The number of elements, if all columns lie at one address, and so no allocation limits it.
    pub(crate) fn repeated_elements(&self) -> Option<usize> {
        (self.step == 0 && self.is_full()).then(|| self.rows.saturating_mul(self.columns))
    }

    pub(crate) fn is_full(&self) -> bool {
        self.below == i64::MAX && self.above == i64::MAX
    }

    fn rows_in(&self, column: usize) -> Range<usize> {
        let row = |offset: i64| (column as i64).saturating_add(offset).clamp(0, self.rows as i64) as usize;
        row(-self.above)..row(self.below.saturating_add(1))
    }

    fn used_columns(&self) -> Range<usize> {
        0..if self.is_empty() { 0 } else { self.columns.min(self.rows.saturating_add(self.above.max(0) as usize)) }
    }

    /// The row and column of each element, in the order of [`Self::runs`].
    pub(crate) fn entries(self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let meant = move |row, column| if self.is_row_major { (column, row) } else { (row, column) };
        self.used_columns().flat_map(move |column| self.rows_in(column).map(move |row| meant(row, column)))
    }

    /// Each column's distance from the pointer, and its length, both in elements.
    pub(crate) fn runs(self) -> impl Iterator<Item = (i128, usize)> {
        let run = move |column: usize| {
            let (rows, j) = (self.rows_in(column), column as i128);
            let before = match self.layout {
                Layout::Packed(Fill::Upper) => j * (j + 1) / 2,
                Layout::Packed(Fill::Lower) => j * self.rows as i128 - j * (j + 1) / 2,
                _ => j * i128::from(self.step),
            };
            (self.start.saturating_add(before + rows.start as i128), rows.len())
        };
        self.used_columns().map(run).filter(|run| run.1 > 0)
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((rows, columns), size) = (self.shape(), self.ty.bytes());
        match self.layout {
            Layout::Vector { increment: 1 } => write!(f, "an array of {rows} {size}-byte elements"),
            Layout::Vector { increment } => {
                write!(f, "a vector of {columns} {size}-byte elements with an increment of {increment}")
            }
            Layout::Matrix { ld } => {
                let order = if self.is_row_major { "row-major" } else { "column-major" };
                write!(
                    f,
                    "a {order} {rows} x {columns} matrix of {size}-byte elements with a leading dimension of {ld}"
                )
            }
            Layout::Packed(_) => write!(f, "a packed triangle with {rows} rows of {size}-byte elements"),
        }?;
        self.place
            .map_or(Ok(()), |(index, stride)| write!(f, ", at index {index} of a batch with a stride of {stride}"))
    }
}

/// Operands of one shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Batch {
    pub(crate) first: Operand,
    /// In elements. Without it, the pointer of `first` leads to an array of pointers.
    pub(crate) stride: Option<i64>,
}

impl From<Operand> for Batch {
    fn from(first: Operand) -> Self {
        Self { first, stride: Some(0) }
    }
}
