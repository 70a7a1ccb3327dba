//! Preprocessed C++ as tokens, and the statement around one of them.

use std::ops::Range;

/// Directives are left out, and every punctuator is one character.
pub(super) struct Tokens<'a> {
    text: &'a [u8],
    pub(super) spans: Vec<Range<usize>>,
    /// For each bracket, the one that matches it.
    partners: Vec<Option<usize>>,
    /// For each token, the opening bracket around it.
    parents: Vec<Option<usize>>,
}

/// What has to be replaced whole, by the indices of its tokens.
pub(super) enum Part {
    /// Without its semicolon.
    Statement(Range<usize>),
    /// What is between the parentheses of an `if`, `for`, `while` or `switch`.
    Header(Range<usize>),
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        let (mut tokens, mut open) =
            (Self { text, spans: Vec::new(), partners: Vec::new(), parents: Vec::new() }, Vec::new());
        let mut at = 0;
        while let Some(&first) = text.get(at) {
            let (span, index) = (at..at + length(&text[at..]), tokens.spans.len());
            at = span.end;
            if first == b'#' || first.is_ascii_whitespace() {
                continue;
            }
            let opener = if b")]}".contains(&first) { open.pop() } else { None };
            tokens.spans.push(span);
            tokens.partners.push(opener);
            tokens.parents.push(open.last().copied());
            opener.into_iter().for_each(|opener: usize| tokens.partners[opener] = Some(index));
            open.extend(b"([{".contains(&first).then_some(index));
        }
        tokens
    }

    /// Empty past either end.
    pub(super) fn word(&self, index: usize) -> &'a str {
        self.spans.get(index).and_then(|span| str::from_utf8(&self.text[span.clone()]).ok()).unwrap_or_default()
    }

    pub(super) fn at(&self, offset: usize) -> usize {
        self.spans.partition_point(|span| span.end <= offset)
    }

    /// The tokens from `start` on that are in no bracket which opens there or later.
    pub(super) fn level(&self, start: usize) -> impl Iterator<Item = usize> {
        let next = |&index: &usize| Some(self.partners.get(index)?.map_or(index, |partner| partner.max(index)) + 1);
        std::iter::successors(Some(start), next).take_while(|&index| index < self.spans.len())
    }

    /// That of `a::B<T>::name`, given its last token.
    pub(super) fn start_of_qualified_name(&self, name: usize) -> usize {
        let mut start = name - usize::from(self.word(name.wrapping_sub(1)) == "~");
        while start > 2 && self.word(start - 1) == ":" && self.word(start - 2) == ":" {
            let mut depth = 0;
            let is_scope = |&at: &usize| {
                depth += i32::from(self.word(at) == ">");
                let is_outside = depth == 0;
                depth -= i32::from(self.word(at) == "<");
                is_outside
            };
            start = (0..start - 2).rev().find(is_scope).unwrap_or(0);
        }
        start
    }

    /// `None` outside every block.
    pub(super) fn part_around(&self, mut index: usize) -> Option<Part> {
        loop {
            let open = (*self.parents.get(index)?)?;
            if self.is_header(open) {
                return Some(Part::Header(open + 1..self.partners[open]?));
            } else if self.is_block(open) {
                return self.statement(open, index).map(Part::Statement);
            }
            index = open;
        }
    }

    fn is_header(&self, open: usize) -> bool {
        self.word(open) == "("
            && ["if", "for", "while", "switch", "constexpr"].contains(&self.word(open.wrapping_sub(1)))
    }

    /// As opposed to a list of initializers.
    fn is_block(&self, open: usize) -> bool {
        let mut inside = open + 1..self.partners[open].unwrap_or(0);
        self.word(open) == "{" && inside.any(|index| self.word(index) == ";")
    }

    /// A label stays out of it, since a jump must still find the statement's place.
    fn statement(&self, block: usize, index: usize) -> Option<Range<usize>> {
        let (mut start, close) = (block + 1, self.partners[block]?);
        for at in self.level(block + 1).take_while(|&at| at < close) {
            let (word, last) = (self.word(at), self.partners[at].unwrap_or(at));
            let is_lone_colon = word == ":" && self.word(at - 1) != ":" && self.word(at + 1) != ":";
            let is_label = is_lone_colon && (at == start + 1 || self.word(start) == "case");
            let is_compound = word == "{" && (at == start || self.word(start) == "catch");
            if word == ";" && at >= index {
                return Some(start..at).filter(|range| !range.is_empty() && start <= index);
            } else if [";", "else", "do", "try"].contains(&word) || is_label || is_compound || self.is_header(at) {
                start = last + 1;
            }
        }
        None
    }
}

/// Of the token, the directive or the space that `rest` starts with.
fn length(rest: &[u8]) -> usize {
    let up_to =
        |end: &[u8]| rest.windows(end.len()).position(|window| window == end).map_or(rest.len(), |at| at + end.len());
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte) || !byte.is_ascii();
    match rest[0] {
        b'#' => up_to(b"\n"),
        quote @ (b'"' | b'\'') => {
            let mut at = 1;
            while rest.get(at).is_some_and(|&byte| byte != quote && byte != b'\n') {
                at += 1 + usize::from(rest[at] == b'\\');
            }
            rest.len().min(at + 1)
        }
        b'0'..=b'9' => rest.iter().take_while(|byte| is_letter(byte) || b".'".contains(byte)).count(),
        _ => match rest.split_at(rest.iter().take_while(|byte| is_letter(byte)).count()) {
            (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", [b'"', raw @ ..]) => {
                up_to(&[b")", raw.split(|&byte| byte == b'(').next().unwrap_or_default(), b"\""].concat())
            }
            (word, _) => word.len().max(1),
        },
    }
}
