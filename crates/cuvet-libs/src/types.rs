//! The element types, and their conversion to and from `f64`.

use std::fmt;

use cuvet_ir::float::{Clamp, Format, Mode};

/// A `cudaDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    part: Part,
    pub(crate) is_complex: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Float(Format),
    I8,
    U8,
    I32,
    I64,
}

/// Each with its number and its name.
const TYPES: [(u32, &str, Type); 15] = [
    (0, "R_32F", Type::F32),
    (1, "R_64F", Type::F64),
    (2, "R_16F", Type::F16),
    (3, "R_8I", Type::I8),
    (4, "C_32F", Type::C32),
    (5, "C_64F", Type::C64),
    (6, "C_16F", Type::F16.complex()),
    (7, "C_8I", Type::I8.complex()),
    (8, "R_8U", Type::U8),
    (10, "R_32I", Type::I32),
    (14, "R_16BF", Type::BF16),
    (15, "C_16BF", Type::BF16.complex()),
    (24, "R_64I", Type::I64),
    (28, "R_8F_E4M3", Type::E4M3),
    (29, "R_8F_E5M2", Type::E5M2),
];

impl Type {
    pub(crate) const E4M3: Self = Self::of(Part::Float(Format::E4m3));
    pub(crate) const E5M2: Self = Self::of(Part::Float(Format::E5m2));
    pub(crate) const F16: Self = Self::of(Part::Float(Format::F16));
    pub(crate) const BF16: Self = Self::of(Part::Float(Format::Bf16));
    pub(crate) const F32: Self = Self::of(Part::Float(Format::F32));
    pub(crate) const F64: Self = Self::of(Part::Float(Format::F64));
    pub(crate) const C32: Self = Self::F32.complex();
    pub(crate) const C64: Self = Self::F64.complex();
    pub(crate) const I8: Self = Self::of(Part::I8);
    pub(crate) const U8: Self = Self::of(Part::U8);
    pub(crate) const I32: Self = Self::of(Part::I32);
    pub(crate) const I64: Self = Self::of(Part::I64);

    const fn of(part: Part) -> Self {
        Self { part, is_complex: false }
    }

    pub(crate) const fn complex(self) -> Self {
        Self { is_complex: true, ..self }
    }

    pub(crate) fn real(self) -> Self {
        Self::of(self.part)
    }

    pub(crate) fn numbered(code: u32) -> Option<Self> {
        TYPES.iter().find(|row| row.0 == code).map(|row| row.2)
    }

    fn row(self) -> (u32, &'static str, Type) {
        TYPES.into_iter().find(|row| row.2 == self).unwrap_or((u32::MAX, "?", self))
    }

    pub(crate) fn code(self) -> u32 {
        self.row().0
    }

    pub(crate) fn is_fp8(self) -> bool {
        self == Self::E4M3 || self == Self::E5M2
    }

    pub(crate) fn bytes(self) -> usize {
        let part = match self.part {
            Part::Float(format) => format.bits() as usize / 8,
            Part::I8 | Part::U8 => 1,
            Part::I32 => 4,
            Part::I64 => 8,
        };
        part << usize::from(self.is_complex)
    }

    /// A complex element gives two numbers.
    pub(crate) fn decode(self, bytes: &[u8]) -> Vec<f64> {
        fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|&part| value(part)).collect()
        }
        match self.part {
            Part::Float(Format::F64) => each(bytes, f64::from_le_bytes),
            Part::Float(Format::F32) => each(bytes, |part| f32::from_le_bytes(part).into()),
            Part::Float(format) if format.bits() == 16 => {
                each(bytes, |part| format.value(u16::from_le_bytes(part).into()))
            }
            Part::Float(format) => each(bytes, |[byte]| format.value(byte.into())),
            Part::I8 => each(bytes, |[byte]| (byte as i8).into()),
            Part::U8 => each(bytes, |[byte]| byte.into()),
            Part::I32 => each(bytes, |part| i32::from_le_bytes(part).into()),
            Part::I64 => each(bytes, |part| i64::from_le_bytes(part) as f64),
        }
    }

    /// Rounds to nearest. The 8-bit types saturate and 32-bit integers wrap. There is one NaN, since processors differ
    /// in which payload they pass on.
    pub(crate) fn encode(self, parts: &[f64]) -> Vec<u8> {
        fn each<const N: usize>(parts: &[f64], bytes: impl Fn(f64) -> [u8; N]) -> Vec<u8> {
            parts.iter().map(|&part| bytes(part)).collect::<Vec<_>>().into_flattened()
        }
        const SINGLE_NAN: f32 = f32::from_bits(Format::F32.nan() as u32);
        match self.part {
            Part::Float(Format::F64) => each(parts, |x| if x.is_nan() { f64::NAN } else { x }.to_le_bytes()),
            Part::Float(Format::F32) => each(parts, |x| if x.is_nan() { SINGLE_NAN } else { x as f32 }.to_le_bytes()),
            Part::Float(format) if format.bits() == 16 => {
                each(parts, |x| (format.round(x, Mode::NEAREST) as u16).to_le_bytes())
            }
            Part::Float(format) => {
                each(parts, |x| [format.round(x, Mode { clamp: Clamp::Finite, ..Mode::NEAREST }) as u8])
            }
            Part::I8 => each(parts, |x| [x.round_ties_even() as i8 as u8]),
            Part::U8 => each(parts, |x| [x as u8]),
            Part::I32 => each(parts, |x| (x.round_ties_even() as i64 as i32).to_le_bytes()),
            Part::I64 => each(parts, |x| (x as i64).to_le_bytes()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA_{}", self.row().1)
    }
}
