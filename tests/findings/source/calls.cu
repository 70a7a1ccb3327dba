// flags: -lcuda
// Calls that fail and so lose work, copies that overlap, and things that are used outside their context or module.
#include <cuda.h>

#include "../common.h"

const char *CODE = R"(.version 7.0
.target sm_75
.address_size 64
.visible .global .u32 total;
.visible .entry nothing() { ret; })";

__constant__ int table[4];
__global__ void put(int *to) { *to = 1; }  //~ use-after-free

void copies(int *device) {
  int host[64] = {};
  cudaMemcpy(device, host, 64, cudaMemcpyDeviceToHost);  //~ api-error
  cudaMemcpy2DAsync(device, 8, host, 16, 16, 2, cudaMemcpyHostToDevice);  //~ api-error
  cudaMemcpyToSymbol(table, host, 16, 0, cudaMemcpyDeviceToHost);  //~ api-error
  cuMemsetD32(CUdeviceptr(device) + 1, 0, 1);  //~ api-error
  cudaMemset(host, 0, 4);  //~ api-error
  puts(cudaGetErrorString(cudaGetLastError()));
  cudaMemcpy(device + 1, device, 64, cudaMemcpyDeviceToDevice);  //~ overlapping-copy
  cudaMemcpy2D(device + 4, 32, device, 32, 16, 4, cudaMemcpyDeviceToDevice);
  cudaMemcpy2D(device + 5, 32, device, 32, 16, 4, cudaMemcpyDeviceToDevice);  //~ overlapping-copy
}

void capture(int *device) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaFree(nullptr);  //~ api-error
  put<<<1, 1, 0, stream>>>(device);
  cudaStreamEndCapture(stream, &graph);
}

void modules() {
  CUmodule module;
  CUfunction nothing;
  CUdeviceptr total;
  CUcontext other;
  CUevent event;
  int seen;
  cuModuleLoadData(&module, CODE); cuModuleGetFunction(&nothing, module, "nothing"); cuEventCreate(&event, 0);
  cuModuleGetGlobal(&total, nullptr, module, "total");
  cuCtxCreate(&other, nullptr, 0, 0);
  cuLaunchKernel(nothing, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);  //~ api-error
  cuEventRecord(event, nullptr);  //~ api-error
  cuCtxDestroy(other);
  cuModuleUnload(module);
  cuLaunchKernel(nothing, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);  //~ api-error
  cuModuleGetFunction(&nothing, module, "nothing");  //~ api-error
  cuMemcpyDtoH(&seen, total, 4);  //~ use-after-free
  put<<<1, 1>>>((int *)total);
}

int main() {
  int *device = zeros<int>(64);
  copies(device); capture(device); modules();
  cudaDeviceSynchronize();
}
