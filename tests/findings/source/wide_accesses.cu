// flags: -G
// Accesses that are wider than their objects allow. ptxas puts `flags` first here, which the PTX does not say.
#include "../common.h"

__global__ void byte_scratch(long long *out) {
  __shared__ char scratch[32 * sizeof(long long)];
  __shared__ char flags[33];
  flags[threadIdx.x] = 1;
  ((long long *)scratch)[threadIdx.x] = 2; //~ misaligned
  __syncthreads();
  out[threadIdx.x] = scratch[threadIdx.x] + flags[threadIdx.x];
}

__global__ void last_word(int *counts, int *out) {
  atomicAdd(&counts[1], 1); //~ out-of-bounds
  *out = counts[1]; //~ out-of-bounds
}

int main() {
  last_word<<<1, 1>>>((int *)zeros<char>(6), zeros<int>(1));
  byte_scratch<<<1, 32>>>(zeros<long long>(32));
  cudaDeviceSynchronize();
}
