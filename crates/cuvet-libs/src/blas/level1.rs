//! Operations on vectors. A length that is not positive means that there is nothing to do.

use crate::prelude::*;

functions! {
    Work {
        "?scal_v2 ScalEx" for "S D C Z Cs Zd" => scale,
        "?axpy_v2 AxpyEx" for "S D C Z" => axpy,
        "?copy_v2 CopyEx" for "S D C Z" => |call| copy(call, false),
        "?swap_v2 SwapEx" for "S D C Z" => |call| copy(call, true),
        "?dot_v2 DotEx" for "S D" => |call| dot(call, false),
        "?dotu_v2" for "C Z" => |call| dot(call, false),
        "?dotc_v2 DotcEx" for "C Z" => |call| dot(call, true),
        "?nrm2_v2 Nrm2Ex" for "S D Sc Dz" => |call| norm(call, true),
        "?asum_v2 AsumEx" for "S D Sc Dz" => |call| norm(call, false),
        "I?amax_v2 IamaxEx" for "s d c z" => |call| find(call, |new, best| new > best),
        "I?amin_v2 IaminEx" for "s d c z" => |call| find(call, |new, best| new < best),
    }
}

/// Takes the handle and the length.
pub(super) fn length(call: &mut Call) -> Result<usize> {
    call.handle().map(|_| call.index().max(0) as usize)
}

/// For the functions of one vector, which take it for empty unless its increment is positive.
fn forward_vector(call: &mut Call, length: usize) -> Result<Operand> {
    let (x, increment) = call.vector("x", length)?;
    Ok(if increment > 0 { x } else { Operand::array("x", x.ty, x.pointer, 0) })
}

pub(super) fn vector_pair(call: &mut Call, length: usize) -> Result<(Operand, Operand)> {
    let (x, y) = (call.vector("x", length)?.0, call.vector("y", length)?.0);
    require!(x.ty == y.ty, NotSupported, "x is {} and y is {}", x.ty, y.ty);
    Ok((x, y))
}

/// The type of a scalar, which is real in the functions with two letters.
pub(super) fn scalar_type(call: &mut Call) -> Result<Type> {
    call.data_type().map(|ty| if call.function.letters().len() == 2 { ty.real() } else { ty })
}

fn scale(call: &mut Call) -> Result {
    let (n, alpha, ty) = (length(call)?, call.word(), scalar_type(call)?);
    let x = forward_vector(call, n)?;
    if x.is_empty() {
        return Ok(());
    }
    let alpha = call.scalar("alpha", ty, alpha)?;
    call.submit(move |device| {
        in_field!(x.ty, T => {
            let (alpha, values) = (device.get::<T>(&alpha)?, device.load::<T>(&x)?);
            device.store(&x, &values.into_iter().map(|value| alpha * value).collect::<Vec<_>>())
        })
    })
}

fn axpy(call: &mut Call) -> Result {
    let (n, alpha, ty) = (length(call)?, call.word(), scalar_type(call)?);
    let (x, y) = vector_pair(call, n)?;
    if n == 0 {
        return Ok(());
    }
    let alpha = call.scalar("alpha", ty, alpha)?;
    call.submit(move |device| {
        in_field!(x.ty, T => match device.get::<T>(&alpha)? {
            alpha if alpha == T::ZERO => Ok(()),
            alpha => device.load(&x).and_then(|x| device.accumulate(&y, alpha, x, T::ONE)),
        })
    })
}

fn copy(call: &mut Call, swaps: bool) -> Result {
    let (x, y) = length(call).and_then(|n| vector_pair(call, n))?;
    call.submit(move |device| {
        let (of_x, of_y) = (device.take(&x)?, swaps.then(|| device.take(&y)).transpose()?);
        device.put(&y, of_x)?;
        of_y.map_or(Ok(()), |of_y| device.put(&x, of_y))
    })
}

fn dot(call: &mut Call, conjugates: bool) -> Result {
    let (x, y) = length(call).and_then(|n| vector_pair(call, n))?;
    let (result, ty) = (call.word(), call.data_type()?);
    let result = call.result("the result", ty, result, 1)?;
    call.submit(move |device| {
        in_field!(x.ty, T => {
            let pairs = device.load::<T>(&x)?.into_iter().zip(device.load::<T>(&y)?);
            device.set(&result, &[pairs.fold(T::ZERO, |sum, (x, y)| sum + x.conjugate_if(conjugates) * y)])
        })
    })
}

fn norm(call: &mut Call, is_euclidean: bool) -> Result {
    let x = length(call).and_then(|n| forward_vector(call, n))?;
    let (result, ty) = (call.word(), scalar_type(call)?);
    let result = call.result("the result", ty, result, 1)?;
    call.submit(move |device| {
        in_field!(x.ty, T => {
            let x = device.load::<T>(&x)?;
            let sum = || x.iter().fold(0.0, |sum, value| sum + value.sum_of_parts());
            device.set(&result, &[if is_euclidean { T::norm_of(&x) } else { sum() }])
        })
    })
}

/// Gives the first of the best elements, counting from 1.
fn find(call: &mut Call, is_better: fn(f64, f64) -> bool) -> Result {
    let (x, result) = (length(call).and_then(|n| forward_vector(call, n))?, call.word());
    let result = call.result("the result", call.index_type(), result, 1)?;
    call.submit(move |device| {
        in_field!(x.ty, T => {
            let sizes = device.load::<T>(&x)?.into_iter().map(T::sum_of_parts).zip(1_u64..);
            let best = sizes.reduce(|best, new| if is_better(new.0, best.0) { new } else { best });
            device.set(&result, &[best.map_or(0.0, |best| best.1 as f64)])
        })
    })
}
