// Undefined behaviour that gives the expected result on a GPU.
#include "../common.h"

__global__ void folded_divisor(int *out) {
  unsigned slot = 0;
  out[slot] = 1 / slot; //~ division-by-zero
}

__global__ void hash(const int *in, int *out) {
  out[threadIdx.x] = in[threadIdx.x] * 1103515245 + 12345; //~ signed-overflow
}

__global__ void lanes_below(unsigned *out) {
  out[threadIdx.x] = (1u << (threadIdx.x + 1)) - 1; //~ shift-range
}

__device__ int sign_of(int value) { //~ missing-return
  if (value > 0) return 1;
  if (value < 0) return -1;
}

__global__ void signs(const int *in, int *out) { out[threadIdx.x] = sign_of(in[threadIdx.x]); }

__global__ void twice(const int *__restrict__ in, int *__restrict__ out) {
  out[threadIdx.x] = 2 * in[threadIdx.x]; //~ restrict-aliasing
}

int main() {
  int *in = counting<int>(32), *out = zeros<int>(32);
  folded_divisor<<<1, 1>>>(out);
  hash<<<1, 32>>>(in, out);
  lanes_below<<<1, 32>>>((unsigned *)out);
  signs<<<1, 32>>>(in, out);
  twice<<<1, 32>>>(in, in);
  cudaDeviceSynchronize();
}
