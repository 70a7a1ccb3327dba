//! The cost of the runtime alone: `calls.cu` against a backend that does nothing.

use std::error::Error;
use std::process::Command;
use std::sync::Arc;

use cuvet_device::{Event, Gpu, Launch};
use cuvet_host::{Backend, LaunchOutcome, Libraries, Options};
use cuvet_toolchain::{Build, BuildRequest, Home, Toolchain};

struct Idle;

impl Backend for Idle {
    fn launch(&self, _: &Launch) -> LaunchOutcome {
        LaunchOutcome::default()
    }

    fn event(&self, _: Event) {}
}

fn main() -> Result<(), Box<dyn Error>> {
    let home = Home::from_env()?;
    let (toolchain, libraries) = (Toolchain::resolve(&home, None)?, Libraries::install(&home.folder("guest")?)?);
    let request = BuildRequest { sources: vec!["benches/calls.cu".into()], ..BuildRequest::default() };
    let stubs = libraries.stubs(toolchain.cuda_major()).ok_or("cuvet has no runtime for this CUDA")?;
    let program = Build::new(&toolchain, &request)?.program(&stubs)?;
    let gpu = Gpu::for_sm(request.arch.number()).ok_or("cuvet has no model of this GPU")?;
    let options = Options::new(gpu, libraries, Arc::new(|_: &str| Err("the program has its cubin".into())));
    let status = cuvet_host::serve(Command::new(program.path), options, Arc::new(Idle))?.status;
    if status.success() { Ok(()) } else { Err(format!("the program ended with {status}").into()) }
}
