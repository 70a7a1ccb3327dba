// with: clang@20
// flags: -O2
// verdict: front-end
#include <cstdio>

// Moves points by a small two-component step.
typedef signed char Step __attribute__((ext_vector_type(2)));

__global__ void advance(const int *from, int *to, Step step) {
  int i = 2 * threadIdx.x;
  to[i] = from[i] + step.x;
  to[i + 1] = from[i + 1] + step.y;
}

int main() {
  const int from[] = {10, 20, 30, 40};
  int to[4] = {};
  int *d_in;
  int *d_out;
  cudaMalloc(&d_in, sizeof from);
  cudaMalloc(&d_out, sizeof to);
  cudaMemcpy(d_in, from, sizeof from, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof to);
  advance<<<1, 2>>>(d_in, d_out, Step{3, -5});
  cudaMemcpy(to, d_out, sizeof to, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 4; i++) printf("%d\n", to[i]);
  return 0;
}
