// A file of the size that people ask about.
#include <cstdio>

__global__ void scale(int *values, int count, int factor) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = i * factor;
}

int main() {
  int *values;
  cudaMallocManaged(&values, 1000 * sizeof *values);
  scale<<<4, 256>>>(values, 1000, 3);
  cudaDeviceSynchronize();
  printf("%d\n", values[999]);
  return cudaFree(values) != cudaSuccess;
}
