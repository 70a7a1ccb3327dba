// Copies and memsets in one, two and three dimensions, with good and bad arguments.
#include <cstring>
#include "show.h"

__device__ int table[4] = {1, 2, 3, 4};
__device__ int* second = &table[1];
__constant__ short taps[3] = {5, 6, 7};
__constant__ int* third = &table[2];
const cudaMemcpyKind H2H = cudaMemcpyHostToHost, H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost,
                     D2D = cudaMemcpyDeviceToDevice, ANY = cudaMemcpyDefault;
unsigned char host[4096], other[4096], *device, *pinned, *managed;

void digest() {
  static unsigned char copy[4096];
  cudaMemcpy(copy, device, 4096, D2H);
  unsigned hash = 0;
  for (unsigned char byte : copy) hash = hash * 31 + byte;
  printf("digest %08x\n", hash);
}

int main() {
  for (int i = 0; i < 4096; i++) host[i] = i * 7 + i / 256;
  cudaMalloc(&device, 4096); cudaMallocHost(&pinned, 4096); cudaMallocManaged(&managed, 4096);
  struct { const char* name; unsigned char* p; } places[] = {{"host", other}, {"device", device}, {"pinned", pinned}, {"managed", managed}};
  for (auto to : places)
    for (auto from : places) {
      printf("%s to %s:", from.name, to.name);
      // A copy between host pointers may be a plain memcpy, which a device pointer would crash.
      for (int kind = to.p == device || from.p == device; kind < 5; kind++)
        printf(" %d", cudaMemcpy(to.p, from.p + 64, 16, cudaMemcpyKind(kind)));
      printf("\n");
    }
  cudaGetLastError();
  SHOW(cudaMemcpy(nullptr, nullptr, 0, H2D));
  SHOW(cudaMemcpy(nullptr, host, 4, H2D));
  SHOW(cudaMemcpy(device, nullptr, 4, H2D));
  SHOW(cudaMemcpy(nullptr, device, 4, D2H));
  SHOW(cudaMemcpy(device + 1, host, 4096, H2D));
  SHOW(cudaMemcpy(other, device + 1, 4096, D2H));
  SHOW(cudaMemcpy(pinned + 1, device, 4096, D2H));
  SHOW(cudaMemcpy(device, managed + 1, 4096, ANY));
  unsigned char* small;
  cudaMalloc(&small, 10);
  SHOW(cudaMemcpy(small, host, 11, H2D));
  SHOW(cudaMemset(small, 0, 11));
  SHOW(cudaMemset(nullptr, 0, 0));
  SHOW(cudaMemset(nullptr, 0, 1));
  SHOW(cudaMemset(other, 0, 1));
  SHOW(cudaMemset(pinned, 0x101, 8)); VALUE(pinned[7]);
  SHOW(cudaMemcpy(device, host, 4096, H2D)); digest();
  SHOW(cudaMemcpyPeer(device, 0, device + 2000, 0, 100)); digest();
  SHOW(cudaMemcpyPeer(device, 77, device + 2000, 0, 100));
  SHOW(cudaMemcpyAsync(device + 7, host, 99, H2D)); memset(host, 1, 50); digest();

  SHOW(cudaMemcpy2D(device + 3, 100, host, 37, 30, 9, H2D)); digest();
  SHOW(cudaMemcpy2DAsync(device + 2048, 64, device, 100, 33, 5, D2D)); digest();
  SHOW(cudaMemcpy2D(other, 20, device, 100, 10, 3, D2H)); VALUE(other[49]);
  SHOW(cudaMemcpy2D(device, 100, host, 8, 16, 1, H2D));
  SHOW(cudaMemcpy2D(device, 100, host, 8, 16, 2, H2D));
  SHOW(cudaMemcpy2D(device, 2048, host, 16, 16, 3, H2D));
  SHOW(cudaMemcpy2D(device, 0, host, 0, 0, 3, H2D));
  SHOW(cudaMemset2D(device + 5, 50, 0xab, 7, 11)); digest();
  SHOW(cudaMemset2D(device, 5, 0, 7, 2));
  SHOW(cudaMemset2D(device, 5, 0, 7, 1));
  SHOW(cudaMemset3D(make_cudaPitchedPtr(device, 32, 32, 6), 0xcd, make_cudaExtent(5, 4, 3))); digest();
  SHOW(cudaMemset3D(make_cudaPitchedPtr(device, 32, 32, 6), 0xcd, make_cudaExtent(33, 4, 3)));
  SHOW(cudaMemset3D(make_cudaPitchedPtr(device, 32, 32, 6), 0xcd, make_cudaExtent(5, 7, 3)));
  cudaMemcpy3DParms box = {};
  box.srcPtr = make_cudaPitchedPtr(host, 20, 20, 7); box.srcPos = make_cudaPos(2, 1, 3);
  box.dstPtr = make_cudaPitchedPtr(device, 64, 64, 8); box.dstPos = make_cudaPos(9, 2, 1);
  box.extent = make_cudaExtent(11, 5, 4); box.kind = H2D;
  SHOW(cudaMemcpy3D(&box)); digest();
  box.extent.width = 19; SHOW(cudaMemcpy3D(&box));
  box.extent.width = 21; SHOW(cudaMemcpy3D(&box));
  box.extent = make_cudaExtent(11, 7, 4); SHOW(cudaMemcpy3D(&box));
  box.extent = make_cudaExtent(11, 8, 4); SHOW(cudaMemcpy3D(&box));
  box.extent = make_cudaExtent(11, 5, 0); SHOW(cudaMemcpy3DAsync(&box));
  box.extent.depth = 1; box.srcPtr.ptr = nullptr; SHOW(cudaMemcpy3D(&box));

  int value = 0, *pointer, *base;
  size_t size;
  cudaGetSymbolAddress((void**)&base, table);
  SHOW(cudaMemcpyFromSymbol(&pointer, second, 8)); VALUE(pointer - base);
  SHOW(cudaMemcpyFromSymbol(&pointer, third, 8)); VALUE(pointer - base);
  SHOW(cudaMemcpyFromSymbol(&value, taps, 2, 4)); VALUE(value);
  SHOW(cudaGetSymbolSize(&size, taps)); VALUE(size);
  SHOW(cudaMemcpyFromSymbol(&value, taps, 4, 4));
  SHOW(cudaMemcpyToSymbol(table, &value, 4, 16));
  SHOW(cudaMemcpyToSymbol(table, &value, 0, 17));
  SHOW(cudaMemcpyToSymbol(table, &value, 4, 0, D2H));
  SHOW(cudaMemcpyFromSymbol(&value, table, 4, 0, H2D));
  SHOW(cudaMemcpyToSymbolAsync(table, &value, 4, 12, ANY));
  SHOW(cudaMemcpyFromSymbolAsync(pinned, table, 16)); cudaDeviceSynchronize(); VALUE(pinned[8]); VALUE(pinned[12]);
  SHOW(cudaGetSymbolAddress((void**)&base, (const void*)nullptr));
  SHOW(cudaGetSymbolSize(&size, value));
}
