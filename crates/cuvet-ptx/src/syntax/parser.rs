//! A cursor over tokens. Each kind of node adds its own methods, in its own file.

use std::ops::Range;

use super::lexer::{Lexer, Token};
use super::{Parsed, SyntaxError};

#[derive(Clone)]
pub(crate) struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The next token; the lexer stands just after it.
    pub(crate) token: Token<'a>,
    /// How many operands enclose the one being parsed.
    pub(super) depth: u32,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(text: &'a str, first_line: u32) -> Parsed<Self> {
        let lexer = Lexer { text, at: 0, line: first_line, inline_asm: None };
        let mut parser = Parser { lexer, token: Token::End, depth: 0 };
        parser.advance()?;
        Ok(parser)
    }

    /// The line of the next token.
    pub(crate) fn line(&self) -> u32 {
        self.lexer.line
    }

    pub(super) fn inline_asm(&self) -> Option<u32> {
        self.lexer.inline_asm
    }

    /// Takes the next token.
    pub(crate) fn advance(&mut self) -> Parsed<Token<'a>> {
        self.lexer.skip_blanks()?;
        Ok(std::mem::replace(&mut self.token, self.lexer.token()?))
    }

    pub(crate) fn error<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(SyntaxError { line: self.line(), message: message.into() })
    }

    pub(crate) fn expected<T>(&self, what: &str) -> Parsed<T> {
        self.error(format!("expected {what}, found {}", self.token))
    }

    pub(crate) fn at(&self, mark: &str) -> bool {
        self.token == Token::Mark(mark)
    }

    pub(crate) fn eat_token(&mut self, token: Token) -> Parsed<bool> {
        let found = self.token == token;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub(crate) fn eat(&mut self, mark: &str) -> Parsed<bool> {
        self.eat_token(Token::Mark(mark))
    }

    pub(crate) fn expect(&mut self, mark: &str) -> Parsed<()> {
        if self.eat(mark)? { Ok(()) } else { self.expected(&format!("`{mark}`")) }
    }

    pub(super) fn name(&mut self) -> Parsed<&'a str> {
        let Token::Word(name) = self.token else { return self.expected("a name") };
        self.advance()?;
        Ok(name)
    }

    pub(super) fn string(&mut self) -> Parsed<&'a str> {
        let Token::Text(text) = self.token else { return self.expected("a string") };
        self.advance()?;
        Ok(text)
    }

    pub(super) fn dotted(&mut self) -> Parsed<Option<&'a str>> {
        let Token::Dotted(name) = self.token else { return Ok(None) };
        self.advance()?;
        Ok(Some(name))
    }

    /// One or more, with commas between them.
    pub(super) fn separated<T>(&mut self, mut one: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut all = Vec::with_capacity(4);
        loop {
            all.push(one(self)?);
            if !self.eat(",")? {
                return Ok(all);
            }
        }
    }

    /// Any number, with commas between them, and then `closing`.
    pub(super) fn list_until<T>(&mut self, closing: &str, one: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let all = if self.at(closing) { Vec::new() } else { self.separated(one)? };
        self.expect(closing)?;
        Ok(all)
    }

    /// Passes over the next token and the text after it, unparsed, so that a `closing` mark comes next.
    pub(super) fn skip_to(&mut self, closing: impl Fn(u8) -> bool) -> Parsed<Range<usize>> {
        let start = self.lexer.at;
        self.lexer.skip_to(closing)?;
        let skipped = start..self.lexer.at;
        self.advance()?;
        Ok(skipped)
    }

    pub(super) fn text(&self, range: Range<usize>) -> &'a str {
        &self.lexer.text[range]
    }
}
