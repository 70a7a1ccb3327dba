//! No arguments may make a function panic.
//!
//! Each function's arguments are changed one at a time, and a change is kept if the call gets at least as far. So the
//! search gets past the checks, and then tries wild values on the work itself.

use std::cell::{Cell, RefCell};

use cuvet_device::Gpu;
use cuvet_device::memory::{Memory, Reach};
use cuvet_ir::address_map::DEVICE;

use crate::call::Call;
use crate::caller::Result;
use crate::{Caller, Function, Objects, Rows, Task, served};

const ARGUMENTS: usize = 23;
const WILD: [u64; 12] = [10, 14, 41, 42, 44, 68, 101, 161, 200, u64::MAX, i64::MAX as u64, 1 << 62];

struct Program {
    memory: Memory,
    buffers: Vec<u64>,
    handles: RefCell<Vec<u64>>,
    random: Cell<u64>,
    /// 1 once a task has been submitted, and 2 if it has succeeded.
    progress: Cell<usize>,
}

impl Program {
    fn below(&self, limit: usize) -> usize {
        self.random.set(self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        (self.random.get() >> 33) as usize % limit
    }

    fn argument(&self) -> u64 {
        let handles = self.handles.borrow();
        match self.below(10) {
            0..4 => self.below(5) as u64,
            4 => WILD[self.below(WILD.len())],
            5 | 6 => self.buffers[self.below(self.buffers.len())],
            _ => handles.get(self.below(handles.len() + 1)).copied().unwrap_or(1),
        }
    }
}

impl Caller for Program {
    fn read(&self, _: &'static str, _: u64, size: u64) -> Result<Vec<u8>> {
        let byte = |index: u64| if index.is_multiple_of(8) { self.below(5) as u8 } else { 0 };
        if size < 1000 { Ok((0..size).map(byte).collect()) } else { Err(crate::Error::Runtime) }
    }

    fn write(&self, _: &'static str, _: u64, _: &[u8]) -> Result {
        Ok(())
    }

    fn text(&self, _: &str) -> Result<u64> {
        Ok(1)
    }

    fn print(&self, _: u64, _: &str) {}

    fn gpu(&self) -> &'static Gpu {
        &Gpu::all()[0]
    }

    fn gpu_count(&self) -> usize {
        1
    }

    fn free_bytes(&self, _: usize) -> u64 {
        0
    }

    fn withhold(&self, _: &'static str) {}

    fn submit(&self, _: u64, task: Task) -> Result {
        let (accesses, ending) = task.run(&self.memory, 1);
        self.progress.set(1 + usize::from(ending.is_ok() && accesses.iter().any(|access| !access.spans.is_empty())));
        Ok(())
    }

    fn run(&self, stream: u64, task: Task) -> Result {
        self.submit(stream, task)
    }

    fn copy(&self, _: Rows, _: Option<u64>) -> Result {
        Ok(())
    }

    fn synchronize(&self) {}
}

/// Gives whether the function has ever done any work.
fn search(program: &Program, objects: &Objects, symbol: &'static str, tries: usize) -> bool {
    let (function, mut best, mut arguments) = (Function::named(symbol, 13), (0, false, 0), [1; ARGUMENTS]);
    for _ in 0..tries {
        let mut changed = arguments;
        changed[program.below((best.2 + 1).min(ARGUMENTS))] = program.argument();
        program.progress.set(0);
        let mut call = Call::new(&function, program, objects, &changed, &[0; 2]);
        let is_accepted = function.handler().is_some_and(|handler| handler(&mut call).is_ok());
        let score = (program.progress.get(), is_accepted, call.position() + 1);
        if score >= best {
            (best, arguments) = (score, changed);
        }
    }
    best.0 == 2
}

#[test]
fn no_arguments_make_a_function_panic() {
    let mut working = 0;
    for prefix in ["cublas", "cufft", "curand", "cusolver", "cusparse", "nvml"] {
        let (memory, objects) = (Memory::new(), Objects::default());
        // Taken for an `int`, these addresses are 0, and so ask for no long run.
        let buffers: Vec<u64> = (1..4).map(|index| DEVICE.start + (index << 32)).collect();
        buffers.iter().for_each(|&address| _ = memory.allocate_at(address, 512, Reach::Peers).unwrap());
        memory
            .write(buffers[0], &buffers.repeat(20).iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
            .unwrap();
        let program =
            Program { memory, buffers, handles: RefCell::default(), random: Cell::new(1), progress: Cell::new(0) };
        let symbols = || served().map(|(_, symbol)| symbol).filter(|symbol| symbol.starts_with(prefix));
        let makes = |symbol: &&str| ["Create", "create", "Plan"].iter().any(|part| symbol.contains(part));
        symbols().filter(makes).for_each(|symbol| _ = search(&program, &objects, symbol, 100));
        program.handles.replace(objects.handles());
        let (last, others): (Vec<_>, Vec<_>) = symbols().partition(|symbol| symbol.to_lowercase().contains("destroy"));
        let others = others.into_iter().filter(|symbol| !makes(symbol));
        working += others.chain(last).filter(|symbol| search(&program, &objects, symbol, 1500)).count();
    }
    assert!(working > 200, "only {working} functions got as far as their work");
}
