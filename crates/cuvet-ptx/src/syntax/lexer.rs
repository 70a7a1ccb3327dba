//! Splits PTX into tokens, and skips whole bodies without doing so.

use std::fmt;

use super::{Parsed, SyntaxError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    /// An identifier or an opcode.
    Word(&'a str),
    /// A directive, modifier or selector, without its dot.
    Dotted(&'a str),
    Number(&'a str),
    /// What stands between the quotes.
    Text(&'a str),
    Mark(&'a str),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Token::Word(text) | Token::Number(text) | Token::Mark(text) => write!(f, "`{text}`"),
            Token::Dotted(name) => write!(f, "`.{name}`"),
            Token::Text(text) => write!(f, "\"{text}\""),
            Token::End => f.write_str("the end of the text"),
        }
    }
}

const DOUBLE_MARKS: [&str; 8] = ["<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    pub(super) text: &'a str,
    pub(super) at: usize,
    pub(super) line: u32,
    /// The line of the comment that opened the inline assembly in which the lexer stands.
    pub(super) inline_asm: Option<u32>,
}

fn continues_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

impl<'a> Lexer<'a> {
    fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn error<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(SyntaxError { line: self.line, message: message.into() })
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.at += self.text.as_bytes()[self.at..].iter().take_while(|&&byte| wanted(byte)).count();
    }

    fn line_comment(&mut self) {
        let comment = self.rest().split('\n').next().unwrap_or_default();
        match comment.trim_end() {
            "// begin inline asm" => self.inline_asm = Some(self.line),
            "// end inline asm" => self.inline_asm = None,
            _ => {}
        }
        self.at += comment.len();
    }

    fn block_comment(&mut self) -> Parsed<()> {
        let Some((comment, _)) = self.rest()[2..].split_once("*/") else {
            return self.error("this comment never ends");
        };
        self.line = self.line.saturating_add(comment.matches('\n').count() as u32);
        self.at += comment.len() + 4;
        Ok(())
    }

    pub(super) fn skip_blanks(&mut self) -> Parsed<()> {
        loop {
            match (self.byte(0), self.byte(1)) {
                (b'\n', _) => (self.at, self.line) = (self.at + 1, self.line.saturating_add(1)),
                // A fatbin pads its PTX with zeros.
                (b' ' | b'\t' | b'\r' | 0x0c | 0, _) if self.at < self.text.len() => self.at += 1,
                (b'/', b'/') => self.line_comment(),
                (b'/', b'*') => self.block_comment()?,
                _ => return Ok(()),
            }
        }
    }

    fn string(&mut self) -> Parsed<&'a str> {
        let (inside, mut escaped) = (&self.rest()[1..], false);
        let end = inside.find(|character| {
            let ends = character == '\n' || (character == '"' && !escaped);
            escaped = character == '\\' && !escaped;
            ends
        });
        let Some(end) = end.filter(|&end| inside.as_bytes()[end] == b'"') else {
            return self.error("this string never ends");
        };
        self.at += end + 2;
        Ok(&inside[..end])
    }

    fn number(&mut self) {
        let start = self.at;
        self.skip_while(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        let mantissa = self.text[start..self.at].strip_suffix(['e', 'E']);
        let is_decimal = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        if mantissa.is_some_and(is_decimal) && matches!(self.byte(0), b'+' | b'-') {
            self.at += 1;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
    }

    /// The token that starts here, after [`Lexer::skip_blanks`].
    pub(super) fn token(&mut self) -> Parsed<Token<'a>> {
        let start = self.at;
        let Some(first) = self.rest().chars().next() else { return Ok(Token::End) };
        match first {
            '"' => self.string().map(Token::Text),
            '0'..='9' => {
                self.number();
                Ok(Token::Number(&self.text[start..self.at]))
            }
            '.' if continues_word(self.byte(1)) => {
                self.at += 1;
                self.skip_while(continues_word);
                while self.rest().starts_with("::") {
                    self.at += 2;
                    self.skip_while(continues_word);
                }
                Ok(Token::Dotted(&self.text[start + 1..self.at]))
            }
            _ if continues_word(self.byte(0)) || (first == '%' && continues_word(self.byte(1))) => {
                self.at += 1;
                self.skip_while(continues_word);
                Ok(Token::Word(&self.text[start..self.at]))
            }
            _ if first.is_ascii_punctuation() => {
                let may_double = matches!(self.byte(1), b'<' | b'>' | b'=' | b'&' | b'|');
                let doubles = may_double && DOUBLE_MARKS.iter().any(|mark| self.rest().starts_with(mark));
                self.at += 1 + usize::from(doubles);
                Ok(Token::Mark(&self.text[start..self.at]))
            }
            _ => self.error(format!("unexpected character {first:?}")),
        }
    }

    /// Moves on to the first `closing` byte that is outside all braces, comments and strings.
    pub(super) fn skip_to(&mut self, closing: impl Fn(u8) -> bool) -> Parsed<()> {
        let (first_line, mut depth) = (self.line, 0usize);
        loop {
            self.skip_while(|byte| !matches!(byte, b'\n' | b'/' | b'"' | b'{' | b'}') && (depth > 0 || !closing(byte)));
            match (self.byte(0), self.byte(1)) {
                _ if self.at == self.text.len() => {
                    return Err(SyntaxError { line: first_line, message: "what starts here never ends".into() });
                }
                (byte, _) if depth == 0 && closing(byte) => return Ok(()),
                (b'\n', _) => (self.at, self.line) = (self.at + 1, self.line.saturating_add(1)),
                (b'/', b'/') => self.line_comment(),
                (b'/', b'*') => self.block_comment()?,
                (b'"', _) => drop(self.string()?),
                (b'{', _) => (self.at, depth) = (self.at + 1, depth + 1),
                (b'}', _) if depth == 0 => return self.error("this `}` closes nothing"),
                (b'}', _) => (self.at, depth) = (self.at + 1, depth - 1),
                _ => self.at += 1,
            }
        }
    }
}
