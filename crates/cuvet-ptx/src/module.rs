//! A module's text, with an index of what it defines.

use std::ffi::CStr;
use std::fmt::Write;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::{Kernel, PARAMETER_BASE};
use crate::syntax::{
    Body, Declaration, Item, Linkage, Parsed, Parser, SectionData, Signature, StateSpace, Statement, StatementKind,
    SyntaxError, Token,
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
    address_taken: OnceLock<Vec<usize>>,
    debug_strings: OnceLock<FxHashMap<String, Arc<str>>>,
    frames: OnceLock<FxHashMap<String, Vec<u64>>>,
    uses_reserved_shared: OnceLock<bool>,
    /// By the name of their frame.
    scoped_locals: Option<FxHashMap<String, Vec<ScopedLocal>>>,
}

/// A variable in a stack frame, which lives only in the code between two labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScopedLocal {
    pub frame: String,
    pub bytes: Range<u32>,
    pub labels: [String; 2],
    /// The places of the source's own labels in that code. One that is not known is empty.
    pub goto_targets: Vec<String>,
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
        let (address_taken, debug_strings, frames, uses_reserved_shared, scoped_locals) = Default::default();
        Ok(Module {
            text,
            items,
            names,
            kernels,
            files,
            address_taken,
            debug_strings,
            frames,
            uses_reserved_shared,
            scoped_locals,
        })
    }

    /// For clang's unoptimised code, whose loops then end these variables' lifetimes.
    pub fn with_scoped_locals(mut self, locals: Vec<ScopedLocal>) -> Module {
        let by_frame = self.scoped_locals.insert(FxHashMap::default());
        locals.into_iter().for_each(|local| by_frame.entry(local.frame.clone()).or_default().push(local));
        self
    }

    pub(crate) fn scoped_locals(&self, frame: &str) -> &[ScopedLocal] {
        self.scoped_locals.as_ref().and_then(|by_frame| by_frame.get(frame)).map_or(&[], |locals| locals)
    }

    pub fn text(&self) -> &str {
        &self.text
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

    fn section_data(&self, name: &str) -> Result<SectionData<'_>, SyntaxError> {
        let mut data = SectionData::default();
        for item in self.items() {
            match item {
                Item::Section(found, body) if found == name => self.parser(body)?.section_data(&mut data)?,
                _ => {}
            }
        }
        Ok(data)
    }

    /// The bytes of a debugging section, such as `debug_info`, and its names. An address in it is a place among those, from 1.
    pub fn section(&self, name: &str) -> Result<(Vec<u8>, Vec<&str>), SyntaxError> {
        self.section_data(name).map(|data| (data.bytes, data.names.into_iter().map(|(name, _)| name).collect()))
    }

    /// The text at a label of `debug_str`, where line tables keep the names of inlined functions.
    pub(crate) fn debug_string(&self, label: &str) -> Option<Arc<str>> {
        let read = || {
            let SectionData { bytes, labels, .. } = self.section_data("debug_str").unwrap_or_default();
            let text = |start: usize| Some(CStr::from_bytes_until_nul(&bytes[start..]).ok()?.to_string_lossy().into());
            labels.into_iter().filter_map(|(label, start)| Some((label.to_owned(), text(start)?))).collect()
        };
        self.debug_strings.get_or_init(read).get(label).cloned()
    }

    /// The offsets at which variables start in a stack frame, in order. Only a debug build tells them: it gives each
    /// variable's place as the frame's address, and then an operation that adds a constant.
    pub fn variables_in_frame(&self, frame: &str) -> &[u64] {
        const DW_OP_PLUS_UCONST: u8 = 0x23;
        // clang describes some parts of objects as variables too.
        if self.scoped_locals.is_some() {
            return &[];
        }
        let read = || {
            let SectionData { bytes, names, .. } = self.section_data("debug_info").unwrap_or_default();
            let mut starts: FxHashMap<String, Vec<u64>> = FxHashMap::default();
            for (name, end) in names {
                let Some([DW_OP_PLUS_UCONST, digits @ ..]) = bytes.get(end..) else { continue };
                let count = digits.iter().take(4).take_while(|&&digit| digit >= 0x80).count() + 1;
                let offset = digits.iter().take(count).rfold(0, |sum, digit| sum << 7 | u64::from(digit & 0x7f));
                starts.entry(name.into()).or_default().push(offset);
            }
            starts.values_mut().for_each(|offsets| offsets.sort_unstable());
            starts
        };
        self.frames.get_or_init(read).get(frame).map_or(&[], |starts| starts)
    }

    /// Whether any function asks where the shared memory that CUDA reserves lies.
    pub fn uses_reserved_shared(&self) -> bool {
        // Bodies are parsed only when they run, and nothing but these special registers can be spelled so.
        *self.uses_reserved_shared.get_or_init(|| self.text.contains("%reserved_smem_offset"))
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

    /// Whether both have the same code, from the same places in the sources. The rest of the debug information may differ.
    pub fn has_same_code(&self, other: &Module) -> bool {
        let is_same_statement = |a: &Statement, b: &Statement| match (&a.kind, &b.kind) {
            (StatementKind::Location(a), StatementKind::Location(b)) => {
                let (a, b) = (a.position, b.position);
                (self.file(a.file), a.line, a.column) == (other.file(b.file), b.line, b.column)
            }
            (a, b) => a == b,
        };
        let is_same = |a: &Item<Vec<Statement>, &str>, b: &Item<Vec<Statement>, &str>| match (a, b) {
            (Item::Function(a, Some(ours)), Item::Function(b, Some(theirs))) => {
                a == b && ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_same_statement(a, b))
            }
            (a, b) => a == b,
        };
        let (Ok(mut ours), Ok(mut theirs)) = (self.tree(), other.tree()) else { return self.text == other.text };
        for items in [&mut ours, &mut theirs] {
            items.retain(|item| !matches!(item, Item::File(..) | Item::Section(..)));
        }
        ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| is_same(a, b))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_the_same_whatever_else_the_debug_information_describes() {
        let module = |body: &str, rest: &str| {
            Module::parse(format!(".version 8.0\n.target sm_90\n.entry k() {{\n{body}\nret; }}\n{rest}")).unwrap()
        };
        let own = module(".loc 1 5 2", ".file 1 \"k.cu\"");
        let described = ".file 1 \"log.h\"\n.file 2 \"k.cu\"\n.section .debug_info { .b8 1 }";
        assert!(own.has_same_code(&module(".loc 2 5 2", described)));
        for body in [".loc 1 5 2", ".loc 2 6 2", ".loc 2 5 2\ntrap;"] {
            assert!(!own.has_same_code(&module(body, described)), "{body}");
        }
        assert!(!own.has_same_code(&module(".loc 1 5 2", ".file 1 \"k.cu\"\n.global .b8 more;")));
    }
}
