//! The command lines of a build, in each compiler's spelling.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::naming::Naming;
use super::{BuildRequest, PtxBuild};
use crate::environment::FLAG_VARIABLES;
use crate::error::Result;
use crate::flags::{Flag, Flags, Kind};
use crate::host_compiler::joined;
use crate::lookups::Lookups;
use crate::toolchain::Driver;
use crate::{Arch, Family};

const RECOVERABLE_CHECKS: &str =
    "integer-divide-by-zero,signed-integer-overflow,shift-exponent,builtin,float-cast-overflow,array-bounds";

/// The caller's shared library stands in for the first, and nvcc links the second by itself.
const STATIC_RUNTIME: [&str; 2] = ["cudart_static", "cudadevrt"];

#[derive(Debug)]
pub(super) struct Arguments {
    family: Family,
    /// What the toolchain needs, before any of the user's flags.
    pub(super) base: Vec<OsString>,
    /// The user's, with the architecture, includes and defines.
    pub(super) flags: Flags,
    /// Whether the flags left the architecture to cuvet.
    pub(super) is_target_implied: bool,
    run_path: Vec<OsString>,
    naming: Naming,
    pub(super) all_is_cuda: bool,
    is_built: bool,
}

impl Arguments {
    pub(super) fn new(driver: &Driver, request: &BuildRequest) -> Result<Self> {
        let family = driver.family;
        let (own, environment) = (request.read_flags()?, &request.environment);
        let read = |name| environment.variable(name)?.into_string().ok().filter(|_| family == Family::Nvcc);
        let [before, after] = FLAG_VARIABLES.map(read);
        let mut words = split_for_nvcc(&before.unwrap_or_default());
        words.extend(own.words());
        for folder in &request.include_dirs {
            words.extend(["-I".into(), folder.display().to_string()]);
        }
        for define in &request.defines {
            words.extend(["-D".into(), if family == Family::Nvcc { escape_for_nvcc(define) } else { define.clone() }]);
        }
        words.extend(split_for_nvcc(&after.unwrap_or_default()));
        let flags = Flags::read(&words, &environment.directory)?;
        let (arch, ptx) = (request.arch, request.arch.compute_name());
        let modelled = [match family {
            // With `-arch`, nvcc makes portable PTX too, in which the instructions of `sm_90a` and its kin are errors.
            Family::Nvcc if arch != crate::Arch::new(arch.number()) => {
                format!("-gencode=arch={ptx},code=[{arch},{ptx}]")
            }
            Family::Nvcc => format!("-arch={arch}"),
            _ => format!("--offload-arch={arch}"),
        }];
        let is_native = |flag: &Flag| flag.kind == Kind::Architecture && flag.value() == "native";
        let mut words: Vec<_> =
            flags.iter().flat_map(|flag| if is_native(flag) { &modelled } else { flag.words() }).collect();
        let is_target_implied = !flags.names_target() && !request.is_built;
        words.extend(modelled.iter().filter(|_| is_target_implied));
        let flags = Flags::parse(&words);

        let mut base = driver.arguments.clone();
        let names_host = flags.has(Kind::HostCompiler) || environment.variable("NVCC_CCBIN").is_some();
        let host = driver.host.as_ref().filter(|_| family == Family::Clang || !names_host);
        match (family, host) {
            (Family::Nvcc, Some(host)) => base.extend(["-ccbin".into(), host.program.clone().into()]),
            (Family::Nvcc, None) => {}
            // The same flags go to every step, and each step ignores some.
            (Family::Clang, _) => base.push("-Qunused-arguments".into()),
        }
        let run_path = host.and_then(|host| host.run_path()).map(|folder| joined("-rpath=", &folder));
        Ok(Self {
            family,
            base,
            run_path: run_path.into_iter().flat_map(|option| ["-Xlinker".into(), option]).collect(),
            naming: if request.is_built { Naming::Untouched } else { Naming::choose(driver, &flags)? },
            is_built: request.is_built,
            is_target_implied,
            all_is_cuda: flags.is_cuda() == Some(true),
            // Steps that ran side by side would hide which of them failed, and builds would share the files that they keep.
            flags: flags
                .without(&[Kind::Language, Kind::Runtime, Kind::Threads, Kind::Intermediates, Kind::OutputFolder])
                .filter(|flag| flag.kind != Kind::Library || !STATIC_RUNTIME.contains(&flag.value())),
        })
    }

    /// The user's own objects and libraries, on which the program depends.
    pub(super) fn linked_files(&self) -> Vec<PathBuf> {
        let inputs = self.flags.iter().filter(|flag| flag.is_link_input());
        inputs.map(|flag| flag.word().into()).chain(self.library_lookups().found()).collect()
    }

    pub(super) fn library_lookups(&self) -> Lookups {
        let items = |kind| self.flags.of(kind).flat_map(|flag| flag.items(self.family == Family::Nvcc));
        let names = items(Kind::Library).flat_map(|name| ["a", "so"].map(|kind| format!("lib{name}.{kind}").into()));
        Lookups { folders: items(Kind::LibraryPath).map(PathBuf::from).collect(), names: names.collect() }
    }

    /// For the object file that is shipped. Host code gets line tables and keeps its frames, because a finding
    /// reaches the line of a launch through return addresses. It describes its types too.
    pub(super) fn object(&self, source: &Path, is_cuda: bool) -> Vec<OsString> {
        let host_lines: &[&str] = match (self.family, is_cuda) {
            // The instructions have to be those of the user's own object.
            (Family::Nvcc, _) if self.is_built => &["-Xcompiler", "-g2"],
            (Family::Clang, _) if self.is_built => &["-Xarch_host", "-g"],
            (Family::Nvcc, _) => &["-Xcompiler", "-g2,-fno-optimize-sibling-calls"],
            (Family::Clang, true) => &["-Xarch_host", "-g", "-Xarch_host", "-fno-optimize-sibling-calls"],
            (Family::Clang, false) => &["-g", "-fno-optimize-sibling-calls"],
        };
        self.compile(source, is_cuda, self.flags.clone(), host_lines)
    }

    /// As the user would compile it, who has named no architecture.
    pub(super) fn without_target(&self, source: &Path) -> Vec<OsString> {
        self.compile(source, true, self.flags.clone().without(&[Kind::Architecture]), &[""; 0])
    }

    /// For the PTX of one architecture, compiled as if beside the others in `arch_list`.
    pub(super) fn ptx(&self, source: &Path, kind: PtxBuild, arch: Arch, arch_list: Option<&str>) -> Vec<OsString> {
        self.side_build(source, kind, arch, arch_list, false)
    }

    /// As [`Arguments::ptx`] or, if it `is_for_link_time`, for an object file with intermediate code.
    pub(super) fn side_build(
        &self,
        source: &Path,
        kind: PtxBuild,
        arch: Arch,
        arch_list: Option<&str>,
        is_for_link_time: bool,
    ) -> Vec<OsString> {
        let mut flags = self.flags.clone().without(&[Kind::Architecture, Kind::CodeSelection, Kind::LinkTime]);
        let mut extra: Vec<String> = vec!["-w".into()];
        let mut add = |words: &[&str]| extra.extend(words.iter().map(|word| word.to_string()));
        if kind == PtxBuild::WithoutRestrict {
            add(&["-D__restrict__=", "-D__restrict="]);
        }
        match self.family {
            Family::Nvcc => {
                let target = format!("-arch={}", arch.compute_name());
                if is_for_link_time {
                    add(&["-c", &target, &format!("-code={}", arch.compute_name().replace("compute", "lto"))]);
                } else {
                    add(&["-ptx", &target]);
                }
                if self.flags.has(Kind::LinkTime) {
                    add(&["-rdc=true"]);
                }
                // Newer nvccs have ptxas check the PTX, which is slow and would withhold PTX that ptxas refuses.
                add(&["-Xptxas", "--version"]);
                if let Some(list) = arch_list.filter(|list| list.contains(',')) {
                    add(&["-D", &escape_for_nvcc(&format!("__CUDA_ARCH_LIST__={list}"))]);
                }
                let is_debug = flags.has(Kind::DeviceDebug);
                if kind.is_unoptimised() {
                    flags = flags.without(&[Kind::DebugOptimisation]);
                }
                match kind {
                    PtxBuild::Shipped => {}
                    _ if is_debug => {}
                    // -G defines this macro, and NVIDIA's headers would then compile other code.
                    _ if kind.is_unoptimised() => add(&["-G", "-U__CUDACC_DEBUG__"]),
                    _ => add(&["-lineinfo"]),
                }
                if kind.is_uncontracted() {
                    flags = flags.without(&[Kind::Contraction]);
                    add(&["-fmad=false"]);
                }
            }
            Family::Clang => {
                add(&["--cuda-device-only", "-S", &format!("--offload-arch={arch}")]);
                match kind {
                    PtxBuild::Shipped => {}
                    PtxBuild::Described | PtxBuild::Checked => add(&["-g", "-fstandalone-debug"]),
                    _ => add(&["-gline-tables-only"]),
                }
                if kind.is_unoptimised() {
                    add(&["-O0"]);
                }
                if kind.is_uncontracted() {
                    add(&["-ffp-contract=off"]);
                }
                let optimises =
                    matches!(kind, PtxBuild::Optimised | PtxBuild::WithoutStrictAliasing | PtxBuild::WithoutRestrict);
                if optimises && !flags.has(Kind::Level) {
                    add(&["-O3"]);
                }
                if kind == PtxBuild::WithoutStrictAliasing {
                    add(&["-fno-strict-aliasing"]);
                }
                if kind == PtxBuild::Checked {
                    // The driver refuses sanitizers for this target, and the compiler proper does not.
                    add(&["-Xclang", &format!("-fsanitize={RECOVERABLE_CHECKS},return,unreachable")]);
                    add(&["-Xclang", &format!("-fsanitize-recover={RECOVERABLE_CHECKS}")]);
                    // Otherwise any array at the end of a struct is taken for one that may grow.
                    add(&["-fstrict-flex-arrays=1"]);
                    // Comments that name each line's inlined calls would be most of a Thrust program's PTX.
                    add(&["-fno-verbose-asm"]);
                }
            }
        }
        self.compile(source, true, flags, &extra)
    }

    pub(super) fn link(&self, objects: &[&Path], stubs: &Path) -> Vec<OsString> {
        let runtime: &[&str] = match self.family {
            // `-cudart none` would skip the device link that relocatable code needs.
            Family::Nvcc => &["-cudart", "shared"],
            Family::Clang => &["-lcudart", "-ldl", "-lrt", "-pthread"],
        };
        let mut arguments = self.base.clone();
        arguments.push(joined("-L", stubs));
        arguments.extend(objects.iter().map(OsString::from));
        // Intermediate code is linked for the real architecture of the same number.
        let is_intermediate = |flag: &Flag| {
            matches!(flag.kind, Kind::Architecture | Kind::CodeSelection) && flag.value().contains("lto_")
        };
        let words = self.flags.iter().flat_map(|flag| {
            flag.words()
                .iter()
                .map(move |word| if is_intermediate(flag) { word.replace("lto_", "sm_") } else { word.clone() })
        });
        arguments.extend(self.flags.iter().any(is_intermediate).then(|| "-dlto".into()));
        arguments.extend(words.chain(runtime.iter().map(|word| word.to_string())).map(OsString::from));
        arguments.extend_from_slice(&self.run_path);
        arguments
    }

    fn compile(&self, source: &Path, is_cuda: bool, flags: Flags, extra: &[impl AsRef<str>]) -> Vec<OsString> {
        let mut arguments = self.base.clone();
        let is_c = !is_cuda && source.extension().is_some_and(|extension| extension == "c");
        let is_for_cpp = |flag: &Flag| flag.kind == Kind::Standard && flag.value().contains("++");
        arguments.extend(
            flags.filter(|flag| !(flag.is_link_input() || is_c && is_for_cpp(flag))).words().map(OsString::from),
        );
        arguments.extend(extra.iter().map(|word| word.as_ref().into()));
        if is_cuda {
            arguments.extend(self.naming.arguments(source));
        }
        let language = match (is_cuda, self.family) {
            (true, Family::Nvcc) => "cu",
            (true, Family::Clang) => "cuda",
            _ if is_c => "c",
            _ => "c++",
        };
        arguments.extend(["-x", language].map(OsString::from));
        arguments
    }
}

/// nvcc splits a value at commas and drops one level of backslashes, then hands it to a shell in double quotes.
pub(super) fn escape_for_nvcc(value: &str) -> String {
    let mut escaped = String::new();
    for letter in value.chars() {
        escaped += match letter {
            ',' | '"' => r"\",
            '$' | '`' => r"\\",
            '\\' => r"\\\",
            _ => "",
        };
        escaped.push(letter);
    }
    escaped
}

/// As nvcc splits one of its variables: at spaces outside double quotes, which stay.
fn split_for_nvcc(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let is_gap = |letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    };
    text.split(is_gap).filter(|word| !word.is_empty()).map(String::from).collect()
}
