// Where shared variables lie, and how addresses move between state spaces and between the blocks of a cluster.
#include <cstdio>

__shared__ short common[3];
__shared__ double wide[5];
extern __shared__ char dynamic[];
__constant__ int table[4] = {5, 6, 7, 8};
__device__ int plain = 9;
__device__ const int* pointers[] = {table + 2, &plain};

__device__ unsigned offset(const void* pointer) { return __cvta_generic_to_shared(pointer); }
__device__ __noinline__ unsigned callees_own() {
  __shared__ int cells[7];
  return offset(cells);
}
__device__ __noinline__ unsigned spaces_of(const void* p) {
  return __isGlobal(p) | __isShared(p) << 4 | __isLocal(p) << 8 | __isConstant(p) << 12 | __isClusterShared(p) << 16;
}

enum { RESULTS = 24 };

__global__ void other(unsigned* out) { out[0] = offset(wide), out[1] = offset(common), out[2] = callees_own(); }

__global__ void __cluster_dims__(1, 2, 1) look(unsigned (*all)[RESULTS], const __grid_constant__ int2 given) {
  __shared__ char odd[3];
  __shared__ __align__(16) unsigned mine[5];
  unsigned* out = all[blockIdx.y];
  int own[2] = {1, 2};
  *out++ = offset(odd), *out++ = offset(mine), *out++ = offset(common), *out++ = offset(wide);
  *out++ = offset(dynamic), *out++ = callees_own();

  unsigned rank = __clusterRelativeBlockRank();
  mine[1] = 100 + blockIdx.y;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  unsigned* theirs = (unsigned*)__cluster_map_shared_rank(mine, rank ^ 1);
  *out++ = theirs[1], *out++ = __cluster_query_shared_rank(theirs);
  asm volatile("{ .reg .b32 a; mapa.shared::cluster.u32 a, %2, 0; ld.shared::cluster.u32 %0, [a+4];"
               "getctarank.shared::cluster.u32 %1, %2; }" : "=r"(out[0]), "=r"(out[1]) : "r"(offset(mine)) : "memory");
  out += 2;
  *out++ = spaces_of(mine), *out++ = spaces_of(theirs), *out++ = spaces_of(own), *out++ = spaces_of(&plain);
  *out++ = spaces_of(table + 1), *out++ = spaces_of(&given);
  *out++ = *pointers[rank], *out++ = (&given.x)[rank];
  *out++ = __clusterIdx().y, *out++ = __clusterGridDimInClusters().y, *out++ = __clusterDim().y;
  *out++ = __clusterRelativeBlockIdx().y, *out++ = __clusterSizeInBlocks(), *out++ = __clusterDimIsSpecified();
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
}

int main() {
  unsigned (*out)[RESULTS];
  cudaMallocManaged(&out, 5 * sizeof *out);
  cudaMemset(out, 0, 5 * sizeof *out);
  look<<<dim3(1, 4), 1, 32>>>(out, {11, 12});
  other<<<1, 1>>>(out[4]);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  for (int block = 0; block < 5; block++)
    for (int i = 0; i < RESULTS; i++) printf("%x%c", out[block][i], i + 1 < RESULTS ? ' ' : '\n');
}
