//! A module's text, with an index of what it defines.

use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::{Kernel, PARAMETER_BASE};
use crate::syntax::{
    Body, Declaration, Item, Linkage, Parsed, Parser, Signature, StateSpace, Statement, SyntaxError, Token,
};

#[derive(Debug)]
pub struct Module {
    text: String,
    /// Each with its line.
    items: Vec<(u32, Item)>,
    /// Indices into `items`. A definition wins over a declaration.
    names: FxHashMap<String, usize>,
    kernels: Vec<Kernel>,
    files: FxHashMap<u32, Arc<str>>,
    line_starts: OnceLock<Vec<usize>>,
    address_taken: OnceLock<Vec<usize>>,
}

/// A kernel or device function.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    pub signature: &'a Signature,
    module: &'a Module,
    body: Option<&'a Body>,
}

impl<'a> Function<'a> {
    pub fn is_defined(&self) -> bool {
        self.body.is_some()
    }

    /// Parses its body; a function that is only declared has no statements.
    pub fn statements(&self) -> Result<Vec<Statement<'a>>, SyntaxError> {
        self.body.map_or(Ok(Vec::new()), |body| self.module.parser(body)?.statements())
    }
}

fn defines(item: &Item) -> bool {
    match item {
        Item::Variable(declaration) => declaration.linkage != Linkage::Extern,
        Item::Function(_, body) => body.is_some(),
        _ => true,
    }
}

/// Compilers write a path's odd bytes as C escapes.
fn unescape(path: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), path.as_bytes());
    loop {
        let (byte, after) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] | [byte, after @ ..] => (*byte, after),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
        rest = after;
    }
}

impl Module {
    /// Reads everything but function bodies and initialisers, whose errors show when they are used.
    pub fn parse(text: impl Into<String>) -> Result<Module, SyntaxError> {
        let (text, mut items) = (text.into(), Vec::new());
        let mut parser = Parser::new(&text, 1)?;
        if parser.token != Token::Dotted("version") {
            return parser.expected("`.version`, with which PTX starts");
        }
        while parser.token != Token::End {
            let line = parser.line();
            items.extend(parser.items()?.into_iter().map(|item| (line, item)));
        }
        let (mut names, mut kernels, mut files) = (FxHashMap::default(), Vec::new(), FxHashMap::default());
        for (index, (line, item)) in items.iter().enumerate() {
            let error = |message: String| SyntaxError { line: *line, message };
            let name = match item {
                Item::Variable(Declaration { name, .. }) | Item::Alias(name, _) => name,
                Item::Function(signature, _) => &signature.name,
                Item::File(number, path) => {
                    files.insert(*number, unescape(path).into());
                    continue;
                }
                Item::AddressSize(bits) if *bits != 64 => return Err(error("addresses must have 64 bits".into())),
                _ => continue,
            };
            let known: &mut usize = names.entry(name.clone()).or_insert(index);
            if *known != index && defines(item) {
                if defines(&items[*known].1) {
                    return Err(error(format!("`{name}` is already defined on line {}", items[*known].0)));
                }
                *known = index;
            }
            if let Item::Function(signature @ Signature { is_kernel: true, .. }, Some(_)) = item {
                kernels.push(
                    Kernel::of(signature, PARAMETER_BASE)
                        .ok_or_else(|| error("the parameters are too large".into()))?,
                );
            }
        }
        Ok(Module { text, items, names, kernels, files, line_starts: OnceLock::new(), address_taken: OnceLock::new() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text of a line, counted from 1, without its indentation.
    pub fn line(&self, number: u32) -> Option<&str> {
        let starts = self
            .line_starts
            .get_or_init(|| std::iter::once(0).chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect());
        self.text[*starts.get((number as usize).checked_sub(1)?)?..].lines().next().map(str::trim)
    }

    fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().map(|(_, item)| item)
    }

    /// The ISA's major and minor version.
    pub fn version(&self) -> (u32, u32) {
        let version = |item: &Item| if let Item::Version(major, minor) = *item { Some((major, minor)) } else { None };
        self.items().find_map(version).unwrap_or_default()
    }

    /// The architecture that `.target` names, such as `sm_90a`.
    pub fn target(&self) -> Option<&str> {
        let mut names = self.items().flat_map(|item| if let Item::Target(names) = item { &names[..] } else { &[] });
        names.find(|name| name.starts_with("sm_") || name.starts_with("compute_")).map(String::as_str)
    }

    /// The path that `.file` gives this number.
    pub fn file(&self, number: u32) -> Option<&Arc<str>> {
        self.files.get(&number)
    }

    /// The bytes of a debugging section, such as `debug_info`. Names stand for addresses, and are read as 0.
    pub fn section(&self, name: &str) -> Result<Vec<u8>, SyntaxError> {
        let mut bytes = Vec::new();
        for item in self.items() {
            match item {
                Item::Section(found, body) if found == name => self.parser(body)?.section_bytes(&mut bytes)?,
                _ => {}
            }
        }
        Ok(bytes)
    }

    /// The kernels that it defines, in order.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }

    /// The global, managed and constant variables that it defines, in order.
    pub fn variables(&self) -> impl Iterator<Item = &Declaration> {
        self.items().filter(|item| defines(item)).filter_map(|item| match item {
            Item::Variable(variable @ Declaration { space: StateSpace::Global | StateSpace::Constant, .. }) => {
                Some(variable)
            }
            _ => None,
        })
    }

    /// A variable of any state space that is declared outside all functions, and its line.
    pub fn variable(&self, name: &str) -> Option<(&Declaration, u32)> {
        match &self.items[*self.names.get(name)?] {
            (line, Item::Variable(declaration)) => Some((declaration, *line)),
            _ => None,
        }
    }

    fn function_at(&self, index: usize) -> Option<Function<'_>> {
        let Item::Function(signature, body) = &self.items[index].1 else { return None };
        Some(Function { signature, module: self, body: body.as_ref() })
    }

    /// An alias gives the function that it stands for.
    pub fn function(&self, name: &str) -> Option<Function<'_>> {
        let index = *self.names.get(name)?;
        match &self.items[index].1 {
            Item::Alias(_, function) => self.function_at(*self.names.get(function)?),
            _ => self.function_at(index),
        }
    }

    /// The kernels and device functions that it defines, in order.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        (0..self.items.len()).filter_map(|index| self.function_at(index)).filter(Function::is_defined)
    }

    /// The device functions that an initialiser or an instruction other than a call names, in order. The first use
    /// reads the whole text.
    pub fn address_taken_functions(&self) -> impl Iterator<Item = &str> {
        let indices = self.address_taken.get_or_init(|| {
            let mut found = FxHashSet::default();
            for item in self.items() {
                let text = match item {
                    Item::Variable(Declaration { initialiser: Some(text), .. }) => text,
                    Item::Function(_, Some(body)) => &self.text[body.range.clone()],
                    _ => continue,
                };
                // An error is reported when the text is parsed in earnest.
                let _ = self.find_function_names(text, &mut found);
            }
            let mut indices: Vec<usize> = found.into_iter().collect();
            indices.sort_unstable();
            indices
        });
        let functions = indices.iter().filter_map(|&index| self.function_at(index));
        functions.filter(|function| !function.signature.is_kernel).map(|function| function.signature.name.as_str())
    }

    fn find_function_names(&self, text: &str, found: &mut FxHashSet<usize>) -> Parsed<()> {
        let (mut parser, mut in_call) = (Parser::new(text, 1)?, false);
        loop {
            match parser.advance()? {
                Token::End => return Ok(()),
                Token::Word("call") => in_call = true,
                Token::Mark(";") => in_call = false,
                Token::Word(name) if !in_call && !name.starts_with('%') => {
                    found.extend(self.function(name).and_then(|function| self.names.get(&function.signature.name)));
                }
                _ => {}
            }
        }
    }

    fn parser(&self, body: &Body) -> Parsed<Parser<'_>> {
        Parser::new(&self.text[body.range.clone()], body.line)
    }

    /// The whole syntax tree. Each item prints as PTX, so a changed tree gives a changed module.
    pub fn tree(&self) -> Result<Vec<Item<Vec<Statement<'_>>, &str>>, SyntaxError> {
        let read = |item: &Item| {
            Ok(match item.clone() {
                Item::Version(major, minor) => Item::Version(major, minor),
                Item::Target(names) => Item::Target(names),
                Item::AddressSize(bits) => Item::AddressSize(bits),
                Item::File(number, path) => Item::File(number, path),
                Item::Pragma(texts) => Item::Pragma(texts),
                Item::Alias(alias, function) => Item::Alias(alias, function),
                Item::Variable(declaration) => Item::Variable(declaration),
                Item::Function(signature, body) => {
                    Item::Function(signature, body.map(|body| self.parser(&body)?.statements()).transpose()?)
                }
                Item::Section(name, body) => Item::Section(name, &self.text[body.range]),
            })
        };
        self.items().map(read).collect()
    }

    /// The text of [`Module::tree`]: the same module, without comments and with even spacing.
    pub fn print(&self) -> Result<String, SyntaxError> {
        let mut text = String::with_capacity(self.text.len());
        for item in self.tree()? {
            let _ = writeln!(text, "{item}");
        }
        Ok(text)
    }
}
