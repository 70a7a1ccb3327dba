//! nvcc's `--options-file` and clang's `@file`.

use std::path::Path;

use super::flags::{FORWARDING, OPTIONS_FILE, split_flags};
use crate::error::{Error, IoContext, Result};

const DEEPEST: u32 = 16;
const MAX_FILES: u32 = 1024;

/// `words`, with what each file holds in its place. Relative paths start from `directory`.
pub(crate) fn expand_options_files(words: &[String], directory: &Path) -> Result<Vec<String>> {
    let mut expansion = Expansion { directory, words: Vec::new(), files: 0 };
    expansion.add(words, 0)?;
    Ok(expansion.words)
}

struct Expansion<'a> {
    directory: &'a Path,
    words: Vec<String>,
    files: u32,
}

impl Expansion<'_> {
    fn add(&mut self, words: &[String], depth: u32) -> Result<()> {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let joined = || OPTIONS_FILE.iter().find_map(|option| word.strip_prefix(option)?.strip_prefix('='));
            let files = match OPTIONS_FILE.contains(&word.as_str()) {
                true => words.next().map(String::as_str),
                false => word.strip_prefix('@').or_else(joined),
            };
            let Some(files) = files else {
                self.words.push(word.clone());
                // A file that is named to another tool is that tool's to read.
                self.words.extend(FORWARDING.contains(&word.as_str()).then(|| words.next().cloned()).flatten());
                continue;
            };
            files.split(',').try_for_each(|file| self.add_file(&self.directory.join(file), depth))?;
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, depth: u32) -> Result<()> {
        self.files += 1;
        if depth == DEEPEST {
            return Err(Error::Usage(format!("the options file {} includes itself", path.display())));
        } else if self.files > MAX_FILES {
            return Err(Error::Usage(format!("the flags lead to more than {MAX_FILES} options files")));
        }
        self.add(&split_flags(&cuvet_report::read_text(path).cannot("read", path)?)?, depth + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_never_end_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        for level in 0..15 {
            std::fs::write(folder.path().join(level.to_string()), format!("@{} ", level + 1).repeat(9)).unwrap();
        }
        std::fs::write(folder.path().join("15"), "-O2").unwrap();
        std::fs::write(folder.path().join("loop"), "-optf=loop").unwrap();
        let expand = |text: &str| expand_options_files(&split_flags(text).unwrap(), folder.path());
        assert_eq!(expand("-Xlinker @loop --options-file 15,15").unwrap(), ["-Xlinker", "@loop", "-O2", "-O2"]);
        for (text, cause) in [("@loop", "itself"), ("@0", "1024 options files"), ("@/dev/zero", "larger than 64 MiB")] {
            assert!(expand(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
