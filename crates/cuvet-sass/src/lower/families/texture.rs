//! Textures and surfaces. The handle is in a uniform register.

use cuvet_ir::pure::{BitOp, IntOp, Sign};
use cuvet_ir::texture::{Boundary, Request, Shape, TextureOp};
use cuvet_ir::{Access, Op, Space, Src};

use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Address, Kind, Operand, Register};

/// With whether it is layered.
const GEOMETRIES: &[(&str, (Shape, bool))] = &[
    ("1D", (Shape::Buffer, false)),
    ("2D", (Shape::Plane, false)),
    ("3D", (Shape::Volume, false)),
    ("CUBE", (Shape::Cube, false)),
    ("ARRAY_1D", (Shape::Line, true)),
    ("ARRAY_2D", (Shape::Plane, true)),
    ("ARRAY_CUBE", (Shape::Cube, true)),
    ("1D_ARRAY", (Shape::Line, true)),
    ("2D_ARRAY", (Shape::Plane, true)),
];

/// `handle, 0x0`
fn handle(cx: &mut Lowering) -> Outcome<Src> {
    let handle = cx.word()?;
    cx.small_integer(0).map(|_| handle)
}

/// The first two results go to the second of these, and any others to the first.
fn destinations(cx: &mut Lowering) -> Outcome<[Register; 2]> {
    // It only lets the instruction's scoreboard go early.
    cx.allow(&["NODEP"]);
    Ok([cx.destination()?, cx.destination()?])
}

/// Takes the mask of wanted channels, which the text leaves out if it is all four.
fn write_channels(cx: &mut Lowering, [rest, first]: [Register; 2], channels: [Src; 4]) -> Outcome {
    let mask = if cx.peek().is_some() { cx.small_integer(0xf)? } else { 0xf };
    let wanted: Words = (0..4).filter(|channel| mask >> channel & 1 == 1).map(|channel| channels[channel]).collect();
    let (leading, others) = wanted.split_at(wanted.len().min(2));
    cx.write(first, leading)?;
    cx.write(rest, others)
}

/// `handle, 0x0, geometry`, and the place in the registers that `first` starts.
fn place<'a>(cx: &mut Lowering<'a>, first: Operand<'a>, layer_first: bool) -> Outcome<(Shape, Request<Src>)> {
    let (handle, name) = (handle(cx)?, cx.name()?);
    let Some(&(_, (shape, layered))) = GEOMETRIES.iter().find(|(known, _)| *known == name) else {
        return unknown(format!("the geometry {name}"));
    };
    let words = cx.words_of(first, shape.coordinates() + usize::from(layered))?;
    Ok((shape, request(cx, handle, words, layered.then_some(layer_first))))
}

fn request(cx: &mut Lowering, handle: Src, mut words: Words, layer_first: Option<bool>) -> Request<Src> {
    let layer = layer_first.map_or(Src::ZERO, |first| words.remove(if first { 0 } else { words.len() - 1 }));
    let layer = cx.ir.extend(Sign::Unsigned, layer, 16);
    Request { layer, ..Request::at(handle, &words) }
}

/// `d, d, place, [level,] handle, 0x0, geometry[, mask]`
pub(in crate::lower) fn tex(cx: &mut Lowering) -> Outcome {
    let (to, first) = (destinations(cx)?, cx.take()?);
    let level = if cx.one_of(&[("LL", true), ("LZ", false)])? { cx.word()? } else { Src::ZERO };
    let (shape, request) = place(cx, first, true)?;
    let channels = cx.ir.texture(TextureOp::Sample(shape), Request { level, ..request });
    write_channels(cx, to, channels)
}

/// `d, d, place, [offsets,] handle, 0x0, geometry[, mask]`. Each coordinate has a signed offset of four bits.
pub(in crate::lower) fn tld(cx: &mut Lowering) -> Outcome {
    cx.require("LZ")?;
    let (to, first) = (destinations(cx)?, cx.take()?);
    let offsets = if cx.has("AOFFI") { Some(cx.word()?) } else { None };
    let (shape, mut request) = place(cx, first, true)?;
    for (axis, coordinate) in (0..).zip(&mut request.coordinates).take(shape.coordinates()) {
        let Some(offsets) = offsets else { break };
        let offset = cx.ir.value(BitOp::Extract(Sign::Signed), (offsets, 4 * axis, 4));
        *coordinate = cx.ir.value(IntOp::Add, (*coordinate, offset));
    }
    let channels = cx.ir.texture(TextureOp::Fetch(shape), request);
    write_channels(cx, to, channels)
}

/// `d, d, place, handle, 0x0, geometry[, mask]`
pub(in crate::lower) fn tld4(cx: &mut Lowering) -> Outcome {
    let (channel, to, first) = (cx.one_of(&[("R", 0), ("G", 1), ("B", 2), ("A", 3)])?, destinations(cx)?, cx.take()?);
    let (shape, request) = place(cx, first, true)?;
    let texels = cx.ir.texture(TextureOp::Gather(shape, channel), request);
    write_channels(cx, to, texels)
}

/// `d, d, place, gradients, handle, 0x0, geometry[, mask]`
pub(in crate::lower) fn txd(cx: &mut Lowering) -> Outcome {
    let (to, first, _gradients) = (destinations(cx)?, cx.take()?, cx.word()?);
    let (shape, request) = place(cx, first, false)?;
    let channels = cx.ir.texture(TextureOp::SampleByGradient(shape), request);
    write_channels(cx, to, channels)
}

/// `d, d, level, query, handle, 0x0[, mask]`
pub(in crate::lower) fn txq(cx: &mut Lowering) -> Outcome {
    let (to, level, query) = (destinations(cx)?, cx.word()?, cx.name()?);
    if query != "TEX_HEADER_DIMENSION" {
        return unknown(format!("the query {query}"));
    }
    let request = Request { level, ..Request::at(handle(cx)?, &[]) };
    let size = cx.ir.texture(TextureOp::Size, request);
    write_channels(cx, to, size)
}

/// The modifiers of an access to a surface's raw bytes, and then its `[place]`.
fn surface_access(cx: &mut Lowering) -> Outcome<(TextureOp, Access, Words, bool)> {
    cx.require("D")?;
    cx.require("BA")?;
    let ((shape, layered), (bytes, signed)) = (cx.one_of(GEOMETRIES)?, cx.size());
    let boundary = cx.choice(&[("TRAP", Boundary::Trap), ("IGN", Boundary::Zero)]).unwrap_or(Boundary::Clamp);
    // ptxas marks every access as strong, but PTX promises no order.
    cx.order()?;
    let operand = cx.take()?;
    let Kind::Memory(Address { general: Some((first, "")), uniform: None, offset: 0 }) = operand.kind else {
        return operand.rejected();
    };
    let words = (0..shape.coordinates() + usize::from(layered)).map(|index| cx.register(first, index));
    let access = Access { signed, ..Access::new(Space::Global, bytes, 0) };
    Ok((TextureOp::Locate(shape, bytes, boundary), access, words.collect::<Outcome<_>>()?, layered))
}

/// `d, [place], handle, 0x0`
pub(in crate::lower) fn suld(cx: &mut Lowering) -> Outcome {
    let (d, (locate, access, words, layered), handle) = (cx.destination()?, surface_access(cx)?, handle(cx)?);
    let request = request(cx, handle, words, layered.then_some(false));
    let data = cx.ir.surface(locate, request, |ir, address| ir.results(Op::Load(access), access.data_words(), address));
    cx.write(d, &data[..])
}

/// `[place], data, handle, 0x0`
pub(in crate::lower) fn sust(cx: &mut Lowering) -> Outcome {
    let (locate, access, words, layered) = surface_access(cx)?;
    let (data, handle) = (cx.words(access.data_words())?, handle(cx)?);
    let request = request(cx, handle, words, layered.then_some(false));
    cx.ir.surface(locate, request, |ir, address| ir.results(Op::Store(access), 0, (address, &data[..])));
    Ok(())
}
