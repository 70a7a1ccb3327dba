//! The initial values of variables.

use crate::syntax::{Class, Declaration, Operand, Parser, SyntaxError, Token};
use crate::{Module, Symbols};

/// An initialiser that reaches further is refused, so that a short text cannot ask for all memory.
const MAX_INITIALISED: u64 = 1 << 32;
const MAX_DIMENSIONS: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DataError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("the PTX has no variable named `{0}`")]
    NoSuchVariable(String),
    #[error("the initial value of `{variable}` needs the address of `{symbol}`, which has none")]
    NoAddress { variable: String, symbol: String },
}

struct Initialiser<'a> {
    parser: Parser<'a>,
    variable: &'a Declaration,
    address_of: &'a dyn Fn(&str) -> Option<u64>,
    bytes: Vec<u8>,
}

impl Initialiser<'_> {
    /// Fills the `size` bytes from `start`, which are an array of the given shape.
    fn array(&mut self, shape: &[u64], start: u64, size: u64) -> Result<(), DataError> {
        self.parser.expect("{")?;
        let mut at = start;
        while !self.parser.eat("}")? {
            if at > start {
                self.parser.expect(",")?;
            }
            // Inner braces may be left out.
            let inner = if self.parser.at("{") { shape.get(1..).unwrap_or_default() } else { &[] };
            let step = inner.iter().fold(self.variable.ty.bytes().into(), |step: u64, &n| step.saturating_mul(n));
            if step == 0 || at.saturating_add(step) > (start + size).min(MAX_INITIALISED) {
                self.parser.error::<()>(format!("`{}` has too many initial values", self.variable.name))?;
            }
            if inner.is_empty() { self.scalar(at) } else { self.array(inner, at, step) }?;
            at += step;
        }
        Ok(())
    }

    fn scalar(&mut self, at: u64) -> Result<(), DataError> {
        let (value, size) = (u128::from(self.value(true)?), self.variable.ty.bytes() as usize);
        self.bytes.resize(at as usize, 0);
        self.bytes.extend(value.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(size));
        Ok(())
    }

    fn value(&mut self, may_mask: bool) -> Result<u64, DataError> {
        let (operand, ty) = (self.parser.operand()?, self.variable.ty);
        Ok(match operand {
            // `0xFF00(address)` picks one byte.
            Operand::Integer(mask) if may_mask && self.parser.eat("(")? => {
                let picked = (self.value(false)? & mask as u64).unbounded_shr(mask.trailing_zeros());
                self.parser.expect(")")?;
                picked
            }
            Operand::Name("generic") if self.parser.eat("(")? => {
                let target = self.parser.operand()?;
                self.parser.expect(")")?;
                let has_offset = matches!(self.parser.token, Token::Mark("+" | "-"));
                let offset = if has_offset { self.parser.operand()? } else { Operand::Integer(0) };
                self.address(&target)?.wrapping_add(self.address(&offset)?)
            }
            Operand::Integer(value) if !may_mask => value as u64,
            _ => operand.literal_bits(ty).map_or_else(|| self.address(&operand), Ok)?,
        })
    }

    fn address(&self, operand: &Operand) -> Result<u64, DataError> {
        let (symbol, offset) = match *operand {
            Operand::Integer(value) => return Ok(value as u64),
            Operand::Name(name) => (name, 0),
            Operand::Offset(name, offset) => (name, offset),
            _ => self.parser.error(format!("`{operand}` is not a value of type `{}`", self.variable.ty))?,
        };
        let missing = || DataError::NoAddress { variable: self.variable.name.clone(), symbol: symbol.into() };
        Ok((self.address_of)(symbol).ok_or_else(missing)?.wrapping_add_signed(offset))
    }
}

impl Module {
    /// The first bytes of a variable when the module is loaded; the rest are zeros. `module` is the number under
    /// which `symbols` knows this module.
    pub fn initial_bytes(&self, name: &str, module: usize, symbols: &dyn Symbols) -> Result<Vec<u8>, DataError> {
        let (variable, line) = self.variable(name).ok_or_else(|| DataError::NoSuchVariable(name.into()))?;
        let Some(text) = variable.initialiser.as_deref().filter(|_| !matches!(variable.ty.class, Class::Opaque(_)))
        else {
            return Ok(Vec::new());
        };
        let address_of = &|symbol: &str| match self.function(symbol) {
            Some(function) => symbols.function_pointer(&function.signature.name),
            None => symbols.variable(module, symbol),
        };
        let mut reader = Initialiser { parser: Parser::new(text, line)?, variable, address_of, bytes: Vec::new() };
        let lanes = Some(u64::from(variable.lanes)).filter(|&lanes| lanes > 1);
        let shape: Vec<u64> = variable.dimensions.iter().copied().chain(lanes).collect();
        match shape.len() {
            0 => reader.scalar(0)?,
            1..=MAX_DIMENSIONS => reader.array(&shape, 0, variable.size())?,
            _ => reader.parser.error(format!("`{name}` has too many dimensions"))?,
        }
        if reader.parser.token != Token::End {
            reader.parser.expected::<()>("`;`")?;
        }
        Ok(reader.bytes)
    }
}
