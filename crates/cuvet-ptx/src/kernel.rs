//! What a launch needs to know of a kernel.

use crate::syntax::Signature;

/// Where the parameters start in sm_90's constant bank.
pub(crate) const PARAMETER_BASE: u32 = 0x210;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    /// From the start of the parameters, on sm_90. Only alignments above 16 make other GPUs differ.
    pub offset: u32,
    pub size: u32,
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
    /// `None` if its parameters take 4 GiB or more. Each is aligned in the bank, where they start at `base`.
    pub(crate) fn of(signature: &Signature, base: u32) -> Option<Kernel> {
        let (mut parameters, mut end) = (Vec::new(), 0u32);
        for declaration in &signature.parameters {
            let offset =
                u32::try_from((u64::from(base) + u64::from(end)).next_multiple_of(declaration.align())).ok()? - base;
            let size = u32::try_from(declaration.size()).ok()?;
            end = offset.checked_add(size)?;
            parameters.push(Parameter { name: declaration.name.clone(), offset, size });
        }
        let shape = |name| signature.tuning(name).map(|given| [0, 1, 2].map(|axis| *given.get(axis).unwrap_or(&1)));
        let number = |name| signature.tuning(name)?.first().copied();
        Some(Kernel {
            name: signature.name.clone(),
            parameters,
            parameter_bytes: end,
            max_threads: shape("maxntid"),
            required_threads: shape("reqntid"),
            cluster_dims: shape("reqnctapercluster"),
            explicit_cluster: signature.tuning("explicitcluster").is_some(),
            max_cluster_size: number("maxclusterrank"),
            max_registers: number("maxnreg"),
        })
    }
}
