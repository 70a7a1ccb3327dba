//! Types.

use std::rc::Rc;

use clang_sys::*;

use super::{Lowering, body_of};
use crate::clang::{ClangType, Cursor};
use crate::tree::{CopyHazard, LAST_ERROR};
use crate::types::{Shape, Type};

/// Classes whose elements lie in host memory, if they use the default allocator.
const HOST_CONTAINERS: &[&str] = &["vector", "basic_string", "host_vector", "valarray"];

impl<'u> Lowering<'u> {
    pub(super) fn ty(&mut self, ty: ClangType<'u>) -> Rc<Type> {
        if let Some(known) = self.types.get(&ty.identity()) {
            return known.clone();
        }
        let declared_name = || ty.declaration().map(Cursor::name).unwrap_or_default();
        let number_name = || ty.spelling().replace("const ", "").replace("volatile ", "");
        let (shape, name) = match ty.kind() {
            CXType_Void => (Shape::Void, String::new()),
            CXType_Bool => (Shape::Bool, number_name()),
            CXType_Char_U..=CXType_UInt128 => (Shape::Integer { is_signed: false }, number_name()),
            CXType_Char_S..=CXType_Int128 => (Shape::Integer { is_signed: true }, number_name()),
            CXType_Float | CXType_Double | CXType_LongDouble => (Shape::Float, number_name()),
            CXType_Enum => {
                let underlying = ty.declaration().map(|declaration| declaration.enum_integer_type().kind());
                (Shape::Integer { is_signed: underlying.is_some_and(|kind| kind >= CXType_Char_S) }, declared_name())
            }
            CXType_Pointer => (Shape::Pointer(self.ty(ty.pointee())), String::new()),
            CXType_LValueReference | CXType_RValueReference => (Shape::Reference(self.ty(ty.pointee())), String::new()),
            CXType_ConstantArray | CXType_IncompleteArray | CXType_VariableArray | CXType_DependentSizedArray => {
                (Shape::Array(self.ty(ty.element())), String::new())
            }
            CXType_Record => {
                let name = declared_name();
                let is_custom = HOST_CONTAINERS.contains(&name.as_str()) && !uses_default_allocator(ty);
                (Shape::Record, if is_custom { format!("{name} with its own allocator") } else { name })
            }
            _ => (Shape::Other, String::new()),
        };
        let size = match &shape {
            Shape::Void | Shape::Other | Shape::Reference(_) => None,
            Shape::Array(element) => element.size.zip(ty.length()).and_then(|(size, length)| size.checked_mul(length)),
            _ => ty.size(),
        };
        let is_standard = |names: &[&str]| names.contains(&name.as_str()) && ty.spelling().contains("std::");
        let is_map = is_standard(&["map", "unordered_map"]);
        let holds = matches!(name.as_str(), "unique_ptr" | "device_vector")
            || HOST_CONTAINERS.contains(&name.as_str())
            || is_standard(&["deque", "list", "queue", "stack"]);
        let held = (holds || is_map).then(|| self.ty(ty.template_argument(is_map.into())));
        let key = is_map.then(|| self.ty(ty.template_argument(0)));
        let (is_const, is_volatile) = (ty.is_const(), ty.is_volatile());
        let lowered = Rc::new(Type { shape, size, held, key, is_const, is_volatile, name });
        self.types.insert(ty.identity(), lowered.clone());
        lowered
    }
}

fn uses_default_allocator(container: ClangType<'_>) -> bool {
    let arguments = (1..3).map(|index| container.template_argument(index).spelling());
    arguments.into_iter().all(|name| name.is_empty() || name.starts_with("std::"))
}

/// Why a kernel cannot use a copy of the bytes of an object of this type.
pub(super) fn copy_hazard(ty: ClangType<'_>) -> Option<CopyHazard> {
    if ty.kind() != CXType_Record {
        return None;
    }
    let methods = ty.methods();
    if methods.iter().any(|method| method.is_virtual()) {
        return Some(CopyHazard::VirtualFunctions);
    }
    let name = ty.declaration()?.name();
    let is_container = HOST_CONTAINERS.contains(&name.as_str()) && ty.spelling().contains("::") && name != "valarray";
    let frees = |method: &Cursor<'_>| {
        let body = method.definition().or_else(|| method.template()).and_then(body_of);
        method.kind() == CXCursor_Destructor && body.is_some_and(releases_memory)
    };
    let has_own_copy = methods.iter().any(|method| method.is_copy_constructor() && !method.is_defaulted());
    if is_container || name == "device_vector" || (methods.iter().any(frees) && !has_own_copy) {
        return Some(CopyHazard::OwnsMemory);
    }
    ty.bases().into_iter().chain(ty.fields()).find_map(|part| copy_hazard(part.ty()))
}

/// Whether the destructor of the class, or a helper that it calls, fetches the last error.
pub(super) fn checks_on_exit(ty: ClangType<'_>) -> bool {
    let is_users = ty.kind() == CXType_Record && ty.declaration().is_some_and(|class| !class.is_in_system_header());
    let methods = if is_users { ty.methods() } else { Vec::new() };
    methods.into_iter().any(|method| method.kind() == CXCursor_Destructor && fetches_last_error(method, 2))
}

fn fetches_last_error(function: Cursor<'_>, depth: u32) -> bool {
    let mut waiting = Vec::from_iter(function.definition().or_else(|| function.template()).and_then(body_of));
    while let Some(code) = waiting.pop() {
        let callee = Some(code).filter(|code| code.kind() == CXCursor_CallExpr).and_then(Cursor::referenced);
        let fetches = |callee: Cursor<'_>| {
            LAST_ERROR.contains(&callee.name().as_str())
                || depth > 0 && !callee.is_in_system_header() && fetches_last_error(callee, depth - 1)
        };
        if callee.is_some_and(fetches) {
            return true;
        }
        waiting.extend(code.children());
    }
    false
}

fn releases_memory(code: Cursor<'_>) -> bool {
    code.kind() == CXCursor_CXXDeleteExpr
        || (code.kind() == CXCursor_CallExpr && matches!(code.name().as_str(), "cudaFree" | "cudaFreeHost" | "free"))
        || code.children().into_iter().any(releases_memory)
}
