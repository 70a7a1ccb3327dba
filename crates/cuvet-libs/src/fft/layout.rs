//! What a plan transforms, and where its data lie.

use crate::device::require_room;
use crate::math::Complex;
use crate::math::fourier::{Transform, along};
use crate::prelude::*;

/// cuFFT's advanced data layout.
#[derive(Clone)]
pub(super) struct Embedding {
    pub(super) extents: Vec<i64>,
    pub(super) stride: i64,
    pub(super) distance: i64,
}

#[derive(Clone)]
pub(super) struct Problem {
    /// Of the transform, outermost first. Each is positive, and their product with the batch does not overflow.
    pub(super) sizes: Vec<usize>,
    pub(super) batch: usize,
    /// Of the input and the output, as are the embeddings.
    pub(super) types: [Type; 2],
    pub(super) embeddings: Option<[Embedding; 2]>,
}

impl Problem {
    fn last_size(&self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }

    /// The length of a complex row, of which a real transform keeps only half.
    fn bins(&self) -> usize {
        if self.types.iter().all(|ty| ty.is_complex) { self.last_size() } else { self.last_size() / 2 + 1 }
    }

    /// The rows of the input (0) or the output (1), along the last axis.
    fn rows(&self, side: usize, pointers: [u64; 2]) -> impl Iterator<Item = Operand> {
        let (ty, outer) = (self.types[side], &self.sizes[..self.sizes.len() - 1]);
        let (length, count) =
            (if ty.is_complex { self.bins() } else { self.last_size() }, outer.iter().product::<usize>());
        let Embedding { extents, stride, distance } =
            self.embeddings.as_ref().map(|both| both[side].clone()).unwrap_or_else(|| {
                // In place, a real row has room for its transform.
                let pitch = if pointers[0] == pointers[1] && !ty.is_complex { 2 * self.bins() } else { length };
                let extents = outer.iter().chain([&pitch]).map(|&size| size as i64).collect();
                Embedding { extents, stride: 1, distance: (count * pitch) as i64 }
            });
        let first = Operand::strided(["its input", "its output"][side], ty, pointers[side], length, stride);
        (0..self.batch * count).map(move |row| {
            let (mut rest, mut pitch, mut offset) = (row % count, i128::from(stride), 0_i128);
            for (&size, &inner) in outer.iter().zip(&extents[1..]).rev() {
                pitch = pitch.saturating_mul(inner.into());
                offset = offset.saturating_add(pitch.saturating_mul((rest % size) as i128));
                rest /= size;
            }
            first.nth(row / count, distance).shifted(offset)
        })
    }

    pub(super) fn run(&self, device: &mut Device, pointers: [u64; 2], is_inverse: bool) -> Done {
        let ([input, output], n, bins) = (self.types, self.last_size(), self.bins());
        self.rows(1, pointers).try_for_each(|row| device.check(&row))?;
        require_room(self.sizes.iter().product::<usize>() * self.batch)?;
        let (last, mut values) = (Transform::new(n), Vec::new());
        for row in self.rows(0, pointers) {
            let row = device.load::<Complex>(&row)?;
            values.extend(&if output.is_complex { last.apply(row, is_inverse) } else { row }[..bins]);
        }
        let mut stride = bins;
        for &size in self.sizes.iter().rev().skip(1) {
            along(&mut values, size, stride, is_inverse);
            stride *= size;
        }
        for (row, bins) in self.rows(1, pointers).zip(values.chunks(bins)) {
            let mirrored = || (0..n).map(|k| bins.get(k).copied().unwrap_or_else(|| bins[n - k].conj())).collect();
            let result =
                if input.is_complex && !output.is_complex { last.apply(mirrored(), true) } else { bins.to_vec() };
            // Adding zero takes the sign off a zero.
            device.store(&row, &result.into_iter().map(|value| value + Complex::ZERO).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
