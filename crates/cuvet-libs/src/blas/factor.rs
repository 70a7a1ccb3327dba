//! Batches of small factorizations.

use super::Batching::Pointers;
use crate::math::factor::{apply_q, lu, qr, solve_lu};
use crate::math::triangular::solve;
use crate::prelude::*;
use crate::solver::{factor_lu, load_swaps};

functions! {
    Work {
        "?getrfBatched" for "S D C Z" => getrf,
        "?getrsBatched" for "S D C Z" => |call| with_info(call, 9, getrs),
        "?getriBatched" for "S D C Z" => |call| invert(call, true),
        "?matinvBatched" for "S D C Z" => |call| invert(call, false),
        "?geqrfBatched" for "S D C Z" => |call| with_info(call, 6, geqrf),
        "?gelsBatched" for "S D C Z" => |call| with_info(call, 9, gels),
    }
}

/// For a function whose argument with this index points to the host's `info`, which gets the negated position of an
/// illegal argument, or else 0.
fn with_info(call: &mut Call, index: usize, function: fn(&mut Call) -> Result) -> Result {
    let result = function(call);
    let info = if result.is_ok() { 0 } else { -(call.position() as i32) };
    call.skip_to(index);
    result.and(call.answer(info.to_le_bytes()))
}

/// The integers of one member of a batch, unless the pointer is null.
fn integers(name: &'static str, pointer: u64, length: usize, index: usize) -> Option<Operand> {
    (pointer != 0).then(|| Operand::array(name, Type::I32, pointer, length).nth(index, length as i64))
}

fn store_info(device: &mut Device, pointer: u64, index: usize, info: usize) -> Done {
    integers("info", pointer, 1, index).map_or(Ok(()), |to| device.store_integers(&to, [info]))
}

/// cuBLAS chooses its pivots by this, unlike LAPACK and cuSOLVER.
fn modulus<T: Field>(value: T) -> f64 {
    T::norm_of(&[value])
}

/// The number of the first zero on the diagonal, or else 0.
fn first_zero<T: Field>(a: &Matrix<T>) -> usize {
    (0..a.columns).position(|j| a[(j, j)] == T::ZERO).map_or(0, |j| j + 1)
}

fn getrf(call: &mut Call) -> Result {
    let (_, n) = (call.handle()?, call.size("n")?);
    let (a, [pivots, info], count) = (Pointers.matrix(call, "A", (n, n))?, call.words(), Pointers.count(call)?);
    call.submit(move |device| {
        (0..if n == 0 { 0 } else { count }).try_for_each(|index| {
            let a = device.entry(&a, index)?;
            let singular =
                in_field!(a.ty, T => factor_lu::<T>(device, &a, integers("the pivots", pivots, n, index), modulus))?;
            store_info(device, info, index, singular)
        })
    })
}

fn getrs(call: &mut Call) -> Result {
    let (_, transpose, n, columns) = (call.handle()?, call.transpose()?, call.size("n")?, call.size("nrhs")?);
    let (a, pivots, b) = (Pointers.matrix(call, "A", (n, n))?, call.word(), Pointers.matrix(call, "B", (n, columns))?);
    let (_, count) = (call.word(), Pointers.count(call)?);
    call.submit(move |device| in_field!(a.first.ty, T => {
        (0..if b.first.is_empty() { 0 } else { count }).try_for_each(|index| {
            let (a, b) = (device.entry(&a, index)?, device.entry(&b, index)?);
            let (swaps, mut x) = (load_swaps(device, integers("the pivots", pivots, n, index), n)?, device.load_matrix(&b)?);
            solve_lu::<T>(device.load_matrix(&a)?, &swaps, transpose, &mut x);
            device.store_matrix(&b, &x)
        })
    }))
}

fn invert(call: &mut Call, is_factored: bool) -> Result {
    /// `cublasSmatinvBatched` takes no larger matrices.
    const MOST_ROWS: usize = 32;
    let (_, n) = (call.handle()?, call.size("n")?);
    let (a, pivots) = (Pointers.matrix(call, "A", (n, n))?, if is_factored { call.word() } else { 0 });
    let (c, info, count) = (Pointers.matrix(call, "C", (n, n))?, call.word(), Pointers.count(call)?);
    require!(is_factored || n <= MOST_ROWS, InvalidValue, "n is {n}, and may be at most {MOST_ROWS}");
    call.submit(move |device| {
        in_field!(a.first.ty, T => {
            (0..if n == 0 { 0 } else { count }).try_for_each(|index| {
                let (a, c) = (device.entry(&a, index)?, device.entry(&c, index)?);
                let mut a = device.load_matrix::<T>(&if is_factored { a.apart() } else { a })?;
                let swaps = match is_factored {
                    true => load_swaps(device, integers("the pivots", pivots, n, index), n)?,
                    false => lu(&mut a, Some(modulus)).0,
                };
                store_info(device, info, index, first_zero(&a))?;
                let mut inverse = Matrix::identity(n, n);
                solve_lu(a, &swaps, Transpose::No, &mut inverse);
                device.store_matrix(&c, &inverse)
            })
        })
    })
}

fn geqrf(call: &mut Call) -> Result {
    let (_, m, n) = (call.handle()?, call.size("m")?, call.size("n")?);
    let (a, taus) = (Pointers.matrix(call, "A", (m, n))?, call.word());
    let (_, count) = (call.word(), Pointers.count(call)?);
    let taus = Pointers.of(call, Operand::array("tau", a.first.ty, taus, m.min(n)));
    call.submit(move |device| {
        in_field!(a.first.ty, T => {
            (0..if a.first.is_empty() { 0 } else { count }).try_for_each(|index| {
                let (a, taus) = (device.entry(&a, index)?, device.entry(&taus, index)?);
                let mut matrix = device.load_matrix::<T>(&a)?;
                device.store(&taus, &qr(&mut matrix))?;
                device.store_matrix(&a, &matrix)
            })
        })
    })
}

fn gels(call: &mut Call) -> Result {
    let (_, transpose, m, n, columns) =
        (call.handle()?, call.transpose()?, call.size("m")?, call.size("n")?, call.size("nrhs")?);
    let (a, c) = (Pointers.matrix(call, "A", (m, n))?, Pointers.matrix(call, "C", (m, columns))?);
    let (_, info, count) = (call.word(), call.word(), Pointers.count(call)?);
    require!(transpose == Transpose::No && m >= n, NotSupported, "the systems are transposed or underdetermined");
    call.submit(move |device| {
        in_field!(a.first.ty, T => {
            (0..if a.first.is_empty() { 0 } else { count }).try_for_each(|index| {
                let (a, c) = (device.entry(&a, index)?, device.entry(&c, index)?);
                let (mut factors, mut x) = (device.load_matrix::<T>(&a)?, device.load_matrix::<T>(&c)?);
                let taus = qr(&mut factors);
                apply_q(&factors, &taus, true, &mut x);
                solve(&factors, Fill::Upper, false, &mut x);
                store_info(device, info, index, first_zero(&factors))?;
                device.store_matrix(&a, &factors).and_then(|()| device.store_matrix(&c, &x))
            })
        })
    })
}
