//! The shipped cubin, and others that the same ptxas makes of the same PTX.

use std::path::Path;
use std::sync::Arc;

use cuvet_ir::Program;
use cuvet_sass::{Addresses, Cubin, Disassembly, Fatbin, Hazard, PtxLines};
use cuvet_toolchain::{Arch, Disassembler, Memo, Project, Ptxas};

use super::{ModuleVariants, Unavailable};

/// Fills the cache with the disassembly of an object file's cubin. A failure is met again when that is needed.
pub(crate) fn disassemble_early(project: &Project, object: &Path) -> Option<()> {
    let fatbins = Fatbin::find_linked(&std::fs::read(object).ok()?).ok()?;
    let cubin = fatbins.first()?.cubin_for(project.gpu().number())?.data().ok()?;
    Disassembler::new(project.home())
        .disassemble(&cubin, Cubin::parse(&cubin).ok()?.disassembler_flags())
        .ok()
        .map(drop)
}

pub(super) struct Machine {
    bytes: Vec<u8>,
    cubin: Cubin,
    /// By the indices of the functions that it is of, unless it is of all.
    disassemblies: Memo<Option<Vec<usize>>, Result<Arc<Disassembly>, Unavailable>>,
}

impl Machine {
    fn disassembly(&self, variants: &ModuleVariants, kernel: &str) -> Result<Arc<Disassembly>, Unavailable> {
        // A program launches most of its own kernels, and few of a package's, which come with no PTX.
        let symbols = self.cubin.symbols_to_disassemble(kernel).filter(|_| variants.module.code().ptx.is_empty());
        self.disassemblies.get(symbols.clone(), || {
            let only =
                symbols.map(|all| format!("-fun={}", all.iter().map(usize::to_string).collect::<Vec<_>>().join(",")));
            let flags: Vec<&str> = self.cubin.disassembler_flags().iter().copied().chain(only.as_deref()).collect();
            let text = Disassembler::new(variants.project.home()).disassemble(&self.bytes, &flags);
            text.map(|text| Arc::new(Disassembly::new(text))).map_err(Unavailable::refused)
        })
    }

    pub(super) fn lower(&self, variants: &ModuleVariants, kernel: &str) -> Result<Program, Unavailable> {
        let disassembly = self.disassembly(variants, kernel)?;
        let module = &variants.module;
        let is_shipped = self.bytes == module.code().cubin;
        let address = |(index, variable): (usize, &cuvet_sass::Variable)| match module.cubin().variable(&variable.name)
        {
            _ if is_shipped => Ok(module.variable_addresses()[index]),
            Some(shipped) if shipped.space == variable.space => {
                Ok(module.variable_address(&variable.name).unwrap_or(0))
            }
            _ => Err(Unavailable::OtherSpace(variable.name.clone())),
        };
        let variables = self.cubin.variables().iter().enumerate().map(address).collect::<Result<Vec<_>, _>>()?;
        let addresses = Addresses { variables: &variables, constant_bank: module.constant_bank().unwrap_or(0) };
        cuvet_sass::lower(&self.cubin, &disassembly, kernel, addresses).map_err(Unavailable::refused)
    }
}

impl ModuleVariants {
    pub(super) fn machine(&self, flag: Option<&'static str>) -> Result<Arc<Machine>, Unavailable> {
        self.machines.get(flag, || {
            let bytes = match flag {
                None => self.module.code().cubin.clone(),
                Some(flag) => self.reassemble(flag)?,
            };
            let cubin = Cubin::parse(&bytes).map_err(Unavailable::refused)?;
            Ok(Arc::new(Machine { bytes, cubin, disassemblies: Memo::default() }))
        })
    }

    /// The waits that the kernel's shipped SASS lacks. SASS that cannot be read has none, and is a gap at its level.
    pub(crate) fn missing_waits(&self, kernel: &Arc<str>) -> Arc<[Hazard]> {
        let find = || {
            let machine = self.machine(None).ok()?;
            cuvet_sass::find_hazards(&machine.cubin, &*machine.disassembly(self, kernel).ok()?, kernel).ok()
        };
        self.hazards.get(kernel.clone(), || find().unwrap_or_default().into())
    }

    fn reassemble(&self, flag: &str) -> Result<Vec<u8>, Unavailable> {
        let shipped = self.shipped()?;
        let ([ptx], false) = (&shipped.modules[..], self.is_linked()) else {
            return Err(Unavailable::Linked);
        };
        let (ptxas, arch) = self.ptxas()?;
        ptxas.assemble(ptx.text(), arch, &[flag]).map_err(Unavailable::refused)
    }

    /// The ptxas that made the cubin, with its flags and target.
    fn ptxas(&self) -> Result<(Ptxas, Arch), Unavailable> {
        let project = &self.project;
        let first_kernel = self.module.cubin().kernels().first().map_or("", |kernel| &kernel.name);
        if let (Ok(sources), false) = (self.sources_of(&first_kernel.into()), self.module.code().assembled_at_load) {
            let target = project
                .build_of(&sources[0])
                .and_then(|build| build.target(&sources[0]))
                .map_err(Unavailable::refused)?;
            return Ok((target.ptxas, target.cubin_arch.unwrap_or(project.gpu())));
        }
        let project = if self.module.code().assembled_at_load { &self.driver } else { project };
        let toolchain = project.toolchain().map_err(Unavailable::refused)?;
        if !self.module.code().assembled_at_load && self.stated_ptxas() != Some(toolchain.describe_ptxas()) {
            return Err(Unavailable::OtherPtxas);
        }
        project.own_ptxas(self.module.code().ptx.first().map_or("", |ptx| ptx)).map_err(Unavailable::refused)
    }

    /// The toolkit's version as the cubin records it.
    fn stated_ptxas(&self) -> Option<String> {
        let texts =
            [&self.module.code().cubin[..]].into_iter().chain(self.module.code().ptx.iter().map(String::as_bytes));
        let marker = b"Cuda compilation tools, release ";
        let version = texts.filter_map(|text| {
            let rest = &text[text.windows(marker.len()).position(|window| window == marker)?..];
            let rest = &rest[rest.iter().position(|&byte| byte == b'V')? + 1..];
            let length = rest.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
            Some(format!("ptxas {}", String::from_utf8_lossy(&rest[..length])))
        });
        version.into_iter().next()
    }

    /// Such as "ptxas 12.6.85".
    pub(crate) fn describe_ptxas(&self) -> String {
        let described = self.ptxas().ok().and_then(|(ptxas, _)| ptxas.describe().ok());
        described.or_else(|| self.stated_ptxas()).unwrap_or_else(|| "ptxas".into())
    }

    /// The PTX line of each of the kernel's shipped instructions, if a build with line tables has the same code.
    pub(crate) fn ptx_lines(&self, kernel: &str) -> Option<impl Fn(u32) -> Option<u32> + use<>> {
        let lined = self
            .machine(Some("-lineinfo"))
            .ok()
            .filter(|lined| lined.cubin.has_same_instructions(self.module.cubin(), kernel))?;
        let (lines, kernel): (PtxLines, String) = (lined.cubin.ptx_lines().ok()?, kernel.into());
        Some(move |position| {
            let (function, offset) = lined.cubin.locate(&kernel, position);
            lines.line(function, offset)
        })
    }
}
