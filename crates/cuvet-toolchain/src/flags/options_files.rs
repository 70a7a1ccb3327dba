//! nvcc's `--options-file` and clang's `@file`.

use std::path::Path;

use super::{Flag, Flags, Kind};
use crate::error::{Error, IoContext, Result};

const DEEPEST: u32 = 16;
const MAX_FILES: u32 = 1024;

impl Flags {
    /// As [`Self::parse`], with what each options file holds in its place. Relative paths start from `directory`.
    pub fn read(words: &[String], directory: &Path) -> Result<Self> {
        let mut expansion = Expansion { directory, flags: Vec::new(), files: 0 };
        expansion.add(words, 0)?;
        Ok(Self(expansion.flags))
    }
}

struct Expansion<'a> {
    directory: &'a Path,
    flags: Vec<Flag>,
    files: u32,
}

impl Expansion<'_> {
    fn add(&mut self, words: &[String], depth: u32) -> Result<()> {
        for flag in Flags::parse(words).0 {
            match flag.value.as_deref().filter(|_| flag.kind == Kind::OptionsFile) {
                Some(files) => {
                    // To nvcc a single quote is a letter like any other.
                    let quotes = if flag.word().starts_with('@') { "\"'" } else { "\"" };
                    files.split(',').try_for_each(|file| self.add_file(&self.directory.join(file), quotes, depth))?
                }
                None => self.flags.push(flag),
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, quotes: &str, depth: u32) -> Result<()> {
        self.files += 1;
        if depth == DEEPEST {
            return Err(Error::Usage(format!("the options file {} includes itself", path.display())));
        } else if self.files > MAX_FILES {
            return Err(Error::Usage(format!("the flags lead to more than {MAX_FILES} options files")));
        }
        self.add(&split(&cuvet_report::read_text(path).cannot("read", path)?, quotes), depth + 1)
    }
}

/// At spaces outside `quotes`. Unlike in a shell, a backslash protects any letter, between quotes too.
fn split(text: &str, quotes: &str) -> Vec<String> {
    let (mut words, mut word, mut open) = (Vec::new(), String::new(), None);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => word.extend(letters.next().filter(|next| !['\r', '\n'].contains(next))),
            _ if open == Some(letter) => open = None,
            _ if open.is_none() && quotes.contains(letter) => open = Some(letter),
            _ if open.is_none() && letter.is_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(letter),
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::split_flags;

    /// The words are those that `nvcc --dryrun` shows.
    #[test]
    fn nvcc_keeps_single_quotes_and_drops_a_backslash_anywhere() {
        let words = split("-DA='1' -DB=\"x y\"\r\n-DC=a\\ b -DG=3\\\\,4 -DS=\"a\\b\" #", "\"");
        assert_eq!(words, ["-DA='1'", "-DB=x y", "-DC=a b", "-DG=3\\,4", "-DS=ab", "#"]);
        assert_eq!(split("-DA='1 \"'", "\"'"), ["-DA=1 \""]);
    }

    #[test]
    fn files_that_never_end_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        for level in 0..15 {
            std::fs::write(folder.path().join(level.to_string()), format!("@{} ", level + 1).repeat(9)).unwrap();
        }
        std::fs::write(folder.path().join("15"), "-O2").unwrap();
        std::fs::write(folder.path().join("loop"), "-optf=loop").unwrap();
        let expand = |text: &str| {
            Flags::read(&split_flags(text).unwrap(), folder.path()).map(|flags| Vec::from_iter(flags.words()))
        };
        assert_eq!(expand("-Xlinker @loop --options-file 15,15").unwrap(), ["-Xlinker", "@loop", "-O2", "-O2"]);
        for (text, cause) in [("@loop", "itself"), ("@0", "1024 options files"), ("@/dev/zero", "larger than 64 MiB")] {
            assert!(expand(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
