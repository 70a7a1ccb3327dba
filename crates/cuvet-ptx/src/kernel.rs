//! What a launch needs to know of a kernel.

use crate::syntax::Signature;

/// Where the parameters start in sm_90's constant bank.
pub(crate) const PARAMETER_BASE: u32 = 0x210;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    /// From the start of the parameters, on sm_90 unless [`Kernel::placed_at`] has moved it.
    pub offset: u32,
    pub size: u32,
    pub align: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kernel {
    /// Mangled.
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub parameter_bytes: u32,
    /// `.maxntid`. The limit is on the product.
    pub max_threads: Option<[u32; 3]>,
    /// `.reqntid`
    pub required_threads: Option<[u32; 3]>,
    /// `.reqnctapercluster`
    pub cluster_dims: Option<[u32; 3]>,
    /// The kernel must be launched with cluster dimensions, its own or the launch's.
    pub explicit_cluster: bool,
    pub max_cluster_size: Option<u32>,
    pub max_registers: Option<u32>,
}

impl Kernel {
    /// As on a GPU whose parameters start at `base` in the constant bank, where each is aligned. Only alignments above
    /// 16 make GPUs differ. `None` if the parameters take 4 GiB or more.
    pub fn placed_at(mut self, base: u32) -> Option<Kernel> {
        self.parameter_bytes = 0;
        for parameter in &mut self.parameters {
            let free = u64::from(base) + u64::from(self.parameter_bytes);
            parameter.offset = u32::try_from(free.next_multiple_of(parameter.align)).ok()? - base;
            self.parameter_bytes = parameter.offset.checked_add(parameter.size)?;
        }
        Some(self)
    }

    pub(crate) fn of(signature: &Signature, base: u32) -> Option<Kernel> {
        let parameters = signature.parameters.iter().map(|declaration| {
            let (name, size) = (declaration.name.clone(), u32::try_from(declaration.size()).ok()?);
            Some(Parameter { name, offset: 0, size, align: declaration.align() })
        });
        let shape = |name| signature.tuning(name).map(|given| [0, 1, 2].map(|axis| *given.get(axis).unwrap_or(&1)));
        let number = |name| signature.tuning(name)?.first().copied();
        let kernel = Kernel {
            name: signature.name.clone(),
            parameters: parameters.collect::<Option<_>>()?,
            parameter_bytes: 0,
            max_threads: shape("maxntid"),
            required_threads: shape("reqntid"),
            cluster_dims: shape("reqnctapercluster"),
            explicit_cluster: signature.tuning("explicitcluster").is_some(),
            max_cluster_size: number("maxclusterrank"),
            max_registers: number("maxnreg"),
        };
        kernel.placed_at(base)
    }
}
