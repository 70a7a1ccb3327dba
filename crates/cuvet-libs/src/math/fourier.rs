//! The discrete Fourier transform of any length, in `n log n` steps.
//!
//! It is Cooley and Tukey's recursion over the small factors of the length, and Bluestein's convolution for a length
//! with a large one. The roots of unity come from `libm`, so they are the same on every machine.

use std::f64::consts::FRAC_PI_2;

use super::{Complex, Field};

const LARGEST_RADIX: usize = 61;

/// `exp(-2πik / n)`, exact at the multiples of a right angle.
fn root(k: usize, n: usize) -> Complex {
    let (quadrant, rest) = (4 * k / n, 4 * k % n);
    let (sine, cosine) = libm::sincos(FRAC_PI_2 * rest.min(n - rest) as f64 / n as f64);
    let (sine, cosine) = if 2 * rest > n { (cosine, sine) } else { (sine, cosine) };
    let [re, im] = [[cosine, -sine], [-sine, -cosine], [-cosine, sine], [sine, cosine]][quadrant % 4];
    Complex::new(re, im)
}

pub(crate) enum Transform {
    Factored {
        radices: Vec<usize>,
        roots: Vec<Complex>,
    },
    /// `filter` is the transform of the conjugate chirp, divided by its length.
    Convolved {
        chirp: Vec<Complex>,
        filter: Vec<Complex>,
        inner: Box<Transform>,
    },
}

impl Transform {
    pub(crate) fn new(n: usize) -> Self {
        let (mut radices, mut rest) = (Vec::new(), n);
        while let Some(radix) = (2..=LARGEST_RADIX).find(|&radix| rest.is_multiple_of(radix)) {
            radices.push(radix);
            rest /= radix;
        }
        if rest == 1 {
            return Self::Factored { radices, roots: (0..n).map(|k| root(k, n)).collect() };
        }
        let length = (2 * n).next_power_of_two();
        let chirp: Vec<_> = (0..n as u128).map(|k| root((k * k % (2 * n as u128)) as usize, 2 * n)).collect();
        let tap = |k: usize| chirp.get(k.min(length - k)).map_or(Complex::ZERO, |value| value.conj() / length as f64);
        let inner = Box::new(Self::new(length));
        Self::Convolved { filter: inner.forward(&(0..length).map(tap).collect::<Vec<_>>()), chirp, inner }
    }

    /// With no normalization, either way.
    pub(crate) fn apply(&self, mut input: Vec<Complex>, is_inverse: bool) -> Vec<Complex> {
        input.iter_mut().for_each(|value| *value = value.conjugate_if(is_inverse));
        self.forward(&input).into_iter().map(|value| value.conjugate_if(is_inverse)).collect()
    }

    fn forward(&self, input: &[Complex]) -> Vec<Complex> {
        let times = |a: &[Complex], b: &[Complex]| a.iter().zip(b).map(|(a, b)| a * b).collect::<Vec<_>>();
        match self {
            Self::Factored { radices, roots } => {
                let mut output = vec![Complex::ZERO; input.len()];
                combine(radices, roots, input, 1, &mut output);
                output
            }
            Self::Convolved { chirp, filter, inner } => {
                let mut padded = times(input, chirp);
                padded.resize(filter.len(), Complex::ZERO);
                times(&inner.apply(times(&inner.forward(&padded), filter), true), chirp)
            }
        }
    }
}

/// Transforms every `stride`th element of `input`.
fn combine(radices: &[usize], roots: &[Complex], input: &[Complex], stride: usize, output: &mut [Complex]) {
    let Some((&radix, rest)) = radices.split_first() else { return output[0] = input[0] };
    let part = output.len() / radix;
    for (index, output) in output.chunks_mut(part).enumerate() {
        combine(rest, roots, &input[index * stride..], stride * radix, output);
    }
    if radix == 2 {
        let (evens, odds) = output.split_at_mut(part);
        for ((even, odd), root) in evens.iter_mut().zip(odds).zip(roots.iter().step_by(stride)) {
            (*even, *odd) = (*even + *odd * root, *even - *odd * root);
        }
        return;
    }
    let mut terms = Vec::with_capacity(radix);
    for k in 0..part {
        terms.clear();
        terms.extend((0..radix).map(|j| output[j * part + k] * roots[j * k * stride]));
        for i in 0..radix {
            output[i * part + k] =
                terms.iter().enumerate().map(|(j, term)| term * roots[i * j % radix * part * stride]).sum();
        }
    }
}

/// Transforms along one axis of an array in which that has `length` elements, `stride` apart.
pub(crate) fn along(values: &mut [Complex], length: usize, stride: usize, is_inverse: bool) {
    let transform = Transform::new(length);
    for slab in values.chunks_mut(length * stride) {
        for first in 0..stride {
            let line = transform.apply(slab[first..].iter().step_by(stride).copied().collect(), is_inverse);
            slab[first..].iter_mut().step_by(stride).zip(line).for_each(|(to, value)| *to = value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_length_agrees_with_the_definition() {
        for n in (1..70).chain([128, 134, 210, 257]) {
            let input: Vec<_> = (0..n).map(|j| Complex::new((j * j % 7) as f64, (j % 5) as f64 - 2.0)).collect();
            for (k, found) in Transform::new(n).forward(&input).into_iter().enumerate() {
                let angle = |j: usize| -std::f64::consts::TAU * (j * k % n) as f64 / n as f64;
                let terms = input.iter().enumerate().map(|(j, x)| x * Complex::new(angle(j).cos(), angle(j).sin()));
                assert!((found - terms.sum::<Complex>()).sum_of_parts() < 1e-10, "bin {k} of {n}");
            }
        }
    }
}
