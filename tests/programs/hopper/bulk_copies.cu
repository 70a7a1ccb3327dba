// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// Bulk reductions, copies within a cluster, and the bulk copies that libcu++ makes.
#include <cooperative_groups.h>

#include <cuda/barrier>

#include "../hopper.h"
#include "../kit.h"

#define REDUCTIONS(X)                                                                                                  \
  X(0, "add.u32") X(1, "add.u64") X(2, "add.f32") X(3, "add.f64") X(4, "add.noftz.f16") X(5, "add.noftz.bf16")         \
  X(6, "min.s32") X(7, "max.u32") X(8, "min.u64") X(9, "max.s64") X(10, "max.f16") X(11, "min.bf16") X(12, "inc.u32")  \
  X(13, "dec.u32") X(14, "and.b32") X(15, "or.b64") X(16, "xor.b64")

__global__ void reduce(int which, const unsigned *in, unsigned *out) {
  __shared__ alignas(16) unsigned tile[256];
  tile[threadIdx.x] = in[threadIdx.x];
  fence_proxy();
  __syncthreads();
  // Each of eight lanes issues a copy of its own.
  if (threadIdx.x >= 8) return;
#define ISSUE(index, name)                                                                                             \
  if (which == index)                                                                                                  \
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group." name " [%0], [%1], 128;"                        \
                 ::"l"(out + 32 * threadIdx.x), "r"(shared_address(tile + 32 * threadIdx.x)) : "memory");
  REDUCTIONS(ISSUE)
  commit_stores();
  wait_for_reads();
}

__device__ unsigned in_block(const void *p, unsigned rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(p)), "r"(rank));
  return address;
}

// Each block sends its part to the next, adds it to the one after, and loads a tile for itself and the next.
__global__ void __cluster_dims__(4) around(const __grid_constant__ CUtensorMap map, const unsigned *in, unsigned *out) {
  __shared__ alignas(128) unsigned own[64], received[64], summed[64], tiles[2][64], common[64];
  __shared__ Barrier full;
  const unsigned t = threadIdx.x, rank = blockIdx.x % 4, next = (rank + 1) % 4, after = (rank + 2) % 4;
  own[t] = in[blockIdx.x * 64 + t], summed[t] = t;
  if (t == 0) full.init(1), full.expect(5 * sizeof own);
  fence_proxy();
  cluster_sync();
  if (t == 0) {
    asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
                 ::"r"(in_block(received, next)), "r"(shared_address(own)), "r"(in_block(&full, next)) : "memory");
    asm volatile("cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.add.u32 [%0], [%1], 256, [%2];"
                 ::"r"(in_block(summed, after)), "r"(shared_address(own)), "r"(in_block(&full, after)) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                 ::"r"(shared_address(tiles[rank % 2])), "l"(&map), "r"(4 * rank), "r"(blockIdx.x), "r"(shared_address(&full)),
                 "h"(short(1 << rank | 1 << next)) : "memory");
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], 256;" ::"l"(in) : "memory");
    if (rank == 2)
      asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 256, [%2], %3;"
                   ::"r"(shared_address(common)), "l"(in + 64), "r"(shared_address(&full)), "h"(short(15)) : "memory");
  }
  full.wait(0);
  out[blockIdx.x * 64 + t] = (((received[t] * 3 + summed[t]) * 5 + tiles[0][t]) * 7 + tiles[1][t]) * 9 + common[t];
  cluster_sync();
}

#pragma nv_diag_suppress static_var_with_dynamic_init
__global__ void with_barrier(const unsigned *in, unsigned *out) {
  __shared__ alignas(16) unsigned tile[128];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, block.size());
  block.sync();
  for (int round = 0; round < 4; round++) {
    cuda::memcpy_async(block, tile, in + 128 * round, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    out[128 * round + threadIdx.x] = tile[127 - threadIdx.x] + round;
    block.sync();
  }
}

unsigned awkward(size_t) {
  const unsigned word = next_random(), kind = next_random() % 6;
  return kind > 1 ? word : kind ? word & 0x807f807f : word | 0x7f807f80;
}

int main() {
#define RUN(index, name)                                                                                               \
  {                                                                                                                    \
    const Buffer<unsigned> in(256, awkward), out(256, awkward);                                                        \
    reduce<<<1, 256>>>(index, in, out);                                                                                \
    out.show(name);                                                                                                    \
  }
  REDUCTIONS(RUN)
  const Buffer<unsigned> in(512, any_word), out(512);
  around<<<8, 64>>>(map_of_words(in, 24, 10), in, out);
  out.show("cluster");
  with_barrier<<<1, 128>>>(in, out);
  out.show("memcpy_async");
}
