//! The driver's arrays, textures and surfaces. They are the runtime's, described by other structures.

use crate::abi::{
    ChannelFormat, DriverArray, DriverFormat, DriverResource, DriverSampling, DriverVolume, Resource, ResourceView,
};
use crate::api::prelude::*;
use crate::api::textures::{ARRAY, BUFFER, PITCHED};
use crate::api::{arrays, textures};
use crate::device::{Array, Description};

calls! {
    Context {
        cuArrayCreate => |call: &Call, to: Pointer<u64>, given: Pointer<DriverArray>| {
            let DriverArray { size: [width, height], format } = call.read(given)?;
            let volume = DriverVolume { size: [width, height, 0], format, ..DriverVolume::default() };
            call.write(to, arrays::make(call, plan(call, volume)?)?)
        },
        cuArray3DCreate => |call: &Call, to: Pointer<u64>, given: Pointer<DriverVolume>| {
            call.write(to, arrays::make(call, plan(call, call.read(given)?)?)?)
        },
        cuMipmappedArrayCreate => |call: &Call, to: Pointer<u64>, given: Pointer<DriverVolume>, count: u32| {
            call.write(to, arrays::make_levels(call, plan(call, call.read(given)?)?, count)?)
        },
        cuArrayGetDescriptor => |call: &Call, to: Pointer<DriverArray>, array: u64| {
            let Array { size: [width, height, _], format, .. } = call.array(array)?;
            call.write(to, DriverArray { size: [width, height], format: format.into() })
        },
        cuArray3DGetDescriptor => |call: &Call, to: Pointer<DriverVolume>, array: u64| {
            let Array { size, format, flags, .. } = call.array(array)?;
            call.write(to, DriverVolume { size, format: format.into(), flags, padding: 0 })
        },
        cuDeviceGetTexture1DLinearMaxWidth => |call: &Call, to: Pointer<u64>, format: u32, channels: u32, device: i32| {
            arrays::longest_buffer(call, to, DriverFormat { format, channels }.try_into()?, device)
        },
        cuTexObjectCreate => create_texture,
        cuSurfObjectCreate => |call: &Call, to: Pointer<u64>, resource: Pointer<DriverResource>| {
            let resource = call.read(resource)?;
            require!(resource.kind == ARRAY, INVALID_VALUE, "only an array can be a surface");
            textures::create(call, to, Description { resource: resource.try_into()?, sampling: None, view: None })
        },
        cuTexObjectGetResourceDesc | cuSurfObjectGetResourceDesc =>
            |call: &Call, to: Pointer<DriverResource>, object: u64| {
                textures::describe(call, to, object, |made| Some(made.resource.into()))
            },
        cuTexObjectGetTextureDesc => |call: &Call, to: Pointer<DriverSampling>, object: u64| {
            textures::describe(call, to, object, |made| made.sampling.map(Into::into))
        },
    }
}

/// Each `CUarray_format` whose number of channels is given beside it, with its bits and its `cudaChannelFormatKind`.
const PLAIN_FORMATS: [(u32, u32, u32); 8] =
    [(1, 8, 1), (2, 16, 1), (3, 32, 1), (8, 8, 0), (9, 16, 0), (0xa, 32, 0), (0x10, 16, 2), (0x20, 32, 2)];
/// Both APIs list their normalised formats in the same order, from these on.
const FIRST_NORMALIZED_FORMAT: u32 = 0xc0;
const FIRST_NORMALIZED_KIND: u32 = 5;

impl TryFrom<DriverFormat> for ChannelFormat {
    type Error = Failure;

    fn try_from(DriverFormat { format, channels }: DriverFormat) -> Result<Self> {
        let (bits, kind) = match (PLAIN_FORMATS.iter().find(|plain| plain.0 == format), format) {
            (Some(&(_, bits, kind)), _) => (bits, kind),
            (None, FIRST_NORMALIZED_FORMAT..=0xcb) => {
                let index = format - FIRST_NORMALIZED_FORMAT;
                require!(channels == 1 << (index % 3), INVALID_VALUE, "the format does not have {channels} channels");
                (8 << (index / 3 % 2), FIRST_NORMALIZED_KIND + index)
            }
            (None, 0x50..=0xbf) => return Err(Failure::Unsupported("a planar, packed or compressed format".into())),
            _ => refuse!(INVALID_VALUE, "there is no array format {format:#x}"),
        };
        require!(matches!(channels, 1 | 2 | 4), INVALID_VALUE, "a texel cannot have {channels} channels");
        Ok(Self { bits: [0, 1, 2, 3].map(|channel| if channel < channels { bits } else { 0 }), kind })
    }
}

impl From<ChannelFormat> for DriverFormat {
    fn from(given: ChannelFormat) -> Self {
        let plain = PLAIN_FORMATS.iter().find(|plain| (plain.1, plain.2) == (given.bits[0], given.kind));
        let normalized = FIRST_NORMALIZED_FORMAT + given.kind.saturating_sub(FIRST_NORMALIZED_KIND);
        let channels = given.bits.iter().filter(|&&bits| bits > 0).count() as u32;
        Self { format: plain.map_or(normalized, |plain| plain.0), channels }
    }
}

impl TryFrom<DriverResource> for Resource {
    type Error = Failure;

    fn try_from(DriverResource { kind, target, format, width, height, pitch, .. }: DriverResource) -> Result<Self> {
        let format = if matches!(kind, BUFFER | PITCHED) { format.try_into()? } else { ChannelFormat::default() };
        Ok(Self { kind, target, format, width, height, pitch, ..Self::default() })
    }
}

impl From<Resource> for DriverResource {
    fn from(Resource { kind, target, format, width, height, pitch, .. }: Resource) -> Self {
        let common = Self { kind, target, ..Self::default() };
        if matches!(kind, BUFFER | PITCHED) {
            Self { format: format.into(), width, height, pitch, ..common }
        } else {
            common
        }
    }
}

fn plan(call: &Call, given: DriverVolume) -> Result<Array> {
    arrays::plan(call, given.format.try_into()?, given.size.into(), given.flags)
}

fn create_texture(
    call: &Call,
    to: Pointer<u64>,
    resource: Pointer<DriverResource>,
    sampling: Pointer<DriverSampling>,
    view: Pointer<ResourceView>,
) -> Result {
    let view = (!view.is_null()).then(|| call.read(view)).transpose()?;
    let (resource, sampling) = (call.read(resource)?.try_into()?, Some(call.read(sampling)?.into()));
    textures::create(call, to, Description { resource, sampling, view })
}
