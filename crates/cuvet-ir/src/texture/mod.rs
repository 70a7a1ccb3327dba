//! Textures and surfaces, as an sm_90 GPU samples them.

mod axis;
mod filter;
mod object;
mod sample;
mod srgb;
mod surface;
mod texel;

pub use self::object::{AddressMode, ChannelKind, Level, Sampler, TexelFormat, Texture};
pub use self::surface::Boundary;
use crate::pure::{BitOp, IntOp};
use crate::{Builder, Op, Src};

/// The level of detail that ptxas gives a plain `tex`, which is too low for any bias to matter.
pub const BASE_LEVEL: f32 = -32.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Linear memory. Reading it as another shape gives zeros, and so does the reverse.
    Buffer,
    Line,
    Plane,
    Volume,
    /// Six planes, picked by a direction whose largest component has been scaled to 1.
    Cube,
}

impl Shape {
    pub fn coordinates(self) -> usize {
        match self {
            Shape::Buffer | Shape::Line => 1,
            Shape::Plane => 2,
            Shape::Volume | Shape::Cube => 3,
        }
    }
}

/// Each reads `handle, layer, x, y, z, level`, and gives four words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextureOp {
    /// Filters at float coordinates and a float level of detail.
    Sample(Shape),
    /// The same, with a level of detail that follows from gradients. It needs a texture of one level.
    SampleByGradient(Shape),
    /// One channel of the four texels that a linear filter would weigh.
    Gather(Shape, u8),
    /// The texel at integer coordinates and level, or zeros.
    Fetch(Shape),
    /// The width, height and depth of a level, and the number of levels.
    Size,
    /// The address (2 words) of that many bytes of a surface, and whether to access it. `x` counts bytes.
    Locate(Shape, u8, Boundary),
}

/// The operands of a [`TextureOp`]. Those that it does not use are zero.
#[derive(Clone, Copy, Debug)]
pub struct Request<T> {
    pub handle: T,
    pub layer: T,
    pub coordinates: [T; 3],
    pub level: T,
}

impl<T: Copy> Request<T> {
    pub fn from_words([handle, layer, x, y, z, level]: [T; 6]) -> Self {
        Request { handle, layer, coordinates: [x, y, z], level }
    }
}

impl Request<Src> {
    /// With up to three coordinates, in layer and level 0.
    pub fn at(handle: Src, coordinates: &[Src]) -> Self {
        let coordinates = std::array::from_fn(|axis| coordinates.get(axis).copied().unwrap_or(Src::ZERO));
        Request { handle, layer: Src::ZERO, coordinates, level: Src::ZERO }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A surface access that traps.
    OutsideSurface,
    /// The texel at this address could not be read.
    Unreadable(u64),
    /// What cuvet has no model of.
    Unsupported(&'static str),
}

/// Reads the 1 to 16 bytes of one texel.
pub trait Texels: FnMut(u64, u8) -> Option<[u32; 4]> {}

impl<F: FnMut(u64, u8) -> Option<[u32; 4]>> Texels for F {}

impl TextureOp {
    /// Runs it for one thread.
    pub fn evaluate(self, texture: &Texture, request: Request<u32>, read: impl Texels) -> Result<[u32; 4], Refusal> {
        let mut unit = sample::Unit { texture, read };
        match self {
            TextureOp::Sample(shape)
            | TextureOp::SampleByGradient(shape)
            | TextureOp::Gather(shape, _)
            | TextureOp::Fetch(shape)
                if texture.is_buffer != (shape == Shape::Buffer) =>
            {
                Ok([0; 4])
            }
            TextureOp::SampleByGradient(_) if texture.levels.len() > 1 || texture.sampler.anisotropic => {
                Err(Refusal::Unsupported("gradients in a mipmapped or anisotropic texture"))
            }
            TextureOp::Sample(shape) | TextureOp::SampleByGradient(shape) => unit.sample(shape, request),
            TextureOp::Gather(shape, channel) => unit.gather(shape, channel.into(), request),
            TextureOp::Fetch(shape) => unit.fetch(shape, request),
            TextureOp::Size => {
                let [width, height, depth] =
                    texture.levels.get(request.level as usize).map_or([0; 3], |level| level.size);
                Ok([width, height, depth, texture.levels.len() as u32])
            }
            TextureOp::Locate(shape, bytes, boundary) => {
                let address = surface::locate(texture, shape, bytes.into(), boundary, request)?;
                Ok(address.map_or([0; 4], |address| [address as u32, (address >> 32) as u32, 1, 0]))
            }
        }
    }
}

impl Builder {
    pub fn texture(&mut self, op: TextureOp, request: Request<Src>) -> [Src; 4] {
        let results =
            self.results(Op::Texture(op), 4, (request.handle, request.layer, request.coordinates, request.level));
        std::array::from_fn(|word| results[word])
    }

    /// Runs `access` on the address of a surface's bytes, in the threads that are to reach them. The others get zeros.
    pub fn surface<R: AsRef<[Src]>>(
        &mut self,
        locate: TextureOp,
        request: Request<Src>,
        access: impl FnOnce(&mut Self, [Src; 2]) -> R,
    ) -> Vec<Src> {
        let [low, high, inside, _] = self.texture(locate, request);
        let loaded = self.only_where(inside, |ir| access(ir, [low, high]));
        let mask = self.value(IntOp::Sub, (0, inside));
        loaded.as_ref().iter().map(|&word| self.value(BitOp::And, (word, mask))).collect()
    }
}
