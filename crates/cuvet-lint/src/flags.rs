//! From the flags of nvcc, nvcc_wrapper or clang to those that libclang needs.

use std::path::Path;

use cuvet_toolchain::{Arch, split_flags};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    /// With clang's spelling.
    Path(&'static str),
    Macro(&'static str),
    Standard,
    Architecture,
    HostFlags,
    Relocatable,
    DefaultStream,
    /// Its value must not be taken for a flag.
    Ignored,
}

use Meaning::*;

/// The options that take a value.
const OPTIONS: &[(&[&str], Meaning)] = &[
    (&["-I", "--include-path"], Path("-I")),
    (&["-isystem", "--system-include"], Path("-isystem")),
    (&["-iquote"], Path("-iquote")),
    (&["-idirafter"], Path("-idirafter")),
    (&["-include", "--pre-include"], Path("-include")),
    (&["-D", "--define-macro"], Macro("-D")),
    (&["-U", "--undefine-macro"], Macro("-U")),
    (&["-std", "--std"], Standard),
    (
        &["-arch", "--gpu-architecture", "-gencode", "--generate-code", "--offload-arch", "--cuda-gpu-arch"],
        Architecture,
    ),
    (&["-Xcompiler", "--compiler-options"], HostFlags),
    (&["-rdc", "--relocatable-device-code"], Relocatable),
    (&["-default-stream", "--default-stream"], DefaultStream),
    (&["-o", "-MF", "-MT", "-MQ", "-Xptxas", "--ptxas-options", "-Xlinker", "--linker-options", "-Xcudafe"], Ignored),
    (&["-Xclang", "-Xfatbin", "-Xnvlink", "-Xcicc", "-mllvm", "-include-pch"], Ignored),
];

/// Flags of the host compiler that change what the source means.
const KEPT: &[&str] =
    &["-fno-exceptions", "-fno-rtti", "-funsigned-char", "-fsigned-char", "-fms-extensions", "-pthread"];

const KEPT_PREFIXES: &[&str] = &["-mavx", "-msse", "-mssse", "-mfma", "-mf16c", "-mbmi", "-march="];

/// Those from 100 on that libclang knows. Any other is read as the one before it.
const NEWER_ARCHITECTURES: [u32; 6] = [100, 101, 103, 110, 120, 121];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flags {
    /// What CUDA's own headers depend on.
    pub(crate) language: Vec<String>,
    pub(crate) includes: Vec<String>,
}

#[derive(Default)]
struct Translation {
    macros: Vec<String>,
    includes: Vec<String>,
    standard: Option<String>,
    /// The newest, with its suffix.
    architecture: Option<(u32, bool)>,
    is_relocatable: bool,
}

impl Flags {
    /// Paths are relative to `directory`. `splits_lists` is for nvcc, which reads `-DA,B` as two macros.
    pub(crate) fn translate(words: &[String], directory: &Path, splits_lists: bool, default: Arch) -> Self {
        let mut translation = Translation::default();
        translation.read(words, directory, splits_lists);
        let architecture = translation
            .architecture
            .map_or(default.to_string().trim_end_matches('f').into(), |(number, is_specific)| {
                format!("sm_{number}{}", if is_specific { "a" } else { "" })
            });
        let standard = translation.standard.unwrap_or("c++17".into()).replace("c++", "gnu++");
        let mut language = vec![format!("-std={standard}"), format!("--offload-arch={architecture}")];
        if translation.is_relocatable {
            language.push("-fgpu-rdc".into());
        }
        language.extend(translation.macros);
        Self { language, includes: translation.includes }
    }
}

impl Translation {
    fn read(&mut self, words: &[String], directory: &Path, splits_lists: bool) {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let Some((meaning, attached)) = option(word) else {
                self.switch(word);
                continue;
            };
            let Some(value) = attached.or_else(|| words.next().map(String::as_str)) else { return };
            let items = if splits_lists { split_list(value) } else { vec![value.into()] };
            match meaning {
                Path(spelling) => {
                    for item in items {
                        // A forced include that is not beside the build is looked up on the include path.
                        let path = Some(directory.join(&item)).filter(|path| spelling != "-include" || path.exists());
                        self.includes.extend([spelling.into(), path.map_or(item, |path| path.display().to_string())]);
                    }
                }
                Macro(spelling) => self.macros.extend(items.iter().map(|item| format!("{spelling}{item}"))),
                Standard => self.standard = Some(value.into()),
                Architecture => self.architecture = self.architecture.max(architecture(value)),
                HostFlags => {
                    let words = split_list(value).into_iter().flat_map(|item| split_flags(&item).unwrap_or_default());
                    let words = words.flat_map(|word| split_list(&word));
                    self.read(&words.collect::<Vec<_>>(), directory, false);
                }
                Relocatable => self.is_relocatable = value == "true",
                DefaultStream if value == "per-thread" => {
                    self.macros.push("-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1".into())
                }
                DefaultStream | Ignored => {}
            }
        }
    }

    fn switch(&mut self, word: &str) {
        match word.trim_start_matches('-') {
            "dc" | "device-c" | "fgpu-rdc" => self.is_relocatable = true,
            "extended-lambda" | "expt-extended-lambda" => self.macros.push("-D__CUDACC_EXTENDED_LAMBDA__".into()),
            "expt-relaxed-constexpr" => self.macros.push("-D__CUDACC_RELAXED_CONSTEXPR__".into()),
            "fopenmp" => self.macros.push("-D_OPENMP=201511".into()),
            _ if KEPT.contains(&word) || KEPT_PREFIXES.iter().any(|start| word.starts_with(start)) => {
                self.macros.push(word.into())
            }
            _ => {}
        }
    }
}

/// What an option means, and its value if that is in the same word.
fn option(word: &str) -> Option<(Meaning, Option<&str>)> {
    let mut spellings = OPTIONS.iter().flat_map(|(names, meaning)| names.iter().map(move |name| (*name, *meaning)));
    spellings.find_map(|(name, meaning)| match word.strip_prefix(name)? {
        "" => Some((meaning, None)),
        rest if rest.starts_with('=') => Some((meaning, Some(&rest[1..]))),
        rest => {
            matches!(name, "-I" | "-D" | "-U" | "-isystem" | "-iquote" | "-idirafter").then_some((meaning, Some(rest)))
        }
    })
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
    items.retain(|item| !item.is_empty());
    items
}

fn architecture(value: &str) -> Option<(u32, bool)> {
    let name = value
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .find_map(|word| word.strip_prefix("compute_").or(word.strip_prefix("sm_")))?;
    let number = name.trim_end_matches(['a', 'f']).parse().ok()?;
    let known = NEWER_ARCHITECTURES.into_iter().rfind(|known| *known <= number);
    Some((known.unwrap_or(number), name.ends_with(['a', 'f'])))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(text: &str) -> String {
        let flags = Flags::translate(&split_flags(text).unwrap(), Path::new("/build"), true, Arch::SM_90);
        [flags.language, flags.includes].concat().join(" ")
    }

    #[test]
    fn what_cmake_writes_for_nvcc_is_understood() {
        let command = "-forward-unknown-to-host-compiler -DA=1,B -I../src -isystem=/opt/x -O3 -std=c++20 \
            \"--generate-code=arch=compute_80,code=[compute_80,sm_80]\" -gencode arch=compute_90a,code=sm_90a \
            -Xcompiler=-fPIC,-DHOST -Xptxas -DNO -rdc=true -MD -MT a.o -MF a.d -x cu -c a.cu -o a.o";
        let expected = "-std=gnu++20 --offload-arch=sm_90a -fgpu-rdc -DA=1 -DB -DHOST -I /build/../src -isystem /opt/x";
        assert_eq!(translated(command), expected);
    }

    #[test]
    fn a_native_architecture_and_an_escaped_comma() {
        assert_eq!(translated(r"-arch=native '-DPAIR=1\,2' -I"), "-std=gnu++17 --offload-arch=sm_90 -DPAIR=1,2");
    }
}
