//! Calls, constructions and launches.

use std::rc::Rc;

use clang_sys::*;

use super::{Lowering, is_function};
use crate::clang::Cursor;
use crate::source::Span;
use crate::tree::{Call, Expr, ExprKind};
use crate::types::{Shape, Type};

impl<'u> Lowering<'u> {
    pub(super) fn call(&mut self, cursor: Cursor<'u>, ty: &Rc<Type>, span: Span) -> ExprKind {
        if (ty.integer().is_some() || matches!(ty.shape, Shape::Bool))
            && !ty.is_status()
            && cursor.arguments().iter().all(|argument| argument.evaluate().is_some())
            && let Some(value) = cursor.evaluate()
        {
            return ExprKind::Integer(value);
        }
        let (operands, given) = (cursor.operands(), cursor.arguments());
        let declaration = cursor.referenced().filter(|callee| is_function(callee.kind()));
        let mut arguments: Vec<Expr> = given.iter().map(|argument| self.expression(*argument)).collect();
        let configuration =
            operands.get(1).filter(|_| operands.len() == given.len() + 2).and_then(|part| self.configuration(*part));
        let Some(declaration) = declaration else {
            return self.unresolved_call(&operands, &given, arguments, configuration, ty);
        };

        let constructs = declaration.kind() == CXCursor_Constructor;
        let mut object = None;
        if declaration.kind() != CXCursor_FunctionDecl && !constructs && !declaration.is_static_method() {
            let named = operands.first().map(|first| unwrapped(*first));
            let is_operator =
                arguments.len() > declaration.ty().parameters().len() && declaration.name().starts_with("operator");
            object = Some(match named.filter(|_| !is_operator) {
                Some(member) => self.object(member.operands().first().copied(), span),
                None if arguments.is_empty() => Self::unknown(span),
                None => arguments.remove(0),
            });
        }
        let id = self.function(declaration);
        let is_plain = self.unit.functions[id].is_toolchains || declaration.is_defaulted();
        let copies = declaration.is_copy_constructor() || declaration.is_move_constructor();
        if constructs
            && arguments.is_empty()
            && declaration.is_defaulted()
            && ty.is_record()
            && !self.unit.functions[id].is_toolchains
        {
            return ExprKind::Aggregate(self.default_fields(cursor, 0, false));
        }
        if is_plain && arguments.len() == 1 {
            if copies {
                return ExprKind::Cast { operand: Box::new(arguments.remove(0)), is_implicit: false };
            }
            if let Some(target) =
                object.take_if(|target| declaration.name() == "operator=" && target.ty.name == arguments[0].ty.name)
            {
                let (target, value) = (Box::new(target), Box::new(arguments.remove(0)));
                return ExprKind::Assign { target, operator: None, value, yields_old_value: false };
            }
        }
        let callee = (!(declaration.is_virtual() && cursor.is_dynamic_call())).then_some(id);
        self.unit.functions[id].is_called |= callee.is_some() && id != self.current;
        ExprKind::Call(Box::new(Call { callee, object, arguments, constructs, configuration }))
    }

    fn configuration(&mut self, call: Cursor<'u>) -> Option<[Expr; 4]> {
        // A launch that may run on the device, as one in a lambda may, first names the kernel and its parameters.
        let leading = match call.name().as_str() {
            "__cudaPushCallConfiguration" | "cudaConfigureCall" => 0,
            "cudaLaunchDevice" => 2,
            _ => return None,
        };
        let written = call.arguments().into_iter().skip(leading);
        let mut parts: Vec<Expr> = written.map(|part| self.expression(part)).collect();
        // What was left out is then filled in, at the place of the chevrons.
        let chevrons = call.arguments().first().filter(|_| leading > 0).map(|kernel| self.span(*kernel));
        for added in parts.iter_mut().skip(2).filter(|part| Some(part.span) == chevrons) {
            added.kind = ExprKind::Defaulted(Some(0));
        }
        parts.resize_with(4, || Expr { kind: ExprKind::Defaulted(Some(0)), ty: Rc::default(), span: Span::default() });
        parts.try_into().ok()
    }

    /// A call through a pointer, or one that waits for template arguments.
    fn unresolved_call(
        &mut self,
        operands: &[Cursor<'u>],
        given: &[Cursor<'u>],
        arguments: Vec<Expr>,
        configuration: Option<[Expr; 4]>,
        ty: &Type,
    ) -> ExprKind {
        if operands.len() == arguments.len() && !ty.is_status() {
            return ExprKind::Opaque(arguments);
        }
        // An operator stands after its first argument, which must not be lowered again at each link of a chain.
        let named =
            operands.iter().find(|operand| !given.iter().any(|argument| argument.is_same_expression(**operand)));
        let named = named.map(|named| unwrapped(*named));
        // The toolchain's functions are known by name, so any overload of one will do.
        let overload = named.and_then(Cursor::referenced).and_then(Cursor::first_overload);
        let callee = overload.filter(|overload| {
            let span = self.name_span(*overload);
            self.unit.sources.file(span).is_toolchains && overload.kind() == CXCursor_FunctionDecl
        });
        let callee = callee.map(|callee| self.function(callee));
        let object = named.filter(|_| callee.is_none()).map(|named| self.expression(named));
        ExprKind::Call(Box::new(Call { callee, object, arguments, constructs: false, configuration }))
    }
}

fn unwrapped(cursor: Cursor<'_>) -> Cursor<'_> {
    match (cursor.kind(), &cursor.operands()[..]) {
        (CXCursor_UnexposedExpr | CXCursor_ParenExpr, [inner]) => unwrapped(*inner),
        _ => cursor,
    }
}
