//! The data of a debugging section.

use super::{Parsed, Parser, Token};

impl Parser<'_> {
    pub(crate) fn section_bytes(&mut self, bytes: &mut Vec<u8>) -> Parsed<()> {
        let mut width = 1;
        loop {
            let value = match self.advance()? {
                Token::End => return Ok(()),
                Token::Dotted(kind @ ("b8" | "b16" | "b32" | "b64")) => {
                    width = kind[1..].parse::<usize>().unwrap_or(8) / 8;
                    continue;
                }
                Token::Mark(",") => continue,
                Token::Word(_) if self.eat(":")? => continue,
                Token::Word(_) | Token::Dotted(_) => 0,
                Token::Number(digits) if let Some(value) = number(digits) => value,
                other => return self.error(format!("a section cannot hold {other}")),
            };
            // What is added to a name is of no more use than the name.
            while self.eat("+")? || self.eat("-")? {
                self.advance()?;
            }
            bytes.extend_from_slice(&value.to_le_bytes()[..width]);
        }
    }
}

fn number(digits: &str) -> Option<u64> {
    digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}
