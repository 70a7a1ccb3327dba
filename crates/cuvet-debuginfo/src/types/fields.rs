//! A type as a flat list of its scalars, in which two compilers' views of it can be paired.

use rustc_hash::FxHashMap;

use super::{Type, TypeId, Types};

/// Limits on a type's nesting and on its fields, far above what a launch can pass by value.
pub(super) const DEEPEST: usize = 200;
const MAX_FIELDS: usize = 1 << 15;

/// A scalar, or an array of scalars. Everything is counted in bits.
#[derive(Clone, Debug)]
pub(super) struct Field {
    /// Such as `shape.sides[1].length`.
    pub(super) path: String,
    pub(super) offset: u64,
    /// Of one scalar.
    pub(super) width: u64,
    pub(super) count: u64,
    pub(super) pointee: Option<TypeId>,
}

impl Field {
    pub(super) fn end(&self) -> u64 {
        self.offset.saturating_add(self.width.saturating_mul(self.count))
    }
}

#[derive(Default)]
pub(super) struct Flat {
    /// That of the record, or of the array's element.
    pub(super) name: String,
    pub(super) size: u64,
    /// In order of offset.
    pub(super) fields: Vec<Field>,
    pub(super) is_record: bool,
    pub(super) has_closure: bool,
    /// False if the debug information leaves a part out, or a limit was met.
    pub(super) is_whole: bool,
}

impl Types {
    pub(super) fn flatten(&self, id: TypeId) -> Flat {
        let mut flat = Flat { is_whole: true, ..Flat::default() };
        let whole = Field { path: String::new(), offset: 0, width: 0, count: 1, pointee: None };
        flat.size = self.add_fields(id, whole, 0, &mut flat);
        flat.fields.sort_by_key(|field| field.offset);
        flat
    }

    /// The type itself, unless it is an array.
    pub(super) fn element_of(&self, id: TypeId) -> TypeId {
        let inner =
            |&id: &TypeId| if let Type::Array { element, .. } = self.resolve(id)? { Some(*element) } else { None };
        std::iter::successors(Some(id), inner).take(DEEPEST).last().unwrap_or(id)
    }

    /// Gives the type's size. `at.width` is that of a bit-field, or 0.
    fn add_fields(&self, id: TypeId, at: Field, depth: usize, flat: &mut Flat) -> u64 {
        let mut add = |width: u64, pointee| {
            flat.fields.push(Field { width: if at.width == 0 { width } else { at.width }, pointee, ..at.clone() });
            width
        };
        match self.resolve(id).filter(|_| depth < DEEPEST) {
            Some(&Type::Scalar(width)) => add(width, None),
            Some(&Type::Pointer(pointee)) => add(64, pointee),
            Some(&Type::Array { element, count }) if matches!(self.resolve(element), Some(Type::Scalar(_))) => {
                self.add_fields(element, Field { count, ..at }, depth + 1, flat).saturating_mul(count)
            }
            Some(&Type::Array { element, count }) => {
                let mut stride = 0;
                for index in 0..count.min(MAX_FIELDS as u64) {
                    if flat.fields.len() > MAX_FIELDS || index > 0 && flat.fields.is_empty() {
                        break;
                    }
                    let offset = at.offset.saturating_add(index.saturating_mul(stride));
                    let item = Field { path: format!("{}[{index}]", at.path), offset, ..at.clone() };
                    stride = self.add_fields(element, item, depth + 1, flat);
                }
                flat.is_whole &= flat.fields.len() <= MAX_FIELDS;
                stride.saturating_mul(count)
            }
            Some(Type::Record { name, size, members }) if flat.fields.len() <= MAX_FIELDS => {
                if !std::mem::replace(&mut flat.is_record, true) {
                    flat.name.clone_from(name);
                }
                // nvcc names a closure's type by its mangling.
                flat.has_closure |= name.starts_with("_ZZ") && name.contains("Ul");
                for member in members {
                    let dot = if at.path.is_empty() || member.name.is_empty() { "" } else { "." };
                    let (path, offset) =
                        (format!("{}{dot}{}", at.path, member.name), at.offset.saturating_add(member.offset));
                    let inner = Field { path, offset, width: member.width.unwrap_or(0), count: 1, pointee: None };
                    self.add_fields(member.of, inner, depth + 1, flat);
                }
                *size
            }
            _ => {
                flat.is_whole = false;
                0
            }
        }
    }
}

impl Flat {
    /// Each field with its namesake in `other`. Several of one name, as a tuple has, are paired in order.
    pub(super) fn pair_with<'a>(&'a self, other: &'a Flat) -> impl Iterator<Item = (&'a Field, Option<&'a Field>)> {
        let mut by_path: FxHashMap<&str, Vec<&Field>> = FxHashMap::default();
        other.fields.iter().rev().for_each(|field| by_path.entry(&field.path).or_default().push(field));
        self.fields.iter().map(move |field| (field, by_path.get_mut(&*field.path).and_then(Vec::pop)))
    }

    /// Whether they have the same scalars, wherever they put them.
    pub(super) fn has_same_fields(&self, other: &Flat) -> bool {
        let is_same = |(ours, theirs): (&Field, Option<&Field>)| {
            theirs.is_some_and(|theirs| (ours.width, ours.count) == (theirs.width, theirs.count))
        };
        self.fields.len() == other.fields.len() && self.pair_with(other).all(is_same)
    }

    /// The fields that `other` has in another place, or that lie past its end.
    pub(super) fn moved_from<'a>(&'a self, other: &'a Flat) -> impl Iterator<Item = (&'a Field, Option<&'a Field>)> {
        self.pair_with(other).filter(|(ours, theirs)| match theirs {
            Some(theirs) => (ours.offset, ours.width) != (theirs.offset, theirs.width),
            None => ours.end() > other.size,
        })
    }

    pub(super) fn agrees_with(&self, other: &Flat) -> bool {
        self.size == other.size && self.moved_from(other).next().is_none()
    }
}
