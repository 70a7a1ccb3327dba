// verdict: ptxas
// runs: list sum large_sum shared_sum inexact race
// One fault of ptxas, behind each thing that may legally vary.
#include "../varying/inputs.h"

__device__ int distance(int2 square) { return max(max(square.x, -square.x), max(square.y, -square.y)); }

__global__ void list(const int2 *square, int *out, int *length) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, steps = distance(square[i]);
  if (i % 3) out[atomicAdd(length, 1)] = steps;
}

__global__ void sum(const int2 *square, const float *weight, float *out) {
  int i = (blockIdx.x * blockDim.x + threadIdx.x) % 1024;
  float w = weight[i], q = w * 0.37f;
  atomicAdd(out, (q * w - w * 0.11f * q) * distance(square[i]));
}

// ptxas makes a compare-and-swap loop of this atomic.
__global__ void shared_sum(const int2 *square, const float *weight, float *out) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, weight[threadIdx.x] * distance(square[threadIdx.x]));
  __syncthreads();
  if (threadIdx.x == 0) *out = total;
}

__global__ void inexact(const int2 *square, const float *weight, float *out) {
  out[threadIdx.x] = __expf(weight[threadIdx.x] * 0.3f) * __expf(1.5f) * distance(square[threadIdx.x]);
}

__global__ void race(const int2 *square, int *out) {
  out[0] = threadIdx.x;  // cuvet: allow(global-race)
  out[1 + threadIdx.x] = distance(square[threadIdx.x]);
}

int main(int argc, char **argv) {
  int2 *squares = (int2 *)scattered<int>(2048, -200, 200);
  float *weights = scattered<float>(1024, 0.1, 3);
  RUN("list") list<<<4, 256>>>(squares, zeros<int>(1024), zeros<int>(1));
  RUN("sum") sum<<<4, 256>>>(squares, weights, zeros<float>(1));
  RUN("large_sum") sum<<<2560, 256>>>(squares, weights, zeros<float>(1));
  RUN("shared_sum") shared_sum<<<1, 256>>>(squares, weights, zeros<float>(1));
  RUN("inexact") inexact<<<1, 256>>>(squares, weights, zeros<float>(256));
  RUN("race") race<<<1, 64>>>(squares, zeros<int>(65));
  return cudaDeviceReset();
}
