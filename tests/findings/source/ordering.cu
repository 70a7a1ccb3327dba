// Waits, fences and barriers that are missing, too lax or too narrow.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cub/block/block_reduce.cuh>

#include "../common.h"
#include "../vectors.h"

__global__ void one_stage_behind(const int *in, int *out) {
  __shared__ int stages[2][64];
  int sum = 0;
  for (int step = 0; step < 4; step++) {
    __pipeline_memcpy_async(&stages[step % 2][threadIdx.x], in + 64 * step + threadIdx.x, 4);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    sum += stages[step % 2][threadIdx.x ^ 33];  //~ shared-race
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}

__global__ void neighbours_total(int *totals, volatile int *done) {
  int own = totals[2 + blockIdx.x];
  if (blockIdx.x == 1) {
    while (!*done) {}
    own += totals[0];  //~ global-race
  }
  totals[blockIdx.x] = own;
  __threadfence();
  *done = 1;
}

__global__ void compacts(const int *in, int *out) {
  __shared__ int kept[32];
  unsigned odd = __ballot_sync(~0u, in[threadIdx.x] % 2);
  if (odd >> threadIdx.x & 1) kept[__popc(odd & ((1u << threadIdx.x) - 1))] = in[threadIdx.x];
  int count = __shfl_sync(~0u, __popc(odd), 0);
  if (threadIdx.x < count) out[threadIdx.x] = kept[threadIdx.x];  //~ shared-race
}

__global__ void overbooks(int *left) {
  if (*left > -5) atomicSub(left, 1);  //~ global-race
}

__global__ void queues_twice(volatile int *visited, int *tail) {
  if (visited[threadIdx.x % 4] == 0) {
    atomicOr((int *)&visited[threadIdx.x % 4], 1);  //~ global-race
    atomicAdd(tail, 1);
  }
}

__global__ void reduces_twice(const int *in, int *out, int rounds) {
  __shared__ cub::BlockReduce<int, 64>::TempStorage storage;
  for (int round = 0; round < rounds; round++)
    out[threadIdx.x] = cub::BlockReduce<int, 64>(storage).Sum(in[threadIdx.x] + round);  //~ shared-race
}

__global__ void accumulates(Vector *total) {
  *total += Vector{1.f * threadIdx.x, 2, 3};  //~ global-race
}

__global__ void __cluster_dims__(2) leaves_early(int *out) {
  __shared__ int rank;
  auto cluster = cooperative_groups::this_cluster();
  rank = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&rank, 1 - blockIdx.x);  //~ cluster-shared-lifetime
}

int main() {
  int *in = counting<int>(256), *out = zeros<int>(64);
  one_stage_behind<<<1, 64>>>(in, out);
  neighbours_total<<<2, 1>>>(counting<int>(4), zeros<int>(1));
  compacts<<<1, 32>>>(in, out);
  overbooks<<<2, 32>>>(zeros<int>(1));
  queues_twice<<<1, 32>>>(zeros<int>(4), zeros<int>(1));
  reduces_twice<<<1, 64>>>(in, out, 2);
  accumulates<<<1, 2>>>(zeros<Vector>(1));
  leaves_early<<<2, 1>>>(out);
  cudaDeviceSynchronize();
}
