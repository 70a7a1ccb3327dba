//! A grid is rounded down, so that the last elements get no thread, or is rounded up for a kernel with no bounds test.
//!
//! Both work while the size is a multiple of the block's.
//!
//! ```cuda
//! scale<<<n / 256, 256>>>(data, n);  // n is 1000
//! ```
//!
//! Launch `(n + 255) / 256` blocks, and test `i < n` in the kernel. A kernel that strides over the grid is fine,
//! and so is a second launch for the remainder.

use super::{Issue, Program};
use crate::flow::{Event, Geometry, GuardKind, Kind, Launch, Origin, Run, Term, Traits, What};
use crate::tree::{Expr, ExprKind, Operator};

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for (host, (event, launch)) in program.host_runs().flat_map(|run| run.launches().map(move |launch| (run, launch))) {
        let Some((kernel, geometry)) =
            launch.run.map(|run| &program.runs[run]).and_then(|run| Some((run, run.geometry.as_ref()?)))
        else {
            continue;
        };
        if !geometry.uses_grid_size {
            issues.extend(
                rounded_down(program, host, event, launch, kernel)
                    .or_else(|| unguarded(event, launch, kernel, geometry)),
            );
        }
    }
}

fn rounded_down(
    program: &Program<'_>,
    host: &Run<'_>,
    event: &Event<'_>,
    launch: &Launch<'_>,
    kernel: &Run<'_>,
) -> Option<Issue> {
    // A number that is written out only happens to be the quotient.
    if matches!(launch.written[0].without_casts().kind, ExprKind::Call(ref size) if size.constructs && size.arguments.iter().all(is_literal))
    {
        return None;
    }
    let arguments = launch.arguments.iter().zip(&kernel.geometry.as_ref()?.parameters);
    let mut pairs = launch
        .grid
        .iter()
        .zip(&launch.block)
        .flat_map(|sizes| arguments.clone().map(move |argument| (sizes, argument)));
    let (_, (count, _)) = pairs.find(|((blocks, threads), (count, parameter))| {
        let [quotient, rest] = [Operator::Divide, Operator::Remainder]
            .map(|operator| Term::binary(operator, count.value.clone(), (*threads).clone()));
        let remainders = remainders(&count.value, threads);
        let is_tested =
            event.guards.iter().any(|guard| guard.condition.contains(&mut |part| remainders.contains(part)));
        // Whoever chooses the block for a power of two chooses another.
        let is_power_of_two = count.value.as_constant().is_some_and(|count| count.count_ones() == 1);
        let may_divide = is_power_of_two && threads.as_constant().is_none();
        quotient == **blocks
            && !may_divide
            && rest.as_constant() != Some(0)
            && !is_tested
            && (bounds_index(kernel, &count.value)
                || parameter.as_constant().is_none() && bounds_index(kernel, parameter))
            && !host.events.iter().any(|other| other.span != event.span && handles_tail(other, &count.value, threads))
    })?;
    let name = program.unit.sources.quote(count.written.span, "the count");
    Some(
        Issue::at(event, format!("the grid is rounded down, so the last elements of {name} get no thread"))
            .note("round the number of blocks up"),
    )
}

/// The ways to write how many elements the whole blocks leave over.
fn remainders(count: &Term, threads: &Term) -> [Term; 2] {
    let mask = Term::binary(Operator::Subtract, threads.clone(), Term::constant(1));
    [(Operator::Remainder, threads.clone()), (Operator::BitAnd, mask)]
        .map(|(operator, right)| Term::binary(operator, count.clone(), right))
}

/// Whether the event depends on how many elements are left over, or on where they start.
fn handles_tail(event: &Event<'_>, count: &Term, threads: &Term) -> bool {
    let blocks = Term::binary(Operator::Divide, count.clone(), threads.clone());
    let starts = [(&blocks, threads), (threads, &blocks)]
        .map(|(left, right)| Term::binary(Operator::Multiply, left.clone(), right.clone()));
    let signs = [remainders(count, threads), starts].concat();
    // A constant inside a larger term is there by chance.
    let holds_sign = |term: &Term| term.contains(&mut |part| part.as_constant().is_none() && signs.contains(part));
    let is_launched_with = match &event.what {
        What::Launch(launch) => (launch.arguments.iter().map(|argument| &argument.value).chain(&launch.block))
            .any(|value| value != threads && signs.contains(value) || holds_sign(value)),
        _ => false,
    };
    is_launched_with || event.guards.iter().any(|guard| holds_sign(&guard.condition))
}

fn is_literal(size: &Expr) -> bool {
    matches!(size.without_casts().kind, ExprKind::Integer(_) | ExprKind::Defaulted(_))
}

/// Whether the kernel compares an index over the grid with this number.
fn bounds_index(kernel: &Run<'_>, count: &Term) -> bool {
    let mut compares = |part: &Term| match part.kind() {
        Kind::Binary(Operator::Less | Operator::GreaterOrEqual, index, bound) => bound == count && index.varies(),
        _ => false,
    };
    // A loop up to the count covers it, whatever the grid.
    kernel
        .events
        .iter()
        .flat_map(|event| &event.guards)
        .any(|guard| guard.kind != GuardKind::Loop && guard.condition.contains(&mut compares))
}

fn unguarded(event: &Event<'_>, launch: &Launch<'_>, kernel: &Run<'_>, geometry: &Geometry) -> Option<Issue> {
    let divides = |term: &Term| term.contains(&mut |part| matches!(part.kind(), Kind::Binary(Operator::Divide, ..)));
    let (inside, _) = kernel.accesses().find(|(inside, access)| {
        let Some((object, offset)) = access.address.as_address() else { return false };
        let Some(bytes) = object.bytes.as_ref().filter(|_| matches!(object.origin(), Origin::Device | Origin::Managed))
        else {
            return false;
        };
        if !offset.varies()
            || !offset.has(Traits::BLOCK)
            || inside.guards.iter().any(|guard| guard.condition.has(Traits::THREAD | Traits::BLOCK))
        {
            return false;
        }
        let last = geometry.certain(Traits::BLOCK).last().filter(|_| geometry.knows_block());
        let ends = last.and_then(|block| block.value(offset, 0).zip(block.value(offset, block.threads() - 1)));
        match (ends, bytes.as_constant(), launch.grid[0].kind()) {
            (Some((first, last)), Some(bytes), _) => first < bytes && bytes <= last,
            (_, None, Kind::Binary(Operator::Divide, rounded, _)) => {
                let is_clamped = offset.contains(&mut |part| {
                    matches!(part.kind(), Kind::Select(..) | Kind::Binary(Operator::Min | Operator::Remainder, ..))
                });
                let Kind::Binary(Operator::Multiply, count, _) = bytes.kind() else { return false };
                rounded != count
                    && rounded.contains(&mut |part| part == count)
                    && !divides(bytes)
                    && !is_clamped
                    && !offset.has(Traits::MEMORY)
            }
            _ => false,
        }
    })?;
    let issue = Issue::at(
        event,
        format!("the last block runs past the end of the data, and `{}` has no bounds test", kernel.function.name),
    );
    Some(issue.related(inside.span, "every thread gets here"))
}
