//! The types of values, and the values at which compilers tend to slip.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bool,
    Integer {
        bits: u8,
        is_signed: bool,
    },
    /// `lanes` of them side by side.
    Float {
        exponent: u8,
        fraction: u8,
        lanes: u8,
    },
}

impl Kind {
    /// As PTX names its types.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let float = |exponent, fraction, lanes| Self::Float { exponent, fraction, lanes };
        Some(match name {
            "pred" => Self::Bool,
            "f16" => float(5, 10, 1),
            "f16x2" => float(5, 10, 2),
            "bf16" => float(8, 7, 1),
            "bf16x2" => float(8, 7, 2),
            "f32" => float(8, 23, 1),
            "f64" => float(11, 52, 1),
            _ => {
                let bits = name.strip_prefix(['s', 'u', 'b'])?.parse().ok()?;
                Self::Integer { bits, is_signed: name.starts_with('s') }
            }
        })
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Bool => "pred".into(),
            Self::Integer { bits, is_signed } => format!("{}{bits}", if is_signed { 's' } else { 'u' }),
            Self::Float { exponent, fraction, lanes } => {
                let (brain, pair) = (if fraction == 7 { "b" } else { "" }, if lanes == 2 { "x2" } else { "" });
                format!("{brain}f{}{pair}", 1 + exponent + fraction)
            }
        }
    }

    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Integer { bits, .. } => usize::from(bits / 8),
            Self::Float { exponent, fraction, lanes } => usize::from((1 + exponent + fraction) / 8 * lanes),
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float { .. })
    }

    pub(crate) fn truncate(self, bits: u64) -> u64 {
        if self == Self::Bool { bits & 1 } else { bits & (u64::MAX >> (64 - 8 * self.bytes())) }
    }

    pub(crate) fn sign_extend(self, bits: u64) -> i64 {
        let spare = 64 - 8 * self.bytes();
        (bits << spare) as i64 >> spare
    }

    /// Mostly a value at an edge of some range.
    pub(crate) fn draw(self, rng: &mut Rng) -> u64 {
        self.truncate(match self {
            Self::Bool => rng.u64(..),
            Self::Integer { bits: 32, .. } if rng.u8(..12) == 0 => integer(rng, 16) << 16 | integer(rng, 16) & 0xffff,
            Self::Integer { bits: 64, .. } if rng.u8(..6) == 0 => integer(rng, 32) << 32 | integer(rng, 32) << 32 >> 32,
            Self::Integer { bits, .. } => integer(rng, bits.into()),
            Self::Float { exponent, fraction, lanes } => (0..lanes)
                .map(|lane| float(rng, exponent.into(), fraction.into()) << (16 * lane))
                .fold(0, |all, lane| all | lane),
        })
    }
}

fn integer(rng: &mut Rng, bits: u32) -> u64 {
    let nearby = rng.i64(-1..=1) as u64;
    let value = match rng.u8(..16) {
        0 | 1 => 0,
        2 => return u64::MAX,
        3 | 4 => rng.u64(1..5),
        5 | 6 => rng.u64(..u64::from(bits) + 4),
        7 => rng.u64(..300),
        8 => return (1u64 << (bits - 1)).wrapping_add(nearby),
        9 => (1u64 << (rng.u32(1..=bits / 8) * 8 - rng.u32(0..2)).min(63)).wrapping_add(nearby),
        10 => 1 << rng.u32(..bits),
        11 => (1u64 << rng.u32(..bits)).wrapping_add(nearby),
        12 => (u64::MAX >> rng.u32(64 - bits..64)) << rng.u32(..bits),
        13 => rng.u64(..) >> rng.u32(64 - bits..64),
        _ => rng.u64(..),
    };
    if rng.u8(..4) == 0 { value.wrapping_neg() } else { value }
}

fn float(rng: &mut Rng, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let (top, full) = ((1u64 << exponent_bits) - 1, (1u64 << fraction_bits) - 1);
    let bias = top / 2;
    let exponent = match rng.u8(..16) {
        0..3 => 0,
        3 => top,
        4 => [1, top - 1][rng.usize(..2)],
        5..8 => bias,
        8..12 => bias + rng.u64(..6) - 2,
        12 | 13 => (bias + [7, 8, 15, 16, 23, 24, 31, 32, 52, 63, 64][rng.usize(..11)] - rng.u64(..2)).min(top - 1),
        _ => rng.u64(..top),
    };
    let fraction = match rng.u8(..8) {
        0..4 => 0,
        4 => [1, full][rng.usize(..2)],
        5 => rng.u64(..8) << (fraction_bits - 3),
        _ => rng.u64(..=full),
    };
    // A signalling NaN is left out, since what becomes of one is not specified.
    let quiet = u64::from(exponent == top && fraction != 0) << (fraction_bits - 1);
    (u64::from(rng.u8(..3) == 0) << exponent_bits | exponent) << fraction_bits | fraction | quiet
}
