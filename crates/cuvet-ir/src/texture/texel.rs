//! What a channel's bits mean.

use super::filter::{self, Square};
use super::{ChannelKind, Texture, srgb};
use crate::float::{Format, Mode, Rounding};

#[derive(Clone, Copy)]
pub(super) enum Channel {
    Absent,
    Integer { bits: u8, signed: bool },
    Normalized { bits: u8, signed: bool },
    Srgb,
    Float(Format),
}

impl Channel {
    pub(super) fn of(texture: &Texture, index: usize) -> Channel {
        let (bits, signed) = (texture.format.bits, texture.format.kind == ChannelKind::Signed);
        match texture.format.kind {
            _ if index >= texture.format.channels.into() => Channel::Absent,
            ChannelKind::Float => Channel::Float(if bits == 16 { Format::F16 } else { Format::F32 }),
            _ if !texture.sampler.normalized_values => Channel::Integer { bits, signed },
            ChannelKind::Unsigned if texture.sampler.srgb && bits == 8 && index < 3 => Channel::Srgb,
            _ => Channel::Normalized { bits, signed },
        }
    }

    /// From the low bits of `stored` to what the filter takes: an extended integer or an `f32`.
    pub(super) fn decode(self, stored: u32) -> u32 {
        match self {
            Channel::Absent => 0,
            Channel::Integer { bits, signed } | Channel::Normalized { bits, signed } => {
                let top = stored << (32 - bits);
                if signed { (top as i32 >> (32 - bits)) as u32 } else { top >> (32 - bits) }
            }
            Channel::Srgb => u32::from(srgb::LINEAR[stored as usize & 0xff]) << 16,
            Channel::Float(format) => filter::widen(format, stored & u32::MAX >> (32 - format.bits())),
        }
    }

    /// The border colour is first cut to the texels' format.
    pub(super) fn border(self, colour: u32) -> u32 {
        let value = f32::from_bits(colour);
        let quantized = |bits: u8, signed: bool| {
            let scaled = value.clamp(if signed { -1.0 } else { 0.0 }, 1.0) * filter::largest(bits, signed);
            scaled.round_ties_even() as i32 as u32
        };
        self.decode(match self {
            Channel::Normalized { bits, signed } => quantized(bits, signed),
            Channel::Srgb => quantized(8, false),
            Channel::Float(Format::F16) => Format::F16.round(value.into(), Mode::rounding(Rounding::Zero)),
            _ => colour,
        })
    }

    /// The result of reading one decoded value.
    pub(super) fn unfiltered(self, value: u32) -> u32 {
        match self {
            Channel::Normalized { bits, signed } => filter::fraction(value as i32, bits, signed),
            _ => value,
        }
    }

    /// `None` for integers, which cannot be filtered, and for sRGB, whose filter is not modelled.
    pub(super) fn filtered(self, squares: &[Square]) -> Option<u32> {
        match self {
            Channel::Absent => Some(0),
            Channel::Integer { .. } | Channel::Srgb => None,
            Channel::Normalized { bits, signed } => Some(filter::normalized(squares, bits, signed)),
            Channel::Float(format) => Some(filter::floats(squares, format)),
        }
    }
}
