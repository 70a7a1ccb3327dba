// A captured graph that forks over two streams, on managed, mapped and module memory, and then a failed assertion.
#include <cassert>

#include "../kit.h"

__managed__ unsigned generation = 1;
__constant__ unsigned factors[2];

__global__ void advance(unsigned *cells, int side) { cells[threadIdx.x] = cells[threadIdx.x] * factors[side] + generation + threadIdx.x; }
__global__ void join(const unsigned *left, const unsigned *right, unsigned *total) {
  const unsigned sum = __reduce_add_sync(~0u, left[threadIdx.x] ^ right[31 - threadIdx.x]);
  if (threadIdx.x == 0) *total += sum, generation++;
}
__global__ void insist(const unsigned *total) { assert(*total == 0 || threadIdx.x != 3); }

int main() {
  unsigned *managed, *total;
  Buffer<unsigned> device(32, any_word);
  cudaMallocManaged(&managed, 128), cudaHostAlloc(&total, 4, cudaHostAllocMapped);
  memset(managed, 7, 128), *total = 0;
  cudaStream_t first, second;
  cudaEvent_t forked, joined;
  cudaStreamCreate(&first), cudaStreamCreate(&second), cudaEventCreate(&forked), cudaEventCreate(&joined);

  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  cudaEventRecord(forked, first), cudaStreamWaitEvent(second, forked);
  advance<<<1, 32, 0, first>>>(device, 0), advance<<<1, 32, 0, second>>>(managed, 1);
  cudaEventRecord(joined, second), cudaStreamWaitEvent(first, joined);
  join<<<1, 32, 0, first>>>(device, managed, total);
  cudaStreamEndCapture(first, &graph), cudaGraphInstantiate(&runnable, graph);
  for (unsigned round = 0; round < 3; round++) {
    const unsigned values[] = {3 + round, 11 - round};
    cudaMemcpyToSymbolAsync(factors, values, sizeof values, 0, cudaMemcpyHostToDevice, first);
    cudaGraphLaunch(runnable, first), cudaStreamSynchronize(first);
    printf("generation %u total %08x\n", generation, *total);
  }
  insist<<<1, 8>>>(total);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
