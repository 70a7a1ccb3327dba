// Kernels with a race that is silenced, beside results that do not depend on it. `cargo xtask mutate` changes them too.
#include "inputs.h"

__global__ void sample_and_scale(const int *in, int *sample, int *out) {
  __shared__ int any;
  int i = blockIdx.x * blockDim.x + threadIdx.x, value = in[i];
  any = value;  // cuvet: allow(shared-race)
  __syncthreads();
  if (threadIdx.x == 0) sample[blockIdx.x] = any;
  out[i] = max(min(value, 80), 10) * 3 - (value >> 2) + (value ^ 5);
}

__global__ void flag_and_count(const int *in, int *culprit, int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, value = in[i], bits = 0;
  if (value > 90) *culprit = i;  // cuvet: allow(global-race)
  for (; value; value >>= 1) bits += (value & 1) + 2;
  out[i] = bits + 17;
}

int main() {
  int *in = scattered<int>(256, 0, 100);
  sample_and_scale<<<2, 128>>>(in, zeros<int>(2), zeros<int>(256));
  flag_and_count<<<2, 128>>>(in, zeros<int>(1), zeros<int>(256));
  return cudaDeviceReset();
}
