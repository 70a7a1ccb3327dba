//! Operations on symmetric, triangular and diagonal matrices, and sums of matrices.

use super::Batching;
use crate::math::triangular::solve;
use crate::prelude::*;

functions! {
    Work {
        "?symm_v2" for "S D C Z" => |call| symmetric(call, false),
        "?hemm_v2" for "C Z" => |call| symmetric(call, true),
        "?syrk_v2 CsyrkEx Csyrk3mEx" for "S D C Z" => |call| update(call, Update::Square, false),
        "?herk_v2 CherkEx Cherk3mEx" for "C Z" => |call| update(call, Update::Square, true),
        "?syrkx" for "S D C Z" => |call| update(call, Update::Product, false),
        "?herkx" for "C Z" => |call| update(call, Update::Product, true),
        "?syr2k_v2" for "S D C Z" => |call| update(call, Update::BothProducts, false),
        "?her2k_v2" for "C Z" => |call| update(call, Update::BothProducts, true),
        "?trmm_v2" for "S D C Z" => |call| triangular(call, Batching::Single, false),
        "?trsm_v2" for "S D C Z" => |call| triangular(call, Batching::Single, true),
        "?trsmBatched" for "S D C Z" => |call| triangular(call, Batching::Pointers, true),
        "?geam" for "S D C Z" => add,
        "?dgmm" for "S D C Z" => diagonal,
    }
}

fn square(is_left: bool, (rows, columns): (usize, usize)) -> (usize, usize) {
    if is_left { (rows, rows) } else { (columns, columns) }
}

fn symmetric(call: &mut Call, is_hermitian: bool) -> Result {
    let (_, is_left, fill, shape) = (call.handle()?, call.is_left()?, call.fill()?, (call.size("m")?, call.size("n")?));
    let (alpha, a, b) = (call.word(), call.matrix("A", square(is_left, shape))?, call.matrix("B", shape)?);
    let (beta, c) = (call.word(), call.matrix("C", shape)?);
    let (alpha, beta) = (call.scalar("alpha", c.ty, alpha)?, call.scalar("beta", c.ty, beta)?);
    call.submit(move |device| {
        in_field!(c.ty, T => {
            let (alpha, beta) = (device.get::<T>(&alpha)?, device.get::<T>(&beta)?);
            device.check(&c)?;
            let mut product = Matrix::zeros(shape.0, shape.1);
            if alpha != T::ZERO && !c.is_empty() {
                let a = device.load_matrix::<T>(&a.triangle(fill).apart())?.mirrored(is_hermitian);
                let b = device.load_matrix(&b.apart())?;
                product = if is_left { a.times(&b, device.threads) } else { b.times(&a, device.threads) };
            }
            device.accumulate(&c, alpha, product.values, beta)
        })
    })
}

/// What is added to a triangle.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Update {
    /// `A Aᵀ`
    Square,
    /// `A Bᵀ`
    Product,
    /// `A Bᵀ + B Aᵀ`
    BothProducts,
}

fn update(call: &mut Call, kind: Update, is_hermitian: bool) -> Result {
    let (_, fill, transpose) = (call.handle()?, call.fill()?, call.transpose()?);
    let mirror = if is_hermitian { Transpose::Conjugate } else { Transpose::Plain };
    // cuBLAS takes either kind of transpose for the one that fits.
    let transpose = if transpose == Transpose::No { transpose } else { mirror };
    let (n, k, alpha) = (call.size("n")?, call.size("k")?, call.word());
    let a = call.matrix("A", transpose.turn((n, k)))?;
    let b = if kind == Update::Square { a } else { call.matrix("B", transpose.turn((n, k)))? };
    let (beta, c) = (call.word(), call.matrix("C", (n, n))?.triangle(fill));
    let real_if = |is_real: bool| if is_real { c.ty.real() } else { c.ty };
    let alpha = call.scalar("alpha", real_if(is_hermitian && kind == Update::Square), alpha)?;
    let beta = call.scalar("beta", real_if(is_hermitian), beta)?;
    call.submit(move |device| in_field!(c.ty, T => {
        let (alpha, beta) = (device.get::<T>(&alpha)?, device.get::<T>(&beta)?);
        device.check(&c)?;
        let mut product = Matrix::zeros(n, n);
        if alpha != T::ZERO {
            let a = device.load_matrix::<T>(&a.apart())?.transposed(transpose);
            let b = device.load_matrix::<T>(&b.apart())?.transposed(transpose).transposed(mirror);
            product = a.times(&b, device.threads).map(|value| alpha * value);
        }
        let old = if beta == T::ZERO { Matrix::zeros(n, n) } else { device.load_matrix::<T>(&c)? };
        let new = c.entries().map(|(i, j)| {
            let other = if kind == Update::BothProducts { product[(j, i)].conjugate_if(is_hermitian) } else { T::ZERO };
            let sum = product[(i, j)] + other + beta * old[(i, j)];
            if is_hermitian && i == j { T::from(sum.re()) } else { sum }
        });
        device.store(&c, &new.collect::<Vec<_>>())
    }))
}

fn triangular(call: &mut Call, batching: Batching, solves: bool) -> Result {
    let (_, is_left, fill, transpose, is_unit) =
        (call.handle()?, call.is_left()?, call.fill()?, call.transpose()?, call.is_unit()?);
    let (shape, alpha) = ((call.size("m")?, call.size("n")?), call.word());
    let (a, b) = (batching.matrix(call, "A", square(is_left, shape))?, batching.matrix(call, "B", shape)?);
    let (c, count) = (if solves { b } else { batching.matrix(call, "C", shape)? }, batching.count(call)?);
    if c.first.is_empty() {
        return Ok(());
    }
    let alpha = call.scalar("alpha", c.first.ty, alpha)?;
    // `X A = B` is `Aᵀ Xᵀ = Bᵀ`.
    let turn = if is_left { Transpose::No } else { Transpose::Plain };
    call.submit(move |device| in_field!(c.first.ty, T => {
        let alpha = device.get::<T>(&alpha)?;
        (0..count).try_for_each(|index| {
            let c = device.entry(&c, index)?;
            if alpha == T::ZERO {
                return device.check(&c).and_then(|()| device.store_matrix(&c, &Matrix::<T>::zeros(shape.0, shape.1)));
            }
            let (a, b) = (device.entry(&a, index)?.triangle_of(fill, is_unit), device.entry(&b, index)?);
            let a = device.load_matrix::<T>(&a)?.with_unit_diagonal(is_unit).transposed(transpose).transposed(turn);
            let mut x = device.load_matrix::<T>(&b)?.transposed(turn).map(|value| alpha * value);
            match solves {
                true => solve(&a, fill.after(transpose).after(turn), is_unit, &mut x),
                false => x = a.times(&x, device.threads),
            }
            device.store_matrix(&c, &x.transposed(turn))
        })
    }))
}

fn add(call: &mut Call) -> Result {
    let (_, of_a, of_b, shape) =
        (call.handle()?, call.transpose()?, call.transpose()?, (call.size("m")?, call.size("n")?));
    let (alpha, a) = (call.word(), call.matrix("A", of_a.turn(shape))?);
    let (beta, b, c) = (call.word(), call.matrix("B", of_b.turn(shape))?, call.matrix("C", shape)?);
    if c.is_empty() {
        return Ok(());
    }
    for (input, transpose) in [(a, of_a), (b, of_b)] {
        let is_allowed = input.pointer != c.pointer || (transpose == Transpose::No && input.has_step_of(&c));
        require!(is_allowed, InvalidValue, "C is {}, which is transposed or has another leading dimension", input.name);
    }
    let terms = [(call.scalar("alpha", c.ty, alpha)?, a, of_a), (call.scalar("beta", c.ty, beta)?, b, of_b)];
    call.submit(move |device| {
        in_field!(c.ty, T => {
            device.check(&c)?;
            let mut sum = Matrix::<T>::zeros(shape.0, shape.1);
            for (factor, input, transpose) in &terms {
                let factor = device.get::<T>(factor)?;
                if factor != T::ZERO {
                    let term = device.load_matrix::<T>(input)?.transposed(*transpose);
                    sum.values.iter_mut().zip(term.values).for_each(|(sum, value)| *sum += factor * value);
                }
            }
            device.store_matrix(&c, &sum)
        })
    })
}

fn diagonal(call: &mut Call) -> Result {
    let (_, is_left, shape) = (call.handle()?, call.is_left()?, (call.size("m")?, call.size("n")?));
    let (a, (x, _), c) =
        (call.matrix("A", shape)?, call.vector("x", square(is_left, shape).0)?, call.matrix("C", shape)?);
    if c.is_empty() {
        return Ok(());
    }
    call.submit(move |device| in_field!(c.ty, T => {
        let (a, x) = (device.load_matrix::<T>(&a)?, device.load::<T>(&x)?);
        device.store_matrix(&c, &Matrix::from_fn(a.rows, a.columns, |(i, j)| a[(i, j)] * x[if is_left { i } else { j }]))
    }))
}
