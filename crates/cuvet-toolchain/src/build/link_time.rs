//! Links with link-time optimisation, which can show the PTX that they hand to ptxas.

use std::fs;
use std::path::Path;

use super::arguments::Arguments;
use super::{Build, BuildRequest, PtxBuild};
use crate::cache::{self, Made};
use crate::digest::Key;
use crate::error::{IoContext, Result};
use crate::project::target_of;
use crate::{Arch, Environment, LinkInput, Toolchain};

/// nvlink keeps every variable unless it is given some name.
const NO_VARIABLE: &str = "__cuvet_no_variable";

/// A device link that repeats a program's own.
#[derive(Clone, Debug)]
pub struct TwinLink {
    pub inputs: Vec<LinkInput>,
    pub sm: u32,
    /// `None` if the inputs are object files, which say it themselves.
    pub used: Option<UsedByHost>,
    pub has_lines: bool,
}

/// The optimiser may change or remove what is not named here. nvlink keeps any name that holds one of these.
#[derive(Clone, Debug)]
pub struct UsedByHost {
    pub kernels: Vec<String>,
    pub variables: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkTimeOutput {
    Ptx,
    Cubin,
}

impl TwinLink {
    /// `toolchain` must be an nvcc.
    pub(crate) fn run(&self, toolchain: &Toolchain, arch: Arch, output: LinkTimeOutput) -> Result<Vec<u8>> {
        let file = |input: &LinkInput| match input {
            LinkInput::Ptx(ptx) => {
                let arch = target_of(ptx).filter(|target| target.number() == arch.number()).unwrap_or(arch);
                Ok(("cubin", toolchain.ptxas().assemble(ptx, arch, &["--compile-only"])?))
            }
            LinkInput::File { extension, bytes } => Ok((*extension, bytes.clone())),
        };
        let files = self.inputs.iter().map(file).collect::<Result<Vec<_>>>()?;
        if output == LinkTimeOutput::Cubin && self.inputs.iter().any(|input| matches!(input, LinkInput::Ptx(_))) {
            // Where only some inputs have intermediate code, nvlink leaves out the code that it makes of bare fatbins.
            let ptx = String::from_utf8_lossy(&self.run(toolchain, arch, LinkTimeOutput::Ptx)?).into_owned();
            let cubins = files.into_iter().filter(|file| file.0 == "cubin").chain([file(&LinkInput::Ptx(ptx))?]);
            return toolchain.ptxas().link(&cubins.collect::<Vec<_>>(), arch);
        }
        let driver = toolchain.driver();
        let mut arguments = Arguments::new(driver, &BuildRequest { arch, ..BuildRequest::default() })?.base;
        arguments.extend(["-dlink", "-dlto", "-cubin", &format!("-arch={arch}")].map(Into::into));
        arguments.extend(self.has_lines.then(|| "-lineinfo".into()));
        // The names may be too many for a command line.
        let mut options = vec!["-m64".to_owned()];
        if let Some(UsedByHost { kernels, variables }) = &self.used {
            let variables = variables.iter().map(String::as_str).chain([NO_VARIABLE]);
            options.extend(variables.map(|name| format!("-variables-used={name}")));
            options.extend(kernels.iter().map(|name| format!("-kernels-used={name}")));
        }
        options.extend((output == LinkTimeOutput::Ptx).then(|| "--emit-ptx".into()));
        let key = Key::new("link at link time").tool(&driver.program).tool(&driver.program.with_file_name("nvlink"));
        let key = key.texts(&arguments).texts(&options);
        let key = files.iter().fold(key, |key, (extension, bytes)| key.text(extension).bytes(bytes));
        let stored = cache::file(&driver.home, &key, |scratch| {
            let mut command = driver.home.compiler_command(&driver.program, scratch);
            Environment::default().apply(&mut command);
            command.current_dir(scratch).args(&arguments).args(["-Xnvlink=-optf=options", "-o", "linked.cubin"]);

            for (index, (extension, bytes)) in files.iter().enumerate() {
                let name = format!("input{}.{extension}", index + 1);
                fs::write(scratch.join(&name), bytes).cannot("write in", scratch)?;
                // nvcc would wrap a cubin in an object file, whose host code uses no kernel at all.
                if *extension == "cubin" { options.push(name) } else { _ = command.arg(name) }
            }
            fs::write(scratch.join("options"), options.join(" ")).cannot("write in", scratch)?;
            let warnings = driver.home.run(crate::Tool::Nvlink, &mut command)?;
            Ok(Made { file: scratch.join("linked.cubin"), warnings, ..Made::default() })
        })?;
        stored.bytes()
    }
}

impl Build {
    /// The object file of `source`. If that has intermediate code, it is the side build of this kind.
    pub(crate) fn link_time_object(&self, source: &Path, kind: PtxBuild) -> Result<LinkInput> {
        let (unit, arch) = (self.unit(source)?, self.target(source)?.ptx_arch);
        if !unit.plan.is_for_link_time || kind == PtxBuild::Shipped {
            return Ok(LinkInput::File { extension: "o", bytes: self.object(unit)?.bytes()? });
        }
        let arguments = self.arguments.side_build(&unit.spelled, kind, arch, unit.plan.arch_list.as_deref(), true);
        Ok(LinkInput::File { extension: "o", bytes: self.compile(unit, arguments, "unit.o")?.bytes()? })
    }

    /// The user's own objects and static libraries.
    pub(crate) fn link_inputs(&self) -> Result<Vec<LinkInput>> {
        let read = |file: std::path::PathBuf| {
            let extension = ["o", "a"].into_iter().find(|extension| super::has_extension(&file, extension))?;
            Some(fs::read(&file).cannot("read", &file).map(|bytes| LinkInput::File { extension, bytes }))
        };
        self.arguments.linked_files().into_iter().filter_map(read).collect()
    }
}
