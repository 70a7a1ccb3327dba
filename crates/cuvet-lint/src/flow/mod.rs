//! Follows the tree with symbolic values, into every call whose body is known, and writes down what happens.
//!
//! Host code comes first. Each launch that it makes is then followed with that launch's sizes and arguments.

mod algorithms;
mod arithmetic;
mod bounds;
mod calls;
mod containers;
mod expressions;
mod homes;
mod intrinsics;
mod launch_calls;
mod library;
mod loops;
mod memory;
mod object;
mod operators;
mod runtime;
mod state;
mod statements;
mod term;
mod threads;
mod trace;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::bounds::Bounds;
use self::containers::Stored;
use self::homes::{Home, Place, homes};
pub(crate) use self::object::{Object, Origin};
use self::state::State;
pub(crate) use self::state::{Guard, GuardKind};
pub(crate) use self::term::{Kind, Term, Traits};
pub(crate) use self::threads::{Arrival, Scenario, WARP, traits_of};
pub(crate) use self::trace::{Access, Argument, Event, Geometry, Invocation, Launch, Reach, Run, What};
use crate::source::Span;
use crate::tree::{Builtin, Expr, Function, FunctionId, Operator, Unit, VariableId};

/// After this many expressions a run stops entering calls, and their bodies get runs of their own.
const STEPS_PER_RUN: u32 = 100_000;
/// After this many in one file, a template that has been followed gets no runs for its other instances.
const STEPS_PER_FILE: u64 = 600_000;
/// After this many in one file, every run gets a fiftieth of its steps, which bounds the time for a huge file.
const MAX_STEPS_PER_FILE: u64 = 10 * STEPS_PER_FILE;
/// After this many in one file, a kernel is followed only for launches that differ, and for so many of them.
const STEPS_FOR_EVERY_LAUNCH: u64 = STEPS_PER_FILE / 10;
const RUNS_PER_KERNEL: usize = 6;

/// One call that is being followed.
#[derive(Default)]
struct Frame {
    function: FunctionId,
    this: Option<Term>,
    returns: Vec<(State, Term)>,
    breaks: Vec<State>,
    continues: Vec<State>,
    gotos: Vec<(String, State)>,
    objects: Vec<u32>,
    streams: Vec<VariableId>,
}

struct Interpreter<'t> {
    unit: &'t Unit,
    homes: Vec<Home<'t>>,
    state: State,
    frame: Frame,
    callers: Vec<FunctionId>,
    calls: Vec<Span>,
    events: Vec<Event<'t>>,
    /// `None` on the host.
    geometry: Option<Geometry>,
    /// The address of each variable. A lambda finds what it captured here too.
    bindings: FxHashMap<VariableId, Term>,
    globals: FxHashMap<VariableId, Rc<Object>>,
    /// The memory that each library container holds its elements in.
    elements: FxHashMap<u64, Rc<Object>>,
    /// The pointers that the host has stored in each object.
    stored: FxHashMap<u32, Vec<Stored>>,
    /// The elements of the containers that are older than the function that is followed.
    callers_elements: FxHashSet<u32>,
    /// How many loops are around the code, in its function and in the callers.
    loops: u32,
    /// How each array of pointers was initialised, since it may list the arguments of a launch.
    pointer_lists: FxHashMap<u32, &'t [(i64, Expr)]>,
    followed: Vec<bool>,
    /// The names of the functions that were followed, which the instances of a template share.
    followed_code: FxHashSet<Span>,
    earlier_steps: u64,
    names_used: u32,
    steps: u32,
}

pub(crate) fn follow(unit: &Unit) -> Vec<Run<'_>> {
    let mut interpreter = Interpreter {
        unit,
        homes: homes(unit),
        state: State::default(),
        frame: Frame::default(),
        callers: Vec::new(),
        calls: Vec::new(),
        events: Vec::new(),
        geometry: None,
        bindings: FxHashMap::default(),
        globals: FxHashMap::default(),
        elements: FxHashMap::default(),
        stored: FxHashMap::default(),
        callers_elements: FxHashSet::default(),
        loops: 0,
        pointer_lists: FxHashMap::default(),
        followed: vec![false; unit.functions.len()],
        followed_code: FxHashSet::default(),
        earlier_steps: 0,
        names_used: 0,
        steps: 0,
    };
    let mut order: Vec<FunctionId> = (0..unit.functions.len()).collect();
    order.retain(|&id| unit.functions[id].body.is_some() && unit.sources.file(unit.functions[id].span).is_users);
    order.sort_by_key(|&id| {
        let function = &unit.functions[id];
        (function.is_device_only, !function.is_kernel, function.is_called, function.is_pattern)
    });
    let (mut runs, mut contexts) = (Vec::new(), FxHashMap::default());
    for id in order {
        if !interpreter.followed[id] && interpreter.can_afford(id) {
            let geometry = unit.functions[id].is_device_only.then(Geometry::default);
            let mut run = interpreter.run(id, geometry, &[]);
            for event in &mut run.events {
                if let What::Launch(launch) = &mut event.what
                    && let Some(kernel) = interpreter.run_launch(launch, event.span, &event.guards, &mut contexts)
                {
                    launch.run = Some(runs.len());
                    runs.push(kernel);
                }
            }
            runs.push(run);
        }
    }
    runs
}

impl<'t> Interpreter<'t> {
    fn run(&mut self, id: FunctionId, geometry: Option<Geometry>, given: &[Term]) -> Run<'t> {
        let function = &self.unit.functions[id];
        self.earlier_steps += u64::from(self.steps);
        (self.state, self.geometry, self.steps) = (State::default(), geometry, 0);
        self.bindings.clear();
        self.stored.clear();
        let mut arguments = Vec::new();
        for (index, &parameter) in function.parameters.iter().enumerate() {
            let variable = &self.unit.variables[parameter];
            let is_indirect = variable.ty.target().is_some();
            arguments.push(
                match given
                    .get(index)
                    .filter(|value| !is_indirect || value.as_address().is_some() || value.as_constant().is_some())
                {
                    Some(value) => value.clone(),
                    None if is_indirect => self.allocate(Origin::Unknown, &variable.name, variable.span, None),
                    None => self.unknown(Traits::NONE),
                },
            );
        }
        let this = self.allocate(Origin::Unknown, "", function.span, None);
        if !self.on_device() && function.name != "main" {
            self.assume_homes(function, &this);
        }
        self.enter(id, Some(this), arguments);
        let unchecked = self.state.unchecked.iter().map(|launch| launch.event).collect();
        Run { function, geometry: self.geometry.take(), events: std::mem::take(&mut self.events), unchecked }
    }

    fn assume_homes(&mut self, function: &Function, this: &Term) {
        // The instances of a class template share a name, but not their offsets.
        let is_built = function.name != function.owner && !function.is_generic;
        for index in 0..self.homes.len() {
            let Home { place, origin, span } = self.homes[index];
            let pointer = match place {
                Place::Global(id) => self.address_of_variable(id),
                Place::Member(class, offset) if is_built && class == function.owner => this.clone().plus(offset),
                Place::Member(..) => continue,
            };
            let memory = self.allocate(origin, "", span, None);
            self.write(&pointer, &Default::default(), memory);
        }
    }

    /// `None` if the kernel is not there, or has been followed often enough.
    fn run_launch(
        &mut self,
        launch: &Launch<'t>,
        span: Span,
        guards: &[Guard],
        contexts: &mut FxHashMap<FunctionId, FxHashSet<Vec<u64>>>,
    ) -> Option<Run<'t>> {
        let kernel = launch.kernel.filter(|&id| self.unit.functions[id].body.is_some() && self.can_afford(id))?;
        let [grid, block] =
            [&launch.grid, &launch.block].map(|sizes| sizes.each_ref().map(|size| settled(size, guards)));
        let arguments: Vec<Term> =
            launch.arguments.iter().map(|argument| as_parameter(settled(&argument.value, guards), &block)).collect();
        let known = grid.iter().chain(&block).chain(&arguments).chain([&launch.shared_bytes]);
        let context = known
            .map(|term| if matches!(term.kind(), Kind::Constant(_) | Kind::Record(..)) { term.digest() } else { 0 });
        let seen = contexts.entry(kernel).or_default();
        let is_new = seen.len() < RUNS_PER_KERNEL && seen.insert(context.collect());
        // Another run shows nothing new of the kernel, but it does of this launch's buffers.
        if !is_new && self.earlier_steps > STEPS_FOR_EVERY_LAUNCH {
            return None;
        }
        let sizes = |terms: &[Term; 3]| terms.each_ref().map(|size| size.as_constant().filter(|size| *size > 0));
        let geometry = Geometry {
            grid: sizes(&grid),
            block: sizes(&block),
            grid_covers_data: covers_data(launch),
            launch: Some(span),
            sizes: Some([grid.clone(), block.clone()]),
            parameters: arguments.clone(),
            host_guards: guards.to_vec(),
            ..Geometry::default()
        };
        Some(self.run(kernel, Some(geometry), &arguments))
    }

    fn can_afford(&self, id: FunctionId) -> bool {
        self.earlier_steps < STEPS_PER_FILE || !self.followed_code.contains(&self.unit.functions[id].span)
    }

    fn allowance(&self) -> u32 {
        if self.earlier_steps < MAX_STEPS_PER_FILE { STEPS_PER_RUN } else { STEPS_PER_RUN / 50 }
    }

    fn on_device(&self) -> bool {
        self.geometry.is_some()
    }

    fn fresh_name(&mut self) -> u32 {
        self.names_used += 1;
        self.names_used
    }

    fn unknown(&mut self, traits: Traits) -> Term {
        Term::new(Kind::Unknown, self.fresh_name(), traits)
    }

    /// Returns the event's index.
    fn record(&mut self, what: What<'t>, span: Span) -> usize {
        if self.state.ended.is_none() {
            let (guards, calls) = (self.state.guards.clone(), self.calls.clone());
            self.events.push(Event { what, span, guards, calls, loops: self.loops });
        }
        self.events.len().saturating_sub(1)
    }

    /// Adds another path that leads here.
    fn join(&mut self, other: State) {
        self.steps = self.steps.saturating_add(other.slots.len() as u32 / 4);
        let coin = self.unknown(Traits::UNFOLLOWED);
        self.state = std::mem::take(&mut self.state).join(other, coin);
    }

    /// Ends the current path, and returns its state.
    fn leave(&mut self, why: GuardKind) -> State {
        std::mem::replace(&mut self.state, State::ended(why))
    }
}

/// Whether the grid's width is a quotient, with no upper bound, of a 64-bit size or of one of the kernel's arguments.
fn covers_data(launch: &Launch<'_>) -> bool {
    let mut is_size = |part: &Term| {
        let is_argument = launch.arguments.iter().any(|argument| argument.value == *part);
        part.has(Traits::NARROWED) || is_argument && part.as_constant().is_none()
    };
    let width = &launch.grid[0];
    width.uses(&[Operator::Divide, Operator::ShiftRight])
        && !width.uses(&[Operator::Min])
        && width.contains(&mut is_size)
}

/// The constant that the guards make of a value, as a `switch` on it does.
fn settled(value: &Term, guards: &[Guard]) -> Term {
    let fixed = |term: &Term| {
        guards.iter().find_map(|guard| match guard.condition.kind() {
            Kind::Binary(Operator::Equal, left, right) if left == term => right.as_constant(),
            _ => None,
        })
    };
    let constant = fixed(value).or_else(|| value.evaluate(&fixed)).filter(|_| value.as_constant().is_none());
    constant.map_or_else(|| value.clone(), Term::constant)
}

/// An argument as its kernel sees it.
fn as_parameter(value: Term, block: &[Term; 3]) -> Term {
    match (block.iter().position(|size| *size == value), value.kind()) {
        (_, Kind::Constant(_)) => value,
        (Some(axis), _) => Term::new(Kind::Builtin(Builtin::BlockDim, axis), (Builtin::BlockDim, axis), Traits::NONE),
        // The host read it from memory, but it cannot change while the kernel runs.
        (None, Kind::Lookup { .. }) if !value.has(Traits::UNFOLLOWED) => {
            Term::new(Kind::Unknown, value.digest(), value.traits().only(Traits::NARROWED))
        }
        _ => value,
    }
}
