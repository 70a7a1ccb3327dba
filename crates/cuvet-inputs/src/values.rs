//! The shapes and values that generated launches are made of.

use fastrand::Rng;

use crate::usage::{InputUsage, Use};

const INTEGER_EDGES: [u32; 24] = [
    0,
    1,
    2,
    u32::MAX,
    0xffff_fffe,
    0x7fff_ffff,
    0x7fff_fffe,
    0x8000_0000,
    0x8000_0001,
    0x7f,
    0x80,
    0xff,
    0x100,
    0x7fff,
    0x8000,
    0xffff,
    0x1_0000,
    0xffff_8000,
    0xffff_ff80,
    0x8000_8000,
    0x7fff_7fff,
    0x4000_0000,
    31,
    32,
];
const FLOAT_EDGES: [f32; 12] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    f32::MAX,
    f32::MIN_POSITIVE,
    1e-40,
    f32::INFINITY,
    f32::NEG_INFINITY,
    16_777_217.0,
];
const SIZES: [u32; 14] = [0, 1, 2, 3, 4, 5, 8, 16, 31, 32, 33, 64, 100, 257];

/// How one instruction's values are drawn.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Style {
    /// Like everyday data, which makes no arithmetic overflow.
    Small,
    Signed,
    Edge,
    /// At or next to a number in the code.
    Constant,
    Random,
    Mixed,
}

impl Style {
    pub(crate) fn pick(rng: &mut Rng) -> Style {
        use Style::*;
        [Small, Signed, Signed, Edge, Edge, Constant, Random, Mixed, Mixed][rng.usize(..9)]
    }

    pub(crate) fn word(self, used_as: Use, usage: &InputUsage, rng: &mut Rng) -> u32 {
        let style = if let Style::Mixed = self {
            [Style::Signed, Style::Edge, Style::Constant, Style::Random][rng.usize(..4)]
        } else {
            self
        };
        let constant = rng.choice(&usage.constants).copied().unwrap_or(0);
        let near = |value: u32, rng: &mut Rng| value.wrapping_add_signed([0, 0, 1, -1][rng.usize(..4)]);
        match (used_as, style) {
            (Use::Single, Style::Constant) => constant,
            (Use::Single, _) => style.float(rng).to_bits(),
            (Use::Half, _) => (0..2).fold(0, |word, _| word << 16 | rng.u32(0x3000..0x4800) | rng.u32(..2) << 15),
            (Use::Index, Style::Small | Style::Signed) => rng.u32(..8),
            (Use::Index, Style::Constant) if constant < 1 << 11 => near(constant, rng).min(1 << 11),
            (Use::Index, _) => SIZES[rng.usize(..SIZES.len())],
            (_, Style::Small) => rng.u32(1..100),
            (_, Style::Signed) => rng.i32(-100..100) as u32,
            (_, Style::Edge) => INTEGER_EDGES[rng.usize(..INTEGER_EDGES.len())],
            (_, Style::Constant) => near(if rng.u8(..4) == 0 { constant.wrapping_neg() } else { constant }, rng),
            _ => (rng.i32(..) >> rng.u32(..24).saturating_sub(8)) as u32,
        }
    }

    pub(crate) fn float(self, rng: &mut Rng) -> f32 {
        match self {
            Style::Small => rng.f32() + 0.25,
            Style::Edge => FLOAT_EDGES[rng.usize(..FLOAT_EDGES.len())],
            Style::Random => (rng.f32() - 0.5) * 2f32.powi(rng.i32(-20..20)),
            _ => (rng.f32() - 0.5) * 20.0,
        }
    }
}

pub(crate) fn round_size(rng: &mut Rng) -> u32 {
    16 * [1, 2, 2, 3, 4, 4, 8, 16][rng.usize(..8)]
}

/// A grid and a block for a kernel that asks about this many axes.
pub(crate) fn shape(axes: usize, attempt: u32, rng: &mut Rng) -> ([u32; 3], [u32; 3]) {
    let blocks: &[[u32; 3]] = match axes {
        1 => &[
            [32, 1, 1],
            [1, 1, 1],
            [256, 1, 1],
            [64, 1, 1],
            [128, 1, 1],
            [4, 1, 1],
            [1, 1, 1],
            [32, 1, 1],
            [40, 1, 1],
            [512, 1, 1],
            [1024, 1, 1],
        ],
        2 => &[[16, 16, 1], [1, 1, 1], [32, 8, 1], [8, 8, 1], [32, 32, 1], [4, 2, 1], [32, 4, 1]],
        _ => &[[8, 8, 4], [1, 1, 1], [4, 4, 4], [8, 8, 8], [16, 16, 1], [2, 2, 2]],
    };
    let grid = std::array::from_fn(|axis| {
        if axis < axes && attempt as usize >= blocks.len() && rng.u8(..4) == 0 { rng.u32(2..4) } else { 1 }
    });
    // Each is tried once, and then the large ones only now and then.
    let last = if rng.u8(..8) == 0 { blocks.len() } else { blocks.len() - 2 };
    (grid, blocks.get(attempt as usize).copied().unwrap_or_else(|| blocks[rng.usize(..last)]))
}
