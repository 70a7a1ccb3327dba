//! `cudaDeviceProp`, whose layout differs between CUDA 12 and 13.

use super::Gpu;

/// The fields after `totalGlobalMem`, by the attributes that they repeat. A field is an `int` unless it is marked
/// `:size`, and is in both versions unless it is marked `:12` or `:13`.
const FIELDS: &str = "
    MaxSharedMemoryPerBlock:size MaxRegistersPerBlock WarpSize MaxPitch:size MaxThreadsPerBlock
    MaxBlockDimX MaxBlockDimY MaxBlockDimZ MaxGridDimX MaxGridDimY MaxGridDimZ ClockRate:12 TotalConstantMemory:size
    ComputeCapabilityMajor ComputeCapabilityMinor TextureAlignment:size TexturePitchAlignment:size GpuOverlap:12
    MultiProcessorCount KernelExecTimeout:12 Integrated CanMapHostMemory ComputeMode:12
    MaxTexture1DWidth MaxTexture1DMipmappedWidth MaxTexture1DLinearWidth:12 MaxTexture2DWidth MaxTexture2DHeight
    MaxTexture2DMipmappedWidth MaxTexture2DMipmappedHeight
    MaxTexture2DLinearWidth MaxTexture2DLinearHeight MaxTexture2DLinearPitch
    MaxTexture2DGatherWidth MaxTexture2DGatherHeight MaxTexture3DWidth MaxTexture3DHeight MaxTexture3DDepth
    MaxTexture3DWidthAlt MaxTexture3DHeightAlt MaxTexture3DDepthAlt MaxTextureCubemapWidth
    MaxTexture1DLayeredWidth MaxTexture1DLayeredLayers
    MaxTexture2DLayeredWidth MaxTexture2DLayeredHeight MaxTexture2DLayeredLayers
    MaxTextureCubemapLayeredWidth MaxTextureCubemapLayeredLayers
    MaxSurface1DWidth MaxSurface2DWidth MaxSurface2DHeight MaxSurface3DWidth MaxSurface3DHeight MaxSurface3DDepth
    MaxSurface1DLayeredWidth MaxSurface1DLayeredLayers
    MaxSurface2DLayeredWidth MaxSurface2DLayeredHeight MaxSurface2DLayeredLayers
    MaxSurfaceCubemapWidth MaxSurfaceCubemapLayeredWidth MaxSurfaceCubemapLayeredLayers SurfaceAlignment:size
    ConcurrentKernels EccEnabled PciBusId PciDeviceId PciDomainId TccDriver AsyncEngineCount UnifiedAddressing
    MemoryClockRate:12 GlobalMemoryBusWidth L2CacheSize MaxPersistingL2CacheSize MaxThreadsPerMultiProcessor
    StreamPrioritiesSupported GlobalL1CacheSupported LocalL1CacheSupported MaxSharedMemoryPerMultiprocessor:size
    MaxRegistersPerMultiprocessor ManagedMemory IsMultiGpuBoard MultiGpuBoardGroupID HostNativeAtomicSupported
    SingleToDoublePrecisionPerfRatio:12 PageableMemoryAccess ConcurrentManagedAccess ComputePreemptionSupported
    CanUseHostPointerForRegisteredMem CooperativeLaunch Reserved96:12 MaxSharedMemoryPerBlockOptin:size
    PageableMemoryAccessUsesHostPageTables DirectManagedMemAccessFromHost MaxBlocksPerMultiprocessor
    MaxAccessPolicyWindowSize ReservedSharedMemoryPerBlock:size HostRegisterSupported SparseCudaArraySupported
    HostRegisterReadOnlySupported TimelineSemaphoreInteropSupported MemoryPoolsSupported GPUDirectRDMASupported
    GPUDirectRDMAFlushWritesOptions GPUDirectRDMAWritesOrdering MemoryPoolSupportedHandleTypes
    DeferredMappingCudaArraySupported IpcEventSupport ClusterLaunch Reserved129
    NumaConfig:13 NumaId:13 MpsEnabled:13 HostNumaId:13 GpuPciDeviceId:13 GpuPciSubsystemId:13
    HostNumaMultinodeIpcSupported:13";

const NAME_BYTES: usize = 256;
const TOTAL_MEMORY_OFFSET: usize = 288;

impl Gpu {
    /// That of the machine's GPU with this index, as in the next two.
    pub fn uuid(&self, index: usize) -> [u8; 16] {
        let mut uuid = *b"cuvet reference0";
        // `CUDA_VISIBLE_DEVICES` can name a GPU by the start of its UUID.
        uuid[0] += index as u8;
        uuid
    }

    /// The value of a `cudaDeviceAttr`. The GPUs of one machine differ only in their PCI bus.
    pub fn attribute_at(&self, number: u32, index: usize) -> Option<i32> {
        const PCI_BUS: u32 = 33;
        self.attribute(number).map(|value| if number == PCI_BUS { value + index as i32 } else { value })
    }

    pub fn properties(&self, cuda_major: u32, index: usize) -> Vec<u8> {
        let mut bytes = self.name.as_bytes().to_vec();
        bytes.resize(NAME_BYTES, 0);
        bytes.extend(self.uuid(index));
        bytes.resize(TOTAL_MEMORY_OFFSET, 0);
        bytes.extend(self.memory_bytes.to_le_bytes());
        for field in FIELDS.split_whitespace() {
            let (name, mark) = field.split_once(':').unwrap_or((field, ""));
            let value = self.attribute_named(name) + if name == "PciBusId" { index as i32 } else { 0 };
            if mark == "size" {
                bytes.resize(bytes.len().next_multiple_of(8), 0);
                bytes.extend(i64::from(value).to_le_bytes());
            } else if mark.is_empty() || mark.parse() == Ok(cuda_major) {
                bytes.extend(value.to_le_bytes());
            }
        }
        bytes.resize(if cuda_major == 12 { 1032 } else { 1008 }, 0);
        bytes
    }
}
