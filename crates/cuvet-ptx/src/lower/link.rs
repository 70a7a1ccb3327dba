//! Finds what a kernel reaches, and binds names across modules.

use std::ops::Range;

use cuvet_ir::{FunctionId, is_device_runtime};
use rustc_hash::FxHashMap;

use super::shared::SharedLayout;
use super::{LowerError, Symbols};
use crate::syntax::{Declaration, Instruction, Linkage, Operand, Signature, StateSpace, Statement, StatementKind};
use crate::{Function, Module};

/// A gap shorter than this between two variables is taken for alignment.
const PADDING: u64 = 16;

/// A function that the kernel reaches. One that no module defines has no statements.
pub(super) struct Unit<'a> {
    pub(super) module: usize,
    pub(super) signature: &'a Signature,
    pub(super) statements: Option<Vec<Statement<'a>>>,
}

/// A variable's declaration, and where that stands.
#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    pub(super) declaration: &'a Declaration,
    pub(super) module: usize,
    pub(super) line: u32,
}

pub(super) struct Link<'a> {
    pub(super) modules: &'a [&'a Module],
    pub(super) symbols: &'a dyn Symbols,
    /// By function number; the kernel comes first.
    pub(super) units: Vec<Unit<'a>>,
    pub(super) indirect_targets: Vec<FunctionId>,
    pub(super) shared: SharedLayout,
    ids: FxHashMap<(usize, &'a str), FunctionId>,
}

/// The name of the function or register that a call goes to.
fn callee_name<'a>(call: &Instruction<'a>) -> Option<&'a str> {
    call.operands.iter().find_map(|operand| if let Operand::Name(name) = *operand { Some(name) } else { None })
}

impl<'a> Link<'a> {
    pub(super) fn new(modules: &'a [&'a Module], kernel: &str, symbols: &'a dyn Symbols) -> Result<Self, LowerError> {
        let mut link = Link {
            modules,
            symbols,
            units: Vec::new(),
            indirect_targets: Vec::new(),
            shared: SharedLayout::default(),
            ids: FxHashMap::default(),
        };
        let mut named =
            modules.iter().enumerate().filter_map(|(index, module)| Some((index, module.function(kernel)?)));
        let entry = named.find(|(_, function)| function.is_defined() && function.signature.is_kernel);
        link.add(entry.ok_or_else(|| LowerError::NoSuchKernel(kernel.into()))?)?;

        let (mut next, mut calls_indirectly) = (0, false);
        while let Some(unit) = link.units.get(next) {
            let callees: Vec<_> = unit
                .instructions()
                .filter(|instruction| instruction.opcode == "call")
                .map(|call| link.function(unit.module, callee_name(call)?))
                .collect();
            for callee in callees {
                match callee {
                    Some(callee) if callee.1.is_defined() && !callee.1.signature.is_kernel => drop(link.add(callee)?),
                    None if !std::mem::replace(&mut calls_indirectly, true) => link.add_indirect_targets()?,
                    _ => {}
                }
            }
            next += 1;
        }
        let too_large = || LowerError::TooLarge { function: kernel.into(), memory: "shared" };
        link.shared = SharedLayout::new(&link).ok_or_else(too_large)?;
        Ok(link)
    }

    fn add(&mut self, (module, function): (usize, Function<'a>)) -> Result<FunctionId, LowerError> {
        let (signature, fresh) = (function.signature, FunctionId(self.units.len() as u32));
        let id = *self.ids.entry((module, &signature.name)).or_insert(fresh);
        if id == fresh {
            let statements = function.statements().map_err(|error| LowerError::Syntax { module, error })?;
            self.units.push(Unit { module, signature, statements: function.is_defined().then_some(statements) });
        }
        Ok(id)
    }

    /// A pointer can come from any kernel, by way of memory.
    fn add_indirect_targets(&mut self) -> Result<(), LowerError> {
        for (index, module) in self.modules.iter().enumerate() {
            for name in module.address_taken_functions() {
                let id = self.function(index, name).map(|function| self.add(function)).transpose()?;
                self.indirect_targets.extend(id);
            }
        }
        self.indirect_targets.sort_unstable_by_key(|id| id.0);
        self.indirect_targets.dedup();
        Ok(())
    }

    /// Of the definitions that other modules can see, the first strong one, or else the first.
    fn exported<T>(&self, definition: impl Fn(usize, &'a Module) -> Option<(Linkage, T)>) -> Option<T> {
        let all = self.modules.iter().enumerate().filter_map(|(index, module)| definition(index, module));
        let visible = all.filter(|(linkage, _)| !matches!(linkage, Linkage::Internal | Linkage::Extern));
        visible.min_by_key(|&(linkage, _)| linkage != Linkage::Visible).map(|(_, found)| found)
    }

    /// What `name` means in `module`: a definition if there is one, and the module that holds it.
    pub(super) fn function(&self, module: usize, name: &str) -> Option<(usize, Function<'a>)> {
        let own = self.modules[module].function(name)?;
        let definition = |index, module: &'a Module| {
            let function = module.function(name).filter(Function::is_defined)?;
            Some((function.signature.linkage, (index, function)))
        };
        // The device runtime is served by name, even where its own PTX is among the modules.
        let is_final = if own.is_defined() { own.signature.linkage != Linkage::Weak } else { is_device_runtime(name) };
        Some(if is_final { None } else { self.exported(definition) }.unwrap_or((module, own)))
    }

    pub(super) fn id_of(&self, module: usize, function: Function<'a>) -> Option<FunctionId> {
        self.ids.get(&(module, function.signature.name.as_str())).copied()
    }

    /// As [`Link::function`], for a variable outside all functions.
    pub(super) fn variable(&self, module: usize, name: &str) -> Option<Declared<'a>> {
        let declared_in = |module: usize| {
            self.modules[module].variable(name).map(|(declaration, line)| Declared { declaration, module, line })
        };
        let own = declared_in(module)?;
        let definition = |index, _| declared_in(index).map(|found| (found.declaration.linkage, found));
        Some(if own.declaration.linkage == Linkage::Internal { None } else { self.exported(definition) }.unwrap_or(own))
    }

    /// The addresses of the constant variables, with neighbours joined.
    pub(super) fn constants(&self) -> Vec<Range<u64>> {
        let ranges = self.modules.iter().enumerate().flat_map(|(index, module)| {
            module.variables().filter(|variable| variable.space == StateSpace::Constant).filter_map(move |variable| {
                self.symbols.variable(index, &variable.name).map(|start| start..start.saturating_add(variable.size()))
            })
        });
        let mut ranges: Vec<_> = ranges.collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let joins = next.start.saturating_sub(kept.end) < PADDING;
            kept.end = if joins { kept.end.max(next.end) } else { kept.end };
            joins
        });
        ranges
    }
}

impl<'a> Unit<'a> {
    pub(super) fn instructions(&self) -> impl Iterator<Item = &Instruction<'a>> {
        self.statements.iter().flatten().filter_map(|statement| match &statement.kind {
            StatementKind::Instruction(instruction) => Some(instruction),
            _ => None,
        })
    }
}
