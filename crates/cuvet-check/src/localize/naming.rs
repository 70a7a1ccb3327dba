//! Numbers and addresses as the user would know them.

use cuvet_debuginfo::short_name;

use crate::job::Job;
use crate::variants::LoweredKernel;

/// Small numbers of either sign in decimal, and the rest as bits.
pub(super) fn number(word: u32) -> String {
    if (word as i32).unsigned_abs() < 1 << 20 { (word as i32).to_string() } else { format!("{word:#010x}") }
}

/// Such as "`count` + 8", from the argument or the variable that points closest below it.
pub(super) fn address(job: Job, ptx: &LoweredKernel, address: u64) -> String {
    let launch = job.launch;
    let Some(allocation) = launch.memory.find(address) else { return format!("{address:#x}") };
    if allocation.kind() == cuvet_device::memory::Kind::Arguments {
        return format!("byte {} of the arguments of a child launch", address - allocation.address());
    }
    let arguments = launch.facts().parameters.iter().enumerate().filter_map(|(index, parameter)| {
        let bytes =
            launch.parameters.get(parameter.offset as usize..)?.first_chunk().filter(|_| parameter.size == 8)?;
        let name = parameter_name(job, ptx, index)
            .map_or_else(|| format!("argument {}", index + 1), |name| format!("`{name}`"));
        Some((u64::from_le_bytes(*bytes), name))
    });
    let variables = launch.module.variable_addresses().iter().zip(launch.module.cubin().variables());
    let variables = variables.map(|(&start, variable)| (start, format!("`{}`", short_name(&variable.name))));
    let bases = arguments.chain(variables).filter(|(start, _)| (allocation.address()..=address).contains(start));
    match bases.max_by_key(|&(start, _)| start) {
        Some((start, name)) if start == address => name,
        Some((start, name)) => format!("{name} + {} bytes", address - start),
        None => format!("byte {} of an allocation of {}", address - allocation.address(), allocation.size()),
    }
}

fn parameter_name<'a>(job: Job, ptx: &'a LoweredKernel, index: usize) -> Option<&'a str> {
    job.variants.parameters(ptx).get(index)?.name.as_deref()
}
