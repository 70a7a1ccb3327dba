// flags: -gencode arch=compute_75,code=compute_75
// A binary with no machine code, whose PTX the driver assembles.
#include "show.h"

__constant__ int factor = 6;
__device__ int result;
__global__ void scale(int n) {
#ifdef __CUDA_ARCH__
  result = n * factor + __CUDA_ARCH__;
#endif
}

int main() {
  int value;
  cudaFuncAttributes attributes;
  LAUNCH(scale<<<1, 1>>>(7));
  SHOW(cudaMemcpyFromSymbol(&value, result, 4)); VALUE(value);
  cudaFuncGetAttributes(&attributes, scale); VALUE(attributes.ptxVersion); VALUE(attributes.binaryVersion);
}
