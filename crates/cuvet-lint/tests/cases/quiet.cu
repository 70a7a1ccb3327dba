// Correct code that looks like a defect, each beside the defect.
#include <cub/block/block_reduce.cuh>
#include "check.h"

constexpr int kRadius = 2, kThreads = 64;

__global__ void halo(int *out) {
  __shared__ int tile[kThreads + 2 * kRadius], short_tile[kThreads + 2 * kRadius];
  for (int j = -kRadius; j <= kRadius; ++j) *out = tile[threadIdx.x + kRadius + j];
  out[1] = tile[threadIdx.x - 1 + kRadius] + (tile + kRadius)[threadIdx.x - kRadius];
  for (int j = -kRadius; j <= kRadius; ++j) *out = short_tile[threadIdx.x + j];  //~ warning shared-out-of-bounds
}

__device__ void own_slot(int *data, int n) {
  __shared__ int slots[kThreads];
  if (threadIdx.x >= n) return;
  slots[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = slots[0] + __any_sync(~0u, n);
}
__device__ void next_slot(int *data, int n) {
  __shared__ int slots[kThreads + 1];
  if (threadIdx.x >= n) return;
  slots[threadIdx.x] = data[threadIdx.x];
  __syncthreads();  //~ warning divergent-barrier
  data[threadIdx.x] = slots[threadIdx.x + 1];
}
__global__ void ends_with_own(int *data, int n) { own_slot(data, n); }
__global__ void ends_with_next(int *data, int n) { next_slot(data, n); }
__global__ void reduces(int *data, int n) {
  __shared__ cub::BlockReduce<int, kThreads>::TempStorage room;
  if (threadIdx.x >= n) return;
  data[threadIdx.x] = cub::BlockReduce<int, kThreads>(room).Sum(n);  //~ warning divergent-barrier
}

__global__ void votes(const int *in, int *out, int n) {
  int count = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x)
    count += __popc(__ballot_sync(__activemask(), in[i]));  //~ warning implicit-warp-sync
  out[threadIdx.x] = count;
}
__global__ void stale(int *out, int n) {
  const unsigned mask = __activemask();
  for (int i = threadIdx.x; i < n; i += blockDim.x)
    out[i] = __shfl_sync(mask, i, __ffs(mask) - 1);  //~ warning implicit-warp-sync
}
__global__ void aggregated(int *out, int *total, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    const unsigned mask = __activemask();
    int leader = __ffs(mask) - 1, first = 0;
    if (threadIdx.x % 32 == leader) first = atomicAdd(total, __popc(mask));
    out[i] = __shfl_sync(mask, first, leader);
  }
}
__global__ void descends(const int *next, int *node, int key) {
  if (next[threadIdx.x] == key) *node = next[*node + threadIdx.x];
}

__global__ void scans(int *out) {
  __shared__ int sums[33];
  sums[threadIdx.x] += __shfl_sync(~0u, sums[threadIdx.x + 1], 1);
}
__global__ void head(int *out, int n) { if (threadIdx.x < n) out[threadIdx.x] = 0; }
__global__ void pitched(int *out, size_t pitch, size_t rows) { out[threadIdx.x] = pitch * rows; }
void sizes_in_bytes(int *device, int *host, size_t pitch, size_t rows) {
  for (int size = 1024; size <= 8192; size *= 2) check(cudaMemcpy(device, host, size, cudaMemcpyDefault));
  check(cudaMemset(device, 0, pitch * rows));
  pitched<<<1, 32>>>(device, pitch, rows);
  LAUNCHED();
}

void launch(int *data, int n) {
  scans<<<1, 32>>>(data);
  head<<<1, 32>>>(data, 40);
  head<<<4096 / n, n>>>(data, 4096);
  halo<<<1, kThreads>>>(data);
  ends_with_own<<<1, kThreads>>>(data, n);
  ends_with_next<<<1, kThreads>>>(data, n);
  LAUNCHED();
}
void freed_in_the_first_round(int n) {
  int *once = new int, *always = new int;
  for (int round = 0; round < n; ++round) {
    if (round == 0) delete once;
    delete always;  //~ warning allocator-mismatch
  }
}
#define REPORT(call) if (call != cudaSuccess) puts(cudaGetErrorString(call))
void freed_in_a_macro() {
  int *device = on_device<int>(1);
  REPORT(cudaFree(device));
}
char double_buffer(const char *device, size_t half) {
  char *host;
  check(cudaMallocHost(&host, 2 * half));
  check(cudaMemcpyAsync(host + half, device, half, cudaMemcpyDeviceToHost));
  char first = host[0];
  return first + host[half];  //~ warning read-before-sync
}
void offloaded() {
  int *device = on_device<int>(4);
#pragma acc parallel loop deviceptr(device)
  for (int i = 0; i < 4; ++i) device[i] = i;
}
