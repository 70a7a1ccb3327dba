//! Operations on a sparse vector and a dense one.

use super::answer_size_at;
use super::formats::{DenseMatrix, SparseMatrix};
use crate::prelude::*;

functions! {
    Plain {
        "SpVV_bufferSize" => |call| answer_size_at(call, 6),
    }
    Work {
        "Gather" => gather,
        "Scatter" => scatter,
        "Axpby" => axpby,
        "SpVV" => dot,
    }
}

fn require_fit(x: &SparseMatrix, y: &DenseMatrix) -> Result {
    require!(x.shape == y.first.shape(), InvalidValue, "X has {} elements, and Y has {}", x.shape.0, y.first.shape().0);
    require!(x.ty() == y.first.ty, NotSupported, "X is {} and Y is {}", x.ty(), y.first.ty);
    Ok(())
}

/// The elements of `y` at the indices of `x`.
fn gathered<T: Field>(device: &mut Device, x: &SparseMatrix, y: &DenseMatrix) -> Done<Vec<T>> {
    let indices = x.load_majors(device, 0)?;
    let y = y.named("Y").load_rows::<T>(device, 0, Transpose::No, indices.iter().copied())?;
    Ok(indices.into_iter().map(|index| y.values[index]).collect())
}

fn gather(call: &mut Call) -> Result {
    let (_, y, x) = (call.handle()?, call.object()?, call.object()?);
    require_fit(&x, &y)?;
    call.submit(move |device| in_field!(x.ty(), T => gathered::<T>(device, &x, &y).and_then(|values| device.store(&x.array(2, 0), &values))))
}

fn scatter(call: &mut Call) -> Result {
    let (_, x, y) = (call.handle()?, call.object()?, call.object()?);
    require_fit(&x, &y)?;
    call.submit(move |device| {
        in_field!(x.ty(), T => {
            let (indices, values) = (x.load_majors(device, 0)?, device.load::<T>(&x.array(2, 0))?);
            device.scatter(&y.named("Y").first, &indices, &values)
        })
    })
}

fn axpby(call: &mut Call) -> Result {
    let (_, alpha, x, beta, y) = (call.handle()?, call.word(), call.object()?, call.word(), call.object()?);
    require_fit(&x, &y)?;
    let single = if x.ty().is_complex { Type::C32 } else { Type::F32 };
    let (ty, y) = (if x.ty().real() == Type::F64 { x.ty() } else { single }, y.named("Y").first);
    let (alpha, beta) = (call.scalar("alpha", ty, alpha)?, call.scalar("beta", ty, beta)?);
    call.submit(move |device| in_field!(ty, T => {
        let (alpha, beta) = (device.get::<T>(&alpha)?, device.get::<T>(&beta)?);
        device.check(&y)?;
        let mut dense = vec![T::ZERO; x.shape.0];
        x.load_majors(device, 0)?.into_iter().zip(device.load::<T>(&x.array(2, 0))?).for_each(|(index, value)| dense[index] += value);
        device.accumulate(&y, alpha, dense, beta)
    }))
}

fn dot(call: &mut Call) -> Result {
    let (_, transpose, x, y) = (call.handle()?, call.transpose()?, call.object()?, call.object()?);
    let (result, ty) = (call.word(), call.data_type()?);
    require_fit(&x, &y)?;
    let result = call.result("the result", ty, result, 1)?;
    call.submit(move |device| in_field!(ty, T => {
        let pairs = device.load::<T>(&x.array(2, 0))?.into_iter().zip(gathered::<T>(device, &x, &y)?);
        device.set(&result, &[pairs.fold(T::ZERO, |sum, (x, y)| sum + x.conjugate_if(transpose == Transpose::Conjugate) * y)])
    }))
}
