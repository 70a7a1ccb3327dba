//! Numbers and addresses as the user would know them.

use cuvet_engine::CodePoint;
use cuvet_ir::FunctionId;

use crate::code::Runnable;
use crate::explain::short_name;
use crate::job::Job;

/// Small numbers of either sign in decimal, and the rest as bits.
pub(super) fn number(word: u32) -> String {
    if (word as i32).unsigned_abs() < 1 << 20 { (word as i32).to_string() } else { format!("{word:#010x}") }
}

/// Such as "`count` + 8", from the argument or the variable that points closest below it.
pub(super) fn address(job: Job, ptx: &Runnable, address: u64) -> String {
    let launch = job.launch;
    let Some(allocation) = launch.memory.find(address) else { return format!("{address:#x}") };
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

/// From the kernel's declaration in the source, if that is a plain one.
fn parameter_name(job: Job, ptx: &Runnable, index: usize) -> Option<String> {
    let kernel = &ptx.kernel.program().functions[0];
    let lines = (0..kernel.code.len() as u32)
        .filter_map(|index| job.library.source_line(ptx, CodePoint { function: FunctionId::KERNEL, index }));
    let first = lines.filter(|line| line.inlined_at.is_none() && line.line > 0).min_by_key(|line| line.line)?;
    let text = std::fs::read_to_string(&*first.file).ok()?;
    let name = short_name(&ptx.name);
    let name = name.split('<').next()?.rsplit("::").next()?;
    let end: usize = text.split_inclusive('\n').take(first.line as usize).map(str::len).sum();
    let list = text[text[..end].rfind(&format!("{name}("))? + name.len() + 1..].split_once(')')?.0;
    let parameters: Vec<&str> = list.split(',').collect();
    let is_plain = parameters.len() == job.launch.facts().parameters.len() && !list.contains(['(', '=', '/']);
    let word = parameters
        .get(index)
        .filter(|_| is_plain)?
        .trim_end()
        .rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .next()?;
    (!word.is_empty()).then(|| word.into())
}
