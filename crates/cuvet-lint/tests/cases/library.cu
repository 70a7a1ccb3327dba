// A file with no main, whose functions other files call.
#include <cooperative_groups.h>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>
#include "check.h"

__global__ void ones(float *p, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) p[i] = 1;
}
template <class T> __global__ void clear(T *p) { p[threadIdx.x] = 0; }
template <class F> __global__ void each(F body) { body(threadIdx.x); }

class Solver {
  float *device, *host, *either;
  int n;

 public:
  explicit Solver(int n) : n(n) {
    check(cudaMalloc(&device, n * sizeof(float)));
    check(cudaMalloc(&either, n * sizeof(float)));
    host = new float[n];
  }
  void use(float *given) { either = given; }
  float last() { return either[n - 1]; }
  float first() { return device[0]; }  //~ error device-pointer-on-host
  void run() { ones<<<1, 32>>>(host, n); LAUNCHED(); }  //~ error host-pointer-to-kernel
  void fetch() { check(cudaMemcpy(host, device, sizeof(float), cudaMemcpyHostToDevice)); }  //~ error memcpy-direction
};
static float *pool;
void make_pool() { check(cudaMalloc(&pool, sizeof(float))); }
float peek_at_pool() { return *pool; }  //~ error device-pointer-on-host

float through_a_smart_pointer() {
  std::unique_ptr<float[], decltype(&cudaFree)> owned(on_device<float>(4), cudaFree);
  return owned[0];  //~ error device-pointer-on-host
}
void aligned() {
  float *host;
  if (posix_memalign((void **)&host, 64, 16 * sizeof(float))) return;
  ones<<<1, 4>>>(host, 4);  //~ error host-pointer-to-kernel
  LAUNCHED();
}
void captures() {
  float *host = new float[4], *device = on_device<float>(4);
  each<<<1, 4>>>([=] __device__(int i) { host[i] = 0; });  //~ error host-pointer-to-kernel
  each<<<1, 4>>>([=] __device__(int i) { device[i] = 0; });
  LAUNCHED();
}
struct Field {
  float *cells;
  void by_pointer() { each<<<1, 4>>>([=] __device__(int i) { cells[i] = 0; }); }  //~ error host-pointer-to-kernel
  void by_copy() { each<<<1, 4>>>([=, *this] __device__(int i) { cells[i] = 0; }); }
};
void captures_this() {
  Field field{on_device<float>(4)};
  field.by_pointer();
  field.by_copy();
  LAUNCHED();
}

template <class T> void clear_all(T *p) { clear<<<1, 4>>>(p); }  //~ warning unchecked-launch
template void clear_all<float>(float *);
template <class T> void never_instantiated(T *p) { clear<<<1, 4>>>(p); }

static cudaError_t waited() {
  cudaError_t status = cudaDeviceSynchronize();
  if (status) exit(1);
  return status;
}
void statuses(float *p, float *q) {
  waited();
  if (cudaFree(p) != cudaSuccess) cudaGetLastError();
  [[maybe_unused]] cudaError_t dropped = cudaMemset(q, 0, sizeof(float));
  int number = cudaDeviceSynchronize();  //~ warning unchecked-call
  cudaError_t status = cudaDeviceSynchronize();
  check(status);
  status = cudaSetDevice(0);  //~ warning unchecked-call
}

__global__ void in_bytes(int4 *p, size_t size) {
  for (size_t i = threadIdx.x; i < size / sizeof(int4); i += blockDim.x) p[i].x = 0;
}
__global__ void as_bytes(int4 *p, size_t size) {
  if (threadIdx.x < size) reinterpret_cast<char *>(p)[threadIdx.x] = 0;
}
void right_sizes(size_t size, const std::vector<uint8_t> &image) {
  float *small, *larger;
  int4 *wide;
  uchar4 *pixels;
  check(cudaMalloc(&small, 16));
  ones<<<1, 4>>>(small, 4);
  check(cudaMalloc(&larger, 64 * 4));
  ones<<<1, 256>>>(larger, 64);
  check(cudaMalloc(&wide, size));
  in_bytes<<<1, 256>>>(wide, size);
  as_bytes<<<1, 256>>>(wide, size);
  check(cudaMalloc(&pixels, image.size()));
  LAUNCHED();
}
void upload(float *to, const float *from, int n) {
  check(cudaMemcpy(to, from, n, cudaMemcpyHostToDevice));  //~ warning size-in-elements
}
void rounds_too_late(float *p, int n) {
  ones<<<(n + 255) / 256, 256>>>(p, n);
  ones<<<ceil(n / 256), 256>>>(p, n);  //~ warning truncated-grid
  LAUNCHED();
}

__device__ unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
__global__ void wide_indices(uint64_t *p, size_t width) {
  size_t through_a_helper = thread_number();  //~ error index-overflow
  size_t shifted = (blockIdx.x << 10) + threadIdx.x;  //~ error index-overflow
  size_t row = size_t(thread_number()) * width;
  uint64_t hash = thread_number() * 2654435761u;
  p[through_a_helper + shifted + row] = hash;
}
__global__ void part_of_the_grid(unsigned n) {
  if (cooperative_groups::this_grid().thread_rank() < n) __syncthreads();  //~ error divergent-barrier
}
__device__ unsigned smaller(unsigned a, unsigned b) {
  unsigned least;
  asm("{.reg .pred p, q; setp.lt.u32 p|q, %1, %2; @p mov.u32 %0, %1; @q mov.u32 %0, %2;}" : "=r"(least) : "r"(a), "r"(b));
  return least;
}
int set_by_a_callback() {
  int n = 0;
  std::function<void()> callback = [&] { n = 3; };
  callback();
  return 10 / n;
}

#define WAIT cudaDeviceSynchronize
__host__ __device__ void hidden_by_a_macro() {
#ifndef __CUDA_ARCH__
  WAIT();  //~ warning unchecked-call
#endif
}
