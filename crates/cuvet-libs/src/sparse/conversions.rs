//! Conversions between the formats, and sorting.

use super::answer_size_at;
use super::descriptors::{Properties, index_base};
use super::formats::{DenseMatrix, Format, Place, SparseMatrix};
use crate::device::bad_index;
use crate::math::Complex;
use crate::prelude::*;

functions! {
    Plain {
        "SparseToDense_bufferSize DenseToSparse_bufferSize" => |call| answer_size_at(call, 4),
        "Csr2cscEx2_bufferSize" => |call| answer_size_at(call, 14),
        "Xcoosort_bufferSizeExt Xcsrsort_bufferSizeExt Xcscsort_bufferSizeExt" => |call| answer_size_at(call, 6),
    }
    Work {
        "SparseToDense" => expand,
        "DenseToSparse_analysis" => count_nonzeros,
        "DenseToSparse_convert" => compress,
        "Csr2cscEx2" => transpose,
        "Xcoo2csr" => |call| convert_rows(call, Format::Coo, Format::Csr),
        "Xcsr2coo" => |call| convert_rows(call, Format::Csr, Format::Coo),
        "CreateIdentityPermutation" => identity,
        "XcoosortByRow" => |call| sort(call, Format::Coo, false),
        "XcoosortByColumn" => |call| sort(call, Format::Coo, true),
        "Xcsrsort" => |call| sort(call, Format::Csr, false),
        "Xcscsort" => |call| sort(call, Format::Csc, true),
    }
}

fn require_fit(sparse: &SparseMatrix, dense: DenseMatrix) -> Result<Operand> {
    require!(sparse.shape == dense.first.shape(), InvalidValue, "the matrices differ in shape");
    require!(sparse.ty() == dense.first.ty, NotSupported, "the matrices differ in type");
    Ok(dense.named("the dense matrix").first)
}

fn expand(call: &mut Call) -> Result {
    let (_, sparse) = (call.handle()?, call.object()?);
    let dense = require_fit(&sparse, call.object()?)?;
    call.submit(move |device| {
        in_field!(dense.ty, T => {
            device.check(&dense)?;
            let mut matrix = Matrix::<T>::zeros(sparse.shape.0, sparse.shape.1);
            sparse.load::<T>(device, 0, Transpose::No)?.into_iter().for_each(|(place, value)| matrix[place] = value);
            device.store_matrix(&dense, &matrix)
        })
    })
}

/// In the order of the sparse matrix's format.
fn nonzeros(device: &mut Device, dense: &Operand, sparse: &SparseMatrix) -> Done<Vec<(Place, Complex)>> {
    let mut found: Vec<_> =
        dense.entries().zip(device.load(dense)?).filter(|element| element.1 != Complex::ZERO).collect();
    found.sort_by_key(|element| sparse.major_first(element.0));
    Ok(found)
}

fn count_nonzeros(call: &mut Call) -> Result {
    let (_, dense, handle) = (call.handle()?, call.object()?, call.word());
    let sparse = call.objects.get(handle)?;
    let dense = require_fit(&sparse, dense)?;
    let count = call.compute(move |device| {
        let majors: Vec<_> =
            nonzeros(device, &dense, &sparse)?.iter().map(|element| sparse.major_first(element.0).0).collect();
        if sparse.format != Format::Coo && sparse.pointers[0] != 0 {
            sparse.store_majors(device, &majors)?;
        }
        Ok(majors.len())
    })?;
    call.objects
        .update(handle, |sparse: &mut SparseMatrix| Ok(std::mem::replace(&mut sparse.nonzeros, count)))
        .map(drop)
}

fn compress(call: &mut Call) -> Result {
    let (_, dense, sparse) = (call.handle()?, call.object()?, call.object()?);
    let dense = require_fit(&sparse, dense)?;
    call.submit(move |device| {
        let (places, values): (Vec<_>, Vec<_>) = nonzeros(device, &dense, &sparse)?.into_iter().unzip();
        if places.len() != sparse.nonzeros {
            return Err(bad_index(
                &dense,
                format!("it has {} nonzeros, and the analysis found {}", places.len(), sparse.nonzeros),
            ));
        }
        sparse.store_places(device, places.into_iter()).and_then(|()| device.store(&sparse.array(2, 0), &values))
    })
}

fn transpose(call: &mut Call) -> Result {
    let (_, shape, count) = (call.handle()?, (call.size("m")?, call.size("n")?), call.size("nnz")?);
    let [values, offsets, columns, new_values, new_offsets, rows] = call.words();
    let (ty, moves_values, base) = (call.data_type()?, call.choice("the action", &[false, true])?, index_base(call)?);
    let from = SparseMatrix::new(Format::Csr, shape, count, [offsets, columns, values], ty, base);
    let to = SparseMatrix::new(Format::Csc, shape, count, [new_offsets, rows, new_values], ty, base);
    call.submit(move |device| {
        let mut order: Vec<_> = from.load_places(device, 0)?.into_iter().enumerate().collect();
        order.sort_by_key(|(_, place)| place.1);
        to.store_places(device, order.iter().map(|element| element.1))?;
        if !moves_values {
            return Ok(());
        }
        let values = device.load::<Complex>(&from.array(2, 0))?;
        device.store(&to.array(2, 0), &order.iter().map(|element| values[element.0]).collect::<Vec<_>>())
    })
}

fn convert_rows(call: &mut Call, from: Format, to: Format) -> Result {
    let (_, input, count, rows) = (call.handle()?, call.word(), call.size("nnz")?, call.size("m")?);
    let (output, base) = (call.word(), index_base(call)?);
    let [from, to] = [(from, input), (to, output)]
        .map(|(format, at)| SparseMatrix::new(format, (rows, 1), count, [at, 0, 0], Type::F32, base));
    call.submit(move |device| from.load_majors(device, 0).and_then(|rows| to.store_majors(device, &rows)))
}

fn identity(call: &mut Call) -> Result {
    let (_, length) = (call.handle()?, call.size("n")?);
    let permutation = Operand::array("the permutation", Type::I32, call.word(), length);
    call.submit(move |device| device.check(&permutation).and_then(|()| device.store_integers(&permutation, 0..length)))
}

/// Sorts the indices, and takes the permutation along.
fn sort(call: &mut Call, format: Format, by_column: bool) -> Result {
    let (_, shape, count) = (call.handle()?, (call.size("m")?, call.size("n")?), call.size("nnz")?);
    let base = if format == Format::Coo { 0 } else { call.object::<Properties>()?.base.min(1) as usize };
    let [first, second, permutation] = call.words();
    // COO's indices may count from 0 or from 1.
    let shape = if format == Format::Coo { (shape.0 + 1, shape.1 + 1) } else { shape };
    let matrix = SparseMatrix::new(format, shape, count, [first, second, permutation], Type::I32, base);
    call.submit(move |device| {
        let (mut order, mut permutation) =
            (Vec::from_iter(matrix.load_places(device, 0)?.into_iter().enumerate()), matrix.array(2, 0));
        order.sort_by_key(|&(_, (row, column))| if by_column { (column, row) } else { (row, column) });
        matrix.store_places(device, order.iter().map(|element| element.1))?;
        if permutation.pointer == 0 {
            return Ok(());
        }
        permutation.name = "the permutation";
        let old = device.load::<f64>(&permutation)?;
        device.store(&permutation, &order.iter().map(|element| old[element.0]).collect::<Vec<_>>())
    })
}
