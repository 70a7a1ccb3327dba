//! The data of a debugging section.

use super::{Parsed, Parser, Token};

/// A section's bytes. A name stands for an address, and is read as its place among the `names`, from 1. One that is narrower
/// than an address is read as 0.
#[derive(Debug, Default)]
pub(crate) struct SectionData<'a> {
    pub(crate) bytes: Vec<u8>,
    /// Each label, with its offset.
    pub(crate) labels: Vec<(&'a str, usize)>,
    /// Each name among the data, with the offset just past it.
    pub(crate) names: Vec<(&'a str, usize)>,
}

impl<'a> Parser<'a> {
    pub(crate) fn section_data(&mut self, data: &mut SectionData<'a>) -> Parsed<()> {
        let mut width = 1;
        loop {
            let value = match self.advance()? {
                Token::End => return Ok(()),
                Token::Dotted(kind @ ("b8" | "b16" | "b32" | "b64")) => {
                    width = kind[1..].parse::<usize>().unwrap_or(8) / 8;
                    continue;
                }
                Token::Mark(",") => continue,
                Token::Word(label) if self.eat(":")? => {
                    data.labels.push((label, data.bytes.len()));
                    continue;
                }
                Token::Word(name) => {
                    data.names.push((name, data.bytes.len() + width));
                    if width == 8 { data.names.len() as u64 } else { 0 }
                }
                Token::Dotted(_) => 0,
                Token::Number(digits) if let Some(value) = number(digits) => value,
                other => return self.error(format!("a section cannot hold {other}")),
            };
            // What is added to a name is of no more use than the name.
            while self.eat("+")? || self.eat("-")? {
                self.advance()?;
            }
            data.bytes.extend_from_slice(&value.to_le_bytes()[..width]);
        }
    }
}

fn number(digits: &str) -> Option<u64> {
    digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}
