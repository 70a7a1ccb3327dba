//! Reads types from the DWARF of an object file or of PTX.

use gimli::{AttributeValue, Dwarf, EndianSlice, LittleEndian, Reader, ReaderOffset, RelocateReader, UnitRef};
use object::{Object, ObjectSection};

use super::{Member, Named, Signature, Type, TypeId, Types};
use crate::{Undescribed, undescribed};

#[derive(Clone, Copy, Debug)]
pub(super) struct Relocations<'a>(&'a object::read::RelocationMap);

impl gimli::Relocate for Relocations<'_> {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(self.0.relocate(offset as u64, value))
    }

    fn relocate_offset(&self, offset: usize, value: usize) -> gimli::Result<usize> {
        Ok(self.0.relocate(offset as u64, value as u64) as usize)
    }
}

/// Those of another kind give the addresses of `thread_local` variables, which no type depends on.
fn relocations(file: &object::File, section: &object::Section) -> object::read::RelocationMap {
    let mut map = object::read::RelocationMap::default();
    section.relocations().for_each(|(offset, relocation)| _ = map.add(file, offset, relocation));
    map
}

/// What an entry's children are added to.
#[derive(Clone, Copy)]
enum Parent {
    Scope,
    Type(TypeId),
    Function(usize),
    Other,
}

type Entry<R> = gimli::DebuggingInformationEntry<R>;

pub(super) type ObjectReader<'a> = RelocateReader<EndianSlice<'a, LittleEndian>, Relocations<'a>>;

pub(super) fn with_dwarf<T>(
    object: &[u8],
    read: impl FnOnce(&Dwarf<ObjectReader>) -> gimli::Result<T>,
) -> Result<T, Undescribed> {
    let file = object::File::parse(object).map_err(undescribed)?;
    let load = |id: gimli::SectionId| match file.section_by_name(id.name()) {
        Some(section) => Ok::<_, object::Error>((section.data()?, relocations(&file, &section))),
        None => Ok(Default::default()),
    };
    let sections = gimli::DwarfSections::load(load).map_err(undescribed)?;
    let dwarf =
        sections.borrow(|(data, map)| RelocateReader::new(EndianSlice::new(data, LittleEndian), Relocations(map)));
    read(&dwarf).map_err(undescribed)
}

/// `read` also gets the names for which the addresses stand.
pub(super) fn with_dwarf_of_ptx<T>(
    ptx: &cuvet_ptx::Module,
    read: impl FnOnce(&Dwarf<EndianSlice<LittleEndian>>, &[&str]) -> gimli::Result<T>,
) -> Result<T, Undescribed> {
    let (info, names) = ptx.section("debug_info").map_err(undescribed)?;
    let (abbreviations, _) = ptx.section("debug_abbrev").map_err(undescribed)?;
    let dwarf = Dwarf {
        debug_info: gimli::DebugInfo::new(&info, LittleEndian),
        debug_abbrev: gimli::DebugAbbrev::new(&abbreviations, LittleEndian),
        ..Dwarf::default()
    };
    read(&dwarf, &names).map_err(undescribed)
}

/// Visits each entry in order, with what `visit` gave for its parent.
pub(super) fn walk<R: Reader<Offset = usize>, P: Copy>(
    dwarf: &Dwarf<R>,
    root: P,
    mut visit: impl FnMut(Fields<R>, P) -> P,
) -> gimli::Result<()> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        // Built by hand, since PTX leaves its line table to ptxas.
        let unit = gimli::Unit {
            abbreviations: dwarf.abbreviations(&header)?,
            str_offsets_base: gimli::DebugStrOffsetsBase(2 * header.format().word_size() as usize),
            header,
            name: None,
            comp_dir: None,
            low_pc: 0,
            addr_base: gimli::DebugAddrBase(0),
            loclists_base: gimli::DebugLocListsBase(0),
            rnglists_base: gimli::DebugRngListsBase(0),
            line_program: None,
            dwo_id: None,
        };
        let (unit, mut parents) = (unit.unit_ref(dwarf), Vec::new());
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            parents.truncate(entry.depth().max(0) as usize);
            parents.push(visit(Fields { unit, entry }, parents.last().copied().unwrap_or(root)));
        }
    }
    Ok(())
}

impl Types {
    pub fn of_object(bytes: &[u8]) -> Result<Types, Undescribed> {
        #[expect(clippy::redundant_closure, reason = "the function alone is not generic over the lifetime")]
        with_dwarf(bytes, |dwarf| Types::read(dwarf))
    }

    pub fn of_ptx(ptx: &cuvet_ptx::Module) -> Result<Types, Undescribed> {
        let types = with_dwarf_of_ptx(ptx, |dwarf, _| Types::read(dwarf))?;
        let file = |&(number, _): &(u64, String)| Some((number, ptx.file(number.try_into().ok()?)?.clone()));
        Ok(Types { files: types.declared.iter().filter_map(file).collect(), ..types })
    }

    pub(super) fn read<R: Reader<Offset = usize>>(dwarf: &Dwarf<R>) -> gimli::Result<Types> {
        let mut types = Types::default();
        walk(dwarf, Parent::Other, |entry, parent| types.add(entry, parent))?;
        Ok(types)
    }

    fn add<R: Reader<Offset = usize>>(&mut self, entry: Fields<R>, parent: Parent) -> Parent {
        let (id, of, size) = (entry.id(), entry.reference(gimli::DW_AT_type), entry.number(gimli::DW_AT_byte_size));
        let size = size.map(|bytes| bytes.saturating_mul(8));
        let linkage_name = entry.text(gimli::DW_AT_linkage_name).or(entry.text(gimli::DW_AT_MIPS_linkage_name));
        if entry.entry.tag() == gimli::DW_TAG_subprogram {
            self.declared.extend(entry.file().zip(linkage_name.clone()));
        }
        let new = match (entry.entry.tag(), parent) {
            (gimli::DW_TAG_compile_unit | gimli::DW_TAG_namespace, _) => return Parent::Scope,
            (gimli::DW_TAG_GNU_formal_parameter_pack, _) => return parent,
            (gimli::DW_TAG_subprogram, Parent::Scope) => {
                // A function in a namespace is defined apart from its declaration, which lacks the qualifiers.
                let declaration = entry.reference(gimli::DW_AT_specification);
                if let Some(index) =
                    declaration.and_then(|id| self.functions.binary_search_by_key(&id, |one| one.id).ok())
                {
                    self.functions[index].parameters.clear();
                    return Parent::Function(index);
                }
                let mut name = entry.text(gimli::DW_AT_name).unwrap_or_default();
                name.truncate(name.find('<').unwrap_or(name.len()));
                self.functions.push(Signature { id, name, linkage_name, parameters: Vec::new() });
                return Parent::Function(self.functions.len() - 1);
            }
            (gimli::DW_TAG_formal_parameter, Parent::Function(index)) => {
                self.functions[index].parameters.extend(entry.named());
                None
            }
            (gimli::DW_TAG_variable, Parent::Scope) => {
                self.variables.extend(entry.named());
                None
            }
            (gimli::DW_TAG_member | gimli::DW_TAG_inheritance | gimli::DW_TAG_subrange_type, Parent::Type(whole)) => {
                match self.types.get_mut(&whole) {
                    Some(Type::Record { members, .. }) => members.extend(entry.member()),
                    Some(Type::Array { count, .. }) => *count = count.saturating_mul(entry.count()),
                    _ => {}
                }
                None
            }
            (gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type, _) => size.map(Type::Scalar),
            (gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type, _) => {
                Some(Type::Pointer(of))
            }
            (gimli::DW_TAG_typedef | gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type, _) => of.map(Type::Alias),
            (gimli::DW_TAG_restrict_type, _) => of.map(Type::Restrict),
            (gimli::DW_TAG_array_type, _) => of.map(|element| Type::Array { element, count: 1 }),
            (gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type, _) => {
                let name = entry.text(gimli::DW_AT_name).unwrap_or_default();
                size.map(|size| Type::Record { name, size, members: Vec::new() })
            }
            _ => None,
        };
        new.map_or(Parent::Other, |new| {
            self.types.insert(id, new);
            Parent::Type(id)
        })
    }
}

pub(super) struct Fields<'a, R: Reader> {
    pub(super) unit: UnitRef<'a, R>,
    pub(super) entry: &'a Entry<R>,
}

impl<R: Reader<Offset = usize>> Fields<'_, R> {
    fn in_section(&self, offset: gimli::UnitOffset) -> TypeId {
        offset.to_unit_section_offset(&self.unit.header).0.into_u64() as TypeId
    }

    pub(super) fn id(&self) -> TypeId {
        self.in_section(self.entry.offset())
    }

    pub(super) fn reference(&self, name: gimli::DwAt) -> Option<TypeId> {
        match self.entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Some(self.in_section(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        }
    }

    pub(super) fn number(&self, name: gimli::DwAt) -> Option<u64> {
        let value = self.entry.attr_value(name)?;
        value.udata_value().or(value.sdata_value().map(|signed| signed as u64))
    }

    pub(super) fn text(&self, name: gimli::DwAt) -> Option<String> {
        Some(self.unit.attr_string(self.entry.attr_value(name)?).ok()?.to_string_lossy().ok()?.into_owned())
    }

    pub(super) fn file(&self) -> Option<u64> {
        match self.entry.attr_value(gimli::DW_AT_decl_file)? {
            AttributeValue::FileIndex(number) => Some(number),
            other => other.udata_value(),
        }
    }

    fn named(&self) -> Option<Named> {
        Some(Named { name: self.text(gimli::DW_AT_name).unwrap_or_default(), of: self.reference(gimli::DW_AT_type)? })
    }

    fn count(&self) -> u64 {
        let from_bound = || self.number(gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1));
        self.number(gimli::DW_AT_count).or_else(from_bound).unwrap_or(0)
    }

    /// `None` for a static member and a virtual base.
    fn member(&self) -> Option<Member> {
        if self.entry.has_attr(gimli::DW_AT_declaration) || self.entry.has_attr(gimli::DW_AT_external) {
            return None;
        }
        let bytes = match self.entry.attr_value(gimli::DW_AT_data_member_location) {
            None => 0,
            Some(AttributeValue::Exprloc(expression)) => {
                match expression.operations(self.unit.encoding()).next().ok()?? {
                    gimli::Operation::PlusConstant { value } => value,
                    _ => return None,
                }
            }
            Some(number) => number.udata_value()?,
        };
        let width = self.number(gimli::DW_AT_bit_size);
        // Old DWARF counts a bit-field's place down from the top of its storage.
        let from_top = || {
            let storage = self.number(gimli::DW_AT_byte_size)?.wrapping_mul(8);
            Some(storage.wrapping_sub(self.number(gimli::DW_AT_bit_offset)?).wrapping_sub(width?))
        };
        let within = self.number(gimli::DW_AT_data_bit_offset).or_else(from_top).unwrap_or(0);
        let Named { mut name, of } = self.named()?;
        if name.starts_with("__b_") || ["this", "__this"].contains(&&*name) {
            name.clear();
        }
        Some(Member { name, of, offset: bytes.wrapping_mul(8).wrapping_add(within), width })
    }
}
