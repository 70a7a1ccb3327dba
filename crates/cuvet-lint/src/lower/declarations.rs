//! Functions and variables.

use clang_sys::*;

use super::types::copy_hazard;
use super::{Lowering, body_of};
use crate::clang::Cursor;
use crate::tree::{Expr, ExprKind, Function, FunctionId, Stmt, Storage, Variable, VariableId};

const NEVER_RETURN: &[&str] =
    &["exit", "_exit", "_Exit", "quick_exit", "abort", "terminate", "__assert_fail", "__trap"];

fn has(children: &[Cursor<'_>], attribute: CXCursorKind) -> bool {
    children.iter().any(|child| child.kind() == attribute)
}

impl<'u> Lowering<'u> {
    /// The function that a declaration belongs to. Its body is lowered later.
    pub(super) fn function(&mut self, declaration: Cursor<'u>) -> FunctionId {
        if let Some(&id) = self.functions.get(&declaration.identity()) {
            return id;
        }
        let definition = declaration.definition();
        let id = self.declare_function(definition.unwrap_or(declaration));
        self.functions.insert(declaration.identity(), id);
        if let Some(definition) = definition.filter(|_| !self.unit.functions[id].is_toolchains) {
            self.waiting.push((id, definition));
        }
        id
    }

    fn declare_function(&mut self, cursor: Cursor<'u>) -> FunctionId {
        let (span, children, name) = (self.name_span(cursor), cursor.children(), cursor.name());
        let scopes: Vec<_> = std::iter::successors(cursor.parent(), |scope| scope.parent()).collect();
        let namespaces = scopes.iter().rev().filter(|scope| scope.kind() == CXCursor_Namespace);
        let class = scopes.first().filter(|scope| scope.ty().kind() == CXType_Record);
        let is_kernel = has(&children, CXCursor_CUDAGlobalAttr);
        // Functions that the compiler knows are declared where they are first used.
        let is_toolchains =
            self.unit.sources.file(span).is_toolchains || (name.starts_with("__") && cursor.definition().is_none());
        let never_returns = (is_toolchains && (NEVER_RETURN.contains(&name.as_str()) || name.starts_with("__throw_")))
            || matches!(name.as_str(), "__builtin_unreachable" | "__builtin_trap")
            || (!is_toolchains && cursor.ty().spelling().ends_with("((noreturn))"))
            || (!is_toolchains && self.has_attribute(&children, "noreturn"));
        let function = Function {
            owner: class.map(|class| class.name()).unwrap_or_default(),
            namespace: namespaces.map(|scope| scope.name()).collect::<Vec<_>>().join("::"),
            // The instances of a template go by its name, as an explicit one is only seen as the template.
            linkage_name: (!is_toolchains && cursor.kind() != CXCursor_LambdaExpr)
                .then(|| cursor.template().unwrap_or(cursor).linkage_name())
                .flatten(),
            is_generic: cursor.template().is_some(),
            is_device_only: is_kernel
                || (has(&children, CXCursor_CUDADeviceAttr) && !has(&children, CXCursor_CUDAHostAttr)),
            is_for_device: has(&children, CXCursor_CUDADeviceAttr),
            is_const_method: cursor.is_const_method(),
            most_threads: launch_bound(&children),
            parameter_types: cursor.ty().parameters().into_iter().map(|ty| self.ty(ty)).collect(),
            result: self.ty(cursor.result_type()),
            name,
            span,
            is_kernel,
            is_toolchains,
            never_returns,
            ..Function::default()
        };
        self.unit.functions.push(function);
        self.unit.functions.len() - 1
    }

    /// For the attributes that libclang does not name.
    fn has_attribute(&self, children: &[Cursor<'u>], word: &str) -> bool {
        children.iter().filter(|child| child.kind() == CXCursor_UnexposedAttr).any(|attribute| {
            let [.., Some((file, offset))] = attribute.extent() else { return false };
            let Some(&file) = self.files.get(&file) else { return false };
            let text = self.unit.sources.0[file as usize].bytes.get(self.offset(file, offset) as usize..);
            text.is_some_and(|text| text.starts_with(word.as_bytes()))
        })
    }

    /// Lowers a template or a lambda as it is written, unless a real instance of it has been seen.
    pub(super) fn lower_pattern(&mut self, pattern: Cursor<'u>, in_device_code: bool) {
        let Some(body) = body_of(pattern) else { return };
        let span = self.span(body);
        if !self.unit.sources.file(span).is_users || self.lowered_bodies.contains(&span) {
            return;
        }
        let id = self.declare_function(pattern);
        if pattern.kind() == CXCursor_LambdaExpr {
            self.unit.functions[id].owner = self.ty(pattern.ty()).name.clone();
        }
        let function = &mut self.unit.functions[id];
        (function.is_pattern, function.is_generic) = (true, true);
        function.is_device_only |= in_device_code;
        self.lower_body(id, pattern);
    }

    pub(super) fn lower_body(&mut self, id: FunctionId, definition: Cursor<'u>) {
        let Some(body) = body_of(definition) else { return };
        let span = self.span(body);
        self.lowered_bodies.insert(span);
        self.current = id;
        self.unit.functions[id].extent = self.span(definition);
        // clang drops the pragmas that it was not asked to read.
        let mut pragmas = self.unit.sources.text(span).unwrap_or_default().split("pragma ").skip(1);
        self.unit.functions[id].offloads =
            pragmas.any(|pragma| pragma.starts_with("acc ") || pragma.starts_with("omp target"));
        let children = definition.children();
        let mut parameters = definition.arguments();
        if parameters.is_empty() {
            parameters = children.iter().copied().filter(|child| child.kind() == CXCursor_ParmDecl).collect();
        }
        for parameter in parameters {
            let variable = self.variable(parameter);
            if self.unit.functions[id].is_kernel {
                self.unit.variables[variable].copy_hazard = copy_hazard(parameter.ty());
            }
            self.unit.functions[id].parameters.push(variable);
        }
        let mut statements = Vec::new();
        let class = definition.parent().filter(|_| definition.kind() == CXCursor_Constructor);
        for field in
            class.iter().filter(|class| class.ty().kind() == CXType_Record).flat_map(|class| class.ty().fields())
        {
            statements.extend(default_value(field).map(|value| self.member_initializer(field, value)));
        }
        for pair in children.windows(2).filter(|pair| pair[1].is_expression()) {
            if pair[0].kind() == CXCursor_MemberRef {
                statements.extend(pair[0].referenced().map(|field| self.member_initializer(field, pair[1])));
            } else if pair[0].kind() == CXCursor_TypeRef && definition.kind() == CXCursor_Constructor {
                statements.push(Stmt::Expr(self.expression(pair[1])));
            }
        }
        statements.push(self.statement(body));
        self.unit.functions[id].body = Some(Stmt::Block(statements));
    }

    fn member_initializer(&mut self, field: Cursor<'u>, value: Cursor<'u>) -> Stmt {
        let (mut value, ty) = (self.expression(value), self.ty(field.ty()));
        let node = |kind, span| Expr { kind, ty: ty.clone(), span };
        let span = value.span;
        if ty.is_reference() {
            value = node(ExprKind::AddressOf(Box::new(value)), span);
        }
        let target = node(ExprKind::Member(Box::new(Self::this_object(span)), field_offset(field)), span);
        let (target, value) = (Box::new(target), Box::new(value));
        Stmt::Expr(node(ExprKind::Assign { target, operator: None, value, yields_old_value: false }, span))
    }

    pub(super) fn variable(&mut self, declaration: Cursor<'u>) -> VariableId {
        if let Some(&id) = self.variables.get(&declaration.identity()) {
            return id;
        }
        let (children, storage) = (declaration.children(), storage(declaration));
        let (mut ty, span, id) = (self.ty(declaration.ty()), self.name_span(declaration), self.unit.variables.len());
        if let Some(element) = ty.target().filter(|_| ty.is_array() && declaration.kind() == CXCursor_ParmDecl) {
            ty = Self::pointer_to(element.clone());
        }
        let is_constant = storage == Storage::Static && ty.is_const && !ty.is_array() && !ty.is_volatile;
        let may_be_unused = ["maybe_unused", "unused"].iter().any(|word| self.has_attribute(&children, word));
        let (name, extent) = (declaration.name(), self.span(declaration));
        self.unit.variables.push(Variable {
            name,
            ty,
            storage,
            span,
            extent,
            value: None,
            copy_hazard: None,
            checks_on_exit: false,
            may_be_unused,
        });
        self.variables.insert(declaration.identity(), id);
        let is_member = declaration.parent().is_some_and(|scope| scope.ty().kind() == CXType_Record);
        if is_constant && !is_member && self.unit.sources.file(span).is_users {
            self.unit.variables[id].value = declaration.initializer().map(|value| self.expression(value));
        }
        id
    }
}

pub(super) fn storage(variable: Cursor<'_>) -> Storage {
    let children = variable.children();
    let is_managed = children.iter().any(|child| child.kind() == CXCursor_AnnotateAttr && child.name() == "managed");
    // clang marks every constexpr global as `__constant__`, which libclang leaves out as implicit.
    match () {
        () if is_managed => Storage::Managed,
        () if has(&children, CXCursor_CUDASharedAttr) => Storage::Shared,
        () if has(&children, CXCursor_CUDAConstantAttr) => Storage::Constant,
        () if has(&children, CXCursor_CUDADeviceAttr) => Storage::Device,
        () if variable.has_global_storage() => Storage::Static,
        () => Storage::Local,
    }
}

/// What follows the `=` in the declaration of a field that is a number or a pointer.
pub(super) fn default_value(field: Cursor<'_>) -> Option<Cursor<'_>> {
    let is_scalar = matches!(field.ty().kind(), CXType_Bool..=CXType_Int128 | CXType_Pointer | CXType_Enum);
    let value = field.operands().pop().filter(|_| is_scalar && !field.is_bit_field())?;
    // An expression before the name belongs to the type.
    (value.position()?.1 > field.position()?.1).then_some(value)
}

/// In a template that is not instantiated, a made-up offset still tells the fields apart.
pub(super) fn field_offset(field: Cursor<'_>) -> i64 {
    let is_anonymous =
        field.parent().is_some_and(|class| class.name().is_empty() || class.name().contains("(anonymous"));
    let made_up = || field.position().map_or(0, |(_, offset)| i64::from(offset) << 20);
    field.field_offset().filter(|_| !is_anonymous).unwrap_or_else(made_up)
}

/// The shim turns `__launch_bounds__` into an annotation whose first argument is the bound.
fn launch_bound(children: &[Cursor<'_>]) -> Option<i128> {
    let mut annotations = children.iter().filter(|child| child.kind() == CXCursor_AnnotateAttr);
    annotations.find(|annotation| annotation.name() == "launch_bounds")?.operands().first()?.evaluate()
}
