// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// runs: overlong unaligned short
// Tensor copies that end the program: past the allocation, inside a granule, and with too few bytes for their mbarrier.
#include "../../programs/hopper.h"
#include "../common.h"

template <int X> __global__ void fetch(const __grid_constant__ CUtensorMap map, int y, int bytes, int *out) {
  __shared__ alignas(128) int tile[64];
  __shared__ Barrier full;
  if (threadIdx.x == 0) {
    full.init(1), full.expect(bytes);
    if (X == 0) load_tile(tile, &map, X, y, full);  //~ out-of-bounds
    if (X != 0) load_tile(tile, &map, X, y, full);  //~ invalid-bulk-copy
  }
  __syncthreads();
  full.wait(0);  //~ deadlock
  out[threadIdx.x] = tile[threadIdx.x];
}

int main(int argc, char **argv) {
  const CUtensorMap map = map_of_words(counting<int>(32 * 6), 32, 8);
  int *out = zeros<int>(64);
  RUN("overlong") fetch<0><<<1, 64>>>(map, 4, 256, out);
  RUN("unaligned") fetch<1><<<1, 64>>>(map, 0, 256, out);
  RUN("short") fetch<0><<<1, 64>>>(map, 0, 512, out);
  cudaDeviceSynchronize();
}
