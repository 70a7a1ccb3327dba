// with: clang@22
// flags: -O2
// verdict: front-end
// Wrong at every level of optimisation: `fmod` becomes a division, a product and a difference.
#include <cstdio>

// Folds accumulated angles, in degrees, back into one turn.
__global__ void fold(double *degrees, double turn) {
  degrees[threadIdx.x] = __builtin_fmod(degrees[threadIdx.x], turn);
}

int main() {
  double degrees[] = {725, 1e19, 3e22}, *d;
  cudaMalloc(&d, sizeof degrees);
  cudaMemcpy(d, degrees, sizeof degrees, cudaMemcpyHostToDevice);
  fold<<<1, 3>>>(d, 360);
  cudaMemcpy(degrees, d, sizeof degrees, cudaMemcpyDeviceToHost);
  for (double v : degrees) printf("%g\n", v);
}
