// Frames that share a place, frames that lie apart in each thread, and a header that reads past a 16-bit variable.
#include <cuda_bf16.h>

#include <cstdlib>

__device__ __noinline__ int halves(int i) {
  int low[4] = {1, 2, 3, 4}, high[4] = {5, 6, 7, 8};
  return low[i % 4] + high[i % 4];
}

__device__ __noinline__ int whole(int i) {
  int all[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  return all[i % 8];
}

__device__ __noinline__ int on_the_stack(int count) {
  int *cells = (int *)alloca(count * sizeof(int)), total = 0;
  for (int i = 0; i < count; i++) cells[i] = whole(i);
  for (int i = 0; i < count; i++) total += cells[i];
  return total;
}

__global__ void calls(int *out, __nv_bfloat162 *pairs) {
  int t = threadIdx.x;
  out[t] = halves(t) + whole(t) + on_the_stack(3 * t + 1);
  __nv_bfloat162 pair = __floats2bfloat162_rn(t + 1, 2);
  pairs[t] = __hfma2_relu(pair, h2rsqrt(pair), h2log(pair)) + h2sin(pair);
}

int main() {
  int *out;
  cudaMalloc(&out, 64 * sizeof *out);
  calls<<<1, 8>>>(out, (__nv_bfloat162 *)(out + 32));
  return cudaFree(out) != cudaSuccess;
}
