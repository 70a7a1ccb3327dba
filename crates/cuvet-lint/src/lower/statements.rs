//! Statements. libclang leaves absent parts out of a node's children, so their types tell which are there.

use clang_sys::*;

use super::Lowering;
use super::declarations::field_offset;
use super::types::checks_on_exit;
use crate::clang::Cursor;
use crate::tree::{Assembly, Expr, ExprKind, Loop, Stmt};

const NOTHING: Stmt = Stmt::Block(Vec::new());

impl<'u> Lowering<'u> {
    pub(super) fn statement(&mut self, cursor: Cursor<'u>) -> Stmt {
        self.nested(cursor, |lowering| lowering.plain_statement(cursor)).unwrap_or(NOTHING)
    }

    pub(super) fn statements(&mut self, cursors: &[Cursor<'u>]) -> Vec<Stmt> {
        let mut statements = Vec::new();
        for &(mut cursor) in cursors {
            // A label owns the statement after it, and here stands beside it.
            while matches!(cursor.kind(), CXCursor_CaseStmt | CXCursor_DefaultStmt | CXCursor_LabelStmt) {
                let children = cursor.children();
                statements.push(match (cursor.kind(), &children[..]) {
                    (CXCursor_LabelStmt, _) => Stmt::Label(cursor.name()),
                    (CXCursor_CaseStmt, [value, _]) => Stmt::Case(Some(self.constant_or_expression(*value))),
                    _ => Stmt::Case(None),
                });
                let Some(labelled) = children.last() else { break };
                cursor = *labelled;
            }
            statements.push(self.statement(cursor));
        }
        statements
    }

    fn plain_statement(&mut self, cursor: Cursor<'u>) -> Stmt {
        if cursor.is_expression() {
            return Stmt::Expr(self.expression(cursor));
        }
        if self.declares_variable(cursor) {
            return self.declaration(cursor);
        }
        if !cursor.is_statement() {
            return NOTHING;
        }
        let children = cursor.children();
        match (cursor.kind(), &children[..]) {
            (CXCursor_IfStmt, _) => self.branch(&children),
            (CXCursor_ForStmt, [header @ .., body]) => self.for_loop(header, *body),
            (CXCursor_WhileStmt, [declared @ .., condition, body]) => {
                let mut condition = self.expression(*condition);
                if !declared.is_empty() {
                    let (ty, span) = (condition.ty.clone(), condition.span);
                    condition =
                        Expr { kind: ExprKind::Sequence(self.statements(declared), Box::new(condition)), ty, span };
                }
                repeat(Some(condition), true, self.statement(*body), None)
            }
            (CXCursor_DoStmt, [body, condition]) => {
                repeat(Some(self.expression(*condition)), false, self.statement(*body), None)
            }
            (CXCursor_CXXForRangeStmt, [.., variable, range, body]) if self.declares_variable(*variable) => {
                let range = self.expression(*range);
                let (span, variable) = (range.span, self.variable(*variable));
                let ty = &self.unit.variables[variable].ty;
                let ty = ty.target().filter(|_| ty.is_reference()).unwrap_or(ty).clone();
                let element = Expr { kind: ExprKind::Element(Box::new(range)), ty, span };
                let body = Stmt::Block(vec![Stmt::Declare(variable, Some(element)), self.statement(*body)]);
                repeat(Some(Self::unknown(span)), true, body, None)
            }
            (CXCursor_SwitchStmt, [before @ .., value, body]) => {
                let mut statements = self.statements(before);
                let cases = if body.kind() == CXCursor_CompoundStmt { body.children() } else { vec![*body] };
                statements.push(Stmt::Switch(self.expression(*value), self.statements(&cases)));
                Stmt::Block(statements)
            }
            (CXCursor_ReturnStmt, value) => Stmt::Return(value.first().map(|value| self.expression(*value))),
            (CXCursor_BreakStmt, _) => Stmt::Break,
            (CXCursor_ContinueStmt, _) => Stmt::Continue,
            (CXCursor_GotoStmt, [label]) => Stmt::Goto(label.name()),
            (CXCursor_AsmStmt, _) => self.assembly(cursor),
            (CXCursor_CXXCatchStmt, _) => {
                let then = Box::new(Stmt::Block(self.statements(&children)));
                Stmt::If { condition: Self::unknown(self.span(cursor)), then, otherwise: None }
            }
            (CXCursor_DeclStmt, [only]) => self.statement(*only),
            (CXCursor_CaseStmt | CXCursor_DefaultStmt | CXCursor_LabelStmt, [_, ..]) => {
                Stmt::Block(self.statements(&[cursor]))
            }
            _ => Stmt::Block(self.statements(&children)),
        }
    }

    /// A structured binding of a pair or of a plain structure is a variable too, and its names are the fields.
    fn declares_variable(&mut self, cursor: Cursor<'u>) -> bool {
        if cursor.kind() != CXCursor_UnexposedDecl {
            return cursor.kind() == CXCursor_VarDecl;
        }
        let is_reference = matches!(cursor.ty().kind(), CXType_LValueReference | CXType_RValueReference);
        let class = if is_reference { cursor.ty().pointee() } else { cursor.ty() };
        let is_plain = |declaration: Cursor<'_>| declaration.name() == "pair" || class.methods().is_empty();
        if class.kind() != CXType_Record || !class.declaration().is_some_and(is_plain) {
            return false;
        }
        let names = Vec::from_iter(cursor.children().into_iter().filter(|name| name.kind() == CXCursor_UnexposedDecl));
        let fields = class.fields();
        if names.len() != fields.len() || fields.iter().any(|field| self.ty(field.ty()).is_reference()) {
            return false;
        }
        let object = self.variable(cursor);
        self.bindings
            .extend(names.iter().zip(fields).map(|(name, field)| (name.identity(), (object, field_offset(field)))));
        true
    }

    fn declaration(&mut self, cursor: Cursor<'u>) -> Stmt {
        let id = self.variable(cursor);
        let is_on_host = self.unit.functions.get(self.current).is_some_and(|function| !function.is_for_device);
        self.unit.variables[id].checks_on_exit = is_on_host && checks_on_exit(cursor.ty());
        Stmt::Declare(id, cursor.initializer().map(|value| self.expression(value)))
    }

    fn branch(&mut self, children: &[Cursor<'u>]) -> Stmt {
        let is_condition = |at: &usize| children[*at].is_expression();
        let mut candidates = (children.len().saturating_sub(3)..children.len().saturating_sub(1)).filter(is_condition);
        let first = candidates.clone().next();
        let Some(at) = candidates.find(|&at| children[at].ty().kind() == CXType_Bool).or(first) else {
            return Stmt::Block(self.statements(children));
        };
        let mut statements = self.statements(&children[..at]);
        let (condition, then) = (self.expression(children[at]), Box::new(self.statement(children[at + 1])));
        let otherwise = children.get(at + 2).map(|otherwise| Box::new(self.statement(*otherwise)));
        statements.push(Stmt::If { condition, then, otherwise });
        Stmt::Block(statements)
    }

    fn for_loop(&mut self, header: &[Cursor<'u>], body: Cursor<'u>) -> Stmt {
        let is_test = |part: &Cursor<'_>| part.is_expression() && part.ty().kind() == CXType_Bool;
        let test = if header.len() == 3 { Some(1) } else { header.iter().rposition(is_test) };
        let (start, step) = match (test, header) {
            (Some(at), _) => (&header[..at], header.get(at + 1)),
            (None, [start @ .., step]) if step.is_expression() => (start, Some(step)),
            (None, _) => (header, None),
        };
        let mut statements = self.statements(start);
        let (condition, step) = (test.map(|at| self.expression(header[at])), step.map(|step| self.expression(*step)));
        statements.push(repeat(condition, true, self.statement(body), step));
        Stmt::Block(statements)
    }

    fn assembly(&mut self, cursor: Cursor<'u>) -> Stmt {
        let parts = cursor.assembly();
        let mut operands = |list: Vec<(String, Cursor<'u>)>| -> Vec<_> {
            list.into_iter().map(|(constraint, value)| (constraint, self.expression(value))).collect()
        };
        Stmt::Assembly(Box::new(Assembly {
            outputs: operands(parts.outputs),
            inputs: operands(parts.inputs),
            template: parts.template,
            clobbers_memory: parts.clobbers.iter().any(|clobber| clobber == "memory"),
            is_volatile: cursor.is_volatile_assembly(),
            span: self.span(cursor),
        }))
    }
}

fn repeat(condition: Option<Expr>, tests_first: bool, body: Stmt, step: Option<Expr>) -> Stmt {
    Stmt::Loop(Box::new(Loop { condition, tests_first, body, step }))
}
