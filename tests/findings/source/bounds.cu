// Overruns that land in valid memory, and so pass on a GPU.
#include "../common.h"

__global__ void into_neighbour(int *a, long distance) {
  a[distance + threadIdx.x] = 1; //~ out-of-bounds
}

__global__ void into_next_shared(int *out, int skew) {
  __shared__ int first[32], second[32];
  first[threadIdx.x] = second[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = first[threadIdx.x + skew] + second[31 - threadIdx.x]; //~ shared-out-of-bounds
}

__device__ __noinline__ int pick(const int *from, int index) {
  return from[index]; //~ shared-out-of-bounds
}

__global__ void shared_through_call(int *out, int skew) {
  __shared__ int first[32], second[32];
  first[threadIdx.x] = second[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = pick(first, threadIdx.x + skew) + pick(second, 0);
}

__global__ void dynamic_in_elements(int *out) {
  extern __shared__ int stage[];
  stage[threadIdx.x] = 1; //~ shared-out-of-bounds
  out[threadIdx.x] = 2;
}

__device__ void fill(int *to, int count) {
  for (int i = 0; i < count; i++) to[i] = i; //~ local-out-of-bounds
}

__global__ void into_next_local(int *out, int count) {
  int a[4], b[4], c[4];
  for (int i = 0; i < 4; i++) a[i] = c[i] = count;
  fill(b, count);
  out[threadIdx.x] = a[count % 4] + b[count % 4] + c[count % 4];
}

int main() {
  int *a = zeros<int>(32), *b = zeros<int>(32);
  into_neighbour<<<1, 32>>>(a, b - a);
  into_next_shared<<<1, 32>>>(a, 1);
  shared_through_call<<<1, 32>>>(a, 1);
  dynamic_in_elements<<<1, 16, 16>>>(a);
  into_next_local<<<1, 32>>>(a, 5);
  cudaMemset(a, 0, 33 * sizeof(int)); //~ out-of-bounds
  cudaDeviceSynchronize();
}
