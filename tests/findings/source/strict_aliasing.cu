// with: clang@20
// flags: -O2
// verdict: source
// rule: strict-aliasing
#include <cstdio>

// Clears the sign of each sample and reports the change.
__global__ void rectify(float *samples, float *change, int offset) {
  float *value = samples + threadIdx.x;
  unsigned *bits = (unsigned *)samples + threadIdx.x + offset;
  float before = *value;
  *bits &= 0x7fffffffu;
  change[threadIdx.x] = *value - before;
}

int main() {
  const float samples[] = {-1.5f, 2.0f, -4.0f, 8.0f};
  float change[4] = {};
  float *d_in;
  float *d_out;
  cudaMalloc(&d_in, sizeof samples);
  cudaMalloc(&d_out, sizeof change);
  cudaMemcpy(d_in, samples, sizeof samples, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof change);
  rectify<<<1, 4>>>(d_in, d_out, 0);
  cudaMemcpy(change, d_out, sizeof change, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 4; i++) printf("%g\n", change[i]);
  return 0;
}
