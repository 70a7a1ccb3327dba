// with: clang@22
// flags: -O2
#include "../common.h"

__device__ __forceinline__ void scan(float *__restrict__ value) {
  const int t = threadIdx.x;
#pragma unroll
  for (int d = 1; d < 128; d *= 2) {
    float left = t >= d ? value[t - d] : 0;  //~ restrict-aliasing
    __syncthreads();
    value[t] += left;
    __syncthreads();
  }
}

__global__ void totals(float *data) {
  __shared__ float value[128];
  value[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  scan(value);
  data[threadIdx.x] = value[threadIdx.x];
}

int main() {
  totals<<<1, 128>>>(counting<float>(128));
  return cudaDeviceReset();
}
