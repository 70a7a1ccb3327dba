//! Texture and surface objects on the real GPU, with the handles that the program was given.

use super::driver::{Driver, Result, call};
use crate::protocol::{Storage, Texels, TextureObject};

/// `CUresourcetype`
const ARRAY: u64 = 0;
const MIPMAP: u64 = 1;
const BUFFER: u64 = 2;
const PITCHED: u64 = 3;
/// `CUmemorytype`
const IN_HOST_MEMORY: u64 = 1;
const IN_ARRAY: u64 = 3;

/// A `CUDA_RESOURCE_DESC`.
type Resource = [u64; 18];

#[derive(Default)]
pub(super) struct Objects<'a> {
    /// The call that destroys each thing, and its handle, in the order of making.
    made: Vec<(&'static str, u64)>,
    /// The arrays that a kernel can write.
    surfaces: Vec<(u64, &'a Texels)>,
    last_handle: u64,
}

fn padded<T: Copy + Default, const N: usize>(fields: &[T]) -> [T; N] {
    std::array::from_fn(|index| fields.get(index).copied().unwrap_or_default())
}

/// It goes through the host, since for a copy within the device the driver takes a handle of its own.
fn copy(driver: &Driver, array: u64, texels: &Texels, into_array: bool) -> Result {
    let [_, height, depth] = texels.size.map(u64::from);
    let mut bytes = vec![0u8; (texels.pitch * height * depth) as usize];
    let (host, size) = (bytes.as_mut_ptr() as u64, bytes.len());
    // Each end of a `CUDA_MEMCPY3D` has a position and level, its kind, four pointers, a pitch and a height.
    let in_memory = [0, 0, 0, 0, IN_HOST_MEMORY, host, 0, 0, 0, texels.pitch, height];
    let in_array = [0, 0, 0, 0, IN_ARRAY, 0, 0, array, 0, 0, 0];
    let [from, to] = if into_array { [in_memory, in_array] } else { [in_array, in_memory] };
    let copy = [&from[..], &to, &[texels.pitch, height, depth]].concat();
    // SAFETY: `copy` has the documented layout, and `bytes` has room for all the texels.
    unsafe {
        call!(driver, cuMemcpyDtoH_v2(host, texels.address, size))?;
        call!(driver, cuMemcpy3D_v2(copy.as_ptr()))?;
        call!(driver, cuMemcpyHtoD_v2(texels.address, host, size))
    }
}

impl<'a> Objects<'a> {
    /// The texels must be in device memory already.
    pub(super) fn create(&mut self, driver: &Driver, object: &'a TextureObject) -> Result {
        let resource = self.resource(driver, object)?;
        // The driver counts its handles, so stand-ins take those of the objects that the program has destroyed.
        while self.last_handle < object.handle {
            let mut handle = 0u64;
            // SAFETY: the descriptions have the documented layouts.
            unsafe {
                if let Some(sampling) = &object.sampling {
                    let sampling: [u32; 26] = padded(sampling);
                    call!(driver, cuTexObjectCreate(&raw mut handle, &raw const resource, &raw const sampling, 0))?;
                    self.made.push(("cuTexObjectDestroy", handle));
                } else {
                    call!(driver, cuSurfObjectCreate(&raw mut handle, &raw const resource))?;
                    self.made.push(("cuSurfObjectDestroy", handle));
                }
            }
            self.last_handle = handle;
        }
        if self.last_handle != object.handle {
            return Err(format!("the driver gives the handle {} in place of {}", self.last_handle, object.handle));
        }
        Ok(())
    }

    fn resource(&mut self, driver: &Driver, object: &'a TextureObject) -> Result<Resource> {
        let (format, first) = (u64::from(object.format[0]) | u64::from(object.format[1]) << 32, &object.levels[0]);
        let (size, flags, is_mipmapped) = match object.storage {
            Storage::Buffer => return Ok(padded(&[BUFFER, first.address, format, first.pitch])),
            Storage::Pitched => {
                let [width, height, _] = first.size.map(u64::from);
                return Ok(padded(&[PITCHED, first.address, format, width, height, first.pitch]));
            }
            Storage::Array { size, flags, is_mipmapped } => (size, flags, is_mipmapped),
        };
        let (mut whole, descriptor) = (0u64, [size[0], size[1], size[2], format, flags.into()]);
        // SAFETY: `descriptor` is a `CUDA_ARRAY3D_DESCRIPTOR`, and the rest are handles.
        unsafe {
            if is_mipmapped {
                call!(driver, cuMipmappedArrayCreate(&raw mut whole, &raw const descriptor, object.levels.len()))?;
            } else {
                call!(driver, cuArray3DCreate_v2(&raw mut whole, &raw const descriptor))?;
            }
            self.made.push((if is_mipmapped { "cuMipmappedArrayDestroy" } else { "cuArrayDestroy" }, whole));
            for (level, texels) in object.levels.iter().enumerate() {
                let mut array = whole;
                if is_mipmapped {
                    call!(driver, cuMipmappedArrayGetLevel(&raw mut array, whole, level))?;
                }
                copy(driver, array, texels, true)?;
                self.surfaces.extend(object.sampling.is_none().then_some((array, texels)));
            }
        }
        Ok(padded(&[if is_mipmapped { MIPMAP } else { ARRAY }, whole]))
    }

    /// Puts the surfaces' texels back in device memory, and destroys everything.
    pub(super) fn finish(self, driver: &Driver) -> Result {
        self.surfaces.iter().try_for_each(|&(array, texels)| copy(driver, array, texels, false))?;
        // SAFETY: each call takes one handle, of its own kind.
        self.made.iter().rev().try_for_each(|&(destroy, handle)| unsafe { driver.call(destroy, &[handle]) })
    }
}
