//! Choosing the code that a GPU would load, and giving its variables memory.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cuvet_sass::{Cubin, Fatbin, Image, ImageKind, ReadError, VariableSpace};

use crate::memory::{Kind, Memory, MemoryError};

/// Turns PTX into a cubin for the modelled GPU, as the driver would, or says why it cannot.
pub type Assembler = dyn Fn(&str) -> Result<Vec<u8>, String> + Send + Sync;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the binary has no code that an sm_{sm} GPU can run; it holds {}", list(held))]
    NoImage { sm: u32, held: Vec<String> },
    #[error("the binary holds only code for link-time optimisation")]
    LinkTimeCode,
    #[error("the binary holds only PTX that has yet to be linked")]
    Unlinked,
    #[error("the binary's PTX could not be assembled: {0}")]
    Assembly(String),
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("the module's variables do not fit: {0}")]
    Memory(#[from] MemoryError),
}

fn list(targets: &[String]) -> String {
    if targets.is_empty() { "no device code".into() } else { format!("only {}", targets.join(", ")) }
}

/// A module before it is loaded.
#[derive(Debug, Clone, Default)]
pub struct Code {
    pub cubin: Vec<u8>,
    /// What the cubin was made from: one text, one for each file under `-rdc`, or none if the binary lacks it.
    pub ptx: Vec<String>,
    /// The binary has no cubin for this GPU, so this one was assembled from its PTX.
    pub assembled_at_load: bool,
    /// Of the fatbin that held it or, under `-rdc`, of each object's.
    pub fingerprints: Vec<u64>,
    /// The fatbins that link-time optimisation made the cubin from, each with the index in `ptx` of the PTX beside its
    /// intermediate code. That PTX was compiled apart, and is not what ptxas was given.
    pub link_time_inputs: Vec<(Vec<u8>, Option<usize>)>,
}

impl Code {
    /// What a GPU of this SM takes from `fatbin`. `linked_from` are the objects' fatbins of an `-rdc` link.
    pub fn choose(fatbin: &Fatbin, linked_from: &[Fatbin], sm: u32, assemble: &Assembler) -> Result<Self, LoadError> {
        if let Some(image) = fatbin.cubin_for(sm) {
            let cubin = image.data()?.into_owned();
            // PTX for another virtual architecture was compiled apart and may be another program.
            let source_sm = Cubin::ptx_sm_of(&cubin)?.unwrap_or(image.sm);
            let is_source =
                |ptx: &&Image| ptx.kind == ImageKind::Ptx && ptx.sm == source_sm && ptx.variant == image.variant;
            let holders = if linked_from.is_empty() { std::slice::from_ref(fatbin) } else { linked_from };
            let (mut ptx, mut link_time_inputs) = (Vec::new(), Vec::new());
            for holder in holders {
                let text = holder.images.iter().find(is_source).map(Image::text).transpose()?;
                if let Some(input) = holder.link_time_input(sm).filter(|_| !linked_from.is_empty()) {
                    link_time_inputs.push((input.to_vec(), text.as_ref().map(|_| ptx.len())));
                }
                ptx.extend(text);
            }
            return Ok(Self { cubin, ptx, assembled_at_load: false, link_time_inputs, ..Self::default() });
        }
        if let Some(image) = fatbin.ptx_for(sm) {
            let ptx = image.text()?;
            let cubin = assemble(&ptx).map_err(LoadError::Assembly)?;
            return Ok(Self { cubin, ptx: vec![ptx], assembled_at_load: true, ..Self::default() });
        }
        if linked_from.iter().any(|object| object.ptx_for(sm).is_some()) {
            return Err(LoadError::Unlinked);
        }
        if fatbin.images.iter().any(|image| matches!(image.kind, ImageKind::Other(_)) && image.sm <= sm) {
            return Err(LoadError::LinkTimeCode);
        }
        Err(LoadError::NoImage { sm, held: fatbin.images.iter().map(Image::target).collect() })
    }
}

/// Code whose variables are in device memory.
pub struct Module {
    id: u64,
    code: Code,
    cubin: Cubin,
    ptx_sm: u32,
    variable_addresses: Vec<u64>,
    constant_bank: Option<u64>,
}

impl Module {
    /// Allocates and initialises the variables, with no guest process.
    pub fn load(code: Code, memory: &Memory) -> Result<Arc<Self>, LoadError> {
        Self::load_with(code, memory, false, |size| Ok(memory.allocate(size, Kind::Managed)?.address()))
    }

    /// `keeps_managed` leaves the managed variables as they are, since another GPU's copy of the module has them too.
    pub fn load_with(
        code: Code,
        memory: &Memory,
        keeps_managed: bool,
        mut allocate_managed: impl FnMut(u64) -> Result<u64, MemoryError>,
    ) -> Result<Arc<Self>, LoadError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let cubin = Cubin::parse(&code.cubin)?;
        let allocate = |size: u64| memory.allocate(size.max(1), Kind::Variable).map(|allocation| allocation.address());
        let mut constant_bank = None;
        if !cubin.constant_bank().is_empty() {
            let address = *constant_bank.insert(allocate(cubin.constant_bank().len() as u64)?);
            memory.write(address, cubin.constant_bank())?;
        }
        let variable_addresses = cubin.variables().iter().map(|variable| match variable.space {
            VariableSpace::Constant { bank_offset } => Ok(constant_bank.unwrap_or(0) + u64::from(bank_offset)),
            VariableSpace::Managed => allocate_managed(variable.size.max(1)),
            VariableSpace::Global => allocate(variable.size),
        });
        let variable_addresses = variable_addresses.collect::<Result<Vec<_>, _>>()?;
        for (variable, &address) in cubin.variables().iter().zip(&variable_addresses) {
            if !(variable.initial.is_empty() || keeps_managed && variable.space == VariableSpace::Managed) {
                memory.write(address, &cubin.initial_value(variable, |index| variable_addresses[index]))?;
            }
        }
        let ptx_sm = Cubin::ptx_sm_of(&code.cubin)?.unwrap_or(cubin.sm());
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Ok(Arc::new(Self { id, code, cubin, ptx_sm, variable_addresses, constant_bank }))
    }

    /// Differs for every load in this run of cuvet.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn cubin(&self) -> &Cubin {
        &self.cubin
    }

    /// The virtual architecture that the code was compiled for.
    pub fn ptx_sm(&self) -> u32 {
        self.ptx_sm
    }

    /// The cubin's bytes and the PTX.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// The generic address of each of [`Cubin::variables`].
    pub fn variable_addresses(&self) -> &[u64] {
        &self.variable_addresses
    }

    /// The generic address of the first variable of this name.
    pub fn variable_address(&self, name: &str) -> Option<u64> {
        let index = self.cubin.variables().iter().position(|variable| variable.name == name)?;
        Some(self.variable_addresses[index])
    }

    /// The generic address of `c[0x3][0]`, if the module has constants.
    pub fn constant_bank(&self) -> Option<u64> {
        self.constant_bank
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("id", &self.id).finish_non_exhaustive()
    }
}
