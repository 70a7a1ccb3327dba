//! For tests: a launch of a kernel that is written in PTX.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use cuvet_debuginfo::Owner;
use cuvet_device::memory::{Kind, Memory, View};
use cuvet_device::{Code, Launch, Module};
use cuvet_engine::{Kernel, Observer, Outcome, Schedule, Simd, Site};
use cuvet_ir::Dim3;
use cuvet_report::{Limits, Location};
use cuvet_toolchain::{Arch, BuildRequest, Home, Project};

use crate::{LaunchContext, Lines, Plans, ProcessShadow, Tally};

pub(crate) const GLOBAL_BYTES: u64 = 1 << 14;

/// `%g` and `%s` point to zeros in global and shared memory, and `%t` and `%b` are the thread's and the block's index.
fn module(functions: &str, body: &str) -> String {
    format!(
        ".version 8.3\n.target sm_90\n.address_size 64\n.extern .shared .align 16 .b8 tile[];\n{functions}\n\
         .visible .entry k(.param .u64 data) {{ .reg .b64 %g, %a, %d; .reg .b32 %s, %t, %b, %r<8>; .reg .pred %p, %q;\n\
         ld.param.u64 %g, [data]; mov.u32 %s, tile; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;\n{body}\nret; }}"
    )
}

/// The sanitizers take only the parameters from a cubin, so one serves all kernels.
static CUBIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let project = Project::new(Home::from_env().unwrap(), Some("nvcc@13.0".into()), BuildRequest::default());
    project.toolchain().unwrap().assemble(&module("", ""), Arch::default(), &[]).unwrap()
});

struct NoSymbols;

impl cuvet_ptx::Symbols for NoSymbols {
    fn variable(&self, _: usize, _: &str) -> Option<u64> {
        None
    }

    fn function_pointer(&self, _: &str) -> Option<u64> {
        None
    }
}

/// Gives each instruction its line in the PTX.
struct PtxLines(Arc<Kernel>);

impl Lines for PtxLines {
    fn stack(&self, site: &Site) -> Vec<Location> {
        vec![Location::new("k.ptx", self.0.origin(site.stack[0]).position)]
    }

    fn shown(&self, site: &Site) -> Vec<Location> {
        self.stack(site)
    }

    fn owner(&self, _: &Path) -> Owner {
        Owner::User
    }

    fn has_line_tables(&self) -> bool {
        true
    }
}

/// Gives `act` the launch of a kernel with this `body`, which may call the `functions`. If it has a local array `one`, its
/// bytes 2 to 10 live only between the labels `open` and `close`, and a `goto` may lead to the first.
pub(crate) fn with_launch<R>(
    (functions, body): (&str, &str),
    (blocks, threads, cluster): (u32, u32, Option<u32>),
    limits: Limits,
    act: impl FnOnce(&LaunchContext) -> R,
) -> R {
    let labels = ["open".into(), "close".into()];
    let scoped =
        cuvet_ptx::ScopedLocal { frame: "one".into(), bytes: 2..11, labels, goto_targets: vec!["open".into()] };
    let ptx = cuvet_ptx::Module::parse(module(functions, body)).unwrap().with_scoped_locals(vec![scoped]);
    let kernel = Arc::new(Kernel::new(cuvet_ptx::lower(&[&ptx], "k", &NoSymbols).unwrap(), Simd::widest()));
    let memory = Arc::new(Memory::new());
    let address = memory.allocate(GLOBAL_BYTES, Kind::Device).unwrap().address();
    let loaded = Module::load(Code { cubin: CUBIN.clone(), ..Code::default() }, &memory).unwrap();
    let launch = Launch {
        grid: Dim3::new(blocks, 1, 1),
        block: Dim3::new(threads, 1, 1),
        cluster: cluster.map(|size| Dim3::new(size, 1, 1)),
        dynamic_shared_bytes: 4096,
        parameters: address.to_le_bytes().into(),
        ..Launch::new(loaded, "k", memory).unwrap()
    };
    act(&LaunchContext {
        launch: &launch,
        kernel: &kernel,
        modules: &[],
        is_sass: false,
        name: "`k`",
        lines: Arc::new(PtxLines(kernel.clone())),
        shadow: &ProcessShadow::new(limits, Arc::default()),
        plans: &Plans::default(),
        tally: &Tally::default(),
    })
}

/// What `%g` holds.
pub(crate) fn global_address(context: &LaunchContext) -> u64 {
    context.argument(0).unwrap()
}

/// Runs a form of the launch's kernel, on global memory that is cleared first.
pub(crate) fn run(context: &LaunchContext, kernel: &Kernel, schedule: &Schedule, observer: &dyn Observer) -> Outcome {
    let launch = context.launch;
    launch.memory.fill(global_address(context), GLOBAL_BYTES, 0).unwrap();
    let shape = cuvet_engine::Launch::new(launch.grid, launch.block, &launch.parameters);
    let shape = cuvet_engine::Launch { cluster: launch.cluster, dynamic_shared: 4096, ..shape };
    kernel.run(&shape, View::Real(&launch.memory), schedule, Some(observer)).unwrap()
}
