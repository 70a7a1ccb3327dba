// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a]
// Another block's copy may complete on an mbarrier whose own block uses it at block scope.
#include <cooperative_groups.h>
#include <cuda/ptx>

#include "../common.h"

__global__ void __cluster_dims__(2, 1, 1) share(const int *in, int *out) {
  using namespace cuda::ptx;
  __shared__ alignas(128) int tile[32];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) mbarrier_init(&full, 1);
  cooperative_groups::this_cluster().sync();
  if (threadIdx.x == 0) {
    mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, &full, sizeof tile);
    if (blockIdx.x == 0) cp_async_bulk(space_cluster, space_global, tile, in, sizeof tile, &full, uint16_t(3));
  }
  while (!mbarrier_try_wait_parity(sem_acquire, scope_cta, &full, 0)) {}
  out[blockIdx.x * 32 + threadIdx.x] = tile[threadIdx.x];
  cooperative_groups::this_cluster().sync();
}

int main() {
  share<<<2, 32>>>(counting<int>(32), unwritten<int>(64));
  cudaDeviceSynchronize();
}
