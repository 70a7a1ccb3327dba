//! The words for a tensor copy that a GPU refuses, and for a wait on an mbarrier that never ends.

use cuvet_ir::Space;
use cuvet_ir::address_map::CLUSTER_RANK_SHIFT;
use cuvet_ir::bulk::IllegalCopy;
use cuvet_ir::pure::MbarrierState;

use super::count;
use crate::variants::LoweredKernel;

/// A predicate whose subject is the kernel.
pub(super) fn illegal_copy(why: IllegalCopy) -> String {
    match why {
        IllegalCopy::NoTensorMap => "makes a tensor copy with something that is no tensor map".into(),
        IllegalCopy::Rank(copy, map) => format!("makes a {copy}D tensor copy with a {map}D tensor map"),
        IllegalCopy::Mode => "makes a tiled copy with an im2col tensor map, or the reverse".into(),
        IllegalCopy::UnalignedRow(at) => {
            format!("starts a tensor copy at element {at} of a row, which is no multiple of 16 bytes")
        }
        IllegalCopy::NegativeStore(at) => format!("starts a tensor store at the negative coordinate {at}"),
        IllegalCopy::PaddedStore => "makes an im2col store with corners that lie outside the image".into(),
        IllegalCopy::OutsideCorners(at) => {
            format!("starts an im2col copy at the coordinate {at}, outside its tensor map's corners")
        }
        IllegalCopy::Reduction => "makes a tensor reduction that the map's element type does not have".into(),
    }
}

/// Such as "the mbarrier `full[1]`".
pub(super) fn mbarrier(code: &LoweredKernel, address: u32) -> String {
    let address = u64::from(address % (1 << CLUSTER_RANK_SHIFT));
    let objects = code.kernel.program().functions.iter().flat_map(|function| &function.object_uses);
    let below =
        objects.map(|used| &used.object).filter(|object| object.space == Space::Shared && object.address <= address);
    let Some(object) = below.max_by_key(|object| object.address) else {
        return format!("the mbarrier at shared address {address:#x}");
    };
    let (name, offset) = (cuvet_debuginfo::unqualified_name(&object.name), address - object.address);
    match object.size {
        Some(8) if offset == 0 => format!("the mbarrier `{name}`"),
        _ => format!("the mbarrier {} into `{name}`", count(offset, "byte")),
    }
}

/// What its present phase lacks.
pub(super) fn missing(word: u64) -> String {
    let MbarrierState { parity, expected, pending, awaited_bytes } = word.into();
    let arrivals = (pending > 0).then(|| format!("lacks {pending} of its {}", count(expected.into(), "arrival")));
    let bytes = count(awaited_bytes.unsigned_abs().into(), "byte");
    let bytes = match awaited_bytes {
        0 => None,
        1.. => Some(format!("expects {bytes} more than its copies have brought")),
        _ => Some(format!("has been sent {bytes} more than it expects")),
    };
    let is_untouched = pending == expected && awaited_bytes == 0;
    let hint = if is_untouched { "; nothing has arrived in it, so the wait may be for the wrong parity" } else { "" };
    format!(
        "its phase of parity {parity} {}{hint}",
        arrivals.into_iter().chain(bytes).collect::<Vec<_>>().join(", and ")
    )
}
