// Texture reads over every format, geometry, filter and addressing mode.
#include <cuda_fp16.h>

#include "../kit.h"

enum Read { LINE, PLANE, VOLUME, LINES, PLANES, CUBE, CUBES, GATHER, LEVEL, GRADIENT, BUFFER };
constexpr int SAMPLES = 512;

template <class T> __global__ void sample(cudaTextureObject_t texture, Read read, const float4 *points, T *out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const auto [x, y, z, w] = points[i];
  const int layer = i % 7 - 1;
  if (read == LINE) out[i] = tex1D<T>(texture, x);
  if (read == PLANE) out[i] = tex2D<T>(texture, x, y);
  if (read == VOLUME) out[i] = tex3D<T>(texture, x, y, z);
  if (read == LINES) out[i] = tex1DLayered<T>(texture, x, layer);
  if (read == PLANES) out[i] = tex2DLayered<T>(texture, x, y, layer);
  if (read == CUBE) out[i] = texCubemap<T>(texture, x - 0.5f, y - 0.5f, z - 0.5f);
  if (read == CUBES) out[i] = texCubemapLayered<T>(texture, x - 0.5f, y - 0.5f, z - 0.5f, layer);
  if (read == GATHER) out[i] = tex2Dgather<T>(texture, x, y, 1);
  if (read == LEVEL) out[i] = tex2DLod<T>(texture, x, y, w);
  if (read == GRADIENT) out[i] = tex2DLayeredGrad<T>(texture, x, y, layer, {z, w}, {w, z});
  if (read == BUFFER) out[i] = tex1Dfetch<T>(texture, int(x));
}

struct Format { const char *name; cudaChannelFormatKind kind; int bits, channels; };
const Format F32 = {"f32x2", cudaChannelFormatKindFloat, 32, 2};
const Format FORMATS[] = {F32, {"f16x4", cudaChannelFormatKindFloat, 16, 4}, {"u8x4", cudaChannelFormatKindUnsigned, 8, 4},
                          {"s8", cudaChannelFormatKindSigned, 8, 1}, {"u16x2", cudaChannelFormatKindUnsigned, 16, 2},
                          {"s16x4", cudaChannelFormatKindSigned, 16, 4}};

std::vector<unsigned> texels(Format format, size_t count) {
  std::vector<unsigned> words(count * format.channels);
  for (unsigned &word : words) {
    word = next_random();
    if (format.kind == cudaChannelFormatKindFloat && word % 64) word = format.bits == 32 ? (word & 0x87ffffff) + 0x3c000000 : word & 0xdfffdfff;
  }
  return words;
}

void fill(cudaArray_t array, Format format, cudaExtent extent) {
  extent = {std::max<size_t>(extent.width, 1), std::max<size_t>(extent.height, 1), std::max<size_t>(extent.depth, 1)};
  std::vector<unsigned> words = texels(format, extent.width * extent.height * extent.depth);
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = {words.data(), extent.width * format.bits / 8 * format.channels, extent.width, extent.height};
  copy.dstArray = array, copy.extent = extent, copy.kind = cudaMemcpyHostToDevice;
  cudaMemcpy3D(&copy);
}

cudaChannelFormatDesc describe(Format f) {
  return cudaCreateChannelDesc(f.bits, f.bits * (f.channels > 1), f.bits * (f.channels > 2), f.bits * (f.channels > 2), f.kind);
}

// Prints a digest for point and for linear filtering, with normalised coordinates and then without.
void exercise(const char *name, Read read, Format format, cudaResourceDesc resource, cudaExtent extent) {
  printf("%-8s %-5s", name, format.name);
  for (int variant = 0; variant < 4; variant++) {
    cudaTextureDesc sampler = {};
    for (auto &mode : sampler.addressMode) mode = cudaTextureAddressMode(next_random() % 4);
    for (float &channel : sampler.borderColor) channel = random_float(-1.2f, 1.2f);
    sampler.filterMode = cudaTextureFilterMode(variant % 2 && read != BUFFER);
    sampler.normalizedCoords = read != BUFFER && (variant < 2 || read == LEVEL);
    sampler.readMode = cudaTextureReadMode(format.kind != cudaChannelFormatKindFloat && variant != 2);
    sampler.sRGB = variant == 0 && read == PLANE && format.bits == 8 && format.channels == 4;
    if (read == LEVEL) sampler.mipmapFilterMode = cudaTextureFilterMode(variant < 2), sampler.maxMipmapLevelClamp = 2.7f, sampler.mipmapLevelBias = -0.3f;
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
    const bool scaled = !sampler.normalizedCoords && read != CUBE && read != CUBES;
    auto along = [&](size_t size) { return random_float(-0.3f, 1.3f) * (scaled && size ? size : 1); };
    Buffer<float4> out(SAMPLES), points(SAMPLES, [&](size_t) {
      return float4{along(extent.width), along(extent.height), along(extent.depth), random_float(-1, 4)};
    });
    if (sampler.readMode || format.kind == cudaChannelFormatKindFloat) sample<<<SAMPLES / 128, 128>>>(texture, read, points, out.data);
    else sample<<<SAMPLES / 128, 128>>>(texture, read, points, (uint4 *)out.data);
    printf(" %08x", out.digest());
    cudaDestroyTextureObject(texture);
  }
  printf(" %s\n", cudaGetErrorName(cudaGetLastError()));
}

void on_array(const char *name, Read read, Format format, cudaExtent extent, unsigned flags = 0) {
  const cudaChannelFormatDesc channels = describe(format);
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaMalloc3DArray(&resource.res.array.array, &channels, extent, flags);
  fill(resource.res.array.array, format, extent);
  exercise(name, read, format, resource, extent);
  cudaFreeArray(resource.res.array.array);
}

void on_memory(Format format) {
  const std::vector<unsigned> words = texels(format, 1024);
  Buffer<unsigned> memory(words.size(), [&](size_t i) { return words[i]; });
  cudaResourceDesc buffer = {cudaResourceTypeLinear}, pitched = {cudaResourceTypePitch2D};
  buffer.res.linear = {memory.data, describe(format), size_t(50 * format.bits / 8 * format.channels)};
  pitched.res.pitch2D = {memory.data, describe(format), 11, 6, 128};
  exercise("buffer", BUFFER, format, buffer, {50}), exercise("pitched", PLANE, format, pitched, {11, 6});
}

void on_mipmaps(Format format) {
  const cudaChannelFormatDesc channels = describe(format);
  cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
  cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &channels, {22, 13}, 4);
  for (unsigned level = 0; level < 4; level++) {
    cudaArray_t array;
    cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, level);
    fill(array, format, {22u >> level, 13u >> level});
  }
  exercise("levels", LEVEL, format, resource, {22, 13});
  cudaFreeMipmappedArray(resource.res.mipmap.mipmap);
}

int main() {
  for (Format format : FORMATS) {
    on_array("line", LINE, format, {37}), on_array("plane", PLANE, format, {13, 9}), on_array("volume", VOLUME, format, {5, 7, 6});
    on_array("lines", LINES, format, {9, 0, 4}, cudaArrayLayered), on_array("planes", PLANES, format, {9, 6, 4}, cudaArrayLayered);
    on_array("cube", CUBE, format, {7, 7, 6}, cudaArrayCubemap);
    on_array("cubes", CUBES, format, {5, 5, 18}, cudaArrayCubemap | cudaArrayLayered);
    on_array("gather", GATHER, format, {13, 9}, cudaArrayTextureGather);
    on_array("gradient", GRADIENT, format, {9, 6, 4}, cudaArrayLayered);
    on_memory(format), on_mipmaps(format);
  }
  // The precision of normalised coordinates depends on the size.
  for (size_t size : {8191, 8192, 8193, 16385, 32767, 32768, 32769, 65535, 65536, 65537}) printf("%5zu ", size), on_array("wide", PLANE, F32, {size, 2});
  for (size_t size : {1023, 1025, 2047, 2048}) printf("%5zu ", size), on_array("deep", VOLUME, F32, {3, 3, size});
}
