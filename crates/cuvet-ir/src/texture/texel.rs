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

    /// The border colour is first cut to the texels' format. `None` for sRGB, whose encoder is not modelled.
    pub(super) fn border(self, colour: u32) -> Option<u32> {
        let value = f64::from(f32::from_bits(colour));
        let stored = match self {
            Channel::Normalized { bits, signed } => {
                // It is truncated to four more bits than the format has, and a tie then goes toward zero.
                let unit = f64::from(1 << (bits + 4 - u8::from(signed)));
                let cut = (value.clamp(if signed { -1.0 } else { 0.0 }, 1.0) * unit).trunc() / unit;
                (cut.abs() * f64::from(filter::largest(bits, signed)) - 0.5).ceil().copysign(cut) as i32 as u32
            }
            Channel::Srgb => return None,
            Channel::Float(Format::F16) if value.is_nan() => colour >> 16 & 0x8000 | 0x7e00 | colour >> 13 & 0x3ff,
            Channel::Float(Format::F16) => Format::F16.round(value, Mode::rounding(Rounding::Zero)),
            _ => colour,
        };
        Some(self.decode(stored))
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
