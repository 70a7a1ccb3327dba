//! An allocation, a copy or a memset is given a count of elements where it needs a count of bytes.
//!
//! Only a part of the buffer is allocated or copied, and small tests often pass. A size is taken for a count if it
//! owes nothing to `sizeof` and the code shows that it is one: it is the length of the buffer, the bound of a loop
//! over it, or the number of threads or an argument of a launch that uses it, or it is a constant that is named as a
//! count or is no multiple of the element's size. An unknown value that is named as a count gets a warning. Buffers of
//! bytes are fine.
//!
//! ```cuda
//! double *cells;
//! cudaMalloc(&cells, n);
//! fill<<<n / 256, 256>>>(cells, n);
//! ```
//!
//! Multiply by the size of an element. `--fix` does that for an allocation.

use super::api::as_copy;
use super::{Issue, Program};
use crate::flow::{Argument, Kind, Object, Run, Term, Traits};
use crate::source::Span;
use crate::tree::{ExprKind, Operator};
use crate::types::Type;

pub(super) fn check(program: &Program<'_>, issues: &mut Vec<Issue>) {
    for run in program.host_runs() {
        for (event, name, arguments) in run.library_calls() {
            let (pointers, size, allocates) = match (name.trim_end_matches("Async"), arguments) {
                ("cudaMalloc" | "cudaMallocManaged" | "cudaMallocHost" | "cudaHostAlloc", [result, size, ..]) => {
                    (vec![result], size, true)
                }
                ("cudaMemset", [pointer, _, size, ..])
                | ("cudaMemPrefetch" | "cudaHostRegister", [pointer, size, ..]) => (vec![pointer], size, false),
                _ if let Some(copy) = as_copy(name, arguments) => {
                    (copy.target.into_iter().chain(copy.source).collect(), copy.bytes, false)
                }
                _ => continue,
            };
            let objects: Vec<&Object> =
                pointers.iter().filter_map(|pointer| pointer.value.pointee().map(|object| &**object)).collect();
            let is_buffer = |object: &Object| {
                if allocates {
                    object.span == event.span && object.bytes.as_ref() == Some(&size.value)
                } else {
                    objects.iter().any(|known| known.id == object.id)
                }
            };
            let typed = pointers
                .iter()
                .filter_map(|pointer| element_type(pointer, allocates))
                .filter_map(|ty| Some((ty, ty.size?)));
            // A helper that takes `void *` hides the type, which a kernel's parameter shows.
            let in_launches = || {
                let passed = run.launches().flat_map(|(_, launch)| &launch.arguments);
                let mut buffers =
                    passed.filter(|argument| argument.value.pointee().is_some_and(|object| is_buffer(object)));
                buffers.find_map(|buffer| buffer.written.ty.target().and_then(|ty| Some((&**ty, ty.size?))))
            };
            let Some((element, width)) = typed.min_by_key(|(_, width)| *width).or_else(in_launches) else { continue };
            let text = program.unit.sources.text(size.written.span);
            let says = |word| text.is_some_and(|text| text.to_lowercase().contains(word));
            let says_bytes = says("byte") || says("pitch");
            if width == 1 || size.value.has(Traits::SIZE_OF) || size.value.as_constant() == Some(0) {
                continue;
            }
            let is_one_element = size.value.as_constant() == Some(width.into());
            // The row of a two-dimensional copy is not the whole buffer.
            let spans_buffer = !allocates && !name.contains("2D");
            let evidence = match size.value.as_constant() {
                _ if is_one_element => None,
                _ if counts_container(&size.value) => Some((size.written.span, "this counts elements")),
                _ if let Some(object) =
                    objects.iter().find(|object| spans_buffer && has_length(object, &size.value, width)) =>
                {
                    Some((object.span, "this has that many elements"))
                }
                // A pitch is in bytes, and a kernel is given it as one.
                _ if says("pitch") => None,
                _ if let Some(found) = use_as_count(program, run, &size.value, width, &is_buffer) => Some(found),
                _ if says_bytes => None,
                Some(bytes) if bytes % i128::from(width) != 0 && !element.is_record() => {
                    Some((size.written.span, "this is no whole number of elements"))
                }
                Some(_) if text.is_some_and(names_count) => Some((size.written.span, "this is named as a count")),
                _ => None,
            };
            let is_only_named = evidence.is_none()
                && !says_bytes
                && matches!(size.value.kind(), Kind::Unknown | Kind::Lookup { .. })
                && text.is_some_and(names_count);
            let named = is_only_named.then_some((size.written.span, "this is named as a count"));
            let Some((span, label)) = evidence.or(named) else { continue };
            let quoted = program.unit.sources.quote(size.written.span, "the size");
            let is_simple = matches!(
                size.written.without_implicit_casts().kind,
                ExprKind::Variable(_) | ExprKind::Named(..) | ExprKind::Integer(_) | ExprKind::Call(_)
            );
            let pointer = program
                .unit
                .sources
                .text(pointers[0].written.without_casts().span)
                .and_then(|text| text.strip_prefix('&'));
            // A helper's other callers may pass bytes, and a longer copy may overrun.
            let fix = text.zip(pointer).filter(|_| allocates && event.calls.is_empty() && !is_only_named).map(
                |(text, pointer)| {
                    (
                        size.written.span,
                        if is_simple {
                            format!("{text} * sizeof(*{pointer})")
                        } else {
                            format!("sizeof(*{pointer}) * ({text})")
                        },
                    )
                },
            );
            let issue =
                Issue::at(event, format!("`{name}` takes bytes, and {quoted} counts elements of {width} bytes"));
            issues.push(
                issue
                    .related(span, label)
                    .doubtful(is_only_named)
                    .note("multiply it by the size of an element")
                    .fix(fix),
            );
        }
    }
}

fn element_type<'t>(pointer: &Argument<'t>, allocates: bool) -> Option<&'t Type> {
    let target = pointer.written.without_casts().ty.target()?;
    Some(if allocates { target.target()? } else { target }.innermost())
}

fn names_count(text: &str) -> bool {
    let name = text.to_lowercase();
    name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        && (name == "n"
            || name.starts_with("num")
            || ["count", "elements", "elems"].iter().any(|end| name.ends_with(end)))
}

fn counts_container(size: &Term) -> bool {
    // What is loaded from an index that a count went into is no count itself.
    let is_own =
        matches!(size.kind(), Kind::Lookup { table, key } if !Traits::of([table, key]).has(Traits::ELEMENT_COUNT));
    size.has(Traits::ELEMENT_COUNT) && is_own
}

fn is_scaled(bytes: &Term, count: &Term, width: i64) -> bool {
    let width = Term::constant(width.into());
    [(count, &width), (&width, count)]
        .into_iter()
        .any(|(left, right)| *bytes == Term::binary(Operator::Multiply, left.clone(), right.clone()))
}

fn has_length(object: &Object, count: &Term, width: i64) -> bool {
    object.bytes.as_ref().is_some_and(|bytes| is_scaled(bytes, count, width))
}

/// A place where the same number counts the buffer's elements.
fn use_as_count(
    program: &Program<'_>,
    run: &Run<'_>,
    size: &Term,
    width: i64,
    is_buffer: &dyn Fn(&Object) -> bool,
) -> Option<(Span, &'static str)> {
    let uses_buffer = |arguments: &[Argument<'_>]| {
        arguments.iter().any(|argument| argument.value.pointee().is_some_and(|object| is_buffer(object)))
    };
    // Sizes that double from call to call are multiples of each other by chance.
    let is_its_bytes = |other: &Argument<'_>| other.value.has(Traits::SIZE_OF) && is_scaled(&other.value, size, width);
    let scaled =
        run.library_calls().find(|(_, _, arguments)| uses_buffer(arguments) && arguments.iter().any(is_its_bytes));
    let launch = || {
        run.launches().filter(|(_, launch)| uses_buffer(&launch.arguments)).find(|(_, launch)| {
            let product = |one: &Term, other: &Term| Term::binary(Operator::Multiply, one.clone(), other.clone());
            let numbers = || {
                launch
                    .arguments
                    .iter()
                    .filter(|argument| argument.written.ty.integer().is_some())
                    .map(|argument| &argument.value)
            };
            let threads =
                launch.grid.iter().chain(&launch.block).fold(Term::constant(1), |all, next| product(&all, next));
            let is_product =
                threads == *size || numbers().any(|one| numbers().any(|other| product(one, other) == *size));
            // In `n * 4`, the 4 is the size of an element.
            let has_other_count = numbers().any(|count| is_scaled(size, count, width));
            let is_count = numbers().any(|one| one == size) || is_product && !has_other_count;
            is_count && !stays_within(program, launch.run, (size, width), is_buffer)
        })
    };
    let host_loop = || {
        run.accesses().find(|(event, access)| {
            let Some((object, offset)) = access.address.as_address() else { return false };
            let bounds_index = |condition: &Term| {
                matches!(condition.kind(), Kind::Binary(Operator::Less, index, bound)
                    if bound == size && is_scaled(offset, index, width))
            };
            is_buffer(object) && event.guards.iter().any(|guard| bounds_index(&guard.condition))
        })
    };
    let counted = || launch().map(|(event, _)| event).or_else(|| Some(host_loop()?.0));
    scaled
        .map(|(event, ..)| (event.span, "here it is multiplied"))
        .or_else(|| Some((counted()?.span, "here it counts elements")))
}

/// Whether a kernel is seen to keep to this many bytes, so that the number only happens to be the same.
fn stays_within(
    program: &Program<'_>,
    run: Option<usize>,
    (size, width): (&Term, i64),
    is_buffer: &dyn Fn(&Object) -> bool,
) -> bool {
    let Some((run, geometry)) = run.map(|run| &program.runs[run]).and_then(|run| Some((run, run.geometry.as_ref()?)))
    else {
        return false;
    };
    let fits = |count: &Term, width: i64| match (count.kind(), size.as_constant()) {
        (Kind::Constant(count), Some(size)) => count.saturating_mul(width.into()) <= size,
        (Kind::Binary(Operator::Divide | Operator::ShiftRight, bytes, _), _) => bytes == size,
        _ => is_scaled(size, count, width),
    };
    // The kernel may read the buffer as another type.
    let keeps_inside = |test: &Term, offset: &Term, accessed: i64| {
        matches!(test.kind(), Kind::Binary(Operator::Less, index, count)
            if fits(count, width) && offset.contains(&mut |part| is_scaled(part, index, width))
                || fits(count, accessed) && is_scaled(offset, index, accessed))
    };
    let mut accesses = run
        .accesses()
        .filter_map(|(event, access)| Some((event, access.ty.size.unwrap_or(width), access.address.as_address()?)));
    accesses.all(|(event, accessed, (object, offset))| {
        let is_inside = |value: Option<i128>| value.zip(size.as_constant()).is_some_and(|(offset, size)| offset < size);
        // An index that is divided, masked or loaded is no plain count.
        let is_reduced = offset.uses(&[Operator::Remainder, Operator::BitAnd, Operator::Divide, Operator::ShiftRight])
            || offset.contains(&mut |part| matches!(part.kind(), Kind::Lookup { .. }) && part.varies());
        let last_offsets = || geometry.certain(offset.traits()).map(|block| block.value(offset, block.threads() - 1));
        !is_buffer(object)
            || is_reduced
            || (!offset.has(Traits::THREAD | Traits::BLOCK | Traits::ITERATION | Traits::UNFOLLOWED))
            || event
                .guards
                .iter()
                .any(|guard| guard.condition.contains(&mut |part| keeps_inside(part, offset, accessed)))
            || (geometry.knows_block() && last_offsets().all(is_inside))
    })
}
