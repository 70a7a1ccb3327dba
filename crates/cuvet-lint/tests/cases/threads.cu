#include <cooperative_groups.h>
#include "check.h"
namespace cg = cooperative_groups;

constexpr unsigned kAll = 0xffffffff;
#define BARRIER() __syncthreads()

__device__ int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ void publish() { __syncthreads(); }  //~ error divergent-barrier
__device__ void leave_early(int n) {
  if (threadIdx.x >= n) return;
  __syncthreads();  //~ error divergent-barrier
}

__global__ void barriers(int *data, int n) {
  if (global_id() < n) publish();
  leave_early(n);
  for (int i = threadIdx.x; i < n; i += blockDim.x) BARRIER();  //~ error divergent-barrier
  if (data[threadIdx.x] > 0) __syncthreads();  //~ error divergent-barrier
  auto block = cg::this_thread_block();
  if (block.thread_rank() < 32) block.sync();  //~ error divergent-barrier
  for (int round = 0; round < n; ++round) {
    __syncthreads();  //~ error divergent-barrier
    if (data[threadIdx.x] == round) break;
  }
  int left = threadIdx.x;
  while (left) { left /= 2; __syncthreads(); }  //~ error divergent-barrier
  switch (threadIdx.x % 2) { case 0: __syncthreads(); }  //~ error divergent-barrier
  if (global_id() >= n) return;
  __syncthreads();
}

__global__ void agreed(int *data, int n) {
  __shared__ int done;
  if (blockIdx.x == 0) __syncthreads();
  if (data[blockIdx.x] > 0) __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) __syncthreads();
  for (int i = 0; i < n; ++i) {
    if (threadIdx.x == i) continue;
    data[threadIdx.x] = i;
  }
  while (__syncthreads_or(data[threadIdx.x])) data[threadIdx.x] /= 2;
  do {
    __syncthreads();
    if (threadIdx.x == 0) done = data[0];
    __syncthreads();
  } while (!done);
  if (threadIdx.x < 256) __syncthreads();
  if (__all_sync(kAll, data[threadIdx.x % 32])) __syncthreads();
  if (threadIdx.x < 32) data[threadIdx.x] = __shfl_down_sync(kAll, n, 1);
  if (threadIdx.x < 16) data[threadIdx.x] = __shfl_down_sync(0xffff, n, 1);
  if (data[threadIdx.x / 32]) __syncwarp();
  unsigned mask = __ballot_sync(kAll, threadIdx.x < 20);
  if (threadIdx.x < 20) data[threadIdx.x] = __shfl_down_sync(mask, n, 1);
  __shfl_xor_sync(threadIdx.x % 32 < 16 ? 0xffff : 0xffff0000, n, 1);
}

template <unsigned Mask> __device__ int across(int v) { return __shfl_xor_sync(Mask, v, 1); }  //~ error warp-mask
__device__ int total(int v) {
  for (int d = 16; d; d >>= 1) v += __shfl_down_sync(kAll, v, d);  //~ error warp-mask
  return v;
}

__global__ void masks(int *data, int n) {
  int v = across<0xff>(n);
  if (global_id() < n) v = total(v);
  if (threadIdx.x % 2) __syncwarp();  //~ error warp-mask
  for (int s = 128; s > 0; s /= 2)
    if (threadIdx.x < s) v += __ballot_sync(kAll, v);  //~ error warp-mask
  v += __shfl_down_sync(__activemask(), v, 1);  //~ warning implicit-warp-sync
  if (global_id() >= n) return;
  data[global_id()] = __any_sync(kAll, v);
}

__global__ void exchange(float *data, int n) {
  __shared__ float tile[256], small[128], row[256];
  unsigned t = threadIdx.x;
  tile[t] = data[t];
  data[t] = tile[255 - t];  //~ warning missing-barrier
  __syncthreads();
  small[t] = 0;  //~ warning shared-out-of-bounds
  for (int i = 0; i < n; ++i) {
    row[t] = data[t + i];  //~ warning missing-barrier
    __syncthreads();
    data[t] = row[t ^ 64];
  }
  __syncthreads();
  if (t == 0) for (int i = 0; i <= 256; ++i) data[0] += tile[i];  //~ warning shared-out-of-bounds
  __syncthreads();
  volatile float *v = tile;
  if (t < 16) v[t] += v[t + 8];  //~ warning implicit-warp-sync
  if (t < n) data[1] += data[t];  //~ warning uniform-address-race
}

__global__ void reduce(const float *in, float *out) {
  __shared__ float partial[256];
  partial[threadIdx.x] = in[global_id()];
  __syncthreads();
  for (unsigned span = blockDim.x / 2; span > 0; span >>= 1) {
    if (threadIdx.x < span) partial[threadIdx.x] += partial[threadIdx.x + span];
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] += partial[0];
}

__global__ void slow(float *out) {
  __shared__ float tile[32][32], padded[32][33];
  tile[threadIdx.x][0] = 0;  //~ warning strided-access
  padded[threadIdx.x][0] = 0;
  out[threadIdx.x * 64] = 1;  //~ warning strided-access
  out[threadIdx.x] = out[threadIdx.x] * 0.5;  //~ warning double-in-float-kernel
  out[threadIdx.x] *= 0.5f;
}

struct Sizes { int width, height; };
__global__ void columns(int width, int height) {
  for (int at = threadIdx.x; at < width * height + threadIdx.x; at += width) __syncthreads();
}
template <int Rows> __global__ void rows(int given) {
  if (threadIdx.y >= (Rows ? Rows : given)) return;
  __syncthreads();
}
void launch_by_sizes(const Sizes *sizes) {
  columns<<<1, 64>>>(sizes->width, sizes->height);
  const int height = sizes->height;
  if (height == 2) rows<2><<<1, dim3(32, height)>>>(0);
  else rows<0><<<1, dim3(32, height)>>>(height);
  LAUNCHED();
}

void launch(int *numbers, float *reals, int n) {
  barriers<<<4, 256>>>(numbers, n);
  agreed<<<4, 256>>>(numbers, 1024);
  masks<<<4, 256>>>(numbers, 1000);
  exchange<<<1, 256>>>(reals, n);
  reduce<<<4, 256>>>(reals, reals);
  slow<<<1, 32>>>(reals);
  LAUNCHED();
}
