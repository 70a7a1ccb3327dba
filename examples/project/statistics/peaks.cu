#include "peaks.h"

__global__ void find_peaks(const int *samples, int count, int *peaks) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i > 0 && i + 1 < count && samples[i] > samples[i - 1] && samples[i] > samples[i + 1]) atomicAdd(peaks, 1);
}

void count_peaks(const int *samples, int count, int *peaks) {
  find_peaks<<<(count + 127) / 128, 128>>>(samples, count, peaks);
}
