// Pendulums in double precision: products, divisions and square roots, all exactly rounded.
#include "race.h"

__host__ __device__ inline double swing(double x) {
  double v = 0;
  for (int step = 0; step < 16; step++) {
    v = fma(-0.125, x / sqrt(fma(x, x, 1.0)), v);
    x = fma(0.125, v, x);
  }
  return x;
}

__global__ void swing_all(const double *in, double *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = swing(in[i]);
}

int main() {
  const int n = 1 << 19;
  std::vector<double> starts(n), ends(n);
  for (int i = 0; i < n; i++) starts[i] = 0.5 + unit(i);
  double *in = upload(starts), *out = upload(ends);
  auto host = [&] {
    for (int i = 0; i < n; i++) ends[i] = swing(starts[i]);
  };
  return race(out, [&] { swing_all<<<n / 256, 256>>>(in, out); }, ends, host);
}
