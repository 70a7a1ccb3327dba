// Function attributes and occupancy. The register counts are pinned, so that any compiler gives these figures.
#include "show.h"

__constant__ float weights[10];
template <int N> __device__ void reverse(volatile float* p) {
  float kept[N];
#pragma unroll
  for (int i = 0; i < N; i++) kept[i] = p[i];
#pragma unroll
  for (int i = 0; i < N; i++) p[i] = kept[N - 1 - i];
}
__global__ void light(char c, double* p, short s) { *p = weights[c] + s; }
__global__ void __launch_bounds__(96) bounded(int* p) { *p = 1; }
__global__ void __cluster_dims__(2, 2, 1) clustered(int* p) { *p = 1; }
__global__ void __maxnreg__(100) heavy(float* p) { reverse<120>(p); }
__global__ void __maxnreg__(42) middling(float* p) { reverse<60>(p); }
__global__ void tiled(int* p) {
  __shared__ volatile int tile[3000];
  tile[threadIdx.x] = *p; *p = tile[5];
}

void report(const char* name, const void* kernel) {
  cudaFuncAttributes a;
  cudaFuncGetAttributes(&a, kernel);
  printf("%s: shared %zu const %zu local %d threads %d ptx %d binary %d dynamic %d carveout %d cluster %d %d %d %d\n", name,
         a.sharedSizeBytes, a.constSizeBytes, a.localSizeBytes > 0, a.maxThreadsPerBlock, a.ptxVersion, a.binaryVersion,
         a.maxDynamicSharedSizeBytes, a.preferredShmemCarveout, a.clusterDimMustBeSet, a.requiredClusterWidth,
         a.requiredClusterHeight, a.requiredClusterDepth);
  for (size_t shared : {0, 7000, 30000, 60000}) {
    for (int threads : {1, 33, 96, 160, 256, 512, 544, 1024, 1025}) {
      int blocks = -1;
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared);
      printf(" %d", blocks);
    }
    printf("\n");
  }
  for (int blocks : {1, 2, 5, 7, 16}) {
    size_t bytes = 0;
    cudaError_t status = cudaOccupancyAvailableDynamicSMemPerBlock(&bytes, kernel, blocks, 64);
    printf(" %d:%zu", status, status ? 0 : bytes);
  }
  printf("\n");
  cudaGetLastError();
}

int main() {
#define REPORT(kernel) report(#kernel, (void*)kernel)
  REPORT(light); REPORT(bounded); REPORT(clustered); REPORT(heavy); REPORT(middling); REPORT(tiled);
  cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 200000); REPORT(tiled);
  cudaFuncSetAttribute(tiled, cudaFuncAttributePreferredSharedMemoryCarveout, 25); REPORT(tiled);
  cudaFuncSetCacheConfig(light, cudaFuncCachePreferL1); REPORT(light);
  int grid, block;
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&grid, light, 0, 0));
  SHOW(cudaOccupancyMaxPotentialBlockSize(&grid, &block, heavy)); VALUE(grid); VALUE(block);
  size_t offset, size;
  const char* name;
  SHOW(cudaFuncGetParamInfo((void*)light, 2, &offset, &size)); VALUE(offset); VALUE(size);
  SHOW(cudaFuncGetParamInfo((void*)light, 3, &offset, &size));
  SHOW(cudaFuncGetName(&name, (void*)light)); printf("%s\n", name);
  cudaLaunchConfig_t config = {dim3(64), dim3(64)};
  SHOW(cudaOccupancyMaxPotentialClusterSize(&block, bounded, &config)); VALUE(block);
  SHOW(cudaOccupancyMaxActiveClusters(&block, bounded, &config));
}
