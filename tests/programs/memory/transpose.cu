// A ragged transpose through more dynamic shared memory than a kernel gets by default, filled by cp.async.
#include <cuda_pipeline.h>

#include "../kit.h"

constexpr int TILE = 96, ROWS = 150, COLUMNS = 107;

__global__ void transpose(const double *in, double *out) {
  extern __shared__ double tile[][TILE + 1];
  __shared__ char unaligned[3];
  const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  if (threadIdx.y == 0 && threadIdx.x < 3) unaligned[threadIdx.x] = threadIdx.x + 1;
  for (int y = threadIdx.y; y < TILE; y += blockDim.y)
    for (int x = threadIdx.x; x < TILE; x += blockDim.x) {
      const bool inside = top + y < ROWS && left + x < COLUMNS;
      asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(unsigned(__cvta_generic_to_shared(&tile[y][x]))),
                   "l"(in + (inside ? (top + y) * COLUMNS + left + x : 0)), "r"(inside ? 8 : 0));
    }
  __pipeline_commit(), __pipeline_wait_prior(0), __syncthreads();
  for (int x = threadIdx.y; x < TILE; x += blockDim.y)
    for (int y = threadIdx.x; y < TILE; y += blockDim.x)
      out[(left + x) * 2 * TILE + top + y] = tile[y][x] + unaligned[y % 3];
}

int main() {
  Buffer<double> in(ROWS * COLUMNS, between(-1, 1)), out(4 * TILE * TILE);
  const int bytes = TILE * (TILE + 1) * sizeof(double);
  cudaFuncSetAttribute(transpose, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  transpose<<<dim3(2, 2), dim3(20, 13), bytes>>>(in, out);
  out.show("transposed");
}
