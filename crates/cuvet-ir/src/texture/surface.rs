//! Where a surface access lands.

use super::{Refusal, Request, Shape, Texture};

/// What becomes of an access outside the surface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Trap,
    Clamp,
    /// A load gives zeros, and a store does nothing.
    Zero,
}

pub(super) fn locate(
    surface: &Texture,
    shape: Shape,
    bytes: u32,
    boundary: Boundary,
    request: Request<u32>,
) -> Result<Option<u64>, Refusal> {
    let Some(level) = surface.levels.first() else { return Err(Refusal::OutsideSurface) };
    let [x, y, z] = request.coordinates.map(|coordinate| i64::from(coordinate as i32));
    // Unlike a coordinate, a layer is unsigned.
    let wanted = [x, y, if shape == Shape::Volume { z } else { request.layer.into() }];
    let [width, height, depth] = level.size.map(i64::from);
    let whole_accesses = width * i64::from(surface.format.bytes()) / i64::from(bytes);
    let last = [(whole_accesses - 1) * i64::from(bytes), height - 1, depth - 1];
    let nearest: [i64; 3] = std::array::from_fn(|axis| wanted[axis].min(last[axis]).max(0));
    match boundary {
        Boundary::Trap if nearest != wanted || whole_accesses == 0 => Err(Refusal::OutsideSurface),
        Boundary::Zero if nearest != wanted => Ok(None),
        _ => {
            Ok((whole_accesses > 0).then(|| level.address_of(nearest[0] as u64, nearest[1] as u32, nearest[2] as u32)))
        }
    }
}
