// Which launches are refused, and with what error.
#include "show.h"

__global__ void plain(int* p) { if (p) *p = 1; }
__global__ void __launch_bounds__(64) bounded(int* p) { if (p) *p = 1; }
__global__ void __cluster_dims__(2, 1, 1) paired(int* p) { if (p) *p = 1; }
__global__ void tiled(int* p) {
  __shared__ volatile int tile[1024];
  if (p) { tile[threadIdx.x] = *p; *p = tile[5]; }
}
__global__ void hungry(volatile float* p) {
  if (!p) return;
  float kept[96];
#pragma unroll
  for (int i = 0; i < 96; i++) kept[i] = p[i];
#pragma unroll
  for (int i = 0; i < 96; i++) p[i] = kept[95 - i];
}
void ordinary() {}

cudaLaunchAttribute attribute;
cudaLaunchConfig_t clustered(dim3 grid, dim3 cluster, int threads = 32, size_t shared = 0) {
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  return {grid, dim3(threads), shared, 0, &attribute, 1};
}
cudaError_t in_clusters(void (*kernel)(int*), dim3 grid, dim3 cluster) {
  cudaLaunchConfig_t config = clustered(grid, cluster);
  return cudaLaunchKernelEx(&config, kernel, (int*)nullptr);
}

int main() {
  int* none = nullptr;
  void* args[] = {&none};
  LAUNCH(plain<<<1, 0>>>(none));
  LAUNCH(plain<<<0, 1>>>(none));
  LAUNCH(plain<<<1, 1025>>>(none));
  LAUNCH(plain<<<1, dim3(32, 33)>>>(none));
  LAUNCH(plain<<<1, dim3(1, 1, 65)>>>(none));
  LAUNCH(plain<<<1u << 31, 1>>>(none));
  LAUNCH(plain<<<dim3(1, 1, 65536), 1>>>(none));
  LAUNCH(plain<<<1, 1, 49152>>>(none));
  LAUNCH(plain<<<1, 1, 49153>>>(none));
  LAUNCH(plain<<<1, 1, size_t(1) << 32>>>(none));
  LAUNCH(bounded<<<1, dim3(8, 8)>>>(none));
  LAUNCH(bounded<<<1, 65>>>(none));
  LAUNCH(bounded<<<1, 1025>>>(none));
  LAUNCH(hungry<<<1, 512>>>(nullptr));
  LAUNCH(hungry<<<1, 1024>>>(nullptr));
  LAUNCH(hungry<<<1, 1024, 50000>>>(nullptr));
  LAUNCH(hungry<<<1, 1025>>>(nullptr));
  LAUNCH(tiled<<<1, 1, 45056>>>(none));
  LAUNCH(tiled<<<1, 1, 45057>>>(none));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 228353));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, -1));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 228352));
  LAUNCH(tiled<<<1, 1, 228352>>>(none));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 100));
  LAUNCH(tiled<<<1, 1, 101>>>(none));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttribute(3), 1));
  SHOW(cudaFuncSetCacheConfig(tiled, cudaFuncCachePreferL1));
  SHOW(cudaLaunchKernel((void*)nullptr, 1, 1, args));
  SHOW(cudaLaunchKernel((void*)plain, 1, 1, nullptr));
  SHOW(cudaLaunchKernel((void*)plain, 2, 3, args));
  SHOW(cudaLaunchCooperativeKernel((void*)plain, 2, 1024, args));
  SHOW(cudaLaunchCooperativeKernel((void*)plain, 265, 1024, args));
  SHOW(cudaLaunchCooperativeKernel((void*)plain, 1, 1025, args));
  LAUNCH(paired<<<4, 1>>>(none));
  LAUNCH(paired<<<3, 1>>>(none));
  SHOW(in_clusters(paired, 4, 2));
  SHOW(in_clusters(paired, 4, 4));
  SHOW(in_clusters(plain, dim3(4, 2), dim3(4, 2)));
  SHOW(in_clusters(plain, 6, 3));
  SHOW(in_clusters(plain, 6, 4));
  SHOW(in_clusters(plain, 6, 0));
  SHOW(in_clusters(plain, 6, dim3(0, 0, 0)));
  SHOW(in_clusters(plain, 16, 16));
  SHOW(cudaFuncSetAttribute(plain, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  SHOW(in_clusters(plain, 16, 16));
  SHOW(in_clusters(plain, 32, 32));
  SHOW(cudaFuncSetAttribute(paired, cudaFuncAttributeRequiredClusterWidth, 4));
  SHOW(cudaDeviceSynchronize());
  cudaFuncAttributes attributes;
  SHOW(cudaFuncGetAttributes(&attributes, (void*)nullptr));
  SHOW(cudaFuncGetAttributes(&attributes, (void*)ordinary));
  SHOW(cudaLaunchKernel((void*)ordinary, 1, 1, args));
}
