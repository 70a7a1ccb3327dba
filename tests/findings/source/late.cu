// runs: unwritten local shared neighbour row
// Each error comes only after the same code has run many times with none, and checks of it have been cut short.
#include "../common.h"

constexpr int BLOCKS = 40;

__device__ int twice(const int *value) {
  int copy = *value;
  return 2 * copy;
}

__global__ void unwritten_at_last(const int *in, int *out) {
  int own;
  if (blockIdx.x < BLOCKS - 1 || threadIdx.x != 7) own = in[threadIdx.x];
  int more = twice(&own);
  if (more > 5) out[blockIdx.x * blockDim.x + threadIdx.x] = 1;  //~ uninitialized-local
}

__device__ int element(const int *array, int index) {
  const int *kept = array;
  return kept[index];  //~ local-out-of-bounds
}

__global__ void smaller_at_last(int *out, int index) {
  int large[8] = {1, 2, 3, 4, 5, 6, 7, 8}, small[2] = {1, 2}, sum = 0;
  for (int turn = 0; turn < 20; turn++) sum += element(turn < 19 ? large : small, index);
  out[threadIdx.x] = sum;
}

__global__ void unfilled_at_last(int *out, int turns) {
  __shared__ int tile[64];
  if (blockIdx.x < BLOCKS - 1 || threadIdx.x != 50) tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int sum = 0;
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) sum += tile[turn];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;  //~ uninitialized-shared
}

__global__ void strays_at_last(const int *in, int *out, long distance) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = in[threadIdx.x + blockIdx.x / (BLOCKS - 1) * distance];  //~ out-of-bounds
}

__global__ void next_array_at_last(int *out, int turns) {
  __shared__ int first[64], second[64];
  first[threadIdx.x] = second[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int sum = second[63 - threadIdx.x];
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) sum += first[turn];  //~ shared-out-of-bounds
  out[threadIdx.x] = sum;
}

int main(int argc, char **argv) {
  int *in = counting<int>(64), *other = counting<int>(64), *out = zeros<int>(BLOCKS * 64);
  RUN("unwritten") unwritten_at_last<<<BLOCKS, 64>>>(in, out);
  RUN("local") smaller_at_last<<<1, 64>>>(out, 2);
  RUN("shared") unfilled_at_last<<<BLOCKS, 64>>>(out, 64);
  RUN("neighbour") strays_at_last<<<BLOCKS, 64>>>(in, out, other - in);
  RUN("row") next_array_at_last<<<1, 64>>>(out, 65);
  cudaDeviceSynchronize();
}
