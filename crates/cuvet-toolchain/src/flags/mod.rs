//! The one parser of the flags of nvcc, clang and ptxas.
//!
//! A table sorts the words into [`Flag`]s, each with a [`Kind`] and a value. Every word is kept as it was written, so
//! an option that the table lacks passes through unchanged; if its value is a word of its own, that is read as an
//! input. What a compiler derives from several flags, such as fast math, is not worked out here. It is read from the
//! compiler's dry run: see [`Target`](crate::Target).

mod options;
mod options_files;

use std::iter::Peekable;
use std::path::{Path, PathBuf};

pub use self::options::Kind;
use self::options::{Form, Options};
use crate::error::{Error, Result};

/// Splits `--flags` as a shell would.
pub fn split_flags(text: &str) -> Result<Vec<String>> {
    shlex::split(text)
        .ok_or_else(|| Error::Usage(format!("the flags have an unclosed quote or end in a backslash: {text}")))
}

/// The inverse of [`split_flags`].
pub fn join_flags(words: &[String]) -> Result<String> {
    shlex::try_join(words.iter().map(String::as_str)).map_err(|_| Error::Usage("a flag holds a NUL character".into()))
}

/// One option with its value, or one other word.
#[derive(Clone, Debug)]
pub struct Flag {
    pub kind: Kind,
    /// As written: one word, or two.
    words: Vec<String>,
    /// `None` if the option needs one, and ends the command line.
    value: Option<String>,
}

impl Flag {
    fn read(options: Options, word: String, rest: &mut Peekable<impl Iterator<Item = String>>) -> Self {
        let is_number = |text: &str| text.parse::<u32>().is_ok();
        let spellings =
            options.iter().flat_map(|&(kind, form, names)| names.iter().map(move |name| (kind, form, name)));
        let matches = spellings.filter_map(|(kind, form, name)| {
            let tail = word.strip_prefix(name)?;
            let fits = match form {
                Form::Switch | Form::Implies(_) => false,
                Form::Value => tail.starts_with('='),
                Form::JoinedNumber => tail.starts_with('=') || is_number(tail),
                Form::Joined | Form::Optional => true,
            };
            (fits || tail.is_empty()).then_some((kind, form, tail))
        });
        // The longest name wins, so that `-lineinfo` names no library.
        let (kind, next, value) = match matches.min_by_key(|(.., tail)| tail.len()) {
            None if word.starts_with('-') => (Kind::Other, None, Some("")),
            None => (Kind::Input, None, Some(&*word)),
            Some((kind, Form::Switch, _)) => (kind, None, Some("")),
            Some((kind, Form::Implies(value), _)) => (kind, None, Some(value)),
            Some((kind, Form::Optional, "")) => (kind, rest.next_if(|next| is_number(next)), Some("")),
            Some((kind, _, "")) => (kind, rest.next(), None),
            Some((kind, _, tail)) => (kind, None, Some(tail.strip_prefix('=').unwrap_or(tail))),
        };
        let value = next.as_deref().or(value).map(String::from);
        Self { kind, words: [word].into_iter().chain(next).collect(), value }
    }

    /// Its first word, as written.
    pub fn word(&self) -> &str {
        &self.words[0]
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// Empty for a switch. That of an input is the input.
    pub fn value(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }

    /// The items of its value. `splits_lists` is for nvcc, which reads `-DA,B` as two macros.
    pub fn items(&self, splits_lists: bool) -> Vec<String> {
        let mut items = if splits_lists { split_list(self.value()) } else { vec![self.value().into()] };
        items.retain(|item| !item.is_empty());
        items
    }

    /// One of its items as a path, for a compiler that runs in `directory`.
    pub fn path(&self, item: &str, directory: &Path) -> PathBuf {
        // A forced include that is not beside the build is looked up on the include path.
        Some(directory.join(item)).filter(|path| self.kind != Kind::PreInclude || path.exists()).unwrap_or(item.into())
    }

    /// The flags that it hands on to a C++ compiler, as `-Xcompiler` does.
    pub fn forwarded(&self) -> Flags {
        match self.kind {
            Kind::ForHostCompiler => {
                let words = self.items(true).into_iter().flat_map(|item| split_flags(&item).unwrap_or_default());
                Flags::parse(&words.flat_map(|word| split_list(&word)).collect::<Vec<_>>())
            }
            Kind::ForOneSide => Flags::parse(&self.items(false)),
            _ => Flags::default(),
        }
    }

    /// Whether it is an object file or a library.
    pub fn is_link_input(&self) -> bool {
        let word = self.word();
        self.kind == Kind::Input && ([".o", ".a", ".so"].iter().any(|end| word.ends_with(end)) || word.contains(".so."))
    }
}

/// Splits at the commas that are neither escaped nor inside quotes.
fn split_list(list: &str) -> Vec<String> {
    let (mut items, mut item, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut letters = list.chars().peekable();
    while let Some(letter) = letters.next() {
        is_quoted ^= letter == '"';
        match letter {
            '\\' if letters.peek() == Some(&',') => item.extend(letters.next()),
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(letter),
        }
    }
    items.push(item);
    items
}

/// A command line without its program, in order.
#[derive(Clone, Debug, Default)]
pub struct Flags(Vec<Flag>);

impl Flags {
    /// For nvcc or clang. Options files stay unread: see [`Self::read`].
    pub fn parse(words: &[impl AsRef<str>]) -> Self {
        Self::parse_with(options::COMPILER, words)
    }

    pub fn parse_for_ptxas(words: &[impl AsRef<str>]) -> Self {
        Self::parse_with(options::PTXAS, words)
    }

    fn parse_with(options: Options, words: &[impl AsRef<str>]) -> Self {
        let mut words = words.iter().map(|word| word.as_ref().to_owned()).peekable();
        Self(std::iter::from_fn(|| Some(Flag::read(options, words.next()?, &mut words))).collect())
    }

    /// Refuses flags with which no compiler would build a program.
    pub(crate) fn for_program(self) -> Result<Self> {
        for flag in &self.0 {
            let word = flag.word();
            if matches!(flag.kind, Kind::Output | Kind::Compile | Kind::CompileRelocatable | Kind::OtherOutput) {
                return Err(Error::Usage(format!("cuvet builds a whole program, so the flags cannot hold `{word}`")));
            } else if flag.value.is_none() {
                return Err(Error::Usage(format!("the flag `{word}` needs a value")));
            }
        }
        Ok(self)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Flag> {
        self.0.iter()
    }

    pub fn of(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Flag> {
        self.iter().filter(move |flag| flag.kind == kind)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.last(kind).is_some()
    }

    /// The value that holds, where a later flag overrides an earlier one.
    pub fn last(&self, kind: Kind) -> Option<&str> {
        self.of(kind).next_back().map(Flag::value)
    }

    pub fn names_target(&self) -> bool {
        self.has(Kind::Architecture) || self.has(Kind::CodeSelection)
    }

    pub fn is_relocatable(&self) -> bool {
        let says = |flag: &Flag| match flag.kind {
            Kind::CompileRelocatable | Kind::LinkTime => Some(true),
            Kind::Relocatable => Some(flag.value() == "true"),
            _ => None,
        };
        self.iter().rev().find_map(says) == Some(true)
    }

    /// Whether the source is compiled as CUDA, if the flags name a language.
    pub fn is_cuda(&self) -> Option<bool> {
        self.last(Kind::Language).map(|language| matches!(language, "cu" | "cuda"))
    }

    pub fn without(self, kinds: &[Kind]) -> Self {
        self.filter(|flag| !kinds.contains(&flag.kind))
    }

    pub fn filter(mut self, keeps: impl FnMut(&Flag) -> bool) -> Self {
        self.0.retain(keeps);
        self
    }

    pub fn words(&self) -> impl Iterator<Item = String> {
        self.iter().flat_map(Flag::words).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(text: &str) -> Flags {
        Flags::parse(&split_flags(text).unwrap())
    }

    #[test]
    fn a_value_is_found_in_each_place_that_its_option_allows() {
        for (kind, value, texts) in [
            (Kind::Architecture, "sm_80", &["-arch=sm_80", "-arch sm_80", "--offload-arch=sm_80"][..]),
            (Kind::Define, "A=1", &["-DA=1", "-D A=1", "-D=A=1", "--define-macro A=1"]),
            (Kind::Level, "2", &["-O2", "-O 2", "--optimize=2"]),
            (Kind::Threads, "4", &["-t4", "-t 4", "--threads=4"]),
        ] {
            for text in texts {
                let parsed = flags(&format!("-w {text} -G"));
                assert_eq!(parsed.last(kind), Some(value), "{text}");
                assert_eq!(parsed.without(&[kind]).words().collect::<Vec<_>>(), ["-w", "-G"]);
            }
        }
    }

    #[test]
    fn a_forwarded_value_or_a_longer_name_is_not_the_option() {
        let parsed = flags("-Xptxas -O3 -Xcompiler -c -architecture -Ofc=max -include-pch a.pch -time -I/sm_80");
        assert!(parsed.iter().all(|flag| matches!(flag.kind, Kind::Other | Kind::ForHostCompiler | Kind::IncludePath)));
        assert!(!flags("-lineinfo").has(Kind::Library));
        assert_eq!(flags("-O a.cu").last(Kind::Input), Some("a.cu"));
    }

    #[test]
    fn a_later_flag_overrides_an_earlier_one() {
        for text in ["-rdc true", "-dc", "-fno-gpu-rdc -fgpu-rdc"] {
            assert!(flags(text).is_relocatable(), "{text}");
        }
        for text in ["-c", "-rdc=false", "-rdc=true -rdc false", "-fgpu-rdc -fno-gpu-rdc"] {
            assert!(!flags(text).is_relocatable(), "{text}");
        }
        assert!(Flags::parse_for_ptxas(&["-c"]).is_relocatable());
        assert_eq!(
            ["-x c++ -xcuda", "-x cu -xc++", ""].map(|text| flags(text).is_cuda()),
            [Some(true), Some(false), None]
        );
    }

    #[test]
    fn flags_that_cannot_work_are_refused() {
        assert!(split_flags("-DA='b").is_err() && join_flags(&["-DA=\0".into()]).is_err());
        for text in ["-o out", "-c", "-arch"] {
            assert!(flags(text).for_program().is_err(), "{text}");
        }
        assert!(flags("-O -G -DA= -Xcompiler -c").for_program().is_ok());
    }
}
