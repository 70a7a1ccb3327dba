//! Each reader of bytes that users or compilers supply, as one function that must end soon and never panic.

use std::error::Error;
use std::path::Path;
use std::sync::LazyLock;

use cuvet_ptx::{Module, Symbols};
use cuvet_sass::{Addresses, Cubin, Disassembly, Fatbin};
use cuvet_toolchain::{Arch, Build, BuildRequest, CompileCommand, DEFAULT_TOOLCHAIN, Home, Toolchain, split_flags};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const KERNEL: &str = "sample";
const COMMAND_LINE: &str = "-forward-unknown-to-host-compiler -DA='b c' -I ../include -isystem=/opt -std=c++17 -x cu \
    --generate-code=arch=compute_90,code=[compute_90,sm_90] -Xcompiler=-fPIC,-O2 -Xptxas -v -dc k.cu -o k.o -MD -MF k.d";
/// Larger variables are right, and only slow.
const LARGEST_VARIABLE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    Ptx,
    Fatbin,
    Cubin,
    Disassembly,
    CommandLine,
}

/// What the pinned nvcc makes of `sample.cu`.
struct Samples {
    ptx: String,
    fatbin: Vec<u8>,
    cubin: Vec<u8>,
    disassembly: String,
}

static SAMPLES: LazyLock<Samples> = LazyLock::new(|| Samples::build().expect("the sample cannot be built"));

impl Samples {
    fn build() -> Result<Self> {
        let toolchain = Toolchain::resolve(&Home::from_env()?, Some(DEFAULT_TOOLCHAIN))?;
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/sample.cu");
        let request =
            BuildRequest { sources: vec![source.clone()], flags: vec!["-lineinfo".into()], ..Default::default() };
        let object = std::fs::read(Build::new(&toolchain, &request)?.object_file(&source)?)?;
        let rest = &object[(0..object.len()).find(|&at| Fatbin::has_magic(&object[at..])).ok_or("no fatbin")?..];
        let fatbin = rest[..Fatbin::total_size(rest)? as usize].to_vec();
        let images = Fatbin::parse(&fatbin)?;
        let cubin = images.cubin_for(90).ok_or("no cubin")?.data()?.into_owned();
        let ptx = images.ptx_for(90).ok_or("no PTX")?.text()?;
        Ok(Samples { ptx, fatbin, disassembly: toolchain.disassemble(&cubin, &["-c"])?, cubin })
    }
}

impl Reader {
    pub const ALL: [Reader; 5] = [Self::Ptx, Self::Fatbin, Self::Cubin, Self::Disassembly, Self::CommandLine];

    /// An input that it reads whole.
    pub fn sample(self) -> &'static [u8] {
        match self {
            Self::Ptx => SAMPLES.ptx.as_bytes(),
            Self::Fatbin => &SAMPLES.fatbin,
            Self::Cubin => &SAMPLES.cubin,
            Self::Disassembly => SAMPLES.disassembly.as_bytes(),
            Self::CommandLine => COMMAND_LINE.as_bytes(),
        }
    }

    /// Makes all the use of `input` that a run would.
    pub fn read(self, input: &[u8]) -> Result {
        let text = || String::from_utf8_lossy(input);
        match self {
            Self::Ptx => read_ptx(&text()),
            Self::Fatbin => Ok(Fatbin::parse(input)?.images.iter().try_for_each(|image| image.text().map(drop))?),
            Self::Cubin => read_sass(input, &SAMPLES.disassembly),
            Self::Disassembly => read_sass(&SAMPLES.cubin, &text()),
            Self::CommandLine => read_command_line(&text()),
        }
    }
}

struct Anywhere;

impl Symbols for Anywhere {
    fn variable(&self, _: usize, _: &str) -> Option<u64> {
        Some(1 << 40)
    }

    fn function_pointer(&self, _: &str) -> Option<u64> {
        Some(8)
    }
}

fn read_ptx(text: &str) -> Result {
    let module = Module::parse(text)?;
    for variable in module.variables().filter(|variable| variable.size() <= LARGEST_VARIABLE) {
        module.initial_bytes(&variable.name, 0, &Anywhere)?;
    }
    module.kernels().iter().try_for_each(|kernel| cuvet_ptx::lower(&[&module], &kernel.name, &Anywhere).map(drop))?;
    Ok(module.print().map(drop)?)
}

fn read_sass(cubin: &[u8], disassembly: &str) -> Result {
    let cubin = Cubin::parse(cubin)?;
    cubin.variables().iter().for_each(|variable| _ = cubin.initial_value(variable, |_| 1 << 40));
    let addresses = Addresses { variables: &vec![1 << 40; cubin.variables().len()], constant_bank: 1 << 41 };
    cuvet_sass::lower(&cubin, &Disassembly::new(disassembly.into()), KERNEL, addresses)?;
    Ok(cubin.ptx_lines().map(drop)?)
}

fn read_command_line(text: &str) -> Result {
    // With no way to name a file of this machine's, which might be a terminal.
    let arguments = split_flags(&text.replace('/', "_"))?;
    let command = CompileCommand {
        environment: cuvet_toolchain::Environment::in_directory("/nowhere".into()),
        file: "/nowhere/k.cu".into(),
        compiler: "nvcc".into(),
        arguments,
    };
    command.is_cuda();
    Ok(command.request(Arch::SM_90)?.check_flags()?)
}
