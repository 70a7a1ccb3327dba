//! The binaries, kernels and variables that the program has registered. A binary is read when it is first needed.

use std::sync::Arc;

use cuvet_engine::Kind;
use cuvet_sass::{Fatbin, VariableSpace};
use rustc_hash::FxHashMap;

use super::handles::handled;
use super::{Handles, Process};
use crate::error::{Failure, Result, refuse};
use crate::link::Channel;
use crate::{Code, CudaError, FunctionSettings, LoadError, Module};

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
/// The version of a wrapper that lists the objects of an `-rdc` link.
const LINKED: u32 = 2;
const LARGEST_FATBIN: u64 = 1 << 32;

#[derive(Clone, Default)]
pub(crate) struct Binary {
    /// The address of the compiler's wrapper around the fatbin.
    wrapper: u64,
    code: Option<Result<Code>>,
    module: Option<Arc<Module>>,
    /// The pointer through which the host reaches each managed variable, and the address of its name.
    managed: Vec<(u64, u64)>,
    /// Managed variables stay where they are across a reset, since the host keeps pointers to them.
    managed_addresses: Vec<u64>,
}

handled!(Binary: "registered binary", 0;);

/// A kernel or variable, by its binary's handle and the address of its name.
#[derive(Clone, Copy)]
struct Name {
    binary: u64,
    address: u64,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) module: Arc<Module>,
    pub(crate) name: Arc<str>,
    pub(crate) settings: FunctionSettings,
}

impl Function {
    pub(crate) fn facts(&self) -> &cuvet_sass::Kernel {
        self.module.cubin().kernel(&self.name).expect("a function is made only for a kernel that its module has")
    }
}

/// Kernels and variables are known by the addresses of their stand-ins in the host's code.
#[derive(Clone, Default)]
pub(crate) struct Registry {
    binaries: Handles<Binary>,
    kernels: FxHashMap<u64, Name>,
    variables: FxHashMap<u64, Name>,
    functions: FxHashMap<u64, Function>,
}

impl Registry {
    pub(crate) fn add_binary(&mut self, wrapper: u64) -> u64 {
        self.binaries.insert(Binary { wrapper, ..Binary::default() })
    }

    /// Its variables keep their memory, which queued launches may still use.
    pub(crate) fn remove_binary(&mut self, binary: u64) {
        let _ = self.binaries.remove(binary);
        self.kernels.retain(|_, name| name.binary != binary);
        self.variables.retain(|_, name| name.binary != binary);
        self.functions.retain(|stub, _| self.kernels.contains_key(stub));
    }

    /// Several files may instantiate one template, and the first keeps it.
    pub(crate) fn add_kernel(&mut self, binary: u64, stub: u64, name: u64) {
        self.kernels.entry(stub).or_insert(Name { binary, address: name });
    }

    pub(crate) fn add_variable(&mut self, binary: u64, shadow: u64, name: u64) {
        self.variables.entry(shadow).or_insert(Name { binary, address: name });
    }

    pub(crate) fn add_managed_variable(&mut self, binary: u64, pointer: u64, name: u64) -> Result {
        self.binaries.get_mut(binary)?.managed.push((pointer, name));
        self.add_variable(binary, pointer, name);
        Ok(())
    }

    pub(crate) fn kernel_name(&self, process: &Process, caller: &Channel, stub: u64) -> Option<String> {
        process.link.read_text(caller, self.kernels.get(&stub)?.address).ok()
    }

    pub(crate) fn function(&mut self, process: &Process, caller: &Channel, stub: u64) -> Result<&mut Function> {
        if !self.functions.contains_key(&stub) {
            let name = match self.kernels.get(&stub) {
                Some(&name) => name,
                None if stub == 0 => refuse!(INVALID_DEVICE_FUNCTION, "the kernel is null"),
                None => refuse!(INVALID_RESOURCE_HANDLE, "the function at {stub:#x} is not a kernel"),
            };
            let module = self.module(process, caller, name.binary)?;
            let name = process.link.read_text(caller, name.address)?;
            if module.cubin().kernel(&name).is_none() {
                refuse!(SYMBOL_NOT_FOUND, "the device code has no kernel {name}, which only the host's code names");
            }
            self.functions.insert(stub, Function { module, name: name.into(), settings: FunctionSettings::default() });
        }
        Ok(self.functions.get_mut(&stub).expect("it was inserted above"))
    }

    /// The address and size of the variable that `shadow` stands for.
    pub(crate) fn variable(&mut self, process: &Process, caller: &Channel, shadow: u64) -> Result<(u64, u64)> {
        let Some(&name) = self.variables.get(&shadow) else {
            // The host knows a managed variable by its real address.
            let is_managed = self.binaries.iter().any(|(_, binary)| binary.managed_addresses.contains(&shadow));
            let Some(found) = process.memory.find(shadow).filter(|_| is_managed) else {
                refuse!(INVALID_SYMBOL, "{shadow:#x} is not a __device__, __constant__ or __managed__ variable")
            };
            return Ok((shadow, found.size()));
        };
        let module = self.module(process, caller, name.binary)?;
        let name = process.link.read_text(caller, name.address)?;
        match module.variable_address(&name).zip(module.cubin().variable(&name)) {
            Some((address, variable)) => Ok((address, variable.size)),
            None => refuse!(INVALID_SYMBOL, "the device code has no variable {name}"),
        }
    }

    pub(crate) fn module(&mut self, process: &Process, caller: &Channel, binary: u64) -> Result<Arc<Module>> {
        let binary = self.binaries.get_mut(binary)?;
        if binary.module.is_none() {
            binary.module = Some(binary.load(process, caller)?);
        }
        let module = binary.module.clone().expect("it was loaded above");
        for (pointer, name) in std::mem::take(&mut binary.managed) {
            if let Some(address) = module.variable_address(&process.link.read_text(caller, name)?) {
                process.link.write(Some(caller), pointer, &address.to_le_bytes())?;
            }
        }
        Ok(module)
    }

    /// Returns every variable to its first value, as a reset of the device does.
    pub(crate) fn unload(&mut self, process: &Process, caller: &Channel) -> Result {
        self.functions.clear();
        for binary in self.binaries.values_mut() {
            let Some(module) = binary.module.take() else { continue };
            let variables = module.cubin().variables().iter().zip(module.variable_addresses());
            let globals = variables.filter(|(variable, _)| variable.space == VariableSpace::Global);
            for address in globals.map(|(_, &address)| address).chain(module.constant_bank()) {
                process.memory.free(address);
            }
            binary.code = Some(Ok(module.code().clone()));
            if !binary.managed_addresses.is_empty() {
                binary.module = Some(binary.load(process, caller)?);
            }
        }
        Ok(())
    }
}

impl Binary {
    fn load(&mut self, process: &Process, caller: &Channel) -> Result<Arc<Module>> {
        process.initialise(caller);
        let code = self.code.take().unwrap_or_else(|| read_code(process, caller, self.wrapper));
        let code = code.inspect_err(|failure| self.code = Some(Err(failure.clone())))?;
        let mut earlier = self.managed_addresses.clone().into_iter();
        let allocate_managed = |size| match earlier.next() {
            Some(address) => process.memory.fill(address, size, 0).map(|()| address),
            None => {
                let address = process.allocate_shared(caller, size, Kind::Managed)?.address();
                self.managed_addresses.push(address);
                Ok(address)
            }
        };
        Ok(Module::load_with(code, &process.memory, allocate_managed)?)
    }
}

fn read_code(process: &Process, caller: &Channel, wrapper: u64) -> Result<Code> {
    let link = &process.link;
    let [magic, version]: [u32; 2] = link.read_value(caller, wrapper)?;
    if magic != WRAPPER_MAGIC {
        return Err(Failure::Unsupported("the device code is wrapped in an unknown way".into()));
    }
    let [_, data, objects]: [u64; 3] = link.read_value(caller, wrapper)?;
    let mut linked_from = Vec::new();
    while version == LINKED && objects != 0 {
        match link.read_value(caller, objects.wrapping_add(8 * linked_from.len() as u64))? {
            0 => break,
            object => linked_from.push(read_fatbin(process, caller, object)?),
        }
    }
    let options = &process.session.options;
    Ok(Code::choose(&read_fatbin(process, caller, data)?, &linked_from, options.gpu.sm, &*options.assemble)?)
}

fn read_fatbin(process: &Process, caller: &Channel, address: u64) -> Result<Fatbin> {
    let header: [u8; Fatbin::HEADER_SIZE] = process.link.read_value(caller, address)?;
    let size = Fatbin::total_size(&header).map_err(LoadError::from)?;
    let mut bytes = vec![0; size.min(LARGEST_FATBIN) as usize];
    process.link.read(Some(caller), address, &mut bytes)?;
    Ok(Fatbin::parse(&bytes).map_err(LoadError::from)?)
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        let code = match error {
            LoadError::NoImage { .. } => CudaError::NO_KERNEL_IMAGE_FOR_DEVICE,
            LoadError::Assembly(_) => CudaError::INVALID_PTX,
            LoadError::Memory(_) => CudaError::MEMORY_ALLOCATION,
            LoadError::LinkTimeCode | LoadError::Unlinked | LoadError::Unreadable(_) => {
                return Self::Unsupported(error.to_string());
            }
        };
        code.because(error.to_string()).into()
    }
}
