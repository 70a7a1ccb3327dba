//! Host code treats a `__device__` or `__constant__` variable as its own, or names a symbol wrongly.
//!
//! On the host the name stands for a placeholder: its value is not the device's, and its address is no device
//! pointer. The `Symbol` functions take the variable itself, not its address or its name in a string.
//!
//! ```cuda
//! __constant__ float taps[4];
//! cudaMemcpy(taps, host, sizeof(taps), cudaMemcpyHostToDevice);
//! ```
//!
//! Use `cudaMemcpyToSymbol` and `cudaMemcpyFromSymbol`, or get a device pointer from `cudaGetSymbolAddress`.

use super::api::origin;
use super::{Issue, Program};
use crate::flow::{Origin, What};
use crate::tree::ExprKind;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    // A function for both sides may only ever be called on the device.
    for run in program.host_runs().filter(|run| !run.function.is_for_device) {
        for event in &run.events {
            let pointers = match &event.what {
                What::Access(access) if !access.ty.is_const => vec![&access.address],
                What::Launch(launch) => launch
                    .arguments
                    .iter()
                    .filter(|argument| !argument.written.ty.is_record())
                    .map(|argument| &argument.value)
                    .collect(),
                What::Call(call) if call.callee.is_toolchains && call.callee.name.contains("Symbol") => {
                    let position = usize::from(!call.callee.name.contains("ToSymbol"));
                    let Some(symbol) = call.arguments.get(position).filter(|_| !call.callee.name.contains("Graph"))
                    else {
                        continue;
                    };
                    let is_address = matches!(
                        symbol.written.without_implicit_casts().kind,
                        ExprKind::AddressOf(_) | ExprKind::StringLiteral
                    );
                    if is_address && origin(symbol) != Origin::Symbol || origin(symbol) == Origin::Device {
                        let name = program.unit.sources.quote(symbol.written.span, "the argument");
                        issues.push(Issue::at(
                            event,
                            format!("{name} is no symbol: `{}` takes the variable itself", call.callee.name),
                        ));
                    }
                    continue;
                }
                What::Call(call) if call.callee.name.starts_with("cudaMem") => {
                    call.arguments.iter().map(|argument| &argument.value).collect()
                }
                _ => continue,
            };
            if let Some(object) = pointers
                .into_iter()
                .filter_map(|pointer| pointer.pointee())
                .find(|object| object.origin() == Origin::Symbol)
            {
                let part = if matches!(event.what, What::Access(_)) { "value" } else { "address" };
                let issue =
                    Issue::at(event, format!("on the host, the {part} of `{}` is not the device's", object.name))
                        .about(object);
                issues.push(issue.note("use `cudaMemcpyToSymbol`, `cudaMemcpyFromSymbol` or `cudaGetSymbolAddress`"));
            }
        }
    }
}
