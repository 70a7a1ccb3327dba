// The device's flags and limits, texture objects, reset, and the error that outlasts a trap.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include "show.h"

__device__ int counter = 3;
__global__ void abandon() { __trap(); }

int main() {
  int value, least, greatest;
  unsigned flags;
  size_t limit;
  cudaDeviceProp properties;
  cudaFuncCache cache;
  SHOW(cudaGetDeviceFlags(&flags)); VALUE(flags);
  SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  SHOW(cudaGetDeviceFlags(&flags)); VALUE(flags);
  SHOW(cudaSetDeviceFlags(3));
  SHOW(cudaSetDeviceFlags(1 << 12));
  SHOW(cudaGetDeviceCount(nullptr));
  SHOW(cudaGetDeviceProperties(&properties, 77));
  SHOW(cudaGetDeviceProperties(&properties, 0));
  VALUE(properties.totalConstMem); VALUE(properties.multiProcessorCount); VALUE(properties.maxTexture3DAlt[2]);
  VALUE(properties.sharedMemPerMultiprocessor); VALUE(properties.sharedMemPerBlockOptin); VALUE(properties.clusterLaunch);
  SHOW(cudaDeviceGetAttribute(&value, cudaDeviceAttr(0), 0));
  SHOW(cudaDeviceGetAttribute(&value, cudaDeviceAttr(999), 0));
  SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 77));
  SHOW(cudaDeviceCanAccessPeer(&value, 0, 0)); VALUE(value);
  SHOW(cudaDeviceEnablePeerAccess(0, 0));
  SHOW(cudaDeviceDisablePeerAccess(0));
  SHOW(cudaDeviceGetStreamPriorityRange(&least, &greatest)); VALUE(least); VALUE(greatest);
  SHOW(cudaDeviceSetCacheConfig(cudaFuncCachePreferShared)); cudaDeviceGetCacheConfig(&cache); VALUE(cache);
  for (int which = 0; which < 8; which++) {
    printf("limit %d:", which);
    limit = 0; value = cudaDeviceGetLimit(&limit, cudaLimit(which)); printf(" %d:%zu", value, limit);
    if (which < 3)
      for (size_t wanted : {size_t(100), size_t(5000), size_t(20000001)}) {
        value = cudaDeviceSetLimit(cudaLimit(which), wanted); cudaDeviceGetLimit(&limit, cudaLimit(which));
        printf(" %d:%zu", value, limit);
      }
    printf("\n");
  }
  cudaGetLastError();
  SHOW(cudaProfilerStart());
  nvtxRangePushA("range"); nvtxMarkA("mark"); nvtxRangePop();
  SHOW(cudaProfilerStop());
  printf("%s; %s\n", cudaGetErrorName(cudaError_t(12345)), cudaGetErrorString(cudaError_t(12345)));

  char* texels;
  cudaMalloc(&texels, 4096);
  cudaTextureObject_t texture;
  cudaTextureDesc sampling = {};
  cudaResourceDesc resource = {}, back;
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear = {texels, cudaCreateChannelDesc<float2>(), 4096};
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr)); VALUE(texture);
  SHOW(cudaGetTextureObjectResourceDesc(&back, texture)); VALUE(back.res.linear.desc.y); VALUE(back.res.linear.sizeInBytes);
  SHOW(cudaDestroyTextureObject(texture));
  SHOW(cudaDestroyTextureObject(0));
  resource.res.linear = {texels + 8, cudaCreateChannelDesc<int>(), 64};
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  resource.res.linear = {texels, cudaCreateChannelDesc(32, 32, 32, 0, cudaChannelFormatKindFloat), 48};
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  resource.res.linear = {texels, cudaCreateChannelDesc<int>(), 8192};
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));

  value = 9;
  cudaMemcpyToSymbol(counter, &value, 4);
  SHOW(cudaDeviceReset());
  SHOW(cudaMemcpyFromSymbol(&value, counter, 4)); VALUE(value);
  cudaDeviceGetLimit(&limit, cudaLimitStackSize); VALUE(limit);
  cudaGetDeviceFlags(&flags); VALUE(flags);

  cudaStream_t stream;
  cudaEvent_t event;
  cudaPointerAttributes attributes;
  cudaMalloc(&texels, 4); cudaStreamCreate(&stream); cudaEventCreate(&event);
  abandon<<<1, 1>>>();
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaPeekAtLastError());
  LAUNCH(abandon<<<1, 1>>>());
  SHOW(cudaGetDevice(&value));
  SHOW(cudaGetDeviceCount(&value));
  SHOW(cudaSetDevice(0));
  SHOW(cudaGetDeviceProperties(&properties, 0));
  SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 0));
  SHOW(cudaPointerGetAttributes(&attributes, texels));
  SHOW(cudaMemset(texels, 0, 4));
  SHOW(cudaStreamQuery(stream));
  SHOW(cudaEventRecord(event));
  SHOW(cudaEventDestroy(event));
  SHOW(cudaStreamDestroy(stream));
  SHOW(cudaFree(texels));
  SHOW(cudaFree(nullptr));
  SHOW(cudaDeviceReset());
}
