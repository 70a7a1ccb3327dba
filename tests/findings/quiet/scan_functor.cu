// CUB applies the operator to lanes that have no value yet, and drops the result.
#include <cstdio>
#include <cub/block/block_scan.cuh>

struct Larger {
  __device__ short operator()(short a, short b) const { return a < b ? b : a; }
};

__global__ void running_maximum(short *values) {
  using Scan = cub::BlockScan<short, 64, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  short items[2] = {values[2 * threadIdx.x], values[2 * threadIdx.x + 1]};
  Scan(storage).ExclusiveScan(items, items, short(0), Larger());
  values[2 * threadIdx.x] = items[0];
  values[2 * threadIdx.x + 1] = items[1];
}

int main() {
  short *values;
  cudaMallocManaged(&values, 128 * sizeof *values);
  for (int i = 0; i < 128; i++) values[i] = i * 37 % 101;
  running_maximum<<<1, 64>>>(values);
  cudaDeviceSynchronize();
  printf("%d\n", values[127]);
  cudaFree(values);
}
