// with: nvcc@12.6
// verdict: ptxas
// A real fault is still found in a kernel whose other results, in the same buffer, may legally vary.
#include "../common.h"

__global__ void mixed(int last, const float *in, float *out) {
  float x = in[threadIdx.x] / 7, y = in[threadIdx.x] / 11;
  atomicAdd(out + 2, x * y - y * y);
  out[4 + atomicAdd((int *)out + 3, 1)] = clock();
  int bin = max(min((int)threadIdx.x, last), 0);
  atomicAdd((int *)out, bin == last); //~ wrong-code
}

int main() {
  mixed<<<1, 10>>>(50, counting<float>(10, 1), zeros<float>(16));
  cudaDeviceSynchronize();
}
