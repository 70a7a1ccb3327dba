// Optimisers change the results of these kernels, and no compiler is to blame.
#include "../common.h"

__global__ void constant_yet_written(int *a, int *out) {
  a[threadIdx.x] = __ldg(a + threadIdx.x) + 1;  //~ restrict-aliasing
  out[threadIdx.x] = __ldg(a + threadIdx.x);
}

__device__ void rotate(float *__restrict__ out, const float *__restrict__ in) {
  out[0] = in[0] - in[1];
  out[1] = in[0] + in[1];  //~ restrict-aliasing
}
__global__ void in_place(float *a, float *b) { rotate(a + 2 * threadIdx.x, b + 2 * threadIdx.x); }

__device__ int *pair(int first) {
  int both[2] = {first, first + 1};
  return both;
}
__global__ void dangling(int *out) { out[1] = pair(out[0] + 4)[1]; }  //~ use-after-free

__global__ void assumes(int *out, int n) {
  __builtin_assume(n >= 0);  //~ false-assumption
  *out = n / 4;
}

__global__ void reaches(int *out, int mode) {
  switch (mode) {
    case 0: *out = 1; break;
    case 1: *out = 2; break;
    default: __builtin_unreachable();  //~ false-assumption
  }
}

int main() {
  constant_yet_written<<<1, 32>>>(zeros<int>(32), zeros<int>(32));
  float *points = counting<float>(64);
  in_place<<<1, 32>>>(points, points);
  dangling<<<1, 1>>>(zeros<int>(2));
  assumes<<<1, 1>>>(zeros<int>(1), -5);
  reaches<<<1, 1>>>(zeros<int>(1), 2);
  cudaDeviceSynchronize();
}
