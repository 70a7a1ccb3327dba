// note: contraction
// Correct kernels whose floats depend on a compiler's choices. `cargo xtask mutate` changes them too.
#include <cuda_fp16.h>

#include "inputs.h"

__global__ void cross(const float *a, const float *b, float *out) {
  int i = threadIdx.x * 2;
  float z = a[i] * b[i + 1] - a[i + 1] * b[i], p = a[i] * b[i];
  out[i] = z * z * 0.37f - p * a[i + 1] * 1.1f;
  out[i + 1] = (p - a[i] * b[i]) + fmaxf(z, p) * 0.3f;
}

__global__ void pull(const double *x, int n, double *out) {
  double own = x[threadIdx.x], force = 0;
  for (int j = 0; j < n; j++) {
    double d = x[j] - own, r = d * d + 0.01;
    force += d / (r * sqrt(r));
  }
  out[threadIdx.x] = force * 0.5 - own * 1.25;
}

__global__ void escape(const float *x, const float *y, int *turns) {
  float re = 0, im = 0, cx = x[threadIdx.x] * 0.01f - 0.76f, cy = y[threadIdx.x] * 0.05f;
  int turn = 0;
  for (; turn < 200 && re * re + im * im < 4; turn++) {
    float next = re * re - im * im + cx;
    im = 2 * re * im + cy, re = next;
  }
  turns[threadIdx.x] = turn * 3 + 1;
}

__global__ void activate(const float *x, const float *y, float *out) {
  float v = x[threadIdx.x] * 0.7f - y[threadIdx.x];
  out[threadIdx.x] = v / (1 + expf(-v)) + logf(y[threadIdx.x] + 2) * expf(0.5f);
}

__global__ void blend(const float *x, const float *y, __half2 *out) {
  __half2 a = __floats2half2_rn(x[threadIdx.x], y[threadIdx.x]), b = __floats2half2_rn(y[threadIdx.x + 1], x[threadIdx.x + 2]);
  out[threadIdx.x] = a * b - b * b + a;
}

int main() {
  float *x = scattered<float>(256, -3, 3), *y = scattered<float>(256, 0.1, 3);
  cross<<<1, 128>>>(x, y, zeros<float>(256));
  pull<<<1, 64>>>(scattered<double>(64, -1, 1), 19, zeros<double>(64));
  escape<<<1, 128>>>(x, y, zeros<int>(128));
  activate<<<1, 128>>>(x, y, zeros<float>(128));
  blend<<<1, 128>>>(x, y, zeros<__half2>(128));
  return cudaDeviceReset();
}
