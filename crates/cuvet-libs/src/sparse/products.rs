//! Products with sparse matrices, and triangular solves.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Stage::{self, Prepare, Run, Size};
use super::answer_size;
use super::formats::{DenseMatrix, Format, Place, SparseMatrix};
use crate::math::Complex;
use crate::math::triangular::substitute;
use crate::prelude::*;

functions! {
    Plain {
        "SpMV_bufferSize" => |call| multiply(call, false, Size),
        "SpMV_preprocess" => |call| multiply(call, false, Prepare),
        "SpMM_bufferSize" => |call| multiply(call, true, Size),
        "SpMM_preprocess" => |call| multiply(call, true, Prepare),
        "SDDMM_bufferSize" => |call| sample(call, Size),
        "SDDMM_preprocess" => |call| sample(call, Prepare),
        "SpSV_bufferSize" => |call| solve(call, false, Size),
        "SpSV_analysis" => |call| solve(call, false, Prepare),
        "SpSM_bufferSize" => |call| solve(call, true, Size),
        "SpSM_analysis" => |call| solve(call, true, Prepare),
        "SpSV_createDescr SpSM_createDescr SpGEMM_createDescr" => |call| {
            let to = call.word();
            call.create(to, Progress::default())
        },
        "SpSV_destroyDescr SpSM_destroyDescr SpGEMM_destroyDescr" => |call| call.destroy::<Progress>(),
        "SpGEMM_workEstimation" => |call| SparseProduct::take(call).and_then(|_| answer_size(call)),
        "SpGEMM_estimateMemory" => estimate_memory,
    }
    Work {
        "SpMV" => |call| multiply(call, false, Run),
        "SpMM" => |call| multiply(call, true, Run),
        "SDDMM" => |call| sample(call, Run),
        "SpSV_solve" => |call| solve(call, false, Run),
        "SpSM_solve" => |call| solve(call, true, Run),
        "SpGEMM_compute" => compute_product,
        "SpGEMM_copy" => copy_product,
    }
}

/// What the earlier steps of a solve or of a sparse product have left.
#[derive(Clone, Default)]
struct Progress {
    is_analysed: bool,
    product: Option<Arc<Vec<(Place, Complex)>>>,
}

object!(Progress, "descriptor of the operation", InvalidValue);

/// Takes the compute type, which is that of the scalars.
fn compute_type(call: &mut Call, [a, b, c]: [Type; 3]) -> Result<Type> {
    let compute = call.data_type()?;
    let is_supported = match a.real().bytes() {
        ..4 => a == b && (c == a || c == compute) && matches!(compute.real(), Type::F32 | Type::I32),
        _ => b == c && c == compute && (a == b || a == b.real() || (a, b) == (Type::F32, Type::F64)),
    };
    require!(is_supported, NotSupported, "there is no product of {a} and {b} into {c} with sums in {compute}");
    Ok(compute)
}

fn require_shapes((m, k): (usize, usize), (depth, n): (usize, usize), result: (usize, usize)) -> Result {
    let fit = k == depth && result == (m, n);
    require!(
        fit,
        InvalidValue,
        "the factors are {m} x {k} and {depth} x {n}, and the result is {} x {}",
        result.0,
        result.1
    );
    Ok(())
}

/// An input that is no batch serves every result.
fn require_counts(inputs: [usize; 2], results: usize) -> Result {
    require!(inputs.iter().all(|&count| count == 1 || count == results), InvalidValue, "the batches differ in size");
    Ok(())
}

fn dense(call: &mut Call, name: &'static str) -> Result<DenseMatrix> {
    call.object().map(|matrix: DenseMatrix| matrix.named(name))
}

/// The stages ahead of the last do not use it.
fn scalar(call: &Call, stage: Stage, name: &'static str, ty: Type, pointer: u64) -> Result<Value> {
    if stage == Run { call.scalar(name, ty, pointer) } else { Ok(Value::constant(0.0)) }
}

/// Takes the handle and the operations. A vector has none.
fn operations(call: &mut Call, of_matrices: bool) -> Result<[Transpose; 2]> {
    call.handle()?;
    Ok([call.transpose()?, if of_matrices { call.transpose()? } else { Transpose::No }])
}

fn multiply(call: &mut Call, of_matrices: bool, stage: Stage) -> Result {
    let ([of_a, of_b], names) = (operations(call, of_matrices)?, if of_matrices { ["B", "C"] } else { ["X", "Y"] });
    let (alpha, a, b, beta, c) =
        (call.word(), call.object::<SparseMatrix>()?, dense(call, names[0])?, call.word(), dense(call, names[1])?);
    require_shapes(of_a.turn(a.shape), of_b.turn(b.first.shape()), c.first.shape())?;
    require_counts([a.count, b.count], c.count)?;
    let ty = compute_type(call, [a.ty(), b.first.ty, c.first.ty])?;
    let (alpha, beta) = (scalar(call, stage, "alpha", ty, alpha)?, scalar(call, stage, "beta", ty, beta)?);
    stage.finish(call, 1, move |device| {
        in_field!(ty, T => {
            let (alpha, beta, (rows, columns)) = (device.get::<T>(&alpha)?, device.get::<T>(&beta)?, c.first.shape());
            (0..if c.first.is_empty() { 0 } else { c.count }).try_for_each(|index| {
                let (c, elements) = (c.nth(index), a.load::<T>(device, index % a.count, of_a)?);
                device.check(&c)?;
                let b = b.load_rows::<T>(device, index % b.count, of_b, elements.iter().map(|element| element.0.1))?;
                let mut sums = Matrix::<T>::zeros(rows, columns);
                for (j, column) in sums.columns_mut().enumerate() {
                    elements.iter().for_each(|&((i, k), value)| column[i] += value * b[(k, j)]);
                }
                device.accumulate(&c, alpha, c.entries().map(|at| sums[at]).collect(), beta)
            })
        })
    })
}

/// The product of two dense matrices, where a sparse one has elements.
fn sample(call: &mut Call, stage: Stage) -> Result {
    let ([of_a, of_b], alpha, a, b) = (operations(call, true)?, call.word(), dense(call, "A")?, dense(call, "B")?);
    let (beta, c) = (call.word(), call.object::<SparseMatrix>()?);
    require_shapes(of_a.turn(a.first.shape()), of_b.turn(b.first.shape()), c.shape)?;
    require_counts([a.count, b.count], c.count)?;
    let ty = compute_type(call, [a.first.ty, b.first.ty, c.ty()])?;
    let (alpha, beta) = (scalar(call, stage, "alpha", ty, alpha)?, scalar(call, stage, "beta", ty, beta)?);
    let turn_b = if of_b == Transpose::No { Transpose::Plain } else { Transpose::No };
    stage.finish(call, 1, move |device| {
        in_field!(ty, T => {
            let (alpha, beta) = (device.get::<T>(&alpha)?, device.get::<T>(&beta)?);
            (0..c.count).try_for_each(|index| {
                let places = c.load_places(device, index)?;
                let a = a.load_rows::<T>(device, index % a.count, of_a, places.iter().map(|place| place.0))?;
                let b = b.load_rows::<T>(device, index % b.count, turn_b, places.iter().map(|place| place.1))?;
                let term = |(i, j): Place, k: usize| a[(i, k)] * b[(j, k)].conjugate_if(of_b == Transpose::Conjugate);
                let sums = places.into_iter().map(|place| (0..a.columns).map(|k| term(place, k)).sum());
                device.accumulate(&c.array(2, index), alpha, sums.collect(), beta)
            })
        })
    })
}

fn solve(call: &mut Call, of_matrices: bool, stage: Stage) -> Result {
    let ([of_a, of_b], names) = (operations(call, of_matrices)?, if of_matrices { ["B", "C"] } else { ["X", "Y"] });
    let (alpha, a, b, c) =
        (call.word(), call.object::<SparseMatrix>()?, dense(call, names[0])?, dense(call, names[1])?);
    require!(a.shape.0 == a.shape.1, InvalidValue, "the matrix is not square");
    require_shapes(a.shape, of_b.turn(b.first.shape()), c.first.shape())?;
    let (ty, [_, progress]) = (compute_type(call, [a.ty(), b.first.ty, c.first.ty])?, call.words());
    call.objects.update(progress, |progress: &mut Progress| {
        progress.is_analysed |= stage == Prepare;
        require!(stage != Run || progress.is_analysed, InvalidValue, "the matrix has not been analysed");
        Ok(())
    })?;
    let (alpha, is_lower) = (scalar(call, stage, "alpha", ty, alpha)?, a.fill.after(of_a) == Fill::Lower);
    stage.finish(call, 0, move |device| in_field!(ty, T => {
        let alpha = device.get::<T>(&alpha)?;
        let mut x = device.load_matrix::<T>(&b.first)?.transposed(of_b).map(|value| alpha * value);
        let (mut elements, mut diagonal) = (a.load::<T>(device, 0, of_a)?, vec![T::ZERO; if a.is_unit || x.values.is_empty() { 0 } else { x.rows }]);
        for &((i, _), value) in elements.iter().filter(|((i, j), _)| i == j) {
            diagonal.get_mut(i).into_iter().for_each(|sum| *sum += value);
        }
        elements.retain(|((i, j), _)| if is_lower { j < i } else { i < j });
        elements.extend(diagonal.into_iter().enumerate().map(|(i, value)| ((i, i), value)));
        elements.sort_by_key(|element| element.0);
        if !is_lower {
            elements.reverse();
        }
        x.columns_mut().for_each(|column| substitute(elements.iter().copied(), column));
        device.store_matrix(&c.first, &x)
    }))
}

/// The arguments with which each step of SpGEMM starts.
struct SparseProduct {
    inputs: [SparseMatrix; 2],
    /// Alpha and beta.
    scalars: [u64; 2],
    ty: Type,
    /// The handles of C and of the [`Progress`].
    result: u64,
    progress: u64,
}

impl SparseProduct {
    fn take(call: &mut Call) -> Result<Self> {
        require!(operations(call, true)? == [Transpose::No; 2], NotSupported, "the factors cannot be transposed");
        let (alpha, a, b, [beta, result]) =
            (call.word(), call.object::<SparseMatrix>()?, call.object::<SparseMatrix>()?, call.words());
        let (c, ty, [_, progress]) = (call.objects.get::<SparseMatrix>(result)?, call.data_type()?, call.words());
        require_shapes(a.shape, b.shape, c.shape)?;
        require!(
            [a, b, c].iter().all(|one| one.format == Format::Csr && one.ty() == ty),
            NotSupported,
            "each matrix must be in CSR, and of {ty}"
        );
        call.objects.get::<Progress>(progress).map(|_| Self {
            inputs: [a, b],
            scalars: [alpha, beta],
            ty,
            result,
            progress,
        })
    }
}

fn estimate_memory(call: &mut Call) -> Result {
    let (_, [first, _, second]) = (SparseProduct::take(call)?, call.words());
    [first, second].into_iter().filter(|&to| to != 0).try_for_each(|to| call.write(to, 16_u64.to_le_bytes()))
}

/// With no buffer, it only gives that buffer's size. Otherwise it waits, since C learns its number of nonzeros.
fn compute_product(call: &mut Call) -> Result {
    let (SparseProduct { inputs: [a, b], result, progress, .. }, [size, buffer]) =
        (SparseProduct::take(call)?, call.words());
    if buffer == 0 {
        return call.write(size, 16_u64.to_le_bytes());
    }
    let product = call.compute(move |device| {
        let (a, b) = (a.load::<Complex>(device, 0, Transpose::No)?, b.load::<Complex>(device, 0, Transpose::No)?);
        let mut product = Vec::new();
        for row in a.chunk_by(|one, other| one.0.0 == other.0.0) {
            let mut sums = BTreeMap::<Place, Complex>::new();
            for &((i, k), left) in row {
                let others = b[b.partition_point(|other| other.0.0 < k)..].iter().take_while(|other| other.0.0 == k);
                others.for_each(|&((_, j), right)| *sums.entry((i, j)).or_default() += left * right);
            }
            product.extend(sums);
        }
        Ok(product)
    })?;
    call.objects.update(result, |c: &mut SparseMatrix| Ok(std::mem::replace(&mut c.nonzeros, product.len())))?;
    call.objects.update(progress, |progress: &mut Progress| Ok(progress.product.replace(Arc::new(product)))).map(drop)
}

fn copy_product(call: &mut Call) -> Result {
    let SparseProduct { scalars: [alpha, beta], ty, result, progress, .. } = SparseProduct::take(call)?;
    let (c, product) = (call.objects.get::<SparseMatrix>(result)?, call.objects.get::<Progress>(progress)?.product);
    let product = product.filter(|product| product.len() == c.nonzeros);
    let product =
        product.ok_or_else(|| Error::Refused(Status::InvalidValue, "the product has not been computed".into()))?;
    let (alpha, beta) = (call.scalar("alpha", ty, alpha)?, call.scalar("beta", ty, beta)?);
    call.submit(move |device| {
        let (alpha, beta) = (device.get(&alpha)?, device.get(&beta)?);
        c.store_places(device, product.iter().map(|element| element.0))?;
        device.accumulate(&c.array(2, 0), alpha, product.iter().map(|element| element.1).collect(), beta)
    })
}
