// flags: -lcuda
// What belongs to a context, and what may be used from another or with none.
#include <initializer_list>

#include "show.h"

const char* CODE = R"(.version 7.0
.target sm_75
.address_size 64
.visible .global .u32 total;
.visible .entry take(.param .u32 value) { ret; }
.visible .entry mixed(.param .u64 wide, .param .u32 narrow) { ret; }
.visible .entry bare() { ret; })";

__global__ void compiled() {}

int main() {
  CUcontext first, second, owner;
  CUmodule module, loaded;
  CUlibrary library;
  CUkernel kernel;
  CUfunction function, found, instance;
  CUstream in_first, in_second;
  CUevent event, later;
  CUdeviceptr memory, kept, pooled, variable;
  CUgraph graph;
  CUgraphExec executable;
  long long value[2] = {};
  int number = 0, one = 1;
  float time;
  size_t size;
  void *arguments[] = {value}, *buffer[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, value, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  auto launch = [&](CUfunction function, CUstream stream) { return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr); };
  cuInit(0); cuCtxCreate(&first, nullptr, 0, 0);
  cuModuleLoadData(&module, CODE); cuModuleGetFunction(&function, module, "take");
  cuLibraryLoadData(&library, CODE, nullptr, nullptr, 0, nullptr, nullptr, 0); cuLibraryGetKernel(&kernel, library, "take");
  cuStreamCreate(&in_first, 0); cuEventCreate(&event, 0); cuMemAlloc(&memory, 64); cuMemAllocAsync(&pooled, 64, in_first);
  for (size_t bytes : {0, 2, 4, 5, 8}) { size = bytes; SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, buffer)); }
  cuModuleGetFunction(&found, module, "mixed");
  for (size_t bytes : {12, 16}) { size = bytes; SHOW(cuLaunchKernel(found, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, buffer)); }
  cuModuleGetFunction(&found, module, "bare");
  for (size_t bytes : {0, 1}) { size = bytes; SHOW(cuLaunchKernel(found, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, buffer)); }
  cuKernelGetFunction(&instance, kernel);
  auto during = [&](const char* what, auto call) {
    cuStreamBeginCapture(in_first, CU_STREAM_CAPTURE_MODE_GLOBAL); show(what, call()); SHOW(cuStreamEndCapture(in_first, &graph));
  };
  during("load", [&] { return cuModuleLoadData(&loaded, CODE); });
  during("unload", [&] { return cuModuleUnload(loaded); });
  during("context", [&] { return cuStreamGetCtx(in_first, &owner); });
  during("launch", [&] { return launch(function, in_first); });
  cuGraphInstantiate(&executable, graph, 0); cuCtxSynchronize();

  cuCtxCreate(&second, nullptr, 0, 0);
  cuStreamCreate(&in_second, 0); cuEventCreate(&later, 0); cuMemAlloc(&kept, 64);
  SHOW(launch(function, nullptr)); SHOW(launch(function, in_second)); SHOW(launch(function, in_first));
  SHOW(launch(CUfunction(kernel), in_first)); SHOW(launch(CUfunction(kernel), in_second));
  SHOW(launch(instance, in_first)); SHOW(launch(instance, in_second));
  compiled<<<1, 1, 0, in_first>>>(); VALUE(cudaGetLastError());
  SHOW(cuEventRecord(event, in_second)); SHOW(cuEventRecord(event, nullptr)); SHOW(cuEventRecord(event, in_first));
  SHOW(cuStreamWaitEvent(in_second, event, 0)); SHOW(cuEventRecord(later, in_second));
  SHOW(cuEventSynchronize(later)); SHOW(cuEventElapsedTime(&time, event, later)); SHOW(cuCtxRecordEvent(second, event));
  SHOW(cuModuleGetFunction(&found, module, "take")); SHOW(cuModuleGetGlobal(&variable, &size, module, "total"));
  SHOW(cuFuncGetAttribute(&number, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
  SHOW(cuGraphLaunch(executable, in_second));
  SHOW(cuMemsetD32(memory, 3, 1)); SHOW(cuMemcpyDtoH(&number, memory, 4)); VALUE(number);
  cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, memory); VALUE(owner == first);
  SHOW(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, pooled)); VALUE(owner == nullptr);
  cuPointerSetAttribute(&one, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, memory);
  cuPointerGetAttribute(&number, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, memory + 8); VALUE(number);

  cuCtxSynchronize(); cuCtxPopCurrent(nullptr); cuCtxPopCurrent(nullptr);
  SHOW(launch(function, nullptr)); SHOW(launch(function, in_first)); SHOW(launch(CUfunction(kernel), in_first));
  SHOW(cuMemsetD32(memory, 3, 1)); SHOW(cuMemsetD32Async(memory, 3, 1, in_first));
  SHOW(cuMemcpyDtoH(&number, memory, 4)); SHOW(cuMemcpyDtoHAsync(&number, memory, 4, in_first));
  SHOW(cuMemcpy(kept, memory, 4)); SHOW(cuEventRecord(event, nullptr)); SHOW(cuEventRecord(event, in_first));
  SHOW(cuStreamSynchronize(nullptr)); SHOW(cuStreamSynchronize(in_first));

  cudaPointerAttributes attributes;
  cudaDeviceProp properties;
  unsigned flags;
#define BINDS(...) (__VA_ARGS__, printf("%s binds a context: %d\n", #__VA_ARGS__, cuCtxPopCurrent(nullptr) == CUDA_SUCCESS))
  BINDS(cudaGetDevice(&number)); BINDS(cudaGetDeviceProperties(&properties, 0)); BINDS(cudaGetDeviceFlags(&flags));
  BINDS(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 0)); BINDS(cudaPointerGetAttributes(&attributes, &number));
  BINDS(cudaSetDeviceFlags(0)); BINDS(cudaInitDevice(0, 0, 0)); BINDS(cudaDeviceCanAccessPeer(&number, 0, 0)); BINDS(cudaSetDevice(0));

  cuCtxPushCurrent(second); cuCtxDestroy(first);
  SHOW(cuMemcpyDtoD(kept, memory, 4)); SHOW(cuMemsetD32(kept, 0, 1)); SHOW(cuMemsetD32(pooled, 0, 1));
  SHOW(launch(CUfunction(kernel), in_second));
  cuModuleLoadData(&loaded, CODE); cuModuleGetGlobal(&variable, &size, loaded, "total");
  SHOW(cuMemsetD32(variable, 0, 1)); SHOW(cuModuleUnload(loaded)); SHOW(cuMemsetD32(variable, 0, 1));
  SHOW(cuCtxSynchronize());
}
