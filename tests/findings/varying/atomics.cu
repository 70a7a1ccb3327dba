// note: schedule
// Correct kernels whose results depend on the order of their atomics. `cargo xtask mutate` changes them too.
#include "inputs.h"

__global__ void compact(const int *in, int n, int *list, int *length) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    if (in[i] % 3) list[atomicAdd(length, 1)] = max(in[i], 40) * 5 + (i & 7);
}

__global__ void compact_by_block(const int *in, int2 *list, int *length) {
  __shared__ int2 kept[128];
  __shared__ int count, start;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  if (in[i] > 30) kept[atomicAdd(&count, 1)] = {i + 9, in[i] ^ 21};
  __syncthreads();
  if (threadIdx.x == 0) start = atomicAdd(length, count);
  __syncthreads();
  if (threadIdx.x < count) list[start + threadIdx.x] = kept[threadIdx.x];
}

__global__ void scatter_add(const int *key, const float *weight, float *sums) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&sums[key[i] & 15], weight[i] * (min(key[i], 70) - 20));
}

__global__ void add_by_swap(const int *in, const float *weight, unsigned *sum) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float term = weight[i] - (in[i] >> 2);
  unsigned seen = *sum, expected;
  do expected = seen, seen = atomicCAS(sum, expected, __float_as_uint(__uint_as_float(seen) + term));
  while (seen != expected);
}

__global__ void chain(const int *key, int *heads, int *next) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  next[i] = atomicExch(&heads[(key[i] * 7 + 3) & 31], i + 1);
}

__global__ void reserve(const int *size, int *start, int *used) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  start[i] = atomicAdd(used, (size[i] & 7) + 1) * 4 + 64;
}

int main() {
  int *in = scattered<int>(1024, 0, 100);
  float *weight = scattered<float>(256, 0.1, 3);
  compact<<<2, 96>>>(in, 1000, zeros<int>(1024), zeros<int>(1));
  compact_by_block<<<2, 128>>>(in, zeros<int2>(256), zeros<int>(1));
  scatter_add<<<2, 128>>>(in, weight, zeros<float>(16));
  add_by_swap<<<2, 32>>>(in, weight, zeros<unsigned>(1));
  chain<<<2, 128>>>(in, zeros<int>(32), zeros<int>(256));
  reserve<<<2, 128>>>(in, zeros<int>(256), zeros<int>(1));
  return cudaDeviceReset();
}
