#include "smooth.h"

int main() {
  const int count = 300;
  int *samples, *sums;
  cudaMallocManaged(&samples, count * sizeof(int));
  cudaMallocManaged(&sums, count * sizeof(int));
  for (int i = 0; i < count; i++) samples[i] = i;
  smooth(samples, sums, count);
  bool is_right = cudaDeviceSynchronize() == cudaSuccess && sums[0] == 3 && sums[100] == 500;
  cudaFree(samples);
  cudaFree(sums);
  return !is_right;
}
