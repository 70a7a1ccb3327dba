//! How each compiler lays out the types that host and device share, as its DWARF tells.
//!
//! A type is flattened to its scalars, and two views of it are paired by the members' names. Virtual bases, and
//! pointers that are read from memory, are not followed.

mod definitions;
mod dwarf;
mod fields;
mod locals;
mod repack;
mod shared_type;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{portable_name, unqualified_name};
pub use definitions::{Clash, Definitions};
pub use locals::scoped_locals;
pub use repack::Repack;
pub use shared_type::{PassedAs, SharedType};

/// The place of a type's entry in the DWARF.
type TypeId = usize;

/// Everything is counted in bits.
enum Type {
    Scalar(u64),
    Pointer(Option<TypeId>),
    Alias(TypeId),
    Restrict(TypeId),
    Array { element: TypeId, count: u64 },
    Record { name: String, size: u64, members: Vec<Member> },
}

struct Member {
    /// Empty for a base class, an anonymous member and a captured `this`, on whose names compilers disagree.
    name: String,
    of: TypeId,
    offset: u64,
    /// For a bit-field.
    width: Option<u64>,
}

/// A parameter or a variable.
#[derive(Clone)]
struct Named {
    name: String,
    of: TypeId,
}

struct Signature {
    /// Where its entry lies.
    id: TypeId,
    /// Without its scope and template arguments.
    name: String,
    linkage_name: Option<String>,
    parameters: Vec<Named>,
}

/// What one compilation says of its types.
#[derive(Default)]
pub struct Types {
    types: FxHashMap<TypeId, Type>,
    functions: Vec<Signature>,
    variables: Vec<Named>,
    /// The symbol of each function, inlined or not, with the number of its file.
    declared: Vec<(u64, String)>,
    /// By number; only PTX has them.
    files: FxHashMap<u64, Arc<str>>,
}

/// clang puts this before the name of a kernel's host side.
const STUB: &str = "__device_stub__";

impl Types {
    /// Whether there was any debug information to read.
    pub fn is_empty(&self) -> bool {
        self.types.is_empty() && self.functions.is_empty()
    }

    /// Each function's file and symbol.
    pub fn functions_by_file(&self) -> impl Iterator<Item = (&Arc<str>, &str)> {
        self.declared.iter().filter_map(|(file, symbol)| Some((self.files.get(file)?, symbol.as_str())))
    }

    /// Whether any struct has a member that is an array of this many elements.
    pub fn has_member_array(&self, elements: u64) -> bool {
        let is_it =
            |member: &Member| matches!(self.resolve(member.of), Some(&Type::Array { count, .. }) if count == elements);
        self.types.values().any(|one| matches!(one, Type::Record { members, .. } if members.iter().any(is_it)))
    }

    /// Whether a kernel's parameter is `__restrict__`. Only the host's debug information says so; PTX has DWARF 2.
    pub fn is_restrict(&self, kernel: &str, parameter: usize) -> Option<bool> {
        let start = self.parameters_of(kernel)?.get(parameter)?.of;
        let aliased = |id: &TypeId| if let Some(&Type::Alias(inner)) = self.types.get(id) { Some(inner) } else { None };
        let last = std::iter::successors(Some(start), aliased).take(fields::DEEPEST).last()?;
        Some(matches!(self.types.get(&last)?, Type::Restrict(_)))
    }

    /// gcc gives no linkage name to a function that is private to its file, which is then taken only if it is the
    /// only one of its name.
    fn parameters_of(&self, kernel: &str) -> Option<&[Named]> {
        let (wanted, name) = (portable_name(kernel), unqualified_name(kernel));
        let namesakes = || self.functions.iter().filter(|function| function.name.trim_start_matches(STUB) == name);
        let is_it = |linkage: &String| linkage == kernel || portable_name(linkage).replace(STUB, "") == wanted;
        let exact = namesakes().find(|function| function.linkage_name.as_ref().is_some_and(is_it));
        let found = exact.or_else(|| only(namesakes()).filter(|function| function.linkage_name.is_none()))?;
        Some(&found.parameters)
    }

    fn variable(&self, mangled: &str) -> Option<&Named> {
        let name = unqualified_name(mangled);
        only(self.variables.iter().filter(|variable| variable.name == name || variable.name == mangled))
    }

    fn resolve(&self, mut id: TypeId) -> Option<&Type> {
        for _ in 0..fields::DEEPEST {
            match self.types.get(&id)? {
                &Type::Alias(inner) | &Type::Restrict(inner) => id = inner,
                found => return Some(found),
            }
        }
        None
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
