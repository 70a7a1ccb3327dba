// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// Missing waits and fences around bulk copies and `wgmma`. A GPU gives the right answer for most of them.
#include "../../programs/hopper.h"
#include "../common.h"

#define READY(barrier, count)                                                                                          \
  __shared__ Barrier barrier;                                                                                          \
  if (threadIdx.x == 0) barrier.init(count);                                                                           \
  __syncthreads();

__global__ void wrong_barrier(const int *in, int *out) {
  __shared__ alignas(16) int tiles[2][32];
  READY(first, 1)
  READY(second, 1)
  if (threadIdx.x == 0) {
    first.expect(128), load_bytes(tiles[0], in, 128, first);  //~ shared-race
    second.expect(128), load_bytes(tiles[1], in, 128, second);
  }
  second.wait(0);
  out[threadIdx.x] = tiles[0][threadIdx.x];
  first.wait(0);
}

__global__ void half_expected(const int *in, int *out) {
  __shared__ alignas(16) int tile[64];
  READY(full, 1)
  if (threadIdx.x == 0) {
    full.expect(128);
    load_bytes(tile, in, 128, full);
    load_bytes(tile + 32, in, 128, full);  //~ shared-race
  }
  full.wait(0);
  out[threadIdx.x] = tile[threadIdx.x] + tile[32 + threadIdx.x];
}

__global__ void tested_once(const int *in, int *out) {
  __shared__ alignas(16) int tile[32];
  READY(full, 1)
  if (threadIdx.x == 0) full.expect(128), load_bytes(tile, in, 128, full);  //~ shared-race
  full.test(0);
  out[threadIdx.x] = tile[threadIdx.x];
}

__global__ void source_reused(int *out) {
  __shared__ alignas(16) int tile[32];
  for (int round = 0; round < 2; round++) {
    tile[threadIdx.x] = round;
    fence_proxy();
    __syncthreads();
    if (threadIdx.x == 0) store_bytes(out + 32 * round, tile, 128), commit_stores(), wait_for_reads<1>();  //~ shared-race
    __syncthreads();
  }
  wait_for_reads();
}

__global__ void only_reads_awaited(int *out) {
  __shared__ alignas(16) int tile[32];
  tile[threadIdx.x] = 1;
  fence_proxy();
  __syncthreads();
  if (threadIdx.x == 0) store_bytes(out, tile, 128), commit_stores(), wait_for_reads();  //~ global-race
  __syncthreads();
  out[32 + threadIdx.x] = out[threadIdx.x];
}

__global__ void fenced_by_one(int *out) {
  __shared__ alignas(16) int tile[64];
  tile[threadIdx.x] = 1;
  if (threadIdx.x == 0) fence_proxy();
  __syncthreads();
  if (threadIdx.x == 0) store_bytes(out, tile, 256), commit_stores(), wait_for_reads();  //~ proxy-fence
}

__global__ void exits_early(int *out) {
  __shared__ alignas(16) int tile[32];
  tile[threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 0) fence_proxy(), store_bytes(out, tile, 128);  //~ shared-race
}

__global__ void map_not_acquired(const __grid_constant__ CUtensorMap first, CUtensorMap *map, int *out) {
  __shared__ alignas(128) int tile[64];
  READY(full, 1)
  if (threadIdx.x == 0) *map = first, full.expect(256), load_tile(tile, map, 0, 0, full);  //~ proxy-fence
  full.wait(0);
  out[threadIdx.x] = tile[threadIdx.x];
}

__global__ void box_too_large(const __grid_constant__ CUtensorMap map, int *out) {
  __shared__ alignas(128) int tile[32], next[32];
  READY(full, 1)
  if (threadIdx.x == 0) full.expect(256), load_tile(tile, &map, 0, 0, full);  //~ shared-out-of-bounds
  full.wait(0);
  next[threadIdx.x] = tile[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = next[31 - threadIdx.x];
}

__global__ void odd_size(const int *in, int *out) {
  __shared__ alignas(16) int tile[32];
  READY(full, 1)
  if (threadIdx.x == 0) full.expect(16), load_bytes(tile, in, 16 + in[8], full);  //~ invalid-bulk-copy
  full.wait(0);
  *out = tile[0];
}

enum Fault { UNFENCED, OVERWRITTEN, NOT_AWAITED, HALF_FILLED };

template <Fault FAULT> __device__ void product(float *out) {
  __shared__ alignas(128) unsigned tile[576];
  for (int i = threadIdx.x; i < (FAULT == HALF_FILLED ? 544 : 576); i += 128) tile[i] = 0x3c003c00;
  if (FAULT != UNFENCED) fence_proxy();
  __syncthreads();
  float d[4] = {};
  pin(d), begin_products();
  multiply(d, descriptor(tile, 128, 256, 0), descriptor(tile + 512, 128, 256, 0));  //~ proxy-fence
  commit_products();
  __syncthreads();
  if (FAULT == OVERWRITTEN) tile[threadIdx.x] = 0;  //~ shared-race
  wait_for_products<1>(), pin(d);
  if (FAULT == NOT_AWAITED) out[threadIdx.x] = d[1];  //~ wgmma-wait
  wait_for_products(), pin(d);
  out[threadIdx.x] += d[0] + d[3];  //~ uninitialized-shared
}

template <Fault FAULT> __global__ void products(float *out) { product<FAULT>(out); }

__global__ void __launch_bounds__(384, 1) greedy(int *out) {
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    out[threadIdx.x] = 1;
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");  //~ register-pool
    out[threadIdx.x] = 2;
  }
}

int main() {
  int *in = counting<int>(256), *out = zeros<int>(384);
  float *sums = zeros<float>(128);
  wrong_barrier<<<1, 32>>>(in, out);
  half_expected<<<1, 32>>>(in, out);
  tested_once<<<1, 32>>>(in, out);
  source_reused<<<1, 32>>>(out);
  only_reads_awaited<<<1, 32>>>(out);
  fenced_by_one<<<1, 64>>>(out);
  exits_early<<<1, 32>>>(out);
  map_not_acquired<<<1, 64>>>(map_of_words(in, 16, 16), zeros<CUtensorMap>(1), out);
  box_too_large<<<1, 32>>>(map_of_words(in, 16, 16), out);
  odd_size<<<1, 1>>>(in, out);
  products<UNFENCED><<<1, 128>>>(sums);
  products<OVERWRITTEN><<<1, 128>>>(sums);
  products<NOT_AWAITED><<<1, 128>>>(sums);
  products<HALF_FILLED><<<1, 128>>>(sums);
  greedy<<<1, 384>>>(out);
  cudaDeviceSynchronize();
}
