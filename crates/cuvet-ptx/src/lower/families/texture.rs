//! Texture and surface objects.

use cuvet_ir::float::{Extremum, Format, Mode};
use cuvet_ir::pure::{BitOp, IntOp, MufuOp, SingleOp};
use cuvet_ir::texture::{BASE_LEVEL, Boundary, Request, Shape, TextureOp};
use cuvet_ir::{Access, Number, Op, Space, Src};

use crate::lower::context::Lowering;
use crate::lower::operands::rejected;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Operand, Type};

/// The hardware has 16 bits for a layer.
const LAST_LAYER: u32 = 0xffff;

/// With whether it is layered.
const GEOMETRIES: &[(&str, (Shape, bool))] = &[
    ("1d", (Shape::Line, false)),
    ("2d", (Shape::Plane, false)),
    ("3d", (Shape::Volume, false)),
    ("cube", (Shape::Cube, false)),
    ("a1d", (Shape::Line, true)),
    ("a2d", (Shape::Plane, true)),
    ("acube", (Shape::Cube, true)),
];

/// `[handle, {[layer,] coordinates}]`. The handle's high word is unused.
fn place(cx: &mut Lowering, (shape, layered): (Shape, bool)) -> Outcome<Request<Src>> {
    let operand = cx.take()?;
    let Operand::Address(inside) = operand else { return rejected(operand) };
    let [handle, vector] = &inside[..] else { return rejected(operand) };
    cx.register(handle)?;
    let (handle, elements, count) = (cx.value_of(handle, Type::B64)?[0], cx.elements(vector), shape.coordinates());
    let Some(elements) = elements.get(..count + usize::from(layered)) else { return rejected(operand) };
    let words: Vec<Src> =
        elements.iter().map(|element| Ok(cx.value_of(element, Type::B32)?[0])).collect::<Outcome<_>>()?;
    let (layer, coordinates) = words.split_at(layered.into());
    Ok(Request { layer: layer.first().copied().unwrap_or(Src::ZERO), ..Request::at(handle, coordinates) })
}

/// As ptxas prepares it: the layer is clamped, and a direction is divided by its largest component.
fn texture_place(cx: &mut Lowering, geometry: (Shape, bool)) -> Outcome<Request<Src>> {
    let mut request = place(cx, geometry)?;
    request.layer = cx.ir.value(IntOp::MinUnsigned, (request.layer, LAST_LAYER));
    if geometry.0 == Shape::Cube {
        let [x, y, z] = request.coordinates.map(|component| cx.ir.value(BitOp::And, (component, 0x7fff_ffff)));
        let max = SingleOp::MinMax(Extremum { max: true, ..Extremum::default() });
        let largest = [y, z].into_iter().fold(x, |largest, other| cx.ir.value(max, (largest, other)));
        let scale = cx.ir.value(MufuOp::Reciprocal, largest);
        request.coordinates = request.coordinates.map(|component| cx.ir.value(SingleOp::Mul, (component, scale)));
    }
    Ok(request)
}

fn write_channels<'a>(
    cx: &mut Lowering<'a>,
    d: &Operand<'a>,
    (ty, length): (Type, usize),
    channels: [Src; 4],
) -> Outcome {
    match (ty.format(), ty.bits * length as u32) {
        (Some(Format::F16), 64) => {
            let (from, to) = (Number::Float(Format::F32), Number::Float(Format::F16));
            let halves = channels.map(|channel| cx.ir.convert(from, to, Mode::NEAREST, [channel, Src::ZERO])[0]);
            let words = cx.pack(&halves, 16);
            cx.write_packed(d, ty, length, &words)
        }
        (_, 128) if ty.bits == 32 => cx.write_packed(d, ty, length, &channels),
        _ => unknown("this type"),
    }
}

/// `d, [handle, place]`, then the level of `.level` or the two gradients of `.grad`.
pub(in crate::lower) fn tex(cx: &mut Lowering) -> Outcome {
    cx.allow(&["base"]);
    let (geometry @ (shape, _), result) = (cx.one_of(GEOMETRIES)?, (cx.ty()?, cx.vector_length()));
    let is_float = cx.one_of(&[("f32", true), ("s32", false)])?;
    let (d, mut request) = (cx.take()?, texture_place(cx, geometry)?);
    // Without layers, one dimension is linear memory for a fetch, and otherwise the first row of a plane.
    let shape = match geometry {
        (Shape::Line, false) if is_float => Shape::Plane,
        (Shape::Line, false) => Shape::Buffer,
        _ => shape,
    };
    let op = if !is_float {
        TextureOp::Fetch(shape)
    } else if cx.has("grad") {
        let _gradients = [cx.take()?, cx.take()?];
        TextureOp::SampleByGradient(shape)
    } else {
        request.level = if cx.has("level") { cx.read(Type::F32)?[0] } else { Src::Imm(BASE_LEVEL.to_bits()) };
        TextureOp::Sample(shape)
    };
    let channels = cx.ir.texture(op, request);
    write_channels(cx, d, result, channels)
}

/// `d, [handle, place]`
pub(in crate::lower) fn tld4(cx: &mut Lowering) -> Outcome {
    let (channel, geometry) = (cx.one_of(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?, cx.one_of(GEOMETRIES)?);
    let result = (cx.ty()?, cx.vector_length());
    cx.require("f32")?;
    let (d, request) = (cx.take()?, texture_place(cx, geometry)?);
    let texels = cx.ir.texture(TextureOp::Gather(geometry.0, channel), request);
    write_channels(cx, d, result, texels)
}

/// `d, [handle]`
pub(in crate::lower) fn size(cx: &mut Lowering) -> Outcome {
    cx.require("b32")?;
    let (axis, d, operand) = (cx.one_of(&[("width", 0), ("height", 1), ("depth", 2)])?, cx.take()?, cx.take()?);
    let Operand::Address(inside) = operand else { return rejected(operand) };
    let [handle] = &inside[..] else { return rejected(operand) };
    cx.register(handle)?;
    let handle = cx.value_of(handle, Type::B64)?[0];
    let size = cx.ir.texture(TextureOp::Size, Request::at(handle, &[]));
    cx.write(d, Type::B32, size[axis])
}

/// `suld.b d, [handle, place]` or `sust.b [handle, place], data`
pub(in crate::lower) fn surface(cx: &mut Lowering) -> Outcome {
    cx.require("b")?;
    cx.cache_hints()?;
    let (geometry, (ty, length, bytes)) = (cx.one_of(GEOMETRIES)?, cx.data_type()?);
    let boundary = cx.one_of(&[("trap", Boundary::Trap), ("clamp", Boundary::Clamp), ("zero", Boundary::Zero)])?;
    let (locate, access) =
        (TextureOp::Locate(geometry.0, bytes as u8, boundary), Access::new(Space::Global, bytes as u8, 0));
    let d = if cx.opcode == "suld" { Some(cx.take()?) } else { None };
    let mut request = place(cx, geometry)?;
    request.layer = cx.ir.value(BitOp::And, (request.layer, LAST_LAYER));
    if let Some(d) = d {
        let data =
            cx.ir.surface(locate, request, |ir, address| ir.results(Op::Load(access), access.data_words(), address));
        return cx.write_packed(d, ty, length, &data);
    }
    let operand = cx.take()?;
    let data = cx.read_packed(operand, ty, length)?;
    cx.ir.surface(locate, request, |ir, address| ir.results(Op::Store(access), 0, (address, &data[..])));
    Ok(())
}
