//! What a function's body holds.

use std::fmt;

use super::{Commas, Declaration, Linkage, Operand, Parsed, Parser, Signature, Token};

/// A body is a flat list of these, in which braces are statements of their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement<'a> {
    pub line: u32,
    /// If it came from an `asm` statement, the line of the comment that opens that.
    pub inline_asm: Option<u32>,
    pub kind: StatementKind<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StatementKind<'a> {
    Instruction(Instruction<'a>),
    Label(&'a str),
    Declaration(Box<Declaration>),
    OpenScope,
    CloseScope,
    Location(Location<'a>),
    Pragma(Vec<&'a str>),
    /// `name: .branchtargets labels;`
    BranchTargets(&'a str, Vec<&'a str>),
    /// `name: .calltargets functions;`
    CallTargets(&'a str, Vec<&'a str>),
    /// `name: .callprototype signature;`
    CallPrototype(&'a str, Box<Signature>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// The predicate, and whether it is negated.
    pub guard: Option<(&'a str, bool)>,
    pub opcode: &'a str,
    /// Without their dots.
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

/// A `.loc` directive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    pub position: Position,
    /// The label of the inlined function's name, and where it was called.
    pub inlined: Option<(Operand<'a>, Position)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// As numbered by `.file`.
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

impl<'a> Parser<'a> {
    /// The statements up to the end of the text.
    pub(crate) fn statements(&mut self) -> Parsed<Vec<Statement<'a>>> {
        let mut all = Vec::new();
        while self.token != Token::End {
            let (line, inline_asm) = (self.line(), self.inline_asm());
            self.statement(|kind| all.push(Statement { line, inline_asm, kind }))?;
        }
        Ok(all)
    }

    fn statement(&mut self, mut add: impl FnMut(StatementKind<'a>)) -> Parsed<()> {
        if let Token::Dotted(name) = self.token
            && !matches!(name, "loc" | "pragma")
        {
            let linkage = self.linkage()?;
            self.declarations(linkage)?.into_iter().for_each(|one| add(StatementKind::Declaration(one.into())));
            return Ok(());
        }
        if !matches!(self.token, Token::Word(_) | Token::Dotted(_) | Token::Mark(";" | "{" | "}" | "@")) {
            return self.expected("a statement");
        }
        add(match self.advance()? {
            Token::Mark("{") => StatementKind::OpenScope,
            Token::Mark("}") => StatementKind::CloseScope,
            Token::Dotted("loc") => StatementKind::Location(self.location()?),
            Token::Dotted(_) => StatementKind::Pragma(self.pragma()?),
            Token::Mark("@") => {
                let (negated, predicate, opcode) = (self.eat("!")?, self.name()?, self.name()?);
                StatementKind::Instruction(self.instruction(Some((predicate, negated)), opcode)?)
            }
            Token::Word(name) if self.eat(":")? => self.labelled(name)?,
            Token::Word(opcode) => StatementKind::Instruction(self.instruction(None, opcode)?),
            _ => return Ok(()),
        });
        Ok(())
    }

    fn labelled(&mut self, label: &'a str) -> Parsed<StatementKind<'a>> {
        Ok(if self.eat_token(Token::Dotted("branchtargets"))? {
            StatementKind::BranchTargets(label, self.list_until(";", Self::name)?)
        } else if self.eat_token(Token::Dotted("calltargets"))? {
            StatementKind::CallTargets(label, self.list_until(";", Self::name)?)
        } else if self.eat_token(Token::Dotted("callprototype"))? {
            let signature = self.signature(Linkage::Internal, false)?;
            self.expect(";")?;
            StatementKind::CallPrototype(label, signature.into())
        } else {
            StatementKind::Label(label)
        })
    }

    fn instruction(&mut self, guard: Option<(&'a str, bool)>, opcode: &'a str) -> Parsed<Instruction<'a>> {
        let mut modifiers = Vec::new();
        while let Some(modifier) = self.dotted()? {
            modifiers.push(modifier);
        }
        let operands = self.list_until(";", |parser| {
            if opcode == "call" && parser.eat("(")? {
                parser.list_until(")", Self::operand).map(Operand::List)
            } else {
                parser.operand()
            }
        })?;
        Ok(Instruction { guard, opcode, modifiers, operands })
    }

    fn position(&mut self) -> Parsed<Position> {
        Ok(Position { file: self.integer()?, line: self.integer()?, column: self.integer()? })
    }

    fn keyword(&mut self, word: &str) -> Parsed<()> {
        self.expect(",")?;
        if self.eat_token(Token::Word(word))? { Ok(()) } else { self.expected(&format!("`{word}`")) }
    }

    fn location(&mut self) -> Parsed<Location<'a>> {
        let position = self.position()?;
        if !self.at(",") {
            return Ok(Location { position, inlined: None });
        }
        self.keyword("function_name")?;
        // The name may be given as an offset into a section.
        let label = match self.dotted()? {
            Some(section) => Operand::Selected("", section),
            None => Operand::Name(self.name()?),
        };
        let label = match (label, self.eat("+")?) {
            (Operand::Name(name), true) => Operand::Offset(name, self.integer()?),
            (Operand::Selected(_, "debug_str"), true) => Operand::Offset(".debug_str", self.integer()?),
            (label, _) => label,
        };
        self.keyword("inlined_at")?;
        Ok(Location { position, inlined: Some((label, self.position()?)) })
    }
}

impl Instruction<'_> {
    /// The opcode with its modifiers.
    pub fn full_name(&self) -> String {
        self.modifiers.iter().fold(self.opcode.to_owned(), |name, modifier| name + "." + modifier)
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((predicate, negated)) = self.guard {
            write!(f, "@{}{predicate} ", if negated { "!" } else { "" })?;
        }
        f.write_str(self.opcode)?;
        self.modifiers.iter().try_for_each(|modifier| write!(f, ".{modifier}"))?;
        write!(f, "{}{};", if self.operands.is_empty() { "" } else { " " }, Commas(&self.operands))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.file, self.line, self.column)
    }
}

impl fmt::Display for StatementKind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StatementKind::Instruction(instruction) => instruction.fmt(f),
            StatementKind::Label(name) => write!(f, "{name}:"),
            StatementKind::Declaration(declaration) => write!(f, "{declaration};"),
            StatementKind::OpenScope => f.write_str("{"),
            StatementKind::CloseScope => f.write_str("}"),
            StatementKind::Location(Location { position, inlined }) => {
                write!(f, ".loc {position}")?;
                inlined.iter().try_for_each(|(name, call)| write!(f, ", function_name {name}, inlined_at {call}"))
            }
            StatementKind::Pragma(texts) => write!(f, ".pragma \"{}\";", texts.join("\", \"")),
            StatementKind::BranchTargets(name, labels) => write!(f, "{name}: .branchtargets {};", Commas(labels)),
            StatementKind::CallTargets(name, functions) => write!(f, "{name}: .calltargets {};", Commas(functions)),
            StatementKind::CallPrototype(name, signature) => {
                write!(f, "{name}: .callprototype")?;
                signature.write_rest(f)?;
                f.write_str(";")
            }
        }
    }
}
