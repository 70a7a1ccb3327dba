//! The notation of the feature tables.
//!
//! Choices are made first.
//!
//! | text | becomes |
//! | --- | --- |
//! | `#(a b _)` | one of the words; `_` is nothing, `~` a space, and a word of [`SETS`] any of its members |
//! | `#T(a b)`, `#T` | the same, and that word again |
//! | `#[2 9]`, `#N[2 9]` | a number from 2 to 9 |
//!
//! Then holes are filled.
//!
//! | text | is |
//! | --- | --- |
//! | `$s32`, `$!s32`, `$'s32` | an input: anything, a variable, a constant |
//! | `$=s32`, `$+s32` | a new variable, and an old one that is assigned to |
//! | `$2` | the second of those holes again |
//! | `$&s32`, `$&s32*4`, `$&` | the statement's slot, of one or four values that differ between threads; that slot again |
//! | `$^s32` | a slot with the same value for every thread, which can also be read from the parameters |
//! | `$@` | a number that no other statement has |
//! | `${}` | nested statements |

use fastrand::Rng;

use super::Kind;

const SETS: [(&str, &str); 7] = [
    ("INT", "s16 u16 s32 u32 s32 u32 s64 u64"),
    ("SIGNED", "s16 s32 s32 s64"),
    ("BITS", "b16 b32 b32 b64"),
    ("WORD", "s32 u32 s32 u32 s64 u64"),
    ("ANY", "s8 u8 s16 u16 s32 u32 s32 u32 s64 u64"),
    ("ORDER", "eq ne lt le gt ge"),
    ("UNORDERED", "equ neu ltu leu gtu geu num nan"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Input,
    Variable,
    Constant,
    Result,
    Assigned,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Text(String),
    /// A hole where it is first written.
    Hole(usize),
    Again(usize),
    Slot,
    Number,
    Body(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) kind: Kind,
    pub(crate) count: usize,
    pub(crate) is_uniform: bool,
}

impl Slot {
    pub(crate) fn bytes(self) -> usize {
        self.kind.bytes() * self.count
    }
}

/// A template whose choices have been made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Form {
    pub(crate) pieces: Vec<Piece>,
    pub(crate) holes: Vec<(Role, Kind)>,
    pub(crate) slot: Option<Slot>,
    pub(crate) bodies: usize,
}

pub(crate) fn choose(template: &str, rng: &mut Rng) -> String {
    let (mut text, mut named, mut rest) = (String::new(), Vec::<(u8, String)>::new(), template);
    while let Some((before, after)) = rest.split_once('#') {
        text += before;
        let name = after.bytes().next().filter(u8::is_ascii_uppercase);
        rest = &after[name.iter().len()..];
        let earlier = named.iter().find(|(known, _)| Some(*known) == name);
        let word = if let Some((_, word)) = earlier {
            word.clone()
        } else {
            let is_range = rest.starts_with('[');
            let (options, after) = rest[1..].split_once(if is_range { ']' } else { ')' }).expect("a choice is closed");
            rest = after;
            if is_range { number_in(options, rng) } else { word_of(options, rng) }
        };
        text += &word;
        named.extend(name.map(|name| (name, word)));
    }
    text + rest
}

fn number_in(range: &str, rng: &mut Rng) -> String {
    let ends = range.split_once(' ').and_then(|(low, high)| Some(low.parse::<i32>().ok()?..=high.parse().ok()?));
    rng.i32(ends.expect("a range has two numbers")).to_string()
}

fn word_of(options: &str, rng: &mut Rng) -> String {
    let word = options.split(' ').nth(rng.usize(..options.split(' ').count())).unwrap_or_default();
    match SETS.iter().find(|(name, _)| *name == word) {
        Some((_, members)) => word_of(members, rng),
        None if word == "_" => String::new(),
        None => word.replace('~', " "),
    }
}

impl Form {
    pub(crate) fn parse(text: &str) -> Self {
        let mut parts = text.split('$');
        let mut form = Self { pieces: vec![Piece::Text(parts.next().unwrap_or_default().into())], ..Self::default() };
        for part in parts {
            let (piece, rest) = form.read_hole(part);
            form.pieces.extend([piece, Piece::Text(rest.into())]);
        }
        form
    }

    fn read_hole<'a>(&mut self, part: &'a str) -> (Piece, &'a str) {
        if let Some(rest) = part.strip_prefix("{}") {
            self.bodies += 1;
            return (Piece::Body(self.bodies - 1), rest);
        }
        let (mark, marked) = part.split_at(usize::from(!part.starts_with(char::is_alphanumeric)));
        let (word, rest) = marked.split_at(marked.find(|c: char| !c.is_alphanumeric()).unwrap_or(marked.len()));
        let kind = || Kind::named(word).unwrap_or_else(|| panic!("`${part}` names no type"));
        let role = match (mark, word.parse::<usize>()) {
            ("@", _) => return (Piece::Number, marked),
            ("", Ok(number)) => return (Piece::Again(number - 1), rest),
            ("&", _) if word.is_empty() => return (Piece::Slot, rest),
            ("&" | "^", _) => {
                let count = rest.strip_prefix('*').and_then(|rest| Some((rest.get(..1)?.parse().ok()?, &rest[1..])));
                let (count, rest) = count.unwrap_or((1, rest));
                self.slot = Some(Slot { kind: kind(), count, is_uniform: mark == "^" });
                return (Piece::Slot, rest);
            }
            ("!", _) => Role::Variable,
            ("'", _) => Role::Constant,
            ("=", _) => Role::Result,
            ("+", _) => Role::Assigned,
            _ => Role::Input,
        };
        self.holes.push((role, kind()));
        (Piece::Hole(self.holes.len() - 1), rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_choice_is_the_same_wherever_it_stands() {
        for seed in 0..20 {
            let form = Form::parse(&choose("add.#T(INT) $=#T, $#T, $2; #[7 7] $&u8*4 ${}", &mut Rng::with_seed(seed)));
            let kind = form.holes[0].1;
            assert_eq!(form.holes, [(Role::Result, kind), (Role::Input, kind)]);
            assert_eq!(form.pieces[0], Piece::Text(format!("add.{} ", kind.name())));
            assert_eq!(form.pieces[5..7], [Piece::Again(1), Piece::Text("; 7 ".into())]);
            assert_eq!((form.slot.map(Slot::bytes), form.bodies), (Some(4), 1));
        }
    }
}
