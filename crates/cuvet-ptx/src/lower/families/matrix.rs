//! `mma`, and the instructions that move its operands.

use cuvet_ir::float::Format;
use cuvet_ir::matrix::{MatrixOp, Mma, QuadMma};
use cuvet_ir::pure::{Integer, Sign};
use cuvet_ir::{Number, Order, Src};

use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Class, Operand, Type};

pub(super) const BIT: Number = Number::Integer(Integer { sign: Sign::Unsigned, bits: 1 });

fn element_named(name: &str) -> Option<Number> {
    if name == "b1" {
        return Some(BIT);
    }
    let Type { class, bits, .. } = Type::named(name).filter(|ty| !ty.packed)?;
    match class {
        Class::Float(format) => Some(Number::Float(format)),
        Class::Signed | Class::Unsigned => {
            Some(Number::Integer(Integer { sign: Sign::signed_if(class == Class::Signed), bits: bits as u8 }))
        }
        _ => None,
    }
}

/// The type of the registers that hold such elements.
fn register_type(element: Number) -> Type {
    match element {
        Number::Float(format @ (Format::F32 | Format::F64)) => Type::new(Class::Float(format), format.bits()),
        _ => Type::B32,
    }
}

impl<'a> Lowering<'a> {
    /// Takes a modifier such as `.m16n8k16`.
    pub(super) fn matrix_shape(&mut self) -> Outcome<[u16; 3]> {
        let read = |name: &str| {
            let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
        };
        self.allow(&["sync", "aligned"]);
        self.modifier(read).map_or_else(|| unknown("no shape"), Ok)
    }

    pub(super) fn optional_element(&mut self) -> Option<Number> {
        self.modifier(element_named)
    }

    pub(super) fn element(&mut self) -> Outcome<Number> {
        self.optional_element().map_or_else(|| unknown("these types"), Ok)
    }

    /// Takes `.row` or `.col`, and says whether it was `.row`.
    pub(super) fn by_rows(&mut self) -> Outcome<bool> {
        self.one_of(&[("row", true), ("col", false)])
    }

    /// Takes the modifiers that say how a product of these types is summed.
    pub(super) fn summation(&mut self, mma: Mma) -> Outcome<Mma> {
        let xor = mma.a == BIT && self.require("popc").and(self.one_of(&[("xor", true), ("and", false)]))?;
        let saturate = matches!(mma.accumulator, Number::Integer(_)) && self.has("satfinite");
        let mma = Mma { xor, saturate, rounding: self.rounding().unwrap_or_default(), ..mma };
        if mma.is_valid() { Ok(mma) } else { unknown("this shape with these types") }
    }

    pub(super) fn fragment(&mut self, element: Number, words: usize) -> Outcome<Words> {
        let operand = self.take()?;
        self.fragment_of(operand, element, words)
    }

    pub(super) fn fragment_of(&mut self, operand: &Operand<'a>, element: Number, words: usize) -> Outcome<Words> {
        let ty = register_type(element);
        self.read_packed(operand, ty, words / ty.words())
    }

    pub(super) fn write_fragment(&mut self, d: &Operand<'a>, element: Number, words: &[Src]) -> Outcome {
        let ty = register_type(element);
        self.write_packed(d, ty, words.len() / ty.words(), words)
    }
}

/// `d, a, b, c`, and with `.sp` the metadata and its selector.
pub(in crate::lower) fn mma(cx: &mut Lowering) -> Outcome {
    let (shape, layouts) = (cx.matrix_shape()?, [cx.by_rows()?, cx.by_rows()?]);
    let [result, a, b, addend] = [cx.element()?, cx.element()?, cx.element()?, cx.element()?];
    if shape == [8, 8, 4] && [a, b] == [Number::Float(Format::F16); 2] {
        return quads(cx, layouts, addend, result);
    }
    let ([rows @ (8 | 16), 8, depth], [true, false], true) = (shape, layouts, addend == result) else {
        return unknown("this shape with these types");
    };
    let sparse = (cx.has("sp") || cx.has("sp::ordered_metadata")).then_some(0);
    let mut mma = cx.summation(Mma { sparse, ..Mma::new(rows as u8, depth, a, b, result) })?;
    let ([a_words, b_words, c_words], d) = (mma.words(), cx.take()?);
    let mut inputs = [cx.fragment(a, a_words)?, cx.fragment(b, b_words)?, cx.fragment(addend, c_words)?].concat();
    if sparse.is_some() {
        inputs.push(cx.word()?);
        mma.sparse = Some(u8::try_from(cx.constant()?).unwrap_or(u8::MAX));
        if !mma.is_valid() {
            return unknown("this sparsity selector");
        }
    }
    let results = cx.ir.matrix(MatrixOp::Multiply(mma), c_words, &inputs[..]);
    cx.write_fragment(d, result, &results)
}

fn quads(cx: &mut Lowering, [a_by_rows, b_by_rows]: [bool; 2], addend: Number, result: Number) -> Outcome {
    let mma = match (addend, result) {
        (Number::Float(addend @ Format::F16), Number::Float(result @ (Format::F16 | Format::F32)))
        | (Number::Float(addend @ Format::F32), Number::Float(result @ Format::F32)) => {
            QuadMma { a_by_rows, b_by_columns: !b_by_rows, addend, result }
        }
        _ => return unknown("these types"),
    };
    let ([a, b, c, result_words], d, half) = (mma.words(), cx.take()?, Number::Float(Format::F16));
    let inputs = [cx.fragment(half, a)?, cx.fragment(half, b)?, cx.fragment(addend, c)?].concat();
    let results = cx.ir.matrix(MatrixOp::MultiplyQuads(mma), result_words, &inputs[..]);
    cx.write_fragment(d, result, &results)
}

/// Takes the modifiers of 8 by 8 tiles of halves, and says whether they are transposed.
fn tiles(cx: &mut Lowering) -> Outcome<bool> {
    cx.allow(&["sync", "aligned"]);
    cx.require("m8n8")?;
    cx.require("b16")?;
    Ok(cx.has("trans"))
}

fn tile_count(cx: &mut Lowering) -> Outcome<u8> {
    cx.one_of(&[("x1", 1), ("x2", 2), ("x4", 4)])
}

/// `d, [row address]`
pub(in crate::lower) fn ldmatrix(cx: &mut Lowering) -> Outcome {
    let (transposed, count, named, d) = (tiles(cx)?, tile_count(cx)?, cx.state_space(), cx.take()?);
    let place = cx.place(named)?;
    let loaded = cx.ir.load_tiles(place.access(16, Order::Weak), &place.base, count, transposed);
    cx.write_packed(d, Type::B32, count.into(), &loaded)
}

/// `[row address], tiles`
pub(in crate::lower) fn stmatrix(cx: &mut Lowering) -> Outcome {
    let (transposed, count, named) = (tiles(cx)?, tile_count(cx)?, cx.state_space());
    let (place, operand) = (cx.place(named)?, cx.take()?);
    let stored = cx.read_packed(operand, Type::B32, count.into())?;
    cx.ir.store_tiles(place.access(16, Order::Weak), &place.base, &stored, transposed);
    Ok(())
}

/// `d, tile`
pub(in crate::lower) fn movmatrix(cx: &mut Lowering) -> Outcome {
    cx.require("trans")?;
    tiles(cx)?;
    let (d, tile) = (cx.take()?, cx.word()?);
    let transposed = cx.ir.matrix(MatrixOp::Transpose, 1, tile);
    cx.write(d, Type::B32, transposed[0])
}
