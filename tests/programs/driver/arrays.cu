// flags: -lcuda
// The driver's arrays, their copies, and the textures and surfaces that are made of them.
#include "show.h"

unsigned char host[4096];
CUdeviceptr device;
void digest(const void* bytes, size_t size) {
  unsigned hash = 0;
  for (size_t i = 0; i < size; i++) hash = hash * 31 + ((const unsigned char*)bytes)[i];
  printf("digest %08x\n", hash);
}
void digest() {
  static unsigned char copy[4096];
  cuMemcpyDtoH(copy, device, sizeof copy);
  digest(copy, sizeof copy);
}

template <class T> __global__ void sample(CUtexObject texture, float scale, T* out) {
  out[threadIdx.x] = tex2D<T>(texture, (threadIdx.x % 8 * 2.3f - 1) * scale, threadIdx.x / 8 * 1.7f * scale);
}
__global__ void fetch(CUtexObject texture, int* out) { out[threadIdx.x] = tex1Dfetch<int>(texture, threadIdx.x * 3); }
__global__ void level(CUtexObject texture, float* out) { out[threadIdx.x] = tex2DLod<float>(texture, threadIdx.x / 32.f, .3f, 1); }
__global__ void mark(CUsurfObject surface) { surf3Dwrite<unsigned short>(threadIdx.x * 77, surface, threadIdx.x * 2, 1, 2); }

CUtexObject texture(const CUDA_RESOURCE_DESC& resource, unsigned flags, CUfilter_mode filter = CU_TR_FILTER_MODE_POINT) {
  CUDA_TEXTURE_DESC sampling = {}, back = {};
  sampling.addressMode[0] = CU_TR_ADDRESS_MODE_BORDER; sampling.addressMode[1] = CU_TR_ADDRESS_MODE_CLAMP;
  sampling.flags = flags; sampling.filterMode = filter; sampling.maxMipmapLevelClamp = 9;
  CUtexObject made = 0;
  CUDA_RESOURCE_DESC source = {};
  SHOW(cuTexObjectCreate(&made, &resource, &sampling, nullptr));
  SHOW(cuTexObjectGetTextureDesc(&back, made)); VALUE(back.flags); VALUE(back.addressMode[0]); VALUE(back.filterMode);
  SHOW(cuTexObjectGetResourceDesc(&source, made)); VALUE(source.resType); VALUE(source.res.array.hArray == resource.res.array.hArray);
  if (source.resType >= CU_RESOURCE_TYPE_LINEAR) VALUE(source.res.linear.format), VALUE(source.res.linear.sizeInBytes);
  return made;
}

void rows_to(CUarray array, size_t width, size_t height) {
  CUDA_MEMCPY2D rows = {};
  rows.srcMemoryType = CU_MEMORYTYPE_HOST; rows.srcHost = host; rows.srcPitch = 100; rows.srcXInBytes = 3;
  rows.dstMemoryType = CU_MEMORYTYPE_ARRAY; rows.dstArray = array; rows.WidthInBytes = width; rows.Height = height;
  SHOW(cuMemcpy2DUnaligned(&rows));
}

int main() {
  start();
  for (int i = 0; i < 4096; i++) host[i] = i * 5 + i / 256;
  cuMemAlloc(&device, 4096); cuMemsetD8(device, 0, 4096);
  CUarray line, other, plane, volume, refused;
  CUDA_ARRAY_DESCRIPTOR flat = {40, 0, CU_AD_FORMAT_SIGNED_INT32, 1}, flat_back;
  SHOW(cuArrayCreate(&line, &flat)); SHOW(cuArrayCreate(&other, &flat));
  SHOW(cuMemcpyHtoA(line, 0, host, 160)); SHOW(cuMemcpyHtoA(line, 8, host, 160));
  SHOW(cuMemcpyHtoAAsync(other, 0, host + 9, 160, 0)); SHOW(cuMemcpyAtoA(other, 16, line, 4, 40));
  SHOW(cuMemcpyAtoD(device, other, 8, 100)); SHOW(cuMemcpyDtoA(line, 60, device + 4, 24)); digest();
  unsigned char back[160];
  SHOW(cuMemcpyAtoH(back, line, 0, 160)); digest(back, 160);
  flat = {16, 8, CU_AD_FORMAT_UNSIGNED_INT16, 3}; SHOW(cuArrayCreate(&refused, &flat));
  flat = {0, 8, CU_AD_FORMAT_UNSIGNED_INT16, 1}; SHOW(cuArrayCreate(&refused, &flat));
  flat = {16, 8, CU_AD_FORMAT_UNSIGNED_INT16, 1}; SHOW(cuArrayCreate(&plane, &flat));
  SHOW(cuArrayGetDescriptor(&flat_back, plane)); VALUE(flat_back.Width); VALUE(flat_back.Height); VALUE(flat_back.Format);
  rows_to(plane, 32, 8); rows_to(plane, 34, 8);

  CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY};
  resource.res.array.hArray = plane;
  sample<<<1, 32>>>(texture(resource, CU_TRSF_READ_AS_INTEGER), 1, (unsigned short*)device); digest();
  CUtexObject smooth = texture(resource, CU_TRSF_NORMALIZED_COORDINATES, CU_TR_FILTER_MODE_LINEAR);
  sample<<<1, 32>>>(smooth, .0625f, (float*)device); digest();
  SHOW(cuTexObjectDestroy(smooth));

  CUdeviceptr linear;
  cuMemAlloc(&linear, 4096); cuMemcpyHtoD(linear, host, 4096);
  resource = {CU_RESOURCE_TYPE_LINEAR};
  resource.res.linear = {linear, CU_AD_FORMAT_SIGNED_INT32, 1, 300};
  // Integers of 32 bits are never read as fractions.
  fetch<<<1, 32>>>(texture(resource, 0), (int*)device); digest();
  resource = {CU_RESOURCE_TYPE_PITCH2D};
  resource.res.pitch2D = {linear, CU_AD_FORMAT_UNSIGNED_INT8, 1, 12, 5, 64};
  sample<<<1, 32>>>(texture(resource, 0), 1, (float*)device); digest();

  CUDA_ARRAY3D_DESCRIPTOR deep = {8, 4, 3, CU_AD_FORMAT_UNSIGNED_INT16, 1, CUDA_ARRAY3D_SURFACE_LDST}, deep_back;
  SHOW(cuArray3DCreate(&volume, &deep));
  SHOW(cuArray3DGetDescriptor(&deep_back, volume)); VALUE(deep_back.Depth); VALUE(deep_back.NumChannels); VALUE(deep_back.Flags);
  SHOW(cuArrayGetDescriptor(&flat_back, volume));
  CUDA_MEMCPY3D box = {};
  box.srcMemoryType = CU_MEMORYTYPE_HOST; box.srcHost = host; box.srcPitch = 20; box.srcHeight = 5;
  box.dstMemoryType = CU_MEMORYTYPE_ARRAY; box.dstArray = volume; box.WidthInBytes = 16; box.Height = 4; box.Depth = 3;
  SHOW(cuMemcpy3D(&box));
  CUsurfObject surface;
  resource = {CU_RESOURCE_TYPE_ARRAY};
  resource.res.array.hArray = volume;
  SHOW(cuSurfObjectCreate(&surface, &resource));
  mark<<<1, 8>>>(surface);
  box = {};
  box.srcMemoryType = CU_MEMORYTYPE_ARRAY; box.srcArray = volume; box.srcXInBytes = 4; box.srcZ = 1;
  box.dstMemoryType = CU_MEMORYTYPE_DEVICE; box.dstDevice = device; box.dstPitch = 32; box.dstHeight = 4;
  box.WidthInBytes = 12; box.Height = 3; box.Depth = 2;
  SHOW(cuMemcpy3DAsync(&box, 0)); digest();
  SHOW(cuSurfObjectDestroy(surface));

  CUmipmappedArray levels;
  CUarray one;
  deep = {16, 8, 0, CU_AD_FORMAT_UNORM_INT8X1, 1, 0};
  SHOW(cuMipmappedArrayCreate(&levels, &deep, 2));
  for (int index = 0; index < 2; index++) { SHOW(cuMipmappedArrayGetLevel(&one, levels, index)); rows_to(one, 16 >> index, 8 >> index); }
  SHOW(cuArray3DGetDescriptor(&deep_back, one)); VALUE(deep_back.Width); VALUE(deep_back.Format);
  resource = {CU_RESOURCE_TYPE_MIPMAPPED_ARRAY};
  resource.res.mipmap.hMipmappedArray = levels;
  level<<<1, 32>>>(texture(resource, CU_TRSF_NORMALIZED_COORDINATES), (float*)device); digest();
  SHOW(cuMipmappedArrayDestroy(levels)); SHOW(cuArrayDestroy(plane));
}
