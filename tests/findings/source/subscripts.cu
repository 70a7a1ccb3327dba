// runs: member address global late
#include "../common.h"

struct Scratch {
  int counts[16], offsets[16];
};

__global__ void member(int *out, int last) {
  __shared__ Scratch s;
  __shared__ float tile[5][16];
  int t = threadIdx.x;
  s.counts[t] = s.offsets[t] = t;
  for (int row = 0; row < 5; row++) tile[row][t] = t;
  __syncthreads();
  out[t] = s.counts[t + last];  //~ shared-out-of-bounds
  out[t] += tile[1][t + last];  //~ shared-out-of-bounds
  // The end of an array is no overrun, though the next member lies there.
  for (int *at = s.counts; at != &s.counts[15 + last]; at++) out[t] += *at + *s.offsets;
}

__global__ void address(int last) {
  __shared__ Scratch s;
  s.counts[threadIdx.x] = s.offsets[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&s.counts[threadIdx.x + last], 1);  //~ shared-out-of-bounds
}

__global__ void global(Scratch *s, int last) {
  s->counts[threadIdx.x + last]++;  //~ out-of-bounds
  __syncwarp();
  s->offsets[threadIdx.x + last] = 1;  //~ out-of-bounds
}

// Only one block overflows, in a launch that is too large for the source level.
__global__ void late(const int *units, int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sum = i;
  for (int turn = 0; turn < 100; turn++) sum = sum / 3 + turn;
  out[i] = units[i] * 50000 + sum;  //~ signed-overflow
}

int main(int argc, char **argv) {
  RUN("member") member<<<1, 16>>>(zeros<int>(16), 1);
  RUN("address") address<<<1, 16>>>(1);
  RUN("global") global<<<1, 16>>>(zeros<Scratch>(2), 1);
  RUN("late") {
    int *units = zeros<int>(1 << 20), large = 90000;
    cudaMemcpy(units + 700001, &large, sizeof large, cudaMemcpyHostToDevice);
    late<<<4096, 256>>>(units, zeros<int>(1 << 20));
  }
  return cudaDeviceReset();
}
