// Allocation of every kind, and what the runtime says about each pointer.
#include <cstdlib>
#include <cstring>
#include "show.h"

__device__ int variable[4];
__constant__ int constant[4];
__managed__ int shared_with_host = 7;

void describe(const char* what, const void* p) {
  cudaPointerAttributes at;
  memset(&at, 0x55, sizeof at);
  cudaError_t status = cudaPointerGetAttributes(&at, p);
  auto kind = [&](void* q) { return q == p ? "same" : q ? "other" : "null"; };
  printf("%s: %s type %d device %d, device pointer %s, host pointer %s\n", what, cudaGetErrorName(status), at.type,
         at.device, kind(at.devicePointer), kind(at.hostPointer));
}

int main() {
  char *device, *pinned, *managed, *p = (char*)1, *heap = (char*)aligned_alloc(4096, 16384), stack[100] = {1, 2, 3};
  unsigned flags;
  size_t pitch, before, after, total;
  SHOW(cudaMalloc(&p, 0)); VALUE(p == nullptr); p = (char*)1;
  SHOW(cudaMallocHost(&p, 0)); VALUE(p == nullptr); p = (char*)1;
  SHOW(cudaMallocManaged(&p, 0)); VALUE(p == nullptr); p = (char*)1;
  SHOW(cudaMalloc(&p, size_t(200) << 30)); VALUE(p == nullptr);
  SHOW(cudaMalloc((void**)nullptr, 4));
  SHOW(cudaMallocManaged(&p, 4, 0));
  SHOW(cudaHostAlloc(&p, 4, 64));
  SHOW(cudaMalloc(&device, 1000)); VALUE((size_t)device % 256);
  SHOW(cudaMallocManaged(&managed, 8192));
  for (unsigned given : {0, 1, 2, 4}) {
    cudaHostAlloc(&pinned, 1000, given);
    SHOW(cudaHostGetFlags(&flags, pinned + 1)); VALUE(flags);
  }
  SHOW(cudaHostGetFlags(&flags, device));
  SHOW(cudaHostGetFlags(&flags, heap));
  for (size_t width : {0, 1, 512, 513}) { SHOW(cudaMallocPitch(&p, &pitch, width, 3)); VALUE(pitch); }
  cudaPitchedPtr volume;
  SHOW(cudaMalloc3D(&volume, make_cudaExtent(100, 3, 2))); VALUE(volume.pitch); VALUE(volume.xsize); VALUE(volume.ysize);
  cudaMemGetInfo(&before, &total); cudaMalloc(&p, 64 << 20); cudaMemGetInfo(&after, &total); VALUE(before - after);

  SHOW(cudaHostGetDevicePointer(&p, heap, 0));
  SHOW(cudaHostGetDevicePointer(&p, device, 0));
  SHOW(cudaHostGetDevicePointer(&p, managed, 0));
  SHOW(cudaHostGetDevicePointer(&p, pinned, 1));
  SHOW(cudaHostGetDevicePointer(&p, pinned + 3, 0)); VALUE(p - pinned);
  SHOW(cudaHostRegister(heap, 0, 0));
  SHOW(cudaHostRegister(nullptr, 8, 0));
  SHOW(cudaHostRegister(heap, 8, 256));
  SHOW(cudaHostRegister(pinned, 8, 0));
  SHOW(cudaHostRegister(device, 8, 0));
  SHOW(cudaHostRegister((void*)4096, 8, 0));
  memset(heap, 9, 16384);
  SHOW(cudaHostRegister(heap + 100, 5000, 0));
  SHOW(cudaHostGetFlags(&flags, heap + 100)); VALUE(flags);
  SHOW(cudaHostRegister(heap + 100, 5000, 0));
  SHOW(cudaHostRegister(heap + 5000, 200, 0));
  SHOW(cudaHostRegister(heap + 6000, 5000, 0));
  SHOW(cudaHostRegister(stack, sizeof stack, 0));
  SHOW(cudaMemcpy(heap + 6000, stack, 3, cudaMemcpyDefault));
  SHOW(cudaHostUnregister(stack)); VALUE(stack[2]);
  describe("null", nullptr); describe("stack", stack); describe("device", device + 1); describe("pinned", pinned + 1);
  describe("managed", managed + 1); describe("registered", heap + 200); describe("beside registered", heap + 50);
  cudaGetSymbolAddress((void**)&p, variable); describe("variable", p);
  SHOW(cudaFree(p));
  cudaGetSymbolAddress((void**)&p, constant); describe("constant", p);
  describe("managed variable", &shared_with_host); VALUE(shared_with_host);
  SHOW(cudaGetSymbolSize(&total, shared_with_host)); VALUE(total);
  SHOW(cudaHostUnregister(heap + 101));
  SHOW(cudaHostUnregister(pinned));
  SHOW(cudaFreeHost(heap + 100));
  SHOW(cudaHostUnregister(heap + 100));
  SHOW(cudaHostUnregister(heap + 100));
  SHOW(cudaMemcpy(heap + 6003, stack, 3, cudaMemcpyDefault));
  SHOW(cudaHostUnregister(heap + 6000)); VALUE(heap[0]); VALUE(heap[6001]); VALUE(heap[6005]); VALUE(heap[12000]);

#if CUDART_VERSION >= 13000
  cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, other = {cudaMemLocationTypeDevice, 77};
  cudaMemLocation cpu = {cudaMemLocationTypeHost, 0};
#define TO(where) where, 0
#else
  int gpu = 0, other = 77, cpu = cudaCpuDeviceId;
#define TO(where) where
#endif
  auto range = [&] {
    for (int attribute = 1; attribute <= 4; attribute++) {
      int value = 99;
      cudaMemRangeGetAttribute(&value, 4, cudaMemRangeAttribute(attribute), managed, 8192);
      printf("%d%c", value, attribute == 4 ? '\n' : ' ');
    }
  };
  range();
  SHOW(cudaMemPrefetchAsync(managed, 8192, TO(gpu)));
  SHOW(cudaMemPrefetchAsync(managed, 8192, TO(other)));
  SHOW(cudaMemPrefetchAsync(device, 100, TO(gpu)));
  SHOW(cudaMemPrefetchAsync(managed, 0, TO(gpu)));
  SHOW(cudaMemAdvise(managed, 8192, cudaMemAdviseSetReadMostly, gpu));
  SHOW(cudaMemAdvise(managed, 8192, cudaMemAdviseSetPreferredLocation, cpu));
  SHOW(cudaMemAdvise(managed, 8192, cudaMemAdviseSetAccessedBy, gpu));
  SHOW(cudaMemAdvise(device, 100, cudaMemAdviseSetReadMostly, gpu));
  cudaDeviceSynchronize();
  range();
  SHOW(cudaStreamAttachMemAsync(cudaStreamPerThread, managed));
  SHOW(cudaStreamAttachMemAsync(cudaStreamPerThread, device));
  SHOW(cudaFreeHost(device));
  SHOW(cudaFreeHost(nullptr));
  SHOW(cudaFreeHost(managed));
  SHOW(cudaFree(pinned));
  SHOW(cudaFreeHost(pinned + 1));
  SHOW(cudaFreeHost(pinned));
  SHOW(cudaFree(managed));
}
