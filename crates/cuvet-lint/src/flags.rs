//! From the flags of nvcc, nvcc_wrapper or clang to those that libclang needs.

use std::path::Path;

use cuvet_toolchain::Arch;
use cuvet_toolchain::flags::{Flags, Kind};

/// Flags of the host compiler that change what the source means.
const KEPT: &[&str] =
    &["-fno-exceptions", "-fno-rtti", "-funsigned-char", "-fsigned-char", "-fms-extensions", "-pthread"];

const KEPT_PREFIXES: &[&str] = &["-mavx", "-msse", "-mssse", "-mfma", "-mf16c", "-mbmi", "-march="];

/// Those from 100 on that libclang knows. Any other is read as the one before it.
const NEWER_ARCHITECTURES: [u32; 6] = [100, 101, 103, 110, 120, 121];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClangFlags {
    /// What CUDA's own headers depend on.
    pub(crate) language: Vec<String>,
    pub(crate) includes: Vec<String>,
    /// They are not from a command for clang.
    pub(crate) are_nvccs: bool,
}

#[derive(Default)]
struct Translation {
    macros: Vec<String>,
    includes: Vec<String>,
    standard: Option<String>,
    /// The newest, with its suffix.
    architecture: Option<(u32, bool)>,
}

impl ClangFlags {
    /// Paths are relative to `directory`. `splits_lists` is for nvcc, which reads `-DA,B` as two macros.
    pub(crate) fn translate(flags: &Flags, directory: &Path, splits_lists: bool, default: Arch) -> Self {
        let mut translation = Translation::default();
        translation.read(flags, directory, splits_lists);
        let architecture = translation
            .architecture
            .map_or(default.to_string().trim_end_matches('f').into(), |(number, is_specific)| {
                format!("sm_{number}{}", if is_specific { "a" } else { "" })
            });
        let standard = translation.standard.unwrap_or("c++17".into()).replace("c++", "gnu++");
        let mut language = vec![format!("-std={standard}"), format!("--offload-arch={architecture}")];
        if flags.is_relocatable() && splits_lists {
            language.push("-D__CUDACC_RDC__".into());
        }
        language.extend(translation.macros);
        Self { language, includes: translation.includes, are_nvccs: splits_lists }
    }
}

impl Translation {
    fn read(&mut self, flags: &Flags, directory: &Path, splits_lists: bool) {
        for flag in flags.iter() {
            if let Some(option) = flag.kind.preprocessor_option() {
                for item in flag.items(splits_lists) {
                    if flag.kind.names_headers() {
                        self.includes.extend([option.into(), flag.path(&item, directory).display().to_string()]);
                    } else {
                        self.macros.push(format!("{option}{item}"));
                    }
                }
            }
            let word = flag.word();
            match flag.kind {
                Kind::Standard if !flag.value().is_empty() => self.standard = Some(flag.value().into()),
                Kind::Architecture => self.architecture = self.architecture.max(architecture(flag.value())),
                Kind::ForHostCompiler | Kind::ForOneSide => self.read(&flag.forwarded(), directory, false),
                Kind::DefaultStream if flag.value() == "per-thread" => {
                    self.macros.push("-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1".into())
                }
                Kind::ExtendedLambda => self.macros.push("-D__CUDACC_EXTENDED_LAMBDA__".into()),
                Kind::RelaxedConstexpr => self.macros.push("-D__CUDACC_RELAXED_CONSTEXPR__".into()),
                Kind::Other if word == "-fopenmp" => self.macros.push("-D_OPENMP=201511".into()),
                Kind::Other if KEPT.contains(&word) || KEPT_PREFIXES.iter().any(|start| word.starts_with(start)) => {
                    self.macros.push(word.into())
                }
                _ => {}
            }
        }
    }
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
        let flags = ClangFlags::translate(
            &Flags::parse(&cuvet_toolchain::split_flags(text).unwrap()),
            Path::new("/build"),
            true,
            Arch::SM_90,
        );
        [flags.language, flags.includes].concat().join(" ")
    }

    #[test]
    fn what_cmake_writes_for_nvcc_is_understood() {
        let command = "-forward-unknown-to-host-compiler -DA=1,B -I../src -isystem=/opt/x -O3 -std=c++20 \
            \"--generate-code=arch=compute_80,code=[compute_80,sm_80]\" -gencode arch=compute_90a,code=sm_90a \
            -Xcompiler=-fPIC,-DHOST -Xptxas -DNO -rdc=true -MD -MT a.o -MF a.d -x cu -c a.cu -o a.o";
        let expected =
            "-std=gnu++20 --offload-arch=sm_90a -D__CUDACC_RDC__ -DA=1 -DB -DHOST -I /build/../src -isystem /opt/x";
        assert_eq!(translated(command), expected);
    }

    #[test]
    fn a_native_architecture_and_an_escaped_comma() {
        assert_eq!(translated(r"-arch=native '-DPAIR=1\,2' -I"), "-std=gnu++17 --offload-arch=sm_90 -DPAIR=1,2");
    }
}
