//! Picks the texels that a request reaches, and weighs them.

use std::array::from_fn;

use smallvec::SmallVec;

use super::axis::{Span, TexelAxis, WEIGHT_BITS, WHOLE, normalized_bits};
use super::filter::{self, Square};
use super::texel::Channel;
use super::{AddressMode, Level, Refusal, Request, Shape, Texels, Texture};
use crate::float::Format;

const FACES: u32 = 6;
/// Beyond this, coordinates gain precision at sizes that have not been measured.
const LARGEST_MODELLED_VOLUME: u32 = 2048;

type Texel = [u32; 4];
/// Four texels with their weights.
type Footprint = [Option<(u32, Texel)>; 4];

pub(super) struct Unit<'a, R> {
    pub(super) texture: &'a Texture,
    pub(super) read: R,
}

/// A NaN or a subnormal counts as zero.
fn coordinate(bits: u32) -> f64 {
    let value = f32::from_bits(Format::F32.flush_if(true, bits));
    if value.is_nan() { 0.0 } else { value.into() }
}

/// The face that a direction points at, and the normalised coordinates on it.
fn on_cube([x, y, z]: [f64; 3]) -> (u32, [f64; 3]) {
    let (face, across, down) = if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { (5, -x, -y) } else { (4, x, -y) }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { (3, x, -z) } else { (2, x, z) }
    } else if x < 0.0 {
        (1, z, -y)
    } else {
        (0, -z, -y)
    };
    (face, [(across + 1.0) / 2.0, (down + 1.0) / 2.0, 0.0])
}

impl<R: Texels> Unit<'_, R> {
    fn channels(&self) -> [Channel; 4] {
        from_fn(|index| Channel::of(self.texture, index))
    }

    /// Decoded; the border colour if it lies outside on any axis.
    fn texel(&mut self, level: &Level, position: [Option<u32>; 3]) -> Result<Texel, Refusal> {
        let (format, channels) = (self.texture.format, self.channels());
        let [Some(x), Some(y), Some(z)] = position else {
            let colour: [_; 4] = from_fn(|index| channels[index].border(self.texture.sampler.border[index]));
            let [Some(r), Some(g), Some(b), Some(a)] = colour else {
                return Err(Refusal::Unsupported("the border of an sRGB texture"));
            };
            return Ok([r, g, b, a]);
        };
        let address = level.address_of(u64::from(x) * u64::from(format.bytes()), y, z);
        let words = (self.read)(address, format.bytes()).ok_or(Refusal::Unreadable(address))?;
        Ok(from_fn(|index| {
            let first_bit = index * usize::from(format.bits);
            channels[index].decode(words[first_bit / 32] >> (first_bit % 32))
        }))
    }

    fn spans(&self, level: &Level, shape: Shape, request: Request<u32>, linear: bool) -> Result<[Span; 3], Refusal> {
        let sampler = &self.texture.sampler;
        let (mut coordinates, mut modes) = (request.coordinates.map(coordinate), sampler.address_modes);
        let mut slice = request.layer.min(level.size[2].saturating_sub(1));
        if shape == Shape::Cube {
            if sampler.seamless_cube && linear {
                return Err(Refusal::Unsupported("filtering across the faces of a seamless cubemap"));
            } else if sampler.seamless_cube {
                modes = [AddressMode::Clamp; 3];
            }
            let (face, on_face) = on_cube(coordinates);
            (slice, coordinates) =
                (request.layer.min((level.size[2] / FACES).saturating_sub(1)) * FACES + face, on_face);
        }
        let normalized = sampler.normalized_coordinates || shape == Shape::Cube || self.texture.levels.len() > 1;
        if normalized && shape == Shape::Volume && level.size.iter().any(|&size| size > LARGEST_MODELLED_VOLUME) {
            return Err(Refusal::Unsupported("normalised coordinates in a 3-D texture with a side over 2048"));
        }
        let span = |axis: usize| {
            let [width, height, depth] = self.texture.levels[0].size;
            let normalized_bits = normalized.then(|| normalized_bits(if axis < 2 { width.max(height) } else { depth }));
            let along = TexelAxis { size: level.size[axis], mode: modes[axis], normalized_bits };
            if linear { along.between(coordinates[axis]) } else { along.nearest(coordinates[axis]) }
        };
        Ok(match shape {
            Shape::Buffer | Shape::Line => [span(0), Span::at(0), Span::at(slice)],
            Shape::Plane | Shape::Cube => [span(0), span(1), Span::at(slice)],
            Shape::Volume => from_fn(span),
        })
    }

    /// The one or two levels that a level of detail reaches, with their weights.
    fn levels(&self, detail: u32) -> [(usize, u32); 2] {
        let sampler = &self.texture.sampler;
        let fixed = |value: f64| (value.clamp(-64.0, 64.0) * f64::from(WHOLE)) as i32;
        let [lowest, highest] = sampler.level_range.map(|limit| fixed(limit.into()));
        let biased = fixed(coordinate(detail)) + fixed(sampler.level_bias.into());
        let last = (self.texture.levels.len().saturating_sub(1) as u32) << WEIGHT_BITS;
        let detail = (biased.max(lowest).min(highest).max(0) as u32).min(last);
        let detail = if sampler.linear_between_levels { detail } else { (detail + WHOLE / 2) & !(WHOLE - 1) };
        let first = (detail >> WEIGHT_BITS) as usize;
        [(first, WHOLE - detail % WHOLE), (first + 1, detail % WHOLE)]
    }

    pub(super) fn sample(&mut self, shape: Shape, request: Request<u32>) -> Result<Texel, Refusal> {
        let (texture, channels) = (self.texture, self.channels());
        let filters = texture.sampler.linear || texture.sampler.linear_between_levels && texture.levels.len() > 1;
        let mut footprints: SmallVec<[Footprint; 2]> = SmallVec::new();
        for (level, level_weight) in self.levels(request.level).into_iter().filter(|&(_, weight)| weight != 0) {
            let Some(level) = texture.levels.get(level) else { continue };
            let [x, y, z] = self.spans(level, shape, request, texture.sampler.linear)?;
            if !filters {
                let texel = self.texel(level, [x, y, z].map(|span| span.texels[0]))?;
                return Ok(from_fn(|index| channels[index].unfiltered(texel[index])));
            } else if z.weight != 0 && level_weight != WHOLE {
                return Err(Refusal::Unsupported("linear filtering between the levels of a 3-D texture"));
            }
            let slices = z.texels.into_iter().zip([level_weight - z.weight, z.weight]);
            for (slice, total) in slices.filter(|&(_, total)| total != 0) {
                let mut footprint = [None; 4];
                for (corner, weight) in filter::weights(total, x.weight, y.weight).into_iter().enumerate() {
                    let Some(weight) = weight else { continue };
                    footprint[corner] =
                        Some((weight, self.texel(level, [x.texels[corner % 2], y.texels[corner / 2], slice])?));
                }
                footprints.push(footprint);
            }
        }
        let mut result = [0; 4];
        for (index, word) in result.iter_mut().enumerate() {
            let of_channel =
                |footprint: &Footprint| footprint.map(|corner| corner.map(|(weight, texel)| (weight, texel[index])));
            let squares: SmallVec<[Square; 2]> = footprints.iter().map(of_channel).collect();
            *word =
                channels[index].filtered(&squares).ok_or(Refusal::Unsupported("filtering integer or sRGB texels"))?;
        }
        Ok(result)
    }

    pub(super) fn gather(&mut self, shape: Shape, index: usize, request: Request<u32>) -> Result<Texel, Refusal> {
        let (channel, mut result) = (Channel::of(self.texture, index), [0; 4]);
        let Some(level) = self.texture.levels.first() else { return Ok(result) };
        let [x, y, z] = self.spans(level, shape, request, true)?;
        for (word, (column, row)) in result.iter_mut().zip([(0, 1), (1, 1), (1, 0), (0, 0)]) {
            let value = self.texel(level, [x.texels[column], y.texels[row], z.texels[0]])?[index];
            // It passes through the filter, which flushes subnormals and has one NaN.
            *word = channel.filtered(&[[Some((WHOLE, value)), None, None, None]]).unwrap_or(value);
        }
        Ok(result)
    }

    pub(super) fn fetch(&mut self, shape: Shape, request: Request<u32>) -> Result<Texel, Refusal> {
        let [x, y, z] = request.coordinates;
        let position = [x, y, if shape == Shape::Volume { z } else { request.layer }];
        let holds = |level: &&Level| position.iter().zip(level.size).all(|(&at, size)| at < size);
        let Some(level) = self.texture.levels.get(request.level as usize).filter(holds) else { return Ok([0; 4]) };
        let (texel, channels) = (self.texel(level, position.map(Some))?, self.channels());
        Ok(from_fn(|index| channels[index].unfiltered(texel[index])))
    }
}
