// flags: -lcuda
// The driver's allocations, copies and memsets, and what it says about each pointer.
#include "show.h"

unsigned char host[1024];
CUdeviceptr device;
void digest() {
  static unsigned char copy[1024];
  cuMemcpyDtoH(copy, device, 1024);
  unsigned hash = 0;
  for (unsigned char byte : copy) hash = hash * 31 + byte;
  printf("digest %08x\n", hash);
}
void describe(const char* what, CUdeviceptr p) {
  printf("%s:", what);
  for (int attribute : {2, 3, 4, 8, 9, 11, 13, 16}) {
    unsigned long long value = 0;
    CUresult status = cuPointerGetAttribute(&value, CUpointer_attribute(attribute), p);
    status ? printf(" error") : printf(" %lld", value > 1000 ? (long long)(value - p) : value);
  }
  int kind = 9, ordinal = 9;
  CUpointer_attribute which[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* answers[] = {&kind, &ordinal};
  CUresult status = cuPointerGetAttributes(2, which, answers, p);
  printf("; together %d %d %d\n", status, kind, ordinal);
}

int main() {
  start();
  for (int i = 0; i < 1024; i++) host[i] = i * 3 + i / 256;
  CUdeviceptr managed, p;
  void* pinned;
  size_t size;
  SHOW(cuMemAlloc(&p, 0));
  SHOW(cuMemAlloc(&device, 1024));
  SHOW(cuMemAllocManaged(&managed, 100, CU_MEM_ATTACH_GLOBAL));
  SHOW(cuMemAllocHost(&pinned, 100));
  SHOW(cuMemAllocPitch(&p, &size, 100, 3, 3));
  SHOW(cuMemAllocPitch(&p, &size, 100, 3, 4)); VALUE(size);
  SHOW(cuMemGetAddressRange(&p, &size, device + 9)); VALUE(p == device); VALUE(size);
  SHOW(cuMemGetAddressRange(&p, &size, CUdeviceptr(host)));
  describe("device", device + 5); describe("managed", managed + 5); describe("pinned", CUdeviceptr(pinned) + 5);
  describe("pageable", CUdeviceptr(host));

  SHOW(cuMemcpyHtoD(device, host, 1024)); digest();
  SHOW(cuMemcpyHtoD(device + 1, host, 1024));
  SHOW(cuMemcpyDtoDAsync(device, device + 500, 30, 0)); digest();
  SHOW(cuMemcpy(device + 40, CUdeviceptr(host), 10)); digest();
  SHOW(cuMemsetD8(device + 1, 7, 3)); SHOW(cuMemsetD16(device + 10, 0x1234, 3)); digest();
  SHOW(cuMemsetD32(device + 2, 0, 1));
  SHOW(cuMemsetD2D32Async(device + 100, 40, 0x01020304, 3, 4, 0)); digest();
  SHOW(cuStreamWriteValue32(0, device + 8, 99, 0)); digest();
  CUDA_MEMCPY2D rows = {};
  rows.srcMemoryType = CU_MEMORYTYPE_HOST; rows.srcHost = host; rows.srcPitch = 20; rows.srcXInBytes = 3; rows.srcY = 2;
  rows.dstMemoryType = CU_MEMORYTYPE_DEVICE; rows.dstDevice = device; rows.dstPitch = 64; rows.dstY = 1;
  rows.WidthInBytes = 9; rows.Height = 5;
  SHOW(cuMemcpy2D(&rows)); digest();
  rows.WidthInBytes = 21; SHOW(cuMemcpy2D(&rows));
  CUDA_MEMCPY3D box = {};
  box.srcMemoryType = CU_MEMORYTYPE_HOST; box.srcHost = host; box.srcPitch = 10; box.srcHeight = 6; box.srcZ = 1;
  box.dstMemoryType = CU_MEMORYTYPE_UNIFIED; box.dstDevice = device; box.dstPitch = 32; box.dstHeight = 4; box.dstXInBytes = 2;
  box.WidthInBytes = 7; box.Height = 3; box.Depth = 3;
  SHOW(cuMemcpy3D(&box)); digest();
  SHOW(cuMemFree(0)); SHOW(cuMemFree(device)); SHOW(cuMemFree(device)); SHOW(cuMemFreeHost(pinned));
}
