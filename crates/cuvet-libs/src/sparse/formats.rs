//! Reading and writing the sparse formats. Each index is checked before it is followed.

use crate::device::{bad_index, require_room};
use crate::prelude::*;

/// A `cusparseFormat_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Csr = 1,
    Csc = 2,
    Coo = 3,
}

/// A row and a column, counted from 0.
pub(super) type Place = (usize, usize);

#[derive(Clone, Copy)]
pub(super) struct SparseMatrix {
    pub(super) format: Format,
    pub(super) shape: (usize, usize),
    pub(super) nonzeros: usize,
    /// To the offsets or COO's rows, to the other indices, and to the values. The types and strides are in that order too.
    pub(super) pointers: [u64; 3],
    pub(super) types: [Type; 3],
    pub(super) strides: [i64; 3],
    pub(super) count: usize,
    pub(super) base: usize,
    pub(super) fill: Fill,
    pub(super) is_unit: bool,
}

object!(SparseMatrix, "sparse matrix", InvalidValue);

/// Indices that count from `base`, as ones that count from 0 and lie below `limit`.
pub(super) fn load_indices(device: &mut Device, array: &Operand, base: usize, limit: usize) -> Done<Vec<usize>> {
    let checked = |(position, index): (usize, i64)| {
        let found =
            usize::try_from(index).ok().and_then(|index| index.checked_sub(base)).filter(|&index| index < limit);
        found.ok_or_else(|| {
            bad_index(
                array,
                format!("element {position} is {index}, and must be at least {base} and below {}", limit + base),
            )
        })
    };
    device.load_integers(array)?.into_iter().enumerate().map(checked).collect()
}

impl SparseMatrix {
    /// With 32-bit indices, as the functions outside the generic API have them.
    pub(super) fn new(
        format: Format,
        shape: (usize, usize),
        nonzeros: usize,
        pointers: [u64; 3],
        ty: Type,
        base: usize,
    ) -> Self {
        let types = [Type::I32, Type::I32, ty];
        Self {
            format,
            shape,
            nonzeros,
            pointers,
            types,
            strides: [0; 3],
            count: 1,
            base,
            fill: Fill::Lower,
            is_unit: false,
        }
    }

    pub(super) fn ty(&self) -> Type {
        self.types[2]
    }

    /// Puts the index that is compressed, or sorted by, first. It is its own inverse.
    pub(super) fn major_first(&self, (row, column): Place) -> Place {
        if self.format == Format::Csc { (column, row) } else { (row, column) }
    }

    /// One of the three arrays of the matrix with this index in the batch.
    pub(super) fn array(&self, which: usize, index: usize) -> Operand {
        let names = match self.format {
            Format::Csr => ["the row offsets", "the column indices", "the values"],
            Format::Csc => ["the column offsets", "the row indices", "the values"],
            Format::Coo => ["the row indices", "the column indices", "the values"],
        };
        let lines = self.major_first(self.shape).0;
        let length =
            if which == 0 && self.format != Format::Coo { lines + usize::from(lines > 0) } else { self.nonzeros };
        Operand::array(names[which], self.types[which], self.pointers[which], length).nth(index, self.strides[which])
    }

    /// The row of each stored element, or for CSC its column.
    pub(super) fn load_majors(&self, device: &mut Device, index: usize) -> Done<Vec<usize>> {
        let array = self.array(0, index);
        if self.format == Format::Coo || self.nonzeros == 0 {
            return load_indices(device, &array.first_rows(self.nonzeros), self.base, self.shape.0);
        }
        let offsets = load_indices(device, &array, self.base, self.nonzeros + 1)?;
        if offsets.first() != Some(&0) || offsets.last() != Some(&self.nonzeros) || !offsets.is_sorted() {
            let problem = format!(
                "they must rise from {} to {}, for {} nonzeros",
                self.base,
                self.nonzeros + self.base,
                self.nonzeros
            );
            return Err(bad_index(&array, problem));
        }
        require_room(self.nonzeros)?;
        Ok(offsets
            .windows(2)
            .enumerate()
            .flat_map(|(line, ends)| std::iter::repeat_n(line, ends[1] - ends[0]))
            .collect())
    }

    pub(super) fn load_places(&self, device: &mut Device, index: usize) -> Done<Vec<Place>> {
        let minors = load_indices(device, &self.array(1, index), self.base, self.major_first(self.shape).1)?;
        Ok(self.load_majors(device, index)?.into_iter().zip(minors).map(|place| self.major_first(place)).collect())
    }

    /// The elements of the matrix after the operation.
    pub(super) fn load<T: Field>(
        &self,
        device: &mut Device,
        index: usize,
        transpose: Transpose,
    ) -> Done<Vec<(Place, T)>> {
        let elements = self.load_places(device, index)?.into_iter().zip(device.load::<T>(&self.array(2, index))?);
        Ok(elements.map(|element| transpose.entry(element)).collect())
    }

    /// Takes what [`Self::load_majors`] gives, in ascending order.
    pub(super) fn store_majors(&self, device: &mut Device, majors: &[usize]) -> Done {
        let array = self.array(0, 0);
        device.check(&array)?;
        match self.format {
            Format::Coo => device.store_integers(&array, majors.iter().map(|major| major + self.base)),
            _ => device.store_integers(
                &array,
                array.entries().map(|(line, _)| majors.partition_point(|&major| major < line) + self.base),
            ),
        }
    }

    /// There must be as many places as nonzeros, in the format's order.
    pub(super) fn store_places(&self, device: &mut Device, places: impl Iterator<Item = Place>) -> Done {
        let (majors, minors): (Vec<_>, Vec<_>) = places.map(|place| self.major_first(place)).unzip();
        self.store_majors(device, &majors)?;
        device.store_integers(&self.array(1, 0), minors.into_iter().map(|minor| minor + self.base))
    }
}

/// A dense vector is one column.
#[derive(Clone, Copy)]
pub(super) struct DenseMatrix {
    pub(super) first: Operand,
    pub(super) ld: i64,
    pub(super) count: usize,
    pub(super) stride: i64,
}

object!(DenseMatrix, "dense vector or matrix", InvalidValue);

impl DenseMatrix {
    pub(super) fn named(mut self, name: &'static str) -> Self {
        self.first.name = name;
        self
    }

    pub(super) fn nth(&self, index: usize) -> Operand {
        self.first.nth(index, self.stride)
    }

    /// The matrix after the operation. Only the rows of that which `rows` names count as read.
    pub(super) fn load_rows<T: Field>(
        &self,
        device: &mut Device,
        index: usize,
        transpose: Transpose,
        rows: impl Iterator<Item = usize>,
    ) -> Done<Matrix<T>> {
        let operand = self.nth(index).apart();
        device.check_input(&operand)?;
        let mut is_named = vec![false; if operand.is_empty() { 0 } else { transpose.turn(operand.shape()).0 }];
        rows.for_each(|row| is_named.get_mut(row).into_iter().for_each(|flag| *flag = true));
        let is_used: Vec<bool> = operand.entries().map(|at| is_named[transpose.turn(at).0]).collect();
        Ok(Matrix::of(&operand, device.load_some(&operand, &is_used)?).transposed(transpose))
    }
}
