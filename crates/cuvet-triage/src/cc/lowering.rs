//! A lower optimisation level for some kernels. ptxas has one level for a module, so each is assembled apart.

use cuvet_ptx::syntax::Item;
use cuvet_ptx::{Linkage, Module, StateSpace};

use crate::ptx::{keep_reachable, print};
use crate::{Assembler, Result};

pub(super) const LEVELS: [&str; 3] = ["-O2", "-O1", "-O0"];

#[derive(Clone, Debug)]
pub(super) struct Lowered {
    pub(super) kernel: String,
    pub(super) level: &'static str,
}

/// Whether the kernel can be assembled alone: it must share no variable with the rest, nor be relocatable.
pub(super) fn is_separable(assembler: &Assembler, module: &Module, kernel: &str) -> bool {
    let is_shared_state = |item: &Item<_, _>| matches!(item, Item::Variable(variable) if variable.space != StateSpace::Shared && variable.linkage != Linkage::Weak);
    !assembler.ptxas.is_relocatable()
        && module.tree().is_ok_and(|mut tree| {
            keep_reachable(&mut tree, kernel);
            !tree.iter().any(is_shared_state)
        })
}

pub(super) fn assemble(assembler: &Assembler, ptx: &str, lowered: &[Lowered]) -> Result<Vec<u8>> {
    let Some(lowest) = lowered.iter().map(|lowered| lowered.level).min() else {
        return Ok(assembler.assemble(ptx, &[])?);
    };
    let module = Module::parse(ptx)?;
    if module.kernels().len() == 1 || !lowered.iter().all(|one| is_separable(assembler, &module, &one.kernel)) {
        return Ok(assembler.assemble(ptx, &[lowest])?);
    }
    let (mut rest, mut parts) = (module.tree()?, Vec::new());
    for Lowered { kernel, level } in lowered {
        let mut alone = rest.clone();
        keep_reachable(&mut alone, kernel);
        for item in &mut alone {
            match item {
                Item::Function(callee, _) if !callee.is_kernel && callee.linkage != Linkage::Extern => {
                    callee.linkage = Linkage::Internal
                }
                Item::Variable(variable) if variable.linkage == Linkage::Visible => {
                    variable.linkage = Linkage::Internal
                }
                _ => {}
            }
        }
        parts.push(("cubin", assembler.assemble(&print(&alone), &["--compile-only", level])?));
        rest.retain(|item| !matches!(item, Item::Function(signature, _) if signature.name == *kernel));
    }
    parts.push(("cubin", assembler.assemble(&print(&rest), &["--compile-only"])?));
    Ok(assembler.ptxas.link(&parts, assembler.arch)?)
}
