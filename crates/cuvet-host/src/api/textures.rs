//! Texture and surface objects.

use std::sync::Arc;

use cuvet_device::{ArrayShape, TextureSource};
use cuvet_ir::texture::{AddressMode, ChannelKind, Level, Sampler, TexelFormat, Texture};

use super::arrays::{FACES, is_cubemap, is_normalized, texel_format};
use super::prelude::*;
use crate::abi::{ChannelFormat, DriverSampling, Resource, ResourceView, Sampling};
use crate::device::{Array, Description};

calls! {
    Context {
        cudaCreateTextureObject => create_texture,
        cudaCreateSurfaceObject => create_surface,
        cudaDestroyTextureObject | cudaDestroySurfaceObject => destroy,
        cudaGetTextureObjectResourceDesc | cudaGetSurfaceObjectResourceDesc =>
            |call: &Call, to: Pointer<Resource>, object: u64| {
                describe(call, to, object, |made| Some(made.resource))
            },
        cudaGetTextureObjectTextureDesc => |call: &Call, to: Pointer<Sampling>, object: u64| {
            describe(call, to, object, |made| made.sampling)
        },
        cudaGetTextureObjectResourceViewDesc => |call: &Call, to: Pointer<ResourceView>, object: u64| {
            describe(call, to, object, |made| made.view)
        },
    }
}

pub(super) const ARRAY: u32 = 0;
const MIPMAP: u32 = 1;
pub(super) const BUFFER: u32 = 2;
pub(super) const PITCHED: u32 = 3;

fn level_of(array: &Array) -> Level {
    Level { address: array.address, size: array.size.map(|side| side.max(1) as u32), pitch: array.extent().width }
}

fn linear_level(call: &Call, resource: &Resource) -> Result<Level> {
    let limit = |name: &str| call.gpu().attribute_named(name) as u64;
    let (address, texel) = (resource.target, u64::from(texel_format(resource.format)?.bytes()));
    let alignment = limit("TextureAlignment");
    require!(
        address != 0 && address.is_multiple_of(alignment),
        INVALID_VALUE,
        "a texture's memory must be aligned to {alignment} bytes"
    );
    let on_device = call.state().blocks.span(&call.process.memory, address).is_some();
    require!(on_device, INVALID_VALUE, "the device cannot reach the memory at {address:#x}");
    let Resource { width, height, pitch, .. } = *resource;
    if resource.kind == BUFFER {
        require!(
            width / texel <= limit("MaxTexture1DLinearWidth"),
            INVALID_VALUE,
            "{width} bytes are too many for a texture"
        );
        return Ok(Level { address, size: [(width / texel) as u32, 1, 1], pitch: width });
    }
    let alignment = limit("TexturePitchAlignment");
    require!(pitch.is_multiple_of(alignment), INVALID_VALUE, "the pitch of {pitch} is not a multiple of {alignment}");
    let fits = [("Width", width), ("Height", height), ("Pitch", pitch)]
        .iter()
        .all(|(name, given)| (1..=limit(&format!("MaxTexture2DLinear{name}"))).contains(given));
    require!(
        fits && width * texel <= pitch,
        INVALID_VALUE,
        "a texture cannot be {width} by {height} with a pitch of {pitch}"
    );
    Ok(Level { address, size: [width as u32, height as u32, 1], pitch })
}

fn arrays_of(call: &Call, resource: &Resource) -> Result<Vec<Array>> {
    let handles = match resource.kind {
        ARRAY => vec![resource.target],
        MIPMAP => call.state().arrays.mipmaps.get(resource.target)?.0.clone(),
        BUFFER | PITCHED => Vec::new(),
        kind => refuse!(INVALID_VALUE, "there is no resource type {kind}"),
    };
    handles.into_iter().map(|handle| call.array(handle)).collect()
}

/// A `cudaResourceViewFormat` lists one, two and four channels for each of these.
const VIEW_FORMATS: [(ChannelKind, u8); 8] = [
    (ChannelKind::Unsigned, 8),
    (ChannelKind::Signed, 8),
    (ChannelKind::Unsigned, 16),
    (ChannelKind::Signed, 16),
    (ChannelKind::Unsigned, 32),
    (ChannelKind::Signed, 32),
    (ChannelKind::Float, 16),
    (ChannelKind::Float, 32),
];

fn apply_view(texture: &mut Texture, view: &ResourceView, base: &Array) -> Result {
    if let Some(index) = (view.format as usize).checked_sub(1) {
        let Some(&(kind, bits)) = VIEW_FORMATS.get(index / 3) else {
            return Err(Failure::Unsupported("a block-compressed view".into()));
        };
        let format = TexelFormat { kind, bits, channels: 1 << (index % 3) };
        require!(format.bytes() == texture.format.bytes(), INVALID_VALUE, "the view's texels have another size");
        texture.format = format;
    }
    let Some(levels) =
        texture.levels.get(view.levels[0] as usize..=view.levels[1] as usize).filter(|levels| !levels.is_empty())
    else {
        refuse!(INVALID_VALUE, "the resource lacks the view's levels {:?}", view.levels)
    };
    texture.levels = levels.to_vec();
    if view.layers != [0, 0] {
        let slices = if is_cubemap(base) { FACES } else { 1 };
        let (first, end) = (u64::from(view.layers[0]) * slices, (u64::from(view.layers[1]) + 1) * slices);
        require!(
            first < end && end <= base.size[2],
            INVALID_VALUE,
            "the resource lacks the view's layers {:?}",
            view.layers
        );
        for level in &mut texture.levels {
            level.address += first * u64::from(level.size[1]) * level.pitch;
            level.size[2] = (end - first) as u32;
        }
    }
    Ok(())
}

fn sampler(given: &Sampling, format: TexelFormat, declared: ChannelFormat) -> Result<Sampler> {
    const MODES: [AddressMode; 4] = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];
    let is_integer = format.kind != ChannelKind::Float;
    let normalized_values = is_integer && (given.read_mode != 0 || is_normalized(declared));
    require!(
        !normalized_values || format.bits < 32,
        INVALID_NORM_SETTING,
        "integers of 32 bits cannot be read as fractions"
    );
    require!(
        given.filter == 0 || !is_integer || normalized_values,
        INVALID_FILTER_SETTING,
        "integers cannot be filtered"
    );
    Ok(Sampler {
        address_modes: given.address_modes.map(|mode| MODES[mode as usize % MODES.len()]),
        normalized_coordinates: given.normalized_coordinates != 0,
        linear: given.filter != 0,
        normalized_values,
        srgb: given.srgb != 0,
        border: given.border.map(f32::to_bits),
        linear_between_levels: given.mipmap_filter != 0,
        level_bias: given.level_bias,
        level_range: given.level_clamps,
        seamless_cube: given.seamless_cubemap != 0,
        anisotropic: given.max_anisotropy > 1,
    })
}

pub(super) fn create(call: &Call, to: Pointer<u64>, made: Description) -> Result {
    call.forbid_in_capture()?;
    let arrays = arrays_of(call, &made.resource)?;
    let (declared, levels) = match arrays.first() {
        Some(base) => (base.format, arrays.iter().map(level_of).collect()),
        None => (made.resource.format, vec![linear_level(call, &made.resource)?]),
    };
    let is_buffer = made.resource.kind == BUFFER;
    let mut texture = Texture { format: texel_format(declared)?, levels, sampler: Sampler::default(), is_buffer };
    if let Some(view) = &made.view {
        let Some(base) = arrays.first() else { refuse!(INVALID_VALUE, "only an array can have a view") };
        apply_view(&mut texture, view, base)?;
    }
    if let Some(sampling) = &made.sampling {
        // The driver reads integers of 32 bits as they are, where the runtime refuses to make fractions of them.
        let read_mode = if call.export.is_driver && texture.format.bits == 32 { 0 } else { sampling.read_mode };
        texture.sampler = sampler(&Sampling { read_mode, ..*sampling }, texture.format, declared)?;
        // The driver reads levels only by normalised coordinates.
        texture.sampler.normalized_coordinates |= made.resource.kind == MIPMAP;
    }
    let is_mipmapped = made.resource.kind == MIPMAP;
    let array = arrays.first().map(|base| ArrayShape { size: base.size, flags: base.flags, is_mipmapped });
    let sampling = made.sampling.map(|given| {
        let read_mode = texture.sampler.normalized_values.into();
        bytemuck::cast(DriverSampling::from(Sampling { read_mode, ..given }))
    });
    let state = &mut *call.state();
    state.arrays.objects_made += 1;
    let object = state.arrays.objects_made;
    state.arrays.descriptions.insert(object, made);
    Arc::make_mut(&mut state.textures).insert(object, texture);
    Arc::make_mut(&mut state.texture_sources).insert(object, TextureSource { array, sampling });
    call.write(to, object)
}

fn create_texture(
    call: &Call,
    to: Pointer<u64>,
    resource: Pointer<Resource>,
    sampling: Pointer<Sampling>,
    view: Pointer<ResourceView>,
) -> Result {
    let view = (!view.is_null()).then(|| call.read(view)).transpose()?;
    create(call, to, Description { resource: call.read(resource)?, sampling: Some(call.read(sampling)?), view })
}

fn create_surface(call: &Call, to: Pointer<u64>, resource: Pointer<Resource>) -> Result {
    let resource = call.read(resource)?;
    require!(resource.kind == ARRAY, INVALID_VALUE, "only an array can be a surface");
    create(call, to, Description { resource, sampling: None, view: None })
}

fn destroy(call: &Call, object: u64) -> Result {
    call.forbid_in_capture()?;
    let state = &mut *call.state();
    let known = state.arrays.descriptions.remove(&object).is_some();
    require!(known || object == 0, INVALID_VALUE, "there is no texture or surface object {object}");
    Arc::make_mut(&mut state.textures).remove(&object);
    Arc::make_mut(&mut state.texture_sources).remove(&object);
    Ok(())
}

pub(super) fn describe<T: bytemuck::Pod>(
    call: &Call,
    to: Pointer<T>,
    object: u64,
    part: fn(&Description) -> Option<T>,
) -> Result {
    match call.state().arrays.descriptions.get(&object).and_then(part) {
        Some(value) => call.write(to, value),
        None => refuse!(INVALID_VALUE, "object {object} does not exist, or was made without this"),
    }
}
