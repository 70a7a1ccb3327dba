//! Expressions other than calls.

use std::rc::Rc;

use clang_sys::*;

use super::declarations::{default_value, field_offset};
use super::{Lowering, is_function};
use crate::clang::Cursor;
use crate::source::Span;
use crate::tree::{Builtin, Expr, ExprKind, Operator, Stmt, Storage};
use crate::types::{Shape, Type};

/// Longer lists are tables of data.
const LONGEST_AGGREGATE: usize = 64;

impl<'u> Lowering<'u> {
    pub(super) fn unknown(span: Span) -> Expr {
        Expr { kind: ExprKind::Opaque(Vec::new()), ty: Rc::default(), span }
    }

    pub(super) fn pointer_to(target: Rc<Type>) -> Rc<Type> {
        Rc::new(Type { shape: Shape::Pointer(target), size: Some(8), ..Type::default() })
    }

    pub(super) fn this_object(span: Span) -> Expr {
        dereference(Expr { kind: ExprKind::This, ty: Rc::default(), span })
    }

    pub(super) fn constant_or_expression(&mut self, cursor: Cursor<'u>) -> Expr {
        match cursor.evaluate() {
            Some(value) => Expr { kind: ExprKind::Integer(value), ty: self.ty(cursor.ty()), span: self.span(cursor) },
            None => self.expression(cursor),
        }
    }

    pub(super) fn expression(&mut self, cursor: Cursor<'u>) -> Expr {
        let (mut ty, span) = (self.ty(cursor.ty()), self.span(cursor));
        let kind = self.nested(cursor, |lowering| lowering.expression_kind(cursor, &ty, span));
        match kind.unwrap_or(ExprKind::Opaque(Vec::new())) {
            // Parentheses, and conversions that change nothing.
            ExprKind::Cast { operand, is_implicit: true } if operand.ty.is_same(&ty) => *operand,
            kind => {
                // libclang gives an array parameter's type as written.
                if let ExprKind::Variable(id) = kind
                    && self.unit.variables[id].ty.is_pointer()
                {
                    ty = self.unit.variables[id].ty.clone();
                }
                Expr { kind, ty, span }
            }
        }
    }

    fn boxed(&mut self, cursor: Cursor<'u>) -> Box<Expr> {
        Box::new(self.expression(cursor))
    }

    fn expression_kind(&mut self, cursor: Cursor<'u>, ty: &Rc<Type>, span: Span) -> ExprKind {
        let integer = || cursor.evaluate().map_or(ExprKind::Opaque(Vec::new()), ExprKind::Integer);
        match cursor.kind() {
            CXCursor_IntegerLiteral | CXCursor_CharacterLiteral | CXCursor_CXXBoolLiteralExpr => return integer(),
            CXCursor_SizeOfPackExpr | CXCursor_ConceptSpecializationExpr | CXCursor_RequiresExpr => return integer(),
            CXCursor_CXXNullPtrLiteralExpr | CXCursor_GNUNullExpr => return ExprKind::Integer(0),
            CXCursor_FloatingLiteral => return ExprKind::FloatLiteral,
            CXCursor_StringLiteral => return ExprKind::StringLiteral,
            CXCursor_UnaryExpr => return ExprKind::SizeOf(cursor.evaluate()),
            CXCursor_CXXThisExpr => return ExprKind::This,
            CXCursor_CXXThrowExpr => return ExprKind::Throw,
            CXCursor_DeclRefExpr => return self.reference(cursor, ty, span),
            CXCursor_CallExpr => return self.call(cursor, ty, span),
            CXCursor_LambdaExpr => return self.closure(cursor, span),
            CXCursor_StmtExpr => return self.statement_expression(cursor, span),
            _ => {}
        }
        let operands = cursor.operands();
        match (cursor.kind(), &operands[..]) {
            (CXCursor_MemberRefExpr, _) => self.member(cursor, operands.first().copied(), ty, span),
            (CXCursor_UnexposedExpr, []) if span.file == 0 => ExprKind::Defaulted(cursor.evaluate()),
            (CXCursor_UnexposedExpr, []) => integer(),
            (CXCursor_UnexposedExpr | CXCursor_ParenExpr, [operand]) => {
                ExprKind::Cast { operand: self.boxed(*operand), is_implicit: true }
            }
            (CXCursor_CStyleCastExpr | CXCursor_CXXStaticCastExpr..=CXCursor_CXXFunctionalCastExpr, [.., operand]) => {
                ExprKind::Cast { operand: self.boxed(*operand), is_implicit: false }
            }
            (CXCursor_ArraySubscriptExpr, [base, index]) => {
                let (base, index) = (self.boxed(*base), self.boxed(*index));
                let kind = ExprKind::Binary(Operator::Add, base, index);
                ExprKind::Dereference(Box::new(Expr { kind, ty: Self::pointer_to(ty.clone()), span }))
            }
            (CXCursor_UnaryOperator, [operand]) => self.unary(cursor.unary_operator(), *operand, ty, span),
            (CXCursor_BinaryOperator | CXCursor_CompoundAssignOperator, [left, right]) => {
                binary(&cursor.binary_operator(), self.boxed(*left), self.boxed(*right))
            }
            (CXCursor_ConditionalOperator, &[condition, then, otherwise]) => {
                ExprKind::Conditional(Box::new([condition, then, otherwise].map(|part| self.expression(part))))
            }
            (CXCursor_InitListExpr, _) => self.aggregate(cursor, &operands, ty),
            (CXCursor_CXXNewExpr, _) => self.allocation(cursor, &operands, span),
            (CXCursor_CXXDeleteExpr, [operand]) => ExprKind::Delete(self.boxed(*operand)),
            _ => self.opaque(&operands),
        }
    }

    pub(super) fn opaque(&mut self, operands: &[Cursor<'u>]) -> ExprKind {
        ExprKind::Opaque(operands.iter().map(|operand| self.expression(*operand)).collect())
    }

    fn reference(&mut self, cursor: Cursor<'u>, ty: &Rc<Type>, span: Span) -> ExprKind {
        let declaration = cursor.referenced();
        if let Some(&(id, offset)) = declaration.and_then(|name| self.bindings.get(&name.identity())) {
            let object = Expr { kind: ExprKind::Variable(id), ty: self.unit.variables[id].ty.clone(), span };
            return ExprKind::Member(Box::new(object), offset);
        }
        let Some(declaration) =
            declaration.filter(|found| matches!(found.kind(), CXCursor_VarDecl | CXCursor_ParmDecl))
        else {
            return match declaration.filter(|found| is_function(found.kind())) {
                Some(function) => ExprKind::Function(self.function(function)),
                None => cursor.evaluate().map_or(ExprKind::Opaque(Vec::new()), ExprKind::Integer),
            };
        };
        let id = self.variable(declaration);
        let variable = &self.unit.variables[id];
        let is_constant =
            ty.is_const && variable.storage != Storage::Local && (ty.integer().is_some() || ty.name == "bool");
        match ty.name.as_str() {
            "__cuda_builtin_threadIdx_t" => ExprKind::Builtin(Builtin::ThreadIdx),
            "__cuda_builtin_blockIdx_t" => ExprKind::Builtin(Builtin::BlockIdx),
            "__cuda_builtin_blockDim_t" => ExprKind::Builtin(Builtin::BlockDim),
            "__cuda_builtin_gridDim_t" => ExprKind::Builtin(Builtin::GridDim),
            // The value, beside the variable that tells where it came from.
            _ => match is_constant.then(|| cursor.evaluate()).flatten() {
                Some(value) => {
                    let named = Expr { kind: ExprKind::Variable(id), ty: ty.clone(), span };
                    ExprKind::Named(value, Box::new(named))
                }
                None => ExprKind::Variable(id),
            },
        }
    }

    fn member(&mut self, cursor: Cursor<'u>, base: Option<Cursor<'u>>, ty: &Rc<Type>, span: Span) -> ExprKind {
        let Some(field) = cursor.referenced().filter(|field| field.kind() == CXCursor_FieldDecl) else {
            return cursor.evaluate().map_or_else(|| self.opaque(base.as_slice()), ExprKind::Integer);
        };
        let member = ExprKind::Member(Box::new(self.object(base, span)), field_offset(field));
        if self.ty(field.ty()).is_reference() {
            return ExprKind::Dereference(Box::new(Expr { kind: member, ty: Self::pointer_to(ty.clone()), span }));
        }
        member
    }

    /// What stands before `.` or `->`, or else `*this`.
    pub(super) fn object(&mut self, base: Option<Cursor<'u>>, span: Span) -> Expr {
        let base = base.map_or_else(|| Self::this_object(span), |base| self.expression(base));
        if base.ty.is_pointer() || base.ty.is_array() { dereference(base) } else { base }
    }

    fn unary(&mut self, operator: CXUnaryOperatorKind, operand: Cursor<'u>, ty: &Rc<Type>, span: Span) -> ExprKind {
        let operand = self.boxed(operand);
        let number = |value| Box::new(Expr { kind: ExprKind::Integer(value), ty: ty.clone(), span });
        match operator {
            CXUnaryOperator_PostInc..=CXUnaryOperator_PreDec => {
                let rises = matches!(operator, CXUnaryOperator_PostInc | CXUnaryOperator_PreInc);
                let yields_old_value = operator <= CXUnaryOperator_PostDec;
                let operator = Some(if rises { Operator::Add } else { Operator::Subtract });
                ExprKind::Assign { target: operand, operator, value: number(1), yields_old_value }
            }
            CXUnaryOperator_AddrOf => ExprKind::AddressOf(operand),
            CXUnaryOperator_Deref => ExprKind::Dereference(operand),
            CXUnaryOperator_Minus => ExprKind::Binary(Operator::Subtract, number(0), operand),
            CXUnaryOperator_Not => ExprKind::Binary(Operator::Subtract, number(-1), operand),
            CXUnaryOperator_LNot => ExprKind::Not(operand),
            _ => ExprKind::Cast { operand, is_implicit: true },
        }
    }

    fn aggregate(&mut self, cursor: Cursor<'u>, parts: &[Cursor<'u>], ty: &Type) -> ExprKind {
        let written: Vec<(i64, Rc<Type>)> = match (&ty.shape, parts) {
            _ if parts.len() > LONGEST_AGGREGATE => return ExprKind::Opaque(Vec::new()),
            (Shape::Record, _) if cursor.ty().bases().is_empty() => {
                cursor.ty().fields().into_iter().map(|field| (field_offset(field), self.ty(field.ty()))).collect()
            }
            (Shape::Array(element), _) => (0..parts.len() as i64)
                .map_while(|at| Some((at.checked_mul(element.size?)?, element.clone())))
                .collect(),
            (Shape::Record | Shape::Other | Shape::Void, _) => return self.opaque(parts),
            (_, [only]) => return ExprKind::Cast { operand: self.boxed(*only), is_implicit: true },
            _ => return ExprKind::Integer(0),
        };
        let parts: Vec<Expr> = parts.iter().map(|part| self.expression(*part)).collect();
        let (mut members, mut slots) = (0, Vec::new());
        for (offset, member) in written {
            if slots.len() < parts.len() {
                add_slots(offset, &member, &parts, &mut slots);
                members += 1;
            }
        }
        // Designators, and elided braces around a structure, put the parts elsewhere.
        let fits = |(part, (_, slot)): (&Expr, &(i64, Rc<Type>))| {
            !matches!(part.ty.shape, Shape::Void)
                && !slot.is_reference()
                && (part.ty.is_same(slot) || !(slot.is_record() || slot.is_array()))
        };
        if parts.len() > slots.len() || !parts.iter().zip(&slots).all(fits) {
            return ExprKind::Opaque(parts);
        }
        let omitted = if ty.is_record() { self.default_fields(cursor, members, true) } else { Vec::new() };
        // libclang shows the list as it is written, where an array has not yet become a pointer.
        let placed =
            slots.into_iter().zip(parts).map(|((offset, ty), part)| match ty.is_pointer() && part.ty.is_array() {
                true => (
                    offset,
                    Expr { span: part.span, ty, kind: ExprKind::Cast { operand: Box::new(part), is_implicit: true } },
                ),
                false => (offset, part),
            });
        ExprKind::Aggregate(placed.chain(omitted).collect())
    }

    /// The values that the fields of an object get by default, from the field `first` on.
    pub(super) fn default_fields(&mut self, object: Cursor<'u>, first: usize, zeroes_others: bool) -> Vec<(i64, Expr)> {
        let class = object.ty();
        let is_union = class.declaration().is_none_or(|class| class.kind() == CXCursor_UnionDecl);
        // The initializers in a template's fields are only there once something has needed them.
        let zeroes_others = zeroes_others && class.declaration().and_then(Cursor::template).is_none();
        let value = |field: Cursor<'u>| {
            let ty = self.ty(field.ty());
            let is_zero = zeroes_others && ty.integer().is_some() && !field.is_bit_field();
            let zero = is_zero.then(|| Expr { kind: ExprKind::Integer(0), ty, span: Span::default() });
            Some((field_offset(field), default_value(field).map(|value| self.expression(value)).or(zero)?))
        };
        class.fields().into_iter().skip(first).filter(|_| !is_union).filter_map(value).collect()
    }

    fn allocation(&mut self, cursor: Cursor<'u>, operands: &[Cursor<'u>], span: Span) -> ExprKind {
        let class = cursor.ty().pointee();
        let has_own_new = class.kind() == CXType_Record && declares_new(class);
        let text = self.unit.sources.text(span).unwrap_or_default().trim_start_matches("::");
        let is_plain = text.strip_prefix("new").is_some_and(|rest| !rest.trim_start().starts_with('('));
        if has_own_new || !is_plain {
            return self.opaque(operands);
        }
        let is_array = text.split(['(', '{']).next().is_some_and(|head| head.contains('['));
        let count = operands.first().filter(|_| is_array).map(|count| self.boxed(*count));
        let rest = operands[usize::from(count.is_some())..].iter().map(|part| self.expression(*part));
        let initializer = Expr { kind: ExprKind::Opaque(rest.collect()), ty: Rc::default(), span };
        let new = Expr { kind: ExprKind::New { count }, ty: self.ty(cursor.ty()), span };
        ExprKind::Sequence(vec![Stmt::Expr(initializer)], Box::new(new))
    }

    fn closure(&mut self, cursor: Cursor<'u>, span: Span) -> ExprKind {
        let in_device_code = self.unit.functions.get(self.current).is_some_and(|function| function.is_device_only);
        self.patterns.push((cursor, in_device_code));
        let (mut used, mut uses_this, mut waiting) = (Vec::new(), false, cursor.children());
        while let Some(node) = waiting.pop() {
            uses_this |= node.kind() == CXCursor_CXXThisExpr
                || node.kind() == CXCursor_MemberRefExpr && node.operands().is_empty();
            let declaration =
                Some(node).filter(|node| node.kind() == CXCursor_DeclRefExpr).and_then(Cursor::referenced);
            used.extend(declaration.and_then(|declaration| self.variables.get(&declaration.identity())));
            waiting.extend(node.children());
        }
        used.sort_unstable();
        used.dedup();
        let captures = self.unit.sources.text(span).and_then(|text| text.split(']').next());
        // `[*this]` copies the object.
        ExprKind::Closure { used, holds_this: uses_this && captures.is_some_and(|captures| !captures.contains('*')) }
    }

    fn statement_expression(&mut self, cursor: Cursor<'u>, span: Span) -> ExprKind {
        let inside = cursor.children().first().map(|block| block.children()).unwrap_or_default();
        let mut statements = self.statements(&inside);
        let value = match statements.pop_if(|last| matches!(last, Stmt::Expr(_))) {
            Some(Stmt::Expr(value)) => value,
            _ => Self::unknown(span),
        };
        ExprKind::Sequence(statements, Box::new(value))
    }
}

/// Gives the next parts of a list their places in a member. An array takes several if its braces are elided, as they
/// are in `std::array<int, 2>{1, 2}`.
fn add_slots(offset: i64, member: &Rc<Type>, parts: &[Expr], slots: &mut Vec<(i64, Rc<Type>)>) {
    let Some(next) = parts.get(slots.len()) else { return };
    let is_whole = next.ty.is_array() && next.ty.innermost().is_same(member.innermost());
    match (&member.shape, member.size) {
        (Shape::Array(element), Some(bytes @ 1..)) if !is_whole && let Some(stride @ 1..) = element.size => {
            for index in 0..(bytes / stride).min(parts.len() as i64) {
                add_slots(offset.saturating_add(index * stride), element, parts, slots);
            }
        }
        _ => slots.push((offset, member.clone())),
    }
}

fn declares_new(class: crate::clang::ClangType<'_>) -> bool {
    class.methods().iter().any(|method| method.name().starts_with("operator new"))
        || class.bases().iter().any(|base| declares_new(base.ty()))
}

fn dereference(pointer: Expr) -> Expr {
    Expr {
        ty: pointer.ty.target().cloned().unwrap_or_default(),
        span: pointer.span,
        kind: ExprKind::Dereference(Box::new(pointer)),
    }
}

fn binary(spelling: &str, left: Box<Expr>, right: Box<Expr>) -> ExprKind {
    let compound = spelling.strip_suffix('=').and_then(Operator::spelled);
    match (spelling, Operator::spelled(spelling)) {
        (_, Some(operator)) => ExprKind::Binary(operator, left, right),
        (",", _) => ExprKind::Sequence(vec![Stmt::Expr(*left)], right),
        _ if spelling == "=" || compound.is_some() => {
            ExprKind::Assign { target: left, operator: compound, value: right, yields_old_value: false }
        }
        _ => ExprKind::Opaque(vec![*left, *right]),
    }
}
