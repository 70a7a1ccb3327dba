#include <array>
#include <vector>
#include <cassert>
#include <stdexcept>
#include "check.h"

template <class K, class... A> void start(K kernel, dim3 grid, dim3 block, A... arguments) {
  kernel<<<grid, block>>>(arguments...);  //~ error launch-limits //~ error host-pointer-to-kernel
  LAUNCHED();
}
template <class T> struct DeviceArray {
  T *pointer = nullptr;
  size_t count;
  explicit DeviceArray(size_t n) : count(n) { check(cudaMalloc(&pointer, count)); }  //~ error size-in-elements
  ~DeviceArray() { (void)cudaFree(pointer); }
  T *get() const { return pointer; }
  void read(std::vector<T> &host) { check(cudaMemcpy(host.data(), pointer, count * sizeof(T), cudaMemcpyHostToDevice)); }  //~ error memcpy-direction
};
template <int N> struct Tile { static constexpr int rows = N / 64, threads = N * N; };
template <class T> __device__ T lane_sum(T v, int width) {
  unsigned mask = (1u << width) - 1;
  return v + __shfl_xor_sync(mask, v, 1);  //~ error warp-mask
}
__device__ bool is_leader() { return threadIdx.x == 0 && threadIdx.y == 0; }
__device__ __forceinline__ unsigned lane() { return threadIdx.x & 31; }
template <class F> __device__ void each(int n, F body) { for (int i = threadIdx.x; i < n; i += blockDim.x) body(i); }

__global__ void fill(float *out, size_t n) { if (threadIdx.x < n) out[threadIdx.x] = 0; }
template <int N> __global__ void work(float *out, int n) {
  out[0] = n % Tile<N>::rows;  //~ error division-by-zero
  out[threadIdx.x] = lane_sum(1.f, 16);
  if (is_leader()) __syncthreads();  //~ error divergent-barrier
  each(n, [&](int i) { out[i] = 0; __syncthreads(); });  //~ error divergent-barrier
  bool active = lane() < 24;
  if (!active) out[1] = 0; else out[2] = __shfl_sync(~0u, n, 0);  //~ error warp-mask
  int steps = 0;
  for (unsigned t = threadIdx.x; t; t >>= 1) ++steps;
  for (int s = 0; s < steps; ++s) __syncthreads();  //~ error divergent-barrier
  int stride = 16;
  for (; stride > 0; stride /= 2) out[3] = 0;
  out[4] = n / stride;  //~ error division-by-zero
}
template <class T> __global__ void never_used(T *out) {
  if (threadIdx.x < 7) { out[0] = 0; __syncthreads(); }  //~ error divergent-barrier
}
static void make(float **out, int n) { check(cudaMalloc(out, n * sizeof(float))); }
static void make(float *&out) { check(cudaMalloc(reinterpret_cast<void **>(&out), 4 * sizeof(float))); }
static float *table;
static float peek() { return table[0]; }  //~ error device-pointer-on-host
static void must(cudaError_t e) { if (e != cudaSuccess) throw std::runtime_error("x"); }
template <class F> void retry(F f) { f(); }  //~ warning unchecked-call

int main(int n, char **) {
  DeviceArray<float> array(1000);
  std::vector<float> host(1000);
  std::array<float, 4> small{};
  start(fill, 1, 2048, array.get(), size_t(1000));
  start(fill, 1, 32, small.data(), size_t(4));
  array.read(host);
  work<32><<<1, 64>>>(array.get(), 100);
  must(cudaGetLastError());
  float *a, *b, *both[2];
  make(&a, n); make(b); make(&table, n);
  for (int i = 0; i < 2; ++i) make(&both[i], n);
  float sum = a[0];  //~ error device-pointer-on-host
  sum += *(b + 1) + peek();  //~ error device-pointer-on-host
  sum += both[1][0];  //~ error device-pointer-on-host
  retry([&] { return cudaDeviceSynchronize(); });
  for (float *p : {a, b}) cudaMemset(p, 0, sizeof(float));  //~ warning unchecked-call
  const auto kind = n ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToHost;
  check(cudaMemcpy(table, host.data(), sizeof(float), kind));  //~ error memcpy-direction
  int threads = 256;
  threads *= 8;
  fill<<<1, threads>>>(table, 1);  //~ error launch-limits
  fill<<<dim3(1, Tile<300>::threads), 1>>>(table, 1);  //~ error launch-limits
  LAUNCHED();
  for (int i = 0; i < 3; ++i) {
    fill<<<1, 1>>>(table, 1);  //~ warning unchecked-launch
    if (i == n) return 0;
    LAUNCHED();
  }
  return sum;
}
