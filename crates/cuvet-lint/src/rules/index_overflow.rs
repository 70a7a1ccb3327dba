//! A product is computed in 32 bits where the code expects values that need 64.
//!
//! The product wraps once the data is large enough, so small tests pass. The rule reports a product that is widened
//! too late, also through a template or a function's result, and a row times a stride that indexes memory in 32 bits
//! although the sizes came from 64-bit values, as a tensor's do. It is an error if the product is known to wrap, or is
//! widened too late in a kernel whose sizes have 64 bits. Otherwise a function gets one warning.
//!
//! A product is left alone if the launch or a test such as `row < kRows` keeps it small, and so is a hash. Where the
//! grid's size is not known, these are taken to be small: a number of blocks; a row that is cast and then multiplied by
//! a pitch; the first row of a block's tile, if it is then multiplied by a wide stride or all the kernel's sizes have
//! 32 bits; a thread's index that is compared with a 32-bit count; and a thread's index in a kernel that strides over
//! the grid, if its launch does not size the grid by the data.
//!
//! ```cuda
//! size_t i = blockIdx.x * blockDim.x + threadIdx.x;
//! float x = in[token * hidden + column];  // launched with `int hidden = input.size(1)`
//! ```
//!
//! Widen a factor first, as `--fix` does: `static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x`. An index that
//! is kept in a variable needs a 64-bit variable too.

use std::cell::OnceCell;
use std::ptr;

use rustc_hash::{FxHashMap, FxHashSet};

use super::magnitude::{
    counts_blocks, counts_threads, degree, grows_with_grid, is_grid_width, is_hash, is_row, is_scaled_by_a_unit,
    starts_tile, summands, undoes_division, written_factors,
};
use super::{Issue, Program};
use crate::flow::{Bounds, Event, Geometry, Kind, Run, Term, Traits, What};
use crate::source::Span;
use crate::tree::{Builtin, Expr, ExprKind, Function, Operator, Stmt};
use crate::types::Type;
use crate::walk::Node;

/// What the types in the source say, whatever the values are.
#[derive(Default)]
struct Written {
    /// The parts of values that are stored in, returned as or cast to a 64-bit integer.
    meant_wide: FxHashSet<*const Expr>,
    /// What is cast to 64 bits and then multiplied by a stride, as in `size_t(z * height + y) * pitch`.
    rows: FxHashSet<*const Expr>,
    /// The products that have 64 bits, in some instance of their template.
    wide_products: FxHashSet<Span>,
}

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    let written = Written::read(program);
    for run in &program.runs {
        let geometry = run.geometry.clone().unwrap_or_default();
        let context = Context { program, written: &written, run, geometry: &geometry, has_wide_count: OnceCell::new() };
        let (mut products, mut widened) = (FxHashMap::default(), FxHashSet::default());
        for event in &run.events {
            match &event.what {
                What::Widening { value, .. } => {
                    let issue = context.widened_too_late(event);
                    widened.extend(issue.iter().flat_map(|_| summands(value)).map(Term::digest));
                    issues.extend(issue);
                }
                What::Product { value, .. } => drop(products.insert(value.digest(), event)),
                What::Index(index) => {
                    let is_new = |part: &&Term| part.has(Traits::NARROW_PRODUCT) && !widened.contains(&part.digest());
                    let mut parts = summands(index).into_iter().filter(is_new);
                    issues.extend(parts.find_map(|part| context.narrow_index(event, products.get(&part.digest())?)));
                }
                _ => {}
            }
        }
    }
}

impl Written {
    fn read(program: &Program<'_>) -> Self {
        let mut written = Self::default();
        program.walk(|function, node| match node {
            Node::Stmt(Stmt::Declare(id, Some(value))) if program.unit.variables[*id].ty.is_wide_integer() => {
                written.mean_wide(value)
            }
            Node::Stmt(Stmt::Return(Some(value))) if function.result.is_wide_integer() => written.mean_wide(value),
            Node::Expr(Expr { kind: ExprKind::Call(call), .. }) => {
                // The instance of a template has the wide type because its caller asked for it.
                let is_wide =
                    |ty: &Type| ty.target().filter(|_| ty.is_reference()).map_or(ty, |ty| ty).is_wide_integer();
                let callee = call.callee.map(|id| &program.unit.functions[id]);
                if callee.is_some_and(|callee| callee.is_generic && is_wide(&callee.result)) {
                    call.arguments.iter().for_each(|argument| written.mean_wide(argument));
                }
            }
            Node::Expr(Expr { kind, ty, span }) if ty.is_wide_integer() => match kind {
                ExprKind::Assign { value, .. } | ExprKind::Cast { operand: value, is_implicit: false } => {
                    written.mean_wide(value)
                }
                ExprKind::Binary(Operator::Multiply, one, other) => {
                    written.wide_products.insert(*span);
                    for (row, stride) in [(one, other), (other, one)] {
                        if matches!(row.kind, ExprKind::Cast { is_implicit: false, .. }) && written_factors(stride) > 0
                        {
                            written.rows.insert(row.without_casts());
                        }
                    }
                }
                _ => {}
            },
            _ => {}
        });
        written
    }

    fn mean_wide(&mut self, value: &Expr) {
        self.meant_wide.insert(value);
        match &value.kind {
            _ if !value.ty.is_wide_integer() => {}
            ExprKind::Cast { operand, .. } => self.mean_wide(operand),
            ExprKind::Binary(Operator::Divide, dividend, _) => self.mean_wide(dividend),
            ExprKind::Binary(Operator::Add | Operator::Subtract | Operator::Multiply, one, other) => {
                [one, other].into_iter().for_each(|part| self.mean_wide(part))
            }
            ExprKind::Conditional(parts) => parts[1..].iter().for_each(|part| self.mean_wide(part)),
            _ => {}
        }
    }
}

struct Context<'a, 't> {
    program: &'a Program<'t>,
    written: &'a Written,
    run: &'a Run<'t>,
    geometry: &'a Geometry,
    has_wide_count: OnceCell<Option<bool>>,
}

fn end_of_type(narrow: &Expr) -> i128 {
    if narrow.ty.integer().is_some_and(|(_, is_signed)| is_signed) { i32::MAX.into() } else { u32::MAX.into() }
}

impl Context<'_, '_> {
    fn widened_too_late(&self, event: &Event<'_>) -> Option<Issue> {
        let What::Widening { value, narrow, wide, is_factor, within } = &event.what else { return None };
        let (bounds, end) = (Bounds::new(self.geometry, &event.guards), end_of_type(narrow));
        let most = bounds.largest(value);
        let fits = Bounds::new(self.geometry, &event.guards).with_usual_limits().largest(value);
        if fits.is_some_and(|most| most <= end) || undoes_division(value) || end > i32::MAX.into() && is_hash(value) {
            return None;
        }
        let is_reached = most.is_some() && (self.geometry.knows_block() || !value.uses_block_size());
        let (sizes, is_meant_wide) =
            (degree(value, &bounds), self.written.meant_wide.contains(&ptr::from_ref(*narrow)));
        let product = self.program.unit.returned_product(narrow);
        let factors = sizes.min(written_factors(product.unwrap_or(narrow)));
        let is_error = match grows_with_grid(value) {
            _ if value.as_constant().is_some() => true,
            true if is_reached => true,
            _ if self.written.rows.contains(&ptr::from_ref(*narrow)) => return None,
            true if self.is_small_by_form(value, *is_factor, sizes > 1) => return None,
            true => self.has_wide_sizes() && (sizes > 1 || !self.strides_over_grid() || self.geometry.grid_covers_data),
            false if self.multiplies_data(narrow, value, event) || self.lacks_its_callers() => return None,
            false if is_meant_wide && (factors > 1 || most.is_some() || is_scaled_by_a_unit(value)) => false,
            // The bytes of an array with three axes.
            false if *is_factor && factors > 2 => false,
            false => return None,
        };
        let name = self.program.unit.sources.quote(narrow.span, "this product");
        let mut issue = Issue::at(event, format!("{name} is computed in 32 bits before it is widened to 64"));
        if let Some(product) = product {
            issue = issue.related(product.span, "the product");
        }
        if let Some(most) = most {
            issue = issue.note(format!("it reaches {most}, and its type ends at {end}"));
        }
        let wide_name = if wide.integer().is_some_and(|(_, is_signed)| is_signed) { "long long" } else { "size_t" };
        // In another instance the factor may be a float, which a cast would cut.
        let is_integer = |factor: &&Expr| !within.is_generic && !within.is_lambda() || factor.builtin().is_some();
        let fix = narrow.product().filter(is_integer).and_then(|factor| {
            let text = self.program.unit.sources.text(factor.span)?;
            Some((factor.span, format!("static_cast<{wide_name}>({text})")))
        });
        let issue = issue.launched(self.geometry).note("cast the first factor to the wide type");
        Some(issue.fix(fix).doubtful(!is_error).folded())
    }

    /// As in a dot product, whose elements are no sizes.
    fn multiplies_data(&self, written: &Expr, value: &Term, event: &Event<'_>) -> bool {
        let is_element = |factor: &Expr| match &factor.without_implicit_casts().kind {
            ExprKind::Call(call) => call.callee.is_some_and(|id| self.program.unit.functions[id].name == "operator[]"),
            other => matches!(other, ExprKind::Dereference(_)),
        };
        matches!(&written.kind, ExprKind::Binary(Operator::Multiply, one, other) if is_element(one) && is_element(other))
            && (event.loops > 0 || value.has(Traits::THREAD | Traits::BLOCK))
    }

    /// Whether the arguments are unknown only because the callers were not followed, or the file uses no such function
    /// of a header.
    fn lacks_its_callers(&self) -> bool {
        let root = self.run.function;
        let is_included = self.program.unit.sources.file(root.span).path != self.program.file;
        self.geometry.launch.is_none() && (root.is_called || is_included)
    }

    fn strides_over_grid(&self) -> bool {
        self.run.events.iter().any(|event| matches!(&event.what, What::Widening { value, .. } if is_grid_width(value)))
    }

    fn is_small_by_form(&self, value: &Term, is_factor: bool, multiplies_sizes: bool) -> bool {
        let (kernel, events) = (self.run.function, &self.run.events);
        // With no launch in sight, a 64-bit count may get a thread for each element.
        let may_cover_data = || {
            kernel.is_kernel
                && !self.lacks_its_callers()
                && self.geometry.launch.is_none()
                && self.tests_against_wide_count() == Some(true)
        };
        let has_small_grid = || self.strides_over_grid() && !self.geometry.grid_covers_data && !may_cover_data();
        // A row that is tested against a 32-bit count may still have many elements.
        let is_tested =
            |value| events.iter().any(|event| Bounds::new(self.geometry, &event.guards).limits(value).next().is_some());
        let has_narrow_count = |value| match self.tests_against_wide_count() {
            Some(is_wide) => !is_wide && (is_grid_width(value) || is_tested(value)),
            None => self.geometry.grid_covers_data && !self.has_wide_sizes(),
        };
        counts_blocks(value)
            || starts_tile(value) && !multiplies_sizes && (is_factor || widest_parameter(kernel) == Some(32))
            || (counts_threads(value) || !multiplies_sizes) && (has_small_grid() || has_narrow_count(value))
            // A template's constants are not known, so they prove nothing.
            || kernel.is_pattern && !multiplies_sizes && !(kernel.is_kernel && counts_threads(value))
    }

    /// Whether the kernel compares an index over the grid with a 64-bit count. `None` if it compares one with no count.
    fn tests_against_wide_count(&self) -> Option<bool> {
        let tests = self.run.events.iter().filter_map(|event| {
            let bounds = Bounds::new(self.geometry, &event.guards);
            let counts = bounds.comparisons().filter(|(index, count)| {
                grows_with_grid(index) && !count.has(Traits::THREAD | Traits::BLOCK) && count.as_constant().is_none()
            });
            counts.map(|(_, count)| count.has(Traits::WIDE)).max()
        });
        *self.has_wide_count.get_or_init(|| tests.max())
    }

    fn has_wide_sizes(&self) -> bool {
        let grid = self.geometry.sizes.iter().flat_map(|[grid, _]| grid);
        self.tests_against_wide_count().unwrap_or(widest_parameter(self.run.function) == Some(64))
            || Traits::of(grid).has(Traits::NARROWED)
    }

    /// A product that stays in 32 bits until it is added to a pointer.
    fn narrow_index(&self, access: &Event<'_>, product: &Event<'_>) -> Option<Issue> {
        let (What::Index(index), What::Product { value, written }) = (&access.what, &product.what) else { return None };
        let (bounds, end) = (Bounds::new(self.geometry, &access.guards), end_of_type(written));
        let limited = Bounds::new(self.geometry, &access.guards).with_usual_limits();
        let fits = |term| limited.largest(term).is_some_and(|most| most <= end);
        if fits(value) || fits(index) || undoes_division(value) || is_hash(value) {
            return None;
        }
        let name = self.program.unit.sources.quote(written.span, "this product");
        let issue = Issue::at(product, format!("{name} indexes memory, but is computed in 32 bits"));
        let issue = issue.related(access.span, "the index is used here").launched(self.geometry);
        let mut blocks = self.geometry.certain(value.traits()).filter(|_| self.geometry.knows_block());
        let reached = blocks.find_map(|block| {
            block.value(value, 0).filter(|reached| *reached > end && block.surely_arrives(&access.guards, 0))
        });
        let issue = match reached {
            Some(reached) => issue.note(format!("it reaches {reached}, and its type ends at {end}")),
            None if degree(value, &bounds) > 1 && self.comes_from_wide_sizes(value, &bounds) => {
                // The host chooses the instance with 64-bit indices for large data.
                if self.written.wide_products.contains(&written.span) || self.host_tests_size() {
                    return None;
                }
                issue
                    .note(format!("the sizes come from 64-bit values, and this wraps beyond {end} elements"))
                    .doubtful(true)
            }
            None => return None,
        };
        Some(issue.note("compute the index in 64 bits, from its first factor on").folded())
    }

    /// Whether it is a row of the grid times a stride, and the stride or the number of rows was a 64-bit value.
    fn comes_from_wide_sizes(&self, product: &Term, bounds: &Bounds<'_>) -> bool {
        let is_wide = |part: &Term| match (part.kind(), &self.geometry.sizes) {
            (Kind::Builtin(Builtin::BlockIdx, axis), Some([grid, _])) if grid[*axis].has(Traits::NARROWED) => true,
            _ if is_row(part) && bounds.limits(part).any(|rows| rows.has(Traits::WIDE | Traits::NARROWED)) => true,
            _ => part.has(Traits::NARROWED) && !part.has(Traits::THREAD | Traits::ITERATION),
        };
        is_row(product) && !counts_threads(product) && summands(product).into_iter().any(is_wide)
    }

    /// Whether the host launches only after it has compared a size with about the end of a 32-bit type.
    fn host_tests_size(&self) -> bool {
        let mut is_end = |part: &Term| part.as_constant().is_some_and(|limit| (1 << 30..=1 << 32).contains(&limit));
        self.geometry.host_guards.iter().any(|guard| guard.condition.contains(&mut is_end))
    }
}

/// In bits, among those that are integers.
fn widest_parameter(kernel: &Function) -> Option<u32> {
    kernel.parameter_types.iter().filter_map(|ty| ty.integer()).map(|(bits, _)| bits).max()
}
