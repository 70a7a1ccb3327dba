//! What following the code brought to light. The rules read this.

use std::rc::Rc;

use super::object::Origin;
use super::state::{Guard, GuardKind};
use super::term::Term;
use crate::source::Span;
use crate::tree::{Assembly, Expr, Function, FunctionId, VariableId};
use crate::types::Type;

/// One function, followed with all that it calls.
pub(crate) struct Run<'t> {
    pub(crate) function: &'t Function,
    /// `None` on the host.
    pub(crate) geometry: Option<Geometry>,
    /// In the order of the code. A loop shows its first round, then one that stands for the later ones.
    pub(crate) events: Vec<Event<'t>>,
    /// The events whose error is not fetched on some path to the function's end.
    pub(crate) unchecked: Vec<usize>,
}

/// What is known of the launch that device code runs in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Geometry {
    pub(crate) grid: [Option<i128>; 3],
    pub(crate) block: [Option<i128>; 3],
    pub(crate) launch: Option<Span>,
    /// The grid's sizes and the block's, as the host computed them.
    pub(crate) sizes: Option<[[Term; 3]; 2]>,
    /// The launch's arguments, as the kernel sees them.
    pub(crate) parameters: Vec<Term>,
    /// The conditions under which the host launches.
    pub(crate) host_guards: Vec<Guard>,
    /// The grid's width grows with the data, as elements over threads does.
    pub(crate) grid_covers_data: bool,
    pub(crate) uses_thread: bool,
    pub(crate) uses_thread_y: bool,
    pub(crate) uses_grid_size: bool,
}

pub(crate) struct Event<'t> {
    pub(crate) what: What<'t>,
    pub(crate) span: Span,
    pub(crate) guards: Vec<Guard>,
    /// The calls that led here, the outermost first.
    pub(crate) calls: Vec<Span>,
    /// How many loops are around it.
    pub(crate) loops: u32,
}

pub(crate) enum What<'t> {
    /// Of a function whose body is not there to follow.
    Call(Invocation<'t>),
    Launch(Launch<'t>),
    Access(Access),
    /// Of integers.
    Division {
        divisor: Term,
        written: &'t Expr,
    },
    /// A 32-bit expression that holds a product is converted to 64 bits.
    Widening {
        value: Term,
        narrow: &'t Expr,
        wide: &'t Type,
        /// It is widened only because it is multiplied by a wider value.
        is_factor: bool,
        within: &'t Function,
    },
    /// Device code multiplies two 32-bit values that may both be large.
    Product {
        value: Term,
        written: &'t Expr,
    },
    /// A value that holds such a product is added to a pointer.
    Index(Term),
    Barrier(Reach),
    /// With the values of its inputs.
    Assembly(&'t Assembly, Vec<Term>),
    /// A `delete`, with its one operand.
    Delete(Vec<Argument<'t>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Warp,
    Block,
    /// An operation to which every thread of the block has to contribute.
    Collective,
    /// Code that cannot be followed, and that may hold a barrier.
    Unknown,
}

pub(crate) struct Argument<'t> {
    pub(crate) value: Term,
    pub(crate) written: &'t Expr,
    /// The event that freed what it points to.
    pub(crate) freed_by: Option<usize>,
}

pub(crate) struct Invocation<'t> {
    pub(crate) callee: &'t Function,
    pub(crate) arguments: Vec<Argument<'t>>,
}

pub(crate) struct Launch<'t> {
    pub(crate) kernel: Option<FunctionId>,
    pub(crate) grid: [Term; 3],
    pub(crate) block: [Term; 3],
    pub(crate) shared_bytes: Term,
    /// `None` if it is left out.
    pub(crate) stream: Option<Term>,
    /// A stream that the launch could have used.
    pub(crate) stream_in_scope: Option<VariableId>,
    pub(crate) written: [&'t Expr; 2],
    pub(crate) arguments: Vec<Argument<'t>>,
    /// The pointers that lambdas among the arguments hold, each with its variable's name.
    pub(crate) captured: Vec<(String, Term)>,
    /// The kernel's run with these arguments.
    pub(crate) run: Option<usize>,
}

pub(crate) struct Access {
    pub(crate) address: Term,
    pub(crate) ty: Rc<Type>,
    /// What a store writes.
    pub(crate) stored: Option<Term>,
    pub(crate) freed_by: Option<usize>,
    /// The event whose work on this memory may not be done.
    pub(crate) awaits: Option<usize>,
}

impl<'t> Run<'t> {
    /// The guards of an event. A return from a function counts as an exit if its threads have no more to do with the
    /// others.
    pub(crate) fn guards_with_exits(&self, index: usize) -> Vec<Guard> {
        let involves_others = |event: &&Event<'_>| match &event.what {
            What::Barrier(_) => true,
            What::Call(call) => call.callee.name.ends_with("_sync"),
            What::Access(access) => access.address.pointee().is_some_and(|object| object.origin() == Origin::Shared),
            _ => false,
        };
        let mut guards = self.events[index].guards.clone();
        for guard in guards.iter_mut().filter(|guard| guard.kind == GuardKind::Return && guard.condition.varies()) {
            let mut later = self.events[index..].iter().filter(involves_others);
            if later.all(|event| event.guards.iter().any(|other| other.condition == guard.condition)) {
                guard.kind = GuardKind::Exit;
            }
        }
        guards
    }

    /// The calls of the toolchain's functions, with each function's name.
    pub(crate) fn library_calls(&self) -> impl Iterator<Item = (&Event<'t>, &'t str, &[Argument<'t>])> {
        self.events.iter().filter_map(|event| match &event.what {
            What::Call(call) if call.callee.is_toolchains => {
                Some((event, call.callee.name.as_str(), &call.arguments[..]))
            }
            _ => None,
        })
    }

    pub(crate) fn launches(&self) -> impl Iterator<Item = (&Event<'t>, &Launch<'t>)> {
        self.events
            .iter()
            .filter_map(|event| if let What::Launch(launch) = &event.what { Some((event, launch)) } else { None })
    }

    pub(crate) fn accesses(&self) -> impl Iterator<Item = (&Event<'t>, &Access)> {
        self.events
            .iter()
            .filter_map(|event| if let What::Access(access) = &event.what { Some((event, access)) } else { None })
    }
}
