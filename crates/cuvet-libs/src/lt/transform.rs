//! `C = alpha op(A) + beta op(B)`, between any types and orders.

use super::descriptors::{Descriptor, Kind, matrices, transform as attribute};
use crate::prelude::*;

pub(super) fn transform(call: &mut Call) -> Result {
    let (_, [operation, alpha, a, a_layout, beta, b, b_layout, c, c_layout, stream]) = (call.handle()?, call.words());
    let operation = Descriptor::find(call, operation, Kind::Transform)?;
    let (mode, ty) = (operation.get(attribute::POINTER_MODE), operation.data_type(attribute::SCALE_TYPE)?);
    if mode > 1 {
        return Err(Error::Unserved("vectors of scales".into()));
    }
    (call.stream, call.has_scalars_on_device) = (stream, mode == 1);
    let ((c, count), mut terms) = (matrices(call, "C", c, c_layout)?, Vec::new());
    let (rows, columns) = c.first.shape();
    for (names, factor, pointer, layout, transpose) in [
        (["alpha", "A"], alpha, a, a_layout, attribute::TRANSPOSE_A),
        (["beta", "B"], beta, b, b_layout, attribute::TRANSPOSE_B),
    ] {
        if factor != 0 && layout != 0 {
            let ((input, _), transpose) = (matrices(call, names[1], pointer, layout)?, operation.transpose(transpose)?);
            let fits = transpose.turn(input.first.shape()) == (rows, columns);
            require!(fits, InvalidValue, "C is {rows} x {columns}, and op({}) is not", names[1]);
            terms.push((call.scalar(names[0], ty, factor)?, input, transpose));
        }
    }
    call.submit(move |device| in_field!(c.first.ty, T => {
        (0..count).try_for_each(|index| {
            let c = device.entry(&c, index)?;
            device.check(&c)?;
            let mut sum = Matrix::<T>::zeros(rows, columns);
            for (factor, input, transpose) in &terms {
                let factor = device.get::<T>(factor)?;
                if factor != T::ZERO {
                    let term = device.entry(input, index).and_then(|input| device.load_matrix::<T>(&input))?;
                    sum.values.iter_mut().zip(term.transposed(*transpose).values).for_each(|(sum, value)| *sum += factor * value);
                }
            }
            device.store_matrix(&c, &sum)
        })
    }))
}
