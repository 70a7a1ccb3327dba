//! What the user handed over, and the builds that can be made of it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use crate::memo::Memo;
use crate::{
    Arch, Build, BuildRequest, CompileCommand, Error, Family, Home, LinkTimeOutput, Package, PtxBuild, Ptxas, Tool,
    Toolchain, TwinLink,
};

/// Finds undefined behaviour, and gives a second opinion on nvcc.
const PINNED_CLANG: &str = "clang@22";
/// Gives a second opinion on clang and on an older nvcc.
const PINNED_NVCC: &str = "nvcc@13.5";

/// Show a fault that came in since, and that the newest release still has.
const OLDER_CLANG: &str = "clang@19";
const OLDER_NVCC: &str = "nvcc@12.4";

/// What nearly every check or proof needs beside the user's own compiler.
pub fn companions(family: Family) -> impl Iterator<Item = &'static str> {
    ["nvdisasm", "z3", PINNED_CLANG].into_iter().chain((family == Family::Clang).then_some(PINNED_NVCC))
}

/// Why one of the builds cannot be made, as a clause for a report.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildFailure(Arc<str>);

fn failure(reason: impl ToString) -> BuildFailure {
    BuildFailure(reason.to_string().into())
}

#[derive(Debug, Clone)]
pub enum LinkInput {
    Ptx(String),
    /// Relocatable code, in a file of the kind that nvlink knows by this extension.
    File {
        extension: &'static str,
        bytes: Vec<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compiler {
    Own,
    PinnedClang,
    PinnedNvcc,
    /// An old release of the user's own family.
    OlderRelease,
}

/// One of the builds that the shipped code is held against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReferenceBuild(pub Compiler, pub PtxBuild);

impl ReferenceBuild {
    pub const LINES: ReferenceBuild = ReferenceBuild(Compiler::Own, PtxBuild::ShippedWithLines);
    pub const SOURCE: ReferenceBuild = ReferenceBuild(Compiler::Own, PtxBuild::Unoptimised);
}

/// A program's sources and compiler. Without sources, the compiler only assembles PTX, and is not looked for until then.
pub struct Project {
    home: Home,
    with: Option<String>,
    /// What cuvet is to build. It has no sources if the user built the program, or if there is only PTX.
    request: BuildRequest,
    /// How the user's own build compiled each file of one module, for the side builds.
    units: Vec<BuildRequest>,
    /// When it began to, if it is certain that these files made the module.
    built_at: Option<SystemTime>,
    ptx_file: Option<PathBuf>,
    toolchain: OnceLock<Toolchain>,
    build: OnceLock<Arc<Build>>,
    /// By index into the units, if it is for one.
    builds: Memo<(Option<usize>, Compiler), Result<Arc<Build>, BuildFailure>>,
}

impl Project {
    /// `with` is as for [`Toolchain::resolve`]. For PTX, the request's flags are for ptxas.
    pub fn new(home: Home, with: Option<String>, request: BuildRequest) -> Self {
        let (toolchain, build, builds) = Default::default();
        Self { home, with, request, units: Vec::new(), built_at: None, ptx_file: None, toolchain, build, builds }
    }

    /// For a module that the user built with these commands, which run one real compiler. `with` takes its place.
    pub fn for_commands(
        &self,
        commands: &[CompileCommand],
        with: Option<&str>,
        built_at: Option<SystemTime>,
    ) -> Result<Self, Error> {
        let mut units = commands.iter().map(|command| command.request(self.gpu())).collect::<Result<Vec<_>, _>>()?;
        let mut with = with.map(String::from);
        if let (None, Some(first)) = (&with, commands.first()) {
            let program = first.compiler_path()?;
            let is_it = |package: &&Package| package.is_compiler() && package.program(&self.home) == program;
            with = Some(program.display().to_string());
            if let Some(package) = Package::all().iter().find(is_it) {
                // What cuvet's toolkit added would get in the way of another release.
                let base = Toolchain::pinned(&self.home, package)?.base_arguments().to_vec();
                units.iter_mut().for_each(|unit| unit.flags.retain(|word| !base.contains(&word.into())));
                with = Some(package.name().into());
            }
        }
        let flags = units.first().map(|unit| unit.flags.clone()).unwrap_or_default();
        let request = BuildRequest { flags, arch: self.gpu(), ..BuildRequest::default() };
        Ok(Self { units, built_at, ..Self::new(self.home.clone(), with, request) })
    }

    /// Whether the side builds are sure to read what the program was built from.
    pub fn is_as_built(&self) -> Result<bool, BuildFailure> {
        let Some(time) = self.built_at else { return Ok(self.makes_program()) };
        let compiler = self.toolchain().map_err(failure)?.compiler_path();
        self.device_sources().iter().try_fold(crate::cache::predates(compiler, time), |so_far, source| {
            let build = self.build_by(self.unit_of(source), Compiler::Own)?;
            Ok(so_far && build.predates(source, time).map_err(|error| failure(first_complaint(&build, &error)))?)
        })
    }

    /// Whether it is certain which compilations made the module.
    pub fn is_recorded(&self) -> bool {
        self.built_at.is_some()
    }

    /// What the user named as the compiler.
    pub fn with(&self) -> Option<&str> {
        self.with.as_deref()
    }

    pub fn with_ptx_file(self, path: PathBuf) -> Self {
        Self { ptx_file: Some(path), ..self }
    }

    pub fn ptx_file(&self) -> Option<&Path> {
        self.ptx_file.as_deref()
    }

    /// What assembles PTX that comes from no source file, and for which target.
    pub fn own_ptxas(&self, ptx: &str) -> Result<(Ptxas, Arch), Error> {
        // Code for one GPU's own features can only be assembled for that very target.
        let arch = target_of(ptx).filter(|target| target.number() == self.gpu().number()).unwrap_or(self.gpu());
        let flags = if self.has_sources() { &[][..] } else { &self.request.flags };
        Ok((self.ptxas_for(ptx)?.with_flags(flags), arch))
    }

    /// The toolchain's, unless nobody chose that and it is too old for this PTX.
    fn ptxas_for(&self, ptx: &str) -> Result<Ptxas, Error> {
        let own = self.toolchain()?.ptxas();
        let is_chosen = crate::toolchain::Choice::named(self.with()).is_some();
        let is_too_new = |version: &str| {
            let empty = format!("{version}\n.target sm_75\n.address_size 64\n");
            own.assemble(&empty, Arch::new(75), &[])
                .is_err_and(|error| error.to_string().contains("Unsupported .version"))
        };
        match ptx.lines().find(|line| line.trim_start().starts_with(".version")) {
            Some(version) if !is_chosen && is_too_new(version) => {
                Ok(self.toolchain_of(Compiler::PinnedNvcc)?.ptxas().clone())
            }
            _ => Ok(own.clone()),
        }
    }

    /// Whether the flags hold `-lNAME`, in any of its spellings.
    pub fn links_with(&self, name: &str) -> bool {
        let mut words = self.request.flags.iter().flat_map(|flag| flag.split([',', '=']));
        words.any(|word| word.strip_prefix("-l").unwrap_or(word) == name)
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The GPU that is modelled.
    pub fn gpu(&self) -> Arch {
        self.request.arch
    }

    pub fn has_sources(&self) -> bool {
        self.makes_program() || !self.units.is_empty()
    }

    pub fn makes_program(&self) -> bool {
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
        self.request.check_flags()?;
        let build = Build::new(self.toolchain()?, &self.request)?;
        Ok(self.build.get_or_init(|| Arc::new(build)))
    }

    /// What the driver would make of code that the program hands it.
    pub fn link(&self, inputs: &[LinkInput], flags: &[String]) -> Result<Vec<u8>, Error> {
        let (mut ptxas, mut gpu) = (self.toolchain()?.ptxas().clone(), self.gpu());
        // One part that is for this GPU alone, as `sm_90a` is, makes the whole so.
        for input in inputs {
            if let LinkInput::Ptx(ptx) = input {
                if ptxas.path() == self.toolchain()?.ptxas().path() {
                    ptxas = self.ptxas_for(ptx)?;
                }
                gpu = Some(self.own_ptxas(ptx)?.1).filter(|&arch| arch != self.gpu()).unwrap_or(gpu);
            }
        }
        let mut flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        // The device runtime has to be linked in.
        if let [LinkInput::Ptx(ptx)] = inputs
            && !ptx.contains("__cudaCDP2")
        {
            return ptxas.assemble(ptx, gpu, &flags);
        }
        flags.push("--compile-only");
        let files = inputs.iter().map(|input| match input {
            LinkInput::Ptx(ptx) => Ok(("cubin", ptxas.assemble(ptx, gpu, &flags)?)),
            LinkInput::File { extension, bytes } => Ok((*extension, bytes.clone())),
        });
        ptxas.link(&files.collect::<Result<Vec<_>, Error>>()?, gpu)
    }

    /// With the toolchain's nvcc or, for a program that the user built with a later one, with the pinned one.
    pub fn link_at_link_time(&self, link: &TwinLink, output: LinkTimeOutput) -> Result<Vec<u8>, Error> {
        let with = |compiler| {
            let toolchain = self.toolchain_of(compiler)?;
            let plain = Arch::new(link.sm);
            // Code for one GPU's own features can only be linked for that very target.
            let specific = || format!("{plain}a").parse().ok().and_then(|arch| link.run(&toolchain, arch, output).ok());
            link.run(&toolchain, plain, output).or_else(|error| specific().ok_or(error))
        };
        match self.toolchain()?.family() {
            Family::Nvcc if self.makes_program() => with(Compiler::Own),
            Family::Nvcc => with(Compiler::Own).or_else(|_| with(Compiler::PinnedNvcc)),
            Family::Clang => with(Compiler::PinnedNvcc),
        }
    }

    /// The inputs of a [`TwinLink`] of one side build of these files.
    pub fn link_time_objects(&self, sources: &[PathBuf], kind: PtxBuild) -> Result<Vec<LinkInput>, BuildFailure> {
        let mut inputs = Vec::new();
        for source in sources {
            let build = self.build_by(self.unit_of(source), Compiler::Own)?;
            let object =
                build.link_time_object(source, kind).map_err(|error| failure(first_complaint(&build, &error)))?;
            inputs.push(object);
        }
        if self.makes_program() {
            inputs.extend(self.build().and_then(|build| build.link_inputs()).map_err(failure)?);
        }
        Ok(inputs)
    }

    pub fn device_sources(&self) -> Vec<PathBuf> {
        let built = self
            .makes_program()
            .then(|| self.build().ok())
            .flatten()
            .into_iter()
            .flat_map(|build| build.device_sources());
        built.map(PathBuf::from).chain(self.units.iter().flat_map(BuildRequest::source_paths)).collect()
    }

    pub fn build_of(&self, source: &Path) -> Result<Arc<Build>, Error> {
        match self.unit_of(source) {
            None => self.build().cloned(),
            unit => self.build_by(unit, Compiler::Own).map_err(|why| Error::Usage(why.to_string())),
        }
    }

    fn unit_of(&self, source: &Path) -> Option<usize> {
        self.units.iter().position(|unit| unit.source_paths().any(|own| own == source))
    }

    pub fn family(&self) -> Option<Family> {
        self.toolchain.get().or_else(|| self.units.first().and_then(|_| self.toolchain().ok())).map(Toolchain::family)
    }

    pub fn family_of(&self, compiler: Compiler) -> Option<Family> {
        match compiler {
            Compiler::Own | Compiler::OlderRelease => self.toolchain().ok().map(Toolchain::family),
            Compiler::PinnedClang => Some(Family::Clang),
            Compiler::PinnedNvcc => Some(Family::Nvcc),
        }
    }

    /// Such as "nvcc 13.0.88".
    pub fn describe(&self, compiler: Compiler) -> String {
        self.toolchain_of(compiler).map_or_else(|_| "the compiler".into(), |toolchain| toolchain.describe())
    }

    /// Whether a pinned compiler of the user's own family is a later release than theirs.
    pub fn is_newer(&self, compiler: Compiler) -> bool {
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

    /// Whether the file has [`Target::has_fast_math`](crate::Target::has_fast_math).
    pub fn has_fast_math(&self, source: &Path) -> bool {
        self.build_of(source).and_then(|build| build.target(source)).is_ok_and(|target| target.has_fast_math)
    }

    pub fn restricts_parameters(&self, source: &Path) -> bool {
        self.build_of(source).and_then(|build| build.target(source)).is_ok_and(|target| target.restricts_parameters)
    }

    fn toolchain_of(&self, compiler: Compiler) -> Result<Toolchain, Error> {
        match compiler {
            Compiler::Own => self.toolchain().cloned(),
            Compiler::PinnedClang => self.toolchain()?.clang_beside(Package::named(PINNED_CLANG)?),
            Compiler::PinnedNvcc => Toolchain::pinned(&self.home, Package::named(PINNED_NVCC)?),
            Compiler::OlderRelease if self.family() == Some(Family::Clang) => {
                self.toolchain()?.clang_beside(Package::named(OLDER_CLANG)?)
            }
            Compiler::OlderRelease => Toolchain::pinned(&self.home, Package::named(OLDER_NVCC)?),
        }
    }

    fn build_by(&self, unit: Option<usize>, compiler: Compiler) -> Result<Arc<Build>, BuildFailure> {
        self.builds.get((unit, compiler), || match (unit, compiler) {
            (None, Compiler::Own) => self.build().cloned().map_err(failure),
            (Some(unit), Compiler::Own) => {
                self.toolchain().and_then(|own| Build::new(own, &self.units[unit])).map(Arc::new).map_err(failure)
            }
            _ => {
                let own = self.build_by(unit, Compiler::Own)?;
                self.toolchain_of(compiler).and_then(|other| own.for_other(&other)).map(Arc::new).map_err(failure)
            }
        })
    }

    pub fn ptx(&self, source: &Path, reference: ReferenceBuild) -> Result<String, BuildFailure> {
        let build = self.build_by(self.unit_of(source), reference.0)?;
        build.ptx(source, reference.1).map(|ptx| ptx.text).map_err(|error| failure(first_complaint(&build, &error)))
    }

    /// The shipped PTX and cubin of a source file, or else of the PTX file.
    pub fn device_code(&self, source: Option<&Path>) -> Result<(String, Vec<u8>), Error> {
        let Some(source) = source else {
            let ptx = crate::read_ptx(self.ptx_file().unwrap_or(Path::new("")))?;
            let (ptxas, arch) = self.own_ptxas(&ptx)?;
            return match ptxas.assemble(&ptx, arch, &[]) {
                Err(Error::InvalidPtx { output, .. }) => Err(Error::Rejected { tool: Tool::Ptxas, output }),
                cubin => Ok((ptx, cubin?)),
            };
        };
        let build = self.build_of(source)?;
        let (ptx, target) = (build.ptx(source, PtxBuild::Shipped)?.text, build.target(source)?);
        let arch = target.cubin_arch.unwrap_or(self.gpu());
        let cubin = target.ptxas.assemble(&ptx, arch, &[])?;
        Ok((ptx, if target.ptxas.is_relocatable() { target.ptxas.link(&[("cubin", cubin)], arch)? } else { cubin }))
    }
}

/// What the PTX's `.target` names.
pub fn target_of(ptx: &str) -> Option<Arch> {
    ptx.lines().find_map(|line| line.trim().strip_prefix(".target")?.trim().split([',', ' ']).next()?.parse().ok())
}

fn first_complaint(build: &Build, error: &Error) -> String {
    let text = error.to_string();
    let line = text.lines().find(|line| line.contains("error")).or(text.lines().next()).unwrap_or_default();
    format!("{} cannot compile the file ({})", build.toolchain().describe(), line.trim())
}
