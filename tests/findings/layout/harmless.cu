// The layouts differ, but only in what the kernel leaves alone or the host never sees.
#include <cstdio>

struct Field {
  float *data;
#ifdef __CUDA_ARCH__
  char unused[8];
#else
  const char *title;
  double spent;
#endif
};

struct Scratch {
#ifndef __CUDA_ARCH__
  long owner;
#endif
  float sum;
};

static __global__ void fill(Field field, Scratch *scratch) {
  scratch[threadIdx.x].sum = threadIdx.x;
  field.data[threadIdx.x] = 2 * scratch[threadIdx.x].sum;
}

int main() {
  Field field{};
  Scratch *scratch;
  cudaMallocManaged(&field.data, 4 * sizeof(float));
  cudaMalloc(&scratch, 4 * sizeof *scratch);
  fill<<<1, 4>>>(field, scratch);
  cudaDeviceSynchronize();
  printf("%g\n", field.data[3]);
}
