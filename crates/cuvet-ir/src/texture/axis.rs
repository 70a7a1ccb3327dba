//! From a coordinate to the texels that it reaches along one axis.

use super::AddressMode;

/// Weights are in 256ths.
pub(super) const WEIGHT_BITS: u32 = 8;
pub(super) const WHOLE: u32 = 1 << WEIGHT_BITS;

#[derive(Clone, Copy)]
pub(super) struct TexelAxis {
    pub(super) size: u32,
    pub(super) mode: AddressMode,
    /// If coordinates are normalised, how many fraction bits they are cut to before they are scaled.
    pub(super) normalized_bits: Option<u32>,
}

/// Two neighbouring texels, `None` in the border, and the weight of the second.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) texels: [Option<u32>; 2],
    pub(super) weight: u32,
}

impl Span {
    pub(super) fn at(texel: u32) -> Span {
        Span { texels: [Some(texel); 2], weight: 0 }
    }
}

/// The precision grows with the texture.
pub(super) fn normalized_bits(size: u32) -> u32 {
    match size {
        ..=8192 => 21,
        8193..=65536 => 22,
        _ => 23,
    }
}

impl TexelAxis {
    /// In halves of a weight's unit, rounded down.
    fn position(self, coordinate: f64) -> i64 {
        let fixed = |bits: u32| (coordinate.clamp(-2f64.powi(30), 2f64.powi(30)) * f64::from(1 << bits)).floor() as i64;
        match self.normalized_bits {
            Some(bits) => ((i128::from(fixed(bits)) * i128::from(self.size)) >> (bits - WEIGHT_BITS - 1)) as i64,
            None => fixed(WEIGHT_BITS + 1),
        }
    }

    fn mode(self) -> AddressMode {
        let repeats = matches!(self.mode, AddressMode::Wrap | AddressMode::Mirror);
        if repeats && self.normalized_bits.is_none() { AddressMode::Clamp } else { self.mode }
    }

    fn texel(self, index: i64) -> Option<u32> {
        let size = i64::from(self.size.max(1));
        let texel = match self.mode() {
            AddressMode::Wrap => index.rem_euclid(size),
            AddressMode::Clamp => index.clamp(0, size - 1),
            AddressMode::Mirror => index.rem_euclid(2 * size).min((!index).rem_euclid(2 * size)),
            AddressMode::Border => index,
        };
        (0..size).contains(&texel).then_some(texel as u32)
    }

    pub(super) fn nearest(self, coordinate: f64) -> Span {
        Span { texels: [self.texel(self.position(coordinate) >> (WEIGHT_BITS + 1)); 2], weight: 0 }
    }

    pub(super) fn between(self, coordinate: f64) -> Span {
        let position = ((self.position(coordinate) + 1) >> 1) - i64::from(WHOLE / 2);
        let first = position >> WEIGHT_BITS;
        let texels = [first, first + 1].map(|index| self.texel(index));
        let is_clamped = self.mode() == AddressMode::Clamp && texels[0] == texels[1];
        Span { texels, weight: if is_clamped { 0 } else { position as u32 % WHOLE } }
    }
}
