//! What the CUDA runtime and the C library do with the host's pointers.

use super::state::{BUSY, FREED};
use super::{Argument, Interpreter, Invocation, Origin, Term, Traits, What};
use crate::tree::{Expr, Function, Operator};

/// `cudaDevAttrMultiProcessorCount`.
const MULTIPROCESSORS: i128 = 16;

impl<'t> Interpreter<'t> {
    pub(super) fn runtime_call(
        &mut self,
        callee: &'t Function,
        this: Option<Term>,
        arguments: Vec<Argument<'t>>,
        whole: &'t Expr,
    ) -> Term {
        let (name, span) = (callee.name.as_str(), whole.span);
        let values: Vec<Term> = arguments.iter().map(|argument| argument.value.clone()).collect();
        if callee.namespace.is_empty() || callee.namespace.starts_with("std") {
            self.touch(callee, &arguments);
            self.visit(callee, &arguments, span);
        }
        self.launch_by_call(name, &arguments, span);
        let is_free = matches!(name, "cudaFree" | "cudaFreeAsync" | "cudaFreeHost" | "free");
        let result = match (name, &values[..]) {
            ("malloc", [bytes]) | ("aligned_alloc", [_, bytes]) => {
                self.allocate(Origin::Malloc, "", span, Some(bytes.clone()))
            }
            ("calloc", [count, size]) => self.allocate(
                Origin::Malloc,
                "",
                span,
                Some(Term::binary(Operator::Multiply, count.clone(), size.clone())),
            ),
            (_, [_, _, ..]) if name != "cudaMallocPitch" && allocator(name).is_some() => self.unknown(Traits::STATUS),
            _ if is_free => self.unknown(Traits::STATUS),
            _ => self.foreign_call(Some(callee), this, &arguments, whole),
        };
        if let ("posix_memalign", [target, _, bytes]) = (name, &values[..]) {
            let pointer = self.allocate(Origin::Malloc, "", span, Some(bytes.clone()));
            self.write(target, &Default::default(), pointer);
        }
        if !name.starts_with("cu") && !is_free {
            return result;
        }
        let event = self.record(What::Call(Invocation { callee, arguments }), span);
        if callee.fetches_last_error() {
            self.state.unchecked.clear();
        }
        let is_copy = name.starts_with("cudaMemcpy");
        if name.contains("Synchronize")
            || name.contains("Query")
            || name == "cudaFree"
            || (is_copy && !name.contains("Async"))
        {
            self.state.slots.retain(|(_, offset), _| *offset != BUSY);
        }
        match (name, &values[..]) {
            (_, [pointer, ..]) if is_free && can_be_freed(pointer) => self.set_mark(pointer, FREED, event),
            ("cudaMemcpyAsync" | "cudaMemcpy2DAsync" | "cudaMemcpyFromSymbolAsync", [target, ..]) => {
                // A copy to pageable memory is done when the call returns.
                if target.pointee().is_some_and(|object| {
                    matches!(object.origin(), Origin::Pinned | Origin::Registered | Origin::Managed)
                }) {
                    self.set_mark(target, BUSY, event);
                } else if target.pointee().is_none_or(|object| object.origin() != Origin::Device) {
                    self.state.slots.retain(|(_, offset), _| *offset != BUSY);
                }
            }
            ("cudaHostRegister", [pointer, ..]) => {
                // A pointer from a container stands for all that were allocated at the same place.
                let stored = self.stored.values().flatten().filter_map(|stored| stored.pointee.as_ref());
                let alike = stored.filter(|other| pointer.pointee().is_some_and(|object| object.span == other.span));
                alike.chain(pointer.pointee()).for_each(|object| object.origin.set(Origin::Registered));
            }
            ("cudaDeviceGetAttribute", [number, attribute, _]) if attribute.as_constant() == Some(MULTIPROCESSORS) => {
                let count = self.unknown(Traits::DEVICE_PROPERTY);
                self.write(number, &Default::default(), count);
            }
            (_, [result, size, ..]) if let Some((origin, is_sized)) = allocator(name) => {
                let pointer = self.allocate(origin, "", span, is_sized.then(|| size.clone()));
                self.store(result, &Default::default(), pointer, span);
            }
            _ => {}
        }
        result
    }
}

/// The start of an allocation. A free of anything else is refused.
fn can_be_freed(pointer: &Term) -> bool {
    pointer
        .as_address()
        .is_some_and(|(object, offset)| object.origin() != Origin::HostVariable && offset.as_constant() == Some(0))
}

/// The memory that a function gives through its first argument, and whether its second is the size.
pub(super) fn allocator(name: &str) -> Option<(Origin, bool)> {
    Some(match name {
        "cudaMalloc" | "cudaMallocAsync" | "cudaMallocFromPoolAsync" => (Origin::Device, true),
        "cudaMallocPitch" => (Origin::Device, false),
        "cudaMallocManaged" => (Origin::Managed, true),
        "cudaMallocHost" | "cudaHostAlloc" => (Origin::Pinned, true),
        "cudaGetSymbolAddress" => (Origin::Device, false),
        _ => return None,
    })
}
