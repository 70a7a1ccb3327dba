//! The descriptors of matrices and operations, each of which is a table of attributes.

use std::collections::BTreeMap;

use crate::call::type_numbered;
use crate::prelude::*;

functions! {
    Plain {
        "MatrixLayoutCreate" => |call| create(call, Kind::Layout, false),
        "MatrixLayoutInit_internal" => |call| create(call, Kind::Layout, true),
        "MatmulDescCreate" => |call| create(call, Kind::Matmul, false),
        "MatmulDescInit_internal" => |call| create(call, Kind::Matmul, true),
        "MatrixTransformDescCreate" => |call| create(call, Kind::Transform, false),
        "MatrixTransformDescInit_internal" => |call| create(call, Kind::Transform, true),
        "MatmulPreferenceCreate" => |call| create(call, Kind::Preference, false),
        "MatmulPreferenceInit_internal" => |call| create(call, Kind::Preference, true),
        "MatrixLayoutDestroy MatmulDescDestroy MatrixTransformDescDestroy MatmulPreferenceDestroy" => |call| {
            call.destroy::<Descriptor>()
        },
        "MatrixLayoutSetAttribute MatmulDescSetAttribute MatrixTransformDescSetAttribute
         MatmulPreferenceSetAttribute" => set_attribute,
        "MatrixLayoutGetAttribute MatmulDescGetAttribute MatrixTransformDescGetAttribute
         MatmulPreferenceGetAttribute" => get_attribute,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Layout,
    Matmul,
    Transform,
    Preference,
}

#[derive(Clone, Copy)]
pub(super) struct Attribute {
    number: u32,
    bytes: usize,
    default: i64,
}

/// Defines a module with a constant for each attribute, from its number, its size and its default.
macro_rules! attributes {
    ($module:ident { $($name:ident = $number:literal, $bytes:literal, $default:expr;)* }) => {
        pub(super) mod $module {
            use super::Attribute;

            $(pub(in crate::lt) const $name: Attribute = Attribute { number: $number, bytes: $bytes, default: $default };)*
            pub(super) const ALL: &[Attribute] = &[$($name),*];
        }
    };
}

attributes!(layout {
    TYPE = 0, 4, 0;
    ORDER = 1, 4, 0;
    ROWS = 2, 8, 0;
    COLUMNS = 3, 8, 0;
    LD = 4, 8, 0;
    BATCH_COUNT = 5, 4, 1;
    BATCH_STRIDE = 6, 8, 0;
    PLANE_OFFSET = 7, 8, 0;
    BATCH_MODE = 8, 4, 0;
});

attributes!(matmul {
    COMPUTE_TYPE = 0, 4, 0;
    SCALE_TYPE = 1, 4, 0;
    POINTER_MODE = 2, 4, 0;
    TRANSPOSE_A = 3, 4, 0;
    TRANSPOSE_B = 4, 4, 0;
    TRANSPOSE_C = 5, 4, 0;
    FILL_MODE = 6, 4, 2;
    EPILOGUE = 7, 4, 1;
    BIAS = 8, 8, 0;
    BIAS_STRIDE = 10, 8, 0;
    AUX = 11, 8, 0;
    AUX_LD = 12, 8, 0;
    AUX_STRIDE = 13, 8, 0;
    ALPHA_STRIDE = 14, 8, 0;
    SM_COUNT = 15, 4, 0;
    A_SCALE = 17, 8, 0;
    B_SCALE = 18, 8, 0;
    C_SCALE = 19, 8, 0;
    D_SCALE = 20, 8, 0;
    D_MAXIMUM = 21, 8, 0;
    AUX_TYPE = 22, 4, -1;
    AUX_SCALE = 23, 8, 0;
    AUX_MAXIMUM = 24, 8, 0;
    FAST_ACCUMULATION = 25, 1, 0;
    BIAS_TYPE = 26, 4, -1;
    A_SCALE_MODE = 31, 4, 0;
    B_SCALE_MODE = 32, 4, 0;
    C_SCALE_MODE = 33, 4, 0;
    D_SCALE_MODE = 34, 4, 0;
    AUX_SCALE_MODE = 35, 4, 0;
});

attributes!(transform {
    SCALE_TYPE = 0, 4, 0;
    POINTER_MODE = 1, 4, 0;
    TRANSPOSE_A = 2, 4, 0;
    TRANSPOSE_B = 3, 4, 0;
});

attributes!(preference {
    SEARCH_MODE = 0, 4, 0;
    WORKSPACE_BYTES = 1, 8, 0;
    REDUCTION_SCHEMES = 3, 4, 7;
    A_ALIGNMENT = 5, 4, 256;
    B_ALIGNMENT = 6, 4, 256;
    C_ALIGNMENT = 7, 4, 256;
    D_ALIGNMENT = 8, 4, 256;
    MOST_WAVES = 9, 4, 0;
    IMPLEMENTATIONS = 12, 8, -1;
});

#[derive(Clone, PartialEq)]
pub(super) struct Descriptor {
    kind: Kind,
    values: BTreeMap<u32, i64>,
}

object!(Descriptor, "descriptor", InvalidValue);

impl Descriptor {
    pub(super) fn find(call: &Call, handle: u64, kind: Kind) -> Result<Self> {
        let found: Self = call.objects.get(handle)?;
        require!(found.kind == kind, InvalidValue, "a descriptor is of the wrong kind");
        Ok(found)
    }

    pub(super) fn get(&self, attribute: Attribute) -> i64 {
        self.values.get(&attribute.number).copied().unwrap_or(attribute.default)
    }

    /// `None` if it is null.
    pub(super) fn pointer(&self, attribute: Attribute) -> Option<u64> {
        Some(self.get(attribute) as u64).filter(|&pointer| pointer != 0)
    }

    pub(super) fn data_type(&self, attribute: Attribute) -> Result<Type> {
        type_numbered(self.get(attribute) as u32)
    }

    pub(super) fn transpose(&self, attribute: Attribute) -> Result<Transpose> {
        let code = self.get(attribute);
        require!((0..3).contains(&code), InvalidValue, "there is no operation {code}");
        Ok([Transpose::No, Transpose::Plain, Transpose::Conjugate][code as usize])
    }

    fn attribute(&self, number: u32) -> Result<Attribute> {
        /// No release of the library has had an attribute with a larger number.
        const LAST_NUMBER: u32 = 63;
        require!(number <= LAST_NUMBER, InvalidValue, "there is no attribute {number}");
        let all = [layout::ALL, matmul::ALL, transform::ALL, preference::ALL][self.kind as usize];
        all.iter()
            .copied()
            .find(|known| known.number == number)
            .ok_or_else(|| Error::Unserved(format!("attribute {number}")))
    }
}

/// The matrices that a layout describes, and how many there are.
pub(super) fn matrices(call: &Call, name: &'static str, pointer: u64, handle: u64) -> Result<(Batch, usize)> {
    let found = Descriptor::find(call, handle, Kind::Layout)?;
    let [rows, columns, ld, count] =
        [layout::ROWS, layout::COLUMNS, layout::LD, layout::BATCH_COUNT].map(|it| found.get(it));
    require!(rows.min(columns).min(count) >= 0, InvalidValue, "{name} has a negative size");
    let (make, least): (fn(_, _, _, _, _, _) -> _, _) = match found.get(layout::ORDER) {
        _ if found.get(layout::PLANE_OFFSET) != 0 => return Err(Error::Unserved("planar complex matrices".into())),
        0 => (Operand::matrix, rows),
        1 => (Operand::row_major, columns),
        _ => return Err(Error::Unserved("matrices in tiles of 32 columns".into())),
    };
    let first = make(name, found.data_type(layout::TYPE)?, pointer, rows as usize, columns as usize, ld);
    // An input may repeat one column.
    let fits = ld >= least || (ld == 0 && name != "D");
    require!(fits, InvalidValue, "the leading dimension of {name} is {ld}, and must be at least {least}");
    let stride = (found.get(layout::BATCH_MODE) == 0).then(|| found.get(layout::BATCH_STRIDE));
    Ok((Batch { first, stride }, count as usize))
}

/// With `is_in_place` the program has the storage, whose address is then the handle.
fn create(call: &mut Call, kind: Kind, is_in_place: bool) -> Result {
    let (to, _) = (call.word(), is_in_place.then(|| call.word()));
    let given: &[Attribute] = match kind {
        Kind::Layout => &[layout::TYPE, layout::ROWS, layout::COLUMNS, layout::LD],
        Kind::Matmul => &[matmul::COMPUTE_TYPE, matmul::SCALE_TYPE],
        Kind::Transform => &[transform::SCALE_TYPE],
        Kind::Preference => &[],
    };
    let values =
        given.iter().map(|attribute| (attribute.number, if attribute.bytes == 8 { call.long() } else { call.int() }));
    let descriptor = Descriptor { kind, values: values.collect() };
    require!(to != 0, InvalidValue, "the pointer for the descriptor is null");
    if is_in_place {
        call.objects.insert_as(|_| to, descriptor);
        return Ok(());
    }
    call.create(to, descriptor)
}

fn set_attribute(call: &mut Call) -> Result {
    let (handle, number, [from, size]) = (call.word(), call.code(), call.words());
    let bytes = call.objects.get::<Descriptor>(handle)?.attribute(number)?.bytes;
    require!(size == bytes as u64, InvalidValue, "the attribute has {bytes} bytes, and is given {size}");
    require!(from != 0, InvalidValue, "the pointer to the value is null");
    let mut value = [0; 8];
    value[8 - bytes..].copy_from_slice(&call.caller.read("the value", from, size)?);
    let value = i64::from_le_bytes(value) >> (64 - 8 * bytes);
    call.objects.update(handle, |descriptor: &mut Descriptor| {
        descriptor.values.insert(number, value);
        Ok(())
    })
}

fn get_attribute(call: &mut Call) -> Result {
    let descriptor = call.object::<Descriptor>()?;
    let attribute = descriptor.attribute(call.code())?;
    answer_attribute(call, &descriptor.get(attribute).to_le_bytes()[..attribute.bytes])
}

/// Takes a buffer, its size, and where to put the size of the value. With no room, only that size is asked for.
pub(super) fn answer_attribute(call: &mut Call, value: &[u8]) -> Result {
    let [to, room, written] = call.words();
    require!(room != 0 || written != 0, InvalidValue, "there is no room for the value, nor for its size");
    if room != 0 {
        require!(
            room == value.len() as u64,
            InvalidValue,
            "the attribute has {} bytes, and there is room for {room}",
            value.len()
        );
        call.write(to, value)?;
    }
    if written == 0 { Ok(()) } else { call.write(written, value.len().to_le_bytes()) }
}
