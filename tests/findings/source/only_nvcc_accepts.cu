// flags: -Xcompiler -fopenmp,-DNARROW -DFACTORS=3\\,100000
// clang, which finds the overflows, refuses something in each function here.
#include <cuda/barrier>
#include <omp.h>

#if defined(__NVCC__) && __CUDACC_VER_MAJOR__ >= 12 && defined(_OPENMP) && defined(NARROW)
typedef int total;
#else
typedef long long total;
#endif

struct Pair {
  int first, second;
  __device__ Pair() : first(0), second(0) {}
};
__managed__ int side;

int on_host(int x) { return x; }
#pragma nv_exec_check_disable
template <class T> __host__ __device__ T either(T x) {
  if (x < 0) return on_host(x);
  return x;
}

template <class T> struct Half { __device__ T of(T); };
template <class T> T Half<T>::of(T x) { return x / 2; }
__device__ int twice(int);
__host__ __device__ int twice(int x) { return 2 * x; }

template <int N> __global__ void constructed(long long *out) {
  __shared__ cuda::barrier<cuda::thread_scope_block> ready;
  __shared__ Pair pairs[N], spare;
  if (threadIdx.x == 0) init(&ready, blockDim.x), spare.first = 1;
  __syncthreads();
  pairs[threadIdx.x].first = side;
  ready.arrive_and_wait();
  out[threadIdx.x] = total(pairs[threadIdx.x ^ 1].first) * side * spare.first; //~ signed-overflow
}

__global__ void spelled_otherwise(long long *out) {
  auto index = threadIdx;
  int lane, factors[] = {FACTORS};
  asm("mov.u32 %0, %laneid;" : "=r"(lane));
#pragma unroll
  if (lane == index.x) __stcs(out + lane, __ldca(out + lane) + 1);
  __nv_atomic_fetch_add((int *)(out + 2), 1, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
  out[lane] = total(twice(Half<int>().of(either(side)))) * factors[1]; //~ signed-overflow
}

int main() {
  long long *out;
  cudaMalloc(&out, 24);
  cudaMemset(out, 0, 24);
  int threads = min(2, max(2u, omp_get_max_threads()));
  double unused = __builtin_powi(rsqrt(2.0), 2) + __builtin_has_attribute(main, cold);
  if (int length = sizeof(__builtin_shuffle((int __attribute__((vector_size(8)))){}, (int __attribute__((vector_size(8)))){}))) side = 100000;
  constructed<2><<<1, threads>>>(out);
  spelled_otherwise << <1, threads >> >(out);
  return cudaFree(out);
}
