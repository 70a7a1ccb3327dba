//! Lays out the shared variables that a kernel uses. A cubin rarely names them, so this follows ptxas's order.

use std::collections::BTreeMap;

use cuvet_ir::address_map::CLUSTER_RANK_SHIFT;
use rustc_hash::FxHashSet;

use super::link::{Declared, Link, Unit};
use crate::syntax::{Linkage, StateSpace, StatementKind};

/// ptxas starts dynamic shared memory at a multiple of this, whatever its declared type.
pub(super) const DYNAMIC_ALIGNMENT: u64 = 16;

/// Module, line and name, which sort in the order of declaration.
type Key = (usize, u32, String);

fn key(variable: Declared) -> Key {
    (variable.module, variable.line, variable.declaration.name.clone())
}

/// In the order in which they are placed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Given(u32),
    Exported,
    KernelsOwn,
    Other,
    Dynamic,
}

#[derive(Default)]
pub(super) struct SharedLayout {
    offsets: BTreeMap<Key, u32>,
    pub(super) dynamic_start: u32,
}

/// The shared variables that a function names, each with its group.
fn used_by<'a>(link: &Link<'a>, unit: &'a Unit<'a>) -> Vec<(Group, Declared<'a>)> {
    let mut names = FxHashSet::default();
    for operand in unit.instructions().flat_map(|instruction| &instruction.operands) {
        operand.for_each_name(&mut |name| names.extend(Some(name)));
    }
    let inside = unit.statements.iter().flatten().filter_map(|statement| match &statement.kind {
        StatementKind::Declaration(declaration) if names.contains(declaration.name.as_str()) => {
            Some((unit.signature.is_kernel, Declared { declaration, module: unit.module, line: statement.line }))
        }
        _ => None,
    });
    let outside = names.iter().filter_map(|name| Some((false, link.variable(unit.module, name)?)));
    let grouped = |(in_kernel, variable): (bool, Declared<'a>)| {
        let group = match (variable.declaration.linkage, link.symbols.shared_offset(&variable.declaration.name)) {
            (Linkage::Extern, _) => Group::Dynamic,
            (_, Some(offset)) => Group::Given(offset),
            (Linkage::Internal, _) if in_kernel => Group::KernelsOwn,
            (Linkage::Internal, _) => Group::Other,
            _ => Group::Exported,
        };
        (group, variable)
    };
    inside
        .chain(outside)
        .filter(|(_, variable)| variable.declaration.space == StateSpace::Shared)
        .map(grouped)
        .collect()
}

impl SharedLayout {
    /// `None` if the variables do not fit in a shared address.
    pub(super) fn new(link: &Link) -> Option<Self> {
        let in_range = |end: u64| u32::try_from(end).ok().filter(|end| end >> CLUSTER_RANK_SHIFT == 0);
        let used = link.units.iter().flat_map(|unit| used_by(link, unit));
        let variables: BTreeMap<_, _> = used.map(|(group, found)| ((group, key(found)), found.declaration)).collect();
        let (mut offsets, mut dynamic, mut dynamic_align) = (BTreeMap::new(), Vec::new(), 1);
        let mut end = u64::from(link.symbols.reserved_shared());
        for ((group, key), variable) in variables {
            let offset = match group {
                Group::Given(offset) => offset.into(),
                Group::Dynamic => {
                    dynamic_align = variable.align().max(DYNAMIC_ALIGNMENT).max(dynamic_align);
                    dynamic.push(key);
                    continue;
                }
                _ => end.next_multiple_of(variable.align()),
            };
            end = in_range(end.max(offset + variable.size()))?.into();
            offsets.insert(key, offset as u32);
        }
        let given = link.symbols.dynamic_shared_start().map_or(0, u64::from);
        let dynamic_start = in_range(if given >= end { given } else { end.next_multiple_of(dynamic_align) })?;
        offsets.extend(dynamic.into_iter().map(|key| (key, dynamic_start)));
        Some(SharedLayout { offsets, dynamic_start })
    }

    pub(super) fn offset(&self, variable: Declared) -> Option<u32> {
        self.offsets.get(&key(variable)).copied()
    }
}
