//! Loads modules and runs their kernel `k`, whose one parameter points to words that start as zeros.

use std::collections::HashMap;

use cuvet_device::memory::{Kind, Memory, View};
use cuvet_engine::{Kernel, Launch, Schedule, Simd};
use cuvet_ir::{Dim3, Program};
use cuvet_ptx::{Module, Symbols};

pub(crate) const HEADER: &str = ".version 8.8\n.target sm_90\n.address_size 64\n";

/// A module in which `body` has registers to use, and `%out` points to this thread's `words`.
pub(crate) fn kernel(before: &str, words: usize, body: &str) -> String {
    format!(
        "{HEADER}{before}
        .visible .entry k(.param .u64 out) {{
            .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>, %t; .reg .b64 %d<8>, %out;
            ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; mad.wide.u32 %out, %t, {words}*4, %out;
            {body}
        }}"
    )
}

#[derive(Default)]
pub(crate) struct Device {
    memory: Memory,
    modules: Vec<Module>,
    variables: HashMap<(usize, String), u64>,
    functions: Vec<String>,
}

impl Symbols for Device {
    fn variable(&self, module: usize, name: &str) -> Option<u64> {
        self.variables.get(&(module, name.into())).copied()
    }

    fn function_pointer(&self, name: &str) -> Option<u64> {
        self.functions.iter().position(|known| known == name).map(|index| 8 * (index as u64 + 1))
    }
}

impl Device {
    pub(crate) fn load(texts: &[&str]) -> Device {
        let mut device = Device::default();
        for (index, &text) in texts.iter().enumerate() {
            let module = Module::parse(text).unwrap();
            device.functions.extend(module.address_taken_functions().map(String::from));
            for variable in module.variables() {
                let address = device.memory.allocate(variable.size(), Kind::Variable).unwrap().address();
                device.variables.insert((index, variable.name.clone()), address);
            }
            device.modules.push(module);
        }
        for ((module, name), &address) in &device.variables {
            let bytes = device.modules[*module].initial_bytes(name, *module, &device).unwrap();
            device.memory.write(address, &bytes).unwrap();
        }
        device
    }

    pub(crate) fn lower(&self) -> Program {
        cuvet_ptx::lower(&self.modules.iter().collect::<Vec<_>>(), "k", self).unwrap()
    }

    /// The words that one block wrote, or why it could not finish.
    pub(crate) fn run(&self, threads: u32, words: usize) -> Result<Vec<u32>, String> {
        let mut bytes = vec![0; 4 * words * threads as usize];
        let out = self.memory.allocate(bytes.len() as u64, Kind::Device).unwrap().address();
        let parameters = out.to_le_bytes();
        let launch = Launch::new(Dim3::ONE, Dim3::new(threads, 1, 1), &parameters);
        let kernel = Kernel::new(self.lower(), Simd::widest());
        let outcome = kernel.run(&launch, View::Real(&self.memory), &Schedule::default(), None);
        if let Some(failure) = outcome.map_err(|unfinished| unfinished.to_string())?.failure {
            return Err(format!("{failure:?}"));
        }
        self.memory.read(out, &mut bytes).unwrap();
        Ok(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
    }
}

/// What one thread leaves in `%r0` and the registers after it.
pub(crate) fn results<const N: usize>(before: &str, body: &str) -> [u32; N] {
    let stores: String = (0..N).map(|word| format!("st.global.u32 [%out+{word}*4], %r{word};")).collect();
    Device::load(&[&kernel(before, N, &format!("{body}\n{stores}"))]).run(1, N).unwrap().try_into().unwrap()
}

/// What `%r0` ends as in each thread.
pub(crate) fn per_thread(threads: u32, body: &str) -> Vec<u32> {
    Device::load(&[&kernel("", 1, &format!("{body}\nst.global.u32 [%out], %r0;"))]).run(threads, 1).unwrap()
}

pub(crate) fn complaint(before: &str, body: &str) -> String {
    Device::load(&[&kernel(before, 1, body)]).run(1, 1).unwrap_err()
}
