//! Visits every node of a tree.

use crate::tree::{Builtin, Expr, ExprKind, Operator, Stmt, Unit};

#[derive(Clone, Copy)]
pub(crate) enum Node<'t> {
    Stmt(&'t Stmt),
    Expr(&'t Expr),
}

impl Node<'_> {
    fn has(self, test: impl Fn(&Expr) -> bool) -> bool {
        let mut found = false;
        let visit = &mut |node| found |= matches!(node, Node::Expr(expression) if test(expression));
        match self {
            Self::Stmt(statement) => statement.walk(visit),
            Self::Expr(expression) => expression.walk(visit),
        }
        found
    }
}

impl Unit {
    /// The product that a call returns, directly, from a variable or from a further call.
    pub(crate) fn returned_product<'t>(&'t self, call: &'t Expr) -> Option<&'t Expr> {
        self.product_within(call, 3)
    }

    fn product_within<'t>(&'t self, call: &'t Expr, depth: u32) -> Option<&'t Expr> {
        let ExprKind::Call(call) = &call.without_implicit_casts().kind else { return None };
        let (mut results, mut variables) = (Vec::new(), Vec::new());
        self.functions[call.callee?].body.as_ref()?.walk(&mut |node| match node {
            Node::Stmt(Stmt::Return(Some(value))) => results.push(value),
            Node::Stmt(Stmt::Declare(id, Some(value))) => variables.push((*id, value)),
            _ => {}
        });
        let is_returned = |id| {
            results
                .iter()
                .any(|result| result.has(|part| matches!(part.kind, ExprKind::Variable(other) if other == id)))
        };
        let held = variables.iter().filter(|(id, _)| is_returned(*id)).map(|(_, value)| value);
        results.iter().chain(held).find_map(|value| {
            value.product().map(|_| *value).or_else(|| self.product_within(value, depth.checked_sub(1)?))
        })
    }
}

impl Stmt {
    /// Calls `visit` with this statement, and then with all that is in it.
    pub(crate) fn walk<'t>(&'t self, visit: &mut dyn FnMut(Node<'t>)) {
        visit(Node::Stmt(self));
        match self {
            Self::Block(statements) => statements.iter().for_each(|statement| statement.walk(visit)),
            Self::Expr(value) | Self::Declare(_, Some(value)) | Self::Return(Some(value)) => value.walk(visit),
            Self::If { condition, then, otherwise } => {
                condition.walk(visit);
                [then].into_iter().chain(otherwise).for_each(|branch| branch.walk(visit));
            }
            Self::Loop(repeat) => {
                repeat.condition.iter().chain(&repeat.step).for_each(|part| part.walk(visit));
                repeat.body.walk(visit);
            }
            Self::Switch(value, statements) => {
                value.walk(visit);
                statements.iter().for_each(|statement| statement.walk(visit));
            }
            Self::Assembly(assembly) => {
                assembly.outputs.iter().chain(&assembly.inputs).for_each(|(_, operand)| operand.walk(visit));
            }
            _ => {}
        }
    }

    /// Whether `test` holds for any expression in it.
    pub(crate) fn has(&self, test: impl Fn(&Expr) -> bool) -> bool {
        Node::Stmt(self).has(test)
    }
}

impl Expr {
    pub(crate) fn has(&self, test: impl Fn(&Expr) -> bool) -> bool {
        Node::Expr(self).has(test)
    }

    pub(crate) fn walk<'t>(&'t self, visit: &mut dyn FnMut(Node<'t>)) {
        use ExprKind::*;
        visit(Node::Expr(self));
        match &self.kind {
            Member(operand, _) | Dereference(operand) | AddressOf(operand) | Not(operand) | Delete(operand) => {
                operand.walk(visit);
            }
            Cast { operand, .. } | Element(operand) | New { count: Some(operand) } => operand.walk(visit),
            Binary(_, left, right) | Assign { target: left, value: right, .. } => {
                left.walk(visit);
                right.walk(visit);
            }
            Conditional(parts) => parts.iter().for_each(|part| part.walk(visit)),
            Sequence(statements, value) => {
                statements.iter().for_each(|statement| statement.walk(visit));
                value.walk(visit);
            }
            Call(call) => {
                let parts = call.configuration.iter().flatten().chain(&call.object).chain(&call.arguments);
                parts.for_each(|part| part.walk(visit));
            }
            Aggregate(parts) => parts.iter().for_each(|(_, part)| part.walk(visit)),
            Opaque(parts) => parts.iter().for_each(|part| part.walk(visit)),
            _ => {}
        }
    }

    /// The first factor of a product that this expression is a sum of.
    pub(crate) fn product(&self) -> Option<&Expr> {
        match &self.kind {
            ExprKind::Binary(Operator::Multiply, left, _) => left.product().or(Some(left)),
            ExprKind::Binary(Operator::ShiftLeft, left, _) if left.builtin() == Some(Builtin::BlockIdx) => Some(left),
            ExprKind::Binary(Operator::Add | Operator::Subtract, left, right) => {
                left.product().or_else(|| right.product())
            }
            ExprKind::Cast { operand, is_implicit: true } if operand.ty.size == self.ty.size => operand.product(),
            _ => None,
        }
    }

    /// The variable of which it is an axis.
    pub(crate) fn builtin(&self) -> Option<Builtin> {
        let ExprKind::Member(base, _) = &self.without_implicit_casts().kind else { return None };
        if let ExprKind::Builtin(builtin) = base.kind { Some(builtin) } else { None }
    }

    pub(crate) fn without_casts(&self) -> &Expr {
        match &self.kind {
            ExprKind::Cast { operand, .. } => operand.without_casts(),
            _ => self,
        }
    }

    pub(crate) fn without_implicit_casts(&self) -> &Expr {
        match &self.kind {
            ExprKind::Cast { operand, is_implicit: true } => operand.without_implicit_casts(),
            _ => self,
        }
    }
}
