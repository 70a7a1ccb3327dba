// Accesses that are wider than their types. Each atomic updates a whole word,
// whose other bytes lie past the end, are unwritten, or are another thread's.
#include <cuda/atomic>
#include <cuda_bf16.h>
#include "../common.h"

using Byte = cuda::atomic_ref<unsigned char, cuda::thread_scope_device>;

__device__ void add_byte(unsigned char *byte, unsigned amount) {
  unsigned offset = (size_t)byte & 3, *word = (unsigned *)(byte - offset), shift = 8 * offset, seen = *word, expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, expected & ~(0xffu << shift) | ((expected >> shift) + amount & 0xff) << shift);
  } while (seen != expected);
}

__global__ void in_global(__half *halves, __nv_bfloat16 *brains, unsigned char *bytes, unsigned char *more) {
  int bin = threadIdx.x % 5;
  atomicAdd(&halves[bin], __float2half(1));
  atomicAdd(&brains[bin], __float2bfloat16(1));
  Byte(bytes[bin]).fetch_max(threadIdx.x, cuda::memory_order_relaxed);
  add_byte(&more[bin], 1);
}

__global__ void beside_stores(unsigned char *bytes) {
  if (threadIdx.x % 2) bytes[threadIdx.x] = 1;
  else Byte(bytes[threadIdx.x]).store(2, cuda::memory_order_relaxed);
}

__global__ void in_shared(int *out) {
  __shared__ __half halves[3];
  __shared__ unsigned char bytes[5];
  if (threadIdx.x < 5) bytes[threadIdx.x] = 0;
  if (threadIdx.x < 3) halves[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&halves[threadIdx.x % 3], __float2half(1));
  add_byte(&bytes[threadIdx.x % 5], 1);
  __syncthreads();
  if (threadIdx.x < 3) out[threadIdx.x] = bytes[threadIdx.x + 2] + (int)halves[threadIdx.x];
}

// The arrays are in registers, so only a side build has them at addresses that do not fit a `float4`.
__global__ void staged(const float4 *in, float *out) {
  char digits[3] = {1, 2, 3};
  float first[5], second[4];
  *(float4 *)first = in[0], *(float4 *)second = in[1];
  *out = first[1] * second[2] + digits[1];
}

int main() {
  staged<<<1, 1>>>(zeros<float4>(2), zeros<float>(1));
  unsigned char *more = unwritten<unsigned char>(8), *bytes = zeros<unsigned char>(5), host[5];
  cudaMemset(more, 0, 5);
  in_global<<<2, 40>>>(zeros<__half>(5), zeros<__nv_bfloat16>(5), bytes, more);
  beside_stores<<<1, 39>>>(unwritten<unsigned char>(39));
  in_shared<<<1, 60>>>(zeros<int>(3));
  cudaMemcpy(host, bytes, 5, cudaMemcpyDeviceToHost);
  return host[4] != 39;
}
