#include "smooth.h"

static __global__ void window_sums(const int *samples, int *sums, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  if (i >= count) return;
  for (int k = i - RADIUS; k <= i + RADIUS; k++)
    if (k >= 0 && k < count) sum += samples[k];
  sums[i] = sum;
}

void smooth(const int *samples, int *sums, int count) {
  window_sums<<<(count + 127) / 128, 128>>>(samples, sums, count);
}
