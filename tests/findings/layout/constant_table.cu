#include <cstdio>

struct Flags {
#ifdef __CUDA_ARCH__
  unsigned spare : 2;
#endif
  unsigned mode : 3;
};
namespace setup { __constant__ Flags flags[2]; }

__global__ void read(int *out) {
  *out = setup::flags[threadIdx.x].mode; //~ layout-mismatch
}

int main() {
  Flags flags[2] = {};
  flags[0].mode = 5;
  int *out;
  cudaMallocManaged(&out, sizeof *out);
  cudaMemcpyToSymbol(setup::flags, flags, sizeof flags);
  read<<<1, 1>>>(out);
  cudaDeviceSynchronize();
  printf("%d\n", *out);
}
