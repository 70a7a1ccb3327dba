//! What the CUDA runtime and the C library do with the host's pointers.

use std::rc::Rc;

use super::state::{BUSY, FREED};
use super::{Argument, Interpreter, Invocation, Kind, Origin, Term, Traits, What};
use crate::tree::{Expr, Function, Operator};

/// Functions that write through their first pointer, and read through any other.
const WRITERS: &[&str] = &[
    "memcpy", "memmove", "memset", "strcpy", "strncpy", "fread", "fill", "fill_n", "iota", "sort", "generate",
    "reverse",
];
const READERS: &[&str] = &[
    "memcmp",
    "fwrite",
    "strlen",
    "puts",
    "accumulate",
    "copy",
    "copy_n",
    "equal",
    "max_element",
    "min_element",
    "count",
    "count_if",
    "find",
    "transform",
    "for_each",
    "reduce",
    "inner_product",
    "all_of",
    "any_of",
    "operator<<",
    "assign",
    "vector",
];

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
        }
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
            _ if is_free => self.unknown(Traits::STATUS),
            _ => self.foreign_call(Some(callee), this, &arguments, whole),
        };
        if let ("cudaLaunchKernel" | "cudaLaunchCooperativeKernel", [kernel, grid, block, _, shared, stream]) =
            (name, &values[..])
        {
            let kernel = if let Kind::Function(id) = kernel.kind() { Some(*id) } else { None };
            let values = [grid, block, shared, stream].map(Term::clone);
            self.launch(kernel, [1, 2, 5].map(|index| arguments[index].written), values, Vec::new(), span);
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
            (_, [pointer, ..]) if is_free => self.set_mark(pointer, FREED, event),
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
                pointer.pointee().into_iter().for_each(|object| object.origin.set(Origin::Registered))
            }
            (_, [result, size, ..]) if let Some((origin, is_sized)) = allocator(name) => {
                let pointer = self.allocate(origin, "", span, is_sized.then(|| size.clone()));
                self.write(result, &Default::default(), pointer);
            }
            _ => {}
        }
        result
    }

    /// Notes the memory that a function of the C or C++ library reads or writes on the host.
    fn touch(&mut self, callee: &Function, arguments: &[Argument<'t>]) {
        let (name, mut writes) = (callee.name.as_str(), WRITERS.contains(&callee.name.as_str()));
        if !writes && !READERS.contains(&name) {
            return;
        }
        for (index, Argument { value, written, .. }) in arguments.iter().enumerate() {
            let by_reference = callee.parameter_types.get(index).is_some_and(|ty| ty.is_reference());
            // A stream prints a pointer, and not what it points to.
            if by_reference || (written.ty.target().is_some() && name != "operator<<") {
                let stored = std::mem::take(&mut writes).then(|| self.unknown(Traits::NONE));
                self.note_access(value, &Rc::default(), stored, written.span);
            }
        }
    }

    /// The result of a function whose meaning is known on both sides, such as a container's.
    pub(super) fn library_value(
        &mut self,
        callee: &'t Function,
        this: Option<&Term>,
        values: &[Term],
        whole: &'t Expr,
    ) -> Option<Term> {
        let by_reference =
            |index: usize| callee.parameter_types.get(index).and_then(|ty| ty.target().filter(|_| ty.is_reference()));
        let plain = |this: &mut Self, index: usize| {
            by_reference(index).map_or(values[index].clone(), |ty| this.read(&values[index], ty))
        };
        let is_standard = callee.namespace.starts_with("std");
        Some(match (callee.owner.as_str(), callee.name.as_str(), this, values) {
            ("dim3", "dim3", Some(this), [_, _, _]) => {
                let axes = [0, 4, 8].into_iter().zip(values.iter().cloned()).collect();
                self.write(this, &whole.ty, Term::record(axes, Term::constant(0)));
                this.clone()
            }
            (owner, _, Some(this), []) if owner.starts_with("__cuda_builtin_") => self.read(this, &whole.ty),
            ("", "move" | "forward" | "addressof" | "raw_pointer_cast" | "__builtin_expect", _, [value])
                if by_reference(0).is_some() =>
            {
                if callee.name == "raw_pointer_cast" {
                    self.read(value, &Default::default())
                } else {
                    value.clone()
                }
            }
            ("", "raw_pointer_cast", _, [pointer]) if let Kind::Record(fields, _) = pointer.kind() => {
                fields.first()?.1.clone()
            }
            ("", "raw_pointer_cast", _, [value]) | ("", "__builtin_expect", _, [value, _]) => value.clone(),
            ("", name @ ("min" | "max"), _, [_, _]) if whole.ty.integer().is_some() => {
                let operator = if name == "min" { Operator::Min } else { Operator::Max };
                let value = Term::binary(operator, plain(self, 0), plain(self, 1));
                if !callee.result.is_reference() {
                    return Some(value);
                }
                let temporary = self.local("", &whole.ty, whole.span);
                self.write(&temporary, &whole.ty, value);
                temporary
            }
            ("", "swap", _, [one, other])
                if let Some(ty) = by_reference(0).filter(|ty| !ty.is_record() && !ty.is_array()) =>
            {
                let (first, second) = (self.read(one, ty), self.read(other, ty));
                self.write(one, ty, second);
                self.write(other, ty, first);
                Term::constant(0)
            }
            ("unique_ptr" | "shared_ptr", name, Some(this), [pointer, ..])
                if is_standard
                    && (name == callee.owner || name == "reset")
                    && callee.parameter_types[0].is_pointer() =>
            {
                self.write(this, &Default::default(), pointer.clone());
                this.clone()
            }
            ("unique_ptr" | "__shared_ptr", "get", Some(this), []) if is_standard => {
                self.read(this, &Default::default())
            }
            ("", "make_unique", _, _)
                if is_standard
                    && !self.on_device()
                    && values.len() == 1
                    && whole.ty.name == "unique_ptr"
                    && whole.ty.holds_numbers =>
            {
                Term::record(vec![(0, self.allocate(Origin::HostContainer, "", whole.span, None))], Term::constant(0))
            }
            ("array", "data", Some(this), []) if is_standard => this.clone(),
            ("array", "operator[]", Some(this), [index]) if is_standard => {
                Term::binary(Operator::Add, this.clone(), index.clone().times(whole.ty.size?))
            }
            (_, "data" | "c_str" | "operator[]" | "front" | "size", Some(this), _) => {
                self.container_part(callee, this, values, whole)?
            }
            _ => return None,
        })
    }

    fn container_part(&mut self, callee: &Function, this: &Term, values: &[Term], whole: &'t Expr) -> Option<Term> {
        let crate::tree::ExprKind::Call(call) = &whole.kind else { return None };
        let container = call.object.as_ref().filter(|_| !self.on_device())?.without_casts();
        let origin = match (container.ty.name.as_str(), callee.name.as_str()) {
            ("vector" | "basic_string" | "host_vector", _) => Origin::HostContainer,
            ("device_vector", "data" | "size") => Origin::Device,
            _ => return None,
        };
        if callee.name == "size" {
            let version = this.as_address().map_or_else(|| this.clone(), |(object, _)| self.state.rest(object.id));
            return Some(Term::lookup(version, this.clone()).with_traits(Traits::ELEMENT_COUNT));
        }
        if !self.elements.contains_key(&this.digest()) {
            let variable = this.pointee().filter(|object| !object.name.is_empty());
            let (name, span) = variable.map_or(("", container.span), |object| (&object.name, object.span));
            let elements = self.object(origin, name, span, None);
            self.elements.insert(this.digest(), elements);
        }
        // The container's own methods write the elements too, so no offset is ever known.
        let offset = Term::binary(
            Operator::Add,
            self.unknown(Traits::UNFOLLOWED),
            values.first().cloned().unwrap_or(Term::constant(0)),
        );
        let pointer = Term::address(self.elements[&this.digest()].clone(), offset);
        Some(if whole.ty.is_record() && !callee.result.is_reference() {
            Term::record(vec![(0, pointer)], Term::constant(0))
        } else {
            pointer
        })
    }
}

/// The memory that a function gives through its first argument, and whether its second is the size.
fn allocator(name: &str) -> Option<(Origin, bool)> {
    Some(match name {
        "cudaMalloc" | "cudaMallocAsync" | "cudaMallocFromPoolAsync" => (Origin::Device, true),
        "cudaMallocPitch" => (Origin::Device, false),
        "cudaMallocManaged" => (Origin::Managed, true),
        "cudaMallocHost" | "cudaHostAlloc" => (Origin::Pinned, true),
        "cudaGetSymbolAddress" => (Origin::Device, false),
        _ => return None,
    })
}
