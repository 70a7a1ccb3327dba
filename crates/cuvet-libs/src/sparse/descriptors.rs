//! The descriptors of sparse and dense vectors and matrices. A sparse vector is a COO matrix with no column indices.

use super::extent;
use super::formats::{DenseMatrix, Format, SparseMatrix};
use crate::prelude::*;

functions! {
    Plain {
        "CreateCsr CreateConstCsr" => |call| create_sparse(call, Format::Csr),
        "CreateCsc CreateConstCsc" => |call| create_sparse(call, Format::Csc),
        "CreateCoo CreateConstCoo" => |call| create_sparse(call, Format::Coo),
        "CreateSpVec CreateConstSpVec" => create_sparse_vector,
        "DestroySpMat DestroySpVec" => |call| call.destroy::<SparseMatrix>(),
        "CsrGet ConstCsrGet" => |call| describe_sparse(call, Format::Csr),
        "CscGet ConstCscGet" => |call| describe_sparse(call, Format::Csc),
        "CooGet ConstCooGet" => |call| describe_sparse(call, Format::Coo),
        "SpVecGet ConstSpVecGet" => |call| get(call, |x: SparseMatrix| {
            ([x.shape.0 as u64, x.nonzeros as u64, x.pointers[0], x.pointers[2]], [index_code(x.types[0]), x.base as u32, x.ty().code()])
        }),
        "SpMatGetSize" => |call| get(call, |a: SparseMatrix| ([a.shape.0, a.shape.1, a.nonzeros].map(|size| size as u64), [])),
        "SpMatGetFormat" => |call| get(call, |a: SparseMatrix| ([], [a.format as u32])),
        "SpMatGetIndexBase SpVecGetIndexBase" => |call| get(call, |a: SparseMatrix| ([], [a.base as u32])),
        "SpMatGetStridedBatch" => |call| get(call, |a: SparseMatrix| ([], [a.count as u32])),
        "SpMatGetValues ConstSpMatGetValues SpVecGetValues ConstSpVecGetValues" => |call| {
            get(call, |a: SparseMatrix| ([a.pointers[2]], []))
        },
        "SpMatSetValues SpVecSetValues" => |call| set(call, |a: &mut SparseMatrix, [values]| a.pointers[2] = values),
        "CsrSetPointers CscSetPointers CooSetPointers" => |call| set(call, |a: &mut SparseMatrix, pointers| a.pointers = pointers),
        "CsrSetStridedBatch" => |call| set(call, |a: &mut SparseMatrix, [count, of_offsets, of_rest]| {
            (a.count, a.strides) = (batch_count(count), [of_offsets, of_rest, of_rest].map(|stride| stride as i64));
        }),
        "CooSetStridedBatch" => |call| set(call, |a: &mut SparseMatrix, [count, stride]| {
            (a.count, a.strides) = (batch_count(count), [stride as i64; 3]);
        }),
        "SpMatSetAttribute" => set_attribute,
        "SpMatGetAttribute" => get_attribute,

        "CreateDnVec CreateConstDnVec" => create_dense_vector,
        "CreateDnMat CreateConstDnMat" => create_dense,
        "DestroyDnVec DestroyDnMat" => |call| call.destroy::<DenseMatrix>(),
        "DnVecGet ConstDnVecGet" => |call| get(call, |x: DenseMatrix| ([x.ld as u64, x.first.pointer], [x.first.ty.code()])),
        "DnMatGet ConstDnMatGet" => |call| get(call, |DenseMatrix { first: a, ld, .. }| {
            ([a.shape().0 as u64, a.shape().1 as u64, ld as u64, a.pointer], [a.ty.code(), 1 + u32::from(a.is_row_major)])
        }),
        "DnVecGetValues ConstDnVecGetValues DnMatGetValues ConstDnMatGetValues" => |call| {
            get(call, |a: DenseMatrix| ([a.first.pointer], []))
        },
        "DnVecSetValues DnMatSetValues" => |call| set(call, |a: &mut DenseMatrix, [values]| a.first.pointer = values),
        "DnMatSetStridedBatch" => |call| set(call, |a: &mut DenseMatrix, [count, stride]| {
            (a.count, a.stride) = (batch_count(count), stride as i64);
        }),
        "DnMatGetStridedBatch" => |call| {
            let a = call.object::<DenseMatrix>()?;
            call.answer((a.count as u32).to_le_bytes()).and_then(|()| call.answer(a.stride.to_le_bytes()))
        },

        "CreateMatDescr" => |call| { let to = call.word(); call.create(to, Properties::default()) },
        "DestroyMatDescr" => |call| call.destroy::<Properties>(),
        "SetMatType" => |call| set(call, |of: &mut Properties, [value]| of.kind = value as u32),
        "SetMatFillMode" => |call| set(call, |of: &mut Properties, [value]| of.fill = value as u32),
        "SetMatDiagType" => |call| set(call, |of: &mut Properties, [value]| of.diagonal = value as u32),
        "SetMatIndexBase" => |call| set(call, |of: &mut Properties, [value]| of.base = value as u32),
        "GetMatType" => |call| call.object().map(|of: Properties| u64::from(of.kind)),
        "GetMatFillMode" => |call| call.object().map(|of: Properties| u64::from(of.fill)),
        "GetMatDiagType" => |call| call.object().map(|of: Properties| u64::from(of.diagonal)),
        "GetMatIndexBase" => |call| call.object().map(|of: Properties| u64::from(of.base)),
    }
}

/// A `cusparseMatDescr_t`.
#[derive(Clone, Default)]
pub(super) struct Properties {
    kind: u32,
    fill: u32,
    diagonal: u32,
    pub(super) base: u32,
}

object!(Properties, "matrix descriptor", InvalidValue);

fn batch_count(argument: u64) -> usize {
    (argument as i32).max(0) as usize
}

/// Takes a descriptor, and then a pointer for each of the wide and the narrow values that `parts` gives.
fn get<T: crate::objects::Object, const WIDE: usize, const NARROW: usize>(
    call: &mut Call,
    parts: impl FnOnce(T) -> ([u64; WIDE], [u32; NARROW]),
) -> Result {
    let (wide, narrow) = parts(call.object()?);
    answer_all(call, &wide, &narrow)
}

fn answer_all(call: &mut Call, wide: &[u64], narrow: &[u32]) -> Result {
    wide.iter().try_for_each(|value| call.answer(value.to_le_bytes()))?;
    narrow.iter().try_for_each(|value| call.answer(value.to_le_bytes()))
}

fn set<T: crate::objects::Object, const N: usize>(call: &mut Call, change: impl FnOnce(&mut T, [u64; N])) -> Result {
    let (handle, values) = (call.word(), call.words());
    call.objects.update(handle, |descriptor| {
        change(descriptor, values);
        Ok(())
    })
}

fn index_type(call: &mut Call) -> Result<Type> {
    match call.code() {
        2 => Ok(Type::I32),
        3 => Ok(Type::I64),
        code => Err(Error::Refused(Status::NotSupported, format!("indices cannot be of type {code}"))),
    }
}

fn index_code(ty: Type) -> u32 {
    if ty == Type::I32 { 2 } else { 3 }
}

pub(super) fn index_base(call: &mut Call) -> Result<usize> {
    call.choice("the index base", &[0, 1])
}

fn create_sparse(call: &mut Call, format: Format) -> Result {
    let (to, shape) = (call.word(), (extent(call, "the number of rows")?, extent(call, "the number of columns")?));
    let (nonzeros, pointers, first_type) = (extent(call, "nnz")?, call.words(), index_type(call)?);
    let (second_type, base) = (if format == Format::Coo { first_type } else { index_type(call)? }, index_base(call)?);
    require!(
        nonzeros <= shape.0.saturating_mul(shape.1),
        InvalidValue,
        "{nonzeros} nonzeros are more than the matrix has room for"
    );
    let types = [first_type, second_type, call.data_type()?];
    call.create(to, SparseMatrix { types, ..SparseMatrix::new(format, shape, nonzeros, pointers, types[2], base) })
}

fn create_sparse_vector(call: &mut Call) -> Result {
    let (to, size, nonzeros, [indices, values]) =
        (call.word(), extent(call, "the size")?, extent(call, "nnz")?, call.words());
    let (index, base, ty) = (index_type(call)?, index_base(call)?, call.data_type()?);
    require!(nonzeros <= size, InvalidValue, "{nonzeros} nonzeros are more than the vector's size of {size}");
    let vector = SparseMatrix::new(Format::Coo, (size, 1), nonzeros, [indices, 0, values], ty, base);
    call.create(to, SparseMatrix { types: [index, index, ty], ..vector })
}

fn describe_sparse(call: &mut Call, format: Format) -> Result {
    let a = call.object::<SparseMatrix>()?;
    require!(a.format == format, InvalidValue, "the matrix has another format");
    let narrow = [index_code(a.types[0]), index_code(a.types[1]), a.base as u32, a.ty().code()];
    let wide = [[a.shape.0, a.shape.1, a.nonzeros].map(|size| size as u64), a.pointers].concat();
    answer_all(call, &wide, &narrow[usize::from(format == Format::Coo)..])
}

/// Takes an attribute, its buffer and that buffer's size. Gives whether it is the fill mode, or else the diagonal's type.
fn attribute(call: &mut Call) -> Result<(bool, u64)> {
    let (is_fill, [buffer, size]) = (call.choice("the attribute", &[true, false])?, call.words());
    require!(size == 4, InvalidValue, "the attribute has 4 bytes, and is given {size}");
    Ok((is_fill, buffer))
}

fn set_attribute(call: &mut Call) -> Result {
    let (handle, (is_fill, buffer)) = (call.word(), attribute(call)?);
    let is_set = call.list("the value", Type::I32, buffer, 1)?[0] != 0;
    call.objects.update(handle, |a: &mut SparseMatrix| {
        match is_fill {
            true => a.fill = if is_set { Fill::Upper } else { Fill::Lower },
            false => a.is_unit = is_set,
        }
        Ok(())
    })
}

fn get_attribute(call: &mut Call) -> Result {
    let (a, (is_fill, buffer)) = (call.object::<SparseMatrix>()?, attribute(call)?);
    call.write(buffer, u32::from(if is_fill { a.fill == Fill::Upper } else { a.is_unit }).to_le_bytes())
}

fn create_dense_vector(call: &mut Call) -> Result {
    let (to, size, values, ty) = (call.word(), extent(call, "the size")?, call.word(), call.data_type()?);
    call.create(to, DenseMatrix { first: Operand::array("", ty, values, size), ld: size as i64, count: 1, stride: 0 })
}

fn create_dense(call: &mut Call) -> Result {
    let (to, rows, columns) =
        (call.word(), extent(call, "the number of rows")?, extent(call, "the number of columns")?);
    let (ld, values, ty) = (call.long(), call.word(), call.data_type()?);
    let (first, least) = match call.code() {
        1 => (Operand::matrix("", ty, values, rows, columns, ld), rows),
        2 => (Operand::row_major("", ty, values, rows, columns, ld), columns),
        order => return Err(Error::Refused(Status::InvalidValue, format!("there is no order {order}"))),
    };
    require!(ld >= least as i64, InvalidValue, "the leading dimension is {ld}, and must be at least {least}");
    call.create(to, DenseMatrix { first, ld, count: 1, stride: 0 })
}
