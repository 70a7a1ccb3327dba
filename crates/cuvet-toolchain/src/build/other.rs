//! The same sources in the hands of another compiler, for a second opinion.

use super::arguments::escape_for_nvcc;
use super::{Build, BuildRequest, Unit};
use crate::error::Result;
use crate::flags::{Flag, Flags, Kind};
use crate::{Family, MacroShield, Toolchain, cache};

const IMPLICIT_HEADERS: &str = include_str!("implicit.h");
const PRELUDE: &str = include_str!("prelude.h");

/// clang is to refuse only what it cannot compile. Its back end has no library call to convert a 128-bit integer.
const LENIENT: [&str; 6] = [
    "-Wno-everything",
    "-fno-threadsafe-statics",
    "-fbracket-depth=4096",
    "-fconstexpr-steps=100000000",
    "-mllvm",
    "-expand-fp-convert-bits=64",
];

impl Build {
    /// For side builds only. Another family gets the user's macros, headers, standard and target.
    pub fn for_other(&self, toolchain: &Toolchain) -> Result<Build> {
        let mut request = self.request.clone();
        let unit = self.units.iter().find(|unit| unit.is_cuda);
        let Some(unit) = unit.filter(|_| toolchain.family() != self.toolchain.family()) else {
            request.flags = request.read_flags()?.without(&[Kind::CudaPath, Kind::HostCompiler]).words().collect();
            // Each release has a default target of its own.
            request.flags.extend(self.default_target_for(toolchain.family()));
            return Build::new(toolchain, &request);
        };
        let is_for_clang = toolchain.family() == Family::Clang;
        request.flags = if is_for_clang { self.flags_for_clang(unit)? } else { self.flags_for_nvcc(unit)? };
        if self.arguments.all_is_cuda {
            request.flags.extend(["-x".into(), "cu".into()]);
        }
        let request = BuildRequest { include_dirs: Vec::new(), defines: Vec::new(), ..request };
        Ok(Build { adapts_source: is_for_clang, ..Build::new(toolchain, &request)? })
    }

    /// From nvcc's plan, which shows what the preprocessor gets however the user said it.
    fn flags_for_clang(&self, unit: &Unit) -> Result<Vec<String>> {
        let arch = self.target(&unit.source)?.ptx_arch;
        let reading = unit.plan.reading_for(arch);
        let flags = Flags::parse(&reading.flags);
        let shield = MacroShield::new(flags.of(Kind::Define).map(Flag::value));
        let mut prelude = IMPLICIT_HEADERS.to_owned() + &shield.around(PRELUDE);
        let mut words =
            Vec::from_iter(shield.folder(self.toolchain.home())?.map(|folder| format!("-I{}", folder.display())));
        for flag in flags.iter() {
            let (name, value) = flag.value().split_once('=').unwrap_or((flag.value(), "1"));
            match (flag.kind, flag.kind.preprocessor_option()) {
                (Kind::Define, _) if ["__CUDA_ARCH__", "__CUDACC__"].contains(&name) => {}
                // The user's code may test these, and clang's own headers must not see them.
                (Kind::Define, _) if name.starts_with("__NVCC") || name.starts_with("__CUDACC_") => {
                    prelude += &format!("#define {name} {value}\n")
                }
                (Kind::Other, _) if flag.word() == "-fopenmp" => prelude += "#define _OPENMP 201511\n",
                // nvcc reaches its own folders through `bin/..`, and clang knows them by their real names.
                (kind, Some(option))
                    if kind.names_headers() && flag.value().starts_with('/') && flag.value().contains("/../") =>
                {
                    let path = std::fs::canonicalize(flag.value()).unwrap_or_else(|_| flag.value().into());
                    words.extend([option.into(), path.display().to_string()])
                }
                (_, Some(option)) => words.extend([option.into(), flag.value().into()]),
                _ => {}
            }
        }
        let prelude = cache::text_file(self.toolchain.home(), "prelude.h", &prelude)?;
        words.splice(0..0, ["-include".into(), prelude.display().to_string()]);
        words.extend(unit.plan.host_folders.iter().map(|folder| format!("-idirafter{}", folder.display())));
        words.extend(flags.last(Kind::Standard).or(reading.standard.as_deref()).map(|name| format!("-std={name}")));
        words.push(format!("--offload-arch={arch}"));
        if self.arguments.flags.is_relocatable() {
            // clang reads the runtime's headers before `__CUDACC_RDC__` is defined, and would get stubs that only fail.
            words.extend(["-fgpu-rdc", "-D__CUDACC_INTERNAL_NO_STUBS__"].map(String::from));
        }
        words.extend(LENIENT.map(String::from));
        Ok(words)
    }

    fn flags_for_nvcc(&self, unit: &Unit) -> Result<Vec<String>> {
        let (own, mut words) = (&self.arguments.flags, Vec::new());
        let mut add = |flag: &Flag| {
            // nvcc has no option for these two, so it gets the nearest that it has.
            let option = match flag.kind {
                Kind::QuoteIncludePath => Some("-I"),
                Kind::LateIncludePath => Some("-isystem"),
                kind => kind.preprocessor_option(),
            };
            words.extend(option.into_iter().flat_map(|option| [option.into(), escape_for_nvcc(flag.value())]));
        };
        for flag in own.iter() {
            if flag.word() == "-Xarch_device" { flag.forwarded().iter().for_each(&mut add) } else { add(flag) }
        }
        words.extend(own.last(Kind::Standard).map(|standard| format!("-std={}", standard.replace("gnu", "c"))));
        let arch = self.target(&unit.source)?.ptx_arch;
        words.extend([format!("-arch={arch}"), "--expt-relaxed-constexpr".into(), "--extended-lambda".into()]);
        words.extend(own.is_relocatable().then(|| "-rdc=true".into()));
        words.extend(own.iter().any(|flag| flag.word().starts_with("-fopenmp")).then(|| "-Xcompiler=-fopenmp".into()));
        Ok(words)
    }
}
