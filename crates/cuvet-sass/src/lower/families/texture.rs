//! Textures and surfaces. From sm_90 on the handle is in a uniform register. Before that it is in a constant bank
//! or, with `.B`, among the other arguments.

use cuvet_ir::float::{Format, Mode};
use cuvet_ir::pure::{BitOp, IntOp, Sign};
use cuvet_ir::texture::{BASE_LEVEL, Boundary, Request, Shape, TextureOp};
use cuvet_ir::{Access, Number, Op, Space, Src};

use super::pack::pack;
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Address, File, Kind, Operand, Register};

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

/// `bank, word`, `register[, 0x0]`, or with `.B` nothing.
fn handle(cx: &mut Lowering) -> Outcome<Option<Src>> {
    let is_number = |cx: &Lowering| cx.peek().is_some_and(|operand| matches!(operand.kind, Kind::Integer(_)));
    if cx.has("B") {
        return Ok(None);
    }
    if is_number(cx) {
        let (bank, word) = (cx.small_integer(0x1f)?, cx.integer()?);
        let address = Address { offset: word.saturating_mul(4), ..Address::default() };
        return Ok(Some(cx.constant(bank.into(), address, 4, false)?[0]));
    }
    let handle = cx.word()?;
    if is_number(cx) {
        cx.small_integer(0)?;
    }
    Ok(Some(handle))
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
    let mut wanted: Words =
        (0..4).filter(|channel| mask >> channel & 1 == 1).map(|channel| channels[channel]).collect();
    let mut in_first = 2;
    if cx.has("F16") {
        cx.require("RN")?;
        let (from, to) = (Number::Float(Format::F32), Number::Float(Format::F16));
        let halves: Words =
            wanted.iter().map(|&word| cx.ir.convert(from, to, Mode::NEAREST, [word, Src::ZERO])[0]).collect();
        (wanted, in_first) = (halves.chunks(2).map(|halves| pack(cx, 16, halves, Src::ZERO)).collect(), 1);
    }
    let (leading, others) = wanted.split_at(wanted.len().min(in_first));
    cx.write(first, leading)?;
    cx.write(rest, others)
}

/// The operands that hold a request's words.
struct Arguments<'a> {
    vectors: [Option<Operand<'a>>; 2],
    handle: Option<Src>,
    shape: Shape,
    layered: bool,
}

impl<'a> Arguments<'a> {
    /// `vector, [vector,] handle, geometry`
    fn take(cx: &mut Lowering<'a>) -> Outcome<Self> {
        let first = cx.take()?;
        let has_second =
            cx.peek().and_then(|operand| operand.register()).is_some_and(|next| next.file == File::General);
        let (second, handle, name) = (has_second.then(|| cx.take()).transpose()?, handle(cx)?, cx.name()?);
        let Some(&(_, (shape, layered))) = GEOMETRIES.iter().find(|(known, _)| *known == name) else {
            return unknown(format!("the geometry {name}"));
        };
        Ok(Self { vectors: [Some(first), second], handle, shape, layered })
    }

    fn place_words(&self) -> usize {
        self.shape.coordinates() + usize::from(self.layered)
    }

    fn words(&self, cx: &mut Lowering<'a>, vector: usize, count: usize) -> Outcome<Words> {
        match self.vectors[vector] {
            Some(operand) if count > 0 => cx.words_of(operand, count),
            None if count == 0 => Ok(Words::new()),
            _ => unknown("these arguments"),
        }
    }

    /// The first vector has the layer and the place, and the second the handle and perhaps one more word, which is
    /// given too. With `.SCR` the same words are shared evenly between the two.
    fn request(&self, cx: &mut Lowering<'a>, has_more: bool) -> Outcome<(Request<Src>, Option<Src>)> {
        let count = self.place_words() + usize::from(self.handle.is_none()) + usize::from(has_more);
        let in_first = if cx.has("SCR") { count.div_ceil(2) } else { self.place_words() };
        let mut words = self.words(cx, 0, in_first)?;
        words.extend(self.words(cx, 1, count - in_first)?);
        let more = if has_more { words.pop() } else { None };
        let handle = self.handle.unwrap_or_else(|| words.remove(self.place_words()));
        Ok((request(cx, handle, words, self.layered.then_some(true)), more))
    }
}

fn request(cx: &mut Lowering, handle: Src, mut words: Words, layer_first: Option<bool>) -> Request<Src> {
    let layer = layer_first.map_or(Src::ZERO, |first| words.remove(if first { 0 } else { words.len() - 1 }));
    let layer = cx.ir.extend(Sign::Unsigned, layer, 16);
    Request { layer, ..Request::at(handle, &words) }
}

/// `d, d, arguments[, mask]`, with a level if `.LL`.
pub(in crate::lower) fn tex(cx: &mut Lowering) -> Outcome {
    let (to, arguments, has_level) = (destinations(cx)?, Arguments::take(cx)?, cx.has("LL"));
    let (request, level) = arguments.request(cx, has_level)?;
    let level = level.unwrap_or_else(|| Src::Imm(if cx.has("LZ") { 0 } else { BASE_LEVEL.to_bits() }));
    let channels = cx.ir.texture(TextureOp::Sample(arguments.shape), Request { level, ..request });
    write_channels(cx, to, channels)
}

/// `d, d, arguments[, mask]`. With `.AOFFI`, each coordinate has a signed offset of four bits.
pub(in crate::lower) fn tld(cx: &mut Lowering) -> Outcome {
    cx.require("LZ")?;
    let (to, arguments, has_offsets) = (destinations(cx)?, Arguments::take(cx)?, cx.has("AOFFI"));
    let (mut request, offsets) = arguments.request(cx, has_offsets)?;
    for (axis, coordinate) in (0..).zip(&mut request.coordinates).take(arguments.shape.coordinates()) {
        let Some(offsets) = offsets else { break };
        let offset = cx.ir.value(BitOp::Extract(Sign::Signed), (offsets, 4 * axis, 4));
        *coordinate = cx.ir.value(IntOp::Add, (*coordinate, offset));
    }
    let channels = cx.ir.texture(TextureOp::Fetch(arguments.shape), request);
    write_channels(cx, to, channels)
}

/// `d, d, arguments[, mask]`
pub(in crate::lower) fn tld4(cx: &mut Lowering) -> Outcome {
    // The channel comes before any `.B` that is about the handle.
    let (channel, to) = (cx.one_of(&[("R", 0), ("G", 1), ("B", 2), ("A", 3)])?, destinations(cx)?);
    let arguments = Arguments::take(cx)?;
    let (request, _) = arguments.request(cx, false)?;
    let texels = cx.ir.texture(TextureOp::Gather(arguments.shape, channel), request);
    write_channels(cx, to, texels)
}

/// `d, d, arguments[, mask]`. The first vector has the handle, the place and the layer, and the second the gradients.
pub(in crate::lower) fn txd(cx: &mut Lowering) -> Outcome {
    let (to, arguments) = (destinations(cx)?, Arguments::take(cx)?);
    let mut words = arguments.words(cx, 0, usize::from(arguments.handle.is_none()) + arguments.place_words())?;
    let handle = arguments.handle.unwrap_or_else(|| words.remove(0));
    let request = request(cx, handle, words, arguments.layered.then_some(false));
    let channels = cx.ir.texture(TextureOp::SampleByGradient(arguments.shape), request);
    write_channels(cx, to, channels)
}

/// `d, d, level, query, handle[, mask]`. With `.B`, the handle comes before the level.
pub(in crate::lower) fn txq(cx: &mut Lowering) -> Outcome {
    let (to, vector, query) = (destinations(cx)?, cx.take()?, cx.name()?);
    if query != "TEX_HEADER_DIMENSION" {
        return unknown(format!("the query {query}"));
    }
    let [handle, level] = match handle(cx)? {
        Some(handle) => [handle, cx.word_of(vector)?],
        None => cx.pair_of(vector)?,
    };
    let size = cx.ir.texture(TextureOp::Size, Request { level, ..Request::at(handle, &[]) });
    write_channels(cx, to, size)
}

fn surface_handle(cx: &mut Lowering) -> Outcome<Src> {
    handle(cx)?.map_or_else(|| unknown("modifier .B"), Ok)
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

/// `d, [place], handle`
pub(in crate::lower) fn suld(cx: &mut Lowering) -> Outcome {
    let (d, (locate, access, words, layered), handle) = (cx.destination()?, surface_access(cx)?, surface_handle(cx)?);
    let request = request(cx, handle, words, layered.then_some(false));
    let data = cx.ir.surface(locate, request, |ir, address| ir.results(Op::Load(access), access.data_words(), address));
    cx.write(d, &data[..])
}

/// `[place], data, handle`
pub(in crate::lower) fn sust(cx: &mut Lowering) -> Outcome {
    let (locate, access, words, layered) = surface_access(cx)?;
    let (data, handle) = (cx.words(access.data_words())?, surface_handle(cx)?);
    let request = request(cx, handle, words, layered.then_some(false));
    cx.ir.surface(locate, request, |ir, address| ir.results(Op::Store(access), 0, (address, &data[..])));
    Ok(())
}
