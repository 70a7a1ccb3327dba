#include <vector>
#include "check.h"

__global__ void clear(float *p, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) p[i] = 0; }
__global__ void total(float *p, int blocks) { p[threadIdx.x] = blocks; }
struct Field { float *data; int cells; };

void by_size(float *p, const std::vector<float> &h) {
  clear<<<h.size() / 256, 256>>>(p, h.size());  //~ warning truncated-grid
  int n = h.size();
  clear<<<n / 256, 256>>>(p, n);  //~ warning truncated-grid
  clear<<<(h.size() + 255) / 256, 256>>>(p, h.size());
  LAUNCHED();
}
void by_member(const Field &field) {
  clear<<<field.cells / 256, 256>>>(field.data, field.cells);  //~ warning truncated-grid
  LAUNCHED();
}
void tail_by_remainder(float *p, int n) {
  int full = n / 256;
  if (full) clear<<<full, 256>>>(p, n);
  if (n % 256) clear<<<1, 256>>>(p + full * 256, n % 256);
  LAUNCHED();
}
void tail_by_difference(float *p, int n, int threads) {
  int done = threads * (n / threads);
  clear<<<1, threads>>>(p + done, n - done);
  clear<<<n / threads, threads>>>(p, n);
  LAUNCHED();
}
void tail_by_mask(float *p, int n) {
  clear<<<n / 256, 256>>>(p, n);
  if (n & 255) clear<<<1, n & 255>>>(p + (n & ~255), 256);
  LAUNCHED();
}
void constant_tail(float *p) {
  int n = 1000;
  clear<<<n / 256, 256>>>(p, n);
  clear<<<1, 256>>>(p + n / 256 * 256, n % 256);
  LAUNCHED();
}
void no_tail(float *p, int n, int other) {
  clear<<<n / 256, 256>>>(p, n);  //~ warning truncated-grid
  total<<<1, 256>>>(p, n / 256);
  clear<<<1, 256>>>(p, other % 256);
  LAUNCHED();
}
