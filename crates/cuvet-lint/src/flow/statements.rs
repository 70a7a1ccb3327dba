//! Control flow other than loops.

use super::state::{CHECKS, State};
use super::{GuardKind, Interpreter, Reach, Term, Traits, What};
use crate::source::Span;
use crate::tree::{Assembly, Expr, ExprKind, Operator, Stmt, Storage, VariableId};

impl<'t> Interpreter<'t> {
    pub(super) fn block(&mut self, statements: &'t [Stmt]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    pub(super) fn statement(&mut self, statement: &'t Stmt) {
        match statement {
            Stmt::Block(statements) => self.block(statements),
            Stmt::Label(name) => self.label(name),
            _ if self.state.ended.is_some() => {}
            Stmt::Expr(expression) => self.scoped(|this| this.discard(expression)),
            Stmt::Declare(id, value) => self.declare(*id, value.as_ref()),
            Stmt::If { condition, then, otherwise } => {
                let test = self.value(condition).truth();
                let otherwise =
                    |this: &mut Self| otherwise.iter().for_each(|branch| this.scoped(|this| this.statement(branch)));
                self.fork(test, condition.span, |this| this.scoped(|this| this.statement(then)), otherwise);
            }
            Stmt::Loop(repeat) => self.repeat(repeat),
            Stmt::Switch(value, statements) => self.switch(value, statements),
            Stmt::Case(_) => {}
            Stmt::Return(value) => {
                let by_reference = self.unit.functions[self.frame.function].result.is_reference();
                let value =
                    value.as_ref().map(|value| if by_reference { self.address(value) } else { self.value(value) });
                let leaves_kernel = self.callers.len() == 1;
                let state = self.leave(if leaves_kernel { GuardKind::Exit } else { GuardKind::Return });
                self.frame.returns.push((state, value.unwrap_or(Term::constant(0))));
            }
            Stmt::Break => {
                let state = self.leave(GuardKind::Loop);
                self.frame.breaks.push(state);
            }
            Stmt::Continue => {
                let state = self.leave(GuardKind::Branch);
                self.frame.continues.push(state);
            }
            Stmt::Goto(label) => {
                let state = self.leave(GuardKind::Branch);
                self.frame.gotos.push((label.clone(), state));
            }
            Stmt::Assembly(assembly) => self.assembly(assembly),
        }
    }

    /// Drops the variables and temporaries of a piece of code after it, which keeps later joins small.
    pub(super) fn scoped(&mut self, code: impl FnOnce(&mut Self)) {
        let frame = &self.frame;
        let before = [frame.objects.len(), frame.breaks.len(), frame.continues.len(), frame.returns.len()];
        code(self);
        let frame = &mut self.frame;
        for object in frame.objects.drain(before[0]..) {
            let jumps = frame.breaks.iter_mut().skip(before[1]).chain(frame.continues.iter_mut().skip(before[2]));
            let returns = frame.returns.iter_mut().skip(before[3]).map(|(state, _)| state);
            jumps.chain(returns).chain([&mut self.state]).for_each(|state| state.discard(object));
        }
    }

    fn discard(&mut self, expression: &'t Expr) {
        let core = expression.without_casts();
        match &core.kind {
            ExprKind::Call(call) => {
                // An error that is fetched and thrown away has not been checked.
                let is_lost = call.callee.is_some_and(|id| self.unit.functions[id].fetches_last_error());
                let unchecked = is_lost.then(|| self.state.unchecked.clone());
                self.call(call, core, None);
                self.state.unchecked.extend(unchecked.into_iter().flatten());
            }
            ExprKind::Variable(_) => {}
            _ => drop(self.value(core)),
        }
    }

    fn declare(&mut self, id: VariableId, value: Option<&'t Expr>) {
        let variable = &self.unit.variables[id];
        match value {
            _ if variable.storage != Storage::Local => {}
            Some(value) if variable.ty.is_reference() => {
                let is_opaque = matches!(value.kind, ExprKind::Opaque(_));
                let address = if is_opaque { self.value(value) } else { self.address(value) };
                self.bind(id, Some(address));
            }
            _ => {
                let address = self.bind(id, None);
                value.into_iter().for_each(|value| self.initialize(&address, value));
                if variable.checks_on_exit {
                    self.state.unchecked.clear();
                    self.set_mark(&address, CHECKS, 0);
                }
            }
        }
    }

    /// Follows each side that can be taken, and joins them.
    pub(super) fn fork<A, B>(
        &mut self,
        condition: Term,
        span: Span,
        then: impl FnOnce(&mut Self) -> A,
        otherwise: impl FnOnce(&mut Self) -> B,
    ) -> (Option<A>, Option<B>) {
        match condition.as_constant() {
            Some(0) => return (None, Some(otherwise(self))),
            Some(_) => return (Some(then(self)), None),
            None => {}
        }
        let (mut other, depth) = (self.state.clone(), self.state.guards.len());
        other.assume(condition.negated(), span, GuardKind::Branch);
        self.state.assume(condition.clone(), span, GuardKind::Branch);
        let first = self.state.ended.is_none().then(|| then(self));
        let taken = std::mem::replace(&mut self.state, other);
        let second = self.state.ended.is_none().then(|| otherwise(self));
        let ended = taken.ended.or(self.state.ended);
        self.join(taken);
        if let Some(why) = ended.filter(|_| self.state.guards.len() > depth) {
            self.state.guards[depth].kind = why;
            // Every checked call would leave such a guard behind.
            if why == GuardKind::Assertion && condition.has(Traits::STATUS) {
                self.state.guards.remove(depth);
            }
        }
        (first, second)
    }

    fn switch(&mut self, written: &'t Expr, statements: &'t [Stmt]) {
        let value = self.value(written);
        let equals = |this: &mut Self, case| Term::binary(Operator::Equal, value.clone(), this.value(case));
        let cases = statements
            .iter()
            .filter_map(|statement| if let Stmt::Case(case) = statement { case.as_ref() } else { None });
        let any = cases.fold(Term::constant(0), |any, case| Term::binary(Operator::Or, any, equals(self, case)));
        let (entry, outer) = (self.leave(GuardKind::Assertion), std::mem::take(&mut self.frame.breaks));
        let entered = |condition| {
            let mut state = entry.clone();
            state.assume(condition, written.span, GuardKind::Branch);
            state
        };
        let (jumps, mut default) = (self.jumps(), Some(any.negated()));
        for statement in statements {
            match statement {
                Stmt::Case(Some(case)) => {
                    let state = entered(equals(self, case));
                    self.join(state);
                }
                Stmt::Case(None) => default.take().into_iter().for_each(|condition| self.join(entered(condition))),
                _ => self.statement(statement),
            }
        }
        let breaks = std::mem::replace(&mut self.frame.breaks, outer);
        breaks.into_iter().chain(default.map(entered)).for_each(|state| self.join(state));
        if self.jumps() == jumps {
            self.reconverge(&entry);
        }
    }

    fn jumps(&self) -> usize {
        self.frame.returns.len() + self.frame.continues.len() + self.frame.gotos.len()
    }

    /// All the threads that were at `entry` are together again.
    pub(super) fn reconverge(&mut self, entry: &State) {
        if self.state.ended.is_none() {
            self.state.guards.clone_from(&entry.guards);
        }
    }

    fn label(&mut self, name: &str) {
        let arriving: Vec<_> = self.frame.gotos.extract_if(.., |(label, _)| label == name).collect();
        if arriving.is_empty() {
            // A later jump may come back here with anything changed.
            for value in self.bindings.values().cloned().collect::<Vec<_>>() {
                self.forget(&value, Traits::NONE, 0);
            }
        }
        arriving.into_iter().for_each(|(_, state)| self.join(state));
    }

    fn assembly(&mut self, assembly: &'t Assembly) {
        let updated = assembly.outputs.iter().filter(|(constraint, _)| constraint.contains('+'));
        let inputs: Vec<Term> = assembly.inputs.iter().chain(updated).map(|(_, input)| self.value(input)).collect();
        let mentions = |words: &[&str]| words.iter().any(|word| assembly.template.contains(word));
        let mut traits = Traits::of(&inputs) | Traits::UNFOLLOWED;
        if mentions(&["laneid", "lanemask", "%tid", "warpid", "elect", "shfl", "vote", "redux"]) {
            traits = traits | Traits::THREAD | Traits::EXCHANGED;
        }
        if mentions(&["bar.", "barrier"]) {
            let is_whole_block = mentions(&["bar.sync 0;", "barrier.sync 0;"]);
            self.record(What::Barrier(if is_whole_block { Reach::Block } else { Reach::Unknown }), assembly.span);
        }
        inputs.iter().for_each(|input| self.forget(input, traits, 0));
        if !assembly.clobbers_memory && inputs.iter().any(|input| input.pointee().is_some()) {
            self.record(What::Assembly(assembly, inputs), assembly.span);
        }
        for (_, output) in &assembly.outputs {
            let is_lane = assembly.template.contains("%laneid") && assembly.template.matches(';').count() == 1;
            let (address, value) = (self.address(output), if is_lane { self.lane() } else { self.unknown(traits) });
            self.store(&address, &output.ty, value, output.span);
        }
        if assembly.template.trim().trim_end_matches(';') == "trap" {
            self.leave(GuardKind::Assertion);
        }
    }
}
