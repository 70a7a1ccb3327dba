//! The one-definition rule: a kernel or a struct that several of a program's files define must be the same in each.
//!
//! Kernels are compared in unoptimised builds, and structs in the host's debug information.

use std::path::Path;

use cuvet_debuginfo::{Clash, Definitions, Namespaces, short_name};
use cuvet_ir::{Instr, Op, Program, SystemCall};
use cuvet_ptx::{Linkage, Symbols};
use cuvet_report::{Finding, Gap, LevelStatus, Location, Reason, Report, Rule};
use cuvet_toolchain::{Build, Compiler, Family, PtxBuild, ReferenceBuild};

use crate::variants::References;

/// Whether a multiply and an add are fused shows even in unoptimised code, and may differ from file to file.
const UNCONTRACTED: ReferenceBuild = ReferenceBuild(Compiler::Own, PtxBuild::UnoptimisedUncontracted);

struct File<'a> {
    source: &'a Path,
    definitions: Definitions,
}

struct Comparison<'a> {
    build: &'a Build,
    references: &'a References,
    libraries: &'a [Namespaces<'a>],
}

/// For a program that has been built.
pub(crate) fn compare_definitions(build: &Build, references: &References, libraries: &[Namespaces]) -> Report {
    let (comparison, mut report, mut files) =
        (Comparison { build, references, libraries }, Report::default(), Vec::new());
    for source in build.sources().iter().filter(|_| build.sources().len() > 1) {
        match definitions_of(build, source) {
            Ok(definitions) => files.push(File { source, definitions }),
            Err(why) => {
                report.push_gap(Gap::new(Reason::Unavailable, format!("the types of {}", source.display()), why))
            }
        }
    }
    let mut reported = Vec::new();
    for (index, second) in files.iter().enumerate() {
        for pair in files[..index].iter().map(|first| [first, second]) {
            for (name, finding) in comparison.structs(pair).chain(comparison.kernels(pair)) {
                if !reported.contains(&name) {
                    reported.push(name);
                    report.levels.source = LevelStatus::Fails;
                    report.push(Rule::DefinitionsDiffer.advise(finding));
                }
            }
        }
    }
    report
}

fn definitions_of(build: &Build, source: &Path) -> Result<Definitions, String> {
    let object = build.object_file(source).map_err(|error| error.to_string())?;
    Definitions::of_object(&std::fs::read(object).map_err(|error| error.to_string())?)
        .map_err(|error| error.to_string())
}

impl Comparison<'_> {
    fn structs(&self, files: [&File; 2]) -> impl Iterator<Item = (String, Finding)> {
        let is_librarys = |name: &str| {
            let mut paths =
                self.libraries.iter().filter(|library| !library.in_toolchain).flat_map(|library| library.paths);
            paths.any(|path| name.strip_prefix(path).is_some_and(|rest| rest.starts_with("::")))
        };
        let clashes = files[0].definitions.clashes_with(&files[1].definitions).into_iter();
        clashes.filter(move |clash| !is_librarys(&clash.name)).map(move |Clash { name, places, layouts }| {
            let places = places.map(|(file, line)| Some(Location::new(file, line)));
            let finding = finding(&format!("`{name}` has two layouts"), files, places, layouts);
            (name, finding)
        })
    }

    /// A source level that cannot be built is reported with the kernels that are launched.
    fn kernels(&self, files: [&File; 2]) -> Vec<(String, Finding)> {
        let is_cuda = |file: &&File| self.build.device_sources().any(|source| source == file.source);
        let module = |file: &File, build| self.references.ptx(file.source, build).ok();
        let Some(first) = files.iter().all(is_cuda).then(|| module(files[0], ReferenceBuild::SOURCE)).flatten() else {
            return Vec::new();
        };
        let is_shared = |file: &File, name: &str| {
            let linkage =
                module(file, ReferenceBuild::SOURCE).and_then(|ptx| Some(ptx.function(name)?.signature.linkage));
            match self.build.toolchain().family() {
                Family::Nvcc => linkage == Some(Linkage::Weak),
                Family::Clang => linkage.is_some() && file.definitions.shares_stub_of(name),
            }
        };
        let difference = |name: &str, build| {
            let [a, b] = files.map(|file| cuvet_ptx::lower(&[&*module(file, build)?], name, &Anywhere).ok());
            first_difference([&a?, &b?])
        };
        let clash = |name: &String| {
            let places = difference(name, ReferenceBuild::SOURCE).and_then(|_| difference(name, UNCONTRACTED))?;
            let labels = ["this is one body", "this is another"].map(String::from);
            Some((
                name.clone(),
                finding(&format!("the kernel `{}` has two bodies", short_name(name)), files, places, labels),
            ))
        };
        let names = first.kernels().iter().map(|kernel| &kernel.name);
        let names = names
            .filter(|name| !self.libraries.iter().any(|library| !library.in_toolchain && library.hold(name, true)));
        names.filter(|name| files.iter().all(|file| is_shared(file, name))).filter_map(clash).collect()
    }
}

fn finding(what: &str, files: [&File; 2], places: [Option<Location>; 2], labels: [String; 2]) -> Finding {
    let [first, second] = files.map(|file| file.source.display());
    let finding = Rule::DefinitionsDiffer.error(format!("{what}, in {first} and in {second}"));
    files.iter().zip(places).zip(labels).fold(finding, |finding, ((file, place), label)| {
        finding.at(place.map(|place| place.with_label(format!("for {}, {label}", file.source.display()))))
    })
}

/// The line in each at which they part, if they do. An assertion that one of them lacks changes no result.
fn first_difference(programs: [&Program; 2]) -> Option<[Option<Location>; 2]> {
    let asserts = programs.map(|program| program.uses(|op| matches!(op, Op::System(SystemCall::AssertFail))));
    let [a, b] = programs.map(instructions);
    let index = (0..a.len().max(b.len())).find(|&at| a.get(at).map(|one| one.0) != b.get(at).map(|one| one.0));
    let is_resized = programs[0].static_shared_end != programs[1].static_shared_end;
    let index = index.or(is_resized.then_some(0)).filter(|_| asserts[0] == asserts[1])?;
    Some([a, b].map(|code| {
        let (before, after) = code.split_at(index.min(code.len()));
        let line = after.iter().chain(before.iter().rev()).find_map(|one| one.1.filter(|line| line.line > 0))?;
        Some(Location::new(&*line.file, line.line).with_column(line.column))
    }))
}

fn instructions(program: &Program) -> Vec<(&Instr, Option<&cuvet_ir::SourceLine>)> {
    let functions = program.functions.iter();
    functions
        .flat_map(|function| function.code.iter().map(|instr| (instr, function.origin_of(instr).source.as_deref())))
        .collect()
}

/// Each file has its own copy of a static variable or function, so their addresses say nothing.
struct Anywhere;

impl Symbols for Anywhere {
    fn variable(&self, _: usize, _: &str) -> Option<u64> {
        Some(cuvet_ir::address_map::DEVICE.start)
    }

    fn function_pointer(&self, _: &str) -> Option<u64> {
        Some(1)
    }
}
