//! Launches that are written as calls of the runtime.

use super::{Argument, Interpreter, Kind, Term};
use crate::source::Span;
use crate::tree::{Expr, ExprKind};
use crate::types::Type;

/// Of the grid, the block, the shared bytes and the stream in a `cudaLaunchConfig_t`.
const CONFIG_OFFSETS: [i64; 4] = [0, 12, 24, 32];

impl<'t> Interpreter<'t> {
    /// Does nothing for a function that launches no kernel.
    pub(super) fn launch_by_call(&mut self, name: &str, arguments: &[Argument<'t>], span: Span) {
        let (kernel, written, values, passed) = match (name, arguments) {
            ("cudaLaunchKernel" | "cudaLaunchCooperativeKernel", [kernel, grid, block, list, shared, stream]) => {
                let values = [grid, block, shared, stream].map(|part| part.value.clone());
                (kernel, [grid, block, stream].map(|part| part.written), values, self.listed_arguments(&list.value))
            }
            ("cudaLaunchKernelExC", [config, kernel, list]) => {
                (kernel, [config.written; 3], self.configuration(&config.value), self.listed_arguments(&list.value))
            }
            ("cudaLaunchKernelEx", [config, kernel, rest @ ..]) => {
                let passed =
                    rest.iter().map(|by_reference| self.argument_at(&by_reference.value, by_reference.written));
                let passed = passed.collect();
                (kernel, [config.written; 3], self.configuration(&config.value), passed)
            }
            _ => return,
        };
        let kernel = if let Kind::Function(id) = kernel.value.kind() { Some(*id) } else { None };
        self.launch(kernel, written, values, passed, span);
    }

    fn configuration(&mut self, config: &Term) -> [Term; 4] {
        let [grid, block, shared, stream] = CONFIG_OFFSETS;
        let mut field = |offset| self.read(&config.clone().plus(offset), &Type::default());
        let mut size = |start: i64| Term::record([0, 4, 8].map(|at| (at, field(start + at))).into(), Term::constant(0));
        let (grid, block) = (size(grid), size(block));
        [grid, block, field(shared), field(stream)]
    }

    /// Those of `void *list[] = {&a, &b}`; none if it was filled in another way.
    fn listed_arguments(&mut self, list: &Term) -> Vec<Argument<'t>> {
        let parts = list.as_address().and_then(|(object, _)| self.pointer_lists.get(&object.id).copied());
        let argument = |(offset, part): &'t (i64, Expr)| {
            let ExprKind::AddressOf(written) = &part.without_casts().kind else { return None };
            let address = self.read(&list.clone().plus(*offset), &part.ty);
            Some(self.argument_at(&address, written))
        };
        parts.unwrap_or_default().iter().map_while(argument).collect()
    }

    fn argument_at(&mut self, address: &Term, written: &'t Expr) -> Argument<'t> {
        let value = if written.ty.is_array() { address.clone() } else { self.read(address, &written.ty) };
        self.argument(value, written)
    }
}
