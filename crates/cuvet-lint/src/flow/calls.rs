//! Calls and launches.

use super::state::{BUSY, CHECKS, FREED, State, Unchecked};
use super::{
    Argument, Frame, Guard, GuardKind, Interpreter, Invocation, Kind, Launch, Origin, Reach, Term, Traits, What,
};
use crate::source::Span;
use crate::tree::{Call, Expr, ExprKind, Function, FunctionId};

const DEEPEST_CALL: usize = 24;
/// What else the rules need to see of a warp's lanes.
const LANE_FUNCTIONS: [&str; 5] = ["__syncwarp", "__activemask", "__ffs", "__fns", "__clz"];

impl<'t> Interpreter<'t> {
    pub(super) fn returns_reference(&self, call: &Call) -> bool {
        call.callee.is_some_and(|id| self.unit.functions[id].result.is_reference())
    }

    /// An argument for a reference is an address.
    pub(super) fn arguments(&mut self, callee: Option<&Function>, written: &'t [Expr]) -> Vec<Argument<'t>> {
        let argument = |(index, written): (usize, &'t Expr)| {
            let parameter = callee.and_then(|callee| callee.parameter_types.get(index));
            let by_reference = parameter.is_some_and(|ty| ty.is_reference());
            let value = if by_reference { self.address(written) } else { self.value(written) };
            self.argument(value, written)
        };
        written.iter().enumerate().map(argument).collect()
    }

    pub(super) fn argument(&self, value: Term, written: &'t Expr) -> Argument<'t> {
        Argument { freed_by: self.mark(&value, FREED), value, written }
    }

    /// `target` is the object that a constructor is to fill.
    pub(super) fn call(&mut self, call: &'t Call, whole: &'t Expr, target: Option<Term>) -> Term {
        let mut id = call.callee;
        let this = match &call.object {
            Some(object) if id.is_none() && !object.ty.is_record() => {
                let value = self.value(object);
                id = if let Kind::Function(id) = value.kind() { Some(*id) } else { None };
                None
            }
            Some(object) => Some(self.address(object)),
            None if call.constructs => target.or_else(|| Some(self.local("", &whole.ty, whole.span))),
            None => None,
        };
        let callee = id.map(|id| &self.unit.functions[id]);
        let arguments = self.arguments(callee, &call.arguments);
        if let Some([grid, block, shared, stream]) = &call.configuration {
            let values = [grid, block, shared, stream].map(|part| self.value(part));
            let event = self.launch(id, [grid, block, stream], values, arguments, whole.span);
            self.expect_check(event);
            return Term::constant(0);
        }
        let (Some(id), Some(callee)) = (id, callee) else {
            call.arguments
                .iter()
                .filter(|written| matches!(written.kind, ExprKind::Variable(_)))
                .for_each(|written| drop(self.escape(written)));
            self.record(What::Barrier(Reach::Unknown), whole.span);
            // It may be the helper that checks.
            self.state.unchecked.clear();
            return self.foreign_call(None, this, &arguments, whole);
        };
        let result = if callee.body.is_some() && !callee.is_kernel && self.can_enter(id) {
            self.calls.push(whole.span);
            // A lambda's `this` is that of the code around it.
            let this = if callee.is_lambda() { self.frame.this.clone() } else { this };
            let result = self.enter(id, this, arguments.into_iter().map(|argument| argument.value).collect());
            self.calls.pop();
            result
        } else {
            self.unfollowed_call(callee, this, arguments, whole)
        };
        if callee.never_returns {
            self.leave(GuardKind::Assertion);
        }
        result
    }

    pub(super) fn can_enter(&self, id: FunctionId) -> bool {
        self.steps < self.allowance()
            && self.callers.len() < DEEPEST_CALL
            && !self.callers.contains(&id)
            && self.state.ended.is_none()
    }

    pub(super) fn enter(&mut self, id: FunctionId, this: Option<Term>, arguments: Vec<Term>) -> Term {
        let function = &self.unit.functions[id];
        let caller = std::mem::replace(&mut self.frame, Frame { function: id, this, ..Frame::default() });
        let guards = self.state.guards.clone();
        self.followed[id] = true;
        self.followed_code.insert(function.span);
        self.callers.push(id);
        for (parameter, value) in function.parameters.iter().zip(arguments) {
            self.bind(*parameter, Some(value));
        }
        function.body.iter().for_each(|body| self.statement(body));
        self.callers.pop();

        let frame = std::mem::replace(&mut self.frame, caller);
        let asserted = assertions(&frame, &self.state, guards.len());
        let mut result = None;
        for (state, value) in frame.returns.into_iter().rev().filter(|(state, _)| state.ended.is_none()) {
            let own = state.guards.iter().skip(guards.len()).map(|guard| guard.condition.clone());
            let taken = own.reduce(|all, next| Term::binary(crate::tree::Operator::And, all, next));
            result = Some(match (taken, result) {
                (Some(taken), Some(later)) => Term::select(taken, value, later),
                (None, Some(later)) => Term::select(self.unknown(Traits::UNFOLLOWED), value, later),
                (_, None) => value,
            });
            self.join(state);
        }
        frame.objects.into_iter().for_each(|object| self.state.discard(object));
        if self.state.ended.is_some() {
            self.leave(GuardKind::Assertion);
        } else {
            self.state.guards = [guards, asserted].concat();
        }
        result.unwrap_or_else(|| self.unknown(Traits::UNFOLLOWED))
    }

    fn unfollowed_call(
        &mut self,
        callee: &'t Function,
        this: Option<Term>,
        arguments: Vec<Argument<'t>>,
        whole: &'t Expr,
    ) -> Term {
        if callee.is_toolchains {
            let values: Vec<Term> = arguments.iter().map(|argument| argument.value.clone()).collect();
            if let Some(result) = self.library_value(callee, this.as_ref(), &values, whole) {
                return result;
            }
            if !self.on_device() {
                return self.runtime_call(callee, this, arguments, whole);
            }
            let result = self
                .intrinsic(callee, &values, whole)
                .unwrap_or_else(|| self.foreign_call(Some(callee), this, &arguments, whole));
            let name = callee.name.as_str();
            if name.ends_with("_sync") || name.starts_with("atomic") || LANE_FUNCTIONS.contains(&name) {
                self.record(What::Call(Invocation { callee, arguments }), whole.span);
            }
            return result;
        }
        let result = self.foreign_call(Some(callee), this, &arguments, whole);
        let is_trivial = callee.body.is_none() && callee.name == callee.owner && arguments.is_empty();
        if self.on_device() && !is_trivial {
            self.record(What::Barrier(Reach::Unknown), whole.span);
        } else if !is_trivial {
            // It may change any global, wait for the device, or launch a kernel for its caller to check.
            for global in self.globals.values().cloned().collect::<Vec<_>>() {
                self.forget(&Term::address(global, Term::constant(0)), Traits::NONE, 0);
            }
            self.state.slots.retain(|(_, offset), _| *offset != BUSY);
            let name = callee.name.to_lowercase();
            if callee.body.is_some()
                || (name.contains("check") || name.contains("lasterror"))
                    && arguments.iter().all(|argument| !argument.written.ty.is_status())
            {
                self.state.unchecked.clear();
            }
            let event = self.record(What::Call(Invocation { callee, arguments }), whole.span);
            self.expect_check(event);
        }
        result
    }

    /// Forgets all that code which is not known may write.
    pub(super) fn foreign_call(
        &mut self,
        callee: Option<&Function>,
        this: Option<Term>,
        arguments: &[Argument<'t>],
        whole: &Expr,
    ) -> Term {
        let mut traits = Traits::NONE;
        for pointer in arguments.iter().map(|argument| &argument.value).chain(&this) {
            let contents =
                pointer.as_address().map(|(object, _)| (self.state.contents(object.id), self.state.rest(object.id)));
            let held = contents.iter().flat_map(|(known, rest)| known.iter().map(|(_, value)| value).chain([rest]));
            traits = traits | pointer.traits() | Traits::of(held);
        }
        // An object of a library may know which thread it belongs to, or gather from the others.
        if self.on_device() && callee.is_none_or(|callee| !callee.is_toolchains || !callee.namespace.is_empty()) {
            traits = traits | Traits::THREAD | Traits::EXCHANGED;
        }
        for (index, argument) in arguments.iter().enumerate() {
            let target = callee.and_then(|callee| callee.parameter_types.get(index)).and_then(|ty| ty.target());
            let is_closure = argument.written.ty.is_closure();
            let is_runtime = callee.is_some_and(|callee| {
                callee.is_toolchains && callee.name.starts_with("cuda") && !callee.name.contains("Symbol")
            });
            match target {
                Some(target) if target.is_const && !is_closure => {}
                // The runtime returns a handle or a number through a typed pointer.
                Some(target)
                    if is_runtime
                        && target.size.is_some()
                        && matches!(argument.written.without_casts().kind, ExprKind::AddressOf(_)) =>
                {
                    let result = self.unknown(Traits::NONE);
                    self.write(&argument.value, target, result);
                }
                _ => self.forget(&argument.value, traits, 2),
            }
        }
        if let Some(this) = this.filter(|_| !callee.is_some_and(|callee| callee.is_const_method)) {
            let class = if let ExprKind::Call(call) = &whole.kind {
                call.object.as_ref().map(|object| &object.without_casts().ty)
            } else {
                None
            };
            match class.unwrap_or(&whole.ty) {
                class if class.is_record() && class.size.is_some() => {
                    let contents = self.unknown(traits | Traits::UNFOLLOWED);
                    self.write(&this, class, contents);
                }
                _ => self.forget(&this, traits, 0),
            }
        }
        match () {
            () if whole.ty.is_status() => self.unknown(Traits::STATUS),
            () if self.on_device() => self.unknown(traits | Traits::UNFOLLOWED),
            () => self.unknown(if traits.has(Traits::SIZE_OF) { Traits::SIZE_OF } else { Traits::NONE }),
        }
    }

    fn captured_pointers(&self, argument: &Argument<'t>) -> Vec<(String, Term)> {
        let Kind::Record(variables, _) = argument.value.kind() else { return Vec::new() };
        let variables = variables.iter().filter(|_| argument.written.ty.is_closure());
        let pointers = (variables.filter_map(|(_, address)| address.pointee()))
            .filter(|variable| variable.bytes.as_ref().and_then(Term::as_constant) == Some(8));
        pointers.map(|variable| (variable.name.clone(), self.state.get((variable.id, 0)))).collect()
    }

    fn expect_check(&mut self, event: usize) {
        if self.state.ended.is_none() && self.state.slots.keys().all(|(_, offset)| *offset != CHECKS) {
            let conditions = self.state.guards.iter().map(|guard| guard.condition.clone()).collect();
            self.state.unchecked.push(Unchecked { event, conditions });
        }
    }

    /// `written` holds the grid, the block and the stream; `values` the shared bytes too. Returns the event.
    pub(super) fn launch(
        &mut self,
        kernel: Option<FunctionId>,
        written: [&'t Expr; 3],
        values: [Term; 4],
        arguments: Vec<Argument<'t>>,
        span: Span,
    ) -> usize {
        let [grid, block, shared_bytes, stream] = values;
        let axes = |size: Term, written: &Expr| match written.ty.integer() {
            Some(_) => [size, Term::constant(1), Term::constant(1)],
            None => [0, 4, 8].map(|offset| size.field(offset)),
        };
        let values: Vec<Term> = arguments.iter().map(|argument| argument.value.clone()).collect();
        let launch = Launch {
            kernel,
            grid: axes(grid, written[0]),
            block: axes(block, written[1]),
            shared_bytes,
            stream: (!matches!(written[2].kind, ExprKind::Defaulted(_))).then_some(stream),
            stream_in_scope: self.frame.streams.last().copied(),
            written: [written[0], written[1]],
            captured: arguments.iter().flat_map(|argument| self.captured_pointers(argument)).collect(),
            arguments,
            run: None,
        };
        let event = self.record(What::Launch(launch), span);
        let types = kernel.map_or(&[][..], |id| &self.unit.functions[id].parameter_types);
        for (value, ty) in values.iter().zip(types) {
            let is_visible =
                value.pointee().is_some_and(|object| matches!(object.origin(), Origin::Managed | Origin::Pinned));
            if is_visible && ty.target().is_some_and(|target| !target.is_const) {
                self.set_mark(value, BUSY, event);
            }
            self.forget(value, Traits::NONE, 0);
        }
        event
    }
}

/// If a call has one way out, all that was tested on it holds for the caller, as after `require(n < 1024)`.
fn assertions(call: &Frame, at_the_end: &State, callers_guards: usize) -> Vec<Guard> {
    let ways_out = call.returns.iter().map(|(state, _)| state).chain([at_the_end]);
    let [only] = Vec::from_iter(ways_out.filter(|state| state.ended.is_none()))[..] else { return Vec::new() };
    let lasts = |guard: &&Guard| !guard.condition.has(Traits::STATUS | Traits::ITERATION | Traits::UNFOLLOWED);
    let tested = only.guards.iter().skip(callers_guards).filter(lasts);
    tested.map(|guard| Guard { kind: GuardKind::Assertion, ..guard.clone() }).collect()
}
