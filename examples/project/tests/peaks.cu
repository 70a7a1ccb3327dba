#include "peaks.h"

int main() {
  const int count = 300;
  int *samples;
  cudaMallocManaged(&samples, (count + 1) * sizeof(int));
  for (int i = 0; i < count; i++) samples[i] = i % 10;
  samples[count] = 0;
  count_peaks(samples, count, samples + count);
  bool is_right = cudaDeviceSynchronize() == cudaSuccess && samples[count] == 29;
  cudaFree(samples);
  return !is_right;
}
