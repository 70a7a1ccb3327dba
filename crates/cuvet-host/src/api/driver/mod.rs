//! The driver API, on the same devices as the runtime.
//!
//! Many of its calls are the runtime's under another name, and share their functions. The rest are in the modules here.
//! Errors are made as the runtime's, and translated on the way out.
//!
//! Only documented calls are served: there are no export tables, which NVIDIA's own libraries need.

pub(super) mod arrays;
pub(super) mod contexts;
pub(super) mod devices;
pub(super) mod kernels;
pub(super) mod memory;
pub(super) mod transfers;
pub(super) mod values;
pub(super) mod virtual_memory;

use cuvet_device::CudaError;

/// The calls that are the runtime's with `cu` for `cuda`.
const SAME: &str = "
    DriverGetVersion ProfilerStart ProfilerStop DeviceGetPCIBusId DeviceGetByPCIBusId
    DeviceCanAccessPeer DeviceGetP2PAttribute CtxResetPersistingL2Cache ThreadExchangeStreamCaptureMode
    MemGetInfo MemAdvise MemPrefetchAsync MemRangeGetAttribute MemRangeGetAttributes MemcpyBatchAsync
    Memcpy3DBatchAsync
    DeviceGetDefaultMemPool DeviceGetMemPool DeviceSetMemPool MemGetDefaultMemPool MemGetMemPool MemSetMemPool
    MemPoolCreate MemPoolDestroy MemPoolTrimTo MemPoolGetAttribute MemPoolSetAttribute MemPoolGetAccess MemPoolSetAccess
    MemPoolExportToShareableHandle MemPoolImportFromShareableHandle MemPoolExportPointer MemPoolImportPointer
    IpcGetMemHandle IpcOpenMemHandle IpcCloseMemHandle IpcGetEventHandle IpcOpenEventHandle
    StreamCreateWithPriority StreamDestroy StreamSynchronize StreamQuery StreamWaitEvent StreamAddCallback
    StreamGetFlags StreamGetPriority StreamGetId StreamGetDevice StreamGetAttribute StreamSetAttribute
    StreamCopyAttributes StreamAttachMemAsync LaunchHostFunc
    EventDestroy EventRecord EventRecordWithFlags EventSynchronize EventQuery EventElapsedTime
    FuncSetAttribute FuncSetCacheConfig FuncSetSharedMemConfig FuncGetName FuncGetParamInfo
    OccupancyMaxActiveBlocksPerMultiprocessor OccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    OccupancyAvailableDynamicSMemPerBlock OccupancyMaxPotentialClusterSize OccupancyMaxActiveClusters
    LibraryLoadData LibraryLoadFromFile LibraryUnload LibraryGetKernel LibraryGetKernelCount LibraryEnumerateKernels
    LibraryGetGlobal LibraryGetManaged
    StreamBeginCapture StreamBeginCaptureToGraph StreamEndCapture StreamIsCapturing StreamGetCaptureInfo
    StreamUpdateCaptureDependencies GraphCreate GraphDestroy GraphClone GraphNodeFindInClone GraphDestroyNode
    GraphAddDependencies GraphRemoveDependencies GraphGetNodes GraphGetRootNodes GraphGetEdges GraphDebugDotPrint
    GraphNodeGetDependencies GraphNodeGetDependentNodes GraphNodeGetType GraphNodeGetEnabled GraphNodeSetEnabled
    GraphAddNode GraphAddEmptyNode GraphAddKernelNode GraphAddMemcpyNode GraphAddMemsetNode GraphAddHostNode
    GraphAddChildGraphNode GraphAddEventRecordNode GraphAddEventWaitNode GraphAddMemAllocNode GraphAddMemFreeNode
    GraphNodeSetParams GraphKernelNodeSetParams GraphMemcpyNodeSetParams GraphMemsetNodeSetParams GraphHostNodeSetParams
    GraphEventRecordNodeSetEvent GraphEventWaitNodeSetEvent GraphKernelNodeGetParams GraphMemsetNodeGetParams
    GraphHostNodeGetParams GraphChildGraphNodeGetGraph GraphEventRecordNodeGetEvent GraphEventWaitNodeGetEvent
    GraphMemAllocNodeGetParams GraphMemFreeNodeGetParams GraphKernelNodeGetAttribute GraphKernelNodeSetAttribute
    GraphKernelNodeCopyAttributes GraphInstantiateWithFlags GraphInstantiateWithParams GraphExecDestroy
    GraphExecGetFlags GraphExecUpdate GraphExecNodeSetParams GraphExecKernelNodeSetParams GraphExecMemcpyNodeSetParams
    GraphExecMemsetNodeSetParams GraphExecHostNodeSetParams GraphExecChildGraphNodeSetParams
    GraphExecEventRecordNodeSetEvent GraphExecEventWaitNodeSetEvent GraphLaunch GraphUpload DeviceGraphMemTrim
    DeviceGetGraphMemAttribute DeviceSetGraphMemAttribute UserObjectCreate UserObjectRetain UserObjectRelease
    GraphRetainUserObject GraphReleaseUserObject GraphConditionalHandleCreate";

/// The driver's calls that take the same arguments as a runtime call of another name.
const RENAMED: &[(&str, &str)] = &[
    ("cuArrayDestroy", "cudaFreeArray"),
    ("cuCtxGetCacheConfig", "cudaDeviceGetCacheConfig"),
    ("cuCtxGetFlags", "cudaGetDeviceFlags"),
    ("cuCtxGetLimit", "cudaDeviceGetLimit"),
    ("cuCtxGetSharedMemConfig", "cudaDeviceGetSharedMemConfig"),
    ("cuCtxGetStreamPriorityRange", "cudaDeviceGetStreamPriorityRange"),
    ("cuCtxSetCacheConfig", "cudaDeviceSetCacheConfig"),
    ("cuCtxSetFlags", "cudaSetDeviceFlags"),
    ("cuCtxSetLimit", "cudaDeviceSetLimit"),
    ("cuCtxSetSharedMemConfig", "cudaDeviceSetSharedMemConfig"),
    ("cuCtxSynchronize", "cudaDeviceSynchronize"),
    ("cuDeviceGetCount", "cudaGetDeviceCount"),
    ("cuEventCreate", "cudaEventCreateWithFlags"),
    ("cuKernelGetName", "cudaFuncGetName"),
    ("cuKernelGetParamInfo", "cudaFuncGetParamInfo"),
    ("cuKernelSetCacheConfig", "cudaFuncSetCacheConfig"),
    ("cuMemAllocAsync", "cudaMallocAsync"),
    ("cuMemAllocFromPoolAsync", "cudaMallocFromPoolAsync"),
    ("cuMemAllocHost", "cudaMallocHost"),
    ("cuMemAllocManaged", "cudaMallocManaged"),
    ("cuMemFree", "cudaFree"),
    ("cuMemFreeAsync", "cudaFreeAsync"),
    ("cuMemFreeHost", "cudaFreeHost"),
    ("cuMemHostAlloc", "cudaHostAlloc"),
    ("cuMemHostGetDevicePointer", "cudaHostGetDevicePointer"),
    ("cuMemHostGetFlags", "cudaHostGetFlags"),
    ("cuMemHostRegister", "cudaHostRegister"),
    ("cuMemHostUnregister", "cudaHostUnregister"),
    ("cuMipmappedArrayDestroy", "cudaFreeMipmappedArray"),
    ("cuMipmappedArrayGetLevel", "cudaGetMipmappedArrayLevel"),
    ("cuModuleEnumerateFunctions", "cudaLibraryEnumerateKernels"),
    ("cuModuleGetFunction", "cudaLibraryGetKernel"),
    ("cuModuleGetFunctionCount", "cudaLibraryGetKernelCount"),
    ("cuModuleGetGlobal", "cudaLibraryGetGlobal"),
    ("cuModuleUnload", "cudaLibraryUnload"),
    ("cuStreamCreate", "cudaStreamCreateWithFlags"),
    ("cuSurfObjectDestroy", "cudaDestroySurfaceObject"),
    ("cuTexObjectDestroy", "cudaDestroyTextureObject"),
    ("cuTexObjectGetResourceViewDesc", "cudaGetTextureObjectResourceViewDesc"),
];

/// Each driver call that a runtime call answers, with that call's name.
pub(super) fn aliases() -> impl Iterator<Item = (String, String)> {
    let same = SAME.split_whitespace().map(|name| (format!("cu{name}"), format!("cuda{name}")));
    same.chain(RENAMED.iter().map(|&(driver, runtime)| (driver.into(), runtime.into())))
}

/// Whether the call acts on the thread's current context, and so fails if there is none.
pub(super) fn needs_current_context(name: &str) -> bool {
    const PREFIXES: [&str; 8] = [
        "cuMemAlloc",
        "cuMemHostAlloc",
        "cuMemGetInfo",
        "cuModuleLoad",
        "cuStreamCreate",
        "cuEventCreate",
        "cuLinkCreate",
        "cuIpcOpen",
    ];
    let is_setting = RENAMED.iter().any(|renamed| renamed.0 == name) && name.starts_with("cuCtx");
    is_setting || (PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !name.ends_with("Async"))
}

/// The `CUresult` for an error. The numbers are the same, but the driver draws fewer distinctions.
pub(super) fn result_for(error: CudaError) -> CudaError {
    match error {
        CudaError::INVALID_DEVICE_FUNCTION => CudaError::INVALID_RESOURCE_HANDLE,
        CudaError(9..=27) => CudaError::INVALID_VALUE,
        _ => error,
    }
}
