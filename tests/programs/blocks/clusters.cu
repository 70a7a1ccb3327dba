// Two-dimensional clusters chosen at launch, which read, write and signal through each other's shared memory.
#include <cooperative_groups.h>
#include <cuda/ptx>

#include "../kit.h"
namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

__global__ void exchange(unsigned *out) {
  extern __shared__ unsigned cells[];
  __shared__ unsigned peak;
  __shared__ unsigned inbox[32];
  __shared__ uint64_t arrived;
  const auto cluster = cg::this_cluster();
  const auto grid = cg::this_grid();
  const unsigned t = threadIdx.x, rank = cluster.block_rank(), next = (rank + 1) % cluster.num_blocks();
  cells[t] = grid.block_rank() * 100 + t;
  if (t == 0) peak = 0, ptx::mbarrier_init(&arrived, 1);
  auto token = cluster.barrier_arrive();
  const dim3 place = cluster.block_index(), which = grid.cluster_index();
  unsigned v = place.x + 4 * place.y + 16 * which.x + 64 * which.y + 256 * grid.cluster_rank();
  cluster.barrier_wait(std::move(token));

  const unsigned *theirs = cluster.map_shared_rank(cells, t % cluster.num_blocks());
  v = v * 7 + theirs[31 - t] + cluster.query_shared_rank(theirs) + __isShared(theirs) + 2 * __isClusterShared(theirs);
  atomicMax(cluster.map_shared_rank(&peak, 0), v);
  ptx::st_async(cluster.map_shared_rank(inbox + t, next), v, cluster.map_shared_rank(&arrived, next));
  if (t == 0) ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cluster, ptx::space_shared, &arrived, sizeof inbox);
  while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &arrived, 0)) {}
  cluster.sync();
  out[grid.block_rank() * 32 + t] = inbox[t ^ 3] + *cluster.map_shared_rank(&peak, 0) * 3;
  cluster.sync();
}

int main() {
  Buffer<unsigned> out(24 * 32);
  cudaLaunchAttribute shape = {cudaLaunchAttributeClusterDimension};
  shape.val.clusterDim = {3, 2, 1};
  const cudaLaunchConfig_t config = {dim3(6, 4), dim3(32), 128, nullptr, &shape, 1};
  cudaLaunchKernelEx(&config, exchange, out.data);
  out.show("exchanged");
}
