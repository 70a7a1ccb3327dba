//! A launch with all its input, as the real GPU is to get it.

use std::ops::Range;

use cuvet_device::memory::View;
use cuvet_device::{Launch, TextureSource};
use cuvet_ir::address_map::HEAP;
use cuvet_ir::texture::{ChannelKind, Texture};
use cuvet_ir::{Callee, Dim3, Op, Program, SystemCall};
use cuvet_sass::Addresses;

use crate::protocol::{Request, Storage, Texels, TextureObject};

pub struct GpuLaunch {
    pub(crate) request: Request,
    pub(crate) cubin: Vec<u8>,
    /// Of each of the regions.
    pub contents: Vec<Vec<u8>>,
}

pub fn read_region(view: View, region: &Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; (region.end - region.start) as usize];
    view.read(region.start, &mut bytes);
    bytes
}

fn values(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|value| u64::from_le_bytes(*value))
}

impl GpuLaunch {
    /// The allocations that go to the GPU, in order.
    pub fn regions(&self) -> &[Range<u64>] {
        &self.request.regions
    }

    pub fn uses_heap(&self) -> bool {
        self.request.heap_bytes.is_some()
    }

    /// `before` is the memory as it was, and `touched` has an address in each allocation that `ptx` used. An error
    /// says why the GPU cannot be given the same input.
    pub fn new(launch: &Launch, ptx: &Program, before: View, touched: &[u64]) -> Result<Self, String> {
        let calls = |wanted| ptx.uses(|op| *op == Op::System(wanted));
        if ptx.uses(|op| matches!(op, Op::System(SystemCall::Runtime(_)))) {
            return Err("it calls the device runtime".into());
        }
        let module = &launch.module;
        let textures = launch.textures.iter().zip(launch.texture_sources.values());
        let textures: Vec<_> = match ptx.uses(|op| matches!(op, Op::Texture(..))) {
            true => textures.map(|((&handle, texture), source)| texture_object(handle, texture, source)).collect(),
            false => Vec::new(),
        };
        let texels = textures.iter().flat_map(|object| &object.levels).map(|level| level.address);
        let mut addresses = [touched, module.variable_addresses()].concat();
        addresses.extend(values(&launch.parameters).chain(texels));
        // `%s` reads memory in a way that no observer sees.
        if calls(SystemCall::Printf) {
            addresses.extend(launch.memory.allocations().iter().map(|allocation| allocation.address()));
        }
        let allocations = addresses.into_iter().filter_map(|address| before.find(address));
        let mut regions: Vec<_> =
            allocations.filter(|found| !found.kind().is_internal()).map(|found| found.range()).collect();
        regions.sort_by_key(|region| region.start);
        regions.dedup();
        let contents: Vec<_> = regions.iter().map(|region| read_region(before, region)).collect();

        let inputs = || contents.iter().chain([&launch.parameters]).flat_map(|bytes| values(bytes));
        if calls(SystemCall::Free) && inputs().any(|value| HEAP.contains(&value) && before.find(value).is_some()) {
            return Err("it may free memory that an earlier launch took from the reference device's heap".into());
        }
        if ptx.uses(|op| *op == Op::Call(Callee::Indirect)) && inputs().any(|value| module.cubin().is_code(value)) {
            return Err("its input holds pointers to functions, which have other addresses there".into());
        }

        let constant_bank = module.constant_bank().unwrap_or(0);
        let constants =
            read_region(before, &(constant_bank..constant_bank + module.cubin().constant_bank().len() as u64));
        let addresses = Addresses { variables: module.variable_addresses(), constant_bank };
        let cubin = module.cubin().bind(&module.code().cubin, addresses, &constants);
        let array = |Dim3 { x, y, z }| [x, y, z];
        let parameters = launch.facts().parameters.iter();
        let request = Request {
            kernel: launch.kernel.to_string(),
            grid: array(launch.grid),
            block: array(launch.block),
            cluster: launch.cluster.map(array),
            cooperative: launch.cooperative,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            parameters: parameters
                .map(|at| launch.parameters[at.offset as usize..][..at.size as usize].into())
                .collect(),
            stack_bytes: launch.limits.stack_bytes,
            heap_bytes: calls(SystemCall::Malloc).then_some(launch.limits.heap_bytes),
            regions,
            textures,
        };
        Ok(Self { request, cubin: cubin.map_err(|error| error.to_string())?, contents })
    }
}

fn texture_object(handle: u64, texture: &Texture, source: &TextureSource) -> TextureObject {
    let (format, first) = (texture.format, texture.levels[0]);
    let width = u32::from(format.bits / 8).ilog2();
    let array_format = match format.kind {
        ChannelKind::Unsigned => 1 + width,
        ChannelKind::Signed => 8 + width,
        ChannelKind::Float => format.bits.into(),
    };
    let storage = match source.array {
        None if texture.is_buffer => Storage::Buffer,
        None => Storage::Pitched,
        Some(array) => Storage::Array {
            // A view may have left out levels and layers.
            size: std::array::from_fn(|axis| if array.size[axis] == 0 { 0 } else { first.size[axis].into() }),
            flags: array.flags,
            is_mipmapped: array.is_mipmapped,
        },
    };
    let levels =
        texture.levels.iter().map(|level| Texels { address: level.address, size: level.size, pitch: level.pitch });
    TextureObject {
        handle,
        format: [array_format, format.channels.into()],
        storage,
        levels: levels.collect(),
        sampling: source.sampling.map(Vec::from),
    }
}
