//! CUDA arrays. Their texels lie in ordinary device memory, with no padding between rows or slices.

use cuvet_device::{Extent, Region};

use super::HandleTable;
use super::handles::handled;
use crate::abi::{ChannelFormat, Resource, ResourceView, Sampling};

#[derive(Clone, Copy)]
pub(crate) struct Array {
    pub(crate) address: u64,
    pub(crate) format: ChannelFormat,
    /// In texels, with 0 for a dimension that it lacks.
    pub(crate) size: [u64; 3],
    pub(crate) flags: u32,
    /// It belongs to a mipmapped array.
    pub(crate) is_level: bool,
}

impl Array {
    pub(crate) fn texel_bytes(&self) -> u64 {
        self.format.bits.iter().map(|&bits| u64::from(bits)).sum::<u64>() / 8
    }

    /// With the width in bytes.
    pub(crate) fn extent(&self) -> Extent {
        Extent { width: self.size[0] * self.texel_bytes(), height: self.size[1].max(1), depth: self.size[2].max(1) }
    }

    pub(crate) fn region(&self) -> Region {
        Region::new(self.address, self.extent().width, self.extent().height)
    }
}

/// The arrays of its levels, largest first.
pub(crate) struct Mipmap(pub(crate) Vec<u64>);

/// What a texture or surface object was made from.
#[derive(Clone, Copy)]
pub(crate) struct Description {
    pub(crate) resource: Resource,
    /// A surface has none.
    pub(crate) sampling: Option<Sampling>,
    pub(crate) view: Option<ResourceView>,
}

handled! {
    Array: "array", 9, INVALID_RESOURCE_HANDLE;
    Mipmap: "mipmapped array", 10, INVALID_RESOURCE_HANDLE;
}

#[derive(Default)]
pub(crate) struct Arrays {
    pub(crate) arrays: HandleTable<Array>,
    pub(crate) mipmaps: HandleTable<Mipmap>,
    pub(crate) descriptions: std::collections::BTreeMap<u64, Description>,
    /// Objects are numbered from 1, and no number is used twice.
    pub(crate) objects_made: u64,
}
