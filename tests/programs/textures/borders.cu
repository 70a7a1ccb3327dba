// The border colour, which is cut to the texels' format.
#include "../kit.h"

__global__ void outside(const cudaTextureObject_t *textures, uint4 *out) { out[blockIdx.x] = tex2D<uint4>(textures[blockIdx.x], -3, 0); }

void exercise(const char *name, cudaChannelFormatKind kind, int bits) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc(bits, bits, bits, bits, kind);
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaMallocArray(&resource.res.array.array, &format, 2, 2);
  const float special[] = {NAN, INFINITY, -INFINITY, -0.0f, 1e-40f, 1e-6f, 7e4f, -7e4f, 65519, 1, -1, 0.5f};
  std::vector<float> colours;
  Buffer<cudaTextureObject_t> textures(200, [&](size_t) {
    cudaTextureDesc sampler = {{cudaAddressModeBorder, cudaAddressModeBorder}};
    sampler.readMode = cudaTextureReadMode(kind != cudaChannelFormatKindFloat);
    for (float &channel : sampler.borderColor) {
      // Most lie near the middle between two values of 8 bits.
      const float steps = kind == cudaChannelFormatKindSigned ? 127 : 255, middle = (int(random_float(-0.5f, 1) * steps) + 0.5f) / steps;
      const float distance = random_float(-1, 1) / (1 << (7 + next_random() % 12));
      colours.push_back(channel = colours.size() < 12 ? special[colours.size()] : middle + distance);
    }
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
    return texture;
  });
  Buffer<float> out(colours.size());
  outside<<<textures.size, 1>>>(textures, (uint4 *)out.data);
  out.show(name);
}

int main() {
  exercise("u8", cudaChannelFormatKindUnsigned, 8), exercise("s8", cudaChannelFormatKindSigned, 8);
  exercise("u16", cudaChannelFormatKindUnsigned, 16), exercise("s16", cudaChannelFormatKindSigned, 16);
  exercise("f16", cudaChannelFormatKindFloat, 16);
}
