//! Operations on a matrix and vectors. They go through the stored elements once, so a band costs only its own size.

use self::Storage::{Band, Dense, Packed};
use super::Batching;
use crate::math::triangular::substitute;
use crate::prelude::*;

functions! {
    Work {
        "?gemv_v2" for "S D C Z" => |call| general(call, Dense, Batching::Single),
        "?gemvBatched" for "S D C Z HSH HSS TST TSS" => |call| general(call, Dense, Batching::Pointers),
        "?gemvStridedBatched" for "S D C Z HSH HSS TST TSS" => |call| general(call, Dense, Batching::Strided),
        "?gbmv_v2" for "S D C Z" => |call| general(call, Band, Batching::Single),
        "?symv_v2" for "S D C Z" => |call| symmetric(call, Dense, false),
        "?sbmv_v2" for "S D" => |call| symmetric(call, Band, false),
        "?spmv_v2" for "S D" => |call| symmetric(call, Packed, false),
        "?hemv_v2" for "C Z" => |call| symmetric(call, Dense, true),
        "?hbmv_v2" for "C Z" => |call| symmetric(call, Band, true),
        "?hpmv_v2" for "C Z" => |call| symmetric(call, Packed, true),
        "?trmv_v2" for "S D C Z" => |call| triangular(call, Dense, false),
        "?tbmv_v2" for "S D C Z" => |call| triangular(call, Band, false),
        "?tpmv_v2" for "S D C Z" => |call| triangular(call, Packed, false),
        "?trsv_v2" for "S D C Z" => |call| triangular(call, Dense, true),
        "?tbsv_v2" for "S D C Z" => |call| triangular(call, Band, true),
        "?tpsv_v2" for "S D C Z" => |call| triangular(call, Packed, true),
        "?ger_v2" for "S D" => |call| outer(call, false),
        "?geru_v2" for "C Z" => |call| outer(call, false),
        "?gerc_v2" for "C Z" => |call| outer(call, true),
        "?syr_v2" for "S D C Z" => |call| update(call, Dense, 1, false),
        "?syr2_v2" for "S D C Z" => |call| update(call, Dense, 2, false),
        "?spr_v2" for "S D" => |call| update(call, Packed, 1, false),
        "?spr2_v2" for "S D" => |call| update(call, Packed, 2, false),
        "?her_v2" for "C Z" => |call| update(call, Dense, 1, true),
        "?her2_v2" for "C Z" => |call| update(call, Dense, 2, true),
        "?hpr_v2" for "C Z" => |call| update(call, Packed, 1, true),
        "?hpr2_v2" for "C Z" => |call| update(call, Packed, 2, true),
        "?tpttr" for "S D C Z" => |call| repack(call, Packed, Dense),
        "?trttp" for "S D C Z" => |call| repack(call, Dense, Packed),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Storage {
    Dense,
    Band,
    Packed,
}

impl Storage {
    /// Takes the number of diagonals beside the main one, if this storage has one.
    fn width(self, call: &mut Call) -> Result<usize> {
        if self == Band { call.size("the number of diagonals") } else { Ok(0) }
    }

    fn triangle(self, call: &mut Call, fill: Fill, order: usize, width: usize) -> Result<Operand> {
        match (self, fill) {
            (Dense, _) => Ok(call.matrix("A", (order, order))?.triangle(fill)),
            (Band, Fill::Lower) => band(call, (order, order), width, 0),
            (Band, Fill::Upper) => band(call, (order, order), 0, width),
            (Packed, _) => Ok(Operand::packed("AP", call.data_type()?, call.word(), order, fill)),
        }
    }
}

fn band(call: &mut Call, (rows, columns): (usize, usize), below: usize, above: usize) -> Result<Operand> {
    let (pointer, ty) = (call.word(), call.data_type()?);
    let ld = call.leading_dimension("A", below.saturating_add(above).saturating_add(1))?;
    Ok(Operand::matrix("A", ty, pointer, rows, columns, ld).band(below, above))
}

fn vector(call: &mut Call, name: &'static str, length: usize) -> Result<Operand> {
    match call.vector(name, length)? {
        (_, 0) => Err(call.illegal(format!("the increment of {name} is 0"))),
        (vector, _) => Ok(vector),
    }
}

type Element<T> = ((usize, usize), T);

fn elements<T: Field>(device: &mut Device, a: &Operand) -> Done<impl Iterator<Item = Element<T>> + use<T>> {
    Ok(a.entries().zip(device.load::<T>(a)?))
}

fn add_product<T: Field>(elements: impl Iterator<Item = Element<T>>, x: &[T], mut y: Vec<T>) -> Vec<T> {
    elements.for_each(|((i, j), value)| y[i] += value * x[j]);
    y
}

/// `y = alpha A x + beta y`, where `expand` gives the elements of `A` that a stored one stands for.
fn multiply<T: Field, I: IntoIterator<Item = Element<T>>>(
    device: &mut Device,
    [alpha, beta]: &[Value; 2],
    [a, x, y]: [Operand; 3],
    expand: impl Fn(Element<T>) -> I,
) -> Done {
    let (alpha, beta) = (device.get::<T>(alpha)?, device.get::<T>(beta)?);
    device.check(&y)?;
    let mut sums = vec![T::ZERO; y.entries().count()];
    if alpha != T::ZERO {
        sums = add_product(elements(device, &a.apart())?.flat_map(expand), &device.load(&x.apart())?, sums);
    }
    device.accumulate(&y, alpha, sums, beta)
}

fn general(call: &mut Call, storage: Storage, batching: Batching) -> Result {
    let (_, transpose, shape) = (call.handle()?, call.transpose()?, (call.size("m")?, call.size("n")?));
    let (below, above, alpha) = (storage.width(call)?, storage.width(call)?, call.word());
    let a =
        if storage == Band { band(call, shape, below, above)?.into() } else { batching.matrix(call, "A", shape)? };
    let (rows, columns) = transpose.turn(shape);
    // cuBLAS lets a plain product repeat one element of x.
    let x = if storage == Band { vector(call, "x", columns)? } else { call.vector("x", columns)?.0 };
    let (x, beta, mut y) = (batching.of(call, x), call.word(), vector(call, "y", rows)?);
    let letters = call.function.letters();
    if letters.ends_with("SS") {
        y.ty = Type::F32;
    }
    let (y, count) = (batching.of(call, y), batching.count(call)?);
    if a.first.is_empty() {
        return Ok(());
    }
    let ty = if letters.len() == 3 { Type::F32 } else { a.first.ty };
    let scalars = [call.scalar("alpha", ty, alpha)?, call.scalar("beta", ty, beta)?];
    call.submit(move |device| {
        (0..count).try_for_each(|index| {
            let operands = [device.entry(&a, index)?, device.entry(&x, index)?, device.entry(&y, index)?];
            in_field!(ty, T => multiply::<T, _>(device, &scalars, operands, |element| [transpose.entry(element)]))
        })
    })
}

fn symmetric(call: &mut Call, storage: Storage, is_hermitian: bool) -> Result {
    let (_, fill, n, width, alpha) = (call.handle()?, call.fill()?, call.size("n")?, storage.width(call)?, call.word());
    let (a, x, beta, y) =
        (storage.triangle(call, fill, n, width)?, vector(call, "x", n)?, call.word(), vector(call, "y", n)?);
    let scalars = [call.scalar("alpha", a.ty, alpha)?, call.scalar("beta", a.ty, beta)?];
    call.submit(move |device| {
        in_field!(a.ty, T => multiply::<T, _>(device, &scalars, [a, x, y], |((i, j), value)| {
            let own = if i == j && is_hermitian { T::from(value.re()) } else { value };
            [((i, j), own)].into_iter().chain((i != j).then(|| ((j, i), value.conjugate_if(is_hermitian))))
        }))
    })
}

fn triangular(call: &mut Call, storage: Storage, solves: bool) -> Result {
    let (_, fill, transpose, is_unit) = (call.handle()?, call.fill()?, call.transpose()?, call.is_unit()?);
    let (n, width) = (call.size("n")?, storage.width(call)?);
    let (a, x) = (storage.triangle(call, fill, n, width)?.triangle_of(fill, is_unit), vector(call, "x", n)?);
    call.submit(move |device| in_field!(a.ty, T => {
        let (values, mut result) = (device.load::<T>(&a)?, device.load::<T>(&x)?);
        let forward = a.entries().zip(values.iter().copied()).map(|element| transpose.entry(element));
        let backward = a.entries().rev().zip(values.iter().copied().rev()).map(|element| transpose.entry(element));
        match (solves, fill.after(transpose)) {
            (true, Fill::Lower) => substitute(forward, &mut result),
            (true, Fill::Upper) => substitute(backward, &mut result),
            (false, _) => result = add_product(forward, &result, if is_unit { result.clone() } else { vec![T::ZERO; n] }),
        }
        device.store(&x, &result)
    }))
}

fn outer(call: &mut Call, conjugates: bool) -> Result {
    let (_, m, n, alpha) = (call.handle()?, call.size("m")?, call.size("n")?, call.word());
    let (x, y, a) = (vector(call, "x", m)?, vector(call, "y", n)?, call.matrix("A", (m, n))?);
    let alpha = call.scalar("alpha", a.ty, alpha)?;
    call.submit(move |device| in_field!(a.ty, T => {
        let alpha = device.get::<T>(&alpha)?;
        if alpha == T::ZERO || a.is_empty() {
            return Ok(());
        }
        device.check(&a)?;
        let (x, y) = (device.load::<T>(&x)?, device.load::<T>(&y)?);
        device.accumulate(&a, alpha, a.entries().map(|(i, j)| x[i] * y[j].conjugate_if(conjugates)).collect(), T::ONE)
    }))
}

/// A symmetric update of rank 1 or 2.
fn update(call: &mut Call, storage: Storage, rank: u32, is_hermitian: bool) -> Result {
    let (_, fill, n, alpha) = (call.handle()?, call.fill()?, call.size("n")?, call.word());
    let (x, y) = (vector(call, "x", n)?, (rank == 2).then(|| vector(call, "y", n)).transpose()?);
    let a = storage.triangle(call, fill, n, 0)?;
    let alpha = call.scalar("alpha", if is_hermitian && rank == 1 { a.ty.real() } else { a.ty }, alpha)?;
    call.submit(move |device| {
        in_field!(a.ty, T => {
            let alpha = device.get::<T>(&alpha)?;
            if alpha == T::ZERO {
                return Ok(());
            }
            let (x, y) = (device.load::<T>(&x)?, y.map(|y| device.load::<T>(&y)).transpose()?);
            let term = |i: usize, j: usize| alpha * x[i] * y.as_ref().unwrap_or(&x)[j].conjugate_if(is_hermitian);
            let updated = elements::<T>(device, &a)?.map(|((i, j), old)| {
                let new = old + term(i, j) + if rank == 2 { term(j, i).conjugate_if(is_hermitian) } else { T::ZERO };
                if is_hermitian && i == j { T::from(new.re()) } else { new }
            });
            device.store(&a, &updated.collect::<Vec<_>>())
        })
    })
}

fn repack(call: &mut Call, from: Storage, to: Storage) -> Result {
    let (_, fill, n) = (call.handle()?, call.fill()?, call.size("n")?);
    let (from, to) = (from.triangle(call, fill, n, 0)?, to.triangle(call, fill, n, 0)?);
    call.submit(move |device| device.take(&from).and_then(|taken| device.put(&to, taken)))
}
