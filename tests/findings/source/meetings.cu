// Barriers and warp operations that the wrong threads come to.
#include "../common.h"

__global__ void skipped_barrier(int *out, int active) {
  __shared__ int stage[64];
  int v = threadIdx.x;
  if (threadIdx.x < active) {
    stage[threadIdx.x] = v;
    __syncthreads(); //~ divergent-barrier
    v += stage[active - 1 - threadIdx.x];
  }
  out[threadIdx.x] = v;
}

__global__ void barrier_in_each_arm(int *out) {
  __shared__ int cell;
  if (threadIdx.x < 32) {
    if (threadIdx.x == 0) cell = 1;
    __syncthreads(); //~ divergent-barrier
    out[threadIdx.x] = 7;
  } else {
    out[threadIdx.x] = 3;
    __syncthreads();
    out[threadIdx.x] += cell;
  }
}

__global__ void left_out(int *out) {
  out[threadIdx.x] = __ballot_sync(0xffff, 1); //~ warp-mask
}

__global__ void read_from_gone_lanes(const int *in, int *out, int count) {
  if (threadIdx.x >= count) return;
  int v = in[threadIdx.x];
  for (int gap = 16; gap > 0; gap /= 2) v += __shfl_down_sync(0xffffffff, v, gap); //~ warp-mask
  if (threadIdx.x == 0) *out = v;
}

__global__ void never_come(int *out) {
  int v = threadIdx.x;
  if (threadIdx.x < 16) v = __ballot_sync(0xffffffff, v & 1); //~ warp-mask
  __syncthreads();
  out[threadIdx.x] = v;
}

int main() {
  int *in = counting<int>(64), *out = zeros<int>(64);
  skipped_barrier<<<1, 64>>>(out, 32);
  barrier_in_each_arm<<<1, 64>>>(out);
  left_out<<<1, 32>>>(out);
  read_from_gone_lanes<<<1, 32>>>(in, out, 20);
  never_come<<<1, 32>>>(out);
  cudaDeviceSynchronize();
}
