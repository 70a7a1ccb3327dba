// flags: -rdc=true
// Relocatable code calls through the ABI, and finds its data and functions through relocations.
#include "../kit.h"

__device__ int table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
__device__ int *cursor = table + 2;
__constant__ short scales[4] = {-7, 11, 13, -17};
__shared__ int scratch[64];

__device__ __noinline__ int scaled(int x) { return x * scales[x & 3] + cursor[x % 5]; }
__device__ __noinline__ int neighbour(int x) {
  scratch[threadIdx.x] = x;
  __syncthreads();
  return scratch[threadIdx.x ^ 33] + __shfl_xor_sync(~0u, x, 5);
}
__device__ __noinline__ int ackermann(int m, int n) { return !m ? n + 1 : ackermann(m - 1, n ? ackermann(m, n - 1) : 1); }
__device__ __noinline__ int deep(int x) { return ackermann(2, x % 4) + int(1e6 / (x + 1.0)); }
__device__ int (*choices[])(int) = {scaled, deep};

__global__ void call(int *out) {
  out[threadIdx.x] = neighbour(choices[threadIdx.x % 3 % 2](threadIdx.x));
  if (threadIdx.x == 40) printf("thread 40 has %d\n", out[40]);
}

int main() {
  cudaDeviceSetLimit(cudaLimitStackSize, 4096);
  Buffer<int> out(64);
  call<<<1, 64>>>(out);
  cudaDeviceSynchronize();
  out.show("results");
}
