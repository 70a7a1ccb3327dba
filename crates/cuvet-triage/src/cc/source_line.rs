//! The source line of a repaired instruction, from a build with line tables.

use std::path::PathBuf;

use cuvet_ptx::Module;
use cuvet_ptx::syntax::StatementKind;
use cuvet_report::Location;
use cuvet_toolchain::{Arch, Build, CompileCommand, Environment, PtxBuild, Toolchain};

/// `arguments` are nvcc's, and `ordinal` counts the instructions of `function` in `shipped`.
pub(super) fn find(
    toolchain: &Toolchain,
    arguments: &[String],
    arch: Arch,
    shipped: &Module,
    (function, ordinal): &(String, usize),
) -> Option<Location> {
    let own = instructions(shipped, function)?;
    if let Some(location) = own.get(*ordinal)?.1.clone() {
        return Some(location);
    }
    let (environment, compiler) = (Environment::default(), toolchain.compiler_path().into());
    let whole = CompileCommand { environment, file: PathBuf::new(), compiler, arguments: arguments.into() };
    whole.sources(&whole.flags().ok()?).into_iter().find_map(|file| {
        let request = CompileCommand { file, ..whole.clone() }.request(arch).ok()?;
        let ptx =
            Build::new(toolchain, &request).ok()?.ptx(request.sources.first()?, PtxBuild::ShippedWithLines).ok()?;
        let lined = instructions(&Module::parse(ptx.text).ok()?, function)?;
        let is_same = lined.iter().map(|(name, _)| name).eq(own.iter().map(|(name, _)| name));
        lined.into_iter().nth(*ordinal).filter(|_| is_same)?.1
    })
}

fn instructions(module: &Module, function: &str) -> Option<Vec<(String, Option<Location>)>> {
    let (mut all, mut location) = (Vec::new(), None);
    for statement in module.function(function)?.statements().ok()? {
        match statement.kind {
            StatementKind::Location(at) if at.position.line > 0 => {
                location = module.file(at.position.file).map(|file| Location::new(&**file, at.position.line));
            }
            StatementKind::Instruction(instruction) => all.push((instruction.full_name(), location.clone())),
            _ => {}
        }
    }
    Some(all)
}
