// also on: sm_75 sm_120
// Texture objects that differ from thread to thread, integer coordinates, half results and size queries.
#include "../kit.h"

__constant__ cudaTextureObject_t chosen;

__global__ void read(const cudaTextureObject_t *textures, uint4 *out) {
  const int t = threadIdx.x;
  uint4 *o = out + 3 * t;
  if (t % 5 == 4) return;
  const float2 own = tex2D<float2>(textures[t * 7 % 3], t * 0.37f, t * 0.11f);
  o[0] = {__float_as_uint(own.y), __float_as_uint(tex2D<float2>(chosen, t * 0.2f, 1.25f).x)};
  asm("tex.2d.v4.u32.s32 {%0,%1,%2,%3}, [%4, {%5,%6}];" : "=r"(o[1].x), "=r"(o[1].y), "=r"(o[1].z), "=r"(o[1].w)
      : "l"(textures[t % 3]), "r"(t % 16 - 2), "r"(t / 8));
  asm("tex.2d.v2.f16x2.f32 {%0,%1}, [%2, {%3,%3}];" : "=r"(o[2].x), "=r"(o[2].y) : "l"(chosen), "f"(t * 0.1f));
  asm("txq.width.b32 %0, [%2]; txq.height.b32 %1, [%2];" : "=r"(o[2].z), "=r"(o[2].w) : "l"(textures[t % 3]));
}

int main() {
  Buffer<cudaTextureObject_t> textures(3, [](size_t i) {
    const size_t width = 8 + 3 * i, height = 7 - i;
    std::vector<float> texels(width * height * 2);
    for (float &texel : texels) texel = random_float(-9, 9);
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<float2>();
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaMallocArray(&resource.res.array.array, &format, width, height);
    cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels.data(), width * 8, width * 8, height, cudaMemcpyHostToDevice);
    cudaTextureDesc sampler = {};
    sampler.filterMode = cudaFilterModeLinear;
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
    return texture;
  });
  cudaMemcpyToSymbol(chosen, textures.data + 1, sizeof chosen, 0, cudaMemcpyDeviceToDevice);
  Buffer<uint4> out(3 * 70);
  read<<<1, 70>>>(textures, out);
  out.show("reads");
}
