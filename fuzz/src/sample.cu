// A little of everything that the readers meet: tables, calls, relocations, constants and several kinds of memory.
#include <cstdio>

__constant__ float weights[3] = {1, 2, 3};
__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ int (*chosen)(int) = twice;

extern "C" __global__ void __launch_bounds__(64) sample(int *out, double scale, cudaTextureObject_t texture) {
  __shared__ int tile[64];
  int local[4] = {};
  tile[threadIdx.x] = __shfl_xor_sync(~0u, out[threadIdx.x], 1);
  __syncthreads();
  for (int i = 0; i < out[1]; i++) local[out[i] & 3] += tile[i] * weights[i] * scale;
  if (local[0]) printf("%f\n", tex1D<float>(texture, 0));
  atomicAdd(out, chosen(local[*out & 3]));
}
