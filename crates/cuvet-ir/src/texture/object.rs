//! What a texture or surface object stands for.

/// A surface is a texture whose sampler is never used.
#[derive(Clone, Debug, PartialEq)]
pub struct Texture {
    pub format: TexelFormat,
    /// The largest first.
    pub levels: Vec<Level>,
    pub sampler: Sampler,
    /// Whether it is over linear memory of one dimension.
    pub is_buffer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    pub kind: ChannelKind,
    /// Of each channel: 8, 16 or 32.
    pub bits: u8,
    /// 1, 2 or 4.
    pub channels: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelKind {
    Signed,
    Unsigned,
    Float,
}

/// Texels in device memory, row after row and slice after slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub address: u64,
    /// In texels, each at least 1. The last counts the slices of a volume, the layers, or the faces of all cubes.
    pub size: [u32; 3],
    /// The bytes from one row to the next.
    pub pitch: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampler {
    pub address_modes: [AddressMode; 3],
    pub normalized_coordinates: bool,
    pub linear: bool,
    /// Integers of 8 or 16 bits are read as floats from 0 or -1 to 1.
    pub normalized_values: bool,
    pub srgb: bool,
    /// The bits of four floats, or of four integers if the texels are read as integers.
    pub border: [u32; 4],
    pub linear_between_levels: bool,
    pub level_bias: f32,
    pub level_range: [f32; 2],
    pub seamless_cube: bool,
    pub anisotropic: bool,
}

/// Wrapping and mirroring need normalised coordinates, and otherwise clamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    #[default]
    Wrap,
    Clamp,
    Mirror,
    Border,
}

impl TexelFormat {
    pub fn bytes(self) -> u8 {
        self.bits / 8 * self.channels
    }
}

impl Level {
    /// `byte` is an offset in the row.
    pub(super) fn address_of(&self, byte: u64, row: u32, slice: u32) -> u64 {
        let rows = u64::from(slice) * u64::from(self.size[1]) + u64::from(row);
        self.address.wrapping_add(rows.wrapping_mul(self.pitch)).wrapping_add(byte)
    }
}
