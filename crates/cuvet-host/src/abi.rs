//! The runtime's structures as the guest lays them out. Where one has grown, this is the part that all versions have.

use bytemuck::{Pod, Zeroable};

macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
        #[repr(C)]
        pub(crate) struct $name { $(pub(crate) $field: $type),* }

        impl Default for $name {
            fn default() -> Self {
                Self::zeroed()
            }
        }
    )*};
}

structures! {
    /// `cudaPitchedPtr`
    PitchedPointer { address: u64, pitch: u64, width: u64, height: u64 }
    /// `cudaMemLocation`
    Location { kind: u32, id: i32 }
    /// One end of a `cudaMemcpy3DParms`.
    CopyEnd { array: u64, position: [u64; 3], pointer: PitchedPointer }
    /// `cudaMemcpy3DParms`
    CopyParameters { from: CopyEnd, to: CopyEnd, extent: [u64; 3], kind: u32, padding: u32 }
    /// `cudaMemcpy3DPeerParms`
    PeerCopyParameters { from: CopyEnd, from_device: [i32; 2], to: CopyEnd, to_device: [i32; 2], extent: [u64; 3] }
    /// `cudaMemcpy3DOperand`. The layout is a pointer's row length and slice height, or a position in an array.
    BatchEnd { kind: u32, padding: u32, target: u64, layout: [u64; 3] }
    /// `cudaMemcpy3DBatchOp`
    BatchCopy { from: BatchEnd, to: BatchEnd, extent: [u64; 3], access_order: u32, flags: u32 }
    /// One end of a `CUDA_MEMCPY3D`.
    DriverCopyEnd {
        position: [u64; 3], level: u64, kind: u32, padding: u32, host: u64, device: u64, array: u64, reserved: u64,
        pitch: u64, height: u64,
    }
    /// `CUDA_MEMCPY3D`
    DriverCopy3d { from: DriverCopyEnd, to: DriverCopyEnd, extent: [u64; 3] }
    /// `CUDA_MEMCPY2D`. Each end has x, y, the memory type, a host, device and array pointer, and the pitch.
    DriverCopy2d { ends: [[u64; 7]; 2], width: u64, height: u64 }
    /// `cudaPointerAttributes`
    PointerAttributes { kind: u32, device: i32, device_pointer: u64, host_pointer: u64 }
    /// `cudaLaunchConfig_t`
    LaunchConfiguration {
        grid: [u32; 3], block: [u32; 3], shared_bytes: u64, stream: u64, attributes: u64, attribute_count: u32,
        padding: u32,
    }
    /// `cudaLaunchAttribute`
    LaunchAttribute { id: u32, padding: u32, value: AttributeValue }
    /// `cudaFuncAttributes`
    FunctionAttributes {
        shared_bytes: u64, constant_bytes: u64, local_bytes: u64, max_threads: u32, registers: u32, ptx_version: u32,
        binary_version: u32, cache_mode: u32, max_dynamic_shared: u32, carveout: i32, cluster_must_be_set: u32,
        required_cluster: [u32; 3], cluster_policy: u32, non_portable_clusters: u32, reserved: u32,
    }
    /// `cudaMemPoolProps`
    PoolProperties {
        allocation_kind: u32, handle_kinds: u32, location: Location, security: u64, max_bytes: u64, reserved: [u64; 7],
    }
    /// `CUmemAllocationProp`
    PhysicalProperties { allocation_kind: u32, handle_kinds: u32, location: Location, metadata: u64, flags: u64 }
    /// `cudaMemAccessDesc`
    AccessDescription { location: Location, flags: u32 }
    /// `CUstreamBatchMemOpParams`. A barrier has its flags in `narrow_flags`.
    ValueOperation { kind: u32, narrow_flags: u32, address: u64, value: u64, flags: u32, padding: [u32; 5] }
    /// `CUDA_BATCH_MEM_OP_NODE_PARAMS`
    ValueNode { context: u64, count: u32, padding: u32, operations: u64, flags: u32, more_padding: u32 }
    /// `cudaKernelNodeParams`
    KernelNode {
        function: u64, grid: [u32; 3], block: [u32; 3], shared_bytes: u32, padding: u32, arguments: u64, extra: u64,
    }
    /// `cudaMemsetParams`
    FillNode { address: u64, pitch: u64, value: u32, element_bytes: u32, width: u64, height: u64 }
    /// `cudaHostNodeParams`
    HostNode { function: u64, data: u64 }
    /// `cudaMemAllocNodeParams`
    AllocationNode { pool: PoolProperties, accesses: u64, access_count: u64, size: u64, address: u64 }
    /// `cudaGraphInstantiateParams`
    Instantiation { flags: u64, upload_stream: u64, error_node: u64, result: u32, padding: u32 }
    /// `cudaGraphExecUpdateResultInfo`
    UpdateResult { result: u32, padding: u32, node: u64, from_node: u64 }
    /// `cudaChannelFormatDesc`
    ChannelFormat { bits: [u32; 4], kind: u32 }
    /// `cudaResourceDesc`, with the fields of its largest variant. Linear memory has its size in `width`.
    Resource {
        kind: u32, padding: u32, target: u64, format: ChannelFormat, more_padding: u32, width: u64, height: u64,
        pitch: u64,
    }
    /// `cudaTextureDesc`
    Sampling {
        address_modes: [u32; 3], filter: u32, read_mode: u32, srgb: u32, border: [f32; 4], normalized_coordinates: u32,
        max_anisotropy: u32, mipmap_filter: u32, level_bias: f32, level_clamps: [f32; 2], exact_trilinear: u32,
        seamless_cubemap: u32,
    }
    /// `CUDA_TEXTURE_DESC`
    DriverSampling {
        address_modes: [u32; 3], filter: u32, flags: u32, max_anisotropy: u32, mipmap_filter: u32, level_bias: f32,
        level_clamps: [f32; 2], border: [f32; 4],
    }
    /// A `CUarray_format`, and the number of channels.
    DriverFormat { format: u32, channels: u32 }
    /// `CUDA_ARRAY_DESCRIPTOR`
    DriverArray { size: [u64; 2], format: DriverFormat }
    /// `CUDA_ARRAY3D_DESCRIPTOR`
    DriverVolume { size: [u64; 3], format: DriverFormat, flags: u32, padding: u32 }
    /// `CUDA_RESOURCE_DESC`, as for [`Resource`].
    DriverResource { kind: u32, padding: u32, target: u64, format: DriverFormat, width: u64, height: u64, pitch: u64 }
    /// `cudaResourceViewDesc`
    ResourceView { format: u32, padding: u32, extent: [u64; 3], levels: [u32; 2], layers: [u32; 2] }
}

/// `cudaLaunchAttributeValue`
pub(crate) type AttributeValue = [u32; 16];

/// `cudaLaunchAttributeID`
pub(crate) mod attribute {
    pub(crate) const ACCESS_POLICY_WINDOW: u32 = 1;
    pub(crate) const COOPERATIVE: u32 = 2;
    pub(crate) const SYNCHRONIZATION_POLICY: u32 = 3;
    pub(crate) const CLUSTER_DIMENSION: u32 = 4;
    pub(crate) const PROGRAMMATIC_SERIALIZATION: u32 = 6;
    pub(crate) const PROGRAMMATIC_EVENT: u32 = 7;
    pub(crate) const PRIORITY: u32 = 8;
    pub(crate) const COMPLETION_EVENT: u32 = 12;
    pub(crate) const DEVICE_UPDATABLE: u32 = 13;
}

/// `cudaMemcpyKind`
pub(crate) mod direction {
    pub(crate) const HOST_TO_HOST: u32 = 0;
    pub(crate) const HOST_TO_DEVICE: u32 = 1;
    pub(crate) const DEVICE_TO_HOST: u32 = 2;
    pub(crate) const DEVICE_TO_DEVICE: u32 = 3;
    pub(crate) const INFERRED: u32 = 4;
}

/// The flags of a `CUDA_TEXTURE_DESC`, which are fields of a `cudaTextureDesc`. The first is the opposite of its field.
const SAMPLING_FLAGS: [u32; 5] = [0x1, 0x2, 0x10, 0x20, 0x40];

impl From<Sampling> for DriverSampling {
    fn from(given: Sampling) -> Self {
        let Sampling { address_modes, filter, max_anisotropy, mipmap_filter, level_bias, level_clamps, border, .. } =
            given;
        let fields =
            [given.read_mode, given.normalized_coordinates, given.srgb, given.exact_trilinear, given.seamless_cubemap];
        let set = SAMPLING_FLAGS.into_iter().zip(fields).filter(|&(_, value)| value != 0);
        let flags = set.map(|(flag, _)| flag).sum::<u32>() ^ SAMPLING_FLAGS[0];
        Self { address_modes, filter, flags, max_anisotropy, mipmap_filter, level_bias, level_clamps, border }
    }
}

impl From<DriverSampling> for Sampling {
    fn from(given: DriverSampling) -> Self {
        let [read_mode, normalized_coordinates, srgb, exact_trilinear, seamless_cubemap] =
            SAMPLING_FLAGS.map(|flag| u32::from((given.flags ^ SAMPLING_FLAGS[0]) & flag != 0));
        Self {
            address_modes: given.address_modes,
            filter: given.filter,
            read_mode,
            srgb,
            border: given.border,
            normalized_coordinates,
            max_anisotropy: given.max_anisotropy,
            mipmap_filter: given.mipmap_filter,
            level_bias: given.level_bias,
            level_clamps: given.level_clamps,
            exact_trilinear,
            seamless_cubemap,
        }
    }
}

impl Location {
    pub(crate) const DEVICE: u32 = 1;
    pub(crate) const HOST: u32 = 2;
    pub(crate) const LAST_KIND: u32 = 4;
}
