//! Shrinks a source file by whole statements and declarations.

use std::fs;
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::{Path, PathBuf};

use cuvet_toolchain::flags::{Flags, Kind};
use cuvet_toolchain::{BuildRequest, Family, IoContext};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Pass;
use super::names::{declared, is_undeclared, tokens};
use crate::Result;

pub fn passes() -> [&'static dyn Pass<String>; 3] {
    [&OUTERMOST, &Statements { depths: 1..2, on_device: None }, &Statements { depths: 2..usize::MAX, on_device: None }]
}

pub(super) const OUTERMOST: Statements = Statements { depths: 0..1, on_device: None };
pub(super) const ON_DEVICE: Statements = Statements { depths: 1..usize::MAX, on_device: Some(true) };
pub(super) const ELSEWHERE: Statements = Statements { depths: 1..usize::MAX, on_device: Some(false) };

/// Removes runs of lines whose brackets balance, and that start within so many braces.
pub(super) struct Statements {
    depths: Range<usize>,
    /// Only inside, or only outside, the functions that the host never runs.
    on_device: Option<bool>,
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
        let is_for_device = |&first: &usize| {
            (lines[first].contains("__global__") || lines[first].contains("__device__"))
                && !lines[first].contains("__host__")
        };
        let functions: Vec<Range<usize>> = (0..lines.len()).filter(is_for_device).filter_map(whole).collect();
        let is_wanted = |first: &usize| {
            let is_inside = |function: &Range<usize>| function.start < *first && function.contains(first);
            self.on_device.is_none_or(|wanted| wanted == functions.iter().any(is_inside))
        };
        (0..lines.len()).filter(is_start).filter(is_wanted).filter_map(whole).collect()
    }

    /// The lines that go, and those that stay.
    fn split<'t>(&self, text: &'t str, places: Range<usize>) -> Option<[Vec<&'t str>; 2]> {
        let (all, mut parts) = (self.find(text), [Vec::new(), Vec::new()]);
        let gone = all.get(places)?;
        for (index, line) in text.lines().enumerate() {
            parts[usize::from(!gone.iter().any(|range| range.contains(&index)))].push(line);
        }
        Some(parts)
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
        let [gone, mut lines] = self.split(text, places)?;
        let kept = tokens(lines.iter().copied());
        let is_lost = |name| is_undeclared(name, &kept) && !is_undeclared(name, &tokens(text.lines()));
        if declared(&tokens(gone.into_iter())).into_iter().any(is_lost) {
            return None;
        }
        lines.dedup_by(|one, other| one.is_empty() && other.is_empty());
        Some(lines.iter().flat_map(|line| [line, "\n"]).collect())
    }

    /// Lines that were needed still are, until code goes that shares a name with them.
    fn identity(&self, text: &String, places: Range<usize>) -> Option<u64> {
        let (start, [gone, kept]) = (self.find(text).get(places.start)?.start, self.split(text, places)?);
        let own = FxHashSet::from_iter(declared(&tokens(text.lines())));
        let mut names = FxHashSet::from_iter(tokens(gone.iter().copied()));
        names.retain(|name| own.contains(name));
        let mentions = tokens(kept.into_iter()).into_iter().filter(|token| names.contains(token)).count();
        let twins_before = text.lines().take(start).filter(|line| gone.first() == Some(line)).count();
        // With no name to go by, as for a directive, any change may have made them needless.
        let context = if names.is_empty() { text.len() } else { mentions };
        Some(FxBuildHasher.hash_one((gone, twins_before, context)))
    }
}

/// The request for one file that needs no folder and no macro, and that file. It has the sources, with the headers
/// that are beside them or in the request's folders written out, each once.
pub(super) fn flatten(request: &BuildRequest, family: Family) -> Result<(BuildRequest, String)> {
    let (mut folders, mut defines, mut flags) = (request.include_dirs.clone(), request.defines.clone(), Vec::new());
    let mut headers = Vec::new();
    for flag in Flags::read(&request.flags, "".as_ref())?.iter() {
        let items = flag.items(family == Family::Nvcc).into_iter();
        match flag.kind {
            Kind::IncludePath => folders.extend(items.map(PathBuf::from)),
            Kind::PreInclude => headers.extend(items),
            Kind::Define => defines.extend(items),
            _ => flags.extend_from_slice(flag.words()),
        }
    }
    let definitions = defines.iter().map(|define| define.split_once('=').unwrap_or((define, "1")));
    let mut text: String = definitions.map(|(name, value)| format!("#define {name} {value}\n")).collect();
    let mut seen = Vec::new();
    for header in headers {
        let places = [Path::new("")].into_iter().chain(folders.iter().map(PathBuf::as_path));
        match places.map(|folder| folder.join(&header)).find(|path| path.is_file()) {
            Some(file) => append(&mut text, &file, &folders, &mut seen)?,
            None => text += &format!("#include <{header}>\n"),
        }
    }
    request.sources.iter().try_for_each(|file| append(&mut text, file, &folders, &mut seen))?;
    Ok((BuildRequest { flags, arch: request.arch, ..BuildRequest::default() }, text))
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
        assert_eq!(OUTERMOST.find(text), [0..9, 9..10]);
        assert_eq!(Statements { depths: 1..2, on_device: None }.find(text), [2..7, 7..8]);
        assert_eq!(Statements { depths: 2..9, on_device: None }.find(text).first(), Some(&(3..5)));
    }

    #[test]
    fn device_code_is_told_from_the_hosts() {
        let text =
            "__global__ void k() {\n  a();\n}\n__host__ __device__ void f() {\n  b();\n}\nint main() {\n  c();\n}\n";
        assert_eq!(ON_DEVICE.find(text), vec![1..2; 1]);
    }

    #[test]
    fn a_declaration_stays_while_it_is_used_and_is_tried_anew_afterwards() {
        let [used, unused] = ["int a;\nint b = a;\nint c;\n", "int a;\nint c;\n"].map(String::from);
        assert_eq!([&used, &unused].map(|text| OUTERMOST.apply(text, 0..1)), [None, Some("int c;\n".into())]);
        assert_ne!(OUTERMOST.identity(&used, 0..1), OUTERMOST.identity(&unused, 0..1));
        assert_eq!(OUTERMOST.identity(&used, 2..3), OUTERMOST.identity(&unused, 1..2));
    }

    #[test]
    fn headers_and_macros_of_the_flags_go_into_the_file() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("include")).unwrap();
        fs::write(folder.path().join("include/a.h"), "#pragma once\nint a;\n").unwrap();
        fs::write(folder.path().join("main.cu"), "#include <a.h>\n#include <a.h>\n#include <cstdio>\n").unwrap();
        let flags = ["-I", folder.path().join("include").to_str().unwrap(), "-DN=2,M", "-O2"].map(String::from).into();
        let request = BuildRequest { sources: vec![folder.path().join("main.cu")], flags, ..BuildRequest::default() };
        let (request, text) = flatten(&request, Family::Nvcc).unwrap();
        assert_eq!(
            (&*request.flags.join(" "), &*text),
            ("-O2", "#define N 2\n#define M 1\nint a;\n#include <cstdio>\n")
        );
    }
}
