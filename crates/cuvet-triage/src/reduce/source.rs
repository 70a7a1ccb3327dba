//! Shrinks a source file by whole statements and declarations.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Pass;
use crate::Result;
use crate::error::IoContext;

pub fn passes() -> [&'static dyn Pass<String>; 3] {
    [&Statements { depths: 0..1 }, &Statements { depths: 1..2 }, &Statements { depths: 2..usize::MAX }]
}

/// Removes runs of lines whose brackets balance, and that start within so many braces.
struct Statements {
    depths: Range<usize>,
}

impl Statements {
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let lines: Vec<&str> = text.lines().map(|line| line.split("//").next().unwrap_or_default().trim()).collect();
        let mut depths = vec![0isize];
        for line in &lines {
            let opened = line.matches(['{', '(']).count() as isize - line.matches(['}', ')']).count() as isize;
            depths.push(depths[depths.len() - 1] + opened);
        }
        let ends = |line: &str| line.is_empty() || line.starts_with('#') || line.ends_with([';', '}', ':']);
        let is_start = |&first: &usize| {
            self.depths.contains(&(depths[first].max(0) as usize))
                && !lines[first].is_empty()
                && !lines[first].starts_with('}')
                && (first == 0 || ends(lines[first - 1]) || lines[first - 1].ends_with('{'))
        };
        let whole = |first: usize| {
            let last = (first..lines.len()).find(|&last| depths[last + 1] <= depths[first] && ends(lines[last]))?;
            (depths[last + 1] == depths[first]).then_some(first..last + 1)
        };
        (0..lines.len()).filter(is_start).filter_map(whole).collect()
    }
}

impl Pass<String> for Statements {
    fn name(&self) -> &'static str {
        "fewer statements"
    }

    fn count(&self, text: &String) -> usize {
        self.find(text).len()
    }

    fn apply(&self, text: &String, places: Range<usize>) -> Option<String> {
        let all = self.find(text);
        let gone = all.get(places)?;
        let kept = text.lines().enumerate().filter(|(index, _)| !gone.iter().any(|range| range.contains(index)));
        Some(kept.flat_map(|(_, line)| [line, "\n"]).collect())
    }
}

/// The files as one, with the headers that are beside them or in `folders` written out, each once.
pub(super) fn flatten(files: &[PathBuf], folders: &[PathBuf]) -> Result<String> {
    let (mut text, mut seen) = (String::new(), Vec::new());
    files.iter().try_for_each(|file| append(&mut text, file, folders, &mut seen))?;
    Ok(text)
}

fn append(text: &mut String, file: &Path, folders: &[PathBuf], seen: &mut Vec<PathBuf>) -> Result<()> {
    let file = fs::canonicalize(file).cannot("read", file)?;
    if seen.contains(&file) {
        return Ok(());
    }
    seen.push(file.clone());
    for line in String::from_utf8_lossy(&fs::read(&file).cannot("read", &file)?).lines() {
        let directive = line.trim().strip_prefix('#').map(str::trim).unwrap_or_default();
        let header = directive.strip_prefix("include").map(str::trim).and_then(|quoted| {
            let name = quoted.strip_prefix(['"', '<'])?.split(['"', '>']).next()?;
            let beside = file.parent().filter(|_| quoted.starts_with('"'));
            let places = beside.into_iter().chain(folders.iter().map(PathBuf::as_path));
            places.map(|folder| folder.join(name)).find(|path| path.is_file())
        });
        match header {
            Some(header) => append(text, &header, folders, seen)?,
            None if directive == "pragma once" => {}
            None => text.extend([line, "\n"]),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_goes_with_all_its_lines() {
        let text =
            "template <class T>\nvoid f() {\n  if (a) {\n    g(1,\n      2);\n  } else {\n  }\n  h();\n}\nint x;\n";
        assert_eq!(Statements { depths: 0..1 }.find(text), [0..9, 9..10]);
        assert_eq!(Statements { depths: 1..2 }.find(text), [2..7, 7..8]);
        assert_eq!(Statements { depths: 2..9 }.find(text).first(), Some(&(3..5)));
    }
}
