// with: nvcc@12.9
// flags: -std=c++20
// verdict: compiler-crash
#include <cstdio>

// Applies a stateless scaling policy.
struct Triple {
  __device__ int operator()(int v) const { return 3 * v; }
};

template <class Policy> struct Stage {
  [[no_unique_address]] Policy policy;
};

__global__ void apply(const int *in, int *out) {
  Stage<Triple> stage{};
  out[threadIdx.x] = stage.policy(in[threadIdx.x]);
}

int main() {
  const int in[] = {1, 5, -4};
  int out[3] = {};
  int *d_in;
  int *d_out;
  cudaMalloc(&d_in, sizeof in);
  cudaMalloc(&d_out, sizeof out);
  cudaMemcpy(d_in, in, sizeof in, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof out);
  apply<<<1, 3>>>(d_in, d_out);
  cudaMemcpy(out, d_out, sizeof out, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 3; i++) printf("%d\n", out[i]);
  return 0;
}
