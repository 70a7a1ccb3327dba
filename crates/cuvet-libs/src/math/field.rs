//! The two kinds of number in which everything is computed.

use std::ops::{AddAssign, Div, Mul, Neg, Sub, SubAssign};

use super::{Matrix, product};
use crate::types::Type;

pub(crate) type Complex = num_complex::Complex<f64>;

pub(crate) trait Field:
    Copy
    + PartialEq
    + From<f64>
    + std::ops::Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + std::iter::Sum
{
    const ZERO: Self;
    const ONE: Self;

    fn re(self) -> f64;
    fn im(self) -> f64;
    fn conjugate(self) -> Self;
    /// Applies `change` to the real and the imaginary part.
    fn map_parts(self, change: impl Fn(f64) -> f64) -> Self;
    fn decode(ty: Type, bytes: &[u8]) -> Vec<Self>;
    fn encode(ty: Type, values: &[Self]) -> Vec<u8>;
    fn product(a: &Matrix<Self>, b: &Matrix<Self>, threads: usize) -> Matrix<Self>;

    fn conjugate_if(self, is_wanted: bool) -> Self {
        if is_wanted { self.conjugate() } else { self }
    }

    /// What BLAS takes for the magnitude where it only compares or adds.
    fn sum_of_parts(self) -> f64 {
        self.re().abs() + self.im().abs()
    }

    /// The Euclidean norm, with no overflow on the way.
    fn norm_of(values: &[Self]) -> f64 {
        let parts = || values.iter().flat_map(|value| [value.re(), value.im()]);
        // A power of two scales exactly.
        let exponent = libm::frexp(parts().fold(0.0, |most, part| part.abs().max(most))).1.clamp(-1000, 1000);
        let scale = libm::ldexp(1.0, -exponent);
        parts().fold(0.0, |sum, part| sum + (part * scale) * (part * scale)).sqrt() / scale
    }
}

impl Field for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    fn re(self) -> f64 {
        self
    }

    fn im(self) -> f64 {
        0.0
    }

    fn conjugate(self) -> Self {
        self
    }

    fn map_parts(self, change: impl Fn(f64) -> f64) -> Self {
        change(self)
    }

    fn decode(ty: Type, bytes: &[u8]) -> Vec<Self> {
        let parts = ty.decode(bytes);
        if ty.is_complex { parts.into_iter().step_by(2).collect() } else { parts }
    }

    fn encode(ty: Type, values: &[Self]) -> Vec<u8> {
        match ty.is_complex {
            true => ty.encode(&values.iter().flat_map(|&value| [value, 0.0]).collect::<Vec<_>>()),
            false => ty.encode(values),
        }
    }

    fn product(a: &Matrix<Self>, b: &Matrix<Self>, threads: usize) -> Matrix<Self> {
        product::multiply(a, b, threads)
    }
}

impl Field for Complex {
    const ZERO: Self = Self::new(0.0, 0.0);
    const ONE: Self = Self::new(1.0, 0.0);

    fn re(self) -> f64 {
        self.re
    }

    fn im(self) -> f64 {
        self.im
    }

    fn conjugate(self) -> Self {
        self.conj()
    }

    fn map_parts(self, change: impl Fn(f64) -> f64) -> Self {
        Self::new(change(self.re), change(self.im))
    }

    fn decode(ty: Type, bytes: &[u8]) -> Vec<Self> {
        let parts = ty.decode(bytes);
        match ty.is_complex {
            true => parts.as_chunks().0.iter().map(|&[re, im]| Self::new(re, im)).collect(),
            false => parts.into_iter().map(Self::from).collect(),
        }
    }

    fn encode(ty: Type, values: &[Self]) -> Vec<u8> {
        let parts = values.iter().flat_map(|value| [value.re, value.im]);
        ty.encode(&parts.step_by(if ty.is_complex { 1 } else { 2 }).collect::<Vec<_>>())
    }

    fn product(a: &Matrix<Self>, b: &Matrix<Self>, threads: usize) -> Matrix<Self> {
        let [[a_re, a_im], [b_re, b_im]] = [a, b].map(|matrix| [matrix.map(Self::re), matrix.map(Self::im)]);
        let pairs = [(&a_re, &b_re), (&a_im, &b_im), (&a_re, &b_im), (&a_im, &b_re)];
        let [rr, ii, ri, ir] = pairs.map(|(a, b)| product::multiply(a, b, threads));
        Matrix::from_fn(a.rows, b.columns, |at| Self::new(rr[at] - ii[at], ri[at] + ir[at]))
    }
}

/// Evaluates the body with `$field` as the [`Field`] that holds the element type.
macro_rules! in_field {
    ($ty:expr, $field:ident => $body:expr) => {
        if $ty.is_complex {
            type $field = $crate::math::Complex;
            $body
        } else {
            type $field = f64;
            $body
        }
    };
}

pub(crate) use in_field;
