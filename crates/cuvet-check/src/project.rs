//! What the user handed over, and the builds that can be made of it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cuvet_host::LinkInput;
use cuvet_toolchain::{Arch, Build, BuildRequest, Error, Family, Home, Package, PtxBuild, Toolchain};

use crate::memo::Memo;

/// Finds undefined behaviour, and gives a second opinion on nvcc.
const PINNED_CLANG: &str = "clang@22";
/// Gives a second opinion on clang and on an older nvcc.
const PINNED_NVCC: &str = "nvcc@13.5";

/// Why something cannot be had, as a clause for a report.
pub(crate) type Lack = Arc<str>;

pub(crate) fn lack(reason: impl ToString) -> Lack {
    reason.to_string().into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compiler {
    Own,
    PinnedClang,
    PinnedNvcc,
}

/// One of the builds that the shipped code is held against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Side(pub(crate) Compiler, pub(crate) PtxBuild);

impl Side {
    pub(crate) const LINES: Side = Side(Compiler::Own, PtxBuild::ShippedWithLines);
    pub(crate) const SOURCE: Side = Side(Compiler::Own, PtxBuild::Unoptimised);
}

/// A program's sources and compiler. Without sources, the compiler only assembles PTX, and is not looked for until then.
pub struct Project {
    home: Home,
    with: Option<String>,
    request: BuildRequest,
    toolchain: OnceLock<Toolchain>,
    build: OnceLock<Arc<Build>>,
    other_builds: Memo<Compiler, Result<Arc<Build>, Lack>>,
    sides: Memo<(PathBuf, Side), Result<Arc<cuvet_ptx::Module>, Lack>>,
}

impl Project {
    /// `with` is as for [`Toolchain::resolve`].
    pub fn new(home: Home, with: Option<String>, request: BuildRequest) -> Self {
        let (toolchain, build) = (OnceLock::new(), OnceLock::new());
        Self { home, with, request, toolchain, build, other_builds: Memo::default(), sides: Memo::default() }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The GPU that is modelled.
    pub fn gpu(&self) -> Arch {
        self.request.arch
    }

    pub fn has_sources(&self) -> bool {
        !self.request.sources.is_empty()
    }

    pub fn toolchain(&self) -> Result<&Toolchain, Error> {
        if let Some(toolchain) = self.toolchain.get() {
            return Ok(toolchain);
        }
        let toolchain = Toolchain::resolve_for(&self.home, self.with.as_deref(), &self.request.flags)?;
        Ok(self.toolchain.get_or_init(|| toolchain))
    }

    pub fn build(&self) -> Result<&Arc<Build>, Error> {
        if let Some(build) = self.build.get() {
            return Ok(build);
        }
        let build = Build::new(self.toolchain()?, &self.request)?;
        Ok(self.build.get_or_init(|| Arc::new(build)))
    }

    /// What the driver would make of code that the program hands it.
    pub(crate) fn link(&self, inputs: &[LinkInput], flags: &[String]) -> Result<Vec<u8>, Error> {
        let (ptxas, gpu) = (self.toolchain()?.ptxas(), self.gpu());
        let mut flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        if let [LinkInput::Ptx(ptx)] = inputs {
            return ptxas.assemble(ptx, gpu, &flags);
        }
        flags.push("--compile-only");
        let files = inputs.iter().map(|input| match input {
            LinkInput::Ptx(ptx) => Ok(("cubin", ptxas.assemble(ptx, gpu, &flags)?)),
            LinkInput::File { extension, bytes } => Ok((*extension, bytes.clone())),
        });
        ptxas.link(&files.collect::<Result<Vec<_>, Error>>()?, gpu)
    }

    pub(crate) fn device_sources(&self) -> Vec<PathBuf> {
        self.build.get().iter().flat_map(|build| build.device_sources()).map(PathBuf::from).collect()
    }

    pub(crate) fn family(&self) -> Option<Family> {
        self.toolchain.get().map(Toolchain::family)
    }

    /// Such as "nvcc 13.0.88".
    pub(crate) fn describe(&self, compiler: Compiler) -> String {
        self.build_by(compiler).map_or_else(|_| "the compiler".into(), |build| build.toolchain().describe())
    }

    /// Whether a pinned compiler of the user's own family is a later release than theirs.
    pub(crate) fn is_newer(&self, compiler: Compiler) -> bool {
        let pinned = if compiler == Compiler::PinnedClang { PINNED_CLANG } else { PINNED_NVCC };
        let release = |text: &str| {
            text.rsplit([' ', '@'])
                .next()
                .into_iter()
                .flat_map(|version| version.split('.'))
                .map_while(|part| part.parse().ok())
                .collect::<Vec<u32>>()
        };
        release(pinned) > release(&self.describe(Compiler::Own))
    }

    /// Whether the flags let the front end change the results of float arithmetic.
    pub(crate) fn has_fast_math(&self) -> bool {
        const SIGNS: [&str; 9] = [
            "fast",
            "prec-",
            "ftz",
            "unsafe-math",
            "approx",
            "associative",
            "reciprocal",
            "finite-math",
            "signed-zeros",
        ];
        self.request.flags.iter().any(|flag| SIGNS.iter().any(|sign| flag.starts_with('-') && flag.contains(sign)))
    }

    pub(crate) fn build_by(&self, compiler: Compiler) -> Result<Arc<Build>, Lack> {
        let name = match compiler {
            Compiler::Own => return self.build().cloned().map_err(lack),
            Compiler::PinnedClang => PINNED_CLANG,
            Compiler::PinnedNvcc => PINNED_NVCC,
        };
        self.other_builds.get(compiler, || {
            let build = || {
                let toolchain = match compiler {
                    Compiler::PinnedClang => self.toolchain()?.clang_beside(Package::named(name)?)?,
                    _ => Toolchain::pinned(&self.home, Package::named(name)?)?,
                };
                self.build()?.for_other(&toolchain)
            };
            build().map(Arc::new).map_err(lack)
        })
    }

    pub(crate) fn side(&self, source: &PathBuf, side: Side) -> Result<Arc<cuvet_ptx::Module>, Lack> {
        self.sides.get((source.clone(), side), || {
            let build = self.build_by(side.0)?;
            let ptx = build.ptx(source, side.1).map_err(|error| lack(first_complaint(&build, &error)))?;
            cuvet_ptx::Module::parse(ptx.text).map(Arc::new).map_err(lack)
        })
    }
}

fn first_complaint(build: &Build, error: &Error) -> String {
    let text = error.to_string();
    let line = text.lines().find(|line| line.contains("error")).or(text.lines().next()).unwrap_or_default();
    format!("{} cannot compile the file ({})", build.toolchain().describe(), line.trim())
}
