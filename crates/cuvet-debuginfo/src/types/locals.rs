//! Where the variables of unoptimised PTX lie in their frames, and in which code they live.

use cuvet_ptx::ScopedLocal;
use gimli::{AttributeValue, Operation, Reader};
use rustc_hash::FxHashMap;

use super::dwarf::{Fields, walk, with_dwarf_of_ptx};
use super::fields::DEEPEST;
use super::{Type, TypeId, Types};
use crate::Undescribed;

/// Frames and labels are the addresses that stand for their names.
struct Local {
    frame: u64,
    offset: u64,
    /// Its own entry, or that of the variable of an inlined function which it is a copy of.
    entry: TypeId,
    /// An index into the scopes. `None` for a parameter, for a variable of the whole function, and for one that is reached
    /// through a pointer.
    scope: Option<usize>,
}

/// A block, or an inlined call.
struct Scope {
    labels: Option<(u64, u64)>,
    outer: Option<usize>,
    goto_targets: Vec<Option<u64>>,
}

/// Those of inner blocks and of inlined functions, by frame and offset. One that shares any byte is left out: an inlined
/// function may build its result right in its caller's variable.
pub fn scoped_locals(ptx: &cuvet_ptx::Module) -> Result<Vec<ScopedLocal>, Undescribed> {
    with_dwarf_of_ptx(ptx, |dwarf, names| {
        let (types, mut locals, mut type_of) = (Types::read(dwarf)?, Vec::new(), FxHashMap::default());
        let mut scopes: Vec<Scope> = Vec::new();
        walk(dwarf, None, |entry, mut outer| {
            match entry.entry.tag() {
                tag @ (gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter) => {
                    type_of.extend(entry.reference(gimli::DW_AT_type).map(|of| (entry.id(), of)));
                    locals.extend(entry.local(outer.filter(|_| tag == gimli::DW_TAG_variable)));
                }
                gimli::DW_TAG_label => {
                    while let Some(scope) = outer.map(|index| &mut scopes[index]) {
                        scope.goto_targets.push(entry.address(gimli::DW_AT_low_pc));
                        outer = scope.outer;
                    }
                }
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => {
                    let labels = entry.address(gimli::DW_AT_low_pc).zip(entry.address(gimli::DW_AT_high_pc));
                    scopes.push(Scope { labels, outer, goto_targets: Vec::new() });
                    return Some(scopes.len() - 1);
                }
                _ => {}
            }
            None
        })?;
        locals.sort_by_key(|local: &Local| (local.frame, local.offset));
        let size = |local: &Local| types.bytes_of(*type_of.get(&local.entry)?);
        let name = |address: u64| Some(names.get(address.checked_sub(1)? as usize)?.to_string());
        let (mut found, mut reached) = (Vec::new(), (0, 0));
        for (index, local) in locals.iter().enumerate() {
            let end = (local.frame, local.offset.saturating_add(size(local).unwrap_or(1)));
            let is_alone = reached <= (local.frame, local.offset)
                && locals.get(index + 1).is_none_or(|next| end <= (next.frame, next.offset));
            reached = reached.max(end);
            let describe = || {
                size(local).filter(|&size| size > 0 && is_alone)?;
                let Scope { labels, goto_targets, .. } = &scopes[local.scope?];
                let (bytes, (start, stop)) = (local.offset.try_into().ok()?..end.1.try_into().ok()?, (*labels)?);
                let goto_targets =
                    goto_targets.iter().map(|target| target.and_then(name).unwrap_or_default()).collect();
                Some(ScopedLocal {
                    frame: name(local.frame)?,
                    bytes,
                    labels: [name(start)?, name(stop)?],
                    goto_targets,
                })
            };
            found.extend(describe());
        }
        Ok(found)
    })
}

impl Types {
    fn bytes_of(&self, mut id: TypeId) -> Option<u64> {
        let mut elements = 1u64;
        for _ in 0..DEEPEST {
            let bits = match *self.resolve(id)? {
                Type::Array { element, count } => {
                    (id, elements) = (element, elements.checked_mul(count)?);
                    continue;
                }
                Type::Scalar(size) | Type::Record { size, .. } => size,
                _ => 64,
            };
            return elements.checked_mul(bits / 8);
        }
        None
    }
}

impl<R: Reader<Offset = usize>> Fields<'_, R> {
    fn address(&self, name: gimli::DwAt) -> Option<u64> {
        match self.entry.attr_value(name)? {
            AttributeValue::Addr(address) => Some(address),
            _ => None,
        }
    }

    fn local(&self, mut scope: Option<usize>) -> Option<Local> {
        let expression = self.entry.attr_value(gimli::DW_AT_location)?.exprloc_value()?;
        let mut operations = expression.operations(self.unit.encoding());
        let Operation::Address { address: frame } = operations.next().ok()?? else { return None };
        let mut offset = 0u64;
        while let Some(operation) = operations.next().ok()? {
            let Operation::PlusConstant { value } = operation else {
                scope = None;
                break;
            };
            offset = offset.checked_add(value)?;
        }
        Some(Local { frame, offset, entry: self.reference(gimli::DW_AT_abstract_origin).unwrap_or(self.id()), scope })
    }
}
