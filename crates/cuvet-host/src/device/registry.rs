//! The binaries, kernels and variables that the program has registered. A binary is read when it is first needed.

use std::collections::BTreeMap;
use std::sync::Arc;

use cuvet_device::memory::Kind;
use cuvet_device::{Code, CudaError, FunctionSettings, Module, refuse};
use cuvet_sass::VariableSpace;
use rustc_hash::FxHashMap;

use super::handles::handled;
use super::{Context, HandleTable, Process, read_wrapped};
use crate::error::{Failure, Result};
use crate::link::Channel;

#[derive(Clone, Default)]
pub(crate) struct Binary {
    /// The address of the compiler's wrapper around the fatbin.
    wrapper: u64,
    /// That of a driver's module. A library, and the code that the runtime registers, are in every context.
    context: Option<Context>,
    code: Option<Result<Code>>,
    /// By device. Each has variables of its own, but for the managed ones.
    modules: BTreeMap<usize, Arc<Module>>,
    /// The pointer through which the host reaches each managed variable, and the address of its name.
    managed: Vec<(u64, u64)>,
    /// Managed variables stay where they are across a reset, since the host keeps pointers to them.
    managed_addresses: Vec<u64>,
    /// The name and handle of each kernel, once the program has asked for one by name.
    named_kernels: Vec<(String, u64)>,
}

handled!(Binary: "module", 0, INVALID_RESOURCE_HANDLE;);

/// A kernel or variable in the binary with this handle.
#[derive(Clone)]
struct Name {
    binary: u64,
    text: Text,
}

#[derive(Clone)]
enum Text {
    /// It is read only if it is needed.
    InGuest(u64),
    Known(String),
}

impl Name {
    fn read(&self, process: &Process, caller: &Channel) -> Result<String> {
        match &self.text {
            &Text::InGuest(address) => Ok(process.link.read_text(caller, address)?),
            Text::Known(text) => Ok(text.clone()),
        }
    }
}

/// The handles of kernels that have no stand-in start here, where no code can be.
const FIRST_KERNEL_HANDLE: u64 = cuvet_ir::address_map::PRIVATE.start;

#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) binary: u64,
    pub(crate) device: usize,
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
    binaries: HandleTable<Binary>,
    kernels: FxHashMap<u64, Name>,
    variables: FxHashMap<u64, Name>,
    /// By kernel and device.
    functions: FxHashMap<(u64, usize), Function>,
    kernel_handles: u64,
    /// By handle, the functions that stand for a library's kernel in one context: that kernel and context.
    instances: FxHashMap<u64, (u64, Context)>,
}

impl Registry {
    pub(crate) fn add_binary(&mut self, wrapper: u64) -> u64 {
        self.binaries.insert(Binary { wrapper, ..Binary::default() })
    }

    /// Gives the allocations that hold its variables, which queued launches may still use.
    pub(crate) fn remove_binary(&mut self, binary: u64) -> Result<Vec<u64>> {
        let Binary { modules, managed_addresses, .. } = self.binaries.remove(binary)?;
        self.kernels.retain(|_, name| name.binary != binary);
        self.variables.retain(|_, name| name.binary != binary);
        self.functions.retain(|(stub, _), _| self.kernels.contains_key(stub));
        self.instances.retain(|_, (kernel, _)| self.kernels.contains_key(kernel));
        Ok(modules.values().flat_map(|module| device_variables(module)).chain(managed_addresses).collect())
    }

    pub(crate) fn modules_in(&self, context: Context) -> Vec<u64> {
        self.binaries.iter().filter(|(_, binary)| binary.context == Some(context)).map(|found| found.0).collect()
    }

    /// The only device on which a module is, if it has one.
    pub(crate) fn device_of(&self, binary: u64) -> Option<usize> {
        Some(self.binaries.get(binary).ok()?.context?.device)
    }

    /// The function that stands for a kernel in a context.
    pub(crate) fn instance(&mut self, kernel: u64, context: Context) -> u64 {
        let wanted = (self.kernel_of(kernel), context);
        self.instances.iter().find(|known| *known.1 == wanted).map(|known| *known.0).unwrap_or_else(|| {
            self.kernel_handles += 1;
            let handle = FIRST_KERNEL_HANDLE + 16 * self.kernel_handles;
            self.instances.insert(handle, wanted);
            handle
        })
    }

    fn kernel_of(&self, function: u64) -> u64 {
        self.instances.get(&function).map_or(function, |instance| instance.0)
    }

    /// The only context in which the function can be launched, if it has one.
    pub(crate) fn context_of(&self, function: u64) -> Option<Context> {
        let of_module = || self.binaries.get(self.kernels.get(&function)?.binary).ok()?.context;
        self.instances.get(&function).map(|instance| instance.1).or_else(of_module)
    }

    pub(crate) fn require_loaded(&self, function: u64) -> Result {
        let was_issued = function.wrapping_sub(FIRST_KERNEL_HANDLE + 16) / 16 < self.kernel_handles;
        if was_issued && !self.kernels.contains_key(&self.kernel_of(function)) {
            return Err(Failure::misuse(CudaError::INVALID_RESOURCE_HANDLE, "the kernel's module has been unloaded"));
        }
        Ok(())
    }

    pub(crate) fn add_code(
        &mut self,
        process: &Process,
        caller: &Channel,
        code: Code,
        context: Option<Context>,
        device: usize,
    ) -> Result<u64> {
        let mut binary = Binary { code: Some(Ok(code)), context, ..Binary::default() };
        binary.load(process, caller, device)?;
        Ok(self.binaries.insert(binary))
    }

    /// Each kernel's name and handle.
    pub(crate) fn kernels_of(
        &mut self,
        process: &Process,
        caller: &Channel,
        binary: u64,
        device: usize,
    ) -> Result<Vec<(String, u64)>> {
        let module = self.module(process, caller, binary, device)?;
        let named = &mut self.binaries.get_mut(binary)?.named_kernels;
        for kernel in &module.cubin().kernels()[named.len()..] {
            self.kernel_handles += 1;
            let handle = FIRST_KERNEL_HANDLE + 16 * self.kernel_handles;
            self.kernels.insert(handle, Name { binary, text: Text::Known(kernel.name.clone()) });
            named.push((kernel.name.clone(), handle));
        }
        Ok(named.clone())
    }

    /// Several files may instantiate one template, and the first keeps it.
    pub(crate) fn add_kernel(&mut self, binary: u64, stub: u64, name: u64) {
        self.kernels.entry(stub).or_insert(Name { binary, text: Text::InGuest(name) });
    }

    pub(crate) fn add_variable(&mut self, binary: u64, shadow: u64, name: u64) {
        self.variables.entry(shadow).or_insert(Name { binary, text: Text::InGuest(name) });
    }

    pub(crate) fn add_managed_variable(&mut self, binary: u64, pointer: u64, name: u64) -> Result {
        self.binaries.get_mut(binary)?.managed.push((pointer, name));
        self.add_variable(binary, pointer, name);
        Ok(())
    }

    /// What the program has set for the module's kernels, by name.
    pub(super) fn settings_in(&self, module: &Module) -> std::collections::BTreeMap<Arc<str>, FunctionSettings> {
        let own = self.functions.values().filter(|function| function.module.id() == module.id());
        own.map(|function| (function.name.clone(), function.settings)).collect()
    }

    pub(crate) fn kernel_name(&self, process: &Process, caller: &Channel, stub: u64) -> Option<String> {
        self.kernels.get(&self.kernel_of(stub))?.read(process, caller).ok()
    }

    /// On `device`, unless the function belongs to a context.
    pub(crate) fn function(
        &mut self,
        process: &Process,
        caller: &Channel,
        stub: u64,
        device: usize,
    ) -> Result<&mut Function> {
        let (device, stub) = (self.context_of(stub).map_or(device, |context| context.device), self.kernel_of(stub));
        if !self.functions.contains_key(&(stub, device)) {
            self.require_loaded(stub)?;
            let name = match self.kernels.get(&stub) {
                Some(name) => name.clone(),
                None if stub == 0 => refuse!(INVALID_DEVICE_FUNCTION, "the kernel is null"),
                None => refuse!(INVALID_RESOURCE_HANDLE, "the function at {stub:#x} is not a kernel"),
            };
            let module = self.module(process, caller, name.binary, device)?;
            let (binary, name) = (name.binary, name.read(process, caller)?);
            if module.cubin().kernel(&name).is_none() {
                refuse!(SYMBOL_NOT_FOUND, "the device code has no kernel {name}, which only the host's code names");
            }
            self.functions.insert(
                (stub, device),
                Function { binary, device, module, name: name.into(), settings: FunctionSettings::default() },
            );
        }
        Ok(self.functions.get_mut(&(stub, device)).expect("it was inserted above"))
    }

    /// The address and size of the variable that `shadow` stands for.
    pub(crate) fn variable(
        &mut self,
        process: &Process,
        caller: &Channel,
        shadow: u64,
        device: usize,
    ) -> Result<(u64, u64)> {
        let Some(name) = self.variables.get(&shadow).cloned() else {
            // The host knows a managed variable by its real address.
            let is_managed = self.binaries.iter().any(|(_, binary)| binary.managed_addresses.contains(&shadow));
            let Some(found) = process.memory.find(shadow).filter(|_| is_managed) else {
                refuse!(INVALID_SYMBOL, "{shadow:#x} is not a __device__, __constant__ or __managed__ variable")
            };
            return Ok((shadow, found.size()));
        };
        let module = self.module(process, caller, name.binary, device)?;
        let name = name.read(process, caller)?;
        match module.variable_address(&name).zip(module.cubin().variable(&name)) {
            Some((address, variable)) => Ok((address, variable.size)),
            None => refuse!(INVALID_SYMBOL, "the device code has no variable {name}"),
        }
    }

    pub(crate) fn module(
        &mut self,
        process: &Process,
        caller: &Channel,
        binary: u64,
        device: usize,
    ) -> Result<Arc<Module>> {
        if self.binaries.is_stale(binary) {
            return Err(Failure::misuse(CudaError::INVALID_RESOURCE_HANDLE, "the module has been unloaded"));
        }
        let binary = self.binaries.get_mut(binary)?;
        let device = binary.context.map_or(device, |context| context.device);
        let module = binary.modules.get(&device).cloned().map_or_else(|| binary.load(process, caller, device), Ok)?;
        for (pointer, name) in std::mem::take(&mut binary.managed) {
            if let Some(address) = module.variable_address(&process.link.read_text(caller, name)?) {
                process.link.write(Some(caller), pointer, &address.to_le_bytes())?;
            }
        }
        Ok(module)
    }

    /// Returns a device's variables to their first values, as its reset does.
    pub(crate) fn unload(&mut self, process: &Process, caller: &Channel, device: usize) -> Result {
        self.functions.retain(|key, _| key.1 != device);
        for binary in self.binaries.values_mut() {
            let Some(module) = binary.modules.remove(&device) else { continue };
            for address in device_variables(&module) {
                process.memory.free(address);
            }
            binary.code = Some(Ok(module.code().clone()));
            if !binary.managed_addresses.is_empty() {
                binary.load(process, caller, device)?;
            }
        }
        Ok(())
    }
}

/// The allocations that hold a module's variables, apart from the managed ones.
fn device_variables(module: &Module) -> impl Iterator<Item = u64> {
    let variables = module.cubin().variables().iter().zip(module.variable_addresses());
    let globals = variables.filter(|(variable, _)| variable.space == VariableSpace::Global);
    globals.map(|(_, &address)| address).chain(module.constant_bank())
}

impl Binary {
    fn load(&mut self, process: &Process, caller: &Channel, device: usize) -> Result<Arc<Module>> {
        process.initialise(caller);
        let unknown = || Failure::Unsupported("the device code is wrapped in an unknown way".into());
        let code = self.code.take().or_else(|| Some(Ok(self.modules.values().next()?.code().clone())));
        let code = code.unwrap_or_else(|| read_wrapped(process, caller, self.wrapper)?.ok_or_else(unknown));
        let jit = || process.environment(caller).require_jit();
        let code = code.and_then(|code| if code.assembled_at_load { jit().map(|()| code) } else { Ok(code) });
        let code = code.inspect_err(|failure| self.code = Some(Err(failure.clone())))?;
        let (mut earlier, keeps_managed) = (self.managed_addresses.clone().into_iter(), !self.modules.is_empty());
        let allocate_managed = |size| match earlier.next() {
            Some(address) if keeps_managed => Ok(address),
            Some(address) => process.memory.fill(address, size, 0).map(|()| address),
            None => {
                let address = process.allocate_shared(caller, device, size, Kind::Managed)?.address();
                self.managed_addresses.push(address);
                Ok(address)
            }
        };
        let module = Module::load_with(code, &process.memory.on(device), keeps_managed, allocate_managed)?;
        self.modules.insert(device, module.clone());
        Ok(module)
    }
}
