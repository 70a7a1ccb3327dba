//! Gives the names in some PTX the addresses that they have in the loaded cubin.

use std::ops::Range;
use std::sync::Arc;

use cuvet_debuginfo::{is_generated, portable_name};
use cuvet_device::memory::{Kind, Memory};
use cuvet_ir::Program;
use cuvet_ir::address_map::STACK_TOP;
use cuvet_ptx::Symbols;
use cuvet_sass::RESERVED_SHARED;
use rustc_hash::FxHashMap;

use super::Unavailable;
use super::layouts::find_kernel;

/// Pointers to functions that the cubin never calls through one start here, far from any that it has.
const SPARE_FUNCTION_POINTERS: u64 = 0x7f00_0000;
/// How far a displaced layout moves things: every address bit that alignment leaves free may change.
const DISPLACEMENT: u32 = 0x7f0;

pub(crate) struct Binding {
    pub(crate) modules: Vec<Arc<cuvet_ptx::Module>>,
    loaded: Arc<cuvet_device::Module>,
    is_shipped: bool,
    uses_reserved_shared: bool,
    variables: FxHashMap<(usize, String), u64>,
    function_pointers: FxHashMap<String, u64>,
    /// The cubin's variables that this PTX does not have.
    pub(crate) unbound: Vec<Range<u64>>,
}

struct ForKernel<'a> {
    binding: &'a Binding,
    facts: Option<&'a cuvet_sass::Kernel>,
    displacement: u32,
}

impl Binding {
    /// What the cubin lacks gets storage that the program never sees.
    pub(super) fn new(
        modules: Vec<Arc<cuvet_ptx::Module>>,
        loaded: Arc<cuvet_device::Module>,
        memory: &Memory,
        is_shipped: bool,
    ) -> Result<Self, Unavailable> {
        let function_pointers = function_pointers(&modules, loaded.cubin());
        let (variables, unbound) = (FxHashMap::default(), Vec::new());
        let uses_reserved_shared = modules.iter().any(|module| module.uses_reserved_shared());
        let mut binding =
            Binding { modules, loaded, is_shipped, uses_reserved_shared, variables, function_pointers, unbound };
        let private = binding.bind_variables(memory)?;
        for key in private {
            let symbols = ForKernel { binding: &binding, facts: None, displacement: 0 };
            let bytes = binding.modules[key.0].initial_bytes(&key.1, key.0, &symbols).map_err(Unavailable::refused)?;
            memory.write(binding.variables[&key], &bytes).map_err(Unavailable::refused)?;
        }
        Ok(binding)
    }

    /// Gives the variables that had to be made afresh.
    fn bind_variables(&mut self, memory: &Memory) -> Result<Vec<(usize, String)>, Unavailable> {
        let (theirs, addresses) = (self.loaded.cubin().variables(), self.loaded.variable_addresses());
        let mut by_name: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        // PTX that was built again may spell its internal names otherwise.
        let names_match = self.is_shipped && self.loaded.code().ptx.len() == 1 && self.modules.len() == 1;
        let key = |name: &str| {
            if names_match {
                name.into()
            } else if is_generated(name) {
                String::new()
            } else {
                portable_name(name)
            }
        };
        theirs
            .iter()
            .enumerate()
            .for_each(|(index, variable)| by_name.entry(key(&variable.name)).or_default().push(index));
        let (mut private, mut is_bound) = (Vec::new(), vec![false; theirs.len()]);
        for (number, module) in self.modules.iter().enumerate() {
            for ours in module.variables() {
                let name = key(&ours.name);
                // Literals are numbered anew in each build, so only their contents identify them.
                let contents = name.is_empty().then(|| module.initial_bytes(&ours.name, number, &NoSymbols).ok());
                let fits = |&&index: &&usize| {
                    let has_contents = |ours: &Vec<u8>| {
                        theirs[index].relocations.is_empty() && trimmed(ours) == trimmed(&theirs[index].initial)
                    };
                    theirs[index].size == ours.size()
                        && contents.as_ref().is_none_or(|ours| ours.as_ref().is_some_and(has_contents))
                };
                let candidates = by_name.get(&name).into_iter().flatten().filter(fits);
                let address = match candidates.min_by_key(|&&index| (theirs[index].name != ours.name, is_bound[index]))
                {
                    Some(&index) => {
                        is_bound[index] = true;
                        addresses[index]
                    }
                    None => {
                        private.push((number, ours.name.clone()));
                        memory.allocate(ours.size().max(1), Kind::Private).map_err(Unavailable::refused)?.address()
                    }
                };
                self.variables.insert((number, ours.name.clone()), address);
            }
        }
        let unbound = (0..theirs.len()).filter(|&index| !is_bound[index]);
        self.unbound = unbound.map(|index| addresses[index]..addresses[index] + theirs[index].size).collect();
        Ok(private)
    }

    /// `name` is that in the cubin, here and below.
    fn kernel(&self, name: &str) -> Result<&cuvet_ptx::Kernel, Unavailable> {
        find_kernel(&self.modules, name).ok_or(Unavailable::NoSuchKernel)
    }

    pub(super) fn check_parameters(&self, kernel: &str) -> Result<(), Unavailable> {
        let ours = self.kernel(kernel)?;
        let is_same = self.loaded.cubin().kernel(kernel).is_none_or(|facts| {
            let theirs = facts.parameters.iter().map(|parameter| parameter.offset);
            let placed = ours.clone().placed_at(facts.parameter_base);
            placed.is_some_and(|ours| ours.parameters.iter().map(|parameter| parameter.offset).eq(theirs))
        });
        is_same.then_some(()).ok_or(Unavailable::OtherParameters)
    }

    pub(super) fn lower(&self, kernel: &str, is_displaced: bool) -> Result<Program, Unavailable> {
        let facts = self.loaded.cubin().kernel(kernel);
        let ours = self.kernel(kernel)?;
        let symbols = ForKernel { binding: self, facts, displacement: if is_displaced { DISPLACEMENT } else { 0 } };
        let modules: Vec<&cuvet_ptx::Module> = self.modules.iter().map(|module| &**module).collect();
        cuvet_ptx::lower(&modules, &ours.name, &symbols).map_err(Unavailable::refused)
    }
}

fn trimmed(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn function_pointers(modules: &[Arc<cuvet_ptx::Module>], cubin: &cuvet_sass::Cubin) -> FxHashMap<String, u64> {
    let known: FxHashMap<String, u64> =
        cubin.function_pointers().map(|(name, value)| (portable_name(name), value)).collect();
    let names = modules.iter().flat_map(|module| module.address_taken_functions());
    let value = |name: &str| cubin.function_pointer(name).or_else(|| known.get(&portable_name(name)).copied());
    names
        .zip(0..)
        .map(|(name, spare)| (name.into(), value(name).unwrap_or(SPARE_FUNCTION_POINTERS + 16 * spare)))
        .collect()
}

impl Symbols for ForKernel<'_> {
    fn variable(&self, module: usize, name: &str) -> Option<u64> {
        let variables = &self.binding.variables;
        let of = |module: usize| variables.get(&(module, name.into())).copied();
        of(module).or_else(|| (0..self.binding.modules.len()).find_map(of))
    }

    fn function_pointer(&self, name: &str) -> Option<u64> {
        let cubin = self.binding.loaded.cubin();
        // Any other is a kernel's, for a launch from device code.
        let of_kernel = || {
            let is_namesake = |kernel: &&cuvet_sass::Kernel| portable_name(&kernel.name) == portable_name(name);
            let kernel = cubin.kernel(name).or_else(|| cubin.kernels().iter().find(is_namesake));
            kernel.map_or(Some(SPARE_FUNCTION_POINTERS - 16), |kernel| cubin.function_pointer(&kernel.name))
        };
        self.binding.function_pointers.get(name).copied().or_else(of_kernel)
    }

    fn shared_offset(&self, name: &str) -> Option<u32> {
        let facts = self.facts?;
        let mut named = facts.shared_variables.iter().filter(|variable| variable.name == name);
        let offset = named.next().filter(|_| named.next().is_none())?.offset;
        // No variable may lose its alignment.
        Some(offset + (self.reserved_shared() - facts.reserved_shared).next_multiple_of(RESERVED_SHARED))
    }

    fn dynamic_shared_start(&self) -> Option<u32> {
        self.facts.map(|facts| facts.static_shared + self.reserved_shared())
    }

    fn reserved_shared(&self) -> u32 {
        // Before sm_90 the reserved bytes follow the kernel's own, but the PTX level always has them first.
        let used = if self.binding.uses_reserved_shared { RESERVED_SHARED } else { 0 };
        self.facts.map_or(0, |facts| facts.reserved_shared.max(used)) + self.displacement
    }

    fn warps_per_multiprocessor(&self) -> u32 {
        self.binding.loaded.cubin().warps_per_multiprocessor().unwrap_or_default()
    }

    fn parameter_base(&self) -> u32 {
        self.facts.map_or(0, |facts| facts.parameter_base)
    }

    fn stack_top(&self) -> u32 {
        STACK_TOP - self.displacement
    }
}

struct NoSymbols;

impl Symbols for NoSymbols {
    fn variable(&self, _: usize, _: &str) -> Option<u64> {
        None
    }

    fn function_pointer(&self, _: &str) -> Option<u64> {
        None
    }
}
