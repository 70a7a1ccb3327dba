//! Runs kernels that are written in PTX under the fast pass and the race replay.

mod filter;
mod litmus;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use cuvet_debuginfo::Owner;
use cuvet_device::memory::{Kind, Memory, View};
use cuvet_device::{Code, Launch, Module};
use cuvet_engine::{CodePoint, Kernel, Observer, Schedule, Simd, Site};
use cuvet_ir::{Dim3, FunctionId};
use cuvet_report::{Finding, Limits, Location};
use cuvet_toolchain::{Arch, BuildRequest, Home, Project};

use crate::{FastPass, LaunchContext, Lines, Plans, ProcessShadow, Search, Tally, find_races};

const GLOBAL_BYTES: u64 = 1 << 14;

/// `%g` and `%s` point to zeros in global and shared memory, and `%t` and `%b` are the thread's and the block's index.
fn module(body: &str) -> String {
    format!(
        ".version 8.3\n.target sm_90\n.address_size 64\n.extern .shared .align 16 .b8 tile[];\n\
         .visible .entry k(.param .u64 data) {{ .reg .b64 %g, %a, %d; .reg .b32 %s, %t, %b, %r<8>; .reg .pred %p, %q;\n\
         ld.param.u64 %g, [data]; mov.u32 %s, tile; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;\n{body}\nret; }}"
    )
}

/// The sanitizers take only the parameters from a cubin, so one serves all kernels.
static CUBIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let project = Project::new(Home::from_env().unwrap(), Some("nvcc@13.0".into()), BuildRequest::default());
    project.toolchain().unwrap().assemble(&module(""), Arch::default(), &[]).unwrap()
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Filter {
    #[default]
    Coarse,
    ByWarp,
    /// All memory is suspect.
    None,
}

#[derive(Clone, Copy, Debug, Default)]
struct Run {
    blocks: u32,
    threads: u32,
    cluster: Option<u32>,
    filter: Filter,
    schedule: Schedule,
    limits: Limits,
}

impl Run {
    fn new(blocks: u32, threads: u32) -> Self {
        Self { blocks, threads, ..Self::default() }
    }

    /// With whether any check was dropped, and how many replays it took.
    fn check(self, body: &str) -> (Vec<Finding>, bool, u32) {
        let ptx = cuvet_ptx::Module::parse(module(body)).unwrap();
        let kernel = Arc::new(Kernel::new(cuvet_ptx::lower(&[&ptx], "k", &NoSymbols).unwrap(), Simd::widest()));
        let memory = Arc::new(Memory::new());
        let address = memory.allocate(GLOBAL_BYTES, Kind::Device).unwrap().address();
        let loaded = Module::load(Code { cubin: CUBIN.clone(), ..Code::default() }, &memory).unwrap();
        let launch = Launch {
            grid: Dim3::new(self.blocks, 1, 1),
            block: Dim3::new(self.threads, 1, 1),
            cluster: self.cluster.map(|size| Dim3::new(size, 1, 1)),
            dynamic_shared_bytes: 4096,
            parameters: address.to_le_bytes().into(),
            ..Launch::new(loaded, "k", memory.clone()).unwrap()
        };
        let (shadow, plans, tally) =
            (ProcessShadow::new(self.limits, Arc::default()), Plans::default(), Tally::default());
        plans.needs_warp_epochs.store(self.filter == Filter::ByWarp, std::sync::atomic::Ordering::Relaxed);
        let lines = Arc::new(PtxLines(kernel.clone()));
        let (launch, shadow, plans, tally) = (&launch, &shadow, &plans, &tally);
        let context = LaunchContext {
            launch,
            kernel: &kernel,
            modules: &[],
            is_sass: false,
            name: "`k`",
            lines,
            shadow,
            plans,
            tally,
        };
        let run = |observer: &dyn Observer, schedule: &Schedule| {
            memory.fill(address, GLOBAL_BYTES, 0).unwrap();
            let shape = cuvet_engine::Launch::new(launch.grid, launch.block, &launch.parameters);
            let shape = cuvet_engine::Launch { cluster: launch.cluster, dynamic_shared: 4096, ..shape };
            let outcome = kernel.run(&shape, View::Real(&memory), schedule, Some(observer)).unwrap();
            assert!(outcome.failure.is_none(), "{:?} in {body}", outcome.failure);
        };
        let fast_pass = FastPass::new(&context);
        run(&fast_pass, &self.schedule);
        let (_, mut suspicions) = fast_pass.finish();
        if self.filter == Filter::None {
            let point = CodePoint { function: FunctionId(0), index: 0 };
            suspicions.races.add_bytes(point, address..address + GLOBAL_BYTES, &self.limits);
            (0..self.blocks).for_each(|block| suspicions.races.add_block(point, block.into(), &self.limits));
        }
        let mut replays = 0;
        let replay = |observer: &dyn Observer| {
            replays += 1;
            run(observer, &Schedule { threads: 1, ..self.schedule });
            Ok::<_, ()>(true)
        };
        let findings = find_races(&context, &suspicions, Search::ToFirstError, |_| false, replay).unwrap().findings;
        (findings, tally.has_dropped_checks(), replays)
    }
}
