// flags: -gencode arch=compute_80,code=sm_80
// A binary whose only machine code is for another generation.
#include "show.h"

__device__ int result;
__global__ void store() { result = 1; }

int main() {
  int *p, value;
  cudaFuncAttributes attributes;
  SHOW(cudaMalloc(&p, 4));
  LAUNCH(store<<<1, 1>>>());
  SHOW(cudaMemcpyFromSymbol(&value, result, 4));
  SHOW(cudaFuncGetAttributes(&attributes, store));
  SHOW(cudaDeviceSynchronize());
}
