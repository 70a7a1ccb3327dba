//! What a module holds.

use std::fmt;
use std::ops::Range;

use super::{Commas, Declaration, Parsed, Parser, Signature, Statement, StatementKind, Token};

/// The unparsed text between a pair of braces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    pub(crate) range: Range<usize>,
    /// The line of the opening brace.
    pub(crate) line: u32,
}

/// `Code` is a function's body and `Data` a section's: where it lies at first, and its contents once they are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item<Code = Body, Data = Body> {
    Version(u32, u32),
    Target(Vec<String>),
    AddressSize(u32),
    /// A number for `.loc`, and the path as it is written, escapes included.
    File(u32, String),
    Pragma(Vec<String>),
    /// A new name, and the function that it stands for.
    Alias(String, String),
    Variable(Declaration),
    Function(Signature, Option<Code>),
    /// Debugging data, under a name without its dot.
    Section(String, Data),
}

fn owned(texts: Vec<&str>) -> Vec<String> {
    texts.into_iter().map(String::from).collect()
}

impl Parser<'_> {
    fn body(&mut self) -> Parsed<Body> {
        if !self.at("{") {
            return self.expected("`{`");
        }
        let body = Body { line: self.line(), range: self.skip_to(|byte| byte == b'}')? };
        self.expect("}")?;
        Ok(body)
    }

    fn version(&mut self) -> Parsed<Item> {
        if let Token::Number(text) = self.token
            && let Some((major, minor)) = text.split_once('.')
            && let (Ok(major), Ok(minor)) = (major.parse(), minor.parse())
        {
            self.advance()?;
            return Ok(Item::Version(major, minor));
        }
        self.expected("a version such as `8.0`")
    }

    fn file(&mut self) -> Parsed<Item> {
        let (number, mut path) = (self.integer()?, self.string()?.to_owned());
        // LLVM can write the folder and the name apart.
        if matches!(self.token, Token::Text(_)) {
            path = format!("{path}/{}", self.string()?);
        }
        // The time stamp and the size.
        while self.eat(",")? {
            self.integer::<u64>()?;
        }
        Ok(Item::File(number, path))
    }

    fn definitions(&mut self) -> Parsed<Vec<Item>> {
        let linkage = self.linkage()?;
        let Token::Dotted(kind @ ("entry" | "func")) = self.token else {
            return Ok(self.declarations(linkage)?.into_iter().map(Item::Variable).collect());
        };
        self.advance()?;
        let signature = self.signature(linkage, kind == "entry")?;
        let body = if self.eat(";")? { None } else { Some(self.body()?) };
        Ok(vec![Item::Function(signature, body)])
    }

    /// The next item, or several if it declares several variables.
    pub(crate) fn items(&mut self) -> Parsed<Vec<Item>> {
        let name = match self.token {
            Token::Dotted(name @ ("version" | "target" | "address_size" | "file" | "pragma" | "alias" | "section")) => {
                name
            }
            Token::Dotted(_) => return self.definitions(),
            Token::Mark(";") => return self.advance().map(|_| Vec::new()),
            _ => return self.expected("a directive"),
        };
        self.advance()?;
        Ok(vec![match name {
            "version" => self.version()?,
            "target" => Item::Target(owned(self.separated(Self::name)?)),
            "address_size" => Item::AddressSize(self.integer()?),
            "file" => self.file()?,
            "pragma" => Item::Pragma(owned(self.pragma()?)),
            "alias" => match self.list_until(";", Self::name)?[..] {
                [alias, function] => Item::Alias(alias.into(), function.into()),
                _ => return self.error("`.alias` takes two names"),
            },
            _ => match self.dotted()? {
                Some(name) => Item::Section(name.into(), self.body()?),
                None => return self.expected("a section's name"),
            },
        }])
    }
}

fn write_body(f: &mut fmt::Formatter<'_>, statements: &[Statement]) -> fmt::Result {
    let mut inline_asm = None;
    f.write_str("\n{\n")?;
    for statement in statements {
        if statement.inline_asm != inline_asm {
            inline_asm.iter().try_for_each(|_| f.write_str("\t// end inline asm\n"))?;
            inline_asm = statement.inline_asm;
            inline_asm.iter().try_for_each(|_| f.write_str("\t// begin inline asm\n"))?;
        }
        let indent = if matches!(statement.kind, StatementKind::Label(_)) { "" } else { "\t" };
        writeln!(f, "{indent}{}", statement.kind)?;
    }
    inline_asm.iter().try_for_each(|_| f.write_str("\t// end inline asm\n"))?;
    f.write_str("}")
}

impl fmt::Display for Item<Vec<Statement<'_>>, &str> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Item::Version(major, minor) => write!(f, ".version {major}.{minor}"),
            Item::Target(names) => write!(f, ".target {}", Commas(names)),
            Item::AddressSize(bits) => write!(f, ".address_size {bits}"),
            Item::File(number, path) => write!(f, ".file {number} \"{path}\""),
            Item::Pragma(texts) => write!(f, ".pragma \"{}\";", texts.join("\", \"")),
            Item::Alias(alias, function) => write!(f, ".alias {alias}, {function};"),
            Item::Variable(declaration) => write!(f, "{declaration};"),
            Item::Function(signature, None) => write!(f, "{signature};"),
            Item::Function(signature, Some(body)) => signature.fmt(f).and_then(|()| write_body(f, body)),
            Item::Section(name, data) => write!(f, ".section .{name}\n{{{data}}}"),
        }
    }
}
