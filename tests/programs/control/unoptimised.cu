// flags: -G
// Debug code keeps everything in memory, calls every intrinsic, and guards each warp operation.
#include "../kit.h"

struct Range { int low, high; __device__ int clamp(int x) const { return min(max(x, low), high); } };
__device__ unsigned collatz(unsigned n) { return n <= 1 ? 0 : 1 + collatz(n % 2 ? 3 * n + 1 : n / 2); }

__global__ void mixed(const int *in, Range range, long long *out) {
  __shared__ int totals[4];
  const int t = threadIdx.x;
  if (t < 4) totals[t] = 0;
  __syncthreads();
  int v = range.clamp(in[t]);
  const unsigned odd = __ballot_sync(~0u, v & 1);
  if (v & 1) v += __shfl_sync(odd, v, __ffs(odd) - 1) + __popc(__match_any_sync(odd, v % 3));
  else v -= __reduce_max_sync(~odd, v);
  switch (t % 5) {
    case 0: v += collatz(t % 11); break;
    case 1: v = (v * 1000000007ll) % 977; break;
    case 2: v = int(sqrt(double(abs(v))) / 0.3); break;
    case 3: v = int(__fdiv_rn(v, 0.7f));
  }
  atomicAdd(totals + t % 4, v);
  const int count = __syncthreads_count(v > 50);
  out[t] = (long long)totals[t % 4] * count + v;
}

int main() {
  cudaDeviceSetLimit(cudaLimitStackSize, 8192);
  Buffer<int> in(96, below(200));
  Buffer<long long> out(96);
  mixed<<<1, 96>>>(in, {20, 170}, out);
  out.show("results");
}
