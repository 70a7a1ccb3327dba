//! The user's compiler flags, and the few options among them that cuvet has to know.

use std::path::PathBuf;

use crate::error::{Error, Result};

/// Splits `--flags` as a shell would.
pub fn split_flags(text: &str) -> Result<Vec<String>> {
    shlex::split(text)
        .ok_or_else(|| Error::Usage(format!("the flags have an unclosed quote or end in a backslash: {text}")))
}

/// Spellings of one option that takes a value, as `-name value` or `-name=value`.
pub(super) type Spellings = &'static [&'static str];

pub(super) const ARCHITECTURE: Spellings = &[
    "-arch",
    "--gpu-architecture",
    "-code",
    "--gpu-code",
    "-gencode",
    "--generate-code",
    "--offload-arch",
    "--cuda-gpu-arch",
    "--no-offload-arch",
    "--no-cuda-gpu-arch",
];
pub(super) const HOST_COMPILER: Spellings = &["-ccbin", "--compiler-bindir"];
pub(super) const LANGUAGE: Spellings = &["-x", "--x"];
pub(super) const RANDOM_SEED: Spellings = &["-frandom-seed", "--frandom-seed", "-cuid"];
pub(super) const CONTRACTION: Spellings = &["-fmad", "--fmad"];
pub(super) const DEBUG_OPTIMISATION: Spellings = &["-dopt", "--dopt"];
pub(super) const OPTIONS_FILE: Spellings = &["-optf", "--options-file"];
pub(super) const RUNTIME: Spellings = &["-cudart", "--cudart", "-cudadevrt", "--cudadevrt"];
pub(super) const THREADS: Spellings = &["-t", "--threads"];
pub(super) const STANDARD: Spellings = &["-std", "--std"];
pub(super) const RELOCATABLE: Spellings = &["-rdc", "--relocatable-device-code"];
const PREPROCESSOR: Spellings = &[
    "-U",
    "-isystem",
    "-include",
    "--define-macro",
    "--undefine-macro",
    "--include-path",
    "--system-include",
    "--pre-include",
];
const LIBRARY: Spellings = &["-l", "--library"];
const LIBRARY_PATH: Spellings = &["-L", "--library-path"];

/// Options whose value belongs to another tool, and so is never an option of the driver's.
pub(super) const FORWARDING: Spellings = &[
    "-Xcompiler",
    "--compiler-options",
    "-Xlinker",
    "--linker-options",
    "-Xptxas",
    "--ptxas-options",
    "-Xnvlink",
    "--nvlink-options",
    "-Xfatbin",
    "-Xcicc",
    "-Xcudafe",
    "-Xclang",
    "-Xcuda-ptxas",
    "-Xcuda-fatbinary",
    "-Xarch_host",
    "-Xarch_device",
    "-mllvm",
    "-D",
    "-I",
];

/// Options that would make the compiler write something other than a program.
const OTHER_OUTPUT: Spellings = &[
    "-o",
    "--output-file",
    "-c",
    "--compile",
    "-dc",
    "--device-c",
    "-E",
    "-S",
    "-M",
    "-MM",
    "-ptx",
    "--ptx",
    "-cubin",
    "--cubin",
    "-fatbin",
    "--fatbin",
    "-lib",
    "-shared",
    "--shared",
    "-run",
    "--run",
    "-dryrun",
    "--dryrun",
    "-###",
    "-fsyntax-only",
    "--cuda-device-only",
    "--cuda-host-only",
];

const WITH_VALUE: &[Spellings] = &[
    ARCHITECTURE,
    HOST_COMPILER,
    LANGUAGE,
    RANDOM_SEED,
    CONTRACTION,
    DEBUG_OPTIMISATION,
    OPTIONS_FILE,
    RUNTIME,
    THREADS,
    STANDARD,
    RELOCATABLE,
    PREPROCESSOR,
    LIBRARY,
    LIBRARY_PATH,
    FORWARDING,
];

/// One option with its value, or one other word.
#[derive(Clone, Debug)]
struct Flag {
    words: Vec<String>,
}

impl Flag {
    fn value_of(&self, option: Spellings) -> Option<&str> {
        let first = &self.words[0];
        option.iter().find_map(|name| match first.strip_prefix(name)? {
            "" => self.words.get(1).map(String::as_str),
            rest if matches!(*name, "-l" | "-L") && first != "-lineinfo" => Some(rest),
            rest if matches!(*name, "-D" | "-U" | "-I" | "-isystem") => Some(rest.trim_start_matches('=')),
            rest if *name == "-t" && rest.parse::<u32>().is_ok() => Some(rest),
            rest if *name == "-x" && rest == "cuda" => Some(rest),
            rest => rest.strip_prefix('='),
        })
    }

    fn is_link_input(&self) -> bool {
        let word = &self.words[0];
        !word.starts_with('-') && ([".o", ".a", ".so"].iter().any(|end| word.ends_with(end)) || word.contains(".so."))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Flags(Vec<Flag>);

impl Flags {
    pub(super) fn parse(words: &[String]) -> Result<Self> {
        let mut flags = Vec::new();
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            if OTHER_OUTPUT.contains(&word.as_str()) {
                return Err(Error::Usage(format!("cuvet builds a whole program, so the flags cannot hold `{word}`")));
            }
            let takes_value = WITH_VALUE.iter().any(|option| option.contains(&word.as_str()));
            let missing = || Error::Usage(format!("the flag `{word}` needs a value"));
            let value = takes_value.then(|| words.next().ok_or_else(missing)).transpose()?;
            flags.push(Flag { words: [word].into_iter().chain(value).collect() });
        }
        Ok(Self(flags))
    }

    pub(super) fn values(&self, option: Spellings) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(move |flag| flag.value_of(option))
    }

    /// In order, the value of each flag that is one of `options`, with what stands beside that option.
    pub(super) fn among<'a, T: Copy>(&'a self, options: &'a [(Spellings, T)]) -> impl Iterator<Item = (T, &'a str)> {
        self.0.iter().filter_map(|flag| options.iter().find_map(|&(option, tag)| Some((tag, flag.value_of(option)?))))
    }

    pub(super) fn has(&self, option: Spellings) -> bool {
        self.0.iter().any(|flag| option.contains(&flag.words[0].as_str()) || flag.value_of(option).is_some())
    }

    pub(super) fn without(mut self, option: Spellings) -> Self {
        self.0.retain(|flag| flag.value_of(option).is_none());
        self
    }

    pub(super) fn without_link_inputs(mut self) -> Self {
        self.0.retain(|flag| !flag.is_link_input());
        self
    }

    /// Drops `-lcudart_static` and its like, for which the caller's shared library stands in.
    pub(super) fn without_static_runtime(mut self) -> Self {
        self.0.retain(|flag| !matches!(flag.value_of(LIBRARY), Some("cudart_static" | "cudadevrt")));
        self
    }

    /// The user's own objects and libraries, on which the program depends.
    pub(super) fn linked_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> =
            self.0.iter().filter(|flag| flag.is_link_input()).map(|flag| (&flag.words[0]).into()).collect();
        for folder in self.values(LIBRARY_PATH).flat_map(|list| list.split(',')) {
            for name in self.values(LIBRARY).flat_map(|list| list.split(',')) {
                let candidates = ["a", "so"].map(|kind| PathBuf::from(format!("{folder}/lib{name}.{kind}")));
                files.extend(candidates.into_iter().filter(|file| file.is_file()));
            }
        }
        files
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|flag| &flag.words).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(text: &str) -> Flags {
        Flags::parse(&split_flags(text).unwrap()).unwrap()
    }

    #[test]
    fn every_spelling_of_an_architecture_is_seen_and_removed() {
        for text in ["-arch=sm_80", "-arch sm_80", "-gencode arch=compute_80,code=sm_80", "--offload-arch=sm_52"] {
            let parsed = flags(&format!("-O2 {text} -G"));
            assert!(parsed.has(ARCHITECTURE), "{text}");
            assert_eq!(parsed.without(ARCHITECTURE).words().collect::<Vec<_>>(), ["-O2", "-G"]);
        }
    }

    #[test]
    fn a_forwarded_value_is_no_option() {
        assert!(!flags("-Xptxas -arch=sm_80 -Xcompiler -c -architecture").has(ARCHITECTURE));
    }

    #[test]
    fn flags_that_cannot_work_are_refused() {
        assert!(split_flags("-DA='b").is_err());
        for text in ["-o out", "-c", "-arch"] {
            assert!(Flags::parse(&split_flags(text).unwrap()).is_err(), "{text}");
        }
    }
}
