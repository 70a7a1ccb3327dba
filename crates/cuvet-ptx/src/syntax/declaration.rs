//! Declarations of registers, parameters and variables.

use std::fmt::{self, Write};

use super::{Operand, Parsed, Parser, Token, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    /// Known in its own module alone.
    #[default]
    Internal,
    Visible,
    Weak,
    Common,
    /// Defined elsewhere, or dynamic shared memory.
    Extern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Register,
    Param,
    Local,
    Shared,
    Global,
    Constant,
}

const LINKAGES: [(&str, Linkage); 4] =
    [("visible", Linkage::Visible), ("weak", Linkage::Weak), ("common", Linkage::Common), ("extern", Linkage::Extern)];

const SPACES: [(&str, StateSpace); 6] = [
    ("reg", StateSpace::Register),
    ("param", StateSpace::Param),
    ("local", StateSpace::Local),
    ("shared", StateSpace::Shared),
    ("global", StateSpace::Global),
    ("const", StateSpace::Constant),
];

/// More than any GPU holds, and small enough that sums of sizes cannot overflow.
const MAX_SIZE: u64 = 1 << 44;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub linkage: Linkage,
    pub space: StateSpace,
    pub managed: bool,
    /// A power of two.
    pub explicit_align: Option<u32>,
    /// 1 unless it is a vector.
    pub lanes: u32,
    pub ty: Type,
    /// What a pointer parameter promises, as written: ` .ptr .global .align 16`.
    pub pointee: String,
    pub name: String,
    /// `%r<5>` declares `%r0` to `%r4`.
    pub count: Option<u32>,
    /// Outermost first; 0 where the size is left open and no initialiser settles it.
    pub dimensions: Vec<u64>,
    /// The text after `=`, which is parsed when it is needed.
    pub initialiser: Option<Box<str>>,
}

impl Declaration {
    /// The bytes of one array element.
    pub fn element_size(&self) -> u64 {
        u64::from(self.ty.bytes() * self.lanes)
    }

    pub fn size(&self) -> u64 {
        self.dimensions.iter().fold(self.element_size(), |size, &length| size.saturating_mul(length))
    }

    pub fn align(&self) -> u64 {
        self.explicit_align.map_or(0, u64::from).max(self.element_size())
    }
}

impl<'a> Parser<'a> {
    fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Parsed<Option<T>> {
        let found = choices.iter().find(|choice| self.token == Token::Dotted(choice.0));
        found.map(|&(_, value)| self.advance().map(|_| value)).transpose()
    }

    pub(super) fn linkage(&mut self) -> Parsed<Linkage> {
        Ok(self.one_of(&LINKAGES)?.unwrap_or_default())
    }

    /// The parentheses after `.attribute`. Gives whether `.managed` is in them.
    pub(super) fn attributes(&mut self) -> Parsed<bool> {
        self.expect("(")?;
        let managed = self.list_until(")", |parser| {
            let Some(name) = parser.dotted()? else { return parser.expected("an attribute") };
            if parser.eat("(")? {
                parser.list_until(")", Self::operand)?;
            }
            Ok(name == "managed")
        })?;
        Ok(managed.contains(&true))
    }

    fn pointee(&mut self) -> Parsed<String> {
        let mut text = String::from(" .ptr");
        while let Some(word) = self.dotted()? {
            let amount = if word == "align" { format!(" {}", self.integer::<u32>()?) } else { String::new() };
            let _ = write!(text, " .{word}{amount}");
        }
        Ok(text)
    }

    /// Everything before the name.
    fn declaration_head(&mut self, linkage: Linkage) -> Parsed<Declaration> {
        let (mut space, mut ty, mut managed, mut explicit_align, mut lanes) = (None, None, false, None, 1);
        let mut pointee = String::new();
        while let Token::Dotted(word) = self.token {
            if let Some(found) = self.one_of(&SPACES)? {
                space = Some(found);
            } else if let Some(found) = self.one_of(&[("v2", 2), ("v4", 4), ("v8", 8)])? {
                lanes = found;
            } else if self.eat_token(Token::Dotted("attribute"))? {
                managed |= self.attributes()?;
            } else if self.eat_token(Token::Dotted("ptr"))? {
                pointee = self.pointee()?;
            } else if self.eat_token(Token::Dotted("align"))? {
                explicit_align = Some(self.integer::<u32>()?);
            } else if let Some(found) = Type::named(word) {
                self.advance()?;
                ty = Some(found);
            } else {
                return self.error(format!("unknown directive or type `.{word}`"));
            }
        }
        let Some(space) = space else { return self.expected("a state space such as `.reg` or `.global`") };
        let Some(ty) = ty else { return self.expected("a type") };
        if let Some(align) = explicit_align.filter(|align| !align.is_power_of_two()) {
            return self.error(format!("the alignment {align} is not a power of two"));
        }
        let (name, count, dimensions, initialiser) = (String::new(), None, Vec::new(), None);
        Ok(Declaration {
            linkage,
            space,
            managed,
            explicit_align,
            lanes,
            ty,
            pointee,
            name,
            count,
            dimensions,
            initialiser,
        })
    }

    fn dimension(&mut self) -> Parsed<u64> {
        let length = if self.at("]") { Operand::Integer(0) } else { self.operand()? };
        let Operand::Integer(length @ 0..) = length else { return self.error(format!("bad array size `{length}`")) };
        self.expect("]")?;
        Ok(length as u64)
    }

    fn declarator(&mut self, mut declaration: Declaration) -> Parsed<Declaration> {
        declaration.name = self.name()?.into();
        if self.eat("<")? {
            declaration.count = Some(self.integer()?);
            self.expect(">")?;
        }
        while self.eat("[")? {
            declaration.dimensions.push(self.dimension()?);
        }
        if self.at("=") {
            let line = self.line();
            let range = self.skip_to(|byte| byte == b';' || byte == b',')?;
            let text = self.text(range).trim_matches([' ', '\t']);
            if declaration.dimensions.first() == Some(&0) {
                declaration.dimensions[0] = Parser::new(text, line)?.outermost_length()?;
            }
            declaration.initialiser = Some(text.into());
        }
        if declaration.size() > MAX_SIZE {
            return self.error(format!("`{}` is larger than any memory", declaration.name));
        }
        Ok(declaration)
    }

    /// How many values stand in the braces that come next.
    fn outermost_length(&mut self) -> Parsed<u64> {
        let mut length = 0;
        while self.at(if length == 0 { "{" } else { "," }) {
            self.skip_to(|byte| byte == b',' || byte == b'}')?;
            length += 1;
        }
        Ok(length)
    }

    pub(super) fn parameter(&mut self) -> Parsed<Declaration> {
        let head = self.declaration_head(Linkage::Internal)?;
        self.declarator(head)
    }

    /// One for each name, up to and including the semicolon.
    pub(super) fn declarations(&mut self, linkage: Linkage) -> Parsed<Vec<Declaration>> {
        let head = self.declaration_head(linkage)?;
        let all = self.separated(|parser| parser.declarator(head.clone()))?;
        self.expect(";")?;
        Ok(all)
    }
}

/// With a space after it, unless it is [`Linkage::Internal`], which has no spelling.
impl fmt::Display for Linkage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        LINKAGES.iter().filter(|entry| entry.1 == *self).try_for_each(|(name, _)| write!(f, ".{name} "))
    }
}

impl fmt::Display for StateSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SPACES.iter().filter(|entry| entry.1 == *self).try_for_each(|(name, _)| write!(f, ".{name}"))
    }
}

/// Without the semicolon.
impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.linkage, self.space, if self.managed { " .attribute(.managed)" } else { "" })?;
        self.explicit_align.iter().try_for_each(|align| write!(f, " .align {align}"))?;
        if self.lanes > 1 {
            write!(f, " .v{}", self.lanes)?;
        }
        write!(f, " {}{} {}", self.ty, self.pointee, self.name)?;
        self.count.iter().try_for_each(|count| write!(f, "<{count}>"))?;
        for &length in &self.dimensions {
            if length == 0 { f.write_str("[]") } else { write!(f, "[{length}]") }?;
        }
        self.initialiser.iter().try_for_each(|text| write!(f, " = {text}"))
    }
}
