// note: schedule
// Correct code whose results may legally differ between the levels.
#include <cuda_fp16.h>
#include "../common.h"

__global__ void float_sum(const float *in, float *total) { atomicAdd(total + threadIdx.x % 3, 1.0f / in[threadIdx.x]); }

__global__ void compact(const float *in, float *out, int *count) {
  if (threadIdx.x % 2) out[atomicAdd(count, 1)] = in[threadIdx.x];
  else if (threadIdx.x % 3) out[atomicAdd(count, 1)] = -in[threadIdx.x];
}

__global__ void contracted(const float *in, float *out, int *steps) {
  float x = in[threadIdx.x] / 7, y = in[threadIdx.x] / 11;
  out[threadIdx.x] = x * y - y * x + x * x;
  int count = 0;
  for (float z = x; z < 500; z = z * 1.01f + y) count++;
  steps[threadIdx.x] = count;
  __half a = __float2half(x), b = __float2half(y);
  out[64 + threadIdx.x] = __half2float(__hadd(__hmul(a, b), a));
}

__global__ void folded(const float *in, float *out) {
  out[0] = sinf(0.7f) + expf(1.3f) * powf(in[3], 2.0f);
  out[1] = __sinf(0.7f) + __expf(1.3f) + __fdividef(in[5], 3.0f) + rsqrtf(3.0f);
  out[2] = __logf(5.0f) + tanhf(0.3f) + (float)pow(1.1, 3.5);
}

__global__ void unspecified(const float *in, unsigned *out) {
  __shared__ int cell;
  int own = threadIdx.x;
  out[0] = clock(), out[1] = (size_t)&cell, out[2] = (size_t)&own;
  out[3] = __float_as_uint(-sqrtf(-in[0]));
  out[4] = __float_as_uint(0.0f / 0.0f);
  *(const char **)(out + 6) = "text";
}

__global__ void together(const float *in, unsigned *out) {
  if (in[threadIdx.x] > 9) out[threadIdx.x] = __activemask();
  else out[threadIdx.x] = __activemask();
}

int main() {
  float *in = counting<float>(64, 1), *out = zeros<float>(128);
  float_sum<<<4, 64>>>(in, out);
  compact<<<1, 64>>>(in, out, zeros<int>(1));
  contracted<<<1, 64>>>(in, out, zeros<int>(64));
  folded<<<1, 1>>>(in, out);
  unspecified<<<1, 1>>>(in, (unsigned *)out);
  together<<<1, 32>>>(in, (unsigned *)out);
  return cudaDeviceSynchronize();
}
