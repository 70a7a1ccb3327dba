//! The memory that functions of the C and C++ libraries use on the host, and the lambdas that they call.

use std::rc::Rc;

use super::state::BUSY;
use super::{Argument, Interpreter, Traits};
use crate::source::Span;
use crate::tree::Function;

/// Functions that write through their first pointer, and read through any other.
const WRITERS: &str = "memcpy memmove memset strcpy strncpy fread fgets read pread sgetn fill fill_n iota sort \
    stable_sort nth_element generate generate_n reverse shuffle";
const READERS: &str = "memcmp fwrite write pwrite sputn strlen strcmp strncmp puts fputs accumulate copy copy_n copy_if \
    equal mismatch max_element min_element minmax_element count count_if find find_if transform for_each for_each_n \
    reduce inner_product partial_sum all_of any_of none_of is_sorted lower_bound upper_bound operator<< assign vector";
/// Algorithms that call their last argument for each element of the range with which they start.
const VISITORS: &str =
    "for_each for_each_n all_of any_of none_of count_if find_if copy_if remove_if transform accumulate";

fn is_among(names: &str, callee: &Function) -> bool {
    names.split(' ').any(|name| name == callee.name)
}

impl<'t> Interpreter<'t> {
    /// Notes the memory that the function reads or writes.
    pub(super) fn touch(&mut self, callee: &Function, arguments: &[Argument<'t>]) {
        let mut writes = is_among(WRITERS, callee);
        if !writes && !is_among(READERS, callee) {
            return;
        }
        let mut touched = Vec::new();
        for (index, Argument { value, written, freed_by }) in arguments.iter().enumerate() {
            let by_reference = callee.parameter_types.get(index).is_some_and(|ty| ty.is_reference());
            // A stream prints a pointer, and not what it points to.
            if by_reference || (written.ty.target().is_some() && callee.name != "operator<<") {
                // The two ends of a range are one access. Each load from a container gives a new object.
                let memory = value.pointee().map(|object| (object.span, *freed_by, self.mark(value, BUSY)));
                let stored = std::mem::take(&mut writes).then(|| self.unknown(Traits::NONE));
                if !touched.contains(&memory) {
                    self.note_access(value, &Rc::default(), stored, written.span);
                    touched.push(memory);
                }
            }
        }
    }

    /// Follows an algorithm's lambda for one element, if the range holds pointers that are known.
    pub(super) fn visit(&mut self, callee: &Function, arguments: &[Argument<'t>], span: Span) -> Option<()> {
        let [first, .., last] = arguments else { return None };
        let (unit, closure) = (self.unit, &last.written.ty);
        (is_among(VISITORS, callee) && closure.is_closure()).then_some(())?;
        let element = if first.written.ty.is_record() { first.value.field(0) } else { first.value.clone() };
        element.pointee().filter(|range| self.stored.contains_key(&range.id))?;
        let is_body = |lambda: &Function| matches!(lambda.name.as_str(), "" | "operator()") && lambda.body.is_some();
        let id = unit.functions.iter().position(|lambda| lambda.owner == closure.name && is_body(lambda))?;
        let (mut values, parameter) = match unit.functions[id].parameters[..] {
            [only] => (Vec::new(), only),
            [_, second] if callee.name == "accumulate" => (vec![self.unknown(Traits::NONE)], second),
            _ => return None,
        };
        let ty = &unit.variables[parameter].ty;
        values.push(match ty.is_reference() {
            true => element,
            // The type of an `auto` parameter is not known.
            false if ty.size.is_none() => self.stored_pointer(&element)?,
            false => self.read(&element, ty),
        });
        let has_elements = self.unknown(Traits::NONE).truth();
        self.can_enter(id).then(|| {
            self.calls.push(span);
            self.fork(has_elements, span, |this| this.enter(id, this.frame.this.clone(), values), |_| ());
            self.calls.pop();
        })
    }
}
