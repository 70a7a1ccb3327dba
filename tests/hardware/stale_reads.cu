// How often a block reads an old value after it has seen the flag that announces the new one. The writer always has
// its fence. The counts vary from run to run, so no test compares them; stale_reads.txt holds one run.
#include <cstdio>

enum Touch { UNTOUCHED, LOADED, STORED, STORED_AND_FENCED, OTHER_SECTOR };
enum Read { PLAIN, FENCED, VOLATILE, CACHE_GLOBAL, NON_COHERENT_FENCED };
constexpr int PAIRS = 32, ROUNDS = 100, STRIDE = 256;

__device__ void await(int *flag) {
  for (int tries = 0; tries < 1 << 22 && atomicAdd(flag, 0) == 0; tries++) {}
}

__global__ void pass(int *memory, int *stale, Touch touch, Read read) {
  int *data = memory + blockIdx.x / 2 * STRIDE, *ready = data + 64, *sent = data + 128, seen = 0;
  if (blockIdx.x % 2 == 0) {
    await(ready);
    *data = 1;
    __threadfence();
    atomicExch(sent, 1);
    return;
  }
  if (touch == LOADED || touch == OTHER_SECTOR)
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(seen) : "l"(data + (touch == LOADED ? 1 : 8)) : "memory");
  if (touch == STORED || touch == STORED_AND_FENCED) asm volatile("st.global.u32 [%0], 5;" ::"l"(data + 1) : "memory");
  if (touch == STORED_AND_FENCED) __threadfence();
  atomicExch(ready, 1 + seen);
  await(sent);
  if (read == FENCED || read == NON_COHERENT_FENCED) __threadfence();
  if (read == VOLATILE) seen = *(volatile int *)data;
  else if (read == CACHE_GLOBAL) seen = __ldcg(data);
  else if (read == NON_COHERENT_FENCED) asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(seen) : "l"(data) : "memory");
  else asm volatile("ld.global.u32 %0, [%1];" : "=r"(seen) : "l"(data) : "memory");
  atomicAdd(stale, seen == 0);
}

int main() {
  const char *touches[] = {"untouched", "loaded", "stored", "stored, fenced", "next sector loaded"};
  int *memory, *stale;
  cudaMalloc(&memory, PAIRS * STRIDE * sizeof(int));
  cudaMallocManaged(&stale, sizeof(int));
  cudaDeviceProp gpu;
  cudaGetDeviceProperties(&gpu, 0);
  printf("%s: stale reads of %d\n%-20s   plain  fenced volatile     .cg .nc, fenced\n", gpu.name, PAIRS * ROUNDS, "sector before");
  for (int touch = 0; touch < 5; touch++) {
    printf("%-20s", touches[touch]);
    for (int read = 0; read < 5; read++) {
      *stale = 0;
      for (int round = 0; round < ROUNDS; round++) {
        cudaMemset(memory, 0, PAIRS * STRIDE * sizeof(int));
        pass<<<2 * PAIRS, 1>>>(memory, stale, Touch(touch), Read(read));
      }
      cudaDeviceSynchronize();
      printf("%8d", *stale);
    }
    printf("\n");
  }
}
