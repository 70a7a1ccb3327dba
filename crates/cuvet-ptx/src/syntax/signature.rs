//! What stands before a function's body.

use std::fmt;

use super::{Commas, Declaration, Linkage, Parsed, Parser, Token};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub name: String,
    pub results: Vec<Declaration>,
    pub parameters: Vec<Declaration>,
    pub tuning: Vec<Tuning>,
    pub pragmas: Vec<String>,
}

/// A directive such as `.maxntid 256, 1, 1` or `.noreturn`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    pub name: String,
    pub values: Vec<u32>,
}

impl Signature {
    /// The values of a directive, named without its dot.
    pub fn tuning(&self, name: &str) -> Option<&[u32]> {
        self.tuning.iter().find(|tuning| tuning.name == name).map(|tuning| &tuning.values[..])
    }

    /// Prints all that follows `.func`, `.entry` or `.callprototype`.
    pub(super) fn write_rest(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.results.is_empty() {
            write!(f, " ({})", Commas(&self.results))?;
        }
        write!(f, " {} ({})", self.name, Commas(&self.parameters))?;
        for tuning in &self.tuning {
            write!(
                f,
                " .{}{}{}",
                tuning.name,
                if tuning.values.is_empty() { "" } else { " " },
                Commas(&tuning.values)
            )?;
        }
        self.pragmas.iter().try_for_each(|pragma| write!(f, " .pragma \"{pragma}\";"))
    }
}

impl<'a> Parser<'a> {
    fn parameters(&mut self) -> Parsed<Vec<Declaration>> {
        if self.eat("(")? { self.list_until(")", Self::parameter) } else { Ok(Vec::new()) }
    }

    /// What follows `.pragma`.
    pub(super) fn pragma(&mut self) -> Parsed<Vec<&'a str>> {
        self.list_until(";", Self::string)
    }

    /// What follows `.func`, `.entry` or `.callprototype`.
    pub(super) fn signature(&mut self, linkage: Linkage, is_kernel: bool) -> Parsed<Signature> {
        if self.eat_token(Token::Dotted("attribute"))? {
            self.attributes()?;
        }
        let (results, name, parameters) = (self.parameters()?, self.name()?.into(), self.parameters()?);
        let (mut tuning, mut pragmas) = (Vec::new(), Vec::new());
        while let Some(name) = self.dotted()? {
            if name == "pragma" {
                pragmas.extend(self.pragma()?.into_iter().map(String::from));
                continue;
            }
            let values =
                if matches!(self.token, Token::Number(_)) { self.separated(Self::integer)? } else { Vec::new() };
            tuning.push(Tuning { name: name.into(), values });
        }
        Ok(Signature { linkage, is_kernel, name, results, parameters, tuning, pragmas })
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.linkage, if self.is_kernel { ".entry" } else { ".func" })?;
        self.write_rest(f)
    }
}
