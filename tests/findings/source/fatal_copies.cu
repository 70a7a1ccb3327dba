// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// runs: overlong unaligned short
// Tensor copies that end the program: past the allocation, inside a granule, and with too few bytes for their mbarrier.
#include "../../programs/hopper.h"
#include "../common.h"

__global__ void fetch(const __grid_constant__ CUtensorMap map, int x, int y, int bytes, int *out) {
  __shared__ alignas(128) int tile[64];
  __shared__ Barrier full;
  if (threadIdx.x == 0) {
    full.init(1), full.expect(bytes);
    load_tile(tile, &map, x, y, full);  //~ out-of-bounds invalid-bulk-copy
  }
  __syncthreads();
  full.wait(0);  //~ deadlock
  out[threadIdx.x] = tile[threadIdx.x];
}

int main(int argc, char **argv) {
  const CUtensorMap map = map_of_words(counting<int>(32 * 6), 32, 8);
  int *out = zeros<int>(64);
  RUN("overlong") fetch<<<1, 64>>>(map, 0, 4, 256, out);
  RUN("unaligned") fetch<<<1, 64>>>(map, 1, 0, 256, out);
  RUN("short") fetch<<<1, 64>>>(map, 0, 0, 512, out);
  cudaDeviceSynchronize();
}
