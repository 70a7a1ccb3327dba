//! The structs of one object file that other files may share, and those that two files lay out differently.
//!
//! Files often give one name to unrelated structs, with no harm. So two definitions are held to be of one type only if
//! they stand on the same line of one header, or if a symbol that both files use leads to them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gimli::{Dwarf, Reader, UnitRef};
use object::{Object, ObjectSymbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dwarf::{Fields, ObjectReader, with_dwarf};
use super::{STUB, Type, TypeId, Types};
use crate::{Undescribed, is_in_toolchain, portable_name, undescribed};

/// A file and a line.
type Place = (PathBuf, u32);

#[derive(Default)]
pub struct Definitions {
    types: Types,
    /// By qualified name, those that are neither private to the file nor the toolchain's.
    records: BTreeMap<String, (TypeId, Place)>,
    /// The types in each function's or variable's declaration.
    signatures: Vec<(String, Vec<TypeId>)>,
    /// The external symbols that it defines or uses.
    symbols: FxHashSet<String>,
}

/// One struct with two layouts.
pub struct Clash {
    /// With its scopes.
    pub name: String,
    pub places: [Place; 2],
    /// Such as "`bias` is at byte 12", for each file.
    pub layouts: [String; 2],
}

/// What an entry is to its children.
#[derive(Clone)]
enum Scope {
    /// With the prefix of their names.
    Named(String),
    /// An index into the signatures.
    Function(usize),
    Private,
}

impl Definitions {
    pub fn of_object(bytes: &[u8]) -> Result<Self, Undescribed> {
        let file = object::File::parse(bytes).map_err(undescribed)?;
        let external = file.symbols().filter(|symbol| symbol.is_global());
        let symbols = external.filter_map(|symbol| symbol.name().ok().map(String::from)).collect();
        with_dwarf(bytes, |dwarf| Self { types: Types::read(dwarf)?, symbols, ..Self::default() }.read(dwarf))
    }

    fn read(mut self, dwarf: &Dwarf<ObjectReader>) -> gimli::Result<Self> {
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            let (unit, mut scopes) = (unit.unit_ref(dwarf), Vec::new());
            let (files, mut entries) = (own_files(unit)?, unit.entries());
            while let Some(entry) = entries.next_dfs()? {
                scopes.truncate(entry.depth().max(0) as usize);
                let scope = self.add(&Fields { unit, entry }, scopes.last().unwrap_or(&Scope::Private), &files);
                scopes.push(scope);
            }
        }
        Ok(self)
    }

    fn add(&mut self, entry: &Fields<ObjectReader>, scope: &Scope, files: &FxHashMap<u64, PathBuf>) -> Scope {
        let (name, of) = (|| entry.text(gimli::DW_AT_name), entry.reference(gimli::DW_AT_type));
        let place = || Some((files.get(&entry.file()?)?.clone(), entry.number(gimli::DW_AT_decl_line)? as u32));
        match (entry.entry.tag(), scope) {
            (gimli::DW_TAG_compile_unit, _) => return Scope::Named(String::new()),
            (gimli::DW_TAG_GNU_formal_parameter_pack, _) => return scope.clone(),
            (gimli::DW_TAG_formal_parameter, &Scope::Function(index)) => self.signatures[index].1.extend(of),
            (gimli::DW_TAG_subprogram | gimli::DW_TAG_variable | gimli::DW_TAG_member, Scope::Named(_)) => {
                let symbol = entry.text(gimli::DW_AT_linkage_name).or_else(name);
                if let Some(symbol) =
                    symbol.filter(|symbol| self.symbols.contains(symbol) && entry.entry.has_attr(gimli::DW_AT_external))
                {
                    self.signatures.push((symbol, Vec::from_iter(of)));
                    return Scope::Function(self.signatures.len() - 1);
                }
            }
            (gimli::DW_TAG_typedef, Scope::Named(prefix)) => {
                let is_unnamed = |id: &TypeId| matches!(self.types.types.get(id), Some(Type::Record { name, .. }) if name.is_empty());
                if let (Some(id), Some(name), Some(place)) = (of.filter(is_unnamed), name(), place()) {
                    self.records.insert(format!("{prefix}{name}"), (id, place));
                }
            }
            (
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type,
                Scope::Named(prefix),
            ) => {
                // A template's arguments may be private to the file.
                let is_private = |name: &String| ["(", "_GLOBAL__N", "<unnamed"].iter().any(|sign| name.contains(sign));
                let Some(name) = name().filter(|name| !is_private(name)) else { return Scope::Private };
                if let Some(place) = place().filter(|_| self.types.types.contains_key(&entry.id())) {
                    self.records.insert(format!("{prefix}{name}"), (entry.id(), place));
                }
                return Scope::Named(format!("{prefix}{name}::"));
            }
            _ => {}
        }
        Scope::Private
    }

    /// Whether clang has left it to the linker to choose one host side for this kernel among all files.
    pub fn shares_stub_of(&self, kernel: &str) -> bool {
        let (wanted, mut stubs) = (portable_name(kernel), self.symbols.iter().filter(|symbol| symbol.contains(STUB)));
        stubs.any(|stub| portable_name(stub).replace(STUB, "") == wanted)
    }

    pub fn clashes_with(&self, other: &Self) -> Vec<Clash> {
        let shared = [self.reached_from(&other.symbols), other.reached_from(&self.symbols)];
        let clash = |(name, (ours, here)): (&String, &(TypeId, Place))| {
            let (theirs, there) = other.records.get(name)?;
            // One template gives two layouts to two unrelated types of one name.
            let is_one_definition = here == there && !name.contains('<');
            if !is_one_definition && !shared[0].contains(ours) && !shared[1].contains(theirs) {
                return None;
            }
            let (ours, theirs) = (self.types.flatten(*ours), other.types.flatten(*theirs));
            let mut moved = ours.moved_from(&theirs).filter_map(|(ours, theirs)| Some([ours, theirs?]));
            let layouts = match moved.next().filter(|_| ours.is_whole && theirs.is_whole) {
                Some([a, b]) if a.offset == b.offset => {
                    [a, b].map(|one| format!("`{}` has {} bits", one.path, one.width))
                }
                Some([a, b]) if (a.offset | b.offset) % 8 == 0 => {
                    [a, b].map(|one| format!("`{}` is at byte {}", one.path, one.offset / 8))
                }
                Some(both) => both.map(|one| format!("`{}` is at bit {}", one.path, one.offset)),
                None if ours.size == theirs.size => return None,
                None => [ours.size, theirs.size].map(|size| format!("it has {} bytes", size / 8)),
            };
            Some(Clash { name: name.clone(), places: [here.clone(), there.clone()], layouts })
        };
        self.records.iter().filter_map(clash).collect()
    }

    /// The types that these symbols take, give or have, with their members and what they point to.
    fn reached_from(&self, symbols: &FxHashSet<String>) -> FxHashSet<TypeId> {
        let shared = self.signatures.iter().filter(|(symbol, _)| symbols.contains(symbol));
        let (mut due, mut reached): (Vec<TypeId>, _) =
            (shared.flat_map(|(_, types)| types.clone()).collect(), FxHashSet::default());
        while let Some(id) = due.pop() {
            match self.types.types.get(&id).filter(|_| reached.insert(id)) {
                Some(
                    &(Type::Pointer(Some(inner))
                    | Type::Alias(inner)
                    | Type::Restrict(inner)
                    | Type::Array { element: inner, .. }),
                ) => due.push(inner),
                Some(Type::Record { members, .. }) => due.extend(members.iter().map(|member| member.of)),
                _ => {}
            }
        }
        reached
    }
}

/// By number, those that are not the toolchain's.
fn own_files(unit: UnitRef<ObjectReader>) -> gimli::Result<FxHashMap<u64, PathBuf>> {
    let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else {
        return Ok(FxHashMap::default());
    };
    let path = |text: ObjectReader| Ok::<_, gimli::Error>(PathBuf::from(&*text.to_string_lossy()?));
    let mut files = FxHashMap::default();
    for (number, file) in
        (0..=header.file_names().len() as u64).filter_map(|number| Some((number, header.file(number)?)))
    {
        let folder = file.directory(header).map(|folder| unit.attr_string(folder)).transpose()?;
        let parts = unit.comp_dir.clone().into_iter().chain(folder).chain([unit.attr_string(file.path_name())?]);
        let whole: PathBuf = parts.map(path).collect::<Result<_, _>>()?;
        files.extend(whole.canonicalize().ok().filter(|whole| !is_in_toolchain(whole)).map(|whole| (number, whole)));
    }
    Ok(files)
}
