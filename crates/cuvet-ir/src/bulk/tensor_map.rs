//! The 128 bytes of a `CUtensorMap`, laid out as on sm_90, because ptxas turns `tensormap.replace` into plain stores.

use std::array::from_fn;

use super::GRANULE;
use crate::float::{Extremum, Format, Mode};
use crate::pure::{AtomicOp, HalfOp, Sign, SingleOp};
use crate::{AtomicAction, Pure};

/// In the order of `tensormap.replace.elemtype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementType {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F32Ftz,
    F64,
    Bf16,
    Tf32,
    Tf32Ftz,
}

impl ElementType {
    pub const ALL: [Self; 13] = {
        use ElementType::*;
        [U8, U16, U32, S32, U64, S64, F16, F32, F32Ftz, F64, Bf16, Tf32, Tf32Ftz]
    };

    pub fn bytes(self) -> u32 {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::U64 | Self::S64 | Self::F64 => 8,
            _ => 4,
        }
    }

    pub fn is_float(self) -> bool {
        self as u8 >= Self::F16 as u8
    }

    /// The values of [`Field::ELEMENT`] and [`Field::TF32`].
    pub fn fields(self) -> [u32; 2] {
        match self {
            Self::Tf32 => [Self::F32 as u32, 1],
            Self::Tf32Ftz => [Self::F32Ftz as u32, 1],
            _ => [self as u32, 0],
        }
    }

    /// `None` if the hardware has no such reduction.
    pub fn update(self, action: AtomicAction) -> Option<Pure> {
        use AtomicAction::{Add, Max, Min};
        let half = if self == Self::F16 { Format::F16 } else { Format::Bf16 };
        match (self, action) {
            (Self::U32, _) => action.on_integer(Sign::Unsigned, 1),
            (Self::S32, _) => action.on_integer(Sign::Signed, 1),
            (Self::U64, _) => action.on_integer(Sign::Unsigned, 2),
            (Self::S64, Min | Max) => action.on_integer(Sign::Signed, 2),
            (Self::F16 | Self::Bf16, Add) => Some(HalfOp::Add(half, Mode::NEAREST).into()),
            (Self::F16 | Self::Bf16, Min | Max) => {
                Some(HalfOp::MinMax(half, Extremum { max: action == Max, ..Extremum::default() }).into())
            }
            (Self::F32 | Self::Tf32, Add) => Some(SingleOp::Add.into()),
            (Self::F32Ftz | Self::Tf32Ftz, Add) => Some(SingleOp::AddIn(Mode { flush: true, ..Mode::NEAREST }).into()),
            (Self::F64, Add) => Some(AtomicOp::AddDouble.into()),
            _ => None,
        }
    }
}

/// Some bits of one word of a map. A count is held less one, and a stride in units of 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub word: u32,
    pub shift: u32,
    pub bits: u32,
}

const fn field(word: u32, shift: u32, bits: u32) -> Field {
    Field { word, shift, bits }
}

impl Field {
    /// The low word, and the high one.
    pub const ADDRESS: [Field; 2] = [field(0, 0, 32), field(1, 0, 32)];
    const IM2COL: Field = field(2, 0, 1);
    pub const RANK: Field = field(2, 4, 3);
    pub const ELEMENT: Field = field(2, 7, 4);
    pub const INTERLEAVE: Field = field(2, 11, 2);
    pub const SWIZZLE: Field = field(2, 13, 2);
    pub const FILL: Field = field(2, 15, 1);
    pub const TF32: Field = field(2, 16, 1);
    const L2_PROMOTION: Field = field(2, 17, 2);
    const PIXELS: Field = field(15, 0, 10);

    /// The low word, and the high bits, of the stride of dimension `index + 1`.
    pub fn stride(index: u32) -> [Field; 2] {
        [field(3 + index, 0, 32), field(7, 4 * index, 4)]
    }

    pub fn size(dimension: u32) -> Field {
        field(8 + dimension, 0, 32)
    }

    pub fn step(dimension: u32) -> Field {
        field(13, 3 * dimension, 3)
    }

    pub fn box_size(dimension: u32) -> Field {
        if dimension == 0 { field(13, 24, 8) } else { field(14, 8 * (dimension - 1), 8) }
    }

    /// Of the lower corner of an im2col map, or of the upper.
    fn corner(upper: bool, rank: usize, index: usize) -> Field {
        let bits = TensorMap::offset_bits(rank);
        field(14, 16 * u32::from(upper) + bits * index as u32, bits)
    }

    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    pub element: ElementType,
    pub rank: usize,
    /// In elements. Those past the rank are 1, here and in `steps` and a box.
    pub sizes: [u64; Self::MAX_RANK],
    /// In bytes, from the second dimension on.
    pub strides: [u64; Self::MAX_RANK - 1],
    /// Takes every so many elements.
    pub steps: [u32; Self::MAX_RANK],
    pub traversal: Traversal,
    /// The values of the driver's enumerations.
    pub interleave: u32,
    pub swizzle: u32,
    pub l2_promotion: u32,
    pub fills_with_nan: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traversal {
    /// The size of the box.
    Tiled([u32; TensorMap::MAX_RANK]),
    /// The corners are offsets from an image's first and last pixel, and bound the pixels that a run goes through.
    Im2col { lower: [i32; 3], upper: [i32; 3], channels: u32, pixels: u32 },
}

impl TensorMap {
    pub const MAX_RANK: usize = 5;
    pub const WORDS: usize = 32;
    /// The first words, which are all that a copy depends on.
    pub const USED_WORDS: usize = 16;

    /// The width of each of an im2col map's corners, and of each offset of a copy.
    pub fn offset_bits(rank: usize) -> u32 {
        16 / rank.saturating_sub(2).max(1) as u32
    }

    /// The bytes of one row of the swizzle's pattern.
    pub fn swizzle_span(&self) -> u32 {
        GRANULE << self.swizzle
    }

    /// The size of a box, as the driver reckons it: it rounds down where the hardware rounds up.
    pub fn box_bytes(&self) -> u64 {
        let elements: u64 = match self.traversal {
            Traversal::Tiled(sizes) => {
                sizes.iter().zip(self.steps).map(|(size, step)| u64::from(size / step)).product()
            }
            Traversal::Im2col { channels, pixels, .. } => u64::from(channels) * u64::from(pixels),
        };
        elements * u64::from(self.element.bytes())
    }

    /// For a map that the driver accepts.
    pub fn encode(&self) -> [u32; Self::WORDS] {
        let mut words = [0; Self::WORDS];
        let mut set =
            |field: Field, value: u64| words[field.word as usize] |= (value as u32) << field.shift & field.mask();
        let wide = (0..).map(Field::stride).zip(self.strides.map(|stride| stride / u64::from(GRANULE)));
        for ([low, high], value) in wide.take(self.strides.len()).chain([(Field::ADDRESS, self.address)]) {
            set(low, value);
            set(high, value >> 32);
        }
        let [element, tf32] = self.element.fields();
        for (field, value) in [
            (Field::RANK, self.rank as u32 - 1),
            (Field::ELEMENT, element),
            (Field::TF32, tf32),
            (Field::INTERLEAVE, self.interleave),
            (Field::SWIZZLE, self.swizzle),
            (Field::FILL, self.fills_with_nan.into()),
            (Field::L2_PROMOTION, self.l2_promotion),
        ] {
            set(field, value.into());
        }
        for (dimension, (size, step)) in (0..).zip(self.sizes.into_iter().zip(self.steps)) {
            set(Field::size(dimension), size - 1);
            set(Field::step(dimension), (step - 1).into());
        }
        match self.traversal {
            Traversal::Tiled(sizes) => {
                (0..).zip(sizes).for_each(|(at, size)| set(Field::box_size(at), (size - 1).into()))
            }
            Traversal::Im2col { lower, upper, channels, pixels } => {
                set(Field::IM2COL, 1);
                set(Field::box_size(0), (channels - 1).into());
                set(Field::PIXELS, (pixels - 1).into());
                for index in 0..self.rank - 2 {
                    set(Field::corner(false, self.rank, index), lower[index] as u64);
                    set(Field::corner(true, self.rank, index), upper[index] as u64);
                }
            }
        }
        words[16] = self.box_bytes() as u32;
        words[18] = if self.swizzle == 0 { GRANULE } else { 8 * self.swizzle_span() };
        words
    }

    /// `None` if all is zero, or a field holds no value that a map can have.
    pub fn decode(words: &[u32; Self::USED_WORDS]) -> Option<Self> {
        let get = |field: Field| (words[field.word as usize] & field.mask()) >> field.shift;
        let wide = |[low, high]: [Field; 2]| u64::from(get(low)) | u64::from(get(high)) << 32;
        let (rank, is_im2col) = (get(Field::RANK) as usize + 1, get(Field::IM2COL) == 1);
        let (lowest, interleave) = (if is_im2col { 3 } else { 1 }, get(Field::INTERLEAVE));
        if *words == [0; _]
            || !(lowest..=Self::MAX_RANK).contains(&rank)
            || interleave > 2
            || interleave > 0 && rank < 3
        {
            return None;
        }
        let count =
            |field: fn(u32) -> Field, at: usize| if at < rank { u64::from(get(field(at as u32))) + 1 } else { 1 };
        let corner = |upper: bool, index: usize| {
            let field = Field::corner(upper, rank, index.min(rank - 3));
            (get(field) << (32 - field.bits)) as i32 >> (32 - field.bits)
        };
        let traversal = match is_im2col {
            false => Traversal::Tiled(from_fn(|at| count(Field::box_size, at) as u32)),
            true => Traversal::Im2col {
                lower: from_fn(|index| corner(false, index)),
                upper: from_fn(|index| corner(true, index)),
                channels: get(Field::box_size(0)) + 1,
                pixels: get(Field::PIXELS) + 1,
            },
        };
        let fields = [get(Field::ELEMENT), get(Field::TF32)];
        Some(TensorMap {
            address: wide(Field::ADDRESS),
            element: ElementType::ALL.into_iter().find(|element| element.fields() == fields)?,
            rank,
            sizes: from_fn(|at| count(Field::size, at)),
            strides: from_fn(|index| wide(Field::stride(index as u32)) * u64::from(GRANULE)),
            steps: from_fn(|at| count(Field::step, at) as u32),
            traversal,
            interleave,
            swizzle: get(Field::SWIZZLE),
            l2_promotion: get(Field::L2_PROMOTION),
            fills_with_nan: get(Field::FILL) == 1,
        })
    }
}
