#include <vector>
#include "check.h"

struct Settings { int period = 0; int threads = 2048; };
struct Plain { int rows, columns; };

__global__ void wrap(int *out, Settings settings) { *out %= settings.period; }  //~ error division-by-zero
__global__ void fill(double *out, int n) { if (threadIdx.x < n) out[threadIdx.x] = 0; }
__device__ void put(int *p, int v) { asm volatile("st.global.s32 [%0], %1;" ::"l"(p), "r"(v)); }  //~ error asm-constraint
__device__ void put_once(int *p, int v) { asm volatile("st.global.s32 [%0], %1;" ::"l"(p), "r"(v)); }
__global__ void hidden(int *p, int *q) { put(p, 1); put_once(q, *p); }

static void *raw(size_t size) {
  void *p;
  check(cudaMalloc(&p, size));  //~ error size-in-elements
  return p;
}

class Solver {
  double *in, *out;
  cudaEvent_t done;
  std::vector<double> staging;

 public:
  explicit Solver(int n) {
    check(cudaMalloc(&in, n * sizeof *in));
    check(cudaMalloc(&out, n * sizeof *out));
    check(cudaEventCreate(&done));
    staging.resize(n);
  }
  double first() const { return in[0]; }  //~ error device-pointer-on-host
  void fetch(int n) {
    check(cudaMemcpy(out, staging.data(), n * sizeof *out, cudaMemcpyDeviceToHost));  //~ error memcpy-direction
  }
};

int main(int n, char **) {
  Settings settings;
  wrap<<<1, 1>>>(on_device<int>(1), settings);
  fill<<<1, settings.threads>>>(on_device<double>(n), n);  //~ error launch-limits
  fill<<<1, 32>>>(static_cast<double *>(raw(n)), n);
  LAUNCHED();
  Solver solver(n);
  solver.fetch(n);
  Plain plain{4};
  return solver.first() + plain.rows / plain.columns;  //~ error division-by-zero
}
