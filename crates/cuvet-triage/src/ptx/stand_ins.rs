//! Definitions for what a relocatable module only declares.

use cuvet_ptx::syntax::Item;
use cuvet_ptx::{Linkage, Module, SyntaxError};

use super::print;

/// A module with an empty function or a zeroed variable for each missing name.
pub(crate) fn stand_ins(ptx: &str, is_missing: impl Fn(&str) -> bool) -> Result<String, SyntaxError> {
    let module = Module::parse(ptx)?;
    let mut tree = module.tree()?;
    tree.retain_mut(|item| match item {
        Item::Function(signature, body) => {
            (signature.linkage, *body) = (Linkage::Visible, Some(Vec::new()));
            is_missing(&signature.name)
        }
        Item::Variable(variable) => {
            variable.linkage = Linkage::Visible;
            variable.dimensions.iter_mut().for_each(|length| *length = (*length).max(1));
            is_missing(&variable.name)
        }
        Item::Alias(..) | Item::File(..) | Item::Section(..) => false,
        Item::Target(names) => {
            names.retain(|name| name != "debug");
            true
        }
        _ => true,
    });
    Ok(print(&tree))
}
