//! `wmma`. PTX leaves open which lane holds which element. Programs come to depend on that, so it is as on sm_90:
//! a fragment is the operands of one or two `mma`s.

use cuvet_ir::float::{Format, Mode};
use cuvet_ir::matrix::{MatrixOp, Mma};
use cuvet_ir::pure::{BitOp, IntOp, LongOp, Sign};
use cuvet_ir::{Number, Op, Order, Sources, Special, Src, WarpOp};

use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::place::{Named, Place};
use crate::lower::{Outcome, unknown};

const F16: Number = Number::Float(Format::F16);
const F32: Number = Number::Float(Format::F32);
/// PTX gives an `f16` factor this many words in any shape, by repeating it.
const HALF_FACTOR_WORDS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    A,
    B,
    Sums,
}

fn bits_of(element: Number) -> u32 {
    match element {
        Number::Integer(integer) => integer.bits.into(),
        Number::Float(format) => format.bits().next_power_of_two(),
    }
}

/// The product as `mma` sees it. `m8n32k16` is computed transposed, with the factors exchanged.
#[derive(Clone, Copy)]
struct Shape {
    rows: u32,
    columns: u32,
    depth: u32,
    transposed: bool,
}

impl Shape {
    fn take(cx: &mut Lowering) -> Outcome<Shape> {
        let shape = cx.matrix_shape()?;
        let ([16, 16, 8 | 16] | [32, 8, 16] | [8, 32, 16] | [8, 8, 4 | 32 | 128]) = shape else {
            return unknown("this shape");
        };
        let [m, n, depth] = shape.map(u32::from);
        Ok(Shape { rows: m.max(n), columns: m.min(n), depth, transposed: m < n })
    }

    fn tile_rows(self) -> u32 {
        self.rows.min(16)
    }
}

/// Lane `4 * g + t` holds, for each of `starts`, a run of elements from position `start + t * run` of line
/// `line + g`. A line is a row or column of the matrix.
struct Layout {
    starts: Vec<(u32, u32)>,
    run: u32,
    lines_are_rows: bool,
    /// How many lines there are, and how long each is.
    size: [u32; 2],
}

impl Layout {
    fn of(shape: Shape, role: Role, element: Number) -> Layout {
        let is_left = (role == Role::A) != shape.transposed;
        let (size, run, tile_lines, lines_are_rows) = match role {
            Role::Sums => ([shape.rows, shape.columns], 2, shape.tile_rows(), !shape.transposed),
            _ => {
                let (lines, tile_lines) = if is_left { (shape.rows, shape.tile_rows()) } else { (shape.columns, 8) };
                ([lines, shape.depth], (32 / bits_of(element)).max(1), tile_lines, role == Role::A)
            }
        };
        let mut starts = Vec::new();
        for tile in (0..size[0]).step_by(tile_lines as usize) {
            for start in (0..size[1]).step_by(4 * run as usize) {
                starts.extend((tile..tile + tile_lines).step_by(8).map(|line| (line, start)));
            }
        }
        Layout { starts, run, lines_are_rows, size }
    }

    fn words(&self, element: Number) -> usize {
        self.starts.len() * (self.run * bits_of(element) / 32) as usize
    }
}

/// The accesses that reach a lane's elements in order, and the bytes of each. Takes the stride, if there is one.
fn pieces(
    cx: &mut Lowering,
    layout: &Layout,
    element: Number,
    by_rows: bool,
    place: &Place,
) -> Outcome<(Vec<Place>, u32)> {
    let (bits, along_lines) = (bits_of(element), by_rows == layout.lines_are_rows);
    let per_piece = if along_lines { (32 / bits).max(1) } else { 1 };
    if per_piece * bits < 8 {
        return unknown("this layout");
    }
    let (stride, lane) = (cx.word_or(layout.size[usize::from(along_lines)])?, cx.ir.special(Special::LaneId));
    let (group, member) = (cx.ir.value(BitOp::ShiftRightUnsigned, (lane, 2)), cx.ir.value(BitOp::And, (lane, 3)));
    let mut places = Vec::new();
    for &(line, start) in &layout.starts {
        for step in (0..layout.run).step_by(per_piece as usize) {
            let line = cx.ir.value(IntOp::Add, (group, line));
            let position = cx.ir.value(IntOp::MulAdd, (member, layout.run, start + step));
            let (major, minor) = if along_lines { (line, position) } else { (position, line) };
            let index = cx.ir.value(IntOp::MulAdd, (major, stride, minor));
            let units =
                if bits < 8 { cx.ir.value(BitOp::ShiftRightSigned, (index, (8 / bits).ilog2())) } else { index };
            let scaled = (units, bits.div_ceil(8));
            let base = match place.base[..] {
                [low, high] => cx.ir.pair(LongOp::mul_add_wide(Sign::Signed), (scaled, low, high)).words(),
                _ => cx.ir.value(IntOp::MulAdd, (scaled, place.base[0])).words(),
            };
            places.push(Place { base, ..place.clone() });
        }
    }
    Ok((places, per_piece * bits / 8))
}

fn meet(cx: &mut Lowering) {
    cx.ir.effect(Op::SyncedWarp(WarpOp::Sync), u32::MAX);
}

fn in_memory(cx: &mut Lowering, role: Role) -> Outcome<(Layout, Number, bool, Named)> {
    let (shape, element, by_rows, named) = (Shape::take(cx)?, cx.element()?, cx.by_rows()?, cx.state_space());
    let fits =
        if role == Role::Sums { bits_of(element) >= 16 } else { matches!(shape.depth * bits_of(element), 128 | 256) };
    if fits { Ok((Layout::of(shape, role, element), element, by_rows, named)) } else { unknown("this type") }
}

/// `d, [address][, stride]`
fn load(cx: &mut Lowering) -> Outcome {
    let role = cx.one_of(&[("a", Role::A), ("b", Role::B), ("c", Role::Sums)])?;
    let ((layout, element, by_rows, named), d) = (in_memory(cx, role)?, cx.take()?);
    let place = cx.place(named)?;
    let (places, bytes) = pieces(cx, &layout, element, by_rows, &place)?;
    meet(cx);
    let mut values = Vec::new();
    for place in places {
        let access = place.access(bytes, Order::Weak);
        values.extend(cx.ir.results(Op::Load(access), access.data_words(), &place.base[..]));
    }
    meet(cx);
    let words = cx.pack(&values, 8 * bytes);
    let count = if element == F16 && role != Role::Sums { HALF_FACTOR_WORDS } else { words.len() };
    let repeated: Words = words.into_iter().cycle().take(count).collect();
    cx.write_fragment(d, element, &repeated)
}

/// `[address], sums[, stride]`
fn store(cx: &mut Lowering) -> Outcome {
    cx.require("d")?;
    let (layout, element, by_rows, named) = in_memory(cx, Role::Sums)?;
    let (place, words) = (cx.place(named)?, cx.fragment(element, layout.words(element))?);
    let (places, bytes) = pieces(cx, &layout, element, by_rows, &place)?;
    meet(cx);
    for (place, first_byte) in places.iter().zip((0..).step_by(bytes as usize)) {
        let access = place.access(bytes, Order::Weak);
        let mut data: Words = words[first_byte as usize / 4..][..access.data_words()].into();
        data[0] = cx.field(data[0], first_byte % 4 * 8, 8 * bytes.min(4));
        cx.ir.effect(Op::Store(access), (&place.base[..], &data[..]));
    }
    meet(cx);
    Ok(())
}

/// Converts sums between `f16` and `f32`.
fn convert(cx: &mut Lowering, words: &[Src], from: Number, to: Number) -> Words {
    if from == to {
        return words.into();
    }
    let mut values = Vec::new();
    for (&word, start) in
        words.iter().flat_map(|word| (0..32).step_by(bits_of(from) as usize).map(move |at| (word, at)))
    {
        let value = cx.field(word, start, bits_of(from));
        values.push(cx.ir.convert(from, to, Mode::NEAREST, [value, Src::ZERO])[0]);
    }
    cx.pack(&values, bits_of(to))
}

/// `d, a, b, c`
fn multiply(cx: &mut Lowering) -> Outcome {
    // Fragments are held alike, however they lay in memory.
    cx.allow(&["row", "col"]);
    let (shape, result, second) = (Shape::take(cx)?, cx.element()?, cx.element()?);
    let [a, b, addend] = match cx.optional_element() {
        Some(b) => [second, b, cx.element()?],
        None => [F16, F16, second],
    };
    let sums = match (addend, result) {
        (F16, F32) | (F32, F16) => F32,
        _ if addend == result => result,
        _ => return unknown("these types"),
    };
    // ptxas takes `tf32` in two steps, each of which rounds.
    let depth = if a == Number::Float(Format::Tf32) { shape.depth / 2 } else { shape.depth };
    let (left_type, right_type) = if shape.transposed { (b, a) } else { (a, b) };
    let mma = cx.summation(Mma::new(shape.tile_rows() as u8, depth as u16, left_type, right_type, sums))?;

    let d = cx.take()?;
    let mut read = |role: Role, element: Number| -> Outcome<Words> {
        let words = Layout::of(shape, role, element).words(element);
        let is_repeated = element == F16 && role != Role::Sums;
        Ok(cx.fragment(element, if is_repeated { HALF_FACTOR_WORDS } else { words })?[..words].into())
    };
    let (a, b, c) = (read(Role::A, a)?, read(Role::B, b)?, read(Role::Sums, addend)?);
    let (left, right) = if shape.transposed { (b, a) } else { (a, b) };
    let (c, [left_words, right_words, sum_words]) = (convert(cx, &c, addend, sums), mma.words());
    let steps = (shape.depth / depth) as usize;
    let tiles = left
        .chunks(left_words * steps)
        .flat_map(|left| right.chunks(right_words * steps).map(move |right| (left, right)));
    let mut results = Vec::new();
    for ((left, right), c) in tiles.zip(c.chunks(sum_words)) {
        let step =
            |sums: Vec<Src>, (left, right)| cx.ir.matrix(MatrixOp::Multiply(mma), sum_words, (left, right, &sums[..]));
        results.extend(left.chunks(left_words).zip(right.chunks(right_words)).fold(c.to_vec(), step));
    }
    let results = convert(cx, &results, sums, result);
    cx.write_fragment(d, result, &results)
}

pub(in crate::lower) fn wmma(cx: &mut Lowering) -> Outcome {
    if cx.has("load") {
        load(cx)
    } else if cx.has("store") {
        store(cx)
    } else {
        cx.require("mma").and_then(|()| multiply(cx))
    }
}
