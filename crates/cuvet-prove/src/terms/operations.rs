//! The terms that an operation gives. One that is not written over a domain is an uninterpreted function.

use cuvet_ir::float::Format;
use cuvet_ir::pure::{BitOp, ConvertOp, IntOp, Integer, LongOp, MAX_WORDS, MufuOp, Sign};
use cuvet_ir::{Pure, Space};
use smallvec::smallvec;

use super::{Function, Node, Operator, Term, Terms, Words, is_signed, ones};

impl Terms {
    /// The word at an address of the parameters or of constant memory.
    pub(crate) fn constant_memory(&mut self, space: Space, address: Term) -> Term {
        self.opaque(Node::Apply(Function::Memory(space), smallvec![address]), 32, (0, ones(32)))
    }

    /// The low `width` bits of one result.
    pub(super) fn uninterpreted(&mut self, operation: Pure, operands: &[Term], result: u8, width: u32) -> Term {
        let index = self.operations.iter().position(|&known| known == operation).unwrap_or_else(|| {
            self.operations.push(operation);
            self.operations.len() - 1
        });
        let node = Node::Apply(Function::Operation { index: index as u16, result }, operands.into());
        self.make(node, width, |terms, node| terms.opaque(node, width, (0, ones(width))))
    }

    /// The same, extended through a word.
    pub(super) fn uninterpreted_word(&mut self, operation: Pure, operands: &[Term], result: u8, width: u32) -> Term {
        let bits = self.uninterpreted(operation, operands, result, width);
        self.extend(bits, false, 32)
    }

    /// The operation and operands, if the term is this result of an uninterpreted one.
    pub(crate) fn as_operation(&self, term: Term, wanted: u8) -> Option<(Pure, Words)> {
        match self.node(term) {
            Node::Apply(Function::Operation { index, result }, operands) if *result == wanted => {
                Some((self.operations[usize::from(*index)], operands.clone()))
            }
            Node::Extend { signed: false, term } => self.as_operation(*term, wanted),
            _ => None,
        }
    }

    pub(crate) fn value_of(&mut self, operation: impl Into<Pure>, operands: &[Term]) -> Term {
        self.operation(operation.into(), operands)[0]
    }

    pub(crate) fn operation(&mut self, operation: Pure, operands: &[Term]) -> Words {
        let constants: Option<Vec<u32>> = operands.iter().map(|&word| Some(self.as_constant(word)? as u32)).collect();
        if let Some(inputs) = constants {
            let mut outputs = [0; MAX_WORDS];
            operation.evaluate(&inputs, &mut outputs);
            return outputs[..operation.arity().1].iter().map(|&word| self.word(word)).collect();
        }
        let special = match operation {
            Pure::Int(IntOp::Div(sign)) | Pure::Long(LongOp::Div(sign)) => self.division(sign, false, operands),
            Pure::Int(IntOp::Rem(sign)) | Pure::Long(LongOp::Rem(sign)) => self.division(sign, true, operands),
            Pure::Bit(counting) => self.count_bits(counting, operands).map(|count| smallvec![count]),
            Pure::Convert(conversion) => self.conversion(conversion, operands),
            Pure::Mufu(
                MufuOp::ReciprocalHalf(_)
                | MufuOp::ReciprocalSqrtHalf(_)
                | MufuOp::SqrtHalf(_)
                | MufuOp::Exp2Half(_)
                | MufuOp::Log2Half(_)
                | MufuOp::SinHalf(_)
                | MufuOp::CosHalf(_)
                | MufuOp::TanhHalf(_),
            ) => {
                let half = self.field(operands[0], 0, 16, false);
                Some(smallvec![self.uninterpreted_word(operation, &[half], 0, 16)])
            }
            _ => self.float_operation(operation, operands),
        };
        special.or_else(|| self.interpret(operation, operands)).unwrap_or_else(|| {
            (0..operation.arity().1).map(|result| self.uninterpreted(operation, operands, result as u8, 32)).collect()
        })
    }

    /// Every search for the highest bit is written with the count of a word's leading zeros.
    fn count_bits(&mut self, operation: BitOp, operands: &[Term]) -> Option<Term> {
        let (zeros, sign) = match operation {
            BitOp::CountOnes | BitOp::LeadingZeros => {
                return Some(self.uninterpreted_word(operation.into(), operands, 0, 6));
            }
            BitOp::LeadingZerosLong => {
                let [low, high] = [0, 1].map(|word| self.value_of(BitOp::LeadingZeros, &[operands[word]]));
                let (has_high, below) = (self.is_nonzero(operands[1]), self.with_constant(Operator::Add, low, 32));
                return Some(self.select(has_high, high, below));
            }
            BitOp::FindHighest(sign) => (BitOp::LeadingZeros, sign),
            BitOp::FindHighestLong(sign) => (BitOp::LeadingZerosLong, sign),
            _ => return None,
        };
        let top = operands[operands.len() - 1];
        let flip = if sign == Sign::Signed {
            self.with_constant(Operator::Right { signed: true }, top, 31)
        } else {
            self.word(0)
        };
        let words: Words = operands.iter().map(|&word| self.binary(Operator::Xor, word, flip)).collect();
        let (last, zeros) = (self.word(32 * words.len() as u32 - 1), self.value_of(zeros, &words));
        Some(self.sub(last, zeros))
    }

    /// It reads only the bits of its source's type, and sets only those of its result's.
    fn conversion(&mut self, conversion: ConvertOp, operands: &[Term]) -> Option<Words> {
        // A `tf32` lies in the high bits of its word.
        let float = |format: Format| (if format == Format::Tf32 { 32 } else { format.bits() }, false);
        let integer = |integer: Integer| (u32::from(integer.bits), is_signed(integer.sign));
        let ((read, _), (written, signed)) = match conversion {
            ConvertOp::Reformat(from, to, _) | ConvertOp::FloatToFloat(from, to, _) => (float(from), float(to)),
            ConvertOp::FloatToInteger(from, to, _) => (float(from), integer(to)),
            ConvertOp::IntegerToFloat(from, to, _) => (integer(from), float(to)),
            ConvertOp::ToIntegral(format, _) => (float(format), float(format)),
            ConvertOp::SaturateInteger(from, to) => return Some(self.saturate(from, to, operands)),
            _ => return None,
        };
        let mut operands = Words::from_slice(operands);
        if read <= 32 {
            operands[0] = self.field(operands[0], 0, read, false);
            operands[1..].fill(self.word(0));
        }
        if written > 32 {
            return Some([0, 1].map(|result| self.uninterpreted(conversion.into(), &operands, result, 32))[..].into());
        }
        let bits = self.uninterpreted(conversion.into(), &operands, 0, written);
        let long = self.extend(bits, signed, 64);
        Some(self.split(long)[..operands.len()].into())
    }

    fn saturate(&mut self, from: Integer, to: Integer, operands: &[Term]) -> Words {
        let (whole, signed) = (self.join(operands[0], operands[1]), is_signed(from.sign));
        let (bits, width) = (self.slice(whole, 0, from.bits.into()), if from.bits > 32 { 64 } else { 32 });
        let value = self.extend(bits, signed, width);
        let long = self.extend(value, signed, 64);
        let mut words = self.split(long);
        for (far, is_upper) in [(i128::MIN, false), (i128::MAX, true)] {
            let limit = from.sign.saturate(to.sign.saturate(far, to.bits.into()), from.bits.into()) as u128;
            let (bound, wide) = (self.constant(limit, width), self.constant(limit, 64));
            let is_beyond = if is_upper { self.less(signed, bound, value) } else { self.less(signed, value, bound) };
            let limits = self.split(wide);
            words = [0, 1].map(|word| self.select(is_beyond, limits[word], words[word]));
        }
        words[..].into()
    }
}
