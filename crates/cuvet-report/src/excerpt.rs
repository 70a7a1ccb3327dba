//! Source text as it is safe to show, and the part of a line to underline.

use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use crate::text::LARGEST_FILE;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// `text` without what a terminal would act on. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let reorders = |letter: char| matches!(letter, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |letter: char| (letter.is_control() && !matches!(letter, '\n' | '\t')) || reorders(letter);
    text.replace("\r\n", "\n").replace(is_unsafe, "\u{FFFD}")
}

/// Relative to the working folder, if it lies there.
pub(crate) fn shown_path(path: &Path) -> &Path {
    let inside = env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok());
    inside.or(path.strip_prefix(".").ok()).unwrap_or(path)
}

/// The bytes of a source file. A line table can name anything, such as a pipe that would never end.
pub(crate) fn read_source(file: &Path) -> Option<Vec<u8>> {
    fs::metadata(file).ok().filter(|found| found.is_file() && found.len() <= LARGEST_FILE)?;
    fs::read(file).ok()
}

/// One line of a source file.
pub(crate) struct Excerpt {
    pub(crate) text: String,
    pub(crate) underline: Range<usize>,
}

impl Excerpt {
    /// `None` if the file cannot be read or has no such line.
    pub(crate) fn read(file: &Path, line: u32, column: Option<u32>) -> Option<Self> {
        let bytes = read_source(file)?;
        let content = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
        let raw = content.split(|byte| *byte == b'\n').nth(line.checked_sub(1)? as usize)?.trim_ascii_end();

        let decode = |bytes: &[u8]| printable(&String::from_utf8_lossy(bytes));
        let text = decode(raw);
        let indent = text.len() - text.trim_start().len();
        let start =
            column.and_then(|column| raw.get(..column.checked_sub(1)? as usize)).map(|before| decode(before).len());
        let underline = match start.filter(|start| *start < text.len() && text.is_char_boundary(*start)) {
            Some(start) => start.max(indent)..start.max(indent) + expression_length(&text[start.max(indent)..]),
            None => indent..text.len(),
        };
        (!text.is_empty()).then_some(Self { text, underline })
    }

    /// The underlined columns, in characters and from 1.
    pub(crate) fn columns(self) -> Range<usize> {
        let column = |offset: usize| self.text[..offset].chars().count() + 1;
        column(self.underline.start)..column(self.underline.end)
    }
}

/// How far the expression at the start of `text` goes: to a separator or closing bracket that is not its own.
fn expression_length(text: &str) -> usize {
    let mut depth = 0_usize;
    let mut quote = None;
    let mut end = text.len();
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        let rest = &text[at..];
        match (quote, letter) {
            (Some(_), '\\') => drop(letters.next()),
            (Some(open), _) => quote = quote.filter(|_| letter != open),
            (None, '"') => quote = Some(letter),
            // After a digit, an apostrophe only groups digits.
            (None, '\'') if !text[..at].ends_with(|last: char| last.is_ascii_hexdigit()) => quote = Some(letter),
            (None, '(' | '[') => depth += 1,
            (None, '<') if rest.starts_with("<<<") => depth += 1,
            (None, '>') if rest.starts_with(">>>(") && depth > 0 => depth -= 1,
            (None, '{') if depth > 0 => depth += 1,
            (None, ')' | ']' | '}') if depth > 0 => depth -= 1,
            (None, _) if rest.starts_with("//") || (depth == 0 && ")]{},;".contains(letter)) => {
                end = at;
                break;
            }
            (None, _) => {}
        }
    }
    text[..end].trim_end().len().max(text.chars().next().map_or(0, char::len_utf8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expression_ends_at_the_first_separator_that_is_not_its_own() {
        for (text, expected) in [
            ("bin == last);", "bin == last"),
            ("f(a, b[1]) + 2, c)", "f(a, b[1]) + 2"),
            ("k<<<1, 32>>>(p);", "k<<<1, 32>>>(p)"),
            ("puts(\"a\\\"); b\"); x", "puts(\"a\\\"); b\")"),
            ("1'000 + ';' // c", "1'000 + ';'"),
            ("}", "}"),
        ] {
            assert_eq!(&text[..expression_length(text)], expected);
        }
    }
}
