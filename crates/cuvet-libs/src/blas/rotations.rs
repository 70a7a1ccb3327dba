//! Givens rotations.

use super::level1::{length, scalar_type, vector_pair};
use crate::math::Complex;
use crate::prelude::*;

functions! {
    Work {
        "?rot_v2 RotEx" for "S D C Z Cs Zd" => rotate,
        "?rotm_v2 RotmEx" for "S D" => rotate_modified,
        "?rotg_v2" for "S D C Z" => construct,
        "?rotmg_v2" for "S D" => construct_modified,
    }
}

/// Multiplies each pair of elements by a 2 x 2 matrix, which is given by rows.
fn transform<T: Field>(device: &mut Device, x: &Operand, y: &Operand, [a, b, c, d]: [T; 4]) -> Done {
    let pairs = device.load::<T>(x)?.into_iter().zip(device.load::<T>(y)?);
    let (new_x, new_y): (Vec<T>, Vec<T>) = pairs.map(|(x, y)| (a * x + b * y, c * x + d * y)).unzip();
    device.store(x, &new_x).and_then(|()| device.store(y, &new_y))
}

fn rotate(call: &mut Call) -> Result {
    let (x, y) = length(call).and_then(|n| vector_pair(call, n))?;
    let ([c, s], ty) = (call.words(), scalar_type(call)?);
    let (c, s) = (call.scalar("c", ty.real(), c)?, call.scalar("s", ty, s)?);
    call.submit(move |device| {
        in_field!(x.ty, T => {
            let (c, s) = (device.get::<T>(&c)?, device.get::<T>(&s)?);
            transform(device, &x, &y, [c, s, -s.conjugate(), c])
        })
    })
}

fn rotate_modified(call: &mut Call) -> Result {
    let (x, y) = length(call).and_then(|n| vector_pair(call, n))?;
    let (pointer, ty) = (call.word(), call.data_type()?);
    let part = |index: u64| call.scalar("param", ty, pointer.wrapping_add(index * ty.bytes() as u64));
    let [flag, h11, h21, h12, h22] = [part(0)?, part(1)?, part(2)?, part(3)?, part(4)?];
    call.submit(move |device| {
        // The elements that the flag implies need not be initialized.
        let matrix = match device.get::<f64>(&flag)? {
            -2.0 => return Ok(()),
            0.0 => [1.0, device.get(&h12)?, device.get(&h21)?, 1.0],
            flag if flag > 0.0 => [device.get(&h11)?, 1.0, -1.0, device.get(&h22)?],
            _ => [device.get(&h11)?, device.get(&h12)?, device.get(&h21)?, device.get(&h22)?],
        };
        transform(device, &x, &y, matrix)
    })
}

fn construct(call: &mut Call) -> Result {
    let (_, [a, b, c, s], ty) = (call.handle()?, call.words(), call.data_type()?);
    let inputs = [call.scalar("a", ty, a)?, call.scalar("b", ty, b)?];
    let outputs = [("a", ty, a), ("b", ty, b), ("c", ty.real(), c), ("s", ty, s)];
    let outputs = outputs.into_iter().map(|(name, ty, to)| call.result(name, ty, to, 1)).collect::<Result<Vec<_>>>()?;
    call.submit(move |device| {
        let (a, b) = (device.get::<Complex>(&inputs[0])?, device.get::<Complex>(&inputs[1])?);
        let values = if ty.is_complex { complex_rotation(a, b) } else { real_rotation(a.re, b.re).map(Complex::from) };
        outputs.iter().zip(values).try_for_each(|(output, value)| device.set(output, &[value]))
    })
}

/// Gives `r`, `z`, `c` and `s`, as BLAS defines them.
fn real_rotation(a: f64, b: f64) -> [f64; 4] {
    let r = libm::hypot(a, b).copysign(if a.abs() > b.abs() { a } else { b });
    match (a / r, b / r) {
        _ if r == 0.0 => [0.0, 0.0, 1.0, 0.0],
        (c, s) if a.abs() > b.abs() => [r, s, c, s],
        (c, s) => [r, if c == 0.0 { 1.0 } else { 1.0 / c }, c, s],
    }
}

/// Gives `r`, `b`, `c` and `s`.
fn complex_rotation(a: Complex, b: Complex) -> [Complex; 4] {
    match (Complex::norm_of(&[a]), Complex::norm_of(&[a, b])) {
        (0.0, _) => [b, b, 0.0.into(), 1.0.into()],
        (size, norm) => [a / size * norm, b, (size / norm).into(), a / size * b.conj() / norm],
    }
}

fn construct_modified(call: &mut Call) -> Result {
    let (_, [d1, d2, x, y, param], ty) = (call.handle()?, call.words(), call.data_type()?);
    let inputs = [("d1", d1), ("d2", d2), ("x1", x), ("y1", y)].map(|(name, at)| call.scalar(name, ty, at));
    let inputs = inputs.into_iter().collect::<Result<Vec<_>>>()?;
    let elements = (0..5).map(|index| ("param", param.wrapping_add(index * ty.bytes() as u64)));
    let outputs = [("d1", d1), ("d2", d2), ("x1", x)].into_iter().chain(elements);
    let outputs = outputs.map(|(name, to)| call.result(name, ty, to, 1)).collect::<Result<Vec<_>>>()?;
    call.submit(move |device| {
        let given = inputs.iter().map(|input| device.get(input)).collect::<Done<Vec<f64>>>()?;
        let (scalars, flag, matrix) = modified_rotation([given[0], given[1], given[2]], given[3]);
        // The elements that the flag implies are left alone.
        let is_stored = |index: usize| flag == -1.0 || flag == if index == 0 || index == 3 { 1.0 } else { 0.0 };
        let values = scalars
            .into_iter()
            .chain([flag])
            .map(Some)
            .chain((0..4).map(|index| is_stored(index).then_some(matrix[index])));
        outputs
            .iter()
            .zip(values)
            .try_for_each(|(output, value)| value.map_or(Ok(()), |value| device.set(output, &[value])))
    })
}

/// Gives the new `d1`, `d2` and `x1`, the flag, and the matrix by columns, as in Lawson et al. (1979).
fn modified_rotation([d1, d2, x]: [f64; 3], y: f64) -> ([f64; 3], f64, [f64; 4]) {
    const GAMMA: f64 = 4096.0;
    let (p1, p2) = (d1 * x, d2 * y);
    let is_first_larger = (p1 * x).abs() > (p2 * y).abs();
    let (mut scales, mut x, mut flag, mut matrix) = if d1 < 0.0 || (!is_first_larger && p2 * y < 0.0) {
        return ([0.0; 3], -1.0, [0.0; 4]);
    } else if p2 == 0.0 {
        return ([d1, d2, x], -2.0, [0.0; 4]);
    } else if is_first_larger {
        let u = 1.0 + p2 / p1 * (y / x);
        ([d1 / u, d2 / u], x * u, 0.0, [1.0, -y / x, p2 / p1, 1.0])
    } else {
        let u = 1.0 + p1 / p2 * (x / y);
        ([d2 / u, d1 / u], y * u, 1.0, [p1 / p2, -1.0, 1.0, x / y])
    };
    for (row, scale) in scales.iter_mut().enumerate() {
        while scale.is_normal() && (scale.abs() <= 1.0 / (GAMMA * GAMMA) || scale.abs() >= GAMMA * GAMMA) {
            let factor = if scale.abs() < 1.0 { 1.0 / GAMMA } else { GAMMA };
            (flag, *scale, matrix[row], matrix[row + 2]) =
                (-1.0, *scale / (factor * factor), matrix[row] * factor, matrix[row + 2] * factor);
            x *= if row == 0 { factor } else { 1.0 };
        }
    }
    ([scales[0], scales[1], x], flag, matrix)
}
