// verdict: launch
#include <cstdio>

// Runs a few mixing rounds over a large per-thread state.
__global__ void mix(const unsigned *seed, unsigned *out, int rounds) {
  unsigned s[96];
#pragma unroll
  for (int i = 0; i < 96; i++) s[i] = seed[0] * (i + 1) + threadIdx.x;
#pragma unroll 1
  for (int r = 0; r < rounds; r++) {
#pragma unroll
    for (int i = 0; i < 96; i++) s[i] = s[i] * 33 + (s[(i + 7) % 96] >> 3);
  }
  unsigned digest = 0;
#pragma unroll
  for (int i = 0; i < 96; i++) digest ^= s[i];
  atomicAdd(out, digest);
}

int main() {
  const unsigned seed[] = {12345};
  unsigned out[1] = {};
  unsigned *d_in;
  unsigned *d_out;
  cudaMalloc(&d_in, sizeof seed);
  cudaMalloc(&d_out, sizeof out);
  cudaMemcpy(d_in, seed, sizeof seed, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof out);
  mix<<<1, 1024>>>(d_in, d_out, 3);
  cudaMemcpy(out, d_out, sizeof out, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 1; i++) printf("%08x\n", out[i]);
  return 0;
}
