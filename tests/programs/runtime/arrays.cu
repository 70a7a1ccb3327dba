// CUDA arrays of every shape, copies to and from them, and the objects that refer to them.
#include <cstring>
#include "show.h"

const cudaMemcpyKind H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost, D2D = cudaMemcpyDeviceToDevice;
unsigned short in[1024], out[1024];
cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned short>();

void digest() {
  unsigned hash = 0;
  for (unsigned short word : out) hash = hash * 31 + word;
  printf("digest %08x\n", hash);
  memset(out, 0, sizeof out);
}
void describe(cudaArray_t array) {
  cudaChannelFormatDesc desc;
  cudaExtent extent;
  unsigned flags;
  cudaArrayGetInfo(&desc, &extent, &flags, array);
  printf("  %d %d kind %d, %zu x %zu x %zu, flags %u\n", desc.x, desc.y, desc.f, extent.width, extent.height, extent.depth, flags);
}
cudaError_t shaped(size_t width, size_t height, size_t depth, unsigned flags) {
  cudaArray_t array;
  cudaError_t status = cudaMalloc3DArray(&array, &format, make_cudaExtent(width, height, depth), flags);
  if (!status) { describe(array); cudaFreeArray(array); }
  return status;
}

int main() {
  for (int i = 0; i < 1024; i++) in[i] = i * 3 + 1;
  SHOW(shaped(0, 0, 0, 0)); SHOW(shaped(5, 0, 0, 0)); SHOW(shaped(5, 0, 3, 0)); SHOW(shaped(5, 4, 3, 0));
  SHOW(shaped(131073, 0, 0, 0)); SHOW(shaped(2, 65537, 0, 0)); SHOW(shaped(16385, 2, 2, 0));
  SHOW(shaped(5, 0, 3, cudaArrayLayered)); SHOW(shaped(5, 4, 0, cudaArrayLayered));
  SHOW(shaped(4, 4, 6, cudaArrayCubemap)); SHOW(shaped(4, 5, 6, cudaArrayCubemap)); SHOW(shaped(4, 4, 12, cudaArrayCubemap));
  SHOW(shaped(4, 4, 12, cudaArrayCubemap | cudaArrayLayered));
  SHOW(shaped(4, 4, 0, cudaArrayTextureGather)); SHOW(shaped(4, 4, 4, cudaArrayTextureGather)); SHOW(shaped(4, 4, 0, 1 << 12));
  cudaArray_t flat, other, volume, line, level;
  cudaChannelFormatDesc bad = cudaCreateChannelDesc(8, 8, 8, 0, cudaChannelFormatKindUnsigned);
  SHOW(cudaMallocArray(&flat, &bad, 4, 4));
  bad = cudaCreateChannelDesc(8, 0, 0, 0, cudaChannelFormatKindFloat);
  SHOW(cudaMallocArray(&flat, &bad, 4, 4));
  SHOW(cudaMallocArray(&line, &format, 16)); describe(line);
  SHOW(cudaMallocArray(&flat, &format, 10, 6, cudaArraySurfaceLoadStore)); describe(flat);
  cudaMallocArray(&other, &format, 10, 6);
  SHOW(cudaMemcpy2DToArray(flat, 0, 0, in, 24, 20, 6, H2D));
  SHOW(cudaMemcpy2DToArray(other, 0, 0, in + 100, 20, 20, 6, H2D));
  SHOW(cudaMemcpy2DToArray(flat, 4, 1, in + 500, 8, 6, 2, H2D));
  SHOW(cudaMemcpy2DToArray(flat, 4, 0, in, 24, 20, 6, H2D));
  SHOW(cudaMemcpy2DToArray(flat, 0, 1, in, 24, 20, 6, H2D));
  SHOW(cudaMemcpy2DToArray(flat, 0, 0, in, 10, 20, 6, H2D));
  SHOW(cudaMemcpy2DToArray(flat, 0, 0, in, 24, 20, 6, D2H));
  SHOW(cudaMemcpy2DFromArray(out, 32, flat, 2, 1, 16, 4, D2H)); digest();
  SHOW(cudaMemcpy2DArrayToArray(other, 2, 2, flat, 4, 0, 8, 3, D2D));
  SHOW(cudaMemcpyToArray(other, 16, 4, in + 700, 14, H2D));
  SHOW(cudaMemcpyFromArray(out, other, 6, 0, 114, D2H)); digest();
  SHOW(cudaMemcpyFromArray(out, other, 6, 0, 116, D2H)); memset(out, 0, sizeof out);
  SHOW(cudaMemcpyToArray(line, 0, 0, in, 32, H2D));
  SHOW(cudaMemcpy2DFromArrayAsync(out, 32, line, 4, 0, 20, 1, D2H)); cudaDeviceSynchronize(); digest();

  cudaMalloc3DArray(&volume, &format, make_cudaExtent(6, 5, 4));
  cudaMemcpy3DParms up = {}, down = {};
  up.srcPtr = make_cudaPitchedPtr(in, 16, 8, 7); up.dstArray = volume; up.extent = make_cudaExtent(6, 5, 4); up.kind = H2D;
  SHOW(cudaMemcpy3D(&up));
  down.srcArray = volume; down.srcPos = make_cudaPos(1, 2, 1); down.dstPtr = make_cudaPitchedPtr(out, 20, 10, 4);
  down.dstPos = make_cudaPos(4, 1, 0); down.extent = make_cudaExtent(4, 3, 2); down.kind = D2H;
  SHOW(cudaMemcpy3D(&down)); digest();
  down.extent.depth = 4; SHOW(cudaMemcpy3D(&down));
  up.dstPtr = down.dstPtr; SHOW(cudaMemcpy3D(&up));

  cudaMipmappedArray_t pyramid;
  SHOW(cudaMallocMipmappedArray(&pyramid, &format, make_cudaExtent(12, 5, 0), 99));
  for (int i = 0; i < 5; i++) { cudaError_t status = cudaGetMipmappedArrayLevel(&level, pyramid, i); show("level", status); if (!status) describe(level); }

  cudaResourceDesc resource = {}, back;
  cudaTextureDesc sampling = {}, sampling_back;
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;
  resource.resType = cudaResourceTypeArray; resource.res.array.array = flat;
  sampling.filterMode = cudaFilterModeLinear;
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  sampling.readMode = cudaReadModeNormalizedFloat; sampling.addressMode[1] = cudaAddressModeBorder;
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  SHOW(cudaGetTextureObjectTextureDesc(&sampling_back, texture)); VALUE(sampling_back.addressMode[1]); VALUE(sampling_back.readMode);
  SHOW(cudaCreateSurfaceObject(&surface, &resource));
  SHOW(cudaGetSurfaceObjectResourceDesc(&back, surface)); VALUE(back.res.array.array == flat);
  SHOW(cudaDestroySurfaceObject(surface));
  resource.res.array.array = other;
  SHOW(cudaCreateSurfaceObject(&surface, &resource));
  resource.resType = cudaResourceTypeMipmappedArray; resource.res.mipmap.mipmap = pyramid;
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  char* pitched;
  cudaMalloc(&pitched, 4096);
  resource.resType = cudaResourceTypePitch2D; resource.res.pitch2D = {pitched, format, 10, 4, 64};
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  SHOW(cudaCreateSurfaceObject(&surface, &resource));
  resource.res.pitch2D.pitchInBytes = 20;
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  resource.resType = cudaResourceTypeLinear; resource.res.linear = {pitched, cudaCreateChannelDesc<int>(), 64};
  sampling.filterMode = cudaFilterModePoint;
  SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  SHOW(cudaFreeArray(nullptr)); SHOW(cudaFreeArray(flat)); SHOW(cudaFreeMipmappedArray(pyramid));
}
