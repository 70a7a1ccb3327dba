//! Finds the files that a program's host code was compiled from, so that copies with line tables can be made.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuvet_debuginfo::LineLender;
use cuvet_toolchain::{CompileCommand, Memo, Project};
use object::elf::STV_DEFAULT;
use object::read::elf::ElfFile64;
use object::{Architecture, File, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, Symbol, SymbolKind};
use serde::{Deserialize, Serialize};

use crate::store::{Record, Store, hash};
use crate::{Builds, Candidate};

/// A linker may rewrite the whole instruction around a relocation.
const AROUND_RELOCATION: (u64, u64) = (4, 8);

/// What shows that a binary holds one output of a compiler: a function that no other file can define.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HostCode {
    /// Of that function's name and size.
    key: u64,
    /// Its bytes that a linker fills in.
    relocated: Vec<Range<u64>>,
    hash_of_rest: u64,
    /// The keys of all its functions. A linked output has others' too, and lists none.
    functions: Option<Vec<u64>>,
}

fn functions<'a>(file: &'a File) -> impl Iterator<Item = Symbol<'a, 'a>> {
    file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition() && symbol.size() > 0)
}

fn key_of(function: &Symbol) -> u64 {
    hash((function.name().unwrap_or_default(), function.size()))
}

fn hash_outside(file: &File, function: &Symbol, relocated: &[Range<u64>]) -> Option<u64> {
    let section = file.section_by_index(function.section_index()?).ok()?;
    let mut bytes = section.data_range(function.address(), function.size()).ok()??.to_vec();
    for range in relocated {
        bytes.get_mut(range.start as usize..range.end as usize)?.fill(0);
    }
    Some(hash(bytes))
}

impl HostCode {
    pub(crate) fn of(output: &[u8]) -> Option<Self> {
        let file = File::parse(output).ok().filter(|file| file.architecture() == Architecture::X86_64)?;
        let unique = functions(&file).filter(|function| function.is_global() && !function.is_weak());
        let function = unique.max_by_key(|function| (function.name() == Ok("main"), function.size()))?;
        let (is_object, size) = (file.kind() == ObjectKind::Relocatable, function.size());
        let section = file.section_by_index(function.section_index()?).ok()?;
        let offsets = section.relocations().filter_map(|(at, _)| at.checked_sub(function.address()));
        let around = |at: u64| at.saturating_sub(AROUND_RELOCATION.0)..size.min(at + AROUND_RELOCATION.1);
        let relocated: Vec<_> = offsets.filter(|&at| is_object && at < size).map(around).collect();
        Some(Self {
            key: key_of(&function),
            hash_of_rest: hash_outside(&file, &function, &relocated)?,
            relocated,
            functions: is_object.then(|| functions(&file).map(|function| key_of(&function)).collect()),
        })
    }

    pub(crate) fn key(&self) -> u64 {
        self.key
    }
}

/// Lends lines to a program that was built without `-g`. A file is compiled only when one of its lines is asked for.
pub struct HostLines {
    base: Arc<Project>,
    builds: Builds,
    records: Memo<PathBuf, Arc<[Record]>>,
    copies: Memo<CompileCommand, Option<PathBuf>>,
}

impl HostLines {
    pub fn new(base: Arc<Project>, builds: Builds) -> Self {
        Self { base, builds, records: Memo::default(), copies: Memo::default() }
    }

    fn records_in(&self, binary: &Path) -> Option<Arc<[Record]>> {
        let store = Store::of_host_code(self.base.home());
        let keys: HashSet<u64> = store.keys().collect();
        let bytes = std::fs::read(Some(binary).filter(|_| !keys.is_empty())?).ok()?;
        let file = File::parse(&bytes[..]).ok()?;
        let record_of = |function: Symbol| {
            let is_in = |code: &HostCode| hash_outside(&file, &function, &code.relocated) == Some(code.hash_of_rest);
            store
                .find(key_of(&function), binary)
                .into_iter()
                .find(|record| record.host_code.as_ref().is_some_and(is_in))
        };
        let mut records: Vec<_> =
            functions(&file).filter(|function| keys.contains(&key_of(function))).filter_map(record_of).collect();
        records.sort_by_key(|record| record.host_code.as_ref().map(|code| code.functions.is_none()));
        Some(records.into())
    }

    fn copy_of(&self, command: &CompileCommand) -> Option<PathBuf> {
        let home = self.base.home();
        let object = if command.is_cuda() {
            let project = self.builds.project(&self.base, &Candidate::recorded(command.clone())).ok()?;
            let source = project.device_sources().pop()?;
            project.build_of(&source).and_then(|build| build.object_file(&source))
        } else {
            command.host_object(home)
        };
        let object = object.ok()?;
        let bytes = std::fs::read(&object).ok()?;
        let file = ElfFile64::<LittleEndian>::parse(&bytes[..]).ok()?;
        let required =
            file.symbols().filter(|one| one.is_undefined() && one.elf_symbol().st_visibility() != STV_DEFAULT);
        home.link_alone(&object, &required.flat_map(|symbol| symbol.name()).collect::<Vec<_>>()).ok()
    }
}

impl LineLender for HostLines {
    fn find_copy(&self, binary: &Path, function: &str, size: u64, accepts: &mut dyn FnMut(&Path) -> bool) {
        let records = self.records.get(binary.into(), || self.records_in(binary).unwrap_or_default());
        let key = hash((function, size));
        let may_define = |code: &HostCode| code.functions.as_ref().is_none_or(|functions| functions.contains(&key));
        let records = records.iter().filter(|record| record.host_code.as_ref().is_some_and(may_define));
        let copy = |command: CompileCommand| self.copies.get(command.clone(), || self.copy_of(&command));
        records.flat_map(Record::commands).filter_map(copy).any(|copy| accepts(&copy));
    }
}
